from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from helpers.simulated_ratings import (
    RatingSimulator,
    build_ratings,
    compute_coverage,
    compute_plain_means,
    compute_rmse,
    replace_row_columns,
    subsample_ratings,
)
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from adequa.formats.ratings.reader import read_ratings
from adequa.stats.estimate import OUTPUT_SCHEMA, RATER_SCHEMA, SYSTEM_SCHEMA
from adequa.stats.model import fit_rater_model
from adequa.stats.ratings import GOLD_SCHEMA, Scale

LIKERT = Scale(1, 5, 1)
SCORE = pl.col("score")


def fit_scores(ratings):
    return fit_rater_model(ratings)["score"]


def compute_rater_flags(ratings):
    return dict(fit_scores(ratings).raters.drop_nulls("flag").select("rater", "flag").iter_rows())


def compute_gap(systems):
    first, second = systems.sort("system")["score"]
    return first - second


def add_metric(ratings, values):
    return replace(ratings, items=ratings.items.with_columns(metric=values))


def append_rows(ratings, rows):
    return replace(ratings, rows=pl.concat([ratings.rows, rows]))


@pytest.mark.parametrize(
    "simulator",
    [RatingSimulator(), RatingSimulator(scale=LIKERT), RatingSimulator((88,)), RatingSimulator(raters=200)],
    ids=["0-100", "1-5", "ceiling", "brief"],
)
def test_model_outperforms_mean_with_calibrated_intervals(simulator):
    ratings, truth = replace(simulator, segments=400).draw_ratings(0, 3)
    outputs = fit_scores(ratings).outputs
    assert compute_rmse(outputs, truth) < 0.95 * compute_rmse(compute_plain_means(ratings), truth)
    assert 0.88 < compute_coverage(outputs, truth) < 0.99


def test_intervals_stay_calibrated_when_no_item_is_shared():
    ratings, truth = RatingSimulator((65, 55)).draw_ratings(0, 1)
    result = fit_scores(ratings)
    assert compute_coverage(result.outputs, truth) > 0.85
    assert "No item was rated by two people" in result.warnings[0]


@given(
    st.lists(
        st.tuples(st.sampled_from("ABC"), st.integers(0, 3), st.sampled_from("wxyz"), st.integers(1, 5)),
        min_size=1,
        max_size=25,
    ),
    st.booleans(),
)
@pytest.mark.filterwarnings("error")
def test_any_small_table_gives_ordered_numbers_on_the_scale(rows, adaptive):
    ratings = build_ratings(rows, LIKERT)
    result = fit_scores(replace(ratings, design=replace(ratings.design, adaptive=adaptive)))
    for frame in (result.outputs, result.systems):
        low, score, high = frame.select("low", "score", "high").to_numpy().T
        assert ((low >= 1) & (low <= score) & (score <= high) & (high <= 5) & (low < high)).all()
    assert np.isfinite(result.raters.select("bias", "scale", "noise", "weight").to_numpy()).all()


def test_unrated_outputs_have_null_scores():
    ratings, _ = RatingSimulator((60, 60), 5).draw_ratings(0, 2)
    for kept in (pl.lit(False), pl.col("output").str.starts_with("S0")):
        result = fit_scores(replace(ratings, rows=ratings.rows.filter(kept)))
        assert (result.outputs.schema, result.systems.schema) == (OUTPUT_SCHEMA, SYSTEM_SCHEMA)
        assert result.raters.schema == RATER_SCHEMA
        assert result.outputs.row(1) == ("S1:0", None, None, None, 0)
        assert result.systems.row(-1) == ("S1", None, None, None, None, 0)


def test_fit_is_invariant_to_relabelled_row_permutation():
    ratings, _ = RatingSimulator(
        (65, 60, 55), 40, documents=5, rater_behaviours=("careless", "constant")
    ).draw_ratings(0, 3)
    renamed = pl.col("output").str.reverse()
    other = replace(
        ratings,
        rows=ratings.rows.sample(fraction=1, shuffle=True, seed=1).with_columns(
            renamed, pl.col("rater").str.reverse()
        ),
        items=ratings.items.reverse().with_columns(renamed),
    )
    actual, expected = fit_scores(ratings), fit_scores(other)
    assert_frame_equal(actual.outputs, expected.outputs.reverse().with_columns(renamed), rel_tol=1e-8)
    assert_frame_equal(actual.systems, expected.systems, rel_tol=1e-8)


