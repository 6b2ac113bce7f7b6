"""Renders Vega-Lite charts as inline SVG, without scripts, style attributes or external resources."""

import html
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import polars as pl

from adequa.workers import WorkerProcess

Spec = dict[str, Any]

TEXT_COLOR, MUTED_COLOR, GRID_COLOR, AXIS_COLOR = "#1c2430", "#566174", "#dde2ea", "#8591a5"
BLUE, YELLOW, RED, GREEN = "#1f5bc4", "#d9a400", "#ab2323", "#17663f"
# In pixels: half the width of a desktop card, and still legible when scaled to a phone's screen.
WIDTH = 420
HEIGHT = 190
# With fewer items or raters than this, only the table is shown.
MIN_CHART_POINTS = 8
INTEGER_AXIS = {"tickMinStep": 1, "labelExpr": "datum.value % 1 ? '' : format(datum.value, ',d')"}
# The maximum number of systems in HTML and terminal output. JSON and table files contain all systems.
MAX_SYSTEMS = 40

# vl_convert blocks all other threads while it renders, so a server sets a worker process here.
render_worker: WorkerProcess | None = None

_CONFIG = {
    "aria": False,
    "background": None,
    "font": "Helvetica, Arial, sans-serif",
    "view": {"stroke": None},
    "mark": {"color": BLUE},
    "range": {"category": [BLUE, YELLOW, RED, GREEN, AXIS_COLOR]},
    "axis": {
        "labelColor": MUTED_COLOR,
        "labelFontSize": 13,
        "titleColor": MUTED_COLOR,
        "titleFontSize": 13,
        "titleFontWeight": "normal",
        "titlePadding": 8,
        "gridColor": GRID_COLOR,
        "domainColor": AXIS_COLOR,
        "tickColor": AXIS_COLOR,
        "tickCount": 5,
    },
    "axisY": {"domain": False, "ticks": False, "labelPadding": 6},
    "legend": {"orient": "top", "title": None, "labelColor": TEXT_COLOR, "labelFontSize": 13, "offset": 10},
    "header": {"labelColor": TEXT_COLOR, "labelFontSize": 13, "title": None},
    "text": {"color": TEXT_COLOR, "fontSize": 13},
}


def render_svg(spec: Mapping[str, Any], label: str = "Chart") -> str:
    """Render a Vega-Lite `spec` as SVG, with `label` as its accessible name."""
    import vl_convert

    size_options = (
        {} if "facet" in spec else {"width": WIDTH, "autosize": {"type": "fit-x", "contains": "padding"}}
    )
    convert = partial(
        vl_convert.vegalite_to_svg, {"config": _CONFIG, **size_options, **spec}, allowed_base_urls=[]
    )
    markup: str = render_worker.run(convert) if render_worker else convert()
    markup = re.sub(r"<[^>]+>", lambda tag: _minify_tag(tag[0]), markup)
    return markup.replace("<svg ", f'<svg role="img" aria-label="{html.escape(label)}" ', 1)


def to_inline_data(frame: pl.DataFrame) -> Spec:
    """Return the rows of `frame` as the inline `data` property of a Vega-Lite spec."""
    return {"values": frame.to_dicts()}


def encode_quantity(field: str, title: str | None, **options: Any) -> Spec:
    return {"field": field, "type": "quantitative", "title": title, **options}


def encode_count(field: str, title: str) -> Spec:
    return encode_quantity(field, title, axis=INTEGER_AXIS)


@dataclass(frozen=True)
class Figure:
    title: str
    caption: str
    svg: str


def render_figure(title: str, caption: str, spec: Spec) -> Figure:
    return Figure(title, caption, render_svg(spec if "facet" in spec else {"height": HEIGHT, **spec}, title))


def choose_bin_width(span: float, max_bin_count: int) -> float:
    """Return the smallest round bin width that divides `span` into at most `max_bin_count` bins.

    A round width is 1, 2, 2.5 or 5 times a power of ten.
    """
    min_width = (span or 1) / max_bin_count
    power = 10.0 ** math.floor(math.log10(min_width))
    return next(factor * power for factor in (1, 2, 2.5, 5, 10) if factor * power >= min_width * 0.999)


def build_histogram(frame: pl.DataFrame, column: str, width: float, x: Spec, y: Spec, *by: str) -> Spec:
    """Return a Vega-Lite histogram of `column` in `frame`, with bins centred on multiples of `width`.

    `x` and `y` are the axis encodings. `y` may encode the field `count`, or `share`, the proportion within
    each group of the columns `by`.
    """
    centre = (pl.col(column) / width + 0.5).floor() * width
    bins = frame.group_by(*by, centre=centre).len("count").sort(*by, "centre")
    total = pl.sum("count").over(by) if by else pl.sum("count")
    bins = bins.with_columns(
        start=pl.col("centre") - 0.45 * width,
        end=pl.col("centre") + 0.45 * width,
        share=pl.col("count") / total,
    )
    x = encode_quantity("start", None, scale={"zero": False, "nice": False}) | x
    x["axis"] = {"grid": False, "format": "~f", "tickMinStep": width} | x.get("axis", {})
    return {
        "data": to_inline_data(bins),
        "mark": {"type": "rect"},
        "encoding": {"x": x, "x2": {"field": "end"}, "y": y, "y2": {"datum": 0}},
    }


def _minify_tag(tag: str) -> str:
    """Return the SVG `tag` without script-only attributes, and with numbers truncated to two decimals."""
    tag = re.sub(r' (?:class|role|aria-[a-z]+|pointer-events|style)="[^"]*"', "", tag)
    return re.sub(r"(\.\d\d)\d+(?![\de])", r"\1", tag)
