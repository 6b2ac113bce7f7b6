"""Builds the rows of `units` for new items, with the content that raters see."""

import json
import unicodedata

import numpy as np
import polars as pl

from adequa.errors import InputError
from adequa.stats import allocation, sampling
from adequa.stats.arrays import Floats
from adequa.studies.kinds.rating.localisation import build_unit_content
from adequa.studies.kinds.rating.spans import parse_prefilled_spans
from adequa.studies.kinds.rating.spec import RatingSpec
from adequa.studies.participants import pool

# The characters that Python's `str.strip` removes. Polars' default lacks U+001C to U+001F.
WHITESPACE = "".join(filter(str.isspace, map(chr, range(0x3001))))
CONTEXT_COLUMNS = ("media", "has_text", "instructions")


def build_unit_keys(rows: pl.DataFrame, *, by_system: bool) -> pl.DataFrame:
    """Return the columns in which the items of one unit are equal."""
    texts = rows["translation"].fill_null("").rechunk()
    # Python skips normalized text with a quick check, and so is several times faster than `str.normalize`.
    indices = (texts.str.len_bytes() > texts.str.len_chars()).arg_true()
    is_normalized = [unicodedata.is_normalized("NFC", text) for text in texts.gather(indices).to_list()]
    indices = indices.filter(~pl.Series(is_normalized, dtype=pl.Boolean))
    texts = texts.scatter(indices, texts.gather(indices).str.normalize("NFC"))
    return rows.select("segment_id", *["system"] * by_system, text=texts.str.strip_chars(WHITESPACE))


def build_unit_rows(spec: RatingSpec, first_items: pl.DataFrame) -> pl.DataFrame:
    """Return a row for each of `first_items`, without `study_id` and the columns that depend on the stage."""
    weight, variance = allocation.UNRATED
    positions: Floats = first_items["sample_position"].to_numpy()
    priority = (
        pl.Series(sampling.compute_priority(positions, np.asarray(weight), np.asarray(0.0)))
        if spec.follows_sample
        else pl.lit(allocation.compute_variance_reduction(weight, variance, 0.0) * spec.design.adaptive)
    )
    return first_items.select(
        "sample_position",
        "stratum",
        name="item",
        segment="segment_id",
        content=_encode_contents(spec, first_items),
        shuffle=pl.Series(np.fromiter(iter(pool.shuffler.random, None), float, first_items.height)),
        priority=priority,
        weight=weight,
        variance=variance,
        open=True,
        needs_link="has_stored_segment",
    )


def _encode_contents(spec: RatingSpec, rows: pl.DataFrame) -> pl.Series:
    """Return the JSON object of each row. An optional key is omitted, not null, where it has no value."""
    members: list[pl.Expr] = [
        pl.when(pl.col(name).is_not_null()).then(_encode_member(name))
        for name in CONTEXT_COLUMNS
        if rows[name].count()
    ]
    if rows["place"].count():
        names = pl.struct(names=pl.concat_list("document", "system")).struct.json_encode()
        names = names.str.strip_prefix('{"names":[').str.strip_suffix("]}")
        members.append(pl.format('"place":[{},{}]', names, "place"))
    texts = pl.struct("source", "translation", "reference").struct.json_encode()
    if members:
        suffix = pl.concat_str(["," + member for member in members] + [pl.lit("}")], ignore_nulls=True)
        texts = texts.str.head(-1) + suffix
    contents = rows.select(texts).to_series()
    # Only the units with review details or prefilled spans are decoded again.
    indices = (rows["spans"].is_not_null() & bool(spec.severities) | spec.localisation).arg_true()
    inputs = rows.select("item", "extra", "spans", content=contents)[indices]
    return contents.scatter(
        indices, pl.Series([_add_annotations(spec, *row) for row in inputs.iter_rows()], dtype=pl.String)
    )


def _encode_member(name: str) -> pl.Expr:
    return pl.struct(name).struct.json_encode().str.strip_prefix("{").str.strip_suffix("}")


def _add_annotations(spec: RatingSpec, item_id: str, extra: str, spans: str | None, encoded: str) -> str:
    content = json.loads(encoded)
    if spec.localisation:
        content |= build_unit_content(spec, content | {"extra": json.loads(extra)})
    if spans and spec.severities:
        try:
            content["spans"] = parse_prefilled_spans(spec, content, spans)
        except InputError as error:
            raise InputError(f"The spans of item {item_id!r}: {error}") from None
    return json.dumps(content, ensure_ascii=False)
