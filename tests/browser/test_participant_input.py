"""A participant's input is neither lost nor changed by expired leases, other tabs or accidental gestures."""

import pytest
from helpers.chat import ChatClient, make_chat, run_fake_engines
from helpers.participant_page import (
    click_button,
    join_study,
    load_scores_by_translation,
    load_stored_ratings,
    locate_passage,
    wait_for_heading,
)
from helpers.studies import Rater, build_sample_inputs, make_study
from helpers.translation_studies import Translator, make_translation_study
from playwright.sync_api import expect

from browser.test_participant_recovery import SURVEY_HEADING, expire_leases

ONE_PAID_TASK = {"ratings_per_item": 1, "task_size": 4, "reward": 5, "budget": 5, "fee_rate": 0}


def idle_past_lease(page, store, study):
    page.clock.fast_forward(31 * 60_000)
    expire_leases(store, study)


def test_input_after_inactivity_reclaims_lease(page, server, store):
    study = make_study(store, build_sample_inputs(2), **ONE_PAID_TASK)
    page.clock.install()
    join_study(page, server, study.link)
    idle_past_lease(page, store, study)
    with page.expect_response("**/renew"):
        page.keyboard.type("5")
    assert Rater(server, study.link).fetch_state().get("reason") == "full"


def test_finished_answers_are_stored_after_failed_renewal(page, server, store, axe):
    study = make_study(store, build_sample_inputs(2), **ONE_PAID_TASK)
    page.clock.install()
    join_study(page, server, study.link)
    page.keyboard.type("5555")
    idle_past_lease(page, store, study)
    Rater(server, study.link).join().rate_task(1)
    page.mouse.move(5, 5)
    expect(page.get_by_role("alert")).to_contain_text("left open for too long")
    wait_for_heading(page, "Translation 2 of 2")
    expect(page.get_by_text("paid only if the budget allows")).to_be_visible()
    axe(page)
    click_button(page, "Submit ratings")
    expect(page.get_by_text("too late to be paid: 2")).to_be_visible()
    assert sorted(load_stored_ratings(store, study)["score"]) == [1] * 8 + [5] * 4


def test_reload_keeps_a_finished_task_that_others_have_rated(page, server, store):
    study = make_study(store, build_sample_inputs(1), ratings_per_item=1)
    join_study(page, server, study.link)
    page.keyboard.type("5555")
    expire_leases(store, study)
    Rater(server, study.link).join().rate_task(1)
    page.reload()
    click_button(page, "Submit ratings")
    wait_for_heading(page, SURVEY_HEADING)
    assert sorted(load_stored_ratings(store, study)["score"]) == [1] * 4 + [5] * 4


def open_second_tab(page):
    second_tab = page.context.new_page()
    second_tab.goto(page.url)
    wait_for_heading(second_tab, "Translation 1 of 2")
    return second_tab


def test_second_tab_cannot_overwrite_a_submitted_task(page, server, store):
    study = make_study(store, build_sample_inputs(2), task_size=2)
    join_study(page, server, study.link)
    second_tab = open_second_tab(page)
    page.keyboard.type("5555\n")
    expect(page.locator("#announcer")).to_have_text("Your ratings are saved.")
    second_tab.keyboard.type("1111\n")
    expect(second_tab.get_by_role("alert")).to_contain_text("already submitted")
    assert list(load_scores_by_translation(store, study).values()) == [(5, 5), (5, 5)]


@pytest.mark.parametrize("renews_first", [False, True])
def test_task_can_be_submitted_after_stopping_in_another_tab(page, server, store, renews_first):
    study = make_study(store, build_sample_inputs(2), task_size=2)
    page.clock.install()
    join_study(page, server, study.link)
    second_tab = open_second_tab(page)
    page.keyboard.type("5555")
    click_button(second_tab, "Stop and get my code")
    click_button(second_tab, "Stop now")
    wait_for_heading(second_tab, SURVEY_HEADING)
    if renews_first:
        page.clock.fast_forward(10 * 60_000)
        page.mouse.move(5, 5)
        expect(page.get_by_role("alert")).to_contain_text("kept here for you to submit")
    click_button(page, "Submit ratings")
    wait_for_heading(page, SURVEY_HEADING)
    assert list(load_scores_by_translation(store, study).values()) == [(5, 5), (5, 5)]


