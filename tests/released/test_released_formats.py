"""Tests that data stored by a released version opens without loss. The files are never regenerated.

`format-1` holds a database with all four kinds of study (simulated), and the exports of two of them.
"""

import gzip
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from helpers.studies import Rater

import adequa
from adequa.reports.reporter import get_reporter
from adequa.studies.queries import load_progress
from adequa.studies.study import find_study

STORED = Path(__file__).parent / "format-1"
EXPECTED = json.loads((STORED / "expected.json").read_text(encoding="utf-8"))


@pytest.fixture
def home(home):
    home.mkdir()
    with closing(sqlite3.connect(home / "adequa.sqlite3")) as connection:
        connection.executescript(gzip.decompress((STORED / "database.sql.gz").read_bytes()).decode())
    return home


def results(store, name, **options):
    study = find_study(store, name)
    return json.loads(get_reporter(study.kind_name).compute_results(store, study, **options).to_json())


def index_by_system(rows, value):
    return {row["system"]: row[value] for row in rows}


def test_every_kind_of_study_opens_with_its_answers(store):
    for name, answers in EXPECTED["answers"].items():
        with store.read() as connection:
            assert load_progress(connection, find_study(store, name)).answers == answers
    rating = results(store, "demo-rating", method="mean")["criteria"]["adequacy"]
    assert index_by_system(rating["systems"], "score") == pytest.approx(EXPECTED["adequacy"])
    assert index_by_system(results(store, "demo-questionnaire")["systems"], "distance") == pytest.approx(
        EXPECTED["distance"]
    )
    assert [team["views_per_trial"] for team in results(store, "demo-chat")["teams"]] == pytest.approx(
        EXPECTED["views"]
    )
    study = find_study(store, "demo-translation")
    corpus = get_reporter(study.kind_name).export_answers(store, study, ".jsonl").splitlines()
    assert len(corpus) == EXPECTED["sentences"]
    assert all(json.loads(line)["text"] for line in corpus)


def test_released_open_study_accepts_answers_at_original_link(store, server):
    assert Rater(server, EXPECTED["link"]).join().state["step"] == "screening"


def test_released_exports_reproduce_results():
    rating = adequa.analyze(STORED / "rating.xlsx", method="mean").criteria["adequacy"]
    assert index_by_system(rating.systems.to_dicts(), "score") == pytest.approx(EXPECTED["adequacy"])
    questionnaire = adequa.questionnaire(STORED / "questionnaire.xlsx")
    assert index_by_system(questionnaire.systems.to_dicts(), "distance") == pytest.approx(
        EXPECTED["distance"]
    )
