"""Significant system pairs, significance clusters and rank ranges, derived from pairwise tests."""

import numpy as np
import polars as pl

from adequa.stats.arrays import Bools, Floats, Ints, to_rounded_series
from adequa.stats.estimate import PAIR_SCHEMA
from adequa.stats.sequential import ALPHA, GapTests, SequentialTestResults, compute_p_without_horizon


def compute_strict_level(system_count: int) -> float:
    """Return the significance level for separating two clusters or ending a pair's data collection.

    It is ALPHA / floor(system_count / 2), a Bonferroni correction for the worst case of disjoint tied pairs.
    """
    return ALPHA / max(system_count // 2, 1)


def apply_benjamini_hochberg(p: Floats) -> Bools:
    """Return which p-values pass Benjamini and Hochberg's (1995) procedure at 5%, along the last axis."""
    ascending, count = np.sort(p), p.shape[-1]
    is_passed = ascending * count <= ALPHA * np.arange(1, count + 1)
    return np.asarray(p <= ascending.max(axis=-1, keepdims=True, initial=-1, where=is_passed))


def find_clusters(is_separated: Bools) -> Ints:
    """Return each ranked system's cluster. A cluster ends where every system above beats every system below.

    `is_separated[..., i, j]` is whether the system of rank i beats that of rank j. Only i < j is read.
    """
    is_open = np.triu(~is_separated, 1)
    ends_cluster = np.cumsum(is_open.sum(axis=-1) - is_open.sum(axis=-2), axis=-1) == 0
    return np.asarray(np.cumsum(ends_cluster, axis=-1) - ends_cluster + 1, np.int64)


def cluster_subsets(tests: GapTests, order: Ints, may_stop_early: bool) -> Ints:
    """Return the cluster of each system in `order` (subsets by ranks), for a sample without a horizon."""
    above, below = np.triu_indices(order.shape[1], 1)
    tests = tests.select_pairs(order[:, above], order[:, below])
    p = compute_p_without_horizon(tests, may_stop_early)
    return _cluster_by_p_values(p, tests.gap.round(8) >= 0, order.shape[1])


def _cluster_by_p_values(p: Floats, is_in_order: Bools, system_count: int) -> Ints:
    """Return the clusters at the strict level. The last axis has the pairs of ranks, as `np.triu_indices`."""
    is_separated = np.zeros((*p.shape[:-1], system_count, system_count), bool)
    above, below = np.triu_indices(system_count, 1)
    is_separated[..., above, below] = (
        apply_benjamini_hochberg(p) & (p <= compute_strict_level(system_count)) & is_in_order
    )
    return find_clusters(is_separated)


def tabulate_pairs(
    names: pl.Series, order: Ints, tests: GapTests, verdicts: SequentialTestResults, max_gap: float
) -> tuple[Ints, pl.DataFrame]:
    """Return the cluster of each system in `order`, and their pairs (PAIR_SCHEMA).

    `order` lists the rated systems, best first, as indices into `names`. Intervals are clipped to `max_gap`.
    A cluster ends where every system above beats every system below at the strict level.
    """
    count = len(order)
    above, below = np.triu_indices(count, 1)
    first, second = np.minimum(order[above], order[below]), np.maximum(order[above], order[below])
    index = first * len(names) - first * (first + 3) // 2 + second - 1
    gap, p = tests.gap[index].round(8), verdicts.p[index]
    is_first_better = np.where(gap == 0, first == order[above], gap > 0)
    better, worse = np.where(is_first_better, first, second), np.where(is_first_better, second, first)
    low, high = verdicts.low[index].clip(-max_gap, max_gap), verdicts.high[index].clip(-max_gap, max_gap)
    columns = {
        "better": names.gather(better),
        "worse": names.gather(worse),
        "gap": to_rounded_series(np.abs(gap)),
        "error": to_rounded_series(tests.errors.max(axis=0)[index]),
        "sure": apply_benjamini_hochberg(p),
        "low": to_rounded_series(np.where(is_first_better, low, -high)),
        "high": to_rounded_series(np.where(is_first_better, high, -low)),
        "p": pl.Series(p).round_sig_figs(6),
        "futile": verdicts.futile[index],
    }
    return _cluster_by_p_values(p, better == order[above], count), pl.DataFrame(columns, PAIR_SCHEMA)


def compute_rank_ranges(systems: pl.DataFrame, pairs: pl.DataFrame) -> pl.DataFrame:
    """Return each system's `best` and `worst` rank consistent with the significant `pairs`.

    Both are null for a system that is in no pair.
    """
    significant, rated = pairs.filter("sure"), pl.concat([pairs["better"], pairs["worse"]]).unique()

    def count_appearances(side: str) -> pl.Expr:
        counts = significant[side].value_counts()
        count = pl.col("system").replace_strict(
            counts[side], counts["count"], default=0, return_dtype=pl.Int64
        )
        return pl.when(pl.col("system").is_in(rated.implode())).then(count)

    return systems.select(best=1 + count_appearances("worse"), worst=len(rated) - count_appearances("better"))
