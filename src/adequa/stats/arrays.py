"""Grouped sums, encodings and joins over arrays of integer codes for raters, items and other factors."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse import csr_array

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Part = TypeVar("Part")
Result = TypeVar("Result")
Number = TypeVar("Number", float, Floats)


_MAX_DENSE_CELLS = 200_000
# A formula's intermediate arrays stay in the processor's cache when it takes this many entries at once.
_BLOCK_SIZE = 131_072
_THREAD_COUNT = 2
# Hash collisions are so rare that the first seed nearly always succeeds.
_MAX_HASH_SEEDS = 8


def iter_blocks(size: int, width: int = 1) -> Iterator[slice]:
    """Yield slices that split `size` rows of `width` entries into cache-sized blocks."""
    step = max(_BLOCK_SIZE // width, 1)
    return (slice(start, start + step) for start in range(0, size, step))


def parallel_map(function: Callable[[Part], Result], parts: Sequence[Part]) -> list[Result]:
    """Return `function(part)` for each of `parts`, in order, using threads. NumPy releases the GIL."""
    if len(parts) < 2:
        return [function(part) for part in parts]
    with ThreadPoolExecutor(_THREAD_COUNT) as pool:
        return list(pool.map(function, parts))


def sum_by_group(group: Ints, values: Floats | Bools | None = None, size: int = 0) -> Floats:
    """Return the sum of `values` in each of at least `size` groups, or the count if `values` is None."""
    return np.bincount(group, values, size).astype(np.float64, copy=False)


def divide_or_zero(numerator: Floats, denominator: Floats) -> Floats:
    """Return `numerator / denominator`, or 0 where `denominator` is at most 1e-12."""
    return np.divide(numerator, denominator, out=np.zeros(np.shape(numerator)), where=denominator > 1e-12)


def average_by_group(group: Ints, values: Floats, size: int = 0) -> Floats:
    """Return the mean of `values` in each of at least `size` groups, or 0 for an empty group."""
    return divide_or_zero(sum_by_group(group, values, size), sum_by_group(group, None, size))


def cross_tabulate(row: Ints, column: Ints, values: Floats | None = None, width: int = 0) -> Any:
    """Return the sums of `values`, or the counts, by `row` and `column`. A large result is sparse."""
    height, width = int(row.max()) + 1, width or int(column.max()) + 1
    if height * width <= max(_MAX_DENSE_CELLS, 4 * len(row)):
        return sum_by_group(row * width + column, values, height * width).reshape(height, width)
    return csr_array((np.ones(len(row)) if values is None else values, (row, column)), (height, width))


def compute_gram_matrix(matrix: Any, weights: Floats | None = None) -> Floats:
    """Return Xᵀ diag(weights) X as a dense array, for a dense or sparse `matrix` X."""
    product = matrix.T @ (matrix if weights is None else matrix * weights[:, None])
    return product if isinstance(product, np.ndarray) else np.asarray(product.toarray())


def sort_codes(codes: Ints) -> tuple[Ints, Ints]:
    """Return the non-negative `codes` in stable ascending order, and their original indices."""
    bits = len(codes).bit_length()
    if int(codes.max(initial=0)).bit_length() + bits > 63:
        order = np.argsort(codes, kind="stable")
        return codes[order], order
    # Sorting codes with the index packed into their low bits is three times as fast as an argsort.
    packed = codes.astype(np.int64)
    packed <<= bits
    packed |= np.arange(len(codes))
    packed.sort()
    order = packed & (2**bits - 1)
    packed >>= bits
    return packed, order


def renumber_codes(codes: Ints) -> tuple[Ints, Ints]:
    """Return the sorted distinct values of the non-negative `codes`, and each entry's index among them."""
    span = int(codes.max(initial=-1)) + 1
    if span <= 4 * len(codes):
        used = np.zeros(span, bool)
        used[codes] = True
        return np.flatnonzero(used), codes if used.all() else (np.cumsum(used) - 1)[codes]
    codes, order = sort_codes(codes)
    is_first = np.r_[True, codes[1:] != codes[:-1]]
    codes, rank = codes[is_first], np.cumsum(is_first)
    inverse = np.empty_like(order)
    rank -= 1
    inverse[order] = rank
    return codes, inverse


def compute_midranks(group: Ints, values: Floats) -> tuple[Ints, Ints, Floats, Floats]:
    """Return each entry's tie index, and each tie's group, size and midrank.

    A *tie* is a set of equal values in one group; ties are sorted by group and value. The midrank is the
    number of lower values in the group plus half the tie's size.
    """
    distinct, level = encode_values(pl.Series(values))
    width = max(len(distinct), 1)
    keys, tie = renumber_codes(group * width + (distinct.rank("ordinal").to_numpy() - 1)[level])
    tie_group, size = keys // width, sum_by_group(tie)
    count = sum_by_group(tie_group, size)
    return tie, tie_group, size, np.cumsum(size) - size / 2 - (np.cumsum(count) - count)[tie_group]


