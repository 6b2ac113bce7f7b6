"""State that a restore preserves from the replaced database, and the warnings that it gives."""

import gzip
import json
import os
import shutil
import signal
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import httpx
import pytest
import sqlalchemy as sa
from helpers.chat import create_team, finish_trial, make_chat, run_fake_engines
from helpers.paid_studies import make_paid_study
from helpers.studies import Rater, make_study
from typer.testing import CliRunner

from adequa.cli import app
from adequa.formats.tables.writer import DATABASE_FILE
from adequa.studies import backup, management
from adequa.studies.kinds.chat import sampling
from adequa.studies.participants import admission
from adequa.studies.queries import count_study_answers, load_participants
from adequa.studies.recruiting import payment_sheet
from adequa.studies.store import Store
from adequa.studies.store.migrations import is_schema_current, load_full_metadata
from adequa.studies.study import find_study, list_studies_by_owner

FORMAT_1 = Path(__file__).parents[1] / "released" / "format-1"
only_sqlite = pytest.mark.parametrize("database", ["sqlite"])


@pytest.fixture
def database(both_databases):
    return both_databases


@pytest.fixture
def path(tmp_path):
    return tmp_path / "backup"


def get_status(url):
    return httpx.get(url, trust_env=False, timeout=60).status_code


def dump_text(store):
    with store.read() as connection:
        tables = load_full_metadata().sorted_tables
        return str([[*map(tuple, connection.execute(sa.select(table)))] for table in tables]).lower()


def get_balances(store, study):
    return payment_sheet.build_payment_sheet(store, study).select("paid", "owed").rows()


def test_restore_preserves_report_link_revocation(store, server, path):
    withdrawn, renewed, retained = studies = [make_study(store, name=name) for name in "abc"]
    old_links = [management.share_report(store, study, shared=True) for study in studies]
    backup.create_backup(store, path)
    for study in (withdrawn, renewed):
        management.share_report(store, study, shared=False)
    new_link = management.share_report(store, renewed, shared=True)
    for _ in range(2):
        backup.restore_backup(store, path, replace=True)
        assert [get_status(f"{server}/r/{link}") for link in (*old_links, new_link)] == [404, 404, 200, 200]
    assert find_study(store, retained.name).report_link == old_links[2]


def test_link_revocation_persists_across_successive_restores(store, path, tmp_path):
    study = make_study(store)
    backup.create_backup(store, tmp_path / "older")
    management.share_report(store, study, shared=True)
    backup.create_backup(store, path)
    management.share_report(store, study, shared=False)
    for each in (tmp_path / "older", path):
        backup.restore_backup(store, each, replace=True)
    assert find_study(store, "study").report_link is None


def test_restore_preserves_invitation_link_replacement(store, server, path):
    (invited,) = admission.create_invitations(store, study := make_study(store), ["Zebedee"])
    backup.create_backup(store, path)
    management.replace_invitation(store, study, "p1")
    backup.restore_backup(store, path, replace=True)
    assert get_status(f"{server}/s/{invited.token}/state") == 404


def test_restore_preserves_participant_erasure(store, server, path, home):
    study = make_study(store)
    erased, unstarted, _ = admission.create_invitations(store, study, ["Zebedee", "Yolanda", "Xavier"])
    Rater(server, erased.token).join().rate_all_tasks(survey={"comments": "I am Zebedee"})
    backup.create_backup(store, path)
    for rater in ("p1", "p2"):
        management.erase_personal_data(store, study, rater)
    backup.restore_backup(store, path, replace=True)
    text = dump_text(store)
    assert [name in text for name in ("zebedee", "yolanda", "xavier")] == [False, False, True]
    assert [get_status(f"{server}/s/{each.token}/state") for each in (erased, unstarted)] == [404, 404]
    with store.read() as connection:
        assert count_study_answers(connection, study) == 20
    assert not any(b"Zebedee" in file.read_bytes() for file in home.rglob("*") if file.is_file())


def test_restore_preserves_chat_erasure_in_derived_study(store, server, path, home):
    with run_fake_engines(home):
        study = make_chat(store, trials=1)
        for text in ("I am Zebedee", "Nothing personal"):
            players = create_team(server, study)
            players[0].send_action("say", text=text)
            players[1].wait_for_messages(1)
            finish_trial(players)
        sampling.sample_messages(store, study)
    backup.create_backup(store, path)
    management.erase_personal_data(store, study, "p2")
    backup.restore_backup(store, path, replace=True)
    text = dump_text(store)
    assert [each in text for each in ("zebedee", "eedebez", "nothing personal")] == [False, False, True]


def test_restore_does_not_erase_other_participant_with_same_id(store, server, path, tmp_path):
    study = make_study(store)
    backup.create_backup(store, tmp_path / "older")
    Rater(server, study.link).join().rate_all_tasks(survey={"comments": "I am Xavier"})
    backup.create_backup(store, path)
    backup.restore_backup(store, tmp_path / "older", replace=True)
    Rater(server, study.link).join()
    management.erase_personal_data(store, study, "p1")
    backup.restore_backup(store, path, replace=True)
    assert "xavier" in dump_text(store)


def test_restore_preserves_recorded_payments(store, server, path):
    study = make_paid_study(store, segments=20)
    paid, _ = raters = [Rater(server, study.link).join() for _ in range(2)]
    for rater in raters:
        rater.rate_task()
    backup.create_backup(store, path)
    paid.rate_task()
    Rater(server, study.link).join().rate_task()
    payment_sheet.record_payments(store, study, {"p1": None, "p3": None})
    (warning,) = backup.restore_backup(store, path, replace=True).warnings
    assert get_balances(store, study) == [(1.4, 0), (0, 0.7)]
    assert "0.70 was paid to participants who are not in the backup" in warning


