"""Conversion of exceptions to responses: an HTML page for a browser, and JSON for other clients."""

from collections.abc import Callable

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from adequa.errors import AdequaError, LimitError, NotFoundError, ThrottledError
from adequa.validation import describe_errors
from adequa.web.pages import get_http_status, render_html_response
from adequa.web.participant import languages
from adequa.web.remedies import render_for_page

_REASONS = {
    401: "unauthorized",
    403: "forbidden",
    404: NotFoundError.reason,
    413: LimitError.reason,
    500: "fault",
}
_RELOAD_SECONDS = 15


def build_error_response(request: Request, error: Exception) -> Response:
    request.scope["failure"] = error  # for the log
    status, message, reason = describe_error(error, render_for_page)
    response: Response
    if "text/html" not in request.headers.get("accept", ""):
        response = JSONResponse({"error": message, "reason": reason}, status)
    elif request.scope["path"].startswith("/s/"):
        response = _render_participant_error(request, status)
    else:
        response = render_html_response(request, "error.html", status, code=status, message=message)
    return add_retry_after_header(response, error)


def describe_error(error: Exception, render_message: Callable[[Exception], str]) -> tuple[int, str, str]:
    """Return the HTTP status, the message and the machine-readable reason of `error`."""
    if isinstance(error, RequestValidationError):
        first_error = error.errors()[0]
        # The location starts with "body" or "query". For invalid JSON, the rest is a character offset.
        location = () if first_error["type"] == "json_invalid" else first_error["loc"][1:]
        [message] = describe_errors([first_error | {"loc": location}], "The request")
        status = 413 if first_error["type"] == "string_too_long" else 400
    elif isinstance(error, HTTPException):
        status = error.status_code
        message = "There is no page at this address." if status == 404 else error.detail
    else:
        status, message = get_http_status(error), render_message(error)
    # The message may quote lone surrogates from the request, which UTF-8 cannot encode.
    message = message.encode(errors="replace").decode()
    reason = error.reason if isinstance(error, AdequaError) else _REASONS.get(status, AdequaError.reason)
    return status, message, reason


def _render_participant_error(request: Request, status: int) -> Response:
    """Render the error page in the participant's language. It reloads itself if `status` is transient."""
    is_transient = status == 429 or status >= 500
    language_context = languages.build_language_context(languages.negotiate_language(request))
    response = render_html_response(
        request, "refused.html", status, reason="later" if is_transient else "not_found", **language_context
    )
    if is_transient:
        response.headers["refresh"] = str(_RELOAD_SECONDS)
    return response


def add_retry_after_header(response: Response, error: Exception) -> Response:
    if isinstance(error, ThrottledError):
        response.headers["retry-after"] = str(error.seconds)
    return response
