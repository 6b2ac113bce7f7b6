"""Writers of Appraise's scores, Google's MQM TSV and the .seg.score format of mt-metrics-eval."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import langcodes
import polars as pl

from adequa.errors import InputError, Message, Setting
from adequa.formats.external.spans import build_appraise_spans, serialize_spans
from adequa.formats.ratings.item_ids import number_distinct_rows
from adequa.formats.tables.columns import format_truncated_list
from adequa.formats.tables.formula_guard import guard_formulas
from adequa.stats.ratings import SCORED_TYPES, Ratings
from adequa.text.languages import UNKNOWN, parse_pair

# Maps each format to the file name suffix that selects it.
FORMAT_SUFFIXES = {"appraise": ".appraise.csv", "mqm": ".mqm.tsv", "seg-score": ".seg.score"}

_KNOWN_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xls", ".ods", ".json", ".jsonl", ".html", ".parquet", ".score")
_MAX_TEST_SET_SIZE = 100_000  # a larger number is an id, and no line of a test set
_APPRAISE_TYPES = {"SYSTEM": "TGT", "REPEAT": "CHK", "REF": "REF", "BAD_REF": "BAD"}
_MQM_HEADER = "system doc doc_id seg_id rater source target category severity comment"
_OPTIONAL_ITEM_COLUMNS, _OPTIONAL_ROW_COLUMNS = ("source", "translation", "pair"), ("spans", "comment")


@dataclass(frozen=True)
class ExportedFile:
    """A file's content, and warnings about data that its format cannot represent."""

    content: bytes
    warnings: tuple[str, ...] = ()


def resolve_export_format(file_name: str, requested: str | None) -> str | None:
    """Return the `requested` format, else the one that the suffix selects, or None for adequa's own table.

    Raises InputError if `requested` is unknown or conflicts with the suffix.
    """
    if requested is None:
        return next(
            (name for name, suffix in FORMAT_SUFFIXES.items() if file_name.lower().endswith(suffix)), None
        )
    if (name := requested.lower().strip(".").replace(".", "-").replace("_", "-")) not in FORMAT_SUFFIXES:
        raise InputError(f"There is no format {requested!r}. Choose from: {', '.join(FORMAT_SUFFIXES)}.")
    suffix = "." + file_name.lower().rpartition(".")[2]
    if suffix in _KNOWN_SUFFIXES and not FORMAT_SUFFIXES[name].endswith(suffix):
        raise InputError(
            f"The format {name} is not a {suffix} file. End the name with {FORMAT_SUFFIXES[name]}."
        )
    return name


def serialize_in_layout(
    ratings: Ratings, format: str, criterion: str | None = None, pair: str | None = None
) -> ExportedFile:
    """Serialize one criterion of `ratings` in `format`. `pair` is the default language pair.

    Raises InputError if the format cannot represent the ratings.
    """
    warnings: list[str] = []
    name = _select_criterion(ratings, criterion, format)
    items = ratings.items.select(
        "output",
        pl.col("system").fill_null("system"),
        "document",
        *(text for text in _OPTIONAL_ITEM_COLUMNS if text in ratings.items.columns),
        segment=pl.coalesce("segment", "item"),
    )
    items = items.with_columns(
        **{
            text: pl.lit(pair if text == "pair" else None, pl.String)
            for text in _OPTIONAL_ITEM_COLUMNS
            if text not in items
        }
    )
    if format != "appraise" and len(pairs := items["pair"].unique(maintain_order=True)) > 1:
        raise InputError(
            Message(
                "This format holds one language pair. Choose ",
                Setting("pair", preposition="with"),
                f": {format_truncated_list(pairs)}.",
            )
        )
    items = items.with_columns(number=_assign_segment_numbers(items, warnings))
    rows = ratings.rows.filter(criterion=name)
    if excluded := rows["excluded"].sum():
        warnings.append(f"Excluded ratings ({excluded:,}) are not written.")
    rows = rows.filter(~pl.col("excluded"))
    rows = rows.drop(column for column in items.columns if column != "output" and column in rows)
    rows = rows.with_columns(
        **{text: pl.lit(None, pl.String) for text in _OPTIONAL_ROW_COLUMNS if text not in rows}
    )
    if rows.is_empty():
        raise InputError("There are no ratings to write yet.")
    if format != "seg-score" and name == "mqm" and rows["spans"].str.contains('"weight":').any():
        warnings.append("The study's own weights are not written, so the standard ones will score this file.")
    rows = rows.join(items, on="output", maintain_order="left_right")
    return ExportedFile(_WRITERS[format](rows, items, warnings).encode(), tuple(warnings))


