"""Comparing stored times with a clock that may have been set back since they were written.

Both functions take a number and return a bool, or take a column and return a SQL condition.
"""

from typing import Any, overload

import sqlalchemy as sa

_Time = float | sa.ColumnElement[float]

# The maximum clock skew between servers.
_CLOCK_TOLERANCE_SECONDS = 60


@overload
def is_expired(deadline: float, now: float, max_seconds: float) -> bool: ...
@overload
def is_expired(
    deadline: sa.ColumnElement[float], now: _Time, max_seconds: float
) -> sa.ColumnElement[bool]: ...
def is_expired(deadline: Any, now: Any, max_seconds: float) -> Any:
    """Return whether `deadline` has passed, or is more than `max_seconds` plus clock skew after `now`."""
    return (deadline <= now) | (deadline > now + (max_seconds + _CLOCK_TOLERANCE_SECONDS))


@overload
def has_timed_out(since: float, now: float, timeout_seconds: float) -> bool: ...
@overload
def has_timed_out(
    since: sa.ColumnElement[float], now: _Time, timeout_seconds: float
) -> sa.ColumnElement[bool]: ...
def has_timed_out(since: Any, now: Any, timeout_seconds: float) -> Any:
    """Return whether `since` is over `timeout_seconds` before `now`, or that plus clock skew after it."""
    return (since < now - timeout_seconds) | (since > now + (timeout_seconds + _CLOCK_TOLERANCE_SECONDS))
