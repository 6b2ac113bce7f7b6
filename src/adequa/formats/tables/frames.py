"""Converts Polars and pandas frames to text cells."""

from typing import Any

import polars as pl

from adequa.errors import InputError
from adequa.formats.tables.grid import Grid, check_size


def read_frame(name: str, frame: Any) -> Grid:
    """Convert a Polars or pandas frame to a Grid, with rows numbered from 0 as in those libraries.

    Raises InputError for any other type, and LimitError if the frame is too large.
    """
    if isinstance(frame, pl.LazyFrame):
        check_size(name, frame.select(pl.len()).collect().item(), len(frame.collect_schema()))
        frame = frame.collect()
    if isinstance(frame, pl.DataFrame):
        header, columns = frame.columns, frame.get_columns()
    elif hasattr(frame, "iloc") and hasattr(frame, "columns"):
        if any(level is not None and level not in frame.columns for level in frame.index.names):
            frame = frame.reset_index()
        header = [str(column) for column in frame.columns]
        columns = [_convert_pandas_column(frame.iloc[:, index]) for index in range(len(header))]
    else:
        raise InputError(f"Expected a file's path or a polars or pandas frame, not {type(frame).__name__}.")
    check_size(name, len(frame), len(header))
    cells = pl.DataFrame(
        [_cast_to_text(column).alias(f"column_{index}") for index, column in enumerate(columns)]
    )
    return Grid(header, cells, pl.int_range(cells.height, dtype=pl.UInt32, eager=True), "row")


def _convert_pandas_column(column: Any) -> pl.Series:
    """Convert `column` to a Polars series without pyarrow, which Polars' own conversion needs for text."""
    if column.dtype.kind in "biuf" and (values := column.to_numpy()).dtype.kind in "biuf":
        return pl.Series(values)
    cells = column.astype(object).to_numpy(na_value=None).tolist()
    return pl.Series([None if cell is None else str(cell) for cell in cells], dtype=pl.String)


def replace_empty_with_null(column: pl.Series) -> pl.Series:
    return column.set(column == "", None)


def _cast_to_text(column: pl.Series) -> pl.Series:
    if column.dtype.is_float():
        # A column of ids with a missing value is stored as floats; 12.0 is the id 12.
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Duration, pl.Binary):
        return pl.Series([None if each is None else str(each) for each in column.to_list()], dtype=pl.String)
    return replace_empty_with_null(column.cast(pl.String))
