"""The common reader for all table formats. Cells are kept as text, and rows keep their line numbers."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import Any, Protocol

import polars as pl

from adequa.errors import InputError, LimitError, Message, Setting
from adequa.formats.tables.cell_display import ColumnDisplay
from adequa.formats.tables.columns import Synonyms, format_truncated_list, match_columns, normalize_header
from adequa.formats.tables.delimited import read_delimited
from adequa.formats.tables.formula_guard import unshift_spans
from adequa.formats.tables.frames import read_frame
from adequa.formats.tables.garbled_text import check_cells_not_garbled
from adequa.formats.tables.grid import WORKBOOK_SIGNATURES, Grid
from adequa.formats.tables.json_files import is_json, read_json
from adequa.formats.tables.source import (
    DecodedFile,
    Source,
    Upload,
    decode_text,
    get_encoding_override,
    get_source_name,
    is_mojibake_allowed,
    read_bytes,
)
from adequa.limits import MAX_ID_CHARS, MAX_TEXT_CHARS


class Frame(Protocol):
    """A polars or pandas data frame."""

    @property
    def columns(self) -> Any: ...


TableSource = Source | Frame

UNNAMED = "column "  # prefix of the generated name of a column with a blank header
_LOADED_SOURCES: ContextVar[dict[object, DecodedFile | Upload] | None] = ContextVar("sources", default=None)
_PARQUET_SIGNATURE = b"PAR1"
_PADDING = " \t\r\n\u00a0\u2007\u202f\u3000\u200b\u200e\u200f\ufeff"
# Matches the ids that may need normalization. Accented Latin letters and Han characters need none.
_NEEDS_NORMALIZATION = r"[^ -~\u00a1-\u024f\u4e00-\u9fff]|^ | $"
_PLAIN_NUMBER = r"^-?(0|[1-9][0-9,]*)(\.[0-9]+)?$"
_MAX_EXACT_INTEGER = 2.0**53  # above this, float64 cannot represent every integer
_MISSING_MARKERS = [
    "",
    "na",
    "n/a",
    "n.a.",
    "#n/a",
    "<na>",
    "nan",
    "null",
    "none",
    "-",
    "--",
    "–",
    "—",
    ".",
    "?",
]
FLAGS = {
    **dict.fromkeys(("true", "yes", "y", "1", "x", "wahr", "vrai", "verdadero", "vero", "waar"), True),
    **dict.fromkeys(("false", "no", "n", "0", "falsch", "faux", "falso", "onwaar", ""), False),
}


@dataclass(frozen=True)
class Table:
    """A table of text cells. Blank rows are removed, and empty cells are null.

    `frame` holds a workbook's stored values, so numbers keep every digit. `get_texts` returns the displayed
    values.
    """

    name: str
    frame: pl.DataFrame
    lines: pl.Series
    unit: str = "line"
    decimal_comma: bool = False
    warnings: tuple[str, ...] = ()
    hidden_columns: frozenset[str] = frozenset()
    displays: Mapping[str, ColumnDisplay] = field(default_factory=dict)

    @property
    def visible_headers(self) -> list[str]:
        return [header for header in self.frame.columns if header not in self.hidden_columns]

    def format_location(self, index: int) -> str:
        return f"{self.name}, {self.unit} {self.lines[index]}"

    def format_line_numbers(self, mask: pl.Series) -> str:
        """Format the line numbers of the rows where `mask` is true, as in "lines 4, 9"."""
        lines = self.lines.filter(mask)
        more = f" and {len(lines) - 10:,} more" if len(lines) > 10 else ""
        return f"{self.unit}{'s' * (len(lines) > 1)} {format_truncated_list(lines.head(10))}{more}"

    def reject_rows(
        self,
        mask: pl.Series,
        problem: str,
        *values: pl.Series,
        error: type[InputError] = InputError,
        remedy: str = "",
    ) -> None:
        """Raise `error` for the first row where `mask` is true, if any.

        `problem` has a {} for each of `values`. `remedy` follows `problem`, and may be a `Message`.
        """
        if mask.any():
            index = mask.arg_true()[0]
            problem, *rest = problem.split("{}", len(values))
            for value, after in zip(values, rest, strict=True):
                text = re.sub(r"[\x00-\x1f\x7f]", lambda control: repr(control[0])[1:-1], str(value[index]))
                problem += (text if len(text) <= 60 else f"{text[:57]}...") + after
            others = mask.fill_null(False).scatter(index, False)
            also = f" See also {self.format_line_numbers(others)}." if others.any() else ""
            raise error(Message(f"{self.format_location(index)}: {problem}", remedy, also))

    def filter(self, mask: pl.Series) -> "Table":
        return replace(self, frame=self.frame.filter(mask), lines=self.lines.filter(mask))

    def match_headers(self, synonyms: Synonyms, columns: Mapping[str, str] | None = None) -> dict[str, str]:
        """Return a mapping from the roles in `synonyms` to this table's headers.

        A hidden column is used only if `columns` names it. Raises InputError if a role would otherwise match
        one.
        """
        if not self.hidden_columns:
            return match_columns(self.name, self.frame, synonyms, columns)
        named = {normalize_header(header) for header in (columns or {}).values()}
        hidden = [header for header in self.hidden_columns if normalize_header(header) not in named]
        role_headers = match_columns(self.name, self.frame.drop(hidden, strict=False), synonyms, columns)
        for role, header in match_columns(
            self.name, self.frame, synonyms, {**(columns or {}), **role_headers}
        ).items():
            if role not in role_headers and self.frame[header].count():
                raise InputError(
                    Message(
                        f"{self.name}: the column {header!r} would be the {role}, but it is hidden. Unhide "
                        "it, use it ",
                        Setting("columns", {role: header}, "with", is_quoted=True),
                        ", or leave it unused ",
                        Setting("columns", {role: ""}, "with"),
                    )
                )
        return role_headers

    def build_missing_column_error(self, role: str, alternative: str = "") -> InputError:
        return InputError(
            Message(
                f"{self.name} has no '{role}' column{alternative}. Its columns are: "
                f"{format_truncated_list(header[:40] for header in self.frame.columns)}. Rename one, or name "
                "it ",
                Setting("columns", {role: "HEADER"}, "with"),
                ".",
            )
        )

    def get_unique_column_name(self, header: str, reserved: Collection[str]) -> str:
        """Return a name for the extra column `header` that does not collide with the `reserved` names."""
        name = header
        while name in reserved or (name != header and name in self.frame.columns):
            name += "_in_file"
        return name

    def build_null_column(self, dtype: type[pl.DataType] = pl.String) -> pl.Series:
        return pl.repeat(None, self.frame.height, dtype=dtype, eager=True)

    def get_texts(self, header: str | None, *, strict: bool = True) -> pl.Series:
        """Return a column's displayed texts. Like the other accessors, return nulls if `header` is None.

        A workbook cell whose displayed text is unknown raises InputError, or keeps its stored value if
        `strict` is false.
        """
        column = self._get_length_checked_column(header, MAX_TEXT_CHARS)
        if display := self.displays.get(header or ""):
            column, is_unknown = display.render(column, self.lines)
            if strict and is_unknown.any():
                cells = format_truncated_list(
                    (f"{display.letter}{line}" for line in self.lines.filter(is_unknown)), 10
                )
                raise InputError(
                    f"{self.name}, {'cells' if is_unknown.sum() > 1 else 'cell'} {cells} under {header!r}: "
                    "the displayed text is not stored, as for an error value, a fraction or a regional date. "
                    "Set the cell's format to Text and type it again."
                )
        # Padding from fixed-width exports, which PostgreSQL cannot store.
        return column.str.replace_all("\0", "", literal=True) if _has_substring(column, "\0") else column

    def _get_length_checked_column(self, header: str | None, limit: int) -> pl.Series:
        if header is None:
            return self.build_null_column()
        column = self.frame[header]
        if (column.str.len_bytes() > limit).any():
            self.reject_rows(
                column.str.len_chars() > limit,
                f"the text under '{header}' is longer than the limit of {limit:,} characters. Shorten it.",
                error=LimitError,
            )
        return column

    def get_ids(self, header: str | None) -> pl.Series:
        """Return the column `header` as ids: stripped of surrounding whitespace and NFC-normalized.

        Raises InputError for a multi-line id, and LimitError for one longer than MAX_ID_CHARS.
        """
        column = self._get_length_checked_column(header, MAX_ID_CHARS)
        if display := self.displays.get(header or ""):
            # 007 and May-24 are ids as displayed, but 1,234 and 1.00 are the ids 1234 and 1.
            displayed = display.render(column, self.lines)[0]
            displayed = column.zip_with(displayed.str.contains(_PLAIN_NUMBER).fill_null(True), displayed)
            if displayed.n_unique() >= column.n_unique():  # a format must not merge two ids
                column = displayed
        if header is None or not (needs_normalization := column.str.contains(_NEEDS_NORMALIZATION)).any():
            return column
        raw_ids = column.filter(needs_normalization).unique()
        normalized = (
            raw_ids.str.replace_all("\0", "", literal=True).str.strip_chars(_PADDING).str.normalize("NFC")
        )
        # East Asian keyboards type full-width digits.
        normalized = normalized.str.normalize("NFKC").zip_with(
            normalized.str.contains("^[0-9０-９]+$"), normalized
        )
        if not normalized.equals(raw_ids):
            column = column.replace(raw_ids, normalized.replace("", None))
        if _has_substring(normalized, "\n"):
            self.reject_rows(
                column.str.contains("\n", literal=True),
                f"the cell under '{header}' runs over several lines. Look for a stray quotation mark.",
            )
        return column

    def get_numeric_ids(self, header: str | None) -> pl.Series:
        """Return ids that may be numeric. If all are integers, strip the ".0" that spreadsheets append."""
        ids = self.get_ids(header)
        if ids.str.ends_with(".0").any() and ids.str.contains(r"^-?[0-9]+(\.0)?$").all():
            return ids.str.strip_suffix(".0")
        return ids

    def parse_flags(self, header: str | None) -> pl.Series:
        if header is None:
            return pl.repeat(False, self.frame.height, eager=True)
        text = self.get_ids(header).fill_null("")
        flags = text.replace_strict({each: FLAGS.get(each.lower()) for each in text.unique()})
        self.reject_rows(flags.is_null(), f"'{{}}' under '{header}' should be true or false.", text)
        return flags.cast(pl.Boolean)

    def parse_numbers(self, header: str | None) -> pl.Series:
        """Parse a column as floats, with null for blank or NA cells. Raises InputError for other text."""
        if header is None:
            return self.build_null_column(pl.Float64)
        numbers, unreadable = self.try_parse_numbers(header)
        text = self.frame[header]
        self.reject_rows(
            unreadable,
            f"'{{}}' under '{header}' is not a plain number. "
            "Write it like 4, -3.5 or 1234, or leave the cell empty.",
            text,
        )
        self.reject_rows(
            numbers.abs() > _MAX_EXACT_INTEGER,
            f"{{}} under '{header}' is too large a number. Correct it.",
            text,
        )
        return numbers

    def try_parse_numbers(self, header: str) -> tuple[pl.Series, pl.Series]:
        """Return a column as floats, and a mask of the cells that could not be parsed."""
        text = self.frame[header]
        numbers = text.cast(pl.Float64, strict=False)
        if display := self.displays.get(header):
            # Beside a plain 70, a cell displayed as 85% means 85 and not 0.85.
            is_percent = display.get_percent_mask(text, self.lines)
            if (numbers.filter(~is_percent).abs() > 1).any():
                numbers = (numbers * 100).round(12).zip_with(is_percent, numbers)
        unreadable = text.is_not_null() & ~numbers.is_finite().fill_null(False)
        if not unreadable.any():
            return numbers, unreadable
        unparsed = text.filter(unreadable).unique()
        normalized = unparsed.str.normalize("NFKC").str.strip_chars(_PADDING)
        parsed = _parse_formatted_numbers(normalized, self.decimal_comma)
        is_invalid = parsed.is_null() & ~normalized.str.to_lowercase().is_in(_MISSING_MARKERS)
        reparsed = text.replace_strict(unparsed, parsed, default=None, return_dtype=pl.Float64)
        return reparsed.zip_with(unreadable, numbers), text.is_in(
            unparsed.filter(is_invalid).implode()
        ).fill_null(False)


def _has_substring(column: pl.Series, text: str) -> bool:
    return column.str.contains(text, literal=True).any()


def _parse_formatted_numbers(text: pl.Series, decimal_comma: bool) -> pl.Series:
    """Parse numbers such as "3,5", "−2", "85%" or "4 - Good", with null for anything else."""
    text = text.str.replace(r"^'", "").str.replace(r"^[−–]", "-").str.replace("٫", ".", literal=True)
    text = text.str.replace(r"\s*%$|\s*[-–:=(]\s*\p{L}[^0-9]*$", "")
    with_comma = text.filter(text.str.contains(",", literal=True))
    # 1,234 could be a thousand or one, unless the other cells disambiguate it.
    if decimal_comma or not with_comma.str.contains(r"^[-+]?[1-9][0-9]{0,2},[0-9]{3}$").all():
        text = text.str.replace(",", ".", literal=True)
    numbers = text.cast(pl.Float64, strict=False)
    return numbers.set(~numbers.is_finite().fill_null(False), None)


def read_table(
    source: TableSource | DecodedFile, expected: Iterable[str] = (), *, lenient: bool = False
) -> Table:
    """Read CSV, TSV, a workbook, JSON, JSON Lines, Parquet or a data frame into a Table.

    `expected` lists headers that the table may have; they are used to locate the header row and to select a
    workbook's sheet. Raises InputError if the table is malformed or empty. With `lenient`, a CSV row with
    broken quotes or too many cells is skipped and reported in `Table.warnings` instead.
    """
    content = load_source(source)
    name, grid = _read_grid(content, {normalize_header(header) for header in expected}, lenient)
    header = _deduplicate_headers(grid.header)
    headers = dict(zip(grid.cells.columns, header, strict=True))
    frame = grid.cells.rename(headers)
    unnamed_columns = [new for new, old in zip(header, grid.header, strict=True) if not (old and old.strip())]
    frame = frame.drop(column for column in unnamed_columns if frame[column].null_count() == frame.height)
    if isinstance(content, DecodedFile | Upload):
        frame = frame.drop(column for column in frame.columns if column in content.ignored)
    table = Table(
        name,
        unshift_spans(frame),
        grid.lines,
        grid.unit,
        grid.decimal_comma,
        grid.warnings,
        frozenset(headers[column] for column in grid.hidden_columns),
        {headers[column]: display for column, display in grid.displays.items()},
    )
    if frame.width and (filler := _find_blank_and_header_rows(frame)).any():
        table = table.filter(~filler)
    if table.frame.is_empty():
        raise InputError(f"{name} has no rows under its header. Check that the whole table was saved.")
    # Decoding has checked a text file, except for what JSON writes as escapes.
    has_escapes = isinstance(content, DecodedFile) and is_json(content) and b"\\u" in content.utf8
    if (isinstance(content, Upload) or has_escapes) and not is_mojibake_allowed(
        get_encoding_override(content)
    ):
        check_cells_not_garbled(table.frame.select(table.visible_headers), table.format_location)
    if grid.hidden_rows and (is_hidden := table.lines.is_in(list(grid.hidden_rows))).any():
        warning = (
            f"{name}: hidden or filtered rows were read too ({table.format_line_numbers(is_hidden)}). "
            "Delete them to leave them out."
        )
        table = replace(table, warnings=(warning,))
    return table


def load_source(source: TableSource | DecodedFile) -> DecodedFile | Upload | Frame:
    """Read a file into memory: as decoded text, or as bytes if it is a workbook or Parquet.

    A data frame or an already decoded file is returned unchanged.
    """
    if not (isinstance(source, str | Upload) or hasattr(source, "__fspath__")):
        return source
    if (cache := _LOADED_SOURCES.get()) is None:
        return _load_file(source)  # type: ignore[arg-type]
    if (key := (source, get_encoding_override(source))) not in cache:
        cache[key] = _load_file(source)  # type: ignore[arg-type]
    return cache[key]


@contextmanager
def cache_loaded_sources() -> Iterator[None]:
    """Make `load_source` read and decode each file only once in this context."""
    token = _LOADED_SOURCES.set({})
    try:
        yield
    finally:
        _LOADED_SOURCES.reset(token)


def _load_file(source: Source) -> DecodedFile | Upload:
    # The directory is omitted from the name, since warnings appear in reports that are shared.
    name, content = PurePath(get_source_name(source)).name, read_bytes(source)
    file = replace(source, name=name) if isinstance(source, Upload) else Upload(name, content)
    if content.startswith((*WORKBOOK_SIGNATURES, _PARQUET_SIGNATURE)):
        return file
    text = replace(decode_text(name, content, get_encoding_override(file)), ignored=file.ignored)
    if text.utf8.startswith(b"```"):  # pasted from a chat or a wiki
        return replace(text, utf8=re.sub(rb"(?m)^```\w*", b"", text.utf8))
    return text


def _read_grid(source: DecodedFile | Upload | Frame, expected: set[str], lenient: bool) -> tuple[str, Grid]:
    if isinstance(source, DecodedFile):
        name = source.name
        if is_json(source):
            return name, read_json(source)
        return name, read_delimited(name, source.utf8, expected, lenient=lenient)
    if not isinstance(source, Upload):
        return "The table", read_frame("The table", source)
    if source.content.startswith(_PARQUET_SIGNATURE):
        from adequa.formats.tables.parquet import read_parquet

        return source.name, read_parquet(source.name, source.content)
    from adequa.formats.tables.workbooks import read_workbook

    return source.name, read_workbook(source, expected)


def _deduplicate_headers(cells: Iterable[str | None]) -> list[str]:
    headers: list[str] = []
    for number, cell in enumerate(cells, 1):
        # Polars interprets the column names * and ^...$ as patterns.
        header = (cell or "").strip(_PADDING).lstrip("*^") or f"{UNNAMED}{number}"
        while header in headers:
            header = f"{header} ({number})"
        headers.append(header)
    return headers


def _find_blank_and_header_rows(frame: pl.DataFrame) -> pl.Series:
    """Return a mask of blank rows and of repeated headers, which occur in concatenated files."""

    padding = _PADDING + "\x1a"
    first = frame.to_series()
    # Few rows pass the first column's test, so the other columns are hardly read.
    is_filler = first.is_null() | first.str.strip_chars(padding).is_in(["", first.name])
    if not is_filler.any():
        return is_filler
    cells = {header: pl.col(header).str.strip_chars(padding) for header in frame.columns}
    blank = pl.all_horizontal(cell.fill_null("") == "" for cell in cells.values())
    is_repeated_header = pl.all_horizontal(cell.eq_missing(header) for header, cell in cells.items())
    return is_filler.scatter(
        is_filler.arg_true(), frame.filter(is_filler).select(blank | is_repeated_header).to_series()
    )
