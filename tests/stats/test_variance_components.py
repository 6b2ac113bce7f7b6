"""The pooled variance model of a comparison, against independent fits and simulated equal systems."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from helpers.simulated_comparisons import compute_pairs
from helpers.simulated_ratings import RatingSimulator, build_ratings, compute_plain_means, replace_row_columns
from scipy import stats

import adequa
from adequa.errors import InputError
from adequa.stats.analysis import analyze
from adequa.stats.systems import compare_systems

TERMS = {
    "segment": "C(segment)",
    "document": "C(document)",
    "rater": "C(rater)",
    "system_segment": "C(system):C(segment)",
    "system_document": "C(system):C(document)",
    "system_rater": "C(system):C(rater)",
}


def compare_plain_means(ratings):
    return compare_systems(ratings, "score", compute_plain_means(ratings))


def draw_crossed_design(seed):
    """Return 3 systems on 6 documents of 5 segments, each item rated by all of 5 raters."""
    rng = np.random.default_rng(seed)
    system, segment, rater = np.indices((3, 30, 5)).reshape(3, -1)
    score = 50.0 + 3 * system + rng.normal(0, 4, len(system))
    for deviation, code in [
        (5, segment),
        (7, segment // 5),
        (5, rater),
        (4, segment * 3 + system),
        (4, segment // 5 * 3 + system),
        (3, rater * 3 + system),
    ]:
        score += rng.normal(0, deviation, code.max() + 1)[code]
    ratings = build_ratings(
        zip(map("S{}".format, system), segment.tolist(), map(str, rater), score, strict=True)
    )
    document = (pl.col("segment").cast(int) // 5).cast(pl.String)
    return replace(ratings, items=ratings.items.with_columns(document=document))


@pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("kept_share", "tolerance"), [(1, 0.01), (0.85, 0.25)], ids=["balanced", "unbalanced"]
)
def test_variance_estimates_match_reml(kept_share, tolerance):
    from statsmodels.formula.api import mixedlm

    ratings = draw_crossed_design(0)
    ratings = replace(ratings, rows=ratings.rows.sample(fraction=kept_share, seed=0))
    frame = ratings.rows.join(ratings.items, on="output").with_columns(everything=1).to_pandas()
    terms = {name: f"0 + {term}" for name, term in TERMS.items()}
    model = mixedlm("score ~ C(system)", frame, groups="everything", re_formula="0", vc_formula=terms)
    reml = model.fit(method="bfgs")
    expected = dict(zip(model.exog_vc.names, reml.vcomp, strict=True)) | {"residual": reml.scale}

    ranking = compare_plain_means(ratings)
    assert ranking.diagnostics.components == pytest.approx(expected, rel=tolerance)
    # A pair's segment-level variance is its own, so only the mean over the pairs is the pooled one.
    assert (ranking.pairs["error"] ** 2).mean() ** 0.5 == pytest.approx(
        reml.bse_fe.iloc[1], rel=tolerance / 4
    )


@pytest.mark.parametrize("factor", ["document", "rater"])
def test_two_systems_get_the_t_test_on_the_means_of_five_levels_with_preferences(factor):
    preferences = (
        {"documents": 5, "document_sd": 10, "raters": 1} if factor == "document" else {"taste_sd": 10}
    )
    simulator = replace(RatingSimulator((62, 58), 50, raters=5, noise=8), **preferences)
    ratings = simulator.draw_ratings(
        1, 1, allowed=lambda _, segment, rater: segment % simulator.raters == rater
    )[0]
    means = ratings.rows.join(ratings.items, on="output").pivot(
        "system", index=factor, values="score", aggregate_function="mean"
    )
    pair = compare_plain_means(ratings).pairs.row(0, named=True)
    expected = stats.ttest_rel(means[pair["better"]], means[pair["worse"]])
    assert pair["p"] == pytest.approx(expected.pvalue, rel=1e-4)
    assert (pair["low"], pair["high"]) == pytest.approx(expected.confidence_interval(), rel=1e-4)


@pytest.mark.parametrize(
    "simulator",
    [
        RatingSimulator((60, 60), 50, documents=5, document_sd=6),
        RatingSimulator((60, 60), 50, raters=5, taste_sd=6),
    ],
    ids=["documents", "raters"],
)
def test_type_i_error_is_nominal_with_five_biased_levels(simulator):
    splits = sum(
        compare_plain_means(simulator.draw_ratings(seed, 2)[0]).pairs["sure"].any() for seed in range(300)
    )
    assert stats.binomtest(splits, 300, 0.05, alternative="greater").pvalue > 0.05


def test_pooling_variance_across_systems_increases_power():
    simulator, pooled_count, own_count = (
        RatingSimulator((68, *[60] * 7), 100, documents=5, document_sd=1),
        0,
        0,
    )
    first, second = np.triu_indices(8, 1)
    for seed in range(10):
        ratings = simulator.draw_ratings(seed, 2)[0]
        pooled_count += compare_plain_means(ratings).pairs.filter("sure", better="S0").height
        means = compute_plain_means(ratings)["score"].to_numpy().reshape(5, 20, 8).mean(axis=1)
        p = stats.ttest_rel(means[:, first], means[:, second]).pvalue
        own_count += (stats.false_discovery_control(p)[:7] <= 0.05).sum()
    assert pooled_count > max(1.5 * own_count, 35)


@pytest.mark.parametrize("method", ["model", "mean", "mqm"])
def test_system_with_disjoint_raters_has_no_significant_gap(method):
    simulator = RatingSimulator((60,) * 3, 100, raters=20, leniency_sd=2)
    ratings = simulator.draw_ratings(0, 1, allowed=lambda system, _, rater: (system == 2) == (rater >= 10))[0]
    shifted_ratings = replace_row_columns(
        ratings, (pl.col("score") + 12 * pl.col("output").str.starts_with("S2")).clip(0, 100)
    )
    pairs = compute_pairs(shifted_ratings, method).filter(better="S2")
    assert pairs.select("sure", "p").rows() == [(False, 1)] * 2
    assert (pairs["low"] < -12).all()


def test_raters_leniency_does_not_move_a_gap():
    ratings = RatingSimulator((64, 60, 58), 60, raters=9).draw_ratings(0, 1)[0]
    harsh = replace_row_columns(ratings, pl.col("score") - 30 * pl.col("rater").is_in(["r0", "r1"]))
    before, after = (
        compare_plain_means(variant).pairs.sort("better", "worse")["gap"] for variant in (ratings, harsh)
    )
    assert after.to_list() == pytest.approx(before.to_list(), abs=0.2)


def test_raters_with_one_rating_each_are_compared_as_independent_samples():
    rng = np.random.default_rng(0)
    scores = {"A": rng.normal(60, 10, 80), "B": rng.normal(55, 10, 80)}
    ratings = build_ratings(
        (name, f"{name}{n}", f"{name}{n}", values[n]) for name, values in scores.items() for n in range(80)
    )
    pair = compare_plain_means(ratings).pairs.row(0, named=True)
    assert pair["gap"] / pair["error"] == pytest.approx(stats.ttest_ind(*scores.values()).statistic)


@pytest.mark.parametrize(
    ("simulator", "expected"),
    [
        (RatingSimulator((60, 60), 200, raters=40), None),
        (RatingSimulator((60, 60), 200, raters=5, taste_sd=8), "raters"),
        (RatingSimulator((60, 60), 200, documents=5, document_sd=8), "documents"),
    ],
)
def test_diagnostics_identify_limiting_variance_component(simulator, expected):
    assert compare_plain_means(simulator.draw_ratings(0, 2)[0]).diagnostics.limited_by == expected


def test_clustering_by_segment_gives_the_paired_t_tests_of_ted(data):
    result = analyze(
        adequa.analyze(data / "mqm-ted-en-de" / "mqm_ted_ende.tsv").ratings, cluster_by="segment"
    )
    (criterion,) = result.criteria.values()
    scores, pairs = (
        criterion.items.pivot("system", index="segment", values="score"),
        criterion.fit.estimate.pairs,
    )
    expected = [
        stats.ttest_rel(scores[a], scores[b]).pvalue for a, b in pairs.select("better", "worse").rows()
    ]
    assert pairs["p"].to_list() == pytest.approx(expected, rel=1e-4)
    assert pairs["sure"].sum() == (stats.false_discovery_control(expected) <= 0.05).sum() == 52


def test_unknown_clustering_is_rejected():
    with pytest.raises(InputError, match="cluster_by"):
        analyze(RatingSimulator((60, 60), 5).draw_ratings(0, 1)[0], cluster_by="rater")
