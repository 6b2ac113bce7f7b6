"""Tests of matching the rows of an added file to a study's stored items."""

import pytest
from helpers.studies import build_text_upload, make_study

from adequa.errors import InputError
from adequa.studies import management
from adequa.studies.input_files import InputFiles
from adequa.studies.kinds.rating.results import read_ratings
from adequa.studies.study import AddItemsResult, find_study

FIRST_SHEET = ("id,source,DeepL,Google", "1,Uno y dos.,d1,g1", "2,Tres.,d2,g2", "3,Cuatro.,d3,g3")


def make_table(*rows):
    return InputFiles(build_text_upload(*rows, name="sheet.csv"))


def get_rows(store, study, *columns):
    with store.read() as connection:
        return read_ratings(connection, study).items.select(columns).rows()


@pytest.fixture
def study(store):
    return make_study(store, make_table(*FIRST_SHEET))


@pytest.mark.parametrize(
    "rows",
    [
        ("id,source,MT", "1,Uno y dos.,m1", "2,Tres.,m2", "3,Cuatro.,m3"),
        ("source,MT", "Cuatro.,m3", "Uno y dos.,m1", "Tres.,m2"),
        ("id,source,MT", "s-7,Uno y dos.,m1", "s-8,Tres.,m2", "s-9,Cuatro.,m3"),
        ("id,source,MT", "0,Uno y dos.,m1", "1,Tres.,m2", "2,Cuatro.,m3"),
        ("id,source,system,translation", "3,Uno y dos.,MT,m1", "1,Tres.,MT,m2", "2,Cuatro.,MT,m3"),
        ("source,MT", "Uno\u00a0y  dos.,m1", "Tres.\u200b,m2", "Cuatro.\u202f,m3"),
        ("id,source,MT", "1,Uno\u00a0y dos.,m1", "2,Tres.,m2", "3,Cuatro.,m3"),
    ],
)
def test_added_system_joins_the_segments_with_its_sources(store, study, rows):
    assert management.add_study_items(store, study, make_table(*rows)) == AddItemsResult(3, 0, 0)
    assert sorted(get_rows(store, study, "system", "segment", "source", "translation")[6:]) == [
        ("MT", "1", "Uno y dos.", "m1"),
        ("MT", "2", "Tres.", "m2"),
        ("MT", "3", "Cuatro.", "m3"),
    ]


def test_two_systems_may_use_the_same_item_ids(store):
    study = make_study(store, make_table("id,system,source,translation", "1,A,Uno.,a1", "2,A,Dos.,a2"))
    management.add_study_items(
        store, study, make_table("id,system,source,translation", "1,B,Uno.,b1", "2,B,Dos.,b2")
    )
    assert get_rows(store, study, "item", "segment")[2:] == [("B:1", "1"), ("B:2", "2")]


def test_single_column_keeps_repeated_source_in_two_segments(store):
    study = make_study(store, make_table("source,A,B", "Sí.,a1,b1", "No.,a2,b2", "Sí.,a3,b3"))
    management.add_study_items(store, study, make_table("source,MT", "Sí.,m1", "No.,m2", "Sí.,m3"))
    assert get_rows(store, study, "item", "translation")[6:] == [(f"MT:{n}", f"m{n}") for n in (1, 2, 3)]


def test_same_output_under_other_ids_adds_nothing(store, study):
    rows = ("id,source,DeepL,Google", "a,Tres.,d2,g2", "b,Cuatro.,d3\u00a0,g3")
    assert management.add_study_items(store, study, make_table(*rows)) == AddItemsResult(0, 0, 4)


def test_respelled_system_name_is_the_stored_system(store, study):
    added = management.add_study_items(store, study, make_table("source,Deepl,google", "Cinco.,d4,g4"))
    assert get_rows(store, study, "item", "system")[6:] == [("DeepL:4", "DeepL"), ("Google:4", "Google")]
    assert "'Deepl' was read as the study's system 'DeepL'." in added.warnings


@pytest.mark.parametrize(
    ("added_name", "stored_name", "is_same"),
    [("gpt 4", "GPT-4", True), ("ＤeepL.", "DeepL", True), ("v11", "v1.1", False), ("r-11", "r-1-1", False)],
)
def test_system_names_match_after_normalization(store, added_name, stored_name, is_same):
    study = make_study(
        store, InputFiles(source=build_text_upload("Uno."), systems={stored_name: build_text_upload("One.")})
    )
    management.add_study_items(
        store,
        study,
        InputFiles(source=build_text_upload("Dos."), systems={added_name: build_text_upload("Two.")}),
    )
    assert get_rows(store, study, "system")[1] == (stored_name if is_same else added_name,)


