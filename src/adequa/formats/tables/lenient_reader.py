"""Reads the valid rows of a table, and reports every row that it skips."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import polars as pl

from adequa.errors import InputError
from adequa.formats.tables.reader import Table, read_table
from adequa.formats.tables.source import DecodedFile, Source


@dataclass(frozen=True)
class PartialTable:
    """The valid rows of a table, and one warning in `problems` (file, lines and cause) per group of skipped
    rows.
    """

    table: Table
    problems: tuple[str, ...] = ()

    def drop_rows(self, mask: pl.Series, cause: str) -> "PartialTable":
        mask = mask.fill_null(False)
        if not mask.any():
            return self
        lines = self.table.lines.filter(mask)
        locations = f"{self.table.unit}{'s' * (len(lines) > 1)} {_format_line_ranges(lines)}"
        problem = f"{self.table.name}, {locations}: left out, as {cause}."
        return PartialTable(self.table.filter(~mask), (*self.problems, problem))

    def require_rows(self) -> "PartialTable":
        if self.table.frame.is_empty():
            raise InputError("\n".join([f"{self.table.name} has no row that can be used.", *self.problems]))
        return self


def _format_line_ranges(lines: pl.Series) -> str:
    """Format all line numbers, abbreviating more than three consecutive ones as a range such as "4-9"."""
    line = pl.col("line").cast(pl.Int64)
    runs = lines.to_frame("line").group_by((line - pl.int_range(pl.len())).alias("run"), maintain_order=True)
    return ", ".join(
        f"{run[0]}-{run[-1]}" if len(run) > 3 else ", ".join(map(str, run))
        for run in runs.agg(line)["line"].to_list()
    )


def read_table_leniently(source: Source | DecodedFile, expected: Iterable[str]) -> PartialTable:
    """Read a table of any format, skipping and reporting CSV rows with broken quotes or too many cells."""
    table = read_table(source, expected, lenient=True)
    return PartialTable(replace(table, warnings=()), table.warnings)
