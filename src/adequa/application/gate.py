"""The release gate of a rating study."""

import math
from dataclasses import dataclass

import polars as pl

from adequa.errors import InputError
from adequa.reports.formatting import format_count
from adequa.reports.rating.gate import GateResult, WorseSegment
from adequa.stats.contrast import contrast_systems
from adequa.stats.forecast.power import compute_required_growth
from adequa.stats.gate import GateTest, evaluate_gate, list_gated_pairs
from adequa.stats.methods import Fit
from adequa.stats.ratings import Ratings, Scale
from adequa.studies.jobs import maintenance
from adequa.studies.kinds.rating.results import read_ratings
from adequa.studies.kinds.rating.spec import get_rating_spec
from adequa.studies.kinds.rating.withdrawal import resolve_system_name
from adequa.studies.queries import load_progress
from adequa.studies.recruiting.demand import estimate_needed_answers
from adequa.studies.store import Store
from adequa.studies.study import Study, load_study

MAX_WORSE_SEGMENTS = 20
_EXIT_CODES = {"pass": 0, "fail": 3, "undecided": 4, "ended": 5}


@dataclass(frozen=True)
class _FittedCriterion:
    ratings: Ratings
    criterion: str
    method: str
    scale: Scale
    fit: Fit
    systems: pl.DataFrame


def run_gate(store: Store, study: Study, baseline: str, candidate: str) -> GateResult:
    """Test whether `candidate` is better than `baseline` less the study's margin. It may be polled freely.

    Raises NotFoundError for an unknown system, and InputError if the two are the same or share no segment.
    """
    spec = get_rating_spec(study)
    with store.read() as connection:
        is_complete = load_progress(connection, load_study(connection, study.id)).state == "complete"
    if is_complete:
        # Answers that arrived after the last plan may reopen the study.
        maintenance.refresh_study(store, study, force=True)
    with store.read() as connection:
        study = load_study(connection, study.id)
        ratings, state = read_ratings(connection, study), load_progress(connection, study).state
        planned_count = max(estimate_needed_answers(connection, study), 0)
    systems = ratings.items["system"].drop_nulls().unique(maintain_order=True).to_list()
    baseline, candidate = (resolve_system_name(systems, name) for name in (baseline, candidate))
    if baseline == candidate:
        raise InputError(f"The baseline and the candidate must differ, and both are {baseline!r}.")
    test, margin = evaluate_gate(ratings, baseline, candidate), spec.margin or 0.0
    if not test.segment_count:
        raise InputError(f"{baseline!r} and {candidate!r} have no segment in common.")
    is_undecided = test.verdict == "undecided"
    has_ended = state in ("stopped", "complete") or spec.is_past_closing or not test.changed_count
    more_ratings = _estimate_more_ratings(test, candidate, margin, has_ended) if is_undecided else 0
    price = spec.price_per_answer
    worse_count, worse_segments = _list_worse_segments(test, spec.criteria[0].name, baseline, candidate)
    warnings = []
    if test.panel_size:
        warnings.append(
            f"Only {format_count(test.panel_size, 'rater')} rated both systems, "
            "so the result may not hold for other raters."
        )
    if is_undecided and test.changed_count and not spec.compares_systems:
        warnings.append(
            "The study's aim is `items`, so it does not concentrate ratings on the changed outputs. "
            "A study that is created with a `margin`, even of 0, does."
        )
    elif is_undecided and spec.margin is not None and (baseline, candidate) not in list_gated_pairs(ratings):
        warnings.append(
            "The study does not collect for this pair. It tests its newest system against the one before it; "
            "withdraw the systems between a baseline and the candidate."
        )
    return GateResult(
        study=study.name,
        baseline=baseline,
        candidate=candidate,
        criterion=spec.criteria[0].name,
        verdict=test.verdict,
        has_ended=has_ended,
        exit_code=_EXIT_CODES["ended" if is_undecided and has_ended else test.verdict],
        margin=margin,
        gap=None if test.gap is None else round(test.gap, 8),
        low=round(test.low, 8),
        high=round(test.high, 8),
        segment_count=test.segment_count,
        changed_count=test.changed_count,
        more_ratings=more_ratings,
        cost=round(price * more_ratings, 2) if price and more_ratings is not None else None,
        planned_ratings=0 if has_ended else planned_count,
        planned_cost=round(price * planned_count * (not has_ended), 2) if price else None,
        currency=spec.currency,
        worse_count=worse_count,
        worse_segments=worse_segments,
        simulated=study.simulated,
        warnings=warnings,
    )


def _estimate_more_ratings(test: GateTest, candidate: str, margin: float, has_ended: bool) -> int | None:
    """Return the further ratings that decide the observed gap with 80% power, or None if out of reach."""
    if test.fit is None or test.gap is None or not test.error:
        return None
    sample = test.fit.sample
    outputs = sample.items.filter(system=candidate)["output"]
    rows = sample.select_scored_rows(next(iter(sample.scales))).filter(
        pl.col("output").is_in(outputs.implode())
    )
    growth = compute_required_growth(
        abs(test.gap + margin), test.error, rows["output"].n_unique(), 2, extension=int(has_ended)
    )
    if growth is None:
        return None
    # With few raters or documents, the interval is wider than the standard error implies.
    growth = max(growth, ((test.high - test.low) / 2 / (test.gap + margin)) ** 2)
    # Each further rating of the candidate comes with one of the baseline.
    return math.ceil(2 * (growth - 1) * rows.height)


def _list_worse_segments(
    test: GateTest, criterion: str, baseline: str, candidate: str
) -> tuple[int, list[WorseSegment]]:
    """Return the number of segments on which `candidate` scores lower, and those with the largest drop."""
    if (fit := test.fit) is None or test.gap is None:
        return 0, []
    fitted = _FittedCriterion(fit.sample, criterion, fit.method, fit.scale, fit, fit.estimate.systems)
    contrast = contrast_systems(fitted, baseline, candidate, most=MAX_WORSE_SEGMENTS)
    rows = contrast.segments.filter(pl.col("gap") > 0).select(
        "segment", "source", "first_text", "second_text", "first_score", "second_score"
    )
    return contrast.first_ahead, [WorseSegment(*row) for row in rows.iter_rows()]
