"""Walks every API route with missing, revoked, read-only and other requesters' tokens."""

import re

import httpx
import pytest
import sqlalchemy as sa
from fastapi.routing import iter_route_contexts
from helpers.fake_judge import run_fake_judge
from helpers.studies import Rater, build_sample_inputs, make_study
from starlette.datastructures import State

from adequa.errors import ForbiddenError
from adequa.studies import accounts, api_tokens
from adequa.studies.projects import membership, transfer
from adequa.studies.projects.project import create_project
from adequa.studies.roles import Role
from adequa.studies.store.schema import events, studies
from adequa.web.access import get_route_access
from adequa.web.api import create_api

ROUTES = [
    (method, route.path, get_route_access(route))
    for route in iter_route_contexts(create_api(State(), {}).routes)
    for method in route.methods
    if route.path != "/openapi.json"
]
SECRET_NAME = "Secret Annotator"


@pytest.fixture
def project(store, server, client):
    """Return a project with one study, whose invited rater has a name and a comment."""
    project = create_project(store, accounts.get_or_create_requester(store, None), "team")
    study = make_study(store, build_sample_inputs(), comments=True)
    transfer.move_study(store, study, project)
    rater = Rater(*client.get_study("study").invite([SECRET_NAME])[0].link.split("/s/")).join()
    body = rater.build_answers()
    body["answers"][0]["value"]["comment"] = SECRET_NAME
    rater.post(rater.task_path, body)
    return project


def create_member_token(store, project, role, **options):
    requester = accounts.add_requester(store, "colleague")
    if role:
        membership.add_member(store, project, requester, role)
    return api_tokens.create_token(store, requester, "ci", **options)


def walk_routes(store, server, token, routes=ROUTES):
    """Request each route with an empty body, assert that no study changed, and return the responses."""

    def load_state():
        with store.read() as connection:
            return connection.execute(sa.select(events)).all(), connection.scalars(
                sa.select(studies.c.id)
            ).all()

    state, headers = load_state(), {"authorization": f"Bearer {token}"} if token else {}
    values = {"name": "study", "reference": "team", "scorer": "agreement", "system": "A"}
    with httpx.Client(base_url=f"{server}/api/v1", headers=headers, timeout=60, trust_env=False) as http:
        responses = {
            (method, path, access): http.request(
                method, re.sub(r"\{(\w+)[^}]*\}", lambda match: values.get(match[1], "p1"), path), json={}
            )
            for method, path, access in routes
        }
    assert load_state() == state
    return responses


@pytest.mark.parametrize("kind", ["missing", "unknown", "revoked"])
def test_every_route_rejects_an_invalid_token(store, server, project, token, kind):
    api_tokens.revoke_token(store, accounts.get_or_create_requester(store, None), "test")
    responses = walk_routes(store, server, {"missing": "", "unknown": "adequa_0", "revoked": token}[kind])
    assert len(responses) > 20
    assert {(each.status_code, each.json()["reason"]) for each in responses.values()} == {
        (401, "unauthorized")
    }


def test_other_requesters_token_finds_nothing(store, server, project):
    for (method, path, access), response in walk_routes(
        store, server, create_member_token(store, project, None)
    ).items():
        if isinstance(access, Role):
            assert response.status_code == 404, (method, path)
        elif method == "GET":
            assert response.json()["total"] == 0, path


@pytest.mark.parametrize(
    ("role", "read_only"), [(Role.VIEWER, False), (Role.EDITOR, False), (Role.OWNER, True)]
)
def test_token_cannot_exceed_its_role(store, server, project, role, read_only):
    token = create_member_token(store, project, role, read_only=read_only)
    role = Role.VIEWER if read_only else role
    forbidden = [
        route
        for route in ROUTES
        if (isinstance(route[2], Role) and route[2] > role) or (read_only and route[0] != "GET")
    ]
    assert {response.status_code for response in walk_routes(store, server, token, forbidden).values()} == {
        403
    }
    readable = [route for route in ROUTES if route[0] == "GET" and route not in forbidden]
    for route, response in walk_routes(store, server, token, readable).items():
        assert response.status_code == (400 if route[1].endswith("/gate") else 200), route
        assert SECRET_NAME not in response.text, route


def test_every_change_needs_more_than_a_viewer():
    assert [route for route in ROUTES if route[0] != "GET" and route[2] is Role.VIEWER] == []


def test_owner_export_has_the_personal_data_that_others_lack(project, client):
    assert SECRET_NAME in client.request("GET", "/studies/study/export").text


def test_editor_cannot_spend_money(store, server, project, client, home):
    editor = type(client)(server, token=create_member_token(store, project, Role.EDITOR))
    with pytest.raises(ForbiddenError, match="set `reward`"):
        editor.create_study("paid", source=["a"], systems={"A": ["b"]}, project="team", reward=1)
    with run_fake_judge(home) as judge, pytest.raises(ForbiddenError):
        editor.get_study("study").score("judge", max_calls=100)
    assert judge.requests == []


def test_history_names_the_holder_of_the_token(store, project, client):
    client.get_study("study").set_status("paused")
    with store.read() as connection:
        assert (
            connection.execute(sa.select(events.c.actor).where(events.c.what == "Paused")).scalar_one()
            == "admin"
        )
