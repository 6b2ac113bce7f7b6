"""Durable jobs: long work that is stored in the database, claimed by one process, and resumed after a kill.

A handler must be safe to run again from its start.
"""

import json
import logging
import secrets
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, Literal

import sqlalchemy as sa

from adequa.errors import AdequaError, StoreError
from adequa.progress import report_progress_to
from adequa.studies.deadlines import is_expired
from adequa.studies.jobs.tables import jobs
from adequa.studies.store import Store, Transaction

log = logging.getLogger("adequa")

# A queued job is running while it has a claim. A waiting one needs the requester's confirmation.
JobState = Literal["queued", "waiting", "done", "failed", "cancelled"]

# If the process that holds a claim dies, others take over after this time.
CLAIM_SECONDS = 10


@dataclass(frozen=True)
class Job:
    id: int
    study_id: int
    kind: str
    name: str
    state: JobState
    parameters: Mapping[str, Any]
    message: str
    progress: float | None
    claim: str | None
    # Set once the job is cancelled, queued again or claimed by another process, or its process is stopping.
    interrupted: threading.Event = field(default_factory=threading.Event, compare=False)


@dataclass(frozen=True)
class Outcome:
    state: JobState
    message: str
    parameters: Mapping[str, Any] = field(default_factory=dict)


Handler = Callable[[Store, Job], Outcome]

_COLUMNS = jobs.c["id", "study_id", "kind", "name", "state", "parameters", "message", "progress", "claim"]
# Evaluated at execution, since the wait for the study's lock can exceed CLAIM_SECONDS.
_CLAIM_DEADLINE = sa.bindparam("deadline", type_=sa.Double, callable_=lambda: time.time() + CLAIM_SECONDS)


def enqueue_job(
    tx: Transaction, study_id: int, kind: str, name: str, parameters: Mapping[str, Any] = {}
) -> None:
    """Queue the study's job of this `kind` and `name`. A run in progress is interrupted first."""
    values = {"state": "queued", "parameters": json.dumps(parameters), "message": "", "progress": None}
    is_job = sa.and_(jobs.c.study_id == study_id, jobs.c.kind == kind, jobs.c.name == name)
    # `claimed_until` stays, so that an interrupted run can end before the next one begins.
    if not tx.execute(sa.update(jobs).where(is_job).values(claim=None, **values)).rowcount:
        tx.execute(sa.insert(jobs).values(study_id=study_id, kind=kind, name=name, **values))


def cancel_job(tx: Transaction, job: Job) -> None:
    tx.execute(sa.update(jobs).where(jobs.c.id == job.id).values(state="cancelled", message="", claim=None))


def load_jobs(connection: sa.Connection, kind: str, study_id: int | None = None) -> list[Job]:
    """Return the jobs of `kind`, oldest first: those of one study, or of all if `study_id` is None."""
    query = sa.select(*_COLUMNS).where(jobs.c.kind == kind).order_by(jobs.c.id)
    return list(
        map(
            _convert_row_to_job,
            connection.execute(query if study_id is None else query.where(jobs.c.study_id == study_id)),
        )
    )


def run_next_job(
    store: Store, handlers: Mapping[str, Handler], stopping: threading.Event, job_id: int | None = None
) -> bool:
    """Claim and run one queued job, or only the job `job_id`. Return whether there was one to claim.

    Once `stopping` is set, the job is interrupted and stays queued.
    """
    if (job := _claim_job(store, job_id)) is None:
        return False
    progress: float | None = None

    def record_progress(_: str, fraction_done: float | None) -> None:
        nonlocal progress
        progress = fraction_done
        if stopping.is_set():
            job.interrupted.set()

    def renew_claim() -> None:
        if not _update_claimed_job(store, job, claimed_until=_CLAIM_DEADLINE, progress=progress):
            job.interrupted.set()

    values: dict[str, object] = {}
    try:
        with renew_periodically(renew_claim, 1), report_progress_to(record_progress):
            outcome = _run_handler(handlers[job.kind], store, job)
        if not job.interrupted.is_set():
            values = {
                "state": outcome.state,
                "message": outcome.message,
                "parameters": json.dumps(outcome.parameters),
            }
    finally:
        if not _update_claimed_job(store, job, claim=None, claimed_until=0, **values):
            release = (
                sa.update(jobs).where(jobs.c.id == job.id, jobs.c.claim.is_(None)).values(claimed_until=0)
            )
            store.write(lambda tx: tx.execute(release).close(), job.study_id)
    return True


def store_parameters(store: Store, job: Job, parameters: Mapping[str, Any]) -> bool:
    """Store the `parameters` with which `job` resumes after a kill. Return whether its claim still holds."""
    if not (is_claimed := _update_claimed_job(store, job, parameters=json.dumps(parameters))):
        job.interrupted.set()
    return is_claimed


@contextmanager
def renew_periodically(renew: Callable[[], object], interval_seconds: float) -> Iterator[None]:
    """Call `renew` in a thread until the block ends. A database error is left to the next call."""
    done = threading.Event()

    def renew_until_done() -> None:
        while not done.wait(interval_seconds):
            with suppress(StoreError):
                renew()

    (thread := threading.Thread(target=renew_until_done, name="claim", daemon=True)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def _run_handler(handler: Handler, store: Store, job: Job) -> Outcome:
    try:
        return handler(store, job)
    except StoreError:
        raise  # The job stays queued until the database is back.
    except AdequaError as error:
        return Outcome("failed", str(error))
    except Exception:
        log.exception("The %s job %r failed.", job.kind, job.name)
        return Outcome("failed", "It failed unexpectedly. The log says why.")


def _claim_job(store: Store, job_id: int | None) -> Job | None:
    is_free = (jobs.c.state == "queued") & is_expired(jobs.c.claimed_until, time.time(), CLAIM_SECONDS)
    query = sa.select(jobs.c.id, jobs.c.study_id).where(
        is_free, sa.true() if job_id is None else jobs.c.id == job_id
    )
    with store.read() as connection:
        candidate = connection.execute(query.order_by(jobs.c.id).limit(1)).first()
    if candidate is None:
        return None
    update = sa.update(jobs).where(jobs.c.id == candidate.id, is_free).returning(*_COLUMNS)
    update = update.values(claim=secrets.token_hex(12), claimed_until=_CLAIM_DEADLINE)
    row = store.write(lambda tx: tx.execute(update).first(), candidate.study_id)
    return _convert_row_to_job(row) if row else None


def _update_claimed_job(store: Store, job: Job, **values: object) -> bool:
    """Update `job` if this process still holds its claim, and return whether it does."""
    update = sa.update(jobs).where(jobs.c.id == job.id, jobs.c.claim == job.claim).values(**values)
    return store.write(lambda tx: tx.execute(update).rowcount == 1, job.study_id)


def _convert_row_to_job(row: sa.Row[*tuple[Any, ...]]) -> Job:
    return Job(**dict(row._mapping) | {"parameters": json.loads(row.parameters)})
