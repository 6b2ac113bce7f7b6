"""The audit of a table of translations."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from adequa.errors import InputError
from adequa.progress import report_progress
from adequa.text.audit.copy_detection import find_copying, find_unedited_mt_rows
from adequa.text.audit.equivalence import SIGNIFICANCE_LEVEL, run_equivalence_tests
from adequa.text.audit.flags import (
    FLAG_CLOSE_TO_MT,
    FLAG_INSUFFICIENT_DATA,
    collect_translator_flags,
    compute_translation_flags,
)
from adequa.text.audit.measures import get_function_words, measure_translations
from adequa.text.audit.quality import add_similarity_columns, compute_quality_scores
from adequa.text.consensus.candidates import collect_language_warnings
from adequa.text.languages import UNKNOWN, get_language_name
from adequa.version import __version__

TOP_PERCENTS = (1, 5, 10, 25, 50)

_MEASURE_COLUMNS = ("f1", "f2", "f3", "f4", "f4_share", "divergence", "rank")
_TEST_COLUMNS = ("baseline", "compared", "effect", "p", "p_adjusted")


@dataclass(frozen=True)
class Audit:
    """The result of an audit. docs/audit.md describes the columns.

    `translators` has one row per translator, best first: translator, `quality` (0 to 100; null without any
    evidence), `flags` (a list of FLAGS), `review` (whether there is a flag other than "not enough to judge"),
    the mean measures and the equivalence test. `translations` has the input rows in order, with their
    measures. `flags` has one row per translator and flag: translator, flag, `reason` and `examples`.
    `participation` gives the `share` of the translations written by the most active `percent` of the
    translators.
    """

    translators: pl.DataFrame
    translations: pl.DataFrame
    flags: pl.DataFrame
    participation: pl.DataFrame
    source_language: str
    target_language: str
    warnings: tuple[str, ...]
    signature: str


def audit_translations(
    translations: pl.DataFrame,
    source_language: str = UNKNOWN,
    target_language: str = UNKNOWN,
    references: pl.DataFrame | None = None,
) -> Audit:
    """Return the audit of rows with `segment`, `translator` and `text`. The languages are BCP 47 tags.

    Optional columns are `source`, `mt`, `seconds` and `pasted` (the fraction of the text, 0 to 1).
    `references` has `segment` and `text` for any of the segments. An empty frame gives an empty audit. Raises
    InputError if no reference matches a translation, and LimitError if the input is too large.
    """
    optional_columns = {
        name: translations.get_column(name, default=pl.repeat(None, translations.height, eager=True))
        for name in ("seconds", "pasted")
    }
    rows = measure_translations(translations, target_language, source_language).with_columns(
        column.cast(pl.Float64).fill_nan(None).alias(name) for name, column in optional_columns.items()
    )
    reference_rows = None if references is None else _measure_references(references, rows)
    statistics = (
        rows.select("translator")
        .unique()
        .join(run_equivalence_tests(rows, reference_rows), on="translator", how="left")
    )
    copying_flags, origins = find_copying(rows, statistics)
    rows = add_similarity_columns(
        rows.with_columns(origins, find_unedited_mt_rows(rows, copying_flags)), reference_rows
    )
    report_progress("Scoring translators")
    statistics = statistics.join(_summarize_by_translator(rows), on="translator").join(
        compute_quality_scores(rows), on="translator"
    )
    flags = collect_translator_flags(rows, statistics, copying_flags)
    translators = _build_translator_table(statistics, flags)
    settings = {
        "adequa": __version__,
        "audit": f"{source_language}-{target_language}",
        "mt": "yes" if rows["f3"].count() else "no",
        "overlap": "yes" if rows["agreement"].count() else "no",
        "references": 0 if reference_rows is None else reference_rows["segment"].n_unique(),
    }
    output_columns = (
        "segment",
        "translator",
        "text",
        "words",
        *_MEASURE_COLUMNS,
        "depth",
        "agreement",
        "reference",
    )
    return Audit(
        translators=translators,
        translations=rows.select(
            *output_columns, "seconds", "pasted", "unedited", compute_translation_flags(rows)
        ),
        flags=translators.select("translator")
        .reverse()
        .join(flags, on="translator", maintain_order="left_right"),
        participation=_compute_participation(translators["translations"]),
        source_language=source_language,
        target_language=target_language,
        warnings=tuple(_collect_warnings(rows, target_language)),
        signature="|".join(f"{name}:{value}" for name, value in settings.items()),
    )


def _measure_references(references: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
    mt_by_segment = rows.group_by("segment").agg(pl.col("mt").drop_nulls().first())
    matched = references.select(pl.col("segment", "text").cast(pl.String))
    matched = matched.join(mt_by_segment, on="segment", maintain_order="left")
    if matched.is_empty() and references.height and rows.height:
        raise InputError(
            f"None of the references match a translation (segment '{references['segment'][0]}'). "
            "Use the same ids in both files."
        )
    # Each reference gets a distinct translator id, so that deduplication keeps all of them.
    matched = matched.with_columns(translator=pl.int_range(pl.len()).cast(pl.String))
    return measure_translations(matched, UNKNOWN).filter(pl.col("fault").is_null())


def _summarize_by_translator(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.group_by("translator").agg(
        pl.col(*_MEASURE_COLUMNS, "agreement", "reference", "pasted").mean(),
        pl.col("seconds").median(),
        pl.col("depth").filter(pl.col("depth") > 1).mean(),
        translations=pl.len().cast(pl.Int64),
    )


def _build_translator_table(statistics: pl.DataFrame, flags: pl.DataFrame) -> pl.DataFrame:
    flags_by_translator = flags.group_by("translator").agg(
        flags="flag", review=(pl.col("flag") != FLAG_INSUFFICIENT_DATA).any()
    )
    # All translations resemble the MT output, so agreement alone would rank its copiers highest.
    is_mt_copier = (
        pl.col("flags").list.contains(FLAG_CLOSE_TO_MT).fill_null(False) & pl.col("reference").is_null()
    )
    quality = pl.col("quality")
    median_quality = quality.filter(~is_mt_copier).median().fill_null(100)
    return (
        statistics.join(flags_by_translator, on="translator", how="left")
        .select(
            "translator",
            pl.when(is_mt_copier).then(quality.clip(upper_bound=median_quality)).otherwise(quality).round(6),
            pl.col("flags").fill_null([]),
            pl.col("review").fill_null(False),
            "translations",
            (pl.col("translations") / pl.col("translations").sum()).alias("share"),
            "judged",
            *_MEASURE_COLUMNS,
            "depth",
            "agreement",
            "reference",
            *_TEST_COLUMNS,
            (pl.col("p_adjusted") >= SIGNIFICANCE_LEVEL).alias("equivalent"),
            "seconds",
            "pasted",
        )
        .sort(-pl.col("quality"), "translator", nulls_last=True)
    )


def _compute_participation(counts: pl.Series) -> pl.DataFrame:
    """Return the interpolated share of translations for each of TOP_PERCENTS that covers a translator."""
    cumulative_counts = np.r_[0, counts.sort(descending=True).cum_sum().to_numpy()]
    percents = np.array([percent for percent in TOP_PERCENTS if percent * len(counts) >= 100], np.int64)
    shares = np.interp(
        percents * len(counts) / 100, np.arange(len(cumulative_counts)), cumulative_counts
    ) / max(cumulative_counts[-1], 1)
    return pl.DataFrame({"percent": percents, "share": shares})


def _collect_warnings(rows: pl.DataFrame, language: str) -> list[str]:
    if rows.is_empty():
        return []
    name, has_mt = get_language_name(language), rows["f3"].count() > 0
    has_cohorts = rows["agreement"].count() + rows["reference"].count() > 0
    conditions = {
        "No sentence has a second translator, machine output or a reference, so quality cannot be judged.": (
            not has_mt and not has_cohorts
        ),
        "Quality rests on the machine output alone, which is weak evidence. Let translators overlap.": (
            has_mt and not has_cohorts
        ),
        "No language was given, so F2 is missing and no text was checked for the wrong language.": not name,
        f"There is no list of function words for {name}, so F2 is missing.": (
            name and has_mt and not get_function_words(language)
        ),
    }
    return [warning for warning, applies in conditions.items() if applies] + collect_language_warnings(
        rows, language
    )
