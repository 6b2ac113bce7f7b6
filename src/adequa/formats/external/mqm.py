"""Reader for Google's MQM TSV: one row per error, or one No-error row, with the span between <v> and </v>."""

import json
import math
import re
from dataclasses import replace
from typing import Any

import polars as pl

from adequa.errors import InputError
from adequa.formats.external.converted_table import (
    ConvertedTable,
    add_warning,
    build_converted_table,
    drop_rows,
    index_headers,
)
from adequa.formats.external.input_file import InputFile
from adequa.formats.ratings.item_ids import (
    has_multiple_values,
    qualify_segment_ids,
    read_language_pairs,
    require_values,
)
from adequa.formats.ratings.scales import build_penalty_scale
from adequa.formats.tables.columns import Synonyms, format_truncated_list
from adequa.formats.tables.lenient_reader import PartialTable
from adequa.formats.tables.reader import Table
from adequa.stats.mqm import get_error_weight
from adequa.stats.ratings import METRIC_KEYS

HEADERS = ("category", "severity")

_COLUMNS: Synonyms = {
    "system": ("system_id sys",),
    "document": ("doc",),
    "segment": ("seg_id segment_id global_seg_id", "doc_seg_id"),
    "rater": ("rater_id annotator",),
    "source": (),
    "translation": ("target",),
    "category": (),
    "severity": (),
    "comment": (),
    "metadata": (),
    "pair": ("lp language_pair",),
    "score": (),
}
_TAG = "</?v>"
_NO_ERROR = "(?i)^no[-_ ]?errors?$"
_NEEDS_PARSING = re.compile(r'^[^{]|"(note|metrics)"')
_METRICS_DTYPE = pl.List(pl.Struct({"metric": pl.String, "value": pl.Float64}))
_AUTOMATIC_RATER = "(?i)^automqm"


def read_ratings(file: InputFile) -> ConvertedTable | None:
    return convert_ratings(file.table)


def read_items(file: InputFile) -> ConvertedTable | None:
    return convert_items(file.table)


def convert_ratings(table: Table) -> ConvertedTable | None:
    """Return a rating per system, segment and rater: the negated sum of the error weights.

    As in Marot, a rater named AutoMQM* is a metric, and a row without a rater only carries metadata. Return
    None if `table` lacks the MQM columns.
    """
    if (column_map := _match_columns(table)) is None:
        return None
    partial_table = _drop_attention_checks(table, column_map)
    table = partial_table.table
    errors = _parse_errors(table, column_map)
    if (is_unclosed := errors["is_open"]).any():
        partial_table = add_warning(
            partial_table,
            f"<v> is not closed on {table.format_line_numbers(is_unclosed)}, so the span runs to the end.",
        )
    keys: list[str] = [name for name in ("pair", "system", "segment") if name in errors.columns]
    rows = (
        errors.drop_nulls("rater")
        .group_by(*keys, "rater", maintain_order=True)
        .agg(
            pl.col("line", "document", "source", "translation").first(),
            score=pl.col("weight").sum().round(9).neg().replace(-0.0, 0.0),
            spans="[" + pl.col("span").str.join(",") + "]",
            comment=pl.col("comment").str.join("\n"),
        )
    )
    scores = errors.select(*keys, "metrics").explode("metrics").unnest("metrics").drop_nulls("metric")
    is_automatic = rows["rater"].str.contains(_AUTOMATIC_RATER)
    scores = pl.concat([scores, rows.filter(is_automatic).select(*keys, metric="rater", value="score")])
    rows = rows if is_automatic.all() else rows.filter(~is_automatic)
    metrics = _pivot_metrics(scores.join(rows, on="system", how="semi", maintain_order="left"), keys)
    if is_automatic.all():
        partial_table = add_warning(
            partial_table, "all its raters are automatic (AutoMQM), so these are not human ratings."
        )
    elif metrics is not None:
        names = format_truncated_list(metrics.drop(keys, strict=False).columns)
        partial_table = add_warning(
            partial_table, f"automatic scores ({names}) are read as metrics, and not as ratings."
        )
    rows = rows.with_columns(criterion=pl.lit("mqm"))
    return replace(
        build_converted_table(partial_table, rows, {"mqm": build_penalty_scale(rows["score"])}),
        metrics=metrics,
        is_automatic=is_automatic.all(),
    )


