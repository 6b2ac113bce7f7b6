"""A Prolific submission covers the listed work and is paid once. A returned slot is refilled."""

import pytest
import sqlalchemy as sa
from helpers.cli_runner import run_cli
from helpers.paid_studies import (
    ProlificWorker,
    Worker,
    end_grace_periods,
    get_prolific_overview,
    make_paid_study,
    publish_study,
)
from helpers.studies import build_sample_inputs, make_study
from helpers.translation_studies import make_translation_study

import adequa
from adequa.errors import InputError
from adequa.reports.forecast.comparison import Comparison
from adequa.studies.participants import tasks
from adequa.studies.recruiting import campaign_status, payment_sheet, publishing
from adequa.studies.recruiting.ledger import Ledger
from adequa.studies.recruiting.sync import sync_campaign
from adequa.studies.store import schema

MINUTES_PER_TASK = 3


def count_tasks(worker):
    return worker.state["progress"]["answered"] / 4


@pytest.mark.parametrize("segment_count", [10, 100])
def test_most_active_participant_is_paid_the_listed_hourly_rate(store, site, prolific, segment_count):
    study = make_paid_study(store, segment_count, budget=200)
    publish_study(store, study, minutes=MINUTES_PER_TASK)
    worker = ProlificWorker(site, prolific).join().complete_tasks(20)
    worker.submit_code(minutes=MINUTES_PER_TASK * count_tasks(worker))
    sync_campaign(store, study.id)
    assert MINUTES_PER_TASK * count_tasks(worker) == prolific.study["estimated_completion_time"]
    assert worker.received == prolific.study["reward"] == 70 * count_tasks(worker)
    assert not prolific.study["is_underpaying"]


def test_only_participants_from_prolific_are_limited_to_a_submission(store, site, prolific):
    study = make_paid_study(store, 20, budget=50)
    publish_study(store, study, tasks=2)
    assert "The reward of $1.40 is for 2 tasks." in prolific.study["description"]
    workers = [
        ProlificWorker(site, prolific).join().complete_tasks(5),
        Worker(site, study.link, {}).join().complete_tasks(5),
    ]
    assert [(count_tasks(each), each.state["progress"]["most"]) for each in workers] == [(2, 8), (5, 40)]


@pytest.mark.parametrize(
    ("settings", "terms", "expected"),
    [
        ({}, {}, 5),
        ({"budget": 30}, {}, 2),
        ({"max_per_person": 14}, {}, 3),
        ({"max_total": 200}, {}, 3),
        ({}, {"places": 3}, 1),
    ],
)
def test_default_submission_size_respects_limits(store, site, prolific, settings, terms, expected):
    assert (
        publishing.request_quote(store, make_paid_study(store, 100, **settings), minutes=2, **terms).tasks
        == expected
    )


def test_submission_size_exceeds_benchmark_sentence_count(store, site, prolific):
    study = make_translation_study(store, reward=1, task_size=2, benchmark=2)
    assert publishing.request_quote(store, study, minutes=2).tasks == 2
    with pytest.raises(InputError, match="Give 2 to"):
        publishing.request_quote(store, study, minutes=2, tasks=1)


def test_questionnaires_submission_covers_every_system(store, site, prolific):
    study = make_study(store, build_sample_inputs(2, "ABC"), kind="questionnaire", reward=1)
    assert publishing.request_quote(store, study, minutes=2).tasks == 3


def test_listed_duration_includes_non_task_steps(store, site, prolific):
    study = make_paid_study(store, screening=True, survey=True)
    with pytest.raises(InputError, match=r"\$7.64 an hour.* at least \$0.74 a task, or put more tasks"):
        publishing.request_quote(store, study, minutes=4, tasks=1)
    assert publishing.request_quote(store, study, minutes=4, tasks=2).minutes == 10


def test_forecast_and_quote_name_the_time_that_their_hourly_pay_covers(store, site, prolific):
    forecast = adequa.forecast("en-es", 200, store=store)
    assert ("Hourly pay", "$12.06", "$0.67 a task of 10, for time on tasks only") in forecast.figures
    study = make_paid_study(
        store, 100, ratings_per_item=5, task_size=10, reward=0.67, screening=True, survey=True
    )
    terms = publishing.request_quote(store, study).format_terms(study)
    assert (
        terms["One submission"] == "3 tasks, about 12 min in all, including the language test and the survey"
    )
    assert terms["Reward"] == "$2.01 a submission ($10.05 an hour over all 12 min)"


def test_default_submission_grows_until_it_pays_the_minimum(store, site, prolific):
    study = make_paid_study(store, screening=True, survey=True)
    assert publishing.request_quote(store, study, minutes=4, places=1).tasks == 2


