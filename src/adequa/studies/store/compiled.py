"""Statements that are compiled once and run directly on the driver, for the path of every answer.

SQLAlchemy's execution of a cached statement takes longer than the database's. This module keeps its SQL
generation and result types, and omits its parameter processing, column defaults and events.
"""

from collections import namedtuple
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, cast

import sqlalchemy as sa

Parameters = Mapping[str, Any]
_Statement = sa.SelectBase | sa.Insert | sa.Update | sa.Delete


class CompiledStatement:
    """A statement whose parameters are text, numbers, booleans or None, and never a list.

    Its rows are named tuples, with the `_mapping` of a SQLAlchemy row. With `split_index`, each row is a
    pair: the columns before that index, and the others, or None if an outer join found no row for them.
    """

    def __init__(self, statement: _Statement, split_index: int | None = None) -> None:
        self.statement, self.split_index = statement, split_index
        # By dialect name and parameter names, since the latter determine an INSERT's or UPDATE's columns.
        self._variants: dict[tuple[str, ...], _Variant] = {}

    def run_statement(self, connection: sa.Connection, *parameter_sets: Parameters) -> list[Any]:
        """Execute once for each of `parameter_sets`, which have the same keys, and return the rows.

        A statement that returns rows takes exactly one set. Run a write through `Transaction.run_compiled`.
        """
        dialect = connection.dialect
        key = (dialect.name, *parameter_sets[0])
        if (variant := self._variants.get(key)) is None:
            variant = self._variants[key] = _Variant(self, dialect, key[1:])
        try:
            # psycopg keeps its type adapters for as long as a cursor runs the same SQL.
            if (cursor := connection.info.get(variant)) is None:
                cursor = connection.info[variant] = connection.connection.cursor()
            return variant.run_on_cursor(cursor, parameter_sets)
        except dialect.loaded_dbapi.Error as error:
            raise _wrap_driver_error(dialect, error) from error

    def fetch_first(self, connection: sa.Connection, parameters: Parameters) -> Any:
        """Return the first row, or None."""
        return next(iter(self.run_statement(connection, parameters)), None)


@contextmanager
def pipeline_writes(connection: sa.Connection) -> Iterator[None]:
    """Send the block's statements to PostgreSQL in one round trip. Their errors are raised at its end.

    The block may run only compiled statements that return no rows.
    """
    if connection.dialect.name == "sqlite":
        yield
        return
    try:
        with cast(Any, connection.connection.driver_connection).pipeline():
            yield
    except connection.dialect.loaded_dbapi.Error as error:
        raise _wrap_driver_error(connection.dialect, error) from error


def _wrap_driver_error(dialect: sa.Dialect, error: Exception) -> Exception:
    return sa.exc.DBAPIError.instance(None, None, error, dialect.loaded_dbapi.Error)


class _Variant:
    """A statement's SQL for one dialect and one set of parameter names."""

    def __init__(self, owner: CompiledStatement, dialect: sa.Dialect, names: Sequence[str]) -> None:
        statement, self._split_index = owner.statement, owner.split_index
        compiled = statement.compile(dialect=dialect, column_keys=list(names))
        if compiled.prefetch or compiled.post_compile_params:
            raise TypeError(
                f"A compiled statement cannot have column defaults or list parameters: {compiled}"
            )
        self.sql, self._dialect, self._columns = str(compiled), dialect, list(statement.exported_columns)
        self._constants = {
            name: bind.value for bind, name in compiled.bind_names.items() if not bind.required
        }
        self._positions = compiled.positiontup if compiled.positional else None
        self._build_row: Callable[[Sequence[Any]], Any] | None = None

    def run_on_cursor(self, cursor: Any, parameter_sets: Sequence[Parameters]) -> list[Any]:
        if len(parameter_sets) > 1:
            cursor.executemany(self.sql, [self._bind_parameters(parameters) for parameters in parameter_sets])
            return []
        cursor.execute(self.sql, self._bind_parameters(parameter_sets[0]))
        if not self._columns:
            return []
        self._build_row = self._build_row or self._create_row_factory(cursor.description)
        return list(map(self._build_row, cursor.fetchall()))

    def _bind_parameters(self, parameters: Parameters) -> Parameters | list[Any]:
        values = {**self._constants, **parameters}
        return values if self._positions is None else [values[name] for name in self._positions]

    def _create_row_factory(self, description: Sequence[Any]) -> Callable[[Sequence[Any]], Any]:
        split_index, names = self._split_index, [column.name for column in self._columns]
        make_first = _create_row_class(names[:split_index])._make
        make_second = _create_row_class(names[split_index:])._make if split_index else make_first
        converters = [
            (index, convert)
            for index, (column, field) in enumerate(zip(self._columns, description, strict=True))
            if (convert := column.type.dialect_impl(self._dialect).result_processor(self._dialect, field[1]))
        ]

        def build_row(raw_values: Sequence[Any]) -> Any:
            values = list(raw_values)
            for index, convert in converters:
                values[index] = convert(values[index])
            if split_index is None:
                return make_first(values)
            second = None if values[split_index] is None else make_second(values[split_index:])
            return make_first(values[:split_index]), second

        return build_row


def _create_row_class(names: Sequence[str]) -> Any:
    row_class = cast(Any, namedtuple)("Row", names)
    row_class._mapping = property(row_class._asdict)
    return row_class
