"""The participant's tasks in Firefox and WebKitGTK, with real pointer and key input."""

import json

import pytest
from helpers.chat import make_chat, run_fake_engines
from helpers.documents import build_document_inputs
from helpers.participant_page import load_stored_ratings
from helpers.server_processes import wait_until
from helpers.studies import build_sample_inputs, make_study
from helpers.webdriver import launch_firefox, launch_webkit

from adequa.formats.tables.source import Upload
from adequa.reports.chat import reporter
from adequa.studies.input_files import InputFiles

HEADING = "#step:not([inert]) h1"
TOKEN = ".translation [data-token]"


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    with launch_firefox(tmp_path_factory.mktemp("firefox")) as window:
        yield window


@pytest.fixture(scope="module")
def webkit(tmp_path_factory):
    with launch_webkit(tmp_path_factory.mktemp("webkit")) as window:
        yield window


@pytest.fixture(params=["firefox", "webkit"])
def window(request, server):
    browser_window = request.getfixturevalue(request.param)
    yield browser_window
    browser_window.navigate("about:blank")
    browser_window.resize()


def join_study(window, server, study):
    window.navigate(f"{server}/s/{study.link}")
    window.click("[data-step=consent] button.primary")
    window.click("[data-step=instructions] button.primary")


def open_task(window, server, store, input_files, **settings):
    study = make_study(store, input_files, ratings_per_item=1, survey=False, **settings)
    join_study(window, server, study)
    window.locate_point(".worksheet h1")
    return study


def open_span_task(window, server, store, translation, **settings):
    row = json.dumps({"source": "😀 gato negro", "translation": translation})
    return open_task(window, server, store, InputFiles(Upload("items.jsonl", row.encode())), **settings)


def drag_across_tokens(window, first_text, last_text):
    window.drag(window.locate_point(TOKEN, first_text), window.locate_point(TOKEN, last_text))


def submit_task(window, store, study):
    """Submit the task and return the stored ratings, in the order in which they were shown."""
    window.click(".item + .actions > button.primary:last-child")
    window.wait_for_texts(HEADING, "Thank you")
    return load_stored_ratings(store, study).sort("row")


def get_spans(ratings, *keys):
    return [tuple(map(span.get, keys)) for spans in ratings["spans"] for span in json.loads(spans)]


def test_slider_stores_clicked_dragged_and_typed_scores(window, server, store):
    study = open_task(window, server, store, build_sample_inputs(3, "A"), protocol="sqm")
    # The hidden thumb is at the centre, so this click fires no `input` event.
    window.click("[type=range]")
    window.click("button", "Next")
    window.drag(*(window.locate_point("[type=range]", fraction=fraction) for fraction in (0.2, 0.995)))
    window.press_keys("ArrowLeft")
    window.click("button", "Next")
    window.press_keys("3", "7", "Enter")
    assert submit_task(window, store, study)["score"].to_list() == [50, 99, 37]


@pytest.mark.parametrize(
    ("pair", "words", "separator", "forward_key", "expected_ranges"),
    [
        (
            "es-ar",
            ["👩‍👩‍👧", "ذَهَبَ", "الولد", "إلى", "Paris"],
            " ",
            "ArrowLeft",
            [(6, 18), (19, 22), (23, 28)],
        ),
        ("es-ja", ["🇯🇵", "𠮷", "田", "は", "猫"], "", "ArrowRight", [(2, 4), (4, 5), (5, 6)]),
    ],
    ids=["arabic", "japanese"],
)
def test_esa_stores_code_point_offsets(
    window, server, store, pair, words, separator, forward_key, expected_ranges
):
    study = open_span_task(window, server, store, separator.join(words), protocol="esa", pair=pair)
    drag_across_tokens(window, words[2], words[1])
    window.click(TOKEN, words[3], count=2)
    window.press_keys(forward_key, "Space", "7", "0", "Enter")
    ratings = submit_task(window, store, study)
    assert get_spans(ratings, "start", "end") == expected_ranges
    assert get_spans(ratings, "severity") == [("minor",), ("major",), ("minor",)]


def test_mqm_stores_spans_marked_by_keyboard_and_mouse(window, server, store):
    study = open_span_task(window, server, store, "👍🏽 the white cat", protocol="mqm")
    window.press_keys("Tab", "Tab", "ArrowRight", "Shift+ArrowRight", "Space", "ArrowDown")
    window.click(".errors label", "Major")
    window.click(".source [data-token]", "negro")
    window.click(".errors li:last-child label", "Minor")
    assert get_spans(submit_task(window, store, study), "side", "start", "end", "category", "severity") == [
        (None, 3, 12, "Accuracy/Mistranslation", "major"),
        ("source", 7, 12, "Accuracy/Omission", "minor"),
    ]


