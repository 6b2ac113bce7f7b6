"""The distribution of blocks among annotators, checked against a maximum flow."""

import random
from collections import Counter
from itertools import combinations, count

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_flow

from adequa.stats.workload_plan import Annotator, Block, Scope, UnitDemand, plan_workloads


def build_blocks(sizes, domains=None, max_ratings=1):
    unit_ids = count()
    return [
        Block([UnitDemand(next(unit_ids), 0, max_ratings) for _ in range(size)], f"d{index}", domain)
        for index, (size, domain) in enumerate(zip(sizes, domains or [None] * len(sizes), strict=True))
    ]


def compute_max_assignable(blocks, annotators, max_ratings):
    """Return the maximum flow from the quotas to blocks of one unit."""
    first_block, sink = 1 + len(annotators), 1 + len(annotators) + len(blocks)
    capacities = np.zeros((sink + 1, sink + 1), np.int32)
    capacities[first_block:sink, sink] = max_ratings
    for node, annotator in enumerate(annotators, 1):
        capacities[0, node] = annotator.quota
        capacities[node, first_block:sink] = [
            annotator.scope.includes_document(None, b.domain) for b in blocks
        ]
    return maximum_flow(csr_array(capacities), 0, sink).flow_value


@pytest.mark.parametrize("max_ratings", [1, 2])
def test_conflicting_limits_are_filled_as_far_as_a_maximum_flow(max_ratings):
    for seed in range(150):
        rng = random.Random(seed)
        blocks = build_blocks([1] * 30, rng.choices("abcde", k=30), max_ratings)
        annotators = [
            Annotator(rng.randint(1, 10 * max_ratings), Scope(domains=frozenset(rng.sample("abcde", 2))))
            for _ in range(5)
        ]
        plans = plan_workloads(blocks, annotators)
        assert sum(map(len, plans)) == compute_max_assignable(blocks, annotators, max_ratings), seed
        assert all(len(set(plan)) == len(plan) for plan in plans)


def test_quotas_that_add_up_to_the_study_cover_it_to_within_one_block():
    for seed in range(100):
        rng = random.Random(seed)
        sizes = [rng.randint(1, 17) for _ in range(25)]
        cuts = [0, *sorted(rng.sample(range(1, sum(sizes)), 3)), sum(sizes)]
        annotators = [Annotator(int(quota)) for quota in np.diff(cuts)]
        plans = plan_workloads(build_blocks(sizes), annotators)
        assert sum(map(len, plans)) == len(sizes), seed
        assert all(abs(annotator.shortfall) < max(sizes) for annotator in annotators), seed


def test_a_shortage_is_shared_in_proportion_to_the_quotas():
    annotators = [Annotator(100), Annotator(200)]
    plan_workloads(build_blocks([1] * 90), annotators)
    assert [annotator.load for annotator in annotators] == [30, 60]


def test_overlap_applies_to_the_assigned_part_of_a_larger_study():
    plans = plan_workloads(build_blocks([1] * 1000), [Annotator(60), Annotator(60)], overlap=0.2)
    rating_counts = Counter(block for plan in plans for block in plan)
    assert Counter(rating_counts.values()) == {1: 80, 2: 20}


def test_short_documents_are_exchanged_for_a_long_one_that_meets_the_quota():
    annotator = Annotator(70)
    plan_workloads(build_blocks([9, 15, 6, 18, 51]), [annotator])
    assert annotator.load == 69


@pytest.mark.parametrize("quotas", [(400, 600, 200), (300, 300, 300), (200, 200, 200, 200)])
def test_every_pair_of_annotators_shares_overlap(quotas):
    annotators = [Annotator(quota) for quota in quotas]
    plan_workloads(build_blocks([2] * 600), annotators, overlap=0.5)
    assert all(first.unit_ids & second.unit_ids for first, second in combinations(annotators, 2))


def test_smallest_quota_gets_a_block_that_fits_in_any_sample_order():
    sizes = [51, 9, 15, 3, 24, 6, 12, 18, 3, 9, 21, 9]
    for seed in range(100):
        annotators = [Annotator(quota) for quota in (70, 12, 24, 40)]
        plan_workloads(build_blocks(random.Random(seed).sample(sizes, len(sizes))), annotators)
        assert 0 < annotators[1].load < 2 * 12
