"""Task leasing and lease expiry.

A participant has at most one `leased` task. When its lease times out or its participant stops, it is
`expired`, and its units and its pay return to the pool. It is kept until its participant is erased, so that
it can be leased again and late answers can always be stored. A document is never leased or
submitted in part, and its draft is saved on the server.
"""

import json
import secrets
import time
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple, Protocol

import sqlalchemy as sa

from adequa.errors import ConflictError
from adequa.studies.deadlines import is_expired
from adequa.studies.models import AssignedUnit, Participant, ParticipantProgress, Task, TaskView, Unit
from adequa.studies.participants import drafts, pool
from adequa.studies.participants.slots import (
    SLOT_COLUMNS,
    get_active_slots,
    get_counted_slots,
    is_document,
    load_slots,
    parse_content,
    select_screens,
)
from adequa.studies.recruiting import ledger
from adequa.studies.store import CompiledStatement, Transaction, pipeline_writes
from adequa.studies.store.schema import assignments, participants, tasks, units
from adequa.studies.study import Slot, Study, load_study


class LoadedTask(Task, Protocol):
    # Whether its participant has another task that is leased or expired.
    has_other_unsubmitted: bool


class Draft(NamedTuple):
    """Unsent work in a browser: the `token` of a task, and the ids of the items that have input."""

    token: str
    item_ids: Collection[str]


_PARTICIPANT_TASKS = sa.select(tasks).where(tasks.c.participant_id == sa.bindparam("participant"))
_UNSUBMITTED_STATES = (sa.literal("leased"), sa.literal("expired"))
# The leased task, if any, comes first.
_UNSUBMITTED = CompiledStatement(
    _PARTICIPANT_TASKS.where(tasks.c.state.in_(_UNSUBMITTED_STATES)).order_by(
        tasks.c.state.desc(), tasks.c.id
    )
)
_other_tasks = tasks.alias()
_HAS_OTHER_UNSUBMITTED = sa.exists().where(
    _other_tasks.c.participant_id == tasks.c.participant_id,
    _other_tasks.c.state.in_(_UNSUBMITTED_STATES),
    _other_tasks.c.id != tasks.c.id,
)
_TASK_AND_SLOTS = CompiledStatement(
    _PARTICIPANT_TASKS.add_columns(_HAS_OTHER_UNSUBMITTED.label("has_other_unsubmitted"), *SLOT_COLUMNS)
    .select_from(tasks.outerjoin(assignments).outerjoin(units))
    .where(tasks.c.token == sa.bindparam("token"))
    .order_by(assignments.c.position),
    split_index=len(tasks.c) + 1,
)
_UPDATE_TASK = CompiledStatement(sa.update(tasks).where(tasks.c.id == sa.bindparam("task")))
_INSERT_TASK = CompiledStatement(sa.insert(tasks).inline())
_TASK_ID = sa.select(tasks.c.id).where(tasks.c.token == sa.bindparam("token")).scalar_subquery()
_INSERT_ASSIGNMENT = CompiledStatement(sa.insert(assignments).values(task_id=_TASK_ID).inline())


def resume_task(tx: Transaction, study: Study, participant: Participant, max_size: int) -> TaskView | None:
    """Renew and return the leased task, or else lease the open units of an expired task, or return None.

    `max_size` is the size of a new task for `participant`, or 0 if they may not start one.
    """
    for task in _get_unsubmitted_tasks(tx, participant):
        slots = load_slots(tx, task.id)
        if task.state == "leased":
            extend_lease(tx, study, task)
            return _build_view_from_slots(tx, study, task, get_active_slots(slots))
        drafted = slots if max_size and is_document(slots) and drafts.load_draft(tx, task) else []
        if needed := _select_needed_slots(tx, study, participant, task, slots, max_size, drafted):
            _reclaim_task(tx, study, participant, task, needed)
            return _build_view_from_slots(tx, study, task, needed)
    return None


def resume_draft(
    tx: Transaction, study: Study, participant: Participant, draft: Draft, max_size: int
) -> TaskView | None:
    """Resume and return the task of `draft`, keeping the drafted items even if their units are closed.

    The result adds the keys `leased` and `over_budget`, which is true if some items could not be paid now.
    Returns None if `draft` has no item of an unsubmitted task.
    """
    unsubmitted = _get_unsubmitted_tasks(tx, participant)
    task = next((task for task in unsubmitted if task.token == draft.token), None)
    slots = load_slots(tx, task.id) if task else []
    if task is None or not (drafted := select_screens(slots, draft.item_ids)):
        return None
    leased = []
    if task.state == "leased":
        extend_lease(tx, study, task)
        leased = get_active_slots(slots)
    elif _can_reclaim(participant, unsubmitted) and (
        leased := _select_needed_slots(tx, study, participant, task, slots, max_size, drafted)
    ):
        _reclaim_task(tx, study, participant, task, leased)
    unreserved_count = len(set(drafted) - set(leased))
    over_budget = (
        unreserved_count > 0
        and ledger.count_payable_late_answers(tx, study, participant, unreserved_count) < unreserved_count
    )
    visible = [slot for slot in slots if slot in leased or slot in drafted]
    return {
        **_build_view_from_slots(tx, study, task, visible),
        "leased": bool(leased),
        "over_budget": over_budget,
    }


