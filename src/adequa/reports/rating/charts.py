"""Draws the charts of a rating report (Goto, 2013).

The data is binned or sampled, so the size of a chart does not depend on the number of ratings.
"""

import math

import polars as pl

from adequa.reports.charts import (
    AXIS_COLOR,
    BLUE,
    GRID_COLOR,
    HEIGHT,
    INTEGER_AXIS,
    MAX_SYSTEMS,
    MIN_CHART_POINTS,
    MUTED_COLOR,
    RED,
    WIDTH,
    YELLOW,
    Figure,
    Spec,
    build_histogram,
    choose_bin_width,
    encode_count,
    encode_quantity,
    render_figure,
    render_svg,
    to_inline_data,
)
from adequa.reports.formatting import (
    escape_control_characters,
    format_count,
    format_decimal,
    make_score_formatter,
    shorten_names,
    truncate_middle,
)
from adequa.reports.tables import has_item_targets
from adequa.stats.aggregate import AGGREGATORS, group_by_output
from adequa.stats.agreement import get_measurement_level
from adequa.stats.analysis import CriterionResult
from adequa.stats.curve import CriterionCurve, resample_item_scores
from adequa.stats.ratings import Scale

MAX_SCATTER_POINTS = 400


def draw_systems_chart(result: CriterionResult) -> str:
    """Draw each system's score and 95% interval, best first, with a dashed line between clusters.

    Returns SVG, or "" if no system has a score.
    """
    systems = result.systems.drop_nulls("score").head(MAX_SYSTEMS)
    if systems.is_empty():
        return ""
    rows = systems.select("score", "low", "high", "cluster").with_row_index("index")
    # Names are drawn as text marks, since two shortened names may be equal and an axis would merge them.
    rows = rows.with_columns(
        name=pl.Series(shorten_names([escape_control_characters(name) for name in systems["system"]], 22))
    )
    breaks = rows.filter(pl.col("cluster").diff() > 0).select(index=pl.col("index") - 0.5)
    y = encode_quantity("index", None, axis=None, scale={"domain": [rows.height - 0.5, -0.5], "nice": False})
    colour = {"condition": {"test": "datum.cluster == 1", "value": BLUE}, "value": MUTED_COLOR}
    format_score = make_score_formatter(result.scale)
    return render_svg(
        {
            "height": 30 * rows.height,
            "data": to_inline_data(rows),
            "encoding": {"y": y},
            "layer": [
                {
                    "mark": {"type": "rule", "strokeWidth": 2.5, "strokeCap": "round"},
                    "encoding": {
                        "x": encode_quantity(
                            "low",
                            None,
                            scale={"zero": False, "nice": False, "padding": 10},
                            axis={"orient": "top"},
                        ),
                        "x2": {"field": "high"},
                        "color": colour,
                    },
                },
                {
                    "mark": {"type": "circle", "size": 90, "opacity": 1},
                    "encoding": {"x": encode_quantity("score", None), "color": colour},
                },
                {
                    "mark": {"type": "text", "align": "right", "x": -10},
                    "encoding": {"text": {"field": "name"}},
                },
                {
                    "data": to_inline_data(breaks),
                    "mark": {"type": "rule", "color": AXIS_COLOR, "strokeDash": [4, 4]},
                },
            ],
        },
        "System scores, best first: "
        + ", ".join(
            f"{name} {format_score(score)}" for name, score in rows.select("name", "score").iter_rows()
        ),
    )


def draw_item_figures(result: CriterionResult) -> list[Figure]:
    rated = result.items.drop_nulls("score").select(
        "score",
        state=pl.when("settled").then(pl.lit("settled")).otherwise(pl.lit("not settled")),
    )
    if rated.height < MIN_CHART_POINTS:
        return []
    width = choose_bin_width(result.scale.span, 20)
    spec = build_histogram(
        rated, "score", width, _build_x_axis(result.scale, width, "Item score"), {}, "state"
    )
    spec["transform"] = [
        {
            "stack": "count",
            "groupby": ["centre"],
            "sort": [{"field": "state", "order": "descending"}],
            "as": ["bottom", "top"],
        }
    ]
    spec["encoding"] |= {
        "y": encode_count("top", "Items"),
        "y2": {"field": "bottom"},
        "color": {"field": "state", "scale": {"domain": ["settled", "not settled"], "range": [BLUE, YELLOW]}},
    }
    caption = "An item is settled once its 95% interval is narrow enough."
    if not has_item_targets(result):
        spec["encoding"].pop("color")
        caption = "A comparison rates many items once, so single scores are rough."
    ratings = result.ratings.select_scored_rows(result.criterion)
    scale = result.ratings.scales[result.criterion]
    step = _choose_rating_bin_width(scale)
    figures = [
        render_figure("Item scores", caption, spec),
        render_figure(
            "Single ratings",
            "How the raters used the scale.",
            build_histogram(
                ratings, "score", step, _build_x_axis(scale, step, "Rating"), encode_count("count", "Ratings")
            )
            | {"height": HEIGHT + 24},
        ),
    ]
    return figures[:1] if result.method == "pairwise" else figures


