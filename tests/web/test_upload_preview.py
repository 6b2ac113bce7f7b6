"""The form's preview of an uploaded table, before a study is created from it."""

import random
import re
from html import unescape

import polars as pl
import pytest
from helpers.requester_client import extract_text
from helpers.studies import build_text_upload
from helpers.workbooks import build_engines_workbook

from adequa.errors import InputError
from adequa.formats.items.reader import read_items
from adequa.formats.tables.source import Upload
from adequa.formats.tables.writer import serialize_workbook
from adequa.studies.definition import build_definition
from adequa.studies.input_files import InputFiles
from adequa.studies.study import find_study
from adequa.web.requester.kinds.rating import _merge_criterion_warnings

WORKBOOK = build_engines_workbook(9)

RNG, ROWS = random.Random(0), range(40)
WORDS = ["".join(RNG.choices("abcdefghiklmnoprstu", k=RNG.randint(3, 9))) for _ in range(300)]
GERMAN = [" ".join(RNG.choices(WORDS, k=RNG.randint(2, 25))) for _ in ROWS]


def generate_translations():
    return [
        " ".join(w[::-1] if RNG.random() < 0.8 else RNG.choice(WORDS) for w in text.split())
        for text in GERMAN
    ]


def cycle_labels(*names):
    return [names[n % len(names)] for n in ROWS]


ENGINES = {"DeepL": generate_translations(), "Google": generate_translations()}
TEST_SET = {"German": GERMAN, **ENGINES}


def build_workbook(**sheets):
    return Upload(
        "t.xlsx", serialize_workbook({title: pl.DataFrame(cells) for title, cells in sheets.items()})
    )


def preview_table(owner, table=WORKBOOK, **fields):
    """Return the preview's text and the fields that the form would then submit."""
    html = owner.post("/new/table", [("items", table)], kind="rating", **fields).json()["html"]
    selected = dict(
        re.findall(r'(?s)<select name="(\w+)">(?:(?!</select>).)*?value="([^"]*)" selected', html)
    )
    selected["offered"] = re.findall(r'name="offered" value="([^"]*)"', html)
    selected["ticked"] = re.findall(r'name="ticked" value="([^"]*)" checked', html)
    return extract_text(html), selected


@pytest.mark.parametrize(
    ("fields", "sheet"),
    [
        ({}, "EN-DE"),
        ({"target_language": "Spanish"}, "EN-ES"),
        ({"target_language": "?", "sheet": "EN-ES"}, "EN-ES"),
    ],
)
def test_workbook_mapping_is_inferred(owner, fields, sheet):
    assert preview_table(owner, **fields)[1] == {
        "sheet": sheet,
        "column_source": "English",
        "offered": ["DeepL", "Google", "Microsoft", "Checked by"],
        "ticked": ["DeepL", "Google", "Microsoft"],
    }


def test_study_is_created_from_the_previewed_mapping(store, owner):
    selected = preview_table(owner, target_language="es")[1] | {"ticked": ["DeepL", "Microsoft"]}
    preview_text, repeated = preview_table(owner, **selected)
    assert "9 sentences in 2 systems : 18 translations. Not rated: Google, Notes, Checked by." in preview_text
    assert "Sentence 1. Frase 1, versión 0. Frase 1, versión 2." in preview_text
    assert repeated == selected
    owner.submit_form("/new", [("items", WORKBOOK)], name="made", kind="rating", **selected)
    assert find_study(store, "made").size == 18
    assert "Systems: DeepL, Microsoft." in owner.get_text("/studies/made")


def test_source_column_is_selected_by_entered_language(owner):
    table = build_text_upload("ID;English;Indonesian (ID);A;B", "1;One;Satu;x;y", name="t.csv")
    assert preview_table(owner, table, source_language="id")[1]["column_source"] == "Indonesian (ID)"


