"""The forecast page for planning a study, and the forecast panel on a running study's dashboard."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated
from urllib.parse import urlencode

from fastapi import APIRouter, Request, Response
from fastapi.responses import FileResponse
from pydantic import Field

from adequa import reports
from adequa.errors import InputError
from adequa.library import forecast as library
from adequa.reports.forecast.comparison import Comparison
from adequa.reports.forecast.formatting import render_forecast_summary
from adequa.reports.forecast.live_forecast import (
    describe_basis,
    format_extension_label,
    format_key_figures,
    list_warnings,
    summarize_live_forecast,
)
from adequa.stats.ratings import Aim
from adequa.stats.systems import MAX_SYSTEMS
from adequa.studies.history.live_forecast import compute_live_forecast
from adequa.studies.jobs.offload import run_offloaded_if_large
from adequa.studies.spec import Model, Money
from adequa.studies.study import Study
from adequa.web.dependencies import CurrentRequester, get_store
from adequa.web.pages import render_html_response, render_template
from adequa.web.requester.form_parsing import get_suggested_languages, parse_language_fields

router = APIRouter()

_SCALES = {"1 to 5": (1, 5), "0 to 100": (0, 100)}
# The label of each value of the `fees` field.
_FEE_OPTIONS = {
    "corporate": "Prolific, for a company",
    "academic": "Prolific, for a university",
    "0": "Our own reviewers",
}


class _ForecastQuery(Model):
    items: int
    systems: Annotated[int, Field(ge=1, le=MAX_SYSTEMS)] = 1
    aim: Aim = "items"
    budget: Money | None = None
    days: float | None = None
    ratings_per_item: int | None = None
    task_size: int = 10
    reward: Money | None = None
    currency: str = "USD"
    fees: str = "corporate"


@router.get("/static/forecast.css")
def serve_stylesheet() -> Response:
    return FileResponse(Path(reports.__file__).with_name("templates") / "forecast.css")


@router.get("/plan")
def show_plan(request: Request, _: CurrentRequester) -> Response:
    values = {name: value.strip() for name, value in request.query_params.items() if value.strip()}
    try:
        context = _build_forecast_context(request, values) if values else {}
    except InputError as error:
        context = {"problem": str(error)}
    return render_html_response(
        request,
        "forecast/plan.html",
        400 if "problem" in context else 200,
        values=values,
        languages=get_suggested_languages(),
        fee_options=_FEE_OPTIONS,
        scales=_SCALES,
        **context,
    )


def _build_forecast_context(request: Request, values: dict[str, str]) -> dict[str, object]:
    query = _ForecastQuery.validate_settings(
        {name: values[name] for name in _ForecastQuery.model_fields if name in values}
    )
    pair = parse_language_fields(values.get("source_language", ""), values.get("target_language", ""))
    if query.aim != "items" and query.systems < 2:
        raise InputError(
            "A comparison needs at least two systems. Enter their number under “Engines or systems”."
        )
    forecast = library.forecast(
        pair,
        query.items * query.systems,
        **query.model_dump(exclude={"items", "systems", "aim", "days", "fees"}),
        deadline=None if query.days is None else f"{query.days:.2f}d",
        fee_rate=library.parse_fee_rate(query.fees),
        scale=_SCALES.get(values.get("scale", "")),
        store=get_store(request),
    )
    comparison = None if query.aim == "items" else Comparison(forecast, query.systems)
    settings = (comparison or forecast).settings | {"aim": query.aim}
    creation_url = f"/new?{urlencode({'pair': pair} | settings)}"
    return {"forecast": forecast, "comparison": comparison, "creation_url": creation_url}


def render_panel(request: Request, study: Study) -> str | None:
    live_forecast = run_offloaded_if_large(compute_live_forecast, get_store(request), study)
    if live_forecast is None:
        return None
    if study.spec.compares_systems:
        live_forecast = replace(
            live_forecast, errors=None, is_limited_before_precision=False
        )  # both are about single items
    return render_template(
        request,
        "forecast/panel.html",
        study=study,
        live_forecast=live_forecast,
        answer=render_forecast_summary(
            summarize_live_forecast(live_forecast),
            list_warnings(live_forecast),
            format_key_figures(live_forecast),
        ),
        extension_label=format_extension_label(live_forecast, study.spec.currency),
        basis=describe_basis(live_forecast),
    )
