"""Formats the forecast of a running study as text and JSON."""

from dataclasses import asdict
from datetime import date
from typing import Any

from adequa.reports.forecast.formatting import (
    describe_mae,
    describe_mae_reference,
    describe_scorer_saving,
    format_duration,
    format_duration_range,
    format_mae,
    format_mae_range,
    serialize_error_basis,
)
from adequa.reports.formatting import format_count
from adequa.stats.pay import format_money
from adequa.studies.history.live_forecast import LiveForecast


def summarize_live_forecast(forecast: LiveForecast) -> str:
    time_left = (
        format_duration(forecast.hours_to_closing or 0)
        if forecast.is_late
        else format_duration(forecast.hours.mid)
    )
    ending = f"when it closes in {time_left}" if forecast.is_late else f"in {time_left}"
    if (errors := forecast.errors) is None:
        return (
            f"Heading for an early end, {ending}." if forecast.is_late else f"Heading for its end {ending}."
        )
    return f"Heading for about {describe_mae(errors.at_end, errors.error_model)}, {ending}."


def format_key_figures(forecast: LiveForecast) -> list[tuple[str, str, str]]:
    error_figures = []
    if errors := forecast.errors:
        error_figures = [
            (
                name,
                format_mae(mae.mid, errors.error_model),
                f"90% range: {format_mae_range(mae, errors.error_model)}",
            )
            for name, mae in (("Error now", errors.now), ("Error at the end", errors.at_end))
        ]
    return [
        *error_figures,
        ("Answers to go", f"{forecast.allowed_answer_count:,}", f"{forecast.answers:,} so far"),
        (
            "Time they need",
            format_duration(forecast.hours.mid),
            f"90% range: {format_duration_range(forecast.hours)}",
        ),
    ]


def list_warnings(forecast: LiveForecast) -> list[str]:
    warnings = []
    if forecast.is_stalled:
        warnings.append(
            "People come too slowly to finish within a month. Recruit more, or stop and keep the result."
        )
    elif forecast.is_late:
        warnings.append("At this pace the study closes before it has its answers.")
    if forecast.has_shortfall:
        warnings.append(
            "The study needs "
            f"{format_count(forecast.required_answer_count - forecast.allowed_answer_count, 'answer')} "
            "more than its budget allows."
        )
    return warnings


def format_extension_label(forecast: LiveForecast, currency: str) -> str:
    """Return the label of the button that applies the suggested extension."""
    total, closes = forecast.extension.get("max_total"), forecast.extension.get("closes")
    budget = forecast.extension.get("budget")
    limits = [
        total and f"{total:,} answers",
        budget and f"a budget of {format_money(float(budget), currency)}",
    ]
    new_limits = " and ".join(map(str, filter(None, limits)))
    until = [f"until {date.fromisoformat(str(closes)):%d %b}".replace(" 0", " ")] if closes else []
    return " ".join(["Extend", *[f"to {new_limits}"] * bool(new_limits), *until])


def describe_basis(forecast: LiveForecast) -> str:
    trend = "slowing" if forecast.decay < 0.9 else "steady"
    sentences = [f"The time comes from this study's arrivals, which are {trend}."]
    if errors := forecast.errors:
        study_source, fallback_source = (
            "its own raters' noise",
            "history or the prior, until items have second ratings",
        )
        sentences += [
            f"The error comes from {study_source if errors.has_own_noise else fallback_source}.",
            describe_mae_reference(errors.error_model),
        ]
    if forecast.is_limited_before_precision:
        sentences.append(
            "It will reach its limit before every item is settled, and rates the least certain first."
        )
    if forecast.scorer_saving:
        sentences.append(describe_scorer_saving(forecast.scorer_saving, forecast.currency))
    return " ".join(sentences)


def serialize_live_forecast(forecast: LiveForecast) -> dict[str, Any]:
    errors = forecast.errors
    return {
        "answers": forecast.answers,
        "answers_to_come": forecast.allowed_answer_count,
        "hours": asdict(forecast.hours),
        "mae": errors and asdict(errors.at_end),
        "mae_now": errors and asdict(errors.now),
        **(serialize_error_basis(errors.error_model) if errors else {}),
        "scorers": forecast.scorer_saving and asdict(forecast.scorer_saving),
        "off_course": forecast.is_at_risk,
        "extension": forecast.extension,
        "summary": summarize_live_forecast(forecast),
        "basis": describe_basis(forecast),
        "warnings": list_warnings(forecast),
    }
