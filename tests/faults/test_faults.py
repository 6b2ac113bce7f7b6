"""Kills, database restarts, full disks and races, each under load and on each database."""

import random
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg
import pytest
import sqlalchemy as sa
from helpers.load_generator import assert_database_consistent
from helpers.server_processes import wait_until
from helpers.studies import build_sample_inputs, make_study, require_dependency

from adequa.studies.queries import load_progress
from adequa.studies.store import Store
from adequa.studies.store.schema import studies
from adequa.studies.study import load_study

KILL_COUNT = 50
BASE_SETTINGS = {"task_size": 2, "survey": False}


class Workload:
    """Twelve raters in three studies: one limited by ratings per item, one by budget, and one adaptive."""

    def __init__(self, store, load_generator, size):
        self.store, self.load_generator, self.size = store, load_generator, size
        self.capped = make_study(store, build_sample_inputs(size), name="capped", **BASE_SETTINGS)
        payment_settings = {"reward": 0.5, "budget": size, "fee_rate": 0}
        self.paid = make_study(
            store, build_sample_inputs(size), name="paid", **payment_settings, **BASE_SETTINGS
        )
        adaptive_settings = {"ratings_per_item": None, "max_total": 5000}
        self.adaptive = make_study(
            store, build_sample_inputs(1000), name="adaptive", **adaptive_settings, **BASE_SETTINGS
        )

    def start_raters(self, *servers):
        for study in (self.capped, self.paid, self.adaptive):
            self.load_generator.start_raters(study, servers, 4)
        return self

    def assert_consistent_completion(self):
        self.load_generator.wait_for_completion(self.capped, self.paid)
        self.load_generator.stop_raters()
        assert_database_consistent(self.store, self.load_generator, self.capped, self.paid, self.adaptive)
        # No budget was spent twice, and none stayed reserved for an aborted request.
        assert self.load_generator.count_answers(self.capped) == self.size * 2 * 3
        assert self.load_generator.count_answers(self.paid) == self.size * 4


def wait_for_refit(store, study):
    def is_schedule_current():
        with store.read() as connection:
            mark = connection.scalar(sa.select(studies.c.refreshed_mark).where(studies.c.id == study.id))
            return mark == load_progress(connection, load_study(connection, study.id)).version_key

    wait_until(is_schedule_current, "the refit", poll_interval=0.1)


def expire_refit_claims(store):
    """Move `next_refresh_at` back by ten seconds, so that a killed server's claim on a refit expires."""
    statement = sa.update(studies).values(next_refresh_at=studies.c.next_refresh_at - 10)
    store.write(lambda tx: tx.execute(statement).close())


def test_fifty_server_kills_lose_no_acknowledged_answer(store, new_server, load_generator):
    rng, server = random.Random(8), new_server()
    load = Workload(store, load_generator, size=50).start_raters(server)
    for _ in range(KILL_COUNT):
        server.launch()
        if rng.random() < 0.1:
            time.sleep(rng.uniform(0, 0.15))
        else:
            server.wait_until_ready()
            load_generator.wait_for_answers(rng.randint(1, 16))
            time.sleep(rng.uniform(0, 0.01))
        assert server.stop_process() == -9
    server.start()
    load.assert_consistent_completion()
    assert load_generator.failures.count("cut off") >= KILL_COUNT
    assert "ERROR" not in server.log


def test_refit_claimed_by_a_killed_server_is_retried(store, new_server, load_generator):
    study = make_study(store, build_sample_inputs(2000), ratings_per_item=None, **BASE_SETTINGS)
    server = new_server().start()
    load_generator.start_raters(study, [server], 4)
    load_generator.wait_for_answers(40)

    def is_claimed():
        with store.read() as connection:
            return connection.scalar(sa.select(studies.c.next_refresh_at)) > time.time() + 5

    wait_until(is_claimed, "a claim")
    server.stop_process()
    server.start()
    load_generator.stop_raters()
    expire_refit_claims(store)
    wait_for_refit(store, study)
    assert_database_consistent(store, load_generator, study)


PARTIAL_WRITE_SCRIPT = """
import sqlite3, sys
connection = sqlite3.connect(sys.argv[1], timeout=60, isolation_level=None)
connection.execute("PRAGMA cache_size=1")
connection.executescript("BEGIN IMMEDIATE; DELETE FROM answers; UPDATE units SET taken=9")
print(flush=True)
sys.stdin.read()
"""


