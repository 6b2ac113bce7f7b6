"""Recounts that span several transactions."""

import pytest
import sqlalchemy as sa
from helpers.studies import Rater, make_study
from helpers.translation_studies import Translator, make_translation_study

from adequa.studies import management, recounts
from adequa.studies.jobs import maintenance
from adequa.studies.store.schema import units


@pytest.fixture
def database(both_databases):
    return both_databases


def load_units(store, study):
    query = sa.select(*units.c["segment", "taken", "open", "variance"]).where(units.c.study_id == study.id)
    with store.read() as connection:
        return sorted(map(tuple, connection.execute(query)))


def count_open_units(store, study):
    return sum(is_open for _, _, is_open, _ in load_units(store, study))


@pytest.fixture
def completed_study(store, server, monkeypatch):
    monkeypatch.setattr(maintenance, "refresh_due_studies", lambda _: None)
    study = make_study(store, ratings_per_item=1)
    Rater(server, study.link).join().rate_all_tasks()
    monkeypatch.setattr(type(study.kind), "recount_batch_size", 3)
    assert count_open_units(store, study) == 0
    return study


def test_more_ratings_per_item_reopen_the_units_of_every_batch(store, completed_study):
    management.extend_study(store, completed_study, {"ratings_per_item": 2})
    assert count_open_units(store, completed_study) == 20


def test_refresh_completes_an_interrupted_recount(store, completed_study, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(recounts, "finish_recount", lambda *_: None)
        management.extend_study(store, completed_study, {"ratings_per_item": 2})
    assert 0 < count_open_units(store, completed_study) < 20
    maintenance.refresh_study(store, completed_study)
    assert count_open_units(store, completed_study) == 20


def test_refresh_in_progress_does_not_discard_a_new_recount(store, completed_study, monkeypatch):
    def extend_without_finishing(*_):
        patch.setattr(recounts, "finish_recount", lambda *_: None)
        management.extend_study(store, completed_study, {"ratings_per_item": 2})

    management.set_status(store, completed_study, "open")
    with monkeypatch.context() as patch:
        patch.setattr(type(completed_study.kind), "update_schedule", extend_without_finishing)
        maintenance.refresh_study(store, completed_study, force=True)
    assert count_open_units(store, completed_study) < 20
    recounts.finish_recount(store, completed_study)
    assert count_open_units(store, completed_study) == 20


def test_excluding_a_translator_reopens_the_sentences_of_every_batch(store, monkeypatch):
    study = make_translation_study(store, 5, translations_per_sentence=2)
    for word in ("Ana", "Ben"):
        Translator(store, study, word).complete_tasks()
    monkeypatch.setattr(type(study.kind), "recount_batch_size", 1)
    management.set_rater_excluded(store, study, "p1")
    # The pairs are gone, and each sentence needs another translation.
    assert [row[1:] for row in load_units(store, study)] == [(1, True, 0)] * 5
