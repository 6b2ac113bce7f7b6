"""WMT24's recipe for ESA (Kocmi et al. 2024): macro-averages over domains, and signed-rank tests.

The combined test ignores the direction of the gap in each domain, so the recipe only serves to reproduce
WMT's tables.
"""

from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl
from scipy.special import ndtr, ndtri, stdtrit

from adequa.errors import InputError, Message, Setting
from adequa.stats.arrays import Floats, Ints, compute_midranks, encode_values, renumber_codes, sum_by_group
from adequa.stats.cells import get_layout
from adequa.stats.estimate import SYSTEM_SCHEMA
from adequa.stats.ratings import Ratings
from adequa.stats.sampling import find_domain_column
from adequa.stats.significance import find_clusters
from adequa.stats.subsets import nest_codes
from adequa.stats.wmt import SIGNIFICANCE_LEVEL, index_systems

RANK_COLUMNS = ("best_rank", "worst_rank")
# The name of the document and the domain of the line that marks WMT's test sets for contamination checks.
_CANARY = "canary"
# The sample sizes up to which `scipy.stats.wilcoxon` is exact: without ties and zeros, and with them.
_MAX_EXACT_SIZE, _MAX_EXACT_SIZE_WITH_TIES = 50, 13


def select_sample(ratings: Ratings, criterion: str) -> Ratings:
    """Return each rater's latest score of each translation, without controls and the canary.

    Raises InputError if an item has no system, segment or domain.
    """
    ratings = _copy_domains_to_items(ratings)
    domain = find_domain_column(ratings.items.columns)
    if domain is None or ratings.items[domain].has_nulls():
        raise InputError(
            Message(
                "The method 'wmt24' averages over domains, and not every item has one. ",
                "Add a `domain` column, or give WMT's .docs file ",
                Setting("documents", preposition="with"),
                ".",
            )
        )
    # The items of a withdrawn system have a null system.
    lacks_system = ratings.items["system"].has_nulls() and not ratings.design.withdrawn
    if lacks_system or ratings.items["segment"].has_nulls():
        raise InputError("The method 'wmt24' needs the `system` and the `segment` of every item.")
    canary = ratings.items.filter((pl.col(domain) == _CANARY) | (pl.col("document") == _CANARY))["output"]
    rows = ratings.select_scored_rows(criterion).filter(
        ~pl.col("output").is_in(canary.implode()), type="SYSTEM"
    )
    if "end" in rows.columns:
        rows = rows.sort(pl.col("end").cast(pl.Float64, strict=False), maintain_order=True)
    return replace(ratings, rows=rows.unique(["rater", "output"], keep="last").sort("row"))


def score_systems(items: pl.DataFrame, outputs: pl.DataFrame) -> tuple[pl.DataFrame, Floats]:
    """Return the rated systems (SYSTEM_SCHEMA, RANK_COLUMNS and subset), and their p-values.

    A score is the mean of the system's domain means. The higher score wins at p < 0.05, and ranks run from
    losses + 1 to systems - wins. A cluster ends where every system above beats every system below. The
    p-values are subsets by ranks by ranks, so all subsets must have equally many rated systems.
    """
    items = items.select(
        "system",
        "segment",
        "output",
        domain=find_domain_column(items.columns),
        subset=get_layout(items).subset,
    )
    rated = items.drop_nulls("system").join(outputs.drop_nulls("score"), on="output", maintain_order="left")
    table = (
        rated.group_by("subset", "system", "domain")
        .agg(pl.mean("score"), pl.sum("n"), variance=pl.var("score") / pl.len(), segment_count=pl.len())
        .group_by("subset", "system")
        .agg(
            pl.mean("score"),
            pl.sum("n"),
            error=pl.when(pl.col("variance").is_not_null().all()).then(pl.sum("variance").sqrt() / pl.len()),
            degrees_of_freedom=(pl.col("segment_count") - 1).sum(),
        )
        .sort("subset", -pl.col("score").round(10), "system")
    )
    subset_count = max(table["subset"].n_unique(), 1)
    count = table.height // subset_count
    scores = table["score"].to_numpy().reshape(subset_count, count)
    rated = rated.join(index_systems(table), on=["subset", "system"], maintain_order="left")
    p = _compute_p_values(rated, subset_count, count)
    wins = (p < SIGNIFICANCE_LEVEL) & (scores[:, :, None] > scores[:, None])
    quantile = stdtrit(np.maximum(table["degrees_of_freedom"].to_numpy(), 1).astype(np.float64), 0.975)
    margin = table["error"] * pl.Series(quantile)
    table = table.with_columns(
        low=pl.col("score") - margin,
        high=pl.col("score") + margin,
        cluster=find_clusters(wins).ravel(),
        best_rank=wins.sum(axis=1).ravel() + 1,
        worst_rank=count - wins.sum(axis=2).ravel(),
    )
    return table.select(*SYSTEM_SCHEMA, *RANK_COLUMNS, "subset").cast(SYSTEM_SCHEMA), p


