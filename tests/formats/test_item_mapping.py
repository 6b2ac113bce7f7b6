"""The mapping step for tables of items: what maps by itself, what is asked, and where the advice leads."""

import contextlib
import random

import polars as pl
import pytest
from helpers.item_tables import DESCRIPTIONS, OUTPUTS, SOURCES, WIDE, build_upload, build_workbook

from adequa.errors import InputError
from adequa.formats.items.multiple_files import read_item_files
from adequa.formats.items.reader import read_items
from adequa.formats.tables.mapping import MappingError
from adequa.formats.tables.source import Upload

LONG = WIDE.with_row_index("id", 1).unpivot(index=["id", "source"], variable_name="system")
LONG = LONG.rename({"value": "translation"})
EXPECTED = {*LONG["system", "source", "translation"].rows()}


def get_triples(items):
    return {*items["system", "source", "translation"].rows()}


def read_with_suggestions(files, *descriptions):
    """Answer each question with the first reading that contains the next of `descriptions`."""
    columns = {}
    for description in descriptions:
        with pytest.raises(MappingError) as raised:
            read_item_files(files, columns)
        columns |= next(
            interpretation.columns
            for interpretation in raised.value.interpretations
            if description in interpretation.description
        )
    return read_item_files(files, columns)


@pytest.mark.parametrize("name", ["context", "base + human feedback", "notes", "document", "gold", "model"])
def test_system_with_reserved_header_requires_mapping(name):
    file = build_upload(WIDE.rename({"C": name}))
    with pytest.raises(MappingError) as raised:
        read_items(file)
    assert raised.value.column == name
    assert set(read_with_suggestions([file], "is a system")["system"]) == {"A", "B", name}
    assert set(read_with_suggestions([file], "is not a system")["system"]) == {"A", "B"}


def test_suggested_mappings_resolve_mixed_column_roles():
    file = build_upload(WIDE.rename({"B": "context", "C": "Old text id"}))
    items = read_with_suggestions([file], "'Old text id' is not", "is a system")
    assert set(items["system"]) == {"A", "context"}


@pytest.mark.parametrize(
    "others",
    [
        {"Context": DESCRIPTIONS},
        {"Kommentar": [None, "Bitte noch einmal prüfen", None]},
        {"Bereich": ["news", "news", "news"], "Zeichen": [27, 20, 25]},
        {"Bereich": ["news", "chat", "law"]},
        {"Link": [f"https://shop.example/{name}" for name in "abc"]},
    ],
)
@pytest.mark.parametrize("systems", [["A", "B"], ["A"]])
def test_columns_that_fail_several_checks_are_kept_unrated(others, systems):
    frame = WIDE.select("source", *systems).hstack(pl.DataFrame(others))
    items = read_items(build_upload(frame))
    assert set(items["system"]) == {*systems}
    assert set(others) < set(items.columns)


@pytest.mark.parametrize(
    ("cells", "cause"),
    [(DESCRIPTIONS, "shares few words"), ([OUTPUTS["C"][0], None, None], "is mostly empty")],
)
def test_unknown_column_failing_one_check_requires_mapping(cells, cause):
    with pytest.raises(MappingError, match=f"'C' {cause}"):
        read_items(build_upload(WIDE.with_columns(C=pl.Series(cells))))


def test_unrelated_text_beside_single_system_requires_mapping():
    frame = WIDE.select("source", "A", Hinweis=pl.Series(DESCRIPTIONS))
    frame = pl.concat(frame.with_columns(pl.all() + f" {number}") for number in range(5))
    assert set(read_with_suggestions([build_upload(frame)], "'Hinweis' is not")["system"]) == {"A"}


@pytest.mark.parametrize(
    "cells", [["Bitte noch einmal prüfen", *[None] * 14], [c * 3 for c in "bcdfghjklmnpqrs"]]
)
def test_comment_column_beside_single_system_needs_no_mapping(cells):
    frame = pl.concat(WIDE.select(pl.col("source", "A") + f" {number}") for number in range(5))
    assert set(read_items(build_upload(frame.with_columns(Hinweis=pl.Series(cells))))["system"]) == {"A"}


def test_possible_reference_can_become_the_reference():
    items = read_with_suggestions([build_upload(WIDE.rename({"C": "Client reference"}))], "is the reference")
    assert items["reference"].to_list() == OUTPUTS["C"] * 2


@pytest.mark.parametrize(
    "rows",
    [
        ["Halber Preis,Half price,50% off", "Fünfzig Prozent,50%,50%"],
        ["Öffnen,Open,Unlock", "Sichern,Save,Store"],
        ["12,12,12", "Zwölf,Twelve,A dozen"],
        ["Ja,Yes,Yes", "Jawohl,Yes,Yes sir"],
        ["und/oder,and/or,and or", "Ein/Aus,On/Off,On or off"],
        ["Hallo,Hello,Hi", "Die Systemsprache,The system language is set,The language of the system is set"],
        ["Satz 1,a1,b1", "Satz 2,a2,b2"],
    ],
)
def test_sheet_of_two_rows_has_both_systems(rows):
    items = read_items(Upload("two.csv", "\n".join(["source,Alpha,Beta", *rows]).encode()))
    assert items["item"].to_list() == ["Alpha:1", "Alpha:2", "Beta:1", "Beta:2"]


