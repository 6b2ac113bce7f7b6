"""A participant on a phone, reading Arabic, on a poor connection."""

import json
import re

import pytest
from helpers.chat import ChatClient, make_chat, run_fake_engines
from helpers.paid_studies import make_paid_study
from helpers.participant_page import load_stored_ratings, locate_passage, wait_for_heading
from helpers.studies import build_text_upload, make_study
from helpers.translation_studies import make_translation_study
from playwright.sync_api import expect

from adequa.studies import queries
from adequa.studies.input_files import InputFiles
from adequa.studies.kinds.chat import lobby
from adequa.studies.kinds.translation.results import load_collected_data
from adequa.studies.participants.screening.bank import load_bank

SOURCE = "Google said the train leaves at 9:30."
TEXTS = {"A": "Google قالت إن الطائرة تغادر عند 9:30.", "B": "قالت Google إن القطار يغادر عند 9:30."}
INPUT_FILES = InputFiles(
    source=build_text_upload(SOURCE), systems={name: build_text_upload(text) for name, text in TEXTS.items()}
)
SINGLE_ITEM = InputFiles(source=build_text_upload(SOURCE), systems={"A": build_text_upload(TEXTS["A"])})
THANKS_HEADING = "شكرًا لك"


@pytest.fixture
def phone(new_page):
    return new_page(phone=True, viewport={"width": 360, "height": 640}, locale="ar-EG")


def tap_control(page, name, role="button"):
    page.get_by_role(role, name=name).first.tap()


def start_study(page, server, link):
    page.goto(f"{server}/s/{link}")
    tap_control(page, "أوافق")
    page.locator("body[data-step=instructions] button.primary").tap()


def submit_task(page):
    tap_control(page, "أرسل")
    wait_for_heading(page, THANKS_HEADING)


def locate_word(page, text):
    return page.locator("[data-token]").get_by_text(text, exact=True)


def get_x_positions(*elements):
    return [element.bounding_box()["x"] for element in elements]


def load_participants(store, study):
    with store.read() as connection:
        return queries.load_participant_table(connection, study).to_dicts()


def test_study_is_completed_on_a_slow_interrupted_connection(phone, server, store, axe):
    study, requests = make_study(store, SINGLE_ITEM, pair="en-ar", screening=None, protocol="esa"), []
    line = phone.context.new_cdp_session(phone)
    line.send("Network.enable")
    slow_network = {
        "offline": False,
        "latency": 400,
        "downloadThroughput": 50_000,
        "uploadThroughput": 50_000,
    }
    line.send("Network.emulateNetworkConditions", slow_network)
    phone.on("request", lambda request: requests.append(request.resource_type))
    phone.goto(f"{server}/s/{study.link}")
    wait_for_heading(phone, "قبل أن تبدأ")
    assert [kind for kind in requests if kind != "other"] == ["document", "script", "script"]
    expect(phone).to_have_title("تقييم الترجمات: من الإنجليزية إلى العربية")
    tap_control(phone, "أوافق")
    tap_control(phone, "انتقل إلى الاختبار")
    bank = load_bank()
    for options, correct in zip(bank.options["ar"], bank.correct, strict=True):
        phone.get_by_label(options[correct]).tap()
    phone.wait_for_function("() => [...document.images].every(image => image.complete)")
    tap_control(phone, "أرسل الإجابات")

    wait_for_heading(phone, "الترجمة 1 من 1")
    line.send("Network.emulateNetworkConditions", slow_network | {"offline": True})
    locate_word(phone, "الطائرة").tap()
    locate_word(phone, "تغادر").tap()
    phone.get_by_label("جسيم").tap()
    slider = phone.get_by_role("slider")
    slider.tap(position={"x": slider.bounding_box()["width"] - 2, "y": 20})
    expect(phone.get_by_role("spinbutton")).to_have_value("0")
    phone.get_by_role("spinbutton").fill("٣٥")
    tap_control(phone, "أرسل التقييمات")
    expect(phone.get_by_role("alert")).to_contain_text("إجاباتك محفوظة على جهازك")
    axe(phone)
    line.send("Network.emulateNetworkConditions", slow_network)

    phone.get_by_label("لغتك الأم").fill("العربية")
    phone.reload()
    tap_control(phone, "احصل على الرمز")
    wait_for_heading(phone, THANKS_HEADING)
    [participant], [(score, spans)] = (
        load_participants(store, study),
        load_stored_ratings(store, study)["score", "spans"].rows(),
    )
    assert (participant["survey_native_language"], participant["code"]) == (
        "العربية",
        phone.inner_text("code"),
    )
    marks = [(TEXTS["A"][span["start"] : span["end"]], span["severity"]) for span in json.loads(spans)]
    assert (score, marks) == (35, [("الطائرة تغادر", "major")])


