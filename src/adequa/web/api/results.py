"""API routes for a study's report and exports."""

from functools import partial
from typing import Annotated, Any, Literal

from fastapi import Query, Request, Response

from adequa.application import reporting
from adequa.errors import InputError
from adequa.reports.reporter import ReportOptions, get_reporter
from adequa.studies.store import Store
from adequa.studies.study import Study
from adequa.web.api.access import ViewedStudy, create_router
from adequa.web.pages import build_download_response
from adequa.web.result_cache import get_result_cache

router = create_router("results", "/studies/{name}")

_FILE_RESPONSE: dict[int | str, dict[str, Any]] = {200: {"content": {"application/octet-stream": {}}}}
OptionalText = Annotated[str | None, Query(max_length=200)]


@router.get("/report", response_model=dict[str, Any])
async def get_report(
    request: Request,
    study: ViewedStudy,
    method: OptionalText = None,
    by: OptionalText = None,
    cluster_by: Literal["segment", "document"] | None = None,
    drop_failed: bool = False,
) -> Response:
    """Get the results, as `adequa report --json` prints them."""
    options = ReportOptions(method=method, by=by, cluster_by=cluster_by, drop_failed=drop_failed)
    compute_json = partial(_compute_report_json, options=options)
    cache = get_result_cache(request)
    is_default = options == ReportOptions()
    text = await (
        cache.fetch_result(study, "json", compute_json)
        if is_default
        else cache.run_uncached(study, compute_json)
    )
    return Response(text, media_type="application/json")


def _compute_report_json(store: Store, study: Study, options: ReportOptions) -> str:
    return reporting.compute_report(store, study, options).to_json()


@router.get("/report.html", response_class=Response, responses=_FILE_RESPONSE)
async def download_report(request: Request, study: ViewedStudy) -> Response:
    """Download the report as one HTML file."""
    content = await get_result_cache(request).run_uncached(study, reporting.render_report)
    return build_download_response(content, f"{study.name}-report.html")


@router.get("/export", response_class=Response, responses=_FILE_RESPONSE)
async def download_export(
    request: Request, study: ViewedStudy, suffix: Annotated[str, Query(max_length=20)] = "csv"
) -> Response:
    """Download the answers as csv, tsv, jsonl or xlsx, and a corpus also as tmx, txt or source.txt."""
    suffixes = [each.removeprefix(".") for each in get_reporter(study.kind_name).export_suffixes]
    if suffix not in suffixes:
        raise InputError(f"`suffix` must be one of {', '.join(suffixes)}, not {suffix!r}.", field="suffix")
    export = partial(reporting.export_answers, suffix=f".{suffix}")
    exported = await get_result_cache(request).run_uncached(study, export)
    return build_download_response(exported.content, f"{study.name}.{suffix}")