def test_double_click_keeps_an_mqm_span(window, server, store):
    open_span_task(window, server, store, "white cat", protocol="mqm")
    window.click(".translation [data-token]", "white", count=2)
    window.click(".translation [data-token]", "cat")
    window.wait_for_texts(".quote", "white", "cat")


def test_marks_are_underlined(window, server, store):
    open_span_task(window, server, store, "white cat", protocol="esa")
    window.click(TOKEN, "white")
    style_script = "return getComputedStyle(document.querySelector('[data-mark=minor]'))[arguments[0]]"
    assert window.evaluate(style_script, "textDecorationLine") == "underline"


def test_drag_that_leaves_the_text_selects_nothing_else(window, server, store):
    open_span_task(window, server, store, "white cat", protocol="esa")
    window.drag(window.locate_point(TOKEN, "white"), window.locate_point(".reminder summary"))
    window.wait_for_texts(".quote", "white")
    assert window.evaluate("return getSelection().toString()") == ""


def test_arabic_letters_stay_joined_when_marked_by_character(window, server, store):
    text = "مَعَهُم شيء عن مدرسة"
    open_span_task(window, server, store, text, protocol="esa", pair="es-ar", snap="character")
    width_script = """
        const range = document.createRange();
        const passage = document.querySelector(".translation .text");
        if (arguments[0]) passage.textContent = arguments[0];
        range.selectNodeContents(passage);
        return range.getBoundingClientRect().width;
    """
    split_width, whole_width = (window.evaluate(width_script, each) for each in (None, text))
    assert split_width == pytest.approx(whole_width, rel=0.03)


def test_post_editing_fits_a_narrow_window(window, server, store):
    open_span_task(window, server, store, "A long sentence. " * 30, protocol="post-edit")
    window.resize(500)
    overflow_script = """
        const [page, field] = [document.documentElement, document.querySelector("textarea")];
        return Math.max(page.scrollWidth - page.clientWidth, field.scrollHeight - field.clientHeight);
    """
    wait_until(lambda: window.evaluate(overflow_script) <= 1, "the page and its field to fit", 0.05)


def test_document_resumes_from_the_server_draft(window, server, store):
    study = open_task(window, server, store, build_document_inputs([3], "A"), protocol="esa", in_order=True)
    drag_across_tokens(window, "A", "w0x0y0")
    window.press_keys("1", "0", "Enter", "2", "0", "Enter")
    window.wait_for_texts(HEADING, "Segment 3 of 3")
    window.wait_for_texts(".save-status", "Saved")
    # Leaving the task's page stores its draft again, so another page of the origin clears the storage.
    window.navigate(f"{server}/sign-in")
    window.evaluate("localStorage.clear()")
    window.navigate(f"{server}/s/{study.link}")
    window.wait_for_texts(".badge.score", "10", "20")
    window.press_keys("3", "0", "Enter")
    ratings = submit_task(window, store, study)
    assert ratings["score"].to_list() == [10, 20, 30]
    assert get_spans(ratings, "start", "end") == [(3, 11)]


def test_chat_between_firefox_and_webkit_stores_each_role(firefox, webkit, server, store, home):
    with run_fake_engines(home):
        study = make_chat(store, engines=["secret-upper"], conditions=["single"], interface_language="en")
        for window, language in ((firefox, "English"), (webkit, "Español")):
            join_study(window, server, study)
            window.click("button", language)
            window.locate_point(".chat-dots, .chat-board")
        for asker, answerer in ((firefox, webkit), (webkit, firefox)):
            for sender, receiver, text in ((asker, answerer, "red?"), (answerer, asker, "no 7")):
                sender.click("textarea")
                sender.press_keys(*text, "Enter")
                receiver.wait_for_texts(".theirs > p", text.upper())
            target = answerer.evaluate(
                "return document.querySelector('.chat-target img').getAttribute('src')"
            )
            asker.click(f"label:has([src='{target}']) input")
            asker.click(".chat-board form button")
            for window in (asker, answerer):
                window.click(".chat-feedback + .actions button")
            for window in (asker, answerer):
                window.wait_for_texts(".chat-feedback")
        for window in (firefox, webkit):
            window.locate_point(".completion code")
            window.navigate("about:blank")
    analysis = reporter.compute_chat_results(store, study).analysis
    assert analysis.teams.select("trials", "correct").rows() == [(2, 1)]
    assert analysis.totals["messages"] == 4
