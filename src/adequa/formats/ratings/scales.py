"""Infers the scale of a score column, and rejects scores that are outside it."""

import math
from collections.abc import Iterable

import numpy as np
import polars as pl
from numpy.typing import NDArray

from adequa.errors import Message, Setting
from adequa.formats.tables.reader import Table
from adequa.stats.ratings import Scale

# The scales in common use, narrow to wide. The first that holds every score is taken.
_COMMON_SCALES = (
    *((0, 1), (1, 5), (0, 5), (1, 7), (0, 6), (1, 10), (0, 10), (0, 100)),
    *((-1, 1), (-2, 2), (-3, 3), (-5, 5), (-10, 10), (-100, 100)),
)
_WORST_MQM_PENALTY = -25
_MISSING_CODES = (-9999, -999, 999, 9999)


def resolve_scale(
    table: Table, criterion: str, scores: pl.Series, declared: Scale | None, *, is_unbounded: bool = False
) -> Scale:
    """Return the `declared` scale, or else the one inferred from `scores` (one entry per row of `table`).

    `is_unbounded` is for counts and penalties, whose rare high values are not outliers. Raises InputError for
    a score that is off the scale.
    """
    scale = declared or infer_scale(scores)
    if is_unbounded and declared is None and scale.low >= 0:
        values = scores.filter(~scores.is_in([float(code) for code in _MISSING_CODES])).to_numpy()
        low, high = values.min(initial=scale.low), values.max(initial=scale.high)
        scale = Scale(0.0 if low < scale.low else scale.low, float(math.ceil(high)), scale.step)
    is_off_scale = (scores < scale.low) | (scores > scale.high)
    range_text = f"{scale.low:g} to {scale.high:g}"
    if declared is None:
        problem = f"is off the scale of the other scores, {range_text}."
        remedy: str = Message(" Correct it, or state the scale ", Setting("scale", preposition="with"), ".")
    else:
        problem = f"is not on the scale of {range_text}."
        remedy = " Correct it, or leave the cell empty."
        if scale.step:
            steps = (scores - scale.low) / scale.step
            is_off_scale |= (steps - steps.round()).abs() > 1e-6
            problem = problem.replace(range_text, f"{range_text} in steps of {scale.step:g}")
    _reject_scores(table, criterion, scores, is_off_scale, problem, remedy)
    return scale


def reject_gold_outliers(table: Table, criterion: str, scores: pl.Series) -> None:
    """Raise InputError for gold scores outside their inferred scale, if that scale starts at 1.

    Other scales are not checked, since gold may have long tails, as penalties do.
    """
    if (scale := infer_scale(scores)).low == 1:
        problem = f"is off the scale of the other scores, 1 to {scale.high:g}. Correct it."
        _reject_scores(table, criterion, scores, (scores < 1) | (scores > scale.high), problem)


def _reject_scores(
    table: Table, criterion: str, scores: pl.Series, is_off_scale: pl.Series, problem: str, remedy: str = ""
) -> None:
    if is_off_scale.any():
        label = "score" if criterion == "score" else f"{criterion} score"
        table.reject_rows(
            is_off_scale,
            f"the {label} {{}} {problem}",
            scores.cast(pl.String).str.strip_suffix(".0"),
            remedy=remedy,
        )


def infer_scale(scores: pl.Series) -> Scale:
    """Return the narrowest common scale that contains all `scores` except a few evident outliers."""
    value_counts = scores.drop_nulls().alias("value").value_counts().sort("value")
    values, counts = value_counts["value"].to_numpy(), value_counts["count"].to_numpy()
    is_score = ~np.isin(values, _MISSING_CODES)
    if is_score.any() and np.abs(values[is_score]).max() <= 100:
        values, counts = values[is_score], counts[is_score]
    step = 1.0 if (values == values.round()).all() else None
    lowest, highest = float(values[0]), float(values[-1])
    if lowest < 0 and highest <= 0:
        return build_penalty_scale(pl.Series(values))
    if step is None and lowest < -1 and 0 < highest < 10 and counts[values < 0].sum() > counts.sum() / 5:
        bound = float(math.ceil(max(3, -lowest, highest)))  # standardised scores have no bounds of their own
        return Scale(-bound, bound)
    for low, high in _COMMON_SCALES:
        inside = (values >= low) & (values <= high)
        if inside.all() or _has_only_outliers_outside(values, counts, inside, low, high):
            return Scale(float(low), float(high), step)
    return Scale(float(min(0, math.floor(lowest))), float(math.ceil(highest)), step)


def have_common_scale(columns: Iterable[pl.Series]) -> bool:
    """Return whether `columns` could share a scale: their inferred ranges differ by a factor below 4."""
    spans = [infer_scale(scores).span for scores in columns if scores.count()]
    return max(spans, default=0) < 4 * min(spans, default=1)


def build_penalty_scale(scores: pl.Series) -> Scale:
    return Scale(float(math.floor(min([_WORST_MQM_PENALTY, *scores.drop_nulls().unique()]))), 0.0)


def build_percent_scale(score: pl.Series) -> Scale:
    return Scale(0.0, 100.0, 1.0 if (score == score.round()).all() else None)


def _has_only_outliers_outside(
    values: NDArray[np.float64], counts: NDArray[np.int64], inside: NDArray[np.bool_], low: int, high: int
) -> bool:
    outside, outlier_count = values[~inside], counts[~inside].sum()
    fraction = outlier_count / counts.sum()
    if inside.sum() < (3 if high == 1 else 2) or low < 0 or (len(outside) > 3 and fraction > 0.005):
        return False
    if (np.maximum(low - outside, outside - high) > high - low + 1).all():
        return bool(fraction <= 0.25)  # 55 among 1 to 5
    if high == 100:  # no usual scale is a little wider
        return bool(fraction <= 0.25 if outside[0] > 0 else fraction <= 0.05 or outside.tolist() == [-1])
    if low == 1 and outside.tolist() == [-1]:
        return bool(fraction <= 0.25)
    # A lone 6 or 0 is an outlier only if the adjacent end of the scale is frequent.
    ends = [end for end, is_exceeded in ((low, outside[0] < low), (high, outside[-1] > high)) if is_exceeded]
    return bool(fraction <= 0.01 and all(counts[values == end].sum() >= 25 * outlier_count for end in ends))