def lease_task(tx: Transaction, study: Study, participant: Participant, max_size: int) -> TaskView | None:
    """Lease and return a new task of at most `max_size` units, or None if no unit is available."""
    selected = _select_slots(tx, study, participant, max_size)
    if len(selected) < study.kind.get_full_task_size(study, max_size) and expire_overdue_leases(tx, study):
        study = load_study(tx.connection, study.id)
        selected = _select_slots(tx, study, participant, max_size)
    if not selected:
        return None
    token = secrets.token_urlsafe(12)
    task = {"study_id": study.id, "participant_id": participant.id, "token": token, "state": "leased"}
    task |= {"leased_at": time.time(), "expires_at": _compute_expiry_time(study)}
    rows = [
        {"token": token, "participant_id": participant.id}
        | {"unit_id": slot.unit.id, "position": position, "counted": slot.counted or None}
        | {"variant": json.dumps(slot.variant) if slot.variant else None}
        for position, slot in enumerate(selected)
    ]
    with pipeline_writes(tx.connection):
        tx.run_compiled(_INSERT_TASK, task)
        tx.run_compiled(_INSERT_ASSIGNMENT, *rows)
        reserve_units(tx, study, participant, [slot.unit for slot in selected if slot.counted], len(selected))
    contents = (json.loads(slot.unit.content) | (slot.variant or {}) for slot in selected)
    return _build_task_view(tx, study, token, dict(enumerate(contents)))


def renew_task(tx: Transaction, study: Study, participant: Participant, token: str, max_size: int) -> None:
    """Extend the lease of the task `token`, or lease all its items again. Raises ConflictError otherwise."""
    task, all_slots = load_task(tx, participant, token)
    if task.state == "submitted":
        raise ConflictError("This task was already submitted.", reason="task_sent")
    if task.state == "leased":
        extend_lease(tx, study, task)
        return
    slots = get_active_slots(all_slots)
    can_reclaim = _can_reclaim(participant, _get_unsubmitted_tasks(tx, participant))
    if not can_reclaim or _select_needed_slots(tx, study, participant, task, slots, max_size) != slots:
        raise ConflictError(
            "The lease has expired, and the study no longer needs or cannot pay for all items of this task. "
            "Finished answers can still be submitted.",
            reason="task_expired",
        )
    _reclaim_task(tx, study, participant, task, slots)


def expire_lease(tx: Transaction, study: Study, participant: ParticipantProgress) -> None:
    """Return the units and the pay of the participant's leased task, if any, to the pool."""
    for task in _get_unsubmitted_tasks(tx, participant):
        if task.state == "leased":
            _expire_task(tx, study, task, participant.excluded)


def release_tasks(tx: Transaction, study: Study, participant: Participant) -> None:
    """Delete the participant's unsubmitted tasks, and return their units to the pool."""
    expire_lease(tx, study, participant)
    tx.execute(sa.delete(tasks).where(tasks.c.participant_id == participant.id, tasks.c.state == "expired"))


def select_overdue_leases(study: Study) -> sa.Select[Any, Any]:
    """Return a query for leases that have timed out, or whose expiry time is too late for a correct clock."""
    # A real-time kind never renews its leases, so it could not reclaim one. Its own timeouts release them.
    if study.kind.is_realtime:
        is_overdue = tasks.c.expires_at < time.time()
    else:
        is_overdue = is_expired(tasks.c.expires_at, time.time(), 60 * study.spec.lease_minutes)
    return (
        sa.select(tasks.c.id, participants.c.excluded)
        .join(participants)
        .where(tasks.c.study_id == study.id, tasks.c.state == "leased", is_overdue)
    )


def expire_overdue_leases(tx: Transaction, study: Study) -> int:
    overdue_tasks = tx.execute(select_overdue_leases(study)).all()
    for task in overdue_tasks:
        _expire_task(tx, study, task, task.excluded)
    return len(overdue_tasks)


def _select_slots(tx: Transaction, study: Study, participant: Participant, max_size: int) -> list[Slot]:
    size = max_size if study.remaining is None else min(max_size, study.remaining)
    selected = list(study.kind.select_units(tx, study, participant, size)) if size else []
    if selected and not isinstance(selected[0], Slot):
        pool.shuffler.shuffle(selected)
    return [each if isinstance(each, Slot) else Slot(each) for each in selected]


def _get_unsubmitted_tasks(tx: Transaction, participant: ParticipantProgress) -> Sequence[Task]:
    return tx.run_compiled(_UNSUBMITTED, {"participant": participant.id})


