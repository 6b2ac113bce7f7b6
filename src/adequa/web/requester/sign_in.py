"""The routes for signing in, signing out and setting a password."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, TypeVar

from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, FastAPI, Request, Response

from adequa import limits
from adequa.errors import ConflictError, InputError, NotFoundError, ThrottledError
from adequa.studies import accounts, api_tokens
from adequa.web.dependencies import (
    SESSION_COOKIE,
    CurrentRequester,
    PostedForm,
    get_form_text,
    get_store,
    open_form,
)
from adequa.web.error_handlers import add_retry_after_header
from adequa.web.pages import (
    build_form_response,
    build_redirect,
    get_http_status,
    render_html_response,
    set_cookie,
)
from adequa.web.rate_limit import RateLimiter, get_client_address

T = TypeVar("T")

BROWSER_COOKIE = "adequa_browser"
MAX_QUEUED_PASSWORD_HASHES = 100


class _PasswordHashQueue:
    """A queue that hashes one password at a time, since each hash needs 64 MB and a core.

    A queued request does not occupy a thread.
    """

    def __init__(self) -> None:
        self._capacity_limiter, self._queue_length = CapacityLimiter(1), 0
        self._rate_limiter = RateLimiter(limits.PASSWORD_ATTEMPT_RATE, "passwords came from your network")

    async def run(self, request: Request, callback: Callable[[], T]) -> T:
        self._rate_limiter.acquire_or_raise(get_client_address(request.scope))
        if self._queue_length >= MAX_QUEUED_PASSWORD_HASHES:
            raise ThrottledError(
                "Too many sign-in requests are pending. Try again shortly, or use a sign-in link."
            )
        self._queue_length += 1
        try:
            return await to_thread.run_sync(callback, limiter=self._capacity_limiter)
        finally:
            self._queue_length -= 1


@asynccontextmanager
async def _manage_lifespan(app: FastAPI) -> AsyncIterator[None]:
    app.state.password_queue = _PasswordHashQueue()
    yield


router = APIRouter(lifespan=_manage_lifespan)


@router.get("/sign-in")
def show_sign_in(request: Request) -> Response:
    return render_html_response(request, "sign_in.html")


@router.get("/sign-in/{token}")
def show_sign_in_link(request: Request, token: str) -> Response:
    # Only a POST consumes the token, so a messaging application's link preview does not invalidate it.
    return render_html_response(request, "sign_in.html", token=token)


@router.post("/sign-in")
async def sign_in(request: Request) -> Response:
    store, browser_token = get_store(request), request.cookies.get(BROWSER_COOKIE, "")
    async with open_form(request) as form:
        name, token, password = (
            get_form_text(form, "name"),
            get_form_text(form, "token"),
            str(form.get("password", "")),
        )
    try:
        if token:
            session = await to_thread.run_sync(accounts.sign_in_by_link, store, token)
        else:
            authenticate = partial(
                accounts.sign_in, store, name, password, get_client_address(request.scope), browser_token
            )
            session = await request.app.state.password_queue.run(request, authenticate)
    except (InputError, NotFoundError, ThrottledError) as error:
        return add_retry_after_header(
            render_html_response(request, "sign_in.html", get_http_status(error), error=error, name=name),
            error,
        )
    return await set_session_cookies(request, build_redirect("/"), session)


async def set_session_cookies(request: Request, response: Response, session: str) -> Response:
    set_cookie(request, response, SESSION_COOKIE, session, accounts.SESSION_SECONDS)
    return await _set_browser_cookie(request, response, session)


@router.post("/sign-out")
def sign_out(request: Request, form: PostedForm) -> Response:
    accounts.sign_out(get_store(request), request.cookies[SESSION_COOKIE])
    response = build_form_response(request, "/sign-in")
    response.delete_cookie(SESSION_COOKIE)
    return response


@router.get("/account")
def show_account(request: Request, requester: CurrentRequester) -> Response:
    return _render_account(request, requester)


@router.post("/account")
async def set_password(request: Request, requester: CurrentRequester, form: PostedForm) -> Response:
    password, session = str(form.get("password", "")), request.cookies[SESSION_COOKIE]
    try:
        if password != form.get("again", ""):
            raise InputError("The password and its confirmation differ.")
        update_password = partial(accounts.set_password, get_store(request), requester, password, session)
        await request.app.state.password_queue.run(request, update_password)
    except InputError as error:
        return _render_account(request, requester, 400, error=error)
    return await _set_browser_cookie(request, _render_account(request, requester, saved=True), session)


@router.post("/account/tokens")
def create_api_token(request: Request, requester: CurrentRequester, form: PostedForm) -> Response:
    name, days = get_form_text(form, "token_name"), get_form_text(form, "days")
    try:
        if days and not (days.isdecimal() and len(days) < 10):
            raise InputError(f"The days until the token expires must be a whole number, not {days[:20]!r}.")
        secret = api_tokens.create_token(
            get_store(request),
            requester,
            name,
            read_only="read_only" in form,
            days=int(days) if days else None,
        )
    except (InputError, ConflictError) as error:
        return _render_account(request, requester, get_http_status(error), token_error=error)
    return _render_account(request, requester, secret=secret)


@router.post("/account/tokens/revoke")
def revoke_api_token(request: Request, requester: CurrentRequester, form: PostedForm) -> Response:
    api_tokens.revoke_token(get_store(request), requester, get_form_text(form, "token_name"))
    return build_form_response(request, "/account")


def _render_account(
    request: Request, requester: accounts.Requester, status: int = 200, **context: Any
) -> Response:
    tokens = api_tokens.list_tokens(get_store(request), requester)
    return render_html_response(request, "account.html", status, tokens=tokens, **context)


async def _set_browser_cookie(request: Request, response: Response, session: str) -> Response:
    previous_token = request.cookies.get(BROWSER_COOKIE, "")
    token = await to_thread.run_sync(
        accounts.rotate_browser_token, get_store(request), session, previous_token
    )
    set_cookie(request, response, BROWSER_COOKIE, token, accounts.BROWSER_SECONDS, "/sign-in")
    return response
