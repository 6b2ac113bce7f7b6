"""Designs that could name a wrong winner, with seeded simulated raters who answer through the HTTP API."""

import json
from collections import Counter

import numpy as np
import polars as pl
import pytest
from helpers.simulated_studies import (
    SEGMENT_COUNT,
    build_comparison_inputs,
    collect_ratings,
    load_pairs,
    load_ratings,
)
from helpers.studies import make_study

import adequa
from adequa.formats.tables.source import Upload
from adequa.reports.rating import reporter
from adequa.studies import management

pytestmark = pytest.mark.usefixtures("seed_scheduler")


@pytest.mark.parametrize("has_domains", [True, False])
@pytest.mark.parametrize("max_per_person", [None, 10], ids=["few raters", "a rater for every task"])
def test_capped_study_in_document_order_ranks_better_system_first(
    store, server, data, has_domains, max_per_person
):
    documents = (data / "wmt24-esa" / "en.docs").read_text().splitlines()[1:]
    domains = [line.split("\t")[0] for line in documents]
    input_files = build_comparison_inputs(
        "AB", len(documents), documents if has_domains else [line.split("\t")[1] for line in documents]
    )
    settings = {"protocol": "da", "in_order": True, "max_total": 600, "max_per_person": max_per_person}
    study = make_study(store, input_files, ratings_per_item=None, aim="ranking", task_size=10, **settings)

    def get_quality(segment, system):
        return ({"A": 80, "B": 76} if domains[segment] in ("social", "literary") else {"A": 60, "B": 90})[
            system
        ]

    collect_ratings(store, server, study, get_quality, np.random.default_rng(0))
    assert load_pairs(store, study)["better"].to_list() == ["B"]
    ratings = load_ratings(store, study)
    rated = ratings.items.filter(pl.col("output").is_in(ratings.rows["output"].implode()))
    first, second = (set(rated.filter(system=name)["segment"]) for name in "AB")
    assert len(first ^ second) <= 20
    if has_domains:
        totals = Counter(line.split("\t")[0] for line in set(documents))
        sampled = Counter(rated.unique("document")["domain"])
        share = sampled.total() / totals.total()
        assert all(abs(sampled[domain] - share * count) <= 1.5 for domain, count in totals.items())


def run_late_system(store, server, advantage, *, seed=0, shared_count=0, name="study", **settings):
    """Rate A and B once, then add C, whose raters are new and 12 points more lenient."""
    rng = np.random.default_rng(seed)
    difficulty = rng.normal(0, 6, SEGMENT_COUNT)
    documents = [f"domain {n // 30}\tdocument {n // 3}" for n in range(SEGMENT_COUNT)]
    settings = {"protocol": "da", "ratings_per_item": 1, "task_size": 12} | settings
    study = make_study(store, build_comparison_inputs("AB", documents=documents), name=name, **settings)

    def get_quality(segment, system):
        return 55 + difficulty[segment] + advantage * (system == "C")

    collect_ratings(store, server, study, get_quality, rng)
    assert load_ratings(store, study).rows.filter(type="SYSTEM")["output"].is_unique().all()
    management.add_study_items(
        store, study, build_comparison_inputs("C", documents=documents, shared_count=shared_count)
    )
    collect_ratings(store, server, study, get_quality, rng, leniency=12)
    return study


DESIGNS = {
    "da": {},
    "mqm": {"protocol": "mqm"},
    "in_order": {"in_order": True},
    "side_by_side": {"side_by_side": 2},
    "checks": {"checks": {"repeat": 0.25}},
    "one item a task": {"task_size": 1},
}


@pytest.mark.parametrize("design", DESIGNS)
def test_late_equal_system_with_lenient_raters_is_not_ranked_higher(store, server, design):
    studies = [run_late_system(store, server, 0, seed=n, name=f"s{n}", **DESIGNS[design]) for n in range(3)]
    pairs = [load_pairs(store, study) for study in studies]
    # Each study may split equal systems with a probability of 5%. Uncorrected leniency would split all three.
    assert sum(each["sure"].any() for each in pairs) <= 1
    assert pl.concat(pairs)["gap"].mean() < (0.5 if design == "mqm" else 3)
    assert load_ratings(store, studies[0]).rows["link"].sum() >= SEGMENT_COUNT / 3


@pytest.mark.parametrize(
    ("design", "shared_count"), [("da", 0), ("mqm", 0), ("in_order", 0), ("checks", 0), ("da", 36)]
)
def test_late_better_system_is_detected(store, server, design, shared_count):
    study = run_late_system(store, server, 20, shared_count=shared_count, **DESIGNS[design])
    assert sorted(load_pairs(store, study).filter(sure=True).select("better", "worse").rows()) == [
        ("C", "A"),
        ("C", "B"),
    ]


@pytest.mark.parametrize("limit", [{"max_total": 150}, {"reward": 1.2, "fee_rate": 0, "budget": 15}], ids=str)
def test_linking_ratings_count_toward_limits(store, server, limit):
    rows = load_ratings(store, run_late_system(store, server, 0, **limit)).rows
    assert rows["link"].any()
    assert 138 < rows.height <= 150


def test_export_with_linking_ratings_reproduces_report(store, server):
    study = run_late_system(store, server, 5)
    export = reporter.export_ratings(store, study, ".csv")
    table = pl.read_csv(export, infer_schema=False)
    links = table.filter(pl.col("link").str.to_lowercase() == "true")
    assert set(links["system"]) == {"A", "B"}
    assert links.height == table.height - 3 * SEGMENT_COUNT
    report = reporter.compute_rating_results(store, study).to_json()
    expected = json.loads(report, parse_float=lambda number: pytest.approx(float(number), abs=1e-6))
    assert (
        json.loads(adequa.analyze(Upload("export.csv", export)).to_json())["criteria"] == expected["criteria"]
    )
