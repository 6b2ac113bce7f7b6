"""The queue of a study's units of work: availability, claim counts, priorities and the total answer limit."""

import random
from collections.abc import Iterable, Sequence
from functools import cache
from typing import TypeVar

import sqlalchemy as sa

from adequa.errors import InputError
from adequa.studies.models import Participant, Unit, UnitSchedule
from adequa.studies.store import CompiledStatement, Transaction
from adequa.studies.store.schema import (
    assignments,
    participants,
    reservations,
    studies,
    tasks,
    units,
    workloads,
)
from adequa.studies.study import Study, load_study, update_study

# Seeded by the operating system. Not used for secrets.
shuffler = random.Random()

UnitT = TypeVar("UnitT", bound=Unit)

_IS_UNASSIGNED = ~sa.exists().where(
    assignments.c.participant_id == sa.bindparam("participant"),
    assignments.c.unit_id == units.c.id,
    assignments.c.counted == sa.true(),
)
_UNASSIGNED_UNITS = sa.select(units).where(
    units.c.study_id == sa.bindparam("study"), ~units.c.retired, _IS_UNASSIGNED
)
_IS_OWN_RESERVATION = reservations.c.participant_id == sa.bindparam("participant")
_IS_RESERVED = sa.exists().where(_IS_OWN_RESERVATION, reservations.c.unit_id == units.c.id)
_HAS_WORKLOAD = sa.exists().where(workloads.c.participant_id == sa.bindparam("participant"))
# The units never assigned to `participant`, and the open ones among them. For an annotator with a workload,
# both are their reserved units. Filter either by segment or document: neither can use the priority index.
NEW_UNITS = _UNASSIGNED_UNITS.where(sa.case((_HAS_WORKLOAD, _IS_RESERVED), else_=sa.true()))
OPEN_NEW_UNITS = _UNASSIGNED_UNITS.where(sa.case((_HAS_WORKLOAD, _IS_RESERVED), else_=units.c.open))
# `OPEN_NEW_UNITS` for a participant without a workload, which can use the priority index.
POOLED_UNITS = _UNASSIGNED_UNITS.where(units.c.open == sa.true())
_PENDING_UNIT_IDS = sa.select(reservations.c.unit_id).where(
    _IS_OWN_RESERVATION, reservations.c.is_done == sa.false()
)
_NEXT_RESERVED_UNITS = CompiledStatement(
    sa.select(units)
    .join(reservations)
    .where(_IS_OWN_RESERVATION, reservations.c.is_done == sa.false(), _IS_UNASSIGNED)
    .order_by(reservations.c.position)
    .limit(sa.bindparam("count"))
)
_IN_UNITS = reservations.c.unit_id.in_(sa.bindparam("units", expanding=True))
_COMPLETE_RESERVATIONS = sa.update(reservations).where(_IS_OWN_RESERVATION, _IN_UNITS).values(is_done=True)
_SCHEDULE_COLUMNS = units.c[
    "id",
    "taken",
    "open",
    "priority",
    "wanted",
    "weight",
    "variance",
    "planned",
    "quota",
    "sample_position",
    "retired",
]
_UPDATE_UNIT = CompiledStatement(sa.update(units).where(units.c.id == sa.bindparam("unit")))
_COUNT_ACTIVE_ASSIGNMENTS = (
    sa.select(sa.func.count())
    .select_from(assignments.join(tasks).join(participants, tasks.c.participant_id == participants.c.id))
    .where(tasks.c.state != "expired", ~assignments.c.withdrawn)
)
_COUNT_RESERVATIONS = (
    sa.select(sa.func.count())
    .select_from(reservations.join(participants))
    .where(reservations.c.unit_id == units.c.id, ~participants.c.excluded)
    .scalar_subquery()
)
_ADJUST_REMAINING = CompiledStatement(
    sa.update(studies)
    .where(studies.c.id == sa.bindparam("study"))
    .values(remaining=studies.c.remaining - sa.bindparam("count"))
)
_OPEN_IN_EXPIRED_TASK = (
    sa.select(units.c.id)
    .select_from(tasks.join(assignments).join(units))
    .where(tasks.c.participant_id == sa.bindparam("participant"), tasks.c.state == "expired")
    .where(assignments.c.counted, units.c.open)
    .limit(1)
)


