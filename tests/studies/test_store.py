import os
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from helpers.studies import Rater, build_sample_inputs, make_study, run_server_process

from adequa.errors import StoreError
from adequa.studies import public_url
from adequa.studies.queries import load_current_answers
from adequa.studies.store import Store
from adequa.studies.store.migrations import load_full_metadata
from adequa.studies.store.schema import settings


@pytest.fixture
def database(both_databases):
    return both_databases


def test_migrations_build_exactly_the_declared_tables(store):
    with store.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), load_full_metadata()) == []


@pytest.mark.skipif(os.name != "posix", reason="file modes are POSIX's")
def test_new_store_has_owner_only_permissions(home):
    with Store():
        assert {path.stat().st_mode & 0o077 for path in (home, *home.iterdir())} == {0}


def test_newer_database_is_rejected(store):
    store.write(lambda tx: tx.execute(sa.text("UPDATE alembic_version SET version_num = '9999'")).close())
    with pytest.raises(StoreError, match="newer adequa"):
        Store()


def test_failed_write_is_rolled_back(store):
    def insert_and_fail(tx):
        tx.execute(sa.insert(settings).values(name="address", value="http://half"))
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        store.write(insert_and_fail)
    assert public_url.load_base_url(store) != "http://half"


def test_read_transaction_sees_one_snapshot(store):
    public_url.save_base_url(store, "http://before")
    with store.read() as connection:
        first = connection.execute(sa.select(settings)).all()
        public_url.save_base_url(store, "http://after")
        assert connection.execute(sa.select(settings)).all() == first


def test_commits_are_synchronous(store, database):
    question, answer = (
        ("PRAGMA synchronous", 2) if database == "sqlite" else ("SHOW synchronous_commit", "on")
    )
    assert store.write(lambda tx: tx.execute(sa.text(question)).scalar()) == answer


def test_killed_server_restarts_with_every_acknowledged_answer(store):
    study = make_study(store, build_sample_inputs(400), task_size=2, ratings_per_item=6)
    under_load = threading.Semaphore(0)

    def rate_until_disconnected(rater):
        try:
            while True:
                rater.rate_task()
                under_load.release()
        except httpx.TransportError:
            pass

    with run_server_process() as first, ThreadPoolExecutor(6) as threads:
        raters = [Rater(first.url, study.link).join() for _ in range(6)]
        futures = [threads.submit(rate_until_disconnected, rater) for rater in raters]
        for _ in range(40):
            assert under_load.acquire(timeout=60)
        first.kill()
        for future in futures:
            future.result()
    with run_server_process() as second:
        for rater in raters:
            acknowledged = rater.state["progress"]["answered"]
            rater.client.base_url = f"{second.url}/s/{study.link}/"
            assert rater.rate_task()["progress"]["answered"] == acknowledged + 2
    with store.read() as connection:
        stored = load_current_answers(connection, study)
    assert stored.height == stored.select("rater", "unit").n_unique()
    assert stored.height == sum(rater.state["progress"]["answered"] for rater in raters)
