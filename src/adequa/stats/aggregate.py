"""Aggregation of an item's ratings by mean, median, mode or hybrid (Goto 2013), with 95% intervals.

`hybrid` is Goto's Algorithm 2: the mean while it lies strictly inside the middle half of the
scale, else the median. A *panel* is an array with a column per item, each sorted from low to high.
"""

from collections.abc import Callable, Iterator

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.special import bdtr, stdtrit

from adequa.stats.arrays import Floats, Ints, average_by_group, sort_codes, sum_by_group, to_rounded_series
from adequa.stats.cells import get_layout, get_scored_cells
from adequa.stats.ratings import Ratings, SamplingDesign, Scale

Z95 = 1.959964
# The maximum weight, in ratings, of the pooled variance in an item's variance.
POOLED_WEIGHT = 8
# The weight, in ratings, of a conservative prior in the pooled variance.
PRIOR_VARIANCE_WEIGHT = 4
# The standard error of a median over that of a mean, for normal errors.
MEDIAN_ERROR = float(np.sqrt(np.pi / 2))
# A rating count is treated as non-adaptive if at least this fraction of the rated items have it.
COMMON_SHARE = 0.95
# Larger than any score.
_LARGE_OFFSET = 1e300


def average_rater_scores(ratings: Ratings, criterion: str) -> pl.DataFrame:
    """Return one row per output and rater, with the mean of that rater's repeated ratings.

    `unit` numbers the outputs by name, and rows are sorted by unit and score. That makes grouping several
    times faster, and only `row` depends on the input order.
    """
    outputs, cells = get_layout(ratings.items).outputs, get_scored_cells(ratings, criterion)
    unit = (outputs.rank("ordinal").to_numpy() - 1)[cells.output]
    by_score = np.argsort(cells.score)
    unit, indices = sort_codes(unit[by_score])
    order = by_score[indices]
    return pl.DataFrame(
        {
            "output": outputs.gather(cells.output[order]),
            "rater": cells.raters.gather(cells.rater[order]),
            "score": cells.score[order],
            "row": cells.row[order],
            "unit": pl.Series(unit).set_sorted(),
        }
    )


def find_common_rater_count(rater_scores: pl.DataFrame) -> int:
    """Return the largest number of raters that at least COMMON_SHARE of the rated outputs have."""
    counts = rater_scores.group_by("unit").len()["len"].sort(descending=True)
    return int(counts[int(np.ceil(COMMON_SHARE * len(counts))) - 1]) if len(counts) else 0


def drop_adaptive_scores(rater_scores: pl.DataFrame, design: SamplingDesign) -> pl.DataFrame:
    """Return `rater_scores` without those that were requested because of an item's earlier scores.

    In an adaptive sample, this keeps each output's earliest raters, up to `find_common_rater_count`.
    """
    if not design.selects_by_score:
        return rater_scores
    return rater_scores.filter(
        pl.col("row").rank("ordinal").over("unit") <= find_common_rater_count(rater_scores)
    )


def group_by_output(rater_scores: pl.DataFrame) -> pl.DataFrame:
    """Return one row per output, with its sorted `scores`."""
    return rater_scores.group_by("unit", maintain_order=True).agg(pl.first("output"), scores="score")


def iter_panels(scores: pl.Series) -> Iterator[tuple[Ints, Floats]]:
    """Yield (item indices, score matrix) for each distinct list length in `scores`.

    The lists in `scores` must be sorted. The matrix has one row per rater and one column per item.
    """
    counts = scores.list.len().to_numpy().astype(np.int64)
    values = scores.explode().to_numpy()
    starts = np.cumsum(counts) - counts
    for rater_count in np.unique(counts):
        indices = np.flatnonzero(counts == rater_count)
        yield indices, values[starts[indices] + np.arange(rater_count)[:, None]]


def compute_mean(panel: Floats, scale: Scale) -> Floats:
    return np.asarray(panel.mean(axis=0))