def draw_gold_figures(result: CriterionResult) -> list[Figure]:
    """Return figures that compare item scores with the gold (reference) scores (Goto, 2013, Figures 5-7).

    If both use the same scale, histograms of the errors of single ratings are included.
    """
    if result.versus_gold is None:
        return []
    matched_items = result.gold.join(result.items, on="item", maintain_order="left").drop_nulls("score")
    sample = matched_items.select("gold", "score").sample(
        min(MAX_SCATTER_POINTS, matched_items.height), seed=0
    )
    scatter = render_figure(
        "Item scores against gold",
        f"A random {MAX_SCATTER_POINTS} of the {matched_items.height:,} items."
        if matched_items.height > MAX_SCATTER_POINTS
        else "A dot is an item.",
        {
            "data": to_inline_data(sample),
            "mark": {"type": "circle", "size": 36, "opacity": 0.45},
            "encoding": {
                "x": encode_quantity("gold", "Gold", scale=_PADDED_SCALE),
                "y": encode_quantity("score", "Item score", scale=_PADDED_SCALE),
            },
        },
    )
    if not result.versus_gold.same_scale:
        return [scatter]
    errors = (
        result.ratings.select_scored_rows(result.criterion)
        .select("output", "score")
        .join(result.gold, on="output")
        .select("gold", signed=pl.col("score") - pl.col("gold"))
        .with_columns(absolute=pl.col("signed").abs())
    )
    step, format_score = _choose_rating_bin_width(result.scale), make_score_formatter(result.scale)

    def draw_error_histogram(error_type: str) -> Figure:
        mean, variance = errors.select(mean=pl.mean(error_type), variance=pl.var(error_type, ddof=0)).row(0)
        return render_figure(
            f"{error_type.title()} error of single ratings",
            f"Mean {format_score(mean)}, variance {format_score(variance)}.",
            build_histogram(
                errors,
                error_type,
                step,
                _build_error_axis(errors, error_type, step),
                encode_count("count", "Ratings"),
            ),
        )

    return [
        scatter,
        draw_error_histogram("signed"),
        draw_error_histogram("absolute"),
        *(_draw_errors_by_gold(errors, error_type, result.scale) for error_type in ("signed", "absolute")),
    ]


def draw_curve_figures(curve: CriterionCurve) -> list[Figure]:
    """Draw the mean absolute error and its variance by number of raters (Goto, 2013, Figures 8 and 9)."""

    def build_line_chart(field: str, title: str) -> Spec:
        methods = {"field": "method", "scale": {"domain": list(AGGREGATORS)}}
        return {
            "data": to_inline_data(curve.points),
            "mark": {"type": "line", "strokeWidth": 2, "point": curve.points["n"].n_unique() < 4},
            "encoding": {
                "x": encode_quantity(
                    "n", "Raters per item", axis=INTEGER_AXIS, scale={"zero": False, "nice": False}
                ),
                "y": encode_quantity(field, title, scale={"zero": field != "mae"}),
                "color": methods | {"legend": {"symbolType": "stroke"}},
                "strokeDash": {"field": "method", "scale": {"domain": list(AGGREGATORS), "range": _DASHES}},
            },
        }

    basis = f"{format_count(curve.items, 'item')}, {format_count(curve.draws, 'draw')} with replacement."
    return [
        render_figure(
            "Error by number of raters", f"Against {curve.reference}: {basis}", build_line_chart("mae", "MAE")
        ),
        render_figure(
            "Variance of that error",
            "How much the MAE would vary from one study to the next.",
            build_line_chart("variance", "Variance of MAE"),
        ),
    ]


