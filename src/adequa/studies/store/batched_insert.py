"""Inserts a large DataFrame into SQLite in many transactions, between which other connections can write."""

from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

import polars as pl
import sqlalchemy as sa

from adequa.errors import StoreError
from adequa.studies.store.backends import checkpoint_wal
from adequa.studies.store.bulk_insert import insert_frame
from adequa.studies.store.schema import studies

# The rows of a transaction while other connections write, and while none does. Each commit rewrites the
# index pages that it has touched, so larger transactions write less in total.
_SHARED_BATCH_ROWS = 4000
_EXCLUSIVE_BATCH_ROWS = 32_000
_MAX_BATCH_BYTES = 16 * 2**20
# The log restarts only after a checkpoint that no write overlaps, so this bounds its size.
_MAX_BACKGROUND_CHECKPOINTS = 5
_PRAGMAS = {"synchronous": "NORMAL", "wal_autocheckpoint": 0, "foreign_keys": "OFF"}


class BatchedInserter:
    """Inserts the rows of a hidden study. They are durable after the commit that unhides it.

    Until another connection writes, checkpoints run in a thread beside the next batch. From then on, batches
    are small and each is followed by its checkpoint, during which the write lock is free.
    """

    def __init__(self, connection: sa.Connection, study_id: int) -> None:
        self._connection = connection
        self._link_query = sa.select(studies.c.link).where(studies.c.id == study_id)
        self._initial_link = connection.scalar(self._link_query)
        # It changes whenever another connection commits.
        self._initial_version = self._load_pragma("data_version")

    def insert_frame(self, table: sa.Table, rows: pl.DataFrame) -> pl.Series:
        """Insert `rows` like `bulk_insert.insert_frame`, but not atomically.

        Foreign keys are not checked, so `rows` may refer only to the study and to rows that it owns. Raises
        StoreError if the study is deleted meanwhile.
        """
        max_rows = max(int(_MAX_BATCH_BYTES * rows.height / rows.estimated_size()), 1)
        id_batches, start = [], 0
        checkpoints: list[Future[None]] = []
        with self._override_pragmas(), ThreadPoolExecutor(1) as executor:
            while start < rows.height:
                is_shared = self._load_pragma("data_version") != self._initial_version
                batch = rows.slice(
                    start, min(_SHARED_BATCH_ROWS if is_shared else _EXCLUSIVE_BATCH_ROWS, max_rows)
                )
                id_batches.append(self._commit_batch(table, batch))
                start += batch.height
                checkpoints.append(executor.submit(self._run_checkpoint))
                if is_shared or len(checkpoints) > _MAX_BACKGROUND_CHECKPOINTS or start == rows.height:
                    while checkpoints:
                        checkpoints.pop().result()
        return pl.concat(id_batches)

    def _commit_batch(self, table: sa.Table, batch: pl.DataFrame) -> pl.Series:
        # A deferred transaction takes the write lock only once the first rows are converted.
        self._connection.exec_driver_sql("BEGIN")
        ids = insert_frame(self._connection, table, batch)
        if not self._initial_link or self._connection.scalar(self._link_query) != self._initial_link:
            raise StoreError(
                "The new study was deleted, or a backup was restored, while its items were stored."
            )
        self._connection.commit()
        return ids

    @contextmanager
    def _override_pragmas(self) -> Iterator[None]:
        previous_values = {name: self._load_pragma(name) for name in _PRAGMAS}
        try:
            self._set_pragmas(_PRAGMAS)
            yield
            self._set_pragmas(previous_values)
        except BaseException:
            # This discards the connection with its settings and any open transaction.
            self._connection.invalidate()
            raise

    def _set_pragmas(self, values: Mapping[str, object]) -> None:
        for name, value in values.items():
            self._connection.exec_driver_sql(f"PRAGMA {name}={value}")

    def _load_pragma(self, name: str) -> object:
        return self._connection.exec_driver_sql(f"PRAGMA {name}").scalar_one()

    def _run_checkpoint(self) -> None:
        with self._connection.engine.connect() as connection:
            checkpoint_wal(connection)
