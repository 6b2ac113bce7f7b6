"""The protocol lqa, from the command line and the participant API to the exports."""

import io
import json
import zipfile
from pathlib import Path
from xml.sax.saxutils import escape, quoteattr

import polars as pl
import pytest
import sqlalchemy as sa
from helpers.cli_runner import run_cli
from helpers.injection_payloads import MARKUP_PAYLOAD, ParsedPage
from helpers.localisation import build_unit, build_xliff, read_sheet
from helpers.paths import REPOSITORY_ROOT
from helpers.requester_client import Requester
from helpers.studies import Rater

from adequa.errors import InputError
from adequa.studies.definition import build_definition
from adequa.studies.input_files import InputFiles
from adequa.studies.kinds.rating.answers import validate_answer
from adequa.studies.study import find_study

EXAMPLE = REPOSITORY_ROOT / "examples/protocols/lqa.toml"
CONTENT = {"source": "Save.", "translation": "Sichern"}
PUNCTUATION = {"start": 0, "end": 7, "category": "Linguistic conventions/Punctuation"}


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def build_spec(**settings):
    return build_definition(InputFiles(EXAMPLE), settings).spec


def write_xliff(path, units):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_bytes(build_xliff(units).content)


def join_review(server, store):
    return Rater(server, find_study(store, "review").link).join()


def submit_reviews(rater, build_value):
    while rater.state["step"] == "task":
        answers = [{"id": item["id"], "value": build_value(item), "seconds": 5} for item in rater.items]
        rater.post(rater.task_path, {"answers": answers})


def test_defaults_are_one_reviewer_and_mqm_core_without_test_or_survey():
    spec = build_spec()
    assert (spec.ratings_per_item, spec.screening, spec.survey) == (1, False, ())
    assert (len(spec.categories), len({name.split("/")[0] for name in spec.categories})) == (38, 7)


@pytest.mark.parametrize(
    ("settings", "expected"), [({}, [0, 1, 5, 25]), ({"weights": {"major": 10}}, [0, 1, 10, 25])]
)
def test_punctuation_has_the_weight_of_its_severity(settings, expected):
    spec = build_spec(**settings)
    answers = [
        validate_answer(spec, CONTENT, {"spans": [PUNCTUATION | {"severity": name}]})
        for name in spec.severities
    ]
    assert [-answer["scores"]["mqm"] for answer in answers] == expected
    assert [json.loads(answer["spans"])[0]["weight"] for answer in answers] == expected


@pytest.mark.parametrize(("text", "expected"), [("Sichern.\0", "Sichern."), ("Sichern", None), (" ", None)])
def test_only_a_changed_correction_is_stored(text, expected):
    assert (
        validate_answer(build_spec(), CONTENT, {"spans": [], "correction": text}).get("correction")
        == expected
    )


@pytest.mark.parametrize(
    ("settings", "text"),
    [({"corrections": False}, "x"), ({}, 1), ({}, "x" * 20_001)],
    ids=["off", "number", "long"],
)
def test_invalid_correction_is_rejected(settings, text):
    with pytest.raises(InputError):
        validate_answer(build_spec(**settings), CONTENT, {"spans": [], "correction": text})


def test_reviewer_receives_details_issues_terms_and_omissions(server, store):
    run_cli("new review --from", EXAMPLE)
    items = {item["details"]["key"]: item for item in join_review(server, store).items}
    assert {key: item["issues"] for key, item in items.items()} == {
        "help.sharing": [{"type": "missing", "code": "<link1>"}, {"type": "missing", "code": "</link1>"}],
        "help.backups": [],
        "help.contact": [{"type": "untranslated"}],
        "button.restore": [{"type": "length", "length": 26, "limit": 20}],
        "status.uploaded": [],
    }
    assert items["help.contact"]["spans"] == [
        {"start": 0, "end": 29, "side": "source", "severity": "major", "category": "Accuracy/Omission"}
    ]
    assert items["button.restore"]["terms"] == [
        {"start": 8, "end": 14, "term": "backup", "translations": ["Sicherung"], "notes": []}
    ]


@pytest.mark.parametrize(("option", "expected"), [("", True), ("--reward 1", False)])
def test_only_paid_reviewers_need_a_completion_code(server, store, option, expected):
    run_cli(f"new review {option} --from", EXAMPLE)
    assert join_review(server, store).state["study"]["is_direct"] is expected


def test_added_glossary_replaces_the_terms_of_existing_units(server, store):
    run_cli("new review --from", EXAMPLE)
    Path("terms.csv").write_text("en,de\nfile,Datei\nFile,Akte\n")
    run_cli("add review --glossary terms.csv")
    terms = [term for item in join_review(server, store).items for term in item["terms"]]
    assert [(term["term"], term["translations"]) for term in terms] == [("file", ["Datei", "Akte"])]


