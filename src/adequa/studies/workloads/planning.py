"""Turns the annotators' quotas and limits into reservations of units.

A reservation is kept once its block is started, or if it is fixed. All others are planned again after every
change, so the result does not depend on the order in which annotators were invited.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from adequa.stats.workload_plan import Annotator, Block, Scope, UnitDemand, plan_workloads
from adequa.studies.kinds.rating.document_limits import IS_OUTSTANDING
from adequa.studies.kinds.rating.spec import MAX_DOCUMENT_SEGMENTS, RatingSpec, get_rating_spec
from adequa.studies.kinds.rating.tables import items
from adequa.studies.participants import pool
from adequa.studies.store import CompiledStatement, Transaction
from adequa.studies.store.schema import assignments, participants, reservations, tasks, units, workloads
from adequa.studies.study import Study, load_study

_later_items = items.alias("later_items")
# In whole documents a unit costs one rating for each of its systems, and still one once they are withdrawn.
# An output that a replacement left unchanged has a withdrawn item and a later one, and costs one rating.
_IS_COUNTED_ITEM = ~items.c.withdrawn | ~sa.exists().where(
    _later_items.c.unit_id == items.c.unit_id, _later_items.c.id > items.c.id
).correlate(items)
_INSERT_RESERVATION = CompiledStatement(sa.insert(reservations).inline())
_DELETE_RESERVATION = CompiledStatement(
    sa.delete(reservations).where(
        reservations.c.participant_id == sa.bindparam("participant"),
        reservations.c.unit_id == sa.bindparam("unit"),
    )
)


@dataclass(frozen=True)
class Workload:
    quota: int | None
    scope: Scope
    # False for an excluded or erased annotator, who gets no further work.
    is_active: bool
    assigned_count: int
    done_count: int


def load_workloads(connection: sa.Connection, study: Study) -> dict[int, Workload]:
    """Return the workloads of `study` by participant id, in order of invitation."""
    done_count = _select_reserved_count(study).where(reservations.c.is_done)
    query = sa.select(
        workloads,
        *participants.c["excluded", "step", "workload_size"],
        done_count.scalar_subquery().label("done_count"),
    ).join_from(workloads, participants)
    return {
        row.participant_id: Workload(
            row.quota,
            Scope(frozenset(row.documents), frozenset(row.domains)),
            not row.excluded and row.step != "erased",
            row.workload_size,
            row.done_count,
        )
        for row in connection.execute(
            query.where(participants.c.study_id == study.id).order_by(participants.c.number)
        )
    }


def get_coverage_warnings(connection: sa.Connection, study: Study) -> list[str]:
    """Return a warning if `study` has workloads, and they leave a segment rated for only some systems."""
    if not connection.execute(_select_annotator_ids(study).limit(1)).first():
        return []
    query = sa.select(sa.func.count()).where(units.c.study_id == study.id, units.c.open, IS_OUTSTANDING)
    if not (count := connection.scalar(query, {"study": study.id})):
        return []
    return [
        f"No workload covers {count:,} translation{'s' * (count != 1)} of segments that are rated for other "
        "systems. Raise a quota or invite another annotator."
    ]


def save_workload(tx: Transaction, participant_id: int, quota: int | None, scope: Scope) -> None:
    """Create or replace a workload. It takes effect with the next `replan_workloads`."""
    tx.execute(sa.delete(workloads).where(workloads.c.participant_id == participant_id))
    limits = {"quota": quota, "documents": sorted(scope.documents), "domains": sorted(scope.domains)}
    tx.execute(sa.insert(workloads).values(participant_id=participant_id, **limits))
    size = sa.func.coalesce(participants.c.workload_size, 0)
    tx.execute(sa.update(participants).where(participants.c.id == participant_id).values(workload_size=size))


def append_reservations(
    tx: Transaction, participant_id: int, blocks: Iterable[Sequence[int]], *, is_fixed: bool = False
) -> None:
    """Reserve the unit ids in `blocks` after the participant's other work. A block has one position."""
    last_position = tx.execute(
        sa.select(sa.func.max(reservations.c.position)).where(reservations.c.participant_id == participant_id)
    ).scalar()
    rows = [
        {
            "participant_id": participant_id,
            "unit_id": unit_id,
            "position": position,
            "is_fixed": is_fixed,
            "is_done": False,
        }
        for position, unit_ids in enumerate(blocks, (last_position or 0) + 1)
        for unit_id in unit_ids
    ]
    tx.run_compiled(_INSERT_RESERVATION, *rows)


def replan_workloads(tx: Transaction, study: Study) -> None:
    """Plan the unstarted work of all annotators again, and recount the units."""
    if not tx.execute(_select_annotator_ids(study).limit(1)).first():
        return
    study = load_study(tx.connection, study.id)
    spec, unit_rows = get_rating_spec(study), load_units(tx, study)
    needed_units = [u for u in unit_rows if not u.retired and study.kind.compute_priority(study, u, 0)[0]]
    reserve_assigned_units(tx, study)
    _release_reservations(tx, study, {unit.id for unit in unit_rows} - {unit.id for unit in needed_units})
    _update_workload_sizes(tx, study)
    annotators = {
        participant_id: Annotator(workload.quota, workload.scope, load=workload.assigned_count)
        for participant_id, workload in load_workloads(tx.connection, study).items()
        if workload.is_active
    }
    taken = Counter(tx.execute(_select_pooled_claims(study)).scalars())
    kept = sa.select(*reservations.c["participant_id", "unit_id"]).join(participants)
    for row in tx.execute(kept.where(participants.c.study_id == study.id, ~participants.c.excluded)):
        taken[row.unit_id] += 1
        if annotator := annotators.get(row.participant_id):
            annotator.unit_ids.add(row.unit_id)
    blocks = [
        Block(
            [UnitDemand(u.id, taken[u.id], u.quota or spec.design.max_ratings, u.cost) for u in group],
            group[0].document,
            group[0].domain,
        )
        for group in group_into_blocks(study, needed_units)
    ]
    plans = plan_workloads(
        blocks, list(annotators.values()), base_ratings=spec.ratings_per_item or 1, overlap=spec.overlap
    )
    for participant_id, plan in zip(annotators, plans, strict=True):
        append_reservations(tx, participant_id, plan)
    _update_workload_sizes(tx, study)
    pool.recount_units(tx, study)