def test_leaving_a_second_tab_keeps_the_draft_of_the_first(page, server, store):
    study = make_study(store, build_sample_inputs(1))
    join_study(page, server, study.link)
    second_tab = open_second_tab(page)
    page.keyboard.type("5555")
    second_tab.wait_for_function("() => localStorage.length > 0")
    # A headless tab is always visible.
    second_tab.evaluate("""() => {
        Object.defineProperty(document, "hidden", { value: true });
        document.dispatchEvent(new Event("visibilitychange"));
    }""")
    page.evaluate("() => { Storage.prototype.setItem = () => {}; }")
    page.reload()
    expect(page.locator(".tab.rated")).to_have_count(2)


def swipe_slider(page, start_fraction, offset_x, offset_y):
    """Touch the slider at `start_fraction` of its width, and move the finger by the offsets in pixels."""
    slider = page.get_by_role("slider")
    slider.evaluate("slider => slider.scrollIntoView({ block: 'center' })")
    box, session = slider.bounding_box(), page.context.new_cdp_session(page)
    x, y = box["x"] + start_fraction * box["width"], box["y"] + box["height"] / 2
    scroll_before = page.evaluate("scrollY")
    for step in range(11 if offset_x or offset_y else 1):
        points = [{"x": x + offset_x * step / 10, "y": y + offset_y * step / 10}]
        session.send(
            "Input.dispatchTouchEvent", {"type": "touchMove" if step else "touchStart", "touchPoints": points}
        )
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    if offset_y:
        page.wait_for_function("before => scrollY !== before", arg=scroll_before)


@pytest.fixture
def slider_study(store):
    return make_study(store, build_sample_inputs(1, ["A"]), protocol="da")


@pytest.fixture
def phone(new_page, server, slider_study):
    page = new_page(phone=True, viewport={"width": 360, "height": 400})
    join_study(page, server, slider_study.link)
    return page


@pytest.mark.parametrize("offset_x", [0, 25])
def test_scroll_that_starts_on_the_slider_keeps_the_score(phone, store, slider_study, offset_x):
    phone.get_by_role("spinbutton").fill("90")
    swipe_slider(phone, 0.28, offset_x, 120)
    expect(phone.get_by_role("slider")).to_have_value("90")
    click_button(phone, "Submit ratings")
    wait_for_heading(phone, SURVEY_HEADING)
    assert load_stored_ratings(store, slider_study)["score"].to_list() == [90]


def test_scroll_from_slider_sets_no_score(phone):
    swipe_slider(phone, 0.28, 0, 120)
    assert phone.get_by_role("spinbutton").input_value() == ""


@pytest.mark.parametrize(("offset_x", "expected"), [(0, "50"), (160, "100"), (-115, "0")])
def test_slider_gesture_sets_score(phone, offset_x, expected):
    swipe_slider(phone, 0.5, offset_x, 0)
    expect(phone.get_by_role("spinbutton")).to_have_value(expected)


def edit_and_start_over(page, server, store):
    study = make_study(store, build_sample_inputs(1, ["A"]), protocol="post-edit")
    page.goto(f"{server}/s/{study.link}")
    click_button(page, "I agree")
    page.locator("body[data-step=instructions] button.primary").click()
    page.get_by_label("Your corrected version").fill("A careful correction.")
    expect(page.get_by_role("button", name="Restore my edits")).to_be_hidden()
    click_button(page, "Start over")
    expect(page.get_by_label("Your corrected version")).to_have_value("Sentence 1, version 0.")
    return study


def test_start_over_can_be_undone_after_a_reload(page, server, store):
    study = edit_and_start_over(page, server, store)
    page.reload()
    click_button(page, "Restore my edits")
    click_button(page, "Submit")
    wait_for_heading(page, SURVEY_HEADING)
    assert load_stored_ratings(store, study)["edit"].to_list() == ["A careful correction."]


