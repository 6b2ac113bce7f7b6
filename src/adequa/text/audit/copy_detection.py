"""Detection of translators who copy the MT output or each other.

It runs before quality scoring, since agreement between copies is not evidence of quality.
"""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from rapidfuzz.distance import Indel
from scipy.special import bdtrc, ndtri

from adequa.text.audit.equivalence import IS_MINOR_EDIT
from adequa.text.audit.flags import (
    FLAG_CLOSE_TO_MT,
    FLAG_DUPLICATE,
    MAX_FALSE_POSITIVE_RATE,
    MIN_JUDGED_SEGMENTS,
    build_flag_rows,
)
from adequa.text.pairwise_scores import Floats, PairBatch, PairwiseScores

_MIN_EXCESS_KEPT_RATE = 0.3  # fraction of a translator's segments, above 1.5 times the baseline rate
_MAX_RELATIVE_CHANGE = 0.5  # relative to the baseline's fraction of changed words
_HIGH_KEPT_RATE = 0.85
_MIN_UNCHANGED_RATE, _MIN_UNCHANGED_SEGMENTS = 0.95, 10  # flagged regardless of the baseline
_MIN_WORDS = 5  # shorter texts coincide by chance
_MIN_MATCHES, _NEAR_DUPLICATE_SIMILARITY = 3, 0.9
_MIN_EXCESS_MATCH_RATE = 0.5  # fraction of the shared segments that would not match by chance


def find_copying(rows: pl.DataFrame, translators: pl.DataFrame) -> tuple[pl.DataFrame, pl.Series]:
    """Return the copying flags and each row's `origin`, an id shared by copiers of the same source."""
    mt_flags = _flag_mt_copiers(rows, translators)
    duplicate_flags, translator_pairs = _flag_duplicates(rows)
    names = translators["translator"].sort()
    translator_indices, partner_indices = (
        names.search_sorted(translator_pairs[side]).to_numpy() for side in ("translator", "partner")
    )
    origin = np.arange(len(names))
    origin[names.search_sorted(mt_flags["translator"]).to_numpy()] = -1
    while (origin[translator_indices] > origin[partner_indices]).any():
        np.minimum.at(origin, translator_indices, origin[partner_indices])
    row_origins = origin[names.search_sorted(rows["translator"]).to_numpy()]
    return pl.concat([mt_flags, duplicate_flags]), pl.Series("origin", row_origins)


def find_unedited_mt_rows(rows: pl.DataFrame, flags: pl.DataFrame) -> pl.Series:
    """Return `unedited`: whether each row is MT output that needed editing and got at most a minor edit.

    It is true only for translators with FLAG_CLOSE_TO_MT who make at most minor edits to most of their
    segments. Editing counts as needed if most other translators changed that segment more or, if none of them
    had it, most of their own segments.
    """
    is_minor_edit = pl.when(pl.col("fault").is_null()).then(IS_MINOR_EDIT)
    is_flagged = pl.col("translator").is_in(flags.filter(flag=FLAG_CLOSE_TO_MT)["translator"].implode())
    rows = rows.with_columns(
        is_slight=is_minor_edit, is_copier=is_flagged & (is_minor_edit.mean().over("translator") >= 0.5)
    )
    is_unchanged = pl.when(pl.col("fault").is_null()).then(pl.col("f4") == 0)

    def is_unusual(is_kept: pl.Expr) -> pl.Expr:
        peer_values = pl.when(~pl.col("is_copier")).then(is_kept)
        return is_kept & (peer_values.mean().over("segment").fill_null(peer_values.mean()) < 0.5)

    is_unedited = pl.col("is_copier") & (is_unusual(is_unchanged) | is_unusual(pl.col("is_slight")))
    return rows.select(unedited=is_unedited.fill_null(False)).to_series()


def _is_significant_count(
    count: pl.Series, trials: pl.Series, probability: pl.Series, test_count: pl.Series | int = 1
) -> pl.Series:
    """Return whether P(Binomial(trials, probability) >= count) is significant after Bonferroni correction."""
    p_value = bdtrc(
        count.to_numpy() - 1.0, trials.to_numpy().astype(np.int64), probability.to_numpy().clip(0.01, 1)
    )
    return pl.Series(p_value * np.asarray(test_count) < MAX_FALSE_POSITIVE_RATE)


def _flag_mt_copiers(rows: pl.DataFrame, translators: pl.DataFrame) -> pl.DataFrame:
    edited = rows.filter(pl.col("f3").is_not_null(), pl.col("fault").is_null())
    counts = edited.group_by("translator").agg(
        seen=pl.len(), same=(pl.col("f4") == 0).sum(), slight=IS_MINOR_EDIT.sum()
    )
    translators = translators.join(counts, on="translator")
    compared_counts, baseline_rate = (
        translators["compared"].fill_null(0),
        translators["usual_kept"].fill_null(1),
    )
    kept_count = (translators["kept"].fill_null(0) * compared_counts).round()
    has_low_edit_rate = (pl.col("changed") <= _MAX_RELATIVE_CHANGE * pl.col("usual_changed")) & (
        pl.col("z") < ndtri(MAX_FALSE_POSITIVE_RATE)
    )
    has_high_kept_rate = (
        pl.col("kept") >= (_MIN_EXCESS_KEPT_RATE + 1.5 * baseline_rate).clip(0, _HIGH_KEPT_RATE)
    ) & _is_significant_count(kept_count, compared_counts, baseline_rate)
    min_segments = (
        pl.when(pl.col("baseline").is_null()).then(MIN_JUDGED_SEGMENTS).otherwise(_MIN_UNCHANGED_SEGMENTS)
    )
    is_mostly_unchanged = (pl.col("same") >= _MIN_UNCHANGED_RATE * pl.col("seen")) & (
        pl.col("seen") >= min_segments
    )
    # Without a baseline, the only available signal is a high rate of minor edits.
    has_high_minor_edit_rate = (
        pl.col("baseline").is_null()
        & (pl.col("slight") >= _HIGH_KEPT_RATE * pl.col("seen"))
        & (pl.col("seen") >= min_segments)
    )

    def format_reason(translator: dict[str, Any]) -> str:
        summary = (
            f"{translator['slight']:,} of {translator['seen']:,} translations are the machine output, "
            "or nearly."
        )
        if translator["baseline"] is None:
            return summary
        return (
            f"Changed {translator['changed']:.0%} of the machine's words, where the {translator['baseline']} "
            f"changed {translator['usual_changed']:.0%}. {summary}"
        )

    flagged = translators.filter(
        has_low_edit_rate | has_high_kept_rate | is_mostly_unchanged | has_high_minor_edit_rate
    )
    examples = edited.join(flagged, on="translator", how="semi").sort("f4_share", -pl.col("words"), "row")
    return build_flag_rows(
        FLAG_CLOSE_TO_MT,
        flagged,
        format_reason,
        examples.with_columns(other_name=pl.lit("Machine"), other="mt"),
    )


