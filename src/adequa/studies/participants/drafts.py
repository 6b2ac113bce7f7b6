"""The unsubmitted answers of a task, saved so that the participant can continue on another device.

They may contain comments, so they are stored in the `personal` table, with one row for each item.
"""

import json
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from adequa.errors import InputError
from adequa.studies.models import Task
from adequa.studies.store import Transaction
from adequa.studies.store.schema import personal

MAX_DRAFT_BYTES = 256 * 1024

# Followed by the task's id and the item's id. The colon prevents a collision with a survey question's name.
_PREFIX = "draft:"
IS_DRAFT = personal.c.name.startswith(_PREFIX)


def save_draft(tx: Transaction, task: Task, answers: Sequence[dict[str, Any]]) -> None:
    """Replace the saved entries of `task` that have the `id` of one of `answers`. Raises InputError."""
    values = {f"{_PREFIX}{task.id}:{answer['id']}": _serialize_answer(answer) for answer in answers}
    if values:
        tx.execute(sa.delete(personal).where(_match_task(task), personal.c.name.in_(values)))
        rows = [{"name": name, "value": value} for name, value in values.items()]
        tx.execute(sa.insert(personal).values(participant_id=task.participant_id), rows)


def load_draft(tx: Transaction, task: Task) -> list[dict[str, Any]]:
    values = tx.execute(sa.select(personal.c.value).where(_match_task(task))).scalars()
    return sorted(map(json.loads, values), key=lambda answer: int(answer["id"]))


def delete_draft(tx: Transaction, task: Task) -> None:
    tx.execute(sa.delete(personal).where(_match_task(task)))


def _match_task(task: Task) -> sa.ColumnElement[bool]:
    return sa.and_(
        personal.c.participant_id == task.participant_id, personal.c.name.startswith(f"{_PREFIX}{task.id}:")
    )


def _serialize_answer(answer: dict[str, Any]) -> str:
    try:
        encoded = json.dumps(answer, ensure_ascii=False, allow_nan=False).encode()
    except ValueError:
        raise InputError(
            f"The draft of item {answer['id']} contains NaN, infinity or invalid Unicode."
        ) from None
    if len(encoded) > MAX_DRAFT_BYTES:
        raise InputError(f"The draft of item {answer['id']} exceeds {MAX_DRAFT_BYTES:,} bytes.")
    return encoded.decode()
