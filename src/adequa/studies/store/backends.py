"""Backend-specific operations for SQLite and PostgreSQL: opening a database and purging deleted rows."""

import importlib
import os
import sqlite3
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import platformdirs
import sqlalchemy as sa

from adequa.errors import StoreError
from adequa.formats.tables.writer import DATABASE_FILE

# The name of the SQLite file after `adequa move`.
MOVED_FILE = "moved-to-postgresql.sqlite3"
LOCK_NOT_AVAILABLE, DEADLOCK_DETECTED = "55P03", "40P01"
_PURGE_TIMEOUT_MS = 100
_PRAGMAS = (
    "journal_mode=WAL",
    "synchronous=FULL",
    "foreign_keys=ON",
    "secure_delete=ON",
    "cache_size=-65536",  # in KiB
    # A statement that inserts several rows would otherwise write its undo journal to a temporary file.
    "temp_store=MEMORY",
    # The same pages change repeatedly, so less frequent checkpoints copy far fewer pages in total.
    "wal_autocheckpoint=4000",
    f"journal_size_limit={2**26}",
)


def get_home_directory() -> Path:
    return Path(os.environ.get("ADEQUA_HOME") or platformdirs.user_data_dir("adequa")).expanduser()


def is_transaction_active(connection: sa.Connection) -> bool:
    """Return False if an error has aborted the transaction of `connection`, or closed the connection."""
    if connection.invalidated:
        return False
    driver: Any = connection.connection.driver_connection
    if connection.dialect.name == "sqlite":
        return bool(driver.in_transaction)
    return bool(driver.info.transaction_status.name == "INTRANS")


def checkpoint_wal(connection: sa.Connection) -> bool:
    """Copy SQLite's log into the database file without waiting. Return whether all of it was copied."""
    is_busy, frame_count, copied_count = connection.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)").one()
    return not is_busy and frame_count == copied_count


def truncate_wal(connection: sa.Connection) -> bool:
    """Checkpoint and truncate SQLite's write-ahead log. Return False if a reader blocked it."""
    connection.detach()  # keep the short busy timeout out of the pool
    connection.exec_driver_sql(f"PRAGMA busy_timeout={_PURGE_TIMEOUT_MS}")
    return not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()


def rewrite_tables(connection: sa.Connection, tables: Sequence[str]) -> bool:
    """Run VACUUM FULL on the personal data and `tables`. Return False on a lock timeout."""
    connection.execution_options(isolation_level="AUTOCOMMIT").detach()
    connection.exec_driver_sql(f"SET lock_timeout={_PURGE_TIMEOUT_MS}")
    try:
        connection.exec_driver_sql(
            f"VACUUM (FULL, ANALYZE) {', '.join(('personal', 'participants', *tables))}"
        )
    except sa.exc.OperationalError as error:
        if getattr(error.orig, "sqlstate", None) == LOCK_NOT_AVAILABLE:
            return False
        raise
    return True


def open_sqlite(directory: Path) -> sa.Engine:
    path, moved_path = directory / DATABASE_FILE, directory / MOVED_FILE
    if moved_path.exists() and not path.exists():
        raise StoreError(
            f"The studies in {directory} were moved to PostgreSQL. Set ADEQUA_DATABASE_URL to reach them. "
            f"To use SQLite here again, first move {moved_path.name} to another folder."
        )
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        with suppress(FileExistsError):
            path.touch(mode=0o600, exist_ok=False)
            # A process that has a deleted database open must not share these with the new one.
            for suffix in ("-wal", "-shm"):
                Path(f"{path}{suffix}").unlink(missing_ok=True)
    except OSError as error:
        raise StoreError(
            f"Cannot create the database in {directory}: {error.strerror}. Set ADEQUA_HOME."
        ) from error
    engine = sa.create_engine(
        sa.URL.create("sqlite", database=str(path)),
        connect_args={"timeout": 60, "isolation_level": None},
        max_overflow=-1,
        # Reuse connections, since a write through one invalidates the page cache of all the others.
        pool_use_lifo=True,
        hide_parameters=True,
    )

    @sa.event.listens_for(engine, "connect")
    def apply_pragmas(connection: sqlite3.Connection, _: object) -> None:
        for pragma in _PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")

    return engine


def open_postgresql(url: str) -> sa.Engine:
    scheme, _, rest = url.partition("://")
    try:
        parsed = sa.make_url(f"postgresql+psycopg://{rest}")
    except (sa.exc.ArgumentError, ValueError):
        parsed = None
    # With an @ in the host, the driver's error message would contain part of the password.
    if (
        not parsed
        or "@" in (parsed.host or "")
        or scheme not in ("postgres", "postgresql", parsed.drivername)
    ):
        raise StoreError(
            "ADEQUA_DATABASE_URL must look like postgresql://user:password@host/database, "
            "with any @ in the password written as %40."
        )
    try:
        importlib.import_module("psycopg")
    except ImportError as error:
        raise StoreError(
            "PostgreSQL needs its client library, libpq, which is not installed. "
            "Install it, or unset ADEQUA_DATABASE_URL to use SQLite."
        ) from error
    return sa.create_engine(
        # An unreachable host must not block every request indefinitely.
        parsed.set(query={"connect_timeout": "10", "tcp_user_timeout": "30000", **parsed.query}),
        pool_size=10,
        pool_timeout=60,
        pool_pre_ping=True,
        # The most recently used connection already has its prepared statements.
        pool_use_lifo=True,
        hide_parameters=True,
    )
