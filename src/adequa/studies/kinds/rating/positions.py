"""Positions of new items in their documents and in the probability sample (see `adequa.stats.sampling`)."""

import numpy as np
import polars as pl

from adequa.stats.arrays import encode_values
from adequa.stats.sampling import draw_positions
from adequa.studies.kinds.rating.spec import MAX_DOCUMENT_SEGMENTS, RatingSpec
from adequa.studies.kinds.rating.stored_items import StoredItems
from adequa.studies.participants import pool

# The parts of a document follow each other, and no other document's position falls between theirs.
_PART_OFFSET = 1e-13
# Without domains, documents are stratified by length, in classes that each span this factor.
_LENGTH_RATIO = 3
_NUMBERED_ID = r"^(?<prefix>.*?)(?<number>[0-9]{1,18})$"


def assign_document_indices(new_items: pl.DataFrame, stored: StoredItems) -> pl.DataFrame:
    """Add the column `place`: each item's index in its document, after the stored segments.

    New segments are sorted by number if their ids end in one, and otherwise keep their input order.
    """
    keys = ["document", "segment_id"]
    segments = new_items.select(keys).drop_nulls().unique(maintain_order=True)
    stored_indices = (
        stored.items.join(segments, "document", "semi", maintain_order="left")
        .unique(keys, keep="last")
        .select(*keys, "place")
    )
    prefix, number = pl.col("prefix"), pl.col("number")
    is_numbered = (prefix == prefix.first()).fill_null(False).all().over("document")
    new_indices = (
        segments.join(stored_indices, keys, "anti", maintain_order="left")
        .with_columns(pl.col("segment_id").str.extract_groups(_NUMBERED_ID).struct.unnest())
        .with_columns(number=pl.when(is_numbered).then(number.cast(pl.Int64)))
        .sort(number, pl.when(number.is_not_null()).then("segment_id"), maintain_order=True)
        .join(stored_indices.group_by("document").len(), "document", "left", maintain_order="left")
        .select(*keys, place=pl.int_range(pl.len()).over("document") + pl.col("len").fill_null(0))
    )
    return new_items.join(pl.concat([stored_indices, new_indices]), keys, "left", maintain_order="left")


def assign_positions(spec: RatingSpec, new_items: pl.DataFrame, stored: StoredItems) -> pl.DataFrame:
    """Add the columns `sample_position`, `stratum` and `has_stored_segment`, and inherit any `domain`.

    A new system's item takes the position of its segment, so every system is rated on the same segments. A
    document that is read in order is sampled whole, for all systems.
    """
    clusters = (
        new_items.select(pl.coalesce("d" + pl.col("document"), "s" + pl.col("segment_id"))).to_series()
        if spec.in_order
        else new_items["segment_id"]
    )
    cluster_codes, strata = encode_values(clusters)[1], encode_values(new_items["domain"])[1] + 1
    if spec.in_order and not new_items["domain"].count():
        # Otherwise a few long documents may fill the sample.
        strata = (np.log(np.bincount(cluster_codes)) / np.log(_LENGTH_RATIO)).astype(np.int64)[cluster_codes]
    rng = np.random.default_rng(pool.shuffler.getrandbits(64))
    position = pl.lit(pl.Series(draw_positions(cluster_codes, strata, rng)))
    if spec.in_order:
        by_document = stored.segments.unique("document", keep="last")
        documents = new_items.select("document").join(by_document, "document", "left", maintain_order="left")
        offset = _PART_OFFSET * (pl.col("place").fill_null(0) // MAX_DOCUMENT_SEGMENTS)
        position = pl.coalesce(documents["sample_position"], position) + offset
    by_segment = stored.candidates.unique("segment_id", keep="last").select(
        "segment_id", "sample_position", "stratum", stored_domain="domain"
    )
    return new_items.join(by_segment, "segment_id", "left", maintain_order="left").with_columns(
        sample_position=pl.coalesce("sample_position", position),
        domain=pl.coalesce("domain", "stored_domain"),
        has_stored_segment=pl.col("sample_position").is_not_null(),
    )
