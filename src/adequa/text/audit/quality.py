"""Translator quality scores from 0 to 100, based on chrF similarity to independent translations.

Translators get different segments, so each type of evidence is decomposed into a segment effect and a
translator effect. The translator effects are then pooled.
"""

import numpy as np
import polars as pl

from adequa.text.audit.chrf import compute_cohort_chrf
from adequa.text.consensus.candidates import build_comparison_key
from adequa.text.consensus.weights import compute_consensus_weights
from adequa.text.pairwise_scores import Floats, Indices

# The weight of one observation of each type. A reference is the most informative, and one engine the least.
_EVIDENCE_WEIGHTS = {"agreement": 1.0, "reference": 4.0, "machine": 0.25}
_TRANSLATOR_PSEUDOCOUNT = 2.0  # shrinks each translator's effect towards 0
# Shrinks each segment's effect towards 0. Without it, translators who share the same segments would be
# compared only with each other, even if all of them are poor.
_SEGMENT_PSEUDOCOUNT = 10.0
_BACKFITTING_ITERATIONS = 20


def add_similarity_columns(rows: pl.DataFrame, references: pl.DataFrame | None) -> pl.DataFrame:
    """Return `rows` with the similarity to the cohort (`agreement`), `reference` and `machine` output.

    Both frames come from `measure_translations`, and `rows` has `origin`. All three are null for a faulty
    text.
    """
    agreement = _compute_agreement(rows.filter(pl.col("fault").is_null()), references)
    rows = rows.join(agreement, on="row", how="left", maintain_order="left")
    without_peers = rows.filter(
        pl.col("agreement").is_null(), pl.col("f3").is_not_null(), pl.col("fault").is_null()
    )
    mt_targets = without_peers.select(segment=pl.col("row").cast(pl.String), key=build_comparison_key("mt"))
    rows = rows.with_columns(
        reference=_score_against_targets(rows, rows.clear() if references is None else references),
        machine=_score_against_targets(rows.with_columns(segment=pl.col("row").cast(pl.String)), mt_targets),
    )
    return rows.with_columns(
        pl.when(pl.col("fault").is_null()).then(name).alias(name) for name in _EVIDENCE_WEIGHTS
    )


def compute_quality_scores(rows: pl.DataFrame) -> pl.DataFrame:
    """Return `translator`, `quality`, and `judged`, the number of segments with evidence.

    quality = 100 * valid fraction * (grand mean + sum(weight * residual) / (sum(weight) + pseudocount)).
    """
    rows = rows.with_columns(machine=_discount_high_mt_similarity(rows["machine"]))
    names = rows["translator"].unique().sort()
    weighted_sum, total_weight = np.zeros((2, len(names)))
    grand_mean = 1.0  # when only faults are known
    for name, weight in reversed(_EVIDENCE_WEIGHTS.items()):
        # As in copy detection, only a translator's last text of each segment counts.
        if (observed := rows.drop_nulls(name).unique(["segment", "translator"], keep="last")).is_empty():
            continue
        translator_indices = names.search_sorted(observed["translator"]).to_numpy()
        grand_mean, residuals = _remove_segment_effects(
            observed[name].to_numpy(), observed["segment"].rank("dense").to_numpy(), translator_indices
        )
        weighted_sum += weight * np.bincount(translator_indices, residuals, len(names))
        total_weight += weight * np.bincount(translator_indices, minlength=len(names))
    has_evidence = pl.any_horizontal(pl.col(*_EVIDENCE_WEIGHTS, "fault").is_not_null())
    judged = rows.group_by("translator").agg(
        judged=pl.col("segment").filter(has_evidence).n_unique().cast(pl.Int64),
        valid_fraction=(pl.col("fault").is_null() & ~pl.col("unedited")).mean(),
    )
    estimate = pl.Series(
        100 * (grand_mean + weighted_sum / (total_weight + _TRANSLATOR_PSEUDOCOUNT)).clip(0, 1)
    )
    # A faulty or unedited translation scores 0.
    quality = pl.when(pl.col("judged") > 0).then(pl.col("valid_fraction") * estimate)
    return judged.sort("translator").select("translator", "judged", quality=quality)


