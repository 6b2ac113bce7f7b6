"""Reads the items of a rating study and the media files that they refer to."""

import re
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from adequa.errors import InputError, LimitError, Message
from adequa.formats.items.documents import split_domains
from adequa.formats.ratings.item_ids import get_similar_id_warnings
from adequa.formats.tables.columns import normalize_header
from adequa.formats.tables.source import Upload, get_source_name
from adequa.limits import MAX_FILE_BYTES
from adequa.studies import media
from adequa.studies.input_files import InputFiles
from adequa.studies.kinds.rating.input_checks import get_alignment_warnings
from adequa.studies.kinds.rating.spec import RatingSpec

# The temporary column with the bytes of each item's media file, until they are stored.
MEDIA_BYTES = "media bytes"

# Columns that raters see with every translation of a segment. Differing values would identify a system.
SEGMENT_COLUMNS = ("media", "instructions")


def read_items(input_files: InputFiles, spec: RatingSpec) -> pl.DataFrame:
    table = input_files.read_translations(spec.localisation)
    if input_files.documents is not None:
        table = split_domains(table)
    if "spans" in map(normalize_header, table["system"].drop_nulls().unique()):
        raise InputError(
            "A column 'spans' needs a table with a row for each translation, and a column 'system'."
        )
    for name in ("spans", *SEGMENT_COLUMNS):
        if name not in table.columns:
            table = table.rename(
                dict.fromkeys([h for h in table.columns if normalize_header(h) == name][:1], name)
            )
        if name in SEGMENT_COLUMNS and name in table.columns:
            table = _fill_segment_column(table, name)
    # The protocol cesa also applies to separate segments, each of which is then a document.
    if spec.in_order and spec.protocol != "cesa" and not table["document"].count():
        raise InputError("`in_order` follows documents, and these items name none. Give each its document.")
    if spec.against != "source":
        without_reference = table.filter(pl.col("reference").fill_null("").str.strip_chars() == "")["item"]
        if len(without_reference):
            raise InputError(
                f"Raters are to see a reference, and the item {without_reference[0]!r} has none. "
                'Give one for every segment, or set against = "source".'
            )
    if "media" not in table.columns or input_files.table is None:
        return table
    if len({Path(each).resolve().parent for each in input_files.tables if not isinstance(each, Upload)}) > 1:
        raise InputError(
            "Paths under 'media' are relative to their table, and these tables are in several directories. "
            "Move them into one, or add one table at a time."
        )
    bytes_by_path, total_bytes = {}, 0
    for path in table["media"].drop_nulls().unique(maintain_order=True):
        # URLs are not fetched: a URL refers to the local file with the same name.
        local_path = unquote(re.split("[?#]", path)[0].rpartition("/")[2]) if "://" in path else path
        try:
            bytes_by_path[path] = media.read_media(
                input_files.resolve_reference(input_files.table, local_path)
            )
        except InputError as error:
            remedy = "" if local_path == path else f" Download {path} and keep it beside the table."
            raise type(error)(
                Message(f"{get_source_name(input_files.table)}: ", str(error), remedy)
            ) from None
        if (total_bytes := total_bytes + len(bytes_by_path[path])) > MAX_FILE_BYTES:
            limit = f"{MAX_FILE_BYTES // 1024**3} GB"
            raise LimitError(f"The media pass the limit of {limit} at one time. Add the items in parts.")
    schema = {"media": pl.String, MEDIA_BYTES: pl.Binary}
    return table.join(
        pl.DataFrame([[*bytes_by_path], [*bytes_by_path.values()]], schema, orient="col"),
        "media",
        "left",
        maintain_order="left",
    )


def get_item_warnings(table: pl.DataFrame, spec: RatingSpec) -> list[str]:
    """Return warnings about suspicious input, and about columns that are unexpectedly shown or hidden."""
    filled = {column.name for column in table if column.count()}
    ids = {name: table[name] for name in ("document", "segment") if name in filled}
    warnings = get_alignment_warnings(table) + get_similar_id_warnings(**ids)
    if "spans" in filled and not spec.severities:
        warnings.append(
            "The items' spans are not shown. To mark errors, choose esa or mqm, or give `severities`."
        )
    if "media" in filled and spec.against == "reference":
        warnings.append('The media are not shown, since raters see only the reference. Set against = "both".')
    if "instructions" in filled:
        warnings.append("Raters see each segment's 'instructions' above it.")
    return warnings


def _fill_segment_column(table: pl.DataFrame, name: str) -> pl.DataFrame:
    """Copy the value of column `name` to all rows of its segment. Raises InputError if rows differ."""
    segment, cell_value = pl.coalesce("segment", "item"), pl.col(name).str.strip_chars().replace("", None)
    if len(differing := table.filter(cell_value.drop_nulls().n_unique().over(segment) > 1)["item"]):
        raise InputError(
            f"The item {differing[0]!r} and another of its segment differ under {name!r}, which raters see "
            "with all of a segment's translations. Make them the same, or rename the column."
        )
    return table.with_columns(cell_value.drop_nulls().first().over(segment))