def _select_criterion(ratings: Ratings, requested: str | None, format: str) -> str:
    names = list(ratings.scales)
    if requested is None and format == "mqm" and "mqm" in names:
        return "mqm"
    matching_names = [name for name in names if requested is None or name.casefold() == requested.casefold()]
    if len(matching_names) != 1:
        raise InputError(
            Message(
                "This format holds one criterion. Choose ",
                Setting("criterion", preposition="with"),
                f": {format_truncated_list(names)}.",
            )
        )
    if matching_names == ["rank"]:
        raise InputError(
            "Ranks compare only within a screen, which this format cannot say. Write a .csv file."
        )
    return matching_names[0]


def _assign_segment_numbers(items: pl.DataFrame, warnings: list[str]) -> pl.Series:
    """Return the integer segment ids that all three formats require, renumbering non-numeric ids."""
    parsed_ids = items["segment"].cast(pl.Int64, strict=False)
    if (parsed_ids.cast(pl.String) == items["segment"]).fill_null(False).all() and (parsed_ids >= 0).all():
        return parsed_ids
    warnings.append(
        "Segments are numbered from 1 in the order of the items, since their ids are not numbers."
    )
    return number_distinct_rows(items.select("segment")).cast(pl.Int64)


def _parse_spans(text: str | None) -> list[dict[str, Any]]:
    try:
        spans = [dict(span) for span in json.loads(text or "[]")]
        for span in spans:
            if span.get("start") is not None:
                span["start"], span["end"] = int(span["start"]), int(span["end"])
    except (ValueError, TypeError, KeyError, RecursionError):
        raise InputError(f"{(text or '')[:60]!r} under 'spans' is not a JSON list of error spans.") from None
    return spans


def _escape_formulas(rows: pl.DataFrame, warnings: list[str]) -> pl.DataFrame:
    guarded = guard_formulas(rows)
    if not guarded.equals(rows):
        warnings.append("Text that a spreadsheet would take for a formula has an apostrophe in front.")
    return guarded


def _serialize_appraise(rows: pl.DataFrame, items: pl.DataFrame, warnings: list[str]) -> str:
    has_spans, is_mqm = rows["spans"].count() > 0, rows["criterion"][0] == "mqm"
    score = pl.lit(0) if is_mqm and has_spans else pl.col("score")
    if rows.select((~score.is_between(0, 100)).any()).item():
        raise InputError("Appraise's scores run from 0 to 100, and these do not. Write a .csv file.")
    languages = {pair: _get_alpha3_codes(pair) for pair in items["pair"].unique()}
    # Appraise keeps one submission of an item, so a further one is written as its repeat.
    is_repeat = (pl.col("type") == "SYSTEM") & ~pl.struct(
        "rater", "system", "number", "type"
    ).is_first_distinct()
    columns: list[pl.Expr | pl.Series] = [
        pl.col("rater", "system", "number"),
        pl.when(is_repeat)
        .then(pl.lit("CHK"))
        .otherwise(pl.col("type").replace(_APPRAISE_TYPES))
        .alias("type"),
        *(pl.Series(f"language {n}", [languages[pair][n] for pair in rows["pair"]]) for n in (0, 1)),
        score.cast(pl.String).str.strip_suffix(".0").alias("score"),
    ]
    if has_spans or rows["document"].count():
        columns += [pl.col("document"), pl.lit("False").alias("is_whole")]
    if has_spans:
        marked = rows.select("spans", "translation").iter_rows()
        columns.append(
            pl.Series(
                "spans",
                [serialize_spans(build_appraise_spans(_parse_spans(spans), text)) for spans, text in marked],
            )
        )
    return _escape_formulas(rows.select(*columns, *_build_time_columns(rows)), warnings).write_csv(
        include_header=False, float_precision=3
    )


def _get_alpha3_codes(pair: str | None) -> list[str]:
    try:
        sides = parse_pair(pair) if pair else (UNKNOWN, UNKNOWN)
        return [langcodes.get(side).to_alpha3() if side != UNKNOWN else "und" for side in sides]
    except (InputError, LookupError):
        return ["und", "und"]


def _build_time_columns(rows: pl.DataFrame) -> list[pl.Expr]:
    """Return `start` and `end` in epoch seconds. Without timestamps, only their difference is meaningful."""

    def parse_numeric_column(name: str) -> pl.Expr:
        if name not in rows.columns:
            return pl.lit(None, pl.Float64)
        column = rows[name]
        if column.dtype == pl.String and column.str.contains(":", literal=True).any():
            column = column.str.to_datetime(time_zone="UTC", strict=False)
        return pl.lit(column.dt.epoch("ms") / 1000 if column.dtype.is_temporal() else column).cast(
            pl.Float64, strict=False
        )

    times = rows.select(
        "rater",
        "row",
        milliseconds=(parse_numeric_column("seconds").fill_nan(0).fill_null(0).clip(0) * 1000).round(),
        submitted=(pl.coalesce(parse_numeric_column("end"), parse_numeric_column("time")) * 1000).round(),
    )
    # Appraise does not count overlaps, so ratings that were submitted together are laid end to end before
    # that time. Systems that share one rating share its interval.
    ratings = times.unique("row", maintain_order=True).sort("submitted", maintain_order=True)
    ratings = ratings.with_columns(worked=pl.col("milliseconds").cum_sum().over("rater"))
    offset = (pl.col("submitted") - pl.col("worked")).cum_min(reverse=True).over("rater").fill_null(0)
    ends = ratings.select("row", end=pl.col("worked") + offset)
    end = times.join(ends, on="row", how="left", maintain_order="left")["end"]
    start = parse_numeric_column("start")
    return [
        pl.coalesce(start, (end - times["milliseconds"]) / 1000).alias("start"),
        pl.coalesce(pl.when(start.is_not_null()).then(parse_numeric_column("end")), end / 1000).alias("end"),
    ]


