"""Parses CSV and TSV with Polars. Only a file with stray quotes or excess cells is repaired first."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from adequa.errors import InputError, LimitError
from adequa.formats.tables.columns import find_header_row
from adequa.formats.tables.formula_guard import unguard_formulas
from adequa.formats.tables.grid import HEADER_ROWS, Grid, check_padded_size
from adequa.formats.tables.source import decode_head
from adequa.limits import MAX_TEXT_CHARS

if TYPE_CHECKING:
    from _csv import Reader

_DELIMITERS = "\t,;| "
_CHUNK_BYTES = 1 << 20
_ESCAPED_RETURN = "\ufdd0"  # a noncharacter, which Unicode reserves for internal use
_QUOTED = r'"(?:[^"]|"")*"'


def read_delimited(name: str, utf8: bytes, expected: set[str], *, lenient: bool = False) -> Grid:
    """Parse delimited text into a Grid. Raises InputError if it is malformed.

    With `lenient`, malformed rows under a recognised header are skipped and listed in `Grid.warnings`.
    """
    has_lone_returns = b"\r" in utf8 and utf8.count(b"\r") != utf8.count(b"\r\n")
    if has_lone_returns:
        utf8 = _escape_lone_returns(utf8)
    delimiter, skipped_line_count, header = _detect_delimiter_and_header(decode_head(utf8), expected)
    if skipped_line_count:
        utf8 = utf8.split(b"\n", skipped_line_count)[-1]
    line_count, width = utf8.count(b"\n") + (not utf8.endswith(b"\n")), len(header)
    check_padded_size(name, line_count, width, len(utf8))
    if delimiter == " ":
        utf8 = _collapse_whitespace(utf8.decode()).encode()
    has_quotes = b'"' in utf8
    is_regular = not has_quotes or _is_well_quoted(utf8, delimiter)
    quoted = has_quotes and (delimiter != "\t" or _is_tsv_quoted(utf8, width, is_regular))
    cells = None
    warnings: list[str] = []
    if not _has_space_after_delimiter(decode_head(utf8), delimiter) and (is_regular or not quoted):
        cells = _parse_cells(utf8, delimiter, width, quoted)
    if cells is None:
        try:
            repaired = _repair_rows(name, utf8, delimiter, width, quoted, skipped_line_count)
        except InputError as error:
            if not lenient or isinstance(error, LimitError) or find_header_row([header], expected)[1] < 2:
                raise
            repaired = _repair_rows(name, utf8, delimiter, width, quoted, skipped_line_count, warnings)
        cells = _parse_cells(repaired, delimiter, width, True)
    if cells is None or cells.is_empty():
        raise InputError(f"{name} cannot be read as a table. Save it again as CSV or XLSX.")
    lines = pl.int_range(
        skipped_line_count + 1, skipped_line_count + 1 + cells.height, dtype=pl.UInt32, eager=True
    )
    if cells.height != line_count:
        breaks = cells.select(pl.sum_horizontal(pl.all().str.count_matches("\n", literal=True))).to_series()
        lines += breaks.cum_sum() - breaks
    if has_lone_returns:
        cells = cells.select(pl.all().str.replace_all(_ESCAPED_RETURN, "\r", literal=True))
    if b"'" in utf8:
        cells = unguard_formulas(cells, delimiter)
    return Grid(cells.row(0), cells[1:], lines[1:], "line", delimiter == ";", tuple(warnings))


def _escape_lone_returns(utf8: bytes) -> bytes:
    """Return `utf8` with each carriage return inside a cell replaced by `_ESCAPED_RETURN`.

    A lone CR counts as a row terminator, and becomes LF, only if the file does not end its rows with LF.
    """
    unquoted = re.sub(rb'"[^"]*"', b"", utf8).rstrip()
    if b"\n" not in utf8 or (b"\n" not in unquoted and b"\r" in unquoted):
        return utf8.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if decode_head(utf8).partition("\n")[0].endswith("\r\r"):  # Python's csv module on Windows
        utf8 = utf8.replace(b"\r\r\n", b"\n")
    return re.sub(rb"\r(?!\n|\Z)", _ESCAPED_RETURN.encode(), utf8)


def _collapse_whitespace(text: str) -> str:
    """Collapse each run of spaces and tabs to one space, for the aligned output of R and shell tools."""
    return "\n".join(" ".join(line.split()) for line in text.split("\n"))


def _has_space_after_delimiter(head: str, delimiter: str) -> bool:
    """Return whether each delimiter in the first line is followed by a space, which is then padding."""
    first = head.partition("\n")[0]
    return 0 < first.count(delimiter) == first.count(f"{delimiter} ")


def _create_csv_reader(utf8: bytes, delimiter: str, quoted: bool, strict: bool = False) -> "Reader":
    return csv.reader(
        io.TextIOWrapper(io.BytesIO(utf8), "utf-8", newline=""),
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=_has_space_after_delimiter(decode_head(utf8), delimiter),
        strict=strict,
    )


def _detect_delimiter_and_header(sample: str, expected: set[str]) -> tuple[str, int, list[str]]:
    """Return the best-matching delimiter, the number of lines above the header, and the header's cells."""
    candidates: list[tuple[tuple[int, int, int], tuple[str, int, list[str]]]] = []
    for delimiter in _DELIMITERS:
        rows, starts = [], [0]
        text = _collapse_whitespace(sample) if delimiter == " " else sample
        reader = _create_csv_reader(text.encode(), delimiter, quoted=True)
        try:
            for row in islice(reader, HEADER_ROWS):
                is_comment = len(row) > 0 and row[0].startswith(("# ", "sep="))
                rows.append([] if is_comment else row)
                starts.append(reader.line_num)
        except csv.Error:  # an unclosed quote, which is reported with its line later
            rows.append([""])
        index, match_count = find_header_row(rows, expected)
        header = rows[index] or [""]
        full_row_count = sum(len(row) == len(header) for row in rows[index:]) if len(header) > 1 else 0
        if delimiter == " ":  # any prose contains spaces, so this delimiter needs the strongest evidence
            best_match_count, best_full_row_count, best_width = max(candidates)[0]
            # WMT files delimit the header with tabs, and the data rows with both tabs and spaces.
            is_mixed = (
                match_count == best_match_count > 3 and best_full_row_count == 1 and best_width == len(header)
            )
            is_plain = match_count > max(1, best_match_count) and full_row_count == sum(
                map(bool, rows[index:])
            )
            # The last rows of prose may hold known names by chance, under a real header that has only one.
            is_plain = is_plain and (not best_match_count or full_row_count > best_full_row_count)
            if not is_plain and not (is_mixed and full_row_count > 1):
                continue
        candidates.append(((match_count, full_row_count, len(header)), (delimiter, starts[index], header)))
    return max(candidates, key=lambda candidate: candidate[0])[1]


