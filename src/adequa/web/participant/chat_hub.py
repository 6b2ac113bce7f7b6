"""One server's chat runtime: socket notifications, translation engine calls and periodic maintenance.

All authoritative state is in the database, so the process may be lost at any time.
"""

import asyncio
import logging
import threading
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

from adequa.errors import AdequaError, ConflictError, InputError, NotFoundError
from adequa.services.engines import Engine, translate_texts
from adequa.services.engines.registry import SETUP_INSTRUCTIONS
from adequa.services.http import RejectedError
from adequa.studies.kinds.chat import maintenance, messaging, player_state
from adequa.studies.kinds.chat.notifications import notify_participants, receive_notifications
from adequa.studies.kinds.chat.spec import ENGINE_TIMEOUT_SECONDS, get_chat_spec
from adequa.studies.machine_translation import load_configured_engines
from adequa.studies.store import Connection, Store, Transaction
from adequa.studies.store.queue import WriteQueue
from adequa.studies.study import Study, load_study

T = TypeVar("T")
log = logging.getLogger("adequa")

_THREADS_PER_ENGINE = 64
_READ_THREAD_COUNT = 4
_TICK_SECONDS = 0.5


@dataclass(eq=False)
class Subscription:
    """One open websocket. `version_key` identifies the last state that was sent to it."""

    participant_id: int
    wakeup: asyncio.Event = field(default_factory=asyncio.Event)
    version_key: tuple[Any, ...] | None = None


