"""A translation study in Chromium, from its source file to its exported corpus."""

import csv

from helpers.participant_page import click_button, locate_passage, wait_for_heading
from helpers.requester_client import create_sign_in_token
from helpers.studies import build_text_upload
from helpers.translation_studies import make_translation_study
from playwright.sync_api import expect

from adequa.studies.input_files import InputFiles
from adequa.studies.kinds.translation.results import load_collected_data
from adequa.studies.study import find_study

CAT, RAIN = "猫が寝ている。", "雨が降っている。"


def join_translation_study(page, server, study):
    page.goto(f"{server}/s/{study.link}")
    expect(page.locator(".lead")).to_contain_text("how much of each translation you paste")
    click_button(page, "I agree")
    click_button(page, "Start")
    wait_for_heading(page, "Sentence 1 of 2")


def translate_sentences(page, cat, rain):
    for number in (1, 2):
        wait_for_heading(page, f"Sentence {number} of 2")
        expect(page.get_by_role("textbox")).to_be_focused()
        page.keyboard.insert_text(cat if locate_passage(page, "source").inner_text() == CAT else rain)
        page.keyboard.press("Enter")
    click_button(page, "Submit")
    wait_for_heading(page, "A few last questions")


def test_translation_study_runs_end_to_end(store, server, new_page, axe, tmp_path):
    (source := tmp_path / "source.txt").write_text(f"{CAT}\n{RAIN}\n")
    owner = new_page()
    owner.goto(f"{server}/sign-in/{create_sign_in_token(store)}")
    owner.wait_for_url(f"{server}/")
    owner.goto(f"{server}/new?kind=translation&pair=ja-en")
    owner.get_by_label("Name of the study").fill("pets")
    owner.get_by_label("Source sentences, one per line").set_input_files(source)
    owner.get_by_label("Translations per sentence").fill("2")
    owner.get_by_text("Who may take part").click()
    owner.get_by_label("Language test").select_option("None")
    click_button(owner, "Create study")
    owner.wait_for_url("**/studies/pets")
    study = find_study(store, "pets")

    for texts in (
        ("The cat is sleeping.", "It is raining."),
        ("A cat does sleep.", "Wet weather today, folks!"),
    ):
        join_translation_study(page := new_page(), server, study)
        translate_sentences(page, *texts)

    join_translation_study(voter := new_page(phone=True), server, study)
    axe(voter)
    for number in (1, 2):
        wait_for_heading(voter, f"Sentence {number} of 2")
        voter.get_by_role(
            "radio", name="is sleeping" if locate_passage(voter, "source").inner_text() == CAT else "raining"
        ).click()
    click_button(voter, "Submit")
    wait_for_heading(voter, "A few last questions")

    owner.goto(f"{server}/studies/pets/review?segment=2")
    expect(owner.get_by_role("textbox")).to_have_value("It is raining.")
    expect(owner.get_by_text("won 1 of 1 vote")).to_be_visible()
    axe(owner)
    owner.get_by_role("textbox").fill("It's raining.")
    with owner.expect_navigation():
        click_button(owner, "Save and continue")
    owner.goto(f"{server}/studies/pets")
    with owner.expect_download() as download:
        owner.get_by_role("link", name="Export as TSV").click()
    rows = csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines(), delimiter="\t")
    assert [(row["source"], row["text"]) for row in rows] == [
        (CAT, "The cat is sleeping."),
        (RAIN, "It's raining."),
    ]


def test_translation_editor_tracks_input_events(store, server, new_page, axe):
    input_files = InputFiles(
        source=build_text_upload("One.", "Two."), files={"mt": build_text_upload("واحد", "اثنان")}
    )
    study = make_translation_study(store, input_files, pair="en-ar")
    join_translation_study(page := new_page(permissions=["clipboard-read", "clipboard-write"]), server, study)
    box = page.get_by_role("textbox")
    expect(box).to_have_attribute("dir", "rtl")
    axe(page)

    click_button(page, "Submit")
    expect(page.locator(".status")).to_have_text("2 sentences still need an answer")
    page.keyboard.press("Control+End")
    session = page.context.new_cdp_session(page)
    session.send("Input.imeSetComposition", {"text": "ab", "selectionStart": 2, "selectionEnd": 2})
    session.send(
        "Input.dispatchKeyEvent", {"type": "rawKeyDown", "key": "Enter", "windowsVirtualKeyCode": 13}
    )
    session.send("Input.insertText", {"text": "ab"})
    wait_for_heading(page, "Sentence 1 of 2")

    page.evaluate("navigator.clipboard.writeText('😀😀')")
    page.keyboard.press("Control+V")
    expect(box).to_have_value("واحدab😀😀")
    page.reload()
    expect(box).to_have_value("واحدab😀😀")
    # Cutting and pasting one's own text does not count as pasting.
    for key in ("Control+A", "Control+X", "Control+V", "Enter"):
        box.press(key)
    click_button(page, "It needs no change")
    click_button(page, "Submit")
    wait_for_heading(page, "Thank you")
    with store.read() as connection:
        stored = load_collected_data(connection, study).translations
    assert stored["text", "pasted"].rows() == [("واحدab😀😀", 0.25), ("اثنان", 0)]
    assert stored["seconds"].min() > 0
