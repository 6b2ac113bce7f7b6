"""Creating a translation study from files, and exporting its answers as a corpus."""

import json
import shutil
import unicodedata
from pathlib import Path

import pytest
from helpers.requester_client import Requester
from helpers.studies import build_text_upload, require_dependency
from helpers.translation_studies import (
    Translator,
    build_source_upload,
    complete_all_tasks,
    make_translation_study,
)
from typer.testing import CliRunner

from adequa.cli import app
from adequa.demo import translation as demo
from adequa.errors import InputError, NotFoundError
from adequa.library.audit import audit
from adequa.library.consensus import consensus
from adequa.reports.translation.reporter import compute_translation_results
from adequa.studies import accounts, management
from adequa.studies.input_files import InputFiles
from adequa.studies.kinds.rating.results import read_ratings
from adequa.studies.kinds.translation.results import read_sentences
from adequa.studies.study import find_study
from adequa.web.result_cache import Job

EXAMPLE = Path(__file__).parents[2] / "examples" / "translation" / "study.toml"


def invoke_command(*arguments):
    return CliRunner().invoke(app, [str(each) for each in arguments], catch_exceptions=False).output


def load_sentences(store, study, *names):
    with store.read() as connection:
        return read_sentences(connection, study).select(names).rows()


@pytest.fixture
def study(store):
    input_files = InputFiles(
        source=build_source_upload(3),
        reference=build_text_upload("This is the first sentence.", "", ""),
        files={
            "mt": build_text_upload(
                "This is the phrase 1.", "This is the phrase 2.", "=This is the phrase 3."
            )
        },
    )
    created = make_translation_study(store, input_files)
    complete_all_tasks([Translator(store, created, word) for word in ("Ann", 'Bob\t"B"', "Cy <b>")])
    return created


def test_added_sentences_are_merged_with_imported_table(store):
    table = build_text_upload("ID,Source text,MT,Reference", "a,Uno.,One.,", "b,Dos.,,Two.", name="s.csv")
    study = make_translation_study(store, InputFiles(table), benchmark=1)
    assert (
        management.add_study_items(
            store, study, InputFiles(source=build_text_upload("Dos.", "", "Tres."))
        ).already_there
        == 1
    )
    assert load_sentences(store, study, "segment", "source", "mt", "reference", "benchmark") == [
        ("a", "Uno.", "One.", None, False),
        ("b", "Dos.", None, "Two.", True),
        ("1", "Tres.", None, None, False),
    ]


@pytest.mark.parametrize(
    ("input_files", "settings", "message"),
    [
        (
            InputFiles(source=build_source_upload(2), files={"mt": build_text_upload("One.")}),
            {},
            "has 1 line,",
        ),
        (InputFiles(build_text_upload("id,source", "1,Uno.", "1,Dos.", name="s.csv")), {}, "already on"),
        (InputFiles(source=build_text_upload("x" * 5001)), {}, "limit of 5,000"),
        (InputFiles(), {}, "Give the sentences"),
        (2, {"benchmark": 3}, "more than the study's 2"),
        (2, {"best_of": 2}, "odd number"),
        (2, {"engines": ["a", "b"]}, "one engine"),
    ],
)
def test_invalid_translation_study_input_is_rejected(store, input_files, settings, message):
    with pytest.raises(InputError, match=message):
        make_translation_study(store, input_files, **settings)


def test_engine_supplies_the_machine_output(store):
    require_dependency(shutil.which("apertium"), "Apertium")
    study = make_translation_study(
        store, InputFiles(source=build_text_upload("El gato duerme.")), engines=["apertium"]
    )
    assert load_sentences(store, study, "mt") == [("The cat sleeps.",)]


def test_example_study_report_renders_without_answers(tmp_path):
    assert json.loads(invoke_command("new", "stories", "--from", EXAMPLE, "--json"))["items"] == 8
    assert "Translated: 0 of 8" in invoke_command("report", "stories", "-o", tmp_path / "report.html")
    invoke_command("export", "stories", "-o", tmp_path / "corpus.txt")
    assert (tmp_path / "corpus.txt").read_text() == "\n" * 8
    with pytest.raises(InputError, match="no translation to rate"):
        invoke_command("rate", "stories")
    files = ("--source", EXAMPLE.with_name("source.es.txt"), "--mt", EXAMPLE.with_name("machine.en.txt"))
    assert "had 8 more already" in invoke_command("add", "stories", *files)


