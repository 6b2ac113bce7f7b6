"""Behaviour specific to large studies: worker processes and batched writes."""

import os
import re

import pytest
import sqlalchemy as sa
from helpers.studies import Rater, build_sample_inputs, make_study

from adequa.errors import ConflictError, NotFoundError, StoreError
from adequa.reports import charts
from adequa.studies import lifecycle, management
from adequa.studies.jobs import maintenance, offload
from adequa.studies.kinds.rating import items, kind
from adequa.studies.store import backends, batched_insert
from adequa.studies.store import database as storing
from adequa.studies.store.migrations import load_full_metadata
from adequa.studies.store.schema import settings, studies, units
from adequa.studies.study import AddItemsResult, list_studies, load_study
from adequa.workers import WorkerProcess


@pytest.fixture
def database(both_databases):
    return both_databases


@pytest.fixture
def force_offloading(monkeypatch):
    monkeypatch.setattr(offload, "MAX_INLINE_SIZE", 0)
    yield
    offload.stop_workers()


def list_nonempty_tables(store):
    with store.read() as connection:
        tables = load_full_metadata().tables.values()
        return {table.name for table in tables if connection.execute(sa.select(table).limit(1)).first()}


def test_refit_in_another_process_stores_the_same_plan(store, server, monkeypatch, request):
    def refit_and_load_plan():
        maintenance.refresh_study(store, study, force=True)
        with store.read() as connection:
            return connection.execute(sa.select(*units.c["wanted", "planned", "weight"]).order_by("id")).all()

    monkeypatch.setattr(maintenance, "refresh_due_studies", lambda _: None)
    study = make_study(store, ratings_per_item=None, max_ratings=9, precision=0.01)
    for _ in range(3):
        Rater(server, study.link).join().rate_all_tasks(lambda item: 1 + len(item["translation"]) % 5)
    in_process = refit_and_load_plan()
    store.write(lambda tx: tx.execute(sa.update(units).values(planned=0, weight=99)).close())
    store.write(lambda tx: tx.execute(sa.update(studies).values(refreshed_mark=None)).close())
    request.getfixturevalue("force_offloading")
    assert [row[:2] for row in refit_and_load_plan()] == [row[:2] for row in in_process] == [(True, 3)] * 20


@pytest.mark.parametrize("database", ["sqlite"])
def test_worker_process_failures_propagate_to_caller(store, force_offloading):
    def raise_conflict(*_):
        raise ConflictError("refused")

    study = make_study(store)
    first = offload.run_offloaded_if_large(lambda *_: os.getpid(), store, study)
    assert first != os.getpid()
    with pytest.raises(ConflictError, match="refused") as rejection:
        offload.run_offloaded_if_large(raise_conflict, store, study)
    assert "in raise_conflict" in rejection.value.worker_frames[-1]
    with pytest.raises(StoreError, match="terminated unexpectedly"):
        offload.run_offloaded_if_large(lambda *_: os._exit(1), store, study)
    assert offload.run_offloaded_if_large(lambda *_: os.getpid(), store, study) not in (first, os.getpid())


def test_study_is_hidden_during_batched_creation(store, monkeypatch):
    def adjust_and_probe(*arguments):
        adjust_size(*arguments)
        observed.append(list_studies(store))
        store.write(lambda tx: tx.execute(sa.insert(settings).values(name="other", value="")).close())

    observed, adjust_size = [], items.adjust_study_size
    monkeypatch.setattr(items, "adjust_study_size", adjust_and_probe)
    monkeypatch.setattr(batched_insert, "_EXCLUSIVE_BATCH_ROWS", 3)
    study = make_study(store)
    assert observed == [[]]
    assert list_studies(store) == [study]
    assert (study.name, study.status, study.size) == ("study", "open", 20)


def test_interrupted_import_is_rolled_back(store, monkeypatch):
    def add_and_interrupt(self, *arguments):
        items.add_items(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(kind.RatingKind, "add_items", add_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        make_study(store)
    assert list_nonempty_tables(store) == {"requesters"}


def test_interrupted_deletion_is_completed_later(store, server, monkeypatch):
    monkeypatch.setattr(lifecycle, "_DELETE_TIMEOUT_SECONDS", 600)
    study = make_study(store, build_sample_inputs(5), task_size=1)
    Rater(server, study.link).join().rate_all_tasks(survey={"comments": "personal"})
    with monkeypatch.context() as crash:
        crash.setattr(lifecycle, "_delete_batch", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            management.delete_study(store, study)
    assert list_studies(store) == []
    assert "personal" not in list_nonempty_tables(store)
    with store.read() as connection, pytest.raises(NotFoundError):
        load_study(connection, study.id)
    monkeypatch.setattr(lifecycle, "_BATCH_SIZE", 3)
    store.write(lambda tx: tx.execute(sa.update(studies).values(next_refresh_at=0)).close())
    lifecycle.delete_abandoned_studies(store)
    assert not list_nonempty_tables(store) & {
        "studies",
        "units",
        "items",
        "answers",
        "personal",
        "participants",
    }


@pytest.mark.parametrize("database", ["sqlite"])
def test_chart_drawn_in_another_process_is_the_same(database, monkeypatch):
    spec = {"data": {"values": [{"a": 1}]}, "mark": "bar", "encoding": {"x": {"field": "a"}}}
    in_process = charts.render_svg(spec)
    monkeypatch.setattr(charts, "render_worker", WorkerProcess(1))
    assert re.sub(r"clip\d+", "", charts.render_svg(spec)) == re.sub(r"clip\d+", "", in_process)
    charts.render_worker.stop()


def test_pending_deletion_skips_restored_study(store):
    study = make_study(store)
    lifecycle.delete_hidden_study(store, study.id)
    assert [each.size for each in list_studies(store)] == [20]
    assert "units" in list_nonempty_tables(store)


def test_adding_items_retries_after_concurrent_write(store, monkeypatch):
    def read_and_add_items(*arguments):
        stored = read(*arguments)
        if not reads:
            reads.append(0)
            management.add_study_items(store, study, build_sample_inputs(2, first=11))
        reads.append(len(stored.items))
        return stored

    study, reads, read = make_study(store), [], items.StoredItems
    monkeypatch.setattr(items, "StoredItems", read_and_add_items)
    assert management.add_study_items(store, study, build_sample_inputs(3, first=11)) == AddItemsResult(
        items=2, identical=0, already_there=4
    )
    assert reads == [0, 20, 20, 24]


@pytest.mark.parametrize("database", ["sqlite"])
def test_moved_database_is_not_replaced_by_empty_database(database, home):
    home.mkdir()
    (home / backends.MOVED_FILE).touch()
    with pytest.raises(StoreError, match="ADEQUA_DATABASE_URL"):
        storing.Store()
