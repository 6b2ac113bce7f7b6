"""Sun and Zhou's questionnaire: indicator scores, and each system's distance from the ideal.

Levels 1 (best) to 5 score 1, 0.75, 0.5, 0.25 and 0. A system is the vector of its indicators' mean scores,
and is ranked by its Euclidean distance from the vector of ones. The cosine ignores level, so it never ranks.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import special

from adequa.progress import report_progress
from adequa.stats.arrays import Floats, cross_tabulate
from adequa.version import __version__

LEVELS = 5
PAPER_INDICATORS = {
    **dict.fromkeys(("Semantic collocation", "Rhetoric", "Terminology", "Use of dialect"), "Vocabulary"),
    "Grammar": "Grammar",
    **dict.fromkeys(("Cohesion", "Coherence", "Intentionality", "Acceptability"), "Discourse"),
    **dict.fromkeys(("Informedness", "Context", "Intertextuality"), "Discourse"),
}
GRADE_SCHEMA = pl.Schema(
    {"system": pl.String, "indicator": pl.String, "reader": pl.String, "score": pl.Float64, "count": pl.Int64}
)
RESAMPLES = 2000
# The minimum number of readers for estimating between-reader variance.
MIN_READERS = 5
_BATCH_CELLS = 2_000_000


@dataclass(frozen=True)
class Grades:
    """Questionnaire responses, by system and indicator.

    Each of `rows` (GRADE_SCHEMA) has a `score` from 0 to 1 and the `count` of readers who gave it. `reader`
    is null in a table of counts, and `count` is also null in a table of mean scores. `indicators` maps each
    indicator to its category, in order.
    """

    rows: pl.DataFrame
    systems: tuple[str, ...]
    indicators: Mapping[str, str]
    simulated: bool = False
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Profile:
    """Questionnaire results by system (best first), by system and category, and by system and indicator."""

    systems: pl.DataFrame
    categories: pl.DataFrame
    indicators: pl.DataFrame
    simulated: bool
    warnings: tuple[str, ...]
    signature: str


def convert_level_to_score(level: pl.Expr) -> pl.Expr:
    return (LEVELS - level) / (LEVELS - 1)


def compute_profile(grades: Grades) -> Profile:
    """Return each system's distance from the ideal, sqrt(Σ (1 - indicator score)²), with bootstrap intervals.

    The distance is Sun and Zhou's, and is given overall and by category.
    """
    names, indicator_categories = list(grades.indicators), np.array(list(grades.indicators.values()))
    graded = set(grades.rows["system"].unique())
    systems = sorted(graded)
    shape = len(systems), len(names)
    rows = grades.rows.with_columns(
        cell=_encode_column("system", systems) * shape[1] + _encode_column("indicator", names),
        weight=pl.col("count").fill_null(1).cast(pl.Float64),
    )
    cell, weight = rows["cell"].to_numpy(), rows["weight"].to_numpy()
    counts = np.bincount(cell, weight, shape[0] * shape[1]).reshape(shape).astype(np.float64)
    scores = np.bincount(cell, weight * rows["score"].to_numpy(), counts.size).reshape(shape) / counts
    reader_counts, draws, resampling_unit = _bootstrap_scores(rows, scores, counts)
    distance, drawn_distance = _compute_distance(scores), _compute_distance(draws)
    ranks, drawn_ranks = _compute_ranks(distance), _compute_ranks(drawn_distance)
    stability_mask = np.where(reader_counts.min(initial=MIN_READERS) >= MIN_READERS, 1.0, np.nan)
    is_best = drawn_ranks == 1
    lengths = np.linalg.norm(scores, axis=1) * np.sqrt(shape[1])
    table = pl.DataFrame(
        {
            "system": pl.Series(systems, dtype=pl.String),
            "distance": distance,
            **_compute_interval(drawn_distance, reader_counts),
            "cosine": scores.sum(axis=1) / np.where(lengths > 0, lengths, np.nan),
            "rank": ranks,
            "rank_stability": stability_mask * (drawn_ranks == ranks).mean(axis=0),
            "best_share": stability_mask
            * (is_best / is_best.sum(axis=1, keepdims=True).clip(1)).mean(axis=0),
            "readers": np.where(reader_counts > 0, reader_counts, np.nan),
        }
    )
    ungraded = pl.DataFrame({"system": [s for s in grades.systems if s not in graded]}, {"system": pl.String})
    table = pl.concat([table.sort("rank", "system"), ungraded], how="diagonal").fill_nan(None)
    category_masks = {str(name): indicator_categories == name for name in dict.fromkeys(indicator_categories)}
    categories = [
        pl.DataFrame(
            {"system": systems, "distance": _compute_distance(scores[:, part])},
            {"system": pl.String, "distance": pl.Float64},
        )
        .with_columns(
            **_compute_interval(_compute_distance(draws[..., part]), reader_counts),
            score=scores[:, part].mean(axis=1),
        )
        .insert_column(1, pl.lit(name).alias("category"))
        for name, part in category_masks.items()
    ]
    indicators = [
        pl.DataFrame({"system": systems, "score": scores[:, n]}, {"system": pl.String, "score": pl.Float64})
        .with_columns(**_compute_interval(draws[..., n], reader_counts))
        .select(
            "system",
            pl.lit(grades.indicators[name]).alias("category"),
            pl.lit(name).alias("indicator"),
            "score",
            "low",
            "high",
        )
        for n, name in enumerate(names)
    ]
    return Profile(
        table.with_columns(pl.col("readers").cast(pl.Int64)),
        pl.concat(categories).fill_nan(None),
        pl.concat(indicators).fill_nan(None),
        grades.simulated,
        (*grades.warnings, *_collect_warnings(resampling_unit, reader_counts)),
        f"adequa:{__version__}|questionnaire|indicators:{shape[1]}|resampled:{resampling_unit}|resamples:{RESAMPLES}",
    )


def _encode_column(column: str, names: list[str]) -> pl.Expr:
    return pl.col(column).cast(pl.Enum(names)).to_physical().cast(pl.Int64)


def _compute_distance(scores: Floats) -> Floats:
    return np.asarray(np.linalg.norm(1 - scores, axis=-1))


def _compute_ranks(distance: Floats) -> NDArray[np.int64]:
    """Return the ranks of `distance` along its last axis. Equal distances share the better rank."""
    ranks = [1 + np.searchsorted(np.sort(row) + 1e-12, row) for row in np.atleast_2d(distance)]
    return np.reshape(ranks, distance.shape)


def _compute_interval(draws: Floats, reader_counts: Floats) -> dict[str, Floats]:
    """Return the expanded 95% percentile interval of `draws`, or NaN below MIN_READERS.

    Each tail is Φ(sqrt(n / (n - 1)) * t(0.025, n - 1)), since the plain interval is too narrow for few
    readers.
    """
    bounds = np.full((2, len(reader_counts)), np.nan)
    for system in np.flatnonzero(reader_counts >= MIN_READERS):
        n = reader_counts[system]
        tail = special.ndtr(np.sqrt(n / (n - 1)) * special.stdtrit(n - 1, 0.025))
        bounds[:, system] = np.quantile(draws[:, system], [tail, 1 - tail])
    return {"low": bounds[0], "high": bounds[1]}


def _bootstrap_scores(rows: pl.DataFrame, scores: Floats, counts: Floats) -> tuple[Floats, Floats, str]:
    """Return each system's reader count, the bootstrap scores, and the name of the resampling unit."""
    rng = np.random.default_rng(0)
    if rows.is_empty() or rows["count"].has_nulls():
        return np.zeros(len(scores)), scores[None], "nothing"
    if rows["reader"].has_nulls():
        draws = [
            _resample_counts(system_rows, counts.shape[1], rng)
            for system_rows in rows.sort("cell").partition_by("system")
        ]
        return counts.min(axis=1), np.stack(draws, axis=1), "counts"
    readers = rows.group_by("system").agg(pl.col("reader").n_unique()).sort("system")["reader"]
    return readers.cast(pl.Float64).to_numpy(), _resample_readers(rows, scores, rng), "readers"


