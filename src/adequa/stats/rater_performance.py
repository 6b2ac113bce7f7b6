"""Each rater's speed, hidden checks and agreement with the other raters, on a study's first criterion."""

import polars as pl

from adequa.stats.ratings import Ratings, Scale
from adequa.text.word_count import count_words

# A repeat or a gold item passes if its score is within this share of the scale of the expected score.
CHECK_TOLERANCE = 0.25
# A correlation needs this many translations that another rater has also rated.
MIN_SHARED_RATINGS = 5


def measure_rater_performance(ratings: Ratings) -> pl.DataFrame:
    """Return one row for each rater of a study's `ratings`, including excluded raters.

    The columns are rater, active_seconds, words_per_hour, checks, checks_passed, shared_ratings and
    agreement. Words are the source words of each timed rating, checks included.
    """
    rows = ratings.rows.filter(criterion=next(iter(ratings.scales)))
    source = pl.col("source") if "source" in ratings.items.columns else pl.lit(None, pl.String)
    word_counts = ratings.items.unique("output").select("output", words=count_words(source))
    seconds = pl.col("seconds").sum()
    speed = (
        rows.join(word_counts, on="output", how="left")
        .group_by("rater")
        .agg(
            active_seconds=seconds,
            words_per_hour=pl.when(seconds > 0).then(
                3600 * pl.col("words").filter(pl.col("seconds").is_not_null()).sum() / seconds
            ),
        )
    )
    return speed.join(measure_rater_quality(ratings), on="rater")


def measure_rater_quality(ratings: Ratings) -> pl.DataFrame:
    """Return the columns of `measure_rater_performance` that need neither texts nor times."""
    criterion, scale = next(iter(ratings.scales.items()))
    rows = ratings.rows.filter(criterion=criterion)
    return (
        rows.select(pl.col("rater").unique())
        .join(_count_passed_checks(ratings, rows, scale), on="rater", how="left")
        .join(_correlate_with_others(rows), on="rater", how="left")
        .with_columns(pl.col("checks", "checks_passed", "shared_ratings").fill_null(0))
    )


def _count_passed_checks(ratings: Ratings, rows: pl.DataFrame, scale: Scale) -> pl.DataFrame:
    """Compare each copy with the rater's own score of its original, and each gold item with its gold score.

    A degraded copy must score lower, and is not counted if the original has the lowest possible score. A
    reference must not score lower by more than the tolerance.
    """
    tolerance, difference = CHECK_TOLERANCE * scale.span, pl.col("score") - pl.col("expected")
    scored = rows.filter(type="SYSTEM")
    originals = scored.group_by("rater", "output").agg(expected=pl.mean("score"))
    gold_scores = ratings.known.join(ratings.items.select("item", "output"), on="item")
    copies = rows.filter(pl.col("type") != "SYSTEM")
    if ratings.design.samples_documents:
        # A segment that systems share is repeated in each of their documents, which is not a check.
        shared_outputs = ratings.items["output"].filter(ratings.items["output"].is_duplicated())
        copies = copies.filter(
            (pl.col("type") != "REPEAT") | ~pl.col("output").is_in(shared_outputs.implode())
        )
    checks = pl.concat(
        [
            copies.join(originals, on=["rater", "output"]),
            scored.join(gold_scores.group_by("output").agg(expected=pl.mean("score")), on="output"),
        ]
    ).filter((pl.col("type") != "BAD_REF") | (pl.col("expected") > scale.low) | (difference != 0))
    has_passed = (
        pl.when(pl.col("type") == "BAD_REF")
        .then(difference < 0)
        .when(pl.col("type") == "REF")
        .then(difference >= -tolerance)
        .otherwise(difference.abs() <= tolerance)
    )
    return checks.group_by("rater").agg(checks=pl.len(), checks_passed=has_passed.sum())


def _correlate_with_others(rows: pl.DataFrame) -> pl.DataFrame:
    """Return Pearson's r between each rater's scores and the mean of the other, not excluded, raters."""
    cells = rows.filter(type="SYSTEM").group_by("rater", "output").agg(pl.mean("score"), pl.first("excluded"))
    weight = (~pl.col("excluded")).cast(pl.Float64)
    other_count = weight.sum().over("output") - weight
    other_sum = (weight * pl.col("score")).sum().over("output") - weight * pl.col("score")
    shared = cells.with_columns(others=(other_sum / other_count).round(9)).filter(other_count > 0)
    is_defined = (pl.len() >= MIN_SHARED_RATINGS) & (pl.n_unique("score") > 1) & (pl.n_unique("others") > 1)
    return shared.group_by("rater").agg(
        shared_ratings=pl.len(), agreement=pl.when(is_defined).then(pl.corr("score", "others"))
    )
