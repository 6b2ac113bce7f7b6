"""Builds the optional tables of a rating report: errors, post-editing, rater tests, groups and metrics."""

import polars as pl

from adequa.reports.formatting import (
    MISSING,
    format_decimal,
    format_heading,
    format_p_value,
    make_score_formatter,
)
from adequa.reports.rating.gaps import GAPS_TITLE, build_pairs_table
from adequa.reports.rating.metric_value import build_metrics_table, build_system_disagreement_table
from adequa.reports.tables import (
    Table,
    describe_truncation,
    format_table,
    make_column_formatters,
    select_score_columns,
)
from adequa.stats.analysis import CriterionResult

MAX_GRID_COLUMNS = 16
MAX_CATEGORIES = 8
_SEVERITIES = ("critical", "major", "minor", "neutral")


def build_error_tables(result: CriterionResult, max_rows: int) -> dict[str, Table]:
    """Return the tables of annotated errors by title, each with one row per system.

    The table by category has penalties for MQM, which sum to the system's score, and otherwise error counts.
    """
    errors = result.errors
    if errors.is_empty():
        return {}
    value_column, title = ("penalty", "Penalty") if errors["penalty"].count() else ("per_item", "Errors")
    labeled_errors = errors.with_columns(
        pl.col("system").fill_null("All items"),
        pl.col("severity").fill_null("unspecified"),
        pl.col("category").str.split("/").list.first().str.strip_chars(" !").fill_null("unspecified"),
    )
    systems = result.systems.drop_nulls("score")["system"].to_list() or ["All items"]
    severities = [*_SEVERITIES, *labeled_errors["severity"].unique().sort()]
    severities = [name for name in dict.fromkeys(severities) if name in labeled_errors["severity"]]
    tables = {
        "Errors per segment by severity": _pivot_errors(
            labeled_errors, "severity", severities, "per_item", systems, max_rows
        )
    }
    if errors["category"].count():
        names = _rank_categories(labeled_errors, value_column)
        if len(names) > MAX_CATEGORIES:
            names = [*names[: MAX_CATEGORIES - 1], "all others"]
            is_named = pl.col("category").is_in(names)
            labeled_errors = labeled_errors.with_columns(
                category=pl.when(is_named).then("category").otherwise(pl.lit(names[-1]))
            )
        tables[f"{title} per segment by category"] = _pivot_errors(
            labeled_errors, "category", names, value_column, systems, max_rows
        )
    return tables


def build_error_category_table(result: CriterionResult, max_rows: int) -> Table | None:
    """Return the error counts of each full category, summed over systems, or None without categories."""
    errors = result.errors
    if not errors["category"].count():
        return None
    severity = pl.col("severity")
    counts = [
        pl.col("count").filter(severity == name).sum().alias(format_heading(name))
        for name in _SEVERITIES
        if name in errors["severity"]
    ]
    frame = errors.group_by(Category="category").agg(*counts, All=pl.sum("count"))
    return format_table(frame.sort(-pl.col("All"), "Category"), max_rows, order="commonest")


def build_effort_table(result: CriterionResult, max_rows: int) -> Table | None:
    if result.effort.is_empty():
        return None
    names = ["System", "Edit rate", "Left unchanged", "Mean seconds", "Median seconds", "Edits"]
    frame = result.effort.rename(dict(zip(result.effort.columns, names, strict=True)))
    formats = {
        "Edit rate": make_score_formatter(result.scale),
        "Left unchanged": lambda share: f"{share:.0%}",
    }
    seconds = dict.fromkeys(names[3:5], lambda value: format_decimal(value, 1))
    return format_table(
        frame.select(column for column in frame if column.count()), max_rows, formats | seconds
    )


def build_rater_test_table(result: CriterionResult, max_rows: int) -> Table | None:
    if result.rater_test.is_empty():
        return None
    verdict = pl.col("passed").replace_strict({True: "passed", False: "failed"}, default="untested")
    frame = result.rater_test.sort("p", "rater", descending=[True, False], nulls_last=True)
    frame = frame.select(Rater="rater", Pairs="n", Drop="drop", t="t", p="p", Test=verdict)
    formats = {"Drop": make_score_formatter(result.ratings.scales[result.criterion]), "p": format_p_value}
    return format_table(frame, max_rows, formats, order="weakest")


def describe_rater_test(result: CriterionResult) -> str:
    passed = result.rater_test["passed"]
    if passed.is_empty():
        return ""
    untested = f"; {passed.null_count():,} saw too few controls to tell" if passed.has_nulls() else ""
    passed_share = f"{passed.sum():,} of {len(passed):,} raters"
    return f"{passed_share} scored degraded translations significantly lower{untested}."


def build_metric_correlation_table(result: CriterionResult) -> Table | None:
    comparison = result.versus_metric
    if comparison is None:
        return None
    rows = [
        (name, level.pearson, level.spearman, level.kendall, level.accuracy, level.n)
        for name, level in (("Segments", comparison.segment), ("Systems", comparison.system))
        if level
    ]
    names = ["Level", "Pearson", "Spearman", "Kendall", "Pairwise accuracy", "Scores"]
    formats = dict.fromkeys(names[1:4], lambda value: format_decimal(value, 3))
    accuracy = {names[4]: lambda share: MISSING if share is None else f"{share:.1%}"}
    return format_table(pl.DataFrame(rows, names, orient="row"), len(rows), formats | accuracy)


