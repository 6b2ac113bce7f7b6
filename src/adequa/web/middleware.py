"""Middleware for every request: rate and size limits, cross-site request checks and security headers."""

from itertools import accumulate

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from uvicorn.middleware.proxy_headers import ProxyHeadersMiddleware

from adequa import limits
from adequa.errors import AdequaError, Setting, format_flags
from adequa.formats.tables.source import build_nesting_error
from adequa.web import client_location
from adequa.web.error_handlers import build_error_response
from adequa.web.rate_limit import LOOPBACK, RateLimiter, get_client_address

_CONTENT_SECURITY_POLICY = (
    "default-src 'self'; img-src 'self' data:; object-src 'none'; base-uri 'none'; form-action 'self'; "
    "frame-ancestors 'none'"
)
_HEADERS = {
    b"content-security-policy": _CONTENT_SECURITY_POLICY.encode(),
    b"x-content-type-options": b"nosniff",
    # URLs contain secret tokens, so the Referer header must not reach other sites.
    b"referrer-policy": b"same-origin",
    b"cache-control": b"no-store",
}
_STATIC_HEADERS = _HEADERS | {b"cache-control": b"no-cache"}
_MAX_PATH_LENGTH = 2_000
_INTERNAL_ERROR_MESSAGE = "The server could not carry this out. Its log says why."

_NON_STRUCTURAL_BYTES = bytes(set(range(256)) - set(b'"[]{}'))
_BRACKET_DEPTH_DELTAS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_CROSS_SITE_MESSAGE = (
    "This request came from another site, and was not carried out. If you run this server behind a proxy, "
    f"start it with {format_flags([Setting('public_url')])} set to the address in the browser."
)


class SecurityMiddleware:
    def __init__(self, app: ASGIApp) -> None:
        self.app = app
        self._request_limiter = RateLimiter(limits.REQUEST_RATE, "requests came from your network")
        # A separate limiter, so that a throttled page can still load its scripts and display the error.
        self._static_file_limiter = RateLimiter(limits.STATIC_FILE_RATE, "requests came from your network")
        self._join_limiter = RateLimiter(limits.JOIN_RATE, "people joined from your network")
        self._rejected_join_limiter = RateLimiter(
            limits.REJECTED_JOIN_RATE, "tries to join from your network were refused"
        )
        self._entry_app: ASGIApp = self._handle_request
        if proxies := client_location.get_trusted_proxies():
            self._entry_app = ProxyHeadersMiddleware(self._handle_request, proxies)  # type: ignore

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope[client_location.PEER_SCOPE_KEY] = scope.get("client")
        await self._entry_app(scope, receive, send)

    async def _handle_request(self, scope: Scope, receive: Receive, send: Send) -> None:
        address = get_client_address(scope)
        if scope["type"] != "http":
            if address != LOOPBACK and self._request_limiter.try_acquire(address):
                await send({"type": "websocket.close"})
            else:
                await self.app(scope, receive, send)
            return
        is_static, status = scope["path"].startswith("/static/"), 0

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status, route_headers = message["status"], message["headers"]
                missing_headers = (_STATIC_HEADERS if is_static else _HEADERS).copy()
                for name, _ in route_headers:
                    missing_headers.pop(name, None)
                message["headers"] = [*route_headers, *missing_headers.items()]
            await send(message)

        try:
            # Loopback clients, such as simulations and benchmarks, are exempt.
            if address != LOOPBACK:
                (self._static_file_limiter if is_static else self._request_limiter).acquire_or_raise(address)
            # Route patterns ignore a trailing newline, and fail on integers with thousands of digits.
            if not scope["path"].isprintable() or len(scope["path"]) > _MAX_PATH_LENGTH:
                raise HTTPException(404)
            if scope["method"] not in ("GET", "HEAD"):
                headers = dict(scope["headers"])
                if _is_cross_site(scope, headers):
                    raise HTTPException(403, _CROSS_SITE_MESSAGE)
                receive = _limit_request_body(scope, receive, int(headers.get(b"content-length", 0)))
            if is_join := scope["path"].endswith("/consent"):
                # A rejected join may have cost a Prolific API call, so its limit is lower.
                self._rejected_join_limiter.acquire_or_raise((address, scope["path"]), 0)
                self._join_limiter.acquire_or_raise((address, scope["path"]))
            await self.app(scope, receive, send_with_headers)
            if is_join and status == 400:
                self._rejected_join_limiter.record_usage((address, scope["path"]))
        except ClientDisconnect:
            pass
        except Exception as error:
            if status:
                raise
            is_expected_error = isinstance(error, AdequaError | HTTPException)
            error_response = build_error_response(
                Request(scope), error if is_expected_error else HTTPException(500, _INTERNAL_ERROR_MESSAGE)
            )
            if not is_expected_error:
                # The original exception is re-raised below and logged instead.
                del scope["failure"]
            await error_response(scope, receive, send_with_headers)
            if not is_expected_error:
                raise


def is_own_origin(scope: Scope, origin: str, host: str) -> bool:
    public_url = scope["app"].state.public_url.lower()
    return origin.lower() in (public_url, f"http://{host.lower()}", f"https://{host.lower()}")


def _is_cross_site(scope: Scope, headers: dict[bytes, bytes]) -> bool:
    if site := headers.get(b"sec-fetch-site"):
        return site not in (b"same-origin", b"none")
    # Over plain HTTP, browsers send only Origin. Other clients send neither header.
    if origin := headers.get(b"origin"):
        return not is_own_origin(scope, origin.decode("latin-1"), headers.get(b"host", b"").decode("latin-1"))
    return False


def _limit_request_body(scope: Scope, receive: Receive, content_length: int) -> Receive:
    """Return a wrapper of `receive` that raises HTTP 413 if the body is too large or too deeply nested."""
    received_bytes, chunks = 0, []

    async def receive_limited() -> Message:
        nonlocal received_bytes
        # Only a signed-in requester's routes raise the limit, and before they read the body.
        limit = limits.MAX_UPLOAD_BYTES if scope.get("uploads") else limits.MAX_REQUEST_BYTES
        if content_length <= limit:
            message = await receive()
            chunk = message.get("body", b"")
            received_bytes += len(chunk)
            if received_bytes <= limit:
                if scope["path"].startswith("/s/"):
                    chunks.append(chunk)
                    if not message.get("more_body") and _exceeds_max_nesting(b"".join(chunks)):
                        raise HTTPException(413, str(build_nesting_error("The request")))
                return message
        raise HTTPException(413, f"The request is larger than the limit of {limit // 2**20} MB.")

    return receive_limited


def _exceeds_max_nesting(body: bytes) -> bool:
    """Return whether the JSON `body` nests deeper than `MAX_NESTING`, without parsing it, which could
    overflow the stack.
    """
    if body.count(b"[") + body.count(b"{") <= limits.MAX_NESTING:
        return False
    structural_bytes = (
        body.replace(b"\\\\", b"")
        .replace(b'\\"', b"")
        .translate(_BRACKET_DEPTH_DELTAS, _NON_STRUCTURAL_BYTES)
    )
    outside_strings = b"".join(structural_bytes.split(b'"')[::2])
    return max(accumulate(memoryview(outside_strings).cast("b"), initial=0)) > limits.MAX_NESTING
