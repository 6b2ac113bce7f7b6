"""Each protocol's example, completed in the browser; and marking errors in any script."""

import json
import wave
from pathlib import Path

import pytest
from helpers.participant_page import (
    click_button,
    join_study,
    load_stored_ratings,
    locate_passage,
    wait_for_heading,
)
from helpers.studies import make_study
from playwright.sync_api import expect

from adequa.formats.tables.source import Upload
from adequa.studies.input_files import InputFiles
from adequa.studies.kinds.rating.results import read_ratings

EXAMPLES_DIRECTORY = Path(__file__).parents[2] / "examples" / "protocols"
WIDE_VIEWPORT = {"viewport": {"width": 1440, "height": 900}}


@pytest.fixture
def open_example_study(store, server):
    """Return a function that opens an example study's first task or lesson, limited to `max_answers`."""

    def open_example(page, name, max_answers, **settings):
        input_files = InputFiles(EXAMPLES_DIRECTORY / f"{name}.toml")
        study = make_study(
            store, input_files, name=name, max_per_person=max_answers, survey=False, **settings
        )
        page.goto(f"{server}/s/{study.link}")
        click_button(page, "I agree")
        page.locator("body[data-step=instructions] button.primary").click()
        page.locator(".worksheet").wait_for()
        return study

    return open_example


def submit_and_load_rows(page, store, study):
    click_button(page, "Submit")
    wait_for_heading(page, "Thank you")
    with store.read() as connection:
        return read_ratings(connection, study, personal=True).rows


def type_scores(page, *scores):
    for score in scores:
        page.keyboard.type(f"{score}\n")


def locate_word(page, text):
    return page.locator("[data-token]").get_by_text(text, exact=True)


def test_scale_protocols_can_be_completed(page, open_example_study, store, axe):
    study = open_example_study(page, "da", 2)
    type_scores(page, 90)
    click_button(page, "Check my answer")
    expect(page.locator(".verdict")).to_contain_text("Not quite")
    page.get_by_role("spinbutton").fill("10")
    click_button(page, "Check my answer")
    axe(page)
    click_button(page, "Continue")
    wait_for_heading(page, "Translation 1 of 2")
    expect(page.locator(".passage h2")).to_have_text(["Reference · English", "Translation · English"])
    type_scores(page, 0, 100)
    assert submit_and_load_rows(page, store, study)["score"].to_list() == [0, 100]

    study = open_example_study(page, "sqm", 1)
    expect(page.locator(".translation .context").first).to_be_visible()
    page.get_by_role("slider").click()
    assert submit_and_load_rows(page, store, study)["score"].to_list() == [50]

    study = open_example_study(page, "custom", 1)
    assert (
        page.locator(".source img").evaluate("image => image.decode().then(() => image.naturalWidth)") == 640
    )
    page.get_by_role("radio", name="After a small fix").check()
    assert submit_and_load_rows(page, store, study).select("criterion", "score").rows() == [("usable", 2)]


def test_esa_mouse_annotation_preserves_imported_spans(page, open_example_study, store):
    study = open_example_study(page, "esa", 6)
    locate_word(page, "dog").click()
    locate_word(page, "dog").click()
    type_scores(page, 30)
    click_button(page, "Check my answer")
    click_button(page, "Continue")
    for number in range(1, 7):
        wait_for_heading(page, f"Translation {number} of 6")
        if "drinks" in locate_passage(page).text_content():
            locate_word(page, "arrive").drag_to(locate_word(page, "to").nth(1))
            click_button(page, "Something is missing")
            page.reload()
            expect(page.locator(".errors .quote")).to_have_text(["drinks", "arrive to", "Missing content"])
        type_scores(page, 70)
    submit_and_load_rows(page, store, study)
    spans = {row["output"]: json.loads(row["spans"]) for row in load_stored_ratings(store, study).to_dicts()}
    span_ranges = [(span["start"], span["end"], span["severity"]) for span in spans["cedar:2"]]
    assert span_ranges == [(6, 12, "major"), (29, 38, "minor"), (None, None, "minor")]
    assert spans["alder:2"] == []


def test_mqm_can_be_completed_by_keyboard(page, open_example_study, store, axe):
    study = open_example_study(page, "mqm", 2)
    page.keyboard.press("0")
    wait_for_heading(page, "Translation 2 of 2")
    locate_passage(page).focus()
    for key in ("ArrowRight", "Shift+ArrowRight", "Space"):
        page.keyboard.press(key)
    marked, text = page.locator(".errors .quote").text_content(), locate_passage(page).text_content()
    click_button(page, "Submit")
    expect(page.get_by_label("Category of")).to_be_focused()
    for key in ("ArrowDown", "Tab", "ArrowRight", "ArrowRight"):
        page.keyboard.press(key)
    axe(page)
    rows = submit_and_load_rows(page, store, study)
    (span,) = json.loads(rows["spans"][1])
    assert rows["score"].to_list() == [0, -5]
    assert (text[span["start"] : span["end"]], span["category"]) == (marked, "Accuracy/Mistranslation")
    assert span["start"] == text.index(" ") + 1


