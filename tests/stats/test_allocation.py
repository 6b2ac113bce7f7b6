from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from helpers.simulated_ratings import RatingSimulator
from hypothesis import given
from hypothesis import strategies as st

from adequa.stats.allocation import (
    UNRATED,
    Candidate,
    compute_variance_reduction,
    is_settled,
    plan_allocation,
    select_candidates,
    select_whole_segments,
)
from adequa.stats.ratings import SamplingDesign, Scale


def set_adaptive_design(ratings, aim="items", **options):
    return replace(ratings, design=SamplingDesign(adaptive=True, aim=aim, **options))


def compute_priorities(outputs):
    return compute_variance_reduction(
        outputs["weight"].to_numpy(), outputs["variance"].to_numpy(), np.zeros(len(outputs))
    )


def average_by_system(outputs, column):
    return (
        outputs.group_by(pl.col("output").str.head(2)).agg(pl.mean(column)).sort("output")[column].to_list()
    )


def test_priority_is_the_variance_reduction_from_one_more_rating():
    for extra in range(4):
        before, after = (1 / (1 / 0.8 + count) for count in (extra, extra + 1))
        assert compute_variance_reduction(3.0, 0.8, extra) == pytest.approx(3 * (before - after))


def test_settled_outputs_have_narrow_intervals():
    ends = pl.DataFrame({"low": [3.0, 3.0, None], "high": [4.0, 4.1, None]})
    settled = ends.select(is_settled(pl.col("low"), pl.col("high"), Scale(1, 5), SamplingDesign()))
    assert settled.to_series().to_list() == [True, False, False]


@pytest.mark.parametrize("aim", ["items", "ranking", "best"])
def test_new_study_gives_all_outputs_equal_priority(aim):
    ratings, _ = RatingSimulator((60, 60), 5).draw_ratings(0, 1)
    first = plan_allocation(set_adaptive_design(replace(ratings, rows=ratings.rows.clear()), aim))
    assert first.outputs["wanted"].all()
    assert np.ptp(compute_priorities(first.outputs)) == 0
    assert first.raters.is_empty()
    assert not first.done


def test_priority_decreases_with_rating_count():
    ratings, _ = RatingSimulator(segments=90).draw_ratings(0, 6)
    rating_counts = pl.col("output").str.slice(3).cast(int) % 3 * 3
    rows = ratings.rows.filter(pl.int_range(pl.len()).over("output") < rating_counts)
    none, three, six = (
        compute_priorities(plan_allocation(set_adaptive_design(replace(ratings, rows=rows))).outputs)
        .reshape(-1, 3)
        .mean(axis=0)
    )
    assert none == pytest.approx(compute_variance_reduction(*UNRATED, 0))
    assert none > three > 2 * six


def test_allocation_stops_at_precision_target_or_rating_cap():
    ratings, _ = RatingSimulator(segments=50).draw_ratings(0, 12)
    assert plan_allocation(set_adaptive_design(ratings)).done
    assert plan_allocation(set_adaptive_design(ratings, precision=0.02)).outputs["wanted"].all()
    capped = plan_allocation(set_adaptive_design(ratings, precision=0.02, max_ratings=12))
    assert capped.done
    assert not capped.outputs["settled"].any()


def test_one_rating_never_settles_an_output():
    assert (
        plan_allocation(set_adaptive_design(RatingSimulator().draw_ratings(0, 1)[0], precision=0.5))
        .outputs["wanted"]
        .all()
    )


def test_unsettled_criterion_keeps_an_output_open():
    ratings, _ = RatingSimulator(segments=50).draw_ratings(0, 12)
    sparse = ratings.rows.gather_every(6).with_columns(criterion=pl.lit("other"))
    both = replace(
        ratings,
        rows=pl.concat([ratings.rows, sparse]),
        scales=dict.fromkeys(["score", "other"], Scale(0, 100)),
    )
    assert not plan_allocation(set_adaptive_design(both)).done


def test_uninformative_raters_are_reported():
    raters = plan_allocation(
        set_adaptive_design(
            RatingSimulator(raters=10, rater_behaviours=("constant", "reversed")).draw_ratings(0, 4)[0]
        )
    ).raters
    assert raters.filter("useless")["rater"].to_list() == ["r0", "r1"]
    assert raters.filter(~pl.col("useless"))["information"].mean() == pytest.approx(1, abs=0.3)


def test_high_volume_rater_is_checked_during_first_pass():
    ratings, _ = RatingSimulator(segments=500, raters=1).draw_ratings(0, 1)
    outputs = plan_allocation(set_adaptive_design(replace(ratings, rows=ratings.rows.head(60)))).outputs
    urgent = np.flatnonzero(compute_priorities(outputs) > compute_variance_reduction(*UNRATED, 0))
    assert len(urgent) == 10
    assert urgent.max() < 60


def test_ranking_aim_requests_ratings_for_close_pairs():
    ratings, _ = RatingSimulator((80, 80, 55, 30, 30), 100).draw_ratings(0, 1)
    assert average_by_system(plan_allocation(set_adaptive_design(ratings, "ranking")).outputs, "wanted") == [
        1,
        1,
        0,
        1,
        1,
    ]


def test_best_aim_requests_ratings_for_top_systems():
    ratings, _ = RatingSimulator((80, 80, 55, 30, 30), 100).draw_ratings(0, 1)
    assert average_by_system(plan_allocation(set_adaptive_design(ratings, "best")).outputs, "wanted") == [
        1,
        1,
        0,
        0,
        0,
    ]


def test_plan_is_done_when_aim_is_decided():
    ratings, _ = RatingSimulator((80, 50, 50), 100).draw_ratings(0, 1)
    assert plan_allocation(set_adaptive_design(ratings, "best")).done
    assert not plan_allocation(set_adaptive_design(ratings, "ranking")).done


def test_task_for_systems_holds_whole_segments():
    assert select_whole_segments(list("aaabbbcc"), 7) == [0, 1, 2, 3, 4, 5]


def test_precise_rater_gets_the_output_that_others_cannot_improve():
    unknown, nearly_known = Candidate(1.0, 4.0), Candidate(0.9, 0.2)
    assert select_candidates([unknown, nearly_known], 0.5, 1) == [0]
    assert select_candidates([unknown, nearly_known], 3, 1) == [1]


@given(st.lists(st.tuples(st.integers(0, 5), st.floats(0, 30))), st.floats(0, 5), st.integers(1, 12))
def test_selected_task_satisfies_size_constraints_without_duplicates(outputs, information, size):
    outputs.sort(key=lambda output: -output[1])
    for task in (
        select_candidates([Candidate(value, 1.0) for _, value in outputs], information, size),
        select_whole_segments([segment for segment, _ in outputs], size),
    ):
        assert len(set(task)) == len(task) <= size
        assert (0 in task) == bool(outputs)