# Never evicted, since each connection keeps a cursor for every compiled statement that it has run.
@cache
def _build_priority_query(count: int) -> CompiledStatement:
    # PostgreSQL would plan a query again at every execution if its limit were a parameter.
    limit = sa.literal_column(f"{count:d}", sa.Integer)
    return CompiledStatement(
        POOLED_UNITS.order_by(units.c.priority.desc(), units.c.shuffle.desc()).limit(limit)
    )


def load_top_priority_units(
    tx: Transaction, study: Study, participant: Participant, count: int
) -> list[Unit]:
    """Return up to `count` open units new to `participant`, by priority.

    An annotator with a workload gets their next reserved units instead.
    """
    query = _build_priority_query(count) if participant.workload_size is None else _NEXT_RESERVED_UNITS
    return tx.run_compiled(query, {"study": study.id, "participant": participant.id, "count": count})


def filter_available_units(tx: Transaction, participant: Participant, rows: Sequence[UnitT]) -> list[UnitT]:
    """Return the `rows` that are open, or reserved for `participant` if they have a workload."""
    if participant.workload_size is None:
        return [unit for unit in rows if unit.open]
    parameters = {"participant": participant.id, "units": [unit.id for unit in rows]}
    reserved_ids = set(tx.execute(_PENDING_UNIT_IDS.where(_IN_UNITS), parameters).scalars())
    return [unit for unit in rows if unit.id in reserved_ids]


def complete_reservations(tx: Transaction, participant: Participant, unit_ids: Sequence[int]) -> None:
    if participant.workload_size is not None:
        tx.execute(_COMPLETE_RESERVATIONS, {"participant": participant.id, "units": unit_ids})


def is_workload_task(tx: Transaction, task_id: int) -> bool:
    query = sa.select(tasks.c.id).join(workloads, workloads.c.participant_id == tasks.c.participant_id)
    return tx.execute(query.where(tasks.c.id == task_id)).first() is not None


def select_pending_units(study: Study) -> sa.Select[int]:
    """Return a query for the ids of the units that annotators of `study` have yet to rate."""
    return (
        sa.select(reservations.c.unit_id)
        .join(participants)
        .where(participants.c.study_id == study.id, ~participants.c.excluded)
        .where(reservations.c.is_done == sa.false())
    )


def list_unfinished_annotators(connection: sa.Connection, study: Study) -> Sequence[int]:
    """Return the ids of the participants of `study` who have pending reservations and are not excluded."""
    is_unfinished = sa.exists().where(
        reservations.c.participant_id == participants.c.id, reservations.c.is_done == sa.false()
    )
    query = sa.select(participants.c.id).where(
        participants.c.study_id == study.id, ~participants.c.excluded, is_unfinished
    )
    return connection.scalars(query).all()


def load_next_reserved_unit(connection: sa.Connection, study: Study, participant_id: int) -> Unit | None:
    """Return an annotator's first pending unit, or None if there is none or it is in an unsubmitted task."""
    parameters = {"study": study.id, "participant": participant_id, "count": 1}
    first_id = connection.scalar(_PENDING_UNIT_IDS.order_by(reservations.c.position).limit(1), parameters)
    unassigned_units: list[Unit] = _NEXT_RESERVED_UNITS.run_statement(connection, parameters)
    return next((unit for unit in unassigned_units if unit.id == first_id), None)


def has_work(connection: sa.Connection, study: Study, participant: Participant | None) -> bool:
    parameters = {"study": study.id, "participant": participant.id if participant else 0}
    if study.remaining == 0:
        return False
    if participant and participant.workload_size is not None:
        is_unfinished = connection.execute(_PENDING_UNIT_IDS.limit(1), parameters).first() is not None
        return is_unfinished and study.kind.can_continue_workload(connection, study, participant.id)
    # `NEW_UNITS` omits the units of an expired task, which the participant gets by resuming that task.
    if participant and connection.execute(_OPEN_IN_EXPIRED_TASK, parameters).first():
        return True
    return study.kind.has_work(connection, study, parameters["participant"])


