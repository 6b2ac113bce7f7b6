"""In Chromium, a rate-limited page loses no answers and hostile text is displayed literally."""

import re
import time

from helpers.injection_payloads import MARKUP_PAYLOAD, ROWS_BY_KIND, run_payload_site
from helpers.participant_page import (
    click_button,
    get_completion_code,
    join_study,
    load_stored_ratings,
    wait_for_heading,
)
from helpers.studies import build_sample_inputs, make_study
from playwright.sync_api import expect

from adequa import limits
from adequa.web.server import run_temporary_server


def test_rate_limited_submit_is_retried_after_retry_delay(new_page, store, monkeypatch):
    monkeypatch.setattr(limits, "REQUEST_RATE", limits.RateLimit(1, 30))
    page, sent, remote_headers = new_page(), [], {"x-forwarded-for": "203.0.113.7"}
    study = make_study(store, build_sample_inputs(1))
    with run_temporary_server(store) as server:
        join_study(page, server, study.link)
        page.keyboard.type("5454")

        def exhaust_rate_limit(route):
            if not sent:
                page.request.get(f"{server}/health", headers=remote_headers)
            sent.append(time.monotonic())
            route.continue_(headers=route.request.headers | remote_headers)

        page.route(lambda url: "/tasks/" in url and "renew" not in url, exhaust_rate_limit)
        with page.expect_response(lambda response: response.status == 429) as rejection:
            page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("The server is busy. Your answers are kept")
        wait_for_heading(page, "A few last questions")
        assert len(sent) == 2
        assert sent[1] - sent[0] >= int(rejection.value.headers["retry-after"])
        assert load_stored_ratings(store, study).height == 4
        page.get_by_label("Comments").evaluate(
            r"box => { box.value = 'half \ud83d'; box.dispatchEvent(new Event('input', {bubbles: true})) }"
        )
        assert get_completion_code(page)


def test_participant_pages_render_injection_payloads_literally(page, home):
    def assert_shown_literally(label):
        expect(page.locator("#step")).to_contain_text(re.compile(label + re.escape(MARKUP_PAYLOAD)))
        assert page.locator("pwn, [pwn]").count() == 0

    with run_payload_site(home) as payload_site:
        for kind in ROWS_BY_KIND:
            path = f"/s/{payload_site.studies[kind].link}"
            token = payload_site.active_raters[kind].client.cookies["adequa_participant"]
            cookie = {"name": "adequa_participant", "value": token, "domain": "127.0.0.1", "path": path}
            page.context.add_cookies([cookie])
            page.goto(payload_site.url + path)
            assert_shown_literally(r"source\d")
        page.goto(f"{payload_site.url}/s/{payload_site.studies['chat'].link}")
        assert_shown_literally("consent")
        click_button(page, "I agree")
        assert_shown_literally("instructions")
