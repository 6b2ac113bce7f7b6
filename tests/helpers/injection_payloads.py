"""A server with a study of each kind, in which every user-supplied text carries injection payloads."""

import json
import re
from contextlib import contextmanager
from dataclasses import dataclass, field
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import quote, urljoin, urlsplit

import pytest

from adequa.formats.tables.source import Upload
from adequa.studies.jobs import maintenance
from adequa.studies.kinds.registry import KIND_NAMES
from adequa.studies.store import Store
from adequa.studies.study import Study, find_study
from adequa.web.server import run_temporary_server
from helpers.chat import ENGINES, create_team, finish_trial, run_fake_engines
from helpers.paths import REPOSITORY_ROOT
from helpers.requester_client import Requester
from helpers.studies import Rater

MARKUP_PAYLOAD = "\"'></textarea></title></svg><pwn pwn=1>&lt;]]>"
OTHER_PAYLOADS = " {{7*7}} %s \\pwn{$_#} $(pwn) \u202e\x1b[31m\r\nPwn: 1\t\u2028"
PICTURE = Upload("<pwn>.png", (REPOSITORY_ROOT / "examples/protocols/sign.png").read_bytes())


def build_payload(label, prefix="="):
    """Return text with injection payloads. Participants must not see a `label` that starts with "secret"."""
    return f"{prefix}{label}{MARKUP_PAYLOAD}{OTHER_PAYLOADS}."


def build_id_payload(label, prefix="="):
    """Return a payload without line breaks, since the readers reject a multi-line id."""
    return re.sub("[\r\n]", " ", build_payload(label, prefix)) + "\0."


def build_unstorable_payload(label, prefix="="):
    """Return a payload that also has a NUL and a lone surrogate, which no database can store."""
    return build_payload(label, prefix) + "\0\ud83d."


def format_toml(value):
    if isinstance(value, dict):
        return (
            "{"
            + ", ".join(f"{json.dumps(key)} = {format_toml(element)}" for key, element in value.items())
            + "}"
        )
    return f"[{', '.join(map(format_toml, value))}]" if isinstance(value, list) else json.dumps(value)


def build_study_file(settings):
    return Upload("study.toml", "".join(f"{k} = {format_toml(v)}\n" for k, v in settings.items()).encode())


def build_items_file(rows):
    return Upload("items.jsonl", "".join(json.dumps(row) + "\n" for row in rows).encode())


def post_json(client, path, body):
    """Post `body` as JSON and return the response. Unlike httpx's `json=`, this allows lone surrogates."""
    return client.post(path, content=json.dumps(body), headers={"content-type": "application/json"})


SYSTEMS = [build_id_payload("secret-system", start) for start in "=@"]
SEGMENTS = [
    {"segment": build_id_payload(f"segment{n}", "+"), "source": build_payload(f"source{n}", "-") + "\0."}
    for n in range(3)
]
ITEMS = [
    row
    | {"system": system, "translation": build_payload(f"output{n}"), "document": build_id_payload("document")}
    for row in SEGMENTS
    for n, system in enumerate(SYSTEMS)
]
COMMON_SETTINGS = {
    **{name: build_payload(name) + "\0." for name in ("title", "consent", "instructions")},
    "pair": "en-es",
    "screening": False,
    "reward": 1,
    "survey": [{"name": "why", "label": build_payload("label")}],
}
CRITERION = {"name": "Güte 1", "low": 1, "high": 5, "levels": [{"value": 1, "label": build_payload("level")}]}
CRITERION |= {name: build_payload(name) for name in ("title", "question", "definition")}
CATEGORY = build_payload("category")
SETTINGS_BY_KIND = {
    "rating": {"criteria": [CRITERION], "comments": True, "ratings_per_item": 9}
    | {"severities": ["minor"], "categories": [CATEGORY]},
    "questionnaire": {"indicators": [{"name": "Stil 1", "question": build_payload("question")}]},
    "translation": {"translations_per_sentence": 3},
    "chat": {"engines": list(ENGINES), "conditions": ["multiple"], "practice": 0, "trials": 1},
}
ROWS_BY_KIND = {
    "rating": [row | {"media": PICTURE.name} for row in ITEMS],
    "questionnaire": ITEMS,
    "translation": [
        row | {"mt": build_payload("mt"), "reference": build_payload("secret-reference")} for row in SEGMENTS
    ],
}