@pytest.mark.parametrize(
    ("rows", "expected_warning"),
    [
        (["Text,A,B", "Uno,One,1."], "Choose the column that holds the source texts."),
        (["source,A,B", "Uno,One,Eins", "Dos,Two,", "Tres,Three,Drei"], "missing translations: 1 under B"),
        (["source,MT,DeepL", "Uno,One,Once"], "Systems to rate MT DeepL 1 sentence in 2 systems"),
        (["source,A,", "Uno,One,stray"], "Columns to read A column 3"),
        (["source,system,translation", "<b>Uno,A,One", "<b>Uno,B,1."], "Source A B <b>Uno One 1."),
    ],
)
def test_preview_warnings_name_no_command(owner, rows, expected_warning):
    preview_text, _ = preview_table(owner, build_text_upload(*rows, name="t.csv"))
    assert expected_warning in preview_text
    assert "--" not in preview_text


def test_damaged_workbook_is_rejected(owner):
    damaged = Upload("t.xlsx", WORKBOOK.content[:500])
    assert "Save the table again" in owner.post_and_get_error(
        "/new/table", [("items", damaged)], kind="rating"
    )


@pytest.mark.parametrize(
    "others",
    [
        {
            "Screen": cycle_labels("Checkout", "Home"),
            "Reviewer": cycle_labels("First", "Second"),
            "OK?": cycle_labels("Yes", "No"),
        },
        {"Last updated": [f"2026-01-01T10:{n:02}:00Z" for n in ROWS], "Path": [f"shop.s{n}" for n in ROWS]},
        {
            "German word count": [len(text.split()) for text in GERMAN],
            "German owner": cycle_labels("Web", "App"),
        },
        {"Source": cycle_labels("Website", "App", "Manual")},
        {"Source": [f"https://shop.example/{RNG.choice(WORDS)}" for _ in ROWS]},
    ],
)
def test_metadata_columns_are_ignored(owner, others):
    file = build_workbook(Test=others | TEST_SET)
    preview_text, selected = preview_table(owner, file, source_language="German")
    assert (selected["column_source"], selected["ticked"]) == ("German", [*ENGINES])
    assert f"Not rated: {', '.join(others)}" in preview_text
    assert set(read_items(file, columns={"source": "German"})["system"]) == {*ENGINES}
    if "Source" in others:
        with pytest.raises(InputError, match="'Source' holds labels"):
            read_items(file)


def get_answers(owner, *files, **fields):
    """Return the value of each answer that the preview offers, by its label."""
    uploads = [("items", file) for file in files]
    html = owner.post("/new/table", uploads, kind="rating", **fields).json()["html"]
    answers = re.findall(r'name="answer" value="([^"]*)">([^<]*)', html)
    return {unescape(label): unescape(value) for value, label in answers}


@pytest.mark.parametrize(
    "others",
    [
        {"Said of it": [" ".join(RNG.choices(WORDS, k=RNG.randint(2, 25))) for _ in ROWS]},
        {"Amazon": [text if n < 10 else None for n, text in enumerate(generate_translations())]},
        {"context": generate_translations()},
    ],
)
def test_ambiguous_column_needs_an_answer_before_the_study_is_created(owner, others):
    file, [header] = build_workbook(Test=others | TEST_SET), others
    selected = preview_table(owner, file, source_language="German")[1]
    rejection = owner.post_and_get_error("/new", [("items", file)], name="made", kind="rating", **selected)
    assert "unclear which columns are systems" in rejection
    assert "--" not in rejection
    answers = get_answers(owner, file, **selected)
    assert preview_table(owner, file, **selected, answer=answers[f"'{header}' is a system"])[1]["ticked"] == [
        header,
        *ENGINES,
    ]
    preview_text, selected = preview_table(owner, file, **selected, answer=answers["It is not a system"])
    assert selected["ticked"] == [*ENGINES]
    assert f"Not rated: {header}" in preview_text


def test_several_files_make_one_study(owner):
    files = [
        ("items", Upload(f"{name}.csv", pl.DataFrame({"source": GERMAN, "mt": texts}).write_csv().encode()))
        for name, texts in ENGINES.items()
    ]
    assert "40 sentences in 2 systems" in extract_text(
        owner.post("/new/table", files, kind="rating").json()["html"]
    )
    owner.submit_form("/new", files, name="made", kind="rating")
    assert "Systems: DeepL, Google." in owner.get_text("/studies/made")


