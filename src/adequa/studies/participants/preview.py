"""Builds a sample task for the requester's preview, in a transaction that is rolled back."""

from dataclasses import replace

import sqlalchemy as sa

from adequa.studies.models import TaskView
from adequa.studies.participants import admission, tasks
from adequa.studies.store import Store, Transaction
from adequa.studies.store.schema import units
from adequa.studies.study import Study


class _Rollback(Exception):  # noqa: N818 (it is no error)
    """Raised to roll back the transaction and pass the task to the caller."""


def build_preview_task(store: Store, study: Study) -> TaskView | None:
    """Lease a task, roll back, and return the task, with the study's real screens and quality checks.

    A finished study also yields a task.
    """
    spec = study.spec.model_copy(update=dict.fromkeys(("max_total", "budget", "reward")))
    unlimited, size = replace(study, spec=spec, remaining=None), spec.task_size
    in_study = units.c.study_id == study.id
    first_segments = (
        sa.select(units.c.segment).where(in_study).order_by(units.c.id).limit(size).correlate(None)
    )

    def lease_and_roll_back(tx: Transaction) -> None:
        participant = admission.create_participant(tx, study, invited=False)
        if (task := tasks.lease_task(tx, unlimited, participant, size)) is None:
            tx.execute(
                sa.update(units).where(in_study, units.c.segment.in_(first_segments)).values(open=True)
            )
            task = tasks.lease_task(tx, unlimited, participant, size)
        raise _Rollback(task)

    task: TaskView | None = None
    try:
        store.write(lease_and_roll_back, study.id)
    except _Rollback as rollback:
        task = rollback.args[0]
    return task
