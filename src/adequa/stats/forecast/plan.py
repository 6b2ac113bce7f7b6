"""The forecast of cost, duration and error for given items and an optional budget or deadline."""

import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from adequa.errors import InputError, LimitError
from adequa.stats import pay
from adequa.stats.forecast.duration import DurationModel, fit_duration_model
from adequa.stats.forecast.expected_error import DEFAULT_RATINGS_PER_RATER, ErrorModel, fit_error_model
from adequa.stats.forecast.history import (
    PRIOR_POOR,
    PRIOR_SCREENED_OUT,
    PastStudy,
    Range,
    estimate_seconds_per_rating,
    pool_shares,
)
from adequa.stats.ratings import SamplingDesign

DEFAULT_RATINGS_PER_ITEM = 5
LIMITS = {
    "items": (1, 10**7),
    "ratings_per_item": (1, 1000),
    "task_size": (1, 200),
    "reward": (0.01, 10**4),
    "budget": (0.01, 10**9),
    "deadline_hours": (0.01, 87_600),
    "fee_rate": (0, 2),
}
_STEPS = (1, 2, 3, 5, 7, 10, 15, 20, 30)


@dataclass(frozen=True)
class ForecastRequest:
    """The inputs of a forecast. `reward` is per task.

    A `budget` or `deadline_hours` determines the ratings per item, up to `ratings_per_item`.
    """

    items: int
    ratings_per_item: int | None = None
    task_size: int = 10
    reward: float | None = None
    budget: float | None = None
    deadline_hours: float | None = None
    currency: str = "USD"
    fee_rate: float = pay.DEFAULT_FEE_RATE
    scale: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        for name, (minimum, maximum) in LIMITS.items():
            value = getattr(self, name)
            if value is not None and not minimum <= value <= maximum:
                error = LimitError if value > maximum else InputError
                label = name.replace("_hours", ", in hours,").replace("_", " ")
                raise error(f"The {label} must be from {minimum:,} to {maximum:,}, not {value}.")
        if self.currency not in pay.SYMBOLS:
            raise InputError(f"The currency must be {' or '.join(pay.SYMBOLS)}, not {self.currency!r}.")
        if self.scale and not 0 < self.scale[1] - self.scale[0] < math.inf:
            raise InputError("A scale runs from its lowest score to its highest, as from 1 to 5.")


@dataclass(frozen=True)
class Costs:
    """A study's cost breakdown: usable work, replacement of rejected work, screen-outs and fees."""

    rewards: float
    poor_work: float
    screening: float
    fees: float

    @property
    def total(self) -> float:
        return round(self.rewards + self.poor_work + self.screening + self.fees, 2)


@dataclass(frozen=True)
class StudySizeForecast:
    """The forecast cost, duration and error for one study size. `ratings` counts usable ratings."""

    ratings: int
    ratings_per_item: float
    costs: Costs
    hours: Range
    mae: Range


@dataclass(frozen=True)
class CrowdPrior:
    """The expected properties of the raters, from the history and the priors."""

    seconds_per_item: float
    poor: float
    screened_out: float
    duration_model: DurationModel
    accuracy: ErrorModel


@dataclass(frozen=True)
class ForecastPlan:
    """A forecast. `chosen` satisfies `question`, and `options` are other study sizes for comparison."""

    question: ForecastRequest
    history: tuple[PastStudy, ...]
    crowd: CrowdPrior
    reward: float
    task_seconds: float
    hourly_pay: float
    chosen: StudySizeForecast
    options: tuple[StudySizeForecast, ...]
    # The lowest reward for a task that publishing accepts, with the language test and the survey.
    minimum_reward: float


