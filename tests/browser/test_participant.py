import re

import pytest
from helpers.participant_page import (
    click_button,
    get_completion_code,
    join_study,
    load_scores_by_translation,
    load_stored_ratings,
    locate_passage,
    locate_score_option,
    take_screening_test,
    wait_for_heading,
)
from helpers.studies import build_sample_inputs, build_text_upload, make_study
from playwright.sync_api import expect

from adequa.studies import management
from adequa.studies.input_files import InputFiles
from adequa.studies.participants import admission

CODE_PATTERN = re.compile(r"[A-Z2-9]{4}-[A-Z2-9]{4}")


def test_public_chinese_study_runs_end_to_end(page, server, store, data):
    input_files = InputFiles(table=data / "likert-zh-en" / "segments.csv")
    study = make_study(store, input_files, pair="zh-en", screening=None)
    join_study(page, server, study.link)
    take_screening_test(page)
    scores_given = {}
    for task in range(10):
        wait_for_heading(page, "Translation 1 of 10")
        expect(page.get_by_text(f"{task * 10} of up to 100 rated", exact=True)).to_be_visible()
        for item in range(10):
            scores_given["".join(page.locator(".passage .text").all_text_contents())] = pair = (
                task % 5 + 1,
                item % 5 + 1,
            )
            page.keyboard.type("{}{}".format(*pair))
        page.keyboard.press("Enter")
    assert CODE_PATTERN.fullmatch(get_completion_code(page))
    assert len(scores_given) == 100
    rows = load_stored_ratings(store, study).sort("criterion").group_by("source", "translation").agg("score")
    assert {source + translation: tuple(pair) for source, translation, pair in rows.rows()} == scores_given


@pytest.mark.parametrize("phone", [False, True], ids=["desktop", "phone"])
def test_every_step_passes_accessibility_checks(new_page, server, store, axe, phone):
    study = make_study(
        store, build_sample_inputs(2), screening=None, task_size=2, instructions="Take your time."
    )
    page = new_page(phone=phone, permissions=["clipboard-read", "clipboard-write"])

    def check_step(title):
        wait_for_heading(page, title)
        expect(page.locator("h1")).to_be_focused()
        axe(page)

    page.goto(f"{server}/s/{study.link}")
    check_step("Before you start")
    click_button(page, "I agree")
    check_step("How to rate")
    expect(page.get_by_text("Take your time.")).to_be_visible()
    click_button(page, "Go to the test")
    check_step("Language test")
    take_screening_test(page)
    for number in (1, 2):
        check_step(f"Translation {number} of 2")
        page.get_by_text("Instructions and definitions").click()
        for radio in (
            locate_score_option(page, "Adequacy", "4 Most"),
            locate_score_option(page, "Fluency", "2 Disfluent"),
        ):
            radio.tap() if phone else radio.click()
    management.set_status(store, study, "paused")
    click_button(page, "Submit ratings")
    check_step("The study is paused")
    click_button(page, "Stop and get my code")
    check_step("A few last questions")
    code = get_completion_code(page)
    check_step("Thank you")
    click_button(page, "Copy code")
    expect(page.get_by_text("Copied.")).to_be_visible()
    assert CODE_PATTERN.fullmatch(code)
    assert page.evaluate("navigator.clipboard.readText()") == code
    assert list(load_scores_by_translation(store, study).values()) == [(4, 2), (4, 2)]

    page.context.clear_cookies()
    page.reload()
    check_step("This study is not open")


def test_study_can_be_completed_by_keyboard_alone(page, server, store):
    test = [{"sentence": "Hola", "options": ["Hello", "Goodbye"], "answer": "Hello"}]
    study = make_study(store, build_sample_inputs(1), screening=test, survey=True)
    [invited] = admission.create_invitations(store, study, ["Invitee"])

    def press_keys(title, *names):
        wait_for_heading(page, title)
        for name in names:
            page.keyboard.press(name)

    page.goto(f"{server}/s/{invited.token}")
    press_keys("Before you start", "Tab", "Enter")
    press_keys("How to rate", "Tab", "Enter")
    press_keys("Language test", "Tab", "Space")
    page.locator("img").evaluate("image => image.decode()")
    if not page.get_by_label("Hello").is_checked():
        page.keyboard.press("ArrowDown")
    # The first Enter, on an option, must not consume the attempt.
    press_keys("Language test", "Enter")
    press_keys("Language test", "Tab", "Enter")
    press_keys("Translation 1 of 2", "Enter")
    expect(page.locator(".status")).to_have_text("2 translations still need a rating")
    first = locate_passage(page).text_content()
    press_keys("Translation 1 of 2", "9", "Control+3", "1", "Backspace", "5", "1")
    press_keys("Translation 2 of 2", "Backspace")
    press_keys("Translation 1 of 2", "4")
    # Arrow keys browse the levels without moving on.
    press_keys("Translation 2 of 2", "2", "Tab", "ArrowDown", "ArrowDown")
    second = locate_passage(page).text_content()
    press_keys("Translation 2 of 2", "Enter")
    press_keys("A few last questions", "Tab", "1", "Enter")
    wait_for_heading(page, "Thank you")
    assert load_scores_by_translation(store, study) == {first: (5, 4), second: (2, 3)}


