"""The dashboard's card and page for the systems of a rating study: versions, the gate and their changes."""

from typing import Any

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool

from adequa.application import systems
from adequa.application.gate import run_gate
from adequa.errors import InputError
from adequa.reports.rating import gate
from adequa.reports.rating.versions import VersionScores, build_version_scores
from adequa.studies.authorization import authorize_study
from adequa.studies.input_files import InputFiles
from adequa.studies.jobs.offload import run_offloaded_if_large
from adequa.studies.kinds.rating.results import read_ratings
from adequa.studies.kinds.rating.spec import RatingSpec, get_rating_spec
from adequa.studies.roles import Role
from adequa.studies.store import Store
from adequa.studies.study import Study
from adequa.web.dependencies import (
    CurrentRequester,
    EditableStudy,
    PostedForm,
    ViewableStudy,
    get_form_text,
    get_store,
)
from adequa.web.pages import build_form_response, get_study_path, render_html_response, render_template
from adequa.web.remedies import render_for_page
from adequa.web.requester.form_parsing import read_upload
from adequa.web.result_cache import get_result_cache

router = APIRouter(prefix="/studies/{name}/systems")


def render_panel(request: Request, study: Study) -> str | None:
    """Return the card of a study that has a release gate or withdrawn systems, and otherwise None."""
    if not isinstance(study.spec, RatingSpec):
        return None
    withdrawn = [each.system for each in systems.list_systems(get_store(request), study) if each.withdrawn]
    if not withdrawn and study.spec.margin is None:
        return None
    return render_template(request, "systems/panel.html", study=study, withdrawn=withdrawn)


@router.get("")
async def show_systems(
    request: Request, study: ViewableStudy, baseline: str = "", candidate: str = ""
) -> Response:
    """Render the page. The gate tests the query's pair or, given a margin, the two newest systems."""
    store = get_store(request)
    statuses = await run_in_threadpool(systems.list_systems, store, study)
    versions = await get_result_cache(request).fetch_result(study, "versions", _load_version_scores)
    newest = [each.system for each in statuses if not each.withdrawn][-2:]
    names = [baseline, candidate] if baseline and candidate else newest
    is_gate_requested = bool(baseline and candidate) or get_rating_spec(study).margin is not None

    def render_page() -> Response:
        context: dict[str, Any] = {}
        try:
            if is_gate_requested and len(names) == 2:
                result = run_offloaded_if_large(run_gate, store, study, *names)
                context = {
                    "gate": result,
                    "sentences": gate.describe_gate(result),
                    "worse_segments": gate.build_worse_segments_table(result),
                    "markdown": gate.render_markdown(result),
                }
        except InputError as error:
            context = {"gate_error": str(error)}
        values = dict(zip(("baseline", "candidate"), names, strict=False))
        return render_html_response(
            request,
            "systems/page.html",
            study=study,
            systems=statuses,
            versions=versions,
            values=values,
            **context,
        )

    return await run_in_threadpool(render_page)


def _load_version_scores(store: Store, study: Study) -> VersionScores:
    with store.read() as connection:
        return build_version_scores(read_ratings(connection, study, texts=False))


@router.post("/withdraw")
def withdraw_system(request: Request, study: EditableStudy, form: PostedForm) -> Response:
    systems.withdraw_system(
        get_store(request), study, get_form_text(form, "system"), withdrawn=not get_form_text(form, "undo")
    )
    return build_form_response(request, get_study_path(study) + "/systems")


@router.post("/replace")
def replace_output(request: Request, study: EditableStudy, form: PostedForm) -> Response:
    if not (upload := read_upload(form.get("output"), form)):
        raise InputError("Choose the file with the new output.")
    input_files = InputFiles(systems={get_form_text(form, "system"): upload})
    result = systems.replace_output(get_store(request), study, input_files)
    return _build_notice_response(request, study, str(result), *result.warnings)


@router.post("/import")
def import_ratings(
    request: Request, study: EditableStudy, requester: CurrentRequester, form: PostedForm
) -> Response:
    store, upload, name = (
        get_store(request),
        read_upload(form.get("ratings"), form),
        get_form_text(form, "study"),
    )
    if upload and not name:
        result = systems.import_file_ratings(store, study, upload)
    elif name and not upload:
        result = systems.import_study_ratings(
            store, study, authorize_study(store, requester, name, Role.VIEWER)
        )
    else:
        raise InputError("Give either a file of ratings or the name of a study.")
    return _build_notice_response(request, study, str(result), *result.warnings)


def _build_notice_response(request: Request, study: Study, *sentences: str) -> Response:
    return build_form_response(request, get_study_path(study), " ".join(map(render_for_page, sentences)))
