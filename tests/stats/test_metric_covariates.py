"""Automatic metrics as covariates of systems and items."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from helpers.simulated_ratings import RatingSimulator, compute_rmse
from polars.testing import assert_frame_equal
from scipy import stats

from adequa.stats.methods import fit_criteria
from adequa.stats.replay import replay_ratings
from adequa.stats.sampling import STRATUM

DEFAULT_SIMULATOR = RatingSimulator((66, 63, 61, 60, 58, 55), 400, raters=6, noise=5, leniency_sd=0)


def draw_sample(seed, segment_count=40, simulator=DEFAULT_SIMULATOR):
    """Return ratings of the first segments, the test set's keys, and the true quality of its items."""
    ratings, truth = simulator.draw_ratings(seed, 1)
    rated = ratings.items.filter(pl.col("segment").cast(int) < segment_count)
    sample = replace(ratings, items=rated, rows=ratings.rows.join(rated, on="output", how="semi"))
    return sample, ratings.items.select("system", "segment"), truth


def add_noise(truth, seed, deviation=5):
    return truth + np.random.default_rng([seed, 7]).normal(0, deviation, len(truth))


def fit_scores(ratings, keys=None, method="model", **metrics):
    with_metrics = replace(ratings, metrics=keys.with_columns(**metrics)) if metrics else ratings
    return fit_criteria(with_metrics, method)["score"].estimate


def compute_error(result, truth):
    return np.var(result.systems.sort("system")["score"].to_numpy() - truth.reshape(-1, 6).mean(axis=0))


@pytest.mark.parametrize("method", ["model", "mqm"])
def test_good_metric_halves_the_squared_error_of_the_scores(method):
    errors = []
    for seed in range(10):
        sample, keys, truth = draw_sample(seed)
        results = (
            fit_scores(sample, method=method),
            fit_scores(sample, keys, method, good=add_noise(truth, seed)),
        )
        errors.append([compute_error(result, truth) for result in results])
    without_metric, with_metric = np.mean(errors, axis=0)
    assert with_metric < without_metric / 2


def test_informative_metric_reduces_gap_standard_error():
    sample, keys, truth = draw_sample(0, simulator=replace(DEFAULT_SIMULATOR, noise=8))
    without_metric, with_metric = fit_scores(sample), fit_scores(sample, keys, good=add_noise(truth, 0))
    assert with_metric.pairs["error"].mean() < 0.85 * without_metric.pairs["error"].mean()


def test_informative_metric_reduces_item_rmse():
    sample, keys, truth = draw_sample(0, simulator=replace(DEFAULT_SIMULATOR, noise=8))
    without_metric, with_metric = fit_scores(sample), fit_scores(sample, keys, good=add_noise(truth, 0))
    assert compute_rmse(with_metric.outputs, truth[:240]) < 0.85 * compute_rmse(
        without_metric.outputs, truth[:240]
    )


def test_fit_is_invariant_to_affine_metric_transform():
    sample, keys, truth = draw_sample(0)
    metric = add_noise(truth, 0)
    higher, lower = fit_scores(sample, keys, value=metric), fit_scores(sample, keys, value=3 - metric / 50)
    assert_frame_equal(higher.systems, lower.systems, abs_tol=1e-6)
    assert (
        lower.diagnostics.metrics.table["weight"].item()
        < 0
        < higher.diagnostics.metrics.table["weight"].item()
    )


def test_uninformative_metrics_do_not_change_gaps():
    sample, keys, truth = draw_sample(0)
    useless = fit_scores(sample, keys, "mean", noise=add_noise(0 * truth, 0), flat=pl.lit(1.0))
    assert_frame_equal(useless.pairs, fit_scores(sample, method="mean").pairs)
    assert useless.diagnostics.metrics.table["ratings_worth"].to_list() == [0, 0]


def fit_with_biased_metric():
    sample, keys, truth = draw_sample(0, 80)
    metric = add_noise(truth, 0)
    unbiased, biased = (
        fit_scores(sample, keys, value=metric + np.tile([0] * 5 + [bonus], 400)) for bonus in (0, 25)
    )
    return unbiased, biased


def test_system_specific_metric_bias_does_not_change_comparisons():
    unbiased, biased = fit_with_biased_metric()
    assert_frame_equal(unbiased.pairs, biased.pairs, check_row_order=False, abs_tol=1e-6)
    assert biased.systems["system"][0] == "S0"


def test_system_specific_metric_bias_is_flagged():
    unbiased, biased = fit_with_biased_metric()
    assert "S5" in biased.diagnostics.metrics.systems.filter("disagrees")["system"]
    assert not unbiased.diagnostics.metrics.systems["disagrees"].any()


def test_metrics_do_not_change_the_scores_of_a_fully_rated_test_set():
    sample, keys, truth = draw_sample(0, 400)
    with_metric = fit_scores(sample, keys, "mean", good=add_noise(truth, 0))
    assert_frame_equal(with_metric.systems, fit_scores(sample, method="mean").systems, abs_tol=1e-6)


def test_reported_saving_is_the_reduction_of_the_gaps_variance():
    sample, keys, truth = draw_sample(0, 100)
    without_metric, with_metric = (
        fit_scores(sample, method="mean"),
        fit_scores(sample, keys, "mean", good=add_noise(truth, 0)),
    )
    measured = (without_metric.pairs["error"] ** 2).mean() / (with_metric.pairs["error"] ** 2).mean()
    assert with_metric.diagnostics.metrics.saving == pytest.approx(measured, rel=0.25)


@pytest.mark.parametrize(
    "preferences", [{}, {"documents": 5, "document_sd": 6}], ids=["segments", "documents"]
)
def test_metric_that_explains_chance_differences_of_the_test_set_adds_no_false_claims(preferences):
    simulator, claims = replace(DEFAULT_SIMULATOR, systems=(60, 60), segments=100, raters=1, **preferences), 0
    for seed in range(150):
        ratings, truth = simulator.draw_ratings(seed, 1)
        rated = ratings.items.filter(pl.col("segment").cast(int) % 3 == 0)
        sample = replace(ratings, items=rated, rows=ratings.rows.join(rated, on="output", how="semi"))
        keys = ratings.items.select("system", "segment")
        claims += fit_scores(sample, keys, "mean", good=add_noise(truth, seed, 2)).pairs["sure"].item()
    assert stats.binomtest(claims, 150, 0.05, alternative="greater").pvalue > 0.05


def test_replay_reweights_oversampled_segments():
    ratings, truth = RatingSimulator((60, 60), 900, raters=1, segment_sd=20, noise=5).draw_ratings(0, 1)
    metrics = ratings.items.select("system", "segment", errors=-add_noise(truth, 0))
    selected = replay_ratings(replace(ratings, metrics=metrics), 600, 0, "ranking")
    rated = selected.items.join(selected.rows, on="output")
    easy, _, hard = rated.group_by(STRATUM).len().sort(STRATUM)["len"]
    assert hard > 1.6 * easy
    assert rated["score"].mean() < truth.mean() - 3
    baseline_fit = fit_scores(replace(selected, metrics=metrics.clear()), method="mean")
    assert baseline_fit.systems["score"].mean() == pytest.approx(truth.mean(), abs=1.5)
