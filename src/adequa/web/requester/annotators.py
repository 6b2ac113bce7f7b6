"""The routes of a rating study's annotators: their table, their workloads and the reassignment of work."""

from urllib.parse import unquote

from fastapi import APIRouter, Request, Response

from adequa.application import annotators
from adequa.application.annotator_table import build_annotator_table
from adequa.errors import InputError
from adequa.formats.annotators import AnnotatorEntry
from adequa.studies.jobs.offload import run_offloaded_if_large
from adequa.web.dependencies import (
    EditableStudy,
    OwnedStudy,
    PostedForm,
    ViewableStudy,
    get_form_text,
    get_store,
)
from adequa.web.pages import NOTICE_COOKIE, build_form_response, get_study_path, render_html_response
from adequa.web.remedies import render_for_page
from adequa.web.requester.form_parsing import read_upload
from adequa.web.requester.paging import get_requested_page

router = APIRouter(prefix="/studies/{name}")

ANNOTATORS_PER_PAGE = 50


@router.get("/annotators")
def show_annotators(request: Request, study: ViewableStudy) -> Response:
    result = run_offloaded_if_large(annotators.list_annotators, get_store(request), study)
    paging = get_requested_page(request, "annotators", len(result.annotators), ANNOTATORS_PER_PAGE)
    page_entries = result.annotators[paging.start : paging.stop]
    response = render_html_response(
        request,
        "annotators.html",
        study=study,
        result=result,
        entries=page_entries,
        table=build_annotator_table(page_entries),
        paging=paging,
        notice=unquote(request.cookies.get(NOTICE_COOKIE, "")),
    )
    response.delete_cookie(NOTICE_COOKIE, f"{get_study_path(study)}/annotators")
    return response


@router.post("/invitations/workloads")
def save_annotators(request: Request, study: OwnedStudy, form: PostedForm) -> Response:
    documents, domains = (
        tuple(filter(None, [get_form_text(form, name)])) for name in ("documents", "domains")
    )
    entry = AnnotatorEntry(get_form_text(form, "annotator"), _parse_count(form, "quota"), documents, domains)
    if entry.has_limits and not entry.name:
        raise InputError("Give the annotator's name.")
    percent = _parse_count(form, "overlap")
    if percent is not None and percent > 100:
        raise InputError(f"The overlap is at most 100%, not {percent}%.")
    table = read_upload(form.get("table"), form)
    result = annotators.invite_annotators(
        get_store(request),
        study,
        [entry] if entry.name else [],
        request.app.state.public_url,
        table=table,
        overlap=None if percent is None else percent / 100,
    )
    # The page lists the shortfalls itself. They contain names, which do not belong in a cookie.
    file_warnings = [each for each in result.warnings if table and each.startswith(table.name)]
    notice = " ".join(["The workloads are saved.", *map(render_for_page, file_warnings)])
    return build_form_response(request, f"{get_study_path(study)}/annotators", notice)


@router.post("/annotators/move")
def move_work(request: Request, study: EditableStudy, form: PostedForm) -> Response:
    source, target = get_form_text(form, "source"), get_form_text(form, "target")
    result = annotators.move_work(get_store(request), study, source, target, _parse_count(form, "count"))
    return build_form_response(request, f"{get_study_path(study)}/annotators", str(result))


def _parse_count(form: PostedForm, name: str) -> int | None:
    if (text := get_form_text(form, name)) and not (text.isdecimal() and len(text) <= 12):
        raise InputError(f"The {name} must be a whole number, not {text[:40]!r}.")
    return int(text) if text else None
