"""WMT's procedure for direct assessment (Akhbardeh et al. 2021): z-scores, rank-sum tests and clusters."""

from dataclasses import replace

import numpy as np
import polars as pl
from scipy.sparse import csr_array
from scipy.special import ndtr, stdtrit

from adequa.stats.aggregate import aggregate_scores, average_rater_scores
from adequa.stats.arrays import Floats, Ints, compute_midranks, sum_by_group
from adequa.stats.cells import get_layout
from adequa.stats.estimate import SYSTEM_SCHEMA
from adequa.stats.ratings import Ratings, Scale

SIGNIFICANCE_LEVEL = 0.05
# A rater's scores span about four standard deviations, so this range approximates the z-score scale.
TYPICAL_Z_RANGE = Scale(-2, 2)
P_SCHEMA = pl.Schema({"first": pl.String, "second": pl.String, "p": pl.Float64})


def standardize_scores(ratings: Ratings, criterion: str) -> Ratings:
    """Replace each score by (score - mean) / sd over its rater's rows, controls included.

    `raw` keeps the original score. A rater whose score never varies has z-scores of 0.
    """
    score = pl.col("score")
    z = pl.when(score.max() > score.min()).then((score - score.mean()) / score.std()).otherwise(0.0)
    rows = ratings.rows.filter(pl.col("criterion") == criterion, ~pl.col("excluded"))
    rows = rows.with_columns(score=z.over("rater"), raw="score")
    max_z = float(np.ceil(np.abs(rows["score"].to_numpy()).max(initial=3)))
    return replace(ratings, rows=rows, scales={criterion: Scale(-max_z, max_z)})


def score_outputs(standardized: Ratings, criterion: str) -> pl.DataFrame:
    """Return each output's mean z-score, as output, score, low, high, n, raw and rows.

    As at WMT (Akhbardeh et al. 2021), every row counts once, including a rater's repeats.
    """
    means = (
        standardized.select_scored_rows(criterion)
        .group_by("output")
        .agg(pl.mean("score", "raw"), rows=pl.len())
    )
    intervals = aggregate_scores(
        average_rater_scores(standardized, criterion), "mean", TYPICAL_Z_RANGE, bounded=False
    )
    # Rounding lets equal means tie in the rank-sum test, whatever the order of their sums.
    score, margin = pl.col("score").round(12), (pl.col("high") - pl.col("low")) / 2
    return means.join(intervals.drop("score"), on="output").select(
        "output", score, low=score - margin, high=score + margin, n="n", raw="raw", rows="rows"
    )


def score_systems(items: pl.DataFrame, outputs: pl.DataFrame) -> tuple[pl.DataFrame, Floats]:
    """Return the rated systems (SYSTEM_SCHEMA, raw, wins and subset), and their p-values.

    The p-values are subsets by ranks by ranks, so all subsets must have equally many rated systems. A cluster
    ends after a system that is significantly better than all below it (Akhbardeh et al. 2021).
    """
    rated = items.select("system", "output", subset=get_layout(items).subset).drop_nulls()
    rated = rated.join(outputs.drop_nulls("score"), on="output")
    table = (
        rated.group_by("subset", "system")
        .agg(pl.mean("score", "raw"), spread=pl.std("score"), segments=pl.len(), n=pl.sum("rows"))
        .sort("subset", -pl.col("score").round(10), "system")
    )
    count = table.height // max(table["subset"].n_unique(), 1)
    rated = rated.join(index_systems(table), on=["subset", "system"])
    p = compute_rank_sum_p_values(rated["index"].to_numpy(), rated["score"].to_numpy(), count)
    wins, segments = (p < SIGNIFICANCE_LEVEL).sum(axis=2), table["segments"].to_numpy().astype(np.float64)
    ends_cluster = wins == np.arange(count)[::-1]
    margin = stdtrit(np.maximum(segments - 1, 1), 0.975) * table["spread"].to_numpy() / np.sqrt(segments)
    table = table.with_columns(
        margin=pl.Series(margin, nan_to_null=True),
        cluster=(np.cumsum(ends_cluster, axis=1) - ends_cluster + 1).ravel(),
        wins=wins.ravel(),
    ).with_columns(low=pl.col("score") - pl.col("margin"), high=pl.col("score") + pl.col("margin"))
    return table.select(*SYSTEM_SCHEMA, "raw", "wins", "subset").cast(SYSTEM_SCHEMA), p


def index_systems(table: pl.DataFrame) -> pl.DataFrame:
    """Return the `subset`, `system` and row `index` of each row of `table`."""
    return table.select("subset", "system", index=pl.int_range(pl.len()))


def tabulate_p_values(names: pl.Series, p: Floats) -> pl.DataFrame:
    """Return the p-value of each ordered pair of `names` (P_SCHEMA), from the matrix `p` of one subset."""
    first, second = np.nonzero(~np.eye(len(names), dtype=bool))
    values = p.reshape(len(names), len(names))[first, second]
    return pl.DataFrame([names.gather(first), names.gather(second), pl.Series(values)], P_SCHEMA)


def compute_rank_sum_p_values(system: Ints, score: Floats, count: int) -> Floats:
    """Return each subset's one-sided Mann-Whitney p-values that the row's system scores above the column's.

    Each subset has `count` consecutive codes of `system`. p = Φ((mn / 2 + 0.5 - U) / sd): the normal
    approximation, with the corrections for ties and continuity of R's `wilcox.test`.
    """
    if not count:
        return np.zeros((0, 0, 0))
    subset, column = np.divmod(system, count)
    level, level_subset, *_ = compute_midranks(subset, score)
    counts, size = csr_array((np.ones(len(score)), (system, level))), sum_by_group(system).reshape(-1, count)
    earlier_sizes = np.cumsum(size, axis=0) - size
    wins, squares = np.zeros((2, len(size), count, count))
    for other in range(count):
        other_counts = sum_by_group(level[column == other], None, len(level_subset))
        lower_counts = np.cumsum(other_counts) - other_counts / 2 - earlier_sizes[level_subset, other]
        wins[..., other] = np.asarray(counts @ lower_counts).reshape(size.shape)
        squares[..., other] = np.asarray(counts @ other_counts**2).reshape(size.shape)
    cubes = squares.diagonal(axis1=1, axis2=2)
    total, product = size[:, :, None] + size[:, None], size[:, :, None] * size[:, None]
    # A value that the two systems have a and b times is a tie of (a + b)³ - (a + b).
    ties = cubes[:, :, None] + cubes[:, None] + 3 * (squares + squares.mT) - total
    variance = product / 12 * (total + 1 - ties / (total * (total - 1)))
    return np.asarray(ndtr((product / 2 + 0.5 - wins) / np.sqrt(np.maximum(variance, 1e-12))))
