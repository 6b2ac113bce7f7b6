"""Parses the lines of WMT's `.docs` files: a domain, a tab and a document id."""

import polars as pl


def split_domains(items: pl.DataFrame) -> pl.DataFrame:
    """Move the part before a tab in each `document` of `items` to a new `domain` column."""
    line = pl.col("document")
    if not items["document"].str.contains("\t", literal=True).any():
        return items
    name = line.str.replace(r"^[^\t]*\t", "").str.strip_chars()
    domain = line.str.extract(r"^([^\t]*)\t").str.strip_chars()
    # An id that occurs in several domains names several documents.
    is_ambiguous = domain.n_unique().over(name) > 1
    qualified = pl.concat_str(domain, name, separator="/", ignore_nulls=True)
    return items.with_columns(domain=domain, document=pl.when(is_ambiguous).then(qualified).otherwise(name))
