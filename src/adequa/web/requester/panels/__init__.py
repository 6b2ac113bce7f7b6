"""The registry of the cards on a study's dashboard.

A renderer returns the HTML of one `<section class="card">`, or None if the card does not apply. It runs in a
worker thread at every refresh of the dashboard, so it must be fast and call no external service. While it
is slow on a large study, the dashboard shows its previous card.
"""

from collections.abc import Callable, Mapping

from fastapi import Request

from adequa.studies.study import Study
from adequa.web.requester.panels import forecast, recruiting, scoring, systems

PANEL_ROUTERS = (scoring.router, forecast.router, recruiting.router, systems.router)
_PANEL_RENDERERS: Mapping[str, Callable[[Request, Study], str | None]] = {
    "scoring": scoring.render_panel,
    "forecast": forecast.render_panel,
    "recruiting": recruiting.render_panel,
    "systems": systems.render_panel,
}


def render_panels(request: Request, study: Study) -> dict[str, str]:
    return {name: card for name, render in _PANEL_RENDERERS.items() if (card := render(request, study))}
