"""Inter-rater agreement: Krippendorff's alpha over all raters, and Cohen's kappa for pairs of raters."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import polars as pl

from adequa.errors import InputError
from adequa.stats.aggregate import drop_adaptive_scores, find_common_rater_count
from adequa.stats.arrays import (
    Floats,
    Ints,
    average_by_group,
    compute_midranks,
    list_pairs_within_groups,
    renumber_codes,
    sum_by_group,
)
from adequa.stats.cells import get_layout, get_scored_cells
from adequa.stats.ratings import Ratings, Scale

Level = Literal["nominal", "ordinal", "interval"]

KAPPAS = ("kappa", "kappa_linear", "kappa_quadratic")
RATER_PAIR_SCHEMA = pl.Schema(
    {"first": pl.String, "second": pl.String, "n": pl.Int64} | dict.fromkeys(KAPPAS, pl.Float64)
)
# Kappa on fewer shared items than this is mostly chance.
MIN_SHARED = 5
# Above this many pairs of ratings, kappa is restricted to the most active raters.
MAX_COMPARISONS = 300_000


@dataclass(frozen=True)
class Agreement:
    """Agreement statistics. One is None if it cannot be estimated; `note` gives the reason or the basis.

    The three kappas are means over `rater_pairs`, weighted by the items that each pair shares.
    """

    level: Level
    items: int = 0
    alpha: float | None = None
    kappa: float | None = None
    kappa_linear: float | None = None
    kappa_quadratic: float | None = None
    note: str | None = None
    rater_pairs: pl.DataFrame = field(default_factory=RATER_PAIR_SCHEMA.to_frame, repr=False)


def get_measurement_level(scale: Scale) -> Level:
    """Return "ordinal" for a discrete `scale` of at most 10 steps, else "interval"."""
    return "ordinal" if scale.step and scale.span / scale.step <= 10 else "interval"


def measure_agreement(ratings: Ratings, criterion: str) -> Agreement:
    """Return alpha and the kappas for `criterion`. A rater's repeated scores of an output are averaged."""
    cells, design, level = (
        get_scored_cells(ratings, criterion),
        ratings.design,
        get_measurement_level(ratings.scales[criterion]),
    )
    rater_scores = pl.DataFrame(
        {"unit": cells.output, "rater": cells.rater, "score": cells.score, "row": cells.row}
    )
    note_sentences = []
    shared_scores = _select_shared_units(rater_scores)
    if shared_scores.is_empty():
        return Agreement(level, note="No item has two raters yet, so agreement cannot be measured.")
    if design.adaptive:
        rater_count = find_common_rater_count(rater_scores)
        if rater_count < 2:
            return Agreement(
                level,
                note="Agreement is not given: the scheduler chose which items got a second rater "
                "after seeing their first score, which would bias it.",
            )
        nonadaptive_scores = _select_shared_units(drop_adaptive_scores(rater_scores, design))
        if nonadaptive_scores.height < shared_scores.height:
            note_sentences.append(
                f"Agreement is among each item's first {rater_count} raters: "
                "later ones went to disputed items."
            )
        shared_scores = nonadaptive_scores
    active_rater_scores = _select_most_active_raters(shared_scores, get_layout(ratings.items).outputs)
    if active_rater_scores.height < shared_scores.height:
        note_sentences.append(
            f"Kappa covers the {active_rater_scores['rater'].n_unique():,} most active raters."
        )
    pairs = _compute_rater_pair_kappas(active_rater_scores, cells.raters)
    if pairs.is_empty():
        note_sentences.append(f"Kappa needs two raters who share {MIN_SHARED} items.")
    alpha = _compute_alpha(shared_scores["unit"].to_numpy(), shared_scores["score"].to_numpy(), level)
    if alpha is None:
        note_sentences.append("Every score is the same, so agreement cannot be told from chance.")
    kappas = pairs.select(
        ((pl.col(name) * pl.col("n")).sum() / pl.col("n").filter(pl.col(name).is_not_null()).sum())
        for name in KAPPAS
    ).fill_nan(None)
    return Agreement(
        level,
        items=int(np.count_nonzero(sum_by_group(shared_scores["unit"].to_numpy()))),
        alpha=alpha,
        note=" ".join(note_sentences) or None,
        rater_pairs=pairs,
        **kappas.row(0, named=True),
    )


def _select_shared_units(rater_scores: pl.DataFrame) -> pl.DataFrame:
    unit = rater_scores["unit"].to_numpy()
    return rater_scores.filter((sum_by_group(unit) > 1)[unit])


def _compute_alpha(unit: Ints, score: Floats, level: Level) -> float | None:
    """Return Krippendorff's alpha, 1 - observed / expected disagreement, or None if all scores are equal.

    The squared differences among m values sum to 2m times their sum of squares, so pairs are never
    enumerated. The ordinal distance is the interval distance between midranks.
    """
    if not np.ptp(score):
        return None
    if level == "ordinal":
        tie, _, _, midrank = compute_midranks(np.zeros_like(unit), score)
        score = midrank[tie]
    rater_counts = sum_by_group(unit)
    deviation = score - (sum_by_group(unit, score) / np.maximum(rater_counts, 1))[unit]
    within = sum_by_group(unit, np.square(deviation, out=deviation)) @ (
        rater_counts / np.maximum(rater_counts - 1, 1)
    )
    return round(float(1 - within / (score.var(ddof=1) * len(score))), 12)


