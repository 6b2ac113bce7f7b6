"""Task selection in an `in_order` study: one document, for one system or one side-by-side group."""

import math
import time
from collections.abc import Iterator, Sequence

import sqlalchemy as sa

from adequa.studies.kinds.rating import document_checks
from adequa.studies.kinds.rating.document_limits import IS_OUTSTANDING, Limits
from adequa.studies.kinds.rating.documents import Document, build_slots, fill_columns, load_document
from adequa.studies.kinds.rating.spec import RatingSpec, get_rating_spec
from adequa.studies.models import AssignedUnit, Participant, Unit
from adequa.studies.participants import pool
from adequa.studies.recruiting import ledger
from adequa.studies.store import Transaction
from adequa.studies.store.schema import assignments, tasks, units
from adequa.studies.study import Slot, Study


def _select_current_segments(
    participant_ids: sa.Select[int] | Sequence[sa.BindParameter[int]],
) -> sa.Select[str]:
    """Return a query for the segments of each participant's latest task that is not a copy."""
    own_tasks, assigned_units, counted = tasks.alias(), units.alias(), assignments.alias()
    latest_task_ids = (
        sa.select(sa.func.max(own_tasks.c.id))
        .where(own_tasks.c.participant_id.in_(participant_ids))
        .where(sa.exists().where(counted.c.task_id == own_tasks.c.id, counted.c.counted))
        .group_by(own_tasks.c.participant_id)
    )
    return (
        sa.select(assigned_units.c.segment)
        .join_from(assignments, assigned_units)
        .where(assignments.c.task_id.in_(latest_task_ids))
    )


_ACTIVE_PARTICIPANT_IDS = sa.select(tasks.c.participant_id).where(
    tasks.c.study_id == sa.bindparam("study"),
    tasks.c.state == "leased",
    tasks.c.expires_at > sa.bindparam("now"),
)
_TOP_UNIT = (
    pool.POOLED_UNITS.where(units.c.priority < sa.bindparam("priority"))
    .order_by(units.c.priority.desc(), units.c.shuffle.desc())
    .limit(1)
)
_STUDY_QUERIES = (
    # A document that nobody is working on, so that each person gets all systems of theirs.
    _TOP_UNIT.where(units.c.segment.not_in(_select_current_segments(_ACTIVE_PARTICIPANT_IDS))),
    # Then the remaining systems of other people's documents.
    _TOP_UNIT.where(IS_OUTSTANDING),
    _TOP_UNIT,
)
_CURRENT_DOCUMENT_UNITS = pool.OPEN_NEW_UNITS.where(
    units.c.segment.in_(_select_current_segments([sa.bindparam("participant")]))
)
# Sorting by `taken` keeps the planner on the segment index.
_IN_CURRENT_DOCUMENT = _CURRENT_DOCUMENT_UNITS.order_by(units.c.taken, units.c.shuffle).limit(1)


def select_document(tx: Transaction, study: Study, participant: Participant) -> list[Slot]:
    """Return the slots of `participant`'s next task, or none if no whole document fits the limits."""
    limits = Limits(tx.connection, study)

    def is_payable(slots: list[Slot]) -> bool:
        return ledger.limit_task_size_to_budget(tx, study, participant, len(slots)) == len(slots)

    if participant.workload_size is None:
        candidates = _find_pooled_tasks(tx.connection, study, participant.id, limits)
    else:
        candidates = _find_reserved_task(tx, study, participant, limits)
    regular_slots = next(filter(is_payable, candidates), [])
    for slots in document_checks.build_due_tasks(tx, study, participant, has_more_work=bool(regular_slots)):
        if slots and len(slots) + len(limits.outstanding_ids) <= limits.remaining and is_payable(slots):
            return slots
    return regular_slots