def test_source_span_is_stored_with_comment(new_page, open_example_study, store, axe, tmp_path):
    items = tmp_path / "two.csv"
    items.write_text(
        "source,instructions,A,B\n😀 gato negro durme,A caption.,cat sleeps,black cat sleeps\n", "utf-8"
    )
    page = new_page()
    study = open_example_study(page, "mqm", 1, items=str(items))
    expect(page.locator(".about-item")).to_have_text("A caption.")
    for text in ("negro", "durme"):
        locate_word(page, text).click()
        page.get_by_role("radiogroup", name=text).get_by_label("Major").check()
    page.get_by_label("Category of: durme").select_option("Source error")
    page.get_by_text("Comment (optional)").click()
    page.get_by_role("textbox").press_sequentially("0 <b>\n")
    page.reload()
    rows = submit_and_load_rows(page, store, study)
    assert rows.select("score", "comment").rows() == [(-10, "0 <b>")]
    spans = [(span["side"], span["start"], span["end"]) for span in json.loads(rows["spans"][0])]
    assert spans == [("source", 7, 12), ("source", 13, 18)]

    page = new_page(phone=True)
    study = open_example_study(
        page, "side-by-side", 2, items=str(items), side_by_side=2, categories=["Omission"], comments=True
    )
    page.get_by_text("Mark in the original").last.tap()
    for _ in range(2):
        locate_word(page, "negro").last.tap()
    page.get_by_label("Minor").check()
    axe(page)
    page.get_by_role("spinbutton").first.focus()
    type_scores(page, 10, 20)
    rows = submit_and_load_rows(page, store, study)
    assert [(score, len(json.loads(spans))) for score, spans in rows["score", "spans"].rows()] == [
        (10, 0),
        (20, 1),
    ]


def test_non_scale_protocols_can_be_completed(page, open_example_study, store, axe):
    study = open_example_study(page, "pairwise", 4)
    better = locate_passage(page).nth(1).text_content()
    page.get_by_role("radio", name="B is better").click()
    wait_for_heading(page, "Text 2 of 2")
    page.keyboard.press("2")
    assert submit_and_load_rows(page, store, study)["score"].to_list() == [-2, -1, -1, -1]
    assert load_stored_ratings(store, study).sort("row")["translation"][1] == better

    study = open_example_study(page, "ranking", 3, side_by_side=3, items="marked.csv")
    page.keyboard.type("313")
    axe(page)
    assert submit_and_load_rows(page, store, study)["score"].to_list() == [-2, -1, -2]

    study = open_example_study(page, "post-edit", 2)
    page.get_by_label("Your corrected version").fill("Quite another 1 <b>")
    page.keyboard.press("Control+Enter")
    click_button(page, "No changes needed")
    rows = submit_and_load_rows(page, store, study)
    assert (rows["edit"][0], rows["score"][1]) == ("Quite another 1 <b>", 0)
    assert rows["score"][0] < -0.8


def test_five_system_layout_adapts_to_viewport(new_page, open_example_study, store, server, axe, tmp_path):
    items = tmp_path / "five.csv"
    items.write_text("source,A,B,C,D,E\nHola.," + ",".join(f"Hello number {n}." for n in range(5)))
    desktop, phone = new_page(**WIDE_VIEWPORT), new_page(phone=True)
    study = open_example_study(desktop, "side-by-side", 5, side_by_side=5, items=str(items))
    join_study(phone, server, study.link)
    for page, aligned in ((desktop, "y"), (phone, "x")):
        expect(page.locator(".rival")).to_have_count(5)
        assert len({candidate.bounding_box()[aligned] for candidate in page.locator(".rival").all()}) == 1
        axe(page)
    locate_word(desktop, "Hello").nth(3).click()
    desktop.get_by_role("spinbutton").first.focus()
    type_scores(desktop, 10, 20, 30, 40, 50)
    rows = submit_and_load_rows(desktop, store, study)
    assert rows["score"].to_list() == [10, 20, 30, 40, 50]
    assert [len(json.loads(spans)) for spans in rows["spans"]] == [0, 0, 0, 1, 0]


