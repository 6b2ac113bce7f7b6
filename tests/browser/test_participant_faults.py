"""Faults that other rating tools have, each checked from the participant's browser."""

import json
import re

import pytest
import sqlalchemy as sa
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
from helpers.studies import Rater, build_sample_inputs, build_text_upload, make_study
from playwright.sync_api import expect

from adequa.formats.tables.source import Upload
from adequa.studies import management, queries
from adequa.studies.input_files import InputFiles
from adequa.studies.store.schema import answers


def count_answer_rows(store):
    with store.read() as connection:
        return connection.scalar(sa.select(sa.func.count()).select_from(answers))


def test_browser_receives_no_blinded_data(page, server, store):
    table = (
        "system,segment,source,translation,gold\nzebra-mt,1,Hola,Hello,3.14159\nokapi-mt,1,Hola,Hi,3.14159\n"
    )
    input_files = InputFiles(table=Upload("items.csv", table.encode()))
    study = make_study(store, input_files, name="zebra-versus-okapi", screening=None)
    responses = []
    page.on("response", lambda response: responses.append(response))
    join_study(page, server, study.link)
    take_screening_test(page)
    wait_for_heading(page, "Translation 1 of 2")
    page.keyboard.type("5555\n")
    get_completion_code(page)

    received = b"".join(r.url.encode() + str(r.all_headers()).encode() + r.body() for r in responses)
    assert b"Hello" in received
    assert not re.search(rb"zebra|okapi|3\.14159", received)
    states = {s["step"]: s for s in (r.json() for r in responses if r.request.method == "POST")}
    assert all(item.keys() == {"id", "source", "translation"} for item in states["task"]["task"]["items"])
    assert all(question.keys() == {"image", "options"} for question in states["screening"]["questions"])
    assert "tienda" not in json.dumps(states)


def test_submit_whose_response_is_lost_is_stored_once(page, server, store):
    study = make_study(store, build_sample_inputs(1))
    join_study(page, server, study.link)

    def drop_response(route):
        assert route.fetch().ok
        route.abort()

    page.route("**/tasks/*", drop_response, times=1)
    page.keyboard.type("5555\n\n")
    wait_for_heading(page, "A few last questions")
    assert count_answer_rows(store) == 2


def test_empty_pool_displays_completion_code(page, server, store):
    study = make_study(store, build_sample_inputs(1), ratings_per_item=1)
    page.goto(f"{server}/s/{study.link}")
    click_button(page, "I agree")
    wait_for_heading(page, "How to rate")
    Rater(server, study.link).join().rate_all_tasks()
    click_button(page, "Start rating")
    assert len(get_completion_code(page)) == 9
    expect(page.get_by_text("There is nothing more for you to rate")).to_be_visible()
    expect(page.get_by_role("alert")).to_be_empty()


def test_text_is_shown_literally(page, server, store):
    text = "x<y <unk> AT&amp;T <b>two  spaces</b> {count} $& {{ 1 }}"
    input_files = InputFiles(source=build_text_upload(text, text), systems={"A": build_text_upload("", text)})
    study = make_study(store, input_files, title=text, consent=text)
    page.goto(f"{server}/s/{study.link}")
    assert page.locator(".prose").inner_text() == text
    assert page.locator(".study-title").text_content() == text
    join_study(page, server, study.link)
    observed = set()
    for _ in range(2):
        assert locate_passage(page, "source").inner_text() == text
        observed.add(page.locator(".passage.translation p").inner_text())
        page.keyboard.type("11")
    assert observed == {text, "The translation is empty. Rate it as it is."}


def test_only_final_choice_is_stored(page, server, store):
    study = make_study(store, build_sample_inputs(1, ["A"]))
    join_study(page, server, study.link)
    for label in ("1 None", "5 All", "3 Much"):
        locate_score_option(page, "Adequacy", label).click()
    for label in ("5 Flawless", "4 Good"):
        locate_score_option(page, "Fluency", label).click()
    assert count_answer_rows(store) == 0
    click_button(page, "Submit ratings")
    page.get_by_label("Your native language").fill("Català")
    code = get_completion_code(page)
    assert count_answer_rows(store) == 1
    assert list(load_scores_by_translation(store, study).values()) == [(3, 4)]
    with store.read() as connection:
        [participant] = queries.load_participant_table(connection, study).to_dicts()
    assert (participant["survey_native_language"], participant["code"]) == ("Català", code)
    assert participant["consented"] is not None


def test_added_items_are_displayed_to_finished_rater(page, server, store):
    study = make_study(store, build_sample_inputs(1, ["A"]))
    page.clock.install()
    join_study(page, server, study.link)
    page.keyboard.type("55\n")
    code = get_completion_code(page)
    expect(page.get_by_role("button", name="Rate more")).to_have_count(0)
    management.add_study_items(store, study, build_sample_inputs(1, ["A"], first=2))
    page.clock.fast_forward(60_000)
    click_button(page, "Rate more")
    expect(locate_passage(page, "source")).to_have_text("Frase 2.")
    page.keyboard.type("44\n")
    expect(page.locator("code")).to_have_text(code)
    assert load_stored_ratings(store, study).height == 4


@pytest.mark.parametrize(("width", "phone"), [(1440, False), (360, True), (320, True)])
def test_participant_layout_is_accessible_at_each_viewport(new_page, server, store, axe, width, phone):
    long = "https://example.org/" + "path" * 30
    input_files = InputFiles(
        source=build_text_upload(long), systems={name: build_text_upload(f"{long} {name}") for name in "ABCD"}
    )
    page = new_page(phone=phone, viewport={"width": width, "height": 800})
    join_study(page, server, make_study(store, input_files).link)
    # A shrunken desktop page would be laid out wider than the screen.
    assert page.evaluate("innerWidth") == width
    axe(page)
    radios = page.get_by_role("radio", name=re.compile(r"^\d \w"))
    expect(radios).to_have_count(10)
    for radio in radios.all():
        box = radio.bounding_box()
        assert 0 <= box["x"] < box["x"] + box["width"] <= width
        assert box["height"] >= 40