def test_restore_preserves_payment_reversal(store, server, path):
    study = make_paid_study(store)
    Rater(server, admission.create_invitations(store, study, ["Zebedee"])[0].token).join().rate_task()
    payment_sheet.record_payments(store, study, {"p1": None})
    backup.create_backup(store, path)
    management.erase_personal_data(store, study, "p1")
    payment_sheet.undo_payments(store, study, {"p1": None})
    backup.restore_backup(store, path, replace=True)
    assert get_balances(store, study) == [(0, 0.7)]
    assert "zebedee" not in dump_text(store)


def test_deleted_study_is_restored_with_a_warning(store, path):
    make_study(store, name="kept")
    deleted = make_study(store, name="deleted")
    backup.create_backup(store, path)
    management.delete_study(store, deleted)
    contents = backup.restore_backup(store, path, replace=True)
    assert contents.studies == 2
    assert contents.warnings[0].startswith("The replaced database did not hold deleted.")


def test_newer_backup_takes_precedence_over_current_state(store, server, path, tmp_path):
    study = make_paid_study(store)
    (invited,) = admission.create_invitations(store, study, [""])
    (rater := Rater(server, invited.token).join()).rate_task()
    payment_sheet.record_payments(store, study, {"p1": None})
    backup.create_backup(store, tmp_path / "older")
    rater.rate_task()
    payment_sheet.record_payments(store, study, {"p1": None})
    management.replace_invitation(store, study, "p1")
    link = management.share_report(store, study, shared=True)
    backup.create_backup(store, path)
    with Store(tmp_path / "standby") as standby:
        for each in (tmp_path / "older", path):
            backup.restore_backup(standby, each, replace=True)
        assert get_balances(standby, study) == [(1.4, 0)]
        assert find_study(standby, "study").report_link == link
        assert invited.token not in dump_text(standby)


def test_reversals_persist_across_successive_restores(store, server, tmp_path):
    study = make_paid_study(store)
    (invited,) = admission.create_invitations(store, study, [""])
    Rater(server, invited.token).join().rate_task()
    backup.create_backup(store, tmp_path / "older")
    payment_sheet.record_payments(store, study, {"p1": None})
    backup.create_backup(store, tmp_path / "newer")
    payment_sheet.undo_payments(store, study, {"p1": None})
    management.replace_invitation(store, study, "p1")
    for name in ("older", "newer"):
        backup.restore_backup(store, tmp_path / name, replace=True)
    assert get_balances(store, study) == [(0, 0.7)]
    assert get_status(f"{server}/s/{invited.token}/state") == 404


@only_sqlite
def test_outdated_file_copy_produces_warning(store, server, home, tmp_path):
    study, copy = make_study(store), tmp_path / "copy"
    store.run_checkpoint()
    with store.read() as reader:
        count_study_answers(reader, study)  # this snapshot keeps later commits in the write-ahead log
        Rater(server, study.link).join().rate_all_tasks()
        shutil.copy(home / DATABASE_FILE, copy)
        shutil.copy(home / f"{DATABASE_FILE}-wal", tmp_path / "log")
    os.utime(copy, (time.time() + 3600,) * 2)
    with Store(tmp_path / "other") as other:
        contents = backup.restore_backup(other, copy)
        assert (contents.answers, contents.taken_at) == (0, study.created_at)
        assert "name it copy-wal" in contents.warnings[0]
        (tmp_path / "log").rename(tmp_path / "copy-wal")
        contents = backup.restore_backup(other, copy, replace=True)
        assert (contents.answers, contents.warnings) == (20, ())


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("is_committed", [False, True])
def test_interrupted_restore_reports_whether_it_took_effect(
    store, path, monkeypatch, signal_number, is_committed
):
    make_study(store)
    backup.create_backup(store, path)
    make_study(store, name="later")
    owner, name = (
        (backup, "restore_backup")
        if is_committed
        else (backup.campaign_status, "pause_campaigns_after_restore")
    )
    original = getattr(owner, name)

    def call_and_interrupt(*args, **kwargs):
        result = original(*args, **kwargs)
        signal.raise_signal(signal_number)
        return result

    monkeypatch.setattr(owner, name, call_and_interrupt)
    result = CliRunner().invoke(app, ["restore", str(path), "--replace"])
    expected = (0, "Restored 1 study", 1) if is_committed else (130, "Interrupted. Nothing was changed.", 2)
    assert (
        result.exit_code,
        result.output[: len(expected[1])],
        len(list_studies_by_owner(store, None)),
    ) == expected


def write_format_1_database(path):
    path.parent.mkdir(exist_ok=True)
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(gzip.decompress((FORMAT_1 / "database.sql.gz").read_bytes()).decode())


def assert_is_migrated_and_complete(store):
    expected = json.loads((FORMAT_1 / "expected.json").read_bytes())["answers"]
    with store.read() as connection:
        assert is_schema_current(connection)
        assert {
            name: count_study_answers(connection, find_study(store, name)) for name in expected
        } == expected


def test_format_1_backup_is_migrated_before_erasures_are_applied(store, path):
    write_format_1_database(path)
    backup.files.append_trailer(path, 1e9)
    backup.restore_backup(store, path)
    management.erase_personal_data(store, study := find_study(store, "demo-rating"), "p1")
    assert backup.restore_backup(store, path, replace=True).taken_at == 1e9
    assert_is_migrated_and_complete(store)
    with store.read() as connection:
        assert load_participants(connection, study)[0][0].step == "erased"


def test_format_1_database_is_migrated_when_it_is_moved(home, cluster):
    write_format_1_database(home / DATABASE_FILE)
    with Store(cluster.create_database()) as target:
        backup.move_to_postgresql(target)
        assert_is_migrated_and_complete(target)
