from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from helpers.simulated_ratings import (
    RatingSimulator,
    compute_coverage,
    compute_plain_means,
    compute_rmse,
    replace_row_columns,
    subsample_ratings,
)

import adequa
from adequa.stats.model import fit_rater_model
from adequa.stats.ratings import Scale
from adequa.stats.replay import iter_replay_stages, replay_ratings

POOL = RatingSimulator((65, 55), 20, raters=8).draw_ratings(0, 8)[0]


def list_used_rows(ratings):
    return ratings.rows["row"].unique().sort().to_list()


def run_to_last_stage(pool, budget, seed, aim):
    *_, selected = iter_replay_stages(pool, budget, seed, aim, plans=8, pick_raters=False)
    return selected


@pytest.mark.parametrize("budget", [0, 1, 47, 10_000])
def test_replay_selects_exactly_the_budgeted_rows(budget):
    selected = replay_ratings(POOL, budget, 0)
    assert len(list_used_rows(selected)) == min(budget, len(POOL.rows))
    assert selected.design.adaptive
    assert selected.items.equals(POOL.items)


def test_seed_determines_the_selection():
    assert (
        list_used_rows(replay_ratings(POOL, 50, 1))
        == list_used_rows(replay_ratings(POOL, 50, 1))
        != list_used_rows(replay_ratings(POOL, 50, 2))
    )


@pytest.mark.parametrize("aim", ["items", "ranking", "best"])
def test_replay_selection_is_independent_of_unselected_scores(aim):
    selected = replay_ratings(POOL, 100, 0, aim)
    hidden = replace_row_columns(
        POOL, score=pl.when(pl.col("row").is_in(list_used_rows(selected))).then("score").otherwise(900.0)
    )
    assert replay_ratings(replace(hidden, scales={"score": Scale(0, 1000)}), 100, 0, aim).rows.equals(
        selected.rows
    )
    assert selected.design.aim == aim


@pytest.mark.parametrize(("offset", "scores"), [(0, 82), (1000, 40)], ids=["one row", "a row each"])
def test_budget_counts_data_rows_whatever_their_criteria(offset, scores):
    other = POOL.rows.with_columns(pl.col("row") + offset, criterion=pl.lit("other"))
    both = replace(
        POOL, rows=pl.concat([POOL.rows, other]), scales=dict.fromkeys(["score", "other"], Scale(0, 100))
    )
    assert len(replay_ratings(both, 41, 0).rows) == scores


def test_replay_selects_only_eligible_rows():
    extra = [
        {"type": pl.lit("BAD_REF")},
        {"type": pl.lit("REPEAT")},
        {"rater": pl.lit("gone"), "excluded": True},
    ]
    rows = [
        POOL.rows.with_columns(pl.col("row") + 1000 * n, **change) for n, change in enumerate([{}, *extra])
    ]
    assert list_used_rows(replay_ratings(replace(POOL, rows=pl.concat(rows)), 10_000, 0)) == list_used_rows(
        POOL
    )


def test_replay_outperforms_fixed_redundancy_with_careless_raters():
    pool, truth = RatingSimulator(segments=300, raters=10, rater_behaviours=("careless",) * 3).draw_ratings(
        0, 10
    )
    selected = replay_ratings(pool, 900, 0)
    assert selected.rows["rater"].is_in(["r0", "r1", "r2"]).mean() < 0.15
    assert compute_rmse(fit_rater_model(selected)["score"].outputs, truth) < 0.9 * compute_rmse(
        fit_rater_model(subsample_ratings(pool, 3, 0))["score"].outputs, truth
    )


def test_model_corrects_adaptive_sampling_bias_of_mean():
    errors, coverages = [], []
    for seed in range(4):
        pool, truth = RatingSimulator((80,), 300, leniency_sd=0).draw_ratings(seed, 6)
        # The worst case: request a second rating only after a low first score.
        first = (pl.int_range(pl.len()) == 0).over("output")
        rows = pool.rows.filter(first | (pl.col("score").first().over("output") < 80))
        sample = replace(pool, rows=rows, design=replace(pool.design, adaptive=True))
        result = fit_rater_model(sample)["score"]
        errors.append(
            np.array([result.systems["score"][0], compute_plain_means(sample)["score"].mean()]) - truth.mean()
        )
        coverages.append(compute_coverage(result.outputs, truth))
    model, mean = np.mean(errors, axis=0)
    assert abs(model) < 1 < 2 < mean
    assert np.mean(coverages) > 0.88


def test_ranking_stops_earlier_for_larger_gap():
    for systems, clusters in (((70, 50), 2), ((60, 60), 1)):
        for seed in range(4):
            selected = run_to_last_stage(
                RatingSimulator(systems, 150, raters=8).draw_ratings(seed, 8)[0], 600, seed, "ranking"
            )
            assert fit_rater_model(selected)["score"].systems["cluster"].max() == clusters
            assert (len(selected.rows) < 240) == (clusters == 2)
            assert fit_rater_model(selected)["score"].pairs["futile"].item() == (clusters == 1)


def test_replay_results_do_not_depend_on_the_scale_inferred_from_unselected_scores():
    rows = RatingSimulator(segments=20, raters=6, scale=Scale(1, 5, 1)).draw_ratings(0, 6)[0].rows
    first = adequa.replay(rows.select("rater", "score", item="output"), budget=60)
    score = pl.when(pl.col("row").is_in(first.used)).then("score").otherwise(pl.col("score") * 20)
    second = adequa.replay(rows.select("rater", score, item="output"), budget=60)
    assert second.to_dict() == first.to_dict()