def build_groups_table(result: CriterionResult, by: str, max_rows: int) -> Table | None:
    if result.groups.is_empty():
        return None
    has_several_systems = result.groups["system"].drop_nulls().n_unique() > 1
    columns = [
        pl.col("group").alias(_format_group_title(by)),
        *([pl.col("system").alias("System")] * has_several_systems),
    ]
    columns += [*select_score_columns(), *([pl.col("cluster").alias("Cluster")] * has_several_systems)]
    breaks = result.groups["group"] if has_several_systems else None
    return format_table(
        result.groups.select(*columns, Ratings="n"), max_rows, make_column_formatters(result), blocks=breaks
    )


def build_groups_grid(result: CriterionResult, by: str, max_rows: int) -> Table | None:
    """Return a table of scores by group and system, with the smaller of the two sets as columns.

    Returns None unless there are between 2 and MAX_GRID_COLUMNS columns.
    """
    groups = result.groups.with_columns(pl.col("group").fill_null(MISSING))
    names = {
        "group": groups["group"].unique(maintain_order=True).to_list(),
        "system": [name for name in result.systems["system"] if name in groups["system"]],
    }
    column_key, row_key = sorted(names, key=lambda side: len(names[side]))
    if not 1 < len(names[column_key]) <= MAX_GRID_COLUMNS:
        return None
    format_score = make_score_formatter(result.scale)
    scores = {
        (first, second): score for first, second, score in groups.select(row_key, column_key, "score").rows()
    }
    rows = [
        [name, *(format_score(scores.get((name, column_name))) for column_name in names[column_key])]
        for name in names[row_key][:max_rows]
    ]
    note = describe_truncation(max_rows, len(names[row_key]))
    row_header = "System" if row_key == "system" else _format_group_title(by)
    return Table([row_header, *names[column_key]], [False] + [True] * len(names[column_key]), rows, note)


def build_p_value_table(result: CriterionResult) -> Table | None:
    """Return a matrix of p-values that the row's system outperforms the column's, as WMT reports it.

    Columns are labelled by rank. Returns None without p-values, or above MAX_GRID_COLUMNS systems.
    """
    systems = result.systems.drop_nulls("score")["system"].to_list()
    if result.p_values.is_empty() or len(systems) > MAX_GRID_COLUMNS:
        return None
    p_values = {(first, second): value for first, second, value in result.p_values.rows()}
    rows = [
        [f"{rank}. {name}", *(format_p_value(p_values.get((name, other))) for other in systems)]
        for rank, name in enumerate(systems, 1)
    ]
    columns = [f"over {rank}" for rank in range(1, len(systems) + 1)]
    return Table(["System", *columns], [False] + [True] * len(columns), rows, "")


def build_breakdown_tables(
    result: CriterionResult, by: str | None, max_rows: int, only: str | None = None
) -> dict[str, Table]:
    """Return the non-empty tables that follow the systems table in terminal and paper output, by title.

    `by` is the grouping column. `only` restricts the result to one type of table, such as "pairs" or
    "errors".
    """
    tables = {
        GAPS_TITLE: build_pairs_table(result, max_rows) if only in (None, "pairs") else None,
        **(build_error_tables(result, max_rows) if only in (None, "errors") else {}),
        "Post-editing": build_effort_table(result, max_rows) if only in (None, "effort") else None,
        f"By {by}": build_groups_table(result, by, max_rows) if by and only in (None, "groups") else None,
        "Automatic metrics": build_metrics_table(result, max_rows) if only in (None, "metrics") else None,
        "Where people and metrics disagree": None
        if only
        else build_system_disagreement_table(result, max_rows),
        "The metric against people": None if only else build_metric_correlation_table(result),
    }
    return {title: breakdown for title, breakdown in tables.items() if breakdown}


def _format_group_title(by: str) -> str:
    is_reserved = by.lower() in ("system", "score", "cluster", "ratings")
    return "Group" if is_reserved else format_heading(by)


def _rank_categories(errors: pl.DataFrame, value_column: str) -> list[str]:
    totals = errors.group_by("category").agg(pl.sum(value_column).round(8))
    return totals.sort(-pl.col(value_column), "category")["category"].to_list()


def _pivot_errors(
    errors: pl.DataFrame,
    pivot_column: str,
    names: list[str],
    value_column: str,
    systems: list[str],
    max_rows: int,
) -> Table:
    totals = errors.group_by("system", pivot_column).agg(pl.sum(value_column))
    amounts = {(system, name): amount for system, name, amount in totals.rows()}
    rows = []
    for system in systems[:max_rows]:
        system_amounts = [amounts.get((system, name), 0.0) for name in names]
        rows.append([system, *map(format_decimal, system_amounts), format_decimal(sum(system_amounts))])
    note = describe_truncation(max_rows, len(systems), "best")
    return Table(
        ["System", *map(format_heading, names), "All"], [False] + [True] * (len(names) + 1), rows, note
    )
