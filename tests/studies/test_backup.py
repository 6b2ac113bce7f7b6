import gzip
import json
import shutil
import sqlite3
import stat
import tracemalloc
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sa
from helpers.studies import Rater, build_sample_inputs, make_study, run_subprocess

from adequa.errors import ConflictError, InputError
from adequa.studies import accounts, backup, management, media, public_url
from adequa.studies.backup import files
from adequa.studies.queries import load_progress
from adequa.studies.store import Store, migrations
from adequa.studies.store.migrations import load_full_metadata
from adequa.studies.study import find_study, list_studies_by_owner

RELEASED_DIRECTORY = Path(__file__).parents[1] / "released" / "format-1"
PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
SPECIAL_CHARACTERS = "tab\t back\\slash \\N \\. new\nline\r\n 'quote\" ☃ 𝄞 \u202e"


@pytest.fixture
def database(both_databases):
    return both_databases


@pytest.fixture
def released_database(tmp_path):
    """Return the path of a format-1 database, with every kind of study."""
    with closing(sqlite3.connect(tmp_path / "released")) as connection:
        connection.executescript(
            gzip.decompress((RELEASED_DIRECTORY / "database.sql.gz").read_bytes()).decode()
        )
    return tmp_path / "released"


def dump_tables(store):
    """Return all rows by table, except those that a restore writes about itself."""
    with store.read() as connection:
        rows_by_table = {
            table.name: connection.execute(sa.select(table).order_by(*table.primary_key)).all()
            for table in load_full_metadata().sorted_tables
        }
    rows_by_table["events"] = [row for row in rows_by_table["events"] if not row.what.startswith("Restored")]
    rows_by_table["settings"] = [row for row in rows_by_table["settings"] if row.name != "restored"]
    return rows_by_table


def create_empty_store(kind, request, monkeypatch, directory):
    monkeypatch.setenv("ADEQUA_HOME", str(directory))
    monkeypatch.delenv("ADEQUA_DATABASE_URL", raising=False)
    return Store(request.getfixturevalue("cluster").create_database() if kind == "postgresql" else None)


@pytest.mark.parametrize("target", ["sqlite", "postgresql"])
def test_backup_round_trip_preserves_rows_across_backends(
    store, released_database, target, request, monkeypatch, tmp_path
):
    backup.restore_backup(store, released_database)
    study = make_study(store, instructions=SPECIAL_CHARACTERS)
    store.write(lambda tx: media.store_media(tx, study.id, PNG_SIGNATURE + bytes(range(256)) * 3000))
    management.apply_study_change(store, study, SPECIAL_CHARACTERS, lambda *_: None)
    accounts.create_sign_in_token(store, accounts.add_requester(store, "second"))
    public_url.save_base_url(store, "https://rate.example.org")
    management.delete_study(store, deleted := make_study(store, name="deleted"))
    path = tmp_path / "new folder" / "100% ?é.backup"
    assert backup.create_backup(store, path).studies == len(list_studies_by_owner(store, None))
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert list(path.parent.iterdir()) == [path]
    with create_empty_store(target, request, monkeypatch, tmp_path / "other") as other:
        backup.restore_backup(other, path)
        assert dump_tables(other) == dump_tables(store)
        assert make_study(other, name="next").id == deleted.id + 1
        assert accounts.add_requester(other, "third").id == 3
    assert list(path.parent.iterdir()) == [path]


def test_restored_format_1_database_accepts_new_answers(store, server, released_database):
    expected, before = (
        json.loads((RELEASED_DIRECTORY / "expected.json").read_bytes()),
        released_database.read_bytes(),
    )
    backup.restore_backup(store, released_database)
    for name, answers in expected["answers"].items():
        with store.read() as connection:
            assert load_progress(connection, find_study(store, name)).answers == answers
    assert Rater(server, expected["link"]).join().state["step"] == "screening"
    assert released_database.read_bytes() == before


def test_older_backup_is_migrated_on_restore(store, released_database, tmp_path, monkeypatch):
    directory = shutil.copytree(migrations._MIGRATIONS_DIRECTORY, tmp_path / "migrations")
    latest = max(path.name[:4] for path in (directory / "versions").glob("[0-9]*.py"))
    (directory / "versions" / "9000_shout.py").write_text(
        f"from alembic import op\nrevision, down_revision = '9000', '{latest}'\n"
        "def upgrade(): op.execute('UPDATE studies SET name = upper(name)')"
    )
    monkeypatch.setattr(migrations, "_MIGRATIONS_DIRECTORY", directory)
    backup.restore_backup(store, released_database)
    assert find_study(store, "DEMO-RATING").kind_name == "rating"


