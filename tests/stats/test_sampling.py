"""The probability sample of a test set and its weights."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from helpers.simulated_ratings import build_ratings, compute_plain_means

from adequa.stats.sampling import compute_priority, draw_positions
from adequa.stats.systems import compare_systems


def test_sampling_probability_of_a_document_does_not_depend_on_its_length():
    cluster = np.repeat(np.arange(4), [1, 2, 10, 50])
    rng = np.random.default_rng(0)
    positions = np.array([draw_positions(cluster, 0 * cluster, rng) for _ in range(2000)])
    assert (positions < 0.3).mean(axis=0) == pytest.approx(0.3, abs=0.04)
    assert (positions[:, 13:] == positions[:, [13]]).all()


@pytest.mark.parametrize("share", [0.1, 0.37, 0.8])
def test_every_prefix_is_proportional_by_domain(share):
    sizes = np.array([10, 55, 200])
    domain = np.repeat(np.arange(3), sizes)
    positions = draw_positions(np.arange(len(domain)), domain, np.random.default_rng(0))
    assert np.abs(np.bincount(domain[positions < share], minlength=3) - share * sizes).max() < 1


def test_pass_ends_before_the_next_begins_in_another_order():
    positions = np.random.default_rng(0).random(500)
    first, second = (compute_priority(positions, np.ones(500), np.full(500, taken)) for taken in (0.0, 1.0))
    assert first.min() > second.max()
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.15


def test_unbalanced_sample_is_weighted_to_the_test_sets_domains():
    def get_score(system, segment):
        return {"A": 80, "B": 76}[system] if segment < 70 else {"A": 60, "B": 90}[system]

    ratings = build_ratings(
        (system, n, "r", float(get_score(system, n))) for n in range(100) for system in "AB"
    )
    items = ratings.items.with_columns(Domain=(pl.col("segment").cast(int) < 70).cast(pl.String))
    sample = replace(ratings, items=items, rows=ratings.rows.head(2 * 74))
    systems = compare_systems(sample, "score", compute_plain_means(sample)).systems
    assert dict(systems.select("system", "score").rows()) == pytest.approx({"B": 80.2, "A": 74})


@pytest.mark.parametrize("count", [5, 100, 1000])
def test_no_two_segments_tie_in_a_later_pass(count):
    positions = draw_positions(np.arange(count), np.zeros(count, int), np.random.default_rng(0))
    for taken in range(1, 6):
        priorities = compute_priority(positions, np.ones(count), np.full(count, float(taken)))
        assert np.diff(np.sort(priorities)).min() > 1e-7
