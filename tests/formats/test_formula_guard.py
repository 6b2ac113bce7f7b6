"""A corpus in TSV keeps prose unchanged, and guards only text that a spreadsheet would execute."""

import csv
import io

import polars as pl
import pytest

from adequa.formats.tables.reader import read_table
from adequa.formats.tables.source import Upload
from adequa.formats.translations.corpus import serialize_corpus

PROSE = [
    *("- Where to?", "-¿Adónde?", "- Yes! Go on.", "-- he said", "-", "- 5", "-5 degrees", "- Yes (laughs)."),
    *("- Titanic (1997)", '- "Hello", she said.', "- He said 'no'!", "- 好(笑)", "- Take the A1 north."),
    *("+49 30 1234567", "+1 for that", "@anna thanks!", "@user1", "\tIndented", "'- Quoted dialogue'"),
]
FORMULAS = [
    *("=1+1", "=A1", "\t=1+1", "\r =1+1", "-1+1", "+1+1", "- (2 + 3) * 4", "-A1", "+$B$2&C3", '-"a"&"b"'),
    *("@SUM(1+1)", "- sum(A1:A9)", "-SUM (1,2)", '+HYPERLINK("x","y")', '- hyperlink ("x")', "+СУММ(1;2)"),
    *("-2+3+cmd|' /C calc'!A0", "@SUM(1+9)*cmd|' /C calc'!A0", "+cmd|'/C calc'!'A0'", "-Sheet1!A1"),
    *("+'[book.xlsx]Sheet 1'!$A$1", "-'file:///book.ods'#$Sheet1.A1", "-1+\nLOG10(5)"),
]


def write_corpus(texts, suffix=".tsv"):
    corpus = pl.DataFrame({"segment": [str(n) for n in range(len(texts))], "source": texts, "text": texts})
    return serialize_corpus(corpus, suffix, ("es", "en"))


def read_texts(content, delimiter="\t"):
    rows = list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"), newline=""), delimiter=delimiter))
    assert [row["source"] for row in rows] == [row["text"] for row in rows]
    return [row["text"] for row in rows]


def test_tsv_writes_prose_unchanged():
    assert read_texts(write_corpus(PROSE)) == PROSE
    assert write_corpus(["- Where to?"]).splitlines()[1] == b"0\t- Where to?\t- Where to?"


def test_tsv_guards_formulas():
    assert read_texts(write_corpus(FORMULAS)) == [f"'{text}" for text in FORMULAS]


def test_csv_guards_prose_that_starts_like_a_formula():
    assert read_texts(write_corpus(["- Where to?", "@anna"], ".csv"), ",") == ["'- Where to?", "'@anna"]


@pytest.mark.parametrize("texts", [PROSE, FORMULAS, [*PROSE, *FORMULAS, "'=1+1"]])
def test_tsv_corpus_reads_back_unchanged(texts):
    assert read_table(Upload("a.tsv", write_corpus(texts)), ["text"]).frame["text"].to_list() == texts
