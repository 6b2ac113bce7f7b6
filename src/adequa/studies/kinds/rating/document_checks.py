"""Hidden checks and linking ratings in an `in_order` study. Each is a whole document, and a task of its own.

As in WMT's evaluations, a degraded check is a copy of a document that the participant has rated, with every
segment degraded. An altered or repeated segment within a document would stand out from its neighbours.
"""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import sqlalchemy as sa

from adequa.studies.kinds.rating import checks
from adequa.studies.kinds.rating.documents import build_slots, fill_columns, load_document
from adequa.studies.kinds.rating.linking import LINK_PERIOD
from adequa.studies.kinds.rating.spec import get_rating_spec
from adequa.studies.models import AssignedUnit, Participant
from adequa.studies.participants import pool
from adequa.studies.participants.slots import load_slots
from adequa.studies.store import Transaction
from adequa.studies.store.schema import assignments, tasks, units
from adequa.studies.study import Slot, Study

# A copy is made of one of this many latest tasks.
_RECENT_TASK_COUNT = 5
# The number of units from which the phrases of a degraded copy are drawn, besides those of its document.
_DONOR_COUNT = 50

# The first slot's variant and the size of each submitted task, oldest first.
_sized = assignments.alias()
_HISTORY = (
    sa.select(tasks.c.id, assignments.c.variant, units.c.needs_link)
    .add_columns(sa.select(sa.func.count()).where(_sized.c.task_id == tasks.c.id).scalar_subquery())
    .select_from(tasks.join(assignments).join(units))
    .where(tasks.c.participant_id == sa.bindparam("participant"), tasks.c.state == "submitted")
    .where(assignments.c.position == 0)
    .order_by(tasks.c.id)
)
_DONORS = (
    sa.select(units)
    .where(units.c.study_id == sa.bindparam("study"))
    .order_by(units.c.shuffle)
    .limit(_DONOR_COUNT)
)


def build_due_tasks(
    tx: Transaction, study: Study, participant: Participant, *, has_more_work: bool
) -> Iterator[list[Slot]]:
    """Yield the linking task and the checks that are due for `participant`. An impossible one is empty.

    Their variants have a `purpose`, and a copy's have the id of its `original` task. Checks are due only if
    the participant `has_more_work`, so that a check is never the last task.
    """
    spec = get_rating_spec(study)
    answer_counts: Counter[str] = Counter()
    sizes_by_original: dict[int, int] = {}
    late_task_id = None
    for task_id, variant_json, needs_link, size in tx.execute(_HISTORY, {"participant": participant.id}):
        variant = json.loads(variant_json or "{}")
        answer_counts[variant.get("purpose", "late" if needs_link else "regular")] += size
        sizes_by_original.pop(variant.get("original", 0), None)
        if "row" in variant and "purpose" not in variant:
            sizes_by_original[task_id] = size
            late_task_id = task_id if needs_link else None
    is_link_due = (LINK_PERIOD - 1) * answer_counts["link"] < answer_counts["late"]
    if late_task_id and is_link_due and spec.allows_linking_ratings:
        yield _build_link(tx, study, participant, load_slots(tx, late_task_id))
    if not (has_more_work and sizes_by_original):
        return
    recent_ids = list(sizes_by_original)[-_RECENT_TASK_COUNT:]
    # The latest task is the easiest to recognize.
    original_id = pool.shuffler.choice(recent_ids[:-1] or recent_ids)
    size = sizes_by_original[original_id]
    for purpose, share in (checks.get_copy_shares(spec.checks) | {"gold": spec.checks.gold}).items():
        # A participant's checks stay within one document of their share, at unpredictable times.
        if share * answer_counts.total() - answer_counts[purpose] > size * pool.shuffler.random():
            if purpose == "gold":
                yield _build_gold_task(tx, study, participant)
            else:
                yield _build_copy(tx, study, original_id, purpose)


def _build_copy(tx: Transaction, study: Study, original_id: int, check_type: str) -> list[Slot]:
    """Copy the task `original_id`, so that one column is the check, and any others are repeats."""
    slots = load_slots(tx, original_id)
    variants: list[dict[str, Any]] = [json.loads(slot.variant or "{}") for slot in slots]
    check_column = pool.shuffler.choice(variants).get("column")
    donors = [*slots, *tx.execute(_DONORS, {"study": study.id})] if check_type == "BAD_REF" else []
    donor_texts = [(unit.segment, json.loads(unit.content)["translation"]) for unit in donors]
    copies = []
    for slot, variant in zip(slots, variants, strict=True):
        overrides = None
        if variant.get("column") == check_column:
            texts = [text for segment, text in donor_texts if segment != slot.segment]
            overrides = checks.build_overrides(check_type, slot, [slot], texts)
        fields = {"purpose": check_type, "original": original_id, "type": "REPEAT"}
        copies.append(Slot(slot, variant | fields | (overrides or {}), counted=False))
    return copies if any((copy.variant or {})["type"] == check_type for copy in copies) else []


def _build_gold_task(tx: Transaction, study: Study, participant: Participant) -> list[Slot]:
    """Return the task for a translation of a document with a gold item that is new to `participant`."""
    spec = get_rating_spec(study)
    for unit in checks.load_gold_units(tx, study, participant, 1):
        document = load_document(tx.connection, study, participant.id, unit)
        systems = fill_columns(document, [document.find_system(unit)], spec.side_by_side)
        return build_slots(spec, document, systems, {"purpose": "gold"})
    return []


def _build_link(
    tx: Transaction, study: Study, participant: Participant, late_slots: Sequence[AssignedUnit]
) -> list[Slot]:
    """Return the task for an earlier system's translation of the document of `late_slots`.

    It is empty if `participant` has already rated one, which links the systems.
    """
    late_unit = late_slots[0]
    document = load_document(tx.connection, study, participant.id, late_unit)
    earlier = {system: rows for system, rows in document.units_by_system.items() if rows[0].id < late_unit.id}
    is_linked = any(
        not rows[0].needs_link and rows[0].id not in document.new_ids for rows in earlier.values()
    )
    systems = [system for system, rows in earlier.items() if rows[0].id in document.new_ids]
    if is_linked or not systems:
        return []
    pool.shuffler.shuffle(systems)
    system = min(systems, key=lambda name: (earlier[name][0].needs_link, earlier[name][0].taken))
    is_extra = earlier[system][0].taken >= late_unit.taken
    return build_slots(get_rating_spec(study), document, [system], {"purpose": "link", "link": is_extra})
