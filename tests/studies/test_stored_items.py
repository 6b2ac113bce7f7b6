"""The rows that creating a rating study and adding to it store, and what both read."""

import json

import pytest
import sqlalchemy as sa
from helpers.studies import build_sample_inputs, make_study

from adequa.formats.tables import reader
from adequa.formats.tables.source import Upload
from adequa.studies import management
from adequa.studies.input_files import InputFiles
from adequa.studies.kinds.rating.stored_items import StoredItems
from adequa.studies.kinds.rating.tables import items
from adequa.studies.store.schema import units


def build_inputs(rows):
    return InputFiles(Upload("items.jsonl", "\n".join(map(json.dumps, rows)).encode()))


def load_column(store, column):
    with store.read() as connection:
        return connection.scalars(sa.select(column).order_by(column.table.c.id)).all()


def test_content_has_only_the_optional_keys_that_have_a_value(store):
    text, name = 'say "}" \\ \t\u2028 你好 😀', 'a"],['
    row = {"source": "uno", "translation": text, "system": name}
    rows = [row | {"document": name, "instructions": "{x}", "note": text}, row | {"source": "dos"}]
    make_study(store, build_inputs(rows))
    shared = {"translation": text, "reference": None}
    assert [*map(json.loads, load_column(store, units.c.content))] == [
        shared | {"source": "uno", "instructions": "{x}", "place": [name, name, 0]},
        shared | {"source": "dos"},
    ]
    assert [*map(json.loads, load_column(store, items.c.extra))] == [
        {"instructions": "{x}", "note": text},
        {"instructions": None, "note": None},
    ]


@pytest.mark.parametrize(
    ("first", "second", "unit_count"),
    [
        ("caf\u00e9", "cafe\u0301", 1),
        ("\ud55c", "\u1112\u1161\u11ab", 1),
        ("\u212b", "\u00c5", 1),
        ("a b", "\u3000a b\x1f", 1),
        ("a b", "a  b", 2),
        ("\ufb01n", "fin", 2),
    ],
)
@pytest.mark.parametrize("is_added_later", [False, True])
def test_canonically_equivalent_outputs_share_a_unit(store, first, second, unit_count, is_added_later):
    rows = [
        {"source": "uno", "system": name, "translation": text} for name, text in (("A", first), ("B", second))
    ]
    study = make_study(store, build_inputs(rows[:1] if is_added_later else rows))
    management.add_study_items(store, study, build_inputs(rows[1:]))
    assert load_column(store, items.c.unit_id) == [1, unit_count]


@pytest.mark.parametrize(
    ("segment_ids", "expected_indices"),
    [
        (["s10", "s9", "s09"], [2, 1, 0]),
        (["s10", "t9", "s1"], [0, 1, 2]),
        (["s10", "s9", "end"], [0, 1, 2]),
    ],
)
def test_segments_are_sorted_by_number_only_under_one_prefix(store, segment_ids, expected_indices):
    rows = [
        {"segment": each, "document": "d", "source": f"frase {each}", "translation": "text"}
        for each in segment_ids
    ]
    make_study(store, build_inputs(rows))
    assert load_column(store, items.c.place) == expected_indices


def test_only_segments_with_an_added_source_have_all_their_texts_loaded(store):
    study = make_study(store)
    sources = study.kind.read_items(build_sample_inputs(3, first=9), study.spec)["source"]
    with store.read() as connection:
        stored = StoredItems(connection, study.id, sources)
    assert (stored.items.height, stored.segments.height) == (20, 10)
    assert sorted(stored.candidates["segment_id"]) == ["10", "10", "9", "9"]


def test_table_is_decoded_once_for_its_settings_and_its_items(store, monkeypatch):
    def record_and_decode(name, *arguments):
        decoded_names.append(name)
        return decode_text(name, *arguments)

    decoded_names, decode_text = [], reader.decode_text
    monkeypatch.setattr(reader, "decode_text", record_and_decode)
    make_study(store, build_inputs([{"source": "uno", "translation": "one"}]))
    assert decoded_names == ["items.jsonl"]
