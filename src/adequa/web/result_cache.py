"""A cache of results that are computed in background threads and kept until their study changes."""

import asyncio
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from fastapi import Request
from starlette.concurrency import run_in_threadpool

from adequa.studies.jobs.offload import is_small_study, run_offloaded_if_large
from adequa.studies.queries import load_version_key
from adequa.studies.store import Store
from adequa.studies.study import Study

T = TypeVar("T")

MAX_CACHED_RESULTS = 16
# A result's size is roughly proportional to its study's unit count, so this bounds memory use.
MAX_CACHED_UNITS = 1_000_000
# Recently requested results are not evicted, or two large studies would evict each other indefinitely.
_EVICTION_GRACE_SECONDS = 15
# A slower job gets a cooldown as long as its duration, so that recomputation does not starve raters' writes.
_SLOW_JOB_SECONDS = 1.0


@dataclass
class Job:
    """One background computation for one version of a study."""

    study: Study
    version_key: str
    future: Future[Any]
    # Served until this job finishes.
    previous_result: Any = None
    cooldown_until: float = 0.0
    requested_at: float = 0.0
    created_at: float = field(default_factory=time.monotonic)

    @property
    def result(self) -> Any:
        previous_result = self.previous_result  # read first: the worker clears it on completion
        return self.future.result() if self.future.done() and not self.future.exception() else previous_result


class ResultCache:
    """Background jobs and their results, keyed by study id, purpose and access to personal data."""

    def __init__(self, store: Store) -> None:
        self._store = store
        # Single-threaded, and separate for small and large studies and for pages and downloads.
        self._executors: dict[object, ThreadPoolExecutor] = defaultdict(
            lambda: ThreadPoolExecutor(1, "result-cache")
        )
        self._lock = threading.Lock()
        self._jobs: dict[tuple[int, str, bool], Job] = {}

    def close(self) -> None:
        for executor in self._executors.values():
            executor.shutdown(wait=False, cancel_futures=True)

    def get_or_start_job(
        self,
        study: Study,
        purpose: str,
        version_key: str,
        compute: Callable[[], object],
        *,
        allow_cooldown: bool = True,
    ) -> Job:
        """Return the job for `version_key`, starting one if needed.

        A job for an older version is returned while it is running or, with `allow_cooldown`, cooling down.
        """
        key = (study.id, purpose, study.is_owner)
        with self._lock:
            job = self._jobs.pop(key, None)
            if job is None or job.study.simulated != study.simulated:
                job = self._start_job(study, version_key, compute, None)
            elif job.future.done():
                has_new_revision = job.study.revision < study.revision
                is_stale = job.version_key != version_key or job.future.exception()
                is_cooling_down = allow_cooldown and time.monotonic() < job.cooldown_until
                if has_new_revision or (is_stale and not is_cooling_down):
                    job = self._start_job(study, version_key, compute, job.result)
            self._jobs[key] = job
            job.requested_at = time.monotonic()
            self._evict_old_jobs()
            return job

    async def fetch_result(
        self, study: Study, purpose: str, compute: Callable[[Store, Study], T], *, allow_stale: bool = False
    ) -> T:
        """Return a result of `compute` that reflects every change committed before this call.

        With `allow_stale`, the result may lack recent answers, but never an exclusion or an erasure.
        """
        requested_at = time.monotonic()
        version_key = await run_in_threadpool(load_version_key, self._store, study)
        while True:
            job = self.get_or_start_job(
                study,
                purpose,
                version_key,
                partial(run_offloaded_if_large, compute, self._store, study),
                allow_cooldown=allow_stale,
            )
            result: T = await asyncio.shield(asyncio.wrap_future(job.future))
            is_recent = allow_stale or job.version_key == version_key or job.created_at > requested_at
            if is_recent and job.study.revision >= study.revision:
                return result

    async def run_uncached(self, study: Study, compute: Callable[[Store, Study], T]) -> T:
        """Queue `compute` on the download executor and return its result without caching it."""
        executor = self._executors["file", is_small_study(study, 0)]
        return await asyncio.wrap_future(
            executor.submit(lambda: run_offloaded_if_large(compute, self._store, study))
        )

    def evict_study(self, study: Study) -> None:
        with self._lock:
            self._jobs = {key: job for key, job in self._jobs.items() if job.study.id != study.id}

    def _evict_old_jobs(self) -> None:
        for key, job in list(self._jobs.items())[:-1]:
            unit_count = sum(cached_job.study.size for cached_job in self._jobs.values())
            if len(self._jobs) <= MAX_CACHED_RESULTS and unit_count <= MAX_CACHED_UNITS:
                return
            if job.future.done() and time.monotonic() - job.requested_at >= _EVICTION_GRACE_SECONDS:
                del self._jobs[key]

    def _start_job(
        self, study: Study, version_key: str, compute: Callable[[], object], previous_result: object
    ) -> Job:
        job = Job(study, version_key, Future(), previous_result)

        def run_timed() -> object:
            started_at = time.monotonic()
            try:
                return compute()
            finally:
                if (duration := time.monotonic() - started_at) > _SLOW_JOB_SECONDS:
                    job.cooldown_until = time.monotonic() + duration

        def drop_previous_result(future: Future[Any]) -> None:
            if not future.cancelled() and not future.exception():
                job.previous_result = None

        job.future = self._executors["page", is_small_study(study, 0)].submit(run_timed)
        job.future.add_done_callback(drop_previous_result)
        return job


def get_result_cache(request: Request) -> ResultCache:
    cache: ResultCache = request.app.state.result_cache
    return cache