def plan_study(request: ForecastRequest, history: Sequence[PastStudy]) -> ForecastPlan:
    """Return the forecast for `request`. Raises InputError if its budget or deadline allows no task."""
    seconds = estimate_seconds_per_rating(history)
    # A rater rates no item twice, so a task is never larger than the study.
    task_size = min(request.task_size, request.items)
    task_seconds = max(seconds * task_size, pay.MIN_PAID_SECONDS)
    recommended_hourly_pay = pay.RECOMMENDED_HOURLY[request.currency]
    task_count = pay.count_submission_tasks(task_seconds, request.items // task_size)
    seconds_per_task = pay.estimate_submission_seconds(task_count, task_seconds) / task_count
    minimum_reward = pay.compute_reward(pay.MINIMUM_HOURLY[request.currency], seconds_per_task)
    reward = request.reward or max(pay.compute_reward(recommended_hourly_pay, task_seconds), minimum_reward)
    hourly_pay = pay.compute_hourly_pay(reward, task_seconds)
    rater_prior = CrowdPrior(
        seconds_per_item=seconds,
        poor=pool_shares([study.poor for study in history], PRIOR_POOR),
        screened_out=pool_shares([study.screened_out for study in history], PRIOR_SCREENED_OUT),
        duration_model=fit_duration_model(history, hourly_pay / recommended_hourly_pay),
        accuracy=fit_error_model(history, request.scale),
    )

    def build_option(ratings: int) -> StudySizeForecast:
        hours = rater_prior.duration_model.forecast_hours(ratings / (1 - rater_prior.poor))
        return StudySizeForecast(
            ratings=ratings,
            ratings_per_item=ratings / request.items,
            costs=_compute_costs(math.ceil(ratings / task_size), reward, rater_prior, request),
            hours=Range(*(max(end, task_seconds / 3600) for end in (hours.low, hours.mid, hours.high))),
            mae=rater_prior.accuracy.forecast_mae(ratings / request.items),
        )

    chosen = _select_option(request, build_option)
    steps = [step for step in _STEPS if step <= max(10, 2 * chosen.ratings_per_item)]
    sizes = sorted({chosen.ratings, *(step * request.items for step in steps)})
    options = tuple(map(build_option, sizes))
    return ForecastPlan(
        request,
        tuple(history),
        rater_prior,
        reward,
        task_seconds,
        hourly_pay,
        chosen,
        options,
        minimum_reward,
    )


def _compute_costs(
    task_count: int, reward: float, rater_prior: CrowdPrior, request: ForecastRequest
) -> Costs:
    paid_tasks = task_count / (1 - rater_prior.poor)
    participant_count = paid_tasks / max(DEFAULT_RATINGS_PER_RATER / request.task_size, 1)
    screened_out_count = participant_count * rater_prior.screened_out / (1 - rater_prior.screened_out)
    screen_out = min(pay.compute_screen_out_pay(request.currency), reward)
    parts = [task_count * reward, (paid_tasks - task_count) * reward, screened_out_count * screen_out]
    return Costs(*(round(part, 2) for part in (*parts, sum(parts) * request.fee_rate)))


def _select_option(
    request: ForecastRequest, build_option: Callable[[int], StudySizeForecast]
) -> StudySizeForecast:
    """Return the largest option within the budget and the deadline. Raises InputError if there is none."""
    budget, deadline = request.budget, request.deadline_hours
    default_count = SamplingDesign.max_ratings if budget or deadline else DEFAULT_RATINGS_PER_ITEM
    ratings = request.items * (request.ratings_per_item or default_count)

    def find_max_ratings(limit: float, measure: Callable[[StudySizeForecast], float]) -> int:
        return bisect_right(range(1, ratings + 1), limit, key=lambda count: measure(build_option(count)))

    if budget and not (ratings := find_max_ratings(budget, lambda option: option.costs.total)):
        minimum_cost = pay.format_money(build_option(1).costs.total, request.currency)
        raise InputError(
            f"The budget pays for no task: one costs {minimum_cost}, fees included. Raise the budget."
        )
    if not deadline:
        return build_option(ratings)
    if not (ratings := find_max_ratings(deadline, lambda option: option.hours.mid)):
        raise InputError("Not even one task is likely to be done by the deadline. Allow more time.")
    # The study closes at the deadline, so slow arrivals mean fewer ratings and a larger error.
    chosen, slow_arrival_option = (
        build_option(ratings),
        build_option(max(find_max_ratings(deadline, lambda option: option.hours.high), 1)),
    )
    high = (
        math.hypot(chosen.mae.high - chosen.mae.mid, slow_arrival_option.mae.mid - chosen.mae.mid)
        + chosen.mae.mid
    )
    return replace(chosen, mae=replace(chosen.mae, high=high))