def _serialize_mqm(rows: pl.DataFrame, items: pl.DataFrame, warnings: list[str]) -> str:
    if not rows["spans"].count():
        raise InputError("An MQM file lists error spans, and these ratings have none. Choose another format.")
    scored_rows = rows.filter(pl.col("type").is_in(SCORED_TYPES), pl.col("spans").is_not_null())
    scored_rows = scored_rows.unique(["system", "number", "rater"], keep="last", maintain_order=True)
    if scored_rows.height < rows.height:
        warnings.append(
            f"Controls and repeated ratings ({rows.height - scored_rows.height:,}) are not written."
        )
    if rows["criterion"][0] != "mqm":
        warnings.append("The scores are not written, since an MQM file holds only the errors.")
    if not scored_rows["translation"].count():
        warnings.append("The errors have no offsets, since the ratings come without their texts.")
    document_indexes = items.unique("number").select(
        "number", document_index=pl.col("number").rank("dense").over("document")
    )
    # Replacements preserve the length, so that span offsets stay valid.
    text_columns = pl.col("system", "document", "rater", "source", "translation", "comment").fill_null("")
    scored_rows = scored_rows.join(document_indexes, on="number", maintain_order="left").with_columns(
        text_columns.str.replace_all(r"[\t\r\n]", " ").str.replace_all("<(/?v)>", "‹${1}›")
    )
    lines = [line for row in scored_rows.iter_rows(named=True) for line in _build_error_rows(row)]
    table = pl.DataFrame(lines, dict.fromkeys(_MQM_HEADER.split(), pl.String), orient="row")
    return _escape_formulas(table, warnings).write_csv(separator="\t", quote_style="never")


def _build_error_rows(row: dict[str, Any]) -> Iterator[list[str]]:
    key_cells = [row["system"], row["document"], str(row["document_index"]), str(row["number"]), row["rater"]]
    for number, span in enumerate(
        _parse_spans(row["spans"]) or [{"category": "No-error", "severity": "no-error"}]
    ):
        texts = {"source": row["source"], "translation": row["translation"]}
        side, start, end = (
            "source" if span.get("side") == "source" else "translation",
            span.get("start"),
            span.get("end"),
        )
        if start is not None and (text := texts[side]):
            texts[side] = f"{text[:start]}<v>{text[start:end]}</v>{text[end:]}"
        kind = (span.get("category") or "Other", str(span.get("severity") or "neutral").capitalize())
        comment = "" if number else row["comment"]
        yield [*key_cells, *texts.values(), *(" ".join(str(each).split()) for each in kind), comment]


def _serialize_segment_scores(rows: pl.DataFrame, items: pl.DataFrame, warnings: list[str]) -> str:
    """Serialize each item's mean score. Segment numbers are test set lines, so gaps are written as None."""
    numbers = sorted(items["number"].unique())
    if numbers[-1] <= _MAX_TEST_SET_SIZE:
        numbers = list(range(min(numbers[0], 1), numbers[-1] + 1))
    scored_rows = rows.filter(pl.col("type").is_in(SCORED_TYPES))
    by_rater = scored_rows.group_by("system", "number", "rater").agg(pl.mean("score"))
    means = by_rater.group_by("system", "number").agg(pl.mean("score").round(6))
    lines = items.select(pl.col("system").unique(maintain_order=True)).join(
        pl.DataFrame({"number": numbers}), how="cross", maintain_order="left_right"
    )
    lines = lines.join(means, on=["system", "number"], how="left", maintain_order="left")
    if items["system"].str.contains(r"\s").any():
        warnings.append("Spaces in the names of systems are written as _.")
    lines = lines.select(pl.col("system").str.replace_all(r"\s", "_"), "score")
    return lines.write_csv(include_header=False, separator="\t", null_value="None", quote_style="never")


_WRITERS: dict[str, Callable[[pl.DataFrame, pl.DataFrame, list[str]], str]] = {
    "appraise": _serialize_appraise,
    "mqm": _serialize_mqm,
    "seg-score": _serialize_segment_scores,
}
