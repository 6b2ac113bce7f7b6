"""Input past a documented limit is rejected clearly, in bounded memory and time, and the server stays up."""

import io
import json
import pkgutil
import re
import socket
import zipfile
from collections import Counter
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
import sqlalchemy as sa
from helpers.chat import create_team, make_chat, run_fake_engines
from helpers.requester_client import Requester, create_anonymous_client
from helpers.studies import Rater, build_text_upload, make_study, run_server_process, run_subprocess
from hypothesis import given
from hypothesis import strategies as st
from websockets.exceptions import InvalidStatus

from adequa import limits
from adequa.formats.tables.source import Upload
from adequa.studies.participants.submissions import MAX_CORRECTIONS
from adequa.studies.store.schema import answers, participants
from adequa.web import middleware, rate_limit
from adequa.web.server import run_temporary_server

resource = pytest.importorskip("resource")

# Maps each row of the manual to the constants for its numbers, in order.
DOCUMENTED_LIMITS = {
    "A file, or the text in a Parquet file": "limits:MAX_FILE_BYTES",
    "A study file": "limits:MAX_SETTINGS_BYTES",
    "A workbook, unpacked": "limits:MAX_WORKBOOK_BYTES",
    "Unpacking a workbook or a Parquet file": "limits:MAX_UNPACKING_SECONDS MAX_UNPACKING_BYTES",
    "Cells": "limits:MAX_CELLS MAX_SHEET_CELLS",
    "Columns": "limits:MAX_COLUMNS",
    "Nesting in JSON or TOML, also in a request": "limits:MAX_NESTING",
    "A text": "limits:MAX_TEXT_CHARS",
    "An id, or an invitation's name": "limits:MAX_ID_CHARS",
    "An image, audio or video file": "studies.media:MAX_MEDIA_BYTES",
    "Criteria in a file": "limits:MAX_CRITERIA",
    "Entries in a glossary": "limits:MAX_GLOSSARY_TERMS MAX_ID_CHARS",
    "Systems compared": "stats.systems:MAX_SYSTEMS",
    "Groups compared with `--by`": "stats.groups:MAX_GROUPS",
    "Comparisons in rankings": "stats.rankings:MAX_COMPARISONS",
    "A cohort: the translations of one segment": "text.consensus.candidates:MAX_COHORT_SIZE MAX_CHARS",
    "Pairs of translations compared in a corpus": "text.consensus.candidates:MAX_PAIRS",
    "A questionnaire": "formats.questionnaire:MAX_SYSTEMS MAX_INDICATORS "
    "studies.kinds.questionnaire.kind:MAX_TEXT_CHARS",
    "A document in one task": "studies.kinds.rating.spec:MAX_DOCUMENT_SEGMENTS",
    "An answer": "studies.kinds.rating.spans:MAX_SPANS studies.participants.comments:MAX_COMMENT_CHARS "
    "studies.participants.submissions:MAX_CORRECTIONS",
    "A chat message": "studies.kinds.chat.messaging:MAX_MESSAGE_CHARS MAX_CHOICES_PER_MESSAGE",
    "Chat messages per participant in a trial": "studies.kinds.chat.messaging:MAX_MESSAGES_PER_TRIAL",
    "A chat's pictures": "studies.kinds.chat.pictures:MAX_FILES MAX_UNPACKED_BYTES",
    "Invitations made at a time": "limits:MAX_INVITATIONS",
    "An annotator's quota": "formats.annotators:MAX_QUOTA",
    "An invitation to a project": "studies.projects.invitations:MAX_LIFETIME_DAYS MAX_NOTE_CHARS",
    "An API token's lifetime, if it has one": "studies.api_tokens:MAX_LIFETIME_DAYS",
    "A page of a list in the [JSON API](automation.md)": "web.api.requests:MAX_PAGE_SIZE",
    "An [LLM judge](scorers.md)": "services.scorers.judge:MAX_CONCURRENCY services.scorers.prompt:MAX_ERRORS",
    "A reward or budget": "studies.spec:MAX_MONEY",
    "Places on Prolific added at a time": "studies.recruiting.publishing:MAX_SLOTS MAX_MINUTES",
    "A marketplace id": "studies.recruiting.marketplace_entry:MAX_ID_CHARS",
    "Completion codes checked at a time": "studies.recruiting.payment_sheet:MAX_CODE_ROWS",
    "A signed-in requester's form": "limits:MAX_UPLOAD_BYTES MAX_FORM_PARTS MAX_FIELD_BYTES",
    "A request with an API token": "limits:MAX_UPLOAD_BYTES",
    "Any other request": "limits:MAX_REQUEST_BYTES",
    "A request's headers": "limits:MAX_HEADER_BYTES",
    "A websocket": "web.server:MAX_FRAME_BYTES web.participant.chat:MAX_SOCKETS_PER_PARTICIPANT",
    "Requests from one address": "limits:REQUEST_RATE",
    "Scripts and styles for one address": "limits:STATIC_FILE_RATE",
    "Joining one study from one address": "limits:JOIN_RATE",
    "Rejected join attempts from one address": "limits:REJECTED_JOIN_RATE",
    "Sign-in attempts from one address": "limits:PASSWORD_ATTEMPT_RATE",
    "Passwords waiting to be checked": "web.requester.sign_in:MAX_QUEUED_PASSWORD_HASHES",
    "Failed sign-ins for one user name, on all servers": "studies.accounts:MAX_ATTEMPTS "
    "MAX_ATTEMPTS_PER_NAME ATTEMPT_MINUTES",
    "One participant's chat connections": "limits:CHAT_CONNECTION_RATE",
    "One participant's chat actions": "limits:CHAT_ACTION_RATE",
    "One participant's chat text": "limits:CHAT_CHAR_RATE",
    "Chat text from one address": "limits:CHAT_CHAR_RATE_PER_ADDRESS",
}
UNITS = {"": 1, "KB": 2**10, "MB": 2**20, "GB": 2**30}
JSON_HEADERS = {"content-type": "application/json"}
SHARED_ADDRESS = "203.0.113.7"


