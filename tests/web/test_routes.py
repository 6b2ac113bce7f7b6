"""Checks access control on every route for every kind of study, so new routes are covered automatically."""

import re
from urllib.parse import quote

import pytest
import sqlalchemy as sa
from helpers.injection_payloads import ROWS_BY_KIND, build_valid_answers, post_json, run_payload_site
from helpers.requester_client import (
    FORM_FIELDS,
    Requester,
    create_anonymous_client,
    dump_tables,
    fill_path,
    list_routes,
)
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from adequa.studies import accounts
from adequa.studies.kinds.registry import KIND_NAMES
from adequa.studies.projects.project import create_project
from adequa.studies.store.schema import participants

# Intentionally public: a secret link protects these routes, or they hold no private data.
PUBLIC_PREFIXES = (
    "/s/{link}",
    "/r/{token}",
    "/media/{token}",
    "/join/{token}",
    "/sign-in",
    "/static",
    "/health",
    "/api/v1",
)
COOKIE = "adequa_participant"


@pytest.fixture(scope="module")
def payload_site(tmp_path_factory):
    with run_payload_site(tmp_path_factory.mktemp("home")) as created:
        accounts.add_requester(created.store, "other")
        create_project(created.store, accounts.get_or_create_requester(created.store, None), "campaign")
        yield created


@pytest.fixture(scope="module")
def routes(payload_site):
    matched = list_routes(payload_site.store)
    assert {("POST", "/studies/{name}/delete"), ("POST", "/s/{link}/consent"), ("GET", "/s/{link}/chat")} <= {
        *matched
    }
    return matched


@pytest.fixture(scope="module")
def secrets(payload_site):
    """Return a pattern of the private texts, links and completion codes that outsiders must not receive."""
    with payload_site.store.read() as connection:
        participant_rows = connection.execute(sa.select(participants.c.token, participants.c.code)).all()
    reports = [study.report_link for study in payload_site.studies.values()]
    return re.compile(
        "|".join(["secret[ -]", *reports, *(each for row in participant_rows for each in row if each)])
    )


@pytest.fixture
def unchanged_database(payload_site):
    before = dump_tables(payload_site.store)
    yield
    assert dump_tables(payload_site.store) == before


def list_private_routes(payload_site, routes):
    """Return each private route, once per study if its path names one. Sign-out comes last."""
    names = [quote(study.name) for study in payload_site.studies.values()]
    matched = {
        (method, fill_path(path, name=n, reference="campaign"))
        for method, path in routes
        if not path.startswith(PUBLIC_PREFIXES)
        for n in names
    }
    return sorted(matched, key=lambda route: (route[1] == "/sign-out", route))


def check_response(response):
    """Assert the invariants of every response, including errors and downloads."""
    request_line = response.request.method, response.url.path
    policy = dict(rule.split(" ", 1) for rule in response.headers["content-security-policy"].split("; "))
    assert response.status_code < 500, request_line
    assert (policy["default-src"], policy.get("style-src")) in (
        ("'self'", None),
        ("'none'", "'unsafe-inline'"),
    )
    assert (policy.get("script-src"), policy["frame-ancestors"], policy["base-uri"]) == (
        None,
        "'none'",
        "'none'",
    )
    assert (response.headers["x-content-type-options"], response.headers["referrer-policy"]) == (
        "nosniff",
        "same-origin",
    )
    assert response.headers["cache-control"] == "no-store" or request_line[1].startswith(
        ("/static", "/media")
    ), request_line
    assert not any(name.startswith("access-control") for name in response.headers), request_line
    return response


def create_outsider_client(payload_site, role, kind):
    if role == "another requester":
        return Requester(payload_site.url, payload_site.store, "other").client
    client = create_anonymous_client(payload_site.url)
    if role != "nobody":
        own_kind = kind if role == "a participant" else KIND_NAMES[KIND_NAMES.index(kind) - 1]
        token = payload_site.active_raters[own_kind].client.cookies[COOKIE]
        client.cookies.update({COOKIE: token, "adequa_session": token})
    return client


@pytest.mark.parametrize("client_role", ["nobody", "a participant"])
def test_private_routes_redirect_unauthenticated_clients(
    payload_site, routes, unchanged_database, client_role
):
    client = create_outsider_client(payload_site, client_role, "rating")
    for method, path in list_private_routes(payload_site, routes):
        response = check_response(client.request(method, path, data=FORM_FIELDS))
        assert (response.status_code, response.headers.get("location"), response.text) == (
            303,
            "/sign-in",
            "",
        ), path


def test_other_requester_cannot_access_study(payload_site, routes, secrets, unchanged_database):
    other = Requester(payload_site.url, payload_site.store, "other")
    for method, path in list_private_routes(payload_site, routes):
        response = check_response(other.client.request(method, path, data=FORM_FIELDS | {"csrf": other.csrf}))
        if path.startswith("/studies/"):
            assert response.status_code == 404, (method, path)
            assert response.json()["error"].startswith("There is no study named"), (method, path)
        else:
            assert not secrets.search(response.text), (method, path)
            assert not any(study.link in response.text for study in payload_site.studies.values()), (
                method,
                path,
            )


