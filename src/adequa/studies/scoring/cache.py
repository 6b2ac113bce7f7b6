"""Reads and writes the cache of judges' replies."""

import json
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from adequa.services.scorers.reply import Judgment
from adequa.studies.scoring.tables import scorer_replies
from adequa.studies.store import Store

_LOOKUP_BATCH_SIZE = 5000


def open_cache(store: Store | None) -> AbstractContextManager[Store]:
    """Return a context manager for `store`, or for the default database if `store` is None."""
    return Store() if store is None else nullcontext(store)


def load_judgments(store: Store, digests: Sequence[str]) -> dict[str, Judgment]:
    """Return the cached judgments among `digests`."""
    judgments = {}
    with store.read() as connection:
        for start in range(0, len(digests), _LOOKUP_BATCH_SIZE):
            is_requested = scorer_replies.c.digest.in_(digests[start : start + _LOOKUP_BATCH_SIZE])
            for row in connection.execute(sa.select(scorer_replies).where(is_requested)):
                judgments[row.digest] = json.loads(row.judgment)
    return judgments


def store_judgments(store: Store, judgments: dict[str, Judgment]) -> None:
    """Store `judgments` by digest. An entry that a concurrent run has stored is kept."""
    statement = (sqlite if store.is_sqlite else postgresql).insert(scorer_replies).on_conflict_do_nothing()
    rows = [{"digest": digest, "judgment": json.dumps(judgments[digest])} for digest in sorted(judgments)]
    store.write(lambda tx: tx.execute(statement, rows))
