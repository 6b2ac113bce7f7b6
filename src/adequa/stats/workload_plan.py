"""Distributes blocks of work among annotators with quotas and limits.

This is a bipartite matching with capacities, in which a block cannot be divided. It is solved greedily in
sample order, with augmenting paths where annotators' limits conflict.
"""

import heapq
import math
import random
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

# Bounds the recursion of an augmenting path.
_MAX_PATH_LENGTH = 50


@dataclass(frozen=True)
class UnitDemand:
    id: int
    # The number of ratings that it has, that are leased, or that remain reserved.
    taken: int
    max_ratings: int
    # The number of translations that an annotator rates for it, which is above 1 if it is shown repeatedly.
    cost: int = 1


@dataclass(frozen=True)
class Block:
    """A document, or a segment, with the units of all systems."""

    units: Sequence[UnitDemand]
    document: str | None = None
    domain: str | None = None


@dataclass(frozen=True)
class Scope:
    """The documents and domains that an annotator may rate. If both are empty, there is no limit."""

    documents: frozenset[str] = frozenset()
    domains: frozenset[str] = frozenset()

    @property
    def is_limited(self) -> bool:
        return bool(self.documents or self.domains)

    def includes_document(self, document: str | None, domain: str | None) -> bool:
        return not self.is_limited or document in self.documents or domain in self.domains


@dataclass(eq=False)
class Annotator:
    """An annotator's limits, and the units that they hold. `plan_workloads` updates the last two fields."""

    quota: int | None
    scope: Scope = field(default_factory=Scope)
    unit_ids: set[int] = field(default_factory=set)
    load: int = 0

    @property
    def shortfall(self) -> float:
        return math.inf if self.quota is None else self.quota - self.load


@dataclass(eq=False)
class _Slot:
    """One rating of a block."""

    block: Block
    unit_ids: tuple[int, ...]
    cost: int
    # Whether it exceeds the ratings that an annotator without a quota is asked for.
    is_optional: bool
    # Whether it is the first rating of units whose block is already rated or reserved for other systems.
    is_outstanding: bool
    owner: Annotator | None = None


def plan_workloads(
    blocks: Sequence[Block], annotators: Sequence[Annotator], *, base_ratings: int = 1, overlap: float = 0
) -> list[list[tuple[int, ...]]]:
    """Return, for each of `annotators`, the unit ids of each block that is newly assigned to them.

    `blocks` are in sample order. Partly rated blocks are completed before any other is begun. Annotators with
    a restricted scope are assigned first, and then those with a quota. The remainder of `base_ratings`
    ratings per unit is divided equally among those without a quota. The fraction `overlap` of the blocks gets
    one more rating. No annotator gets a unit twice.
    """
    slots = list(_build_slots(blocks, len(annotators), base_ratings, overlap))
    slots.sort(key=lambda slot: not slot.is_outstanding)
    for slot in slots:
        if slot.is_outstanding:
            _assign_outstanding_slot(slot, annotators)
    matching = _Matching([slot for slot in slots if not slot.owner])
    served: list[Annotator] = []
    for is_limited, has_quota in ((True, True), (True, False), (False, True), (False, False)):
        group = [
            a for a in annotators if (a.scope.is_limited, a.quota is not None) == (is_limited, has_quota)
        ]
        matching.fill_quotas(group)
        if has_quota:
            while any(matching.exchange_slots(annotator) for annotator in group):
                matching.fill_quotas(group)
            served += group
            matching.round_up_quotas(group, sum(annotator.shortfall for annotator in served))
    plans: dict[Annotator, list[tuple[int, ...]]] = {annotator: [] for annotator in annotators}
    for slot in slots:
        if slot.owner:
            plans[slot.owner].append(slot.unit_ids)
    return list(plans.values())