def _compute_agreement(rows: pl.DataFrame, references: pl.DataFrame | None) -> pl.DataFrame:
    """Return each row's chrF similarity to the other translations of its segment.

    Texts with the same `origin` count once and are not compared with each other, unless the segment has no
    other origin.
    """
    has_other = pl.col("origin").n_unique().over("segment") > 1
    origin = pl.when(has_other).then(pl.col("origin").cast(pl.String)).otherwise("translator")
    rows = rows.with_columns(origin=origin).sort("translator", "row")
    representatives = _add_peer_weights(
        rows.unique(["segment", "origin"], keep="last", maintain_order=True), references
    )
    copies = rows.join(representatives, on="row", how="anti")
    others = copies.select("segment", "origin").unique().join(representatives, on="segment")
    others = others.filter(pl.col("origin") != pl.col("origin_right"))
    cohort = pl.struct("segment", "origin").hash().alias("segment")
    return pl.concat(
        [
            representatives.select("row", agreement=compute_cohort_chrf(representatives)),
            copies.select(
                "row",
                agreement=_score_against_targets(copies.with_columns(cohort), others.with_columns(cohort)),
            ),
        ]
    )


def _add_peer_weights(rows: pl.DataFrame, references: pl.DataFrame | None) -> pl.DataFrame:
    """Add `weight`, the squared consensus weight, so that good independent texts act as references."""
    if rows.is_empty():
        return rows.with_columns(weight=1.0)
    consensus_weights = compute_consensus_weights(rows, references=references)
    weights = consensus_weights.translators.select("translator", "weight")
    weight = (pl.col("voice") * pl.col("weight")) ** 2 * pl.col("care").exp()
    return consensus_weights.rows.join(weights, on="translator").with_columns(weight=weight)


def _score_against_targets(rows: pl.DataFrame, targets: pl.DataFrame) -> pl.Series:
    """Return each row's similarity to the `targets` of its segment, or null if there are none."""
    matched = rows.with_row_index().join(targets, on="segment", how="semi")
    sides = ((matched, pl.lit(0.0)), (targets, pl.col("weight") if "weight" in targets else pl.lit(1.0)))
    combined = pl.concat(side.select("segment", "key", weight=weight) for side, weight in sides)
    similarities = pl.repeat(None, rows.height, dtype=pl.Float64, eager=True)
    return similarities.scatter(matched["index"], compute_cohort_chrf(combined).head(matched.height))


def _discount_high_mt_similarity(similarity: pl.Series) -> pl.Series:
    """Return `similarity`, falling linearly above its 75th percentile to its 40th percentile at 1.

    Similarity to the MT output indicates adequacy, but unusually high similarity does not indicate skill.
    """
    if not similarity.count():
        return similarity
    typical, high = np.quantile(similarity.drop_nulls().to_numpy(), (0.4, 0.75))
    discounted = np.interp(similarity.to_numpy(), (0, high, 1 + 1e-9), (0, high, typical if high < 1 else 1))
    return pl.Series(discounted, nan_to_null=True)


def _remove_segment_effects(
    values: Floats, segment_indices: Indices, translator_indices: Indices
) -> tuple[float, Floats]:
    """Return the grand mean, and each value minus the grand mean and its segment's effect.

    Backfitting with ridge shrinkage fits value = grand mean + translator effect + segment effect.
    """
    grand_mean = float(values.mean())
    translator_counts, segment_counts = (
        np.bincount(translator_indices) + _TRANSLATOR_PSEUDOCOUNT,
        np.bincount(segment_indices) + _SEGMENT_PSEUDOCOUNT,
    )
    residuals = values - grand_mean
    for _ in range(_BACKFITTING_ITERATIONS):
        translator_effects = np.bincount(translator_indices, residuals) / translator_counts
        residuals = (
            values
            - grand_mean
            - (
                np.bincount(segment_indices, values - grand_mean - translator_effects[translator_indices])
                / segment_counts
            )[segment_indices]
        )
    return grand_mean, residuals
