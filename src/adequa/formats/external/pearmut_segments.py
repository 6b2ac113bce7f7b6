"""The segment model and segment id handling shared by the Pearmut campaign and annotation readers."""

from typing import Any

import polars as pl
from pydantic import BaseModel, ConfigDict

from adequa.formats.external.converted_table import add_warning
from adequa.formats.external.spans import ExternalSpan
from adequa.formats.ratings.item_ids import has_multiple_values, number_distinct_rows
from adequa.formats.tables.columns import normalize_header
from adequa.formats.tables.lenient_reader import PartialTable

_METADATA_KEYS = {"domain", "genre", "topic", "category", "note", "context"}


class Segment(BaseModel):
    """A segment of a campaign, repeated in each annotation. Pearmut preserves extra keys."""

    model_config = ConfigDict(extra="allow")

    tgt: dict[str, str]
    src: str | None = None
    ref: str | None = None
    item_id: str | None = None
    instructions: str | None = None
    skippable: bool | None = None
    error_spans: dict[str, list[ExternalSpan]] | None = None
    validation: dict[str, Any] | None = None

    @property
    def document(self) -> str | None:
        extra = self.model_extra or {}
        names = (extra.get(name) for name in ("doc_id", "document_id", "document", "doc"))
        return next((name for name in names if isinstance(name, str)), None)

    @property
    def metadata(self) -> dict[str, str]:
        """The extra keys, such as `domain`, by which results can be grouped."""
        extra = (self.model_extra or {}).items()
        return {
            name: value
            for name, value in extra
            if isinstance(value, str) and normalize_header(name) in _METADATA_KEYS
        }


def is_form(document: Any) -> bool:
    return isinstance(document, list) and any(isinstance(each, dict) and "form" in each for each in document)


def number_repeated_ids(
    partial_table: PartialTable, rows: pl.DataFrame, *scope: str
) -> tuple[PartialTable, pl.DataFrame]:
    """Append "#1", "#2", ... to each `segment` id that has several sources within the columns `scope`.

    Pearmut does not require unique ids. Return `partial_table` with any warning, and the new rows.
    """
    text = pl.coalesce("source", "reference").str.normalize("NFKC").str.replace_all(r"\s", "")
    keys = rows.select(id=pl.struct(*scope, "segment"), text=text).with_row_index()
    if not has_multiple_values(keys, "text", within="id"):
        return partial_table, rows
    keys = keys.with_columns(version=pl.col("index").min().over("id", "text"))
    version = pl.col("version").rank("dense").over("id")
    suffix = keys.select(pl.when(pl.col("version").n_unique().over("id") > 1).then(version)).to_series()
    partial_table = add_warning(
        partial_table, "an item_id that comes with several sources is numbered for each of them."
    )
    return partial_table, rows.with_columns(
        segment=pl.concat_str("segment", suffix, separator="#", ignore_nulls=True)
    )


def fill_segment_ids(rows: pl.DataFrame) -> pl.DataFrame:
    """Return `rows` with missing `segment` and `document` ids generated, and without the column `screen`.

    Rows with the same `screen` were displayed on one page, and form one document.
    """
    if rows["segment"].has_nulls():
        is_bare = pl.col("source").is_null() & pl.col("reference").is_null()
        number = number_distinct_rows(
            rows.select("document", "source", "reference", pl.when(is_bare).then("translation"))
        )
        rows = rows.with_columns(
            pl.col("segment").fill_null("#" + number if rows["segment"].count() else number)
        )
    if has_multiple_values(rows, "document", within="segment"):
        rows = rows.with_columns(
            segment=pl.concat_str("document", "segment", separator=":", ignore_nulls=True)
        )
    segment = pl.col("segment")
    rows = rows.with_columns(page=pl.when(segment.n_unique() > 1).then(segment.first()).over("screen"))
    return rows.with_columns(pl.coalesce("document", pl.col("page").first().over("segment"))).drop(
        "screen", "page"
    )
