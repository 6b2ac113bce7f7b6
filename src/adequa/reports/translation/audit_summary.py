"""Summarizes a translator audit as text and tables, for reports, command output and the dashboard."""

import polars as pl

from adequa.formats.translations.review_sheets import KEEP, REVIEW
from adequa.reports.formatting import MISSING, format_count, format_decimal, format_p_value
from adequa.reports.tables import Table, format_table
from adequa.text.audit import FLAG_INSUFFICIENT_DATA, FLAGS, Audit
from adequa.text.audit.flags import FLAG_OUTLIER
from adequa.text.consensus.candidates import COPIED_SOURCE, EMPTY, WRONG_LANGUAGE

_MIN_REPEAT_COUNT = 3  # segments with the same text from one translator
_DISSIMILAR_RATIO, _UNRELATED_RATIO = 0.5, 0.3  # of median similarity; poor translations exceed 0.3
_MAX_REPEAT_SHARE = 0.1  # of a translator's translations


def summarize_audit(result: Audit) -> list[str]:
    """Return sentences that state how many translators need review, then the flags and participation."""
    translators = result.translators
    flagged = int(translators["review"].sum())
    review_phrase = {0: "nobody needs", 1: "1 person needs"}.get(flagged, f"{flagged:,} people need")
    sentences = [
        f"{format_count(translators.height, 'translator')} wrote "
        f"{format_count(result.translations.height, 'translation')}; "
        f"{review_phrase} review."
    ]
    counts = dict(result.flags["flag"].value_counts().rows())
    if flagged:
        flag_counts = (
            f"{flag} ({counts[flag]:,})"
            for flag in FLAGS
            if flag in counts and flag != FLAG_INSUFFICIENT_DATA
        )
        sentences.append(f"Flags: {', '.join(flag_counts)}. A flag requests a review, and excludes nobody.")
    if FLAG_INSUFFICIENT_DATA in counts:
        sentences.append(
            f"There is not enough to judge {format_count(counts[FLAG_INSUFFICIENT_DATA], 'translator')}."
        )
    if result.participation.height:
        percent, share = result.participation.sort((pl.col("percent") - 10).abs()).row(0)
        if round(100 * share) > percent:
            sentences.append(f"The most active {percent}% did {share:.0%} of the work.")
    return sentences


def build_decision_sheet(result: Audit) -> pl.DataFrame:
    """Return the sheet on which a requester decides to keep, pay or drop each translator.

    It has one row per translator, and the columns that inform the decision come first.
    """
    reasons = result.flags.group_by("translator").agg(reasons=pl.col("reason").str.join(" "))
    leading_columns = (
        "translator",
        "decision",
        "quality",
        "translations",
        "usable",
        "words",
        "flags",
        "reasons",
    )
    return (
        _add_usable_counts(result)
        .join(reasons, on="translator", how="left", maintain_order="left")
        .with_columns(
            pl.col("flags").list.join("; "),
            decision=pl.when("review").then(pl.lit(REVIEW)).otherwise(pl.lit(KEEP)),
        )
        .select(*leading_columns, pl.exclude(leading_columns))
    )


def _add_usable_counts(result: Audit) -> pl.DataFrame:
    """Return the translators table with the counts of valid translations (`usable`) and of their `words`.

    A translator's work counts once per segment.
    """
    is_faulty = pl.any_horizontal(
        pl.col("flags").list.contains(fault) for fault in (EMPTY, COPIED_SOURCE, WRONG_LANGUAGE)
    )
    valid = result.translations.filter(~is_faulty, ~pl.col("unedited")).unique(
        ["segment", "translator"], keep="last"
    )
    valid = valid.filter(~_is_filler(result))
    counts = valid.group_by("translator").agg(usable=pl.len().cast(pl.Int64), words=pl.col("words").sum())
    translators = result.translators.join(counts, on="translator", how="left", maintain_order="left")
    return translators.with_columns(pl.col("usable", "words").fill_null(0))


