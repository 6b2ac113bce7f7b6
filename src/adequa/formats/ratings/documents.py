"""Adds the documents and domains of a `.docs` file to ratings."""

from dataclasses import replace

import polars as pl

from adequa.errors import InputError, Message, Setting
from adequa.formats.items.documents import split_domains
from adequa.formats.tables.columns import format_truncated_list
from adequa.formats.tables.source import Source, read_lines
from adequa.stats.ratings import Ratings
from adequa.stats.sampling import find_domain_column


def attach_documents(ratings: Ratings, source: Source) -> Ratings:
    """Return `ratings` with each item's document and domain from `source`, which has a line per segment.

    Items that name their documents are matched by that name. Otherwise a segment id is a line number, from 1.
    Raises InputError if an item has no match.
    """
    lines = split_domains(pl.DataFrame({"document": read_lines(source)}, {"document": pl.String}))
    lines = lines.with_columns(pl.col("document").str.strip_chars()).with_row_index("segment", 1)
    lines = lines.filter(pl.col("document") != "").cast({"segment": pl.String})
    key = "document" if ratings.items["document"].count() else "segment"
    lines = lines if key == "segment" else lines.drop("segment").unique("document")
    unmatched = ratings.items.join(lines, on=key, how="anti", maintain_order="left")[key].unique(
        maintain_order=True
    )
    if len(unmatched):
        names = format_truncated_list((repr(name) for name in unmatched), 3)
        remedy = (
            Message(
                "Give the file of this test set, or select its language pair ",
                Setting("pair", preposition="with"),
                ".",
            )
            if key == "document"
            else "Ratings without a `document` column need segment ids that are line numbers, counted from 1."
        )
        raise InputError(Message(f"The file of documents has no line for the {key} {names}. ", remedy))
    replaced = [name for name in lines.columns if name != key] + [
        find_domain_column(ratings.items.columns)
    ] * ("domain" in lines.columns)
    items = ratings.items.drop(filter(None, replaced), strict=False).join(
        lines, on=key, maintain_order="left"
    )
    order = [name for name in ratings.items.columns if name in items.columns]
    return replace(ratings, items=items.select(*order, pl.exclude(order)))
