"""The routes for reports, exports and the report's read-only link."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import HTMLResponse

from adequa.application.reporting import export_answers, render_report
from adequa.errors import NotFoundError
from adequa.reports.reporter import get_reporter
from adequa.studies.study import Study, find_study_by_report_link
from adequa.web.dependencies import ViewableStudy, get_store
from adequa.web.pages import build_download_response
from adequa.web.result_cache import get_result_cache

router = APIRouter()

# The report is a single file with inline styles and no scripts, so the policy blocks all scripts.
REPORT_HEADERS = {
    "content-security-policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "x-robots-tag": "noindex",
}


def _load_shared_study(request: Request, token: str) -> Study:
    return find_study_by_report_link(get_store(request), token)


@router.get("/studies/{name}/report")
async def show_report(request: Request, study: ViewableStudy) -> Response:
    return HTMLResponse(
        await get_result_cache(request).run_uncached(study, render_report), headers=REPORT_HEADERS
    )


@router.get("/studies/{name}/report.html")
async def download_report(request: Request, study: ViewableStudy) -> Response:
    report = await get_result_cache(request).run_uncached(study, render_report)
    return build_download_response(report, f"{study.name}-report.html")


@router.get("/studies/{name}/export.{ending}")
async def download_export(request: Request, study: ViewableStudy, ending: str) -> Response:
    reporter, suffix = get_reporter(study.kind_name), f".{ending}"
    if suffix not in reporter.export_suffixes:
        raise NotFoundError(f"This study can be exported as {', '.join(reporter.export_suffixes)}.")
    exported = await get_result_cache(request).run_uncached(study, partial(export_answers, suffix=suffix))
    return build_download_response(exported.content, study.name + suffix)


@router.get("/r/{token}")
async def show_shared_report(
    request: Request, study: Annotated[Study, Depends(_load_shared_study)]
) -> Response:
    # This route needs no sign-in, so the report is cached.
    report = await get_result_cache(request).fetch_result(study, "report", render_report, allow_stale=True)
    return HTMLResponse(report, headers=REPORT_HEADERS)
