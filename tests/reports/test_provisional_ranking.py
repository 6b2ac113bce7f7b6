"""The metrics' provisional ranking, their agreement with people, and the forecast of their saving."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from helpers.cli_runner import run_cli
from helpers.requester_client import Requester
from helpers.studies import Rater, build_sample_inputs, make_study

import adequa
from adequa.formats.tables.source import Upload
from adequa.reports.rating.provisional import build_metric_tables

RANKING = "Provisional ranking, by metrics alone"


def build_tables(rater_count=3, **metric_offsets):
    """Return simulated ratings in which A is 15 points better than B, and metrics with offsets for B."""
    rng = np.random.default_rng(0)
    items = pl.DataFrame({"system": ["A", "B"] * 60, "segment": np.repeat(np.arange(1, 61), 2)})
    is_b, quality = (items["system"] == "B").to_numpy(), rng.normal(60, 10, 120)
    ratings = pl.concat(
        items.with_columns(rater=pl.lit(f"r{rater}"), score=quality - 15 * is_b + rng.normal(0, 5, 120))
        for rater in range(rater_count)
    )
    metrics = {
        name: quality + offset * is_b + rng.normal(0, 5, 120) for name, offset in metric_offsets.items()
    }
    return ratings, items.with_columns(**metrics)


def get_ranking_rows(ratings, metrics):
    (result,) = adequa.analyze(ratings, metrics=metrics).criteria.values()
    return [(row[0], row[-1]) for row in build_metric_tables(result, 10)[RANKING].table.rows]


def create_scored_study(store, metrics, **settings):
    input_files = replace(
        build_sample_inputs(60), metrics=[Upload("metrics.csv", metrics.write_csv().encode())]
    )
    return make_study(store, input_files, protocol="da", **settings)


@pytest.mark.parametrize(("offset", "expected"), [(-15, ("A", "confirmed")), (6, ("B", "overturned"))])
def test_people_confirm_or_overturn_the_metrics_order(offset, expected):
    assert get_ranking_rows(*build_tables(judge=offset))[0] == expected


def test_direction_of_a_metric_is_learned_from_people():
    ratings, metrics = build_tables(judge=-15)
    assert get_ranking_rows(ratings, metrics.with_columns(judge=100 - pl.col("judge")))[0][0] == "A"


def test_ranking_compares_systems_on_the_same_segments():
    ratings, metrics = build_tables(judge=-3)
    is_lost = (pl.col("system") == "B") & (pl.col("judge") < 60)
    (result,) = adequa.analyze(ratings, metrics=metrics.filter(~is_lost)).criteria.values()
    kept = metrics.filter(pl.col("segment").is_in(metrics.filter(~is_lost, system="B")["segment"].implode()))
    means = {row[0]: float(row[1]) for row in build_metric_tables(result, 10)[RANKING].table.rows}
    assert means["A"] == pytest.approx(kept.filter(system="A")["judge"].mean(), abs=0.01)


def test_metric_and_rater_are_correlated_with_the_same_other_raters():
    ratings, metrics = build_tables(judge=-15)
    scores = ratings["score"].to_numpy().reshape(3, -1)
    others = ((scores.sum(axis=0) - scores) / 2).ravel()
    expected = [
        np.corrcoef(values, others)[0, 1] for values in (np.tile(metrics["judge"], 3), scores.ravel())
    ]
    (row,) = adequa.analyze(ratings, metrics=metrics).to_dict()["criteria"]["score"]["metric_agreement"]
    assert [row["with_people"], row["between_people"]] == pytest.approx(expected, abs=1e-5)


def test_single_ratings_give_no_agreement_between_people():
    ratings, metrics = build_tables(rater_count=1, judge=-15)
    (row,) = adequa.analyze(ratings, metrics=metrics).to_dict()["criteria"]["score"]["metric_agreement"]
    assert row["between_people"] is None
    assert row["with_people"] == pytest.approx(
        np.corrcoef(ratings["score"], metrics["judge"])[0, 1], abs=1e-5
    )


@pytest.mark.parametrize(("name", "expected"), [("comet", "B"), ("metricx", "A"), ("TER", "A")])
def test_dashboard_ranks_by_metrics_before_any_rating(store, server, name, expected):
    create_scored_study(store, build_tables(**{name: 15})[1])
    text = Requester(server, store).get_text("/studies/study")
    assert "and not from people" in text.partition(RANKING)[2]
    assert text.partition("Lead in human ratings")[2].split()[0] == expected


def test_forecast_states_the_cost_with_a_judge():
    forecast = run_cli("forecast --pair en-es --items 500 --json")
    scorers = forecast["scorers"]
    assert (scorers["source"], scorers["cost_without"]) == ("prior", forecast["cost"])
    assert scorers["cost_with"] == pytest.approx(forecast["cost"] / 1.6, abs=0.01)


def test_live_forecast_replaces_the_prior_by_the_measured_saving(store, server):
    study = create_scored_study(store, build_tables(judge=0)[1], aim="ranking", reward=1)
    sources = []
    for _ in range(2):
        for _ in range(6):
            Rater(server, study.link).join().rate_task(lambda item: len(item["source"]) * 7 % 100)
        sources.append(run_cli("forecast --study study --json")["scorers"])
    assert [each["source"] for each in sources] == ["prior", "measured"]
    assert sources[0]["cost_without"] == pytest.approx(1.1 * sources[0]["cost_with"], abs=0.01)
