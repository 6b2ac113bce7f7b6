"""Adding translations to a running study in Chromium."""

import pytest
from helpers.studies import Rater, build_text_upload, make_study
from playwright.sync_api import expect

from adequa.studies.input_files import InputFiles
from adequa.studies.study import find_study
from browser.test_requester import build_file_payload, sign_in


@pytest.fixture
def submit_sheet(page, server, store):
    rows = ("id,source,DeepL,Google", "1,Uno y dos.,d1,g1", "2,Tres.,d2,g2")
    make_study(
        store, InputFiles(build_text_upload(*rows, name="first.csv")), aim="ranking", ratings_per_item=None
    )
    sign_in(page, server, store).goto(f"{server}/studies/study/add")

    def submit(*rows):
        page.locator("[name=items]").set_input_files(build_file_payload("sheet.csv", *rows))
        expect(page.get_by_role("status")).to_contain_text("sentence")
        page.get_by_role("button", name="Add translations").click()

    return submit


def test_column_headed_mt_is_rated_as_a_system(page, server, store, submit_sheet):
    submit_sheet("id,source,MT", "1,Uno y dos.,m1", "2,Tres.,m2")
    expect(page.locator("#notice")).to_contain_text("The column 'MT' was read as a system")
    rater = Rater(server, find_study(store, "study").link).join()
    assert {"m1", "m2"} <= {item["translation"] for item in rater.items}


def test_sentences_match_despite_id_or_whitespace_differences(page, submit_sheet):
    submit_sheet("id,source,DeepL,Azure", "101,Tres.,d2,a2", "102,Uno\u00a0y dos.,d1,a1")
    expect(page.locator("#notice")).to_have_text("Added 2 items. The study had 2 more already.")


def test_add_form_displays_import_warnings(page, submit_sheet):
    submit_sheet("source,Deepl", "Cuatro.,d3")
    expect(page.locator("#notice")).to_contain_text("'Deepl' was read as the study's system 'DeepL'.")
    expect(page.locator("#notice")).to_contain_text("Of the study's 3 segments, Google has 2.")


def test_changed_output_is_rejected(page, submit_sheet):
    submit_sheet("source,DeepL", "Tres.,changed")
    expect(page.get_by_role("alert")).to_contain_text("Add changed output under a new system name")