def join_codes(left: Ints, right: Ints, size: int) -> tuple[Ints, Ints]:
    """Return the index pairs (i, j) with left[i] == right[j], as two arrays.

    All codes must be below `size`, and `right` must be sorted.
    """
    count = np.bincount(right, minlength=size)
    return _expand_ranges((np.cumsum(count) - count)[left], count[left])


def list_pairs_within_groups(group: Ints) -> tuple[Ints, Ints]:
    """Return the index pairs i < j with group[i] == group[j], as two arrays. `group` must be sorted."""
    after = np.arange(1, len(group) + 1)
    return _expand_ranges(after, np.cumsum(np.bincount(group))[group] - after)


def _expand_ranges(start: Ints, length: Ints) -> tuple[Ints, Ints]:
    """Return the range number and the value of each element of the ranges [start, start + length)."""
    range_index = np.repeat(np.arange(len(length)), length)
    position = (start - np.cumsum(length) + length)[range_index]
    position += np.arange(len(range_index))
    return range_index, position


def find_group_minima(group: Ints, values: Ints) -> Ints:
    """Return the minimum of `values` in each group. No group may be empty."""
    minima = np.full(group.max(initial=-1) + 1, values.max(initial=0))
    np.minimum.at(minima, group, values)
    return minima


def find_connected_components(first: Ints, second: Ints, size: int) -> Ints:
    """Return the connected component of each of `size` nodes, for edges from `first` to `second`.

    Components are numbered by their lowest node. SciPy's `connected_components` gives the same result, but
    its import and its sparse matrix slow every fit.
    """
    root = np.arange(size)
    while len(first):
        np.minimum.at(root, np.maximum(first, second), np.minimum(first, second))
        while (root != (parent := root[root])).any():
            root = parent
        first, second = root[first], root[second]
        is_unmerged = first != second
        first, second = first[is_unmerged], second[is_unmerged]
    return renumber_codes(root)[1]


def to_rounded_series(values: Floats) -> pl.Series:
    """Return `values` rounded to 8 decimals, with null for NaN, so that summation order has no effect."""
    return pl.Series(values.round(8) + 0.0, nan_to_null=True)


def find_indices(values: pl.Series, names: pl.Series) -> Ints:
    """Return the index of each of `values` in the distinct `names`, or -1 if it is absent."""
    if values.is_empty() or names.is_empty():
        return np.full(len(values), -1)
    if values.equals(names):
        return np.arange(len(names))
    # Searching integers is several times faster than strings, so look up by hash and verify the match.
    for seed in range(_MAX_HASH_SEEDS):
        hashes = names.hash(seed).to_numpy()
        order = np.argsort(hashes)
        hashes = hashes[order]
        if (hashes[1:] > hashes[:-1]).all():
            break
    indices: Ints = order[_search_hashes(hashes, values.hash(seed).to_numpy())]
    indices[names.gather(indices).ne_missing(values).to_numpy()] = -1
    return indices


def _search_hashes(hashes: NDArray[np.uint64], queries: NDArray[np.uint64]) -> Ints:
    """Return `np.searchsorted(hashes, queries)`, capped at the last index.

    Hashes are uniformly distributed, so a table of their leading bits gives a close starting index.
    """
    # A sparse table has fewer ties, for as long as it stays in the cache.
    bits = len(hashes).bit_length()
    bits = max(bits + 1, min(bits + 5, 17))
    shift = np.uint64(64 - bits)
    count = np.bincount((hashes >> shift).view(np.int64), minlength=2**bits)
    first = np.minimum(np.cumsum(count) - count, len(hashes) - 1)
    hashes = np.append(hashes[:-1], np.uint64(2**64 - 1))
    indices: Ints = first.take((queries >> shift).view(np.int64))
    pending = np.flatnonzero(hashes.take(indices) < queries)
    while len(pending):
        indices[pending] += 1
        pending = pending[hashes.take(indices[pending]) < queries[pending]]
    return indices


def encode_values(values: pl.Series) -> tuple[pl.Series, Ints]:
    """Return the distinct `values` in order of appearance, and each entry's index in them (null is -1)."""
    names = (
        values.clear()
        if values.null_count() == len(values)
        else values.drop_nulls().unique(maintain_order=True)
    )
    return names, find_indices(values, names)
