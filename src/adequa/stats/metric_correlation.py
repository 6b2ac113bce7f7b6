"""Correlation of an automatic metric with human scores, by the measures of WMT's metrics task."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from adequa.stats.arrays import Floats, Ints
from adequa.stats.cells import get_layout

# Two points always lie on a line.
MIN_POINTS = 3


@dataclass(frozen=True)
class Correlation:
    """Correlations between metric and human scores. A value is None if too little varies.

    `kendall` is tau-b. `accuracy` is the share of pairs with different human scores that the metric orders
    the same way, a tie of the metric counting half.
    """

    n: int
    pearson: float | None
    spearman: float | None
    kendall: float | None
    accuracy: float | None


@dataclass(frozen=True)
class MetricComparison:
    """A metric's segment-level and system-level correlations with human scores.

    At segment level, correlations are over all items, and `accuracy` is over pairs within a segment.
    """

    segment: Correlation
    system: Correlation | None


def compare_with_metric(
    items: pl.DataFrame, outputs: pl.DataFrame, systems: pl.DataFrame
) -> MetricComparison | None:
    """Return the segment-level and system-level correlations, or None if no rated item has a metric.

    The scores in `outputs` and `systems` must have been estimated without the metric.
    """
    matched = (
        items.select("system", "output", "metric", segment=get_layout(items).segment)
        .join(outputs.select("output", "score"), on="output", maintain_order="left")
        .filter(pl.col("metric").is_finite(), pl.col("score").is_not_null())
        .sort("segment", maintain_order=True)
    )
    if matched.is_empty():
        return None
    means = systems.drop_nulls("score").join(matched.group_by("system").agg(pl.mean("metric")), on="system")
    with_system = matched.drop_nulls("system")
    return MetricComparison(
        _compute_correlation(
            matched, _compute_pairwise_accuracy(with_system, with_system["segment"].to_numpy())
        ),
        _compute_correlation(means, _compute_pairwise_accuracy(means, np.zeros(means.height, np.int64)))
        if means.height > 1
        else None,
    )


def _get_rounded_scores(frame: pl.DataFrame) -> tuple[Floats, Floats]:
    return frame["score"].round(9).to_numpy(), frame["metric"].round_sig_figs(12).to_numpy()


def _compute_correlation(frame: pl.DataFrame, accuracy: float | None) -> Correlation:
    from scipy import stats

    human, metric = _get_rounded_scores(frame)
    if frame.height < MIN_POINTS or not (np.ptp(human) and np.ptp(metric)):
        return Correlation(frame.height, None, None, None, accuracy)
    pearson, spearman, kendall = (
        round(float(measure(human, metric).statistic), 10)
        for measure in (stats.pearsonr, stats.spearmanr, stats.kendalltau)
    )
    return Correlation(frame.height, pearson, spearman, kendall, accuracy)


def _compute_pairwise_accuracy(frame: pl.DataFrame, group: Ints) -> float | None:
    """Return the pairwise accuracy within each `group`, or None if all human scores tie.

    Rows must be sorted by `group`, since pairs are enumerated by their offset.
    """
    (human, metric), net_concordant_count, untied_count = _get_rounded_scores(frame), 0.0, 0.0
    for offset in range(1, np.bincount(group).max(initial=0)):
        human_sign = np.sign(human[offset:] - human[:-offset]) * (group[offset:] == group[:-offset])
        net_concordant_count += human_sign @ np.sign(metric[offset:] - metric[:-offset])
        untied_count += np.abs(human_sign).sum()
    return float(1 + net_concordant_count / untied_count) / 2 if untied_count else None
