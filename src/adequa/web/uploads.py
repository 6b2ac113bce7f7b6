"""Runs the import of a large upload in a worker process, so that it does not delay participants."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Concatenate, ParamSpec, TypeVar

from fastapi import Request

from adequa.studies.jobs import offload
from adequa.studies.store import Store
from adequa.studies.study import Study

T = TypeVar("T")
P = ParamSpec("P")

# A workbook of this size holds about as many items as the largest small study.
_MAX_INLINE_UPLOAD_BYTES = 500_000
# Each calling thread gets its own worker process, so use one thread.
_build_executor = ThreadPoolExecutor(1, "builder")


def is_large_upload(request: Request, study: Study | None = None) -> bool:
    """Return whether the body of `request`, or the `study` that it is added to, needs a worker process."""
    has_large_body = int(request.headers.get("content-length", 0)) > _MAX_INLINE_UPLOAD_BYTES
    return has_large_body or (study is not None and not offload.is_small_study(study, 0))


def run_in_worker_if_large(
    is_large: bool,
    function: Callable[Concatenate[Store, P], T],
    store: Store,
    *args: P.args,
    **kwargs: P.kwargs,
) -> T:
    if is_large:
        return _build_executor.submit(
            copy_context().run, lambda: offload.run_in_worker(function, store, *args, **kwargs)
        ).result()
    return function(store, *args, **kwargs)
