"""A fenced lease that serializes a study's Prolific calls across servers and commands."""

import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import sqlalchemy as sa

from adequa.errors import ConflictError
from adequa.services.http import RejectedError, UnavailableError
from adequa.studies.deadlines import is_expired
from adequa.studies.models import Campaign
from adequa.studies.recruiting.ledger import Ledger, find_campaign
from adequa.studies.recruiting.tables import campaigns
from adequa.studies.store import Store, Transaction
from adequa.studies.study import load_study

T = TypeVar("T")

# Longer than a call with all its retries. The lease of a dead process expires after this time.
LEASE_SECONDS = 120
ACQUIRE_TIMEOUT_SECONDS = 20
SYNC_SECONDS = 20


class BusyError(ConflictError):
    def __init__(self) -> None:
        super().__init__(
            "Another server or command is calling Prolific about this study. Try again in two minutes."
        )


def update_campaign(tx: Transaction, study_id: int, *where: sa.ColumnElement[bool], **values: object) -> bool:
    statement = sa.update(campaigns).where(campaigns.c.study_id == study_id, *where).values(**values)
    return tx.execute(statement).rowcount == 1


def build_sync_due_condition() -> sa.ColumnElement[bool]:
    return is_expired(campaigns.c.next_sync_at, time.time(), SYNC_SECONDS)


def has_pending_call(campaign: Campaign) -> bool:
    """Return whether a call whose response was lost may still take effect on Prolific."""
    return not is_expired(campaign.doubt_until, time.time(), LEASE_SECONDS)


@dataclass(frozen=True)
class SyncLease:
    store: Store
    study_id: int
    holder: str

    def write(self, callback: Callable[[Transaction], T]) -> T:
        """Renew the lease, run `callback` in the same transaction, and return its result.

        Raises BusyError if the lease has another holder, so that a stalled process makes no further call.
        """

        def run_fenced(tx: Transaction) -> T:
            is_holder = campaigns.c.holder == self.holder
            if not update_campaign(tx, self.study_id, is_holder, held_until=time.time() + LEASE_SECONDS):
                raise BusyError
            return callback(tx)

        return self.store.write(run_fenced, self.study_id)

    def update_campaign(self, *where: sa.ColumnElement[bool], **values: object) -> bool:
        return self.write(lambda tx: update_campaign(tx, self.study_id, *where, **values))

    def call_with_intent(self, call: Callable[[], T], **intent: object) -> T:
        """Run the remote call `call` with a write-ahead record, and return its result.

        Before the call, `intent` is stored in the campaign's columns and `doubt_until` marks the call as
        pending. The mark is cleared if the call raises RejectedError or UnavailableError, which mean that it
        had no effect.
        """
        self.update_campaign(doubt_until=time.time() + LEASE_SECONDS, **intent)
        try:
            result = call()
        except (RejectedError, UnavailableError):
            self.update_campaign(doubt_until=0)
            raise
        return result

    def load_campaign(self) -> Campaign:
        with self.store.read() as connection:
            if (campaign := find_campaign(connection, self.study_id)) is None:
                raise BusyError
        return campaign

    def load_ledger(self) -> Ledger:
        with self.store.read() as connection:
            return Ledger.load_accounts(connection, load_study(connection, self.study_id))


@contextmanager
def acquire_sync_lease(store: Store, study_id: int, *, if_due: bool = False) -> Iterator[SyncLease]:
    """Hold the study's sync lease for the duration of the context. Raises BusyError on timeout.

    With `if_due`, does not wait, and also fails if no sync is due because another server has just run one.
    """
    holder, deadline = secrets.token_hex(8), time.monotonic() + (0 if if_due else ACQUIRE_TIMEOUT_SECONDS)

    def try_acquire(tx: Transaction) -> bool:
        now = time.time()
        is_free = is_expired(campaigns.c.held_until, now, LEASE_SECONDS)
        is_due = build_sync_due_condition() if if_due else sa.true()
        return update_campaign(tx, study_id, is_free, is_due, holder=holder, held_until=now + LEASE_SECONDS)

    while not store.write(try_acquire, study_id):
        if time.monotonic() >= deadline:
            raise BusyError
        time.sleep(0.05)
    try:
        yield SyncLease(store, study_id, holder)
    finally:
        is_holder = campaigns.c.holder == holder
        store.write(lambda tx: update_campaign(tx, study_id, is_holder, holder=None, held_until=0), study_id)
