"""Lazy rendering of a workbook column's stored values to the text that a spreadsheet displays."""

from dataclasses import dataclass
from datetime import datetime

import polars as pl

from adequa.formats.tables.number_formats import format_number, is_percent_format


@dataclass(frozen=True)
class ColumnDisplay:
    """The number formats of one workbook column.

    `cells` has the columns `line`, `stored`, `number`, `code` and `text`, with one row per formatted cell.
    `letter` is the column's letter, and `epoch` is the date of serial number 0.
    """

    letter: str
    cells: pl.DataFrame
    epoch: datetime

    def render(self, stored: pl.Series, lines: pl.Series) -> tuple[pl.Series, pl.Series]:
        """Return the displayed text of each `stored` value, and a mask of the cells that cannot be rendered.

        Those cells keep their `stored` value. `lines` gives the row number of each value.
        """
        rows = self._join_formats(stored, lines)
        numbers = rows.select("number", "code").drop_nulls().unique()
        rendered = [format_number(number, code, self.epoch) for number, code in numbers.iter_rows()]
        numbers = numbers.with_columns(rendered=pl.Series(rendered, dtype=pl.String))
        rows = rows.join(numbers, on=["number", "code"], how="left", maintain_order="left")
        text = rows["text"].fill_null(rows["rendered"])
        is_unknown = rows["is_formatted"].is_not_null() & text.is_null()
        return text.fill_null(stored).replace("", None).alias(stored.name), is_unknown

    def get_percent_mask(self, stored: pl.Series, lines: pl.Series) -> pl.Series:
        percent_codes = [code for code in self.cells["code"].unique() if is_percent_format(code)]
        if not percent_codes:
            return pl.repeat(False, len(stored), eager=True)
        return self._join_formats(stored, lines)["code"].is_in(percent_codes).fill_null(False)

    def _join_formats(self, stored: pl.Series, lines: pl.Series) -> pl.DataFrame:
        """Return the format of each cell, joined on `lines` and `stored` to skip replaced values."""
        return pl.DataFrame({"line": lines.cast(pl.Int64), "stored": stored}).join(
            self.cells.with_columns(is_formatted=True),
            on=["line", "stored"],
            how="left",
            nulls_equal=True,
            maintain_order="left",
        )