def cohen_kappa(
    first: Sequence[float],
    second: Sequence[float],
    weights: Literal["linear", "quadratic"] | None = None,
) -> float | None:
    """Return Cohen's kappa, 1 - observed / expected disagreement, of two raters' scores for the same items.

    Returns None if all scores are equal. Raises InputError for unequal lengths, a missing score or unknown
    `weights`.
    """
    if len(first) != len(second) or len(first) == 0:
        raise InputError(
            f"Kappa needs both raters' scores for the same items, but got {len(first)} and {len(second)}."
        )
    if weights not in (None, "linear", "quadratic"):
        raise InputError(f"Kappa's weights are 'linear', 'quadratic' or None, not {weights!r}.")
    scores = pl.DataFrame({"a": list(first), "b": list(second)}, dict.fromkeys("ab", pl.Float64))
    if scores.fill_nan(None).drop_nulls().height < scores.height:
        raise InputError("Kappa cannot use a missing score. Leave out the items that one rater skipped.")
    kappas = _compute_kappas(
        np.zeros(scores.height, np.int64), scores["a"].to_numpy(), scores["b"].to_numpy()
    )
    kappa: float | None = kappas[f"kappa_{weights}" if weights else "kappa"].item()
    return kappa


def _compute_rater_pair_kappas(rater_scores: pl.DataFrame, names: pl.Series) -> pl.DataFrame:
    """Return the kappas (RATER_PAIR_SCHEMA) of rater pairs with MIN_SHARED items, largest overlap first."""
    unit, rater, score = (rater_scores[name].to_numpy() for name in ("unit", "rater", "score"))
    # Cells are sorted by rater within their unit, and raters by name.
    left, right = list_pairs_within_groups(unit)
    pair = renumber_codes(rater[left] * len(names) + rater[right])[1]
    has_overlap = (sum_by_group(pair) >= MIN_SHARED)[pair]
    left, right = left[has_overlap], right[has_overlap]
    keys, pair = renumber_codes(rater[left] * len(names) + rater[right])
    first, second = (names.gather(side) for side in np.divmod(keys, len(names)))
    kappas = _compute_kappas(pair, score[left], score[right]).with_columns(first=first, second=second)
    return (
        kappas.select(*RATER_PAIR_SCHEMA)
        .cast(RATER_PAIR_SCHEMA)
        .sort("n", descending=True, maintain_order=True)
    )


def _compute_kappas(pair: Ints, a: Floats, b: Floats) -> pl.DataFrame:
    """Return Cohen's kappas for each `pair`: 1 - mean d(a, b) / its expectation under independence.

    The distance d is a != b, |a - b| or (a - b)² for the plain, linear and quadratic kappa.
    """
    count, scores = sum_by_group(pair), np.concatenate([a, b])
    tie, tie_pair, _, _ = compute_midranks(np.tile(pair, 2), scores)
    value = average_by_group(tie, scores)
    frequencies = [sum_by_group(side, None, len(tie_pair)) for side in np.split(tie, 2)]
    before = (np.cumsum(count) - count)[tie_pair]
    below_a, below_b = ((np.cumsum(values) - before) / count[tie_pair] for values in frequencies)
    # E|a - b| under independence is the sum of each step between values times P(it separates a and b).
    p_separated = below_a * (1 - below_b) + below_b * (1 - below_a)
    mean_a, mean_b = average_by_group(pair, a), average_by_group(pair, b)
    expected_distances = (
        1 - sum_by_group(tie_pair, frequencies[0] * frequencies[1]) / count**2,
        sum_by_group(tie_pair, np.diff(value, append=0) * p_separated),
        average_by_group(pair, (a - mean_a[pair]) ** 2 + (b - mean_b[pair]) ** 2) + (mean_a - mean_b) ** 2,
    )
    distances, has_variance = (1.0 * (a != b), np.abs(a - b), (a - b) ** 2), sum_by_group(tie_pair) > 1
    kappas = {
        name: pl.Series(
            (1 - average_by_group(pair, values) / np.where(has_variance, expected, np.nan)).round(12),
            nan_to_null=True,
        )
        for name, values, expected in zip(KAPPAS, distances, expected_distances, strict=True)
    }
    return pl.DataFrame({"n": count.astype(np.int64), **kappas})


def _select_most_active_raters(rater_scores: pl.DataFrame, outputs: pl.Series) -> pl.DataFrame:
    """Return the rows of the most active raters, limited to `MAX_COMPARISONS` rating pairs."""
    unit, rater = rater_scores["unit"].to_numpy(), rater_scores["rater"].to_numpy()
    if _count_rating_pairs(unit) <= MAX_COMPARISONS:
        return rater_scores
    # Ties are broken by what a rater answered, so that no choice depends on their name.
    answer_hashes = (outputs.hash().gather(unit) ^ rater_scores["score"].round(9).hash()).hash() % 2**24
    count = sum_by_group(rater)
    ranked = np.lexsort((-sum_by_group(rater, answer_hashes.to_numpy()), -count))
    rank, kept_count = np.argsort(ranked)[rater], int(np.count_nonzero(count))
    is_active = np.ones(len(unit), bool)
    while kept_count > 2 and (comparisons := _count_rating_pairs(unit[is_active])) > MAX_COMPARISONS:
        kept_count = max(2, int(0.9 * kept_count * (MAX_COMPARISONS / comparisons) ** 0.5))
        is_active = rank < kept_count
    return rater_scores.filter(is_active)


def _count_rating_pairs(unit: Ints) -> float:
    count = sum_by_group(unit)
    return float(count @ (count - 1)) / 2