def test_excluded_rows_never_count():
    ratings, _ = RatingSimulator((65, 55), 30).draw_ratings(0, 3)
    noise = ratings.rows.with_columns(rater=pl.lit("gone"), score=100 - SCORE, excluded=True)
    assert_frame_equal(fit_scores(append_rows(ratings, noise)).outputs, fit_scores(ratings).outputs)


def test_repeated_rating_does_not_count_as_a_second_rater():
    ratings, _ = RatingSimulator(segments=30).draw_ratings(0, 3)
    assert_frame_equal(fit_scores(append_rows(ratings, ratings.rows)).outputs, fit_scores(ratings).outputs)


def test_shared_output_is_credited_to_each_system():
    ratings, _ = RatingSimulator(segments=30).draw_ratings(0, 3)
    duplicate = ratings.items.with_columns(item=pl.col("item") + "'", system=pl.lit("twin"))
    systems = fit_scores(replace(ratings, items=pl.concat([ratings.items, duplicate]))).systems
    assert systems.drop("system").row(0) == pytest.approx(systems.drop("system").row(1))
    assert systems["n"].to_list() == [90, 90]


def test_fit_recovers_rater_parameters():
    rng = np.random.default_rng(0)
    quality = rng.normal(0, 10, 400)
    rater_parameters = {
        "a": (0, 1, 6),
        "b": (0, 1, 6),
        "kind": (10, 1, 6),
        "harsh": (-10, 1, 6),
        "mild": (0, 0.5, 6),
    }
    rater_parameters["noisy"] = (0, 1, 15)
    rows = [
        ("A", segment, rater, 50 + bias + slope * value + rng.normal(0, noise))
        for rater, (bias, slope, noise) in rater_parameters.items()
        for segment, value in enumerate(quality)
    ]
    for rater, *estimated in (
        fit_scores(build_ratings(rows)).raters.select("rater", "bias", "scale", "noise").iter_rows()
    ):
        assert (np.abs(np.subtract(estimated, rater_parameters[rater])) < (1.5, 0.17, 2)).all(), (
            rater,
            estimated,
        )


def test_unanimous_top_scores_reach_the_scale_maximum():
    ratings, _ = RatingSimulator(segments=50, raters=30, scale=LIKERT).draw_ratings(0, 30)
    ratings = replace_row_columns(
        ratings, score=pl.when(pl.col("output") == "S0:0").then(5.0).otherwise(SCORE)
    )
    assert fit_scores(ratings).outputs["score"][0] > 4.8


def test_only_anomalous_raters_are_flagged():
    anomalous = ("constant", "reversed", "careless")
    assert compute_rater_flags(
        RatingSimulator(raters=12, segments=400, rater_behaviours=anomalous).draw_ratings(1, 5)[0]
    ) == {f"r{n}": kind for n, kind in enumerate(anomalous)}
    assert compute_rater_flags(RatingSimulator(raters=100).draw_ratings(0, 5)[0]) == {}


@pytest.mark.parametrize("segments", [1, 5, 30])
@pytest.mark.parametrize(
    "views",
    [
        [(90, 40), (90, 40), (10, 50)],
        [(90, 40), (10, 50)],
        [(90, 40), (70, 50)],
        [(90, 40)],
        [(70, 70)] * 3,
    ],
    ids=["two against one", "one against one", "two who agree", "one", "all equal"],
)
def test_system_scores_average_preferences_of_few_raters(views, segments):
    result = fit_scores(
        build_ratings(
            (system, segment, f"r{n}", score)
            for n, preference in enumerate(views)
            for system, score in zip("AB", preference, strict=True)
            for segment in range(segments)
        )
    )
    assert result.raters["flag"].is_null().all()
    assert result.systems.sort("system")["score"].to_list() == pytest.approx(np.mean(views, axis=0), abs=2)


def test_flagging_one_rater_against_two_needs_many_ratings():
    for segments, verdict in ((10, {}), (100, {"r0": "reversed"})):
        assert (
            compute_rater_flags(
                RatingSimulator(
                    segments=segments, raters=3, noise=5, rater_behaviours=("reversed",)
                ).draw_ratings(0, 3)[0]
            )
            == verdict
        )


