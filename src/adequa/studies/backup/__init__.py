"""Backup, restore, and migration from SQLite to PostgreSQL.

A backup is a SQLite database whatever its source, so all three operations copy the tables in the same way.
"""

import dataclasses
import os
import sqlite3
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass
from pathlib import Path

import sqlalchemy as sa

from adequa.errors import ConflictError, InputError, Message, Setting
from adequa.formats.tables.writer import DATABASE_FILE
from adequa.studies.backup import files, table_copy
from adequa.studies.backup.preserved_changes import reapply_changes
from adequa.studies.backup.table_copy import ProgressFactory
from adequa.studies.history.tables import history
from adequa.studies.kinds.chat.tables import messages
from adequa.studies.machine_translation.tables import machine_translations
from adequa.studies.projects.tables import projects
from adequa.studies.recruiting import campaign_status
from adequa.studies.scoring.study_jobs import withdraw_confirmations
from adequa.studies.scoring.tables import scorer_replies
from adequa.studies.store import Store, Transaction, get_home_directory
from adequa.studies.store.backends import MOVED_FILE as MOVED_FILE
from adequa.studies.store.migrations import upgrade_schema
from adequa.studies.store.schema import answers, events, participants, requesters, settings, studies
from adequa.studies.study import HIDDEN

_RESTORE_MARKER_SETTING = "restored"

# Called just before the commit. An exception raised until it returns leaves everything unchanged.
CommitHook = Callable[[], None]


@dataclass(frozen=True)
class BackupSummary:
    studies: int
    answers: int
    taken_at: float
    # After a restore, the studies whose Prolific recruiting is paused until the requester resumes it.
    paused: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


def _ignore_progress(label: str, total: int) -> AbstractContextManager[Callable[[int], object]]:
    return nullcontext(lambda _: None)


def create_backup(
    store: Store,
    path: Path,
    *,
    replace: bool = False,
    progress: ProgressFactory = _ignore_progress,
    before_commit: CommitHook = lambda: None,
) -> BackupSummary:
    """Write a consistent snapshot of `store` to `path` without blocking writers, and return its summary.

    Raises InputError if `store` is empty, and ConflictError if `path` exists and `replace` is false.
    """
    if path.name.lower().startswith(DATABASE_FILE):
        raise InputError(f"{path} has the name of adequa's database. Choose another name.")
    with files.write_atomically(path, replace=replace) as temporary_path:
        with store.read() as source:
            table_copy.lock_tables_shared(source)
            taken_at = time.time()
            # A scheduled backup with the wrong environment must fail, not write an empty backup.
            if not _has_user_data(source):
                raise InputError(
                    f"There is nothing to back up in {_describe_location(store)}. "
                    "Set ADEQUA_HOME or ADEQUA_DATABASE_URL as they are for the server."
                )
            if store.is_sqlite:
                files.copy_pages(table_copy.get_driver_connection(source), temporary_path, progress)
            else:
                with files.open_temporary_database(temporary_path) as target:
                    upgrade_schema(target)
                    table_copy.copy_tables(source, target, progress)
        with files.open_temporary_database(temporary_path) as copy:
            files.check_integrity(copy, f"The database in {_describe_location(store)}")
            summary = _summarize_contents(copy, taken_at)
        files.append_trailer(temporary_path, taken_at)
        before_commit()
    return summary


def restore_backup(
    store: Store,
    path: Path,
    *,
    replace: bool = False,
    progress: ProgressFactory = _ignore_progress,
    before_commit: CommitHook = lambda: None,
) -> BackupSummary:
    """Replace the content of `store` by a backup or a copy of an adequa SQLite file, and return a summary.

    The revoked links, erasures and payments in `store` are preserved (see `reapply_changes`). Raises
    InputError for an invalid file, and ConflictError if `store` has data and `replace` is false.
    """
    if store.is_sqlite and path.resolve() == Path(_describe_location(store)).resolve():
        raise InputError(f"{path} is the database in use. Give a backup.")
    backup_time = files.verify_trailer(path)
    _check_overwrite_allowed(
        store, replace, Message("Restoring deletes all of it: back it up, then add ", Setting("replace"), ".")
    )
    with (
        files.open_read_only(path) as original,
        files.stage_database_copy(original, path, progress) as staged_path,
    ):
        # A file's modification time tells when it was copied, not how recent its content is.
        with files.open_temporary_database(staged_path) as source:
            taken_at = backup_time or _get_last_activity_time(source)
        formatted_time = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(taken_at))
        warnings: list[str] = []
        if backup_time is None and not files.has_journal_file(path):
            warnings.append(
                Message(
                    f"{path} is a plain copy of a database, and its last record is from {formatted_time}. "
                    "A copy of a database in use can lack later answers, which are in "
                    f"{DATABASE_FILE}-wal. If you have that file, name it {path.name}-wal, put it beside "
                    "the copy and restore again ",
                    Setting("replace", preposition="with"),
                    ".",
                )
            )

        def restore_tables(tx: Transaction) -> BackupSummary:
            _lock_for_overwrite(store, tx, replace=replace)
            if _has_user_data(tx.connection):
                with Store(staged_path.parent) as staged:
                    warnings.extend(reapply_changes(tx.connection, staged))
            summary = _overwrite_tables(tx, staged_path, progress, taken_at)
            description = f"Restored from a backup of {formatted_time}"
            event_rows = sa.select(studies.c.id, sa.literal(time.time()), sa.literal(description))
            tx.execute(sa.insert(events).from_select(["study_id", "at", "what"], event_rows))
            withdraw_confirmations(tx)
            paused_names = campaign_status.pause_campaigns_after_restore(tx)
            before_commit()
            return dataclasses.replace(summary, paused=paused_names, warnings=tuple(warnings))

        return store.write(restore_tables)