def test_audio_playback_supports_seeking(page, store, server, tmp_path):
    with wave.open(str(tmp_path / "a.wav"), "wb") as audio:
        audio.setparams((1, 1, 8000, 0, "NONE", ""))
        audio.writeframes(bytes(8000 * 90))
    (tmp_path / "items.csv").write_text("source,media,translation\na.wav,a.wav,Silence.\n")
    join_study(page, server, make_study(store, InputFiles(tmp_path / "items.csv")).link)
    expect(page.locator("audio")).to_have_js_property("duration", 90)
    page.locator("audio").evaluate("audio => { audio.currentTime = 80; }")
    expect(page.locator("audio")).to_have_js_property("seeking", False)
    expect(page.locator("audio")).to_have_js_property("currentTime", 80)
    expect(page.locator(".source")).not_to_contain_text("a.wav")


RECORD_VIDEO_SCRIPT = """async () => {
  const canvas = document.createElement("canvas");
  const recorder = new MediaRecorder(canvas.captureStream(), { mimeType: "video/webm" });
  const painting = setInterval(() => canvas.getContext("2d").fillRect(0, 0, 99, 99), 20);
  const chunks = [];
  // The first chunk may hold only the header.
  await new Promise((stopped) => {
    recorder.ondataavailable = ({ data }) => data.size && chunks.push(data) > 2 && recorder.stop();
    recorder.onstop = stopped;
    recorder.start(50);
  });
  clearInterval(painting);
  return [...new Uint8Array(await new Blob(chunks).arrayBuffer())];
}"""


def test_video_plays_above_translations_side_by_side(new_page, store, server, tmp_path):
    page = new_page(phone=True)
    (tmp_path / "a.webm").write_bytes(bytes(page.evaluate(RECORD_VIDEO_SCRIPT)))
    (tmp_path / "items.csv").write_text("source,media,A,B\na.webm,a.webm,A square.,A circle.\n")
    join_study(page, server, make_study(store, InputFiles(tmp_path / "items.csv"), protocol="pairwise").link)
    video = page.locator("video")
    video.evaluate("video => video.play()")
    expect(video).to_have_js_property("ended", True)
    expect(video).to_have_js_property("videoWidth", 300)


def make_esa_study(store, texts, **settings):
    rows = "\n".join(json.dumps({"source": str(n), "translation": text}) for n, text in enumerate(texts))
    input_files = InputFiles(Upload("items.jsonl", rows.encode()))
    return make_study(store, input_files, protocol="esa", survey=False, **settings)


def load_marked_spans(store, study):
    rows = load_stored_ratings(store, study).select("translation", "spans").rows()
    return {text: [text[span["start"] : span["end"]] for span in json.loads(spans)] for text, spans in rows}


def test_touch_selection_stores_word_spans_in_code_points(new_page, store, server):
    errors_by_text = {
        "😀😀 good BAD end": "BAD",
        "one\r\ntwo 👩‍👩‍👧\r\nBAD end": "BAD",
        "यह किताबें अच्छी हैं": "किताबें",
        "我们明天去学校看书": "学校",
    }
    study, page = make_esa_study(store, errors_by_text), new_page(phone=True)
    join_study(page, server, study.link)
    for _ in errors_by_text:
        target = locate_word(page, errors_by_text[locate_passage(page).text_content()])
        target.tap()
        target.tap()
        type_scores(page, 50)
    submit_and_load_rows(page, store, study)
    assert load_marked_spans(store, study) == {
        text: [error_text] for text, error_text in errors_by_text.items()
    }


def test_span_annotation_preserves_complex_script_text(page, store, server):
    texts = ["iPhone هو هاتف جديد", "שָׁלוֹם עולם יפה מאוד"]
    study = make_esa_study(store, texts, pair="en-he", snap="character")
    join_study(page, server, study.link)
    tokens = page.locator("[data-token]")

    def get_token_positions():
        return tokens.evaluate_all("all => all.map(token => token.getBoundingClientRect().x)")

    for _ in texts:
        before = get_token_positions()
        assert before[0] > before[-1]
        locate_passage(page).focus()
        page.keyboard.press("Space")
        tokens.nth(7).drag_to(tokens.nth(8))
        assert get_token_positions() == before
        type_scores(page, 50)
    submit_and_load_rows(page, store, study)
    assert load_marked_spans(store, study) == {texts[0]: ["i", "و ه"], texts[1]: ["שָׁ", "ם י"]}


def test_interface_language_follows_precedence_order(new_page, store, server):
    page = new_page(locale="zh-CN")
    page.goto(f"{server}/s/{make_study(store).link}")
    expect(page).to_have_title("评价译文：西班牙语译英语")
    click_button(page, "我同意")
    click_button(page, "开始")
    page.get_by_role("radiogroup", name="忠实度").get_by_role("radio", name="绝大部分").check()
    page.get_by_label("页面语言").select_option("de")
    expect(page.get_by_role("radio", name="Das meiste")).to_be_checked()

    page.goto(f"{server}/s/{make_study(store, name='fixed', interface_language='ja').link}")
    wait_for_heading(page, "始める前に")
    expect(page.locator("#language")).to_have_count(0)
