"""The API's error responses, which name the invalid field."""

from dataclasses import asdict, dataclass
from typing import Any

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from adequa.errors import AdequaError, Message, Setting
from adequa.library.messages import render_for_library
from adequa.web.error_handlers import add_retry_after_header, describe_error


@dataclass(frozen=True)
class ErrorBody:
    """`error` is a message in English, `reason` a stable code, and `field` the invalid field, if known."""

    error: str
    reason: str
    field: str | None = None


ERROR_RESPONSES: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": ErrorBody, "description": "The request was rejected, and had no effect."},
    "503": {"model": ErrorBody, "description": "The database is unavailable."},
}


def build_api_error_response(request: Request, error: Exception) -> Response:
    request.scope["failure"] = error  # for the log
    status, message, reason = describe_error(error, lambda error: render_for_library(str(error)))
    field = _find_field(error)
    body = ErrorBody(message, reason, field and field.encode(errors="replace").decode())
    headers = error.headers if isinstance(error, HTTPException) else None
    return add_retry_after_header(JSONResponse(asdict(body), status, headers), error)


def _find_field(error: Exception) -> str | None:
    if isinstance(error, RequestValidationError):
        first_error = error.errors()[0]
        # The location starts with "body" or "query". For invalid JSON, the rest is a character offset.
        return None if first_error["type"] == "json_invalid" else next(map(str, first_error["loc"][1:]), None)
    if isinstance(error, AdequaError) and error.field:
        return error.field
    parts = message.parts if isinstance(message := str(error), Message) else ()
    return next((part.name for part in parts if isinstance(part, Setting)), None)
