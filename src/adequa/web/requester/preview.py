"""The requester's preview of the participant page. It shows each step once and stores nothing."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.responses import JSONResponse

from adequa.errors import NotFoundError
from adequa.studies.kinds.rating import tutorial
from adequa.studies.models import State
from adequa.studies.participants import admission
from adequa.studies.participants.preview import build_preview_task
from adequa.studies.participants.session import ParticipantSession
from adequa.studies.study import Study
from adequa.web.dependencies import ViewableStudy, get_store
from adequa.web.pages import get_study_path
from adequa.web.participant.api import Submission
from adequa.web.participant.page import render_participant_page

# The first path segment of the request that completes each step, in step order.
_REQUEST_STEPS = ("state", "consent", "instructions", "screening", "tasks", "survey")
_STEPS = ("consent", "instructions", "screening", "task", "survey", "done")


def _require_previewable_study(request: Request, study: ViewableStudy) -> Study:
    if request.method == "POST" and request.headers.get("content-type") != "application/json":
        raise HTTPException(403, "A preview request must have the content type application/json.")
    if study.kind.is_realtime:
        raise NotFoundError(
            "A chat needs two participants, so it has no preview. Open its link in two browsers."
        )
    return study


PreviewableStudy = Annotated[Study, Depends(_require_previewable_study)]
router = APIRouter(prefix="/studies/{name}/preview")


@router.get("")
def show_page(request: Request, study: PreviewableStudy) -> Response:
    return render_participant_page(
        request, study, "preview.html", back=get_study_path(study), test=study.spec.screening
    )


@router.get("/state")
def get_initial_state(request: Request, study: PreviewableStudy) -> Response:
    return JSONResponse(_build_next_state(request, study, "state"))


@router.get("/tutorial/{number:int}")
def show_lesson(study: PreviewableStudy, number: int) -> Response:
    return JSONResponse(tutorial.get_lesson_content(study, number))


@router.post("/tutorial/{number:int}")
def grade_lesson(study: PreviewableStudy, number: int, body: Submission) -> Response:
    return JSONResponse(tutorial.grade_lesson(study, number, body.answers))


@router.post("/{answer:path}")
def advance_step(request: Request, study: PreviewableStudy, answer: str) -> Response:
    if answer.endswith(("/renew", "/draft")):
        return JSONResponse({})
    completed_step = "tasks" if answer == "finish" else answer.partition("/")[0]
    if completed_step not in _REQUEST_STEPS:
        raise HTTPException(404)
    return JSONResponse(_build_next_state(request, study, completed_step))


def _build_next_state(request: Request, study: Study, completed_step: str) -> State:
    """Return the state of the first step after `completed_step` that `study` has."""
    steps = (
        _build_step_state(request, study, step) for step in _STEPS[_REQUEST_STEPS.index(completed_step) :]
    )
    anonymous_state = ParticipantSession(get_store(request), study.link).load_state()
    return {
        **next(filter(None, steps)),
        "participant": "preview",
        "study": anonymous_state["study"],
        "progress": anonymous_state["progress"],
    }


def _build_step_state(request: Request, study: Study, step: str) -> State | None:
    match step:
        case "screening":
            with get_store(request).read() as connection:
                questions: list[dict[str, Any]] = [
                    {
                        "image": f"/s/{study.link}/screening/{question_row.position}.png",
                        "options": sorted(question_row.options),
                    }
                    for question_row in admission.load_screening_questions(connection, study.id)
                ]
            return {"step": step, "questions": questions} if questions else None
        case "task":
            task = build_preview_task(get_store(request), study)
            return {"step": step, "task": task} if task else None
        case "survey":
            survey_questions = [question.model_dump() for question in study.spec.survey]
            return {"step": step, "questions": survey_questions} if survey_questions else None
        case "done":
            return {"step": step, "code": "PREVIEW", "reason": "finished", "more": False, "redirect": None}
    return {"step": step}
