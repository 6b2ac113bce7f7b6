"""The database handle and its transactions."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Self, TypeVar

import polars as pl
import sqlalchemy as sa

from adequa.errors import InputError, StoreError
from adequa.studies.store.backends import (
    DEADLOCK_DETECTED,
    checkpoint_wal,
    get_home_directory,
    is_transaction_active,
    open_postgresql,
    open_sqlite,
    rewrite_tables,
    truncate_wal,
)
from adequa.studies.store.batched_insert import BatchedInserter
from adequa.studies.store.bulk_insert import insert_frame
from adequa.studies.store.compiled import CompiledStatement, Parameters
from adequa.studies.store.migrations import is_schema_current, upgrade_schema
from adequa.studies.store.sqlite_files import OpenFiles

T = TypeVar("T")
# Study ids start at 1, so key 0 is free for writes that concern no single study.
_GLOBAL_LOCK_KEY = 0
_ACQUIRE_LOCK = sa.text("SELECT pg_advisory_xact_lock(:key)")
_UNDEFINED_TABLE = "42P01"
_MAX_PURGE_ATTEMPTS = 200
_ROWS_PER_COMMIT = 4000


class VersionChangedError(Exception):
    """A signal for `Store.write_optimistic` to rerun its callback under the lock."""


@dataclass(frozen=True)
class Transaction:
    connection: sa.Connection

    def execute(self, statement: sa.Executable, parameters: Any = None) -> sa.CursorResult[*tuple[Any, ...]]:
        return self.connection.execute(statement, parameters)

    def run_compiled(self, statement: CompiledStatement, *parameter_sets: Parameters) -> list[Any]:
        return statement.run_statement(self.connection, *parameter_sets) if parameter_sets else []

    def insert_rows(self, table: sa.Table, rows: pl.DataFrame) -> pl.Series:
        """Insert `rows` and return their ids (see `insert_frame`)."""
        return insert_frame(self.connection, table, rows)


@dataclass(frozen=True)
class _AutocommitTransaction(Transaction):
    """A SQLite transaction that commits each statement, and holds the write lock only while it runs."""

    inserter: BatchedInserter

    def execute(self, statement: sa.Executable, parameters: Any = None) -> sa.CursorResult[*tuple[Any, ...]]:
        if not isinstance(parameters, list):
            return super().execute(statement, parameters)
        for start in range(0, len(parameters), _ROWS_PER_COMMIT):
            self.connection.exec_driver_sql("BEGIN")
            result = super().execute(statement, parameters[start : start + _ROWS_PER_COMMIT])
            self.connection.commit()
        return result

    def insert_rows(self, table: sa.Table, rows: pl.DataFrame) -> pl.Series:
        return self.inserter.insert_frame(table, rows)


@dataclass(frozen=True)
class _ObservedTransaction(Transaction):
    before_write: Callable[[], None]

    def execute(self, statement: sa.Executable, parameters: Any = None) -> sa.CursorResult[*tuple[Any, ...]]:
        if statement.is_dml:
            self.before_write()
        return super().execute(statement, parameters)

    def run_compiled(self, statement: CompiledStatement, *parameter_sets: Parameters) -> list[Any]:
        if statement.statement.is_dml:
            self.before_write()
        return super().run_compiled(statement, *parameter_sets)

    def insert_rows(self, table: sa.Table, rows: pl.DataFrame) -> pl.Series:
        self.before_write()
        return super().insert_rows(table, rows)


@dataclass(frozen=True)
class _OptimisticTransaction(_ObservedTransaction):
    """A transaction whose `before_write` acquires the study's lock."""

    def insert_rows(self, table: sa.Table, rows: pl.DataFrame) -> pl.Series:
        if self.connection.dialect.name == "sqlite":
            return super().insert_rows(table, rows)
        # PostgreSQL hides uncommitted rows without a lock, so participants need not wait for the insert.
        try:
            return insert_frame(self.connection, table, rows)
        except sa.exc.DBAPIError as error:
            # A concurrent change may be the cause. Any other error recurs in the rerun.
            raise VersionChangedError from error


class _JoinedTransaction(threading.local):
    tx: Transaction | None = None
    study_id = _GLOBAL_LOCK_KEY
    write_count = 0

    def count_write(self) -> None:
        self.write_count += 1


