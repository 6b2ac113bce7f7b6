"""Hidden quality checks. Each is a copy of a task's screen: repeated, degraded, or showing the reference."""

import json
from typing import Any

import sqlalchemy as sa

from adequa.studies.kinds.rating.spans import shift_spans
from adequa.studies.kinds.rating.spec import MIN_SCREENS_FOR_CHECKS, Checks
from adequa.studies.kinds.rating.tables import items
from adequa.studies.models import Participant, Unit
from adequa.studies.participants.pool import NEW_UNITS, shuffler
from adequa.studies.store import Transaction
from adequa.studies.store.schema import units
from adequa.studies.study import Slot, Study

Screen = list[Slot]

_GOLD_UNIT_IDS = sa.select(items.c.unit_id).where(
    items.c.study_id == sa.bindparam("study"), items.c.gold.is_not(None)
)
_GOLD_UNITS = (
    NEW_UNITS.where(units.c.id.in_(_GOLD_UNIT_IDS))
    .order_by(units.c.taken, units.c.shuffle)
    .limit(sa.bindparam("count"))
)


def load_gold_units(tx: Transaction, study: Study, participant: Participant, count: int) -> list[Unit]:
    """Return up to `count` units with a gold score that `participant` has not seen, open or not."""
    return list(tx.execute(_GOLD_UNITS, {"study": study.id, "participant": participant.id, "count": count}))


def get_copy_shares(checks: Checks) -> dict[str, float]:
    """Return the share of each check that copies a translation, by its row type."""
    return {"BAD_REF": checks.degraded, "REF": checks.reference, "REPEAT": checks.repeat}


def draw_check_count(share: float, screen_count: int) -> int:
    """Return `share * screen_count`, rounded stochastically.

    The expected fraction of checks equals `share`, and a rater cannot predict the count in one task.
    """
    return int(share * screen_count + shuffler.random()) if share else 0


def insert_check_screens(checks: Checks, selected_screens: list[Screen], max_size: int) -> list[Screen]:
    """Add check screens to `selected_screens` and return all screens in display order.

    Checks replace the last, lowest-priority screens, so that at most `max_size` translations remain.
    """
    check_types = [
        check_type
        for check_type, share in get_copy_shares(checks).items()
        for _ in range(draw_check_count(share, len(selected_screens)))
    ]
    unpaired, pairs = list(selected_screens), []
    for check_type in check_types:
        for screen in unpaired:
            if copy := _build_check_screen(check_type, screen, selected_screens):
                unpaired.remove(screen)
                # Only a repeat has to come second.
                pairs.append([screen, copy] if check_type == "REPEAT" else shuffler.sample([screen, copy], 2))
                break
    while sum(map(len, unpaired)) + sum(len(first) + len(second) for first, second in pairs) > max_size:
        (unpaired or pairs).pop()
    if not pairs or len(unpaired) + 2 * len(pairs) < MIN_SCREENS_FOR_CHECKS:
        return shuffler.sample(selected_screens, len(selected_screens))
    return _separate_pairs(unpaired, pairs)


def _separate_pairs(unpaired: list[Screen], pairs: list[list[Screen]]) -> list[Screen]:
    """Return the screens in a random order in which the two of each pair are half a task apart."""
    screen_count = len(unpaired) + 2 * len(pairs)
    by_position: dict[int, Screen] = {}
    for position, (first, second) in zip(
        shuffler.sample(range(screen_count // 2), len(pairs)), pairs, strict=True
    ):
        by_position[position], by_position[position + screen_count - screen_count // 2] = first, second
    shuffler.shuffle(unpaired)
    return [by_position.get(position) or unpaired.pop() for position in range(screen_count)]


def _build_check_screen(check_type: str, screen: Screen, task_screens: list[Screen]) -> Screen | None:
    """Return a copy of `screen` in which one translation is the check and the others are repeats.

    Returns None if `screen` is unsuitable for `check_type`.
    """
    check_slot, *other_slots = shuffler.sample(screen, len(screen))
    donor_texts = [
        json.loads(first.unit.content)["translation"]
        for first, *_ in task_screens
        if first.unit.segment != check_slot.unit.segment
    ]
    overrides = build_overrides(check_type, check_slot.unit, [slot.unit for slot in screen], donor_texts)
    if overrides is None:
        return None
    repeats = [Slot(slot.unit, {"type": "REPEAT"}, counted=False) for slot in other_slots]
    return [Slot(check_slot.unit, overrides, counted=False), *repeats]


def build_overrides(
    check_type: str, unit: Unit, screen_units: list[Unit], donor_texts: list[str]
) -> dict[str, Any] | None:
    """Return the variant that turns `unit` into a check, or None if it is unsuitable for `check_type`.

    A reference must differ from all `screen_units`. A degraded text takes a phrase from `donor_texts`.
    """
    content = json.loads(unit.content)
    overrides: dict[str, Any] | None = {}
    if check_type == "BAD_REF":
        overrides = _degrade_content(content, donor_texts)
    elif check_type == "REF":
        screen_texts = {json.loads(each.content)["translation"].strip() for each in screen_units}
        is_new = (content["reference"] or "").strip() not in {"", *screen_texts}
        overrides = {"translation": content["reference"], "spans": []} if is_new else None
    return None if overrides is None else overrides | {"type": check_type}


def _degrade_content(content: dict[str, Any], donor_texts: list[str]) -> dict[str, Any] | None:
    from adequa.text.degradation import degrade_text

    if (degraded := degrade_text(content["translation"], donor_texts, shuffler)) is None:
        return None
    length_delta = len(degraded.text) - len(content["translation"])
    spans = shift_spans(content.get("spans", []), degraded.start, degraded.end, length_delta)
    return {"translation": degraded.text, "spans": spans}
