"""Stores the planned sample size (horizon) of a rating study. Each version of the plan is one stage."""

import math
from dataclasses import asdict, fields
from typing import Protocol

import sqlalchemy as sa

from adequa.stats.ratings import Stage
from adequa.studies.kinds.rating.spec import RatingSpec, get_rating_spec
from adequa.studies.kinds.rating.tables import stages
from adequa.studies.queries import count_study_answers
from adequa.studies.store import Transaction
from adequa.studies.store.schema import units
from adequa.studies.study import Study

# Without a limit, a comparison rates a small test set again until each system has about this many ratings,
_TARGET_RATINGS_PER_SYSTEM = 500
# but further ratings of one translation add little beyond this number.
_MAX_DEFAULT_RATINGS_PER_ITEM = 5
# Below this fraction of the planned answer count, the data are uninformative and the plan may be replaced.
_REPLANNING_SHARE = 0.05


class StageRecord(Protocol):
    """A row of `stages`."""

    id: int
    study_id: int
    start: int
    item_count: int
    segment_count: int
    depth: int | None
    budget: int | None
    look_count: int


def compute_budget(spec: RatingSpec) -> int | None:
    """Return the maximum answer count under `spec.max_total` and `spec.budget`, or None if neither is set."""
    limits = [spec.max_total]
    if spec.budget and spec.reward:
        limits.append(int(spec.budget / (spec.reward * (1 + spec.fee_rate)) * spec.task_size + 1e-9))
    return min(filter(None, limits), default=None)


def compute_max_ratings_per_item(spec: RatingSpec, segment_count: int) -> int | None:
    """Return the maximum planned ratings per translation, or None if the sample size is not planned."""
    if spec.ratings_per_item or spec.aim == "items":
        return spec.ratings_per_item
    if budget := compute_budget(spec):
        # The whole budget may go to the last two systems.
        return min(math.ceil(budget / (2 * segment_count)), spec.design.max_ratings)
    if spec.max_ratings:
        return spec.max_ratings
    return min(math.ceil(_TARGET_RATINGS_PER_SYSTEM / segment_count), _MAX_DEFAULT_RATINGS_PER_ITEM)


def load_stages(connection: sa.Connection, study: Study) -> tuple[Stage, ...]:
    """Return the study's stages, oldest first."""
    return tuple(map(_convert_row_to_stage, _load_stage_rows(connection, study)))


def load_planned_answer_count(connection: sa.Connection, study: Study) -> int | None:
    """Return the total answer count that the latest stage plans, or None if it plans no sample size."""
    rows = _load_stage_rows(connection, study)
    if not rows or not rows[-1].depth:
        return None
    count = get_rating_spec(study).estimate_answer_count(rows[-1].depth * study.size)
    return int(min(count, rows[-1].budget or count))


def plan_added_items(
    connection: sa.Connection, study: Study, before: tuple[int, int], after: tuple[int, int]
) -> tuple[int | None, bool]:
    """Return what `record_added_items` would return now, without writing."""
    previous_stages = load_stages(connection, study)
    if before[0] and not previous_stages:
        previous_stages = (_build_format_1_stage(before[0]),)
    stage, is_replanned = _plan_stage(connection, study, previous_stages, *after)
    return stage.depth, not is_replanned


def record_added_items(
    tx: Transaction, study: Study, before: tuple[int, int], after: tuple[int, int]
) -> tuple[int | None, bool]:
    """Record the stage that begins when the (item, segment) counts grow from `before` to `after`.

    Returns that stage's depth, and whether it follows an earlier one.
    """
    if before[0] and not _load_stage_rows(tx.connection, study):
        _insert_stage(tx, study, _build_format_1_stage(before[0]), before[1])
    stage, is_replanned = _record_stage(tx, study, *after)
    return stage.depth, not is_replanned


def record_limits(tx: Transaction, study: Study) -> None:
    """Record a new stage if the study's limits have changed its horizon."""
    if rows := _load_stage_rows(tx.connection, study):
        _record_stage(tx, study, rows[-1].item_count, rows[-1].segment_count)


def _build_format_1_stage(item_count: int) -> Stage:
    """Return the first stage of a study of format 1, which began without a horizon and stored none."""
    return Stage(0, item_count, None, None, 1)


def _plan_stage(
    connection: sa.Connection,
    study: Study,
    previous_stages: tuple[Stage, ...],
    item_count: int,
    segment_count: int,
) -> tuple[Stage, bool]:
    """Return the next stage, and whether it replaces `previous_stages`."""
    spec = get_rating_spec(study)
    start, depth, budget = (
        count_study_answers(connection, study),
        compute_max_ratings_per_item(spec, segment_count),
        compute_budget(spec),
    )
    planned_count = min(budget or math.inf, spec.estimate_answer_count((depth or 0) * item_count))
    look_count = max(math.ceil(planned_count / min(spec.task_size, spec.max_per_person or spec.task_size)), 1)
    initial_count = (
        min(
            previous_stages[0].budget or math.inf,
            (previous_stages[0].depth or 0) * previous_stages[0].item_count,
        )
        if previous_stages
        else 0
    )
    is_replanned = start <= _REPLANNING_SHARE * min(planned_count, initial_count) and (
        len(previous_stages) < 2 or not start
    )
    if spec.pass_threshold is not None and start and previous_stages:
        # A verdict may rest on a small sample, which does not represent the added items.
        is_replanned = is_replanned and item_count == previous_stages[-1].item_count
    if is_replanned:
        start = 0
    elif previous_stages[0].depth is None:
        depth = None
    elif depth and spec.design.adaptive and item_count == previous_stages[-1].item_count:
        # Only `max_ratings` lowers the depth: removing a budget must not end the study.
        depth = max(depth, min(previous_stages[-1].depth or 0, spec.design.max_ratings))
    return Stage(start, item_count, depth, budget, look_count), is_replanned


def _record_stage(tx: Transaction, study: Study, item_count: int, segment_count: int) -> tuple[Stage, bool]:
    previous_stages = load_stages(tx.connection, study)
    stage, is_replanned = _plan_stage(tx.connection, study, previous_stages, item_count, segment_count)
    if is_replanned:
        tx.execute(sa.delete(stages).where(stages.c.study_id == study.id))
        if len(previous_stages) > 1:
            tx.execute(sa.update(units).where(units.c.study_id == study.id).values(needs_link=False))
    if is_replanned or (item_count, stage.depth, stage.budget) != (
        previous_stages[-1].item_count,
        previous_stages[-1].depth,
        previous_stages[-1].budget,
    ):
        if not is_replanned and len(previous_stages) > 1 and previous_stages[-1].start == stage.start:
            # The latest stage has no answers, so its replacement is not a further extension.
            tx.execute(sa.delete(stages).where(stages.c.id == _load_stage_rows(tx.connection, study)[-1].id))
        _insert_stage(tx, study, stage, segment_count)
    return stage, is_replanned


def _insert_stage(tx: Transaction, study: Study, stage: Stage, segment_count: int) -> None:
    tx.execute(sa.insert(stages).values(study_id=study.id, segment_count=segment_count, **asdict(stage)))


def _load_stage_rows(connection: sa.Connection, study: Study) -> list[StageRecord]:
    return list(
        connection.execute(sa.select(stages).where(stages.c.study_id == study.id).order_by(stages.c.id))
    )


def _convert_row_to_stage(row: StageRecord) -> Stage:
    return Stage(*(getattr(row, field.name) for field in fields(Stage)))
