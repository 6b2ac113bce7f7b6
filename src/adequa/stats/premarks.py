"""Warnings about ratings that began from a judge's pre-marked errors."""

import polars as pl

from adequa.stats.ratings import Ratings

PREMARK_COUNTS = ("premarks_kept", "premarks_changed", "premarks_removed", "spans_added")
# With fewer pre-marked errors, a careful rater could agree with all of them.
_MIN_PREMARKS_TO_FLAG = 20
_MAX_NAMED_RATERS = 10


def list_premarking_scorers(ratings: Ratings) -> list[str]:
    """Return the scorers whose error spans any rater saw."""
    if "premarked_by" not in ratings.rows.columns:
        return []
    return ratings.rows["premarked_by"].replace("", None).drop_nulls().unique(maintain_order=True).to_list()


def find_accepting_raters(ratings: Ratings) -> list[str]:
    """Return the raters who kept every pre-marked error, out of enough to tell, and added none."""
    if not list_premarking_scorers(ratings) or not set(PREMARK_COUNTS) <= set(ratings.rows.columns):
        return []
    kept, *edits = (pl.col(name).cast(pl.Float64, strict=False).sum() for name in PREMARK_COUNTS)
    raters = (
        ratings.rows.filter(~pl.col("excluded"))
        .unique("row", maintain_order=True)
        .group_by("rater", maintain_order=True)
    )
    is_accepting = (kept >= _MIN_PREMARKS_TO_FLAG) & (pl.sum_horizontal(edits) == 0)
    return raters.agg(is_accepting=is_accepting).filter("is_accepting")["rater"].to_list()


def collect_premark_warnings(ratings: Ratings) -> list[str]:
    if not (scorers := list_premarking_scorers(ratings)):
        return []
    warnings = [
        f"Raters saw the errors that {', '.join(scorers)} had marked. Their ratings are "
        "not independent of it, so its saving and their agreement say little about its accuracy."
    ]
    if raters := find_accepting_raters(ratings):
        names = ", ".join(raters[:_MAX_NAMED_RATERS]) + " and others" * (len(raters) > _MAX_NAMED_RATERS)
        warnings.append(
            f"These raters kept every pre-marked error and added none: {names}. Check their work."
        )
    return warnings
