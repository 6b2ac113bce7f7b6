"""The content that a rater sees. A screen holds one translation of a segment, or several side by side."""

import json
from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa

from adequa.studies.kinds.rating.localisation import get_review_fields, locate_codes
from adequa.studies.kinds.rating.spec import MAX_DOCUMENT_SEGMENTS, RatingSpec, get_rating_spec
from adequa.studies.kinds.rating.tables import items
from adequa.studies.store import Transaction
from adequa.studies.store.schema import units
from adequa.studies.study import Study

_NEIGHBOURS = (
    sa.select(items.c.place, units.c.content)
    .join_from(items, units)
    .where(
        items.c.study_id == sa.bindparam("study"),
        items.c.document == sa.bindparam("document"),
        items.c.place.between(sa.bindparam("first"), sa.bindparam("last")),
    )
    .order_by(items.c.place)
)
_NEIGHBOURS_BY_SYSTEM = _NEIGHBOURS.where(items.c.system == sa.bindparam("system"))
_NEIGHBOURS_WITHOUT_SYSTEM = _NEIGHBOURS.where(items.c.system.is_(None))
_SIDES = {
    "source": ("source", "translation"),
    "reference": ("reference", "translation"),
    "both": ("source", "reference", "translation"),
}


def build_screen_fields(spec: RatingSpec, screen: int, size: int) -> dict[str, int]:
    """Return the fields that group a screen's translations: its index and `size`, if side by side."""
    return {"screen": screen, "of": size} if spec.side_by_side > 1 else {}


def get_visible_content(spec: RatingSpec, content: dict[str, Any]) -> dict[str, Any]:
    """Return the fields of `content` that are sent to the browser. They do not reveal quality checks."""
    sides = _SIDES[spec.against]
    item = _select_texts(spec, content)
    item |= {name: content[name] for name in ("screen", "row", "column", "instructions") if name in content}
    if "media" in content and "source" in sides:
        item["media"] = content["media"]
    if "terms" in content and item.get("source"):
        item["terms"] = content["terms"]
    if spec.localisation:
        item |= get_review_fields(content)
    if spec.severities:
        item["spans"] = content.get("spans", [])
    for direction in ("before", "after"):
        if direction in content:
            item[direction] = [_select_texts(spec, neighbour) for neighbour in content[direction]]
    return item


def _select_texts(spec: RatingSpec, content: dict[str, Any]) -> dict[str, Any]:
    texts = {
        side: content[side] if side != "source" or content.get("has_text", True) else ""
        for side in _SIDES[spec.against]
    }
    return texts | {"codes": locate_codes(texts)} if spec.localisation else texts


def add_context(tx: Transaction, study: Study, contents: Iterable[dict[str, Any]]) -> None:
    """Set `before` and `after` in each of `contents` to its system's neighbouring segments.

    A document shows its own segments, so it gets context only where it was split.
    """
    radius = get_rating_spec(study).context
    for content in contents:
        if radius and "place" in content:
            document, system, index = content["place"]
            first, last = index - radius, index + radius
            if "row" in content:
                first = first if index % MAX_DOCUMENT_SEGMENTS == 0 and index else index
                last = last if (index + 1) % MAX_DOCUMENT_SEGMENTS == 0 else index
            if first == last:
                continue
            parameters = {
                "study": study.id,
                "document": document,
                "first": first,
                "last": last,
            }
            query = _NEIGHBOURS_WITHOUT_SYSTEM if system is None else _NEIGHBOURS_BY_SYSTEM
            neighbours = dict(tx.execute(query, parameters | {"system": system}).all())
            content["before"] = [
                json.loads(text) for neighbour_index, text in neighbours.items() if neighbour_index < index
            ]
            content["after"] = [
                json.loads(text) for neighbour_index, text in neighbours.items() if neighbour_index > index
            ]
