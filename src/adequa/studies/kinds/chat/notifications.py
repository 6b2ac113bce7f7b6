"""PostgreSQL LISTEN/NOTIFY messages between servers, with the ids of participants whose chat has changed."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from typing import Any

import sqlalchemy as sa

from adequa.studies.store import Store, Transaction

_CHANNEL = "adequa_chat"
# A payload holds 8,000 bytes. The next periodic poll finds the participants that are left out.
_MAX_PARTICIPANT_IDS = 300
_NOTIFY = sa.select(sa.func.pg_notify(_CHANNEL, sa.bindparam("payload")))


def notify_participants(tx: Transaction, participant_ids: Iterable[int]) -> None:
    """Send `participant_ids` to every listening server when `tx` commits."""
    if payload := " ".join(map(str, list(participant_ids)[:_MAX_PARTICIPANT_IDS])):
        tx.execute(_NOTIFY, {"payload": payload})


def receive_notifications(
    store: Store, is_stopped: Callable[[], bool], poll_interval: float
) -> Iterator[list[int]]:
    """Yield each notification's participant ids, on a connection outside the pool.

    `is_stopped` is called every `poll_interval` seconds. Raises the driver's error if the connection fails.
    """
    pooled = store.engine.raw_connection()
    connection: Any = pooled.driver_connection
    pooled.detach()
    with closing(connection):
        connection.autocommit = True
        connection.execute(f"LISTEN {_CHANNEL}")
        while not is_stopped():
            for notification in connection.notifies(timeout=poll_interval):
                yield [*map(int, notification.payload.split())]