def test_documented_limits_match_constants():
    page = (Path(__file__).parents[2] / "docs/limits.md").read_text()
    documented = {
        label: [
            int(n.replace(",", "")) * UNITS[unit]
            for n, unit in re.findall(r"\b(\d+(?:,\d+)*) ?([KMG]B)?", cell)
        ]
        for label, cell in re.findall(r"^\| (?!What)(.+?) \| (.+?) \|", page, re.MULTILINE)
    }
    actual, constant_names, module = {label: [] for label in DOCUMENTED_LIMITS}, set(), ""
    for label, constants in DOCUMENTED_LIMITS.items():
        for prefix, name in re.findall(r"(?:([\w.]+):)?(\w+)", constants):
            module = prefix or module
            value = pkgutil.resolve_name(f"adequa.{module}:{name}")
            actual[label] += value if isinstance(value, tuple) else [value]
            constant_names.add(name)
    assert documented == actual
    assert {name for name in vars(limits) if name.isupper()} <= constant_names


def limit_resources(pid=0):
    resource.prlimit(pid, resource.RLIMIT_DATA, (2**30, 2**30))
    resource.prlimit(pid, resource.RLIMIT_CPU, (60, 60))


@pytest.fixture
def limited_server(store, home):
    """Yield a resource-limited server process, with a study that must still work after the test."""
    study = make_study(store)
    with run_fake_engines(home), run_server_process() as process:
        limit_resources(process.pid)
        process.link = study.link
        create_anonymous_client(process.url).get("/health").raise_for_status()
        yield process
        assert Rater(process.url, study.link).join().rate_task()["progress"]["answered"] == 10


def build_zip(method, megabytes):
    compressed = io.BytesIO()
    with (
        zipfile.ZipFile(compressed, "w", method, compresslevel=1) as archive,
        archive.open("a/1.png", "w") as file,
    ):
        for _ in range(megabytes):
            file.write(bytes(2**20))
    return compressed.getvalue()


@pytest.fixture(scope="module")
def zip_bomb():
    return build_zip(zipfile.ZIP_DEFLATED, 513)