def move_to_postgresql(
    store: Store, *, progress: ProgressFactory = _ignore_progress, before_commit: CommitHook = lambda: None
) -> BackupSummary:
    """Copy the data directory's SQLite database into the empty PostgreSQL `store`, and return a summary.

    The SQLite file is then renamed, so that only one database stays in use.
    """
    path, moved_path = get_home_directory() / DATABASE_FILE, get_home_directory() / MOVED_FILE
    if store.is_sqlite:
        raise InputError("Set ADEQUA_DATABASE_URL to the PostgreSQL database to move to.")
    if not path.is_file():
        raise InputError(f"There is no database in {path.parent} to move. Set ADEQUA_HOME to its folder.")
    if moved_path.exists():
        raise ConflictError(f"{moved_path} is left from an earlier move. Move it to another directory first.")
    _check_overwrite_allowed(store, False, "Move to an empty database.")
    with closing(_open_exclusive(path)) as original:
        with files.stage_database_copy(original, path, progress) as staged_path:

            def copy_into_store(tx: Transaction) -> BackupSummary:
                _lock_for_overwrite(store, tx, replace=False)
                summary = _overwrite_tables(tx, staged_path, progress, time.time())
                before_commit()
                return summary

            summary = store.write(copy_into_store)
        if os.name != "posix":
            original.close()  # Windows cannot rename an open file
        path.rename(moved_path)
    Path(f"{path}-shm").unlink(missing_ok=True)
    return summary


def load_restore_marker(connection: sa.Connection) -> object:
    """Return a value that changes with each restore, so that a running server can drop its caches."""
    return connection.scalar(sa.select(settings.c.value).where(settings.c.name == _RESTORE_MARKER_SETTING))


def _lock_for_overwrite(store: Store, tx: Transaction, *, replace: bool) -> None:
    table_copy.lock_tables_exclusive(tx.connection)
    if not replace and _has_user_data(tx.connection):
        raise ConflictError(f"Another process wrote to {_describe_location(store)}, so nothing was changed.")


def _overwrite_tables(
    tx: Transaction, staged_path: Path, progress: ProgressFactory, taken_at: float
) -> BackupSummary:
    # Keep the target's public URL, if it has one, so that links point to its server.
    preserved_settings = dict(tx.execute(sa.select(settings).where(settings.c.name == "address")).all())
    preserved_settings[_RESTORE_MARKER_SETTING] = repr(time.time())
    max_revision = tx.execute(sa.select(sa.func.max(studies.c.revision))).scalar()
    with files.open_temporary_database(staged_path) as source:
        table_copy.copy_tables(source, tx.connection, progress)
    tx.execute(sa.delete(settings).where(settings.c.name.in_(preserved_settings)))
    tx.execute(
        sa.insert(settings), [{"name": name, "value": value} for name, value in preserved_settings.items()]
    )
    # Results are cached by revision, so no revision may recur. Resetting next_refresh_at drops refit leases.
    revision_offset = 0 if max_revision is None else max_revision + 1
    tx.execute(sa.update(studies).values(revision=studies.c.revision + revision_offset, next_refresh_at=0))
    return _summarize_contents(tx.connection, taken_at)


def _get_last_activity_time(connection: sa.Connection) -> float:
    columns = [table.c.created_at for table in (requesters, studies, answers)]
    columns += [events.c.at, participants.c.consented_at, messages.c.sent_at]
    return max(float(connection.scalar(sa.select(sa.func.max(column))) or 0) for column in columns)


def _open_exclusive(path: Path) -> sqlite3.Connection:
    """Return an exclusive connection to `path`. Raise ConflictError if another process has it open.

    SQLite leaves WAL mode only when there is no other connection.
    """
    connection = sqlite3.connect(path, timeout=0, isolation_level=None)
    try:
        connection.executescript(
            "PRAGMA locking_mode=EXCLUSIVE; PRAGMA journal_mode=MEMORY; BEGIN EXCLUSIVE; COMMIT"
        )
    except sqlite3.Error as error:
        connection.close()
        if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
            raise InputError(f"{path} cannot be read: {error}.") from None
        raise ConflictError(
            f"A server or command is using {path}, and its later writes would not be moved. Stop it first."
        ) from None
    return connection


def _check_overwrite_allowed(store: Store, replace: bool, remedy: str) -> None:
    with store.read() as connection:
        if not replace and _has_user_data(connection):
            raise ConflictError(Message(f"There is data in {_describe_location(store)}. ", remedy))


def _has_user_data(connection: sa.Connection) -> bool:
    """Return whether the database has more than its initial content: one requester without a password."""
    password_hashes = connection.scalars(sa.select(requesters.c.password_hash).limit(2)).all()
    existence_queries = (
        sa.select(sa.exists().select_from(table))
        for table in (studies, projects, history, machine_translations, scorer_replies)
    )
    return len(password_hashes) > 1 or any(password_hashes) or any(map(connection.scalar, existence_queries))


def _describe_location(store: Store) -> str:
    name = store.engine.url.database
    return str(name) if store.is_sqlite else f"the PostgreSQL database {name}"


def _summarize_contents(connection: sa.Connection, taken_at: float) -> BackupSummary:
    visible_study_ids = sa.select(studies.c.id).where(studies.c.status != HIDDEN)
    answer_count_query = sa.select(sa.func.sum(participants.c.answered)).where(
        participants.c.study_id.in_(visible_study_ids)
    )
    return BackupSummary(
        len(connection.execute(visible_study_ids).all()),
        int(connection.scalar(answer_count_query) or 0),
        taken_at,
    )