class ChatHub:
    """The chat state of one server process: websocket subscriptions, executors and background tasks."""

    def __init__(self, store: Store) -> None:
        self.store, self.subscriptions = store, dict[int, set[Subscription]]()
        self._loop, self._stopping = asyncio.get_running_loop(), threading.Event()
        # Separate from the HTTP thread pool, so that neither blocks the other.
        self._read_executor, self._writes = (
            ThreadPoolExecutor(_READ_THREAD_COUNT, "chat"),
            WriteQueue(store),
        )
        # Each engine has its own threads, so that a slow engine does not block the others.
        self._engine_executors: dict[str, ThreadPoolExecutor] = defaultdict(
            lambda: ThreadPoolExecutor(_THREADS_PER_ENGINE)
        )
        self._engines: dict[str, Engine] = {}
        self._translation_tasks: dict[messaging.PendingTranslation, asyncio.Task[None]] = {}
        self._up_since, self._last_heartbeat_at = time.time(), 0.0

    @asynccontextmanager
    async def run_background_tasks(self) -> AsyncIterator[None]:
        maintenance_task = asyncio.create_task(self._run_maintenance_loop())
        if not self.store.is_sqlite:
            threading.Thread(target=self._listen_for_notifications, name="chat-listener", daemon=True).start()
        try:
            yield
        finally:
            self._stopping.set()
            for task in (maintenance_task, *self._translation_tasks.values()):
                task.cancel()
            for executor in self._engine_executors.values():
                executor.shutdown(wait=False, cancel_futures=True)
            self._read_executor.shutdown(cancel_futures=True)
            self._writes.close()

    async def read(self, query: Callable[[Connection], T]) -> T:
        def run_query() -> T:
            with self.store.read() as connection:
                return query(connection)

        # SQLite reads never block, and these queries take less time than a thread switch.
        return (
            run_query()
            if self.store.is_sqlite
            else await self._loop.run_in_executor(self._read_executor, run_query)
        )

    async def write(
        self,
        study_id: int,
        callback: Callable[[Transaction], T],
        get_recipients: Callable[[T], Iterable[int]] = lambda _: (),
    ) -> T:
        """Run `callback` in a transaction and return its result.

        After the commit, wake the participants that `get_recipients` returns, on whichever server they are
        connected.
        """

        def write_and_notify(tx: Transaction) -> T:
            result = callback(tx)
            if not self.store.is_sqlite:
                notify_participants(tx, get_recipients(result))
            return result

        write_future = self._writes.submit(lambda: self.store.write(write_and_notify, study_id), study_id)
        result = await asyncio.wrap_future(write_future)
        self._wake_subscriptions(get_recipients(result))
        return result

    async def update_study(self, study_id: int, update: maintenance.MaintenanceJob) -> None:
        await self.write(study_id, lambda tx: tuple(update(tx, load_study(tx.connection, study_id))), iter)

    @asynccontextmanager
    async def subscribe_participant(self, study: Study, participant_id: int) -> AsyncIterator[Subscription]:
        def build_presence_update(present: bool) -> Callable[[Transaction], None]:
            return lambda tx: maintenance.mark_presence(tx, [participant_id], time.time(), present=present)

        self.subscriptions.setdefault(participant_id, set()).add(subscription := Subscription(participant_id))
        try:
            await self.write(study.id, build_presence_update(True))
            yield subscription
        finally:
            self.subscriptions[participant_id].discard(subscription)
            if not self.subscriptions[participant_id]:
                del self.subscriptions[participant_id]
                with suppress(AdequaError, RuntimeError):
                    await self.write(study.id, build_presence_update(False))

    def start_translations(
        self, study: Study, pending_translations: Iterable[messaging.PendingTranslation]
    ) -> None:
        for pending in pending_translations:
            if pending not in self._translation_tasks:
                self._translation_tasks[pending] = asyncio.create_task(
                    self._translate_and_store(study, pending)
                )

    async def _translate_and_store(self, study: Study, pending: messaging.PendingTranslation) -> None:
        try:
            outcome = await self._loop.run_in_executor(
                self._engine_executors[pending.engine], self._call_engine, study, pending, time.time()
            )
            await self.write(
                study.id,
                lambda tx: messaging.store_translation(tx, study, pending, *outcome, time.time()),
                iter,
            )
        except NotFoundError:
            pass
        except Exception:
            log.exception("A translation could not be stored; it will be retried.")
        finally:
            del self._translation_tasks[pending]

    def require_engine(self, study: Study) -> None:
        """Raise ConflictError unless at least one engine of `study` is configured on this server."""
        for name in get_chat_spec(study).engines:
            with suppress(InputError):
                self._load_engine(name)
                return
        raise ConflictError(
            f"This server has none of the study's translation engines. {SETUP_INSTRUCTIONS}",
            reason="no_engine",
        )

    def _load_engine(self, name: str) -> Engine:
        if name not in self._engines:
            self._engines[name] = load_configured_engines(ENGINE_TIMEOUT_SECONDS)[name]
        return self._engines[name]

    def _call_engine(
        self, study: Study, pending: messaging.PendingTranslation, requested_at: float
    ) -> tuple[str | None, str | None, float]:
        """Return the translation or None, the failure type or None, and the seconds since `requested_at`."""
        source, target = get_chat_spec(study).languages[:: 1 if pending.by_first else -1]
        text, failure = "", "overloaded"
        try:
            if time.time() - requested_at < ENGINE_TIMEOUT_SECONDS:
                text, failure = (
                    translate_texts(
                        self._load_engine(pending.engine), [pending.text], source, target, allow_blank=True
                    )[0].strip(),
                    "empty",
                )
        except Exception as error:
            # An engine's error text may quote the message, so it is neither logged nor stored.
            failure = "refused" if isinstance(error, RejectedError | ValueError) else "unavailable"
        return (
            text[: 10 * messaging.MAX_MESSAGE_CHARS] or None,
            None if text else failure,
            time.time() - requested_at,
        )

    def _wake_subscriptions(self, participant_ids: Iterable[int]) -> None:
        for participant_id in participant_ids:
            for subscription in self.subscriptions.get(participant_id, ()):
                subscription.wakeup.set()

    async def _run_maintenance_loop(self) -> None:
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            try:
                await self._run_maintenance(time.time())
            except NotFoundError:
                continue
            except Exception:
                self._up_since = time.time()
                log.exception("Chat maintenance failed; retrying.")
                await asyncio.sleep(maintenance.HEARTBEAT_SECONDS)

    async def _run_maintenance(self, now: float) -> None:
        connected_ids = list(self.subscriptions)
        if now < max(self._last_heartbeat_at, self._up_since):
            # The clock was set back. As after a restart, every timeout starts again.
            self._up_since, self._last_heartbeat_at = now, 0.0

        def load_due_work(
            connection: Connection,
        ) -> tuple[list[tuple[int, maintenance.MaintenanceJob]], bool, dict[int, Any]]:
            due_jobs = maintenance.find_due_jobs(
                connection, lambda study: load_study(connection, study), now, self._up_since
            )
            version_keys = player_state.load_version_keys(connection, connected_ids) if connected_ids else {}
            return list(due_jobs), maintenance.has_abandoned_translations(connection, now), version_keys

        jobs, has_abandoned, version_keys = await self.read(load_due_work)
        # Detect changes that sent no notification, such as those made by a command.
        self._wake_subscriptions(
            participant_id
            for participant_id in connected_ids
            if any(
                subscription.version_key != version_keys.get(participant_id)
                for subscription in self.subscriptions.get(participant_id, ())
            )
        )
        if now - self._last_heartbeat_at > maintenance.HEARTBEAT_SECONDS:
            self._last_heartbeat_at = now
            if bool(connected_ids) or await self.read(maintenance.has_present_members):
                await self.write(0, lambda tx: maintenance.record_heartbeat(tx, connected_ids, now))
        if has_abandoned:
            for pending in await self.write(0, lambda tx: messaging.claim_expired_translations(tx, now)):
                self.start_translations(await self._load_study(pending.study_id), [pending])
        for study_id, job in jobs:
            await self.update_study(study_id, job)

    async def _load_study(self, study_id: int) -> Study:
        return await self.read(lambda connection: load_study(connection, study_id))

    def _listen_for_notifications(self) -> None:
        while not self._stopping.is_set():
            try:
                for participant_ids in receive_notifications(
                    self.store, self._stopping.is_set, _TICK_SECONDS
                ):
                    self._loop.call_soon_threadsafe(self._wake_subscriptions, participant_ids)
            except Exception:
                if not self._stopping.wait(1):
                    log.warning("The connection for chat notifications was lost; reconnecting.")