def test_database_restart_loses_no_acknowledged_answer(
    store, database, home, new_server, load_generator, request
):
    """Restart the database. SQLite has no server, so kill a writer that holds the lock in mid-transaction."""
    server = new_server().start()
    load = Workload(store, load_generator, size=15).start_raters(server)
    for _ in range(2):
        load_generator.wait_for_answers(30)
        if database == "postgresql":
            cluster = request.getfixturevalue("cluster")
            cluster.stop()
            try:
                load_generator.wait_for_rejections(30)
                wait_until(lambda: "database cannot be used" in server.log, "the log to tell")
            finally:
                cluster.start()
        else:
            line = [sys.executable, "-c", PARTIAL_WRITE_SCRIPT, home / "adequa.sqlite3"]
            with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
                assert writer.stdout.readline() == b"\n"
                time.sleep(0.3)
                writer.kill()
    load_generator.wait_for_answers(30)
    load.assert_consistent_completion()
    assert "cut off" not in load_generator.failures
    assert "Traceback" not in server.log
    assert server.log.count("ERROR") <= 6, server.log


@pytest.fixture
def small_disk():
    directory = Path(tempfile.mkdtemp(prefix="adequa-disk-"))
    try:
        mount = ["mount", "-t", "tmpfs", "-o", "size=48m,mode=700", "tmpfs", directory]
        is_mounted = shutil.which("mount") and subprocess.run(mount, capture_output=True).returncode == 0
        require_dependency(is_mounted, "the right to mount a tmpfs, which root has")
        yield directory
        subprocess.run(["umount", "--lazy", directory], check=True)
    finally:
        directory.rmdir()


@contextmanager
def fill_disk(disk):
    with (disk / "ballast").open("wb", buffering=0) as filler, suppress(OSError):
        while True:
            filler.write(bytes(2**20))
    try:
        yield
    finally:
        (disk / "ballast").unlink()


@pytest.fixture
def store_on_small_disk(small_disk, database, request, monkeypatch):
    if database == "sqlite":
        monkeypatch.setenv("ADEQUA_HOME", str(small_disk))
        with Store() as store:
            yield store
        return
    cluster = request.getfixturevalue("cluster")
    if cluster.user:
        shutil.chown(small_disk, cluster.user)
    with psycopg.connect(cluster.url("postgres"), autocommit=True) as connection:
        connection.execute(f"CREATE TABLESPACE small LOCATION '{small_disk}'")
        connection.execute("CREATE DATABASE cramped TABLESPACE small")
        monkeypatch.setenv("ADEQUA_DATABASE_URL", cluster.url("cramped"))
        with Store() as store:
            yield store
        connection.execute("DROP DATABASE cramped WITH (FORCE)")
        connection.execute("DROP TABLESPACE small")


def assert_survives_fault(fault, store, server, load_generator):
    load = Workload(store, load_generator, size=15).start_raters(server.start())
    load_generator.wait_for_answers(20)
    with fault:
        load_generator.wait_for_rejections(40)
    load_generator.wait_for_answers(40)
    load.assert_consistent_completion()
    assert "cut off" not in load_generator.failures
    assert "Traceback" not in server.log
    # Acknowledged answers are on disk, not only in the server's memory.
    server.stop_process()
    assert_database_consistent(store, load_generator)


def test_full_disk_loses_no_acknowledged_answer(store_on_small_disk, small_disk, new_server, load_generator):
    server = new_server()
    assert_survives_fault(fill_disk(small_disk), store_on_small_disk, server, load_generator)
    assert "disk is full" in server.log or "No space left" in server.log


@pytest.mark.parametrize("database", ["sqlite"])
def test_file_size_limit_loses_no_acknowledged_answer(store, new_server, load_generator):
    """Apply a file size limit, which raises a different error from a full disk and needs no root."""
    resource = pytest.importorskip("resource")
    require_dependency(hasattr(resource, "prlimit"), "Linux's prlimit")
    server = new_server()

    @contextmanager
    def limit_file_size():
        original_limit = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.prlimit(server.pid, resource.RLIMIT_FSIZE, (100_000, original_limit[1]))
        try:
            yield
        finally:
            resource.prlimit(server.pid, resource.RLIMIT_FSIZE, original_limit)

    assert_survives_fault(limit_file_size(), store, server, load_generator)


def test_concurrent_servers_do_not_exceed_limits(store, new_server, load_generator):
    servers = [server.wait_until_ready() for server in (new_server().launch(), new_server().launch())]
    races = [
        (build_sample_inputs(1, ["A"]), {"ratings_per_item": 1}, 1),
        (build_sample_inputs(3, ["A"]), {"ratings_per_item": 3}, 9),
        (build_sample_inputs(20), {"max_total": 1}, 1),
        (build_sample_inputs(20), {"max_total": 11}, 11),
        (build_sample_inputs(20), {"reward": 1, "budget": 1, "fee_rate": 0}, 1),
        (build_sample_inputs(20), {"reward": 1, "budget": 9, "fee_rate": 0}, 9),
    ]
    run = []
    for number, (input_files, limit, answers) in enumerate(races * 2):
        run.append(
            study := make_study(store, input_files, name=f"race {number}", task_size=1, survey=False, **limit)
        )
        load_generator.start_raters(study, servers, 8, together=True)
        load_generator.wait_for_completion(study)
        assert load_generator.count_answers(study) == answers, limit
    assert_database_consistent(store, load_generator, *run)
    assert set(load_generator.failures) <= {429}
