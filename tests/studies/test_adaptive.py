"""Adaptive scheduling on a live server: simulated raters answer over HTTP, with a refit between rounds."""

import re
from collections import Counter

import numpy as np
import pytest
from helpers.studies import Rater, build_sample_inputs, make_study

from adequa.stats.analysis import analyze
from adequa.studies.jobs import maintenance
from adequa.studies.kinds.rating.results import read_ratings
from adequa.studies.participants import pool

SLIDER = [{"name": "quality", "question": "How good?", "low": 0, "high": 100}]


@pytest.fixture(autouse=True)
def disable_background_refits(monkeypatch):
    monkeypatch.setattr(maintenance, "refresh_due_studies", lambda store: None)
    pool.shuffler.seed(0)
    yield
    pool.shuffler.seed()


def parse_item(item):
    """Return the segment and system numbers of a sample item."""
    return tuple(map(int, re.findall(r"\d+", item["translation"])))


def make_noisy_scorer(quality, noise, seed):
    rng = np.random.default_rng(seed)

    def score_item(item):
        segment, system = parse_item(item)
        return int(np.clip(quality[segment - 1, system] + rng.normal(0, noise), 0, 100))

    return score_item


def run_rounds(store, server, study, scorers):
    """Submit one task per rater per round until none is left. Return (rater, items) tasks and the states."""
    raters, tasks = [Rater(server, study.link).join() for _ in scorers], []
    while active_indices := [n for n, rater in enumerate(raters) if rater.state["step"] == "task"]:
        for n in active_indices:
            tasks.append((n, [parse_item(item) for item in raters[n].items]))
            raters[n].rate_task(scorers[n])
        maintenance.refresh_study(store, study, force=True)
    return tasks, [rater.rate_all_tasks() for rater in raters]


def analyze_quality(store, study):
    with store.read() as connection:
        return analyze(read_ratings(connection, study)).criteria["quality"]


def make_adaptive_study(store, input_files, **settings):
    return make_study(store, input_files, ratings_per_item=None, criteria=SLIDER, **settings)


def test_converged_items_are_not_assigned(store, server):
    study = make_adaptive_study(store, build_sample_inputs(60, "A"), max_ratings=8)
    quality = np.random.default_rng(0).uniform(20, 80, (60, 1))
    tasks, _ = run_rounds(store, server, study, [make_noisy_scorer(quality, 6, seed) for seed in range(8)])
    items = analyze_quality(store, study).items
    assert items["settled"].all()
    assert items["n"].min() >= 2
    assert sum(len(task) for _, task in tasks) == items["n"].sum() < 60 * 8 * 0.6
    assert Rater(server, study.link).fetch_state()["step"] == "closed"


def test_uninformative_rater_is_stopped_early_with_a_completion_code(store, server):
    study = make_adaptive_study(store, build_sample_inputs(80, "A"), precision=1, max_ratings=6)
    quality = np.random.default_rng(0).uniform(10, 90, (80, 1))
    honest = [make_noisy_scorer(quality, noise, seed) for seed, noise in enumerate((8, 8, 8, 8, 22))]
    tasks, states = run_rounds(store, server, study, [lambda item: 70, *honest])
    item_counts = Counter(n for n, task in tasks for _ in task)
    assert 20 <= item_counts[0] <= 40
    assert [item_counts[n] for n in range(1, 6)] == [80] * 5
    assert states[0]["step"] == "done"
    assert states[0]["code"]


def test_ranking_aim_stops_at_significance(store, server):
    study = make_adaptive_study(store, build_sample_inputs(150, "ABC"), aim="ranking", task_size=9)
    quality = np.random.default_rng(0).normal(0, 8, (150, 1)) + np.array([75, 55, 35])
    tasks = []
    # Tasks that are still leased at significance can undo it, and then further raters get tasks.
    while Rater(server, study.link).fetch_state()["step"] != "closed":
        tasks += run_rounds(
            store, server, study, [make_noisy_scorer(quality, 8, len(tasks) + n) for n in range(4)]
        )[0]
    for _, task in tasks[:4]:
        assert set(Counter(segment for segment, _ in task).values()) == {3}
    assert sum(len(task) for _, task in tasks) < 450 / 2
    assert analyze_quality(store, study).systems.select("system", "cluster").rows() == [
        ("A", 1),
        ("B", 2),
        ("C", 3),
    ]


def test_interim_results_of_a_fixed_study_stay_valid_until_it_is_complete(store, server):
    study = make_study(store, build_sample_inputs(10), criteria=SLIDER, ratings_per_item=2)
    score = make_noisy_scorer(np.full((10, 2), 50), 10, 0)
    for unfinished in (True, False):
        Rater(server, study.link).join().rate_all_tasks(score)
        assert analyze_quality(store, study).ratings.design.may_stop_early == unfinished


def test_one_rater_cannot_close_a_ranking(store, server):
    study = make_adaptive_study(store, build_sample_inputs(15), aim="ranking")
    quality = np.random.default_rng(0).uniform(20, 30, (15, 2)) + np.array([0, 50])
    run_rounds(store, server, study, [make_noisy_scorer(quality, 3, 0)])
    assert Rater(server, study.link).join().state["step"] == "task"


def test_constant_score_raters_cause_no_convergence(store, server):
    study = make_adaptive_study(store, build_sample_inputs(15))
    run_rounds(store, server, study, [100, 100])
    assert not analyze_quality(store, study).items["settled"].any()
    assert Rater(server, study.link).join().state["step"] == "task"
