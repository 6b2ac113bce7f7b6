"""Behaviour of Safari and iOS that WebKitGTK does not have, emulated in Chromium."""

import pytest
from helpers.documents import build_document_inputs
from helpers.participant_page import click_button, join_study, load_stored_ratings, wait_for_heading
from helpers.studies import build_sample_inputs, make_study
from playwright.sync_api import expect

REMOVE_SAFARI_16_FEATURES_SCRIPT = """
for (const name of ["toReversed", "toSorted", "toSpliced", "with"]) delete Array.prototype[name];
delete AbortSignal.timeout;
delete AbortSignal.any;
delete CSSStyleSheet.prototype.replaceSync;
delete Document.prototype.adoptedStyleSheets;
delete HTMLFormElement.prototype.requestSubmit;
delete String.prototype.toWellFormed;
"""


def test_document_is_styled_and_saved_with_the_features_of_safari_15(page, server, store):
    study = make_study(store, build_document_inputs([1], "A"), protocol="esa", in_order=True, survey=False)
    page.add_init_script(REMOVE_SAFARI_16_FEATURES_SCRIPT)
    join_study(page, server, study.link)
    expect(page.locator(".slider")).to_have_css("display", "grid")
    page.keyboard.type("70\n")
    expect(page.locator(".save-status")).to_have_text("Saved")
    click_button(page, "Finish document")
    wait_for_heading(page, "Thank you")
    assert load_stored_ratings(store, study)["score"].to_list() == [70]


@pytest.mark.parametrize(
    ("language", "fractions", "expected_score"),
    [("en", [0.01], "0"), ("en", [0.2, 0.4, 0.99], "100"), ("ar", [0.2, 0.4, 0.99], "0")],
)
def test_touch_sets_the_score_if_the_browser_leaves_the_thumb(
    new_page, server, store, language, fractions, expected_score
):
    study = make_study(store, build_sample_inputs(1, "A"), protocol="sqm", interface_language=language)
    page = new_page(phone=True)
    page.goto(f"{server}/s/{study.link}")
    for step in ("consent", "instructions"):
        page.locator(f"[data-step={step}] button.primary").click()
    slider = page.get_by_role("slider")
    box = slider.bounding_box()
    # Synthetic events have no default action, like a touch beside the thumb on iOS.
    events = [("pointerdown", fractions[0]), *(("pointermove", each) for each in fractions[1:])]
    for event_type, fraction in [*events, ("pointerup", fractions[-1])]:
        slider.dispatch_event(
            event_type, {"pointerType": "touch", "clientX": box["x"] + fraction * box["width"]}
        )
    assert page.get_by_role("spinbutton").input_value() == expected_score


def test_enter_that_ends_a_composition_stays_on_the_item(page, server, store):
    join_study(page, server, make_study(store, build_sample_inputs(2, "A"), protocol="sqm").link)
    score_field = page.get_by_role("spinbutton")
    score_field.fill("７")
    score_field.dispatch_event("keydown", {"key": "Enter", "keyCode": 229})
    assert page.locator("h1").text_content() == "Translation 1 of 2"