@pytest.mark.parametrize(("segment_count", "task_size"), [(2, 4), (5, 4), (100, 4), (100, 10), (100, 50)])
def test_forecast_minimum_reward_matches_publishing(store, site, prolific, segment_count, task_size):
    def get_forecast(reward):
        return adequa.forecast("en-es", 2 * segment_count, task_size=task_size, reward=reward, store=store)

    def get_quote(reward, name):
        terms = {"task_size": task_size, "reward": reward, "screening": True, "survey": True}
        return publishing.request_quote(store, make_paid_study(store, segment_count, name=name, **terms))

    minimum_reward = float(get_forecast(0.01).pay_warnings[0].split("at least $")[1].split()[0])
    assert get_forecast(minimum_reward).pay_warnings == get_forecast(None).pay_warnings == []
    assert get_quote(minimum_reward, "accepted").hourly >= 8
    lower_reward = round(minimum_reward - 0.01, 2)
    assert get_forecast(lower_reward).pay_warnings
    with pytest.raises(InputError, match=f"at least \\${minimum_reward:.2f} a task"):
        get_quote(lower_reward, "rejected")


def test_planned_comparison_can_be_published_at_its_minimum_reward(store, site, prolific):
    reward = adequa.forecast("es-en", 200, task_size=1, store=store).plan.minimum_reward
    forecast = adequa.forecast(
        "es-en", 200, task_size=1, ratings_per_item=1, budget=30, reward=reward, store=store
    )
    assert (forecast.pay_warnings, forecast.plan.task_seconds) == ([], 60)
    settings = Comparison(forecast, 2).settings
    assert (
        publishing.request_quote(
            store, make_paid_study(store, 100, screening=True, survey=True, **settings)
        ).hourly
        >= 8
    )


def test_budget_released_on_prolific_pays_for_late_answers(store, site, prolific):
    study = make_paid_study(store, budget=1)
    late_worker = Worker(site, study.link, {}).join()

    def expire_lease(tx):
        tasks.expire_lease(tx, study, tx.execute(sa.select(schema.participants)).one())

    store.write(expire_lease, study.id)
    publish_study(store, study, places=1)
    late_worker.rate_task()
    assert payment_sheet.build_payment_sheet(store, study)["owed"].to_list() == [0]
    campaign_status.set_recruiting_status(store, study, "stopped")
    assert payment_sheet.build_payment_sheet(store, study)["owed"].to_list() == [0.7]


def test_early_stop_pays_only_completed_tasks(store, site, prolific):
    study = make_paid_study(store, budget=20)
    publish_study(store, study, tasks=3)
    worker = ProlificWorker(site, prolific).join().complete_tasks(1).submit_code()
    sync_campaign(store, study.id)
    assert (prolific.get_code_action(worker.state["code"])["action"], worker.received) == (
        "REQUEST_RETURN",
        0,
    )
    worker.set_submission_status("RETURNED")
    sync_campaign(store, study.id)
    assert worker.received == 70


def test_status_command_shows_underpaying(store, site, prolific):
    publish_study(store, make_paid_study(store, budget=20))
    assert run_cli("prolific status study --json")["prolific"]["is_underpaying"] is False
    ProlificWorker(site, prolific).join().complete_tasks(1).submit_code(minutes=30)
    assert "flags this study as underpaying" in run_cli("prolific sync study")
    assert run_cli("prolific status study --json")["prolific"]["is_underpaying"] is True


@pytest.mark.parametrize("can_approve_timed_out", [True, False])
def test_submitting_after_a_timeout_is_paid_once(store, site, prolific, can_approve_timed_out):
    prolific.can_approve_timed_out = can_approve_timed_out
    study = make_paid_study(store)
    assert publish_study(store, study, places=1).total == 98
    worker = ProlificWorker(site, prolific).join().complete_tasks(1).set_submission_status("TIMED-OUT")
    sync_campaign(store, study.id)
    assert (worker.received, prolific.free_places) == (70 * can_approve_timed_out, 0)
    worker.submit_code()
    sync_campaign(store, study.id)
    prolific.approve_overdue()
    sync_campaign(store, study.id)
    assert (worker.received, prolific.spent, get_prolific_overview(store, study).warnings) == (70, 98, [])


def test_task_finished_after_the_timeout_is_paid_once(store, site, prolific):
    study = make_paid_study(store)
    publish_study(store, study, places=1)
    worker = ProlificWorker(site, prolific).join().set_submission_status("TIMED-OUT")
    sync_campaign(store, study.id)
    worker.rate_task()
    worker.submit_code()
    sync_campaign(store, study.id)
    assert (worker.received, prolific.spent) == (70, 98)


def test_screen_out_after_a_timeout_is_paid_once(store, site, prolific):
    study = make_paid_study(store, screening=True, budget=20)
    publish_study(store, study)
    worker = (
        ProlificWorker(site, prolific)
        .join()
        .take_screening_test(store, study, passes=False)
        .set_submission_status("TIMED-OUT")
    )
    sync_campaign(store, study.id)
    worker.submit_code()
    end_grace_periods(store, study)
    assert worker.received == 20