@pytest.mark.parametrize("suffix", [".tsv", ".jsonl"])
def test_raw_exports_reproduce_results(store, study, tmp_path, suffix):
    files = {table: tmp_path / f"{table}{suffix}" for table in ("translations", "votes", "references")}
    for table, path in files.items():
        invoke_command("export", "study", "--table", table, "-o", path)
    translations, votes, references = files.values()
    report = json.loads(invoke_command("report", "study", "--json"))

    audited = json.loads(audit(translations, pair="es-en", references=references).to_json())
    assert [audited[key] for key in ("translators", "translations")] == [
        report["translators"],
        report["translations"],
    ]
    composed = json.loads(consensus(translations, pair="es-en", votes=votes, references=references).to_json())
    for actual, expected in zip(report["segments"], composed["segments"], strict=True):
        assert all(actual[key] == expected[key] for key in actual.keys() - {"reviewed"})


def test_requester_override_replaces_consensus_until_reverted(store, study, tmp_path):
    computed = compute_translation_results(store, study).corpus
    invoke_command("review", "study", "2", "--text", "Mine & mine alone.")
    invoke_command("review", "study", "3", "--pick", "p3")
    for name in ("c.tsv", "c.jsonl", "c.tmx", "c.txt"):
        invoke_command("export", "study", "-o", tmp_path / name)
        assert "mine alone." in (tmp_path / name).read_text()
    assert (tmp_path / "c.txt").read_text().splitlines()[1:] == [
        "Mine & mine alone.",
        "This is sentence 3, says Cy <b>.",
    ]
    assert (tmp_path / "c.source.txt").read_bytes() == build_source_upload(3).content
    page = compute_translation_results(store, study).to_html()
    assert "Mine &amp; mine alone." in page
    assert "Quality" in page
    assert page.count("<h1>") == 1
    assert "<b>" not in page

    invoke_command("rate", "study")
    with store.read() as connection:
        items = read_ratings(connection, find_study(store, "study-rating")).items
    assert items.filter(segment="2")["system", "translation"].rows() == [
        ("corpus", "Mine & mine alone."),
        ("machine", "This is the phrase 2."),
    ]
    with pytest.raises(NotFoundError, match="not a translation study"):
        invoke_command("review", "study-rating")

    for segment in "23":
        invoke_command("review", "study", segment, "--undo")
    assert compute_translation_results(store, study).corpus.equals(computed)


def test_demo_review_data_is_visible_only_to_owner(store, server):
    demo.create_demo(store, accounts.get_or_create_requester(store, None).id)
    owner, path = Requester(server, store), f"/studies/{demo.NAME}"
    result = compute_translation_results(store, find_study(store, demo.NAME))
    flags = dict(result.audit.translators["translator", "flags"].rows())
    assert all("hugs the machine output" in flags[copier] for copier in ("p3", "p7"))
    assert flags["p1"] == []

    assert "Alignment" in owner.get_text(f"{path}/review", segment="9")
    assert "hugs the machine output" in owner.get_text(path)
    assert owner.get(f"{path}/table.csv", table="votes").text.startswith("segment,winner,loser")
    assert "no sentence" in owner.post_and_get_error(f"{path}/decide", segment="99", text="Hello.")
    assert owner.submit_form(f"{path}/rate", name="rated", translators="true") == "/studies/rated"

    accounts.add_requester(store, "other")
    assert Requester(server, store, "other").get(f"{path}/review").status_code == 404


def test_derived_views_bypass_stale_dashboard_cache(store, server, monkeypatch):
    # Behave like a large study, whose cached results are recomputed only after a delay.
    monkeypatch.setattr(Job, "cooldown_until", property(lambda _: float("inf"), lambda *_: None))
    study = make_translation_study(store, task_size=2, translations_per_sentence=1)
    owner, ann = Requester(server, store), Translator(store, study, "Ann")
    ann.submit_task()
    owner.get_text("/studies/study/review")
    ann.submit_task()
    assert "Results are updating" in owner.get_text("/studies/study")
    assert "Not translated" not in "".join(owner.get_text("/studies/study/review", segment=n) for n in "1234")
    owner.submit_form("/studies/study/rate", name="rated")
    assert find_study(store, "rated").size == 4


def test_review_page_deduplicates_unicode_equivalent_translations(store, server):
    study = make_translation_study(store, 1, translations_per_sentence=3)
    words = [unicodedata.normalize(form, "Zoë") for form in ("NFC", "NFD")]
    complete_all_tasks([Translator(store, study, word) for word in (*words, "Bob")])
    page = Requester(server, store).get_text("/studies/study/review", segment="1")
    assert page.count("% of the weight") == 2
    assert "p1, p2" in page
