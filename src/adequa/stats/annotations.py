"""Statistics of the raters' error spans and post-edits."""

import numpy as np
import polars as pl

from adequa.errors import InputError
from adequa.stats.arrays import encode_values, find_indices, join_codes, renumber_codes, sum_by_group
from adequa.stats.cells import get_layout
from adequa.stats.mqm import get_error_weight
from adequa.stats.ratings import Ratings

SPAN = pl.Struct(
    {"start": pl.Int64, "end": pl.Int64, "severity": pl.String, "category": pl.String, "side": pl.String}
)
# A study with custom MQM weights stores each error's weight in its span.
_WEIGHTED_SPAN = pl.Struct({**SPAN.to_schema(), "weight": pl.Float64})
ERROR_SCHEMA = pl.Schema(
    dict.fromkeys(("system", "category", "severity"), pl.String)
    | {"count": pl.Int64, "per_item": pl.Float64, "penalty": pl.Float64}
)
EFFORT_SCHEMA = pl.Schema(
    {"system": pl.String}
    | dict.fromkeys(("edit_rate", "unchanged", "seconds", "median_seconds"), pl.Float64)
    | {"n": pl.Int64}
)


def parse_spans(rows: pl.DataFrame, span: pl.Struct = SPAN) -> pl.DataFrame:
    """Return rater, output, score and `spans`, a list of `span`, for the rows with error annotations.

    Raises InputError if a cell is neither empty nor a JSON list.
    """
    text = pl.col(name).cast(pl.String) if (name := _find_spans_column(rows)) else pl.lit(None, pl.String)
    rows = rows.select("rater", "output", "score", spans=text.str.strip_chars()).filter(pl.col("spans") != "")
    # A `spans` column without any JSON list is unrelated user data and is ignored.
    rows = rows if rows["spans"].str.starts_with("[").any() else rows.clear()
    try:
        # The streaming engine decodes chunks in parallel.
        return (
            rows.lazy()
            .with_columns(pl.col("spans").str.json_decode(pl.List(span)))
            .collect(engine="streaming")
        )
    except pl.exceptions.PolarsError:
        raise InputError(
            f"Each cell under {name!r} must be empty or a JSON list, as in "
            '[{"start": 0, "end": 4, "severity": "minor"}]. Correct it, or rename the column.'
        ) from None


def count_errors(sample: Ratings, criterion: str) -> pl.DataFrame:
    """Return each system's errors by category and severity (ERROR_SCHEMA).

    `per_item` averages over raters, then items, as the MQM score does, so a system's penalties sum to it.
    `penalty` is null unless the spans' own weights, or else the standard ones, give the rows' scores.
    """
    if not _find_spans_column(sample.rows):
        return ERROR_SCHEMA.to_frame()
    rows = parse_spans(sample.select_scored_rows(criterion), _WEIGHTED_SPAN)
    errors = _expand_spans(rows.select("spans").with_row_index("line"))
    row_penalties = np.bincount(errors["line"].to_numpy(), errors["weight"].to_numpy(), rows.height)
    matches_scores = criterion.lower() == "mqm" and np.allclose(row_penalties, -rows["score"], atol=1e-6)
    return (
        errors.join(_expand_to_items(sample, rows.drop("spans").with_row_index("line")), on="line")
        .group_by("system", "category", "severity")
        .agg(count=pl.len(), per_item=pl.sum("share"), penalty=(pl.col("share") * pl.col("weight")).sum())
        .with_columns(pl.col("per_item").round(10), penalty=pl.when(matches_scores).then("penalty").round(10))
        .cast(ERROR_SCHEMA)
        .sort("system", "category", "severity")
    )


def list_errors(rows: pl.DataFrame) -> pl.DataFrame:
    """Return rater, output, the fields of SPAN and `weight` for each error span of `rows`."""
    return _expand_spans(parse_spans(rows, _WEIGHTED_SPAN).drop("score"))


def summarize_editing_effort(sample: Ratings, criterion: str) -> pl.DataFrame:
    """Return each system's mean edit rate, unchanged share and time (EFFORT_SCHEMA), least edited first."""
    if criterion.lower() != "edit_rate":
        return EFFORT_SCHEMA.to_frame()
    rows = sample.select_scored_rows(criterion)
    seconds = pl.col("seconds") if "seconds" in rows.columns else pl.lit(None)
    rows = _expand_to_items(sample, rows.select("rater", "output", "score", seconds=seconds.cast(pl.Float64)))

    def compute_weighted_mean(value: pl.Expr) -> pl.Expr:
        return ((value * pl.col("share")).sum() / pl.col("share").filter(value.is_not_null()).sum()).round(10)

    return (
        rows.group_by("system")
        .agg(
            edit_rate=compute_weighted_mean(pl.col("score").abs()),
            unchanged=compute_weighted_mean(pl.col("score") == 0),
            seconds=compute_weighted_mean(pl.col("seconds")).fill_nan(None),
            median_seconds=pl.median("seconds"),
            n=pl.len(),
        )
        .cast(EFFORT_SCHEMA)
        .sort("edit_rate", "system")
    )


def _expand_spans(rows: pl.DataFrame) -> pl.DataFrame:
    """Return one row for each error in `spans`, with its own `weight` or else the standard one."""
    errors = rows.explode("spans").drop_nulls("spans").unnest("spans")
    errors = errors.with_columns(pl.col("severity").str.to_lowercase())
    errors = errors.filter(pl.col("severity").ne_missing("no-error"))
    errors = errors.join(
        _build_weight_table(errors), on=["severity", "category"], nulls_equal=True, maintain_order="left"
    )
    return errors.with_columns(pl.coalesce("weight", "standard")).drop("standard")


def _expand_to_items(sample: Ratings, rows: pl.DataFrame) -> pl.DataFrame:
    """Repeat each row for each item of its output, and add its `share` in the system's mean."""
    layout, (raters, rater) = get_layout(sample.items), encode_values(rows["rater"])
    # Outputs are numbered from 1 here, and one that no item has is 0.
    output, size = find_indices(rows["output"], layout.outputs) + 1, len(layout.outputs) + 1
    keys, cell = renumber_codes(output * len(raters) + rater)
    rater_counts = sum_by_group(keys // max(len(raters), 1), None, size)
    order = np.argsort(layout.output)
    row_indices, match_indices = join_codes(output, layout.output[order] + 1, size)
    system = layout.system + 1
    share = 1 / (sum_by_group(cell)[cell] * rater_counts[output])[row_indices]
    share /= sum_by_group(system, rater_counts[layout.output + 1] > 0)[system[order[match_indices]]]
    return rows.drop("rater", "output")[row_indices].with_columns(
        sample.items["system"].gather(order[match_indices]), share=share
    )


def _build_weight_table(errors: pl.DataFrame) -> pl.DataFrame:
    def get_standard_weight(severity: str | None, category: str | None) -> float:
        try:
            return get_error_weight(severity, category)
        except InputError:
            return np.nan

    error_types = errors.select("severity", "category").unique()
    return error_types.with_columns(
        standard=pl.Series(
            [get_standard_weight(*error_type) for error_type in error_types.rows()], dtype=pl.Float64
        )
    )


def _find_spans_column(rows: pl.DataFrame) -> str | None:
    return next((name for name in rows.columns if name.strip().lower() == "spans"), None)
