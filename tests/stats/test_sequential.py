"""The group-sequential boundaries, against published constants and simulated studies."""

from dataclasses import replace

import numpy as np
import pytest
from helpers.simulated_comparisons import compute_pairs, draw_tasks, simulate_sequential_study
from helpers.simulated_ratings import RatingSimulator
from scipy import stats

from adequa.stats.ratings import SamplingDesign, Stage
from adequa.stats.sequential import Boundary, compute_crossing_probability


@pytest.mark.parametrize(
    ("look_count", "constant", "shape"),
    [(1, 1.960, 0.5), (5, 2.413, 0.5), (20, 2.672, 0.5), (5, 2.040, 0), (10, 2.087, 0), (10, 2.199, 0.25)],
)
def test_integration_reproduces_published_boundaries(look_count, constant, shape):
    # Pocock's (0.5), O'Brien and Fleming's (0) and Wang and Tsiatis's constants, from Jennison and Turnbull
    # (2000).
    upper = constant * (np.arange(1, look_count + 1) / look_count) ** (shape - 0.5)
    assert compute_crossing_probability(upper[None], -np.ones(look_count))[0] == pytest.approx(0.05, abs=3e-4)


@pytest.mark.parametrize("is_adaptive", [True, False])
@pytest.mark.parametrize(
    ("look_count", "extension", "level"), [(8, 0, 0.045), (300, 0, 0.045), (40, 1, 0.0025)]
)
def test_random_walk_crosses_at_the_stages_share_of_the_error(look_count, extension, level, is_adaptive):
    looks = np.arange(1, look_count + 1)
    z = np.abs(np.random.default_rng(0).normal(size=(30_000, look_count)).cumsum(axis=1)) / np.sqrt(looks)
    boundary, stage = Boundary(look_count, is_adaptive), np.full(look_count, extension)
    crosses = z >= boundary.compute_critical(looks / look_count, stage)
    ends = crosses | (z < boundary.compute_futility(looks / look_count, stage)) & is_adaptive & (
        not extension
    )
    rate = crosses[np.arange(len(z)), ends.argmax(axis=1)].mean()
    assert rate == pytest.approx(level, abs=3 * np.sqrt(level / len(z)))


@pytest.mark.parametrize("is_adaptive", [True, False])
@pytest.mark.parametrize("level", [0.05, 0.001])
def test_critical_value_has_the_p_value_of_its_level(level, is_adaptive):
    boundary, fraction, extension = (
        Boundary(30, is_adaptive),
        np.array([0.01, 0.5, 1, 1]),
        np.array([0, 0, 0, 2]),
    )
    critical = boundary.compute_critical(fraction, extension, level)
    assert boundary.compute_p(critical, fraction, extension) == pytest.approx(level)


def test_smaller_gaps_have_larger_p_values_early_on():
    p = Boundary(30).compute_p(np.array([4.0, 3.5, 3, 2.5, 0]), np.full(5, 0.1), np.zeros(5))
    assert (np.diff(p[:4]) > 0).all()
    assert p[-1] == 1


def test_complete_fixed_collection_is_tested_almost_as_a_single_look():
    assert 1.96 < Boundary(100, is_adaptive=False).compute_critical(np.ones(1), np.zeros(1))[0] < 2.1


def test_extended_sequential_design_controls_type_i_error():
    simulator = RatingSimulator((60, 60), 100, raters=20)
    claims = sum(
        simulate_sequential_study(draw_tasks(simulator, seed), (100, 200))[0] is not None
        for seed in range(60)
    )
    assert stats.binomtest(claims, 60, 0.05, alternative="greater").pvalue > 0.05


def test_large_gap_stops_study_before_horizon():
    stage, pairs, count = simulate_sequential_study(
        draw_tasks(RatingSimulator((75, 55), 400, raters=40), 0), (800,)
    )
    assert (stage, pairs["better"].item()) == (0, "S0")
    assert count <= 120


def test_first_stage_significance_persists_after_extension():
    ratings = draw_tasks(RatingSimulator((66, 60), 400, raters=40), 1)
    stage, before, count = simulate_sequential_study(ratings, (400,))
    first, second = Stage(0, 800, 1, count, 40), Stage(count, 800, 1, 800, 80)

    def compute_extended_pairs(*stages):
        design = SamplingDesign(True, "ranking", stages=stages, is_randomized=True)
        return compute_pairs(replace(ratings, rows=ratings.rows.head(count + 10), design=design), "mean")

    after = compute_extended_pairs(first, second)
    assert stage == 0
    assert after["sure"].item()
    assert after["low"].item() >= before["low"].item() > 0
    # The reserved alpha alone, after a first stage without evidence, would not have established it.
    assert not compute_extended_pairs(replace(first, budget=10), replace(second, start=10))["sure"].item()
