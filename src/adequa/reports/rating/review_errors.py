"""The errors behind a scorecard, as a list and as counts by type and severity."""

import polars as pl

from adequa.stats.analysis import CriterionResult
from adequa.stats.annotations import list_errors
from adequa.stats.scorecard import Scorecards, get_file_column

_SEVERITIES = ("neutral", "minor", "major", "critical")


def list_review_errors(result: CriterionResult, cards: Scorecards) -> pl.DataFrame:
    """Return a row for each error of the systems in `cards`, and for each remark without an error."""
    ratings = result.ratings

    def get_text(frame: pl.DataFrame, name: str) -> pl.Expr:
        text = pl.col(name).cast(pl.String) if name in frame.columns else pl.lit(None, pl.String)
        return text.replace("", None).alias(name)

    rows = ratings.select_scored_rows(result.criterion)
    remarks = rows.select("rater", "output", *(get_text(rows, name) for name in ("comment", "correction")))
    remarks = remarks.filter(pl.any_horizontal(pl.col("comment", "correction").is_not_null()))
    errors = list_errors(rows).join(
        remarks.unique(["rater", "output"], keep="last", maintain_order=True),
        on=["rater", "output"],
        how="full",
        coalesce=True,
        maintain_order="left_right",
    )
    items = ratings.items.join(
        cards.systems, on="system", how="semi", nulls_equal=True, maintain_order="left"
    ).select(
        "output",
        "system",
        *(get_text(ratings.items, name) for name in ("source", "translation")),
        file=get_file_column(ratings.items),
        unit=pl.coalesce(get_text(ratings.items, "key"), "segment", "item"),
    )
    marked_side = pl.when(pl.col("side") == "source").then("source").otherwise("translation")
    return items.join(errors, on="output", maintain_order="left_right").select(
        pl.col("system").alias("System"),
        pl.col("file").alias("File"),
        pl.col("unit").alias("Unit id"),
        pl.col("source").alias("Source"),
        pl.col("translation").alias("Translation"),
        marked_side.str.slice(pl.col("start"), pl.col("end") - pl.col("start"))
        .pipe(lambda text: pl.when(pl.col("start").is_not_null()).then(text))
        .alias("Marked text"),
        pl.col("category").alias("Error type"),
        pl.col("severity").alias("Severity"),
        pl.col("weight").alias("Penalty points"),
        pl.col("comment").alias("Comment"),
        pl.col("correction").alias("Correction"),
    )


def count_review_errors(errors: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """Return the number of `errors` of each severity, for each value of `keys`."""
    errors = errors.drop_nulls("Severity")
    severities = dict.fromkeys([*_SEVERITIES, *errors["Severity"].unique().sort()])
    return (
        errors.group_by(keys)
        .agg(
            *((pl.col("Severity") == name).sum().alias(f"{name.capitalize()} errors") for name in severities),
            pl.sum("Penalty points"),
        )
        .sort(keys)
    )
