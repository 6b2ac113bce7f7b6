"""A table reads the same in every serialization, and any content is read or rejected with a message."""

import csv
import io
import json
import re

import openpyxl
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from adequa.errors import InputError
from adequa.formats.history import HistoryOptions, read_history
from adequa.formats.items.reader import read_items
from adequa.formats.questionnaire import read_grades
from adequa.formats.ratings.reader import read_gold, read_ratings
from adequa.formats.tables import delimited
from adequa.formats.tables.source import Upload, read_toml
from adequa.formats.translations.effort import read_translations_with_effort
from adequa.formats.translations.reader import read_translations, read_votes

HEADER = ["rater", "system", "segment", "score", "text"]
ROWS = st.lists(
    st.tuples(
        st.sampled_from(["anna", "José", "007", "NA", "李 明", "O'Neil", "1e5"]),
        st.sampled_from(["base+ft", "DeepL, v2", "a;b"]),
        st.integers(1, 9).map(str),
        st.integers(2, 10).map(lambda half: half / 2),
        st.text("ab ,;|\t\n\"'é😀", max_size=8).map(lambda text: f"A{text}."),
    ),
    min_size=1,
    max_size=6,
)


@st.composite
def draw_delimited_file(draw, rows):
    delimiter, end = draw(st.sampled_from(",;\t|")), draw(st.sampled_from(["\n", "\r\n"]))
    style = draw(st.sampled_from([str, str.upper, str.title, " {} ".format]))
    above = draw(st.sampled_from([[], [["Results, March"], []], [[""] * 5]]))
    below = draw(st.sampled_from([[], [[]], [[""] * 5] * 2]))
    empty_cells = [""] * draw(st.integers(0, 1))
    number = (lambda score: f"{score:g}".replace(".", ",")) if delimiter == ";" else str
    lines = [[*map(style, HEADER)], *([*row[:3], number(row[3]), row[4]] for row in rows)]
    order = draw(st.permutations(range(5)))
    quoting = draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
    writer = csv.writer(buffer := io.StringIO(), delimiter=delimiter, lineterminator=end, quoting=quoting)
    writer.writerows([*above, *([line[index] for index in order] + empty_cells for line in lines), *below])
    text = buffer.getvalue().removesuffix(draw(st.sampled_from(["", end])))
    return Upload("t.txt", text.encode(draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]))))


@st.composite
def draw_json_file(draw, rows):
    options = {"ensure_ascii": draw(st.booleans()), "sort_keys": draw(st.booleans())}
    records = [dict(zip(HEADER, row, strict=True)) for row in rows]
    forms = [
        *(end.join(json.dumps(record, **options) for record in records) for end in ("\n", "\r\n", "\n\n")),
        json.dumps(records, **options),
        json.dumps({"data": records}, indent=2, **options),
    ]
    return Upload("t.txt", draw(st.sampled_from(forms)).encode(draw(st.sampled_from(["utf-8", "utf-16"]))))


def build_xlsx(rows):
    workbook = openpyxl.Workbook()
    for row in (["Results"], [], HEADER, *rows):
        workbook.active.append(row)
    workbook.save(buffer := io.BytesIO())
    return Upload("t", buffer.getvalue())


def build_parquet(rows):
    pl.DataFrame(rows, HEADER, orient="row").write_parquet(buffer := io.BytesIO())
    return Upload("t", buffer.getvalue())


def assert_reads_as(file, rows):
    read = read_ratings(file).rows
    assert read.select("rater", "output", "score").rows() == [(r[0], f"{r[1]}:{r[2]}", r[3]) for r in rows]
    texts = read_translations(file, {"translator": "rater"})
    assert texts.select("translator", "segment", "text").rows() == [(r[0], r[2], r[4]) for r in rows]


@settings(max_examples=100)
@given(ROWS, st.data())
def test_table_reads_the_same_however_its_text_is_saved(rows, data):
    assert_reads_as(data.draw(draw_delimited_file(rows) | draw_json_file(rows)), rows)


@pytest.mark.parametrize("save", [build_xlsx, build_parquet, lambda rows: pd.DataFrame(rows, columns=HEADER)])
@settings(max_examples=3)
@given(rows=ROWS)
def test_table_reads_the_same_in_other_formats(save, rows):
    assert_reads_as(save(rows), rows)