@pytest.mark.parametrize(
    "kinds", [("careless",) * 6, ("reversed",) * 6, ("careless", "reversed", "constant") * 2]
)
def test_anomalous_raters_add_less_than_half_the_error_that_they_add_to_the_mean(kinds):
    def compute_errors(simulator):
        draws = [simulator.draw_ratings(seed, 5) for seed in range(3)]
        return np.mean(
            [
                [compute_rmse(fit_scores(r).outputs, t), compute_rmse(compute_plain_means(r), t)]
                for r, t in draws
            ],
            axis=0,
        )

    model, mean = compute_errors(RatingSimulator(rater_behaviours=kinds)) - compute_errors(RatingSimulator())
    assert model < mean / 2


def test_gold_items_fix_the_scale_direction_when_most_raters_are_reversed():
    ratings, truth = RatingSimulator(raters=10, rater_behaviours=("reversed",) * 6).draw_ratings(0, 5)
    known = ratings.items.select("item", criterion=None, score=truth).head(40).cast(GOLD_SCHEMA)
    informed = replace(ratings, known=known)
    assert compute_rater_flags(informed) == {f"r{n}": "reversed" for n in range(6)}
    assert np.corrcoef(fit_scores(informed).outputs["score"][40:], truth[40:])[0, 1] > 0.8


def test_degraded_controls_expose_a_rater_who_shares_no_item():
    ratings, _ = RatingSimulator(raters=8, segments=480, rater_behaviours=("careless",)).draw_ratings(0, 1)
    drop = (
        pl.when(pl.col("rater") == "r0").then(SCORE.shuffle(0).over("rater")).otherwise((SCORE - 40).clip(0))
    )
    controlled = append_rows(ratings, ratings.rows.with_columns(score=drop, type=pl.lit("BAD_REF")))
    result = fit_scores(controlled)
    assert compute_rater_flags(controlled) == {"r0": "careless"}
    assert result.outputs["n"].max() == 1
    assert result.systems["score"][0] == pytest.approx(60, abs=6)


def test_repeats_that_disagree_lower_a_raters_weight():
    ratings, _ = RatingSimulator(raters=6, segments=120).draw_ratings(0, 1)
    deviation = np.random.default_rng(0).normal(size=120) * np.where(ratings.rows["rater"] == "r0", 25, 5)
    repeats = [ratings.rows.with_columns(SCORE + sign * deviation, type=pl.lit("REPEAT")) for sign in (1, -1)]
    weight = fit_scores(append_rows(ratings, pl.concat(repeats))).raters["weight"]
    assert weight[0] < 0.6 * weight[1:].min()


def test_metric_helps_in_proportion_to_its_accuracy():
    ratings, truth = RatingSimulator((65, 55)).draw_ratings(0, 2)
    noise = np.random.default_rng(1).normal(0, 7, len(truth))
    without_metric, useless, good = (
        compute_rmse(fit_scores(variant).outputs, truth)
        for variant in (ratings, add_metric(ratings, noise), add_metric(ratings, truth + noise))
    )
    assert useless == pytest.approx(without_metric, rel=0.005)
    assert good < 0.8 * without_metric


def test_biased_metric_does_not_shift_system_score():
    ratings, truth = RatingSimulator((65, 55)).draw_ratings(0, 2)
    unbiased, biased = (
        fit_scores(add_metric(ratings, truth + np.tile([0, bonus], 200))) for bonus in (0, 40)
    )
    assert_frame_equal(unbiased.systems, biased.systems)
    assert compute_gap(unbiased.systems) == pytest.approx(compute_gap(fit_scores(ratings).systems), abs=0.5)


def test_only_non_duplicate_criterion_improves_estimates():
    ratings, truth = RatingSimulator(segments=400).draw_ratings(0, 3)
    fresh = np.repeat(truth, 3) + np.random.default_rng(1).normal(0, 12, 1200)
    without_metric = fit_scores(ratings).outputs

    def fit_with_criterion(scores):
        both = append_rows(ratings, ratings.rows.with_columns(criterion=pl.lit("other"), score=scores))
        return fit_scores(replace(both, scales={"score": Scale(0, 100), "other": Scale(0, 100)})).outputs

    assert compute_rmse(fit_with_criterion(fresh.clip(0, 100)), truth) < 0.85 * compute_rmse(
        without_metric, truth
    )
    assert_frame_equal(fit_with_criterion(SCORE), without_metric, rel_tol=0.01)