def draw_resampling_figures(result: CriterionResult, ratings: pl.DataFrame) -> list[Figure]:
    """Return histograms of the resampled mean and median of two items (Goto, 2013, Tables 7 and 8).

    The items are one mid-scoring and one high-scoring item among those with the most ratings.
    """
    outputs = group_by_output(ratings).with_columns(n=pl.col("scores").list.len())
    outputs = outputs.filter(pl.col("n") >= pl.max_horizontal(5, pl.median("n")))
    outputs = outputs.sort(pl.col("scores").list.mean(), "output")
    names = result.ratings.items.group_by("output").agg(pl.min("item"))
    selected_outputs = (
        outputs[sorted({outputs.height // 3, outputs.height * 9 // 10})] if outputs.height else outputs
    )
    figures = []
    for item in selected_outputs.join(names, on="output", maintain_order="left").iter_rows(named=True):
        draws = resample_item_scores(pl.Series(item["scores"]).to_numpy(), result.scale)
        draws = draws.select("score", "method", panel=pl.format("{} raters", "n"))
        width = choose_bin_width(result.scale.span, 16)
        x = _build_x_axis(result.scale, width, "Score") | {
            "axis": {"tickCount": 5 if result.scale.span <= 5 else 3}
        }
        spec = build_histogram(draws, "score", width, x, _SHARE, "panel", "method")
        facet = {"row": _build_row_facet(draws["panel"]), "column": {"field": "method"}}
        figures.append(
            render_figure(
                f"Item {truncate_middle(item['item'], 60)}",
                f"Its mean and median over 1,000 panels drawn from its {item['n']:,} raters.",
                _apply_facet(spec, facet, (WIDTH - 116) // 2),
            )
        )
    return figures


def draw_rater_figures(result: CriterionResult) -> list[Figure]:
    raters = result.raters.drop_nulls(["bias", "noise"]).sort("n", "bias", descending=True)
    if raters.height < MIN_CHART_POINTS:
        return []
    state = pl.when(pl.col("flag").is_null()).then(pl.lit("not flagged")).otherwise(pl.lit("flagged"))
    points = raters.head(MAX_SCATTER_POINTS).select(pl.col("bias", "noise").round(4), state=state)
    states = ["not flagged", "flagged"]
    legend = {} if (points["state"] == "flagged").any() else {"legend": None}
    point_layer = {
        "mark": {"type": "point", "filled": True, "size": 55, "opacity": 0.65},
        "encoding": {
            "x": encode_quantity("bias", "Bias: harsh to generous", scale=_PADDED_SCALE),
            "y": encode_quantity("noise", "Noise", scale=_PADDED_SCALE),
            "color": {"field": "state", "scale": {"domain": states, "range": [BLUE, RED]}} | legend,
            "shape": {"field": "state", "scale": {"domain": states, "range": ["circle", "triangle"]}}
            | legend,
        },
    }
    zero_line_layer = {
        "data": {"values": [{}]},
        "mark": {"type": "rule", "color": AXIS_COLOR},
        "encoding": {"x": {"datum": 0}},
    }
    caption = "A dot is a rater; lower is steadier."
    if raters.height > MAX_SCATTER_POINTS:
        caption += f" The {MAX_SCATTER_POINTS} most active of {raters.height:,} are shown."
    return [
        render_figure(
            "Bias and noise",
            caption,
            {"data": to_inline_data(points), "layer": [point_layer, zero_line_layer]},
        )
    ]


_PADDED_SCALE = {"zero": False, "nice": False, "padding": 12}
_DASHES = [[1, 0], [1, 0], [2, 3], [7, 4]]
_BASELINE = encode_quantity("floor", None, axis=None)
_SHARE = encode_quantity("share", None, axis=None)


def _choose_rating_bin_width(scale: Scale) -> float:
    return (
        scale.step
        if scale.step and get_measurement_level(scale) == "ordinal"
        else choose_bin_width(scale.span, 20)
    )


def _build_x_axis(scale: Scale, width: float, title: str) -> Spec:
    domain = [scale.low - width / 2, scale.high + width / 2]
    return {"title": title, "scale": {"domain": domain, "nice": False, "zero": False}}


def _build_error_axis(errors: pl.DataFrame, error_type: str, step: float) -> Spec:
    max_error = step * max(2, math.ceil(errors.select(pl.max("absolute")).item() / step))
    if error_type == "signed":
        return _build_x_axis(Scale(-max_error, max_error), step, "Rating minus gold")
    return _build_x_axis(Scale(0, max_error), step, "Distance from gold")


def _draw_errors_by_gold(errors: pl.DataFrame, error_type: str, scale: Scale) -> Figure:
    """Return one error histogram per gold score, or per fifth of `scale` if there are over seven scores."""
    gold, width = pl.col("gold"), scale.span / 5
    has_few_levels = errors["gold"].n_unique() <= 7
    level = gold if has_few_levels else ((gold - scale.low) / width).floor().clip(0, 4) * width + scale.low
    errors = errors.with_columns(level=level)
    means = errors.group_by("level").agg(pl.mean(error_type)).sort("level", descending=True)
    names = {
        start: (f"gold {start:g}" if has_few_levels else f"{start:g} to {start + width:g}")
        + f"|mean {format_decimal(mean, 1)}"
        for start, mean in means.iter_rows()
    }
    errors = errors.with_columns(panel=pl.col("level").replace_strict(names, return_dtype=pl.String))
    step = _choose_rating_bin_width(scale)
    spec = build_histogram(
        errors, error_type, step, _build_error_axis(errors, error_type, step), _SHARE, "panel"
    )
    return render_figure(
        f"{error_type.title()} error by gold score",
        "Near an end of the scale, a rater can only err towards the middle.",
        _apply_facet(spec, {"row": _build_row_facet(pl.Series(list(names.values())))}, WIDTH - 110),
    )


def _build_row_facet(names: pl.Series) -> Spec:
    header = {"labelAngle": 0, "labelAlign": "left", "labelExpr": "split(datum.value, '|')"}
    return {"field": "panel", "sort": names.unique(maintain_order=True).to_list(), "header": header}


def _apply_facet(spec: Spec, facet: Spec, width: int) -> Spec:
    data = spec.pop("data")
    baseline = {
        "mark": {"type": "rule", "color": GRID_COLOR},
        "encoding": {"y": {"aggregate": "min", **_BASELINE}},
    }
    spec = {"transform": [{"calculate": "0", "as": "floor"}], "layer": [baseline, spec]}
    return {
        "data": data,
        "facet": facet,
        "spacing": {"row": 10, "column": 28},
        "spec": spec | {"width": width, "height": 42},
    }
