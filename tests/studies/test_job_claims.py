"""Tests of the claims on durable jobs when a write waits long for the study's lock."""

import threading
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from helpers.studies import make_study

from adequa.studies.jobs import durable


@pytest.fixture
def database(both_databases):
    return both_databases


@pytest.mark.parametrize("is_renewed", [False, True])
def test_claim_lasts_from_the_end_of_the_wait_for_the_lock(store, monkeypatch, is_renewed):
    def write_after_long_wait(*arguments):
        clock.now += 2 * durable.CLAIM_SECONDS
        return write(*arguments)

    @contextmanager
    def renew_at_most_once(renew, _):
        if is_renewed:
            renew()
        yield

    def run_second_worker(*_):
        handlers = {"test": lambda *_: durable.Outcome("done", "second worker")}
        durable.run_next_job(store, handlers, threading.Event())
        return durable.Outcome("done", "first worker")

    study, write = make_study(store), store.write
    store.write(lambda tx: durable.enqueue_job(tx, study.id, "test", "job"), study.id)
    clock = SimpleNamespace(now=1000.0, time=lambda: clock.now)
    monkeypatch.setattr(durable, "time", clock)
    monkeypatch.setattr(durable, "renew_periodically", renew_at_most_once)
    monkeypatch.setattr(store, "write", write_after_long_wait)
    assert durable.run_next_job(store, {"test": run_second_worker}, threading.Event())
    with store.read() as connection:
        assert [job.message for job in durable.load_jobs(connection, "test")] == ["first worker"]
