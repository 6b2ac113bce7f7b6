"""Reads a table from an XLSX, XLS or ODS workbook."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import fastexcel
import polars as pl
from xlrd import XLRDError
from xlrd.compdoc import CompDocError

from adequa.errors import InputError, LimitError
from adequa.formats.tables.cell_display import ColumnDisplay
from adequa.formats.tables.columns import find_header_row, format_truncated_list
from adequa.formats.tables.grid import HEADER_ROWS, WORKBOOK_SIGNATURES, Grid, check_size
from adequa.formats.tables.safe_unpack import can_unpack
from adequa.formats.tables.sheet_layouts import SheetLayout, get_column_index, get_column_letters, read_layout
from adequa.formats.tables.source import Upload
from adequa.limits import MAX_SHEET_CELLS, MAX_WORKBOOK_BYTES

_WIDE_CELL = re.compile(rb'<c r="([A-Z]{2,3})[0-9]+"[^<>/]*>')
_ROW_NUMBER = re.compile(rb'<c r="[A-Z]+([0-9]{1,9})"')
_READ_ERRORS = (
    *(fastexcel.FastExcelError, XLRDError, CompDocError, zipfile.BadZipFile, zlib.error),
    *(EOFError, LookupError, RuntimeError, SyntaxError, ValueError),
)


def read_workbook(file: Upload, expected: set[str]) -> Grid:
    """Read `file.sheet`, or else the visible sheet whose header has the most `expected` keys.

    Raises InputError if the workbook is corrupt, or the sheet is missing or ambiguous.
    """
    with _open_workbook(file) as (book, sheets):
        if file.sheet is not None:
            if file.sheet not in sheets:
                raise InputError(
                    f"{file.name} has no sheet {file.sheet!r} with anything on it. "
                    f"Choose from: {format_truncated_list(map(repr, sheets))}."
                )
            sheets = {file.sheet: sheets[file.sheet]}
        title, index = _choose_sheet(file.name, sheets, expected)
        cells = _restore_full_precision(book, title, sheets[title])
        layout = read_layout(file.content, title)
    lines = pl.int_range(1, cells.height + 1, dtype=pl.UInt32, eager=True)
    displays = _build_column_displays(cells, layout)
    header = [
        displays[column.name].render(column, lines[index : index + 1])[0][0]
        if column.name in displays
        else column[0]
        for column in cells[index]
    ]
    return Grid(
        header,
        cells[index + 1 :],
        lines[index + 1 :],
        "row",
        hidden_columns=[
            name for name in cells.columns if any(int(name) in each for each in layout.hidden_columns)
        ],
        hidden_rows=[
            row + 1 for each in layout.hidden_rows for row in each[: max(0, cells.height - each.start)]
        ],
        displays=displays,
    )


def _build_column_displays(cells: pl.DataFrame, layout: SheetLayout) -> dict[str, ColumnDisplay]:
    displays = {}
    formatted = layout.cells.filter(pl.col("row") < cells.height)
    for (index,), part in formatted.partition_by("column", as_dict=True).items():
        if (name := str(index)) in cells.columns:
            part = part.unique("row").select(
                "number", "code", "text", line=pl.col("row") + 1, stored=pl.lit(cells[name]).gather("row")
            )
            displays[name] = ColumnDisplay(get_column_letters(int(name)), part, layout.epoch)
    return displays


def _load_cells(sheet: fastexcel.ExcelSheet) -> pl.DataFrame:
    """Return the cells of `sheet`, with each column named by its index from column A."""
    return sheet.to_polars().rename({each.name: str(each.absolute_index) for each in sheet.selected_columns})


def read_sheet_cells(file: Upload) -> dict[str, pl.DataFrame]:
    """Return the cells of each visible, non-empty sheet by title, or {} if `file` is not a workbook."""
    if not file.content.startswith(WORKBOOK_SIGNATURES):
        return {}
    with _open_workbook(file) as (_, sheets):
        return {title: cells for title, cells in sheets.items() if any(column.count() for column in cells)}


@contextmanager
def _open_workbook(file: Upload) -> Iterator[tuple[fastexcel.ExcelReader, dict[str, pl.DataFrame]]]:
    """Yield the workbook and the text cells of its visible sheets. Read errors become InputError."""
    name, content = file.name, file.content
    try:
        if content.startswith(b"PK"):
            _check_unpacked_size(name, content)
        if not can_unpack(name, content, "workbook"):
            raise _build_corrupt_workbook_error(name)
        book, sheets = fastexcel.read_excel(content), {}
        for title in book.sheet_names:
            sheet = book.load_sheet(title, header_row=None, skip_rows=0, dtypes="string")
            if sheet.visible == "visible" and sheet.height and sheet.width:
                check_size(name, sheet.height, sheet.width, MAX_SHEET_CELLS)
                sheets[title] = _load_cells(sheet)
        yield book, sheets
    except InputError:
        raise
    except _READ_ERRORS:
        raise _build_corrupt_workbook_error(name) from None


def _build_corrupt_workbook_error(name: str) -> InputError:
    return InputError(
        f"{name} is not a workbook that can be read: it is damaged, has a password, or is another kind "
        "of file. Save the table again as XLSX or CSV."
    )


def _check_unpacked_size(name: str, content: bytes) -> None:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if sum(part.file_size for part in archive.infolist()) > MAX_WORKBOOK_BYTES:
            raise LimitError(
                f"{name} unpacks to more than the limit of {MAX_WORKBOOK_BYTES // 1024**2} MB. "
                "Save the table as CSV."
            )
        for part in archive.infolist():
            # Spreadsheets use no other compression, and zipfile decompresses other methods unbounded.
            if part.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise _build_corrupt_workbook_error(name)
            if "worksheets/" in part.filename:
                with archive.open(part) as sheet:
                    _check_extent(name, sheet.read(part.file_size))


def _check_extent(name: str, xml: bytes) -> None:
    """Raise LimitError if the sheet's bounding rectangle is too large, since all of it is loaded."""
    # Cells that are only formatted have no closing tag, and are not loaded.
    if last := _ROW_NUMBER.match(xml, xml.rfind(b"<c ", 0, xml.rfind(b"</c>") + 1)):
        width = 1 + max((get_column_index(each.decode()) for each in set(_WIDE_CELL.findall(xml))), default=0)
        check_size(name, int(last[1]), width, MAX_SHEET_CELLS)


