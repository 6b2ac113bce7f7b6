"""An HTTP client with the shared retry policy, and errors that state whether a request took effect."""

import ipaddress
import logging
import time
from collections.abc import Callable, Mapping
from email.utils import parsedate_to_datetime
from typing import Any, Self

import httpx
import stamina

from adequa.errors import AdequaError, InputError

MAX_ATTEMPTS = 5
# The timeout of one attempt, and that of all attempts of a call together.
TIMEOUT_SECONDS = 20.0
TOTAL_TIMEOUT_SECONDS = 45.0

_MAX_THROTTLE_DELAY_SECONDS = 10.0
_MAX_DETAIL_CHARS = 400
_CONNECTION_ERRORS = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout, httpx.ProxyError)

# Python would otherwise print a bare "stamina.retry_scheduled" for each retry.
logging.getLogger("stamina").addHandler(logging.NullHandler())


class ServiceError(AdequaError):
    """A failed call to an external service. `status` is the HTTP status, if there was a response."""

    def __init__(self, message: str, status: int | None = None, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.status, self.retry_after = status, retry_after


class RejectedError(ServiceError):
    """A rejected request. It had no effect, and a retry would fail too."""


class UnavailableError(ServiceError):
    """A connection failure or a rate limit. The request had no effect."""


class ThrottledError(UnavailableError):
    """A request that exceeded the service's rate limit."""


class UnknownOutcomeError(ServiceError):
    """A request that was sent but got no valid response. It may or may not have taken effect."""


def is_loopback(url: str) -> bool:
    host = httpx.URL(url).host
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def is_rate_limited(response: httpx.Response) -> bool:
    return response.status_code == httpx.codes.TOO_MANY_REQUESTS


class ServiceClient:
    """A client of a JSON API. The `secret` in its headers never appears in an error.

    With `throttle_timeout`, a throttled call is retried separately from other failures, until it has waited
    that many seconds during which no concurrent call succeeded.
    """

    def __init__(
        self,
        name: str,
        url: str,
        *,
        headers: Mapping[str, str] | None = None,
        secret: str = "",
        timeout: float | None = None,
        total_timeout: float = TOTAL_TIMEOUT_SECONDS,
        throttle_timeout: float | None = None,
        is_throttled: Callable[[httpx.Response], bool] = is_rate_limited,
    ) -> None:
        if not (secret.isascii() and secret.isprintable()):
            raise InputError(f"The key for {name} has a non-ASCII or control character. Copy it again.")
        try:
            parsed_url = httpx.URL(url)
        except httpx.InvalidURL:
            parsed_url = httpx.URL()
        if parsed_url.scheme not in ("http", "https") or not parsed_url.host:
            raise InputError(f"The URL of {name} must look like https://api.example.org.")
        self.name, self.is_local = name, is_loopback(url)
        if secret and parsed_url.scheme == "http" and not self.is_local:
            raise InputError(
                f"The URL of {name} must begin with https://, or its key would be sent unencrypted."
            )
        self._secret, self._total_timeout, self._is_throttled = secret, total_timeout, is_throttled
        self._throttle_timeout, self._last_success_time = throttle_timeout, 0.0
        self._client = httpx.Client(
            base_url=url,
            headers=headers,
            timeout=timeout or TIMEOUT_SECONDS,
            trust_env=not self.is_local,
            # Loading the certificates takes longer than most calls, and plain HTTP does not need them.
            verify=parsed_url.scheme == "https",
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._client.close()

    def call(self, method: str, path: str, *, repeatable: bool, **request: Any) -> Any:
        """Send a request with retries and return the decoded JSON body. Raise ServiceError on failure.

        A request that is not `repeatable` (idempotent) is retried only if it certainly had no effect.
        """
        waited_seconds, seen_success_time = 0.0, self._last_success_time

        def get_throttle_delay(error: BaseException) -> bool | float:
            nonlocal waited_seconds, seen_success_time
            if not isinstance(error, ThrottledError) or self._throttle_timeout is None:
                return False
            if seen_success_time != self._last_success_time:
                # A concurrent call has succeeded, which shows that the rate limit resets: restart the timer.
                waited_seconds, seen_success_time = 0.0, self._last_success_time
            delay = max(error.retry_after or min(waited_seconds, _MAX_THROTTLE_DELAY_SECONDS), 1.0)
            waited_seconds += delay
            return waited_seconds <= self._throttle_timeout and delay

        body = None
        for attempt in stamina.retry_context(get_throttle_delay, attempts=None, timeout=None, name=self.name):
            with attempt:
                body = self._send_with_retries(method, path, repeatable, request)
        self._last_success_time = time.monotonic()
        return body

    def _send_with_retries(self, method: str, path: str, repeatable: bool, request: dict[str, Any]) -> Any:
        def get_retry_delay(error: BaseException) -> bool | float:
            if isinstance(error, ThrottledError) and self._throttle_timeout is not None:
                return False
            if isinstance(error, UnavailableError) or (repeatable and isinstance(error, UnknownOutcomeError)):
                return error.retry_after or True
            return False

        body = None
        for attempt in stamina.retry_context(
            get_retry_delay, MAX_ATTEMPTS, self._total_timeout, wait_initial=0.5, wait_max=8, name=self.name
        ):
            with attempt:
                body = self._send_once(method, path, request)
        return body

    def _send_once(self, method: str, path: str, request: dict[str, Any]) -> Any:
        # An httpx error message can contain a header value, so only the exception type is reported.
        try:
            response = self._client.request(method, path, **request)
        except _CONNECTION_ERRORS as error:
            raise UnavailableError(f"{self.name} could not be reached ({type(error).__name__}).") from None
        except httpx.ReadTimeout:
            raise UnknownOutcomeError(
                f"{self.name} did not answer within its timeout of {self._client.timeout.read:g} seconds."
            ) from None
        except httpx.RequestError as error:
            raise UnknownOutcomeError(f"{self.name} did not answer ({type(error).__name__}).") from None
        status = response.status_code
        if response.is_success:
            try:
                return response.json() if response.content else None
            except ValueError:
                raise UnknownOutcomeError(f"{self.name} sent a reply that is not JSON.", status) from None
        if self._is_throttled(response):
            raise ThrottledError(
                f"{self.name} reported that its rate limit is exceeded.", status, _parse_retry_after(response)
            )
        if response.is_server_error or status == httpx.codes.REQUEST_TIMEOUT:
            raise UnknownOutcomeError(
                f"{self.name} failed (HTTP {status}).", status, _parse_retry_after(response)
            )
        detail = response.text.replace(self._secret, "[key]") if self._secret else response.text
        detail = " ".join(detail.replace("\0", "").split())[:_MAX_DETAIL_CHARS]
        raise RejectedError(f"{self.name} refused (HTTP {status}): {detail}", status)


def _parse_retry_after(response: httpx.Response) -> float | None:
    header = response.headers.get("retry-after", "").strip()
    try:
        seconds = (
            float(header) if header[:1].isdigit() else parsedate_to_datetime(header).timestamp() - time.time()
        )
    except ValueError:
        return None
    return max(seconds, 0.0)
