"""A queue for short concurrent writes. The jobs that wait for one lock share one group commit."""

import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

from adequa.errors import StoreError
from adequa.studies.store.database import Store

T = TypeVar("T")
_Job = tuple[Callable[[], Any], Future[Any]]

# On PostgreSQL, the number of studies that can write at the same time.
_MAX_THREADS = 16
# Bounds latency, since the first job of a batch completes only with the last.
_MAX_BATCH_SIZE = 32
# For this long after concurrent jobs, checkpoints are left to the maintenance thread.
_BUSY_SECONDS = 1
_CHECKPOINT_TIMEOUT_SECONDS = 0.05
_CHECKPOINT_RETRY_SECONDS = 0.002


class WriteQueue:
    def __init__(self, store: Store) -> None:
        self._store, self._lock = store, threading.Lock()
        # By lock key. A key is present while a thread is scheduled to run its jobs.
        self._pending_jobs: dict[int, deque[_Job]] = {}
        self._was_checkpointed, self._busy_until = True, 0.0
        self._executor = ThreadPoolExecutor(1 if store.is_sqlite else _MAX_THREADS, "writes")

    def close(self) -> None:
        self._executor.shutdown()

    def submit(self, job: Callable[[], T], study_id: int = 0) -> Future[T]:
        """Return a future that completes once the writes of `job` are durable.

        `job` must be fast. It may be rolled back and rerun, so it must have no effect outside the database.
        """
        key = 0 if self._store.is_sqlite else study_id
        future: Future[T] = Future()
        with self._lock:
            if key not in self._pending_jobs:
                self._executor.submit(self._drain_queue, key)
            self._pending_jobs.setdefault(key, deque()).append((job, future))
        return future

    def _drain_queue(self, key: int) -> None:
        while batch := self._dequeue_jobs(key):
            self._run_group_commit([job for job in batch if job[1].set_running_or_notify_cancel()], key)
            # Resubmit so that a busy study cannot starve others. After shutdown, drain in this thread.
            with suppress(RuntimeError):
                self._executor.submit(self._drain_queue, key)
                return

    def _dequeue_jobs(self, key: int) -> list[_Job]:
        with self._lock:
            if not (pending := self._pending_jobs[key]):
                del self._pending_jobs[key]
            return [pending.popleft() for _ in range(min(len(pending), _MAX_BATCH_SIZE))]

    def _run_group_commit(self, jobs: list[_Job], key: int) -> None:
        """Run `jobs` in one transaction, and complete their futures.

        A job that fails before its first write, as an invalid request does, leaves the others unaffected.
        Any other failure rolls the transaction back, and splits the group at that job. That is rare, and so
        cheaper than a savepoint for each job.
        """
        if not jobs:
            return
        outcomes: list[tuple[object, Exception | None]] = []
        failed_index: int | None = None

        def run_jobs() -> None:
            nonlocal failed_index
            for index, (job, _) in enumerate(jobs):
                failed_index = index
                outcomes.append(self._store.try_joined_call(job))
            failed_index = None

        try:
            self._store.write_jointly(run_jobs, key)
        except BaseException as error:  # a Polars panic does not derive from Exception
            # A later job's error may stem from the rolled-back writes of an earlier one, so it is not final.
            if not failed_index:
                for _, future in jobs if failed_index is None else jobs[:1]:
                    future.set_exception(error)
        else:
            self._checkpoint_if_idle(len(jobs))
            for (_, future), (result, job_error) in zip(jobs, outcomes, strict=True):
                if job_error is None:
                    future.set_result(result)
                else:
                    future.set_exception(job_error)
        if failed_index is not None:
            self._run_group_commit(jobs[:failed_index], key)
            self._run_group_commit(jobs[max(failed_index, 1) :], key)

    def _checkpoint_if_idle(self, job_count: int) -> None:
        """Checkpoint when no job waits, so that an idle server's SQLite file holds every answer.

        A reader of an older snapshot blocks this. A long one is waited for once, not after every commit.
        """
        if job_count > 1:
            self._busy_until = time.monotonic() + _BUSY_SECONDS
        if time.monotonic() < self._busy_until:
            return
        deadline = time.monotonic() + _CHECKPOINT_TIMEOUT_SECONDS * self._was_checkpointed
        # The commit is durable in the write-ahead log even if the checkpoint fails.
        with suppress(StoreError):
            while not self._pending_jobs.get(0):
                self._was_checkpointed = self._store.run_checkpoint()
                if self._was_checkpointed or time.monotonic() >= deadline:
                    return
                time.sleep(_CHECKPOINT_RETRY_SECONDS)
