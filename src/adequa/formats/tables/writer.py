"""Writes tables and ratings as CSV, TSV, JSON Lines and XLSX, with protection against formula injection."""

import codecs
import io
import json
import os
import re
import secrets
import zipfile
from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Literal

import polars as pl

from adequa.errors import InputError, LimitError
from adequa.formats.ratings.export_layout import build_export_table
from adequa.formats.tables.formula_guard import FORMULA_PREFIX, guard_formulas, shift_spans
from adequa.formats.tables.source import decode_head
from adequa.stats.ratings import Ratings

SUFFIXES = (".csv", ".tsv", ".jsonl", ".xlsx")
# No output may take this name.
DATABASE_FILE = "adequa.sqlite3"

_NO_TABLES: Mapping[str, pl.DataFrame] = MappingProxyType({})
_MAX_EXCEL_ROWS = 1_048_575
_MAX_EXCEL_CELL_CHARS = 32_767
_MAX_COLUMN_WIDTH = 50  # characters in a column, beyond which its texts wrap
_MARKUP_GUARD = "\x01"
_TEXT_TAG = b'<t xml:space="preserve">'


def serialize_ratings(ratings: Ratings, suffix: str, extra: Mapping[str, pl.DataFrame] = _NO_TABLES) -> bytes:
    """Serialize `ratings` in the format of `suffix`.

    The `extra` tables become additional sheets in a workbook, and otherwise columns joined on `rater`.
    """
    if _validate_suffix(suffix) == ".xlsx":
        return serialize_workbook({"ratings": build_export_table(ratings, {}), **extra})
    return serialize_table(build_export_table(ratings, extra), suffix)


def write_table(frame: pl.DataFrame, path: str | os.PathLike[str]) -> Path:
    return write_file(path, serialize_table(frame, Path(path).suffix))


def serialize_table(frame: pl.DataFrame, suffix: str, formula_pattern: str = FORMULA_PREFIX) -> bytes:
    """Serialize `frame`. In CSV and TSV, text that matches `formula_pattern` gets the formula guard."""
    suffix = _validate_suffix(suffix)
    if suffix == ".xlsx":
        return serialize_workbook({"table": frame})
    buffer = io.BytesIO()
    if suffix == ".jsonl":
        frame.write_ndjson(buffer)
        return buffer.getvalue()
    scalars = _convert_to_scalars(frame)
    cells = shift_spans(scalars, guard_formulas(scalars, formula_pattern))
    cells.columns = guard_formulas(pl.DataFrame({"header": frame.columns}), formula_pattern)[
        "header"
    ].to_list()
    # A multi-line cell could be parsed as rows of unquoted TSV. A quoted header prevents that.
    has_breaks = suffix == ".tsv" and any(c.str.contains("\n").any() for c in cells if c.dtype == pl.String)
    quoting: Literal["non_numeric", "necessary"] = "non_numeric" if has_breaks else "necessary"
    cells.write_csv(buffer, separator="," if suffix == ".csv" else "\t", quote_style=quoting)
    content = buffer.getvalue()
    # Without a BOM, Excel decodes UTF-8 with the system code page, and control codes are detected as binary.
    is_printable_ascii = content.isascii() and not re.search(r"[^\t\r\n -~]", decode_head(content))
    return content if is_printable_ascii else codecs.BOM_UTF8 + content


def write_file(path: str | os.PathLike[str], content: bytes) -> Path:
    """Write `content` to `path` atomically, and return the expanded path.

    Raises InputError if the write fails or `path` has the name of the database file.
    """
    path = Path(os.path.expanduser(path))  # noqa: PTH111 (as in reading)
    # The prefix also covers journal files. Some file systems are case-insensitive.
    if path.name.lower().startswith(DATABASE_FILE):
        raise InputError(f"{path} has the name of adequa's database. Choose another name.")
    temporary_path = path.parent / f".{secrets.token_hex(8)}.part"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with temporary_path.open("xb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            temporary_path.replace(path)
        finally:
            temporary_path.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}. Choose another path.") from None
    return path


def _validate_suffix(suffix: str) -> str:
    suffix = "." + suffix.lower().lstrip(".")
    if suffix not in SUFFIXES:
        raise InputError(f"The file's name must end in {', '.join(SUFFIXES[:-1])} or {SUFFIXES[-1]}.")
    return suffix