def compute_median(panel: Floats, scale: Scale) -> Floats:
    return np.asarray((panel[(len(panel) - 1) // 2] + panel[len(panel) // 2]) / 2)


def compute_mode(panel: Floats, scale: Scale) -> Floats:
    """Return each column's most frequent score. Ties go to the score nearest the mean, then to the lower."""
    votes = _count_running_votes(panel)
    # Adding an offset is several times faster than indexing by an irregular mask.
    distance = np.abs(panel - panel.mean(axis=0))
    distance += (votes < votes.max(axis=0)) * _LARGE_OFFSET
    is_rejected = distance > distance.min(axis=0) + 1e-9 * scale.span
    return np.asarray((panel + is_rejected * _LARGE_OFFSET).min(axis=0))


def compute_hybrid_score(panel: Floats, scale: Scale) -> Floats:
    """Return the mean if it is strictly inside the middle half of `scale`, else the median (Goto 2013)."""
    average = compute_mean(panel, scale)
    low, high = _get_middle_half(scale)
    return np.where((low < average) & (average < high), average, compute_median(panel, scale))


AGGREGATORS: dict[str, Callable[[Floats, Scale], Floats]] = {
    "mean": compute_mean,
    "median": compute_median,
    "mode": compute_mode,
    "hybrid": compute_hybrid_score,
}


def aggregate_scores(
    rater_scores: pl.DataFrame, method: str, scale: Scale, *, bounded: bool = True
) -> pl.DataFrame:
    """Return output, score, low, high and n for each output, by the aggregator `method`.

    The 95% intervals build on the margin t * sqrt(s² / n), where s² is the item's variance shrunk towards the
    pooled variance. They are clipped to `scale` if `bounded`; otherwise `scale` is only the typical range.
    """
    outputs = group_by_output(rater_scores)
    panels = list(iter_panels(outputs["scores"]))
    pooled_variance, pooled_weight = _estimate_pooled_variance([panel for _, panel in panels], scale)
    score, low, high = np.empty((3, outputs.height))
    for indices, panel in panels:
        degrees_of_freedom = pooled_weight + len(panel) - 1
        variance = (pooled_weight * pooled_variance + len(panel) * panel.var(axis=0)) / degrees_of_freedom
        margin = stdtrit(degrees_of_freedom, 0.975) * np.sqrt(variance / len(panel))
        score[indices] = AGGREGATORS[method](panel, scale)
        low[indices], high[indices] = _INTERVALS[method](panel, margin, scale)
    return outputs.select(
        "output",
        score=score,
        low=np.maximum(low, scale.low) if bounded else low,
        high=np.minimum(high, scale.high) if bounded else high,
        n=pl.col("scores").list.len().cast(pl.Int64),
    )


def describe_raters(ratings: Ratings, criterion: str) -> pl.DataFrame:
    """Return each rater's bias and noise (RATER_SCHEMA), with equal weights.

    They are the mean and the standard deviation of the rater's differences from the other raters' mean on the
    same outputs.
    """
    cells = get_scored_cells(ratings, criterion)
    rater_count, rater_counts = len(cells.raters), sum_by_group(cells.output)[cells.output]
    is_shared = rater_counts > 1
    rater, score, other_rater_counts = (
        cells.rater[is_shared],
        cells.score[is_shared],
        rater_counts[is_shared] - 1,
    )
    difference = (
        score
        - (sum_by_group(cells.output, cells.score)[cells.output[is_shared]] - score) / other_rater_counts
    )
    comparison_counts, bias = (
        sum_by_group(rater, None, rater_count),
        average_by_group(rater, difference, rater_count),
    )
    variance = sum_by_group(rater, (difference - bias[rater]) ** 2, rater_count) / np.where(
        comparison_counts > 1, comparison_counts - 1, np.nan
    )
    return (
        cells.raters.to_frame("rater")
        .with_columns(
            n=(sum_by_group(cells.rater, None, rater_count) + cells.sum_repeats(cells.repeats)).astype(
                np.int64
            ),
            bias=to_rounded_series(np.where(comparison_counts > 0, bias, np.nan)),
            scale=pl.lit(None, pl.Float64),
            noise=to_rounded_series(np.sqrt(variance)),
            weight=pl.lit(1.0),
            flag=pl.lit(None, pl.String),
        )
        .filter(pl.col("n") > 0)
    )


def _get_middle_half(scale: Scale) -> tuple[float, float]:
    """Return the bounds of the middle half of `scale`."""
    return scale.low + scale.span / 4, scale.high - scale.span / 4


def _count_running_votes(panel: Floats) -> NDArray[np.int32]:
    """Return the running count of each score down its sorted column."""
    votes = np.ones(panel.shape, dtype=np.int32)
    for rank in range(1, len(panel)):
        votes[rank] += votes[rank - 1] * (panel[rank] == panel[rank - 1])
    return votes


def _estimate_pooled_variance(panels: list[Floats], scale: Scale) -> tuple[float, int]:
    """Return the pooled within-item variance and its weight. A prior keeps the variance positive."""
    sum_of_squares = sum(float(len(panel) * panel.var(axis=0).sum()) for panel in panels)
    degrees_of_freedom = sum(panel.size - panel.shape[1] for panel in panels)
    # Until items have second raters, the whole score variance may be noise.
    total_variance = float(np.concatenate([panel.ravel() for panel in panels]).var()) if panels else 0.0
    prior_variance = max(total_variance, (scale.span / 4) ** 2)
    degrees_of_freedom += PRIOR_VARIANCE_WEIGHT
    return (sum_of_squares + PRIOR_VARIANCE_WEIGHT * prior_variance) / degrees_of_freedom, min(
        degrees_of_freedom, POOLED_WEIGHT
    )


def _compute_mean_interval(panel: Floats, margin: Floats, scale: Scale) -> tuple[Floats, Floats]:
    centre = compute_mean(panel, scale)
    return centre - margin, centre + margin


def _compute_median_interval(panel: Floats, margin: Floats, scale: Scale) -> tuple[Floats, Floats]:
    """Return the sign test's order-statistic interval, widened to at least the normal approximation.

    The sign test reaches 95% only from six ratings.
    """
    rater_count, centre = len(panel), compute_median(panel, scale)
    order_index = max(int((bdtr(np.arange(rater_count), rater_count, 0.5) <= 0.025).sum()) - 1, 0)
    return (
        np.minimum(panel[order_index], centre - MEDIAN_ERROR * margin),
        np.maximum(panel[-1 - order_index], centre + MEDIAN_ERROR * margin),
    )


def _compute_mode_interval(panel: Floats, margin: Floats, scale: Scale) -> tuple[Floats, Floats]:
    """Return the range of scores whose count is not significantly below the mode's.

    A score with count c is inside if max - c < 1.96 * sqrt(max + c). If that holds for c = 0, the interval is
    the whole scale.
    """
    votes, centre = _count_running_votes(panel), compute_mode(panel, scale)
    max_votes = votes.max(axis=0)
    is_plausible = max_votes - votes < Z95 * np.sqrt(max_votes + votes)
    is_unbounded = max_votes < Z95**2
    low = np.minimum(np.where(is_plausible, panel, np.inf).min(axis=0), centre - margin)
    high = np.maximum(np.where(is_plausible, panel, -np.inf).max(axis=0), centre + margin)
    return np.where(is_unbounded, scale.low, low), np.where(is_unbounded, scale.high, high)


def _compute_hybrid_interval(panel: Floats, margin: Floats, scale: Scale) -> tuple[Floats, Floats]:
    """Return the mean's interval, extended by the median's unless it lies inside the middle half."""
    low, high = _compute_mean_interval(panel, margin, scale)
    median_low, median_high = _compute_median_interval(panel, margin, scale)
    bottom, top = _get_middle_half(scale)
    is_inside = (bottom < low) & (high < top)
    return np.where(is_inside, low, np.minimum(low, median_low)), np.where(
        is_inside, high, np.maximum(high, median_high)
    )


_INTERVALS = {
    "mean": _compute_mean_interval,
    "median": _compute_median_interval,
    "mode": _compute_mode_interval,
    "hybrid": _compute_hybrid_interval,
}
