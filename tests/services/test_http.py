import socket
import time
from email.utils import formatdate

import httpx
import pytest

from adequa.errors import InputError
from adequa.services.http import (
    MAX_ATTEMPTS,
    RejectedError,
    ServiceClient,
    UnavailableError,
    UnknownOutcomeError,
)


@pytest.fixture
def sleep_durations(monkeypatch):
    delays = []
    monkeypatch.setattr(time, "sleep", delays.append)
    return delays


def build_scripted_service(*replies):
    """Return a service that gives `replies` in order and then repeats the last one."""
    service = ServiceClient("Example", "http://127.0.0.1", secret="s3cret")
    service.sent = 0

    def handle_request(_):
        service.sent += 1
        response = replies[min(service.sent, len(replies)) - 1]
        if isinstance(response, Exception):
            raise response
        return response

    service._client = httpx.Client(base_url="http://127.0.0.1", transport=httpx.MockTransport(handle_request))
    return service


@pytest.mark.parametrize(
    ("reply", "error", "request_count_if_repeatable", "request_count_if_unrepeatable"),
    [
        (httpx.Response(429), UnavailableError, MAX_ATTEMPTS, MAX_ATTEMPTS),
        (httpx.ConnectError("s3cret"), UnavailableError, MAX_ATTEMPTS, MAX_ATTEMPTS),
        (httpx.Response(503), UnknownOutcomeError, MAX_ATTEMPTS, 1),
        (httpx.Response(408), UnknownOutcomeError, MAX_ATTEMPTS, 1),
        (httpx.ReadTimeout("s3cret"), UnknownOutcomeError, MAX_ATTEMPTS, 1),
        (httpx.Response(200, text="<html>"), UnknownOutcomeError, MAX_ATTEMPTS, 1),
        (httpx.Response(403, text="Bad key s3cret"), RejectedError, 1, 1),
        (httpx.Response(302, headers={"location": "/elsewhere"}), RejectedError, 1, 1),
    ],
)
def test_call_is_retried_only_when_safe(
    sleep_durations, reply, error, request_count_if_repeatable, request_count_if_unrepeatable
):
    for repeatable, expected in ((True, request_count_if_repeatable), (False, request_count_if_unrepeatable)):
        with build_scripted_service(reply) as service, pytest.raises(error) as raised:
            service.call("POST", "/", repeatable=repeatable)
        assert (service.sent, "s3cret" in str(raised.value)) == (expected, False)


def test_retry_after_header_sets_retry_delay(sleep_durations):
    requested_time = ("7", formatdate(time.time() + 30, usegmt=True), "soon")
    replies = [httpx.Response(429, headers={"retry-after": value}) for value in requested_time]
    assert build_scripted_service(*replies, httpx.Response(200, json=[1])).call(
        "GET", "/", repeatable=True
    ) == [1]
    assert sleep_durations[0] == 7
    assert 20 < sleep_durations[1] <= 30
    assert 0 < sleep_durations[2] <= 8


def test_retry_delay_beyond_total_timeout_fails_immediately(sleep_durations):
    service = build_scripted_service(httpx.Response(429, headers={"retry-after": "3600"}))
    with pytest.raises(UnavailableError):
        service.call("GET", "/", repeatable=True)
    assert (service.sent, sleep_durations) == (1, [])


def test_connection_failure_is_reported_as_having_no_effect(sleep_durations):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        with (
            ServiceClient("Example", f"http://127.0.0.1:{silent.getsockname()[1]}") as service,
            pytest.raises(UnavailableError),
        ):
            service.call("POST", "/", repeatable=False)


@pytest.mark.parametrize(
    "url", ["http://api.example.org", "api.example.org", "ftp://example.org", "http://[::"]
)
def test_key_is_not_sent_to_an_invalid_or_unencrypted_url(url):
    with pytest.raises(InputError, match="https://"):
        ServiceClient("Example", url, secret="s3cret")
