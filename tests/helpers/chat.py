"""Helpers for chat tests: fake translation engines and a participant's websocket client."""

import json
import secrets
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from websockets.sync.client import connect

from adequa.studies import accounts, management
from adequa.studies.definition import build_definition
from adequa.studies.input_files import InputFiles
from helpers.paths import REPOSITORY_ROOT
from helpers.studies import Rater

EXAMPLE_STUDY_PATH = REPOSITORY_ROOT / "examples/chat/study.toml"
ENGINES = ("secret-upper", "secret-mirror")
TRANSLATE_FUNCTIONS = {"secret-upper": str.upper, "secret-mirror": lambda text: text[::-1]}


class FakeEngineHandler(BaseHTTPRequestHandler):
    """A LibreTranslate endpoint. The server's `translate_functions` maps each engine name to a function."""

    def do_POST(self):
        texts = json.loads(self.rfile.read(int(self.headers["content-length"])))["q"]
        outputs = [*map(self.server.translate_functions[self.path.split("/")[1]], texts)]
        body = json.dumps({"translatedText": outputs}).encode()
        self.send_response(403 if None in outputs else 200)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def run_fake_engines(home):
    with ThreadingHTTPServer(("127.0.0.1", 0), FakeEngineHandler) as server:
        server.translate_functions = dict(TRANSLATE_FUNCTIONS)
        server.handle_error = lambda *_: None
        url = f"http://127.0.0.1:{server.server_port}"
        home.mkdir(exist_ok=True)
        tables = (f'[{name}]\ntype = "libretranslate"\nurl = "{url}/{name}"\n' for name in ENGINES)
        (home / "engines.toml").write_text("".join(tables))
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server.translate_functions
        finally:
            server.shutdown()


def make_chat(store, input_files=None, name="talk", **settings):
    """Create and return a chat study, by default with two trials in the "multiple" condition.

    `fallback_seconds` defaults to 60, so that no engine times out.
    """
    defaults = {
        "kind": "chat",
        "pair": "en-es",
        "engines": ENGINES,
        "conditions": ["multiple"],
        "survey": False,
    }
    settings = defaults | {"practice": 0, "trials": 2, "fallback_seconds": 60} | settings
    definition = build_definition(
        input_files or InputFiles(), {k: v for k, v in settings.items() if v is not None}
    )
    return management.create_study(store, accounts.get_or_create_requester(store, None).id, name, definition)[
        0
    ]


class ChatClient:
    """A chat participant's websocket client. `frames` holds every frame that it has received."""

    def __init__(self, server, link):
        self.http, self.link = Rater(server, link).join(), link
        self.frames, self.answers = [], {}
        self.connect_socket(server)

    def connect_socket(self, server, **options):
        cookie = self.http.client.cookies.get("adequa_participant", "")
        options = {
            "origin": server,
            "additional_headers": {"cookie": f"adequa_participant={cookie}"},
        } | options
        self.socket = connect(
            f"ws{server[4:]}/s/{self.link}/chat", proxy=None, open_timeout=30, **options
        ).__enter__()
        self.state, self.messages = {}, {}
        return self.wait_until(lambda: self.state)

    def wait_until(self, condition):
        deadline = time.monotonic() + 40
        while not condition():
            self.frames.append(self.socket.recv(deadline - time.monotonic()))
            update = json.loads(self.frames[-1])
            self.state = update.get("state", self.state)
            self.messages |= {entry["sequence"]: entry for entry in update.get("messages", [])}
            self.answers |= {entry["id"]: entry for entry in update.get("answered", [])}
        return self

    def send_action(self, kind, id=None, **fields):
        id = id or secrets.token_hex(4)
        self.socket.send(json.dumps({"type": kind, "id": id, **fields}))
        return self.wait_until(lambda: id in self.answers).answers.pop(id)

    def wait_for_phase(self, phase, trial=None):
        return self.wait_until(
            lambda: self.state["phase"] == phase and trial in (None, self.state.get("trial"))
        )

    def wait_for_messages(self, count):
        """Wait for `count` messages from the partner and return all of the partner's messages."""

        def get_partner_messages():
            return [message for _, message in sorted(self.messages.items()) if not message["mine"]]

        self.wait_until(lambda: len(get_partner_messages()) >= count)
        return get_partner_messages()

    def wait_for_outcome(self):
        self.wait_for_phase("outside")
        state = self.http.fetch_state()
        assert state["step"] == "done"
        assert state["code"]
        return state["reason"], state["progress"]["answered"]


def create_team(server, study, languages=("en", "es"), second_server=None):
    clients = [ChatClient(url, study.link) for url in (server, second_server or server)]
    for client, language in zip(clients, languages, strict=True):
        client.send_action("join", language=language)
    return [client.wait_for_phase("trial") for client in clients]


def finish_trial(clients, *, right=True, should_continue=True):
    asker, answerer = sorted(clients, key=lambda client: not client.state["asks"])
    trial, target = asker.state["trial"], asker.state["pictures"].index(answerer.state["target"])
    asker.send_action("pick", trial=trial, picture=(target + (not right)) % 9)
    for client in clients:
        client.wait_for_phase("feedback")
    for client in clients * should_continue:
        client.send_action("continue", trial=trial)
    for client in clients * should_continue:
        client.wait_until(lambda p=client: p.state.get("trial") != trial)
