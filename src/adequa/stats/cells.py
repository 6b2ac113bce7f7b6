"""Ratings as arrays of integer codes, cached for the statistics that sum over them repeatedly."""

import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from adequa.stats.arrays import (
    Bools,
    Floats,
    Ints,
    encode_values,
    find_group_minima,
    find_indices,
    renumber_codes,
    sum_by_group,
)
from adequa.stats.ratings import Ratings
from adequa.stats.subsets import nest_codes

T = TypeVar("T")

# An optional column of the items, in ascending order, that assigns each to a subset (see `subsets`). Subsets
# share no output.
SUBSET = "#subset_index"

_CACHE: dict[tuple[object, ...], Any] = {}


@dataclass(frozen=True)
class Layout:
    """The integer encoding of an item table: output and system names, and each item's factor codes.

    A missing system or document is -1. An item without a segment gets a unique segment code. `subset` is 0
    unless the items have a SUBSET column. Subsets share no segment code.
    """

    outputs: pl.Series
    systems: pl.Series
    output: Ints
    system: Ints
    segment: Ints
    document: Ints
    subset: Ints

    def get_output_subsets(self) -> Ints:
        """Return the subset of each output."""
        subset = np.zeros(len(self.outputs), np.int64)
        subset[self.output] = self.subset
        return subset


@dataclass(frozen=True)
class Cells:
    """Ratings aggregated to one mean score per (output, rater) cell, sorted by output.

    `raters` are sorted by name. `row` is the index of a cell's first data row. `repeated` has the indices of
    the cells with several scores; for those, `repeats` counts the scores after the first, and `scatter` is
    the sum of squared deviations from their mean.
    """

    raters: pl.Series
    output: Ints
    rater: Ints
    score: Floats
    row: NDArray[np.uint32]
    repeated: Ints
    repeats: Floats
    scatter: Floats

    def sum_repeats(self, values: Floats | Bools) -> Floats:
        """Return each rater's sum of `values`, which is aligned with `repeated`."""
        return sum_by_group(self.rater[self.repeated], values, len(self.raters))


def get_layout(items: pl.DataFrame) -> Layout:
    """Return the cached integer encoding of `items`."""
    return cache_by_frames(lambda: _build_layout(items), items)


def get_cells(ratings: Ratings, criterion: str) -> Cells:
    """Return the cached cells of the rows of `criterion` that are not excluded.

    The REF and then the BAD_REF versions of the outputs are numbered after the outputs.
    """
    return cache_by_frames(
        lambda: _build_cells(ratings, criterion), ratings.rows, ratings.items, detail=criterion
    )


def get_scored_cells(ratings: Ratings, criterion: str) -> Cells:
    """Return the cells without controls. A rater who rated only controls stays in `raters`, with no cell."""
    cells = get_cells(ratings, criterion)
    end = np.searchsorted(cells.output, len(get_layout(ratings.items).outputs))
    repeats = slice(np.searchsorted(cells.repeated, end))
    return Cells(
        cells.raters,
        cells.output[:end],
        cells.rater[:end],
        cells.score[:end],
        cells.row[:end],
        cells.repeated[repeats],
        cells.repeats[repeats],
        cells.scatter[repeats],
    )


def cache_by_frames(derive: Callable[[], T], *frames: pl.DataFrame, detail: object = None) -> T:
    """Return `derive()`, cached by `detail` and the identity of `frames` until a frame is garbage-collected.

    Encoding strings is slow, hence the cache. Callers must not mutate the result.
    """
    key = (*map(id, frames), detail)
    if key not in _CACHE:
        _CACHE[key] = derive()
        for frame in frames:
            weakref.finalize(frame, _CACHE.pop, key, None)
    derived: T = _CACHE[key]
    return derived


def _build_layout(items: pl.DataFrame) -> Layout:
    outputs, output = encode_values(items["output"])
    systems, system = encode_values(items["system"])
    segments, segment = encode_values(items["segment"])
    documents, document = encode_values(items["document"])
    segment = np.where(segment < 0, len(segments) + output, segment)
    if len(documents) > 1:  # segments may be numbered afresh in each document
        segment = renumber_codes(segment * (len(documents) + 1) + document + 1)[1]
    subset = np.zeros(items.height, np.int64)
    if SUBSET in items.columns:
        subset = renumber_codes(items[SUBSET].to_numpy())[1]
        segment = nest_codes(subset, segment)[1]
    return Layout(outputs, systems, output, system, segment, document, subset)


def _build_cells(ratings: Ratings, criterion: str) -> Cells:
    outputs = get_layout(ratings.items).outputs
    rows = ratings.rows.select("row", "rater", "output", "score", "type")
    rows = rows.filter((ratings.rows["criterion"] == criterion) & ~ratings.rows["excluded"])
    keys = find_indices(rows["output"], outputs)
    if (keys < 0).any():
        rows, keys = rows.filter(keys >= 0), keys[keys >= 0]
    for version, row_type in enumerate(("REF", "BAD_REF"), 1):
        keys[(rows["type"] == row_type).to_numpy()] += version * len(outputs)
    raters = rows["rater"].unique().sort()
    bits = len(raters).bit_length()
    keys <<= bits
    keys |= find_indices(rows["rater"], raters)
    keys, cell = renumber_codes(keys)
    scores, score_counts = rows["score"].to_numpy(), sum_by_group(cell)
    score, repeated = sum_by_group(cell, scores) / score_counts, np.flatnonzero(score_counts > 1)
    repeated_rows = np.flatnonzero((score_counts > 1)[cell])
    scatter = sum_by_group(
        renumber_codes(cell[repeated_rows])[1], (scores[repeated_rows] - score[cell[repeated_rows]]) ** 2
    )
    row = find_group_minima(cell, rows["row"].cast(pl.Int64).to_numpy()).astype(np.uint32)
    return Cells(
        raters, keys >> bits, keys & (2**bits - 1), score, row, repeated, score_counts[repeated] - 1, scatter
    )
