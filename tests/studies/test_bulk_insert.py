"""Inserting DataFrames: stored values, generated ids, batches and failures."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import polars as pl
import pytest
import sqlalchemy as sa
from helpers.studies import Rater, build_sample_inputs, make_study

from adequa.errors import InputError, StoreError
from adequa.formats.tables.source import Upload
from adequa.studies import management
from adequa.studies.input_files import InputFiles
from adequa.studies.kinds.rating import horizon
from adequa.studies.kinds.rating import items as rating_items
from adequa.studies.kinds.rating.tables import items
from adequa.studies.store import batched_insert
from adequa.studies.store import database as database_module
from adequa.studies.store.schema import answers, settings, studies, units
from adequa.studies.study import AddItemsResult, list_studies

TEXTS = ["", None, 'a,"b"', "\\.", "\\N", "line\n\\.\r\nbreak", "?, ?", "%s", "你好 😀", "NULL", " "]


@pytest.fixture
def database(both_databases):
    return both_databases


def build_item_rows(store, study, row_count):
    with store.read() as connection:
        unit_id = connection.scalar(sa.select(sa.func.min(units.c.id)))
    indices = range(row_count)
    return pl.DataFrame(
        {
            "item": [f"new {index}" for index in indices],
            "domain": [TEXTS[index % len(TEXTS)] for index in indices],
            "metric": [index / 7 * 1e-20 if index % 3 else None for index in indices],
            "withdrawn": [index % 2 == 0 for index in indices],
        }
    ).with_columns(study_id=study.id, unit_id=unit_id, extra=pl.lit("{}"), place=pl.lit(None, pl.Int64))


def count_rows(store, table):
    with store.read() as connection:
        return connection.scalar(sa.select(sa.func.count()).select_from(table))


def record_batch_sizes(monkeypatch):
    def record_and_insert(connection, table, rows):
        batch_sizes.append(rows.height)
        return insert_frame(connection, table, rows)

    batch_sizes, insert_frame = [], batched_insert.insert_frame
    monkeypatch.setattr(batched_insert, "insert_frame", record_and_insert)
    return batch_sizes


@pytest.mark.parametrize("row_count", [1, 100, 10_234])
def test_rows_are_stored_unchanged_under_the_returned_ids(store, row_count):
    rows = build_item_rows(store, make_study(store), row_count)
    ids = store.write(lambda tx: tx.insert_rows(items, rows))
    query = sa.select(items.c.id, *items.c[*rows.columns]).where(items.c.item.startswith("new"))
    with store.read() as connection:
        stored = connection.execute(query.order_by(items.c.id)).all()
    assert stored == [(row_id, *row) for row_id, row in zip(ids, rows.rows(), strict=True)]


def test_constraint_violation_inserts_no_row(store):
    rows = build_item_rows(store, make_study(store), 150)
    with pytest.raises(sa.exc.IntegrityError):
        store.write(lambda tx: tx.insert_rows(items, pl.concat([rows, rows.head(1)])))
    assert count_rows(store, items) == 20


@pytest.mark.parametrize("database", ["postgresql"])
def test_value_that_copy_rejects_raises_input_error(store):
    rows = build_item_rows(store, make_study(store), 2).with_columns(domain=pl.lit("a\x00b"))
    with pytest.raises(InputError, match="cannot store this value"):
        store.write(lambda tx: tx.insert_rows(items, rows))


def test_failure_after_the_inserts_adds_nothing(store, monkeypatch):
    study = make_study(store)
    monkeypatch.setattr(rating_items, "increment_revision", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        management.add_study_items(store, study, build_sample_inputs(5, first=11))
    assert (count_rows(store, items), count_rows(store, units), list_studies(store)) == (20, 20, [study])


@pytest.mark.parametrize("database", ["sqlite"])
def test_batches_shrink_once_another_connection_writes(store, monkeypatch):
    def insert_before_and_after_other_write(tx):
        tx.insert_rows(items, rows.head(20))
        store.write(lambda other: other.execute(sa.insert(settings).values(name="other", value="")).close())
        tx.insert_rows(items, rows.tail(5))

    study = make_study(store)
    rows, batch_sizes = build_item_rows(store, study, 25), record_batch_sizes(monkeypatch)
    monkeypatch.setattr(batched_insert, "_EXCLUSIVE_BATCH_ROWS", 8)
    monkeypatch.setattr(batched_insert, "_SHARED_BATCH_ROWS", 2)
    store.write_in_batches(insert_before_and_after_other_write, study.id)
    assert batch_sizes == [8, 8, 4, 2, 2, 1]


@pytest.mark.parametrize("database", ["sqlite"])
def test_batch_for_a_deleted_study_leaves_no_orphan_rows(store):
    def delete_and_insert(tx):
        store.write(lambda other: other.execute(sa.delete(studies)).close())
        tx.insert_rows(items, rows)

    study = make_study(store)
    rows = build_item_rows(store, study, 5)
    with pytest.raises(StoreError, match="was deleted"):
        store.write_in_batches(delete_and_insert, study.id)
    assert count_rows(store, items) == 0


@pytest.mark.parametrize("database", ["sqlite"])
@pytest.mark.parametrize("row_indices", [[0, 1], [0, 0]], ids=["success", "failure"])
def test_batched_insert_leaves_every_pooled_connection_durable(store, row_indices):
    study = make_study(store)
    rows = build_item_rows(store, study, 2)[row_indices]
    with suppress(sa.exc.IntegrityError):
        store.write_in_batches(lambda tx: tx.insert_rows(items, rows), study.id)
    with store.read() as first, store.read() as second, store.read() as third:
        for connection in (first, second, third):
            names = ("synchronous", "foreign_keys", "wal_autocheckpoint")
            assert [connection.exec_driver_sql(f"PRAGMA {name}").scalar() for name in names] == [2, 1, 4000]


@pytest.mark.parametrize("database", ["sqlite"])
def test_interrupt_while_pragmas_are_restored_discards_the_connection(store, monkeypatch):
    set_pragmas = batched_insert.BatchedInserter._set_pragmas

    def interrupt_restoration(inserter, values):
        if values["foreign_keys"] == 1:
            raise KeyboardInterrupt
        set_pragmas(inserter, values)

    study = make_study(store)
    rows = build_item_rows(store, study, 2)
    monkeypatch.setattr(batched_insert.BatchedInserter, "_set_pragmas", interrupt_restoration)
    with pytest.raises(KeyboardInterrupt):
        store.write_in_batches(lambda tx: tx.insert_rows(items, rows), study.id)
    with store.read() as connection:
        assert connection.exec_driver_sql("PRAGMA foreign_keys").scalar() == 1


@pytest.mark.parametrize("database", ["postgresql"])
def test_foreign_key_checks_use_the_index_after_the_parent_table_has_grown(store):
    def add_and_count_scanned_units(tx):
        rating_items.add_items(
            tx, study, study.kind.read_items(build_sample_inputs(500, first=100), study.spec)
        )
        return tx.connection.scalar(sa.text("SELECT pg_stat_get_xact_tuples_returned('units'::regclass)"))

    make_study(store, name="analyzed")
    store.write(lambda tx: tx.execute(sa.text("ANALYZE units")).close())
    study = make_study(store)
    # A sequential scan for each of the 1,000 items would read about 500,000 rows.
    assert store.write(add_and_count_scanned_units, study.id) < 10_000


def run_after_first_insert(monkeypatch, action):
    def insert_and_run(*arguments):
        monkeypatch.setattr(database_module, "insert_frame", insert_frame)
        ids = insert_frame(*arguments)
        action()
        return ids

    insert_frame = database_module.insert_frame
    monkeypatch.setattr(database_module, "insert_frame", insert_and_run)


@pytest.mark.parametrize("database", ["postgresql"])
def test_raters_are_served_while_added_rows_are_copied(store, server, monkeypatch):
    study = make_study(store, task_size=1)
    rater = Rater(server, study.link).join()
    run_after_first_insert(monkeypatch, rater.rate_task)
    assert management.add_study_items(store, study, build_sample_inputs(5, first=11)).items == 10
    assert (count_rows(store, answers), count_rows(store, items)) == (1, 30)


@pytest.mark.parametrize("database", ["postgresql"])
def test_items_that_are_added_concurrently_are_stored_once(store, monkeypatch):
    def add_same_items():
        return management.add_study_items(store, study, build_sample_inputs(5, first=11))

    study = make_study(store)
    run_after_first_insert(monkeypatch, add_same_items)
    assert add_same_items() == AddItemsResult(items=0, identical=0, already_there=10)
    assert (count_rows(store, items), count_rows(store, units)) == (30, 30)


@pytest.mark.parametrize("database", ["postgresql"])
def test_items_are_added_although_a_change_of_the_study_waits_for_their_rows(store, monkeypatch):
    # A waiting transaction checks for a deadlock once, so afterwards the victim is the one that adds items.
    has_checked_for_deadlock = sa.text(
        "SELECT count(*) FROM pg_locks JOIN pg_stat_activity USING (pid) WHERE datname = current_database() "
        "AND waitstart < now() - 2 * CAST(current_setting('deadlock_timeout') AS interval)"
    )

    def start_sharing_report():
        futures.append(executor.submit(management.share_report, store, study, shared=True))
        while not futures[0].done():
            with store.read() as connection:
                if connection.scalar(has_checked_for_deadlock):
                    return
            time.sleep(0.05)

    study, futures = make_study(store), []
    run_after_first_insert(monkeypatch, start_sharing_report)
    with ThreadPoolExecutor() as executor:
        assert management.add_study_items(store, study, build_sample_inputs(5, first=11)).items == 10
    assert futures[0].result()
    assert count_rows(store, items) == 30


def test_answers_that_arrive_before_the_lock_make_added_units_need_links(store, server, monkeypatch):
    def plan_and_rate(*arguments):
        monkeypatch.setattr(horizon, "plan_added_items", plan_added_items)
        plan = plan_added_items(*arguments)
        Rater(server, study.link).join().rate_task()
        return plan

    study, plan_added_items = make_study(store), horizon.plan_added_items
    monkeypatch.setattr(horizon, "plan_added_items", plan_and_rate)
    new_system = Upload.from_lines("late.txt", [f"late output {index}" for index in range(10)])
    management.add_study_items(store, study, InputFiles(systems={"late": new_system}))
    with store.read() as connection:
        needs_link = connection.scalars(sa.select(units.c.needs_link).order_by(units.c.id)).all()
    assert needs_link == [False] * 20 + [True] * 10