def is_limit_reached(connection: sa.Connection, study: Study) -> bool:
    """Return whether work remains in the pool or in workloads, but none fits the answer limit or budget."""
    if (limits := Limits(connection, study)).total == math.inf:
        return False
    annotator_ids = pool.list_unfinished_annotators(connection, study)
    return (
        (bool(annotator_ids) or pool.has_unseen_unit(connection, study, 0))
        and not any(_find_pooled_tasks(connection, study, 0, limits))
        and not any(can_continue_workload(connection, study, each, limits) for each in annotator_ids)
    )


def can_continue_workload(
    connection: sa.Connection, study: Study, participant_id: int, limits: Limits | None = None
) -> bool:
    """Return whether an annotator with pending reservations has a task to resume, or a next one that fits."""
    limits = limits or Limits(connection, study)
    if limits.total == math.inf:
        return True
    unit = pool.load_next_reserved_unit(connection, study, participant_id)
    if unit is None:
        return True
    document = load_document(connection, study, participant_id, unit)
    return any(_build_task(get_rating_spec(study), document, unit, limits))


def is_pool_blocked(connection: sa.Connection, study: Study, participant_id: int) -> bool:
    """Return whether open units remain, but every task would exceed the study's answer limit or budget.

    A `participant_id` of 0 represents a participant without assignments.
    """
    limits = Limits(connection, study)
    return (
        limits.total < math.inf
        and pool.has_unseen_unit(connection, study, participant_id)
        and not any(_find_pooled_tasks(connection, study, participant_id, limits))
    )


def can_lease_again(tx: Transaction, study: Study, slots: Sequence[AssignedUnit]) -> bool:
    """Return whether the limits still cover the document of an expired task with `slots` for every system."""
    document = load_document(tx.connection, study, 0, slots[0])
    return Limits(tx.connection, study).can_lease(slots, _get_open_units(document))


def _find_reserved_task(
    tx: Transaction, study: Study, participant: Participant, limits: Limits
) -> Iterator[list[Slot]]:
    for unit in pool.load_top_priority_units(tx, study, participant, 1):
        document = load_document(tx.connection, study, participant.id, unit)
        yield from _build_task(get_rating_spec(study), document, unit, limits)


def _find_pooled_tasks(
    connection: sa.Connection, study: Study, participant_id: int, limits: Limits
) -> Iterator[list[Slot]]:
    """Yield the tasks that fit `limits`, best first."""
    spec = get_rating_spec(study)
    parameters = {"study": study.id, "participant": participant_id, "now": time.time()}
    if unit := connection.execute(_IN_CURRENT_DOCUMENT, parameters).first():
        yield from _build_task(spec, load_document(connection, study, participant_id, unit), unit, limits)
    for query in _STUDY_QUERIES:
        priority = math.inf
        while unit := connection.execute(query, parameters | {"priority": priority}).first():
            document = load_document(connection, study, participant_id, unit)
            yield from _build_task(spec, document, unit, limits)
            # Skipping every document that exceeds the remainder would bias the sample toward short ones.
            if len(_get_open_units(document)) <= limits.total:
                break
            priority = unit.priority


def _get_open_units(document: Document) -> list[Unit]:
    """Return the units of every system that has an open one, since a task shows all of its segments."""
    return [unit for system in document.get_open_systems() for unit in document.units_by_system[system]]


def _build_task(spec: RatingSpec, document: Document, unit: Unit, limits: Limits) -> Iterator[list[Slot]]:
    """Yield the task for the system of `unit` and the least-rated other systems, if it fits `limits`."""
    first_system, systems = document.find_system(unit), document.get_open_systems()
    pool.shuffler.shuffle(systems)
    systems.sort(key=lambda name: (name != first_system, min(u.taken for u in document.get_open_units(name))))
    # Four systems in groups of three become two and two, so that no system is rated alone.
    is_uneven = spec.side_by_side > 2 and len(systems) == spec.side_by_side + 1
    group = fill_columns(document, systems[: spec.side_by_side - is_uneven], spec.min_task_size)
    slots = build_slots(spec, document, group)
    if slots and limits.can_lease([slot.unit for slot in slots], _get_open_units(document)):
        yield slots