def test_overwrite_requires_confirmation(store, server, home, tmp_path):
    path = tmp_path / "backup"
    with pytest.raises(InputError, match="nothing to back up"):
        backup.create_backup(store, path)
    assert not path.exists()
    first = make_study(store)
    public_url.save_base_url(store, "https://old.example.org")
    backup.create_backup(store, path)
    later, saved = make_study(store, name="later"), path.read_bytes()
    with pytest.raises(ConflictError, match="--replace"):
        backup.create_backup(store, path)
    with pytest.raises(InputError, match="name of adequa's database"):
        backup.create_backup(store, home / "adequa.sqlite3", replace=True)
    with pytest.raises(InputError, match="is a directory"):
        backup.create_backup(store, tmp_path, replace=True)
    with pytest.raises(ConflictError, match="--replace"):
        backup.restore_backup(store, path)
    with pytest.raises(InputError, match="in use" if store.is_sqlite else "cannot be read"):
        backup.restore_backup(store, home / "adequa.sqlite3", replace=True)
    assert (path.read_bytes(), len(list_studies_by_owner(store, None))) == (saved, 2)
    public_url.save_base_url(store, "https://new.example.org")
    backup.restore_backup(store, path, replace=True)
    (restored,) = list_studies_by_owner(store, None)
    assert (restored.link, public_url.load_base_url(store)) == (first.link, "https://new.example.org")
    assert restored.revision > first.revision
    assert make_study(store, name="again").id > later.id
    assert backup.create_backup(store, path, replace=True).studies == 2


def test_interrupted_backup_or_restore_changes_nothing(store, tmp_path, monkeypatch):
    make_study(store)
    backup.create_backup(store, path := tmp_path / "backups" / "backup")
    make_study(store, name="later")
    saved, before = path.read_bytes(), dump_tables(store)

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(files, "append_trailer", interrupt)
    monkeypatch.setattr(backup.campaign_status, "pause_campaigns_after_restore", interrupt)
    for operation in (backup.create_backup, backup.restore_backup):
        with pytest.raises(KeyboardInterrupt):
            operation(store, path, replace=True)
    assert (path.read_bytes(), list(path.parent.iterdir()), dump_tables(store)) == (saved, [path], before)


def apply_sql_script(content, path, script):
    path.write_bytes(content[: len(content) // 512 * 512])
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)
    return path.read_bytes()


def test_invalid_backup_files_are_rejected(store, home, tmp_path):
    make_study(store, build_sample_inputs(200))
    backup.create_backup(store, valid_path := tmp_path / "good")
    content, invalid_path, before = valid_path.read_bytes(), tmp_path / "bad", dump_tables(store)
    truncated = content[: len(content) // 512 * 512]
    rejected = [
        (b"", "not a backup"),
        (b"item,rater,score\n" * 100, "not a backup"),
        (gzip.compress(content), "not a backup"),
        (apply_sql_script(b"", invalid_path, "CREATE TABLE alembic_version (version_num)"), "not a backup"),
        (content[:-1], "damaged"),
        (content[: len(content) // 2 + 1], "damaged"),
        (truncated[:-8192], "damaged"),
        (content.replace(b"Frase 77.", b"Frase 78."), "damaged"),
        (truncated[:20480] + b"\xff" * 40960 + truncated[61440:], "damaged"),
        (apply_sql_script(content, invalid_path, "DROP TABLE media_parts"), "lacks the table media_parts"),
        (
            apply_sql_script(content, invalid_path, "ALTER TABLE units DROP COLUMN planned"),
            "damaged.*planned",
        ),
        (
            apply_sql_script(content, invalid_path, "DELETE FROM units WHERE id = 5"),
            "items refer to missing units",
        ),
        (
            apply_sql_script(content, invalid_path, "UPDATE alembic_version SET version_num = '9999'"),
            "newer adequa",
        ),
    ]
    for data, message in rejected:
        invalid_path.write_bytes(data)
        with pytest.raises(InputError, match=message):
            backup.restore_backup(store, invalid_path, replace=True)
    with pytest.raises(InputError, match="cannot be read"):
        backup.restore_backup(store, tmp_path / "absent", replace=True)
    assert dump_tables(store) == before
    assert not list(home.glob(".*"))


def test_media_backup_round_trip_uses_bounded_memory(store, tmp_path):
    study = make_study(store)
    store.write(lambda tx: media.store_media(tx, study.id, PNG_SIGNATURE + bytes(40 * 2**20)))
    tracemalloc.start()
    try:
        backup.create_backup(store, tmp_path / "backup")
        backup.restore_backup(store, tmp_path / "backup", replace=True)
        assert tracemalloc.get_traced_memory()[1] < 20 * 2**20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("database", ["sqlite"])
def test_backup_round_trips_through_cli(store, server, cluster, home, tmp_path, monkeypatch):
    Rater(server, make_study(store, task_size=4).link).join().rate_task()
    written = run_subprocess("backup", tmp_path / "backup", "--json")
    assert (written["file"], written["studies"], written["answers"]) == (str(tmp_path / "backup"), 1, 4)
    monkeypatch.setenv("ADEQUA_HOME", str(other := tmp_path / "other"))
    other.mkdir()
    (other / "adequa.sqlite3").write_bytes(b"ruined" * 1000)
    assert "out of the data folder" in run_subprocess("restore", tmp_path / "backup", expect_success=False)
    (other / "adequa.sqlite3").unlink()
    assert run_subprocess("restore", tmp_path / "backup", "--json") == written
    monkeypatch.setenv("ADEQUA_DATABASE_URL", cluster.create_database())
    assert "Moved 1 study with 4 answers" in run_subprocess("move")
    with Store() as moved:
        assert dump_tables(moved)["answers"] == dump_tables(store)["answers"]
