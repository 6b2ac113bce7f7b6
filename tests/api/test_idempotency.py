"""The lifetime of an idempotency key whose request has no result yet."""

import time

import pytest
import sqlalchemy as sa
from helpers.server_processes import wait_until

from adequa.library import client
from adequa.studies import accounts, idempotency
from adequa.studies.store.schema import api_requests


@pytest.fixture
def run_once(store):
    requester = accounts.get_or_create_requester(store, None)
    return lambda operation: idempotency.run_once(store, requester.id, "key", "digest", operation)


def load_expiry_time(store):
    with store.read() as connection:
        return connection.scalar(sa.select(api_requests.c.expires_at))


def test_key_of_a_dead_server_expires_while_the_client_still_retries(store, run_once, monkeypatch):
    def exit_process():
        raise SystemExit

    with pytest.raises(SystemExit):
        run_once(exit_process)
    last_retry_time = time.time() + 0.75 * client._RETRY_TIMEOUT_SECONDS
    monkeypatch.setattr(time, "time", lambda: last_retry_time)
    assert run_once(lambda: "second") == "second"


def test_running_request_renews_its_key(store, run_once, monkeypatch):
    def wait_for_renewal():
        first_expiry_time = load_expiry_time(store)
        wait_until(lambda: load_expiry_time(store) > first_expiry_time, "the key's renewal")
        return "first"

    monkeypatch.setattr(idempotency, "_PENDING_SECONDS", 0.1)
    assert (run_once(wait_for_renewal), run_once(lambda: "second")) == ("first", "first")
