"""Whole documents as tasks: loads a document's translations and lays them out as slots.

A task of an `in_order` study is a table with one row for each segment of a document and one column for each
system. A document of more than `MAX_DOCUMENT_SEGMENTS` segments is split into parts, which are handled as
separate documents.
"""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import sqlalchemy as sa

from adequa.studies.kinds.rating import screens
from adequa.studies.kinds.rating.spec import MAX_DOCUMENT_SEGMENTS, RatingSpec
from adequa.studies.kinds.rating.tables import items
from adequa.studies.models import Unit
from adequa.studies.participants import pool
from adequa.studies.store.schema import units
from adequa.studies.study import Slot, Study

_ITEM_UNITS = (
    sa.select(units, items.c.system, items.c.place)
    .join_from(items, units)
    .where(items.c.study_id == sa.bindparam("study"), ~items.c.withdrawn)
    .order_by(items.c.place, items.c.id)
)
_IN_PART = _ITEM_UNITS.where(
    items.c.document == sa.bindparam("document"),
    items.c.place.between(sa.bindparam("first"), sa.bindparam("last")),
)
_IN_SEGMENT = _ITEM_UNITS.where(
    units.c.study_id == sa.bindparam("study"), units.c.segment == sa.bindparam("segment")
)
_IN_SEGMENTS = units.c.segment.in_(sa.bindparam("segments", expanding=True))
_NEW_IDS = pool.NEW_UNITS.with_only_columns(units.c.id).where(_IN_SEGMENTS)
_OPEN_NEW_IDS = pool.OPEN_NEW_UNITS.with_only_columns(units.c.id).where(_IN_SEGMENTS)


class DocumentUnit(Unit, Protocol):
    """A unit joined with one of its items."""

    system: str | None
    place: int | None


@dataclass(frozen=True)
class Document:
    """Every system's translation of one document, with the units that one participant can still rate."""

    name: str | None
    # In document order.
    segments: list[str]
    units_by_system: dict[str | None, list[DocumentUnit]]
    # The ids of the units that the participant was never assigned, and of the open ones among them.
    new_ids: Collection[int]
    open_ids: Collection[int]

    def get_open_units(self, system: str | None) -> list[DocumentUnit]:
        return [unit for unit in self.units_by_system[system] if unit.id in self.open_ids]

    def get_open_systems(self) -> list[str | None]:
        return [system for system in self.units_by_system if self.get_open_units(system)]

    def find_system(self, unit: Unit) -> str | None:
        """Return the first system that produced `unit`."""
        return next(
            system for system, rows in self.units_by_system.items() if any(row.id == unit.id for row in rows)
        )


def load_document(connection: sa.Connection, study: Study, participant_id: int, unit: Unit) -> Document:
    """Return the document that contains `unit`. A segment without a document is a document of its own."""
    name, _, index = json.loads(unit.content).get("place", (None, None, 0))
    first = index - index % MAX_DOCUMENT_SEGMENTS
    parameters = {"study": study.id, "participant": participant_id, "segment": unit.segment}
    parameters |= {"document": name, "first": first, "last": first + MAX_DOCUMENT_SEGMENTS - 1}
    rows: Sequence[DocumentUnit] = connection.execute(
        _IN_SEGMENT if name is None else _IN_PART, parameters
    ).all()
    units_by_system: dict[str | None, list[DocumentUnit]] = {}
    for row in rows:
        units_by_system.setdefault(row.system, []).append(row)
    parameters["segments"] = segments = list(dict.fromkeys(row.segment for row in rows))
    new_ids, open_ids = (set(connection.scalars(query, parameters)) for query in (_NEW_IDS, _OPEN_NEW_IDS))
    return Document(name, segments, units_by_system, new_ids, open_ids)


def build_slots(
    spec: RatingSpec, document: Document, systems: Sequence[str | None], fields: Mapping[str, Any] = {}
) -> list[Slot]:
    """Return a slot for each segment of `systems`, row by row, with `fields` added to every variant.

    The columns are in a random order, which is the same in every row. A unit that the participant was already
    assigned is shown as a repeat, so that the document has no gap and the unit no second rating by them.
    """
    rows: dict[str, list[tuple[int, DocumentUnit]]] = {segment: [] for segment in document.segments}
    for column, system in enumerate(pool.shuffler.sample(systems, len(systems))):
        for unit in document.units_by_system[system]:
            rows[unit.segment].append((column, unit))
    if spec.measure == "rank":
        # A unit that several systems share cannot be ranked against itself.
        rows = {segment: list({u.id: (c, u) for c, u in row}.values()) for segment, row in rows.items()}
    slots, unassigned_ids = [], set(document.new_ids)
    for number, row in enumerate(row for row in rows.values() if len(row) >= spec.min_task_size):
        for column, unit in row:
            variant = {"row": number, **screens.build_screen_fields(spec, number, len(row)), **fields}
            if spec.side_by_side > 1:
                variant["column"] = column
            if document.name is not None:
                variant["place"] = [document.name, unit.system, unit.place]
            is_new = unit.id in unassigned_ids
            unassigned_ids.discard(unit.id)
            slots.append(Slot(unit, variant if is_new else variant | {"type": "REPEAT"}, counted=is_new))
    return slots


def fill_columns(document: Document, systems: Sequence[str | None], count: int) -> list[str | None]:
    """Return `systems`, extended to `count` with other systems of `document`, chosen at random."""
    others = [system for system in document.units_by_system if system not in systems]
    return [*systems, *pool.shuffler.sample(others, len(others))][: max(count, len(systems))]
