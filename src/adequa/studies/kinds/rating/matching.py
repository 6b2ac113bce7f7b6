"""Matches added items to the stored systems, segments and items of a rating study."""

from collections import defaultdict
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from adequa.errors import InputError
from adequa.formats.tables.columns import format_truncated_list
from adequa.studies.kinds.rating.stored_items import SEGMENT_ID, StoredItems
from adequa.studies.matching import (
    MIN_SHARED_FRACTION,
    describe_renamed_systems,
    match_system_names,
    normalize_texts,
)

# Bounds the search among segments that share one source, such as the prompt of a listening task.
_MAX_CANDIDATES = 50
_MAX_LISTED_SYSTEMS = 6
_DERIVED_ITEM_ID = pl.concat_str("system", "segment_id", separator=":")

# The normalized translations by segment id and system.
_Outputs = dict[str, dict[str | None, set[str]]]


class _Segment(NamedTuple):
    segment_id: str
    source_key: str
    document: str | None
    media: dict[str, Any] | None
    instructions: str | None

    def has_same_context(self, stored: "_Segment") -> bool:
        """Return whether the media and instructions set for this segment equal those of `stored`."""
        return self.media in (None, stored.media) and self.instructions in (None, stored.instructions)


def match_items(
    added: pl.DataFrame, stored: StoredItems, *, has_generated_ids: bool
) -> tuple[pl.DataFrame, list[str]]:
    """Return `added` under the study's names and ids, with the boolean column `is_new`, and warnings.

    `has_generated_ids` says that the ids in `added` are row numbers. Raises InputError for changed output.
    """
    if stored.items.is_empty():
        return added.with_columns(is_new=True), []
    added, warnings = _rename_systems(added, stored.items)
    stored_outputs = _select_outputs(stored.candidates, added)
    added = added.with_columns(output=_normalize_shared_outputs(added, stored_outputs))
    segments = added.filter(pl.col("segment_id").is_first_distinct())
    segments = segments.with_columns(source_key=normalize_texts(segments["source"]))
    matches = _match_segments(segments, stored.segments, added, stored_outputs, has_generated_ids)
    new_segments = segments.join(matches, "segment_id", "anti", maintain_order="left")
    if has_generated_ids:
        used_ids = pl.concat([stored.segments["segment_id"], stored.items["item"]])
        free_ids = _generate_free_ids(used_ids, new_segments.height + added.height)
        new_ids = new_segments.select("segment_id", stored_id=free_ids.head(new_segments.height))
        added = _reassign_segment_ids(added, pl.concat([matches, new_ids]), stored.segments, True)
        added = _mark_new_items(added, stored, stored_outputs, True)
        added = _renumber_items_without_system(added, used_ids, free_ids.slice(new_segments.height))
    else:
        _reject_reused_segment_ids(new_segments, stored.segments)
        added = _reassign_segment_ids(added, matches, stored.segments, False)
        added = _mark_new_items(added, stored, stored_outputs, False)
    warnings += _get_repeated_source_warnings(new_segments, stored.segments)
    all_items = pl.concat(
        each.select("system", "segment_id") for each in (stored.items, added.filter("is_new"))
    )
    return added.drop("output"), warnings + _get_coverage_warnings(all_items)


def _list_systems(rows: pl.DataFrame) -> list[str]:
    return rows["system"].drop_nulls().unique(maintain_order=True).to_list()


