"""The forecast's arithmetic, on synthetic histories."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from adequa.errors import InputError, LimitError
from adequa.formats.ratings.reader import read_gold, read_ratings
from adequa.reports.forecast.report import Forecast
from adequa.stats import pay
from adequa.stats.forecast.arrivals import ArrivalProcess
from adequa.stats.forecast.history import PastStudy, Share, Timing, estimate_decay
from adequa.stats.forecast.noise import estimate_variance_components, measure_noise
from adequa.stats.forecast.plan import ForecastRequest, plan_study
from adequa.stats.ratings import Scale


def compute_forecast(history=(), items=500, **question):
    return Forecast("en-es", plan_study(ForecastRequest(items, **question), history))


def build_past_study(hours, tasks=100, reward_hours=None):
    return PastStudy("task times", Timing(tasks, hours, 0.8, 300, 10, reward_hours))


def simulate_ratings(items=300, ratings_per_item=8, expert_gap=0):
    """Return ratings and gold. Item quality, rater bias and noise have standard deviations of 10, 5 and 8."""
    rng = np.random.default_rng(1)
    quality, bias = rng.normal(50, 10, items), rng.normal(0, 5, 200)
    item = np.repeat(np.arange(items), ratings_per_item)
    rater = np.concatenate([rng.choice(200, ratings_per_item, replace=False) for _ in range(items)])
    score = (quality[item] + bias[rater] + rng.normal(0, 8, len(item))).clip(0, 100)
    ratings = read_ratings(pl.DataFrame({"item": item, "rater": rater, "score": score}), scale=Scale(0, 100))
    experts = pl.DataFrame({"item": np.arange(items), "score": quality + rng.normal(0, expert_gap, items)})
    return ratings, read_gold(experts)


def test_pay_is_computed_from_the_hourly_rate():
    assert pay.compute_hourly_pay(0.99, 1800) == pytest.approx(1.98)
    assert pay.compute_reward(12, 300) == 1.0
    assert pay.compute_reward(8, 200) == 0.45


def test_cost_includes_all_overheads():
    # With the priors' ten observations, these make shares of exactly 20% and 50%.
    past = PastStudy("Prolific", poor=Share(18.5, 90), screened_out=Share(48, 90))
    result = compute_forecast([past], 400, ratings_per_item=5, task_size=100, reward=8, fee_rate=0.25)
    assert result.to_dict()["costs"] == {"rewards": 160, "poor_work": 40, "screening": 5, "fees": 51.25}
    assert result.cost == 256.25


def test_low_pay_triggers_warning_in_each_currency():
    # Three tasks of 200 s, the test and the survey take 690 s: $1.54 or £1.15 at the minimum.
    (warning,) = compute_forecast(reward=0.40).warnings
    assert "$7.20 an hour" in warning
    assert "minimum of $8.00, so it cannot be published. Pay at least $0.52 a task" in warning
    assert [len(compute_forecast(reward=reward).warnings) for reward in (0.51, 0.52)] == [1, 0]
    assert compute_forecast(reward=0.40, currency="GBP").warnings == []


@given(st.integers(1, 5000), st.floats(5, 20_000))
def test_forecast_error_is_monotonic_within_budget_limit(items, budget):
    less, more = (
        compute_forecast(items=items, budget=budget),
        compute_forecast(items=items, budget=2 * budget),
    )
    assert less.cost <= budget
    assert more.mae.mid <= less.mae.mid
    assert more.hours.mid >= less.hours.mid


def test_forecast_duration_meets_deadline():
    short_deadline, later = (
        compute_forecast([build_past_study(10)] * 3, deadline_hours=hours) for hours in (10, 20)
    )
    assert short_deadline.hours.mid == pytest.approx(10, rel=0.01)
    assert later.hours.mid <= 20


def test_later_deadline_trades_cost_for_lower_error():
    short_deadline, later = (
        compute_forecast([build_past_study(10)] * 3, deadline_hours=hours) for hours in (10, 20)
    )
    assert later.cost > short_deadline.cost
    assert later.mae.mid < short_deadline.mae.mid


def test_unspent_budget_is_explained():
    assert "stops at 30 ratings an item" in compute_forecast(budget=10**5).warnings[0]


def test_insufficient_budget_is_reported():
    assert "of the 500 items would get a rating" in compute_forecast(budget=10).warnings[0]
    with pytest.raises(InputError, match="pays for no task"):
        compute_forecast(budget=0.05)


@pytest.mark.parametrize(
    "history", [[], [build_past_study(9, 20), build_past_study(1, 400), build_past_study(0.5, 900)]]
)
def test_duration_increases_with_workload_despite_contrary_history(history):
    medians = [compute_forecast(history, items).hours.mid for items in (10, 100, 1000, 10**4, 10**6)]
    assert medians == sorted(set(medians))


def test_history_updates_duration_prior():
    prior, fast_forecast, slow = (
        compute_forecast(),
        compute_forecast([build_past_study(1)] * 3),
        compute_forecast([build_past_study(100)] * 3),
    )
    assert fast_forecast.hours.mid < prior.hours.mid < slow.hours.mid
    assert fast_forecast.hours.high / fast_forecast.hours.low < 10 < prior.hours.high / prior.hours.low
    assert "A prior with a wide range" in prior.basis_by_topic["Time"]
    assert "3 batches with 300 tasks" in fast_forecast.basis_by_topic["Time"]


def test_effect_of_price_is_an_assumption_until_pay_has_varied():
    constant_pay = compute_forecast([build_past_study(hours, reward_hours=0.02) for hours in range(5, 15)])
    assert "An assumption" in constant_pay.basis_by_topic["Effect of price"]
    assert constant_pay.plan.crowd.duration_model.doubled_pay_factor == pytest.approx(2**-0.5)
    varied = compute_forecast(
        [build_past_study(0.5 / paid, reward_hours=paid) for paid in (0.02, 0.05, 0.1, 0.2) * 5]
    )
    assert varied.to_dict()["price_effect"] == "fitted"
    assert varied.plan.crowd.duration_model.doubled_pay_factor == pytest.approx(0.5, abs=0.05)


def test_variances_of_simulated_raters_are_recovered():
    noise = estimate_variance_components(simulate_ratings(2000)[0])
    estimated = np.sqrt([noise.item_variance, noise.bias_variance, noise.residual_variance]) * 100
    assert estimated == pytest.approx([10, 5, 8], rel=0.1)


def test_error_forecast_describes_its_measurement_basis():
    ratings, gold = simulate_ratings(expert_gap=6)
    crowd, experts = (
        compute_forecast([PastStudy("pilot", noise=measure_noise(ratings, reference)[0])])
        for reference in (None, gold)
    )
    assert "the crowd's own score on a scale of 0 to 100" in crowd.sentence
    assert "an expert's score on a scale of 0 to 100" in experts.sentence
    # No number of raters closes the gap to the experts.
    many = compute_forecast(experts.plan.history, ratings_per_item=1000)
    assert many.mae.mid == pytest.approx(6 * np.sqrt(2 / np.pi), rel=0.15)
    other = compute_forecast(crowd.plan.history, scale=(1, 5))
    assert other.mae.mid == pytest.approx(crowd.mae.mid * 4 / 100)
    assert "converted from another scale" in other.basis


def test_arrival_decay_is_estimated():
    hours = 10 * np.linspace(0.001, 1, 1000) ** 2  # the count grows as the square root of time
    assert estimate_decay(hours, 10) == pytest.approx(0.5, abs=0.06)


def test_arrival_forecast_extrapolates_decay():
    hours = 10 * np.linspace(0.001, 1, 1000) ** 2  # the count grows as the square root of time
    arrivals = ArrivalProcess(hours, 10_000, 200, 10, 0.7)
    assert arrivals.forecast_hours(10_000).mid == pytest.approx(30, rel=0.2)
    assert arrivals.forecast_ratings(30).mid == pytest.approx(10_000, rel=0.15)


@pytest.mark.parametrize(
    "wrong", [{"items": 0}, {"reward": float("nan")}, {"budget": -1}, {"currency": "EUR"}]
)
def test_invalid_forecast_parameters_are_rejected(wrong):
    with pytest.raises(InputError):
        replace(ForecastRequest(10), **wrong)


def test_forecast_request_above_limit_is_rejected():
    with pytest.raises(LimitError, match="10,000,000"):
        ForecastRequest(10**7 + 1)
