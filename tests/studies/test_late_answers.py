"""Expired leases: renewal, late answers and their pay, through the HTTP API."""

import time

import pytest
import sqlalchemy as sa
from helpers.studies import Rater, build_sample_inputs, make_study

from adequa.errors import InputError
from adequa.studies import management
from adequa.studies.jobs import maintenance
from adequa.studies.participants import tasks
from adequa.studies.recruiting.payment_sheet import build_payment_sheet
from adequa.studies.store import schema
from adequa.studies.study import load_study

ONE_PAID_TASK = {"ratings_per_item": 1, "task_size": 20, "reward": 5, "budget": 5, "fee_rate": 0}
on_both_databases = pytest.mark.parametrize("database", ["sqlite", "postgresql"])


def expire_leases(store, study):
    def expire(tx):
        tx.execute(sa.update(schema.tasks).values(expires_at=0))
        tasks.expire_overdue_leases(tx, load_study(tx.connection, study.id))

    store.write(expire, study.id)


def start_idle_rater(store, server, segment_count=10, **settings):
    """Return a new study and a rater whose lease has expired."""
    study = make_study(store, build_sample_inputs(segment_count), **settings)
    rater = Rater(server, study.link).join()
    expire_leases(store, study)
    return study, rater


def count_answers(store):
    with store.read() as connection:
        return connection.scalar(sa.select(sa.func.count()).select_from(schema.answers))


def get_earnings(store, study):
    with store.read() as connection:
        return build_payment_sheet(store, load_study(connection, study.id))["earned"].to_list()


def get_drafted_task(rater, item_ids):
    query = {"task": rater.state["task"]["id"], "drafted": ",".join(item_ids)}
    rater.state = rater.client.get("state", params=query).json()
    return rater.state["task"]


def renew_lease(rater):
    response = rater.client.post(f"{rater.task_path}/renew", json={})
    return response.status_code, response.json().get("reason")


@on_both_databases
def test_renewal_reclaims_expired_reservation(store, server):
    study, idle = start_idle_rater(store, server, **ONE_PAID_TASK)
    assert renew_lease(idle) == (200, None)
    assert Rater(server, study.link).fetch_state().get("reason") == "full"
    idle.rate_task()
    assert get_earnings(store, study) == [5]


@pytest.mark.parametrize(
    ("segment_count", "settings"),
    [(10, ONE_PAID_TASK | {"ratings_per_item": 3}), (5, {"ratings_per_item": 1}), (5, {"max_total": 10})],
    ids=["budget", "quota", "max_total"],
)
def test_renewal_fails_when_another_rater_has_the_items_or_the_budget(store, server, segment_count, settings):
    study, idle = start_idle_rater(store, server, segment_count, **settings)
    Rater(server, study.link).join()
    assert renew_lease(idle) == (409, "task_expired")


def test_renewal_of_a_submitted_task_fails(store, server):
    rater = Rater(server, make_study(store).link).join()
    rater.client.post(rater.task_path, json=rater.build_answers())
    assert renew_lease(rater) == (409, "task_sent")


@on_both_databases
def test_late_answers_past_the_budget_are_stored_without_pay(store, server):
    study, idle = start_idle_rater(store, server, **ONE_PAID_TASK)
    Rater(server, study.link).join().rate_task()
    assert idle.rate_task()["unpaid"] == 20
    assert (count_answers(store), get_earnings(store, study)) == (40, [0, 5])


def test_late_answers_get_the_rest_of_the_budget(store, server):
    study, idle = start_idle_rater(store, server, **ONE_PAID_TASK | {"budget": 7})
    Rater(server, study.link).join().rate_task()
    assert idle.rate_task()["unpaid"] == 12
    assert get_earnings(store, study) == [2, 5]


@pytest.mark.parametrize("release", ["finish", "expiry"])
def test_unpaid_answers_are_paid_when_a_lease_releases_the_budget(store, server, release):
    study, idle = start_idle_rater(store, server, **ONE_PAID_TASK)
    other = Rater(server, study.link).join()
    idle.rate_task()
    if release == "finish":
        other.post("finish")
    else:
        expire_leases(store, study)
    assert get_earnings(store, study) == [5, 0]


@on_both_databases
@pytest.mark.parametrize(("limit", "old_limit", "new_limit"), [("budget", 5, 7), ("max_total", 20, 28)])
def test_raising_a_limit_pays_unpaid_answers(store, server, limit, old_limit, new_limit):
    study, idle = start_idle_rater(store, server, **ONE_PAID_TASK | {"budget": None, limit: old_limit})
    Rater(server, study.link).join().rate_task()
    idle.rate_task()
    assert build_payment_sheet(store, study)["unpaid_answers", "earned"].rows() == [(20, 0), (0, 5)]
    assert "now owed: 8." in management.extend_study(store, study, {limit: new_limit})
    assert get_earnings(store, study) == [2, 5]


