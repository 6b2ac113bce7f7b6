import io

import openpyxl
import polars as pl
import pytest

from adequa.errors import LimitError
from adequa.formats.tables.writer import serialize_workbook

TEXTS = [
    *("=1+1", "{=A1}", "007", "TRUE", "1e5", "2020-01-01", "http://example.org", "a&b<", " a ", "😀"),
    *("<r>a</r>", "<r><t>x</t></r>", "<r></si>&</r>", "a\r\nb", "\r", "_x000D_", "_x0001_", "_x日本語_"),
]


def load_sheet(frame):
    return openpyxl.load_workbook(io.BytesIO(serialize_workbook({"table": frame}))).active


@pytest.mark.parametrize("text", TEXTS)
def test_text_stays_text_in_cells_and_headers(text):
    cells = [cell for (cell,) in load_sheet(pl.DataFrame({text: [text]})).iter_rows()]
    assert [(cell.value, cell.data_type) for cell in cells] == [(text, "s")] * 2


def test_text_that_starts_with_a_control_character_keeps_it():
    content = serialize_workbook({"table": pl.DataFrame({"text": ["\x01a", "\x01<r>a</r>"]})})
    assert pl.read_excel(content)["text"].to_list() == ["\x01a", "\x01<r>a</r>"]


def test_numbers_keep_their_type_and_precision():
    frame = pl.DataFrame({"count": [2**40, None], "score": [0.1 + 0.2, float("inf")], "flag": [True, False]})
    assert list(load_sheet(frame).values)[1:] == [(2**40, 0.1 + 0.2, True), (None, None, False)]


def test_table_without_rows_keeps_its_header():
    assert list(load_sheet(pl.DataFrame(schema={"rater": pl.String})).values) == [("rater",)]


def test_long_texts_wrap_below_a_frozen_filter_row():
    sheet = load_sheet(pl.DataFrame({"id": [1], "text": ["word " * 20]}))
    assert (sheet.freeze_panes, sheet.auto_filter.ref) == ("A2", "A1:B2")
    assert [bool(cell.alignment.wrap_text) for cell in sheet[2]] == [False, True]


def test_text_over_the_cell_limit_is_rejected():
    with pytest.raises(LimitError, match="too long for a cell"):
        serialize_workbook({"table": pl.DataFrame({"text": ["a" * 32_768]})})
