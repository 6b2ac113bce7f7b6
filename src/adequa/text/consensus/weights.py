"""Weights of translators and of their translations in a consensus.

Agreement is evidence of quality only between independent translators. The weights therefore discount pairs
who repeatedly write the same text, such as those who paste the output of one engine.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl
from rapidfuzz.distance import Indel
from rapidfuzz.process import cpdist

from adequa.text.consensus.candidates import build_comparison_key
from adequa.text.pairwise_scores import Floats, PairBatch, PairFunction, PairwiseScores

# A translator's log weight is linear in their features, each centred on the segment mean.
_AGREEMENT_COEFFICIENT = 10.0
_LENGTH_COEFFICIENT = 4.0
_ORTHOGRAPHY_COEFFICIENT = 1.0
_REFERENCE_COEFFICIENT = 25.0
_VOTE_COEFFICIENT = 1.0  # for the votes on all of a translator's texts
# The coefficients of a single translation's log weight.
_TEXT_AGREEMENT_COEFFICIENT = 3.0
_TEXT_VOTE_COEFFICIENT = 1.5
_MT_WEIGHT_FACTOR = 0.7

# For log length minus the cohort's median: the floor of the score, and the peak, past which text is padding.
_MIN_LENGTH_SCORE, _OPTIMAL_LOG_LENGTH = -0.5, 0.25
_PRIOR_SEGMENTS = 8  # a pseudocount that shrinks each translator's features towards 0
_NEAR_DUPLICATE_SIMILARITY = 0.85  # above this, two texts count as partial copies
# Interpolation points from two translators' match rate above chance to their dependence.
_DEPENDENCE_CURVE = (0.0, 0.3, 0.55), (0.0, 0.15, 1.0)
_PASTE_PRIOR_ODDS = 0.05
_BYTES_PER_CHOICE = 10.0


@dataclass(frozen=True)
class ConsensusWeights:
    """The weights of translations (`rows`) and of `translators`.

    `rows` are the usable translations with `share` (summing to 1 per segment) and `voice` (1 if independent).
    `translators` has `translator`, `weight` (1 is typical), `segments`, and the features behind the weight.
    `agreement` (similarity to independent peers), `fullness` (length, since weak translators omit content),
    `care` (capitalization and final punctuation) and `reference` (similarity to the references) are 0 for a
    typical translator. `copying` is the effective number of peers whose texts depend on theirs.
    """

    rows: pl.DataFrame
    translators: pl.DataFrame


def compute_consensus_weights(
    candidates: pl.DataFrame, votes: pl.DataFrame | None = None, references: pl.DataFrame | None = None
) -> ConsensusWeights:
    """Return the weights of `candidates`, which come from `prepare_candidates`."""
    # Each translator has a total weight of 1 per segment, however many texts they submitted.
    rows = candidates.filter("usable").with_columns(part=1 / pl.len().over("segment", "translator"))
    pairs = PairwiseScores(rows, rows["key"].to_list(), Indel.normalized_similarity, "Weighing translators")
    row_fraction = rows["part"].to_numpy()
    dependence = _estimate_dependence(pairs, row_fraction)
    copying = pairs.sum_by_row(lambda batch: dependence(batch) * row_fraction[batch.second])
    independence = row_fraction / (1 + copying) * _compute_duplicate_discount(rows, pairs, dependence)

    def compute_agreement(peer_weights: Floats) -> Floats:
        return pairs.average_by_row(lambda batch: (1 - dependence(batch)) * peer_weights[batch.second])

    rows = _add_vote_columns(rows, votes).with_columns(
        voice=independence,
        copying=copying,
        agreement=pl.Series(compute_agreement(independence), nan_to_null=True),
        fullness=_compute_length_score(pl.col("chars")),
        care=_has_standard_orthography(pl.col("text")).cast(pl.Float64),
        reference=_compute_reference_similarity(rows, references),
    )
    translators = _compute_translator_weights(rows, candidates)
    weight = rows.join(translators, on="translator", how="left", maintain_order="left")["weight"].to_numpy()
    text_agreement = np.nan_to_num(compute_agreement(independence * weight))
    share = (
        pl.lit(pl.Series(independence * weight * np.exp(_TEXT_AGREEMENT_COEFFICIENT * text_agreement)))
        * (_TEXT_VOTE_COEFFICIENT * pl.col("favour").fill_null(0)).exp()
        * pl.when("is_mt").then(_MT_WEIGHT_FACTOR).otherwise(1)
    )
    rows = rows.with_columns(share=share).with_columns(
        pl.col("share") / pl.col("share").sum().over("segment")
    )
    return ConsensusWeights(rows, translators)


def _estimate_dependence(pairs: PairwiseScores, row_fraction: Floats) -> PairFunction:
    """Return a function that gives each pair's dependence in [0, 1].

    It interpolates _DEPENDENCE_CURVE at (matches - chance - 1) / (shared segments - chance + 3), where chance
    is the match count expected from the two translators' matches with third translators.
    """

    def compute_match_scores(batch: PairBatch) -> Floats:
        return np.clip((batch.score - _NEAR_DUPLICATE_SIMILARITY) / (1 - _NEAR_DUPLICATE_SIMILARITY), 0, 1)

    total, count = (
        pairs.sum_by_row(compute_match_scores),
        pairs.sum_by_row(lambda batch: np.ones_like(batch.score)),
    )

    def count_third_party_pairs(batch: PairBatch) -> Floats:
        return count[batch.first] + count[batch.second] - 2

    def compute_pair_weights(batch: PairBatch) -> Floats:
        return (count_third_party_pairs(batch) > 0) * row_fraction[batch.first] * row_fraction[batch.second]

    def compute_chance_matches(batch: PairBatch) -> Floats:
        third_party_matches = total[batch.first] + total[batch.second] - 2 * compute_match_scores(batch)
        return (
            compute_pair_weights(batch) * third_party_matches / np.maximum(count_third_party_pairs(batch), 1)
        )

    # A single match is not evidence of copying.
    candidates = pairs.sum_by_translator_pair(
        lambda batch: batch.score > _NEAR_DUPLICATE_SIMILARITY,
        same=lambda b: compute_pair_weights(b) * compute_match_scores(b),
    )
    candidates = candidates.filter(pl.col("same") > 1)
    is_suspect = np.isin(pairs.translator_indices, candidates["translator_index"].to_numpy())
    sums = pairs.sum_by_translator_pair(
        lambda batch: is_suspect[batch.first], shared=compute_pair_weights, chance=compute_chance_matches
    )
    same, shared, chance = map(pl.col, ("same", "shared", "chance"))
    dependent_pairs = candidates.join(sums, on="pair_id", maintain_order="left")
    dependent_pairs = dependent_pairs.select(
        "pair_id", excess=(same - chance - 1) / (shared - chance + 3)
    ).filter(pl.col("excess") > 0)
    # A sentinel id keeps the result of searchsorted in bounds.
    pair_ids = np.r_[dependent_pairs["pair_id"].to_numpy(), np.iinfo(np.int64).max]
    strengths = np.interp(np.append(dependent_pairs["excess"].to_numpy(), 0), *_DEPENDENCE_CURVE)

    def get_dependence(batch: PairBatch) -> Floats:
        pair_id = pairs.get_translator_pair_ids(batch)
        index = pair_ids.searchsorted(pair_id)
        return np.where(pair_ids[index] == pair_id, strengths[index], 0)

    return get_dependence


def _compute_duplicate_discount(
    rows: pl.DataFrame, pairs: PairwiseScores, dependence: PairFunction
) -> Floats:
    """Return each row's factor 1 - p + p / (1 + duplicates), where p is the probability of pasting.

    Identical texts arise by chance when there are few choices: in a short sentence, or in a task such as
    transcription, where even distinct texts differ little.
    """
    scores, row_fraction = pairs.get_pair_scores(), rows["part"].to_numpy()
    scores = scores[scores < 1]
    median_distance = 1 - np.median(scores, overwrite_input=True) if len(scores) else 0.0
    duplicate_counts = pairs.sum_by_row(
        lambda batch: (batch.score == 1) * (1 - dependence(batch)) * row_fraction[batch.second]
    )
    choice_counts = median_distance * rows["key"].str.len_bytes().to_numpy() / _BYTES_PER_CHOICE
    match_probability = np.exp(
        -choice_counts * np.sqrt(duplicate_counts)
    )  # each further duplicate is weaker evidence
    paste_probability = _PASTE_PRIOR_ODDS / (_PASTE_PRIOR_ODDS + match_probability)
    # With only two distinct texts, the author count is the only evidence, so the discount is capped.
    has_two_texts = rows.select(pl.col("key").n_unique().over("segment") <= 2).to_series().to_numpy()
    paste_probability = np.where(
        rows["is_mt"].to_numpy(),
        1,
        np.where(has_two_texts, np.minimum(paste_probability, 0.5), paste_probability),
    )
    return np.asarray(1 - paste_probability + paste_probability / (1 + duplicate_counts))


def _compute_length_score(chars: pl.Expr) -> pl.Expr:
    length = chars.log()
    return (
        _OPTIMAL_LOG_LENGTH - (length - length.median().over("segment") - _OPTIMAL_LOG_LENGTH).abs()
    ).clip(_MIN_LENGTH_SCORE)


def _has_standard_orthography(text: pl.Expr) -> pl.Expr:
    return text.str.contains(r"[\p{Sentence_Terminal}\p{Pe}\p{Pf}\"…]$") & ~text.str.contains(r"^\p{Ll}")


def _add_vote_columns(rows: pl.DataFrame, votes: pl.DataFrame | None) -> pl.DataFrame:
    """Add `wins`, `losses` and `favour` = log((wins + 1) / (losses + 1)). Identical texts pool votes."""
    if votes is None:
        return rows.with_columns(
            pl.lit(None, pl.Float64).alias(name) for name in ("wins", "losses", "favour")
        )
    votes = votes.select("segment", "translator", pl.col("wins", "losses").cast(pl.Float64))
    rows = rows.join(votes, on=["segment", "translator"], how="left", maintain_order="left")
    # Unlike `key`, this keeps the punctuation, which voters are asked about.
    text_key = pl.col("text").str.normalize("NFKC").str.to_lowercase().str.replace_all(r"\s+", "")
    wins, losses = (
        (pl.col(name) * pl.col("part")).sum().over("segment", text_key) for name in ("wins", "losses")
    )
    log_odds = ((wins + 1) / (losses + 1)).log()
    return rows.with_columns(favour=pl.when(pl.col("wins").sum().over("segment") > 0).then(log_odds))


def _compute_reference_similarity(rows: pl.DataFrame, references: pl.DataFrame | None) -> pl.Series:
    similarity = pl.repeat(None, rows.height, dtype=pl.Float64, eager=True)
    if references is None:
        return similarity
    paired = rows.with_row_index().join(
        references.select("segment", reference_key=build_comparison_key("text")), on="segment"
    )
    sides = (paired[name].to_list() for name in ("key", "reference_key"))
    scores = cpdist(*sides, scorer=Indel.normalized_similarity, dtype=np.float64, workers=-1)
    paired = paired.with_columns(similarity=scores)
    means = paired.group_by("index").agg(pl.col("similarity").mean()).sort("index")
    return similarity.scatter(means["index"], means["similarity"])


def _compute_translator_weights(rows: pl.DataFrame, candidates: pl.DataFrame) -> pl.DataFrame:
    features = ("agreement", "fullness", "care", "reference", "favour")
    row_fraction = pl.col("part")
    # A good translation also raises its peers' agreement, which biases its centred value in a small cohort.
    peer_count = (pl.col("translator").n_unique().over("segment") - 1).clip(2)

    def compute_shrunk_mean(feature: str) -> pl.Expr:
        return (pl.col(feature) * row_fraction).sum() / (
            row_fraction.filter(pl.col(feature).is_not_null()).sum() + _PRIOR_SEGMENTS
        )

    feature_means = (
        rows.with_columns(pl.col(*features) - pl.col(*features).mean().over("segment"))
        .with_columns(pl.col("agreement") * peer_count / (peer_count - 1))
        .group_by("translator")
        .agg(*map(compute_shrunk_mean, features), pl.col("copying").mean(), known=pl.col("reference").count())
    )
    # The reference-free estimate loses weight as the number of reference comparisons grows.
    reference_free_score = (
        _AGREEMENT_COEFFICIENT * pl.col("agreement")
        + _LENGTH_COEFFICIENT * pl.col("fullness")
        + _ORTHOGRAPHY_COEFFICIENT * pl.col("care")
    )
    log_weight = (
        reference_free_score / (1 + pl.col("known") / 20)
        + _REFERENCE_COEFFICIENT * pl.col("reference")
        + _VOTE_COEFFICIENT * pl.col("favour")
    )
    return (
        candidates.group_by("translator", maintain_order=True)
        .agg(segments=pl.col("segment").n_unique().cast(pl.Int64))
        .join(feature_means, on="translator", how="left", maintain_order="left")
        .select(
            "translator",
            log_weight.clip(-5, 5).exp().fill_null(0).alias("weight"),
            "segments",
            "agreement",
            "fullness",
            "care",
            "copying",
            pl.when(pl.col("known") > 0).then("reference"),
        )
    )
