"""Loads and filters the slots of a task: its units, as they are presented to one participant."""

import json
from collections.abc import Collection, Sequence
from typing import Any

import sqlalchemy as sa

from adequa.studies.models import AssignedUnit
from adequa.studies.store import CompiledStatement, Transaction
from adequa.studies.store.schema import assignments, units

SLOT_COLUMNS = (
    *units.c,
    assignments.c.id.label("assignment"),
    *assignments.c["position", "counted", "variant", "withdrawn"],
)
_SLOTS = CompiledStatement(
    sa.select(*SLOT_COLUMNS)
    .join_from(units, assignments)
    .where(assignments.c.task_id == sa.bindparam("task"))
    .order_by(assignments.c.position)
)


def select_screens(slots: list[AssignedUnit], item_ids: Collection[str]) -> list[AssignedUnit]:
    """Select the `slots` that `item_ids` names, and those on the same screen or in the same document."""
    selected = [slot for slot in slots if str(slot.position) in item_ids]
    if len(selected) == len(slots) or (selected and is_document(slots)):
        return slots
    screens = {parse_content(slot).get("screen") for slot in selected} - {None}
    return [slot for slot in slots if slot in selected or parse_content(slot).get("screen") in screens]


def is_document(slots: Sequence[AssignedUnit]) -> bool:
    return bool(slots) and "row" in json.loads(slots[0].variant or "{}")


def get_item_ids(slots: Sequence[AssignedUnit]) -> set[str]:
    return {str(slot.position) for slot in slots}


def get_active_slots(slots: Sequence[AssignedUnit]) -> list[AssignedUnit]:
    return [slot for slot in slots if not slot.withdrawn]


def get_counted_slots(slots: Sequence[AssignedUnit]) -> list[AssignedUnit]:
    return [slot for slot in slots if slot.counted]


def parse_content(slot: AssignedUnit) -> dict[str, Any]:
    content: dict[str, Any] = json.loads(slot.content)
    return content | json.loads(slot.variant) if slot.variant else content


def load_slots(tx: Transaction, task_id: int) -> list[AssignedUnit]:
    return tx.run_compiled(_SLOTS, {"task": task_id})
