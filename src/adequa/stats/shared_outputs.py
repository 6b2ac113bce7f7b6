"""An unbiased sample of each system's items when identical outputs share their ratings.

A system that is added late, or is no longer scheduled, is rated only where its output equals that of a
scheduled system. Those items are not representative, so they are subsampled to the rate of its other items.
"""

import numpy as np

from adequa.stats.arrays import Bools, divide_or_zero, sum_by_group
from adequa.stats.cells import Layout

# Standard errors by which shared items must be rated more often than a system's own.
_MIN_IMBALANCE_Z = 2.0


def select_unbiased_items(layout: Layout, rated: Bools) -> Bools:
    """Return which items count towards their system's score. `rated` is indexed by output."""
    is_counted = (layout.system >= 0) & rated[layout.output]
    if len(layout.outputs) == len(layout.output) or not is_counted.any():
        return is_counted
    size, system = len(layout.systems) + 1, layout.system + 1
    coverage = divide_or_zero(sum_by_group(system, is_counted, size), sum_by_group(system, None, size))
    max_coverage = np.zeros(len(layout.outputs))
    np.maximum.at(max_coverage, layout.output, coverage[system])
    is_shared = max_coverage[layout.output] > coverage[system]
    (shared_count, shared_rated), (own_count, own_rated) = (
        (sum_by_group(system, part, size), sum_by_group(system, part & is_counted, size))
        for part in (is_shared, ~is_shared)
    )
    own_share = divide_or_zero(own_rated, own_count)
    error = np.sqrt(
        coverage * (1 - coverage) * divide_or_zero(shared_count + own_count, shared_count * own_count)
    )
    is_imbalanced = (
        divide_or_zero(divide_or_zero(shared_rated, shared_count) - own_share, error) > _MIN_IMBALANCE_Z
    )
    for system_index in np.flatnonzero(is_imbalanced):
        candidates = np.flatnonzero((system == system_index) & is_shared & is_counted)
        # An order that depends neither on the scores nor on the order of the rows.
        sample_order = np.argsort(layout.outputs.gather(layout.output[candidates]).hash().to_numpy())
        is_counted[
            candidates[sample_order[round(own_share[system_index] * shared_count[system_index]) :]]
        ] = False
    return is_counted
