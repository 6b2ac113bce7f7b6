"""Tests of the write queue's group commits, on both databases."""

import threading
from contextlib import closing
from functools import partial

import pytest
import sqlalchemy as sa

from adequa.errors import ConflictError, StoreError
from adequa.studies.store.queue import WriteQueue
from adequa.studies.store.schema import settings


@pytest.fixture
def database(both_databases):
    return both_databases


def load_committed_names(store):
    with store.engine.connect() as connection:
        return sorted(connection.scalars(sa.select(settings.c.name).where(settings.c.value == "queued")))


def insert_setting(store, name):
    """Insert the setting `name`, and return the names that another connection can see meanwhile."""
    store.write(lambda tx: tx.execute(sa.insert(settings).values(name=name, value="queued")).close())
    if name.startswith("rejected"):
        raise ConflictError(name)
    return load_committed_names(store)


def reject_if_present(store, name):
    with store.read() as connection:
        if connection.scalar(sa.select(sa.exists().where(settings.c.name == name))):
            raise ConflictError(name)


def run_as_one_batch(store, names, on_first_done=lambda _: None):
    return run_jobs_as_one_batch(
        store, [partial(insert_setting, store, name) for name in names], on_first_done
    )


def run_jobs_as_one_batch(store, jobs, on_first_done=lambda _: None):
    with closing(WriteQueue(store)) as queue:
        started, released = threading.Event(), threading.Event()
        queue.submit(lambda: (started.set(), released.wait(30)))
        started.wait(30)
        futures = [queue.submit(job) for job in jobs]
        futures[0].add_done_callback(on_first_done)
        released.set()
    return futures


def test_waiting_jobs_share_one_commit_and_complete_after_it(store):
    visible_at_completion = []
    futures = run_as_one_batch(
        store, "abc", lambda _: visible_at_completion.append(load_committed_names(store))
    )
    assert [future.result() for future in futures] == [[], [], []]
    assert visible_at_completion == [["a", "b", "c"]]


def test_failed_jobs_are_rolled_back_without_the_others(store):
    names = ["rejected first", "a", "b", "rejected", "a", "c", "rejected last"]
    error_types = [
        future.exception() and type(future.exception()) for future in run_as_one_batch(store, names)
    ]
    assert error_types == [
        ConflictError,
        None,
        None,
        ConflictError,
        sa.exc.IntegrityError,
        None,
        ConflictError,
    ]
    assert load_committed_names(store) == ["a", "b", "c"]


def test_job_that_fails_before_writing_causes_no_rollback(store):
    rollbacks = []
    sa.event.listen(store.engine, "rollback", rollbacks.append)

    def insert_and_count_rollbacks(name):
        store.write(lambda tx: tx.execute(sa.insert(settings).values(name=name, value="queued")).close())
        return len(rollbacks)

    first, rejected, last = run_jobs_as_one_batch(
        store,
        [
            partial(insert_and_count_rollbacks, "a"),
            partial(reject_if_present, store, "a"),
            partial(insert_and_count_rollbacks, "b"),
        ],
    )
    assert (first.result(), last.result()) == (0, 0)
    assert isinstance(rejected.exception(), ConflictError)
    assert load_committed_names(store) == ["a", "b"]


def test_failed_read_does_not_lose_the_writes_of_other_jobs(store):
    def run_invalid_query():
        store.write(lambda tx: tx.execute(sa.text("SELECT * FROM missing_table")))

    first, failed = run_jobs_as_one_batch(store, [partial(insert_setting, store, "a"), run_invalid_query])
    assert first.exception() is None
    assert isinstance(failed.exception(), StoreError)
    assert load_committed_names(store) == ["a"]


@pytest.mark.parametrize("writes_first", [False, True])
def test_job_is_not_rejected_because_of_a_write_that_is_never_committed(store, monkeypatch, writes_first):
    def fail_commit_of_first_write(connection):
        if connection.scalar(sa.select(sa.exists().where(settings.c.name == "a"))):
            raise StoreError("The disk is full.")
        commit(connection)

    def run_dependent_job():
        if writes_first:
            insert_setting(store, "b")
        reject_if_present(store, "a")

    commit = sa.Connection.commit
    monkeypatch.setattr(sa.Connection, "commit", fail_commit_of_first_write)
    first, dependent = run_jobs_as_one_batch(store, [partial(insert_setting, store, "a"), run_dependent_job])
    assert isinstance(first.exception(), StoreError)
    assert not isinstance(dependent.exception(), ConflictError)


@pytest.mark.parametrize("database", ["postgresql"])
def test_job_takes_the_lock_of_another_study_that_it_writes_to(store):
    def try_lock():
        with store.engine.connect() as connection:
            return connection.scalar(sa.text("SELECT pg_try_advisory_xact_lock(2)"))

    with closing(WriteQueue(store)) as queue:
        assert queue.submit(lambda: store.write(lambda _: try_lock(), 1), 1).result(30) is True
        assert queue.submit(lambda: store.write(lambda _: try_lock(), 2), 1).result(30) is False


@pytest.mark.parametrize("database", ["postgresql"])
def test_waiting_for_one_studys_lock_does_not_block_other_studies(store):
    def submit_write(study_id):
        return queue.submit(lambda: store.write(lambda _: study_id, study_id), study_id)

    def submit_while_locked(_):
        waiting.extend(submit_write(1) for _ in range(40))
        return submit_write(2).result(30)

    waiting = []
    with closing(WriteQueue(store)) as queue:
        assert store.write(submit_while_locked, 1) == 2
    assert [each.result() for each in waiting] == [1] * 40


def test_write_queue_survives_a_base_exception(store):
    def raise_interrupt():
        raise KeyboardInterrupt

    with closing(WriteQueue(store)) as queue:
        assert all(
            isinstance(queue.submit(raise_interrupt).exception(30), KeyboardInterrupt) for _ in range(5)
        )
        assert queue.submit(lambda: "done").result(30) == "done"
