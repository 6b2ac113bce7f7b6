"""Flags on a translator's work. A flag requests a manual review and never rejects anyone."""

from collections.abc import Callable, Iterator
from typing import Any

import polars as pl
from scipy.special import ndtri

from adequa.text.consensus.candidates import COPIED_SOURCE, EMPTY, WRONG_LANGUAGE

FLAG_CLOSE_TO_MT, FLAG_DUPLICATE = "hugs the machine output", "duplicates another person"
FLAG_PASTED, FLAG_OUTLIER, FLAG_INSUFFICIENT_DATA = "pasted", "far from the cohort", "not enough to judge"
FLAGS = (
    FLAG_CLOSE_TO_MT,
    COPIED_SOURCE,
    WRONG_LANGUAGE,
    EMPTY,
    FLAG_DUPLICATE,
    FLAG_PASTED,
    FLAG_OUTLIER,
    FLAG_INSUFFICIENT_DATA,
)

MIN_JUDGED_SEGMENTS = 5
MAX_EXAMPLES = 3

# `other` is the comparison text, and `other_name` is its author.
EXAMPLE_DTYPE = pl.Struct(dict.fromkeys(("segment", "source", "text", "other_name", "other"), pl.String))

MAX_FALSE_POSITIVE_RATE = 0.01  # for each type of flag
_MIN_FAULT_RATE = 0.1  # fraction of a translator's translations
_MAJORITY_FRACTION = 0.5  # of a text that was pasted, or of the baseline similarity
_MIN_PASTE_RATE = 0.3  # fraction of a translator's translations
_OUTLIER_DEVIATIONS, _OUTLIER_RELATIVE_GAP = 2.5, 0.15

_FlagFrames = Iterator[pl.DataFrame]


def collect_translator_flags(
    rows: pl.DataFrame, translators: pl.DataFrame, copying_flags: pl.DataFrame
) -> pl.DataFrame:
    """Return one row per flag, `copying_flags` included, in the order of FLAGS.

    The columns are `translator`, `flag`, `reason` and `examples`, a list of EXAMPLE_DTYPE.
    """
    frames = [
        copying_flags,
        *_flag_faults(rows),
        *_flag_pasting(rows),
        *_flag_outliers(rows, translators),
        *_flag_insufficient_data(rows, translators),
    ]
    return pl.concat(frames).sort(pl.col("flag").cast(pl.Enum(FLAGS)))


def compute_translation_flags(rows: pl.DataFrame) -> pl.Series:
    """Return the list of flags that apply to each single translation."""
    flag_expressions = [
        pl.when("is_mt").then(pl.lit(FLAG_CLOSE_TO_MT)),
        pl.col("fault"),
        pl.when(_is_pasted()).then(pl.lit(FLAG_PASTED)),
    ]
    return rows.select(flags=pl.concat_list(flag_expressions).list.drop_nulls()).to_series()


def build_flag_rows(
    flag: str,
    translators: pl.DataFrame,
    format_reason: Callable[[dict[str, Any]], str],
    examples: pl.DataFrame,
) -> pl.DataFrame:
    """Return a `flag` row for each of `translators`. `examples` is sorted with the strongest first."""
    missing_columns = {
        name: pl.lit(None, pl.String) for name in ("other_name", "other") if name not in examples
    }
    top_examples = (
        examples.join(translators, on="translator", how="semi", maintain_order="left")
        .with_columns(**missing_columns)
        .group_by("translator")
        .agg(examples=pl.struct(field.name for field in EXAMPLE_DTYPE.fields).head(MAX_EXAMPLES))
    )
    reasons = pl.Series("reason", map(format_reason, translators.iter_rows(named=True)), pl.String)
    return (
        translators.select("translator")
        .with_columns(pl.lit(flag).alias("flag"), reasons)
        .join(top_examples, on="translator", how="left")
        .with_columns(pl.col("examples").fill_null([]))
    )


def _flag_by_rate(
    rows: pl.DataFrame, flag: str, is_hit: pl.Expr, min_rate: float, description: str
) -> pl.DataFrame:
    counts = rows.group_by("translator").agg(hits=is_hit.sum(), of=pl.len())
    return build_flag_rows(
        flag,
        counts.filter(pl.col("hits") / pl.col("of") >= min_rate),
        lambda translator: f"{translator['hits']:,} of {translator['of']:,} translations: {description}.",
        rows.filter(is_hit),
    )


