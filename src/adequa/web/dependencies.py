"""FastAPI dependencies: the signed-in requester, the requested study or project, and the posted form."""

import hashlib
import hmac
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Annotated

from fastapi import Depends, HTTPException, Request
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import FormData, UploadFile

from adequa.limits import MAX_FIELD_BYTES, MAX_FORM_PARTS
from adequa.studies import accounts
from adequa.studies.actor import set_actor
from adequa.studies.authorization import authorize_project, authorize_study
from adequa.studies.projects.project import Project
from adequa.studies.roles import Role
from adequa.studies.spec import sanitize_text
from adequa.studies.store import Store
from adequa.studies.study import Study
from adequa.web.access import SIGNED_IN, declare_access

SESSION_COOKIE = "adequa_session"


class SignInRequiredError(Exception):
    """The route requires a requester, and the request has no valid session."""


def get_store(request: Request) -> Store:
    store: Store = request.app.state.store
    return store


def compute_csrf_token(request: Request) -> str:
    return hmac.new(request.cookies.get(SESSION_COOKIE, "").encode(), b"csrf", hashlib.sha256).hexdigest()


async def find_requester(request: Request) -> accounts.Requester | None:
    """Return the signed-in requester, if any, and make them the actor of this request.

    It is a coroutine because a context variable that is set in a worker thread does not reach the route.
    """
    session = request.cookies.get(SESSION_COOKIE, "")
    if requester := await run_in_threadpool(accounts.find_requester_by_session, get_store(request), session):
        request.state.requester = requester
        set_actor(requester.name)
    return requester


@declare_access(SIGNED_IN)
async def _authenticate_requester(request: Request) -> accounts.Requester:
    if (requester := await find_requester(request)) is None:
        raise SignInRequiredError
    return requester


CurrentRequester = Annotated[accounts.Requester, Depends(_authenticate_requester)]


def _make_study_loader(required: Role) -> Callable[..., Study]:
    @declare_access(required)
    def load_study(request: Request, requester: CurrentRequester, name: str) -> Study:
        return authorize_study(get_store(request), requester, name, required)

    return load_study


def _make_project_loader(required: Role) -> Callable[..., Project]:
    @declare_access(required)
    def load_project(request: Request, requester: CurrentRequester, reference: str) -> Project:
        return authorize_project(get_store(request), requester, reference, required)

    return load_project


@asynccontextmanager
async def open_form(request: Request) -> AsyncIterator[FormData]:
    """Yield the form of `request`, after removing unstorable or undisplayable characters from its text.

    This applies to field names, field values and file names.
    """
    form_limits = {
        "max_files": MAX_FORM_PARTS,
        "max_fields": MAX_FORM_PARTS,
        "max_part_size": MAX_FIELD_BYTES,
    }
    async with request.form(**form_limits) as form:
        for _, value in form.multi_items():
            if isinstance(value, UploadFile):
                value.filename = sanitize_text(value.filename or "")
        yield FormData(
            [(sanitize_text(k), sanitize_text(v) if isinstance(v, str) else v) for k, v in form.multi_items()]
        )


def verify_csrf_token(request: Request, form: FormData) -> None:
    if not hmac.compare_digest(str(form.get("csrf")).encode(), compute_csrf_token(request).encode()):
        raise HTTPException(
            403, "The form's CSRF token is missing or outdated. Reload the page and submit it again."
        )


async def _read_verified_form(request: Request, _: CurrentRequester) -> AsyncIterator[FormData]:
    request.scope["uploads"] = True
    async with open_form(request) as form:
        verify_csrf_token(request, form)
        yield form


ViewableStudy = Annotated[Study, Depends(_make_study_loader(Role.VIEWER))]
EditableStudy = Annotated[Study, Depends(_make_study_loader(Role.EDITOR))]
OwnedStudy = Annotated[Study, Depends(_make_study_loader(Role.OWNER))]
ViewableProject = Annotated[Project, Depends(_make_project_loader(Role.VIEWER))]
OwnedProject = Annotated[Project, Depends(_make_project_loader(Role.OWNER))]
PostedForm = Annotated[FormData, Depends(_read_verified_form)]


def get_form_text(form: FormData, name: str) -> str:
    value = form.get(name)
    return value.replace("\r\n", "\n").strip() if isinstance(value, str) else ""