def build_valid_answers(rater, rater_index):
    """Return a valid request body for the rater's current task. `rater_index` varies the values."""

    def build_value(item):
        if "left" in item:
            return {"choice": "left"}
        return {
            "rating": {
                "scores": {CRITERION["name"]: 1 + (rater_index + 3 * ("output1" in str(item))) % 5},
                "spans": [{"start": 0, "end": 20, "severity": "minor", "category": CATEGORY}],
                "comment": build_unstorable_payload("secret-comment"),
            },
            "questionnaire": {"levels": {"Stil 1": 1 + (rater_index + ("output1" in str(item))) % 5}},
            "translation": {"text": build_unstorable_payload(f"written{rater_index}")},
        }[rater.state["study"]["kind"]]

    return {"answers": [{"id": item["id"], "value": build_value(item), "seconds": 5} for item in rater.items]}


@dataclass
class PayloadSite:
    url: str
    home: Path
    store: Store
    owner: Requester
    studies: dict[str, Study] = field(default_factory=dict)
    # By study kind: a participant who has finished, and one who holds an unsubmitted task.
    finished: dict[str, Rater] = field(default_factory=dict)
    active_raters: dict[str, Rater] = field(default_factory=dict)

    def get_study_path(self, kind):
        return f"/studies/{quote(self.studies[kind].name)}"

    def add_study(self, kind):
        name, settings = f"secret 研究 {kind}+1.x", COMMON_SETTINGS | SETTINGS_BY_KIND[kind] | {"kind": kind}
        files = [build_study_file(settings)]
        if kind in ROWS_BY_KIND:
            files = [
                build_study_file(settings | {"items": "items.jsonl"}),
                build_items_file(ROWS_BY_KIND[kind]),
                PICTURE,
            ]
        path = self.owner.submit_form("/new", [("files", upload) for upload in files], name=name, kind="file")
        self.owner.submit_form(f"{path}/invitations", names=build_payload("secret-invitee") + "\0.")
        self.owner.submit_form(f"{path}/share")
        self.studies[kind] = study = find_study(self.store, name)
        for rater in self._complete_chat(study) if kind == "chat" else self._complete_tasks(study):
            rater.post("survey", {"answers": {"why": build_payload("secret-reply") + "\0."}})
            self.finished[kind] = rater
        self.active_raters[kind] = Rater(self.url, study.link).join()

    def _complete_tasks(self, study):
        for rater_index in range(2):
            rater = Rater(self.url, study.link).join()
            while rater.state["step"] == "task":
                rater.state = post_json(
                    rater.client, rater.task_path, build_valid_answers(rater, rater_index)
                ).json()
                assert "error" not in rater.state
            yield rater

    def _complete_chat(self, study):
        clients = create_team(self.url, study)
        for client in clients:
            assert "error" not in client.send_action("say", text=build_unstorable_payload("said"))
        for client in clients:
            client.wait_for_messages(1)
        finish_trial(clients)
        for client in clients:
            client.wait_for_phase("outside").socket.close()
            client.http.fetch_state()
            yield client.http


@contextmanager
def run_payload_site(home, database_url=None):
    """Yield a running PayloadSite. Background jobs are disabled, so only requests change the database."""
    with pytest.MonkeyPatch.context() as patch, run_fake_engines(home):
        patch.setenv("ADEQUA_HOME", str(home))
        for name in ("ADEQUA_DATABASE_URL", "ADEQUA_PROLIFIC_TOKEN", "PROLIFIC_TOKEN"):
            patch.delenv(name, raising=False)
        patch.setattr(maintenance, "refresh_due_studies", lambda *_: None)
        with Store(database_url) as store, run_temporary_server(store) as url:
            payload_site = PayloadSite(url, home, store, Requester(url, store))
            for kind in KIND_NAMES:
                payload_site.add_study(kind)
            yield payload_site


class ParsedPage(HTMLParser):
    """The elements, text, links and forms (with their initial values) of an HTML page."""

    def __init__(self, html):
        super().__init__()
        self.elements, self.text, self.links, self.forms = [], "", [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        values = dict(attributes)
        self.elements.append((tag, values))
        if tag == "a":
            self.links.append(values.get("href", ""))
        elif tag == "form":
            self.forms.append((values.get("method", "get").upper(), values.get("action", ""), {}))
        elif tag in ("input", "select", "textarea", "button") and "name" in values and self.forms:
            self.forms[-1][2].setdefault(values["name"], values.get("value") or "")

    def handle_data(self, data):
        self.text += data


def crawl_site(payload_site, *start_urls):
    """Return, by URL, the response for every page and download that the owner reaches from `start_urls`."""
    responses, pending_urls = {}, list(start_urls)
    while pending_urls:
        if (url := pending_urls.pop()) not in responses:
            responses[url] = response = payload_site.owner.client.get(url, headers={"accept": "text/html"})
            if is_html_response(response):
                links = (urljoin(url, link).partition("#")[0] for link in ParsedPage(response.text).links)
                pending_urls += [
                    link for link in links if not urlsplit(link).scheme and not re.match("//", link)
                ]
    return responses


def is_html_response(response):
    return response.headers.get("content-type", "").startswith("text/html")
