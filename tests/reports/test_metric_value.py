"""What a report says about the worth of automatic metrics, and about their errors."""

import numpy as np
import polars as pl
import pytest
from helpers.cli_runner import run_cli
from helpers.requester_client import extract_text

import adequa
from adequa.reports.rating.metric_value import build_item_disagreement_table, build_metrics_table
from adequa.reports.rating.report import render_report


def simulate_test_set(bonus=0):
    """Return ratings of 80 of 800 segments, in which A is better, and metrics that give B a `bonus`."""
    rng = np.random.default_rng(0)
    keys = pl.DataFrame({"system": np.repeat(["A", "B"], 800), "segment": np.tile(np.arange(1, 801), 2)})
    is_a = (keys["system"] == "A").to_numpy()
    quality = rng.normal(55, 8, 1600) + 6 * is_a
    metrics = keys.with_columns(
        noise=rng.normal(size=1600), errors=-(quality + bonus * ~is_a + rng.normal(0, 3, 1600))
    )
    ratings = keys.with_columns(rater=pl.col("segment") % 20, score=quality + rng.normal(0, 4, 1600))
    return ratings.filter(pl.col("segment") <= 80), metrics


def test_metrics_are_sorted_by_equivalent_rating_count():
    ratings, metrics = simulate_test_set()
    result = adequa.analyze(ratings, metrics=metrics)
    best, worst = build_metrics_table(result.criteria["score"], 10).rows
    equivalent_ratings = dict(result.metrics.select("metric", "ratings_worth").rows())
    assert (best[:2], worst[0]) == (["errors", str(equivalent_ratings["errors"])], "noise")
    assert equivalent_ratings["errors"] > 160 > 10 * equivalent_ratings["noise"]
    assert best[3].startswith("-")


def test_reported_saving_matches_gap_variance_reduction():
    ratings, metrics = simulate_test_set()
    with_metrics, without = adequa.analyze(ratings, metrics=metrics), adequa.analyze(ratings)
    saving = with_metrics.criteria["score"].metric_use.saving
    expected = (without.system_pairs["error"][0] / with_metrics.system_pairs["error"][0]) ** 2
    assert saving == pytest.approx(expected, rel=0.2)
    assert f"people alone would need {saving:.1f} times as many" in repr(with_metrics)


def test_uninformative_metric_reports_zero_saving():
    ratings, metrics = simulate_test_set()
    result = adequa.analyze(ratings, metrics=metrics.drop("errors"))
    assert "The metric noise saved almost no human ratings." in repr(result)


def test_fully_rated_test_set_is_named_as_the_reason_for_no_saving():
    ratings, metrics = simulate_test_set()
    result = adequa.analyze(
        ratings, metrics=metrics.filter(pl.col("segment").is_in(ratings["segment"].implode()))
    )
    assert "saved almost no human ratings, since few items or none are left unrated." in repr(result)


@pytest.mark.parametrize("bonus", [0, 15])
def test_pair_that_the_metrics_reverse_is_named(bonus):
    ratings, metrics = simulate_test_set(bonus)
    page = extract_text(render_report(adequa.analyze(ratings, metrics=metrics), title="t"))
    assert ("Raters significantly prefer A to B, where the metrics predict the opposite." in page) == bool(
        bonus
    )
    assert ("Systems on which people and metrics disagree" in page) == bool(bonus)


def test_item_with_largest_metric_residual_is_listed_first():
    ratings, metrics = simulate_test_set()
    is_flawed = (pl.col("system") == "A") & (pl.col("segment") == 7)
    ratings = ratings.with_columns(
        pl.col("score") - 35 * is_flawed, translation=pl.format("Text {} {}", "system", "segment")
    )
    table = build_item_disagreement_table(adequa.analyze(ratings, metrics=metrics).criteria["score"], 10)
    assert table.columns == ["Item", "People", "Metrics", "Translation"]
    assert table.rows[0][::3] == ["A:7", "Text A 7"]


def test_analyze_command_outputs_metrics_table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, frame in zip(("r.csv", "m.csv"), simulate_test_set(), strict=True):
        frame.write_csv(name)
    assert "Worth in ratings" in run_cli("analyze r.csv --metrics m.csv --table metrics -o out.csv")
    assert pl.read_csv("out.csv")["metric"].to_list() == ["noise", "errors"]


def test_metrics_table_is_empty_without_metrics():
    result = adequa.analyze(simulate_test_set()[0])
    assert result.metrics.is_empty()


def test_report_omits_metrics_card_without_metrics():
    result = adequa.analyze(simulate_test_set()[0])
    assert "Automatic metrics" not in render_report(result, title="t")