def _is_well_quoted(utf8: bytes, delimiter: str) -> bool:
    """Return whether every quote in `utf8` opens or closes a whole cell, or is an escaped quote ("")."""
    text, quote_count = np.frombuffer(utf8, np.uint8), 0
    is_boundary = np.isin(np.arange(256), [*f'"\r\n{delimiter}'.encode()])
    for start in range(0, len(text), _CHUNK_BYTES):
        quote_offsets = np.flatnonzero(text[start : start + _CHUNK_BYTES] == ord('"')) + start
        adjacent_offsets = np.concatenate(
            [quote_offsets[quote_count % 2 :: 2] - 1, quote_offsets[1 - quote_count % 2 :: 2] + 1]
        )
        if not is_boundary[text.take(adjacent_offsets, mode="clip")].all():
            return False
        quote_count += len(quote_offsets)
    return quote_count % 2 == 0


def _has_uniform_width(utf8: bytes, delimiter: str, width: int) -> bool:
    """Return whether every non-blank line has `width` cells when quotes are treated as literal text."""
    delimiter_byte = ord(delimiter)
    return all(
        line.count(delimiter_byte) == width - 1 or not line.decode().strip() for line in io.BytesIO(utf8)
    )


def _is_tsv_quoted(utf8: bytes, width: int, is_regular: bool) -> bool:
    """Return whether a TSV file uses CSV-style quoting. Most do not, so the default is literal quotes."""
    if not is_regular:
        has_long_cell = re.search(rb'"(?<![^\t\n]")[^"\t\n]*\n[^"\t]*"(?![^\t\r\n])', utf8)
        return bool(has_long_cell) and not _has_uniform_width(utf8, "\t", width)
    if '"' in decode_head(utf8).partition("\n")[0] or not _has_uniform_width(utf8, "\t", width):
        return True
    if (cells := _parse_cells(utf8, "\t", width, quoted=False)) is None:
        return True
    quoted_cells = pl.concat(
        column.filter(column.str.contains('"', literal=True)) for column in cells
    ).unique()
    if not quoted_cells.str.contains(rf"\A{_QUOTED}\z").all():
        return False
    inner = quoted_cells.str.slice(1).str.head(-1)
    if inner.str.contains(f'["\r{_ESCAPED_RETURN}]').any():
        return True
    # Excel also quotes every cell that holds a comma.
    return bool(inner.str.contains(",|^$").all()) and not any(
        each.str.contains('^[^"]*,').any() for each in cells
    )


