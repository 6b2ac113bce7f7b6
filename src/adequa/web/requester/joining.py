"""The routes with which an invited colleague joins a project, with a new or an existing account."""

from functools import partial
from typing import Annotated, Any

from anyio import to_thread
from fastapi import APIRouter, Depends, Request, Response

from adequa.errors import ConflictError, InputError, ThrottledError
from adequa.studies import accounts
from adequa.studies.projects import invitations
from adequa.studies.projects.invitations import ProjectInvitation
from adequa.studies.projects.project import Project
from adequa.web.dependencies import find_requester, get_form_text, get_store, open_form, verify_csrf_token
from adequa.web.error_handlers import add_retry_after_header
from adequa.web.pages import build_redirect, get_http_status, get_project_path, render_html_response
from adequa.web.rate_limit import get_client_address
from adequa.web.requester.sign_in import BROWSER_COOKIE, set_session_cookies

router = APIRouter(prefix="/join/{token}")


def _load_invitation(request: Request, token: str) -> ProjectInvitation:
    return invitations.find_invitation(get_store(request), token)


OpenInvitation = Annotated[ProjectInvitation, Depends(_load_invitation)]
OptionalRequester = Annotated[accounts.Requester | None, Depends(find_requester)]


@router.get("")
def show_invitation(request: Request, invitation: OpenInvitation, _: OptionalRequester) -> Response:
    # Only a POST consumes the token, so a messaging application's link preview does not invalidate it.
    return _render_invitation(request, invitation)


@router.post("")
async def accept_invitation(
    request: Request, token: str, invitation: OpenInvitation, requester: OptionalRequester
) -> Response:
    async with open_form(request) as form:
        name, password = get_form_text(form, "name"), str(form.get("password", ""))
        is_new = get_form_text(form, "account") == "new"
    if requester and not name:
        verify_csrf_token(request, form)
        project = await to_thread.run_sync(
            invitations.accept_invitation, get_store(request), token, requester
        )
        return build_redirect(get_project_path(project))
    try:
        if is_new and password != form.get("again", ""):
            raise InputError("The password and its confirmation differ.")
        join = (
            partial(invitations.accept_invitation_as_guest, get_store(request))
            if is_new
            else partial(_sign_in_and_accept, request)
        )
        project, session = await request.app.state.password_queue.run(
            request, partial(join, token, name, password)
        )
    except (InputError, ConflictError, ThrottledError) as error:
        response = _render_invitation(
            request, invitation, get_http_status(error), error=error, name=name, is_new=is_new
        )
        return add_retry_after_header(response, error)
    return await set_session_cookies(request, build_redirect(get_project_path(project)), session)


def _sign_in_and_accept(request: Request, token: str, name: str, password: str) -> tuple[Project, str]:
    store, browser_token = get_store(request), request.cookies.get(BROWSER_COOKIE, "")
    session = accounts.sign_in(store, name, password, get_client_address(request.scope), browser_token)
    requester = accounts.get_or_create_requester(store, name.strip())
    return invitations.accept_invitation(store, token, requester), session


def _render_invitation(
    request: Request, invitation: ProjectInvitation, status: int = 200, **context: Any
) -> Response:
    return render_html_response(request, "projects/join.html", status, invitation=invitation, **context)
