"""The live forecast of a running study, and the setting changes that would let it finish."""

import math
import time
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import lru_cache

import numpy as np
import sqlalchemy as sa

from adequa.stats.forecast.arrivals import ArrivalProcess, count_required_ratings
from adequa.stats.forecast.expected_error import PRIOR_NOISE, ErrorModel, fit_error_model
from adequa.stats.forecast.history import PRIOR_DECAY, Floats, Noise, PastStudy, Range, compute_median_decay
from adequa.stats.forecast.noise import MAX_RATINGS, estimate_variance_components
from adequa.stats.forecast.scorer_saving import MIN_RATINGS_TO_MEASURE, ScorerSaving, estimate_scorer_saving
from adequa.stats.methods import fit_criteria
from adequa.studies.history import load_past_studies
from adequa.studies.kinds.rating.metric_scores import has_metric_scores
from adequa.studies.kinds.rating.results import read_ratings
from adequa.studies.kinds.rating.spec import RatingSpec
from adequa.studies.queries import load_progress
from adequa.studies.recruiting.demand import estimate_answer_demand
from adequa.studies.recruiting.ledger import Ledger
from adequa.studies.store import Store
from adequa.studies.store.schema import participants, tasks, units
from adequa.studies.study import Study, load_study

SettingChanges = dict[str, int | str]

MIN_TASKS = 5
# A study that needs longer than this counts as stalled, and no later closing date is suggested.
STALLED_HOURS = 30 * 24
# The noise is re-estimated whenever the answer count has grown by this factor, up to MAX_RATINGS.
_REFIT_GROWTH_FACTOR = 1.2
_MAX_ARRIVALS = 2000


@dataclass(frozen=True)
class ErrorForecast:
    error_model: ErrorModel
    has_own_noise: bool
    now: Range
    at_end: Range


@dataclass(frozen=True)
class LiveForecast:
    """The forecast of a running study.

    `required_answer_count` further answers are needed, and its limits allow `allowed_answer_count`,
    given enough time. `errors` is None unless scores are on a scale. `extension` holds the setting changes
    that would let the study finish.
    """

    answers: int
    required_answer_count: int
    allowed_answer_count: int
    # Whether the study is adaptive, and reaches a limit before every item reaches the target precision.
    is_limited_before_precision: bool
    hours: Range
    decay: float
    errors: ErrorForecast | None
    hours_to_closing: float | None
    extension: SettingChanges
    # None without metric scores.
    scorer_saving: ScorerSaving | None
    currency: str

    @property
    def is_late(self) -> bool:
        return self.hours_to_closing is not None and self.hours.mid > self.hours_to_closing

    @property
    def has_shortfall(self) -> bool:
        return self.allowed_answer_count < self.required_answer_count

    @property
    def is_stalled(self) -> bool:
        return self.hours.mid > STALLED_HOURS

    @property
    def is_at_risk(self) -> bool:
        return self.is_late or self.has_shortfall or self.is_stalled


