from dataclasses import replace

import polars as pl
import pytest

from adequa.errors import InputError, LimitError
from adequa.formats.items.reader import COLUMNS, read_items, read_items_from_lines
from adequa.formats.tables.source import Upload
from adequa.formats.tables.workbooks import read_sheet_cells
from adequa.formats.tables.writer import serialize_workbook


def build_file(text, name="items.csv"):
    return Upload(name, text.replace(" / ", "\n").encode())


def test_line_files_are_read_as_numbered_items():
    items = read_items_from_lines(
        build_file('x<y /  / "Nein"\u2028sagte er\n\n\n'),
        {"base+ft": build_file("AT&amp;T /  / =1+1\n"), "2024": build_file("NA /  / \n")},
        reference=build_file("r1 /  / r3"),
        documents=build_file("d /  / e"),
    )
    assert items.columns == [*COLUMNS, "numbered"]
    assert items.select("item", "document", "source", "translation", "reference").rows() == [
        ("base+ft:1", "d", "x<y", "AT&amp;T", "r1"),
        ("base+ft:3", "e", '"Nein"\u2028sagte er', "=1+1", "r3"),
        ("2024:1", "d", "x<y", "NA", "r1"),
        ("2024:3", "e", '"Nein"\u2028sagte er', "", "r3"),
    ]
    assert items["numbered"].all()


@pytest.mark.parametrize(
    ("source", "output", "message"),
    [
        ("a / b / c\n", "a / b\n", "mt.txt has 2 lines, but src.txt has 3, so line 3"),
        ("a / b\n", "a / b / c\n", "mt.txt has 3 lines, but src.txt has 2, so line 3"),
        ("a /  / c", "a / b / c", "src.txt, line 2: the source is empty"),
    ],
)
def test_files_with_different_line_counts_are_rejected(source, output, message):
    with pytest.raises(InputError, match=message):
        read_items_from_lines(build_file(source, "src.txt"), {"A": build_file(output, "mt.txt")})


def test_overlong_text_is_rejected():
    with pytest.raises(LimitError, match=r"mt\.txt, line 2"):
        read_items_from_lines(build_file("a / b"), {"A": build_file("a / " + "b" * 20_001, "mt.txt")})


@pytest.mark.parametrize(
    ("text", "ids", "numbered"),
    [
        ("item,source,translation / 007,a,x / 9,b,y", [("007", None, "007"), ("9", None, "9")], False),
        (
            "source,translation / a,x / a,y / b,z",
            [("1", None, "1"), ("2", None, "1"), ("3", None, "2")],
            True,
        ),
        (
            "source,system,mt / a,A,x / b,A,y / a,B,z",
            [("A:1", "A", "1"), ("A:2", "A", "2"), ("B:1", "B", "1")],
            True,
        ),
        ("source,system,mt / Yes,A,x / Yes,A,y", [("A:1", "A", "1"), ("A:2", "A", "2")], True),
        ("id,source,system,target / k,a,A,x / k,a,B,y", [("A:k", "A", "k"), ("B:k", "B", "k")], False),
        (
            "Key,Source,2024,no context,Notes / k,a,x,y,n",
            [("2024:k", "2024", "k"), ("no context:k", "no context", "k")],
            False,
        ),
        (
            "Source (EN),MT (a),MT (b) / s,x,y",
            [("MT (a):1", "MT (a)", "1"), ("MT (b):1", "MT (b)", "1")],
            True,
        ),
    ],
)
def test_item_ids_are_derived_for_each_layout(text, ids, numbered):
    items = read_items(build_file(text))
    assert items.select("item", "system", "segment").rows() == ids
    assert set(items["numbered"]) == {numbered}


def test_additional_columns_are_preserved():
    items = read_items(
        build_file("source;target;ref;doc;metric;gold;Domain / a\0;;r;d;0,5;4;007 / b; y;;;;;")
    )
    assert items.select(
        "source", "translation", "reference", "document", "metric", "gold", "Domain"
    ).rows() == [
        ("a", "", "r", "d", 0.5, 4, "007"),
        ("b", " y", None, None, None, None, None),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("item,source,translation / 1,a,x / 1,a,y", "line 3: item '1' has another translation"),
        ("item,source,translation / 1,a,x / 1,a,x", "line 3: item '1' is already on line 2"),
        (
            "segment,system,source,mt / 1,A,a,x / 1,A,a,y",
            "line 3: item 'A:1' has another translation .* line 2",
        ),
        ("segment,system,source,mt / 1,A,a,x / 1,B,b,y", "line 3: segment '1' has another source .* line 2"),
        ("id,source,A,B / 1,a,x,y / 1,a,x,y", "line 3: segment '1' is already on line 2"),
        ("source,translation / a,x / ,y", "line 3: the source is empty"),
        ("source,translation / a, / b,", "no text under 'translation'"),
        ("English,German / a,x", "no 'source' column"),
        ("source,MT,DeepL / eins,one,One / zwei,two,Two", "'MT' and 'DeepL' both look like translations"),
        ("source,system,mt / a,DeepL,x / b,deepl,y", "'DeepL' and 'deepl' look like one"),
        ("source,mt,locale / a,x,de / a,y,fr", "line 3: the language pair is fr"),
    ],
)
def test_invalid_item_table_error_states_cause(text, message):
    with pytest.raises(InputError, match=message):
        read_items(build_file(text))


def test_public_segments_keep_their_ids(data):
    items = read_items(data / "likert-zh-en" / "segments.csv")
    assert items["item"].to_list() == [str(number) for number in range(1, 101)]
    assert items["system"].null_count() == 100


def test_upload_applies_table_selection_options():
    rows = {"ID": ["Menus", "1", "2", "Total: 2"], "English": [None, "Open", "Save", None]}
    german = pl.DataFrame(
        rows | {"DeepL": [None, "Öffnen", "Sichern", None], "Old": [None, "Auf", "Ab", None]}
    )
    french = german.with_columns(DeepL=pl.Series([None, "Ouvrir", "Sauver", None]))
    workbook = Upload(
        "strings.xlsx", serialize_workbook({"EN-DE": german, "Empty": pl.DataFrame(), "EN-FR": french})
    )
    assert list(read_sheet_cells(workbook)) == ["EN-DE", "EN-FR"]
    table = Upload("strings.csv", french.write_csv().encode(), ignored=("Old",))
    assert read_sheet_cells(table) == {}
    for file in (replace(workbook, sheet="EN-FR", ignored=("Old",)), table):
        items = read_items(file, columns={"source": "English"})
        assert items.select("item", "translation").rows() == [("DeepL:1", "Ouvrir"), ("DeepL:2", "Sauver")]
    with pytest.raises(InputError, match=r"no sheet 'Empty'.*'EN-DE', 'EN-FR'"):
        read_items(replace(workbook, sheet="Empty"))
