"""Invariants of the scheduler and its replay, checked on seeded random studies."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from helpers.simulated_ratings import RatingSimulator, replace_row_columns
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from adequa.stats import replay
from adequa.stats.allocation import (
    Candidate,
    compute_rater_priority,
    compute_variance_reduction,
    plan_allocation,
)
from adequa.stats.ratings import SamplingDesign, Scale

SEEDS = range(9)
POSITIVE_FLOATS = st.floats(1e-3, 10)


def draw_study(seed):
    """Return a random study with gaps, repeats and an excluded rater. The aim cycles with `seed`."""
    rng = np.random.default_rng(seed)
    simulator = RatingSimulator(
        systems=tuple(rng.normal(60, 6, rng.integers(1, 5))),
        segments=int(rng.integers(15, 50)),
        raters=int(rng.integers(4, 9)),
        rater_behaviours=[(), ("careless",), ("constant",)][rng.integers(3)],
        scale=[Scale(0, 100), Scale(1, 5, 1)][seed % 2],
    )
    ratings = simulator.draw_ratings(seed, int(rng.integers(1, 5)))[0]
    rows = ratings.rows.sample(fraction=0.7, seed=seed)
    rows = pl.concat([rows, rows.sample(5, seed=seed)]).sample(fraction=1, shuffle=True, seed=seed)
    rows = rows.with_columns(row=pl.int_range(pl.len()), excluded=pl.col("rater") == "r3")
    aim = ("items", "ranking", "best")[seed % 3]
    return replace(ratings, rows=rows, design=SamplingDesign(True, aim, max_ratings=int(rng.integers(2, 6))))


def rename_raters_and_outputs(ratings):
    """Return `ratings` with rater and output names that sort in another order."""
    output = pl.col("output").str.reverse()
    return replace(
        replace_row_columns(ratings, output, pl.col("rater").hash().cast(pl.String)),
        items=ratings.items.with_columns(output),
    )


def assert_frames_close(first, second):
    assert_frame_equal(first, second, abs_tol=1e-6)


@settings(derandomize=True)
@given(POSITIVE_FLOATS, POSITIVE_FLOATS, st.integers(0, 30))
def test_variance_reduction_decreases_with_rating_count(weight, variance, extra):
    gains = [compute_variance_reduction(weight, variance, taken) for taken in range(extra + 2)]
    assert all(earlier > later > 0 for earlier, later in pairwise(gains))


@settings(derandomize=True)
@given(POSITIVE_FLOATS, POSITIVE_FLOATS, st.integers(0, 30))
def test_total_variance_reduction_is_below_weighted_variance(weight, variance, extra):
    gains = [compute_variance_reduction(weight, variance, taken) for taken in range(extra + 2)]
    assert sum(gains) < weight * variance


@settings(derandomize=True)
@given(POSITIVE_FLOATS, POSITIVE_FLOATS, st.integers(0, 30))
def test_variance_reduction_increases_with_variance(weight, variance, extra):
    gains = [compute_variance_reduction(weight, variance, taken) for taken in range(extra + 2)]
    assert compute_variance_reduction(weight, 2 * variance, extra) > gains[extra]


@settings(derandomize=True)
@given(POSITIVE_FLOATS, POSITIVE_FLOATS, POSITIVE_FLOATS)
def test_priority_increases_with_rater_information(value, variance, information):
    candidate = Candidate(value, variance)
    assert (
        compute_rater_priority(candidate, 2 * information)
        > compute_rater_priority(candidate, information)
        > 0
    )


@settings(derandomize=True)
@given(POSITIVE_FLOATS, POSITIVE_FLOATS, POSITIVE_FLOATS)
def test_typical_rater_priority_equals_candidate_value(value, variance, information):
    candidate = Candidate(value, variance)
    assert compute_rater_priority(candidate, 1) == pytest.approx(value)


@pytest.mark.parametrize("seed", SEEDS)
def test_allocation_plan_satisfies_output_invariants(seed):
    ratings = draw_study(seed)
    planned = plan_allocation(ratings)
    raters = ratings.select_scored_rows("score").group_by("output").agg(n=pl.n_unique("rater"))
    outputs = planned.outputs.join(raters, on="output", how="left", maintain_order="left").fill_null(0)
    assert outputs["output"].equals(ratings.items["output"])
    assert outputs.filter("wanted", pl.col("n") >= ratings.design.max_ratings).is_empty()
    assert outputs.filter("settled", n=0).is_empty()
    assert planned.done == (not outputs["wanted"].any())
    values = compute_variance_reduction(
        *(outputs.filter("wanted")[name].to_numpy() for name in ("weight", "variance")), 0
    )
    assert (np.isfinite(values) & (values > 0)).all()
    assert "r3" not in planned.raters["rater"]


@pytest.mark.parametrize("seed", SEEDS)
def test_plan_is_independent_of_input_order(seed):
    ratings = draw_study(seed)
    planned = plan_allocation(ratings)
    shuffled = plan_allocation(replace(ratings, rows=ratings.rows.reverse(), items=ratings.items.reverse()))
    assert_frames_close(shuffled.outputs.reverse(), planned.outputs)
    assert_frames_close(shuffled.raters, planned.raters)


@pytest.mark.parametrize("seed", SEEDS)
def test_plan_is_independent_of_names(seed):
    ratings = draw_study(seed)
    planned = plan_allocation(ratings)
    assert_frames_close(
        plan_allocation(rename_raters_and_outputs(ratings)).outputs.drop("output"),
        planned.outputs.drop("output"),
    )


@pytest.mark.parametrize("seed", SEEDS[:4])
def test_outputs_with_more_raters_have_lower_priorities(seed):
    ratings = RatingSimulator(segments=90, raters=12).draw_ratings(seed, 9)[0]
    rating_counts = 1 + 4 * (pl.col("output").rle_id() % 3)
    rows = ratings.rows.with_columns(depth=rating_counts).filter(
        pl.int_range(pl.len()).over("output") < pl.col("depth")
    )
    outputs = plan_allocation(replace(ratings, rows=rows, design=SamplingDesign(adaptive=True))).outputs
    values = compute_variance_reduction(outputs["weight"].to_numpy(), outputs["variance"].to_numpy(), 0)
    one, five, nine = np.median(values.reshape(-1, 3), axis=0)
    assert one > five > nine


@pytest.mark.parametrize("seed", SEEDS)
def test_replay_stages_satisfy_selection_invariants(seed):
    ratings = draw_study(seed)
    budget = int(np.random.default_rng(seed).integers(1, 1.2 * ratings.rows.height))
    before = set()
    for stage in replay.iter_replay_stages(
        ratings, budget, seed, ratings.design.aim, plans=4, pick_raters=seed < 6
    ):
        assert before <= set(stage.rows["row"])
        before = set(stage.rows["row"])
        assert len(before) <= budget
        assert not stage.rows.select("rater", "output").is_duplicated().any()
        assert not stage.rows["excluded"].any()
        assert_frame_equal(stage.rows, ratings.rows.filter(pl.col("row").is_in(before)))
    assert before


@pytest.mark.parametrize("seed", SEEDS[:3])
def test_replay_selects_the_same_rows_under_other_names(seed):
    ratings = draw_study(seed)
    first, second = (
        replay.replay_ratings(variant, 40, seed, ratings.design.aim)
        for variant in (ratings, rename_raters_and_outputs(ratings))
    )
    assert first.rows["row"].equals(second.rows["row"])


@pytest.mark.parametrize("budget", [150, 1000])
def test_replay_with_more_raters_than_the_candidate_limit_spends_the_budget(monkeypatch, budget):
    monkeypatch.setattr(replay, "_MAX_CANDIDATE_RATERS", 3)
    ratings = RatingSimulator(segments=60, raters=100).draw_ratings(0, 4)[0]
    *_, last = replay.iter_replay_stages(ratings, budget, 0, "items", plans=4)
    assert last.rows.height == min(budget, ratings.rows.height)
