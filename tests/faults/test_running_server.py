"""Operating a running server: its log, its shutdown, and concurrent backups and restores."""

import io
import logging
import re
import signal
from contextlib import contextmanager

import httpx
import pytest
import sqlalchemy as sa
from helpers.chat import create_team, make_chat, run_fake_engines
from helpers.load_generator import LoadGenerator, assert_database_consistent
from helpers.server_processes import wait_until
from helpers.studies import Rater, build_sample_inputs, build_text_upload, make_study
from websockets.exceptions import ConnectionClosed

from adequa import __version__
from adequa.errors import ConflictError
from adequa.studies import backup, management
from adequa.studies.input_files import InputFiles
from adequa.studies.participants.session import ParticipantSession
from adequa.studies.store import Store
from adequa.studies.store.schema import answers
from adequa.web import database_monitor, logs

only_sqlite = pytest.mark.parametrize("database", ["sqlite"])


def test_sigterm_causes_clean_logged_shutdown(store, database, new_server, load_generator):
    server = new_server().start()
    wait_until(lambda: httpx.get(f"{server.url}/health", trust_env=False).is_success, "the server")
    study = make_study(store, build_sample_inputs(300), name="wmt", task_size=2)
    management.extend_study(store, study, {"completion_url": "https://panel.example/done?key=hush"})
    report = management.share_report(store, study, shared=True)
    load_generator.start_raters(study, [server], 4)
    load_generator.wait_for_answers(20)
    wait_until(lambda: "Shared" in server.log, "the share event in the log")
    port = server.port
    assert server.stop_process(signal.SIGTERM) == 0
    log = server.log
    server.start()
    load_generator.stop_raters()
    assert_database_consistent(store, load_generator, study)
    log_messages = re.findall(r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ INFO (.*)$", log, re.MULTILINE)
    kind = {"sqlite": "SQLite", "postgresql": "PostgreSQL"}[database]
    assert [line for line in log_messages if not line.endswith(" new")] == [
        f"adequa {__version__} started on 127.0.0.1 port {port}, with {kind}.",
        "Study 'wmt': Created",
        "Study 'wmt': Changed: completion_url [link]",
        "Study 'wmt': Shared the report",
        "Stopped.",
    ]
    assert not any(secret in log for secret in (study.link, report, "hush", "sign-in"))


@pytest.fixture
def log():
    """Provide a function that returns the output of the server's log handler."""
    root = logging.getLogger()
    handlers, level = root.handlers[:], root.level
    root.handlers.clear()
    logs.configure_logging()
    root.handlers[0].setStream(written := io.StringIO())
    yield written.getvalue
    root.handlers[:], root.level = handlers, level
    logs.log.setLevel(logging.NOTSET)


@only_sqlite
def test_request_log_is_throttled_per_route_pattern(store, server, log, monkeypatch):
    study = make_study(store)
    rater = Rater(server, study.link).join()
    entered = "my diagnosis"

    def raise_error(*_, **__):
        raise ValueError(entered)

    def send_requests():
        assert rater.client.post(rater.task_path, json=rater.build_answers()).status_code == 500
        rater.fetch_state()

    monkeypatch.setattr(ParticipantSession, "submit_task", raise_error)
    for _ in range(5):
        send_requests()
    written = log()
    assert written.count("ERROR") == 1
    assert "ERROR POST /s/{link}/tasks/{task} failed\nTraceback of ValueError" in written
    assert "in raise_error\n" in written
    monkeypatch.setattr(logs, "REPEAT_WINDOW_SECONDS", 0)
    monkeypatch.setattr(logs, "SLOW_REQUEST_SECONDS", 0)
    send_requests()
    written = log()
    assert "failed (4 more like it since the last such line)" in written
    assert re.search(r"WARNING GET /s/{link}/state took \d+\.\d s", written)
    secrets = (entered, study.link, rater.state["task"]["id"], rater.client.cookies["adequa_participant"])
    assert not any(secret in written for secret in secrets)


@only_sqlite
def test_log_records_study_activity(store, server, caplog, monkeypatch):
    caplog.set_level(logging.INFO, "adequa")
    monkeypatch.setattr(database_monitor, "ANSWER_LOG_INTERVAL_SECONDS", 0)
    study = make_study(store, task_size=4)
    rater = Rater(server, study.link).join()
    rater.rate_task()
    monitor = database_monitor.DatabaseMonitor(store)
    rater.rate_task()
    assert monitor.poll_database()
    assert monitor.poll_database()
    management.delete_study(store, study)
    assert monitor.poll_database()
    assert caplog.messages == ["Study 'study': 8 answers, 4 new", "Study 'study': Deleted"]


def test_online_backup_is_consistent_under_load(store, new_server, load_generator, tmp_path, monkeypatch):
    study = make_study(store, build_sample_inputs(500), task_size=2, max_total=2500)
    load_generator.start_raters(study, [new_server().start()], 4)
    load_generator.wait_for_answers(20)
    before = set(load_generator.acknowledged)

    @contextmanager
    def report_progress_slowly(label, total):
        yield lambda _: load_generator.wait_for_answers(10)

    backup_answer_count = backup.create_backup(
        store, tmp_path / "backup", progress=report_progress_slowly
    ).answers
    load_generator.stop_raters()
    assert set(load_generator.failures) <= {429}
    assert len(before) <= backup_answer_count < len(load_generator.acknowledged)
    monkeypatch.setenv("ADEQUA_HOME", str(tmp_path / "elsewhere"))
    monkeypatch.delenv("ADEQUA_DATABASE_URL", raising=False)
    with Store() as restored:
        backup.restore_backup(restored, tmp_path / "backup")
        with restored.read() as connection:
            serials = set(connection.scalars(sa.select(answers.c.seconds)))
        assert before <= serials
        later_load = LoadGenerator()
        later_load.acknowledged = {serial: load_generator.acknowledged[serial] for serial in serials}
        assert_database_consistent(restored, later_load, study)


def test_restore_invalidates_server_caches(store, home, new_server, tmp_path, monkeypatch):
    """The backup is another installation's, whose study has the same id, revision and number of answers."""

    def populate_store(store, url, system):
        input_files = InputFiles(
            source=build_text_upload("Uno.", "Dos."), systems={system: build_text_upload("One.", "Two.")}
        )
        study = make_study(store, input_files, survey=False)
        Rater(url, study.link).join().rate_all_tasks()
        return management.share_report(store, study, shared=True)

    with monkeypatch.context() as patch:
        patch.setenv("ADEQUA_HOME", str(tmp_path / "elsewhere"))
        patch.delenv("ADEQUA_DATABASE_URL", raising=False)
        with Store() as other:
            backup_study = populate_store(other, new_server().start().url, "Restored-MT")
            backup.create_backup(other, tmp_path / "backup")
    with run_fake_engines(home), httpx.Client(trust_env=False, timeout=60) as browser:
        server = new_server().start()
        current_study = populate_store(store, server.url, "Former-MT")
        assert "Former-MT" in browser.get(f"{server.url}/r/{current_study}").text
        chat_client, _ = create_team(server.url, make_chat(store))
        backup.restore_backup(store, tmp_path / "backup", replace=True)
        wait_until(lambda: "Starting afresh" in server.log, "the server to notice")
        with pytest.raises(ConnectionClosed):
            chat_client.wait_until(lambda: False)
        assert browser.get(f"{server.url}/r/{current_study}").status_code == 404
        report = browser.get(f"{server.url}/r/{backup_study}").text
    assert "Restored-MT" in report
    assert "Former-MT" not in report
    assert server.stop_process(signal.SIGTERM) == 0


def test_restore_acquires_lock_under_load(store, new_server, tmp_path):
    load_generator, retained = LoadGenerator(), make_study(store, name="kept")
    backup.create_backup(store, tmp_path / "backup")
    server = new_server().start()
    load_generator.start_raters(
        lost := make_study(store, build_sample_inputs(2000), name="lost", task_size=1), [server], 8
    )
    load_generator.wait_for_answers(40)
    backup.restore_backup(store, tmp_path / "backup", replace=True)
    with pytest.raises(AssertionError, match="404"):
        load_generator.wait_for_completion(lost)
    wait_until(lambda: "Starting afresh" in server.log, "the server to notice")
    after = LoadGenerator()
    after.start_raters(retained, [server], 4)
    after.wait_for_completion(retained)
    assert_database_consistent(store, after, retained)
    assert after.count_answers(retained) == 60


@only_sqlite
def test_database_move_waits_for_old_server_to_stop(
    store, cluster, home, new_server, load_generator, monkeypatch
):
    study, server = (
        make_study(store, build_sample_inputs(100), task_size=2, survey=False),
        new_server().start(),
    )
    store.engine.dispose()
    load_generator.start_raters(study, [server], 4)
    load_generator.wait_for_answers(20)
    monkeypatch.setenv("ADEQUA_DATABASE_URL", cluster.create_database())
    with Store() as target:
        with pytest.raises(ConflictError, match="Stop it first"):
            backup.move_to_postgresql(target)
        load_generator.wait_for_answers(20)
        # Killed, so that the last answers are in the write-ahead log alone.
        server.stop_process()
        backup.move_to_postgresql(target)
        server.start()
        load_generator.wait_for_completion(study)
        assert_database_consistent(target, load_generator, study)
    assert load_generator.count_answers(study) == 600
    assert [path.name for path in home.iterdir()] == [backup.MOVED_FILE]
