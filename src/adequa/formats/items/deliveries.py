"""Merges the files of a localisation review, from one vendor or several, into one table of items."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import PurePath

import polars as pl

from adequa.errors import InputError, Message, Setting
from adequa.formats.items.multiple_files import read_item_frames
from adequa.formats.items.reader import COLUMNS
from adequa.formats.tables.columns import normalize_header
from adequa.formats.tables.source import Source, get_source_name

# The normalized headers of the columns that reviewers see, in order of preference.
_DETAIL_HEADERS = {
    "file": ("file", "filename"),
    "key": ("key", "stringkey", "resname", "resourceid", "identifier"),
    "note": (
        "note",
        "notes",
        "developernote",
        "developernotes",
        "developercomment",
        "context",
        "description",
    ),
    "max_length": (
        "maxlength",
        "maxlen",
        "maxchars",
        "maxwidth",
        "characterlimit",
        "charlimit",
        "lengthlimit",
    ),
}


def read_deliveries(
    sources: Sequence[Source],
    vendors: Sequence[str | None],
    columns: Mapping[str, str],
    is_localisation: bool,
) -> pl.DataFrame:
    """Return the items of `sources`, with `file`, `key`, `note` and `max_length`. Raises InputError.

    `vendors` is empty or has each source's system name. Every unit of a vendor's files is an item. Units of
    different vendors share a segment if they have the same id and source text.
    """
    frames = [_standardize_details(*each) for each in read_item_frames(sources, columns, is_localisation)]
    paths = [PurePath(get_source_name(source)) for source in sources]
    if not vendors:
        vendors = [None] * len(paths) if columns.get("system") == "" else _infer_vendors(paths, frames)
    names = _name_files(paths, vendors)
    parts = []
    for frame, name, vendor in zip(frames, names, vendors, strict=True):
        document = pl.col("document")
        # An XLIFF file may bundle several original files.
        label = pl.concat_str(pl.lit(name), document, separator="/", ignore_nulls=True)
        label = label if frame["document"].n_unique() > 1 else pl.lit(name)
        parts.append(
            frame.with_columns(
                pl.col("system").fill_null(pl.lit(vendor, pl.String)),
                pl.col("file").fill_null(label),
                pl.lit(f"{name}:").alias("#prefix"),
                document=label,
                numbered=False,
            )
        )
    items = pl.concat(parts, how="diagonal_relaxed")
    identity = [pl.col("segment"), pl.col("source").str.normalize("NFC").str.strip_chars()]
    items = items.with_columns(pl.col("#prefix").rle_id().over("system", *identity).alias("#occurrence"))
    # Two vendors' files may have the same name and ids, and other texts.
    shared = pl.struct(segment=pl.col("#prefix") + pl.col("segment"), document="document", source="source")
    items = items.with_columns(shared.first().over(*identity, "#occurrence").struct.unnest())
    variant = pl.col("source").rank("dense").over("segment")
    items = items.with_columns(
        segment=pl.when(variant > 1).then(pl.format("{}~{}", "segment", variant)).otherwise("segment")
    )
    item = pl.coalesce(pl.concat_str("system", "segment", separator=":"), pl.col("#prefix") + pl.col("item"))
    return items.with_columns(item=item).drop("#prefix", "#occurrence")


def _standardize_details(name: str, frame: pl.DataFrame) -> pl.DataFrame:
    headers = {normalize_header(header): header for header in frame.columns if header not in COLUMNS}
    for column, synonyms in _DETAIL_HEADERS.items():
        if header := next((headers[key] for key in synonyms if key in headers), None):
            frame = frame.rename({header: column})
        else:
            frame = frame.with_columns(pl.lit(None, pl.String).alias(column))
    limits = frame["max_length"].str.strip_chars().replace("", None)
    if len(invalid := limits.filter(~limits.str.contains(r"^[0-9]{1,9}(\.0*)?$"))):
        raise InputError(f"{name}: the length limit {invalid[0]!r:.40} is not a whole number of characters.")
    segment = pl.coalesce("segment", "item")
    return frame.with_columns(
        segment=segment, key=pl.coalesce("key", segment), max_length=limits.str.extract("^([0-9]+)")
    )


def _infer_vendors(paths: Sequence[PurePath], frames: Sequence[pl.DataFrame]) -> list[str | None]:
    """Return no names unless two files translate the same units. Then use directories, or else file names."""
    rivals = [(paths[first], paths[second]) for first, second in _find_rival_files(frames)]
    if not rivals:
        return [None] * len(paths)
    for depth in range(2, min(len(path.parts) for path in paths) + 1):
        if all(first.parts[-depth] != second.parts[-depth] for first, second in rivals):
            return [path.parts[-depth] for path in paths]
    return [path.stem for path in paths]


def _find_rival_files(frames: Sequence[pl.DataFrame]) -> list[tuple[int, int]]:
    """Return the index pairs of the `frames` without systems that share most of their keys and sources."""
    units = pl.concat(
        frame.filter(pl.col("system").is_null())
        .select(unit=pl.struct("key", "source").hash().unique())
        .with_columns(index=pl.lit(index), size=pl.len())
        for index, frame in enumerate(frames)
    )
    shared = units.join(units, "unit").filter(pl.col("index") < pl.col("index_right"))
    counts = shared.group_by("index", "index_right", "size", "size_right").len()
    is_rival = 2 * pl.col("len") > pl.max_horizontal("size", "size_right")
    return counts.filter(is_rival).select("index", "index_right").rows()


def _name_files(paths: Sequence[PurePath], vendors: Sequence[str | None]) -> list[str]:
    """Return the shortest ends of `paths` that distinguish each vendor's files. Raises InputError."""
    for depth in range(1, max(len(path.parts) for path in paths) + 1):
        names = ["/".join(path.parts[-depth:]) for path in paths]
        (_, repeated_name), count = Counter(zip(vendors, names, strict=True)).most_common(1)[0]
        if count == 1:
            return names
    raise InputError(
        Message(
            f"Two files are named {repeated_name}. Leave one out, or name the vendor of each ",
            Setting("vendor", preposition="with"),
            ".",
        )
    )
