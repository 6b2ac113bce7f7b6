"""Reports how many human ratings the automatic metrics saved, and where they disagree with human scores."""

from collections.abc import Sequence

import polars as pl

from adequa.reports.formatting import format_count, format_decimal, join_names, make_score_formatter
from adequa.reports.tables import Table, format_table
from adequa.stats.analysis import CriterionResult
from adequa.stats.premarks import list_premarking_scorers
from adequa.stats.ratings import METRIC_KEYS

# A smaller saving is reported as none, since it is within its own sampling error.
_MIN_SAVING = 1.05
# Metrics inform only about unrated items, so even a perfect one saves little once this share is rated.
_MOSTLY_RATED_SHARE = 0.95


def describe_metric_value(result: CriterionResult) -> list[str]:
    """Return sentences on how many human ratings the automatic metrics saved, or [] without metrics.

    They also name the significantly different system pairs that the metrics rank in the opposite order.
    """
    if (metric_use := result.metric_use) is None:
        return []
    subject = "The metrics" if metric_use.table.height > 1 else f"The metric {metric_use.table['metric'][0]}"
    if seen_scorers := list_premarking_scorers(result.ratings):
        sentences = [
            f"Raters saw the errors that {join_names(seen_scorers)} had marked, so its correlation with them "
            "and the saving in ratings are not shown."
        ]
    elif metric_use.saving < _MIN_SAVING:
        scored_count = result.ratings.metrics.n_unique(list(METRIC_KEYS))
        is_mostly_rated = (result.items["n"] > 0).sum() >= _MOSTLY_RATED_SHARE * scored_count
        reason = ", since few items or none are left unrated" * is_mostly_rated
        sentences = [f"{subject} saved almost no human ratings{reason}."]
    else:
        sentences = [
            f"{subject} {'were' if metric_use.table.height > 1 else 'was'} worth about "
            f"{format_count(metric_use.ratings_worth, 'human rating')}: people alone would need "
            f"{metric_use.saving:.1f} times as many for the same precision."
        ]
    predicted = dict(metric_use.systems.select("system", "predicted").rows())
    reversed_pairs = [
        f"{better} to {worse}"
        for better, worse in result.system_pairs.filter("sure").select("better", "worse").rows()
        if predicted[better] < predicted[worse]
    ]
    if reversed_pairs:
        predictor = "the metrics predict" if metric_use.table.height > 1 else "the metric predicts"
        sentences.append(
            f"Raters significantly prefer {join_names(reversed_pairs)}, where {predictor} the opposite."
        )
    return sentences


def build_metrics_table(result: CriterionResult, max_rows: int) -> Table | None:
    """Return a table of the automatic metrics by descending saving in ratings, or None without metrics."""
    if (metric_use := result.metric_use) is None:
        return None
    is_independent = ~pl.col("metric").is_in(list_premarking_scorers(result.ratings))
    table = metric_use.table.with_columns(
        pl.when(is_independent).then(pl.col("ratings_worth", "saving", "correlation"))
    )
    frame = table.sort("saving", descending=True, nulls_last=True, maintain_order=True).select(
        pl.col("metric").alias("Metric"),
        pl.col("ratings_worth").alias("Worth in ratings"),
        pl.col("saving").alias("Saving"),
        pl.col("correlation").alias("Correlation"),
        pl.col("weight").alias("Weight"),
    )
    formats = {
        "Saving": format_decimal,
        "Correlation": format_decimal,
        "Weight": make_score_formatter(result.scale),
    }
    return format_table(frame, max_rows, formats, order="most valuable")


def build_system_disagreement_table(result: CriterionResult, max_rows: int) -> Table | None:
    """Return a table of the systems whose significant human ranking the metrics contradict, or None."""
    if (metric_use := result.metric_use) is None or not metric_use.systems["disagrees"].any():
        return None
    return _format_disagreements(result, metric_use.systems.filter("disagrees"), ["system"], [], max_rows)


def build_item_disagreement_table(result: CriterionResult, max_rows: int) -> Table | None:
    """Return the items whose human score is furthest from the metrics' prediction, with their texts."""
    if (metric_use := result.metric_use) is None or not metric_use.table["weight"].ne(0).any():
        return None
    items = result.ratings.items
    texts = [name for name in ("source", "translation") if name in items.columns and items[name].count()]
    rows = metric_use.items.join(items.select("item", *texts), on="item", how="left", maintain_order="left")
    return _format_disagreements(result, rows, ["item"], texts, max_rows)


def _format_disagreements(
    result: CriterionResult, rows: pl.DataFrame, keys: Sequence[str], texts: Sequence[str], max_rows: int
) -> Table:
    frame = rows.select(*keys, pl.col("human").alias("people"), pl.col("predicted").alias("metrics"), *texts)
    return format_table(
        frame.rename(str.title),
        max_rows,
        dict.fromkeys(("People", "Metrics"), make_score_formatter(result.scale)),
    )
