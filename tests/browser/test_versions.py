"""Tests of the Manage systems page and the account page's tokens in Chromium."""

import random

import numpy as np
import pytest
from helpers.requester_client import create_sign_in_token
from helpers.simulated_versions import Versions, collect_until_closed, create_standing_study
from playwright.sync_api import expect

import adequa
from adequa.studies.participants import pool


@pytest.fixture(params=[False, True], ids=["desktop", "phone"])
def requester_page(request, new_page, server, store):
    page = new_page(phone=request.param)
    page.on("dialog", lambda dialog: dialog.accept())
    page.goto(f"{server}/sign-in/{create_sign_in_token(store)}")
    return page


def test_failed_candidate_is_withdrawn_on_the_systems_page(requester_page, server, store, axe, monkeypatch):
    page, rng = requester_page, np.random.default_rng(0)
    monkeypatch.setattr(pool, "shuffler", random.Random(0))
    versions = Versions.draw_sample(rng, 150, [-8])
    study = create_standing_study(store, versions.build_inputs(0, 1), 1)
    collect_until_closed(store, server, study, versions, rng)
    page.goto(f"{server}/studies/study")
    page.get_by_role("link", name="Manage systems").click()
    expect(page.locator("#gate .verdict")).to_contain_text("Fail: v1")
    page.locator("#gate summary").click()
    axe(page)
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.get_by_role("button", name="Copy as Markdown").click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()").startswith("### Fail: `v1`")
    page.get_by_role("button", name="Withdraw v1").click()
    expect(page.get_by_role("button", name="Restore v1")).to_be_visible()


def test_token_expiry_keeps_its_label_on_a_phone(requester_page, server):
    page = requester_page
    page.set_viewport_size({"width": 360, "height": 800})
    page.goto(f"{server}/account")
    page.get_by_label("Token name").fill("ci")
    page.get_by_role("button", name="Create token").click()
    cell = page.locator("td", has_text="Never")
    assert cell.evaluate("cell => getComputedStyle(cell, '::before').content") == '"Expires"'


def test_token_works_until_it_is_revoked(requester_page, server, axe):
    page = requester_page
    page.goto(f"{server}/account")
    page.get_by_label("Token name").fill("continuous-integration-of-the-weekly-release")
    page.get_by_label("Days until it expires").fill("30")
    page.get_by_label("Read-only").check()
    page.get_by_role("button", name="Create token").click()
    with adequa.Client(server, token=page.get_by_label("New token").first.input_value()) as client:
        axe(page)
        assert client.list_studies() == []
        page.get_by_role("button", name="Revoke").click()
        expect(page.get_by_role("button", name="Revoke")).to_have_count(0)
        with pytest.raises(adequa.AdequaError):
            client.list_studies()
