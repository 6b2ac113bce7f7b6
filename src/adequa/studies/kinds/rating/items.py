"""Stores the items of a rating study. Identical translations of a segment share one unit of work.

An `in_order` study shares none: a segment is rated within each system's document, and counts for that system.
"""

from collections.abc import Mapping

import polars as pl
import sqlalchemy as sa

from adequa.errors import InputError
from adequa.formats.items.reader import COLUMNS
from adequa.stats import allocation, sampling
from adequa.studies import media
from adequa.studies.kinds.rating import horizon
from adequa.studies.kinds.rating.item_reader import MEDIA_BYTES
from adequa.studies.kinds.rating.matching import match_items
from adequa.studies.kinds.rating.positions import assign_document_indices, assign_positions
from adequa.studies.kinds.rating.spec import RatingSpec, get_rating_spec
from adequa.studies.kinds.rating.stored_items import MEDIA_TYPE, SEGMENT_ID, StoredItems
from adequa.studies.kinds.rating.tables import items
from adequa.studies.kinds.rating.unit_rows import (
    CONTEXT_COLUMNS,
    WHITESPACE,
    build_unit_keys,
    build_unit_rows,
)
from adequa.studies.kinds.rating.withdrawal import update_retired_units
from adequa.studies.store import Transaction, VersionChangedError
from adequa.studies.store.schema import units
from adequa.studies.study import AddItemsResult, Study, adjust_study_size, increment_revision

# The weight of a unit that cannot be ranked, since its segment has no other.
UNRANKABLE_WEIGHT = 0.0

_ITEM_COLUMNS = ("item", "system", "segment", "document", "domain", "place", "metric", "gold", "extra")


def add_items(tx: Transaction, study: Study, table: pl.DataFrame) -> AddItemsResult:
    """Atomically store the rows of `table`, from `adequa.formats.items.reader`, and return the counts."""
    return insert_items(tx, study, table)[0]


def insert_items(
    tx: Transaction, study: Study, table: pl.DataFrame, successors: Mapping[str, str] = {}
) -> tuple[AddItemsResult, pl.Series]:
    """Add the rows like `add_items`, and also return the study's segment id for each row of `table`.

    `successors` maps a replaced system to its replacement, which takes over its unchanged units.
    """
    spec, stored = get_rating_spec(study), StoredItems(tx.connection, study.id, table["source"])
    rows = _convert_extra_columns(table, _store_media(tx, study, table))
    rows, warnings = match_items(rows, stored, has_generated_ids=table["numbered"].any())
    new_items = _inherit_segment_context(rows.filter("is_new"), stored)
    _validate_items(spec, new_items, stored.items)
    unit_count = _insert_new_items(tx, study, new_items, stored, successors) if new_items.height else 0
    added = AddItemsResult(
        new_items.height, new_items.height - unit_count, rows.height - new_items.height, warnings
    )
    return added, rows["segment"]


def _insert_new_items(
    tx: Transaction, study: Study, new_items: pl.DataFrame, stored: StoredItems, successors: Mapping[str, str]
) -> int:
    """Insert `new_items` and the units that they need, and return the number of new units."""
    spec = get_rating_spec(study)
    new_items = assign_positions(spec, assign_document_indices(new_items, stored), stored)
    unit_ids, first_indices = _find_units(spec, new_items, stored.candidates, successors)
    is_first = unit_ids.is_null() & first_indices.is_first_distinct()
    unit_rows = build_unit_rows(spec, new_items.filter(is_first))
    segment_count = pl.concat([stored.segments["segment_id"], new_items["segment_id"]]).n_unique()
    counts = (
        (stored.items.height, stored.segments.height),
        (stored.items.height + new_items.height, segment_count),
    )
    # Everything is computed before the first write, which takes the lock that participants wait for.
    depth, is_later_stage = horizon.plan_added_items(tx.connection, study, *counts)
    if unit_rows.height:
        unit_rows = unit_rows.with_columns(
            study_id=study.id,
            quota=pl.lit(depth if spec.design.adaptive else None, pl.Int64),
            needs_link=pl.col("needs_link") & is_later_stage,
        )
        unit_ids = unit_ids.scatter(is_first.arg_true(), tx.insert_rows(units, unit_rows))
    tx.insert_rows(
        items, new_items.select(*_ITEM_COLUMNS, study_id=study.id, unit_id=unit_ids[first_indices])
    )
    adjust_study_size(tx, study.id, unit_rows.height)
    if horizon.record_added_items(tx, study, *counts) != (depth, is_later_stage):
        # Answers that arrived before the lock was taken have changed the plan.
        raise VersionChangedError
    if spec.measure == "rank":
        _close_unrankable_units(tx, study)
    increment_revision(tx, study.id)
    if stored.items["withdrawn"].any():
        update_retired_units(tx, study)
    return unit_rows.height