def test_non_default_protocols_accept_touch_input(phone, server, store):
    def start_protocol(protocol, input_files=SINGLE_ITEM, **settings):
        settings |= {"name": protocol, "protocol": protocol, "pair": "en-ar", "survey": False}
        study = make_study(store, input_files, **settings)
        start_study(phone, server, study.link)
        phone.locator(".worksheet").wait_for()
        return study

    def submit_and_load_scores(study):
        submit_task(phone)
        return load_stored_ratings(store, study).sort("row", "criterion")["score"].to_list()

    study = start_protocol("adequacy-fluency", INPUT_FILES)
    tap_control(phone, "أرسل")
    expect(phone.locator(".status")).to_have_text("بقيت ترجمتان دون تقييم")
    tap_control(phone, "معظمه", "radio")
    tap_control(phone, "ركيكة", "radio")
    wait_for_heading(phone, "الترجمة 2 من 2")
    for key in "٥۳":
        phone.dispatch_event("h1", "keydown", {"key": key, "code": "Numpad0"})
    assert sorted(submit_and_load_scores(study)) == [2, 3, 4, 5]

    study = start_protocol("mqm")
    for _ in range(2):
        locate_word(phone, "الطائرة").tap()
    phone.get_by_label("فئة الخطأ").select_option(label="ترجمة خاطئة")
    phone.get_by_label("جسيم").tap()
    assert submit_and_load_scores(study) == [-5]

    study = start_protocol("pairwise", INPUT_FILES)
    first, second = (phone.get_by_role("radio", name=re.compile(f"{letter}.* أفضل")) for letter in "أب")
    assert get_x_positions(first) > get_x_positions(second)
    second.tap()
    assert submit_and_load_scores(study) == [-2, -1]

    study = start_protocol("post-edit")
    phone.get_by_role("textbox").fill(TEXTS["B"])
    assert submit_and_load_scores(study)[0] < 0


def test_non_rating_study_kinds_accept_touch_input(phone, server, store, home):
    study = make_study(store, SINGLE_ITEM, name="whole", kind="questionnaire", pair="en-ar", survey=False)
    start_study(phone, server, study.link)
    expect(phone).to_have_title("تقييم نصوص مترجمة: من الإنجليزية إلى العربية")
    expect(phone.get_by_role("radiogroup")).to_have_count(12)
    for radio in phone.get_by_role("radio", name="جيدة").all():
        radio.tap()
    submit_task(phone)

    study = make_translation_study(
        store, InputFiles(source=build_text_upload(SOURCE)), name="write", pair="en-ar"
    )
    start_study(phone, server, study.link)
    phone.get_by_role("textbox").fill(TEXTS["B"])
    submit_task(phone)
    with store.read() as connection:
        assert load_collected_data(connection, study).translations["text"].to_list() == [TEXTS["B"]]

    with run_fake_engines(home):
        study = make_chat(store, pair="en-ar")
        links = {each.language: each.token for each in lobby.invite_teams(store, study, 1)}
        partner = ChatClient(server, links["en"])
        partner.send_action("join", language="en")
        start_study(phone, server, links["ar"])
        phone.get_by_label("اكتب رسالة").fill("هل هو أحمر؟")
        tap_control(phone, "أرسل")
        tap_control(phone, "لم أفهم")
        assert [message.get("repair") for message in partner.wait_for_messages(2)] == [None, 0]


def test_network_failures_lose_no_answers(phone, server, store):
    study, held_routes = make_paid_study(store, id_parameter="wid"), []
    phone.route("**/static/page/*", lambda route: held_routes.append(route), times=1)
    phone.goto(f"{server}/s/{study.link}?wid=ann", wait_until="commit")
    expect(phone.get_by_text("جارٍ تحميل الدراسة")).to_be_visible()
    while not held_routes:
        phone.wait_for_timeout(10)
    held_routes.pop().abort()

    def drop_response(route):
        assert route.fetch().ok
        phone.context.clear_cookies()
        route.abort()

    phone.route("**/consent*", drop_response, times=1)
    tap_control(phone, "أوافق")
    wait_for_heading(phone, "طريقة التقييم")
    assert len(load_participants(store, study)) == 1

    phone.clock.install()
    phone.route("**/instructions", lambda route: held_routes.append(route), times=1)
    tap_control(phone, "ابدأ التقييم")
    phone.clock.fast_forward(5_000)
    expect(phone.get_by_role("alert")).to_contain_text("الاتصال بطيء")
    phone.clock.fast_forward(15_000)
    expect(locate_passage(phone)).to_be_visible()
    expect(phone.get_by_role("alert")).to_be_empty()

    phone.context.clear_cookies()
    phone.reload()
    tap_control(phone, "أوافق")
    expect(phone.get_by_role("alert")).to_contain_text("تابع في المتصفح الذي بدأت فيه")
    phone.goto(f"{server}/s/{study.link[:-1]}")
    wait_for_heading(phone, "تعذّر فتح الدراسة")


def test_script_waits_for_document_to_load(page, store, server):
    """Simulate a page whose second half is delayed, with a blocking script at the top of the body."""
    address, held_routes = f"{server}/s/{make_study(store).link}", []

    def inject_blocking_script(route):
        response = route.fetch()
        route.fulfill(
            response=response, body=response.text().replace("<main>", '<script src="/gap.js"></script><main>')
        )

    page.route(address, inject_blocking_script)
    page.route("**/gap.js", lambda route: held_routes.append(route))
    with page.expect_response("**/retry.js*"), page.expect_response("**/static/page/*"):
        page.goto(address, wait_until="commit")
    page.wait_for_timeout(500)
    held_routes[0].fulfill(body="", content_type="text/javascript")
    expect(page.get_by_role("button", name="I agree")).to_be_visible()
