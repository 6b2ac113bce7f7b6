import io
import zipfile

import openpyxl
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from adequa.errors import InputError, LimitError
from adequa.formats.tables import workbooks
from adequa.formats.tables.reader import read_table
from adequa.formats.tables.source import Upload

EXPECTED = ("item", "rater", "score")
ROWS = [("007", "NA", "4"), ("2", "José", "5")]


def read_text_table(text, name="t.csv"):
    return read_table(Upload(name, text.encode()), EXPECTED)


def build_workbook(**sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
    workbook.save(buffer := io.BytesIO())
    return Upload("t.xlsx", buffer.getvalue())


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("item,rater,score\n007,NA,4\n2,José,5", [2, 3]),
        ("item;rater;score\r\n007;NA;4\r\n2;José;5\r\n", [2, 3]),
        ("item|rater|score\r007|NA|4\r2|José|5\r", [2, 3]),
        ("item,rater,score\r\r\n007,NA,4\r\r\n2,José,5\r\r\n", [2, 3]),
        ('"item"\t"rater"\t"score"\n"007"\t"NA"\t4\n"2"\t"José"\t5\n', [2, 3]),
        ("sep=;\nitem;rater;score\n007;NA;4\n2;José;5\n", [3, 4]),
        ("Scores, by item, in March\n\nitem,rater,score\n007,NA,4\n\n,,\n2,José,5\n\n", [4, 7]),
        ("Score,,\nitem,rater,score\n007,NA,4\n2,José,5\n", [3, 4]),
        ("item,rater,score\n007,NA,4,,\n2,José,5,\n", [2, 3]),
        (",item,rater,score,\n,007,NA,4,\n,2,José,5,\n", [2, 3]),
        ('item, rater, score\n007, "NA", 4\n2, José, 5\n', [2, 3]),
        ("item,rater,score\n007,NA,4\nitem,rater,score\n2,José,5\n", [2, 4]),
        ('item rater\tscore\n 007   "NA"\t4\n2 José 5 \n', [2, 3]),
        ("```csv\nitem,rater,score\n007,NA,4\n2,José,5\n```\n", [3, 4]),
        ('{"item":"007","rater":"NA","score":4}\n\n// x\n{"score":5,"item":2,"rater":"José"}\n', [1, 4]),
        ('[{"item":"007","rater":"NA","score":4},\n{"item":2,"rater":"José","score":5}]', [1, 2]),
    ],
)
def test_common_variants_of_a_table_are_read(text, lines):
    read = read_text_table(text)
    assert read.frame.columns == list(EXPECTED)
    assert read.frame.rows() == ROWS
    assert read.lines.to_list() == lines


@pytest.mark.parametrize(
    "cells",
    [
        ['"Stop," she said', 'a 5" disk'],
        ['"A quotation that runs', 'on to the next segment"'],
        ['"Hello"', "plain"],
        ['"Yes, please"', "no, thanks"],
        ['"unclosed', "plain"],
    ],
)
def test_quotation_marks_are_text_in_unquoted_tsv(cells):
    text = "item\trater\n" + "".join(f"{index}\t{cell}\n" for index, cell in enumerate(cells))
    assert read_text_table(text).frame["rater"].to_list() == cells


def test_tsv_quoted_by_a_spreadsheet_is_read():
    read = read_text_table('item\trater\n1\t"said ""no"""\n2\t"two\nlines"\n3\t"a, b"\n')
    assert read.frame["rater"].to_list() == ['said "no"', "two\nlines", "a, b"]
    assert read.lines.to_list() == [2, 3, 5]


def test_stray_quotes_in_typed_csv_are_text():
    assert read_text_table('item,rater\n1,a 5" disk\n2,"b, c"\n').frame["rater"].to_list() == [
        'a 5" disk',
        "b, c",
    ]
    assert read_text_table('item,rater\n1,"No" he said\n2,b\n').frame["rater"].to_list() == [
        '"No" he said',
        "b",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("item,rater,score\n1,a,4\n2,b,3,5\n", "line 3: 4 cells, but the header has 3"),
        ('item,rater,score\n1,"a,b",4\n2,"b,3\n3,c,3\n', "line 3: a quotation mark"),
        ("item,rater,score\n", "no rows"),
        ('{"item":1}\n{"item":}\n', "line 2: this is not valid JSON"),
        ('{"item":1}\n[1]\n', "line 2: expected an object"),
        ('{"item":"\\ud83d"}\n', "half of a"),
    ],
)
def test_malformed_table_error_includes_line_number(text, message):
    with pytest.raises(InputError, match=message):
        read_text_table(text)


