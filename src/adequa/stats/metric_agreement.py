"""The automatic metrics' own ranking of systems, and their agreement with human ratings."""

import re

import polars as pl

from adequa.stats.aggregate import average_rater_scores
from adequa.stats.premarks import list_premarking_scorers
from adequa.stats.ratings import METRIC_KEYS, Ratings

AGREEMENT_SCHEMA = pl.Schema(
    {"metric": pl.String, "item_count": pl.Int64, "with_people": pl.Float64, "between_people": pl.Float64}
)
MIN_ITEMS = 20
# Error rates, and MetricX's raw penalty, are lower-is-better unless they have been negated.
_PENALTY_NAME = re.compile(r"(?i)metricx|(?<![a-z])(h?ter|wer|cer|errors?|penalty|distance|loss)(?![a-z])")
# A correlation with human ratings gives a metric's direction beyond this many standard errors.
_MIN_DIRECTION_Z = 3


def measure_metric_agreement(ratings: Ratings, criterion: str) -> pl.DataFrame:
    """Return Pearson's r of each metric with human ratings, beside that of one rater (AGREEMENT_SCHEMA).

    With MIN_ITEMS items that have several raters, both are measured on those items against the same target:
    the mean of an item's other raters. Otherwise `with_people` is against single ratings and `between_people`
    is null. A metric is omitted if it has fewer than MIN_ITEMS rated items, or if raters saw its error spans.
    """
    if ratings.metrics.is_empty():
        return AGREEMENT_SCHEMA.to_frame()
    score, count = pl.col("#score"), pl.len().over("output")
    scores = average_rater_scores(ratings, criterion).select("output", pl.col("score").alias("#score"))
    scores = scores.with_columns(
        pl.when(count > 1).then((score.sum().over("output") - score) / (count - 1)).alias("#others")
    )
    items = ratings.items.select(*METRIC_KEYS, "output").unique("output", keep="first")
    rows = []
    for name in ratings.metrics.drop(*METRIC_KEYS, *list_premarking_scorers(ratings), strict=False).columns:
        metric = ratings.metrics.select(*METRIC_KEYS, pl.col(name).alias("#metric")).drop_nulls()
        rated = items.join(metric, on=list(METRIC_KEYS)).join(scores, on="output")
        repeated = rated.drop_nulls("#others")
        is_repeated = repeated["output"].n_unique() >= MIN_ITEMS
        summary = (repeated if is_repeated else rated).select(
            pl.col("output").n_unique(),
            pl.corr("#metric", "#others" if is_repeated else "#score"),
            pl.corr("#score", "#others") if is_repeated else pl.lit(None),
        )
        rows.append((name, *summary.row(0)))
    table = pl.DataFrame(rows, AGREEMENT_SCHEMA, orient="row").filter(pl.col("item_count") >= MIN_ITEMS)
    return table.with_columns(pl.col(pl.Float64).fill_nan(None).round(6))


def find_penalty_metrics(metrics: pl.DataFrame, agreement: pl.DataFrame) -> list[str]:
    """Return the lower-is-better columns of `metrics`: by their `agreement` with people, or else by name."""
    is_clear = pl.col("with_people").abs() * pl.col("item_count").sqrt() > _MIN_DIRECTION_Z
    correlations = dict(agreement.filter(is_clear).select("metric", "with_people").rows())
    return [
        column.name
        for column in metrics.drop(*METRIC_KEYS)
        if (
            correlations[column.name] < 0
            if column.name in correlations
            else _PENALTY_NAME.search(column.name) and (column.drop_nulls() >= 0).all()
        )
    ]


def rank_by_metrics(ratings: Ratings, penalty_names: list[str]) -> pl.DataFrame:
    """Return `system` and its mean of each metric, ordered by the mean of the metrics' z-scores, best first.

    A mean covers the segments that the metric scored for all of its systems. Systems without a score are
    omitted, and so is a metric that lacks a system which another metric has. `penalty_names` are negated for
    the order only.
    """
    metrics = ratings.metrics.join(ratings.items.select("system").unique(), on="system")
    metrics = metrics.filter(pl.any_horizontal(pl.exclude(*METRIC_KEYS).is_not_null()))
    table = metrics.select(pl.col("system").unique().sort())
    z_scores = []
    for name in metrics.drop(*METRIC_KEYS).columns:
        paired = metrics.filter(pl.col(name).count().over("segment") == table.height)
        if paired.height:
            table = table.join(
                paired.group_by("system").agg(pl.mean(name)), on="system", maintain_order="left"
            )
            deviation = paired.select(pl.col(name).std()).item() or 1.0
            z_scores.append(pl.col(name) / deviation * (-1 if name in penalty_names else 1))
    if not z_scores or table.height < 2:
        return table.clear()
    return table.sort(pl.mean_horizontal(z_scores), descending=True, maintain_order=True)
