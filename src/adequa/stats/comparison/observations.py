"""The input of a comparison of systems: one weighted observation for each rater and rated item."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from adequa.stats.arrays import (
    Bools,
    Floats,
    Ints,
    cross_tabulate,
    divide_or_zero,
    join_codes,
    renumber_codes,
    sum_by_group,
)
from adequa.stats.cells import Cells, Layout, get_layout
from adequa.stats.ratings import Ratings
from adequa.stats.sampling import compute_weights, get_strata
from adequa.stats.shared_outputs import select_unbiased_items
from adequa.stats.subsets import Partition, count_distinct_codes, iter_batch_indices, nest_codes

_MAX_GROUPS = 200


@dataclass(frozen=True)
class WeightedCellScores:
    """Per-cell scores and weights from a scoring method, sorted by output.

    A cell is one rater's score of one output. `share` is the cell's weight within its output. `value` is on
    the rating scale and still includes the rater's bias. `row` is the index of the cell's first data row.
    """

    output: Ints
    rater: Ints
    share: Floats
    value: Floats
    row: Ints

    @staticmethod
    def from_cells(cells: Cells, output_scores: Floats) -> "WeightedCellScores":
        """Return `cells` with equal weights per output, shifted so that their means equal `output_scores`.

        Cells of an output whose score is NaN are dropped.
        """
        share = 1 / sum_by_group(cells.output)[cells.output]
        shift = output_scores[cells.output] - sum_by_group(cells.output, share * cells.score)[cells.output]
        evidence = WeightedCellScores(
            cells.output, cells.rater, share, cells.score + shift, cells.row.astype(np.int64)
        )
        return evidence.select(~np.isnan(shift)) if np.isnan(shift).any() else evidence

    def select(self, mask: Bools) -> "WeightedCellScores":
        """Return the cells in `mask`, with their shares scaled to sum to 1 again."""
        output, share = self.output[mask], self.share[mask]
        share = share / sum_by_group(output, share)[output]
        return WeightedCellScores(output, self.rater[mask], share, self.value[mask], self.row[mask])


@dataclass(frozen=True)
class Observations:
    """The weighted observations and factor codes to which the system comparison model is fitted.

    A cell of an output that several systems share is one observation for each of them. `factors` has a
    zero-based code for each observation's `item`, `group`, `segment`, `rater` and, if there are several,
    `document`. A group is one system in one stratum. `group_weights` (groups by systems) has each stratum's
    proportion of its system's test set. `systems` and `items` map codes to layout indices.

    The observations are a batch of `subsets`, which share no level of any factor and no code in `system`.
    Levels are numbered subset by subset. `subset_indices` has each subset's index in the layout.
    """

    factors: dict[str, Ints]
    system: Ints
    weight: Floats
    value: Floats
    group_weights: Floats
    systems: Ints
    items: Ints
    subsets: Partition
    subset_indices: Ints
    _crossings: dict[frozenset[str], "FactorLevels"] = field(default_factory=dict, repr=False)

    @property
    def system_count(self) -> int:
        """The number of systems in each subset."""
        return int(self.group_weights.shape[1])

    @property
    def stratum_count(self) -> int:
        return len(self.group_weights) // self.system_count

    def sum_by_system(self, system: Ints, values: Floats | None = None) -> Floats:
        """Return the sums of `values`, or the counts, by the codes `system`, as subsets by systems."""
        return sum_by_group(system, values, len(self.systems)).reshape(-1, self.system_count)

    def cross_factors(self, *names: str) -> "FactorLevels":
        """Return the distinct combinations of the factors in `names`. The result is cached."""
        key = frozenset(names) - ({"document"} if "segment" in names else set())
        if key not in self._crossings:
            if key == {"group", "segment"} or len(key) == 1:
                code = self.factors["item" if len(key) > 1 else next(iter(key))]
            elif key == {"group", "segment", "rater"}:
                return self._crossings.setdefault(
                    key, FactorLevels(np.arange(len(self.weight)), None, self.weight, self.subsets)
                )
            else:
                *others, last = sorted(key)
                last_code = self.factors[last]
                code = renumber_codes(self.cross_factors(*others).code * (last_code.max() + 1) + last_code)[1]
            example = np.empty(code.max() + 1, np.int64)
            example[code] = np.arange(len(code))
            # setdefault makes concurrent threads share the first cached result.
            self._crossings.setdefault(
                key,
                FactorLevels(
                    code, example, sum_by_group(code, self.weight), self.subsets.partition_levels(code)
                ),
            )
        return self._crossings[key]


class FactorLevels:
    """The levels (distinct value combinations) of one or more crossed factors.

    `code` is each observation's level, `example` the index of one observation per level, and `weight` each
    level's total weight. If `example` is None, every observation is a separate level. `subsets` partitions
    the levels.
    """

    def __init__(self, code: Ints, example: Ints | None, weight: Floats, subsets: Partition) -> None:
        self.subsets = subsets
        self.code, self.weight = code, weight
        self.example = code if example is None else example
        self._squares: dict[int, Floats] = {}

    # These two results are not cached: each can be as long as the data, and there are dozens.
    @property
    def squared_weight(self) -> Floats:
        return self.weight**2

    def find_parents(self, coarser: "FactorLevels") -> Ints:
        """Return, for each level, the level of `coarser` that contains it."""
        return coarser.code if self.example is self.code else coarser.code[self.example]

    def sum_squared_weights(self, coarser: "FactorLevels") -> Floats:
        """Return, for each level of `coarser`, the sum of the squared weights of the levels in it."""
        if id(coarser) not in self._squares:
            self._squares[id(coarser)] = sum_by_group(self.find_parents(coarser), self.squared_weight)
        return self._squares[id(coarser)]


def iter_observations(ratings: Ratings, evidence: WeightedCellScores) -> Iterator[Observations]:
    """Yield the comparison model's observations from `evidence`, in batches of subsets with the same factors.

    Ratings without subsets give one batch, or none if no system has a rating.
    """
    layout = get_layout(ratings.items)
    is_sampled = select_unbiased_items(layout, sum_by_group(evidence.output, None, len(layout.outputs)) > 0)
    if not len(items := np.flatnonzero(is_sampled)):
        return
    item_weights, subset = compute_weights(ratings, is_sampled), layout.subset[items]
    segment, document = layout.segment[items], layout.document[items]
    cluster = np.where(document < 0, document.max() + 1 + segment, document)
    system_counts, segment_counts, document_counts, cluster_counts = (
        count_distinct_codes(subset, code, layout.subset[-1] + 1)
        for code in (layout.system[items], segment, document + 1, cluster)
    )
    has_documents = (document_counts > 1) & (cluster_counts < segment_counts)
    has_one_segment = count_distinct_codes(layout.subset, layout.segment) == 1
    cell_rater = nest_codes(layout.get_output_subsets()[evidence.output], evidence.rater)[1]
    # The bias of a rater with a single rating is part of the noise, so all such raters share one level.
    cell_rater_level = np.where((sum_by_group(cell_rater) == 1)[cell_rater], 0, cell_rater + 1)

    def build_batch(indices: Ints | slice) -> Observations:
        batch_items = items[indices]
        subset_indices, item_subset = renumber_codes(subset[indices])
        system = nest_codes(item_subset, layout.system[batch_items])[1]
        systems = np.empty(system.max() + 1, np.int64)
        systems[system] = layout.system[batch_items]
        item, cell = join_codes(layout.output[batch_items], evidence.output, len(layout.outputs))
        item_segment, item_cluster = (
            nest_codes(item_subset, code[indices])[1] for code in (segment, cluster)
        )
        first_subset, observation_subset = subset_indices[0], item_subset[item]
        if ratings.design.stages:
            sampling_unit = item_cluster if document_counts[first_subset] > 1 else item_segment
            group, group_weights = _assign_groups(ratings, layout, batch_items, systems, sampling_unit)
        else:
            group, group_weights = system, np.eye(system_counts[first_subset])
        factors, weight = {"group": group[item]}, evidence.share[cell]
        if has_one_segment[first_subset]:
            # A test set of one segment permits no inference across segments, so raters are the sampling unit.
            rater = renumber_codes(cell_rater[cell])[1]
            factors |= {"item": np.arange(len(item)), "segment": rater, "rater": observation_subset}
            batch_items = batch_items[item]
        else:
            rater = nest_codes(observation_subset, cell_rater_level[cell])[1]
            factors |= {"item": item, "segment": item_segment[item], "rater": rater}
            factors |= {"document": item_cluster[item]} if has_documents[first_subset] else {}
            weight = weight * item_weights[indices][item]
        return Observations(
            factors,
            system[item],
            weight,
            evidence.value[cell],
            group_weights,
            systems,
            batch_items,
            Partition.from_codes(observation_subset),
            subset_indices,
        )

    batch_key = 4 * system_counts + 2 * has_documents + has_one_segment
    yield from map(build_batch, iter_batch_indices(subset, batch_key))


def _assign_groups(
    ratings: Ratings, layout: Layout, items: Ints, systems: Ints, cluster: Ints
) -> tuple[Ints, Floats]:
    """Return each item's group, and `Observations.group_weights`.

    Only a whole sample that a study drew is stratified. A stratum in which some system has fewer than two
    rated clusters joins the largest stratum.
    """
    system_count, system = len(systems), np.searchsorted(systems, layout.system[items])
    stratum = get_strata(ratings)
    if not 1 < stratum.max() + 1 <= _MAX_GROUPS // system_count:
        return system, np.eye(system_count)
    group, cluster_count = stratum[items] * system_count + system, cluster.max() + 1
    rated_cluster_counts = sum_by_group(
        renumber_codes(group * cluster_count + cluster)[0] // cluster_count,
        None,
        (stratum.max() + 1) * system_count,
    )
    is_kept = rated_cluster_counts.reshape(-1, system_count).min(axis=1) >= 2
    largest_stratum = np.argmax(sum_by_group(stratum) * is_kept)
    stratum = renumber_codes(np.where(is_kept[stratum], stratum, largest_stratum))[1]
    sizes = cross_tabulate(stratum, layout.system + 1)[:, systems + 1]
    shares = divide_or_zero(sizes, sizes.sum(axis=0, keepdims=True) + np.zeros_like(sizes))
    return stratum[items] * system_count + system, np.vstack([np.diag(row) for row in shares])
