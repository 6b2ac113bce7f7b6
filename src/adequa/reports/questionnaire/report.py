"""Presents a questionnaire's results as text, tables, charts, JSON and an HTML report."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from adequa.errors import Setting, format_flags
from adequa.reports import charts
from adequa.reports.charts import MAX_SYSTEMS, Figure
from adequa.reports.formatting import (
    MISSING,
    escape_control_characters,
    format_decimal,
    join_names,
    truncate_middle,
)
from adequa.reports.page import render_page
from adequa.reports.tables import Table, describe_truncation, format_table
from adequa.stats.analysis import SIMULATED_WARNING
from adequa.stats.questionnaire import Profile
from adequa.stats.strict_json import to_strict_json

# The minimum score difference to report: a fifth of the step between two answer levels.
_MIN_REPORTED_DIFFERENCE = 0.05
_MIN_CLEAR_BEST_SHARE = 0.975
_MAX_CHARTED_SYSTEMS = 8
# The score direction of each table of `build_result_tables`.
SCORE_DIRECTIONS = ("lower is better", "lower is better", "1 is the best and 0 the worst")
EXPORT_HINT = f"For all, add {format_flags([Setting('json')])} to the command."
_COLOURS = [
    charts.BLUE,
    charts.YELLOW,
    charts.RED,
    charts.GREEN,
    "#7a3fb0",
    "#12848f",
    charts.AXIS_COLOR,
    charts.TEXT_COLOR,
]


def summarize_profile(profile: Profile) -> list[str]:
    graded = profile.systems.drop_nulls("distance")
    if graded.is_empty():
        return ["Nobody has graded a translation yet."]
    best, *others = graded.to_dicts()
    distance = f"Its distance from the ideal is {best['distance']:.2f}; 0 would be perfect."
    if not others:
        return [f"{best['system']} is the only system graded.", distance]
    if tied := [other["system"] for other in others if other["rank"] == 1]:
        return [f"{join_names([best['system'], *tied])} are equally close to the ideal."]
    if best["best_share"] is None:
        return [f"{best['system']} is closest to the ideal in these answers.", distance]
    verdict = (
        "is closest to the ideal"
        if best["best_share"] >= _MIN_CLEAR_BEST_SHARE
        else "is closest to the ideal, but not significantly"
    )
    return [
        f"{best['system']} {verdict}.",
        distance,
        f"It comes first in {best['best_share']:.0%} of resamples.",
    ]


def find_strengths_and_weaknesses(profile: Profile) -> dict[str, dict[str, list[str]]]:
    """Return each system's indicators that differ notably from the other systems' mean.

    A single system's indicators are compared with the mean of its other indicators.
    """
    group = "indicator" if profile.indicators["system"].n_unique() > 1 else "system"
    baseline = (pl.col("score").sum().over(group) - pl.col("score")) / (pl.len().over(group) - 1)
    differences = profile.indicators.with_columns(rest=baseline.fill_nan(None)).with_columns(
        lead=pl.col("score") - pl.col("rest")
    )
    # If there is an interval, it must exclude the baseline score.
    is_significant = ~pl.col("rest").is_between("low", "high").fill_null(False)
    notable = differences.filter(is_significant, pl.col("lead").abs() >= _MIN_REPORTED_DIFFERENCE).sort(
        pl.col("lead").abs(), descending=True, maintain_order=True
    )
    indicators_by_system: dict[str, dict[str, list[str]]] = {
        system: {"strengths": [], "weaknesses": []} for system in profile.systems["system"]
    }
    for system, indicator, difference in notable.select("system", "indicator", "lead").rows():
        indicators_by_system[system]["strengths" if difference > 0 else "weaknesses"].append(indicator)
    return indicators_by_system


def describe_systems(profile: Profile, max_systems: int | None = MAX_SYSTEMS) -> dict[str, str]:
    """Return a description of the strengths and weaknesses of each of the top `max_systems` systems."""
    graded = profile.systems.drop_nulls("distance")["system"].to_list()
    lowest = profile.indicators.sort("score", maintain_order=True).unique("system", keep="first")
    lowest_by_system = lowest.rows_by_key("system", named=True, unique=True)
    baseline = "the others' average" if len(graded) > 1 else "elsewhere"
    indicators_by_system, descriptions = find_strengths_and_weaknesses(profile), {}
    for system in graded[:max_systems]:
        strong, weak = ([name.lower() for name in names] for names in indicators_by_system[system].values())
        lowest_row = lowest_by_system[system]
        sentences = [
            f"Stronger than {baseline} in {join_names(strong)}." if strong else "",
            f"Weaker than {baseline} in {join_names(weak)}." if weak else "",
            "" if strong or weak else "No indicator stands out.",
            f"Its lowest score is {lowest_row['score']:.2f}, for {lowest_row['indicator'].lower()}."
            if lowest_row["score"] < 1
            else "",
        ]
        descriptions[system] = " ".join(filter(None, sentences))
    return descriptions


def to_json(profile: Profile) -> str:
    def group_by_system(frame: pl.DataFrame, name: str, value: str) -> dict[str, dict[str, float]]:
        return {
            system: dict(system_rows.select(name, value).rows())
            for (system,), system_rows in frame.group_by("system")
        }

    categories = group_by_system(profile.categories, "category", "distance")
    indicators = group_by_system(profile.indicators, "indicator", "score")
    indicators_by_system, descriptions = (
        find_strengths_and_weaknesses(profile),
        describe_systems(profile, None),
    )
    systems = [
        row
        | {"categories": categories.get(row["system"], {}), "indicators": indicators.get(row["system"], {})}
        | indicators_by_system[row["system"]]
        | {"summary": descriptions.get(row["system"])}
        for row in profile.systems.to_dicts()
    ]
    return to_strict_json(
        {
            "systems": systems,
            "categories": profile.categories,
            "indicators": profile.indicators,
            "simulated": profile.simulated,
            "warnings": list_warnings(profile),
            "signature": profile.signature,
        }
    )


def list_warnings(profile: Profile) -> list[str]:
    return [SIMULATED_WARNING] * profile.simulated + list(profile.warnings)


def _format_four_decimals(value: float | None) -> str:
    return format_decimal(value, 4)


def build_distance_table(profile: Profile, max_rows: int) -> Table:
    frame = profile.systems.select(
        pl.col("system").alias("System"),
        pl.col("distance").alias("Distance"),
        pl.concat_list("low", "high").alias("95% interval"),
        pl.col("cosine").alias("Cosine"),
        pl.col("rank").alias("Rank"),
        pl.col("rank_stability").alias("Keeps its rank"),
        pl.col("readers").alias("Readers"),
    )
    if not profile.systems["low"].count():
        frame = frame.drop(
            "95% interval", "Keeps its rank", *(() if frame["Readers"].count() else ["Readers"])
        )
    formats: dict[str, Any] = {
        "Distance": _format_four_decimals,
        "Cosine": _format_four_decimals,
        "95% interval": lambda bounds: (
            MISSING if bounds[0] is None else f"{bounds[0]:.2f} to {bounds[1]:.2f}"
        ),
        "Keeps its rank": lambda share: MISSING if share is None else f"{share:.0%}",
    }
    return format_table(frame, max_rows, formats, order="best")


def _pivot_by_system(
    profile: Profile, frame: pl.DataFrame, labels: list[str], value: str, max_systems: int
) -> Table:
    graded = profile.systems.drop_nulls("distance")["system"].to_list()
    systems, names = graded[:max_systems], frame.select(labels).unique(maintain_order=True).rows()
    values = {row[:-1]: row[-1] for row in frame.select(*labels, "system", value).rows()}
    rows = [
        [*map(str, name), *(_format_four_decimals(values[*name, system]) for system in systems)]
        for name in names
    ]
    numeric = [False] * len(labels) + [True] * len(systems)
    breaks = tuple(index for index in range(1, len(names)) if names[index][:-1] != names[index - 1][:-1])
    return Table(
        [*map(str.title, labels), *systems],
        numeric,
        rows,
        describe_truncation(max_systems, len(graded), "best systems"),
        breaks,
    )


def build_result_tables(profile: Profile, *, whole: bool = False) -> dict[str, Table]:
    max_systems = profile.systems.height if whole else MAX_SYSTEMS
    return {
        "Distance from the ideal": build_distance_table(profile, max_systems),
        "Distance by category": _pivot_by_system(
            profile, profile.categories, ["category"], "distance", max_systems
        ),
        "Indicator scores": _pivot_by_system(
            profile, profile.indicators, ["category", "indicator"], "score", max_systems
        ),
    }


def build_captioned_tables(profile: Profile, *, whole: bool = False) -> dict[str, Table]:
    """Return the result tables with the score direction in each title, for standalone output."""
    tables = build_result_tables(profile, whole=whole).items()
    return {
        f"{title}; {direction}": result_table
        for (title, result_table), direction in zip(tables, SCORE_DIRECTIONS, strict=True)
    }


def draw_profile_figure(profile: Profile) -> Figure | None:
    systems = profile.systems.drop_nulls("distance")["system"].head(_MAX_CHARTED_SYSTEMS).to_list()
    if not systems:
        return None
    labels = {
        name: f"{rank}. {truncate_middle(escape_control_characters(name), 16)}"
        for rank, name in enumerate(systems, 1)
    }
    rows = profile.indicators.filter(pl.col("system").is_in(systems)).select(
        pl.col("system").replace(labels), "category", "indicator", "score", index=pl.col("indicator").rle_id()
    )
    by_system = {"field": "system", "type": "nominal", "legend": {"columns": 2 if len(systems) > 3 else 3}}
    colours = {"range": _COLOURS}
    encoding = {
        "y": {"field": "indicator", "type": "nominal", "sort": None, "title": None, "axis": {"grid": True}},
        "x": charts.encode_quantity(
            "score", "Score (1 is the best)", scale={"zero": False, "padding": 8, "nice": False}
        ),
    }
    line = {
        "mark": {"type": "line", "opacity": 0.55, "strokeWidth": 1.5},
        "encoding": {
            "stroke": by_system | {"scale": colours, "legend": None},
            "order": {"field": "index"},
            "detail": {"field": "category"},
        },
    }
    points = {
        "mark": {"type": "point", "filled": True, "size": 70, "opacity": 1},
        "encoding": {"shape": by_system, "fill": by_system | {"scale": colours}},
    }
    spec = {
        "height": 28 * rows["indicator"].n_unique(),
        "data": charts.to_inline_data(rows),
        "encoding": encoding,
        "layer": [line, points],
    }
    truncation_note = (
        f" The best {len(systems)} systems are shown."
        if len(systems) < profile.systems["distance"].count()
        else ""
    )
    caption = (
        f"Each system's mean score on each indicator; lines join those of one category.{truncation_note}"
    )
    return Figure("Profile", caption, charts.render_svg(spec, "Each system's score on each indicator"))


def render_questionnaire(
    profile: Profile,
    *,
    title: str,
    facts: Mapping[str, str] = {},
    tables: Mapping[str, pl.DataFrame] = {},
    export_hint: str = EXPORT_HINT,
) -> str:
    totals = {
        "Systems": profile.systems.height,
        "Indicators": profile.indicators["indicator"].n_unique(),
    }
    return render_page(
        "questionnaire.html",
        title=title,
        simulated=SIMULATED_WARNING if profile.simulated else "",
        signature=profile.signature,
        warnings=profile.warnings,
        findings=summarize_profile(profile),
        facts=facts,
        totals={name: f"{count:,}" for name, count in totals.items() if count},
        better=SCORE_DIRECTIONS,
        system_descriptions=describe_systems(profile),
        chart=draw_profile_figure(profile),
        results=build_result_tables(profile),
        export_hint=export_hint,
        others={name: format_table(frame, 50) for name, frame in tables.items()},
    )