def _resample_readers(rows: pl.DataFrame, scores: Floats, rng: np.random.Generator) -> Floats:
    """Return bootstrap scores from resampling whole readers, which keeps their grades correlated."""
    reader = rows["reader"].rank("dense").cast(pl.Int64).to_numpy() - 1
    cell, size = rows["cell"].to_numpy(), int(reader.max()) + 1
    # Single precision is twice as fast, and holds sums of quarters exactly.
    totals, counts = (
        cross_tabulate(cell, reader, values).astype(np.float32) for values in (rows["score"].to_numpy(), None)
    )
    draws, batch_size = [], max(_BATCH_CELLS // size, 32)
    for start in range(0, RESAMPLES, batch_size):
        report_progress("Resampling the readers", start / RESAMPLES)
        sampled_indices = rng.integers(size, size=(min(batch_size, RESAMPLES - start), size))
        multiplicity = np.array(
            [np.bincount(indices, minlength=size) for indices in sampled_indices], np.float32
        ).T.copy()
        drawn_counts = np.asarray(counts @ multiplicity, np.float64)
        draws.append(
            np.where(drawn_counts > 0, totals @ multiplicity / drawn_counts.clip(1), scores.reshape(-1, 1)).T
        )
    return np.concatenate(draws).reshape(RESAMPLES, *scores.shape)


def _resample_counts(system_rows: pl.DataFrame, width: int, rng: np.random.Generator) -> Floats:
    """Return bootstrap scores for one system's table of counts.

    Counts do not identify readers, so indicators are taken as perfectly rank-correlated, which gives the
    widest intervals.
    """
    parts = system_rows.sort("cell", "score").partition_by("cell")
    shares = [part["count"].cum_sum().to_numpy() / part["count"].sum() for part in parts]
    edges = np.unique(np.concatenate([[0.0], *shares]))
    midpoints = (edges[1:] + edges[:-1]) / 2
    grades = np.empty((len(midpoints), width))
    for n, (part, share) in enumerate(zip(parts, shares, strict=True)):
        grades[:, n] = part["score"].to_numpy()[np.searchsorted(share, midpoints)]
    readers = min(int(part["count"].sum()) for part in parts)
    return np.asarray(rng.multinomial(readers, np.diff(edges), RESAMPLES) @ grades / readers)


def _collect_warnings(resampling_unit: str, reader_counts: Floats) -> list[str]:
    if not len(reader_counts):
        return []
    if resampling_unit == "nothing":
        return [
            "Mean scores do not say how many answered, so there are no intervals. Give counts or responses."
        ]
    warnings = []
    if reader_counts.min() < MIN_READERS:
        warnings.append(f"A system needs {MIN_READERS} readers for intervals, and all do for rank stability.")
    if resampling_unit == "counts":
        warnings.append(
            "Counts do not say who gave which answer, so the intervals are the widest that they allow."
        )
    return warnings
