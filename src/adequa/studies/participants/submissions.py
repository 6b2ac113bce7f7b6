"""Validates and stores the answers to a task: submissions, late answers, corrections and drafts."""

import json
import time
from collections.abc import Sequence
from typing import Annotated, Any

import sqlalchemy as sa
from pydantic import Field

from adequa.errors import ConflictError, InputError
from adequa.studies.models import AssignedUnit, Participant
from adequa.studies.participants import comments, drafts, pool
from adequa.studies.participants.admission import format_participant_label
from adequa.studies.participants.slots import (
    get_active_slots,
    get_counted_slots,
    get_item_ids,
    is_document,
    parse_content,
    select_screens,
)
from adequa.studies.participants.tasks import (
    extend_lease,
    load_task,
    mark_submitted,
    reserve_units,
    withdraw_other_slots,
)
from adequa.studies.recruiting import ledger
from adequa.studies.spec import Model
from adequa.studies.store import CompiledStatement, Transaction, pipeline_writes
from adequa.studies.store.schema import answers, assignments, participants
from adequa.studies.study import Study, increment_revision, record_event

MAX_CORRECTIONS = 20


class Answer(Model):
    id: str
    value: dict[str, Any]
    seconds: Annotated[float, Field(ge=0, le=10**7)] | None = None


class DraftAnswer(Answer):
    """An answer that may be incomplete. `scratch` is client state that is never submitted."""

    scratch: dict[str, Any] | None = None


_COUNT_ANSWERS = CompiledStatement(
    sa.update(participants)
    .where(participants.c.id == sa.bindparam("participant"))
    .values(answered=participants.c.answered + sa.bindparam("count"))
    .values(unpaid=participants.c.unpaid + sa.bindparam("unpaid_count"))
    .returning(participants)
)
_INSERT_ANSWER = CompiledStatement(sa.insert(answers).inline())


def save_draft(
    tx: Transaction, study: Study, participant: Participant, token: str, new_answers: Sequence[DraftAnswer]
) -> list[dict[str, Any]]:
    """Merge `new_answers` into the draft of the document `token`, extend its lease, and return the draft."""
    task, slots = load_task(tx, participant, token)
    if task.state == "submitted":
        raise ConflictError("This task was already submitted.", reason="task_sent")
    if not is_document(slots):
        raise InputError("Only a task that is a whole document has a draft on the server.")
    if unknown_ids := {answer.id for answer in new_answers} - get_item_ids(slots):
        raise InputError(f"The task has no item {min(unknown_ids)[:20]!r}.")
    drafts.save_draft(tx, task, [answer.model_dump(exclude_none=True) for answer in new_answers])
    if task.state == "leased":
        extend_lease(tx, study, task)
    return drafts.load_draft(tx, task)


def submit_answers(
    tx: Transaction,
    study: Study,
    participant: Participant,
    token: str,
    new_answers: Sequence[Answer],
    overwrite: bool,
) -> tuple[Participant, bool]:
    """Store `new_answers` to the task `token`. Return the updated participant, and whether they have
    another unsubmitted task.

    Every leased item needs an answer; the other items of the task may have one. Repeating a submission
    changes nothing. Different answers to a submitted task correct it if `overwrite`, and are rejected if not.
    """
    task, all_slots = load_task(tx, participant, token)
    by_id = {answer.id: answer for answer in new_answers}
    required = [] if task.state == "expired" else get_active_slots(all_slots)
    slots = select_screens(all_slots, by_id.keys() | get_item_ids(required))
    if not new_answers or len(by_id) < len(new_answers) or by_id.keys() != get_item_ids(slots):
        if task.state == "submitted":
            raise ConflictError("This task was already submitted with other items.", reason="task_sent")
        raise InputError("A task needs exactly one answer for each of its items.")
    rows, values, comment_texts = [], [], {}
    for slot in slots:
        answer = by_id[str(slot.position)]
        value = study.kind.validate_answer(study, parse_content(slot), answer.value)
        if "comment" in value:
            comment_texts[slot.assignment] = value.pop("comment")
        values.append(value)
        rows.append(
            {
                "study_id": study.id,
                "assignment_id": slot.assignment,
                "version": 1,
                "value": json.dumps(value, sort_keys=True),
                "seconds": answer.seconds,
                "created_at": time.time(),
            }
        )
    may_correct = overwrite and participant.step == "task" and study.status != "stopped"
    if comment_texts and (task.state != "submitted" or may_correct):
        comments.save_comments(tx, participant, comment_texts)
    if task.state == "submitted":
        _store_corrections(tx, study, rows, may_correct)
        return participant, task.has_other_unsubmitted
    unpaid_count = 0
    if len(slots) > len(required):
        unpaid_count = _reserve_late_slots(
            tx, study, participant, [slot for slot in slots if slot not in required]
        )
    if len(all_slots) > len(required):
        withdraw_other_slots(tx, task, slots)
        tx.execute(sa.delete(assignments).where(assignments.c.task_id == task.id, assignments.c.withdrawn))
    if is_document(slots):
        drafts.delete_draft(tx, task)
    with pipeline_writes(tx.connection):
        tx.run_compiled(_INSERT_ANSWER, *rows)
        mark_submitted(tx, task)
    counts = {"participant": participant.id, "count": len(rows), "unpaid_count": unpaid_count}
    (updated_participant,) = tx.run_compiled(_COUNT_ANSWERS, counts)
    pool.complete_reservations(tx, participant, [slot.id for slot in get_counted_slots(slots)])
    study.kind.on_answers_stored(tx, study, participant, list(zip(slots, values, strict=True)))
    return updated_participant, task.has_other_unsubmitted


def _reserve_late_slots(
    tx: Transaction, study: Study, participant: Participant, slots: list[AssignedUnit]
) -> int:
    """Reserve the units of `slots`, which were answered without a lease. Return how many cannot be paid."""
    if unpaid_count := len(slots) - ledger.count_payable_late_answers(tx, study, participant, len(slots)):
        label = format_participant_label(participant.number)
        record_event(tx, study.id, f"Stored late answers of {label}, {unpaid_count:,} of them without pay")
    reserve_units(tx, study, participant, get_counted_slots(slots), len(slots))
    return unpaid_count


def _store_corrections(tx: Transaction, study: Study, rows: list[dict[str, Any]], may_correct: bool) -> None:
    history = sa.select(answers).where(answers.c.assignment_id.in_([row["assignment_id"] for row in rows]))
    latest = {old.assignment_id: old for old in tx.execute(history.order_by(answers.c.version))}
    changed = [
        row | {"version": latest[row["assignment_id"]].version + 1}
        for row in rows
        if row["value"] != latest[row["assignment_id"]].value
    ]
    if not changed:
        return
    if not may_correct:
        raise ConflictError(
            "This task was already sent, and its answers can no longer be changed.", reason="task_sent"
        )
    if any(row["version"] > MAX_CORRECTIONS + 1 for row in changed):
        raise ConflictError(f"An answer can be corrected {MAX_CORRECTIONS} times.", reason="task_sent")
    tx.run_compiled(_INSERT_ANSWER, *changed)
    increment_revision(tx, study.id)