def compute_live_forecast(store: Store, study: Study) -> LiveForecast | None:
    """Return the forecast of `study`, or None if none is possible.

    A forecast needs an open study with a finite amount of work left and MIN_TASKS submitted tasks.
    """
    if study.kind_name == "chat" or study.status != "open":
        return None
    spec, now = study.spec, time.time()
    with store.read() as connection:
        progress, start_times = load_progress(connection, study), _load_task_start_times(connection, study)
    if progress.state != "open" or len(start_times) < MIN_TASKS:
        return None
    error_model, study_noise, decay = None, None, PRIOR_DECAY
    if isinstance(spec, RatingSpec) and not spec.measure:
        stage = int(math.log(min(progress.answers, MAX_RATINGS), _REFIT_GROWTH_FACTOR))
        study_noise, history = _load_noise_and_history(store, study.id, study.revision, stage)
        scale, decay = spec.criteria[0].scale, compute_median_decay(history)
        error_model = fit_error_model(
            [PastStudy("adequa", noise=study_noise)] if study_noise else history, (scale.low, scale.high)
        )
    with store.read() as connection:
        ledger, usable_count = (
            Ledger.load_for_budget(connection, study),
            _count_usable_answers(connection, study),
        )
        min_answers, max_answers = _estimate_answer_range(connection, study, error_model)
    if not max_answers:
        return None
    remaining_by_limit = _count_remaining_answers_by_limit(ledger)
    allowed_count = min([max_answers, *remaining_by_limit.values()])
    required_count = max(min_answers, allowed_count)

    elapsed_hours = max(now - start_times[0], 1) / 3600
    arrivals = ArrivalProcess(
        (start_times - start_times[0]) / 3600, progress.answers, progress.raters, elapsed_hours, decay
    )
    hours_to_closing = max(spec.closes.timestamp() - now, 0) / 3600 if spec.closes else None
    errors = None
    if error_model and isinstance(spec, RatingSpec):
        expected_answers = (
            Range(allowed_count, allowed_count, allowed_count)
            if hours_to_closing is None
            else arrivals.forecast_ratings(hours_to_closing)
        )
        current_error, error_if_few, error_if_median, error_if_many = (
            error_model.forecast_mae(
                (usable_count + min(count, allowed_count)) / spec.estimate_answer_count(study.size)
            )
            for count in (0, expected_answers.low, expected_answers.mid, expected_answers.high)
        )
        errors = ErrorForecast(
            error_model,
            study_noise is not None,
            current_error,
            Range(error_if_many.low, error_if_median.mid, error_if_few.high),
        )
    return LiveForecast(
        answers=progress.answers,
        required_answer_count=required_count,
        allowed_answer_count=allowed_count,
        is_limited_before_precision=min_answers <= allowed_count < max_answers,
        hours=arrivals.forecast_hours(allowed_count),
        decay=arrivals.decay,
        errors=errors,
        hours_to_closing=hours_to_closing,
        extension=_suggest_higher_limits(ledger, remaining_by_limit, required_count)
        | _suggest_closing_date(arrivals.forecast_hours(required_count), hours_to_closing),
        scorer_saving=_estimate_scorer_saving(store, study, progress.answers, allowed_count),
        currency=spec.currency,
    )


def _estimate_scorer_saving(
    store: Store, study: Study, answer_count: int, remaining_count: int
) -> ScorerSaving | None:
    """Return the saving by the study's metric scores at its end, or None if it has none."""
    spec, measured = study.spec, None
    with store.read() as connection:
        if not isinstance(spec, RatingSpec) or not has_metric_scores(connection, study.id):
            return None
    if spec.compares_systems and answer_count >= MIN_RATINGS_TO_MEASURE:
        measured = _load_measured_saving(
            store, study.id, study.revision, int(math.log(answer_count, _REFIT_GROWTH_FACTOR))
        )
    total = answer_count + remaining_count
    cost = spec.price_per_answer and total * spec.price_per_answer
    return estimate_scorer_saving(
        total, cost, has_scorers=True, compares_systems=spec.compares_systems, measured=measured
    )


@lru_cache(maxsize=64)
def _load_measured_saving(store: Store, study_id: int, revision: int, stage: int) -> float | None:
    """Return the metrics' mean saving over the criteria. `revision` and `stage` only key the cache."""
    with store.read() as connection:
        ratings = read_ratings(connection, load_study(connection, study_id), texts=False)
    diagnostics = [fit.estimate.diagnostics for fit in fit_criteria(ratings, None).values()]
    savings = [each.metrics.saving for each in diagnostics if each and each.metrics]
    return sum(savings) / len(savings) if savings else None


