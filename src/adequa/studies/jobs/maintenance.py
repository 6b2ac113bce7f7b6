"""The server's background jobs: lease expiry, schedule updates, checkpoints, cleanup and Prolific sync."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import partial

import sqlalchemy as sa

from adequa.errors import NotFoundError
from adequa.services import prolific
from adequa.studies import lifecycle, recounts
from adequa.studies.deadlines import is_expired
from adequa.studies.jobs.durable import CLAIM_SECONDS, Handler, renew_periodically, run_next_job
from adequa.studies.jobs.offload import stop_workers
from adequa.studies.participants import tasks
from adequa.studies.queries import count_study_answers, format_version_key
from adequa.studies.recruiting.sync import sync_due_campaigns
from adequa.studies.scoring import study_jobs
from adequa.studies.store import Store
from adequa.studies.store.schema import studies
from adequa.studies.study import Study, list_studies, load_study

log = logging.getLogger("adequa")

JOB_HANDLERS: dict[str, Handler] = {study_jobs.JOB_KIND: study_jobs.run_scoring_job}

# So that one long job does not block all others.
_JOB_THREAD_COUNT = 2
_TICK_SECONDS = 0.5
# The delay between refreshes, as a multiple of the last one's duration, to leave the CPU to requests.
_BACKOFF_FACTOR = 4
_MAX_BACKOFF_SECONDS = 300
# How long shutdown waits for Prolific and durable jobs. An interrupted call is reconciled later.
_SHUTDOWN_TIMEOUT_SECONDS = 5


@contextmanager
def run_background_jobs(store: Store) -> Iterator[None]:
    stop_event = threading.Event()

    def repeat_job(name: str, job: Callable[[Store], object]) -> None:
        while not stop_event.wait(_TICK_SECONDS):
            try:
                job(store)
            except Exception:
                log.exception("The %s failed; trying again.", name)

    def start_job(name: str, job: Callable[[Store], object]) -> threading.Thread:
        thread = threading.Thread(target=repeat_job, args=(name, job), name=name, daemon=True)
        thread.start()
        return thread

    # One thread per job, so that a slow marketplace or a long refit does not block the other jobs.
    local_threads = [start_job("upkeep", refresh_due_studies), start_job("checkpoint", Store.run_checkpoint)]
    sync_thread = start_job("recruiting", _sync_prolific)
    start_job("sweep", lifecycle.delete_abandoned_studies)
    run_job = partial(run_next_job, handlers=JOB_HANDLERS, stopping=stop_event)
    job_threads = [start_job("job", run_job) for _ in range(_JOB_THREAD_COUNT)]
    try:
        yield
    finally:
        stop_event.set()
        stop_workers()
        for thread in local_threads:
            thread.join()
        deadline = time.monotonic() + _SHUTDOWN_TIMEOUT_SECONDS
        for thread in (sync_thread, *job_threads):
            thread.join(max(deadline - time.monotonic(), 0))


def _sync_prolific(store: Store) -> None:
    if prolific.is_configured():
        sync_due_campaigns(store)


def _build_due_condition() -> sa.ColumnElement[bool]:
    return is_expired(studies.c.next_refresh_at, time.time(), _MAX_BACKOFF_SECONDS)


def refresh_due_studies(store: Store) -> None:
    for study in list_studies(store, studies.c.status != "stopped", _build_due_condition()):
        try:
            refresh_study(store, study)
        except NotFoundError:
            continue  # deleted meanwhile
        except CancelledError:
            return  # the server is shutting down
        except Exception:
            log.exception("Upkeep of study %r failed; it will be tried again.", study.name)


def refresh_study(store: Store, study: Study, *, force: bool = False) -> None:
    """Expire the study's overdue leases, and update its schedule if it is stale.

    Unless `force`, skips the update if it is not due or another server has claimed it.
    """
    recounts.finish_recount(store, study)
    is_study = studies.c.id == study.id
    with store.read() as connection:
        overdue_lease = connection.execute(tasks.select_overdue_leases(study)).first()
        study = load_study(connection, study.id)
        version_key = format_version_key(study, count_study_answers(connection, study))
        is_fresh = connection.scalar(sa.select(studies.c.refreshed_mark).where(is_study)) == version_key
    if overdue_lease:
        store.write(lambda tx: tasks.expire_overdue_leases(tx, load_study(tx.connection, study.id)), study.id)
    if is_fresh:
        return
    start_time = time.time()
    is_outdated = studies.c.refreshed_mark.is_distinct_from(version_key)
    claim_conditions = () if force else (_build_due_condition(), is_outdated)
    if not _update_refresh_state(store, study, *claim_conditions, next_refresh_at=start_time + CLAIM_SECONDS):
        return

    def renew_claim() -> None:
        _update_refresh_state(store, study, next_refresh_at=time.time() + CLAIM_SECONDS)

    with renew_periodically(renew_claim, CLAIM_SECONDS / 3):
        study.kind.update_schedule(store, study)
    backoff_seconds = min(_BACKOFF_FACTOR * (time.time() - start_time), _MAX_BACKOFF_SECONDS)
    _update_refresh_state(
        store,
        study,
        ~recounts.IS_PENDING,
        refreshed_mark=version_key,
        next_refresh_at=time.time() + backoff_seconds,
    )


def _update_refresh_state(
    store: Store, study: Study, *where: sa.ColumnElement[bool], **values: object
) -> bool:
    statement = sa.update(studies).where(studies.c.id == study.id, *where).values(**values)
    return store.write(lambda tx: tx.execute(statement).rowcount == 1, study.id)
