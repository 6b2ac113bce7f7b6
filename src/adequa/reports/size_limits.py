"""Truncates report content to byte limits, so that a report of any study stays small enough to open."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from html import escape

from adequa.reports.tables import Table

MAX_ROWS = 500

_MAX_TABLE_BYTES = 100_000
_CELL_BYTES = 28  # markup overhead per cell
_CELL_CHARS = 400  # length at which the template truncates a cell


def take_within_size(parts: Iterable[str], byte_budget: int) -> list[str]:
    """Return the longest prefix of `parts` that fits `byte_budget`, but at least the first part."""
    selected: list[str] = []
    for part in parts:
        byte_budget -= len(part.encode())
        if selected and byte_budget < 0:
            break
        selected.append(part)
    return selected


def build_size_limited_table(build_rows: Callable[[int], Table], export_hint: str) -> Table:
    """Return `build_rows(row_count)` with as many rows as fit the byte limit.

    If rows are omitted, `export_hint`, which says how to get all of them, is appended to the note.
    """
    cells = build_rows(MAX_ROWS).rows
    rows = ("".join(escape(cell[:_CELL_CHARS]) + " " * _CELL_BYTES for cell in row) for row in cells)
    limited_table = build_rows(len(take_within_size(rows, _MAX_TABLE_BYTES)))
    return (
        replace(limited_table, note=f"{limited_table.note} {export_hint}")
        if limited_table.note
        else limited_table
    )