@settings(max_examples=200)
@given(st.text('a,""\r\n', max_size=12).map(lambda text: f"{text}\n"), st.integers(1, 5))
def test_regular_quoting_is_that_of_the_csv_grammar_wherever_the_file_is_cut(text, step):
    cell = r'(?:"(?:[^"]|"")*"|(?:[^",\r\n]|\r(?!\n))*)'
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "_CHUNK_BYTES", step)
        actual = delimited._is_well_quoted(delimited._escape_lone_returns(f"a\n{text}".encode()), ",")
    assert actual == bool(re.fullmatch(rf"{cell}(?:(?:,|\r?\n){cell})*", text))


TIMES = "".join(f"w{n},2020-01-01 10:0{n},2020-01-01 10:1{n},0.5\n" for n in range(4))
SAMPLES = {
    "ratings": (read_ratings, "rater,item,score,type,gold\na,1,4,TGT,3\nb,1,5,BAD,3\nb,2,1,TGT,\n"),
    "json": (read_ratings, '{"rater":"a","item":1,"score":4}\n{"rater":"b","item":1,"score":2.5}\n'),
    "appraise": (read_ratings, "a,A,1,TGT,eng,deu,70,d,False,[],1,2\nb,A,1,TGT,eng,deu,60,d,False,[],1,2\n"),
    "mqm": (
        read_ratings,
        "system\tdoc\tseg_id\trater\tsource\ttarget\tcategory\tseverity\nA\td\t1\tr\tx\t<v>y</v>\tOther\tMajor\n",
    ),
    "gold": (read_gold, "A\t1.5\nA\tNone\nB\t2\nB\t3\n"),
    "items": (read_items, "id,source,DeepL,Google\n1,Uno,One,A one\n2,Dos,Two,A two\n"),
    "xliff": (
        read_items,
        '<xliff version="1.2" xmlns="urn:oasis:names:tc:xliff:document:1.2"><file source-language="es" '
        'target-language="en"><body><trans-unit id="1"><source>Uno</source><target>One<x id="1"/></target>'
        "</trans-unit></body></file></xliff>",
    ),
    "translations": (
        read_translations_with_effort,
        "segment,translator,text,seconds,pasted\n1,a,One,5,10%\n1,b,A,9,0\n",
    ),
    "votes": (read_votes, "segment,winner,loser\n1,a,b\n1,b,c\n"),
    "grades": (read_grades, "system,indicator,l1,l2,l3,l4,l5\nA,Style,1,2,3,4,5\nB,Style,5,4,3,2,1\n"),
    "history": (
        lambda file: read_history(file, HistoryOptions(("es", "en"))),
        f"worker,started,ended,reward\n{TIMES}",
    ),
    "settings": (read_toml, 'pair = "es-en"\n[systems]\nA = "a.txt"\nsizes = [1, 2]\n'),
}
SPECIAL_BYTES = [
    *b'NA -1 1e308 nan 99999999999999999999 null [] {} " \\ud83d * ^a$ # row score item'.split(),
    b"\n",
    b"\0",
]
EDITS = st.lists(
    st.tuples(st.integers(0, 200), st.sampled_from(SPECIAL_BYTES) | st.binary(max_size=6)), max_size=3
)


@pytest.mark.parametrize("kind", SAMPLES)
@settings(max_examples=30)
@given(edits=EDITS)
def test_damaged_file_raises_only_errors_naming_the_file(kind, edits):
    read, sample = SAMPLES[kind]
    pieces = re.split(rb"(\W)", sample.encode())
    for offset, piece in edits:
        pieces[offset % len(pieces)] = piece
    error_message = None
    try:
        read(Upload("the file", b"".join(pieces)))
    except InputError as error:
        error_message = str(error)
    assert error_message is None or (edits and "the file" in error_message)


@given(st.sampled_from([b"", b"\xff\xfe", b"{", b"<?xml", b"PK\x03\x04", b"rater,item,score\n"]), st.binary())
def test_arbitrary_bytes_raise_only_errors_naming_the_file(start, rest):
    with pytest.raises(InputError, match="the file"):
        read_items(Upload("the file", start + rest))
