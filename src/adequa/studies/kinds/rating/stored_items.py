"""Loads the stored items of a rating study, for comparison with added ones."""

import polars as pl
import sqlalchemy as sa

from adequa.studies.kinds.rating.tables import items
from adequa.studies.matching import normalize_texts
from adequa.studies.queries import fetch_dataframe
from adequa.studies.store.schema import units

# An item without a segment is a segment of its own.
SEGMENT_ID = pl.coalesce("segment", "item").alias("segment_id")
MEDIA_TYPE = pl.Struct({"url": pl.String, "kind": pl.String})

_ITEM_SCHEMA: dict[str, pl.DataType] = {
    "id": pl.Int64(),
    **dict.fromkeys(("item", "system", "segment", "document", "domain"), pl.String()),
    "place": pl.Int64(),
    "unit_id": pl.Int64(),
    "withdrawn": pl.Boolean(),
}
_UNIT_SCHEMA: dict[str, pl.DataType] = {
    "id": pl.Int64(),
    "content": pl.String(),
    "stratum": pl.Int64(),
    "sample_position": pl.Float64(),
}
_CONTENT_TYPE = pl.Struct(
    dict.fromkeys(("source", "translation", "reference", "instructions"), pl.String)
    | {"media": MEDIA_TYPE, "has_text": pl.Boolean}
)
_IDS_PER_QUERY = 10_000


class StoredItems:
    """The items of a study in insertion order, with the texts that adding `sources` requires."""

    def __init__(self, connection: sa.Connection, study_id: int, sources: pl.Series) -> None:
        query = sa.select(*items.c[*_ITEM_SCHEMA]).where(items.c.study_id == study_id)
        # Every item, without the columns of its unit.
        self.items = fetch_dataframe(connection, query, _ITEM_SCHEMA).sort("id").with_columns(SEGMENT_ID)
        first_items = self.items.filter(pl.col("segment_id").is_first_distinct())
        segments = _join_units(connection, first_items)
        # The first item of each segment, with the columns of its unit and its normalized source.
        self.segments = segments.with_columns(source_key=normalize_texts(segments["source"]))
        source_keys = normalize_texts(sources.unique() if self.items.height else sources.clear())
        candidate_ids = self.segments.filter(pl.col("source_key").is_in(source_keys.implode()))["segment_id"]
        is_candidate = pl.col("segment_id").is_in(candidate_ids.implode())
        other_items = self.items.filter(is_candidate, ~pl.col("segment_id").is_first_distinct())
        # Each item whose source is among `sources`, with the columns of its unit.
        self.candidates = pl.concat(
            [segments.filter(is_candidate), _join_units(connection, other_items)]
        ).sort("id")


def _join_units(connection: sa.Connection, rows: pl.DataFrame) -> pl.DataFrame:
    """Return `rows` with the decoded content, the stratum and the sample position of each one's unit."""
    query = sa.select(*units.c[*_UNIT_SCHEMA])
    batches = [
        fetch_dataframe(connection, query.where(units.c.id.in_(batch["unit_id"].to_list())), _UNIT_SCHEMA)
        for batch in rows.select("unit_id").unique().sort("unit_id").iter_slices(_IDS_PER_QUERY)
    ]
    decoded = (
        pl.concat([pl.DataFrame(schema=_UNIT_SCHEMA), *batches])
        .with_columns(pl.col("content").str.json_decode(_CONTENT_TYPE))
        .unnest("content")
    )
    return rows.join(decoded, left_on="unit_id", right_on="id", maintain_order="left")