def _copy_domains_to_items(ratings: Ratings) -> Ratings:
    """Return `ratings` with each item's domain taken from its rows, unless the items have a domain column.

    The domain is null for an item whose rows have several.
    """
    column = find_domain_column(ratings.rows.columns)
    if column is None or find_domain_column(ratings.items.columns):
        return ratings
    domains = ratings.rows.select("output", column).drop_nulls().unique().unique("output", keep="none")
    return replace(ratings, items=ratings.items.join(domains, on="output", how="left", maintain_order="left"))


def _compute_p_values(rated: pl.DataFrame, subset_count: int, count: int) -> Floats:
    """Return each subset's symmetric matrix of p = 1 - Φ(Σ z / sqrt(domains)), by Stouffer's method.

    In each domain, z = Φ⁻¹(1 - p) of a two-sided Wilcoxon signed-rank test on the segments that both systems
    have. A domain in which the two systems have no different scores is skipped.
    """
    subset, rank = np.divmod(rated["index"].to_numpy(), count)
    domain_subset, domain = nest_codes(subset, encode_values(rated["domain"])[1])
    segment_domain, segment = nest_codes(domain, encode_values(rated["segment"])[1])
    scores, p = np.full((len(segment_domain), count), np.nan), np.ones((subset_count, count, count))
    scores[segment, rank] = rated["score"].to_numpy()
    for first in range(count - 1):
        gaps, width = scores[:, [first]] - scores[:, first + 1 :], count - first - 1
        row, column = np.nonzero(~np.isnan(gaps))
        keys, test = renumber_codes(segment_domain[row] * width + column)
        gaps = gaps[row, column]
        is_tested = sum_by_group(test, gaps != 0) > 0
        z = -ndtri(np.maximum(compute_signed_rank_p_values(test, gaps)[is_tested], 1e-300))
        test_domain, test_column = np.divmod(keys[is_tested], width)
        pair = domain_subset[test_domain] * width + test_column
        z_sums, domain_counts = (sum_by_group(pair, each, subset_count * width) for each in (z, None))
        combined = np.where(domain_counts > 0, ndtr(-z_sums / np.sqrt(np.maximum(domain_counts, 1))), 1.0)
        p[:, first, first + 1 :] = combined.reshape(subset_count, width)
    return np.asarray(np.minimum(p, p.mT))


def compute_signed_rank_p_values(test: Ints, gaps: Floats) -> Floats:
    """Return the two-sided p-value of `scipy.stats.wilcoxon` for each `test`, or 1 if its `gaps` are 0."""
    sample_size = sum_by_group(test)
    test_count, test, gaps = len(sample_size), test[gaps != 0], gaps[gaps != 0]
    tie, tie_test, tie_size, midrank = compute_midranks(test, np.abs(gaps))
    rank_sum = sum_by_group(test, (midrank[tie] + 0.5) * (gaps > 0), test_count)
    size = sum_by_group(test, None, test_count)
    total = size * (size + 1) / 2
    smaller_sum = np.minimum(rank_sum, total - rank_sum)
    variance = (total * (2 * size + 1) - sum_by_group(tie_test, tie_size**3 - tie_size, test_count) / 4) / 12
    tail = ndtr((smaller_sum - total / 2) / np.sqrt(np.maximum(variance, 1e-12)))

    is_untied = sum_by_group(tie_test, None, test_count) == sample_size
    is_exact = sample_size <= np.where(is_untied, _MAX_EXACT_SIZE, _MAX_EXACT_SIZE_WITH_TIES)
    tie_ends = np.minimum(midrank + tie_size / 2, _MAX_EXACT_SIZE)
    patterns, pattern = np.unique(
        sum_by_group(tie_test, 2**tie_ends, test_count)[is_exact], return_inverse=True
    )
    if distributions := [_compute_null_distribution(int(each)) for each in patterns]:
        starts = np.cumsum([0, *map(len, distributions)])
        tail[is_exact] = np.concatenate(distributions)[
            starts[pattern] + (2 * smaller_sum[is_exact]).astype(int)
        ]
    return np.asarray(np.minimum(2 * tail, 1))


@cache
def _compute_null_distribution(tie_pattern: int) -> Floats:
    """Return the cumulative distribution of twice the sum of the positive ranks, under random signs.

    Bit k of `tie_pattern` is set if a run of equal absolute gaps ends at rank k.
    """
    size, start = max(tie_pattern.bit_length() - 1, 0), 0
    counts = np.zeros(size * (size + 1) + 1)
    counts[0] = 1
    for end in range(1, size + 1):
        if tie_pattern >> end & 1:
            for _ in range(end - start):
                counts[start + end + 1 :] += counts[: -(start + end + 1)].copy()
            start = end
    return np.cumsum(counts) / 2.0**size
