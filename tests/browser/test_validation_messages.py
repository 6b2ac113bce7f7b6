"""The survey and the requester's forms explain invalid input in their own words."""

import pytest
from helpers.participant_page import click_button, join_study, wait_for_heading
from helpers.studies import build_sample_inputs, make_study
from playwright.sync_api import expect

from browser.test_requester import build_file_payload, sign_in


def test_overlong_survey_reply_is_preserved_with_validation_error(page, server, store):
    join_study(page, server, make_study(store, build_sample_inputs(1, ["A"])).link)
    page.keyboard.type("55\n")
    page.get_by_label("Comments").fill("x" * 20_001)
    click_button(page, "Get my code")
    expect(page.get_by_role("alert")).to_have_text(
        "That is too long to send. Shorten what you wrote and try again."
    )
    assert len(page.get_by_label("Comments").input_value()) == 20_001
    page.get_by_label("Comments").fill("Shorter.")
    click_button(page, "Get my code")
    wait_for_heading(page, "Thank you")


@pytest.mark.parametrize(
    ("label", "typed", "expected"),
    [
        (
            "Indicators",
            "Grammar | Grammar\nFluency",
            "“Indicators” needs category | name on each line, but one line is 'Fluency'.",
        ),
        (
            "Indicators",
            "Style | Tone? | Is it polite?",
            "In entry 1 of “Indicators”, `name` must be 1 to 64 letters",
        ),
        ("Readers per translation", "20000", "“Readers per translation” must be at most 10000"),
    ],
)
def test_form_names_the_invalid_field_by_its_label(page, server, store, label, typed, expected):
    sign_in(page, server, store).goto(f"{server}/new?kind=questionnaire&pair=es-en")
    page.get_by_label("Name of the study").fill("readers")
    page.locator("input[name=items]").set_input_files(
        build_file_payload("items.csv", "source,translation", "Hola.,Hello.")
    )
    page.get_by_text("Indicators and readers").click()
    page.get_by_label(label).fill(typed)
    click_button(page, "Create study")
    expect(page.locator("[data-problem]")).to_contain_text(expected)


def test_form_submitted_while_the_preview_loads_is_sent_afterwards(page, server, store):
    sign_in(page, server, store).goto(f"{server}/new?kind=questionnaire&pair=es-en")
    pending_routes = []
    page.route("**/new/table", lambda route: pending_routes.append(route))
    page.get_by_label("Name of the study").fill("readers")
    with page.expect_request("**/new/table"):
        page.locator("input[name=items]").set_input_files(
            build_file_payload("items.csv", "source,translation", "Hola.,Hello.")
        )
    click_button(page, "Create study")
    expect(page.locator("form[aria-busy=true]")).to_be_visible()
    pending_routes[0].continue_()
    expect(page.locator("#notice")).to_contain_text("Created with")
