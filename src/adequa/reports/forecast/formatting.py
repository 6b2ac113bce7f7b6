"""Formats the durations, mean absolute errors (MAE) and ranges of a forecast."""

from typing import Any

from adequa.reports.formatting import format_count, make_score_formatter
from adequa.stats.forecast.expected_error import PANEL_SIZE, ErrorModel
from adequa.stats.forecast.history import Range
from adequa.stats.forecast.scorer_saving import ScorerSaving
from adequa.stats.pay import format_money
from adequa.stats.ratings import Scale


def describe_scorer_saving(saving: ScorerSaving, currency: str) -> str:
    """Return sentences that compare the cost of equal precision with and without scorers."""
    with_scorers, without_scorers = (
        f"{count:,} ratings" + (f" ({format_money(cost, currency)})" if cost else "")
        for count, cost in (
            (saving.ratings_with, saving.cost_with),
            (saving.ratings_without, saving.cost_without),
        )
    )
    source = (
        "is measured on this study's ratings"
        if saving.source == "measured"
        else "is assumed, from one LLM judge on WMT23's data"
    )
    return (
        f"This precision takes about {with_scorers} with automatic scorers, and {without_scorers} without. "
        f"The saving of {saving.saving:.1f} {source}. It does not count the cost of running the scorers."
    )


def format_duration(hours: float) -> str:
    if hours < 1:
        return format_count(max(round(hours * 60), 1), "minute")
    if hours >= 365 * 24:
        return "more than a year"
    amount, unit = (hours, "hour") if hours < 48 else (hours / 24, "day")
    return (
        format_count(round(amount), unit)
        if amount >= 10 or round(amount, 1) % 1 == 0
        else f"{amount:.1f} {unit}s"
    )


def format_duration_range(hours: Range) -> str:
    low, high = format_duration(hours.low), format_duration(hours.high)
    number, _, unit = low.partition(" ")
    return low if low == high else f"{number if high.endswith(unit) else low} to {high}"


def format_mae(value: float, error_model: ErrorModel) -> str:
    return f"±{make_score_formatter(Scale(error_model.low, error_model.high))(value)}"


def format_mae_range(mae: Range, error_model: ErrorModel) -> str:
    return f"{format_mae(mae.low, error_model)} to {format_mae(mae.high, error_model)}"


def describe_mae(mae: Range, error_model: ErrorModel) -> str:
    reference = "an expert's score" if error_model.against == "experts" else "the crowd's own score"
    return (
        f"{format_mae(mae.mid, error_model)} from {reference} on a scale of {error_model.low:g} to "
        f"{error_model.high:g}"
    )


def describe_mae_reference(error_model: ErrorModel) -> str:
    if error_model.against == "experts":
        return "It is the mean absolute error against experts."
    return (
        f"It is the mean absolute error against the crowd itself (the mean of {PANEL_SIZE} other raters), "
        "not against experts."
    )


def render_forecast_summary(sentence: str, warnings: list[str], figures: list[tuple[str, str, str]]) -> str:
    from adequa.reports.page import render_page

    return render_page("forecast_answer.html", sentence=sentence, warnings=warnings, figures=figures)


def serialize_error_basis(error_model: ErrorModel) -> dict[str, Any]:
    return {"against": error_model.against, "scale": {"low": error_model.low, "high": error_model.high}}