def _choose_sheet(name: str, sheets: dict[str, pl.DataFrame], expected: set[str]) -> tuple[str, int]:
    if not sheets:
        raise InputError(f"{name} is empty. Check that it was saved.")
    header_matches = {
        title: find_header_row(cells.head(HEADER_ROWS).rows(), expected) for title, cells in sheets.items()
    }
    sort_keys = {
        title: (sheets[title].height > index + 1, match_count)
        for title, (index, match_count) in header_matches.items()
    }
    best = [title for title in sheets if sort_keys[title] == max(sort_keys.values())]
    if header_matches[best[0]][1] and any(
        sheets[other].rows() != sheets[best[0]].rows() for other in best[1:]
    ):
        raise InputError(
            f"{name}: the sheets {format_truncated_list(map(repr, best))} each hold such a table. "
            "Put their rows on one sheet, or save the one you want as a file of its own."
        )
    return best[0], header_matches[best[0]][0]


def _restore_full_precision(book: fastexcel.ExcelReader, title: str, cells: pl.DataFrame) -> pl.DataFrame:
    """Reload numbers as floats where reading them as text cut them to nine decimals."""
    long_columns = [column for column in cells if column.str.contains(r"^-?[0-9]+\.[0-9]{6,9}$").any()]
    if not long_columns:
        return cells
    numbers = _load_cells(book.load_sheet(title, header_row=None, skip_rows=0, dtypes="float"))
    for column in long_columns:
        full = numbers[column.name]
        is_truncated = (full != column.cast(pl.Float64, strict=False)).fill_null(False)
        cells = cells.with_columns(full.cast(pl.String).zip_with(is_truncated, column))
    return cells
