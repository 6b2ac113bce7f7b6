"""The cell grid and the size checks that all table formats share."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from adequa.errors import LimitError
from adequa.formats.tables.cell_display import ColumnDisplay
from adequa.limits import MAX_CELLS, MAX_COLUMNS, MAX_SHEET_CELLS

HEADER_ROWS = 30  # number of leading rows that are searched for the header
WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # the first bytes of XLSX and ODS, and of XLS


@dataclass(frozen=True)
class Grid:
    """A parsed header and the raw cells below it.

    `lines` holds each row's number in the file, and `unit` names that number in messages: "line", "row" or
    "record".
    """

    header: Sequence[str | None]
    cells: pl.DataFrame
    lines: pl.Series
    unit: str
    decimal_comma: bool = False
    warnings: tuple[str, ...] = ()
    # Set for workbooks only. Columns are named as in `cells`, and rows are numbered as in `lines`.
    hidden_columns: Collection[str] = ()
    hidden_rows: Collection[int] = ()
    displays: Mapping[str, ColumnDisplay] = field(default_factory=dict)


def check_size(name: str, rows: int, columns: int, limit: int = MAX_CELLS) -> None:
    if columns > MAX_COLUMNS:
        raise LimitError(
            f"{name} has {columns:,} columns; the limit is {MAX_COLUMNS:,}. Delete those you do not need."
        )
    if rows * columns > limit:
        raise LimitError(
            f"{name} spans {rows:,} rows of {columns:,} columns; the limit is {limit:,} cells. "
            "Delete what you do not need, or split it into CSV files."
        )


def check_padded_size(name: str, rows: int, columns: int, size: int) -> None:
    """Raise LimitError if padding short rows would yield far more cells than a file of `size` bytes holds."""
    check_size(name, rows, columns, min(MAX_CELLS, max(MAX_SHEET_CELLS, size)))
