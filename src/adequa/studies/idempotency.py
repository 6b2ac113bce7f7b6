"""Idempotency keys, with which a client can repeat a request whose response it did not receive."""

import time
from collections.abc import Callable

import sqlalchemy as sa

from adequa.errors import InputError, ThrottledError
from adequa.studies.jobs.durable import renew_periodically
from adequa.studies.store import Store, Transaction
from adequa.studies.store.schema import api_requests

# A running request renews its key. If its server dies, the key expires while the client is still retrying.
_PENDING_SECONDS = 60
_RETENTION_SECONDS = 24 * 3600
_RETRY_SECONDS = 2


def run_once(store: Store, requester_id: int, key: str, digest: str, operation: Callable[[], str]) -> str:
    """Run `operation` and return its result, or return the stored result of the requester's `key`.

    `digest` identifies the request. The result is kept for a day, so it must hold no personal data. A failed
    operation frees the key, and so does its server's death. Raises InputError if `key` was used
    with another `digest`, and ThrottledError while the first request is still running.
    """
    is_request = (api_requests.c.requester_id == requester_id) & (api_requests.c.key == key)

    def claim_key(tx: Transaction) -> str | None:
        now = time.time()
        tx.execute(sa.delete(api_requests).where(api_requests.c.expires_at < now))
        if (row := tx.execute(sa.select(api_requests).where(is_request)).first()) is None:
            values = {"requester_id": requester_id, "key": key, "digest": digest}
            tx.execute(sa.insert(api_requests).values(expires_at=now + _PENDING_SECONDS, **values))
            return None
        if row.digest != digest:
            raise InputError("This idempotency key was used for another request.", field="Idempotency-Key")
        if row.result is None:
            raise ThrottledError(
                "The first request with this idempotency key is still running.", _RETRY_SECONDS
            )
        return str(row.result)

    def update_request(lifetime_seconds: float, **values: object) -> None:
        update = sa.update(api_requests).where(is_request).values(**values)
        store.write(lambda tx: tx.execute(update.values(expires_at=time.time() + lifetime_seconds)).close())

    if (stored_result := store.write(claim_key)) is not None:
        return stored_result
    try:
        with renew_periodically(lambda: update_request(_PENDING_SECONDS), _PENDING_SECONDS / 6):
            result = operation()
    except Exception:
        store.write(lambda tx: tx.execute(sa.delete(api_requests).where(is_request)).close())
        raise
    update_request(_RETENTION_SECONDS, result=result)
    return result
