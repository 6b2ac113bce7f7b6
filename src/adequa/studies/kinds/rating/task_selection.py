"""Task selection: the translations of a task, and their grouping into screens."""

from collections.abc import Sequence

import sqlalchemy as sa

from adequa.stats import allocation
from adequa.studies.kinds.rating import checks, linking, screens
from adequa.studies.kinds.rating.checks import Screen
from adequa.studies.kinds.rating.spec import RatingSpec, get_rating_spec
from adequa.studies.models import Participant, Unit
from adequa.studies.participants import pool
from adequa.studies.store import Transaction
from adequa.studies.store.schema import units
from adequa.studies.study import Slot, Study

_IN_SEGMENTS = units.c.segment.in_(sa.bindparam("segments", expanding=True))
_SIBLINGS = pool.OPEN_NEW_UNITS.where(_IN_SEGMENTS)
_SEGMENT_UNITS = sa.select(units).where(units.c.study_id == sa.bindparam("study"), _IN_SEGMENTS)


def select_units(tx: Transaction, study: Study, participant: Participant, size: int) -> Sequence[Unit | Slot]:
    """Return at most `size` units for `participant`'s next task, including links and checks."""
    spec = get_rating_spec(study)
    if spec.side_by_side > 1:
        task_screens = _build_side_by_side_screens(tx, study, participant, size)
    else:
        priority_units = _select_priority_units(tx, study, participant, size)
        if not (
            spec.checks.gold or spec.checks.copy_share or any(unit.needs_link for unit in priority_units)
        ):
            return priority_units
        task_screens = [[Slot(unit)] for unit in priority_units]
    if spec.allows_linking_ratings:
        task_screens = linking.add_links(tx, study, participant, task_screens, size)
    if gold_count := checks.draw_check_count(spec.checks.gold, len(task_screens)):
        gold_screens = _build_gold_screens(tx, study, participant, gold_count)
        segments = {screen[0].unit.segment for screen in gold_screens}
        task_screens = _limit_screens(
            gold_screens + [each for each in task_screens if each[0].unit.segment not in segments], size, spec
        )
    return [
        slot._replace(variant=(slot.variant or {}) | screens.build_screen_fields(spec, number, len(screen)))
        for number, screen in enumerate(checks.insert_check_screens(spec.checks, task_screens, size))
        for slot in pool.shuffler.sample(screen, len(screen))
    ]


def _select_priority_units(tx: Transaction, study: Study, participant: Participant, size: int) -> list[Unit]:
    design = get_rating_spec(study).design
    if design.aim != "items":
        return _select_whole_segments(tx, study, participant, size)
    if not design.adaptive:
        return pool.load_top_priority_units(tx, study, participant, size)
    shortlist = pool.load_top_priority_units(tx, study, participant, size * allocation.SHORTLIST_FACTOR)
    candidates = [allocation.Candidate(unit.priority, unit.variance) for unit in shortlist]
    return [
        shortlist[index] for index in allocation.select_candidates(candidates, participant.information, size)
    ]


def _select_whole_segments(tx: Transaction, study: Study, participant: Participant, size: int) -> list[Unit]:
    """Return the next segments of the sampling order, in which a segment's units are adjacent."""
    # One unit more than `size` shows whether the last segment continues within the same pass.
    shortlist = pool.load_top_priority_units(tx, study, participant, size + 1)
    if len(shortlist) > size and len({(unit.segment, unit.priority) for unit in shortlist[-2:]}) > 1:
        shortlist.pop()
    selected_indices = allocation.select_whole_segments([unit.segment for unit in shortlist], size)
    return [shortlist[index] for index in selected_indices]


def _load_top_segment_units(tx: Transaction, study: Study, participant: Participant, size: int) -> list[Unit]:
    """Return the highest-priority units, enough to cover `size` distinct segments."""
    unit_count = size
    while len(top_units := pool.load_top_priority_units(tx, study, participant, unit_count)) == unit_count:
        if len({unit.segment for unit in top_units}) >= size:
            break
        unit_count *= allocation.SHORTLIST_FACTOR
    return top_units


def _load_sibling_units(
    tx: Transaction, study: Study, participant: Participant, selected_units: list[Unit]
) -> list[Unit]:
    """Return the open units new to `participant` in the segments of `selected_units`.

    They are sorted by descending priority.
    """
    parameters = {
        "study": study.id,
        "participant": participant.id,
        "segments": list({u.segment for u in selected_units}),
    }
    return sorted(
        tx.execute(_SIBLINGS, parameters), key=lambda unit: (unit.priority, unit.shuffle), reverse=True
    )


def _build_side_by_side_screens(
    tx: Transaction, study: Study, participant: Participant, size: int
) -> list[Screen]:
    """Return one screen for each of the highest-priority segments."""
    spec = get_rating_spec(study)
    priority_units = _load_top_segment_units(tx, study, participant, size)
    segments: dict[str, Screen] = {unit.segment: [] for unit in priority_units}
    for unit in _load_sibling_units(tx, study, participant, priority_units):
        segments[unit.segment].append(Slot(unit))
    task_screens = []
    for slots in segments.values():
        # Six translations on screens of five become four and two, so that no screen has only one.
        is_uneven = spec.side_by_side > 2 and len(slots) == spec.side_by_side + 1
        task_screens.append(slots[: spec.side_by_side - is_uneven])
    _pad_screens(tx, study, task_screens, spec.min_task_size)
    return _limit_screens(
        [screen for screen in task_screens if len(screen) >= spec.min_task_size], size, spec
    )


def _pad_screens(tx: Transaction, study: Study, task_screens: list[Screen], min_size: int) -> None:
    """Pad screens to `min_size` with uncounted slots for other translations of their segment."""
    short_screens = {screen[0].unit.segment: screen for screen in task_screens if len(screen) < min_size}
    siblings = (
        list(tx.execute(_SEGMENT_UNITS, {"study": study.id, "segments": list(short_screens)}))
        if short_screens
        else []
    )
    for unit in pool.shuffler.sample(siblings, len(siblings)):
        screen = short_screens[unit.segment]
        if len(screen) < min_size and all(slot.unit.id != unit.id for slot in screen):
            screen.append(Slot(unit, counted=False))


def _build_gold_screens(tx: Transaction, study: Study, participant: Participant, count: int) -> list[Screen]:
    """Return up to `count` screens with a gold item that `participant` has not seen, open or not."""
    gold_units = checks.load_gold_units(tx, study, participant, count)
    gold_screens = list({unit.segment: [Slot(unit)] for unit in gold_units}.values())
    _pad_screens(tx, study, gold_screens, get_rating_spec(study).side_by_side)
    return gold_screens


def _limit_screens(task_screens: list[Screen], size: int, spec: RatingSpec) -> list[Screen]:
    """Return whole screens with at most `size` translations in total, or part of one if none fits."""
    kept_screens, remaining_size = [], size
    for screen in task_screens:
        if len(screen) <= remaining_size:
            kept_screens.append(screen)
            remaining_size -= len(screen)
    return kept_screens or [screen[:size] for screen in task_screens[:1] if size >= spec.min_task_size]
