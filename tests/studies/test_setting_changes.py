"""Tests of setting changes: reopening a stopped study, and confirming the cost of a new reward."""

import pytest
from helpers.cli_runner import run_cli
from helpers.paid_studies import make_paid_study
from helpers.studies import Rater

from adequa.errors import ConflictError
from adequa.studies import management
from adequa.studies.recruiting import payment_sheet
from adequa.studies.study import find_study

LIMITS = {"budget": 20, "max_total": 100, "closes": "2999-01-01"}
ADAPTIVE = {"ratings_per_item": None, "max_ratings": 6}


def get_status_after(store, settings, changes):
    study = make_paid_study(store, **settings)
    management.set_status(store, study, "stopped")
    management.extend_study(store, study, changes)
    return find_study(store, "study").status


@pytest.mark.parametrize(
    ("settings", "changes"),
    [
        (LIMITS, {"budget": 10}),
        (LIMITS, {"budget": 20}),
        ({}, {"budget": 1000}),
        (LIMITS, {"max_total": 50}),
        (LIMITS, {"max_per_person": 8}),
        (LIMITS, {"closes": "2998-01-01"}),
        (LIMITS, {"ratings_per_item": 1}),
        (LIMITS, {"budget": 10, "max_total": 200}),
        (LIMITS, {"budget": 40, "reward": 1.4}),
        (ADAPTIVE, {"max_ratings": 5}),
        (ADAPTIVE, {"precision": 2}),
    ],
)
def test_non_extending_change_leaves_study_stopped(store, settings, changes):
    assert get_status_after(store, settings, changes) == "stopped"


@pytest.mark.parametrize(
    ("settings", "changes"),
    [
        (LIMITS, {"budget": 30}),
        (LIMITS, {"max_total": None}),
        (LIMITS, {"closes": "3000-01-01"}),
        (ADAPTIVE, {"max_ratings": 9}),
        (ADAPTIVE, {"precision": 0.01}),
    ],
)
def test_raised_limit_reopens_a_study(store, settings, changes):
    assert get_status_after(store, settings, changes) == "open"


def test_lower_budget_is_saved_after_the_closing_date(store, monkeypatch):
    study = make_paid_study(store, **LIMITS)
    monkeypatch.setattr(type(study.spec), "is_past_closing", property(lambda _: True))
    assert "study is still stopped" in run_cli("extend study --budget 10")
    assert find_study(store, "study").spec.budget == 10


def test_first_reward_is_saved_only_after_its_total_is_confirmed(store, server):
    study = make_paid_study(store, reward=None, fee_rate=0.5)
    Rater(server, study.link).join().rate_all_tasks()
    printed = run_cli("extend study --reward 2", stdin="n\n")
    assert (
        "adds $5.00 to the pay of 1 participant, who will be owed $5.00 in total ($7.50 with fees)" in printed
    )
    assert find_study(store, "study").spec.reward is None
    run_cli("extend study --reward 2", stdin="y\n")
    assert run_cli("payments study --json")["payments"][0]["owed"] == 5


def test_reward_increase_reports_additional_cost_of_paid_work(store, server):
    study = make_paid_study(store)
    Rater(server, study.link).join().rate_task()
    payment_sheet.record_payments(store, study, {"p1": None})
    assert "adds $0.30 to the pay" in run_cli("extend study --reward 1 --yes")
    assert find_study(store, "study").spec.reward == 1


def test_new_answers_invalidate_cost_confirmation(store, server):
    study = make_paid_study(store)
    rater = Rater(server, study.link).join()
    rater.rate_task()
    rater.rate_task()
    with pytest.raises(ConflictError, match=r"adds \$0.60"):
        management.extend_study(store, study, {"reward": 1}, confirmed_cents=30)
