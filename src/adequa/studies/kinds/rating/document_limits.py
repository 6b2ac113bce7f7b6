"""The budget and `max_total` in an `in_order` study.

A document is begun only if the limits cover it for every system, after the first ratings that the documents
already begun still need. So a limit leaves no document rated for only some of the systems.
"""

import math
from collections.abc import Sequence

import sqlalchemy as sa

from adequa.studies.kinds.rating import horizon
from adequa.studies.kinds.rating.spec import get_rating_spec
from adequa.studies.models import Unit
from adequa.studies.participants import pool
from adequa.studies.store.schema import assignments, tasks, units
from adequa.studies.study import Study

_claimed = units.alias("claimed")
# An unrated unit of a segment that is rated or leased for another system.
IS_OUTSTANDING = sa.and_(
    units.c.taken == 0,
    units.c.segment.in_(
        sa.select(_claimed.c.segment).where(
            _claimed.c.study_id == sa.bindparam("study"), _claimed.c.taken > 0
        )
    ),
)
_OUTSTANDING_IDS = sa.select(units.c.id).where(
    units.c.study_id == sa.bindparam("study"), units.c.open == sa.true(), IS_OUTSTANDING
)
_ASSIGNED_UNITS = (
    sa.select(assignments.c.unit_id)
    .select_from(assignments.join(tasks).join(_claimed, _claimed.c.id == assignments.c.unit_id))
    .where(tasks.c.study_id == sa.bindparam("study"), tasks.c.state != "expired", assignments.c.counted)
)


def _load_outstanding_ids(connection: sa.Connection, study: Study) -> set[int]:
    """Return the ids of the unrated units of begun documents, in the pool or in a workload."""
    parameters = {"study": study.id}
    unit_ids = set(connection.scalars(_OUTSTANDING_IDS, parameters))
    # `taken` includes reservations, so only the assignments tell whether a reserved document is begun.
    if connection.execute((pending := pool.select_pending_units(study)).limit(1)).first():
        query = sa.select(units.c.id).where(
            units.c.id.in_(pending),
            units.c.id.not_in(_ASSIGNED_UNITS),
            units.c.segment.in_(_ASSIGNED_UNITS.with_only_columns(_claimed.c.segment)),
        )
        unit_ids.update(connection.scalars(query, parameters))
    return unit_ids


class Limits:
    """The answers that a study can still lease. `total` and `remaining` are infinite without a limit."""

    def __init__(self, connection: sa.Connection, study: Study) -> None:
        self.spec = get_rating_spec(study)
        budget = horizon.compute_budget(self.spec)
        self.total: float = math.inf if budget is None else budget
        self.remaining = self.total
        self.outstanding_ids: set[int] = set()
        if budget is not None:
            self.remaining -= pool.count_claimed_answers(connection, study)
            self.outstanding_ids = _load_outstanding_ids(connection, study)

    def can_lease(self, task_units: Sequence[Unit], document_units: Sequence[Unit] = ()) -> bool:
        """Return whether a task of `task_units` fits, and leaves enough for the other `document_units`."""
        if any(unit.id in self.outstanding_ids for unit in task_units):
            return len(task_units) <= self.remaining
        other_ids = self.outstanding_ids.union(unit.id for unit in document_units)
        other_ids -= {unit.id for unit in task_units}
        return len(task_units) + len(other_ids) <= self.remaining
