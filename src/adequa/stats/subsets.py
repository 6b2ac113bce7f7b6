"""Array operations for fitting many independent subsets of the ratings at once.

A *subset* is analysed as if the other ratings did not exist. The subsets of a *batch* have the same number of
systems, so their results are stacked along a leading axis. A whole study is a batch of one subset.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from adequa.stats.arrays import Bools, Floats, Ints, renumber_codes


class Partition:
    """The division of an array of `length` entries into consecutive, non-empty subsets at `starts`."""

    def __init__(self, starts: Ints, length: int) -> None:
        self.starts, self.sizes = starts, np.diff(starts, append=length)

    @staticmethod
    def from_codes(subset: Ints) -> "Partition":
        """Return the partition of the sorted codes `subset`, which run from 0 without a gap."""
        return Partition(np.searchsorted(subset, np.arange(subset[-1] + 1)), len(subset))

    def __len__(self) -> int:
        return len(self.starts)

    @cached_property
    def slices(self) -> list[slice]:
        return list(map(slice, self.starts.tolist(), (self.starts + self.sizes).tolist()))

    def sum(self, values: Floats | Bools) -> Floats:
        """Return each subset's sum of `values`."""
        return np.add.reduceat(values, self.starts, dtype=np.float64)

    def repeat(self, values: NDArray[Any]) -> NDArray[Any]:
        """Return the per-subset `values` in a shape that broadcasts against the entries."""
        return values if len(self) == 1 else np.repeat(values, self.sizes, axis=0)

    def partition_levels(self, code: Ints) -> "Partition":
        """Return the partition of the levels of `code`, which are numbered consecutively by subset."""
        return Partition(np.minimum.reduceat(code, self.starts), int(code.max()) + 1)

    def compute_cross_products(self, left: Floats, right: Floats) -> Floats:
        """Return the stack of `left[rows].T @ right[rows]` for each subset's rows."""
        return np.array([left[rows].T @ right[rows] for rows in self.slices])

    def transform_rows(self, values: Floats, transforms: Floats) -> Floats:
        """Return the rows of `values`, each multiplied by its subset's matrix or vector in `transforms`."""
        result = np.empty((len(values), *transforms.shape[2:]))
        for rows, transform in zip(self.slices, transforms, strict=True):
            np.matmul(values[rows], transform, out=result[rows])
        return result


def nest_codes(subset: Ints, code: Ints) -> tuple[Ints, Ints]:
    """Number the distinct (`subset`, `code`) pairs in ascending order. Both arrays must be non-negative.

    Return each pair's subset, and each entry's pair.
    """
    width = int(code.max(initial=0)) + 1
    keys, nested = renumber_codes(subset * width + code if subset.any() else code)
    return keys // width, nested


def count_distinct_codes(subset: Ints, code: Ints, subset_count: int = 0) -> Ints:
    """Return the number of distinct values of `code` in each of at least `subset_count` subsets."""
    return np.bincount(nest_codes(subset, code)[0], minlength=subset_count)


def iter_batch_indices(subset: Ints, key: Ints) -> Iterator[Ints | slice]:
    """Yield the indices into `subset` of each batch. Subsets with an equal `key` form a batch."""
    keys = np.unique(key[np.flatnonzero(np.bincount(subset))])
    for value in keys:
        yield slice(None) if len(keys) == 1 else np.flatnonzero((key == value)[subset])


def divide_where(numerator: Floats, denominator: Floats | Ints, mask: Bools) -> Floats:
    """Return `numerator / denominator` where `mask` is true and `denominator` is nonzero, and else 0."""
    return np.divide(
        numerator, denominator, out=np.zeros(np.shape(numerator)), where=mask & (denominator != 0)
    )
