"""The mapping step for a crowd's translations: numbered columns, translators' names, and restarting ids."""

import contextlib
import random

import polars as pl
import pytest
from helpers.item_tables import DESCRIPTIONS, OUTPUTS, SOURCES, WIDE, build_upload, build_workbook

from adequa.errors import InputError
from adequa.formats.tables.mapping import MappingError
from adequa.formats.translations.mapping import read_crowd_sheet
from adequa.formats.translations.reader import read_translations

WORKERS = [["w7", "w8", "w9"], ["w8", "w5", "w7"]]
EXPECTED = {
    row
    for names, texts in zip(WORKERS, OUTPUTS.values(), strict=False)
    for row in zip(SOURCES, names, texts, strict=True)
}


def read_triples(frame, columns=None):
    file = build_upload(frame) if isinstance(frame, pl.DataFrame) else frame
    sheet = read_crowd_sheet(file, columns, ("de", "en"))
    return {*read_translations(sheet.table, sheet.columns)["source", "translator", "text"].rows()}


def read_with_suggestions(frame, description):
    with pytest.raises(MappingError) as raised:
        read_triples(frame)
    return read_triples(
        frame, next(r.columns for r in raised.value.interpretations if description in r.description)
    )


def build_slots(text_header, worker_header, workers=WORKERS):
    texts = {text_header.format(n): OUTPUTS[name] for n, name in enumerate("AB", 1)}
    return pl.DataFrame(
        {"source": SOURCES, **texts, **{worker_header.format(n): names for n, names in enumerate(workers, 1)}}
    )


def build_wide_triples(names):
    return {
        (s, names[system], text) for system in names for s, text in zip(SOURCES, OUTPUTS[system], strict=True)
    }


@pytest.mark.parametrize(
    ("text_header", "worker_header"),
    [
        ("Turk_Translation_{}", "WorkerID_{}"),
        ("Answer.translation{}", "MTurk worker {}"),
        ("Übersetzung {}", "Bearbeiter {}"),
        ("T{}", "W{}"),
        ("Translation ({})", "Translator ({})"),
        ("{}. Fassung", "worker_id_0{}"),
    ],
)
def test_numbered_columns_are_paired_by_number(text_header, worker_header):
    frame = build_slots(text_header, worker_header).with_columns(**{"Score 1": 4, "Score 2": 5})
    for seed in range(4):
        assert read_triples(frame.select(random.Random(seed).sample(frame.columns, frame.width))) == EXPECTED


def test_two_numbered_translation_groups_require_mapping():
    frame = build_slots("Turk_Translation_{}", "WorkerID_{}")
    frame = frame.with_columns(
        Pro_Translation_1=pl.Series(OUTPUTS["C"]), Pro_Translation_2=pl.Series(OUTPUTS["C"])
    )
    assert read_with_suggestions(frame, "'Turk_Translation_1'") == EXPECTED


def test_unknown_numbered_numeric_columns_require_mapping():
    frame = build_slots("Text {}", "Kennung {}", [[7, 8, 9], [8, 5, 7]])
    assert {name for _, name, _ in read_with_suggestions(frame, "names the translator")} == {
        "5",
        "7",
        "8",
        "9",
    }
    assert {name for _, name, _ in read_with_suggestions(frame, "by one translator")} == {"Text 1", "Text 2"}


def test_translators_name_may_contain_any_word():
    names = {"A": "Wang Bing", "B": "Sue Best", "C": "Ira Gold"}
    assert read_triples(WIDE.rename(names)) == build_wide_triples(names)


@pytest.mark.parametrize("name", ["Final", "Gold standard", "DeepL", "Sid", "Doc", "Notes"])
def test_ambiguous_translator_header_requires_mapping(name):
    frame = WIDE.rename({"C": name})
    assert read_with_suggestions(frame, "is a translator") == build_wide_triples(
        {"A": "A", "B": "B", "C": name}
    )
    assert read_with_suggestions(frame, "is not a translator") == build_wide_triples({"A": "A", "B": "B"})


@pytest.mark.parametrize("header", ["reference", "Ref", "English (reference)"])
def test_reference_column_is_not_read_as_translator(header):
    assert read_triples(WIDE.rename({"C": header})) == build_wide_triples({"A": "A", "B": "B"})


def test_unrelated_text_under_unknown_header_requires_mapping():
    with pytest.raises(MappingError, match="'Hinweis' shares few words"):
        read_triples(WIDE.with_columns(Hinweis=pl.Series(DESCRIPTIONS)))


def test_constant_translator_column_requires_mapping():
    triples = read_with_suggestions(WIDE.with_columns(C=pl.lit("No idea, sorry.")), "is a translator")
    assert {name for _, name, _ in triples} == {"A", "B", "C"}


def test_unrelated_answer_is_read_where_every_translator_did_few_rows():
    frame = pl.concat(
        [WIDE[[index]].rename({name: f"{name}{index}x" for name in OUTPUTS}) for index in range(3)],
        how="diagonal",
    ).with_columns(Dan=pl.Series([DESCRIPTIONS[0], None, None]))
    assert {name for _, name, _ in read_triples(frame)} == {*frame.columns} - {"source"}


def test_header_translator_names_the_translators_whatever_its_cells():
    frame = WIDE.select("source", translator="A", text="B")
    assert read_triples(frame) == {*frame.rows()}


def test_hidden_column_is_not_read_as_translator():
    assert read_triples(build_workbook(WIDE, "B")) == build_wide_triples({"A": "A", "C": "C"})


@pytest.mark.parametrize("layout", ["wide", "long", "long without sources"])
def test_per_domain_segment_ids_require_mapping(layout):
    frame = pl.concat(
        WIDE.with_row_index("segment").with_columns(pl.exclude("segment") + ending, domain=pl.lit(domain))
        for domain, ending in (("news", ""), ("chat", " :-)"))
    )
    if layout != "wide":
        frame = frame.unpivot(
            index=["domain", "segment", "source"], variable_name="translator", value_name="text"
        )
    file = build_upload(frame.drop("source") if "without" in layout else frame)
    with pytest.raises(MappingError) as raised:
        read_crowd_sheet(file, None, ("de", "en"))
    sheet = read_crowd_sheet(file, raised.value.interpretations[0].columns, ("de", "en"))
    assert (
        read_translations(sheet.table, sheet.columns)["segment"].value_counts()["count"].to_list() == [3] * 6
    )


NAMES = [
    *("Li Bing", "Tom Best", "Gold", "Final", "Google", "Name", "Author", "Text", "Answer", "English", "Doc"),
    *(
        "Sid",
        "Line",
        "No",
        "Id",
        "Worker 1",
        "Worker 2",
        "Text 1",
        "Text 2",
        "Ana 1",
        "Ana 2",
        "Client reference",
    ),
    *(
        "Notes",
        "Ana (native)",
        "Ana (fluent)",
        "Seconds",
        "Model",
        "Translator A",
        "Translation A",
        "Feedback",
    ),
]


@pytest.mark.parametrize("seed", range(40))
def test_translations_are_recoverable_under_any_column_labelling(seed):
    generator = random.Random(seed)
    names = dict(zip(OUTPUTS, generator.sample(NAMES, 3), strict=True))
    frame = WIDE.with_columns(Words=pl.Series([5, 4, 5])).rename(names)
    frame = frame.select(generator.sample(frame.columns, frame.width))
    try:
        outcomes = [read_triples(frame)]
    except MappingError as error:
        outcomes = []
        for interpretation in error.interpretations:
            with contextlib.suppress(InputError):
                outcomes.append(read_triples(frame, interpretation.columns))
    assert build_wide_triples(names) in outcomes