@pytest.mark.parametrize("header", ["EN Reference", "English (human reference)", "Approved translation"])
def test_reference_is_rated_only_when_asked(owner, header):
    file = build_workbook(Test=TEST_SET | {header: (texts := generate_translations())})
    assert preview_table(owner, file)[1]["ticked"] == [*ENGINES]
    assert read_items(file, columns={"source": "German"})["reference"].to_list() == texts * 2
    items = read_items(file, columns={"source": "German", "systems": f"DeepL, {header}"})
    assert (set(items["system"]), items["reference"].count()) == ({"DeepL", header}, 0)


@pytest.mark.parametrize("header", ["MT", "Translation", "Target"])
def test_standard_header_does_not_hide_an_engine_column(store, owner, header):
    file = build_workbook(
        Test=TEST_SET | {header: generate_translations(), "Tuned, v2": generate_translations()}
    )
    selected = preview_table(owner, file)[1]
    owner.submit_form("/new", [("items", file)], name="made", kind="rating", **selected)
    assert f"Systems: DeepL, Google, {header}, Tuned, v2." in owner.get_text("/studies/made")
    with pytest.raises(InputError, match="both look like translations"):
        read_items(file, columns={"source": "German"})
    assert read_items(file, columns={"source": "German", "translation": header}).height == len(ROWS)


def test_post_edit_column_is_not_a_system():
    file = build_workbook(
        Test={"source": GERMAN, "translation": generate_translations(), "post_edit": generate_translations()}
    )
    assert read_items(file)["system"].to_list() == [None] * len(ROWS)


def test_header_containing_edit_substring_is_not_a_post_edit():
    file = build_workbook(
        Test={"source": GERMAN, "MT": generate_translations(), "Expedited": generate_translations()}
    )
    with pytest.raises(InputError, match="both look like translations"):
        read_items(file)


def test_reference_is_listed_as_unrated_column():
    table = build_text_upload("source,A,B,Approved text", "Uno,One,1st,First", name="t.csv")
    warnings = build_definition(InputFiles(table), {"pair": "es-en", "screening": False}).systems_summary
    assert warnings == "Systems: A, B. Columns that are kept and not rated: the reference."


def test_few_sources_with_many_translations_are_not_read_as_labels():
    file = build_workbook(
        Test={
            "source": cycle_labels(*GERMAN[:2]),
            "translation": GERMAN,
            "post_edit": generate_translations(),
        }
    )
    assert read_items(file)["segment"].n_unique() == 2


@pytest.mark.parametrize("terms", [3, 300])
def test_glossary_is_not_the_test_set(owner, terms):
    glossary = {"Source": WORDS[:terms], "Target": [word[::-1] for word in WORDS[:terms]]}
    file = build_workbook(**{"Glossary DE-EN": glossary, "MT test": {"Source": GERMAN, **ENGINES}})
    assert preview_table(owner, file, target_language="English")[1]["sheet"] == "MT test"
    with pytest.raises(InputError, match="the larger 'MT test'"):
        read_items(file)


def test_untranslated_row_is_kept_with_warning():
    table = build_text_upload("source,A,B", "Pagar,,", "Uno,One,1st", "Dos,Two,2nd", name="t.csv")
    definition = build_definition(InputFiles(table), {"pair": "es-en", "screening": False})
    assert definition.items.filter(system="A")["source"].to_list() == ["Pagar", "Uno", "Dos"]
    [warning] = definition.warnings
    assert warning.startswith("No system translated 'Pagar'.")


@pytest.mark.parametrize("header", ["reference-prompted", "reference-free"])
def test_system_with_reference_in_its_name_is_rated(header):
    items = read_items(build_text_upload(f"source,A,{header}", "Uno,One,1st", name="t.csv"))
    assert items["system"].to_list() == ["A", header]


def test_non_data_rows_are_skipped():
    rows = [
        "ID,source,A,B",
        ",Checkout,,",
        "1,Uno,One,1st",
        "2,Dos,Two,2nd",
        ",Total,2,2",
        ",Total: 2 strings,,",
    ]
    assert read_items(build_text_upload(*rows, name="t.csv"))["item"].to_list() == [
        "A:1",
        "A:2",
        "B:1",
        "B:2",
    ]


def test_warning_for_several_criteria_is_given_once():
    warnings = ["adequacy: Few raters.", "fluency: Few raters.", "Line 3: no score."]
    assert _merge_criterion_warnings(warnings, ["adequacy", "fluency"]) == [
        "Adequacy, Fluency: Few raters.",
        warnings[2],
    ]
