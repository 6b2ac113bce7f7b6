"""Database polling, which logs study events and outages and detects a restore."""

import logging
import time
from pathlib import Path

from adequa.errors import StoreError
from adequa.formats.tables.writer import DATABASE_FILE
from adequa.studies.backup import load_restore_marker
from adequa.studies.backup.files import has_studies
from adequa.studies.monitoring import StudyEvent, load_answer_counts, load_events_since, load_study_names
from adequa.studies.store import Connection, Store
from adequa.studies.store.sqlite_files import DatabaseReplacedError

log = logging.getLogger("adequa")

ANSWER_LOG_INTERVAL_SECONDS = 60
# An event may be committed this long after its timestamp, which may come from another machine's clock.
_EVENT_LOOKBACK_SECONDS = 300


class DatabaseMonitor:
    """A poller that logs the changes made by any server or command, without adding work to requests."""

    def __init__(self, store: Store) -> None:
        self._store, self._counts_logged_at = store, time.monotonic()
        self._down_since: float | None = None
        with store.read() as connection:
            self._last_restore = load_restore_marker(connection)
            self._names, self._events = load_study_names(connection), set(_load_recent_events(connection))
            self._answer_counts = load_answer_counts(connection)

    def poll_database(self) -> bool:
        """Log the changes since the last poll. Return False if the database was restored or its file
        replaced.
        """
        try:
            with self._store.read() as connection:
                if load_restore_marker(connection) != self._last_restore:
                    return False
                self._log_changes(connection)
        except Exception as error:
            if isinstance(error, DatabaseReplacedError) and self._is_replacement_ready():
                return False
            log.exception("Polling the database failed; retrying.")
            if isinstance(error, StoreError):
                self._down_since = self._down_since or time.monotonic()
        return True

    def _is_replacement_ready(self) -> bool:
        """Return whether the replacement SQLite file contains studies.

        An empty one does not count, since any command creates an empty database if the file is missing.
        """
        path = Path(self._store.location, DATABASE_FILE)
        if not path.exists():
            return False
        # Idle connections hold locks on the old files, whose names the new database uses.
        self._store.engine.dispose()
        return has_studies(path)

    def _log_changes(self, connection: Connection) -> None:
        if self._down_since:
            log.info("The database is back after %.0f s.", time.monotonic() - self._down_since)
            self._down_since = None
        names, recent_events = load_study_names(connection), _load_recent_events(connection)
        for study_id in sorted(names.keys() ^ self._names.keys()):
            action = "Created" if study_id in names else "Deleted"
            log.info("Study %r: %s", (self._names | names)[study_id], action)
        for event in recent_events:
            if event not in self._events and event.study_id in names:
                log.info("Study %r: %s", names[event.study_id], event.description)
        self._names, self._events = names, set(recent_events)
        if time.monotonic() - self._counts_logged_at >= ANSWER_LOG_INTERVAL_SECONDS:
            answer_counts = load_answer_counts(connection)
            for study_id, count in answer_counts.items():
                if study_id in names and (new_count := count - self._answer_counts.get(study_id, 0)) > 0:
                    log.info("Study %r: %s answers, %s new", names[study_id], f"{count:,}", f"{new_count:,}")
            self._answer_counts, self._counts_logged_at = answer_counts, time.monotonic()


def _load_recent_events(connection: Connection) -> list[StudyEvent]:
    return load_events_since(connection, time.time() - _EVENT_LOOKBACK_SECONDS)
