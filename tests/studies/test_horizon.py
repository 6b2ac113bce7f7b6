"""A comparison's horizon: when it ends, what reopens it, and what reports the horizon."""

import numpy as np
import pytest
from helpers.simulated_studies import build_comparison_inputs, collect_ratings, load_pairs, load_ratings
from helpers.studies import Rater, make_study

from adequa import simulation
from adequa.errors import InputError
from adequa.reports.rating.study_status import describe_stopping_rule
from adequa.stats.analysis import analyze
from adequa.studies import management
from adequa.studies.jobs import maintenance
from adequa.studies.queries import load_progress
from adequa.studies.recruiting.demand import estimate_needed_answers
from adequa.studies.study import load_study
from adequa.web.requester.progress_bar import build_progress_bar

pytestmark = pytest.mark.usefixtures("seed_scheduler")


def create_comparison(store, systems="AB", segment_count=20, **settings):
    input_files = build_comparison_inputs(systems, segment_count)
    return make_study(store, input_files, ratings_per_item=None, aim="ranking", protocol="da", **settings)


def collect_and_load_ratings(store, server, study, **quality):
    collect_ratings(store, server, study, lambda _, system: quality.get(system, 50), np.random.default_rng(0))
    return load_ratings(store, study)


def is_open(store, server, study):
    maintenance.refresh_study(store, study, force=True)
    return Rater(server, study.link).fetch_state()["step"] != "closed"


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, 200),
        ({"max_ratings": 30}, 1200),
        ({"max_total": 90}, 90),
        ({"max_total": 90, "max_ratings": 2}, 80),
    ],
    ids=str,
)
def test_horizon_is_reported_consistently(store, settings, expected):
    study = create_comparison(store, **settings)
    assert describe_stopping_rule(store, study).endswith(f"or at {expected:,} ratings.")
    with store.read() as connection:
        assert estimate_needed_answers(connection, study) == expected
        assert (
            f"at most {expected:,} "
            in build_progress_bar(connection, study, load_progress(connection, study)).label
        )


@pytest.mark.parametrize("advantage", [0, 25], ids=["futile", "decided"])
def test_comparison_ends_before_its_horizon(store, server, advantage):
    study = create_comparison(store, segment_count=250)
    assert collect_and_load_ratings(store, server, study, A=50 + advantage).rows.height < 1000
    assert load_pairs(store, study).select("sure", "futile").row(0) == (advantage > 0, advantage == 0)


@pytest.mark.parametrize(
    ("limit", "change"),
    [
        ({"max_total": 40}, {"max_total": 400}),
        ({"max_total": 40}, {"max_total": None}),
        ({"reward": 1, "fee_rate": 0, "budget": 4}, {"budget": 40}),
        ({"max_ratings": 1}, {"max_ratings": 30}),
    ],
    ids=str,
)
def test_raising_a_limit_reopens_an_undecided_comparison(store, server, limit, change):
    study = create_comparison(store, **limit)
    assert collect_and_load_ratings(store, server, study, A=52).rows.height == 40
    assert not is_open(store, server, study)
    management.extend_study(store, study, change)
    assert is_open(store, server, study)
    assert len(load_ratings(store, study).design.stages) == 2


def test_removing_a_large_limit_keeps_the_ratings_per_item(store, server):
    study = create_comparison(store, max_total=400)
    Rater(server, study.link).join().rate_all_tasks(50)
    management.extend_study(store, study, {"max_total": None})
    assert load_ratings(store, study).design.horizon.depth == 10


def test_significant_result_persists_after_added_system_reopens_study(store, server):
    study = create_comparison(store, segment_count=60)
    collect_and_load_ratings(store, server, study, A=70)
    (p_before,) = load_pairs(store, study).filter(sure=True)["p"]
    management.add_study_items(store, study, build_comparison_inputs("C"))
    assert is_open(store, server, study)
    collect_and_load_ratings(store, server, study, A=70, C=25)
    pairs = load_pairs(store, study).filter(sure=True)
    assert sorted(pairs.select("better", "worse").rows()) == [("A", "B"), ("A", "C"), ("B", "C")]
    assert pairs.filter(better="A", worse="B")["p"].item() <= max(2 * p_before, 0.01)


def test_clearing_a_simulation_starts_a_new_plan(store, server):
    study = create_comparison(store, max_ratings=1)
    simulation.run_simulation(store, study, server, 3)
    management.extend_study(store, study, {"max_ratings": 2})
    management.clear_simulation(store, study)
    (stage,) = load_ratings(store, study).design.stages
    assert (stage.start, stage.depth) == (0, 2)
    assert is_open(store, server, study)
    with store.read() as connection:
        assert estimate_needed_answers(connection, load_study(connection, study.id)) == 80


def test_z_scores_are_rejected_only_after_unequal_shares(store, server):
    equal = collect_and_load_ratings(store, server, create_comparison(store, max_ratings=1))
    assert analyze(equal, method="wmt").criteria["score"].systems.height == 2
    unequal = collect_and_load_ratings(
        store, server, create_comparison(store, "ABC", 100, name="unequal"), C=90
    )
    with pytest.raises(InputError, match="random mix of systems"):
        analyze(unequal, method="wmt")
