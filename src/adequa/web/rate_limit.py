"""Per-server rate limiting in a fixed amount of memory."""

import ipaddress
import time
from array import array
from collections.abc import Hashable
from functools import lru_cache
from math import ceil

from starlette.types import Scope

from adequa.errors import ThrottledError
from adequa.limits import RateLimit

# Keys are hashed into this many buckets. Colliding keys share a limit, but no key needs eviction.
_SLOT_COUNT = 2**16

LOOPBACK = "loopback"


class RateLimiter:
    """A token bucket for each key, stored as the time at which the bucket is full again."""

    def __init__(self, rate: RateLimit, description: str) -> None:
        self._seconds_per_token = 60 / rate.per_minute
        # Half a token extra, so that rounding never rejects the last request of a burst.
        self._capacity_seconds = (rate.burst_size + 0.5) * self._seconds_per_token
        self._full_at, self._description = array("d", [0]) * _SLOT_COUNT, description

    def try_acquire(self, key: Hashable, cost: float = 1) -> float:
        """Consume `cost` tokens from the bucket of `key` and return 0.

        If the bucket has too few, consume none and return the seconds until it has enough.
        """
        slot, now = hash(key) % _SLOT_COUNT, time.monotonic()
        full_at = max(self._full_at[slot], now) + cost * self._seconds_per_token
        if full_at - now > self._capacity_seconds:
            return full_at - now - self._capacity_seconds
        self._full_at[slot] = full_at
        return 0

    def acquire_or_raise(self, key: Hashable, cost: float = 1) -> None:
        """Consume `cost` tokens. Raises ThrottledError if they are not available."""
        if delay := self.try_acquire(key, cost):
            seconds = ceil(delay)
            raise ThrottledError(f"Too many {self._description}. Try again in {seconds} s.", seconds)

    def record_usage(self, key: Hashable) -> None:
        """Consume one token unconditionally. While over the limit, even a `cost` of 0 is throttled."""
        slot = hash(key) % _SLOT_COUNT
        self._full_at[slot] = max(self._full_at[slot], time.monotonic()) + self._seconds_per_token


def get_client_address(scope: Scope) -> str:
    """Return the client's address as a rate-limit key. Behind a trusted proxy, use the forwarded one."""
    client = scope.get("client")
    return _normalize_address(client[0][:64]) if client else LOOPBACK


@lru_cache(maxsize=4096)
def _normalize_address(host: str) -> str:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return "unknown"
    address = getattr(address, "ipv4_mapped", None) or address
    if address.is_loopback:
        return LOOPBACK
    # One subscriber has all the addresses of an IPv6 /64.
    return str(address) if address.version == 4 else address.packed[:8].hex()
