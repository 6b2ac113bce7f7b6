"""Server logging. The log contains no links, tokens, passwords or text written by participants."""

import logging
import re
import threading
import time
import traceback
from dataclasses import dataclass

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from adequa.errors import StoreError
from adequa.reports.formatting import escape_control_characters

log = logging.getLogger("adequa")

SLOW_REQUEST_SECONDS = 2.0
# A repeated warning or error is logged once per window, with a count.
REPEAT_WINDOW_SECONDS = 60

_LINK = re.compile(r"\w+://\S+|/(?:s|r|media|sign-in|join)/[\w-]+")


def configure_logging() -> None:
    """Log to standard error, from level INFO for adequa and from WARNING for other libraries."""
    handler = logging.StreamHandler()
    handler.setFormatter(_RedactingFormatter())
    handler.addFilter(_RepeatFilter())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    log.setLevel(logging.INFO)


def _get_exception(record: logging.LogRecord) -> BaseException | None:
    return record.exc_info[1] if record.exc_info else None


def _format_redacted_message(record: logging.LogRecord) -> str:
    """Return the message's first line with links redacted. Later lines may quote stored values."""
    error = _get_exception(record)
    text = str(error) if isinstance(error, StoreError) else record.getMessage()
    return escape_control_characters(_LINK.sub("[link]", text.strip().partition("\n")[0]))


class _RedactingFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        timestamp = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(record.created))
        text = f"{timestamp} {record.levelname} {_format_redacted_message(record)}"
        if repeats := getattr(record, "repeats", 0):
            text += f" ({repeats:,} more like it since the last such line)"
        error, seen = _get_exception(record), list[BaseException]()
        while error and error not in seen and not isinstance(error, StoreError):
            # Log only the frames and the type, since the exception's message may quote user input.
            frames = "".join(
                [*traceback.format_tb(error.__traceback__), *getattr(error, "worker_frames", ())]
            )
            text += f"\n{'Caused by' if seen else 'Traceback of'} {type(error).__name__}:\n{frames.rstrip()}"
            seen.append(error)
            error = None if hasattr(error, "worker_frames") else error.__cause__
        return text


@dataclass
class _RepeatWindow:
    started_at: float
    repeats: int = 0


class _RepeatFilter(logging.Filter):
    def __init__(self) -> None:
        super().__init__()
        self._lock, self._windows = threading.Lock(), dict[object, _RepeatWindow]()

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno < logging.WARNING:
            return True
        error = _get_exception(record)
        # An outage fails every request and background job, so all StoreErrors of a type share one key.
        location = () if isinstance(error, StoreError) else (record.pathname, record.lineno)
        key = (type(error), location and (*location, getattr(record, "route", None)))
        with self._lock:
            window = self._windows.get(key)
            if window and record.created - window.started_at < REPEAT_WINDOW_SECONDS:
                window.repeats += 1
                return False
            record.repeats = window.repeats if window else 0
            self._windows[key] = _RepeatWindow(record.created)
        return True


class RequestLoggingMiddleware:
    """Middleware that logs failed and slow requests by route pattern, never by URL."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started_at = time.monotonic()

        async def send_and_log(message: Message) -> None:
            if message["type"] == "http.response.start":
                duration = time.monotonic() - started_at
                if message["status"] >= 500 and "failure" in scope:
                    _log_request(scope, logging.ERROR, "failed", scope["failure"])
                elif duration > SLOW_REQUEST_SECONDS:
                    _log_request(scope, logging.WARNING, f"took {duration:.1f} s", None)
            await send(message)

        try:
            await self.app(scope, receive, send_and_log)
        except Exception as error:
            if scope["type"] == "lifespan":
                raise
            # The application has replied with status 500 already.
            _log_request(scope, logging.ERROR, "failed", error)


def _log_request(scope: Scope, level: int, outcome: str, error: Exception | None) -> None:
    route = f"{scope.get('method', 'WEBSOCKET')} {getattr(scope.get('route'), 'path', '(no route)')}"
    log.log(level, "%s %s", route, outcome, exc_info=error, extra={"route": route})
