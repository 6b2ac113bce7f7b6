"""Tests that user-supplied text is escaped in all output and that invalid input causes no HTTP 500."""

import csv
import io
import json
import random
import re
import shutil
import subprocess
import zipfile
from xml.etree import ElementTree

import pytest
from helpers.chat import create_team, make_chat
from helpers.injection_payloads import (
    COMMON_SETTINGS,
    MARKUP_PAYLOAD,
    OTHER_PAYLOADS,
    SETTINGS_BY_KIND,
    ParsedPage,
    build_payload,
    build_study_file,
    build_unstorable_payload,
    crawl_site,
    is_html_response,
    run_payload_site,
)
from helpers.request_mutations import generate_malformed_requests
from helpers.requester_client import create_anonymous_client
from helpers.studies import require_dependency, run_subprocess
from websockets.exceptions import ConnectionClosed

from adequa.reports.page import strip_unterminated_bidi_controls
from adequa.services.engines import translate_texts
from adequa.studies.kinds.registry import KIND_NAMES
from adequa.studies.machine_translation import load_configured_engines

FORMULA_PATTERN = re.compile(r"[=+@-].*pwn", re.DOTALL)


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def payload_site(request, tmp_path_factory):
    url = request.getfixturevalue("cluster").create_database() if request.param == "postgresql" else None
    with run_payload_site(tmp_path_factory.mktemp("home"), url) as created:
        yield created


@pytest.fixture(autouse=True)
def use_site_home(home, request, monkeypatch):
    """Point commands and engines at the shared site's data directory instead of the per-test one."""
    if "payload_site" in request.fixturenames:
        monkeypatch.setenv("ADEQUA_HOME", str(request.getfixturevalue("payload_site").home))


@pytest.fixture(scope="module")
def crawled_responses(payload_site):
    starts = [f"/s/{s.link}" for s in payload_site.studies.values()]
    starts += [f"/r/{s.report_link}" for s in payload_site.studies.values()]
    return crawl_site(payload_site, "/", *starts)


def check_page(html, *, is_report):
    page = ParsedPage(html)
    for tag, attributes in page.elements:
        assert "pwn" not in (tag, *attributes)
        assert not [name for name in attributes if name.startswith("on")]
        assert tag != "script" or (not is_report and attributes["src"].startswith("/static/"))
        assert "style" not in (tag, *attributes) or is_report
    assert "49 %s" not in page.text
    assert "\u202e" not in ParsedPage(re.sub(r"(?s)<textarea.*?</textarea>", "", html)).text
    for drawing in re.findall(r"<svg\b.*?</svg>", html, re.DOTALL):
        ElementTree.fromstring(drawing)


def check_download(name, content):
    extension = name.rpartition(".")[2]
    if extension == "xlsx":
        with zipfile.ZipFile(io.BytesIO(content)) as workbook:
            parts = [ElementTree.fromstring(workbook.read(part)) for part in workbook.namelist()]
        assert not [cell for part in parts for cell in part.iterfind(".//{*}f")]
    elif extension in ("csv", "tsv"):
        lines = io.StringIO(content.decode("utf-8-sig"), newline="")
        rows = list(csv.reader(lines, delimiter="," if extension == "csv" else "\t"))
        assert len(set(map(len, rows))) == 1
        assert not [cell for row in rows for cell in row if FORMULA_PATTERN.match(cell)]
    elif extension == "jsonl":
        assert all(isinstance(json.loads(line), dict) for line in content.splitlines())
    elif extension == "tmx":
        texts = [segment.text for segment in ElementTree.fromstring(content).iter("seg")]
        assert [MARKUP_PAYLOAD in text for text in texts] == [True] * 6
    elif extension == "txt":
        assert len(content.splitlines()) == 3
    else:
        assert extension == "html"
        check_page(content.decode(), is_report=True)


def test_every_response_escapes_injection_payloads(crawled_responses):
    for address, response in crawled_responses.items():
        assert response.status_code == 200, address
        assert "pwn" not in str(response.headers.raw).lower(), address
        if is_html_response(response):
            check_page(
                response.text, is_report="'unsafe-inline'" in response.headers["content-security-policy"]
            )
        else:
            disposition_pattern = (
                r"attachment; filename=\"([\w.+-]+)\"; filename\*=UTF-8''secret%20%E7%A0%94[\w%.-]+"
            )
            check_download(
                re.fullmatch(disposition_pattern, response.headers["content-disposition"], re.A)[1],
                response.content,
            )


def test_injection_payloads_are_preserved_in_responses(crawled_responses):
    observed = " ".join(
        ParsedPage(response.text).text if is_html_response(response) else response.text
        for response in crawled_responses.values()
    )
    fields = "title label document segment0 source0 output0 written0 said category"
    for label in (*fields.split(), "secret-system", "secret-invitee", "secret-reply"):
        assert label + MARKUP_PAYLOAD in observed, label
    assert re.search(f"secret-comment.{{,60}}{re.escape(OTHER_PAYLOADS[:12])}", observed)


def test_shared_reports_contain_no_personal_data(payload_site, crawled_responses):
    for study in payload_site.studies.values():
        report = crawled_responses[f"/r/{study.report_link}"].text
        assert not re.search(f"secret-(comment|reply|invitee)|said|{study.link}", report), study.name


