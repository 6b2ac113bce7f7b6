"""Presents the score differences (gaps) between pairs of systems as sentences, a table and a chart."""

from typing import Any

import numpy as np
import polars as pl

from adequa.reports.charts import (
    BLUE,
    MAX_SYSTEMS,
    MUTED_COLOR,
    TEXT_COLOR,
    encode_quantity,
    render_svg,
    to_inline_data,
)
from adequa.reports.formatting import (
    escape_control_characters,
    format_count,
    format_p_value,
    make_score_formatter,
    shorten_names,
)
from adequa.reports.tables import Table, format_table, make_column_formatters
from adequa.stats.analysis import CriterionResult
from adequa.stats.arrays import find_indices
from adequa.stats.ratings import Stage

GAPS_TITLE = "Gaps between systems"
# With more pairs than this, the chart shows only systems that are adjacent in the ranking.
MAX_CHARTED_PAIRS = 10
_MAX_NAME_LENGTH = 20
_ROW_HEIGHT = 40


def is_comparison(result: CriterionResult) -> bool:
    """Return whether `result` compares several systems, as opposed to estimating each item's score."""
    design = result.ratings.design
    return result.systems["score"].count() > 1 and not (design.adaptive and design.aim == "items")


def find_gap(result: CriterionResult, first: str, second: str) -> dict[str, Any] | None:
    """Return the row of `Estimate.pairs` for two systems in either order, or None if there is none."""
    names = [first, second]
    rows = result.system_pairs.filter(pl.col("better").is_in(names), pl.col("worse").is_in(names))
    return rows.row(0, named=True) if rows.height else None


def format_gap(result: CriterionResult, pair: dict[str, Any]) -> str:
    """Format a row of `Estimate.pairs`, as in "0.42 (95% interval 0.10 to 0.74, p = 0.011)"."""
    format_score, p = make_score_formatter(result.scale), format_p_value(pair["p"])
    interval = f"{format_score(pair['low'])} to {format_score(pair['high'])}"
    return (
        f"{format_score(pair['gap'])} (95% interval {interval}, p {f'< {p[1:]}' if '<' in p else f'= {p}'})"
    )


def describe_precision_limit(result: CriterionResult) -> list[str]:
    """Return advice to add raters or documents if their number limits the gaps' precision, or else []."""
    diagnostics = result.fit.estimate.diagnostics
    if diagnostics is None or diagnostics.limited_by is None:
        return []
    if diagnostics.limited_by == "raters":
        rater_count_text = format_count(result.raters.height, "rater")
        return [f"More raters would narrow the gaps more than more ratings from the same {rater_count_text}."]
    return ["More documents would narrow the gaps more than more ratings of the same documents."]


def compute_planned_ratings(stage: Stage) -> int:
    """Return the maximum number of ratings planned for `stage`: items times depth, capped by its budget."""
    full_count = stage.item_count * (stage.depth or 0)
    return min(full_count, stage.budget or full_count)


def describe_scope(result: CriterionResult) -> list[str]:
    """Return a sentence that states the population for which the significance tests hold.

    Returns [] unless the ratings have a `cluster_by` setting.
    """
    if (unit := result.ratings.cluster_by) is None:
        return []
    scope = "raters and documents" if unit == "segment" else "raters"
    return [f"Gaps are tested over {unit}s, so the tests hold only for these {scope}."]


def describe_test(result: CriterionResult) -> str:
    """Return an explanation of the intervals and p-values of the gaps."""
    sentences = ["A gap is the first system's lead over the second."]
    sentences += describe_scope(result)
    if result.ratings.design.may_stop_early:
        sentences.append("Its interval and p-value hold however often you look, and whenever you stop.")
    if result.system_pairs.height > 1:
        sentences.append(
            "Significance allows for the number of pairs, so it may need a p-value well below 0.05."
        )
    if result.metric_use and result.systems.height > 2:
        sentences.append(
            "Scores also draw on the metrics' ranking, so a small gap can run against their order."
        )
    if result.system_pairs["futile"].any():
        sentences.append("A gap marked too small cannot be found within this study's limits.")
    return " ".join(sentences)


def select_charted_pairs(result: CriterionResult) -> pl.DataFrame:
    """Return the rows of `result.system_pairs` to plot.

    Above MAX_CHARTED_PAIRS pairs, only those that include the top system are kept if the design's aim is
    "best", and otherwise only pairs that are adjacent in rank.
    """
    pairs = _sort_by_rank(result)
    if pairs.height > MAX_CHARTED_PAIRS:
        is_about_leader = result.ratings.design.aim == "best"
        pairs = pairs.filter(rank=0) if is_about_leader else pairs.filter(distance=1)
    return pairs.head(MAX_SYSTEMS)