@pytest.mark.parametrize(
    ("cell", "number"),
    [
        ("3,5", 3.5),
        (" 4 ", 4),
        ("−2", -2),
        ("４", 4),
        ("85%", 85),
        ("4 - Good", 4),
        ("1e-3", 0.001),
        ("N/A", None),
    ],
)
def test_common_number_notations_are_parsed(cell, number):
    assert read_text_table(f"item\tscore\n1\t{cell}\n").parse_numbers("score").to_list() == [number]


@pytest.mark.parametrize("cell", ["1,234", "inf", "3-4", "about 5", "#DIV/0!", "4/5", "3 or 4"])
def test_ambiguous_numbers_are_rejected(cell):
    with pytest.raises(InputError, match=f"line 3: '{cell}' under 'score'"):
        read_text_table(f"item\tscore\n1\t2\n2\t{cell}\n").parse_numbers("score")


def test_decimal_comma_is_inferred_from_table():
    assert read_text_table("item;score\n1;1,234\n").parse_numbers("score").to_list() == [1.234]
    assert read_text_table("item\tscore\n1\t1,234\n2\t0,5\n").parse_numbers("score").to_list() == [1.234, 0.5]


def test_workbook_table_is_located_after_front_matter():
    rows = [[], [None, "March"], [None, *EXPECTED], [None, "007", "NA", 4], [], [None, 2, "José", 1 / 3]]
    read = read_table(build_workbook(About=[["Read me"], ["please"]], Data=rows), EXPECTED)
    assert read.frame.select("item", "rater").rows() == [("007", "NA"), ("2", "José")]
    assert read.parse_numbers("score").to_list() == pytest.approx([4, 1 / 3], abs=1e-15)
    assert read.format_location(1) == "t.xlsx, row 6"


def test_no_sheet_of_ratings_is_skipped():
    with pytest.raises(InputError, match="'Ann', 'Bob' each hold"):
        read_table(build_workbook(Ann=[EXPECTED, ROWS[0]], Bob=[EXPECTED, ROWS[1]]), EXPECTED)


@pytest.mark.parametrize("value", ["4", "4.0", "1.10", "-0.25", "123456789012345678901", "true"])
def test_json_values_stay_as_written(value):
    read = read_text_table(f'{{"item": {value}, "rater": ""}}\n{{"item": "x", "rater": "\\u00e9"}}\n')
    assert read.frame.rows() == [(value.removesuffix(".0"), None), ("x", "é")]
    assert read.lines.to_list() == [1, 2]


def test_pandas_frame_is_read():
    frame = pd.DataFrame({"item": [12, None], "rater": ["NA", None], "score": [3.5, 4]})
    assert read_table(frame).frame.rows() == [("12", "NA", "3.5"), (None, None, "4")]
    assert read_table(frame.set_index("rater")).frame["rater"].to_list() == ["NA", None]


def test_parquet_file_is_read():
    pl.DataFrame(ROWS, schema=EXPECTED, orient="row").write_parquet(buffer := io.BytesIO())
    assert read_table(Upload("t.parquet", buffer.getvalue())).frame.rows() == ROWS


def test_unsupported_source_type_is_rejected():
    with pytest.raises(InputError, match="not list"):
        read_table([1])


def test_tables_past_a_limit_are_rejected(monkeypatch):
    with pytest.raises(LimitError, match="2,001 columns"):
        read_text_table("a," * 2000 + "a\n1\n")
    for depth in (40, 100_000):
        with pytest.raises(LimitError, match="nested"):
            read_text_table('{"item":' + "[" * depth + "]" * depth + "}")
    with pytest.raises(LimitError, match=r"line 2.*20,000 characters"):
        read_text_table("item,rater\n1," + "x" * 20_001).get_texts("rater")
    workbook = openpyxl.Workbook()
    workbook.active["A1"], workbook.active["ZZ1000000"] = "item", "x"
    workbook.save(buffer := io.BytesIO())
    with pytest.raises(LimitError, match="1,000,000 rows of 702 columns"):
        read_table(Upload("far.xlsx", buffer.getvalue()))
    monkeypatch.setattr(workbooks, "MAX_WORKBOOK_BYTES", 1000)
    with pytest.raises(LimitError, match="unpacks"):
        read_table(build_workbook(Data=[EXPECTED, *ROWS]))


def test_unreadable_archives_are_rejected():
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("word/document.xml", "<a/>")
    intact = build_workbook(Data=ROWS).content
    for content in (
        buffer.getvalue(),
        intact[:900],
        intact[:900] + intact[950:],
        b"\xd0\xcf\x11\xe0" + bytes(600),
    ):
        with pytest.raises(InputError, match="not a workbook"):
            read_table(Upload("t.xlsx", content))


@given(st.text(',;\t"\n\r a1{}[]:', max_size=40))
def test_arbitrary_text_raises_only_input_errors(body):
    try:
        read = read_text_table("item,rater,score\n" + body)
    except InputError as error:
        message = str(error)
    else:
        message = read.format_location(read.frame.height - 1)
    assert message.startswith("t.csv")
