"""The automatic metrics' provisional ranking and their agreement with people, as tables with captions."""

from dataclasses import dataclass
from itertools import pairwise

import polars as pl

from adequa.reports.formatting import MISSING, format_decimal, join_names
from adequa.reports.rating.metric_value import build_item_disagreement_table
from adequa.reports.tables import Table, format_table
from adequa.stats.analysis import CriterionResult
from adequa.stats.metric_agreement import find_penalty_metrics, rank_by_metrics

_MAX_METRIC_COLUMNS = 8


@dataclass(frozen=True)
class CaptionedTable:
    caption: str
    table: Table


def build_metric_tables(result: CriterionResult, max_rows: int) -> dict[str, CaptionedTable]:
    """Return the provisional ranking and the agreement table by title, each only if it has rows."""
    if result.ratings.metrics.is_empty():
        return {}
    tables = {
        "Provisional ranking, by metrics alone": _build_ranking(result, max_rows),
        "Correlation with human ratings": _build_agreement(result, max_rows),
    }
    return {title: table for title, table in tables.items() if table}


def build_dashboard_tables(result: CriterionResult, max_rows: int) -> dict[str, CaptionedTable]:
    """Return the metric tables, and a table of the items whose human and metric scores differ most."""
    tables = build_metric_tables(result, max_rows)
    if disputed := build_item_disagreement_table(result, max_rows):
        caption = "These are extremes, and may reflect a rater as much as a metric."
        tables["Where people and metrics differ most"] = CaptionedTable(caption, disputed)
    return tables


def _build_ranking(result: CriterionResult, max_rows: int) -> CaptionedTable | None:
    penalty_names = find_penalty_metrics(result.ratings.metrics, result.metric_agreement)
    ranking = rank_by_metrics(result.ratings, penalty_names)
    if ranking.is_empty():
        return None
    wins = set(result.system_pairs.filter("sure").select("better", "worse").rows())
    outcomes = [
        "confirmed" if pair in wins else "overturned" if pair[::-1] in wins else "not yet decided"
        for pair in pairwise(ranking["system"])
    ]
    names = ranking.columns[1 : _MAX_METRIC_COLUMNS + 1]
    titles = [f"Mean {name}" + " (lower is better)" * (name in penalty_names) for name in names]
    frame = ranking.select(
        pl.col("system").alias("System"),
        *(pl.col(name).alias(title) for name, title in zip(names, titles, strict=True)),
        pl.Series("Lead in human ratings", [*outcomes, None]),
    )
    caption = (
        f"This order comes from {join_names(ranking.columns[1:])}, and not from people. A metric can favour "
        "a system, so only significant human ratings confirm or overturn it."
    )
    return CaptionedTable(
        caption, format_table(frame, max_rows, dict.fromkeys(titles, _format_mean), order="best")
    )


def _build_agreement(result: CriterionResult, max_rows: int) -> CaptionedTable | None:
    if (agreement := result.metric_agreement).is_empty():
        return None
    frame = agreement.select(
        pl.col("metric").alias("Metric"),
        pl.col("with_people").alias("Metric with raters"),
        pl.col("between_people").alias("Between raters"),
        pl.col("item_count").alias("Translations"),
    )
    caption = (
        "Both are Pearson's r with the mean of a translation's other raters, on the same translations."
        if agreement["between_people"].count()
        else "This is Pearson's r with single ratings. Too few translations have a second rater."
    )
    return CaptionedTable(caption, format_table(frame, max_rows))


def _format_mean(mean: float | None) -> str:
    return MISSING if mean is None else format_decimal(mean, 3 if abs(mean) < 1 else 2)