def _flag_duplicates(rows: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    is_original = (
        pl.col("fault").is_null() & ~IS_MINOR_EDIT.fill_null(False) & (pl.col("words") >= _MIN_WORDS)
    )
    texts = rows.filter(is_original).unique(["segment", "translator"], keep="last", maintain_order=True)
    pairs = PairwiseScores(
        texts,
        texts["key"].to_list(),
        Indel.normalized_similarity,
        "Looking for copies",
        _NEAR_DUPLICATE_SIMILARITY,
    )
    translator_pairs = pl.concat(
        _find_matching_translator_pairs(pairs, threshold) for threshold in (1.0, _NEAR_DUPLICATE_SIMILARITY)
    )
    names = texts["translator"].unique().sort()
    translator_pairs = translator_pairs.with_columns(
        translator=names.gather(translator_pairs["translator_index"]),
        partner=names.gather(translator_pairs["partner"]),
    )
    closest = (
        translator_pairs.sort(-pl.col("same") / pl.col("shared"), -pl.col("same"), "partner")
        .group_by("translator")
        .agg(pl.col("pair_id", "partner", "same", "shared").first(), more=pl.col("partner").n_unique() - 1)
    )
    examples = _collect_duplicate_examples(texts, pairs, closest["pair_id"])

    def format_reason(translator: dict[str, Any]) -> str:
        suffix = f" So it is with {translator['more']:,} more." if translator["more"] else ""
        return (
            f"The same words as {translator['partner']}, or nearly, in {translator['same']:,} of the "
            f"{translator['shared']:,} longer sentences that both translated.{suffix} "
            "They may use one engine."
        )

    return build_flag_rows(FLAG_DUPLICATE, closest, format_reason, examples), translator_pairs


def _collect_duplicate_examples(
    texts: pl.DataFrame, pairs: PairwiseScores, pair_ids: pl.Series
) -> pl.DataFrame:
    """Return the matching texts of the translator pairs `pair_ids`, the most similar and longest first."""
    matches = pl.concat(
        pl.DataFrame({**batch._asdict(), "pair_id": pairs.get_translator_pair_ids(batch)}).filter(
            pl.col("score") > 0, pl.col("pair_id").is_in(pair_ids.implode())
        )
        for batch in pairs
    )
    others = texts.select(other_name="translator", other="text")[matches["second"]]
    examples = texts[matches["first"]].hstack(others).with_columns(matches["score"])
    return examples.sort(-pl.col("score"), -pl.col("words"), "row")


def _find_matching_translator_pairs(pairs: PairwiseScores, min_similarity: float) -> pl.DataFrame:
    """Return the translator pairs whose match rate is significantly above chance.

    The test is one-sided binomial, with a Bonferroni correction for the translator's number of partners. The
    chance rate is the larger of the translator's match rate with third translators and that of all other
    pairs.
    """

    def is_same(batch: PairBatch) -> NDArray[np.bool_]:
        return batch.score >= min_similarity

    def get_unit_weights(batch: PairBatch) -> Floats:
        return np.ones_like(batch.score)

    match_counts, pair_counts = pairs.sum_by_row(is_same), pairs.sum_by_row(get_unit_weights)
    candidates = pairs.sum_by_translator_pair(is_same, same=get_unit_weights).filter(
        pl.col("same") >= _MIN_MATCHES
    )
    is_suspect = np.isin(pairs.translator_indices, candidates["translator_index"].to_numpy())
    translator_pairs = pairs.sum_by_translator_pair(
        lambda batch: is_suspect[batch.first],
        same=is_same,
        shared=get_unit_weights,
        thirds=lambda batch: pair_counts[batch.first] - 1,
        third_same=lambda batch: match_counts[batch.first] - is_same(batch),
    )
    same, shared = pl.col("same"), pl.col("shared")
    translator_pairs = translator_pairs.with_columns(
        pl.col("same", "shared").cast(pl.Int64),
        partners=pl.len().over("translator_index"),
        chance=pl.max_horizontal(
            pl.col("third_same") / pl.col("thirds").clip(1),
            (match_counts.sum() - 2 * same) / (pair_counts.sum() - 2 * shared).clip(1),
        ),
    ).filter(
        same >= _MIN_MATCHES,
        same / shared - pl.col("chance") >= _MIN_EXCESS_MATCH_RATE * (1 - pl.col("chance")),
    )
    return translator_pairs.filter(
        _is_significant_count(*translator_pairs["same", "shared", "chance", "partners"])
    )
