import html
import json
import re

import pytest
from helpers.chat import ENGINES, run_fake_engines
from helpers.studies import Rater, build_sample_inputs, build_text_upload, make_study, run_subprocess

from adequa.formats.tables.source import Upload
from adequa.studies.jobs import offload
from adequa.studies.study import find_study, list_studies_by_owner

SOURCE = ("source", build_text_upload("Uno.", "Dos.", name="src.txt"))
A, B = (
    ("system_file", build_text_upload("One.", "Two.", name="a.txt")),
    ("system_file", build_text_upload("1.", "2.", name="b.txt")),
)
DEFAULT_FIELDS = {"name": "made", "kind": "rating", "source_language": "spanish", "target_language": "en"}


def test_form_creates_same_study_as_cli(store, owner, tmp_path):
    for _, upload in (SOURCE, A, B):
        (tmp_path / upload.name).write_bytes(upload.content)
    settings = {"aim": "ranking", "precision": "0.4", "max_ratings": "9", "max_total": "50", "task_size": "4"}
    settings |= {"max_per_person": "20", "closes": "2099-01-31", "title": "Hello"}
    settings |= {
        "reward": "0.70",
        "budget": "300",
        "currency": "GBP",
        "fee_rate": "0.2",
        "countries": "us, GB",
    }
    settings |= {"id_parameter": "worker", "completion_url": "https://example.org/?c={code}"}
    options = [part for name, value in settings.items() for part in (f"--{name.replace('_', '-')}", value)]
    files = ("--source", "src.txt", "--system", "First=a.txt", "--system", "b.txt")
    run_subprocess(
        "new",
        "typed",
        "--pair=es-en",
        "--criterion=fluency",
        "--invitation-only",
        *files,
        *options,
        cwd=tmp_path,
    )
    selected = {
        "system_name": ["First", ""],
        "criteria": ["", "fluency"],
        "open_link": "false",
        "consent": "",
    }
    assert (
        owner.submit_form("/new", [SOURCE, A, B], **DEFAULT_FIELDS, **settings, **selected) == "/studies/made"
    )
    assert find_study(store, "made").spec == find_study(store, "typed").spec
    page = owner.get_text("/studies/made")
    assert all(text in page for text in ("Created with 4 items", "First:1", "b:2", "by invitation only"))
    assert "Created with" not in owner.get_text("/studies/made")


def test_form_accepts_custom_study_definition(server, store, owner):
    table = Upload("sheet.csv", "Urtext;Ergebnis\nGrüße;Greetings\n".encode("utf-16"))
    test = {"test_sentence": "Der Hund", "test_answer": "The dog", "test_wrong": "The cat\r\n\r\nThe cow"}
    columns = {"column_source": "Urtext", "column_translation": "Ergebnis", "column_system": ""}
    survey = {"survey": "false", "survey_questions": "How was it?"}
    owner.submit_form(
        "/new", [("items", table)], **DEFAULT_FIELDS, **test, **columns, **survey, screening="own"
    )
    study = find_study(store, "made")
    assert [question.label for question in study.spec.survey] == ["How was it?"]
    rater = Rater(server, study.link).join()
    options = rater.state["questions"][0]["options"]
    assert sorted(options) == ["The cat", "The cow", "The dog"]
    rater.post("screening", {"answers": [options.index("The dog")]})
    assert "Grüße" in str(rater.items)


def test_study_file_keeps_its_settings_unless_a_field_is_filled(store, owner):
    text = 'pair = "es-en"\nsource = "texts/src.txt"\ntask_size = 3\nmax_total = 7\n[systems]\nA = "a.txt"'
    files = [("files", upload) for upload in (build_text_upload(text, name="study.toml"), SOURCE[1], A[1])]
    assert "Upload that file" in owner.post_and_get_error("/new", files[:2], name="made", kind="file")
    owner.submit_form("/new", files, name="made", kind="file", task_size="", max_total="9")
    spec = find_study(store, "made").spec
    assert (spec.source_language, spec.task_size, spec.max_total) == ("es", 3, 9)


def test_campaign_keeps_its_protocol_unless_another_is_chosen(store, owner):
    data = [[{"src": "Uno.", "tgt": {"A": "One."}}]]
    campaign = {"campaign_id": "c", "info": {"protocol": "ESA", "assignment": "single-stream"}, "data": data}
    table = [("items", Upload("c.json", json.dumps(campaign).encode()))]
    default_fields = {"protocol": "", "aim": "", "against": "", "criteria": ["", "adequacy", "fluency"]}
    owner.submit_form("/new", table, **DEFAULT_FIELDS, **default_fields)
    owner.submit_form(
        "/new", table, **DEFAULT_FIELDS | default_fields | {"name": "own", "protocol": "adequacy-fluency"}
    )
    assert [find_study(store, name).spec.protocol for name in ("made", "own")] == ["esa", "adequacy-fluency"]


def test_form_accepts_advanced_settings(home, store, owner):
    extra = 'interface_language = "de"\r\n[checks]\r\nrepeat = 0.2'
    with run_fake_engines(home):
        assert f'name="engine" value="{ENGINES[0]}"' in owner.get("/new").text
        owner.submit_form("/new", [SOURCE, A], **DEFAULT_FIELDS, engine=ENGINES[0], further=extra)
    spec = find_study(store, "made").spec
    assert (spec.interface_language, spec.checks.repeat) == ("de", 0.2)
    assert f"{ENGINES[0]}:2" in owner.get_text("/studies/made")


