"""The routes that create a study and add items to one."""

from typing import get_args

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse

from adequa.application.creation import add_items, create_study
from adequa.reports.page import strip_unterminated_bidi_controls
from adequa.studies import management
from adequa.studies.authorization import authorize_creation
from adequa.studies.definition import DEFAULT_KIND
from adequa.studies.jobs import offload
from adequa.studies.kinds.registry import get_kind
from adequa.studies.machine_translation import load_configured_engines
from adequa.studies.roles import Role
from adequa.studies.spec import StudySpec
from adequa.text.languages import get_language_name, parse_pair
from adequa.web.dependencies import (
    CurrentRequester,
    EditableStudy,
    PostedForm,
    get_form_text,
    get_store,
)
from adequa.web.pages import build_form_response, get_study_path, render_html_response, render_template
from adequa.web.remedies import render_for_page
from adequa.web.requester import upload_preview
from adequa.web.requester.form_parsing import (
    STUDY_FILE,
    get_suggested_languages,
    parse_definition,
    parse_input_files,
)
from adequa.web.requester.kinds import KIND_PAGES, get_kind_pages
from adequa.web.uploads import is_large_upload, run_in_worker_if_large

router = APIRouter()

_INTERFACE_LANGUAGES = get_args(get_args(StudySpec.model_fields["interface_language"].annotation)[0])


@router.get("/new")
def show_form(request: Request, requester: CurrentRequester, kind: str = DEFAULT_KIND) -> Response:
    project = authorize_creation(get_store(request), requester, request.query_params.get("project"))
    values = {name: value for name, value in request.query_params.items() if value and name != "kind"}
    query_values = dict(values)
    if "pair" in values:
        names = {tag: name for name, tag in get_suggested_languages().items()}
        source, target = (names.get(tag, tag) for tag in parse_pair(values["pair"]))
        values |= {"source_language": source, "target_language": target}
    if values.get("aim") == "ranking":  # the form's default, whose field has no value
        del values["aim"]
    if "ratings_per_item" in values:
        values["collection"] = "fixed"
    if "closes" in values:
        values["closes"] = values["closes"][: len("2030-12-31")]
    pages = None if kind == STUDY_FILE else get_kind_pages(kind)
    spec = get_kind(kind).spec_class if pages else StudySpec
    return render_html_response(
        request,
        "new.html",
        kinds=dict(sorted(KIND_PAGES.items(), key=lambda entry: entry[0] != DEFAULT_KIND)),
        kind_name=kind,
        project=project,
        kind=pages,
        values=values,
        query_values=query_values,
        defaults={name: field.default for name, field in spec.model_fields.items()},
        languages=get_suggested_languages(),
        interface_languages={tag: get_language_name(tag) for tag in _INTERFACE_LANGUAGES},
        engines=list(load_configured_engines().types),
        adding=False,
    )


@router.post("/new")
def submit_study_form(request: Request, requester: CurrentRequester, form: PostedForm) -> Response:
    project = authorize_creation(get_store(request), requester, get_form_text(form, "project"))
    name = management.validate_study_name(get_form_text(form, "name"))
    definition = parse_definition(form, project.role if project else Role.OWNER)
    is_large = len(definition.items) > offload.MAX_INLINE_SIZE
    store, base_url = get_store(request), request.app.state.public_url
    study, result = run_in_worker_if_large(
        is_large, create_study, store, requester.id, name, definition, base_url, project
    )
    sentences = [f"Created with {result}", *result.warnings, definition.systems_summary]
    return build_form_response(
        request, get_study_path(study), " ".join(map(render_for_page, filter(None, sentences)))
    )


@router.post("/new/table")
def preview_table(request: Request, form: PostedForm) -> Response:
    context = upload_preview.build_preview(form)
    return JSONResponse(
        {"html": strip_unterminated_bidi_controls(render_template(request, "sheet.html", **context))}
    )


@router.get("/studies/{name}/add")
def show_add_items_form(request: Request, study: EditableStudy) -> Response:
    return render_html_response(
        request, "add.html", study=study, kind=get_kind_pages(study.kind_name), values={}, adding=True
    )


@router.post("/studies/{name}/add")
def submit_add_items_form(request: Request, study: EditableStudy, form: PostedForm) -> Response:
    is_large = is_large_upload(request, study)
    result = run_in_worker_if_large(
        is_large, add_items, get_store(request), study, parse_input_files(form, study.kind_name)
    )
    return build_form_response(
        request, get_study_path(study), " ".join([f"Added {result}", *map(render_for_page, result.warnings)])
    )