def _estimate_answer_range(
    connection: sa.Connection, study: Study, error_model: ErrorModel | None
) -> tuple[int, int]:
    """Return the minimum and the maximum number of further answers that `study` needs.

    An adaptive study adapts to any budget. Without a target `precision`, its minimum is therefore one rating
    per item, or 0 if it compares systems.
    """
    spec = study.spec
    if not (error_model and isinstance(spec, RatingSpec) and spec.design.adaptive):
        return (estimate_answer_demand(connection, study),) * 2
    noise = error_model.studies[-1] if error_model.studies else PRIOR_NOISE
    ratings_per_item = count_required_ratings(noise, spec.design.precision, spec.design.max_ratings)
    max_answers = estimate_answer_demand(connection, study, ratings_per_item)
    if spec.aim != "items":
        return 0, max_answers
    unrated_count_query = sa.select(sa.func.count()).where(
        units.c.study_id == study.id, units.c.open, units.c.taken == 0
    )
    return max_answers if spec.precision else spec.estimate_answer_count(
        connection.scalar(unrated_count_query) or 0
    ), max_answers


def _count_usable_answers(connection: sa.Connection, study: Study) -> int:
    counted = (participants.c.study_id == study.id, ~participants.c.excluded)
    return int(connection.scalar(sa.select(sa.func.sum(participants.c.answered)).where(*counted)) or 0)


def _load_task_start_times(connection: sa.Connection, study: Study) -> Floats:
    """Return the sorted lease times of submitted tasks; for a large study, a systematic sample of them.

    The sample includes the first task.
    """
    conditions = (tasks.c.study_id == study.id, tasks.c.state == "submitted")
    count, first_id = connection.execute(
        sa.select(sa.func.count(), sa.func.min(tasks.c.id)).where(*conditions)
    ).one()
    sample = (tasks.c.id - (first_id or 0)) % (count // _MAX_ARRIVALS + 1) == 0
    return np.sort(connection.scalars(sa.select(tasks.c.leased_at).where(*conditions, sample)).all())


@lru_cache(maxsize=64)
def _load_noise_and_history(
    store: Store, study_id: int, revision: int, stage: int
) -> tuple[Noise | None, list[PastStudy]]:
    """Return the study's noise estimate and its pair's history. `revision` and `stage` are cache keys."""
    with store.read() as connection:
        study = load_study(connection, study_id)
        ratings = read_ratings(connection, study, texts=False)
    return estimate_variance_components(ratings), load_past_studies(
        store, (study.spec.source_language, study.spec.target_language)
    )


def _compute_answer_cost(ledger: Ledger) -> float:
    """Return the cost of one answer, including fees."""
    spec = ledger.study.spec
    return (spec.reward or 0) / spec.task_size * (1 + (ledger.campaign or spec).fee_rate)


def _count_remaining_answers_by_limit(ledger: Ledger) -> dict[str, int]:
    """Return the number of further answers that each limit allows, by setting name."""
    study, remaining_by_limit = ledger.study, {}
    if study.remaining is not None:
        remaining_by_limit["max_total"] = study.remaining
    if study.spec.budget:
        remaining_budget = study.spec.budget - ledger.committed / 100
        remaining_by_limit["budget"] = max(int(round(remaining_budget / _compute_answer_cost(ledger), 6)), 0)
    return remaining_by_limit


def _suggest_higher_limits(
    ledger: Ledger, remaining_by_limit: dict[str, int], required_count: int
) -> SettingChanges:
    limits = {"max_total": ledger.study.spec.max_total or 0, "budget": ledger.study.spec.budget or 0}
    cost_per_answer = {"max_total": 1, "budget": _compute_answer_cost(ledger)}
    return {
        name: math.ceil(round(limits[name] + (required_count - remaining_count) * cost_per_answer[name], 6))
        for name, remaining_count in remaining_by_limit.items()
        if remaining_count < required_count
    }


def _suggest_closing_date(hours: Range, hours_to_closing: float | None) -> SettingChanges:
    if hours_to_closing is None or not hours_to_closing < hours.mid <= STALLED_HOURS:
        return {}
    return {
        "closes": (datetime.now(UTC) + timedelta(hours=min(hours.high, STALLED_HOURS))).date().isoformat()
    }