def _is_filler(result: Audit) -> pl.Expr:
    """Return an expression that matches filler translations.

    Filler is one text repeated for many segments, or a text that is unrelated to its segment.
    """
    similarity = pl.max_horizontal("agreement", "reference")
    normalized_text = pl.col("text").str.to_lowercase().str.replace_all(r"\W+", "")
    repeat_count = pl.len().over("translator", normalized_text)
    # A repeated text such as "Thank you" can be correct, in which case it resembles the other translations.
    median_similarity = similarity.filter(repeat_count < _MIN_REPEAT_COUNT).median()
    is_dissimilar = (
        similarity < _DISSIMILAR_RATIO * similarity.max().over("segment").clip(lower_bound=median_similarity)
    ).fill_null(repeat_count > _MAX_REPEAT_SHARE * pl.len().over("translator"))
    outliers = result.flags.filter(flag=FLAG_OUTLIER)["translator"]
    is_unrelated = pl.col("translator").is_in(outliers.implode()) & (
        similarity < _UNRELATED_RATIO * median_similarity
    ).fill_null(False)
    return ((repeat_count >= _MIN_REPEAT_COUNT) & is_dissimilar) | is_unrelated


def build_translators_table(result: Audit, max_rows: int) -> Table:
    """Return the translators, best first. Beyond `max_rows`, those that need review take priority."""
    translators = _add_usable_counts(result).with_row_index()
    is_shown = (~pl.col("review")).rank("ordinal") <= max_rows
    frame = translators.sort(~is_shown, "index").select(
        Translator="translator",
        Quality="quality",
        Translations="translations",
        Usable=pl.when((pl.col("usable") < pl.col("translations")).any()).then("usable"),
        Rank=pl.when(pl.col("rank").is_not_null()).then(pl.struct("rank", "depth")),
        Changed="f4_share",
        Seconds="seconds",
        Pasted="pasted",
        Flags=pl.col("flags").list.join(", "),
    )
    formats = {
        "Quality": _format_one_decimal,
        "Rank": lambda mean: (
            f"{_format_one_decimal(mean['rank'])} of {_format_one_decimal(mean['depth'])}"
            if mean
            else MISSING
        ),
        "Changed": _format_percent,
        "Seconds": _format_one_decimal,
        "Pasted": _format_percent,
    }
    return format_table(_drop_empty_columns(frame), max_rows, formats, order="flagged or best")


def build_equivalence_table(result: Audit, max_rows: int) -> Table:
    """Return a table of each translator's distances from the machine translation (F1 to F4).

    It includes the equivalence test, and the closest translators come first. It is empty without machine
    translations.
    """
    outcome = (
        pl.when("equivalent")
        .then(pl.lit("no difference found"))
        .when(pl.col("effect") < 0)
        .then(pl.lit("closer"))
        .when(pl.col("effect") > 0)
        .then(pl.lit("further"))
    )
    translators = result.translators.drop_nulls("f3").sort(
        "effect", "f3", nulls_last=True, maintain_order=True
    )
    frame = translators.select(
        pl.col("translator").alias("Translator"),
        outcome.alias("Outcome"),
        pl.col("effect").alias("Effect"),
        pl.col("p_adjusted").alias("Corrected p"),
        pl.col("f1", "f2", "f3", "f4").name.to_uppercase(),
        Against="baseline",
    )
    return format_table(
        _drop_empty_columns(frame),
        max_rows,
        {"Corrected p": format_p_value, "F4": _format_one_decimal},
        order="closest",
    )


def build_flags_table(result: Audit, max_rows: int) -> Table:
    """Return the flags that require review, with their reasons, lowest quality first."""
    flags = result.flags.filter(pl.col("flag") != FLAG_INSUFFICIENT_DATA)
    return format_table(flags.select(Translator="translator", Flag="flag", Reason="reason"), max_rows)


def _drop_empty_columns(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.select(name for name in frame.columns if frame[name].count() or frame.is_empty())


def _format_one_decimal(value: float | None) -> str:
    return format_decimal(value, 1)


def _format_percent(share: float | None) -> str:
    return MISSING if share is None else f"{share:.0%}"