def _rename_systems(added: pl.DataFrame, stored: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    if not (stored_names := match_system_names(_list_systems(added), _list_systems(stored))):
        return added, []
    item, system = pl.col("item"), pl.col("system")
    renamed_item = (
        pl.when(item.str.starts_with(system + ":"))
        .then(system.replace(stored_names) + item.str.strip_prefix(system))
        .otherwise(item)
    )
    renamed = added.with_columns(item=renamed_item, system=system.replace(stored_names))
    return renamed.with_columns(SEGMENT_ID), describe_renamed_systems(stored_names)


def _filter_shared_systems(rows: pl.DataFrame, other: pl.DataFrame) -> pl.Series:
    """Return whether the system of each of `rows`, which may be null, occurs in `other`."""
    return rows["system"].is_in(other["system"].unique().implode(), nulls_equal=True)


def _normalize_shared_outputs(rows: pl.DataFrame, other: pl.DataFrame) -> pl.Series:
    """Return the normalized translation of each of `rows`, or null if `other` lacks its system."""
    indices = _filter_shared_systems(rows, other).arg_true()
    outputs = pl.repeat(None, rows.height, dtype=pl.String, eager=True)
    return outputs.scatter(indices, normalize_texts(rows["translation"].gather(indices)))


def _select_outputs(stored: pl.DataFrame, added: pl.DataFrame) -> pl.DataFrame:
    """Return the `stored` items of the systems in `added`, with their normalized translation as `output`."""
    rows = stored.filter(_filter_shared_systems(stored, added))
    return rows.select("segment_id", "system", "item", "source", output=normalize_texts(rows["translation"]))


def _match_segments(
    added: pl.DataFrame,
    stored: pl.DataFrame,
    added_outputs: pl.DataFrame,
    stored_outputs: pl.DataFrame,
    has_generated_ids: bool,
) -> pl.DataFrame:
    """Map each `segment_id` to a `stored_id`, one to one: by id and source, else by source alone."""
    is_known = added["source_key"].is_in(stored["source_key"].implode())
    known = added.filter(is_known)
    is_same_test_set = known.height >= MIN_SHARED_FRACTION * min(added.height, stored.height)
    same_id = known.clear() if has_generated_ids else known.join(stored, ["segment_id", "source_key"], "semi")
    matches = same_id.select("segment_id", stored_id="segment_id")
    # If most known sources have their stored id, an unknown id denotes a new segment.
    if not has_generated_ids and (not is_same_test_set or 2 * matches.height > known.height):
        return matches
    # A document with a new name and any new sentence is a new context for all its sentences.
    new_documents = {*added["document"].filter(~is_known).unique()} - {None, *stored["document"].unique()}
    unmatched, candidates = (
        each.filter(pl.col("source_key").is_in(known["source_key"].implode()))
        .join(matches, "segment_id", "anti", maintain_order="left")
        .select(_Segment._fields)
        for each in (known, stored)
    )
    stored_ids = _match_by_source(
        [*map(_Segment._make, unmatched.iter_rows())],
        [*map(_Segment._make, candidates.iter_rows())],
        (_group_outputs(added_outputs), _group_outputs(stored_outputs)),
        new_documents,
        is_same_test_set,
    )
    return pl.concat(
        [matches, pl.DataFrame([[*stored_ids], [*stored_ids.values()]], matches.schema, orient="col")]
    )


def _group_outputs(rows: pl.DataFrame) -> _Outputs:
    outputs: _Outputs = defaultdict(dict)
    for segment_id, system, output in rows.drop_nulls("output")["segment_id", "system", "output"].iter_rows():
        outputs[segment_id].setdefault(system, set()).add(output)
    return outputs


def _match_by_source(
    added: list[_Segment],
    stored: list[_Segment],
    outputs: tuple[_Outputs, _Outputs],
    new_documents: set[str],
    is_same_test_set: bool,
) -> dict[str, str]:
    """Give each of `added` in turn the best unmatched segment of `stored` with its source.

    `outputs` holds the added and the stored outputs. A segment whose output has changed is matched only if
    `is_same_test_set`.
    """

    def has_changed_output(segment: _Segment, candidate: _Segment) -> bool:
        added_texts, stored_texts = outputs[0].get(segment.segment_id), outputs[1].get(candidate.segment_id)
        if not added_texts or not stored_texts:
            return False
        return any(not texts <= stored_texts.get(system, texts) for system, texts in added_texts.items())

    unmatched: dict[str, dict[str, _Segment]] = defaultdict(dict)
    for segment in stored:
        unmatched[segment.source_key][segment.segment_id] = segment
    stored_ids = {}
    for segment in added:
        same_source = unmatched[segment.source_key]
        same_id = [same_source[segment.segment_id]] if segment.segment_id in same_source else []
        candidates = [
            candidate
            for candidate in chain(same_id, islice(same_source.values(), _MAX_CANDIDATES))
            if segment.has_same_context(candidate)
            and not (segment.document in new_documents and candidate.document)
        ]
        candidates.sort(key=lambda candidate: candidate.document != segment.document)
        unchanged = (candidate for candidate in candidates if not has_changed_output(segment, candidate))
        if match := next(chain(unchanged, candidates if is_same_test_set else ()), None):
            stored_ids[segment.segment_id] = same_source.pop(match.segment_id).segment_id
    return stored_ids


def _generate_free_ids(used_ids: pl.Series, count: int) -> pl.Series:
    """Return the `count` smallest positive integers, as text, that are not in `used_ids`."""
    used_numbers = used_ids.filter(used_ids.str.contains("^[1-9][0-9]{0,17}$")).cast(pl.Int64).unique()
    numbers = np.setdiff1d(np.arange(1, count + len(used_numbers) + 1), used_numbers, assume_unique=True)
    return pl.Series(numbers[:count]).cast(pl.String)


def _reject_reused_segment_ids(new_segments: pl.DataFrame, stored: pl.DataFrame) -> None:
    if len(reused := new_segments.join(stored, "segment_id", "semi", maintain_order="left")["segment_id"]):
        raise InputError(
            f"The study's segment {reused[0]!r} has another source text. Give new segments new ids."
        )


def _reassign_segment_ids(
    added: pl.DataFrame, id_map: pl.DataFrame, stored: pl.DataFrame, has_generated_ids: bool
) -> pl.DataFrame:
    """Move each segment of `id_map` to its `stored_id`, and update the item ids that derive from its id."""
    stored = stored.select(stored_id="segment_id", stored_source="source", stored_document="document")
    id_map, stored_id = id_map.join(stored, "stored_id", "left"), pl.col("stored_id")
    item = (
        pl.when(pl.col("system").is_null() & has_generated_ids)
        .then(stored_id)
        .when(pl.col("item") == _DERIVED_ITEM_ID)
        .then(pl.col("system") + ":" + stored_id)
    )
    return (
        added.join(id_map, "segment_id", "left", maintain_order="left")
        .with_columns(
            item=pl.coalesce(item, "item"),
            segment=pl.coalesce(stored_id, "segment"),
            # Raters must not be able to tell a later system by its source text or its context.
            source=pl.coalesce("stored_source", "source"),
            document=pl.coalesce("stored_document", "document"),
        )
        .with_columns(SEGMENT_ID)
        .select(added.columns)
    )


def _mark_new_items(
    added: pl.DataFrame, stored: StoredItems, stored_outputs: pl.DataFrame, has_generated_ids: bool
) -> pl.DataFrame:
    """Add the column `is_new`. Raises InputError if a new item would replace a stored translation."""
    keys, has_system = ["segment_id", "system"], pl.col("system").is_not_null()
    same_output = stored_outputs.select(*keys, "output").unique().with_columns(is_stored=True)
    same_system = stored_outputs.unique(keys, keep="last").select(*keys, old_item="item", old_source="source")
    same_id = stored.items.select("item", old_system="system", is_id_used=True)
    # Each system's file may number its rows from 1.
    has_foreign_id = has_system & pl.col("is_id_used") & pl.col("system").ne_missing(pl.col("old_system"))
    rows = (
        added.join(same_output, [*keys, "output"], "left", nulls_equal=True, maintain_order="left")
        .join(same_system, keys, "left", nulls_equal=True, maintain_order="left")
        .join(same_id, "item", "left", maintain_order="left")
        .with_columns(
            item=pl.when(has_foreign_id).then(_DERIVED_ITEM_ID).otherwise("item"),
            is_new=pl.col("is_stored").is_null(),
        )
    )
    # Without a system, only an explicit id distinguishes an additional translation from a changed one.
    is_changed = pl.col("old_item").is_not_null() & (has_system | has_generated_ids)
    has_used_id = pl.col("item").is_in(same_id["item"].implode()) & (has_system | (not has_generated_ids))
    conflicts = rows.with_columns(is_changed=is_changed).filter("is_new", pl.col("is_changed") | has_used_id)
    for conflict in conflicts.head(1).iter_rows(named=True):
        if conflict["is_changed"]:
            raise InputError(
                f"The study already has the item {conflict['old_item']!r}, with another translation of "
                f"{conflict['old_source'][:40]!r}. Add changed output under a new system name"
                f"{' or item id' * (conflict['system'] is None)}."
            )
        raise InputError(
            f"The study already has the item {conflict['item']!r}, with another translation. "
            "Add changed output under a new system name or item id."
        )
    return rows.select(*added.columns, "is_new")


def _renumber_items_without_system(
    added: pl.DataFrame, used_ids: pl.Series, free_ids: pl.Series
) -> pl.DataFrame:
    """Give one of `free_ids` to each new item without a system whose id is used or repeated."""
    item, is_unnamed = pl.col("item"), pl.col("is_new") & pl.col("system").is_null()
    is_used = item.is_in(used_ids.implode()) | ~item.is_first_distinct().over(is_unnamed)
    indices = added.select(is_unnamed & is_used).to_series().arg_true()
    return added.with_columns(added["item"].clone().scatter(indices, free_ids.head(len(indices))))


def _get_repeated_source_warnings(new_segments: pl.DataFrame, stored: pl.DataFrame) -> list[str]:
    repeated = new_segments.filter(
        pl.col("source_key").is_in(stored["source_key"].implode()),
        pl.col("media").is_null(),
        pl.col("instructions").is_null(),
    )["source_key"]
    if repeated.is_empty():
        return []
    return [
        "These sources were added as new segments, although the study has the same text elsewhere: "
        f"{format_truncated_list(map(repr, repeated.str.head(40).unique(maintain_order=True)), 3)}."
    ]


def _get_coverage_warnings(items: pl.DataFrame) -> list[str]:
    items_with_system = items.drop_nulls("system")
    segment_count = items_with_system["segment_id"].n_unique()
    item_counts = sorted(items_with_system["system"].value_counts().rows())
    warnings = []
    if partial := [
        f"{system} has {item_count:,}" for system, item_count in item_counts if item_count < segment_count
    ]:
        if 1 < len(partial) <= _MAX_LISTED_SYSTEMS:
            partial[-2:] = [" and ".join(partial[-2:])]
        warnings.append(
            f"Of the study's {segment_count:,} segments, "
            f"{format_truncated_list(partial, _MAX_LISTED_SYSTEMS)}. Systems compare best on the same "
            "segments."
        )
    if 0 < len(items_with_system) < len(items):
        warnings.append(
            f"{len(items) - len(items_with_system):,} of the study's translations have no system, "
            "so the comparison of systems leaves them out."
        )
    return warnings
