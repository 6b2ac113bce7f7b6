"""Linking ratings: earlier systems' translations that are rated again after a system was added.

A late system is rated by later raters, who may be more lenient. Their scores for both a late and an earlier
translation of one segment separate the rater effect from the system effect.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence

import sqlalchemy as sa

from adequa.studies.kinds.rating.checks import Screen
from adequa.studies.kinds.rating.spec import get_rating_spec
from adequa.studies.models import Participant, Unit
from adequa.studies.participants import pool
from adequa.studies.store import Transaction
from adequa.studies.store.schema import units
from adequa.studies.study import Slot, Study

# One in this many of a rater's answers is a link, while they rate late translations alone.
LINK_PERIOD = 3

_CANDIDATES = pool.NEW_UNITS.where(units.c.segment.in_(sa.bindparam("segments", expanding=True)))


def add_links(
    tx: Transaction, study: Study, participant: Participant, selected_screens: list[Screen], max_size: int
) -> list[Screen]:
    """Return `selected_screens` with linking ratings inserted, truncated to `max_size` translations.

    A linking rating precedes the screen of the later-added system, so that checks, which replace a task's
    last screens, preserve the fraction of linking ratings.
    """
    slots = [slot for screen in selected_screens for slot in screen]
    linked_segments = {slot.unit.segment for slot in slots if not slot.unit.needs_link}
    if not (segments := list({slot.unit.segment for slot in slots} - linked_segments)):
        return selected_screens
    candidate_units = list(
        tx.execute(_CANDIDATES, {"study": study.id, "participant": participant.id, "segments": segments})
    )
    if get_rating_spec(study).margin is not None:
        return _pair_with_baselines(selected_screens, candidate_units, max_size)
    task_unit_ids, candidates = {slot.unit.id for slot in slots}, defaultdict(list)
    for unit in pool.shuffler.sample(candidate_units, len(candidate_units)):
        if unit.id not in task_unit_ids:
            candidates[unit.segment].append(unit)
    kept_screens: list[Screen] = []
    slot_count, is_due = 0, False
    for screen in selected_screens:
        late_unit = screen[0].unit
        older_units = [unit for unit in candidates[late_unit.segment] if unit.id < late_unit.id]
        # A period is counted over all of a rater's tasks, so that tasks of one item get links too.
        is_due |= -(participant.answered + slot_count - 1) % LINK_PERIOD < len(screen)
        if older_units and is_due and slot_count < max_size:
            unit = min(older_units, key=lambda unit: (unit.needs_link, unit.taken))
            candidates[late_unit.segment].remove(unit)
            kept_screens.append([Slot(unit, {"link": True} if unit.taken > late_unit.taken else None)])
            slot_count, is_due = slot_count + 1, False
        if slot_count + len(screen) > max_size:
            break
        kept_screens.append(screen)
        slot_count += len(screen)
    return kept_screens


def _pair_with_baselines(
    selected_screens: list[Screen], candidates: Sequence[Unit], max_size: int
) -> list[Screen]:
    """Return `selected_screens`, each followed by the other output of its gated pair if the task lacks it.

    Every changed segment is then compared within one rater, as in a study's first stage.
    """
    slot_counts = Counter(slot.unit.segment for screen in selected_screens for slot in screen)
    kept_screens: list[Screen] = []
    for screen in selected_screens:
        unit, group = screen[0].unit, [screen]
        partners = [
            each
            for each in candidates
            if each.segment == unit.segment and each.id != unit.id and (each.wanted or each.id < unit.id)
        ]
        if partners and unit.needs_link and slot_counts[unit.segment] == 1 and max_size > 1:
            partner = max(partners, key=lambda each: (each.wanted, each.id))
            group.append([Slot(partner, {"link": True} if partner.taken > unit.taken else None)])
        if sum(map(len, kept_screens + group)) > max_size:
            break
        kept_screens += group
    return kept_screens
