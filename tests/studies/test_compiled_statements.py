"""Tests that a compiled statement behaves like SQLAlchemy's execution of it, on both databases."""

import pytest
import sqlalchemy as sa
from helpers.studies import make_study

from adequa.errors import StoreError
from adequa.studies.participants import admission
from adequa.studies.store import CompiledStatement, pipeline_writes
from adequa.studies.store.schema import participants, settings, studies, units


@pytest.fixture
def database(both_databases):
    return both_databases


@pytest.mark.parametrize("table", [participants, studies, units], ids=str)
def test_rows_have_the_values_and_types_of_sqlalchemy(store, table):
    admission.create_invitations(store, make_study(store), ["", ""])
    screening = sa.update(participants).where(participants.c.number == 1).values(screening={"passed": True})
    store.write(lambda tx: tx.execute(screening).close())
    query = sa.select(table).where(table.c.id > sa.bindparam("after")).order_by(table.c.id).limit(5)
    with store.read() as connection:
        expected = [dict(row._mapping) for row in connection.execute(query, {"after": 0})]
        actual = [row._mapping for row in CompiledStatement(query).run_statement(connection, {"after": 0})]
    assert expected
    assert repr(actual) == repr([{str(name): value for name, value in row.items()} for row in expected])


def test_write_runs_once_for_each_parameter_set(store):
    rows = [{"name": f"100% 'text' {index}", "value": "%(name)s ?"} for index in range(3)]
    store.write(lambda tx: tx.run_compiled(CompiledStatement(sa.insert(settings)), *rows))
    with store.read() as connection:
        stored = connection.execute(sa.select(settings).where(settings.c.name.startswith("100")))
        assert [dict(row._mapping) for row in stored] == rows


@pytest.mark.parametrize(
    ("statement", "parameters"),
    [
        (sa.insert(units), {"study_id": 1}),
        (sa.select(units).where(units.c.id.in_(sa.bindparam("ids", expanding=True))), {"ids": [1]}),
    ],
)
def test_column_defaults_and_list_parameters_are_rejected(store, statement, parameters):
    with pytest.raises(TypeError, match="cannot have column defaults or list parameters"):
        store.write(lambda tx: tx.run_compiled(CompiledStatement(statement), parameters))


@pytest.mark.parametrize("database", ["postgresql"])
def test_lost_connection_is_a_store_error_and_is_replaced(store):
    terminate = CompiledStatement(
        sa.select(sa.func.pg_terminate_backend(sa.func.pg_backend_pid()).label("ok"))
    )
    count = CompiledStatement(sa.select(sa.func.count().label("study_count")).select_from(studies))
    assert store.write(lambda tx: tx.run_compiled(count, {})) == [(0,)]
    with pytest.raises(StoreError):
        store.write(lambda tx: tx.run_compiled(terminate, {}))
    assert store.write(lambda tx: tx.run_compiled(count, {})) == [(0,)]


def test_split_row_has_none_for_the_missing_side_of_an_outer_join(store):
    study = make_study(store)
    (invited,) = admission.create_invitations(store, study, [""])
    join = studies.outerjoin(participants, participants.c.token == sa.bindparam("token"))
    query = CompiledStatement(sa.select(studies, participants).select_from(join), len(studies.c))
    with store.read() as connection:
        study_row, participant = query.fetch_first(connection, {"token": invited.token})
        assert (study_row.name, participant._mapping) == (study.name, dict(invited._mapping))
        assert query.fetch_first(connection, {"token": "unknown"}) == (study_row, None)


def test_failed_pipelined_write_rolls_back_the_transaction(store):
    def insert_twice(tx):
        with pipeline_writes(tx.connection):
            for _ in range(2):
                tx.run_compiled(CompiledStatement(sa.insert(settings)), {"name": "repeated", "value": ""})

    with pytest.raises(sa.exc.IntegrityError):
        store.write(insert_twice)
    with store.read() as connection:
        assert connection.execute(sa.select(settings).where(settings.c.name == "repeated")).all() == []


@pytest.mark.parametrize("database", ["postgresql"])
def test_connection_lost_in_a_pipeline_is_a_store_error_and_is_replaced(store):
    insert = CompiledStatement(sa.insert(settings))

    def insert_twice(tx, is_terminated):
        backend_pid = tx.execute(sa.select(sa.func.pg_backend_pid())).scalar()
        with pipeline_writes(tx.connection):
            tx.run_compiled(insert, {"name": "first", "value": "pipelined"})
            if is_terminated:
                with store.read() as connection:
                    connection.execute(sa.select(sa.func.pg_terminate_backend(backend_pid, 30_000)))
            tx.run_compiled(insert, {"name": "second", "value": "pipelined"})

    with pytest.raises(StoreError):
        store.write(lambda tx: insert_twice(tx, is_terminated=True))
    store.write(lambda tx: insert_twice(tx, is_terminated=False))
    with store.read() as connection:
        assert len(connection.execute(sa.select(settings).where(settings.c.value == "pipelined")).all()) == 2
