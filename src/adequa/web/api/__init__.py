"""The versioned JSON API for requesters, which authenticates by token and calls the application layer."""

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi.telemetry import TelemetryConfig
from starlette.datastructures import State
from starlette.exceptions import HTTPException

from adequa.errors import AdequaError
from adequa.version import __version__
from adequa.web.access import check_route_access
from adequa.web.api import annotators, invitations, projects, results, scorers, spending, studies, systems
from adequa.web.api.errors import ERROR_RESPONSES, build_api_error_response

PREFIX = "/api/v1"


def create_api(state: State, telemetry: TelemetryConfig) -> FastAPI:
    """Return the application to mount at PREFIX. It shares the server's `state`."""
    api = FastAPI(
        title="adequa",
        version=__version__,
        summary="Create, feed and read studies of translation quality.",
        # These pages would load scripts from another site.
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        responses=ERROR_RESPONSES,
        generate_unique_id_function=lambda route: route.name,
        telemetry=telemetry,
    )
    api.state = state
    for module in (projects, studies, systems, scorers, invitations, annotators, results, spending):
        api.include_router(module.router)
    check_route_access(api.router)
    for error_class in (AdequaError, HTTPException, RequestValidationError):
        api.add_exception_handler(error_class, build_api_error_response)
    return api
