"""The FastAPI application: routers, middleware and exception handlers."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from pathlib import Path

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, RedirectResponse
from fastapi.staticfiles import StaticFiles
from fastapi.telemetry import TelemetryConfig
from starlette.exceptions import HTTPException
from starlette.middleware.gzip import GZipMiddleware

from adequa import reports
from adequa.errors import AdequaError
from adequa.studies.jobs import maintenance
from adequa.studies.store import Store
from adequa.studies.store.queue import WriteQueue
from adequa.web import health
from adequa.web.access import check_route_access
from adequa.web.api import PREFIX as API_PREFIX
from adequa.web.api import create_api
from adequa.web.dependencies import SignInRequiredError
from adequa.web.error_handlers import build_error_response
from adequa.web.middleware import SecurityMiddleware
from adequa.web.participant import api, media, page, tutorial
from adequa.web.requester import (
    actions,
    annotators,
    creation,
    dashboard,
    downloads,
    invitations,
    joining,
    projects,
    sign_in,
)
from adequa.web.requester.kinds import KIND_PAGES
from adequa.web.requester.panels import PANEL_ROUTERS
from adequa.web.result_cache import ResultCache

_ROUTERS = (
    api.router,
    tutorial.router,
    media.router,
    sign_in.router,
    creation.router,
    dashboard.router,
    actions.router,
    invitations.router,
    annotators.router,
    downloads.router,
    projects.router,
    joining.router,
    page.router,
    health.router,
)


def create_app(store: Store, public_url: str) -> FastAPI:
    @asynccontextmanager
    async def manage_lifespan(_: FastAPI) -> AsyncIterator[None]:
        state = app.state
        with (
            maintenance.run_background_jobs(store),
            closing(state.result_cache),
            closing(state.panel_cache),
            closing(state.writes),
        ):
            yield

    # Telemetry would record URLs, which contain secret tokens.
    disabled_telemetry: TelemetryConfig = {
        "tracing": False,
        "metrics": False,
        "logs": False,
        "auto_configure": False,
    }
    app = FastAPI(lifespan=manage_lifespan, openapi_url=None, telemetry=disabled_telemetry)
    app.state.store, app.state.public_url = store, public_url
    app.state.writes = WriteQueue(store)
    # Panels have a queue of their own, so that they never wait for an analysis or an export.
    app.state.result_cache, app.state.panel_cache = ResultCache(store), ResultCache(store)
    kind_routers = (pages.router for pages in KIND_PAGES.values() if pages.router)
    for router in (*_ROUTERS, *kind_routers, *PANEL_ROUTERS):
        app.include_router(router)
    app.mount(API_PREFIX, create_api(app.state, disabled_telemetry))
    check_route_access(app.router)
    theme = Path(reports.__file__).with_name("theme.css")
    app.add_route("/static/theme.css", lambda _: FileResponse(theme))
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    for error_class in (AdequaError, HTTPException, RequestValidationError):
        app.add_exception_handler(error_class, build_error_response)
    app.add_exception_handler(SignInRequiredError, lambda *_: RedirectResponse("/sign-in", 303))
    app.add_middleware(GZipMiddleware, minimum_size=1400, compresslevel=3)
    app.add_middleware(SecurityMiddleware)
    return app