@pytest.mark.parametrize("headers", [["translation"], ["A", "B"]])
@pytest.mark.parametrize(
    ("ids", "texts"), [(["a", "b"], ["a dog", "b side"]), (["save", "open"], ["Save", "Open"])]
)
def test_ids_that_occur_as_words_of_the_translations_stay_ids(ids, texts, headers):
    frame = pl.DataFrame({"id": ids, "source": SOURCES[:2]} | dict.fromkeys(headers, texts))
    assert read_items(build_upload(frame))["segment"].to_list() == ids * len(headers)


@pytest.mark.parametrize("cells", [DESCRIPTIONS, ["Ana Ott", "Ben Poe", "Chi Ray"]])
def test_unrelated_text_beside_a_target_column_is_kept_unrated(cells):
    items = read_items(build_upload(WIDE.select("source", target="A", Hinweis=pl.Series(cells))))
    assert items["translation", "Hinweis"].rows() == list(zip(OUTPUTS["A"], cells, strict=True))


def test_system_name_column_is_not_mistaken_for_translations():
    rows = [(name, f"Satz {n}", f"Text {name} {n}") for name in "AB" for n in (1, 2)]
    frame = pl.DataFrame(rows, schema=["provider", "source", "translation"], orient="row")
    assert get_triples(read_with_suggestions([build_upload(frame)], "'provider' names the systems")) == {
        *rows
    }


@pytest.mark.parametrize("name", ["MT v2", "System B"])
def test_known_header_beside_an_extended_one_is_one_of_the_systems(name):
    assert set(read_items(build_upload(WIDE.rename({"A": "MT", "B": name})))["system"]) == {"MT", name, "C"}


def test_system_that_repeats_a_short_translation_is_not_left_out():
    frame = pl.DataFrame(
        {
            "source": ["Ja", "Jawohl", "Jo", "Nein"],
            "A": ["Yes"] * 3 + ["No"],
            "B": ["Yes", "Yes sir", "Yeah", "No"],
        }
    )
    assert set(read_with_suggestions([build_upload(frame)], "is a system")["system"]) == {"A", "B"}


def test_hidden_column_is_a_system_only_if_named():
    file = build_workbook(WIDE, "B")
    assert set(read_items(file)["system"]) == {"A", "C"}
    assert get_triples(read_items(file, columns={"systems": "A,B,C"})) == EXPECTED


@pytest.mark.parametrize("ids", [["id"], ["segment"], ["row"], []])
def test_unknown_system_header_requires_mapping(ids):
    frame = LONG.with_columns(segment="id").with_row_index("row")
    frame = frame.select(*ids, "source", "translation", provider="system").rename({"row": "id"}, strict=False)
    items = read_with_suggestions([build_upload(frame)], "'provider' names the systems")
    assert get_triples(items) == EXPECTED
    assert items["segment"].n_unique() == 3


@pytest.mark.parametrize("ids", [["id"], []])
def test_several_translations_of_a_source_can_stay_without_systems(ids):
    frame = LONG.select(*ids, "source", "translation", provider="system")
    items = read_with_suggestions([build_upload(frame)], "without systems", *["of its own"] * len(ids))
    assert (items.height, items["system"].count(), items["segment"].n_unique()) == (9, 0, 3)


@pytest.mark.parametrize("id_header", ["segment", "id"])
@pytest.mark.parametrize("layout", ["long", "wide", "single"])
def test_per_domain_ids_require_mapping(layout, id_header):
    frame = {"long": LONG, "wide": WIDE.with_row_index("id", 1), "single": LONG.head(3).drop("system")}[
        layout
    ]
    frame = frame.with_columns(
        domain=pl.when(pl.col("id") < 3).then(pl.lit("news")).otherwise(pl.lit("chat"))
    )
    frame = frame.with_columns((pl.col("id") - 1) % 2 + 1).rename({"id": id_header})
    items = read_with_suggestions([build_upload(frame)], "'domain' names groups")
    segments = dict(zip(["news:1", "news:2", "chat:1"], SOURCES, strict=True))
    assert dict(items["segment", "source"].rows()) == segments
    assert items.height == (3 if layout == "single" else 9)


def test_unknown_translation_header_requires_mapping():
    file = build_upload(LONG.rename({"translation": "Ausgabe"}))
    assert get_triples(read_with_suggestions([file], "'Ausgabe' holds the translations")) == EXPECTED


