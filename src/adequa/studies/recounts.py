"""Recounts all units of a study in short transactions, so that its participants are not blocked.

The recount's cursor is stored in `studies.refreshed_mark`, so the next refresh completes an interrupted one.
"""

import sqlalchemy as sa

from adequa.progress import report_progress
from adequa.studies.participants import pool
from adequa.studies.store import Store, Transaction
from adequa.studies.store.schema import studies, units
from adequa.studies.study import Study, increment_revision, load_study, update_study

# It is followed by the first segment that has yet to be recounted.
_CURSOR_PREFIX = "recount:"
IS_PENDING = sa.func.coalesce(studies.c.refreshed_mark, "").startswith(_CURSOR_PREFIX)


def start_recount(tx: Transaction, study: Study) -> None:
    """Recount the first batch of units, which is all of a small study. Call `finish_recount` after `tx`."""
    pool.reset_answer_limit(tx, study)
    _recount_batch(tx, study, "")


def finish_recount(store: Store, study: Study) -> None:
    """Recount the remaining batches of a pending recount. Concurrent callers share the work."""

    def load_cursor(connection: sa.Connection) -> str | None:
        query = sa.select(studies.c.refreshed_mark).where(studies.c.id == study.id, IS_PENDING)
        return mark.removeprefix(_CURSOR_PREFIX) if (mark := connection.scalar(query)) else None

    def recount_next_batch(tx: Transaction) -> None:
        if (cursor := load_cursor(tx.connection)) is not None:
            _recount_batch(tx, load_study(tx.connection, study.id), cursor)

    while True:
        with store.read() as connection:
            if load_cursor(connection) is None:
                return
        report_progress("Updating the items")
        with store.throttle_writes():
            store.write(recount_next_batch, study.id)


def _recount_batch(tx: Transaction, study: Study, first_segment: str) -> None:
    """Recount whole segments from `first_segment` on, and store the next cursor."""
    in_study = units.c.study_id == study.id
    later_segments = sa.select(units.c.segment).where(in_study, units.c.segment > first_segment)
    next_segment = tx.execute(
        later_segments.order_by(units.c.segment).offset(study.kind.recount_batch_size).limit(1)
    ).scalar()
    in_batch = in_study & (units.c.segment >= first_segment)
    if next_segment is None:
        pool.update_claimed_counts(tx, study, in_batch)
        update_study(tx, study.id, refreshed_mark=None, next_refresh_at=0)
        increment_revision(tx, study.id)
    else:
        pool.update_claimed_counts(tx, study, in_batch & (units.c.segment < next_segment))
        update_study(tx, study.id, refreshed_mark=_CURSOR_PREFIX + next_segment)