def test_server_rejects_oversized_input(limited_server, store, zip_bomb):
    owner, client = Requester(limited_server.url, store), create_anonymous_client(limited_server.url)
    new = partial(owner.post_and_get_error, "/new", name="x", source_language="es", target_language="en")
    nested_json = b"[" * 500_000 + b"]" * 500_000
    tables = {
        "512 MB": Upload("a.xlsx", zip_bomb),
        "32 levels": Upload("a.jsonl", b'{"source": "a", "translation": "b", "c": %s}' % nested_json),
        "20,000": build_text_upload("source,translation", "a," + "b" * 20_001, name="a.csv"),
        "500": build_text_upload("segment,source,translation", "s" * 501 + ",a,b", name="a.csv"),
        "2,000": build_text_upload(
            "source,translation" + "".join(f",c{n}" for n in range(2000)), "a," * 2001 + "a", name="a.csv"
        ),
    }
    for limit, table in tables.items():
        assert limit in new([("items", table)], kind="rating")
    for limit, content in (("32 levels", b"a = " + nested_json), ("10 MB", b"#" * (10 * 2**20 + 1))):
        assert limit in new([("files", Upload("study.toml", content))], kind="file")
    assert "32 levels" in new(kind="rating", further="a" + ".a" * 100_000 + " = 1")
    chat = build_text_upload(
        'kind = "chat"', 'engines = ["secret-upper"]', 'pictures = "p.zip"', name="study.toml"
    )
    for limit, content in (("500 MB", zip_bomb), ("unusual compression", build_zip(zipfile.ZIP_BZIP2, 1))):
        assert limit in new([("files", chat), ("files", Upload("p.zip", content))], kind="file")
    assert "10000" in new([("media", build_text_upload("x"))] * 10_001, kind="rating")
    assert "10240KB" in new(
        [("items", build_text_upload("x"))], kind="rating", consent="x" * (10 * 2**20 + 1)
    )
    assert "5,000" in owner.post_and_get_error("/studies/study/invitations", count="9" * 5000)

    def stream_body(megabytes, start=b""):
        yield start
        yield from (b" " * 2**20 for _ in range(megabytes))

    start = b'--b\r\ncontent-disposition: form-data; name="items"; filename="a.csv"\r\n\r\n'
    form = {"content-type": "multipart/form-data; boundary=b"}
    survey = partial(client.post, f"/s/{limited_server.link}/survey", headers=JSON_HEADERS)
    responses = [
        ("200 MB", owner.client.post("/new", content=stream_body(201, start), headers=form)),
        ("2 MB", client.post("/sign-in", content=stream_body(3, start), headers=form)),
        ("2 MB", survey(content=stream_body(3))),
        ("32 levels", survey(content=nested_json)),
        ("20000", survey(content=json.dumps({"answers": {"comments": "x" * 20_001}}))),
    ]
    for limit, response in responses:
        assert (response.is_client_error, limit in response.json()["error"]) == (True, True), response.text
    with open_socket(limited_server.url) as line:
        with suppress(ConnectionError):
            line.sendall(b"GET / HTTP/1.1\r\nx: " + b"x" * 2**21)
        assert b"limit of 1 MB" in line.recv(1000)


def test_commands_reject_oversized_files(tmp_path, zip_bomb):
    with (tmp_path / "huge.csv").open("wb") as sparse:
        sparse.truncate(limits.MAX_FILE_BYTES + 1)
    (tmp_path / "bomb.xlsx").write_bytes(zip_bomb)
    (tmp_path / "deep.toml").write_text("a" + ".a" * 100_000 + " = 1")
    (tmp_path / "long.csv").write_text("segment,translator,text\n1,a,b\n1,b," + "word " * 1001)
    (tmp_path / "crowd.csv").write_text(
        "segment,translator,text\n" + "".join(f"1,t{n},w{n}\n" for n in range(201))
    )
    for line, limit in (
        ("analyze huge.csv", "2,048 MB"),
        ("analyze bomb.xlsx", "512 MB"),
        ("new x --from deep.toml", "32 levels"),
        ("audit long.csv", "5,000 characters"),
        ("consensus crowd.csv", "200 translations"),
    ):
        assert limit in run_subprocess(
            *line.split(), expect_success=False, cwd=tmp_path, preexec_fn=limit_resources, timeout=120
        )


def open_socket(url):
    return socket.create_connection((urlsplit(url).hostname, urlsplit(url).port), timeout=60)


def send_pipelined_requests(url, count, start, address=SHARED_ADDRESS, body=""):
    """Send `count` identical requests as a local proxy would, without waiting, and return their statuses."""
    request = (
        f"{start} HTTP/1.1\r\nhost: h\r\nx-forwarded-for: {address}\r\ncontent-type: application/json\r\n"
    )
    request, status_codes = f"{request}content-length: {len(body)}\r\n\r\n{body}".encode(), []
    with open_socket(url) as line:
        while len(status_codes) < count:
            batch, responses = min(100, count - len(status_codes)), b""
            line.sendall(request * batch)
            while responses.count(b"HTTP/1.1 ") < batch or not responses.endswith(b"}"):
                responses += line.recv(2**20) or pytest.fail("The server hung up.")
            status_codes += map(int, re.findall(rb"HTTP/1.1 (\d+)", responses))
    return status_codes


