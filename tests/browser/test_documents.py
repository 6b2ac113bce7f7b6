"""The page of a whole document, in a real browser."""

import json

import pytest
from helpers.documents import build_document_inputs
from helpers.participant_page import click_button, join_study, load_stored_ratings, wait_for_heading
from helpers.studies import make_study
from playwright.sync_api import expect

from adequa.studies.participants import admission


def open_document(page, store, server, length, systems="A", protocol="esa"):
    """Open a personal link to a study of one document, and return the study and the link."""
    inputs = build_document_inputs([length], systems)
    study = make_study(store, inputs, protocol=protocol, in_order=True, ratings_per_item=1)
    (participant,) = admission.create_invitations(store, study, ["annotator"])
    join_study(page, server, participant.token)
    wait_for_heading(page, f"Segment 1 of {length}")
    return study, participant.token


def type_score(page, score):
    page.keyboard.type(str(score))
    page.keyboard.press("Enter")


def wait_until_saved(page):
    expect(page.locator(".save-status")).to_have_text("Saved")


def load_scores(store, study):
    return load_stored_ratings(store, study).sort("row")["score"].to_list()


def wait_until_finished(page):
    expect(page.locator("body")).not_to_have_attribute("data-step", "task")


def test_long_document_is_finished_by_keyboard_on_a_phone(new_page, store, server, axe):
    page = new_page(phone=True)
    study, _ = open_document(page, store, server, 100)
    assert page.locator("li.segment").count() == 100
    page.keyboard.press("Tab")
    expect(page.locator(".markable")).to_be_focused()
    page.keyboard.press("ArrowRight")
    page.keyboard.press("Space")
    for score in range(50):
        type_score(page, score)
    expect(page.locator(".editor")).to_be_in_viewport()
    axe(page)
    for score in range(50, 100):
        type_score(page, score)
    expect(page.get_by_role("button", name="Finish document")).to_be_focused()
    page.keyboard.press("Enter")
    wait_until_finished(page)
    assert load_scores(store, study) == list(range(100))
    (span,) = json.loads(load_stored_ratings(store, study).sort("row")["spans"][0])
    assert (span["start"], span["end"]) == (3, 4)


def test_answer_changes_only_the_rows_that_it_concerns(page, store, server):
    open_document(page, store, server, 100)
    page.evaluate("""() => {
        window.changedRows = new Set();
        const record = ({ target }) => changedRows.add([...rows].findIndex((row) => row.contains(target)));
        const rows = document.querySelectorAll("li.segment");
        new MutationObserver((records) => records.forEach(record))
            .observe(rows[0].parentNode, { subtree: true, childList: true, attributes: true });
    }""")
    type_score(page, 70)
    wait_for_heading(page, "Segment 2 of 100")
    assert set(page.evaluate("[...changedRows]")) - {-1} == {0, 1}


def test_document_continues_on_another_device(new_page, store, server):
    laptop, phone = new_page(), new_page(phone=True)
    study, link = open_document(laptop, store, server, 4)
    type_score(laptop, 10)
    type_score(laptop, 20)
    wait_until_saved(laptop)
    phone.goto(f"{server}/s/{link}")
    wait_for_heading(phone, "Segment 3 of 4")
    type_score(phone, 30)
    wait_until_saved(phone)
    laptop.evaluate("dispatchEvent(new Event('focus'))")
    expect(laptop.get_by_role("spinbutton")).to_have_value("30")
    click_button(laptop, "Segment 4")
    type_score(laptop, 40)
    click_button(laptop, "Finish document")
    wait_until_finished(laptop)
    assert load_scores(store, study) == [10, 20, 30, 40]


def test_answers_given_offline_survive_a_reload(page, store, server):
    open_document(page, store, server, 3)
    page.route("**/draft", lambda route: route.abort())
    type_score(page, 10)
    expect(page.locator(".save-status")).to_contain_text("Not yet saved")
    page.unroute("**/draft")
    page.reload()
    wait_until_saved(page)
    page.evaluate("localStorage.clear()")
    page.goto(page.url)
    expect(page.get_by_role("button", name="Segment 1, rated 10")).to_be_visible()


def test_earlier_segment_is_corrected_before_finishing(page, store, server):
    study, _ = open_document(page, store, server, 3)
    for score in (10, 20, 30):
        type_score(page, score)
    page.locator("li.segment").first.click()
    type_score(page, 99)
    page.keyboard.press("Enter")
    wait_until_finished(page)
    assert load_scores(store, study) == [99, 20, 30]


@pytest.mark.parametrize("phone", [False, True])
def test_cesa_scores_reach_the_system_of_their_column(new_page, store, server, axe, phone):
    page = new_page(phone=phone)
    study, _ = open_document(page, store, server, 2, "ABC", "cesa")
    systems = [text.split()[1] for text in page.locator(".markable").all_text_contents()]
    for score in (10, 20, 30):
        type_score(page, score)
    axe(page)
    for score in (10, 20, 30):
        type_score(page, score)
    page.keyboard.press("Enter")
    wait_until_finished(page)
    rows = load_stored_ratings(store, study).select("translation", "score").rows()
    assert {(text.split()[1], score) for text, score in rows} == set(zip(systems, (10, 20, 30), strict=True))
