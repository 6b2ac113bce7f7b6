"""Reads a Parquet file into text cells."""

import polars as pl

from adequa.errors import InputError, LimitError
from adequa.formats.tables.frames import read_frame
from adequa.formats.tables.grid import Grid
from adequa.formats.tables.safe_unpack import can_unpack
from adequa.limits import MAX_FILE_BYTES


def read_parquet(name: str, content: bytes) -> Grid:
    if not can_unpack(name, content, "parquet"):
        raise InputError(f"{name} is a damaged Parquet file. Write it again.")
    grid = read_frame(name, pl.scan_parquet(content))
    # A dictionary-encoded string is stored once, but is scanned once for every cell that refers to it.
    if sum(column.str.len_bytes().cast(pl.Int64).sum() for column in grid.cells) > MAX_FILE_BYTES:
        raise LimitError(
            f"{name} unpacks to more than the limit of {MAX_FILE_BYTES // 1024**2:,} MB. Split it into parts."
        )
    return grid