def test_source_column_of_corpus_names_requires_mapping():
    file = build_upload(WIDE.rename({"source": "Vorlage"}).with_columns(Source=pl.lit("Web")))
    assert get_triples(read_with_suggestions([file], "'Vorlage' holds")) == EXPECTED


NAMES = [
    *("baseline", "context", "notes", "Comments", "status", "score", "MT", "Translation", "target", "output"),
    *("system", "model", "engine", "id", "key", "line", "document", "gold", "metric", "language", "original"),
    *(
        "final",
        "Human",
        "DeepL",
        "v2 (new)",
        "2024",
        "with reference",
        "approved run",
        "text",
        "a, b",
        "type",
    ),
]


@pytest.mark.parametrize("seed", range(60))
def test_wide_items_are_recoverable_under_any_column_labelling(seed):
    generator = random.Random(seed)
    names = dict(zip(OUTPUTS, generator.sample(NAMES, 3), strict=True))
    frame = WIDE.with_columns(Words=pl.Series([5, 4, 5])).rename(names)
    frame = frame.select(generator.sample(frame.columns, frame.width))
    expected = {(names[system], source, text) for system, source, text in EXPECTED}
    file = build_upload(frame)
    try:
        outcomes = [get_triples(read_items(file))]
    except MappingError as error:
        outcomes = []
        for interpretation in error.interpretations:
            with contextlib.suppress(InputError):
                outcomes.append(get_triples(read_items(file, columns=interpretation.columns)))
    assert expected in outcomes


@pytest.mark.parametrize("seed", range(8))
def test_long_items_are_invariant_to_column_labelling(seed):
    generator = random.Random(seed)
    names = dict(zip(OUTPUTS, generator.sample(NAMES, 3), strict=True))
    frame = LONG.with_columns(pl.col("system").replace(names))
    items = read_items(build_upload(frame.select(generator.sample(frame.columns, frame.width))))
    assert get_triples(items) == {(names[system], source, text) for system, source, text in EXPECTED}


def test_test_set_parts_are_numbered_consecutively():
    items = read_item_files([build_upload(WIDE[:2], "one.csv"), build_upload(WIDE[1:], "two.csv")], {})
    assert sorted(items.rows()) == sorted(read_items(build_upload(WIDE)).rows())


def test_files_with_other_systems_are_matched_by_source():
    files = [build_upload(WIDE.drop("C"), "one.csv"), build_upload(WIDE["source", "C"].reverse(), "two.csv")]
    assert sorted(read_item_files(files, {}).rows()) == sorted(read_items(build_upload(WIDE)).rows())


@pytest.mark.parametrize("ids", [["id"], []])
def test_per_system_files_take_system_name_from_file_name(ids):
    files = [
        build_upload(LONG.filter(system=name).select(*ids, "source", "translation"), f"{name}.csv")
        for name in OUTPUTS
    ]
    items = read_item_files(files, {})
    assert get_triples(items) == EXPECTED
    assert items["item"].to_list() == [f"{name}:{number}" for name in OUTPUTS for number in (1, 2, 3)]
    assert read_item_files(files, {"system": ""} | dict.fromkeys(["item"], "")).height == 9


def test_per_file_ids_are_qualified_by_file_name():
    parts = {"news.csv": WIDE[:2], "chat.csv": WIDE[2:]}
    items = read_item_files([build_upload(part.with_row_index("id", 1), n) for n, part in parts.items()], {})
    assert items.filter(system="A")["item"].to_list() == ["A:1", "A:2", "A:chat:1"]


def test_suggested_mapping_preserves_systems_of_other_files():
    files = [
        build_upload(WIDE.select("source", "A", context="B"), "one.csv"),
        build_upload(WIDE.select("source", "A", "C"), "two.csv"),
    ]
    assert set(read_with_suggestions(files, "is a system", "further system")["system"]) == {
        "A",
        "context",
        "C",
    }


def test_one_option_names_a_header_in_each_file():
    files = [
        build_upload(LONG[:6].rename({"system": "provider"}), "one.csv"),
        build_upload(LONG[3:].rename({"system": "Anbieter"}), "two.csv"),
    ]
    assert get_triples(read_with_suggestions(files, "'provider' names", "'Anbieter' names")) == EXPECTED


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (pl.col("translation") + "!", "'A:1' has one translation in one.csv and another in two.csv"),
        (pl.col("source").replace({SOURCES[0]: "Nein."}), "segment '1' has one source in one.csv"),
        (pl.lit("de-fr").alias("pair"), "one.csv has the language pair de-en, and two.csv has de-fr"),
    ],
)
def test_conflicting_files_are_rejected(change, message):
    frame = LONG.with_columns(pair=pl.lit("de-en"))
    with pytest.raises(InputError, match=message):
        read_item_files(
            [build_upload(frame, "one.csv"), build_upload(frame.with_columns(change), "two.csv")], {}
        )
