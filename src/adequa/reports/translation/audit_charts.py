"""Draws the charts of a translator audit as SVG that a strict content security policy allows.

They are the distribution of quality scores and Huerta's three plots: participation, distance from the machine
translation, and cohort rank. The data is binned, so chart size does not depend on input size.
"""

import json
from collections.abc import Sequence

import numpy as np
import polars as pl

from adequa.reports.charts import (
    AXIS_COLOR,
    BLUE,
    GRID_COLOR,
    INTEGER_AXIS,
    MIN_CHART_POINTS,
    RED,
    YELLOW,
    Figure,
    Spec,
    build_histogram,
    choose_bin_width,
    encode_quantity,
    render_figure,
    to_inline_data,
)
from adequa.reports.formatting import escape_control_characters, truncate_middle
from adequa.text.audit import FLAG_INSUFFICIENT_DATA, Audit
from adequa.text.audit.flags import FLAG_CLOSE_TO_MT, FLAG_OUTLIER

_GRID_SIZE = 25  # cells along each side of the distance plot
_HEIGHT = 250
_COLOURS = [BLUE, RED, YELLOW]
_SHAPES = ["circle", "diamond", "square"]
_OFFSET_FACTORS = [-1, 1, 2]


def draw_audit_figures(result: Audit) -> list[Figure]:
    """Return every figure for which `result` has enough data."""
    figures = (
        draw(result)
        for draw in (draw_quality_figure, draw_participation_figure, draw_distance_figure, draw_rank_figure)
    )
    return [chart for chart in figures if chart]


def draw_quality_figure(result: Audit) -> Figure | None:
    state = pl.when("review").then(pl.lit("to review")).otherwise(pl.lit("others"))
    translators = result.translators.drop_nulls("quality").select("quality", state=state)
    if translators.height < MIN_CHART_POINTS:
        return None
    width = choose_bin_width(float(np.ptp(translators["quality"].to_numpy())), 22)
    y = encode_quantity("top", "Translators", axis=INTEGER_AXIS)
    spec = build_histogram(translators, "quality", width, {"title": "Quality"}, y, "state")
    spec["transform"] = [
        {"stack": "count", "groupby": ["centre"], "sort": [{"field": "state"}], "as": ["bottom", "top"]}
    ]
    colour = {"field": "state", "scale": {"domain": ["others", "to review"], "range": [BLUE, YELLOW]}}
    spec["encoding"] |= {"y2": {"field": "bottom"}, "color": colour}
    return render_figure("Quality", "How many translators have each score.", spec)


def draw_participation_figure(result: Audit) -> Figure | None:
    cumulative_work = np.r_[0, result.translators["share"].sort(descending=True).cum_sum().to_numpy()]
    if len(cumulative_work) < 3:
        return None
    translator_shares = np.linspace(0, 1, min(len(cumulative_work), 201))
    curve = pl.DataFrame(
        {
            "people": translator_shares,
            "work": np.interp(translator_shares, np.linspace(0, 1, len(cumulative_work)), cumulative_work),
        }
    )
    percent = {"axis": {"format": "%"}, "scale": {"domain": [0, 1]}}
    return render_figure(
        "Participation",
        "On the dashed line, everybody does the same amount.",
        {
            "height": 220,
            "data": to_inline_data(curve),
            "encoding": {
                "x": encode_quantity("people", "Translators, most active first", **percent),
                "y": encode_quantity("work", "Share of the work", **percent),
            },
            "layer": [
                {"mark": {"type": "area", "opacity": 0.1}},
                {"mark": {"type": "line", "strokeWidth": 2.5}},
                {
                    "data": to_inline_data(pl.DataFrame({"people": [0, 1], "work": [0, 1]})),
                    "mark": {"type": "line", "color": AXIS_COLOR, "strokeDash": [4, 4], "strokeWidth": 1},
                },
            ],
        },
    )


def draw_distance_figure(result: Audit) -> Figure | None:
    points = result.translations.drop_nulls("f3").select(
        "translator",
        x=(pl.col("f3") * _GRID_SIZE).round() / _GRID_SIZE,
        y=(pl.col("f4_share") * _GRID_SIZE).round() / _GRID_SIZE,
    )
    if points.is_empty():
        return None
    unit_axis = {"scale": {"domain": [0, 1], "padding": 10, "nice": False}}
    return render_figure(
        "Distance from the machine output",
        "Unedited output is at the lower left. Larger marks are more translations; grey is everybody.",
        _build_scatter_plot(
            result,
            points,
            _select_example_translators(result, "f3", FLAG_CLOSE_TO_MT),
            encode_quantity("x", "F3: 1 − BLEU", **unit_axis),
            encode_quantity("y", "F4: share of words changed", **unit_axis),
        ),
    )