def test_keyboard_shortcut_rates_once_in_any_layout(page, server, store):
    join_study(page, server, make_study(store).link)
    for _ in range(6):
        page.keyboard.down("5")
    wait_for_heading(page, "Translation 1 of 10")
    page.dispatch_event("h1", "keydown", {"key": "é", "code": "Digit2"})
    expect(page.get_by_role("button", name="Translation 1, rated 5·2")).to_be_visible()


def test_arabic_with_latin_prefix_is_displayed_right_to_left(page, server, store):
    input_files = InputFiles(
        source=build_text_upload("مرحبا is a greeting."),
        systems={"A": build_text_upload("Google أعلنت ذلك.")},
    )
    join_study(page, server, make_study(store, input_files, pair="en-ar").link)
    ends = """text => [0, text.textContent.length - 1].map(at => {
        const range = new Range();
        range.setStart(text.firstChild, at);
        range.setEnd(text.firstChild, at + 1);
        return range.getBoundingClientRect().x;
    })"""
    start, stop = locate_passage(page).evaluate(ends)
    assert start > stop
    start, stop = locate_passage(page, "source").evaluate(ends)
    assert start < stop
    expect(locate_passage(page)).to_have_attribute("lang", "ar")


def test_failed_screening_cannot_be_retried(page, server, store, axe):
    study = make_study(store, screening=None)
    join_study(page, server, study.link)
    take_screening_test(page, should_pass=False)
    wait_for_heading(page, "Thank you")
    code = page.locator("code").text_content()
    axe(page)
    page.evaluate("localStorage.clear()")
    page.goto(f"{server}/s/{study.link}")
    expect(page.locator("code")).to_have_text(code)
    expect(page.get_by_role("button")).to_have_text(["Copy code"])


def test_screening_attempt_is_not_consumed_while_sentence_is_missing(page, server, store):
    page.route("**/*.png*", lambda route: route.abort())
    join_study(page, server, make_study(store, screening=None).link)
    for question in page.locator("fieldset").all():
        question.get_by_role("radio").first.check()
    click_button(page, "Submit answers")
    expect(page.get_by_role("alert")).to_contain_text("has not loaded")
    page.unroute("**/*.png*")
    for image in page.locator("img").all():
        expect(image).not_to_have_js_property("naturalWidth", 0)
    take_screening_test(page)
    wait_for_heading(page, "Translation 1 of 10")


def test_custom_scales_render_matching_controls(page, server, store, axe):
    criteria = [
        {"name": "a", "title": "Quality", "question": "How good?", "low": 0, "high": 100},
        {"name": "b", "title": "Style", "question": "How apt?", "low": 1, "high": 10},
        {"name": "c", "title": "Tone", "question": "How warm?", "low": -1, "high": 1, "step": 0.5},
    ]
    study = make_study(store, build_sample_inputs(2, ["A"]), criteria=criteria, pair=None)
    join_study(page, server, study.link)
    expect(page.locator(".passage h2")).to_have_text(["Original", "Translation"])
    axe(page)
    page.keyboard.type("730\n")
    expect(page.get_by_role("button", name="Translation 1, not finished")).to_be_empty()
    page.keyboard.press("Backspace")
    page.keyboard.type("\n0")
    locate_score_option(page, "Tone", "-0.5").click()
    wait_for_heading(page, "Translation 2 of 2")
    page.get_by_role("slider").click()
    locate_score_option(page, "Style", "3").click()
    locate_score_option(page, "Tone", re.compile(r"^0\.5")).click()
    click_button(page, "Submit ratings")
    wait_for_heading(page, "A few last questions")
    assert sorted(load_scores_by_translation(store, study).values()) == [(50, 3, 0.5), (73, 10, -0.5)]


def test_item_duration_excludes_idle_time(page, server, store):
    study = make_study(store, build_sample_inputs(1))
    renewals = []
    page.on("request", lambda request: request.url.endswith("/renew") and renewals.append(request))
    page.clock.install(time=0)
    page.clock.pause_at(10)
    join_study(page, server, study.link)
    first = locate_passage(page).text_content()
    page.clock.fast_forward(7_000)
    page.keyboard.type("55")
    page.clock.fast_forward(600_000)
    second = locate_passage(page).text_content()
    assert renewals == []
    page.keyboard.type("55\n")
    wait_for_heading(page, "A few last questions")
    assert len(renewals) == 1
    assert dict(load_stored_ratings(store, study).select("translation", "seconds").rows()) == {
        first: 7,
        second: 60,
    }


def test_page_resumes_automatically_after_a_pause(page, server, store):
    study = make_study(store, task_size=1)
    page.clock.install()
    join_study(page, server, study.link)
    management.set_status(store, study, "paused")
    page.keyboard.type("55\n")
    wait_for_heading(page, "The study is paused")
    management.set_status(store, study, "open")
    page.clock.fast_forward(15_000)
    wait_for_heading(page, "Translation 1 of 1")


def test_stopping_warns_of_unsent_ratings(page, server, store, axe):
    study = make_study(store)
    join_study(page, server, study.link)
    page.keyboard.type("55")
    click_button(page, "Stop and get my code")
    expect(page.get_by_role("dialog")).to_contain_text("will be discarded")
    axe(page)
    page.keyboard.type("11\n")
    wait_for_heading(page, "Translation 2 of 10")
    click_button(page, "Stop and get my code")
    click_button(page, "Stop now")
    assert CODE_PATTERN.fullmatch(get_completion_code(page))
    assert load_scores_by_translation(store, study) == {}
    assert page.evaluate("localStorage.length") == 0