def _pivot_metrics(scores: pl.DataFrame, keys: list[str]) -> pl.DataFrame | None:
    if scores.is_empty():
        return None
    is_reserved = pl.col("metric").is_in(["pair", "metric", *METRIC_KEYS])
    scores = scores.with_columns(
        metric=pl.when(is_reserved).then(pl.col("metric") + "_score").otherwise("metric")
    )
    metrics = scores.pivot("metric", index=keys, values="value", aggregate_function="last")
    return metrics.drop("pair") if "pair" in keys and scores["pair"].n_unique() == 1 else metrics


def convert_items(table: Table) -> ConvertedTable | None:
    """Return the distinct annotated translations without <v> tags, or None for another format."""
    if (column_map := _match_columns(table)) is None or not {"source", "translation"} <= column_map.keys():
        return None
    partial_table = _drop_attention_checks(table, column_map)
    rows = _parse_errors(partial_table.table, column_map)
    key_columns = [name for name in ("pair", "system", "segment") if name in rows.columns]
    rows = rows.unique(key_columns, keep="first", maintain_order=True)
    rows = rows.select(
        *key_columns, "document", "translation", "line", pl.col("source").first().over("segment")
    )
    partial_table = add_warning(
        partial_table, "the study takes the texts, and not the errors that were marked in them."
    )
    return replace(build_converted_table(partial_table, rows), settings={"protocol": "mqm"})


def _drop_attention_checks(table: Table, column_map: dict[str, str]) -> PartialTable:
    """Drop HOTW-test rows, and header lines that concatenated files repeat with other segment id names."""
    is_header = table.frame[column_map["severity"]].eq_missing("severity") & table.frame[
        column_map["rater"]
    ].eq_missing("rater")
    table = table.filter(~is_header)
    is_attention_check = table.get_ids(column_map["severity"]).str.to_lowercase() == "hotw-test"
    return drop_rows(PartialTable(table), is_attention_check, "it tests the rater's attention")


def _match_columns(table: Table) -> dict[str, str] | None:
    if len(table.match_headers(dict.fromkeys(HEADERS, ()))) < len(HEADERS):
        return None
    column_map = table.match_headers(_COLUMNS)
    return (
        column_map
        if {"system", "segment", "rater"} <= column_map.keys() and "score" not in column_map
        else None
    )


def _check_row_lengths(table: Table, column_map: dict[str, str]) -> None:
    """Raise InputError for a row that lacks a cell, so that `severity` is empty or holds the metadata."""
    headers = table.frame.columns
    severity, last_index = pl.col(column_map["severity"]), headers.index(column_map["severity"])
    is_clean = pl.col(column_map["category"]).str.contains(_NO_ERROR).fill_null(False)
    is_shifted = pl.col(headers[max(0, last_index - 2)]).str.contains(_NO_ERROR).fill_null(False)
    ends_early = pl.all_horizontal(pl.col(headers[last_index:]).is_null()) & (~is_clean | is_shifted)
    is_short = pl.col(column_map["rater"]).is_not_null() & (ends_early | severity.str.starts_with("{"))
    table.reject_rows(
        table.frame.select(is_short).to_series(),
        f"the row lacks a cell: the header has {last_index + 1} up to {column_map['severity']!r}, "
        "and the row "
        "ends before that. Add the missing cell, so that each value stands under its header.",
    )


def _read_segments(table: Table, column_map: dict[str, str], rows: pl.DataFrame) -> pl.Series:
    """Return segment ids, from the document and local index (as in Marot) if the global id is unreliable."""
    headers = index_headers(table)
    local_ids = table.get_numeric_ids(headers.get("docsegid", headers.get("docid")))
    ids = rows.select("document", "segment", local=local_ids).with_columns(
        global_key=pl.struct("document", "segment"), local_key=pl.struct("document", "local")
    )
    is_unreliable = ids["segment"].has_nulls() or has_multiple_values(ids, "local", within="global_key")
    if "docsegid" in headers:
        is_unreliable |= has_multiple_values(ids, "segment", within="local_key") or has_multiple_values(
            ids, "document", within="segment"
        )
    if not is_unreliable or local_ids.has_nulls():
        require_values(table, rows["segment"], column_map["segment"])
        return qualify_segment_ids(rows["segment"], rows["document"], rows["system"])
    if not has_multiple_values(ids, "document", within="local"):
        return local_ids
    return ids.select(pl.concat_str("document", "local", separator=":", ignore_nulls=True)).to_series()