def _convert_to_scalars(frame: pl.DataFrame) -> pl.DataFrame:
    """Convert all columns to numbers, booleans or text. Non-finite numbers and empty strings become null."""

    def convert_column(column: pl.Series) -> pl.Series:
        if column.dtype.is_float():
            return column.set(~column.is_finite().fill_null(True), None)
        if column.dtype.is_integer() or column.dtype == pl.Boolean:
            return column
        if column.dtype.is_nested():
            values = column.to_list()
            texts = [
                each if each is None else json.dumps(each, ensure_ascii=False, default=str) for each in values
            ]
            return pl.Series(column.name, texts, dtype=pl.String)
        if column.dtype.is_temporal():
            return column.dt.to_string()
        return column.cast(pl.String).replace("", None)

    return pl.DataFrame([convert_column(column) for column in frame])


def serialize_workbook(sheets: Mapping[str, pl.DataFrame]) -> bytes:
    """Serialize `sheets` as XLSX. Raises LimitError if a sheet has too many rows, or a text is too long."""
    from rustpy_xlsxwriter import Format, write_worksheets

    frames = {
        re.sub(r"[\[\]:*?/\\']", " ", title)[:31]: _guard_markup(_convert_to_scalars(frame))
        for title, frame in sheets.items()
    }
    lengths = {title: _measure_columns(frame) for title, frame in frames.items()}
    top, wrapped = Format().set_align("top"), Format().set_align("top").set_text_wrap()
    buffer = io.BytesIO()
    write_worksheets(
        list(frames.items()),
        buffer,
        freeze_panes={title: {"row": 1} for title in frames},
        autofilter=dict.fromkeys(frames, True),
        dedupe_strings=dict.fromkeys(frames, True),
        header_format=dict.fromkeys(frames, Format().set_bold().set_border_bottom("thin")),
        column_widths={
            title: [min(length, _MAX_COLUMN_WIDTH) + 2 for length in lengths[title]] for title in frames
        },
        column_formats={
            title: [wrapped if length > _MAX_COLUMN_WIDTH else top for length in lengths[title]]
            for title in frames
        },
    )
    has_escapes = any(
        texts.str.contains(f"\r|^{_MARKUP_GUARD}").any()
        for frame in frames.values()
        for texts in (pl.Series(frame.columns, dtype=pl.String), *frame.select(pl.col(pl.String)))
    )
    return _rewrite_shared_strings(buffer) if has_escapes else buffer.getvalue()


def _guard_markup(frame: pl.DataFrame) -> pl.DataFrame:
    """Prefix _MARKUP_GUARD to each cell and header that starts with "<r>" or with _MARKUP_GUARD itself.

    The workbook library would store "<r>...</r>" unescaped, as rich text XML.
    """
    guarded = pl.col(pl.String).str.replace(f"^(<r>|{_MARKUP_GUARD})", _MARKUP_GUARD + "$1")
    frame = frame.with_columns(guarded)
    frame.columns = (
        pl.DataFrame({"header": frame.columns}, {"header": pl.String}).select(guarded)["header"].to_list()
    )
    return frame


def _measure_columns(frame: pl.DataFrame) -> list[int]:
    """Return the length of each column's longest text among its header and first rows.

    Raises LimitError if `frame` does not fit in a sheet.
    """
    if frame.height > _MAX_EXCEL_ROWS:
        raise LimitError(f"A sheet holds {_MAX_EXCEL_ROWS:,} rows, not {frame.height:,}. Export to CSV.")
    for column in frame:
        if column.dtype == pl.String and (column.str.len_chars() > _MAX_EXCEL_CELL_CHARS).any():
            raise LimitError(f"A text under '{column.name}' is too long for a cell. Export to CSV.")
    return [
        max([len(column.name) + 2, *column.cast(pl.String).str.len_chars().drop_nulls()])
        for column in frame.head(200)
    ]


def _rewrite_shared_strings(workbook: io.BytesIO) -> bytes:
    """Remove each _MARKUP_GUARD, and replace `_x000D_`, which openpyxl does not decode, by `&#13;`."""
    out = io.BytesIO()
    with (
        zipfile.ZipFile(workbook) as source,
        zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as target,
    ):
        for name in source.namelist():
            content = source.read(name)
            if name == "xl/sharedStrings.xml":
                content = content.replace(b"<t>", _TEXT_TAG).replace(_TEXT_TAG + b"_x0001_", _TEXT_TAG)
                content = re.sub(rb"(?<!_x005F)_x000D_", b"&#13;", content)
            target.writestr(name, content)
    return out.getvalue()
