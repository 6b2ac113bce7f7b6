"""Reader for the ratings in Mechanical Turk batch results."""

import re
from dataclasses import replace

import polars as pl

from adequa.formats.external import mturk
from adequa.formats.external.converted_table import (
    ConvertedTable,
    add_warning,
    build_converted_table,
    drop_rows,
    index_headers,
)
from adequa.formats.external.input_file import InputFile
from adequa.formats.ratings.scales import build_percent_scale
from adequa.formats.tables.columns import ITEM_COLUMNS, get_known_headers, normalize_header
from adequa.formats.tables.lenient_reader import PartialTable

_ITEM_KEYS = {normalize_header(name) for name in get_known_headers(ITEM_COLUMNS)}
_FIELD = re.compile(r"(?i)(input|answer)\.(.+?)(?:[._-]?(\d+))?(?:\.label)?")


def read_ratings(file: InputFile) -> ConvertedTable | None:
    """Return the ratings in a batch, or None if it has no answer columns.

    A text file is parsed leniently, because Mechanical Turk writes malformed rows.
    """
    batch = (
        mturk.read_batch(file.decoded)
        if file.head
        else mturk.select_valid_assignments(PartialTable(file.table))
    )
    return convert_ratings(batch) if mturk.get_answer_columns(batch.table) else None


def convert_ratings(partial_table: PartialTable) -> ConvertedTable:
    """Return the ratings in `partial_table`, with rejected assignments marked as `excluded`."""
    table, headers = partial_table.table, index_headers(partial_table.table)
    assignment_columns = pl.DataFrame(
        {
            "line": table.lines,
            "rater": table.get_ids(headers["workerid"]),
            "assignment": table.get_ids(headers["assignmentid"]),
            "excluded": table.get_ids(headers.get("assignmentstatus"))
            .str.to_lowercase()
            .eq_missing("rejected"),
        }
    )
    if assignment_columns["excluded"].any():
        partial_table = add_warning(
            partial_table,
            f"rejected work, on {table.format_line_numbers(assignment_columns['excluded'])}, counts as "
            "excluded.",
        )
    if (packed := mturk.unpack_ratings(table)).is_empty():
        return build_converted_table(
            partial_table, _convert_template_fields(partial_table, assignment_columns)
        )
    for column, header_key in (("source_language", "inputsrc"), ("target_language", "inputtrg")):
        assignment_columns = assignment_columns.with_columns(
            table.get_ids(headers.get(header_key)).str.strip_chars("'").alias(column)
        )
    answers = mturk.get_answer_columns(table)
    expected_counts = table.frame.select(
        pl.sum_horizontal(pl.col(answers).str.count_matches("__"))
    ).to_series()
    parsed_counts = assignment_columns.join(
        packed.group_by("line").len(), on="line", how="left", maintain_order="left"
    )["len"]
    if (is_partial := parsed_counts < expected_counts).any():
        partial_table = add_warning(
            partial_table,
            f"some ratings on {table.format_line_numbers(is_partial)} cannot be read, and are left out.",
        )
    partial_table = drop_rows(partial_table, parsed_counts.is_null(), "its answers hold no ratings")
    rows = packed.drop("rater").join(assignment_columns, on="line", maintain_order="left")
    return build_converted_table(partial_table, rows, {"score": build_percent_scale(rows["score"])})


def _convert_template_fields(partial_table: PartialTable, assignment_columns: pl.DataFrame) -> pl.DataFrame:
    """Convert a generic template's Input.* and Answer.* fields to columns, with a row per numbered item."""
    table = partial_table.table
    fields = [(match, header) for header in table.frame.columns if (match := _FIELD.fullmatch(header))]
    numbered = {
        side: {match[3] for match, _ in fields if match[3] and match[1].lower() == side}
        for side in ("input", "answer")
    }
    slots = sorted(numbered["input"] & numbered["answer"], key=int)
    slots = slots if len(slots) > 1 else [""]
    hit = table.get_ids(index_headers(table)["hitid"])
    parts = []
    for slot in slots:
        columns = {}
        for match, header in fields:
            if match[3] in slots and match[3] != slot:
                continue
            name = match[2] if match[3] in (None, slot) else match[2] + match[3]
            # Unknown input fields are dropped, so that they are not read as scores.
            if match[1].lower() == "answer" or normalize_header(name) in _ITEM_KEYS:
                columns["score" if name == "rating" else name] = table.frame[header]
        part = pl.DataFrame(columns).with_columns(assignment_columns) if columns else assignment_columns
        parts.append(part.with_columns(hit=hit + (slot and f":{slot}")))
    rows = pl.concat(parts, how="diagonal").sort("line", maintain_order=True)
    column_map = replace(table, frame=rows.drop("line")).match_headers(ITEM_COLUMNS)
    is_named = column_map.keys() & {"item", "segment"} or {"source", "system"} <= column_map.keys()
    return rows.drop("hit") if is_named else rows.rename({"hit": "item"})
