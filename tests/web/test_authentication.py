"""Signing in, cookies, links and uploads."""

import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor, as_completed

import pytest
import sqlalchemy as sa
from helpers.injection_payloads import PICTURE
from helpers.requester_client import Requester, create_anonymous_client, create_sign_in_token
from helpers.studies import Rater, build_sample_inputs, build_text_upload, make_study

from adequa import limits
from adequa.errors import InputError
from adequa.formats.tables.source import Upload
from adequa.studies import accounts, management
from adequa.studies.store.schema import credentials, participants, sign_in_attempts
from adequa.studies.study import find_study
from adequa.web import server as serving
from adequa.web.app import create_app
from adequa.web.requester import sign_in

NAME, SYSTEM = "secret-study", "secret-engine"
PASSWORD = "a long enough password"


@pytest.fixture
def study(store, server):
    created = make_study(store, build_sample_inputs(3, (SYSTEM, "B")), name=NAME)
    Rater(server, created.link).join().rate_all_tasks(survey={"comments": "secret-comment"})
    return created


@pytest.mark.parametrize("file", ["export.csv", "export.xlsx", "report.html", "invitations.csv"])
def test_downloads_require_authentication(server, study, owner, file):
    path = f"/studies/{NAME}/{file}"
    rejected = create_anonymous_client(server).get(path)
    assert (rejected.status_code, rejected.content) == (303, b"")
    assert owner.get(path).headers["content-disposition"].startswith("attachment")
    session = owner.client.cookies["adequa_session"]
    owner.submit_form("/sign-out")
    assert (
        create_anonymous_client(server).get(path, headers={"cookie": f"adequa_session={session}"}).status_code
        == 303
    )


def test_sign_in_link_is_consumed_only_by_first_post(server, store):
    token, client = create_sign_in_token(store), create_anonymous_client(server)
    assert "set-cookie" not in client.get(f"/sign-in/{token}").headers
    assert "set-cookie" in client.post("/sign-in", data={"token": token}).headers
    assert client.get("/").status_code == 200
    repeated = create_anonymous_client(server).post("/sign-in", data={"token": token})
    assert repeated.status_code == 404
    assert "already used" in repeated.text
    assert "adequa user link" in repeated.text


def test_session_cookie_has_security_attributes(server, store):
    token, client = create_sign_in_token(store), create_anonymous_client(server)
    cookie = client.post("/sign-in", data={"token": token}).headers["set-cookie"]
    assert "HttpOnly" in cookie
    assert "SameSite=lax" in cookie


def test_expired_sign_in_link_is_rejected(server, store):
    token = create_sign_in_token(store)
    store.write(lambda tx: tx.execute(sa.update(credentials).values(expires_at=time.time() - 1)).close())
    assert create_anonymous_client(server).post("/sign-in", data={"token": token}).status_code == 404


def test_expired_session_is_redirected(store, owner):
    store.write(lambda tx: tx.execute(sa.update(credentials).values(expires_at=time.time() - 1)).close())
    assert owner.get("/").status_code == 303


def post_sign_in(client, password, address="203.0.113.1", name="Admin"):
    return client.post(
        "/sign-in", data={"name": name, "password": password}, headers={"x-forwarded-for": address}
    )


