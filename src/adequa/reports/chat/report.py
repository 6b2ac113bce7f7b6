"""Builds the tables and charts of a chat study's report: engines, ratings, conditions and latency."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from adequa.reports.charts import BLUE, Figure, encode_quantity, render_svg
from adequa.reports.formatting import (
    MISSING,
    escape_control_characters,
    format_decimal,
    format_heading,
    format_p_value,
    join_names,
    truncate_middle,
)
from adequa.reports.tables import Table, format_table
from adequa.stats.chat import CHOICE_MEASURES, TASK_MEASURES, VIEWS, ChatAnalysis, Record
from adequa.text.languages import get_language_name

_MEASURES = {
    VIEWS: "Views",
    "replaces_per_trial": "Replacements",
    "seconds": "Time (s)",
    "correct": "Correct (%)",
    "messages": "Messages",
    "repairs": "Repairs",
}
_CONDITIONS = {"single": "Single", "multiple": "Multiple", "control": "Control", "translated": "Translated"}


@dataclass(frozen=True)
class Section:
    """A section of the chat report: a table of means, with optional significance tests and charts."""

    title: str
    description: str
    table: Table
    tests: Table | None = None
    charts: list[Figure] = field(default_factory=list)


def build_sections(analysis: ChatAnalysis, *, charts: bool = True) -> dict[str, Section]:
    """Return the non-empty report sections by name, main result first. `charts` enables the figures."""
    multiple_rows = [row for row in analysis.engines if row["condition"] == "multiple"]

    def draw_charts(
        rows: list[Record], format_label: Callable[[Record], str], *chart_definitions: tuple[str, str, str]
    ) -> list[Figure]:
        rows_by_key = {
            key: [record for record in rows if key in (record["measure"], record.get("criterion"))]
            for key, _, _ in chart_definitions
        }
        return [
            _draw_means_chart(rows_by_key[key], format_label, title, caption)
            for key, title, caption in chart_definitions
            if charts and any(row["mean"] for row in rows_by_key[key])
        ]

    def select_engine_tests(condition: str, measures: Sequence[str]) -> list[Record]:
        tests = [*analysis.view_tests, *analysis.engine_tests]
        return [test for test in tests if test["condition"] == condition and test["measure"] in measures]

    all_sections = {
        "engines": Section(
            "By the engine shown first",
            "Means per trial, over the teams that could open alternatives. A useful engine gets few views.",
            _pivot_means(multiple_rows, {"Engine": _format_engine}, CHOICE_MEASURES + TASK_MEASURES),
            _build_tests_table(
                select_engine_tests("multiple", CHOICE_MEASURES + TASK_MEASURES),
                "Paired t-tests over teams, two-sided.",
            ),
            draw_charts(
                multiple_rows,
                _format_engine,
                (VIEWS, "Views per trial", "Fewer is better."),
                (CHOICE_MEASURES[1], "Replacements per trial", "Fewer is better."),
            ),
        ),
        "ratings": Section(
            "Ratings of sampled messages",
            "Mean scores from 1 to 5, by the language that the message was written in.",
            _build_ratings_table(analysis),
            _build_tests_table(analysis.rating_tests, "Paired t-tests over messages, two-sided."),
            draw_charts(
                analysis.ratings,
                lambda row: f"{row['engine']}, from {row['language']}",
                *(
                    (criterion, format_heading(criterion), "Higher is better.")
                    for criterion in ("adequacy", "fluency")
                ),
            ),
        ),
        "conditions": Section(
            "By condition",
            "Means per trial. Single teams saw one translation, multiple teams could open all (as many "
            "as the brackets say), and control teams shared a language.",
            _pivot_means(analysis.conditions, {"Condition": _format_condition}, TASK_MEASURES),
            _build_tests_table(
                [test for test in analysis.condition_tests if not test["engine"]],
                "Independent t-tests over teams, two-sided.",
            ),
            draw_charts(
                analysis.conditions,
                _format_condition,
                ("seconds", "Seconds per trial", ""),
                ("messages", "Messages per trial", ""),
            ),
        ),
        "both": Section(
            "By engine and condition",
            "Means per trial. If multiple teams are ahead with the best engine too, choice itself helps.",
            _pivot_means(
                analysis.engines,
                {"Condition": _format_condition, "Engine": _format_engine},
                ("seconds", "messages"),
            ),
            _build_tests_table(
                [
                    *select_engine_tests("single", ("seconds", "messages")),
                    *(
                        condition_test
                        for condition_test in analysis.condition_tests
                        if condition_test["engine"] and condition_test["measure"] in ("seconds", "messages")
                    ),
                ],
                "Engines by paired and conditions by independent t-tests, two-sided.",
            ),
        ),
        "latency": Section(
            "Speed and failures of the engines",
            "Every call, practice included. An engine missed a message if it failed or was late in its turn.",
            _build_latency_table(analysis),
        ),
    }
    # With one condition, these would only repeat the first table.
    if len(all_sections["conditions"].table.rows) == 1 and multiple_rows:
        del all_sections["conditions"], all_sections["both"]
    return {name: section for name, section in all_sections.items() if section.table.rows}


def _format_engine(row: Record) -> str:
    return str(row["engine"])


def _format_condition(row: Record) -> str:
    return _CONDITIONS[row["condition"]] + (f" ({row['available']})" if row.get("available") else "")


def _format_measure(measure: str, value: float | None) -> str:
    if measure == "correct":
        return format_decimal(value and 100 * value, 0)
    return format_decimal(
        value, 0 if measure == "seconds" and abs(value or 0) >= 10 else 1 if measure == "seconds" else 2
    )


def _format_estimate(row: Record | None, key: str = "mean") -> str:
    if row is None:
        return MISSING
    mean, low, high = (_format_measure(row.get("measure", ""), row[name]) for name in (key, "low", "high"))
    return mean if row["low"] is None else f"{mean} ({low} to {high})"


def _pivot_means(
    rows: Iterable[Record],
    labels: dict[str, Callable[[Record], str]],
    columns: Sequence[str],
    by: str = "measure",
    unit: str = "Teams",
) -> Table:
    cells: dict[tuple[str, ...], dict[str, Record]] = {}
    for row in rows:
        cells.setdefault(tuple(format_label(row) for format_label in labels.values()), {})[row[by]] = row
    present_columns = [name for name in columns if any(name in records for records in cells.values())]
    return Table(
        [*labels, unit, *(_MEASURES.get(name) or format_heading(name) for name in present_columns)],
        [False] * len(labels) + [True] * (1 + len(present_columns)),
        [
            [
                *names,
                f"{max(record['n'] for record in records.values()):,}",
                *(_format_estimate(records.get(name)) for name in present_columns),
            ]
            for names, records in cells.items()
        ],
        "",
    )


def _build_ratings_table(analysis: ChatAnalysis) -> Table:
    labels: dict[str, Callable[[Record], str]] = {
        "Written in": lambda row: str(get_language_name(row["language"])),
        "Engine": _format_engine,
    }
    means_table = _pivot_means(
        analysis.ratings,
        labels,
        list(dict.fromkeys(r["criterion"] for r in analysis.ratings)),
        "criterion",
        "Messages",
    )
    kappas = [
        f"{format_decimal(row['kappa_linear'])} for {row['criterion']} from "
        f"{get_language_name(row['language'])}"
        for row in analysis.rater_agreement
        if row["kappa_linear"] is not None
    ]
    return Table(
        means_table.columns,
        means_table.numeric,
        means_table.rows,
        f"Linear weighted kappa between raters: {join_names(kappas, 8)}." if kappas else "",
    )


def _build_tests_table(tests: Sequence[Record], method: str) -> Table | None:
    is_corrected = any(test.get("p_holm", test["p"]) != test["p"] for test in tests)

    def format_row(test: Record) -> list[str]:
        compared_names = test.get("engines") or [_CONDITIONS[name] for name in test["conditions"]]
        subgroup = test.get("engine") or ("single" if test.get("condition") == "single" else None)
        return [
            " − ".join(compared_names) + (f", in {subgroup}" if subgroup else ""),
            _MEASURES.get(test.get("measure", "")) or format_heading(test["criterion"]),
            _format_estimate(test, "difference"),
            format_decimal(test["t"]),
            str(test["df"]),
            format_p_value(test["p"]),
            *[format_p_value(test.get("p_holm"))] * is_corrected,
        ]

    columns = ["Comparison", "Measure", "Difference", "t", "df", "p", *["p (Holm)"] * is_corrected]
    return (
        Table(columns, [index > 1 for index in range(len(columns))], [*map(format_row, tests)], method)
        if tests
        else None
    )


def _build_latency_table(analysis: ChatAnalysis) -> Table:
    names = ("Engine", "Calls", "Failures", "Missed", "Median (s)", "95% within (s)", "Causes")
    frame = analysis.latency.with_columns(analysis.latency["causes"].list.join(", ").replace("", None))
    frame.columns = list(names)
    frame = frame if frame["Causes"].count() else frame.drop("Causes")
    return format_table(frame, frame.height, dict.fromkeys(names[4:6], format_decimal))


def _draw_means_chart(
    rows: list[Record], format_label: Callable[[Record], str], title: str, caption: str
) -> Figure:
    data: list[Record] = [
        row | {"index": index, "name": truncate_middle(escape_control_characters(format_label(row)), 28)}
        for index, row in enumerate(rows)
    ]
    scale: dict[str, Any] = {"domain": [1, 5], "clamp": True} if "criterion" in rows[0] else {"zero": True}
    spec = {
        "height": 30 * len(rows),
        "data": {"values": data},
        "encoding": {
            "y": encode_quantity(
                "index", None, axis=None, scale={"domain": [len(rows) - 0.5, -0.5], "nice": False}
            )
        },
        "layer": [
            {
                "mark": {"type": "rule", "strokeWidth": 2.5, "strokeCap": "round", "color": BLUE},
                "encoding": {"x": encode_quantity("low", None, scale=scale), "x2": {"field": "high"}},
            },
            {
                "mark": {"type": "circle", "size": 90, "opacity": 1},
                "encoding": {"x": encode_quantity("mean", None)},
            },
            {"mark": {"type": "text", "align": "right", "x": -10}, "encoding": {"text": {"field": "name"}}},
        ],
    }
    description = ", ".join(f"{row['name']} {format_decimal(row['mean'])}" for row in data)
    return Figure(title, caption, render_svg(spec, f"{title}: {description}"))
