"""Walks every route as each role and as a non-member, for every kind of study."""

import re
from dataclasses import dataclass
from urllib.parse import quote

import pytest
import sqlalchemy as sa
from fastapi import APIRouter
from fastapi.routing import iter_route_contexts
from helpers.injection_payloads import ParsedPage, build_payload, run_payload_site
from helpers.requester_client import FORM_FIELDS, Requester, dump_tables, fill_path, read_response_text

from adequa.studies import accounts
from adequa.studies.kinds.registry import KIND_NAMES
from adequa.studies.projects import invitations, membership, transfer
from adequa.studies.projects.project import create_project
from adequa.studies.roles import Role
from adequa.studies.store.schema import participants
from adequa.studies.study import list_studies
from adequa.web import app
from adequa.web.access import get_route_access
from adequa.web.dependencies import CurrentRequester

# These expose personal data, spend money or manage access.
OWNER_PATHS = re.compile(
    r".*/(recruiting|invitations|chat|erase|delete|share|rename|members/)([/.].*|role|remove)?|/studies/\{name\}/move"
)
# A viewer's POST to these changes no study.
VIEWER_POST_PATHS = re.compile(r".*/preview/.*|.*/leave")
ROLE_REJECTION = re.compile(r"Only [\w ]+ can do this\.")


@dataclass(frozen=True)
class Route:
    method: str
    template: str
    role: Role


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Yield a PayloadSite whose studies are in one project, with a client for each role in `clients`."""
    with run_payload_site(tmp_path_factory.mktemp("home")) as site:
        store = site.store
        site.project = create_project(store, accounts.get_or_create_requester(store, None), "campaign")
        for kind, study in site.studies.items():
            site.studies[kind] = transfer.move_study(store, study, site.project)
        site.owner.submit_form(f"{site.get_study_path('chat')}/chat/sample")
        site.owner.submit_form(f"{site.get_study_path('chat')}/chat/invite", teams="1")
        invitations.create_invitation(store, site.project, Role.VIEWER, build_payload("secret-invitee")[:99])
        for role in Role:
            membership.add_member(store, site.project, accounts.add_requester(store, role.label), role)
        # The non-member owns another project, which must grant nothing here.
        create_project(store, accounts.add_requester(store, "outsider"), "other")
        site.clients = {
            role: Requester(site.url, store, role.label if role else "outsider") for role in (None, *Role)
        }
        yield site


@pytest.fixture(scope="module")
def routes(site):
    contexts = iter_route_contexts(app.create_app(site.store, site.url).routes)
    return [
        Route(method, route.path, role)
        for route in contexts
        if isinstance(role := get_route_access(route), Role)
        for method in route.methods
    ]


@pytest.fixture(scope="module")
def personal_data(site):
    """Return a pattern of the participants' names, replies, comments, messages, links and codes."""
    with site.store.read() as connection:
        rows = connection.execute(sa.select(participants.c.token, participants.c.code)).all()
    links = [link for study in site.studies.values() for link in (study.link, study.report_link)]
    texts = [f"secret-{label}" for label in ("invitee", "reply", "comment")]
    return re.compile("|".join([*texts, "=said", *links, *(each for row in rows for each in row if each)]))


def list_addresses(site, route, kind):
    """Return the addresses of `route` for the study of `kind`, with every file type and table."""
    names = {"name": quote(site.studies[kind].reference), "reference": site.project.reference}
    addresses = {fill_path(route.template, ending=suffix, **names) for suffix in ("csv", "xlsx", "jsonl")}
    if route.template.endswith("table.csv"):
        return [f"{min(addresses)}?table={table}" for table in ("translations", "answers", "participants")]
    return sorted(addresses)


def send_request(site, role, route, address):
    requester = site.clients[role]
    return requester.client.request(route.method, address, data=FORM_FIELDS | {"csrf": requester.csrf})


def read_all_pages(site, routes, role, kind):
    return {
        address: read_response_text(send_request(site, role, route, address))
        for route in routes
        if route.method == "GET"
        for address in list_addresses(site, route, kind)
    }


def add_public_route(router):
    router.get("/statistics")(lambda: "")


def add_study_route_without_role(router):
    @router.get("/studies/{name}/statistics")
    def show_statistics(name: str, requester: CurrentRequester):
        return name


