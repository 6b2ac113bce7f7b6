"""The dashboard's card for automatic scorers, and its routes."""

from fastapi import APIRouter, Request, Response

from adequa.application import study_scoring
from adequa.studies.kinds.rating.spec import RatingSpec
from adequa.studies.scoring import list_scorers
from adequa.studies.spec import Model
from adequa.studies.study import Study
from adequa.web.dependencies import EditableStudy, OwnedStudy, PostedForm, get_form_text, get_store
from adequa.web.pages import build_form_response, get_study_path, render_template

router = APIRouter(prefix="/studies/{name}/scorers")


class _Confirmation(Model):
    scorer: str
    confirmed_calls: int
    max_calls: int | None = None


def render_panel(request: Request, study: Study) -> str | None:
    if not isinstance(study.spec, RatingSpec):
        return None
    statuses = study_scoring.load_scoring_status(get_store(request), study).scorers
    return render_template(
        request,
        "scoring_panel.html",
        study=study,
        statuses=statuses,
        choices={
            info.name: f"{info.name}: {info.description}" for info in list_scorers() if not info.problem
        },
        cap_factor=study_scoring.DEFAULT_CAP_FACTOR,
    )


@router.post("")
def request_scorer(request: Request, study: EditableStudy, form: PostedForm) -> Response:
    study_scoring.request_scorers(get_store(request), study, [get_form_text(form, "scorer")])
    return build_form_response(request, get_study_path(study))


@router.post("/confirm")
def confirm_scorer(request: Request, study: OwnedStudy, form: PostedForm) -> Response:
    fields = {name: text for name in _Confirmation.model_fields if (text := get_form_text(form, name))}
    terms = _Confirmation.validate_settings(fields)
    study_scoring.confirm_scorer(
        get_store(request), study, terms.scorer, terms.confirmed_calls, terms.max_calls
    )
    return build_form_response(request, get_study_path(study))


@router.post("/cancel")
def cancel_scorer(request: Request, study: EditableStudy, form: PostedForm) -> Response:
    study_scoring.cancel_scorer(get_store(request), study, get_form_text(form, "scorer"))
    return build_form_response(request, get_study_path(study))
