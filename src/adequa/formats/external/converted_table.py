"""The result type and shared helpers of the readers of other tools' files."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import polars as pl

from adequa.errors import Message
from adequa.formats.tables.columns import format_truncated_list, normalize_header
from adequa.formats.tables.garbled_text import check_cells_not_garbled
from adequa.formats.tables.grid import check_size
from adequa.formats.tables.json_files import build_surrogate_error
from adequa.formats.tables.lenient_reader import PartialTable
from adequa.formats.tables.reader import Table
from adequa.formats.tables.source import get_encoding_override, is_mojibake_allowed
from adequa.stats.ratings import Scale

_OPTIONAL_COLUMNS = (
    "comment",
    "instructions",
    "edit",
    "spans",
    "seconds",
    "source",
    "reference",
    "document",
    "media",
    "gold",
    "note",
)
# As WMT names a submission: "online-B.0", or "newstest2015.uedin.4006.fi-en.txt".
_SUBMISSION = r"\.\d+(\.[a-z]{2,3}-[a-z]{2,3})?(\.txt)?$"


class FixedTaskItem(NamedTuple):
    source: str | None
    translation: str | None
    document: str | None
    segment: str | None


class FixedTask(NamedTuple):
    """The translations that another tool's campaign assigns to one annotator."""

    annotator: str
    items: list[FixedTaskItem]


def build_fixed_tasks(rows: pl.DataFrame, names_by_line: Mapping[int, Sequence[str]]) -> list[FixedTask]:
    """Return a task for each name in `names_by_line`, with the `rows` whose `line` has that name."""
    tasks: dict[str, FixedTask] = {}
    for line, *cells in rows.select("line", *FixedTaskItem._fields).iter_rows():
        for name in names_by_line.get(line, ()):
            tasks.setdefault(name, FixedTask(name, [])).items.append(FixedTaskItem(*cells))
    return list(tasks.values())


@dataclass(frozen=True)
class ConvertedTable:
    """A file converted to a table, with its format's scales and warnings about dropped or repaired data."""

    table: Table
    warnings: tuple[str, ...] = ()
    scales: Mapping[str, Scale] = field(default_factory=dict)
    # Each row's rating id, if one rating spans several rows (several criteria or joined systems).
    rating: pl.Series | None = None
    # Study settings found in the file, under study-file keys, and any `FixedTask`s under "fixed_tasks".
    settings: Mapping[str, Any] | None = None
    # Automatic scores in the file, in the layout of `Ratings.metrics`.
    metrics: pl.DataFrame | None = None
    # True if all raters are automatic; their scores are then also in `metrics`.
    is_automatic: bool = False


def build_converted_table(
    partial_table: PartialTable, rows: pl.DataFrame, scales: Mapping[str, Scale] | None = None
) -> ConvertedTable:
    """Build the result from `rows`, which has adequa's columns, `line` and optionally `rating`.

    Raises InputError if there are no rows.
    """
    cells = rows.drop("line", "rating", strict=False).select(pl.all().cast(pl.String).replace("", None))
    empty = [name for name in _OPTIONAL_COLUMNS if name in cells.columns and not cells[name].count()]
    table = replace(partial_table.table, frame=cells.drop(empty), lines=rows["line"], decimal_comma=False)
    PartialTable(table, partial_table.problems).require_rows()
    rating = rows["rating"].rank("dense").cast(pl.Int64) - 1 if "rating" in rows.columns else None
    return ConvertedTable(table, partial_table.problems, scales or {}, rating)


def build_partial_table(
    name: str, unit: str, rows: Sequence[Mapping[str, Any]], warnings: Iterable[str] = ()
) -> PartialTable:
    """Build a table of strings from `rows`, each with a `line` counted in `unit`s.

    Raises InputError if `rows` is empty, too large or has garbled text.
    """
    headers = dict.fromkeys(header for row in rows for header in row if header != "line")
    check_size(name, len(rows), len(headers))
    try:
        cells = {
            header: [None if (cell := row.get(header)) is None else str(cell) for row in rows]
            for header in headers
        }
        frame = pl.DataFrame(cells, dict.fromkeys(headers, pl.String))
    except UnicodeEncodeError:
        raise build_surrogate_error(name) from None
    table = Table(name, frame, pl.Series([row["line"] for row in rows], dtype=pl.UInt32), unit)
    if not is_mojibake_allowed(get_encoding_override()):
        check_cells_not_garbled(frame, table.format_location)  # JSON and XML can write such text as escapes
    return PartialTable(table, tuple(warnings)).require_rows()