def test_invalid_form_is_rejected_with_cause(store, owner):
    short = ("system_file", build_text_upload("One.", name="short.txt"))
    for uploads, fields, cause in [
        ([SOURCE, short], {}, "short.txt"),
        ([SOURCE, A, A], {}, "Two systems are named 'a'"),
        ([SOURCE, A], {"system_name": ["A", "B"]}, "file for the system 'B'"),
        ([SOURCE, A], {"source_language": "Xqzzyq"}, "not a known language"),
        ([SOURCE, A], {"target_language": ""}, "both languages"),
        ([SOURCE, A], {"criteria": ""}, "at least one"),
        ([SOURCE, A], {"task_size": "many"}, "task_size"),
        ([SOURCE, A], {"closes": "2030-13-45"}, "closes"),
        ([SOURCE, A], {"screening": "own"}, "at least one question"),
        ([SOURCE, A], {"name": "a/b"}, "name"),
        ([SOURCE, A], {"kind": "pages"}, "no kind"),
        ([("items", build_text_upload("x = 1", name="study.toml"))], {}, "From a study file"),
        (
            [("items", build_text_upload("Urtext,translation", "a,b", name="t.csv"))],
            {},
            "Column of source texts",
        ),
        ([SOURCE, A], {"further": "snap = word"}, "“Further settings” is not valid TOML"),
        ([SOURCE, A], {"further": 'source = "src.txt"'}, "no setting 'source'"),
        ([], {}, "source file"),
    ]:
        assert cause in owner.post_and_get_error("/new", uploads, **DEFAULT_FIELDS | fields)
    assert list_studies_by_owner(store, None) == []


def test_plan_parameters_prefill_form(owner):
    planned = {"task_size": "7", "max_total": "90", "closes": "2099-01-31", "ratings_per_item": "3"}
    page = owner.get("/new", pair="zh-Hant:en", name='"><b>', **planned).text
    fields = {name: html.unescape(value) for name, value in re.findall(r'name="(\w+)" value="([^"]*)"', page)}
    expected = planned | {
        "source_language": "Chinese (Traditional)",
        "target_language": "English",
        "name": '"><b>',
    }
    assert {name: fields[name] for name in expected} == expected
    assert 'value="fixed" checked' in page


@pytest.mark.parametrize(
    ("typed", "tag"), [("Chinese (Traditional)", "zh-Hant"), ("Maori", "mi"), ("pt-br", "pt-BR")]
)
def test_language_is_given_by_name_or_code(store, owner, typed, tag):
    owner.submit_form("/new", [SOURCE, A], **DEFAULT_FIELDS | {"source_language": typed})
    assert find_study(store, "made").spec.source_language == tag


def test_items_added_by_form_are_assigned_without_restart(server, store, owner):
    make_study(store, build_sample_inputs(1), name="earlier")
    owner.submit_form("/new", [SOURCE, A], **DEFAULT_FIELDS, screening="false", ratings_per_item="1")
    rater = Rater(server, find_study(store, "made").link).join()
    assert rater.rate_all_tasks()["step"] == "done"
    additional = [
        ("source", build_text_upload("Tres.")),
        ("system_file", build_text_upload("Three.", name="a.txt")),
    ]
    owner.submit_form("/studies/made/add", additional)
    assert "Added 1 item." in owner.get_text("/studies/made")
    assert rater.fetch_state()["more"]
    rater.post("resume")
    assert len(rater.items) == 1
    assert "Three." in str(rater.items)


def test_unused_column_produces_warning(owner):
    owner.submit_form(
        "/new",
        [("items", build_text_upload("source,A,B,Notes", "Uno.,One.,,short", name="t.csv"))],
        **DEFAULT_FIELDS,
    )
    assert "Systems: A. Columns that are kept and not rated: B, Notes." in owner.get_text("/studies/made")


def test_adding_items_produces_same_warnings_as_creation(owner):
    owner.submit_form(
        "/new", [("items", build_text_upload("source,A,B", "Uno.,One.,1.", name="t.csv"))], **DEFAULT_FIELDS
    )
    additional = build_text_upload(
        "document,source,A,B", "bus,Dos.,Two.,2.", "Bus,Tres.,Three.,3.", name="t.csv"
    )
    owner.submit_form("/studies/made/add", [("items", additional)])
    assert "are counted apart" in owner.get_text("/studies/made")


def test_large_study_is_built_in_another_process_with_the_same_outcome(store, owner, monkeypatch):
    monkeypatch.setattr(offload, "MAX_INLINE_SIZE", 3)
    assert owner.submit_form("/new", [SOURCE, A, B], **DEFAULT_FIELDS) == "/studies/made"
    assert find_study(store, "made").size == 4
    assert "already" in owner.post_and_get_error("/new", [SOURCE, A, B], **DEFAULT_FIELDS)
    assert "Name the columns" in owner.post_and_get_error(
        "/studies/made/add", [("items", build_text_upload("source", "Uno."))]
    )
    owner.submit_form(
        "/studies/made/add", [SOURCE, ("system_file", build_text_upload("Eins.", "Zwei.", name="c.txt"))]
    )
    assert find_study(store, "made").size == 6
    owner.submit_form("/studies/made/delete")
    assert list_studies_by_owner(store, None) == []