def has_unseen_unit(connection: sa.Connection, study: Study, participant_id: int) -> bool:
    parameters = {"study": study.id, "participant": participant_id}
    return bool(_build_priority_query(1).run_statement(connection, parameters))


def adjust_claimed_count(tx: Transaction, study: Study, rows: Iterable[UnitSchedule], delta: int) -> None:
    """Add `delta`, which may be negative, to each unit's claimed count, and recompute its priority."""
    updates: list[dict[str, object]] = []
    for unit in rows:
        is_open, priority = study.kind.compute_priority(study, unit, unit.taken + delta)
        updates.append(
            {
                "unit": unit.id,
                "taken": unit.taken + delta,
                "open": is_open,
                "priority": priority,
                # A new random tie-breaker, so that successive raters do not get the same group of units.
                "shuffle": shuffler.random(),
            }
        )
    update_units(tx, updates)


def update_units(tx: Transaction, updates: Sequence[dict[str, object]]) -> None:
    tx.run_compiled(_UPDATE_UNIT, *updates)


def charge_answer_limit(tx: Transaction, study: Study, count: int) -> None:
    """Subtract `count`, which may be negative, from `studies.remaining`. Only late answers overdraw it."""
    if study.remaining is not None:
        tx.run_compiled(_ADJUST_REMAINING, {"study": study.id, "count": count})


def match_assigned_units(participant: Participant) -> sa.ColumnElement[bool]:
    return units.c.id.in_(
        sa.union_all(
            sa.select(assignments.c.unit_id).where(assignments.c.participant_id == participant.id),
            sa.select(reservations.c.unit_id).where(reservations.c.participant_id == participant.id),
        )
    )


def recount_units(tx: Transaction, study: Study, unit_filter: sa.ColumnElement[bool] | None = None) -> None:
    """Recompute claimed counts, priorities and the answer limit after settings or exclusions change.

    `unit_filter` restricts the update to the units that can be affected.
    """
    reset_answer_limit(tx, study)
    update_claimed_counts(tx, study, units.c.study_id == study.id if unit_filter is None else unit_filter)


def update_claimed_counts(tx: Transaction, study: Study, selection: sa.ColumnElement[bool]) -> None:
    """Recompute the claimed counts and priorities of the units in `selection`."""
    conditions = (assignments.c.unit_id == units.c.id, assignments.c.counted, ~participants.c.excluded)
    counted: sa.ColumnElement[int] = _COUNT_ACTIVE_ASSIGNMENTS.where(
        *conditions, participants.c.workload_size.is_(None)
    ).scalar_subquery()
    # Simulated raters take from the pool, so they ignore the reservations.
    if not load_study(tx.connection, study.id).simulated:
        counted += _COUNT_RESERVATIONS
    updates = []
    for unit in tx.execute(
        sa.select(*_SCHEDULE_COLUMNS, (counted + units.c.imported).label("recounted")).where(selection)
    ):
        is_open, priority = study.kind.compute_priority(study, unit, unit.recounted)
        if (unit.recounted, is_open, priority) != (unit.taken, unit.open, unit.priority):
            updates.append({"unit": unit.id, "taken": unit.recounted, "open": is_open, "priority": priority})
    update_units(tx, updates)
    study.kind.on_recount(tx, load_study(tx.connection, study.id), selection)


def count_claimed_answers(connection: sa.Connection, study: Study) -> int:
    """Return the number of answers that are submitted or leased."""
    return connection.execute(_COUNT_ACTIVE_ASSIGNMENTS.where(tasks.c.study_id == study.id)).scalar_one()


def reset_answer_limit(tx: Transaction, study: Study) -> None:
    if (remaining := study.spec.max_total) is not None:
        used_count = count_claimed_answers(tx.connection, study)
        previous = tx.execute(sa.select(studies.c.remaining).where(studies.c.id == study.id)).scalar_one()
        # Late answers may have exceeded an unchanged `max_total`, which is no error.
        if (remaining := remaining - used_count) < min(previous or 0, 0):
            raise InputError(
                f"The limit cannot be below the {used_count:,} answers already given or under way."
            )
    update_study(tx, study.id, remaining=remaining)
    study.kind.on_limits_changed(tx, study)