@pytest.mark.parametrize(
    "rows",
    [
        ("source,DeepL", "Cuatro.,changed", "Nuevo.,d4"),
        ("id,source,DeepL", "x,Uno y dos.,changed", "y,Tres.,d2"),
        ("source,Deepl", "Uno y dos.,changed"),
    ],
)
def test_changed_output_is_rejected_regardless_of_row_identity(store, study, rows):
    with pytest.raises(InputError, match="new system name"):
        management.add_study_items(store, study, make_table(*rows))
    assert len(get_rows(store, study, "item")) == 6


def test_changed_output_is_rejected_in_a_study_without_systems(store):
    study = make_study(store, make_table("source,MT", "Uno.,one", "Dos.,two"))
    with pytest.raises(InputError, match="another translation"):
        management.add_study_items(store, study, make_table("source,MT", "Dos.,changed"))


def test_study_without_systems_accepts_further_translations_with_new_ids(store):
    study = make_study(store, make_table("item,source,translation", "a,Uno.,one"))
    management.add_study_items(store, study, make_table("item,source,translation", "b,Uno.,a single"))
    assert get_rows(store, study, "item", "segment") == [("a", "a"), ("b", "a")]


def test_rows_without_ids_or_systems_get_unique_item_ids(store):
    study = make_study(store, make_table("source,MT", "Uno.,one", "Uno.,a single", "Dos.,two"))
    added = management.add_study_items(
        store, study, make_table("source,MT", "Tres.,three", "Tres.,3", "Dos.,two")
    )
    assert added == AddItemsResult(2, 0, 1)
    item_ids, segment_ids = zip(*get_rows(store, study, "item", "segment"), strict=True)
    assert (len(set(item_ids)), len(set(segment_ids))) == (5, 3)


def test_partial_coverage_gives_a_warning(store, study):
    added = management.add_study_items(store, study, make_table("source,Azure", "Tres.,a2"))
    assert "Of the study's 3 segments, Azure has 1." in " ".join(added.warnings)


@pytest.mark.parametrize("has_ids", [True, False])
def test_sentence_that_recurs_in_another_test_set_is_a_new_segment(store, has_ids):
    def make_batch(first, output):
        rows = [(n, f"Frase {n}.", f"Sentence {n}.") for n in range(first, first + 9)]
        rows = [("id", "source", "A"), *rows, (first + 9, "Gracias.", output)]
        return make_table(*(",".join(map(str, row[not has_ids :])) for row in rows))

    study = make_study(store, make_batch(1, "Thanks."))
    added = management.add_study_items(store, study, make_batch(11, "Thank you."))
    assert added == AddItemsResult(10, 0, 0)
    assert "'Gracias.'" in added.warnings[0]


def test_known_sentence_in_a_new_document_is_a_new_segment(store):
    study = make_study(store, make_table("document,source,A", "x,Un gato.,A cat.", "x,Duerme.,It sleeps."))
    rows = ("document,source,A", "y,Una mujer.,A woman.", "y,Duerme.,She sleeps.")
    assert management.add_study_items(store, study, make_table(*rows)) == AddItemsResult(2, 0, 0)


def test_questionnaire_deduplicates_normalized_items(store):
    first = InputFiles(
        source=build_text_upload("Uno y dos."),
        systems={"DeepL": build_text_upload("d"), "Google": build_text_upload("g")},
    )
    study = make_study(store, first, kind="questionnaire")
    repeated = InputFiles(
        source=build_text_upload("Uno\u00a0y dos."), systems={"Deepl": build_text_upload("d")}
    )
    assert management.add_study_items(store, study, repeated) == AddItemsResult(0, 0, 1)


@pytest.mark.parametrize(
    "rows", [("source", "Uno\u00a0y dos.", "Nuevo."), ("segment,source", "x,Uno y dos.", "y,Nuevo.")]
)
def test_translation_study_does_not_duplicate_sentences(store, rows):
    first = InputFiles(source=build_text_upload("Uno y dos.", "Tres."))
    study = make_study(store, first, kind="translation", ratings_per_item=None)
    assert management.add_study_items(store, study, make_table(*rows)) == AddItemsResult(1, 0, 1)
    assert find_study(store, study.name).size == 3