def test_rate_limit_is_applied_per_address(limited_server, store):
    url, join, agree = limited_server.url, f"POST /s/{limited_server.link}/consent", '{"agree": true}'
    joins = send_pipelined_requests(url, 1_100, join, body=agree)
    assert (set(joins[:1_000]), set(joins[1_000:]) - {200}) == ({200}, {429})
    with store.read() as read_connection:
        assert read_connection.scalar(sa.select(sa.func.count()).select_from(participants)) == joins.count(
            200
        )
    assert send_pipelined_requests(url, 1, join + "%0A", body=agree) == [404]
    assert send_pipelined_requests(url, 1, join, "203.0.113.8", agree) == [200]
    rejected = send_pipelined_requests(url, 120, join, "203.0.113.9", "{}")
    assert (set(rejected[:100]), 429 in rejected) == ({400}, True)

    # One subscriber's addresses count as one, whatever the client puts before the proxy's entry.
    assert set(send_pipelined_requests(url, 10_000, "GET /%00", "2001:db8::1")) == {404}
    assert any(
        429 in send_pipelined_requests(url, 500, "GET /%00", "127.0.0.1, 2001:db8::2") for _ in range(100)
    )
    assert send_pipelined_requests(url, 1, "GET /%00", "2001:db8:1::1") == [404]


def test_remote_client_over_rate_limit_receives_retry_delay(store, monkeypatch):
    monkeypatch.setattr(limits, "REQUEST_RATE", limits.RateLimit(2, 1))
    monkeypatch.setenv("ADEQUA_TRUSTED_PROXY", "10.0.0.0/8")
    with run_temporary_server(store) as url:
        client, remote_headers = (
            create_anonymous_client(url),
            {"x-forwarded-for": f"{SHARED_ADDRESS}, 10.0.0.1"},
        )
        *allowed, rejected = [client.get("/sign-in", headers=remote_headers) for _ in range(3)]
        assert [response.status_code for response in (*allowed, rejected)] == [200, 200, 429]
        seconds = int(rejected.headers["retry-after"])
        assert 0 < seconds <= 60
        assert (
            rejected.json()["error"] == f"Too many requests came from your network. Try again in {seconds} s."
        )
        page = client.get("/", headers=remote_headers | {"accept": "text/html"})
        assert (page.status_code, "Too many" in page.text, "content-security-policy" in page.headers) == (
            429,
            True,
            True,
        )
        assert client.get("/static/theme.css", headers=remote_headers).status_code == 200
        assert Counter(client.get("/sign-in").status_code for _ in range(5)) == {200: 5}


def test_token_bucket_refills_at_its_rate_up_to_its_capacity(monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: now)
    monkeypatch.setattr(rate_limit, "time", clock)
    bucket, allowed = rate_limit.RateLimiter(limits.RateLimit(5, 60), "tries"), []
    for now in (100, 102, 102.2, 1000):  # noqa: B007 (the clock reads it)
        allowed.append(sum(not bucket.try_acquire(1) for _ in range(20)))
    assert allowed == [5, 2, 0, 5]
    now += bucket.try_acquire(1) + 1e-6
    assert (bucket.try_acquire(1), bucket.try_acquire(2)) == (0, 0)


@given(st.integers(28, 36), st.text('[]{}"\\ a'), st.booleans())
def test_json_nesting_depth_ignores_string_contents(depth, text, in_objects):
    value = text
    for _ in range(depth):
        value = {text: value} if in_objects else [text, value, text]
    assert middleware._exceeds_max_nesting(json.dumps(value).encode()) == (depth > limits.MAX_NESTING)


def test_number_of_corrections_is_limited(server, store):
    rater = Rater(server, make_study(store, task_size=1).link).join()
    path, versions = rater.task_path, [rater.build_answers(1 + n % 2) for n in range(MAX_CORRECTIONS + 2)]
    *accepted, last = [rater.client.post(path, json=version) for version in versions]
    assert ({response.status_code for response in accepted}, last.status_code) == ({200}, 409)
    assert rater.client.post(path, json=versions[-2]).status_code == 200
    with store.read() as read_connection:
        assert read_connection.scalar(sa.select(sa.func.max(answers.c.version))) == MAX_CORRECTIONS + 1


@pytest.mark.parametrize("rate", ["CHAT_CHAR_RATE", "CHAT_CHAR_RATE_PER_ADDRESS"])
def test_chat_messages_are_rate_limited_across_reconnections(store, home, monkeypatch, rate):
    monkeypatch.setattr(limits, rate, limits.RateLimit(500, 1))
    monkeypatch.setattr(limits, "CHAT_CONNECTION_RATE", limits.RateLimit(2, 1))
    with run_fake_engines(home), run_temporary_server(store) as url:
        writer, reader = create_team(url, make_chat(store))
        writer.send_action("say", text="a" * 400)
        writer.socket.close()
        writer.connect_socket(url).socket.send(json.dumps({"type": "say", "id": "held", "text": "b" * 400}))
        reader.send_action("say", text="c")
        with pytest.raises(TimeoutError):
            next(frame for frame in iter(partial(writer.socket.recv, 0.3), None) if '"held"' in frame)
        assert len(reader.wait_for_messages(1)) == 1
        writer.socket.close()
        with pytest.raises(InvalidStatus, match="403"):
            writer.connect_socket(url)
