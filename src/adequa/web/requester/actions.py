"""The POST routes that change a study from its dashboard."""

from datetime import UTC, datetime
from typing import get_args

from fastapi import APIRouter, Request, Response

from adequa.application.links import share_report
from adequa.errors import InputError
from adequa.studies import management
from adequa.studies.jobs import offload
from adequa.studies.study import Status, Study
from adequa.web.dependencies import (
    EditableStudy,
    OwnedStudy,
    PostedForm,
    get_form_text,
    get_store,
)
from adequa.web.pages import build_form_response, get_study_path
from adequa.web.requester.kinds import get_kind_pages
from adequa.web.result_cache import get_result_cache

router = APIRouter(prefix="/studies/{name}")


def get_adjustable_limits(study: Study) -> dict[str, str]:
    """Return the limits that apply to `study`, formatted as form field values and keyed by setting name."""
    values = dict(study.spec)
    redundancy_names = (
        ("ratings_per_item",) if values.get("ratings_per_item") else ("max_ratings", "precision")
    )
    budget_names, unused_names = (
        ("budget",) if study.spec.reward and study.is_owner else (),
        get_kind_pages(study.kind_name).UNUSED_FIELDS,
    )
    names = (
        *budget_names,
        "closes",
        "max_total",
        "max_per_person",
        *redundancy_names,
        "translations_per_sentence",
    )
    return {
        name: _format_field_value(values[name])
        for name in names
        if name in values and name not in unused_names
    }


def _format_field_value(value: object) -> str:
    if isinstance(value, datetime):
        return f"{value.astimezone(UTC):%Y-%m-%d}"
    return "" if value is None else str(value).removesuffix(".0")


@router.post("/status")
def set_status(request: Request, study: EditableStudy, form: PostedForm) -> Response:
    for status in get_args(Status):
        if status == get_form_text(form, "status"):
            management.set_status(get_store(request), study, status)
            return build_form_response(request, get_study_path(study))
    raise InputError(f"A study's status is one of: {', '.join(get_args(Status))}.")


@router.post("/extend")
def update_limits(request: Request, study: EditableStudy, form: PostedForm) -> Response:
    submitted = {name: get_form_text(form, name) for name in get_adjustable_limits(study) if name in form}
    changes = {
        name: text or None for name, text in submitted.items() if text != get_adjustable_limits(study)[name]
    }
    if not changes:
        raise InputError("Nothing was changed. Give a new value first.")
    management.extend_study(get_store(request), study, changes)
    return build_form_response(request, get_study_path(study))


@router.post("/exclude")
def exclude_participant(request: Request, study: EditableStudy, form: PostedForm) -> Response:
    management.set_rater_excluded(
        get_store(request), study, get_form_text(form, "rater"), excluded=not get_form_text(form, "undo")
    )
    return build_form_response(request, get_study_path(study))


@router.post("/erase")
def erase_participant(request: Request, study: OwnedStudy, form: PostedForm) -> Response:
    management.erase_personal_data(get_store(request), study, get_form_text(form, "rater"))
    get_result_cache(request).evict_study(study)
    return build_form_response(
        request, get_study_path(study) + ("/invitations" if get_form_text(form, "from_invitations") else "")
    )


@router.post("/share")
def set_report_sharing(request: Request, study: OwnedStudy, form: PostedForm) -> Response:
    share_report(
        get_store(request), study, request.app.state.public_url, shared=not get_form_text(form, "undo")
    )
    return build_form_response(request, get_study_path(study))


@router.post("/clear-rehearsal")
def clear_simulated_data(request: Request, study: EditableStudy, form: PostedForm) -> Response:
    management.clear_simulation(get_store(request), study)
    return build_form_response(request, get_study_path(study))


@router.post("/delete")
def delete_study(request: Request, study: OwnedStudy, form: PostedForm) -> Response:
    management.delete_study(get_store(request), study, later=not offload.is_small_study(study, 0))
    get_result_cache(request).evict_study(study)
    return build_form_response(request, "/")