def draw_rank_figure(result: Audit) -> Figure | None:
    points = result.translations.drop_nulls("rank").select("translator", x="depth", y="rank")
    if points.is_empty():
        return None
    min_depth, max_depth = points.select(least=pl.min("x"), most=pl.max("x")).row(0)
    step = -(-max_depth // _GRID_SIZE)
    points = points.with_columns((pl.col("x", "y") - 1) // step * step + 1)
    x_scale = {"domain": [min_depth - 0.6 * step, max_depth + 0.6], "nice": False}
    y_scale = {"domain": [0.5, max_depth + 0.5], "nice": False}
    ticks = {
        "values": list(range(min_depth, max_depth + 1, -(-(max_depth - min_depth + 1) // 8))),
        "format": "d",
        "grid": False,
    }
    return render_figure(
        "Rank in the cohort",
        "Rank 1 is closest to the other translations. Larger marks are more translations; grey is everybody.",
        _build_scatter_plot(
            result,
            points,
            _select_example_translators(result, "rank", FLAG_OUTLIER),
            encode_quantity("x", "Cohort depth: translations of the sentence", scale=x_scale, axis=ticks),
            encode_quantity("y", "Cohort rank", scale=y_scale, axis=INTEGER_AXIS),
            x_offset=0.18 * step,
        ),
    )


def _select_example_translators(result: Audit, measure: str, flag: str) -> list[str]:
    """Return up to three translators to highlight in the plot of `measure`.

    They are the best unflagged translator and the two most active ones with `flag`. If no translator has
    `flag`, the lowest-quality active translator is used instead.
    """
    translators = result.translators.drop_nulls(measure)
    assessed = translators.filter(~pl.col("flags").list.contains(FLAG_INSUFFICIENT_DATA))
    translators = assessed if assessed.height else translators
    active = translators.filter(pl.col("translations") >= pl.col("translations").median())
    best = active.sort("review", maintain_order=True)["translator"].head(1)
    flagged = translators.filter(pl.col("flags").list.contains(flag)).sort(
        -pl.col("translations"), "translator"
    )
    others = flagged["translator"].head(2) if flagged.height else active["translator"].tail(1)
    return list(dict.fromkeys([*best, *others]))


def _build_scatter_plot(
    result: Audit, points: pl.DataFrame, names: Sequence[str], x: Spec, y: Spec, x_offset: float = 0
) -> Spec:
    """Return a Vega-Lite scatter plot of `points` in grey, with the translators in `names` highlighted.

    Highlighted points are shifted by multiples of `x_offset` to avoid overlap.
    """
    area = 30 + 230 * (pl.col("len") / pl.col("len").max()).round(2)

    def aggregate_cells(rows: pl.DataFrame) -> pl.DataFrame:
        return rows.group_by("x", "y").len().sort("x", "y").with_columns(area=area).drop("len")

    highlighted = [
        aggregate_cells(points.filter(pl.col("translator") == name)).with_columns(
            pl.col("x") + x_offset * _OFFSET_FACTORS[index], who=index
        )
        for index, name in enumerate(names)
    ]
    flagged = set(result.translators.filter("review")["translator"])
    labels = json.dumps(
        [
            truncate_middle(escape_control_characters(name), 10) + " (flagged)" * (name in flagged)
            for name in names
        ]
    )
    translator_encoding = {
        "field": "who",
        "type": "nominal",
        "legend": {"labelExpr": f"{labels}[datum.value]"},
    }
    indices = list(range(len(names)))
    return {
        "height": _HEIGHT,
        "encoding": {"x": x, "y": y, "size": encode_quantity("area", None, scale=None)},
        "layer": [
            {
                "data": to_inline_data(aggregate_cells(points)),
                "mark": {"type": "circle", "color": GRID_COLOR, "opacity": 1},
            },
            {
                "data": to_inline_data(pl.concat(highlighted)),
                "mark": {"type": "point", "filled": True, "opacity": 0.7},
                "encoding": {
                    "color": translator_encoding | {"scale": {"domain": indices, "range": _COLOURS}},
                    "shape": translator_encoding | {"scale": {"domain": indices, "range": _SHAPES}},
                },
            },
        ],
    }