def test_start_over_can_be_undone_by_keyboard(page, server, store):
    edit_and_start_over(page, server, store)
    page.keyboard.press("Control+z")
    expect(page.get_by_label("Your corrected version")).to_have_value("A careful correction.")


def test_start_over_does_not_count_as_no_changes_needed(page, server, store):
    edit_and_start_over(page, server, store)
    click_button(page, "Submit")
    expect(page.locator(".status")).to_contain_text("not finished")


def test_removing_the_last_mark_does_not_count_as_no_errors(page, server, store):
    study = make_study(store, build_sample_inputs(1, ["A"]), protocol="mqm")
    join_study(page, server, study.link)
    page.locator("[data-token]").get_by_text("version", exact=True).click()
    click_button(page, "Remove the mark")
    click_button(page, "Submit")
    expect(page.locator(".status")).to_contain_text("still need")
    click_button(page, "No errors")
    click_button(page, "Submit")
    wait_for_heading(page, SURVEY_HEADING)
    assert load_stored_ratings(store, study)["score"].to_list() == [0]


@pytest.mark.parametrize("method", ["click", "key"])
def test_text_typed_after_opening_comment_goes_into_the_box(page, server, store, method):
    join_study(page, server, make_study(store, build_sample_inputs(1), comments=True).link)
    summary = page.get_by_text("Comment (optional)")
    if method == "click":
        summary.click()
    else:
        summary.press("Enter")
    page.keyboard.type("2 words are odd")
    expect(page.get_by_role("textbox")).to_have_value("2 words are odd")
    expect(page.get_by_role("radio", checked=True)).to_have_count(0)


def test_questionnaire_announces_the_next_system(page, server, store, axe):
    join_study(page, server, make_study(store, build_sample_inputs(1), kind="questionnaire").link)
    notice = page.get_by_text("This is a different translation")
    wait_for_heading(page, "Translation 1 of up to 2")
    expect(notice).to_have_count(0)
    first_text = locate_passage(page).text_content()
    page.keyboard.type("1" * 12 + "\n")
    wait_for_heading(page, "Translation 2 of up to 2")
    expect(notice).to_be_in_viewport()
    expect(page.locator(".passage.translation h2")).to_have_text("Translation 2")
    assert locate_passage(page).text_content() != first_text
    axe(page)


def test_new_participant_waits_for_voting_while_sentences_are_leased(page, server, store):
    study = make_translation_study(store, 1, translations_per_sentence=2)
    translators = [Translator(store, study, word) for word in ("Ann", "Bob")]
    page.clock.install()
    page.goto(f"{server}/s/{study.link}")
    expect(page.locator(".lead")).to_contain_text("votes on the translations follow")
    for translator in translators:
        translator.submit_task()
    page.clock.fast_forward(15_000)
    wait_for_heading(page, "Before you start")


def test_translator_sees_pending_voting_notice(page, server, store):
    study = make_translation_study(store, 1, survey=True)
    page.goto(f"{server}/s/{study.link}")
    click_button(page, "I agree")
    click_button(page, "Start")
    page.get_by_role("textbox").fill("This is sentence 1.")
    click_button(page, "Submit")
    wait_for_heading(page, SURVEY_HEADING)
    expect(page.get_by_text("Votes on the translations follow")).to_be_visible()
    click_button(page, "Get my code")
    wait_for_heading(page, "Thank you")
    expect(page.get_by_text("Votes on the translations follow")).to_be_visible()


def test_chat_displays_end_reason_before_survey(page, server, store, home):
    with run_fake_engines(home):
        study = make_chat(store, survey=True)
        page.goto(f"{server}/s/{study.link}")
        for label in ("I agree", "Find a partner", "English"):
            click_button(page, label)
        wait_for_heading(page, "Waiting for a partner")
        partner = ChatClient(server, study.link)
        partner.send_action("join", language="es")
        wait_for_heading(page, "Trial 1 of 2")
        partner.http.post("finish")
        wait_for_heading(page, SURVEY_HEADING)
        expect(page.locator(".lead")).to_contain_text("Your partner has left")