def _find_units(
    spec: RatingSpec, new_items: pl.DataFrame, stored: pl.DataFrame, successors: Mapping[str, str]
) -> tuple[pl.Series, pl.Series]:
    """Return each new item's stored unit id or null, and the index of the first new item with its unit."""
    replaced = stored.filter(pl.col("system").is_in([*successors]))
    stored = pl.concat([stored, replaced.with_columns(pl.col("system").replace(successors))])
    keys, stored_keys = (build_unit_keys(rows, by_system=spec.in_order) for rows in (new_items, stored))
    stored_units = stored_keys.with_columns(stored["unit_id"]).unique(keys.columns, keep="last")
    matches = keys.join(stored_units, keys.columns, "left", nulls_equal=True, maintain_order="left")
    return matches["unit_id"], keys.with_row_index().select(pl.first("index").over(keys.columns)).to_series()


def _store_media(tx: Transaction, study: Study, table: pl.DataFrame) -> pl.Series:
    """Store the media files of `table`, and return the URL and kind of each row's file, or null."""
    if MEDIA_BYTES not in table.columns:
        return pl.repeat(None, table.height, dtype=MEDIA_TYPE, eager=True)
    files = table.select("media", MEDIA_BYTES).drop_nulls().unique("media")
    stored = [media.store_media(tx, study.id, content) for _, content in files.iter_rows(buffer_size=1)]
    files = files.select("media", file=pl.Series(stored, dtype=MEDIA_TYPE))
    return table.select("media").join(files, "media", "left", maintain_order="left")["file"]


def _convert_extra_columns(table: pl.DataFrame, media_files: pl.Series) -> pl.DataFrame:
    """Return the standard columns of `table`, the others as JSON in `extra`, and the values they supply."""
    extra = table.drop(*COLUMNS, "numbered", MEDIA_BYTES, strict=False)

    def get_texts(name: str | None) -> pl.Expr:
        return pl.lit(extra[name] if name and name in extra.columns else None, pl.String)

    # A table requires a source, so the media file's name may be a placeholder for it.
    has_text = pl.col("source").str.strip_chars(WHITESPACE) != get_texts("media")
    return table.select(
        *COLUMNS,
        SEGMENT_ID,
        extra=pl.lit(extra.to_struct().struct.json_encode() if extra.width else "{}"),
        domain=get_texts(sampling.find_domain_column(extra.columns)).replace("", None),
        spans=get_texts("spans").str.strip_chars(WHITESPACE).replace("", None),
        media=media_files,
        has_text=pl.when(media_files.is_not_null()).then(has_text)
        if media_files.count()
        else pl.lit(None, pl.Boolean),
        instructions=get_texts("instructions").replace("", None),
    )


def _inherit_segment_context(new_items: pl.DataFrame, stored: StoredItems) -> pl.DataFrame:
    """Copy the media, instructions and any missing reference from each stored segment to `new_items`."""
    reference = pl.when(pl.col("reference") != "").then("reference")
    by_segment = stored.candidates.group_by("segment_id").agg(
        pl.col(CONTEXT_COLUMNS).last(), reference.drop_nulls().last(), is_stored=pl.len() > 0
    )
    return (
        new_items.join(by_segment, "segment_id", "left", suffix="_stored", maintain_order="left")
        .with_columns(
            *(
                pl.when("is_stored").then(f"{name}_stored").otherwise(name).alias(name)
                for name in CONTEXT_COLUMNS
            ),
            reference=pl.coalesce(reference, "reference_stored"),
        )
        .select(new_items.columns)
    )


def _validate_items(spec: RatingSpec, new_items: pl.DataFrame, stored: pl.DataFrame) -> None:
    """Raise InputError if a gold score is off the scale, or a check or the aim lacks the items it needs."""
    for criterion in spec.criteria:
        invalid = new_items.select("item", "gold").filter(
            ~pl.col("gold").is_between(criterion.low, criterion.high)
        )
        for item_id, gold in invalid.head(1).rows():
            raise InputError(
                f"The gold score {gold:g} of item {item_id!r} is off the scale of "
                f"{criterion.name}, {criterion.low:g} to {criterion.high:g}."
            )
    for name, share in (("gold", spec.checks.gold), ("reference", spec.checks.reference)):
        if share and stored.is_empty() and not new_items[name].count():
            raise InputError(f"`checks.{name}` needs items with a {name} column, and these have none.")
    if pl.concat([stored["system"], new_items["system"]]).drop_nulls().n_unique() < spec.min_system_count:
        count_name = "two" if spec.min_system_count == 2 else "one"
        raise InputError(f"The aim {spec.aim!r} compares systems, so the study needs at least {count_name}.")


def _close_unrankable_units(tx: Transaction, study: Study) -> None:
    """Close each unit that is the only one of its segment, and reopen those that no longer are.

    Raises InputError if no unit can be ranked.
    """
    in_study = units.c.study_id == study.id
    singleton_ids = (
        sa.select(sa.func.min(units.c.id))
        .where(in_study)
        .group_by(units.c.segment)
        .having(sa.func.count() == 1)
    )
    reopened = sa.update(units).where(in_study, units.c.weight == UNRANKABLE_WEIGHT)
    tx.execute(reopened.values(weight=allocation.UNRATED[0], open=True))
    tx.execute(
        sa.update(units)
        .where(units.c.id.in_(singleton_ids.correlate(None)))
        .values(weight=UNRANKABLE_WEIGHT, open=False)
    )
    if not tx.execute(
        sa.select(units.c.id).where(in_study, units.c.weight != UNRANKABLE_WEIGHT).limit(1)
    ).first():
        raise InputError("There is nothing to rank: no segment has two different translations.")