def test_glossary_is_queried_only_once_the_study_has_one(server, store):
    write_xliff("a.xlf", "".join(build_unit("Save the file", "Sichern", number) for number in range(20)))
    Path("terms.csv").write_text("en,de\nfile,Datei\n")
    run_cli("new review --protocol lqa --from a.xlf")
    statements = []

    def record_statement(connection, cursor, statement, *_):
        statements.append(statement)

    sa.event.listen(sa.Engine, "before_cursor_execute", record_statement)
    try:
        assert join_review(server, store).items
    finally:
        sa.event.remove(sa.Engine, "before_cursor_execute", record_statement)
    assert statements
    assert not any("glossary_terms" in statement for statement in statements)
    run_cli("add review --glossary terms.csv")
    assert all(item["terms"] for item in join_review(server, store).items)


def test_each_vendor_and_file_gets_a_scorecard(server, store):
    for vendor, word in (("a", "gut"), ("b", "falsch"), ("c", "")):
        write_xliff(f"{vendor}/app.xlf", build_unit("Save the file", word))
        write_xliff(f"{vendor}/help.xlf", build_unit("Help", "Hilfe"))
    run_cli("new review --vendor A=a --vendor B=b/app.xlf --vendor B=b/help.xlf --full-review")
    assert run_cli("add review --vendor C=c --json")["identical"] == 1
    error = PUNCTUATION | {"end": 6, "severity": "minor"}
    submit_reviews(
        join_review(server, store),
        lambda item: {"spans": [error] if item["translation"] == "falsch" else item["spans"]},
    )
    result = run_cli("report review --json")["criteria"]["mqm"]
    assert {card["system"]: card["score"] for card in result["scorecards"]} == {"A": 100, "B": 75, "C": -25}
    assert {
        (card["system"], card["file"]) for card in result["file_scorecards"] if card["verdict"] == "fail"
    } == {
        ("B", "app.xlf"),
        ("C", "app.xlf"),
    }


def test_export_gives_the_same_errors_as_the_study(server, store):
    run_cli("new review --from", EXAMPLE)
    value = {
        "spans": [PUNCTUATION | {"side": "source", "severity": "minor"}],
        "correction": "<b>Neu</b>",
        "comment": "No.",
    }
    submit_reviews(join_review(server, store), lambda _: value)
    for command in (
        "report review -o study.xlsx",
        "export review -o all.csv",
        "analyze all.csv -o file.xlsx",
    ):
        run_cli(command)
    for sheet in ("Files", "Errors"):
        assert read_sheet("file.xlsx", sheet) == read_sheet("study.xlsx", sheet)
    assert [row["Penalty points"] for row in read_sheet("file.xlsx", "Errors")] == [1] * 5


def test_study_file_names_vendors():
    write_xliff("a.xlf", build_unit("Save", "Sichern"))
    write_xliff("b.xlf", build_unit("Open", "Auf"))
    Path("study.toml").write_text('[vendors]\nA = "a.xlf"\nB = ["b.xlf"]\n')
    definition = build_definition(InputFiles("study.toml"), {})
    assert (definition.spec.protocol, definition.systems_summary) == ("lqa", "Systems: A, B.")


def test_added_file_keeps_a_unit_that_another_file_has_too():
    write_xliff("a.xlf", build_unit("Save", "Sichern") + build_unit("Open", "Auf", 2))
    write_xliff("b.xlf", build_unit("Save", "Speichern"))
    run_cli("new review --protocol lqa --from a.xlf")
    assert run_cli("add review --from a.xlf b.xlf --json")["items"] == 1


def test_added_file_needs_a_vendor_if_the_study_has_them():
    write_xliff("a.xlf", build_unit("Save", "Sichern"))
    run_cli("new review --vendor A=a.xlf")
    with pytest.raises(InputError, match="with --vendor"):
        run_cli("add review --from a.xlf")


def test_hostile_text_stays_text_in_pages_and_exports(server, store):
    payload = f"=1+1{MARKUP_PAYLOAD}"
    text = escape(payload)
    write_xliff(
        "=<pwn>.xlf", build_unit(text, text + "!", 1, f"resname={quoteattr(payload)}", f"<note>{text}</note>")
    )
    run_cli("new review --vendor", "@<pwn>==<pwn>.xlf")
    span = PUNCTUATION | {"end": len(payload), "severity": "minor"}
    submit_reviews(
        join_review(server, store), lambda _: {"spans": [span], "correction": payload, "comment": payload}
    )
    client = Requester(server, store).client

    def download_file(suffix):
        return client.get(f"/studies/review{suffix}").raise_for_status().content

    for suffix in ("", "/report", "/report.html"):
        assert not [
            tag
            for tag, values in ParsedPage(download_file(suffix).decode()).elements
            if "pwn" in (tag, *values)
        ]
    workbook = download_file("/results.xlsx")
    [row] = read_sheet(workbook, "Errors")
    assert {row[name] for name in ("Unit id", "Source", "Marked text", "Comment", "Correction")} == {payload}
    for content in (workbook, download_file("/export.xlsx")):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            assert not any(b"<f>" in archive.read(name) for name in archive.namelist())
    [row] = pl.read_csv(download_file("/export.csv")).to_dicts()
    assert {row[name] for name in ("item.key", "item.note", "correction", "comment")} == {f"'{payload}"}