def _update_workload_sizes(tx: Transaction, study: Study) -> None:
    tx.execute(
        sa.update(participants)
        .where(participants.c.id.in_(_select_annotator_ids(study)))
        .values(workload_size=_select_reserved_count(study).scalar_subquery())
    )


def load_units(tx: Transaction, study: Study) -> Sequence[Any]:
    """Return the study's units in sample order, with `document`, `domain`, `place` and `cost`.

    The cost counts against a quota. In whole documents it is the number of systems that share the unit.
    """
    columns = [column for column in units.c if column.name != "content"]
    labels = [sa.func.min(items.c[name]).label(name) for name in ("document", "domain", "place")]
    cost = sa.func.count().filter(_IS_COUNTED_ITEM) if _has_whole_documents(study) else sa.literal(1)
    query = (
        sa.select(*columns, *labels, cost.label("cost"))
        .join_from(units, items)
        .where(items.c.study_id == study.id)
    )
    return tx.execute(query.group_by(units.c.id).order_by(units.c.sample_position, units.c.id)).all()


def group_into_blocks(study: Study, unit_rows: Iterable[Any]) -> list[list[Any]]:
    """Group rows of `load_units` by document if the study samples whole documents, and else by segment."""
    by_document = _has_whole_documents(study)
    blocks: dict[object, list[Any]] = defaultdict(list)
    for unit in unit_rows:
        in_document = by_document and unit.document is not None
        key = (unit.document, unit.place // MAX_DOCUMENT_SEGMENTS) if in_document else unit.segment
        blocks[key].append(unit)
    return list(blocks.values())


def reserve_assigned_units(tx: Transaction, study: Study) -> None:
    """Add reservations for the annotators' earlier work from the pool, and for their late answers."""
    is_reserved = sa.exists().where(
        reservations.c.participant_id == assignments.c.participant_id,
        reservations.c.unit_id == assignments.c.unit_id,
    )
    values = (sa.literal(0), tasks.c.state == "submitted", sa.false())
    missing = _select_active_assignments(assignments.c.participant_id, assignments.c.unit_id, *values).where(
        assignments.c.participant_id.in_(_select_annotator_ids(study)), ~is_reserved
    )
    tx.execute(sa.insert(reservations).from_select(list(reservations.c), missing))


def _release_reservations(tx: Transaction, study: Study, unneeded_unit_ids: set[int]) -> None:
    """Delete the reservations of unstarted blocks, and the pending ones that nobody should rate."""
    is_assigned = sa.exists().where(
        assignments.c.participant_id == reservations.c.participant_id,
        assignments.c.unit_id == reservations.c.unit_id,
    )
    query = sa.select(reservations, participants.c.step, is_assigned.label("is_assigned")).join(participants)
    rows = tx.execute(query.where(participants.c.study_id == study.id)).all()
    kept_blocks = {(row.participant_id, row.position) for row in rows if row.is_fixed or row.is_assigned}
    released = [
        (row.participant_id, row.unit_id)
        for row in rows
        if not row.is_done
        and (
            (row.participant_id, row.position) not in kept_blocks
            or row.step == "erased"
            or (row.unit_id in unneeded_unit_ids and not row.is_assigned)
        )
    ]
    delete_reservations(tx, released)


def delete_reservations(tx: Transaction, keys: Iterable[tuple[int, int]]) -> None:
    """Delete the reservations with the (participant id, unit id) pairs in `keys`."""
    tx.run_compiled(
        _DELETE_RESERVATION,
        *({"participant": participant_id, "unit": unit_id} for participant_id, unit_id in keys),
    )


def _has_whole_documents(study: Study) -> bool:
    return isinstance(study.spec, RatingSpec) and study.spec.design.samples_documents


def _select_reserved_count(study: Study) -> sa.Select[int]:
    """Return a query, correlated with `participants`, for the total cost of the reserved units."""
    query = sa.select(sa.func.count()).select_from(reservations)
    if _has_whole_documents(study):
        query = query.join(items, items.c.unit_id == reservations.c.unit_id).where(_IS_COUNTED_ITEM)
    return query.where(reservations.c.participant_id == participants.c.id)


def _select_annotator_ids(study: Study) -> sa.Select[int]:
    annotators = participants.alias()
    return sa.select(annotators.c.id).where(
        annotators.c.study_id == study.id, annotators.c.workload_size.is_not(None)
    )


def _select_active_assignments(*columns: Any) -> Any:
    return (
        sa.select(*columns)
        .select_from(assignments.join(tasks))
        .where(assignments.c.counted, tasks.c.state != "expired", ~assignments.c.withdrawn)
    )


def _select_pooled_claims(study: Study) -> Any:
    """Return a query for the unit id of each answer and lease of the real raters without a workload."""
    return (
        _select_active_assignments(assignments.c.unit_id)
        .join(participants, participants.c.id == assignments.c.participant_id)
        .where(participants.c.study_id == study.id, participants.c.workload_size.is_(None))
        .where(~participants.c.excluded, ~participants.c.simulated)
    )