def _flag_faults(rows: pl.DataFrame) -> _FlagFrames:
    descriptions = {
        COPIED_SOURCE: "the source itself",
        WRONG_LANGUAGE: "in another language",
        EMPTY: "no words",
    }
    for fault, description in descriptions.items():
        yield _flag_by_rate(rows, fault, pl.col("fault") == fault, _MIN_FAULT_RATE, description)


def _is_pasted() -> pl.Expr:
    return pl.col("pasted") >= _MAJORITY_FRACTION


def _flag_pasting(rows: pl.DataFrame) -> _FlagFrames:
    yield _flag_by_rate(
        rows.drop_nulls("pasted"), FLAG_PASTED, _is_pasted(), _MIN_PASTE_RATE, "half or more was pasted"
    )


def _flag_outliers(rows: pl.DataFrame, translators: pl.DataFrame) -> _FlagFrames:
    """Yield flags for translators whose similarity is far below the baseline.

    The mean gap must exceed 15% of the baseline, be significant in a one-sided z-test, and either lie 2.5
    robust standard deviations (1.4826 * MAD) below the median gap or exceed half of the baseline.
    """
    # Each translator is tested on the first signal with at least MIN_JUDGED_SEGMENTS values.
    signals = {"agreement": "the other translations", "reference": "the references", "machine": "the machine"}
    for signal, baseline_name in signals.items():
        scored = rows.drop_nulls(signal)
        value, count = pl.col(signal), pl.len().over("segment")
        # With at least two other translations, their mean estimates the segment's difficulty.
        baseline = pl.when(count > 2).then((value.sum().over("segment") - value) / (count - 1))
        scored = scored.with_columns(usual=baseline.otherwise(value.median()))
        gap = value - pl.col("usual")
        gaps = scored.group_by("translator").agg(
            pl.col(signal, "usual").mean(), gap=gap.mean(), error=gap.std() / pl.len().sqrt(), n=pl.len()
        )
        gaps = gaps.filter(pl.col("n") >= MIN_JUDGED_SEGMENTS)
        gap = pl.col("gap")
        robust_sd = 1.4826 * (gap - gap.median()).abs().median()
        outliers = gaps.filter(
            (gap < gap.median() - _OUTLIER_DEVIATIONS * robust_sd)
            | (value < _MAJORITY_FRACTION * pl.col("usual")),
            gap < -_OUTLIER_RELATIVE_GAP * pl.col("usual"),
            gap < ndtri(MAX_FALSE_POSITIVE_RATE) * pl.col("error"),
        )
        flagged = outliers.join(translators, on="translator", how="semi")
        translators = translators.join(gaps, on="translator", how="anti")
        examples = scored.join(flagged, on="translator", how="semi").sort(value - pl.col("usual"), "row")

        def format_reason(
            translator: dict[str, Any], signal: str = signal, baseline_name: str = baseline_name
        ) -> str:
            return (
                f"Shares {translator[signal]:.0%} of the wording with {baseline_name} "
                f"over {translator['n']:,} sentences, where {translator['usual']:.0%} is usual."
            )

        yield build_flag_rows(
            FLAG_OUTLIER, flagged, format_reason, _add_comparison_texts(examples, scored, signal)
        )


def _add_comparison_texts(examples: pl.DataFrame, scored: pl.DataFrame, signal: str) -> pl.DataFrame:
    if signal == "reference":
        return examples
    if signal == "machine":
        return examples.with_columns(other_name=pl.lit("Machine"), other="mt")
    examples = examples.filter(pl.int_range(pl.len()).over("translator") < MAX_EXAMPLES).with_row_index()
    others = scored.select("segment", similarity=signal, other_name="translator", other="text")
    paired = examples.join(others, on="segment").filter(pl.col("other_name") != pl.col("translator"))
    return paired.sort("index", -pl.col("similarity"), "other_name").unique(
        "index", keep="first", maintain_order=True
    )


def _flag_insufficient_data(rows: pl.DataFrame, translators: pl.DataFrame) -> _FlagFrames:
    def format_reason(translator: dict[str, Any]) -> str:
        return (
            f"Sentences that can be compared with something: {translator['judged']}. It takes "
            f"{MIN_JUDGED_SEGMENTS}."
        )

    yield build_flag_rows(
        FLAG_INSUFFICIENT_DATA,
        translators.filter(pl.col("judged") < MIN_JUDGED_SEGMENTS),
        format_reason,
        rows.clear(),
    )
