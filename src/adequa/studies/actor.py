"""The actor: the name that the history records for the changes made in the current context."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# A requester's name contains no space, so this cannot collide with one.
COMMAND_LINE = "command line"

_actor = ContextVar[str | None]("actor", default=None)


def get_actor() -> str | None:
    """Return the current actor, or None in a background job or a participant's request."""
    return _actor.get()


def set_actor(name: str) -> None:
    """Set the actor for the rest of the current asyncio task, and for the thread pool calls that it makes."""
    _actor.set(name)


@contextmanager
def acting_as(name: str | None) -> Iterator[None]:
    token = _actor.set(name)
    try:
        yield
    finally:
        _actor.reset(token)
