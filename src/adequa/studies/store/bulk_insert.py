"""Inserts a DataFrame through the database driver, without SQLAlchemy's per-row parameter processing."""

from typing import Any

import polars as pl
import sqlalchemy as sa

_ROWS_PER_CHUNK = 10_000
_ROWS_PER_STATEMENT = 100
_MIN_ROWS_TO_REPLAN = 1000


def insert_frame(connection: sa.Connection, table: sa.Table, rows: pl.DataFrame) -> pl.Series:
    """Insert `rows` in the open transaction, and return their generated ids, which ascend.

    `rows` must not be empty, and may hold only text, finite numbers, booleans and nulls.
    """
    defaults = {
        column.name: pl.lit(column.default.arg)
        for column in table.c
        if isinstance(column.default, sa.ColumnDefault) and column.name not in rows.columns
    }
    insert = _insert_into_sqlite if connection.dialect.name == "sqlite" else _copy_into_postgresql
    return insert(connection, table, rows.with_columns(**defaults))


def _insert_into_sqlite(connection: sa.Connection, table: sa.Table, rows: pl.DataFrame) -> pl.Series:
    for chunk in rows.iter_slices(_ROWS_PER_CHUNK):
        remainder_start = chunk.height - chunk.height % _ROWS_PER_STATEMENT
        for part in (chunk.head(remainder_start), chunk.slice(remainder_start)):
            if part.height:
                connection.exec_driver_sql(*_build_multirow_insert(table, part))
    # SQLite has one writer at a time, so the ids of one transaction are consecutive.
    last_id = connection.exec_driver_sql("SELECT last_insert_rowid()").scalar_one()
    return pl.int_range(last_id - rows.height + 1, last_id + 1, eager=True)


def _build_multirow_insert(table: sa.Table, rows: pl.DataFrame) -> tuple[str, list[tuple[Any, ...]]]:
    """Return a statement that inserts several rows, and its parameter sets.

    `rows.height` must be below or a multiple of `_ROWS_PER_STATEMENT`. A constant column other than the
    first is bound once per statement.
    """
    constants = {column.name: column[0] for column in rows[:, 1:] if column.eq_missing(column.head(1)).all()}
    variables, row_count = rows.drop(constants), min(rows.height, _ROWS_PER_STATEMENT)
    values: list[Any] = [None] * (variables.width * rows.height)
    for index, column in enumerate(variables):
        values[index :: variables.width] = column.to_list()
    placeholders = ", ".join([f"({', '.join('?' * variables.width)})"] * row_count)
    # With FAIL the statement needs no undo journal of its own. The caller rolls back the transaction.
    statement = (
        f"INSERT OR FAIL INTO {table.name} ({_quote_names([*constants, *variables.columns])}) "
        f"SELECT {'?, ' * len(constants)}* FROM (VALUES {placeholders})"
    )
    step = variables.width * row_count
    return statement, [
        (*constants.values(), *values[start : start + step]) for start in range(0, len(values), step)
    ]


def _copy_into_postgresql(connection: sa.Connection, table: sa.Table, rows: pl.DataFrame) -> pl.Series:
    import psycopg

    if rows.height >= _MIN_ROWS_TO_REPLAN:
        # A foreign key check that was planned while the parent table was small would scan it for every row.
        connection.exec_driver_sql("DISCARD PLANS")
    # COPY returns no ids, so they are drawn from the sequence first.
    sequence = connection.scalar(sa.select(sa.func.pg_get_serial_sequence(table.name, "id")))
    id_query = sa.text(
        "SELECT array_agg(nextval(CAST(:sequence AS regclass))) FROM generate_series(1, :count)"
    )
    ids = pl.Series("id", connection.scalar(id_query, {"sequence": sequence, "count": rows.height}), pl.Int64)
    rows = rows.with_columns(ids)
    statement = f"COPY {table.name} ({_quote_names(rows.columns)}) FROM STDIN (FORMAT csv)"
    driver: Any = connection.connection.driver_connection
    try:
        with driver.cursor() as cursor, cursor.copy(statement) as copy:
            for chunk in rows.iter_slices(_ROWS_PER_CHUNK):
                # An unquoted empty field is NULL, and a quoted one is the empty string.
                copy.write(chunk.write_csv(include_header=False, quote_style="non_numeric"))
    except psycopg.Error as error:
        if driver.broken:
            connection.invalidate()
        raise sa.exc.DBAPIError.instance(statement, None, error, psycopg.Error) from error
    return ids


def _quote_names(names: list[str]) -> str:
    return ", ".join(f'"{name}"' for name in names)