def _can_reclaim(participant: Participant, unsubmitted: Sequence[Task]) -> bool:
    return participant.step == "task" and all(task.state == "expired" for task in unsubmitted)


def _select_needed_slots(
    tx: Transaction,
    study: Study,
    participant: Participant,
    task: Task,
    slots: list[AssignedUnit],
    max_size: int,
    drafted: Sequence[AssignedUnit] = (),
) -> list[AssignedUnit]:
    """Select the `slots` of an expired task to lease again: `drafted`, then open ones, within the budget."""
    available = pool.filter_available_units(tx, participant, get_counted_slots(slots))
    needed = [slot for slot in available if slot not in drafted]
    # A limit that was lowered meanwhile does not shorten the latest task. An earlier one must fit `max_size`,
    # unless it is a document.
    is_latest = not tx.execute(
        _PARTICIPANT_TASKS.where(tasks.c.id > task.id).limit(1), {"participant": participant.id}
    ).first()
    if is_document(slots) and needed and not drafted and not study.kind.can_lease_again(tx, study, slots):
        return []
    is_exempt = max_size and (is_latest or is_document(slots))
    size = len(slots) if is_exempt else min(len(slots), max(max_size, len(drafted)))
    size = size if study.remaining is None else min(size, study.remaining)
    size = (
        ledger.limit_task_size_to_budget(tx, study, participant, size) if size and (needed or drafted) else 0
    )
    if not any(slot.variant for slot in slots):
        return [*drafted, *needed][:size]
    # Variants belong together, such as a check and its original, or the translations of one screen.
    if needed and size == len(slots):
        return slots
    return list(drafted) if len(drafted) <= size else []


def reserve_units(
    tx: Transaction, study: Study, participant: Participant, counted_units: Sequence[Unit], answer_count: int
) -> None:
    # The units of a workload are already claimed by their reservations.
    if participant.workload_size is None:
        pool.adjust_claimed_count(tx, study, counted_units, 0 if participant.excluded else 1)
    pool.charge_answer_limit(tx, study, answer_count)


def _reclaim_task(
    tx: Transaction, study: Study, participant: Participant, task: Task, slots: list[AssignedUnit]
) -> None:
    """Lease the expired `task` again, with only `slots`."""
    withdraw_other_slots(tx, task, slots)
    reserve_units(tx, study, participant, get_counted_slots(slots), len(slots))
    extend_lease(tx, study, task)


def withdraw_other_slots(tx: Transaction, task: Task, kept: list[AssignedUnit]) -> None:
    is_other = assignments.c.id.not_in([slot.assignment for slot in kept])
    tx.execute(sa.update(assignments).where(assignments.c.task_id == task.id).values(withdrawn=is_other))


def extend_lease(tx: Transaction, study: Study, task: Task) -> None:
    tx.run_compiled(
        _UPDATE_TASK, {"task": task.id, "state": "leased", "expires_at": _compute_expiry_time(study)}
    )


def mark_submitted(tx: Transaction, task: Task) -> None:
    tx.run_compiled(_UPDATE_TASK, {"task": task.id, "state": "submitted"})


def _expire_task(tx: Transaction, study: Study, task: Task, excluded: bool) -> None:
    slots = get_active_slots(load_slots(tx, task.id))
    if not pool.is_workload_task(tx, task.id):
        pool.adjust_claimed_count(tx, study, get_counted_slots(slots), 0 if excluded else -1)
    pool.charge_answer_limit(tx, study, -len(slots))
    tx.run_compiled(_UPDATE_TASK, {"task": task.id, "state": "expired"})
    ledger.credit_unpaid_answers(tx, study)


def load_task(tx: Transaction, participant: Participant, token: str) -> tuple[LoadedTask, list[AssignedUnit]]:
    """Return the participant's task `token` and its slots. Raises ConflictError if there is none."""
    if not (rows := tx.run_compiled(_TASK_AND_SLOTS, {"participant": participant.id, "token": token})):
        raise ConflictError("This task is no longer open.", reason="task_closed")
    return rows[0][0], [slot for _, slot in rows if slot]


def _compute_expiry_time(study: Study) -> float:
    return time.time() + 60 * study.spec.lease_minutes


def _build_view_from_slots(tx: Transaction, study: Study, task: Task, slots: list[AssignedUnit]) -> TaskView:
    view = _build_task_view(tx, study, task.token, {slot.position: parse_content(slot) for slot in slots})
    if is_document(slots):
        view["draft"] = drafts.load_draft(tx, task)
    return view


def _build_task_view(
    tx: Transaction, study: Study, token: str, contents: dict[int, dict[str, Any]]
) -> TaskView:
    study.kind.load_task_context(tx, study, contents.values())
    items = [
        {"id": str(position), **study.kind.get_visible_content(study, content)}
        for position, content in contents.items()
    ]
    return {"id": token, "items": items}
