"""A server whose database is deleted, replaced or copied acknowledges no answer that is not stored."""

import shutil
import signal

import httpx
import psycopg
import pytest
from helpers.load_generator import assert_database_consistent
from helpers.server_processes import wait_until
from helpers.studies import Rater, build_sample_inputs, make_study

from adequa.errors import StoreError
from adequa.formats.tables.writer import DATABASE_FILE
from adequa.studies import backup
from adequa.studies.queries import count_study_answers
from adequa.studies.store import Store
from adequa.studies.study import find_study

only_sqlite = pytest.mark.parametrize("database", ["sqlite"])


def get_health(url):
    return httpx.get(f"{url}/health", trust_env=False, timeout=60).status_code


def submit_task(rater):
    return rater.client.post(rater.task_path, json=rater.build_answers()).status_code


def count_answers():
    with Store() as store, store.read() as connection:
        return count_study_answers(connection, find_study(store, "study"))


def recreate_database(cluster, name):
    with psycopg.connect(cluster.url("postgres"), autocommit=True) as connection:
        connection.execute(f"DROP DATABASE {name} WITH (FORCE)")
        connection.execute(f"CREATE DATABASE {name}")


@pytest.mark.parametrize(
    ("database", "deleted"), [("sqlite", "directory"), ("sqlite", "file"), ("postgresql", "database")]
)
def test_server_rejects_answers_until_its_deleted_database_is_restored(
    store, deleted, home, new_server, tmp_path, request
):
    study, server = make_study(store, build_sample_inputs(25)), new_server().start()
    rater = Rater(server.url, study.link).join()
    rater.rate_task()
    backup.create_backup(store, tmp_path / "backup")
    store.engine.dispose()
    if deleted == "directory":
        shutil.rmtree(home)
    elif deleted == "file":
        (home / DATABASE_FILE).unlink()
    else:
        recreate_database(request.getfixturevalue("cluster"), store.engine.url.database)
    assert (get_health(server.url), submit_task(rater)) == (503, 503)

    with Store() as empty:
        backup.restore_backup(empty, tmp_path / "backup")
    wait_until(lambda: "Starting afresh" in server.log, "the server to open the restored database")
    rater.rate_all_tasks()
    assert get_health(server.url) == 200
    assert server.stop_process(signal.SIGTERM) == 0
    assert count_answers() == 50


@only_sqlite
def test_server_does_not_switch_to_an_empty_database(store, home, new_server):
    rater = Rater((server := new_server().start()).url, make_study(store).link).join()
    shutil.rmtree(home)
    with Store():
        wait_until(lambda: "deleted or replaced" in server.log, "the server to log the error")
        assert (get_health(server.url), submit_task(rater)) == (503, 503)


@only_sqlite
def test_temporary_data_directory_move_loses_no_answer(store, home, new_server, load_generator, tmp_path):
    study = make_study(store, build_sample_inputs(100), task_size=2, survey=False)
    load_generator.start_raters(study, [new_server().start()], 4)
    load_generator.wait_for_answers(20)
    home.rename(tmp_path / "moved")
    load_generator.wait_for_rejections(4)
    (tmp_path / "moved").rename(home)
    load_generator.wait_for_completion(study)
    assert_database_consistent(store, load_generator, study)
    assert load_generator.count_answers(study) == 600


@only_sqlite
def test_server_recovers_from_a_deleted_write_ahead_log(store, home, new_server):
    study = make_study(store, build_sample_inputs(25))
    store.engine.dispose()
    rater = Rater((server := new_server().start()).url, study.link).join()
    rater.rate_task()
    for suffix in ("-wal", "-shm"):
        (home / f"{DATABASE_FILE}{suffix}").unlink()
    wait_until(lambda: "Starting afresh" in server.log, "the server to reopen the database")
    rater.rate_all_tasks()
    assert count_answers() == 50


@only_sqlite
def test_write_during_which_the_file_is_deleted_is_not_acknowledged(store, home):
    with pytest.raises(StoreError, match="deleted or replaced"):
        store.write(lambda _: shutil.rmtree(home))


@only_sqlite
def test_file_copy_of_idle_database_contains_every_answer(store, home, new_server, tmp_path, monkeypatch):
    study = make_study(store, build_sample_inputs(25), survey=False)
    store.engine.dispose()
    Rater(new_server().start().url, study.link).join().rate_all_tasks()
    shutil.copy(home / DATABASE_FILE, tmp_path / "copy")
    monkeypatch.setenv("ADEQUA_HOME", str(tmp_path / "other"))
    with Store() as other:
        assert backup.restore_backup(other, tmp_path / "copy").answers == 50
