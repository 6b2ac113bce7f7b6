"""Checks docs/api.md against the application."""

import json
import re
from pathlib import Path
from typing import get_args

import pytest
from helpers.requester_client import list_routes
from helpers.studies import Rater, build_sample_inputs, make_study
from helpers.translation_studies import Translator, make_translation_study

import adequa
from adequa.studies.kinds.rating.protocols import PROTOCOLS
from adequa.web.participant import chat, languages

REFERENCE_TEXT = (Path(__file__).parents[2] / "docs" / "api.md").read_text("utf-8")
PACKAGE_DIRECTORY = Path(adequa.__file__).parent


def parse_table(first_heading):
    """Return the rows of the Markdown table that starts with `first_heading`, as lists of cells."""
    body = re.search(rf"(?m)^\| {re.escape(first_heading)} \|.*\n.*\n((?:\|.*\n)+)", REFERENCE_TEXT)[1]
    return [row.split("|")[1:-1] for row in body.splitlines()]


def extract_code_spans(cell):
    return re.findall(r"`([^`]+)`", cell)


EXAMPLE_ANSWERS = {
    name: json.loads(extract_code_spans(value)[0])
    for protocols, value, _ in parse_table("Protocol or kind")
    for name in extract_code_spans(protocols) or ["vote"]
}


def test_documented_routes_match_application(store):
    def is_listed(path):
        is_download = path.startswith("/studies/") and "." in path
        return is_download or path.startswith(("/s/", "/r/", "/media/", "/health"))

    actual = {(method, path.replace(":int", "")) for method, path in list_routes(store) if is_listed(path)}
    assert set(re.findall(r"(?m)^\| `(GET|POST) (\S+)`", REFERENCE_TEXT)) == actual


def test_documented_example_client_completes_study(server, store, capsys, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    exec(
        re.search(r"(?s)```python\n(.*?)```", REFERENCE_TEXT)[1],
        {"link": f"{server}/s/{make_study(store).link}"},
    )
    assert re.fullmatch(r"\w{4}-\w{4}\n", capsys.readouterr().out)


def test_participant_api_matches_reference(server, store):
    studies = {
        name: make_study(store, build_sample_inputs(1), name=name, protocol=name) for name in PROTOCOLS
    }
    indicators = [{"name": name} for name in EXAMPLE_ANSWERS["questionnaire"]["levels"]]
    studies["questionnaire"] = make_study(
        store, build_sample_inputs(1, ["A"]), kind="questionnaire", indicators=indicators
    )
    for name in ("translation", "vote"):
        studies[name] = make_translation_study(store, 1, name=name, translations_per_sentence=2)
    for word in ("one thing", "quite another matter altogether"):
        Translator(store, studies["vote"], word).submit_task()
    assert studies.keys() == EXAMPLE_ANSWERS.keys()
    common = {extract_code_spans(row[0])[0] for row in parse_table("Field")}
    extra = {
        step: set(extract_code_spans(row[1]))
        for row in parse_table("Step")
        for step in extract_code_spans(row[0])
    }
    for name, study in studies.items():
        rater = Rater(server, study.link).join()
        answers = [{"id": item["id"], "value": EXAMPLE_ANSWERS[name]} for item in rater.items]
        for state in (rater.state, rater.post(rater.task_path, {"answers": answers})):
            assert common <= state.keys() <= common | extra[state["step"]], name
        assert rater.state["progress"]["answered"] == len(answers), name


def test_documented_chat_actions_match_the_websocket():
    fields = [move.model_fields for move in get_args(chat.Move)]
    actual = {
        get_args(model_fields["type"].annotation)[0]: model_fields.keys() - {"id", "type"}
        for model_fields in fields
    }
    assert {
        extract_code_spans(row[0])[0]: set(extract_code_spans(row[1])) for row in parse_table("`type`")
    } == actual


def list_documented_reasons():
    listed = {name for row in parse_table("Status") for name in extract_code_spans(row[1])}
    listed |= set(extract_code_spans(parse_table("Key")[-1][1].partition("as above")[2]))
    return listed


def test_every_error_reason_is_documented():
    code = "".join(path.read_text("utf-8") for path in PACKAGE_DIRECTORY.rglob("*.py"))
    raised = re.findall(r'Error\((?:[^()]|\([^()]*\))*reason="(\w+)"', code)
    defaults = re.findall(r'reason = "(\w+)"', (PACKAGE_DIRECTORY / "errors.py").read_text("utf-8"))
    requester_reasons = {extract_code_spans(row[1])[0] for row in parse_table("Requester's status")}
    expected = {*raised, *defaults, "forbidden", "fault", "unauthorized"}
    assert list_documented_reasons() | requester_reasons == expected


def test_every_displayed_error_reason_has_page_message():
    listed = list_documented_reasons()
    retried_or_quoted = {"busy", "unavailable", "fault", "forbidden"}
    assert {f"refused.{name}" for name in listed - retried_or_quoted} <= languages.load_strings(
        "en", "chat"
    ).keys()


@pytest.mark.parametrize(
    ("path", "options", "reason"),
    [
        ("consent", {"json": {}}, "invalid"),
        ("nowhere", {"json": {}}, "not_found"),
        ("finish", {"json": {}}, "not_joined"),
        ("finish", {"headers": {"sec-fetch-site": "cross-site"}}, "forbidden"),
    ],
)
def test_error_has_the_http_status_of_its_reason(server, store, path, options, reason):
    response = Rater(server, make_study(store).link).client.post(path, **options)
    [status] = [int(row[0]) for row in parse_table("Status") if reason in extract_code_spans(row[1])]
    assert (response.status_code, response.json()["reason"]) == (status, reason)
