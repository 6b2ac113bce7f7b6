import statistics

import numpy as np
import pytest
from helpers.rating_tables import LIKERT, SLIDER, build_item_ratings
from hypothesis import given
from hypothesis import strategies as st

from adequa.stats.aggregate import AGGREGATORS, aggregate_scores, average_rater_scores


def aggregate_score_lists(scores, method, scale=LIKERT):
    return aggregate_scores(average_rater_scores(build_item_ratings(scores, scale), "score"), method, scale)


@pytest.mark.parametrize(
    ("method", "scores", "expected"),
    [
        ("median", [1, 2], 1.5),
        ("mode", [1, 1, 4, 4, 5], 4),
        ("mode", [4, 4, 2, 2], 2),
        ("hybrid", [2, 2, 5], 3),
        ("hybrid", [2, 5, 5], 5),
        ("hybrid", [1, 1, 4], 1),
    ],
)
def test_aggregation_edge_cases_match_documentation(method, scores, expected):
    assert aggregate_score_lists([scores], method)["score"].item() == expected


def test_hybrid_uses_the_middle_half_of_another_scale():
    assert aggregate_score_lists([[0, 0, 75], [0, 0, 78], [25, 100, 100]], "hybrid", SLIDER)[
        "score"
    ].to_list() == [
        0,
        26,
        100,
    ]


@given(st.lists(st.lists(st.integers(1, 5), min_size=1, max_size=9), min_size=1, max_size=6))
def test_every_method_equals_a_plain_computation(items):
    def compute_expected(scores):
        mean, median = statistics.mean(scores), statistics.median(scores)
        mode = min(statistics.multimode(scores), key=lambda score: (round(abs(score - mean), 9), score))
        return {"mean": mean, "median": median, "mode": mode, "hybrid": mean if 2 < mean < 4 else median}

    rater_scores = average_rater_scores(build_item_ratings(items), "score")
    for method in AGGREGATORS:
        result = aggregate_scores(rater_scores, method, LIKERT)
        assert result["score"].to_list() == pytest.approx(
            [compute_expected(scores)[method] for scores in items]
        )
        assert all(1 <= low <= score <= high <= 5 and low < high for _, score, low, high, _ in result.rows())


@pytest.mark.parametrize("method", AGGREGATORS)
def test_one_rating_or_a_few_equal_ratings_give_wide_intervals(method):
    single, agreed = aggregate_score_lists([[3], [3, 3, 3]], method).select("low", "high").rows()
    assert single[1] - single[0] > 3
    assert agreed[1] - agreed[0] > 1.5


@pytest.mark.parametrize("method", AGGREGATORS)
@pytest.mark.parametrize("depth", [1, 2, 4, 10, 30])
def test_intervals_cover_the_population_value(method, depth):
    rng = np.random.default_rng(depth)
    populations = np.clip(np.round(rng.uniform(1, 5, (400, 1)) + rng.normal(0, 0.9, (400, 1001))), 1, 5)
    truth = AGGREGATORS[method](np.sort(populations.T, axis=0), LIKERT)
    result = aggregate_score_lists(populations[:, :depth], method)
    coverage = ((result["low"].to_numpy() <= truth) & (truth <= result["high"].to_numpy())).mean()
    assert coverage > 0.92
    if method == "mean" and depth > 1:
        assert coverage < 0.99