def test_password_lockout_affects_only_failing_client(server, store, owner, monkeypatch):
    monkeypatch.setattr(accounts, "MAX_ATTEMPTS", 2)
    monkeypatch.setattr(accounts, "MAX_ATTEMPTS_PER_NAME", 3)
    assert post_sign_in(create_anonymous_client(server), "").status_code == 400
    assert "Set a password" in owner.get_text("/")
    assert owner.post("/account", password=PASSWORD, again="another").status_code == 400
    assert owner.post("/account", password=PASSWORD, again=PASSWORD).status_code == 200
    assert "Set a password" not in owner.get_text("/")
    owner.submit_form("/sign-out")
    accounts.add_requester(store, "other")
    outsider_client = Requester(server, store, "other").client
    assert [post_sign_in(outsider_client, word).status_code for word in ("a", "b")] == [400, 400]
    stopped = post_sign_in(outsider_client, PASSWORD)
    assert (stopped.status_code, "Wait 15 min" in stopped.text) == (429, True)
    assert 800 < int(stopped.headers["retry-after"]) <= 900
    assert post_sign_in(create_anonymous_client(server), PASSWORD, "203.0.113.2").status_code == 303
    # Guesses from many addresses lock the account for unknown browsers only.
    assert [post_sign_in(outsider_client, "c", f"203.0.113.{n}").status_code for n in (3, 4)] == [400, 429]
    assert post_sign_in(owner.client, PASSWORD).status_code == 303
    assert "Studies" in Requester(server, store).get_text("/")
    known = owner.client.cookies["adequa_browser"]
    assert (
        create_anonymous_client(server).get("/", headers={"cookie": f"adequa_session={known}"}).status_code
        == 303
    )
    assert [post_sign_in(owner.client, word).status_code for word in "abc"] == [400, 400, 429]
    store.write(lambda tx: tx.execute(sa.update(sign_in_attempts).values(at=time.time() - 901)).close())
    assert post_sign_in(create_anonymous_client(server), PASSWORD).status_code == 303


def test_passwords_are_hashed_serially_without_blocking_other_requests(server, study, monkeypatch):
    monkeypatch.setattr(sign_in, "MAX_QUEUED_PASSWORD_HASHES", 45)
    hashing, resume = [], threading.Event()

    def hash_slowly(*arguments):
        hashing.append(arguments)
        resume.wait(60)
        raise InputError("Wrong.")

    monkeypatch.setattr(accounts, "sign_in", hash_slowly)
    client = create_anonymous_client(server)
    with ThreadPoolExecutor(46) as threads:
        attempts = [threads.submit(post_sign_in, client, "x", f"203.0.113.{n}") for n in range(46)]
        first = next(as_completed(attempts)).result()
        page, concurrent_count = client.get(f"/s/{study.link}"), len(hashing)
        resume.set()
    assert (first.status_code, first.headers["retry-after"], page.status_code, concurrent_count) == (
        429,
        "5",
        200,
        1,
    )
    assert sorted(each.result().status_code for each in attempts) == [400] * 45 + [429]
    assert [post_sign_in(client, "x", "192.0.2.1", f"name{n}").status_code for n in range(100)] == [400] * 100
    assert 429 in (post_sign_in(client, "x", "192.0.2.1").status_code for _ in range(50))


@pytest.mark.parametrize(
    ("proxy_headers", "is_secure"),
    [
        ({"x-forwarded-proto": "https"}, True),
        ({"host": "rate.example.org"}, True),
        ({"origin": "https://rate.example.org"}, True),
        ({}, False),
    ],
)
def test_cookies_are_secure_for_any_tls_proxy_headers(store, monkeypatch, proxy_headers, is_secure):
    monkeypatch.setattr(serving, "create_app", lambda store, _: create_app(store, "https://rate.example.org"))
    link = make_study(store).link
    with serving.run_temporary_server(store) as url:
        joined = create_anonymous_client(url).post(
            f"/s/{link}/consent", json={"agree": True}, headers=proxy_headers
        )
        signed_in = create_anonymous_client(url).post(
            "/sign-in", data={"token": create_sign_in_token(store)}, headers=proxy_headers
        )
    cookies = joined.headers.get_list("set-cookie") + signed_in.headers.get_list("set-cookie")
    flags = [("HttpOnly" in each, "SameSite=lax" in each, "; Secure" in each) for each in cookies]
    assert flags == [(True, True, is_secure)] * 3
    assert f"Path=/s/{link}" in cookies[0]


def test_server_error_page_has_security_headers(server, owner, monkeypatch):
    monkeypatch.setattr(accounts, "find_requester_by_session", lambda *_: {}["secret-detail"])
    response = owner.get("/")
    assert (response.status_code, "Its log says why" in response.text, "secret" in response.text) == (
        500,
        True,
        False,
    )
    assert "default-src 'self'" in response.headers["content-security-policy"]