def test_only_unterminated_bidi_controls_are_stripped():
    retained = '<p title="\u202e">a \u202bb \u2067c\u2069\u202c d</p><textarea>\u202e</textarea>'
    assert (
        strip_unterminated_bidi_controls(f"{retained}<p>\u202cA\u202e has 0.70</p>")
        == f"{retained}<p>A has 0.70</p>"
    )


def test_names_that_are_unsafe_in_urls_or_columns_are_rejected(payload_site):
    def get_creation_error(name="x", **settings):
        created = build_study_file(COMMON_SETTINGS | SETTINGS_BY_KIND["chat"] | {"kind": "chat"} | settings)
        return payload_site.owner.post_and_get_error("/new", [("files", created)], name=name, kind="file")

    for name in (build_payload(""), "../x", "a\r\nPwn: 1", "a\u202e"):
        assert "A study's name" in get_creation_error(name)
        message = get_creation_error(survey=[{"name": name, "label": "Why?"}])
        assert "In entry 1 of `survey`, `name` must be 1 to 64 letters" in message
    assert "whole address" in get_creation_error(completion_url="javascript:alert(1)//https://example.org")


def test_error_messages_escape_injection_payloads(payload_site):
    response = create_anonymous_client(payload_site.url).post(
        "/sign-in",
        content=b'--b\r\ncontent-disposition: form-data; name="name"\r\n\r\n%s\r\n--b--'
        % build_unstorable_payload("name").encode("utf-7"),
        headers={"content-type": "multipart/form-data; boundary=b; charset=utf-7"},
    )
    assert response.status_code == 400
    check_page(response.text, is_report=False)
    response = payload_site.owner.get(
        f"{payload_site.get_study_path('translation')}/review", segment=build_payload("x")
    )
    assert (response.status_code, "<pwn pwn=1>" in ParsedPage(response.text).text) == (404, True)
    check_page(response.text, is_report=False)


def test_malformed_requests_cause_no_server_error(payload_site, crawled_responses, caplog):
    requests = list(generate_malformed_requests(payload_site, crawled_responses))
    assert len(requests) > 5_000
    for description, send in random.Random(1).sample(requests, 150):
        response = send()
        assert response.status_code < 500, description
        assert "pwn" not in (tag for tag, _ in ParsedPage(response.text).elements) or not is_html_response(
            response
        ), description
    for kind in KIND_NAMES:
        assert "could not be worked out" not in payload_site.owner.get_text(payload_site.get_study_path(kind))
    assert "Traceback" not in caplog.text


def test_chat_tolerates_malformed_actions(payload_site, caplog):
    study = make_chat(payload_site.store, name="moves")
    writer, partner = create_team(payload_site.url, study)
    for kind, field in (("join", "language"), ("say", "text"), ("replace", "token")):
        additional = {"sequence": 0} if kind == "replace" else {}
        assert "\ud83d" not in writer.send_action(
            kind, **{field: build_unstorable_payload(kind)}, **additional
        ).get("error", "")
    for frame in (
        "[" * 8_000,
        '{"type": "view", "id": "a", "sequence": ' + "9" * 5_000 + "}",
        '{"type": []}',
    ):
        with pytest.raises(ConnectionClosed, match="1008"):  # noqa: PT012
            writer.socket.send(frame)
            writer.wait_until(lambda: False)
        writer.connect_socket(payload_site.url)
    assert "Traceback" not in caplog.text
    for each in (writer, partner):
        each.socket.close()


@pytest.mark.parametrize("payload_site", ["sqlite"], indirect=True)
def test_non_html_output_escapes_injection_payloads(payload_site, tmp_path):
    require_dependency(shutil.which("pdflatex"), "pdflatex with booktabs")
    process_options = {"cwd": tmp_path, "errors": "replace"}
    output = run_subprocess(
        "report", payload_site.studies["rating"].name, "--by", "document", "-o", "t.tex", **process_options
    )
    output += run_subprocess(
        "invite", payload_site.studies["rating"].name, build_payload("name") + "\udcff", **process_options
    )
    assert ("secret-system" in output, "\x1b" in output, "\u202e" in output) == (True, False, False)
    assert r"\textbackslash{}pwn\{\$\_\#\}" in (tmp_path / "t.tex").read_text()
    paper = r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{t}\end{document}"
    (tmp_path / "paper.tex").write_text(paper)
    subprocess.run(
        ["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, check=True, stdin=subprocess.DEVNULL
    )


def test_engine_command_receives_injection_payload_literally(tmp_path, monkeypatch):
    require_dependency(shutil.which("apertium"), "Apertium")
    monkeypatch.chdir(tmp_path)
    texts = [
        "-l",
        "--help; touch pwn $(touch pwn) `touch pwn`",
        "^a$ [b] \\ /@ <pwn>",
        build_payload("\0"),
        "The cat",
    ]
    result = translate_texts(load_configured_engines()["apertium"], texts, "en", "es")
    assert (len(result), result[0], result[-1]) == (5, "-l", "El gato")
    assert ("$(" in result[1], "<pwn>" in result[2], "</svg>" in result[3]) == (True, True, True)
    assert not list(tmp_path.glob("pwn"))
