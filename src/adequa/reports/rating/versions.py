"""The chart of quality by version: every system's score, in the order in which the systems were added."""

from dataclasses import dataclass, replace

import polars as pl

from adequa.reports import charts
from adequa.reports.formatting import format_heading, make_score_formatter, shorten_names
from adequa.reports.tables import Table, format_table
from adequa.stats.methods import fit_criteria
from adequa.stats.rankings import negate_ranks
from adequa.stats.ratings import Ratings

_MAX_CHARTED_VERSIONS = 12
_MAX_LABEL_LENGTH = 14


@dataclass(frozen=True)
class VersionScores:
    """An SVG chart of the latest versions' scores, and their table. `chart` is empty without ratings."""

    chart: str
    table: Table


def build_version_scores(ratings: Ratings, method: str | None = None) -> VersionScores:
    """Return the scores by `method` on the first criterion, including those of withdrawn systems."""
    ratings = negate_ranks(ratings)
    criterion, withdrawn = next(iter(ratings.scales)), ratings.design.withdrawn
    fit = fit_criteria(replace(ratings, design=replace(ratings.design, withdrawn=())), method)[criterion]
    versions = (
        ratings.items.select(pl.col("system").drop_nulls().unique(maintain_order=True))
        .join(fit.estimate.systems.drop_nulls("score"), on="system", maintain_order="left")
        .select("system", "score", "low", "high")
        .tail(_MAX_CHARTED_VERSIONS)
    )
    formats = dict.fromkeys(("Score", "Low", "High"), make_score_formatter(fit.scale))
    table = format_table(versions.rename(str.capitalize), _MAX_CHARTED_VERSIONS, formats)
    if versions.is_empty():
        return VersionScores("", table)
    versions = versions.with_columns(
        label=pl.Series(shorten_names(versions["system"].to_list(), _MAX_LABEL_LENGTH)),
        status=pl.when(pl.col("system").is_in(withdrawn))
        .then(pl.lit("Withdrawn"))
        .otherwise(pl.lit("Active")),
    )
    y = charts.encode_quantity("score", format_heading(criterion), scale={"zero": False})
    color = {
        "field": "status",
        "scale": {"domain": ["Active", "Withdrawn"], "range": [charts.BLUE, charts.AXIS_COLOR]},
        **({} if withdrawn else {"legend": None}),
    }
    spec = {
        "height": charts.HEIGHT,
        "data": charts.to_inline_data(versions),
        "encoding": {"x": {"field": "label", "sort": None, "title": None, "axis": {"labelAngle": -30}}},
        "layer": [
            {"mark": {"type": "line", "color": charts.GRID_COLOR}, "encoding": {"y": y}},
            {
                "mark": "rule",
                "encoding": {"y": y | {"field": "low"}, "y2": {"field": "high"}, "color": color},
            },
            {"mark": {"type": "circle", "size": 80, "opacity": 1}, "encoding": {"y": y, "color": color}},
        ],
    }
    return VersionScores(charts.render_svg(spec, "Quality by version"), table)
