"""Pre-marked errors in the browser, from the requester's form to the rater's stored edits."""

import json

import pytest
from helpers.fake_judge import run_fake_judge
from helpers.participant_page import click_button, load_stored_ratings
from playwright.sync_api import expect

from adequa.stats.premarks import PREMARK_COUNTS
from adequa.studies.study import find_study

from .test_requester import build_file_payload, sign_in

QUOTES = ("dog", "drinks", "kitchen")


@pytest.fixture
def judge(home):
    with run_fake_judge(home) as server:
        yield server


def create_premarked_study(page, protocol):
    page.get_by_role("link", name="Create your first study").click()
    page.get_by_role("link", name="Skip the forecast").click()
    page.get_by_label("Name of the study").fill("premarked")
    page.get_by_label("Source language", exact=True).fill("Spanish")
    page.get_by_label("Target language").fill("English")
    page.get_by_role("radio", name="Text files").check()
    page.get_by_label("Source sentences").set_input_files(
        build_file_payload("src.txt", "El gato come en el jardín.")
    )
    page.get_by_label("A system's translations").first.set_input_files(
        build_file_payload("engine.txt", "The 🐈 dog drinks in the kitchen.")
    )
    page.get_by_label("Protocol").select_option(protocol)
    page.get_by_text("Automatic metrics").click()
    page.get_by_label("Pre-marked errors").select_option("judge")
    page.get_by_text("Who may take part").click()
    page.get_by_label("Language test").select_option("false")
    click_button(page, "Create study")


@pytest.mark.parametrize(("protocol", "is_phone"), [("esa", False), ("mqm", True)])
def test_judges_spans_are_kept_changed_and_removed(new_page, server, store, judge, axe, protocol, is_phone):
    labels = {"severity": "major"} | ({"category": "Accuracy/Mistranslation"} if protocol == "mqm" else {})
    errors = [{"quote": quote, "occurrence": 1, **labels} for quote in QUOTES]
    judge.rate = lambda item: {"errors": errors} | ({"scores": {"score": 20}} if protocol == "esa" else {})
    dashboard = sign_in(new_page(phone=is_phone), server, store)
    create_premarked_study(dashboard, protocol)
    expect(dashboard.locator("#scorers")).to_contain_text("1 call to 127.0.0.1")
    assert judge.requests == []
    axe(dashboard)
    click_button(dashboard, "Send the texts")
    expect(dashboard.locator("#scorers")).to_contain_text("1 scored")

    study, page = find_study(store, "premarked"), new_page(phone=is_phone)
    page.goto(f"{server}/s/{study.link}")
    click_button(page, "I agree")
    expect(page.get_by_text("A computer program may have marked some errors")).to_be_visible()
    page.locator("body[data-step=instructions] button.primary").click()
    expect(page.locator(".errors .quote")).to_have_text(list(QUOTES))
    page.get_by_role("radiogroup", name="drinks").get_by_label("Minor").check()
    click_button(page, "Remove the mark on: kitchen")
    axe(page)
    if protocol == "esa":
        page.get_by_role("spinbutton").fill("30")
    else:
        click_button(page, "Done")
    click_button(page, "Submit")
    expect(page.locator(".worksheet")).to_have_count(0)

    (row,) = load_stored_ratings(store, study).to_dicts()
    spans = [
        (row["translation"][span["start"] : span["end"]], span["severity"])
        for span in json.loads(row["spans"])
    ]
    assert spans == [("dog", "major"), ("drinks", "minor")]
    assert [int(row[name]) for name in PREMARK_COUNTS] == [1, 1, 1, 0]
    assert (row["premarked_by"], len(judge.requests)) == ("judge", 1)
    expect(dashboard.get_by_text("not independent")).to_be_visible()