def _assign_outstanding_slot(slot: _Slot, annotators: Sequence[Annotator]) -> None:
    """Give `slot` to an annotator below their quota, preferably one who has the block's other systems."""
    block_unit_ids = [unit.id for unit in slot.block.units]
    candidates = [
        annotator
        for annotator in annotators
        if annotator.shortfall > 0
        and annotator.scope.includes_document(slot.block.document, slot.block.domain)
        and annotator.unit_ids.isdisjoint(slot.unit_ids)
    ]
    holders = [annotator for annotator in candidates if not annotator.unit_ids.isdisjoint(block_unit_ids)]
    _set_owner(slot, min(holders or candidates, key=lambda each: each.load / (each.quota or 1), default=None))


def _build_slots(
    blocks: Sequence[Block], annotator_count: int, base_ratings: int, overlap: float
) -> Iterator[_Slot]:
    """Yield the missing ratings of `blocks`, pass by pass. An overlap rating belongs to the first pass."""
    passes: dict[int, list[_Slot]] = {}
    for index, block in enumerate(blocks):
        # Systematic sampling, so that every prefix of the sample has the same share of overlap.
        extra = math.ceil(round((index + 1) * overlap, 9)) - math.ceil(round(index * overlap, 9))
        limits = [min(unit.max_ratings + extra, unit.taken + annotator_count) for unit in block.units]
        for rating in range(max(limits, default=0)):
            if units := [
                u for u, limit in zip(block.units, limits, strict=True) if u.taken <= rating < limit
            ]:
                unit_ids, cost = tuple(unit.id for unit in units), sum(unit.cost for unit in units)
                is_outstanding = rating == 0 and any(unit.taken for unit in block.units)
                slot = _Slot(block, unit_ids, cost, rating >= base_ratings + extra, is_outstanding)
                passes.setdefault(max(rating - extra, 0), []).append(slot)
    for pass_index in sorted(passes):
        yield from passes[pass_index]


