"""Batched copying of every table between databases, each either SQLite or PostgreSQL."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

import sqlalchemy as sa

from adequa.errors import ConflictError, InputError, StoreError
from adequa.studies.store.backends import DEADLOCK_DETECTED, LOCK_NOT_AVAILABLE
from adequa.studies.store.migrations import load_full_metadata

# Takes a label and a total, and returns a context manager that yields a function to advance the count.
ProgressFactory = Callable[[str, int], AbstractContextManager[Callable[[int], object]]]
_Batch = Sequence[Sequence[Any]]

_BATCH_ROWS, _BLOB_BATCH_ROWS = 2000, 16
_LOCK_TIMEOUT_SECONDS = 120


def get_driver_connection(connection: sa.Connection) -> Any:
    return connection.connection.driver_connection


def lock_tables_shared(connection: sa.Connection) -> None:
    """Block restores, whose TRUNCATE is visible to every snapshot. Call it before the first query."""
    if not _is_sqlite(connection):
        connection.exec_driver_sql(f"LOCK TABLE {_format_all_table_names()} IN ACCESS SHARE MODE")


def lock_tables_exclusive(connection: sa.Connection) -> None:
    """Lock all studies and tables on PostgreSQL. Raise ConflictError on a timeout.

    SQLite needs no lock, since its writes are exclusive and its readers keep their snapshots.
    """
    if _is_sqlite(connection):
        return
    deadline = time.monotonic() + _LOCK_TIMEOUT_SECONDS
    # Other transactions lock tables in any order, so time out before PostgreSQL's deadlock detection runs.
    connection.exec_driver_sql("SET LOCAL lock_timeout = '300ms'")
    while time.monotonic() < deadline:
        try:
            with connection.begin_nested():
                connection.exec_driver_sql("SELECT pg_advisory_xact_lock(id) FROM studies")
                connection.exec_driver_sql(f"LOCK TABLE {_format_all_table_names()}")
            connection.exec_driver_sql("SET LOCAL lock_timeout = 0")
            return
        except sa.exc.OperationalError as error:
            if getattr(error.orig, "sqlstate", None) not in (LOCK_NOT_AVAILABLE, DEADLOCK_DETECTED):
                raise
            time.sleep(0.2)
    raise ConflictError(
        f"Timed out after {_LOCK_TIMEOUT_SECONDS} seconds waiting for table locks that a long transaction, "
        "such as a backup, holds. Try again when it has finished."
    )


def copy_tables(source: sa.Connection, target: sa.Connection, progress: ProgressFactory) -> None:
    """Replace the rows of `target` by those of `source`. Both need the current schema and a transaction."""
    tables = load_full_metadata().sorted_tables
    tables_with_ids = [table for table in tables if table.autoincrement_column is not None]
    # No id of either database may be reused, including those of deleted studies.
    last_ids = {
        table: max(_query_last_id(source, table), _query_last_id(target, table)) for table in tables_with_ids
    }
    if _is_sqlite(target):
        for table in reversed(tables):
            target.execute(sa.delete(table))
    else:
        target.exec_driver_sql(f"TRUNCATE {_format_all_table_names()}")
    counts = (source.execute(sa.select(sa.func.count()).select_from(table)).scalar_one() for table in tables)
    with progress("Rows", sum(counts)) as advance:
        for table in tables:
            (_insert_into_sqlite if _is_sqlite(target) else _copy_into_postgresql)(
                target, table, _iter_row_batches(source, table, advance)
            )
    for table, last_id in last_ids.items():
        _set_id_sequence(target, table, last_id)
    if not _is_sqlite(target):
        # Without statistics, the first leases would scan whole tables.
        target.exec_driver_sql(f"ANALYZE {_format_all_table_names()}")


def _iter_row_batches(
    source: sa.Connection, table: sa.Table, advance: Callable[[int], object]
) -> Iterator[_Batch]:
    # Casting JSON to text copies it unchanged, and keeps JSON null distinct from SQL NULL.
    columns = [sa.cast(c, sa.Text) if isinstance(c.type, sa.JSON) else c for c in table.c]
    batch_size = _BLOB_BATCH_ROWS if any(isinstance(c.type, sa.LargeBinary) for c in table.c) else _BATCH_ROWS
    with source.execute(sa.select(*columns).execution_options(yield_per=batch_size)) as result:
        for batch in result.partitions():
            yield [*map(tuple, batch)]
            advance(len(batch))


def _insert_into_sqlite(target: sa.Connection, table: sa.Table, batches: Iterable[_Batch]) -> None:
    statement = f"INSERT INTO {_format_table_with_columns(table)} VALUES ({', '.join('?' * len(table.c))})"
    for batch in batches:
        target.exec_driver_sql(statement, batch)


def _copy_into_postgresql(target: sa.Connection, table: sa.Table, batches: Iterable[_Batch]) -> None:
    import psycopg

    # FREEZE makes the rows visible to older snapshots, which would otherwise see empty tables.
    statement = f"COPY {_format_table_with_columns(table)} FROM STDIN (FREEZE)"
    try:
        with get_driver_connection(target).cursor() as cursor, cursor.copy(statement) as copy:
            for batch in batches:
                for row in batch:
                    copy.write_row(row)
    except (psycopg.DataError, psycopg.IntegrityError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"PostgreSQL rejected a row of {table.name}: {cause}. Nothing was changed."
        ) from None
    except psycopg.Error as error:
        raise StoreError(f"The database cannot be used right now: {error}") from error


def _query_last_id(connection: sa.Connection, table: sa.Table) -> int:
    sequence_query = (
        "SELECT seq FROM sqlite_sequence WHERE name = :table"
        if _is_sqlite(connection)
        else "SELECT pg_sequence_last_value(pg_get_serial_sequence(:table, 'id'))"
    )
    sequence_value = connection.scalar(sa.text(sequence_query), {"table": table.name})
    return int(max(sequence_value or 0, connection.scalar(sa.select(sa.func.max(table.c.id))) or 0))


def _set_id_sequence(target: sa.Connection, table: sa.Table, last_id: int) -> None:
    values = {"table": table.name, "last": last_id}
    if last_id and not _is_sqlite(target):
        target.execute(sa.text("SELECT setval(pg_get_serial_sequence(:table, 'id'), :last)"), values)
    elif last_id and table.kwargs.get("sqlite_autoincrement"):
        target.execute(sa.text("DELETE FROM sqlite_sequence WHERE name = :table"), values)
        target.execute(sa.text("INSERT INTO sqlite_sequence VALUES (:table, :last)"), values)


def _is_sqlite(connection: sa.Connection) -> bool:
    return connection.dialect.name == "sqlite"


def _format_table_with_columns(table: sa.Table) -> str:
    return f"{_quote_identifiers([table])} ({_quote_identifiers(table.c)})"


def _format_all_table_names() -> str:
    return _quote_identifiers(load_full_metadata().sorted_tables)


def _quote_identifiers(elements: Iterable[sa.Table | sa.ColumnElement[Any]]) -> str:
    return ", ".join(f'"{element.name}"' for element in elements)