@pytest.mark.parametrize("can_approve_timed_out", [True, False])
@pytest.mark.parametrize("done_task_count", [0, 1, 2])
def test_submitting_days_after_a_timeout_stays_within_the_total(
    store, site, prolific, can_approve_timed_out, done_task_count
):
    prolific.can_approve_timed_out = can_approve_timed_out
    study = make_paid_study(store)
    assert publish_study(store, study, places=1, tasks=2).total == 196
    worker = (
        ProlificWorker(site, prolific)
        .join()
        .complete_tasks(done_task_count)
        .set_submission_status("TIMED-OUT")
    )
    sync_campaign(store, study.id)
    end_grace_periods(store, study)
    if prolific.free_places:
        ProlificWorker(site, prolific).join().complete_tasks(2).submit_code()
    worker.submit_code()
    sync_campaign(store, study.id)
    prolific.approve_overdue()
    sync_campaign(store, study.id)
    assert (worker.received, prolific.spent) == (140, 196)


@pytest.mark.parametrize(("done_task_count", "expected_free_places"), [(0, 1), (1, 0)])
def test_returned_timed_out_submission_costs_only_completed_tasks(
    store, site, prolific, done_task_count, expected_free_places
):
    study = make_paid_study(store)
    publish_study(store, study, places=1, tasks=2)
    worker = (
        ProlificWorker(site, prolific)
        .join()
        .complete_tasks(done_task_count)
        .set_submission_status("TIMED-OUT")
    )
    for _ in range(2):
        sync_campaign(store, study.id)
    assert (worker.received, prolific.calls.count("POST submissions/{id}/request-return/")) == (0, 1)
    worker.set_submission_status("RETURNED")
    sync_campaign(store, study.id)
    assert (worker.received, prolific.free_places) == (70 * done_task_count, expected_free_places)


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_unfinished_work_is_paid_a_day_after_its_timeout(store, site, prolific):
    study = make_paid_study(store, budget=20)
    publish_study(store, study, tasks=3)
    worker = ProlificWorker(site, prolific).join()
    worker.rate_task()
    worker.set_submission_status("TIMED-OUT")
    campaign_status.set_recruiting_status(store, study, "stopped")
    assert (worker.received, "Timed out with work" in get_prolific_overview(store, study).warnings[0]) == (
        0,
        True,
    )
    end_grace_periods(store, study)
    sync_campaign(store, study.id)
    assert (worker.received, get_prolific_overview(store, study).summary) == (210, "Stopped.")


def test_submission_after_bonus_gets_one_return_request(store, site, prolific):
    study = make_paid_study(store, budget=20)
    publish_study(store, study)
    worker = ProlificWorker(site, prolific).join().complete_tasks(1).set_submission_status("RETURNED")
    sync_campaign(store, study.id)
    worker.submit_code()
    for _ in range(2):
        sync_campaign(store, study.id)
    assert (worker.received, prolific.calls.count("POST submissions/{id}/request-return/")) == (70, 1)
    assert "already paid work: p1" in get_prolific_overview(store, study).warnings[0]
    prolific.approve_overdue()
    with store.read() as connection:
        assert Ledger.load_for_budget(connection, study).committed >= prolific.spent == 196


@pytest.mark.parametrize("is_full_at_a_sync", [True, False])
@pytest.mark.parametrize("has_joined", [True, False])
def test_slot_returned_after_the_study_filled_is_refilled(
    store, site, prolific, is_full_at_a_sync, has_joined
):
    study = make_paid_study(store)
    publish_study(store, study, places=2)
    code = ProlificWorker(site, prolific).join().complete_tasks(1).submit_code().state["code"]
    idle = ProlificWorker(site, prolific)
    prolific.enter_code(idle.submission, idle.join().complete_tasks(0).state["code"] if has_joined else code)
    if is_full_at_a_sync:
        sync_campaign(store, study.id)
    assert prolific.study["status"] == "AWAITING REVIEW"
    idle.set_submission_status("RETURNED")
    sync_campaign(store, study.id)
    assert (prolific.free_places, prolific.study["total_available_places"]) == (1, 2)
    ProlificWorker(site, prolific).join().complete_tasks(1).submit_code()
    sync_campaign(store, study.id)
    assert prolific.spent == 196


def test_completed_study_with_a_returned_slot_reopens_within_the_total(store, site, prolific):
    study = make_paid_study(store)
    publish_study(store, study, places=1)
    ProlificWorker(site, prolific).return_early(0)
    prolific.study["status"] = "COMPLETED"
    sync_campaign(store, study.id)
    first, second = (ProlificWorker(site, prolific) for _ in range(2))
    first.join().complete_tasks(1).submit_code()
    assert second.consent().status_code == 409
    sync_campaign(store, study.id)
    assert (prolific.spent, prolific.study["status"]) == (98, "PAUSED")


def test_earlier_return_does_not_reopen_remotely_stopped_study(store, site, prolific):
    study = make_paid_study(store)
    publish_study(store, study, places=2)
    ProlificWorker(site, prolific).set_submission_status("RETURNED")
    sync_campaign(store, study.id)
    ProlificWorker(site, prolific).join().complete_tasks(1).submit_code()
    prolific.study["status"] = "AWAITING REVIEW"
    sync_campaign(store, study.id)
    assert (get_prolific_overview(store, study).wanted, prolific.free_places) == ("stopped", 0)
