"""Copied work in a translation study, on the participant's page and the dashboard in Chromium."""

from helpers.studies import build_text_upload
from helpers.translation_studies import Translator, build_source_upload, make_translation_study
from playwright.sync_api import expect

from adequa.studies.input_files import InputFiles
from browser.test_requester import sign_in
from browser.test_translation import CAT, RAIN, join_translation_study, translate_sentences


class MachineCopier(Translator):
    def write_translation(self, item):
        return item["mt"]


def test_sentence_with_pasted_source_is_reassigned(store, server, new_page):
    input_files = InputFiles(source=build_text_upload(CAT, RAIN))
    study = make_translation_study(store, input_files, pair="ja-en", translations_per_sentence=1, survey=None)
    join_translation_study(copier := new_page(), server, study)
    translate_sentences(copier, CAT, RAIN)
    sign_in(owner := new_page(), server, store).goto(f"{server}/studies/study")
    expect(owner.get_by_role("link", name="Not translated")).to_have_count(2)
    owner.get_by_role("link", name="Not translated").first.click()
    expect(owner.locator("main")).to_contain_text("copies the source")
    join_translation_study(new_page(), server, study)


def test_dashboard_omits_quality_of_unedited_machine_output(store, server, page):
    machine = build_text_upload(*(f"Phrase it be {number} yes." for number in range(1, 7)))
    study = make_translation_study(
        store, InputFiles(source=build_source_upload(6), files={"mt": machine}), voting=False
    )
    for participant in (Translator(store, study, "Ann"), Translator(store, study, "Bob")):
        participant.complete_tasks()
    MachineCopier(store, study, "Cy").complete_tasks()
    sign_in(page, server, store).goto(f"{server}/studies/study")
    page.get_by_text("Quality of every translator").click()
    row = page.get_by_role("row").filter(has_text="hugs the machine output")
    expect(row.locator("th, td")).to_contain_text(["p3", "0.0", "6", "0"])