@pytest.mark.parametrize("client_role", ["nobody", "a participant of another study", "another requester"])
def test_study_link_does_not_expose_other_participants_data(
    payload_site, routes, secrets, unchanged_database, client_role
):
    for kind, study in payload_site.studies.items():
        client, task_owner = (
            create_outsider_client(payload_site, client_role, kind),
            payload_site.active_raters[kind],
        )
        task = task_owner.state.get("task", {"id": "1"})["id"]
        bodies = [
            {},
            {"answers": {}},
            {"answers": [0]},
            *([build_valid_answers(task_owner, 0)] if kind in ROWS_BY_KIND else []),
        ]
        for method, path in (route for route in routes if route[1].startswith(PUBLIC_PREFIXES)):
            wrong_token_response = client.request(
                method, fill_path(path, link=study.report_link, token="0" * 24), json={}
            )
            assert check_response(wrong_token_response).is_client_error or not path.startswith(
                ("/s/", "/r/", "/media/")
            ), path
            address = fill_path(path, link=study.link, token=study.link, task=task)
            for body in bodies if method == "POST" else [None]:
                response = check_response(
                    post_json(client, address, body) if method == "POST" else client.get(address)
                )
                assert not secrets.search(response.text), (kind, path)
                assert "source0" not in response.text, (kind, path)
                assert response.is_client_error or method == "GET", (kind, path, body)


def test_participant_can_access_only_own_task(payload_site, routes, secrets, unchanged_database):
    for kind in ROWS_BY_KIND:
        task_owner, other_participant = payload_site.active_raters[kind], payload_site.finished[kind]
        assert not secrets.search(str(task_owner.state)), kind
        for path in (path for _, path in routes if "{task}" in path):
            address = fill_path(path.removeprefix("/s/{link}/"), task=task_owner.state["task"]["id"])
            statuses = {
                post_json(other_participant.client, address, body).status_code
                for body in ({}, build_valid_answers(task_owner, 0))
            }
            assert statuses == {400, 409}, (kind, path)


def test_chat_websocket_rejects_unauthorized_handshakes(payload_site):
    def can_connect(kind, client, origin=payload_site.url):
        cookie = "; ".join(f"{name}={value}" for name, value in client.cookies.items())
        address = f"ws{payload_site.url[4:]}/s/{payload_site.studies[kind].link}/chat"
        try:
            with connect(address, origin=origin, additional_headers={"cookie": cookie}, proxy=None) as socket:
                return "secret" not in socket.recv(30)
        except InvalidStatus as rejection:
            return rejection.response.status_code

    for kind in KIND_NAMES:
        for role in ("nobody", "a participant of another study", "another requester"):
            assert can_connect(kind, create_outsider_client(payload_site, role, kind)) == 403, (kind, role)
        assert can_connect(kind, create_outsider_client(payload_site, "a participant", kind)) == (
            True if kind == "chat" else 403
        )
    for origin in (
        None,
        "null",
        "https://other.example",
        f"{payload_site.url}.example",
        "http://127.0.0.1:1",
    ):
        assert (
            can_connect("chat", create_outsider_client(payload_site, "a participant", "chat"), origin) == 403
        ), origin


def test_every_mutation_requires_session_csrf_token(payload_site, routes):
    foreign = Requester(payload_site.url, payload_site.store).csrf
    for method, path in list_private_routes(payload_site, routes):
        for token in ({}, {"csrf": foreign}) if method != "GET" else ():
            response = check_response(
                payload_site.owner.client.request(method, path, data=FORM_FIELDS | token)
            )
            # Some routes are for one kind of study only.
            is_other_kind = re.search(r"\b(not a|no) \w+ study|not a chat", response.text)
            assert response.status_code == 403 or is_other_kind, (path, response.text)


@pytest.mark.parametrize(
    "cross_site_headers",
    [{"sec-fetch-site": "cross-site"}, {"sec-fetch-site": "same-site"}, {"origin": "http://other.example"}],
)
def test_cross_site_mutations_are_rejected(payload_site, routes, cross_site_headers):
    study = payload_site.studies["rating"]
    for method, path in (route for route in routes if route[0] != "GET"):
        address, fields = (
            fill_path(path, name=study.name, link=study.link),
            FORM_FIELDS | {"csrf": payload_site.owner.csrf},
        )
        response = check_response(
            payload_site.owner.client.request(method, address, data=fields, headers=cross_site_headers)
        )
        assert (response.status_code, "another site" in response.text) == (403, True), path


def test_get_requests_are_side_effect_free(payload_site, routes, unchanged_database):
    media = re.search(r"/media/[\w-]+", str(payload_site.active_raters["rating"].items))[0]
    shared = f"/r/{payload_site.studies['questionnaire'].report_link}"
    for path in (media, shared, "/static/participant/icon.svg", "/static/drawings/1.svg"):
        assert check_response(payload_site.owner.get(path)).status_code == 200
    for path in ("/nowhere", "/static/nowhere", "/account/", "/static/%2e%2e/guards.py", "/sign-out", "/%00"):
        assert check_response(payload_site.owner.get(path)).status_code in (307, 404, 405)
    for path in (path for method, path in list_private_routes(payload_site, routes) if method == "GET"):
        check_response(payload_site.owner.get(path))