def test_replacing_invitation_invalidates_only_old_link(server, store, study, owner):
    page = f"/studies/{NAME}/invitations"

    def get_invitation_link():
        return re.search(r"/s/(\w+)", owner.get(page).text)[1]

    owner.submit_form(page, names="Ana")
    old_link = get_invitation_link()
    state = Rater(server, old_link).join().rate_all_tasks()
    owner.submit_form(f"{page}/replace", rater="p2")
    assert create_anonymous_client(server).get(f"/s/{old_link}/state").status_code == 404
    assert Rater(server, get_invitation_link()).fetch_state() == state
    assert "no invitation" in owner.post_and_get_error(f"{page}/replace", rater="p1")


def test_media_upload_ignores_client_supplied_metadata(server, store, owner, tmp_path):
    def upload_media(name, content):
        items = Upload("../../items.csv", f"source,translation,media\nUno,One,{name}\n".encode())
        files = [("items", items), ("media", Upload(name, content))]
        return owner.post("/new", files, name="shown", kind="rating", screening="false")

    script = b"<script>alert(1)</script>"
    for content in (
        b"<!doctype html>" + script,
        b'<svg xmlns="http://www.w3.org/2000/svg">' + script,
        b"%PDF-1",
    ):
        assert "not a picture, sound or video" in upload_media("picture.png", content).json()["error"]
    (tmp_path / "private.png").write_bytes(PICTURE.content)
    assert "Upload that file" in upload_media(str(tmp_path / "private.png"), PICTURE.content).json()["error"]
    assert upload_media("page.html", b"GIF89a" + script).status_code == 200
    rater = Rater(server, find_study(store, "shown").link).join()
    served = create_anonymous_client(server).get(re.search(r"/media/[\w-]+", str(rater.items))[0]).headers
    assert (served["content-type"], served["x-content-type-options"]) == ("image/gif", "nosniff")


def test_anonymous_request_over_body_limit_is_rejected(server, study, monkeypatch):
    monkeypatch.setattr(limits, "MAX_REQUEST_BYTES", 2_000)
    monkeypatch.setattr(limits, "MAX_UPLOAD_BYTES", 20_000)
    assert create_anonymous_client(server).post("/sign-in", data={"name": "x" * 3_000}).status_code == 413
    chunked_body = iter([b'{"agree": true', b" " * 3_000, b"}"])
    assert (
        create_anonymous_client(server).post(f"/s/{study.link}/consent", content=chunked_body).status_code
        == 413
    )


def test_requester_upload_is_accepted_up_to_upload_limit(study, owner, monkeypatch):
    monkeypatch.setattr(limits, "MAX_REQUEST_BYTES", 2_000)
    monkeypatch.setattr(limits, "MAX_UPLOAD_BYTES", 20_000)

    def build_files(length):
        return [
            ("source", build_text_upload("y" * length)),
            ("system_file", build_text_upload("z", name="C.txt")),
        ]

    owner.submit_form(f"/studies/{NAME}/add", build_files(5_000))
    assert owner.post(f"/studies/{NAME}/add", build_files(30_000)).status_code == 413


def test_shared_report_exposes_only_opted_in_public_data(server, store, study, owner):
    page, client = f"/studies/{NAME}", create_anonymous_client(server)
    assert "/r/" not in owner.get(page).text
    owner.submit_form(f"{page}/share")
    link = re.search(r"/r/\w+", owner.get(page).text)[0]
    with store.read() as connection:
        code = connection.scalar(sa.select(participants.c.code))
    report = client.get(link).text
    assert SYSTEM in report
    assert "4.00" in report
    assert not any(secret in report for secret in ("secret-comment", code, study.link))
    management.set_rater_excluded(store, study, "p1")
    assert "4.00" not in client.get(link).text
    owner.submit_form(f"{page}/share", undo="true")
    owner.submit_form(f"{page}/share")
    assert client.get(link).status_code == 404