def add_line_column(table: Table) -> pl.DataFrame:
    return table.frame.with_columns(line=table.lines)


class WarningCollector:
    """A reader's warnings about dropped or repaired data, each with the positions where it applies."""

    def __init__(self, name: str, unit: str) -> None:
        self._name, self._unit = name, unit
        self._positions: dict[str, dict[int, None]] = {}

    def add(self, warning: str, position: int) -> None:
        self._positions.setdefault(warning, {})[position] = None

    def __iter__(self) -> Iterator[str]:
        for warning, positions in self._positions.items():
            yield (
                f"{self._name}, {self._unit}{'s' * (len(positions) > 1)} "
                f"{format_truncated_list(sorted(positions), 10)}: {warning}."
            )


def drop_rows(partial_table: PartialTable, mask: pl.Series, cause: str) -> PartialTable:
    """Drop the rows in `mask`, and add a warning that gives `cause` and the first few line numbers."""
    if not (mask := mask.fill_null(False)).any():
        return partial_table
    warning = (
        f"{partial_table.table.name}, {partial_table.table.format_line_numbers(mask)}: left out, as {cause}."
    )
    return PartialTable(partial_table.table.filter(~mask), (*partial_table.problems, warning)).require_rows()


def add_warning(partial_table: PartialTable, warning: str) -> PartialTable:
    return replace(
        partial_table, problems=(*partial_table.problems, Message(f"{partial_table.table.name}: ", warning))
    )


def index_headers(table: Table) -> dict[str, str]:
    return {normalize_header(header): header for header in reversed(table.frame.columns)}


def split_joined_systems(
    partial_table: PartialTable, rows: pl.DataFrame, scope_column: str
) -> tuple[PartialTable, pl.DataFrame]:
    """Expand a name such as "A+B", whose identical translations were rated once, to a row per system.

    "base+ft" may be one system. So a name is split only if its parts are WMT submissions, or are systems of
    this file without their own rating for the same `scope_column` value. `joined` keeps the original name.
    """
    rows = rows.with_columns(joined="system")
    if not rows["system"].str.contains("+", literal=True).any():
        return partial_table, rows
    rated = rows.select("system", scope_column).unique()
    parts = rated.filter(pl.col("system").str.contains("+", literal=True))
    parts = parts.with_columns(part=pl.col("system").str.split("+")).explode("part")
    rated_in_scope = rated.select(part="system", beside=True, **{scope_column: scope_column})
    is_known = pl.col("part").is_in(rated["system"].unique().implode()) & pl.col("beside").is_null()
    names = (
        parts.join(rated_in_scope, on=["part", scope_column], how="left")
        .group_by("system")
        .agg(split=pl.col("part").str.contains(_SUBMISSION).all() | is_known.all())
        .filter("split")["system"]
    )
    if names.is_empty():
        return partial_table, rows
    system = pl.col("system")
    system_lists = (
        pl.when(system.is_in(names.implode())).then(system.str.split("+")).otherwise(pl.concat_list(system))
    )
    warning = f"a rating of joined systems, such as '{names.min()!s}', is credited to each of them."
    return add_warning(partial_table, warning), rows.with_columns(system_lists).explode("system")


def assign_shared_outputs(rows: pl.DataFrame) -> pl.DataFrame:
    """Return `rows` with a shared `output` id and `rating` id for systems that were rated jointly, as "A+B".

    `rows` must come from `split_joined_systems`.
    """
    if rows["system"].equals(rows["joined"]):
        return rows.drop("joined")
    rows = rows.with_columns(rating="line")
    segment_keys = [
        name for name in ("source_language", "target_language", "segment") if name in rows.columns
    ]
    rows = rows.with_columns(output="system")
    while True:
        propagated = rows.with_columns(pl.col("output").min().over("joined", *segment_keys))
        propagated = propagated.with_columns(pl.col("output").min().over("system", *segment_keys))
        if propagated["output"].equals(rows["output"]):
            break
        rows = propagated
    return rows.drop("joined").with_columns(output=pl.concat_str("output", "segment", separator=":"))
