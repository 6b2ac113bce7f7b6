"""The list of studies, and the parts of a study's dashboard that every kind shares."""

import logging
import time
from collections import Counter
from concurrent.futures import wait
from functools import partial
from typing import Any
from urllib.parse import unquote

from fastapi import APIRouter, Request, Response

from adequa.errors import AdequaError
from adequa.reports.reporter import get_reporter
from adequa.studies import queries
from adequa.studies.authorization import list_accessible_studies
from adequa.studies.jobs.offload import is_small_study, run_offloaded_if_large
from adequa.studies.projects.project import list_projects
from adequa.studies.store import Store
from adequa.studies.study import Study
from adequa.web.dependencies import (
    SESSION_COOKIE,
    CurrentRequester,
    ViewableStudy,
    get_store,
)
from adequa.web.pages import NOTICE_COOKIE, get_study_path, render_html_response
from adequa.web.requester import preview, simulation
from adequa.web.requester.actions import get_adjustable_limits
from adequa.web.requester.kinds import KIND_PAGES, get_kind_pages
from adequa.web.requester.paging import get_requested_page
from adequa.web.requester.panels import render_panels
from adequa.web.requester.participants import build_participant_list
from adequa.web.requester.progress_bar import ProgressBar, build_progress_bar
from adequa.web.result_cache import get_result_cache

router = APIRouter()
router.include_router(preview.router)
router.include_router(simulation.router)
log = logging.getLogger("adequa")

STUDIES_PER_PAGE = 25
EVENTS_PER_PAGE = 8
# A request waits this long for a small study's results. A large study's page displays "updating" instead.
RESULTS_TIMEOUT_SECONDS = 4
_PANEL_TIMEOUT_SECONDS = 0.1


@router.get("/")
def show_studies(request: Request, requester: CurrentRequester) -> Response:
    store = get_store(request)
    accessible_studies = list_accessible_studies(store, requester)
    studies = [study for study in accessible_studies if study.project_id is None]
    paging = get_requested_page(request, "studies", len(studies), STUDIES_PER_PAGE)
    return render_html_response(
        request,
        "studies.html",
        studies=load_study_rows(store, studies[paging.start : paging.stop]),
        projects=list_projects(store, requester),
        study_counts=Counter(study.project_id for study in accessible_studies),
        paging=paging,
        kinds=KIND_PAGES,
    )


def load_study_rows(store: Store, studies: list[Study]) -> list[tuple[Study, queries.Progress, ProgressBar]]:
    with store.read() as connection:
        entries = [(study, queries.load_progress(connection, study)) for study in studies]
        return [
            (study, progress, build_progress_bar(connection, study, progress)) for study, progress in entries
        ]


@router.get("/studies/{name}")
def show_study(request: Request, study: ViewableStudy) -> Response:
    # Read first, so that a simulation is never displayed as finished next to intermediate results.
    kind, is_simulating = get_kind_pages(study.kind_name), simulation.is_simulation_running(request, study)
    with get_store(request).read() as connection:
        progress = queries.load_progress(connection, study)
        progress_bar = build_progress_bar(connection, study, progress)
        participants = queries.load_participants(connection, study)
        events = queries.load_events(connection, study)[::-1]
    prepared, status = fetch_latest_results(request, study, progress)
    projects = list_projects(get_store(request), request.state.requester) if study.project_id else []
    response = render_html_response(
        request,
        "study.html",
        study=study,
        project=next((each for each in projects if each.id == study.project_id), None),
        kind=kind,
        progress=progress,
        progress_bar=progress_bar,
        in_teams=study.kind.is_realtime,
        is_simulating=is_simulating,
        notice=unquote(request.cookies.get(NOTICE_COOKIE, "")),
        results=None if prepared is None else kind.render_results(request, study, prepared),
        participants=build_participant_list(
            request, study, participants, {} if prepared is None else kind.get_participant_flags(prepared)
        ),
        quality={} if prepared is None else kind.get_participant_quality(prepared),
        panels=render_panels(request, study)
        if is_small_study(study, progress.answers)
        else _fetch_latest_panels(request, study),
        exports=get_reporter(study.kind_name).export_suffixes,
        adjustable=get_adjustable_limits(study),
        events=events,
        event_page=get_requested_page(request, "history", len(events), EVENTS_PER_PAGE),
        **status,
    )
    if NOTICE_COOKIE in request.cookies:
        response.delete_cookie(NOTICE_COOKIE, get_study_path(study))
    return response


def _fetch_latest_panels(request: Request, study: Study) -> dict[str, str]:
    """Return new panels if they render within the timeout, otherwise the cached ones.

    The cache key is the session, because the panels' forms contain its CSRF token.
    """
    version_key = str(time.monotonic())
    job = request.app.state.panel_cache.get_or_start_job(
        study, request.cookies[SESSION_COOKIE], version_key, lambda: render_panels(request, study)
    )
    finished = wait([job.future], _PANEL_TIMEOUT_SECONDS if job.version_key == version_key else 0).done
    return dict(job.future.result() if finished else job.result or {})


def fetch_latest_results(
    request: Request, study: Study, progress: queries.Progress, timeout: float = RESULTS_TIMEOUT_SECONDS
) -> tuple[Any, dict[str, Any]]:
    """Return the latest available results, or None, and the template values that describe their status.

    A failure is returned as a message instead of raised, so that the dashboard's controls remain usable.
    """
    store, kind = get_store(request), get_kind_pages(study.kind_name)
    job = get_result_cache(request).get_or_start_job(
        study,
        "dashboard",
        progress.version_key,
        partial(run_offloaded_if_large, kind.prepare_results, store, study),
    )
    if is_small_study(study, progress.answers):
        wait([job.future], timeout)
    finished = job.future.done()
    if finished and (error := job.future.exception()):
        if isinstance(error, AdequaError):
            return None, {"failure": str(error)}
        log.error("The results of study %r could not be computed.", study.name, exc_info=error)
        return None, {"failure": "The results could not be worked out. The server's log says why."}
    return job.result, {"updating": not finished or job.version_key != progress.version_key}