def _parse_metadata(cell: str | None) -> tuple[str | None, list[dict[str, Any]]]:
    """Return the rater's note and the segment's metrics. Before May 2022, the cell held only the note."""
    try:
        metadata = json.loads(cell or "{}")
        note, metrics = metadata.get("note"), (metadata.get("segment") or {}).get("metrics") or {}
        return note.encode(errors="replace").decode() if isinstance(note, str) else None, [
            {"metric": name, "value": float(value)}
            for name, value in metrics.items()
            # Marot computes the MQM metrics again from the errors.
            if isinstance(value, int | float)
            and math.isfinite(value)
            and not re.match("(?i)(auto)?mqm", name)
        ]
    except (ValueError, AttributeError, OverflowError, RecursionError):
        return None if (cell or "").startswith("{") else cell, []


def _parse_errors(table: Table, column_map: dict[str, str]) -> pl.DataFrame:
    _check_row_lengths(table, column_map)
    texts = {"source", "translation", "comment"}
    names = [name for name in _COLUMNS if name not in ("score", "pair", "metadata")]
    rows = pl.DataFrame(
        {n: (table.get_texts if n in texts else table.get_numeric_ids)(column_map.get(n)) for n in names}
    )
    rows = rows.with_columns(
        system=table.get_ids(column_map["system"]), document=table.get_ids(column_map.get("document"))
    )
    if (pair := read_language_pairs(table, column_map)) is not None:
        rows = rows.with_columns(pair=pair)
    require_values(table, rows["system"], column_map["system"])
    is_annotation = (
        rows["severity"].is_not_null() | rows["category"].is_not_null() | rows["rater"].is_not_null()
    )
    require_values(table.filter(is_annotation), rows["rater"].filter(is_annotation), column_map["rater"])
    cells = table.frame[column_map["metadata"]] if "metadata" in column_map else table.build_null_column()
    parsed = [_parse_metadata(cell) if cell and _NEEDS_PARSING.search(cell) else (None, []) for cell in cells]
    is_clean = pl.any_horizontal(pl.col("severity", "category").str.contains(_NO_ERROR).fill_null(False))
    is_clean |= pl.col("rater").is_null()
    rows = rows.with_columns(
        segment=_read_segments(table, column_map, rows),
        severity=pl.when(is_clean).then(pl.lit("no-error")).otherwise(pl.col("severity").str.to_lowercase()),
        comment=pl.coalesce("comment", pl.Series([note or None for note, _ in parsed], dtype=pl.String)),
        metrics=pl.Series([metrics for _, metrics in parsed], dtype=_METRICS_DTYPE),
        line=table.lines,
    )
    require_values(table, rows["severity"], column_map["severity"])
    in_source = ~_has_tag(pl.col("translation")) & _has_tag(pl.col("source"))
    tagged_text = pl.when(in_source).then("source").otherwise("translation")
    start = tagged_text.str.extract("(?s)^(.*?)<v>").str.replace_all(_TAG, "").str.len_chars()
    end = tagged_text.str.replace("(?s)^(.*)</v>.*$", "${1}").str.replace_all(_TAG, "").str.len_chars()
    fields = [
        start.alias("start"),
        pl.when(start.is_not_null()).then(end).alias("end"),
        pl.col("severity", "category"),
    ]
    span = (
        pl.when(in_source)
        .then(pl.struct(*fields, side=pl.lit("source")).struct.json_encode())
        .otherwise(pl.struct(fields).struct.json_encode())
    )
    return rows.with_columns(
        pl.col("source", "translation").str.replace_all(_TAG, ""),
        span=pl.when(~is_clean).then(span),
        is_open=_has_tag(tagged_text) & ~tagged_text.str.contains("</v>", literal=True),
    ).join(_compute_weights(table, rows), on=HEADERS, how="left", nulls_equal=True, maintain_order="left")


def _has_tag(text: pl.Expr) -> pl.Expr:
    return text.str.contains("<v>", literal=True).fill_null(False)


def _compute_weights(table: Table, rows: pl.DataFrame) -> pl.DataFrame:
    error_types = rows.select(*HEADERS).with_row_index().unique(HEADERS, keep="first", maintain_order=True)
    weights = []
    for index, category, severity in error_types.rows():
        try:
            weights.append(get_error_weight(severity, category))
        except InputError as error:
            raise InputError(f"{table.format_location(index)}: {error}") from None
    return error_types.drop("index").with_columns(weight=pl.Series(weights, dtype=pl.Float64))
