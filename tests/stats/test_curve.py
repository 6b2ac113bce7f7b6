import statistics
from itertools import product

import numpy as np
import polars as pl
import pytest
from helpers.rating_tables import LIKERT, build_gold_table, build_item_ratings, simulate_rating_table

import adequa
from adequa.errors import InputError
from adequa.stats.curve import compute_curves, resample_item_scores


def compute_curve(ratings, gold=None):
    return compute_curves(ratings, {"": ratings}, gold=gold)


@pytest.mark.parametrize("method", ["mean", "median"])
def test_curve_equals_the_exact_expectation_over_all_draws(method):
    items = {f"i{k}": ([1, 2, 5, 5], 5) if k % 2 else ([2, 3, 3, 4], 2) for k in range(20)}
    ratings = build_item_ratings({name: scores for name, (scores, _) in items.items()})
    curve = compute_curve(
        ratings, build_gold_table((name, gold) for name, (_, gold) in items.items())
    ).criteria["score"]
    assert (curve.reference, curve.draws) == ("gold", 1000)
    points = curve.points.filter(method=method)
    assert points["n"].to_list() == [1, 2, 3, 4]
    for n, _, mae, variance in points.rows():
        errors = np.array(
            [
                [abs(getattr(statistics, method)(draw) - gold) for draw in product(scores, repeat=n)]
                for scores, gold in items.values()
            ]
        )
        assert mae == pytest.approx(errors.mean(), rel=0.03)
        assert variance == pytest.approx(errors.var(axis=1).sum() / 20**2, rel=0.05)


def test_without_gold_a_rater_is_never_compared_with_themselves():
    result = compute_curve(build_item_ratings([[1, 5], [2, 4]]))
    assert result.criteria["score"].points["mae"].to_list() == [3] * 4
    assert "held-out raters" in result.warnings[0]


def test_gold_on_another_scale_is_not_used():
    result = compute_curve(
        build_item_ratings({"a": [1, 5], "b": [2, 4]}), build_gold_table([("a", -25), ("b", -5)])
    )
    assert result.criteria["score"].reference == "held-out raters"


def test_single_ratings_without_gold_are_rejected():
    with pytest.raises(InputError, match="at least two raters"):
        compute_curve(build_item_ratings([[1], [2]]))


def test_seed_alone_decides_the_draws():
    points = adequa.curve(simulate_rating_table(), seed=3).points
    assert points.equals(adequa.curve(simulate_rating_table().reverse(), seed=3).points)
    assert not points.equals(adequa.curve(simulate_rating_table(), seed=4).points)


def test_resampled_mean_has_the_textbook_variance():
    scores = np.array([1.0, 2, 4, 5, 5])
    draws = resample_item_scores(scores, LIKERT).filter(method="mean")
    variances = draws.group_by("n").agg(pl.var("score")).sort("n")
    assert variances["score"].to_list() == pytest.approx(
        [scores.var() / n for n in (5, 10, 15, 20)], rel=0.12
    )