class _Matching:
    def __init__(self, slots: list[_Slot]) -> None:
        self._slots = slots
        self._mean_cost = sum(slot.cost for slot in slots) / max(len(slots), 1)
        self._random = random.Random(0)
        self._slots_by_scope: dict[Scope, list[_Slot]] = {}
        # The index of each annotator's first slot that may be free.
        self._cursors: dict[Annotator, int] = {}
        self._donated_slot_queues: dict[Scope, deque[_Slot]] = {}

    def fill_quotas(self, group: list[Annotator]) -> None:
        """Assign slots that fit, always to the annotator of `group` with the least share of their quota."""
        indices = {annotator: index for index, annotator in enumerate(group)}
        heap = [(self._draw_filled_share(annotator), index) for annotator, index in indices.items()]
        heapq.heapify(heap)
        # The annotators from whom an augmenting path may still start.
        donors = {annotator for annotator in group if annotator.quota is not None}
        while heap:
            annotator = group[heapq.heappop(heap)[1]]
            if annotator.shortfall <= 0:
                continue
            visited: set[Annotator] = set()
            if path := self._apply_augmenting_path(annotator, donors, visited, _MAX_PATH_LENGTH):
                for changed in path:
                    heapq.heappush(heap, (self._draw_filled_share(changed), indices[changed]))
            elif not self._find_free_slot(annotator, math.inf):
                donors -= visited

    def exchange_slots(self, annotator: Annotator) -> bool:
        """Exchange some of the annotator's slots for a larger free one, if that brings their quota nearer.

        The slots to release are a solution of the subset sum problem. Returns whether there was one.
        """
        if annotator.shortfall <= 0 or not (larger := self._find_smallest_free_slot(annotator)):
            return False
        subsets: dict[int, list[_Slot]] = {0: []}
        for slot in reversed(self._slots):
            if slot.owner is annotator:
                for total, subset in list(subsets.items()):
                    if total + slot.cost < larger.cost:
                        subsets.setdefault(total + slot.cost, [*subset, slot])
        if not (totals := [total for total in subsets if larger.cost - total <= annotator.shortfall]):
            return False
        for slot in subsets[min(totals)]:
            _set_owner(slot, None)
        _set_owner(larger, annotator)
        self._cursors.clear()
        return True

    def round_up_quotas(self, group: list[Annotator], total_shortfall: float) -> None:
        """Give an annotator below their quota the smallest free slot, although it does not fit.

        This applies if it brings them nearer to their quota, if they have no work, or if the quotas together
        cover it.
        """
        for annotator in sorted(group, key=lambda each: -each.shortfall):
            while annotator.shortfall > 0 and (slot := self._find_smallest_free_slot(annotator)):
                if annotator.load and slot.cost > max(2 * annotator.shortfall, total_shortfall):
                    break
                total_shortfall -= slot.cost
                _set_owner(slot, annotator)

    def _apply_augmenting_path(
        self, annotator: Annotator, donors: set[Annotator], visited: set[Annotator], max_length: int
    ) -> list[Annotator]:
        """Give `annotator` a free slot, or that of a donor who gets another. Return all who changed."""
        if free_slot := self._find_free_slot(annotator, annotator.shortfall):
            _set_owner(free_slot, annotator)
            return [annotator]
        visited.add(annotator)
        if annotator not in donors or not max_length or self._find_free_slot(annotator, math.inf):
            return []
        if annotator.scope not in self._donated_slot_queues:
            self._donated_slot_queues[annotator.scope] = deque(self._get_slots(annotator.scope))
        queue = self._donated_slot_queues[annotator.scope]
        for _ in range(len(queue)):
            # The next search continues where this one ends.
            queue.rotate()
            slot = queue[0]
            if (donor := slot.owner) is None or donor not in donors or donor in visited:
                continue
            if slot.cost <= annotator.shortfall and annotator.unit_ids.isdisjoint(slot.unit_ids):
                _set_owner(slot, annotator)
                if path := self._apply_augmenting_path(donor, donors, visited, max_length - 1):
                    return [annotator, *path]
                _set_owner(slot, donor)
        return []

    def _draw_filled_share(self, annotator: Annotator) -> float:
        """Return the filled share of the quota, with jitter so that overlap pairs different annotators.

        It is negative for an annotator without work. The smallest quota then chooses first, while the short
        blocks that fit it are free.
        """
        if annotator.quota and not annotator.load:
            return -1 / annotator.quota
        return (annotator.load + self._random.random() * self._mean_cost) / (annotator.quota or 1)

    def _find_free_slot(self, annotator: Annotator, max_cost: float) -> _Slot | None:
        return next((slot for slot in self._iterate_free_slots(annotator) if slot.cost <= max_cost), None)

    def _find_smallest_free_slot(self, annotator: Annotator) -> _Slot | None:
        return min(self._iterate_free_slots(annotator), key=lambda slot: slot.cost, default=None)

    def _iterate_free_slots(self, annotator: Annotator) -> Iterator[_Slot]:
        slots = self._get_slots(annotator.scope)
        is_at_head = True
        for index in range(self._cursors.get(annotator, 0), len(slots)):
            slot = slots[index]
            is_available = not slot.owner and not (slot.is_optional and annotator.quota is None)
            if is_available and annotator.unit_ids.isdisjoint(slot.unit_ids):
                is_at_head = False
                yield slot
            elif is_at_head:
                self._cursors[annotator] = index + 1

    def _get_slots(self, scope: Scope) -> list[_Slot]:
        if scope not in self._slots_by_scope:
            self._slots_by_scope[scope] = [
                slot
                for slot in self._slots
                if scope.includes_document(slot.block.document, slot.block.domain)
            ]
        return self._slots_by_scope[scope]


def _set_owner(slot: _Slot, annotator: Annotator | None) -> None:
    if slot.owner:
        slot.owner.unit_ids.difference_update(slot.unit_ids)
        slot.owner.load -= slot.cost
    slot.owner = annotator
    if annotator:
        annotator.unit_ids.update(slot.unit_ids)
        annotator.load += slot.cost
