from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from helpers.simulated_ratings import RatingSimulator, build_ratings, compute_plain_means
from scipy import stats

from adequa.errors import LimitError
from adequa.formats.ratings.reader import read_ratings
from adequa.stats import arrays
from adequa.stats.analysis import analyze
from adequa.stats.model import fit_rater_model
from adequa.stats.ratings import SamplingDesign, Scale
from adequa.stats.sequential import GapTests, SequentialTestResults
from adequa.stats.significance import apply_benjamini_hochberg, compute_rank_ranges, tabulate_pairs
from adequa.stats.systems import compare_systems


def compare_plain_means(ratings):
    return compare_systems(ratings, "score", compute_plain_means(ratings)).systems


def fit_systems(ratings):
    return fit_rater_model(ratings)["score"].systems


def build_single_rater_table(**systems):
    return build_ratings(
        (name, n, "r", float(score)) for name, scores in systems.items() for n, score in enumerate(scores)
    )


def test_every_raters_score_counts():
    scores = {"A": (90, 90, 10), "B": (40, 40, 50)}
    systems = compare_plain_means(
        build_ratings((name, 1, f"r{n}", score) for name in scores for n, score in enumerate(scores[name]))
    )
    assert systems["score"].to_list() == pytest.approx([63.33, 43.33], abs=0.01)
    assert systems.select("cluster", "n").rows() == [(1, 3), (1, 3)]


def test_single_rater_inference_equals_students_t():
    rng = np.random.default_rng(0)
    verdicts = set()
    for _ in range(30):
        a = rng.normal(50, 12, 40)
        b = a + rng.normal(-2.5, 8, 40)
        systems = compare_plain_means(build_single_rater_table(A=a, B=b)).sort("system")
        assert systems.select("low", "high").row(0) == pytest.approx(
            stats.ttest_1samp(a, 0).confidence_interval()
        )
        verdicts.add(significant := systems["cluster"].max() == 2)
        assert significant == (stats.ttest_rel(a, b).pvalue < 0.05)
    assert verdicts == {True, False}


def test_one_score_per_system_gives_no_significant_gap():
    assert (
        compare_plain_means(build_single_rater_table(A=[90], B=[10])).select("low", "high", "cluster").rows()
        == [(0, 100, 1)] * 2
    )


@pytest.mark.parametrize("method", [compare_plain_means, fit_systems])
@pytest.mark.parametrize(("segments", "clusters"), [(2, [1, 1]), (30, [1, 2])])
def test_scores_that_never_vary_need_enough_segments(method, segments, clusters):
    ratings = replace(
        build_single_rater_table(A=[5] * segments, B=[4] * segments), scales={"score": Scale(1, 5, 1)}
    )
    systems = method(ratings)
    assert systems["cluster"].to_list() == clusters
    assert systems["score"].to_list() == pytest.approx([5, 4], abs=0.1)


@pytest.mark.parametrize("method", [compare_plain_means, fit_systems])
def test_clusters_follow_the_real_gaps(method):
    systems = method(RatingSimulator((70, 70, 55, 40, 40)).draw_ratings(0, 2)[0])
    assert systems.sort("system")["cluster"].to_list() == [1, 1, 2, 3, 3]


@pytest.mark.parametrize("method", [compare_plain_means, fit_systems])
@pytest.mark.parametrize(
    ("simulator", "allowed"),
    [
        (RatingSimulator((60,) * 6, 20), None),
        (RatingSimulator((60, 60), 80, documents=8, document_sd=8), None),
        (RatingSimulator((60, 60), 80, raters=8, taste_sd=8), None),
        (RatingSimulator((60, 60), 40, raters=4), lambda system, _, rater: system == rater % 2),
    ],
    ids=["many systems", "documents", "raters' tastes", "own raters"],
)
def test_type_i_error_rate_is_controlled(method, simulator, allowed):
    split = [
        method(simulator.draw_ratings(seed, 2, allowed=allowed)[0])["cluster"].max() > 1 for seed in range(40)
    ]
    assert sum(split) <= 5


@pytest.mark.parametrize("design", [SamplingDesign(adaptive=True), SamplingDesign(unfinished=True)])
def test_interim_analysis_without_horizon_widens_gap_interval(design):
    ratings, _ = RatingSimulator((65, 55), raters=1).draw_ratings(0, 1)
    once, always = (
        compare_systems(replace(ratings, design=variant), "score", compute_plain_means(ratings)).pairs
        for variant in (SamplingDesign(), design)
    )
    assert 1.5 < (always["high"][0] - always["low"][0]) / (once["high"][0] - once["low"][0]) < 1.7