def _sort_by_rank(result: CriterionResult) -> pl.DataFrame:
    """Return the pairs with the `rank` of their higher system and the `distance` in rank to the other."""
    pairs = result.system_pairs
    better, worse = (find_indices(pairs[side], result.systems["system"]) for side in ("better", "worse"))
    ranks = pl.DataFrame({"rank": np.minimum(better, worse), "distance": np.abs(better - worse)})
    return pairs.hstack(ranks).sort("rank", "distance")


def build_pairs_table(result: CriterionResult, max_rows: int) -> Table | None:
    """Return a table of the system pairs in ranking order, or None if there are no pairs.

    If there are more than `max_rows` pairs, those closest in rank are kept.
    """
    pairs = _sort_by_rank(result)
    if pairs.is_empty():
        return None
    closest = pairs.sort("distance", "rank").head(max_rows).sort("rank", "distance")
    return format_pairs(result, closest, total=pairs.height)


def format_pairs(result: CriterionResult, pairs: pl.DataFrame, total: int | None = None) -> Table:
    """Format rows of `Estimate.pairs` as a table. `total` is the pair count before truncation."""
    verdict = pl.when("sure").then(pl.lit("yes")).when("futile").then(pl.lit("too small"))
    frame = pairs.select(
        pl.col("better").alias("Ahead"),
        pl.col("worse").alias("Behind"),
        pl.col("gap").alias("Gap"),
        pl.struct("low", "high").alias("95% interval"),
        "p",
        verdict.otherwise(pl.lit("no")).alias("Significant"),
    )
    formats = make_column_formatters(result) | {
        "Gap": make_score_formatter(result.scale),
        "p": format_p_value,
    }
    return format_table(frame, frame.height, formats, order="pairs closest in rank", total=total)


def draw_gaps_chart(result: CriterionResult) -> str:
    """Return an SVG chart of the gaps between systems with 95% intervals, or "" if there are no pairs."""
    pairs = select_charted_pairs(result)
    if pairs.is_empty():
        return ""
    systems = result.systems["system"].to_list()
    names = dict(
        zip(
            systems,
            shorten_names([escape_control_characters(name) for name in systems], _MAX_NAME_LENGTH),
            strict=True,
        )
    )
    labels = [
        f"{names[better]}\n− {names[worse]}" for better, worse in pairs.select("better", "worse").rows()
    ]
    rows = pairs.select("gap", "low", "high", "sure", label=pl.Series(labels)).with_row_index("index")
    color = {"condition": {"test": "datum.sure", "value": BLUE}, "value": MUTED_COLOR}
    y = encode_quantity("index", None, axis=None, scale={"domain": [rows.height - 0.5, -0.5], "nice": False})
    x = encode_quantity("low", None, scale={"nice": False, "padding": 10}, axis={"orient": "top"})
    # A filled dot marks a significant gap, so that the chart does not rely on color alone.
    fill = {"condition": {"test": "datum.sure", "value": BLUE}, "value": "white"}
    layers = [
        {
            "data": {"values": [{}]},
            "mark": {"type": "rule", "color": TEXT_COLOR},
            "encoding": {"x": {"datum": 0, "type": "quantitative"}},
        },
        {
            "mark": {"type": "rule", "strokeWidth": 2.5, "strokeCap": "round"},
            "encoding": {"x": x, "x2": {"field": "high"}, "y": y, "color": color},
        },
        {
            "mark": {"type": "point", "size": 75, "opacity": 1, "strokeWidth": 2},
            "encoding": {"x": encode_quantity("gap", None), "y": y, "stroke": color, "fill": fill},
        },
        {
            "mark": {"type": "text", "align": "right", "x": -12, "dy": -7, "lineBreak": "\n"},
            "encoding": {"text": {"field": "label"}, "y": y},
        },
    ]
    format_score = make_score_formatter(result.scale)
    descriptions = (
        f"{' '.join(label.splitlines())} {format_score(gap)}"
        for label, gap in rows.select("label", "gap").rows()
    )
    return render_svg(
        {"height": _ROW_HEIGHT * rows.height, "data": to_inline_data(rows), "layer": layers},
        f"Gaps between systems: {', '.join(descriptions)}",
    )
