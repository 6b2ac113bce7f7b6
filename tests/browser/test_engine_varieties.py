"""Choosing an engine that lacks the target variety, in Chromium."""

from helpers.fake_engines import run_fake_service
from playwright.sync_api import expect

from browser.test_requester import build_file_payload, sign_in


def test_form_reports_a_missing_variety_before_any_request(page, server, store, home, monkeypatch):
    with run_fake_service(monkeypatch) as fake_service:
        fake_service.open("google")
        (home / "engines.toml").write_text(f'[google]\nurl = "{fake_service.url}"\nkey_env = "ENGINE_KEY"\n')
        sign_in(page, server, store).goto(f"{server}/new")
        page.get_by_label("Name of the study").fill("Swiss")
        page.get_by_label("Source language", exact=True).fill("English")
        page.get_by_label("Target language").fill("de-CH")
        page.get_by_role("radio", name="Text files").check()
        page.get_by_label("Source sentences").set_input_files(build_file_payload("source.txt", "The street."))
        page.get_by_role("checkbox", name="google").check()
        page.get_by_role("button", name="Create study").click()
        expect(page.get_by_role("alert")).to_contain_text("has no target de-CH, German (Switzerland)")
    assert fake_service.requests == []
