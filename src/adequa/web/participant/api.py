"""The JSON API of the participant page."""

import asyncio
from collections.abc import Callable
from typing import Annotated, Literal

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse
from pydantic import Field
from starlette.concurrency import run_in_threadpool

from adequa.studies.participants.admission import get_cached_study_id, resolve_link
from adequa.studies.participants.session import ParticipantSession
from adequa.studies.participants.submissions import Answer, DraftAnswer
from adequa.studies.participants.tasks import Draft
from adequa.studies.spec import LongText, Model
from adequa.web import client_location
from adequa.web.dependencies import get_store
from adequa.web.pages import set_cookie

router = APIRouter(prefix="/s/{link}")

PARTICIPANT_COOKIE = "adequa_participant"
_COOKIE_SECONDS = 365 * 24 * 3600


class EmptyBody(Model):
    """An empty JSON body. Requiring one prevents requests from cross-site HTML forms."""


class Consent(Model):
    agree: Literal[True]
    key: Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{16,64}$")] | None = None


class Screening(Model):
    answers: Annotated[list[int], Field(max_length=50)]


class Submission(Model):
    answers: Annotated[list[Answer], Field(max_length=1000)]
    # Whether resubmitting a task with different answers replaces the stored ones.
    overwrite: bool = True


class DraftUpdate(Model):
    answers: Annotated[list[DraftAnswer], Field(max_length=1000)]


class Survey(Model):
    answers: dict[str, LongText]


def create_participant_session(request: Request) -> ParticipantSession:
    link, token = request.path_params["link"], request.cookies.get(PARTICIPANT_COOKIE)
    return ParticipantSession(get_store(request), link, token, client_location.get_client_country(request))


async def _run_queued_action(request: Request, action: Callable[[ParticipantSession], object]) -> Response:
    """Run `action` on the participant's session in the study's write queue, and return its result as JSON."""
    store, link = get_store(request), request.path_params["link"]
    study_id = get_cached_study_id(store, link) or (await run_in_threadpool(resolve_link, store, link))[0]
    future = request.app.state.writes.submit(lambda: action(create_participant_session(request)), study_id)
    return JSONResponse(await asyncio.wrap_future(future) or {})


@router.post("/tasks/{task}")
async def submit_task(request: Request, task: str, body: Submission) -> Response:
    return await _run_queued_action(
        request, lambda session: session.submit_task(task, body.answers, overwrite=body.overwrite)
    )


@router.get("/state")
async def get_state(request: Request) -> Response:
    query = request.query_params
    draft = Draft(query["task"], set(query.get("drafted", "").split(","))) if "task" in query else None
    return await _run_queued_action(request, lambda session: session.load_state(draft))


@router.post("/consent")
def record_consent(request: Request, body: Consent) -> Response:
    session = create_participant_session(request)
    response = JSONResponse(session.record_consent(request.query_params, body.key))
    if session.token and not session.invited:
        set_cookie(
            request, response, PARTICIPANT_COOKIE, session.token, _COOKIE_SECONDS, f"/s/{session.link}"
        )
    return response


@router.post("/instructions")
async def acknowledge_instructions(request: Request, body: EmptyBody) -> Response:
    return await _run_queued_action(request, ParticipantSession.acknowledge_instructions)


@router.get("/screening/{position:int}.png")
def serve_screening_image(request: Request, position: int) -> Response:
    return Response(
        create_participant_session(request).load_screening_image(position), media_type="image/png"
    )


@router.post("/screening")
async def submit_screening(request: Request, body: Screening) -> Response:
    return await _run_queued_action(request, lambda session: session.answer_screening(body.answers))


@router.post("/tasks/{task}/renew")
async def renew_lease(request: Request, task: str, body: EmptyBody) -> Response:
    return await _run_queued_action(request, lambda session: session.renew_lease(task))


@router.post("/tasks/{task}/draft")
async def save_draft(request: Request, task: str, body: DraftUpdate) -> Response:
    return await _run_queued_action(
        request, lambda session: {"draft": session.save_draft(task, body.answers)}
    )


@router.post("/finish")
async def finish_session(request: Request, body: EmptyBody) -> Response:
    return await _run_queued_action(request, ParticipantSession.finish_work)


@router.post("/survey")
async def submit_survey(request: Request, body: Survey) -> Response:
    return await _run_queued_action(request, lambda session: session.answer_survey(body.answers))


@router.post("/resume")
async def resume_session(request: Request, body: EmptyBody) -> Response:
    return await _run_queued_action(request, ParticipantSession.resume_work)
