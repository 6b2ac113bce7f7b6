"""An HTTP client that acts as a signed-in requester."""

import html
import io
import re
import zipfile

import httpx
import sqlalchemy as sa
from fastapi.routing import iter_route_contexts

from adequa.studies import accounts
from adequa.studies.store.schema import credentials, metadata, sign_in_attempts
from adequa.web.app import create_app

# These field values are valid for most forms.
FORM_FIELDS = {
    "rater": "p2",
    "status": "stopped",
    "count": "1",
    "teams": "1",
    "max_total": "99",
    "earned": "1",
}


def fill_path(path, **known):
    known = {"ending": "csv", "suffix": "csv", "wanted": "paused"} | known
    return re.sub(r"\{(\w+)[^}]*\}", lambda matched: known.get(matched[1], "1"), path)


def dump_tables(store):
    """Return the rows of every table, except those that signing in changes."""
    tables = (table for table in metadata.sorted_tables if table not in (credentials, sign_in_attempts))
    with store.read() as connection:
        return {table.name: connection.execute(sa.select(table)).all() for table in tables}


def list_routes(store):
    """Return the method and path of every route. A websocket counts as a GET."""
    return [
        (method, route.path)
        for route in iter_route_contexts(create_app(store, "http://127.0.0.1").routes)
        for method in (getattr(route, "methods", None) or {"GET"}) - {"HEAD"}
    ]


def create_anonymous_client(server):
    return httpx.Client(base_url=server, timeout=60, trust_env=False, verify=False)


def create_sign_in_token(store, name=None):
    return accounts.create_sign_in_token(store, accounts.get_or_create_requester(store, name))


def extract_text(page):
    """Return the text of the HTML `page`, without tags and with whitespace collapsed."""
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).split())


def read_response_text(response):
    """Return the body of `response` as text. For a workbook, that is the XML of all its parts."""
    if not response.content.startswith(b"PK"):
        return response.text
    with zipfile.ZipFile(io.BytesIO(response.content)) as workbook:
        return "".join(workbook.read(name).decode(errors="replace") for name in workbook.namelist())


class Requester:
    def __init__(self, server, store, name=None):
        self.client = create_anonymous_client(server)
        assert (
            self.client.post("/sign-in", data={"token": create_sign_in_token(store, name)}).status_code == 303
        )
        self.csrf = re.search(r'name="csrf" value="(\w+)"', self.client.get("/account").text)[1]

    def get(self, path, **query):
        return self.client.get(path, params=query or None, headers={"accept": "text/html"})

    def get_text(self, path, **query):
        return extract_text(self.get(path, **query).raise_for_status().text)

    def post(self, path, uploads=(), **fields):
        """Post a form with the CSRF token and return the response. `uploads` holds (field, Upload) pairs."""
        files = [(field, (upload.name, upload.content)) for field, upload in uploads]
        headers = {"accept": "application/json"}
        return self.client.post(path, data={"csrf": self.csrf, **fields}, files=files, headers=headers)

    def submit_form(self, path, uploads=(), **fields):
        response = self.post(path, uploads, **fields)
        assert response.status_code == 200, response.text
        return response.json()["location"]

    def post_and_get_error(self, path, uploads=(), **fields):
        response = self.post(path, uploads, **fields)
        assert response.is_client_error, response.text
        return response.json()["error"]
