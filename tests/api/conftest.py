import pytest

import adequa
from adequa.studies import accounts, api_tokens


@pytest.fixture
def token(store):
    return api_tokens.create_token(store, accounts.get_or_create_requester(store, None), "test")


@pytest.fixture
def client(server, token):
    with adequa.Client(server, token=token) as opened_client:
        yield opened_client


@pytest.fixture
def study(client):
    """Return a remote study with the system `old` and ten segments."""
    source, translations = ([f"{text} {number}" for number in range(10)] for text in ("Satz", "old sentence"))
    return client.create_study(
        "weekly", pair="de-en", source=source, systems={"old": translations}, protocol="da", screening=False
    )
