"""Formats analysis results as text tables for HTML reports and command output."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import polars as pl

from adequa.errors import Setting, format_flags
from adequa.reports.formatting import MISSING, format_decimal, make_score_formatter

# Imported only for type checking, so that commands that use `Table` do not load the rater model or SciPy.
if TYPE_CHECKING:
    from adequa.stats.analysis import CriterionResult
    from adequa.stats.curve import CriterionCurve

# A card on a 360 px screen holds this many characters, including each column's padding.
_PHONE_WIDTH_CHARS, _PADDING_CHARS = 43, 1.5
# A longer text cell is treated as prose, which needs this width to be readable.
_PROSE_WIDTH_CHARS = 30
_MAX_STACKED_ROWS = 50
# A study's report is also a page of the server, so its hint names no command.
STUDY_EXPORT_HINT = "The study's exports have all the data."


@dataclass(frozen=True)
class Table:
    """A table of formatted text cells, ready for display.

    `numeric` marks the right-aligned columns, and `note` is the footnote, which reports omitted rows.
    `breaks` holds the indices of the rows that start a new block, such as a cluster.
    """

    columns: list[str]
    numeric: list[bool]
    rows: list[list[str]]
    note: str
    breaks: tuple[int, ...] = ()

    @cached_property
    def is_stacked_on_phones(self) -> bool:
        """Whether the table is too wide for a phone, and short enough to show each row as a block there."""
        if len(self.rows) > _MAX_STACKED_ROWS:
            return False
        widths = (
            max(
                [
                    *map(len, name.split()),
                    *(len(cell) if is_numeric else _measure_min_width(cell) for cell in cells),
                ],
                default=0,
            )
            for name, is_numeric, *cells in zip(self.columns, self.numeric, *self.rows, strict=True)
        )
        return sum(width + _PADDING_CHARS for width in widths) > _PHONE_WIDTH_CHARS


def _measure_min_width(text: str) -> int:
    """Return the width in characters that `text` needs if it wraps at spaces."""
    return _PROSE_WIDTH_CHARS if len(text) > _PROSE_WIDTH_CHARS else max(map(len, text.split()), default=0)


def format_table(
    frame: pl.DataFrame,
    max_rows: int,
    formats: Mapping[str, Callable[[Any], str]] = {},
    *,
    order: str = "first",
    blocks: pl.Series | None = None,
    total: int | None = None,
) -> Table:
    """Format the first `max_rows` rows of `frame`. `total` is its row count before any truncation."""
    total = frame.height if total is None else total
    formatters = [formats.get(name, _format_cell) for name in frame.columns]
    rows = [
        [formatter(cell) for formatter, cell in zip(formatters, row, strict=True)]
        for row in frame.head(max_rows).rows()
    ]
    numeric = [dtype.is_numeric() or name in formats for name, dtype in frame.schema.items()]
    note = describe_truncation(max_rows, total, order)
    breaks = () if blocks is None else tuple(blocks.head(max_rows).rle_id().diff().gt(0).arg_true())
    return Table(frame.columns, numeric, rows, note, breaks)


def describe_truncation(max_rows: int, total: int, order: str = "first") -> str:
    return f"The {max_rows:,} {order} of {total:,} are shown." if total > max_rows else ""


def format_export_hint(name: str) -> str:
    """Return instructions for exporting the full table. `name` is a value of the `table` setting."""
    return "For all, add " + format_flags([Setting("table", name)]) + f" -o {name}.csv to the command."


def build_systems_table(result: CriterionResult, max_rows: int) -> Table:
    from adequa.stats.significance import compute_rank_ranges

    columns = [pl.col("system").alias("System"), *select_score_columns(), *_select_raw_column(result)]
    ranks, best, worst = (
        compute_rank_ranges(result.systems, result.fit.estimate.pairs),
        pl.col("best"),
        pl.col("worst"),
    )
    if "best_rank" in result.systems.columns:
        ranks = result.systems.select(best="best_rank", worst="worst_rank")
    rank = pl.when(best < worst).then(pl.format("{}–{}", best, worst)).otherwise(best.cast(pl.String))
    frame = result.systems.hstack(ranks).select(*columns, Cluster="cluster", Rank=rank, Ratings="n")
    # With two systems, the rank is redundant with the cluster.
    frame = frame if ranks["best"].count() > 2 else frame.drop("Rank")
    return format_table(
        frame,
        max_rows,
        {**make_column_formatters(result), "Rank": _format_cell},
        order="best",
        blocks=frame["Cluster"],
    )


def has_item_targets(result: CriterionResult) -> bool:
    """Return whether the study aims at precise item scores, and not at a comparison or a verdict."""
    return result.ratings.design.aim == "items" and result.scorecards is None


def build_items_table(result: CriterionResult, max_rows: int, *, texts: bool = True) -> Table:
    """Return the items in ascending order of score, since the lowest-scoring translations need review."""
    state = pl.when("settled").then(pl.lit("settled")).when(pl.col("n") > 0).then(pl.lit("not settled"))
    text_columns = [
        name for name in ("source", "translation") if texts and name in result.ratings.items.columns
    ]
    frame = result.items.hstack(result.ratings.items.select(text_columns))
    text_columns = [name for name in text_columns if frame[name].count()]
    frame = frame.bottom_k(max_rows, by=["score", "item"]).sort("score", "item", nulls_last=True)
    frame = frame.select(
        pl.col("item").alias("Item"),
        *select_score_columns(),
        *_select_raw_column(result),
        pl.col("n").alias("Raters"),
        *([state.otherwise(pl.lit("unrated")).alias("State")] if has_item_targets(result) else []),
        *(pl.col(name).alias(name.title()) for name in text_columns),
    )
    return format_table(
        frame, max_rows, make_column_formatters(result), order="lowest-scoring", total=result.items.height
    )


def build_main_table(result: CriterionResult, max_systems: int, max_items: int) -> Table:
    """Return the systems table, or the items table if there are fewer than two systems."""
    if result.systems.height > 1:
        return build_systems_table(result, max_systems)
    return build_items_table(result, max_items, texts=False)


def build_raters_table(result: CriterionResult, max_rows: int) -> Table:
    """Return a table of raters, flagged ones first and then by rating count, without empty columns."""
    frame = result.raters.sort(pl.col("flag").is_null(), -pl.col("n"), "rater").select(
        Rater="rater", Ratings="n", Bias="bias", Scale="scale", Noise="noise", Weight="weight", Flag="flag"
    )
    format_score = make_score_formatter(
        result.ratings.scales[result.criterion] if result.method == "wmt" else result.scale
    )
    frame = frame.select(name for name in frame.columns if frame[name].count())
    return format_table(
        frame, max_rows, {"Bias": format_score, "Noise": format_score}, order="flagged or most active"
    )


def format_curve_title(key: str, curve: CriterionCurve) -> str:
    return f"Mean absolute error of {key} against {curve.reference}"


def build_curve_table(curve: CriterionCurve) -> Table:
    frame = curve.errors().rename(str.title).rename({"N": "Raters"})
    return format_table(
        frame, frame.height, dict.fromkeys(frame.columns[1:], lambda mae: format_decimal(mae, 3))
    )


def format_agreement_statistics(result: CriterionResult) -> dict[str, str]:
    agreement = result.agreement
    statistics = {
        f"{agreement.level.title()} alpha": agreement.alpha,
        # Exact agreement is rare on a fine scale, so unweighted kappa would be misleadingly low.
        "Kappa": None if agreement.level == "interval" and agreement.kappa_linear else agreement.kappa,
        "Linear kappa": agreement.kappa_linear,
        "Quadratic kappa": agreement.kappa_quadratic,
    }
    return {name: format_decimal(value) for name, value in statistics.items() if value is not None}


def format_gold_statistics(result: CriterionResult) -> dict[str, str]:
    comparison = result.versus_gold
    if comparison is None:
        return {}
    errors = (
        {"MAE": format_decimal(comparison.mae), "VAE": format_decimal(comparison.vae)}
        if comparison.same_scale
        else {}
    )
    return {
        "Pearson's r": format_decimal(comparison.pearson, 3),
        **errors,
        "Items with gold": f"{comparison.n:,}",
    }


def select_score_columns() -> list[pl.Expr]:
    return [pl.col("score").alias("Score"), pl.struct("low", "high").alias("95% interval")]


def make_column_formatters(result: CriterionResult) -> dict[str, Callable[[Any], str]]:
    # WMT publishes its z-scores to three decimal places.
    format_score = (
        partial(format_decimal, places=3) if result.method == "wmt" else make_score_formatter(result.scale)
    )

    def format_interval(bounds: dict[str, float | None]) -> str:
        return (
            MISSING
            if bounds["low"] is None
            else f"{format_score(bounds['low'])} to {format_score(bounds['high'])}"
        )

    return {
        "Score": format_score,
        "95% interval": format_interval,
        "Raw": make_score_formatter(result.ratings.scales[result.criterion]),
    }


def _select_raw_column(result: CriterionResult) -> list[pl.Expr]:
    return [pl.col("raw").alias("Raw")] if result.method == "wmt" else []


def _format_cell(value: object) -> str:
    if value is None:
        return MISSING
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return format_decimal(value)
    return f"{value:,}" if isinstance(value, int) else str(value)
