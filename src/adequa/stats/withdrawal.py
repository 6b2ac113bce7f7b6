"""Leaves items out of the comparison of systems without removing them from the ratings.

The stages of a sequential design count items by position, and the ratings of every output calibrate their
raters. An item is therefore left out by setting its system to null.
"""

from dataclasses import replace

import polars as pl

from adequa.stats.ratings import METRIC_KEYS, Ratings


def restrict_comparison(ratings: Ratings, is_compared: pl.Expr) -> Ratings:
    """Return `ratings` with a null system, and no metric scores, for items where `is_compared` is false."""
    omitted = ratings.items.filter(~is_compared.fill_null(False)).select(*METRIC_KEYS)
    return replace(
        ratings,
        items=ratings.items.with_columns(system=pl.when(is_compared).then("system")),
        metrics=ratings.metrics.join(omitted, on=list(METRIC_KEYS), how="anti", maintain_order="left"),
    )


def hide_withdrawn_systems(ratings: Ratings) -> Ratings:
    """Return `ratings` with the systems of `design.withdrawn` left out of the comparison."""
    withdrawn = ratings.design.withdrawn
    return restrict_comparison(ratings, ~pl.col("system").is_in(withdrawn)) if withdrawn else ratings


def drop_withdrawn_ratings(ratings: Ratings) -> Ratings:
    """Return `hide_withdrawn_systems(ratings)` without the rows of outputs that no active system has."""
    if not (withdrawn := ratings.design.withdrawn):
        return ratings
    active_outputs = ratings.items.filter(~pl.col("system").is_in(withdrawn).fill_null(False))["output"]
    rows = ratings.rows.filter(pl.col("output").is_in(active_outputs.implode()))
    return replace(hide_withdrawn_systems(ratings), rows=rows)