@on_both_databases
def test_late_answers_past_max_total_are_counted(store, server):
    study, idle = start_idle_rater(store, server, max_total=10)
    Rater(server, study.link).join().rate_task()
    assert idle.rate_task()["step"] == "survey"
    assert count_answers(store) == 20
    management.set_rater_excluded(store, study, "p1")
    with pytest.raises(InputError, match="below the 20 answers"):
        management.extend_study(store, study, {"max_total": 9})
    management.extend_study(store, study, {"max_total": 24})
    assert len(Rater(server, study.link).join().items) == 4


@on_both_databases
@pytest.mark.parametrize("taken_count", [4, 10])
def test_state_request_does_not_discard_finished_answers(store, server, taken_count):
    study, idle = start_idle_rater(store, server, 5, ratings_per_item=1)
    path, body = idle.task_path, idle.build_answers()
    management.extend_study(store, study, {"max_per_person": taken_count})
    Rater(server, study.link).join().rate_task()
    management.extend_study(store, study, {"max_per_person": 10})
    idle.fetch_state()
    assert idle.post(path, body)["progress"]["answered"] == 10
    with store.read() as connection:
        claimed_count = connection.scalar(sa.select(sa.func.sum(schema.units.c.taken)))
    assert claimed_count == count_answers(store) == 10 + taken_count


def test_drafted_items_are_kept_when_others_have_rated_them(store, server):
    study, idle = start_idle_rater(store, server, 5, ratings_per_item=1)
    drafted = idle.items[2:5]
    Rater(server, study.link).join().rate_task()
    assert get_drafted_task(idle, [item["id"] for item in drafted])["items"] == drafted
    idle.rate_task()
    assert count_answers(store) == 13


def test_drafted_items_have_budget_priority(store, server):
    study, idle = start_idle_rater(store, server, **ONE_PAID_TASK | {"budget": 5.5, "ratings_per_item": 3})
    Rater(server, study.link).join()
    task = get_drafted_task(idle, ["18", "19"])
    assert ([item["id"] for item in task["items"]], task["over_budget"]) == (["18", "19"], False)
    idle.rate_task()
    assert get_earnings(store, study) == [0.5, 0]


def test_late_submission_needs_whole_screens(store, server):
    _, idle = start_idle_rater(store, server, protocol="pairwise")
    answers = [{"id": item["id"], "value": {"rank": 1}} for item in idle.items[:2]]
    assert idle.client.post(idle.task_path, json={"answers": answers[:1]}).status_code == 400
    assert idle.post(idle.task_path, {"answers": answers})["progress"]["answered"] == 2


def test_items_of_an_expired_task_are_offered_again_when_they_reopen(store, server):
    study, idle = start_idle_rater(store, server, 5, ratings_per_item=1, survey=False)
    Rater(server, study.link).join().rate_task()
    assert idle.fetch_state()["more"] is False
    management.set_rater_excluded(store, study, "p2")
    assert idle.fetch_state()["more"] is True
    assert len(idle.post("resume")["task"]["items"]) == 10


@pytest.mark.parametrize(("skew_seconds", "expected_step"), [(86_400, "consent"), (20, "closed")])
def test_lease_with_future_timestamp_is_released(store, server, skew_seconds, expected_step):
    study = make_study(store, build_sample_inputs(5), ratings_per_item=1)
    Rater(server, study.link).join()
    skewed = sa.update(schema.tasks).values(expires_at=schema.tasks.c.expires_at + skew_seconds)
    store.write(lambda tx: tx.execute(skewed).close())
    assert Rater(server, study.link).fetch_state()["step"] == expected_step


def test_maintenance_with_future_timestamp_runs_immediately(store):
    make_study(store)
    skewed = sa.update(schema.studies).values(next_refresh_at=time.time() + 86_400, refreshed_mark=None)
    store.write(lambda tx: tx.execute(skewed).close())
    maintenance.refresh_due_studies(store)
    with store.read() as connection:
        assert connection.scalar(sa.select(schema.studies.c.refreshed_mark)) is not None


@on_both_databases
def test_answers_submitted_after_stopping_are_paid(store, server):
    study = make_study(store, build_sample_inputs(10), **ONE_PAID_TASK, survey=False)
    rater = Rater(server, study.link).join()
    path, body = rater.task_path, rater.build_answers()
    code = rater.post("finish")["code"]
    assert rater.post(path, body)["code"] == code
    assert (count_answers(store), get_earnings(store, study)) == (20, [5])


def test_renewal_after_stopping_is_rejected(store, server):
    study = make_study(store, build_sample_inputs(10), **ONE_PAID_TASK)
    rater = Rater(server, study.link).join()
    rater.client.post("finish", json={})
    assert renew_lease(rater) == (409, "task_expired")
    assert len(Rater(server, study.link).join().items) == 20
