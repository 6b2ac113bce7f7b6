"""Imports the fixed tasks of another tool's campaign as the workloads of invited annotators."""

import json
import unicodedata
from collections import defaultdict
from collections.abc import Sequence

import sqlalchemy as sa

from adequa.formats.external.converted_table import FixedTask
from adequa.stats.workload_plan import Scope
from adequa.studies.kinds.rating.tables import items
from adequa.studies.participants import admission
from adequa.studies.store import Transaction
from adequa.studies.store.schema import units
from adequa.studies.study import Study
from adequa.studies.workloads import planning


def import_fixed_tasks(tx: Transaction, study: Study, fixed_tasks: Sequence[FixedTask]) -> None:
    """Invite an annotator for each name in `fixed_tasks`, and reserve their translations in order."""
    query = sa.select(units.c.id, units.c.content, *items.c["segment", "document"]).join_from(items, units)
    rows_by_text = defaultdict(list)
    for row in tx.execute(query.where(items.c.study_id == study.id)):
        content = json.loads(row.content)
        rows_by_text[_normalize(content["source"]), _normalize(content["translation"])].append(row)
    unit_ids_by_name: dict[str, dict[int, None]] = defaultdict(dict)
    for task in fixed_tasks:
        for item in task.items:
            # The readers may renumber ids, so ids only tell identical texts apart.
            rows = rows_by_text[_normalize(item.source), _normalize(item.translation)]
            rows = [row for row in rows if row.document == item.document] or rows
            rows = [row for row in rows if row.segment == item.segment] or rows
            unit_ids_by_name[task.annotator] |= dict.fromkeys(row.id for row in rows)
    unit_by_id = {unit.id: unit for unit in planning.load_units(tx, study)}
    annotators = admission.insert_invitations(tx, study, list(unit_ids_by_name))
    for annotator, unit_ids in zip(annotators, unit_ids_by_name.values(), strict=True):
        blocks = planning.group_into_blocks(study, (unit_by_id[unit_id] for unit_id in unit_ids))
        planning.save_workload(
            tx, annotator.id, sum(unit.cost for block in blocks for unit in block), Scope()
        )
        planning.append_reservations(
            tx, annotator.id, ([unit.id for unit in block] for block in blocks), is_fixed=True
        )
    planning.replan_workloads(tx, study)


def _normalize(text: str | None) -> str:
    return unicodedata.normalize("NFC", " ".join((text or "").split()))