def _parse_cells(utf8: bytes, delimiter: str, width: int, quoted: bool) -> pl.DataFrame | None:
    try:
        return pl.read_csv(
            utf8,
            has_header=False,
            separator=delimiter,
            quote_char='"' if quoted else None,
            schema={f"column_{index}": pl.String for index in range(width)},
            null_values="",
        )
    except pl.exceptions.PolarsError:
        return None


def _repair_rows(
    name: str,
    utf8: bytes,
    delimiter: str,
    width: int,
    quoted: bool,
    skipped_line_count: int,
    warnings: list[str] | None = None,
) -> bytes:
    """Return the rows rewritten with standard quoting and at most `width` cells.

    A malformed row raises InputError or, if `warnings` is a list, is reported there. An oversized cell raises
    LimitError.
    """
    if warnings is not None:  # an unclosed final quote is detected by its consuming this blank line
        utf8 = utf8.rstrip(b"\r\n") + b"\n\n"
    last_line = skipped_line_count + utf8.count(b"\n")

    def iterate_rows(quoted: bool) -> Iterator[list[str]]:
        reader = _create_csv_reader(utf8, delimiter, quoted, strict=warnings is None)
        line = skipped_line_count + 1
        try:
            for row in reader:
                end = skipped_line_count + reader.line_num
                if warnings is not None and row and end == last_line:
                    warnings.append(
                        f"{name}, line {line}: the last quote is not closed, so that cell is not read."
                    )
                    row.pop()
                if not any(cell.strip() for cell in row[width:]):
                    yield row[:width]
                elif warnings is None:
                    raise InputError(
                        f"{name}, line {line}: {len(row)} cells, but the header has {width}. Put a cell "
                        f"that holds {delimiter!r} in double quotes, or name the further column."
                    )
                else:
                    last = min(end, last_line - 1)
                    warnings.append(
                        f"{name}, {f'lines {line}-{last}' if last > line else f'line {line}'}: left out, as "
                        "it has more cells than the header, as when two records run together."
                    )
                    yield from [[]] * (end - line + 1)  # keeps the later line numbers
                line = end + 1
        except csv.Error as error:
            if "field limit" in str(error) and (not quoted or _is_well_quoted(utf8, delimiter)):
                raise LimitError(
                    f"{name}, line {line}: a text is longer than the limit of {MAX_TEXT_CHARS:,} characters. "
                    "Shorten it."
                ) from None
            raise InputError(
                f"{name}, line {line}: a quotation mark opens a cell but does not close it. Put the whole "
                'cell in quotes and double the marks inside it (""), or save the table as XLSX.'
            ) from None

    def serialize_rows(quoted: bool) -> bytes:
        with io.TextIOWrapper(out := io.BytesIO(), "utf-8", newline="") as file:
            csv.writer(file, delimiter=delimiter).writerows(iterate_rows(quoted))
            file.flush()
            return out.getvalue()

    try:
        return serialize_rows(quoted)
    except InputError:
        # Text such as `"Yes" he said` is safe to take literally if no cell of the file relies on quotes.
        if quoted and _has_uniform_width(utf8, delimiter, width) and not _has_quoted_cell(utf8, delimiter):
            return serialize_rows(False)
        raise


def _has_quoted_cell(utf8: bytes, delimiter: str) -> bool:
    escaped_delimiter = re.escape(delimiter)
    return (
        re.search(rf'"(?<![^{escaped_delimiter}\n]")[^"\n]*"(?![^{escaped_delimiter}\r\n])'.encode(), utf8)
        is not None
    )