class Store:
    """A thread-safe handle to a database at the current schema."""

    def __init__(self, location: str | Path | None = None) -> None:
        """Open and migrate `location`, a PostgreSQL URL or the directory of a SQLite database.

        The default is ADEQUA_DATABASE_URL, or else the data directory.
        """
        self.location = location = location or os.environ.get("ADEQUA_DATABASE_URL") or get_home_directory()
        self.is_sqlite = isinstance(location, Path)
        self.engine = open_sqlite(location) if isinstance(location, Path) else open_postgresql(location)
        self._files = OpenFiles(self.engine) if self.is_sqlite else None
        # SQLite allows one writer at a time, and this lock is much fairer than its busy handler.
        self._write_lock: AbstractContextManager[object] = (
            threading.Lock() if self.is_sqlite else nullcontext()
        )
        self._joined = _JoinedTransaction()
        with self.read() as connection:
            is_current = is_schema_current(connection)
        if not is_current:
            self.write(lambda tx: upgrade_schema(tx.connection))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.engine.dispose()

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        """Yield a connection to a consistent snapshot, which blocks no writer."""
        if tx := self._joined.tx:
            yield tx.connection
            return
        with self._connect() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN")
            else:
                connection.execution_options(isolation_level="REPEATABLE READ")
            yield connection

    def write(self, callback: Callable[[Transaction], T], study_id: int = _GLOBAL_LOCK_KEY) -> T:
        """Run `callback` in an atomic, durable transaction under the study's lock, and return its result."""
        if tx := self._joined.tx:
            with _translate_database_errors():
                if not self.is_sqlite and study_id != self._joined.study_id:
                    self._acquire_lock(tx.connection, study_id)
                return callback(tx)
        with self._write_lock, self._connect() as connection:
            self._acquire_lock(connection, study_id)
            result = callback(Transaction(connection))
            self._commit(connection)
            return result

    def write_jointly(self, callback: Callable[[], T], study_id: int) -> T:
        """Like `write`, but each read and write of `callback` on this store joins the transaction."""

        def run_joined(tx: Transaction) -> T:
            self._joined.tx = _ObservedTransaction(tx.connection, self._joined.count_write)
            self._joined.study_id = study_id
            try:
                return callback()
            finally:
                self._joined.tx = None

        return self.write(run_joined, study_id)

    def try_joined_call(self, callback: Callable[[], T]) -> tuple[T | None, Exception | None]:
        """Run `callback` inside `write_jointly`, and return its result and None, or None and its exception.

        The exception is raised instead if it needs a rollback: `callback` has written, or the transaction
        is aborted.
        """
        tx, initial_write_count = self._joined.tx, self._joined.write_count
        try:
            return callback(), None
        except Exception as error:
            if (
                tx
                and self._joined.write_count == initial_write_count
                and is_transaction_active(tx.connection)
            ):
                return None, error
            raise

    def write_in_batches(self, callback: Callable[[Transaction], T], study_id: int) -> T:
        """Run a long `callback` on a hidden study without blocking other writers, and return its result.

        On SQLite it is not atomic: a failure can leave some of its writes committed.
        """
        if not self.is_sqlite:
            return self.write(callback, study_id)
        with self._connect() as connection:
            return callback(_AutocommitTransaction(connection, BatchedInserter(connection, study_id)))

    def write_optimistic(
        self,
        callback: Callable[[Transaction], T],
        study_id: int,
        get_version: Callable[[Transaction], object],
    ) -> T:
        """Run `callback` like `write`, but take the lock only at its first write.

        If the result of `get_version` has changed by then, or `callback` raises VersionChangedError, it is
        rerun under the lock. On PostgreSQL, `insert_rows` does not count as a write.
        """
        with suppress(VersionChangedError), ExitStack() as exit_stack, self._connect() as connection:

            @cache
            def acquire_lock() -> None:
                exit_stack.enter_context(self._write_lock)
                try:
                    self._acquire_lock(connection, study_id)
                except sa.exc.OperationalError as error:
                    # The lock's holder may wait for the rows that `insert_rows` has locked.
                    if getattr(error.orig, "sqlstate", None) == DEADLOCK_DETECTED:
                        raise VersionChangedError from error
                    raise
                if get_version(tx) != initial_version:
                    raise VersionChangedError

            initial_version = get_version(tx := _OptimisticTransaction(connection, acquire_lock))
            result = callback(tx)
            acquire_lock()
            self._commit(connection)
            return result
        return self.write(callback, study_id)

    @contextmanager
    def throttle_writes(self) -> Iterator[None]:
        """Sleep after the block for as long as it took, so that a series of writes does not starve others."""
        start_time = time.monotonic()
        yield
        time.sleep(time.monotonic() - start_time)

    def run_checkpoint(self) -> bool:
        """Copy SQLite's log into the database file without waiting. Return whether all of it was copied."""
        if not self.is_sqlite:
            return True
        with self._connect() as connection:
            return checkpoint_wal(connection)

    def purge_deleted_data(self, *tables: str) -> None:
        """Purge deleted personal rows, and deleted rows of `tables`, from the database files.

        Raises StoreError if a reader blocks every attempt.
        """
        # Waiting for a long reader would block participants' writes, so each attempt has a short timeout.
        for _ in range(_MAX_PURGE_ATTEMPTS):
            with self._write_lock, self._connect() as connection:
                if truncate_wal(connection) if self.is_sqlite else rewrite_tables(connection, tables):
                    return
            time.sleep(0.5)
        raise StoreError(
            "The data is deleted, but a backup or report is still reading the database, so its files "
            "may hold traces. Erase or delete once more when that is over."
        )

    def _acquire_lock(self, connection: sa.Connection, study_id: int) -> None:
        if self.is_sqlite:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        else:
            connection.execute(_ACQUIRE_LOCK, {"key": study_id})

    @contextmanager
    def _connect(self) -> Iterator[sa.Connection]:
        self._verify_files()
        with _translate_database_errors(), self.engine.connect() as connection:
            yield connection

    def _commit(self, connection: sa.Connection) -> None:
        connection.commit()
        # A commit to a file that was deleted meanwhile must not be acknowledged.
        self._verify_files()

    def _verify_files(self) -> None:
        if self._files:
            self._files.verify_identity()


@contextmanager
def _translate_database_errors() -> Iterator[None]:
    try:
        yield
    except sa.exc.DataError as error:
        raise InputError(f"The database cannot store this value: {error.orig}") from error
    except (sa.exc.IntegrityError, sa.exc.ProgrammingError) as error:
        if getattr(error.orig, "sqlstate", None) == _UNDEFINED_TABLE:
            raise StoreError("The database's tables are missing. Restore a backup.") from error
        raise
    except sa.exc.DBAPIError as error:
        raise StoreError(f"The database cannot be used right now: {error.orig}") from error
    except sa.exc.TimeoutError as error:
        raise StoreError("The database cannot be used right now: every connection is busy.") from error
