"""Offloads expensive reads of a large study to a low-priority process, so that requests are not delayed."""

import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

from adequa.studies.actor import acting_as, get_actor
from adequa.studies.queries import count_study_answers
from adequa.studies.store import Store
from adequa.studies.study import Study
from adequa.workers import WorkerProcess

T = TypeVar("T")
P = ParamSpec("P")

# Units plus answers. Up to this size, a read takes less time than starting a process.
MAX_INLINE_SIZE = 10_000
_IDLE_SECONDS = 90

# One worker per calling thread, so that a model refit never waits for an export.
_workers: dict[threading.Thread, WorkerProcess] = {}


def is_small_study(study: Study, answer_count: int) -> bool:
    return study.size + answer_count <= MAX_INLINE_SIZE


def run_offloaded_if_large(
    function: Callable[Concatenate[Store, Study, P], T],
    store: Store,
    study: Study,
    *args: P.args,
    **kwargs: P.kwargs,
) -> T:
    """Return the result of the read-only `function`, run in a worker process if `study` is large.

    Blocks only the calling thread.
    """
    with store.read() as connection:
        answer_count = count_study_answers(connection, study)
    if is_small_study(study, answer_count):
        return function(store, study, *args, **kwargs)
    return run_in_worker(function, store, study, *args, **kwargs)


def run_in_worker(
    function: Callable[Concatenate[Store, P], T], store: Store, *args: P.args, **kwargs: P.kwargs
) -> T:
    """Run `function` in this thread's worker process, with a separate `Store`, and return its result."""
    worker = _workers.setdefault(threading.current_thread(), WorkerProcess(_IDLE_SECONDS))
    location, actor = store.location, get_actor()

    def run_as_actor() -> T:
        with acting_as(actor):
            return function(_get_cached_store(location), *args, **kwargs)

    return worker.run(run_as_actor)


def stop_workers() -> None:
    """Stop all worker processes, so that server shutdown does not wait for them."""
    while _workers:
        _workers.popitem()[1].stop()


@cache
def _get_cached_store(location: str | Path) -> Store:
    return Store(location)
