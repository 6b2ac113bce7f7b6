"""Previewing and simulating a study in the browser."""

import time

import pytest
import sqlalchemy as sa
from helpers.studies import Rater, build_sample_inputs, make_study

from adequa.studies import management
from adequa.studies.store.schema import assignments, participants, tasks, units
from adequa.studies.study import find_study
from adequa.web.requester import simulation

DASHBOARD_PATH = "/studies/study"


@pytest.fixture
def database(both_databases):
    return both_databases


def post_preview_step(owner, answer):
    return owner.client.post(f"{DASHBOARD_PATH}/preview/{answer}", json={}).raise_for_status().json()


def test_full_preview_does_not_modify_database(store, owner):
    make_study(store, screening=True, max_total=20, task_size=4)

    def dump_tables():
        with store.read() as connection:
            return [
                connection.execute(sa.select(each)).all()
                for each in (participants, tasks, assignments, units)
            ]

    before = dump_tables()
    assert owner.get(f"{DASHBOARD_PATH}/preview/state").json()["step"] == "consent"
    states = [
        post_preview_step(owner, answer)
        for answer in ("consent", "instructions", "screening", "tasks/x", "survey")
    ]
    assert [state["step"] for state in states] == ["instructions", "screening", "task", "survey", "done"]
    assert [item.keys() for item in states[2]["task"]["items"]] == [{"id", "source", "translation"}] * 4
    assert (dump_tables(), find_study(store, "study").remaining) == (before, 20)


def test_ended_study_can_be_previewed(server, store, owner):
    study = make_study(store, build_sample_inputs(3), protocol="pairwise", ratings_per_item=1, survey=False)
    rater = Rater(server, study.link).join()
    rater.post(
        rater.task_path, {"answers": [{"id": item["id"], "value": {"rank": 1}} for item in rater.items]}
    )
    management.set_status(store, study, "stopped")
    assert sorted(item["screen"] for item in post_preview_step(owner, "instructions")["task"]["items"]) == [
        0,
        0,
        1,
        1,
        2,
        2,
    ]
    assert post_preview_step(owner, "finish")["step"] == "done"


def test_simulation_is_isolated_from_real_answers(server, store, owner, monkeypatch):
    monkeypatch.setattr(simulation, "MAX_SIMULATED_ANSWERS", 30)
    study = make_study(store, build_sample_inputs(200), task_size=5)
    owner.submit_form(f"{DASHBOARD_PATH}/rehearse")
    while "Rehearsing" in (page := owner.get_text(DASHBOARD_PATH)):
        time.sleep(0.05)
    assert "These ratings are simulated" in page
    assert 30 <= int(page.partition("Ratings ")[2].split()[0]) <= 30 + 5 * simulation.SIMULATED_RATER_COUNT
    owner.submit_form(f"{DASHBOARD_PATH}/clear-rehearsal")
    assert "Before you begin" in owner.get_text(DASHBOARD_PATH)
    Rater(server, study.link).join().rate_task()
    assert "has real answers" in owner.post_and_get_error(f"{DASHBOARD_PATH}/rehearse")
    assert not find_study(store, "study").simulated
