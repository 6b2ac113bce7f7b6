"""API tokens by command and on the account page."""

import re
import time

import pytest
import sqlalchemy as sa
from helpers.cli_runner import run_cli
from helpers.requester_client import Requester
from helpers.studies import make_study

import adequa
from adequa.errors import AdequaError, ConflictError
from adequa.studies.api_tokens import find_token_holder
from adequa.studies.store import Store
from adequa.studies.store.schema import api_tokens


def test_command_creates_a_token_that_authenticates(server, monkeypatch):
    monkeypatch.setenv("ADEQUA_TOKEN", run_cli("token create ci --json")["token"])
    assert adequa.Client(server).list_studies() == []


def test_only_a_digest_is_stored(store, token):
    with store.read() as connection:
        assert token.removeprefix("adequa_") not in str(connection.execute(sa.select(api_tokens)).one())


def test_revoked_token_is_rejected(client):
    run_cli("token revoke test")
    with pytest.raises(AdequaError, match="revoked") as error:
        client.list_studies()
    assert error.value.reason == "unauthorized"


def test_token_expires_after_its_days(store, monkeypatch):
    secret, now = run_cli("token create ci --days 2 --json")["token"], time.time()
    for days, is_valid in ((1.9, True), (2.1, False)):
        monkeypatch.setattr(time, "time", lambda days=days: now + days * 86_400)
        assert (find_token_holder(store, secret) is not None) == is_valid


def test_name_of_a_valid_token_cannot_be_reused(token):
    with pytest.raises(ConflictError):
        run_cli("token create test")


def test_restore_keeps_a_later_revocation(tmp_path):
    with Store() as store:
        make_study(store)
    revoked, kept = (run_cli(f"token create {name} --json")["token"] for name in ("revoked", "kept"))
    run_cli("backup", tmp_path / "copy.backup")
    run_cli("token revoke revoked")
    assert run_cli("restore --replace --json", tmp_path / "copy.backup")["studies"] == 1
    with Store() as store:
        assert [find_token_holder(store, secret) is None for secret in (revoked, kept)] == [True, False]


def test_account_page_shows_a_token_once_and_revokes_it(store, server):
    owner = Requester(server, store)
    secret = re.search(
        r"adequa_\w{48}", owner.post("/account/tokens", token_name="ci", read_only="true").text
    )[0]
    page = owner.get("/account").text
    assert ("read-only</span>" in page, secret in page) == (True, False)
    assert find_token_holder(store, secret).token.read_only
    owner.submit_form("/account/tokens/revoke", token_name="ci")
    assert find_token_holder(store, secret) is None
