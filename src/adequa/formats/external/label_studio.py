"""Reader for Label Studio's flat exports (CSV, TSV and JSON-MIN), which have one row per annotation."""

import json
from dataclasses import replace

import polars as pl

from adequa.formats.external.converted_table import ConvertedTable, add_warning, drop_rows, index_headers
from adequa.formats.external.input_file import InputFile
from adequa.formats.tables.columns import ITEM_COLUMNS
from adequa.formats.tables.lenient_reader import PartialTable
from adequa.formats.tables.reader import Table

_BOOKKEEPING_KEYS = ("annotationid", "createdat", "updatedat", "agreement", "history")
# A control's results. Those of Choices and TextArea are exported as plain text.
_RESULTS = r'^\[\s*\{[^\[\]]*"(rating|number|labels|selected|taxonomy)"\s*:'


def read_ratings(file: InputFile) -> ConvertedTable:
    return convert_ratings(PartialTable(file.table))


def read_items(file: InputFile) -> ConvertedTable:
    table, headers = file.table, index_headers(file.table)
    if "id" in headers:
        table = table.filter(table.frame[headers["id"]].is_first_distinct())
    unused = [
        headers[name] for name in (*_BOOKKEEPING_KEYS, "annotator", "leadtime", "id") if name in headers
    ]
    return ConvertedTable(replace(table, frame=table.frame.drop(*unused, *_find_result_headers(table))))


def convert_ratings(annotations: PartialTable) -> ConvertedTable:
    """Return `annotations` with the JSON results of Rating and Number controls replaced by their numeric
    values.

    Criteria and task fields are left to the generic column mapping. Raises InputError if a result does not
    hold exactly one number.
    """
    headers = index_headers(annotations.table)
    is_unannotated = annotations.table.frame[headers["annotationid"]].is_null()
    annotations = drop_rows(annotations, is_unannotated, "the task has no annotation")
    table = annotations.table
    frame = table.frame.drop(headers[name] for name in _BOOKKEEPING_KEYS if name in headers)
    for header in _find_result_headers(table):
        numbers = {cell: _parse_number(cell) for cell in frame[header].drop_nulls().unique()}
        scores = frame[header].replace_strict(numbers, default=None, return_dtype=pl.String)
        if scores.count():
            table.reject_rows(
                scores.is_null() & frame[header].is_not_null() & (frame[header] != "[]"),
                f"{header!r} does not hold exactly one number. Keep one rating for each annotation.",
            )
            frame = frame.with_columns(scores)
        else:
            annotations = add_warning(
                annotations, f"the results under {header!r} are not scores, and are left out."
            )
            frame = frame.drop(header)
    if "seconds" not in frame.columns:
        frame = frame.rename({headers["leadtime"]: "seconds"})
    if "id" in headers:
        # A task is one item. Its own fields are better ids where it has them, since they pair the systems.
        roles = replace(table, frame=frame).match_headers(ITEM_COLUMNS).keys()
        is_identified = roles & {"item", "segment"} or {"source", "system"} <= roles
        frame = frame.drop(headers["id"]) if is_identified else frame.rename({headers["id"]: "item"})
    return ConvertedTable(replace(table, frame=frame), annotations.problems)


def _find_result_headers(table: Table) -> list[str]:
    return [column.name for column in table.frame if column.str.contains(_RESULTS).any()]


def _parse_number(cell: str) -> str | None:
    """Return the value of a lone Rating or Number result, such as [{"rating": 4}]."""
    try:
        (result,) = json.loads(cell)
        value = result.get("rating", result.get("number"))
    except (ValueError, TypeError, AttributeError, RecursionError):
        return None
    return None if value is None else str(value)