@pytest.mark.parametrize("add_route", [add_public_route, add_study_route_without_role])
def test_application_rejects_route_without_declared_role(site, monkeypatch, add_route):
    add_route(router := APIRouter())
    monkeypatch.setattr(app, "_ROUTERS", (*app._ROUTERS, router))
    with pytest.raises(RuntimeError, match="statistics declares no role"):
        app.create_app(site.store, site.url)


def test_sensitive_routes_require_owner(routes):
    sensitive_routes = [route for route in routes if OWNER_PATHS.fullmatch(route.template)]
    assert len(sensitive_routes) > 25
    assert [route for route in sensitive_routes if route.role is not Role.OWNER] == []


def test_mutating_routes_require_editor(routes):
    viewer_posts = [route.template for route in routes if route.method != "GET" and route.role is Role.VIEWER]
    assert [path for path in viewer_posts if not VIEWER_POST_PATHS.fullmatch(path)] == []


@pytest.mark.parametrize("kind", KIND_NAMES)
@pytest.mark.parametrize("role", [None, Role.VIEWER, Role.EDITOR], ids=["non-member", "viewer", "editor"])
def test_routes_reject_insufficient_role(site, routes, role, kind):
    before = dump_tables(site.store)
    for route in (route for route in routes if role is None or role < route.role):
        for address in list_addresses(site, route, kind):
            response = send_request(site, role, route, address)
            assert response.status_code == (403 if role else 404), (route, response.text)
            assert re.match(
                ROLE_REJECTION if role else "There is no (study|project) named", response.json()["error"]
            )
    assert dump_tables(site.store) == before


@pytest.mark.parametrize("kind", KIND_NAMES)
@pytest.mark.parametrize("role", Role, ids=lambda role: role.label)
def test_routes_accept_sufficient_role(site, routes, role, kind):
    for route in (route for route in routes if role >= route.role):
        # Without a CSRF token, a POST is rejected after the role check, and changes nothing.
        response = site.clients[role].client.request(route.method, list_addresses(site, route, kind)[0])
        assert response.status_code < 500, route
        assert not ROLE_REJECTION.search(response.text), route
        assert not re.search("There is no (study|project) named", response.text), route


@pytest.mark.parametrize("kind", KIND_NAMES)
@pytest.mark.parametrize("role", [Role.VIEWER, Role.EDITOR], ids=lambda role: role.label)
def test_only_owner_receives_personal_data(site, routes, personal_data, role, kind):
    # The owner reads first, so that a result cached for them would be served to the lower role.
    owner_text = "".join(read_all_pages(site, routes, Role.OWNER, kind).values())
    expected = {
        "secret-invitee",
        "secret-reply",
        *{"rating": ["secret-comment"], "chat": ["=said"]}.get(kind, []),
    }
    assert expected <= set(personal_data.findall(owner_text))
    pages = read_all_pages(site, routes, role, kind)
    assert {address: found for address, text in pages.items() if (found := personal_data.findall(text))} == {}


@pytest.mark.parametrize("role", [Role.VIEWER, Role.EDITOR], ids=lambda role: role.label)
def test_sampled_chat_messages_are_hidden_below_owner(site, role):
    samples = [study for study in list_studies(site.store) if study.is_restricted]
    assert samples
    for sample in samples:
        assert site.clients[Role.OWNER].get(f"/studies/{sample.reference}").status_code == 200
        assert site.clients[role].get(f"/studies/{sample.reference}").status_code == 404
        assert sample.name not in site.clients[role].get_text(f"/projects/{site.project.reference}")


@pytest.mark.parametrize("kind", KIND_NAMES)
@pytest.mark.parametrize("role", [Role.VIEWER, Role.EDITOR], ids=lambda role: role.label)
def test_pages_offer_only_permitted_links_and_forms(site, routes, role, kind):
    forbidden = {
        (route.method, address)
        for route in routes
        if role < route.role
        for address in list_addresses(site, route, kind)
    }
    for address, text in read_all_pages(site, routes, role, kind).items():
        page = ParsedPage(text if text.startswith("<!doctype") else "")
        offered = {("GET", link.partition("?")[0]) for link in page.links} | {form[:2] for form in page.forms}
        assert offered & forbidden == set(), address


def test_project_page_shows_result_of_every_study(site):
    page = site.clients[Role.VIEWER].get(f"/projects/{site.project.reference}").text
    assert len(re.findall(r'<p class="result">\S', page)) == len(KIND_NAMES)
    assert "pwn" not in {tag for tag, _ in ParsedPage(page).elements}