def tabulate_p_values(names, p):
    """Return the clusters and pairs of systems in the order of `names`, whose pairs have the p-values `p`."""
    ones = np.ones(len(p))
    tests = GapTests(ones, ones[None], ones[None], ones, ones)
    verdicts = SequentialTestResults(p, 0 * ones, 2 * ones, ones < 0)
    return tabulate_pairs(pl.Series("system", list(names)), np.arange(len(names)), tests, verdicts, 100)


def test_discoveries_match_benjamini_hochberg():
    rng = np.random.default_rng(0)
    for _ in range(50):
        p = rng.random(15) ** rng.uniform(1, 8)
        assert (apply_benjamini_hochberg(p) == (stats.false_discovery_control(p) <= 0.05)).all()


@pytest.mark.parametrize(("p", "clusters"), [(0.02, [1, 2, 3, 4]), (0.03, [1, 1, 2, 3])])
def test_cluster_boundary_is_corrected_for_multiple_comparisons(p, clusters):
    actual, pairs = tabulate_p_values("ABCD", np.array([p, *[1e-6] * 5]))
    assert pairs["sure"].all()
    assert actual.tolist() == clusters


def test_ranks_distinguish_systems_within_chained_cluster():
    cluster, pairs = tabulate_p_values("ABC", np.array([0.3, 0.001, 0.3]))
    assert cluster.tolist() == [1, 1, 1]
    ranks = compute_rank_ranges(pl.DataFrame({"system": [*"ABC", "unrated"]}), pairs)
    assert ranks.rows() == [(1, 2), (1, 3), (2, 3), (None, None)]


def test_model_does_not_penalize_a_system_for_hard_segments():
    ratings, truth = RatingSimulator((60, 60), 300, segment_sd=15, output_sd=2, noise=4).draw_ratings(0, 2)
    easy = ratings.items.filter(pl.col("system") == "S1", np.repeat(truth[::2] > 60, 2))["output"]
    ratings = replace(ratings, rows=ratings.rows.filter(~pl.col("output").is_in(easy.implode())))
    assert np.ptp(compare_plain_means(ratings)["score"].to_numpy()) > 9
    assert np.ptp(fit_systems(ratings)["score"].to_numpy()) < 3


def test_large_table_results_match_small_table_results(monkeypatch):
    ratings, _ = RatingSimulator((65, 60, 55, 50), 30, raters=200).draw_ratings(0, 2)
    dense = fit_systems(ratings).drop("system").to_numpy()
    monkeypatch.setattr(arrays, "_MAX_DENSE_CELLS", 0)
    assert fit_systems(ratings).drop("system").to_numpy() == pytest.approx(dense)


@pytest.mark.parametrize("method", [compare_plain_means, fit_systems])
def test_too_many_systems_are_rejected(method):
    with pytest.raises(LimitError, match="1,001 systems"):
        method(build_single_rater_table(**{f"S{n}": [50] for n in range(1001)}))


@pytest.mark.parametrize("method", ["model", "mean"])
@pytest.mark.parametrize(("own_rated", "expected"), [(0, None), (15, 70), (100, 70)])
def test_late_system_estimate_is_unbiased_by_shared_outputs(method, own_rated, expected):
    # It copies the old system's outputs of 50 on even segments, and has its own of 90 on odd ones.
    rng, rows = np.random.default_rng(0), []
    for segment in range(200):
        for rater in "xyz":
            old = {"rater": rater, "segment": segment, "output": f"old{segment}", "score": rng.normal(50, 3)}
            own = {"output": f"own{segment}", "score": rng.normal(90, 3) if segment < 2 * own_rated else None}
            rows += [old | {"system": "old"}, old | {"system": "late"} | (own if segment % 2 else {})]
    ratings = read_ratings(pl.DataFrame(rows, infer_schema_length=None), scale=Scale(0, 100))
    systems = analyze(ratings, method=method).criteria["score"].systems
    assert systems.filter(system="late")["score"].item() == (expected and pytest.approx(expected, abs=3))
    assert systems.filter(system="old")["score"].item() == pytest.approx(50, abs=1.5)