def test_shrinking_items_keeps_the_gap_between_systems():
    errors = []
    for seed in range(8):
        ratings, truth = RatingSimulator((66, 54), noise=25).draw_ratings(seed, 2)
        result = fit_scores(ratings)
        scores = result.outputs["score"].to_numpy()
        assert scores[::2].mean() - scores[1::2].mean() == pytest.approx(
            compute_gap(result.systems), abs=0.05
        )
        errors.append(compute_gap(result.systems) - (truth[::2].mean() - truth[1::2].mean()))
    assert abs(np.mean(errors)) < 1


def fit_disjoint_rater_groups():
    ratings, _ = RatingSimulator((75, 45), raters=10, leniency_sd=2).draw_ratings(
        0, 3, allowed=lambda system, _, r: system == r % 2
    )
    return fit_scores(ratings)


def test_disjoint_rater_groups_preserve_system_gap():
    result = fit_disjoint_rater_groups()
    assert compute_gap(result.systems) == pytest.approx(30, abs=5)


def test_disjoint_rater_groups_trigger_warning():
    result = fit_disjoint_rater_groups()
    assert "2 groups that share no items" in result.warnings[0]


def test_groups_that_share_no_items_keep_a_gap_that_leniency_cannot_explain():
    ratings, truth = RatingSimulator((75, 45), raters=10, leniency_sd=2).draw_ratings(
        0, 3, allowed=lambda system, _, r: system == r % 2
    )
    unnamed = ratings.items.with_columns(
        pl.lit(None, pl.String).alias(name) for name in ("system", "segment")
    )
    outputs = fit_scores(replace(ratings, items=unnamed)).outputs
    assert compute_rmse(outputs, truth) < compute_rmse(compute_plain_means(ratings), truth)


@pytest.mark.parametrize(
    "name", ["likert-zh-en/ratings.csv", "wmt22-calibration/en-cs.csv", "wmt22-calibration/zh-en.csv"]
)
def test_intervals_from_four_ratings_cover_the_population_mean(data, name):
    ratings = read_ratings(pl.read_csv(data / name).select("item", "rater", "score"))
    truth = compute_plain_means(ratings)["score"].to_numpy()
    assert (
        0.90
        <= np.mean(
            [
                compute_coverage(fit_scores(subsample_ratings(ratings, 4, seed)).outputs, truth)
                for seed in range(8)
            ]
        )
        <= 0.98
    )


def test_model_error_against_expert_gold_is_at_most_that_of_mean(data):
    ratings = read_ratings(pl.read_csv(data / "affect/ratings.csv").drop("block"))
    gold = pl.read_csv(data / "affect/gold.csv", schema_overrides={"item": pl.String})
    both = fit_scores(ratings).outputs.join(gold, left_on="output", right_on="item")
    assert (both["score"] - both["score_right"]).abs().mean() <= 12.02


def test_blockwise_computation_gives_the_same_result(monkeypatch):
    ratings = RatingSimulator(
        systems=(55, 65), segments=40, rater_behaviours=("careless", "constant")
    ).draw_ratings(0, 4)[0]
    whole = fit_rater_model(ratings)["score"]
    monkeypatch.setattr("adequa.stats.arrays._BLOCK_SIZE", 70)
    in_blocks = fit_rater_model(ratings)["score"]
    for name in ("outputs", "systems", "raters", "uncertainty"):
        assert_frame_equal(getattr(in_blocks, name), getattr(whole, name), abs_tol=1e-7)


def test_unlinked_raters_cause_no_ranking_warning_if_each_group_rated_every_system():
    def has_warning(systems_of_second_team):
        rng = np.random.default_rng(0)
        rows = [
            {
                "rater": f"{group}{rater}",
                "system": system,
                "segment": f"{group}{n}",
                "score": rng.integers(100),
            }
            for group, systems in (("x", "ABC"), ("y", systems_of_second_team))
            for rater in range(2)
            for system in systems
            for n in range(8)
        ]
        ratings = read_ratings(pl.DataFrame(rows))
        ranking = replace(ratings, design=replace(ratings.design, adaptive=True, aim="ranking"))
        return any("share no items" in warning for warning in fit_rater_model(ranking)["score"].warnings)

    assert not has_warning("ABC")
    assert has_warning("AB")
