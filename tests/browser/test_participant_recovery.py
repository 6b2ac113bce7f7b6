"""No answer is lost to a reload, a dropped connection or an expired lease."""

import pytest
import sqlalchemy as sa
from helpers.participant_page import (
    click_button,
    join_study,
    load_scores_by_translation,
    load_stored_ratings,
    locate_passage,
    locate_score_option,
    wait_for_heading,
)
from helpers.studies import Rater, build_sample_inputs, make_study
from playwright.sync_api import expect

from adequa.studies.participants import tasks
from adequa.studies.store import schema

SURVEY_HEADING = "A few last questions"
BLOCKED_STORAGE_SCRIPT = (
    "Object.defineProperty(window, 'localStorage', { get() { throw new DOMException('denied'); } })"
)
FULL_STORAGE_SCRIPT = "Storage.prototype.setItem = () => { throw new DOMException('full'); }"


def expire_leases(store, study):
    def expire_tasks(tx):
        tx.execute(sa.update(schema.tasks).values(expires_at=0))
        return tasks.expire_overdue_leases(tx, study)

    assert store.write(expire_tasks, study.id) == 1


@pytest.mark.parametrize(
    "storage", ["", BLOCKED_STORAGE_SCRIPT, FULL_STORAGE_SCRIPT], ids=["working", "blocked", "full"]
)
def test_reload_keeps_unsent_scores(page, server, store, storage):
    study = make_study(store, build_sample_inputs(1))
    page.add_init_script(f"{storage};")
    join_study(page, server, study.link)
    first = locate_passage(page).text_content()
    page.keyboard.type("543")
    second = locate_passage(page).text_content()
    expire_leases(store, study)
    page.reload()
    wait_for_heading(page, "Translation 2 of 2")
    expect(locate_score_option(page, "Adequacy", "3 Much")).to_be_checked()
    page.keyboard.type("2\n")
    page.get_by_label("Comments").fill("Half a thought")
    page.reload()
    expect(page.get_by_label("Comments")).to_have_value("Half a thought")
    assert load_scores_by_translation(store, study) == {first: (5, 4), second: (3, 2)}


def test_task_submitted_offline_is_sent_when_the_connection_returns(page, server, store, axe):
    study = make_study(store, build_sample_inputs(1))
    join_study(page, server, study.link)
    page.context.set_offline(True)
    page.keyboard.type("5454\n")
    expect(page.get_by_role("alert")).to_contain_text("Your answers are kept")
    axe(page)
    page.context.set_offline(False)
    wait_for_heading(page, SURVEY_HEADING)
    expect(page.get_by_role("alert")).to_be_empty()
    assert list(load_scores_by_translation(store, study).values()) == [(5, 4), (5, 4)]


@pytest.mark.parametrize(("status", "body"), [(429, "{}"), (503, "{}"), (200, "<h1>Wi-Fi sign-in</h1>")])
def test_transient_failure_is_retried(page, server, store, status, body):
    study = make_study(store, build_sample_inputs(1))
    join_study(page, server, study.link)
    page.route("**/tasks/*", lambda route: route.fulfill(status=status, body=body), times=1)
    page.keyboard.type("5454\n")
    wait_for_heading(page, SURVEY_HEADING)
    assert load_stored_ratings(store, study).height == 4


def test_unsent_task_is_restored_in_new_tab_after_lease_expiry(page, server, store):
    study = make_study(store, build_sample_inputs(1), ratings_per_item=1)
    join_study(page, server, study.link)
    page.context.set_offline(True)
    page.keyboard.type("5555\n")
    expect(page.get_by_role("alert")).to_contain_text("Your answers are kept")
    # Chromium ends offline emulation while a tab closes, which would let the page submit.
    page.evaluate("() => { window.fetch = () => Promise.reject(new TypeError()); }")
    page.close()
    expire_leases(store, study)
    Rater(server, study.link).join().rate_task(1)
    page.context.set_offline(False)
    reopened_page = page.context.new_page()
    reopened_page.goto(f"{server}/s/{study.link}")
    wait_for_heading(reopened_page, SURVEY_HEADING)
    assert sorted(load_stored_ratings(store, study)["score"]) == [1] * 4 + [5] * 4


def test_rejected_submit_preserves_ratings(page, server, store):
    study = make_study(store, build_sample_inputs(1))
    join_study(page, server, study.link)
    page.route("**/tasks/*", lambda route: route.fulfill(status=400, json={"error": "Not <so>."}), times=1)
    page.keyboard.type("5454\n")
    expect(page.get_by_role("alert")).to_contain_text("runs the study: Not <so>.")
    click_button(page, "Submit ratings")
    wait_for_heading(page, SURVEY_HEADING)
    assert list(load_scores_by_translation(store, study).values()) == [(5, 4), (5, 4)]


def test_stale_tab_loads_current_state_with_notice(page, server, store):
    study = make_study(store, build_sample_inputs(1))
    join_study(page, server, study.link)
    other = page.context.new_page()
    other.goto(page.url)
    wait_for_heading(other, "Translation 1 of 2")
    other.keyboard.type("3333\n")
    wait_for_heading(other, SURVEY_HEADING)
    page.keyboard.type("5454\n")
    wait_for_heading(page, SURVEY_HEADING)
    expect(page.get_by_role("alert")).to_contain_text("already submitted")
    assert list(load_scores_by_translation(store, study).values()) == [(3, 3), (3, 3)]


def test_submitting_deleted_task_loads_current_state_with_notice(page, server, store):
    study = make_study(store, build_sample_inputs(1))
    join_study(page, server, study.link)
    other = page.context.new_page()
    other.goto(page.url)
    click_button(other, "Stop and get my code")
    click_button(other, "Stop now")
    wait_for_heading(other, SURVEY_HEADING)
    store.write(lambda tx: tx.execute(sa.delete(schema.tasks)), study.id)
    page.keyboard.type("5454\n")
    wait_for_heading(page, SURVEY_HEADING)
    expect(page.get_by_role("alert")).to_contain_text("no longer open")
