"""Loads a study's items for a scorer, and stores its scores and pre-marked errors apart from the answers."""

import json
from functools import partial

import polars as pl
import sqlalchemy as sa

from adequa.studies.kinds.rating.spec import get_rating_spec
from adequa.studies.kinds.rating.tables import items, metric_scores
from adequa.studies.queries import fetch_dataframe
from adequa.studies.store import Store, Transaction
from adequa.studies.store.schema import assignments, participants, units
from adequa.studies.study import Study

# Scores are stored in batches, so that raters' transactions can run between them.
_BATCH_SIZE = 2000
_TEXTS = pl.Struct(dict.fromkeys(("source", "translation", "reference", "instructions"), pl.String))


def load_scorable_items(connection: sa.Connection, study_id: int, *, include_withdrawn: bool) -> pl.DataFrame:
    """Return the study's items in the layout of `plan_scoring`. `item` is the id of the row in `items`."""
    query = sa.select(*items.c["id", "system", "segment", "document"], units.c.content).join_from(
        items, units
    )
    query = query if include_withdrawn else query.where(~items.c.withdrawn)
    schema = {"item": pl.Int64()} | dict.fromkeys(("system", "segment", "document", "content"), pl.String())
    table = fetch_dataframe(
        connection, query.where(items.c.study_id == study_id).order_by(items.c.id), schema
    )
    return table.with_columns(pl.col("content").str.json_decode(_TEXTS)).unnest("content")


class ScoreWriter:
    """Stores the scores of one scorer, except those that were already stored when it was created."""

    def __init__(self, connection: sa.Connection, study: Study, scorer: str) -> None:
        self._study_id, self._scorer = study.id, scorer
        self._premarks = get_rating_spec(study).premark == scorer
        query = sa.select(metric_scores.c.item_id, metric_scores.c.score).join(items)
        query = query.where(items.c.study_id == study.id, metric_scores.c.metric == scorer)
        self._stored = fetch_dataframe(connection, query, {"item": pl.Int64(), "score": pl.Float64()})

    def store_scores(self, store: Store, scores: pl.DataFrame) -> None:
        """Store `scores`, which has the `item` ids of `load_scorable_items`, `score` and `spans`."""
        for batch in scores.join(self._stored, on=["item", "score"], how="anti").iter_slices(_BATCH_SIZE):
            with store.throttle_writes():
                store.write(partial(self._store_batch, batch), self._study_id)

    def _store_batch(self, batch: pl.DataFrame, tx: Transaction) -> None:
        # The study may have been deleted meanwhile.
        query = sa.select(items.c.id).where(
            items.c.id.in_(batch["item"].to_list()), items.c.study_id == self._study_id
        )
        item_ids = tx.execute(query).scalars().all()
        if (batch := batch.filter(pl.col("item").is_in(item_ids))).is_empty():
            return
        tx.execute(
            sa.delete(metric_scores).where(
                metric_scores.c.item_id.in_(item_ids), metric_scores.c.metric == self._scorer
            )
        )
        tx.execute(
            sa.insert(metric_scores),
            batch.select("score", item_id="item", metric=pl.lit(self._scorer)).to_dicts(),
        )
        if self._premarks:
            self._premark_units(tx, dict(batch.drop_nulls("spans").select("item", "spans").rows()))

    def _premark_units(self, tx: Transaction, spans_by_item: dict[int, str]) -> None:
        """Put the spans into the units that no rater has seen, so that all raters of a unit see the same."""
        is_seen = sa.exists().where(
            assignments.c.unit_id == units.c.id,
            assignments.c.participant_id == participants.c.id,
            ~participants.c.simulated,
        )
        query = (
            sa.select(items.c.id, units.c.id, units.c.content)
            .join_from(items, units)
            .where(items.c.id.in_(spans_by_item), ~is_seen)
        )
        updates = {}
        for item_id, unit_id, text in tx.execute(query).all():
            # Spans from the items' own file take precedence.
            if not (content := json.loads(text)).get("spans") or "premarked_by" in content:
                content |= {"spans": json.loads(spans_by_item[item_id]), "premarked_by": self._scorer}
                updates[unit_id] = {"unit": unit_id, "content": json.dumps(content, ensure_ascii=False)}
        if updates:
            tx.execute(sa.update(units).where(units.c.id == sa.bindparam("unit")), list(updates.values()))
