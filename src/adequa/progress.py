"""Progress reporting for long operations. Reports are discarded unless a listener is installed."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

ProgressListener = Callable[[str, float | None], None]

_LISTENER: ContextVar[ProgressListener | None] = ContextVar("listener", default=None)


def report_progress(stage_name: str, fraction_done: float | None = None) -> None:
    """Report the current stage and, if known, its `fraction_done` from 0 to 1."""
    if listener := _LISTENER.get():
        listener(stage_name, fraction_done)


@contextmanager
def use_progress_listener(listener: ProgressListener | None) -> Iterator[None]:
    """Send progress reports to `listener` within the block. None suppresses them."""
    token = _LISTENER.set(listener)
    try:
        yield
    finally:
        _LISTENER.reset(token)


@contextmanager
def report_progress_to(listener: ProgressListener) -> Iterator[None]:
    """Send progress reports within the block to `listener`, in addition to the current listener."""
    outer_listener = _LISTENER.get()

    def notify_both(stage_name: str, fraction_done: float | None) -> None:
        listener(stage_name, fraction_done)
        if outer_listener:
            outer_listener(stage_name, fraction_done)

    with use_progress_listener(notify_both):
        yield
