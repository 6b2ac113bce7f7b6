import json
from xml.etree import ElementTree

import polars as pl
import pytest

from adequa.errors import InputError
from adequa.formats.tables.source import Upload
from adequa.formats.translations.corpus import write_corpus
from adequa.formats.translations.reader import read_references, read_translations, read_votes

CORPUS = pl.DataFrame(
    {"segment": ["1", "2", "3"], "source": ["a & b", "空", "c\nd"], "text": ['<b>"x"\x07', "", "=1\u2028two"]}
)


def build_upload(text):
    return Upload("table.csv", text.encode())


def test_translation_table_is_normalized_to_standard_columns():
    frame = read_translations(
        build_upload("Sentence ID;Worker;Translation;Source;Seconds\n007;ann;NA;雨;4\n007;bo;;;9\n")
    )
    assert frame.columns == ["segment", "translator", "text", "source", "mt", "Seconds"]
    assert frame.rows() == [("007", "ann", "NA", "雨", None, "4"), ("007", "bo", "", "雨", None, "9")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("segment,text\n1,a\n", "no 'translator' column"),
        ("segment,translator,text\n1,,a\n", "line 2: the cell under 'translator' is empty"),
        ("segment,translator,text,source\n1,a,x,one\n1,b,y,two\n", "line 3: segment '1' has another source"),
    ],
)
def test_invalid_translation_table_error_states_cause(text, message):
    with pytest.raises(InputError, match=message):
        read_translations(build_upload(text))


def test_references_take_only_the_column_names_that_they_have():
    references = read_references(
        build_upload("nr,text,reference\n1,x,a\n1,x,b\n2,x,\n"), {"segment": "nr", "translator": "who"}
    )
    assert references.rows() == [("1", "a"), ("1", "b")]


def test_vote_counts_are_summed():
    counts = read_votes(build_upload("segment,translator,votes\n1,a,2\n1,b,0\n1,a,1\n"))
    assert counts.rows() == [("1", "a", 3, None), ("1", "b", 0, None)]


def test_pairwise_votes_are_tallied():
    comparisons = read_votes(build_upload("segment,winner,loser\n1,a,b\n1,a,c\n1,b,a\n"))
    assert comparisons.rows() == [("1", "a", 2, 1), ("1", "b", 1, 1), ("1", "c", 0, 1)]


def test_negative_vote_count_is_rejected():
    with pytest.raises(InputError, match="line 2: -1 is not a number of votes"):
        read_votes(build_upload("segment,translator,votes\n1,a,-1\n"))


def test_line_aligned_files_keep_their_alignment(tmp_path):
    target, source = write_corpus(CORPUS, tmp_path / "out.txt", ("ja", "en"))
    assert target.read_text().splitlines() == ['<b>"x"\x07', "", "=1 two"]
    assert source.read_text().splitlines() == ["a & b", "空", "c d"]


def test_tmx_output_contains_aligned_translation_units(tmp_path):
    root = ElementTree.parse(write_corpus(CORPUS, tmp_path / "out.tmx", ("ja", "en"))[0]).getroot()
    assert [unit.get("tuid") for unit in root.iter("tu")] == ["1", "3"]
    first = [(*side.attrib.values(), side.findtext("seg")) for side in root.find("body/tu")]
    assert first == [("ja", "a & b"), ("en", '<b>"x" ')]


def test_jsonl_corpus_preserves_text(tmp_path):
    (lines,) = write_corpus(CORPUS, tmp_path / "out.jsonl", ("ja", "en"))
    assert [json.loads(line) for line in lines.read_bytes().splitlines()] == CORPUS.to_dicts()


def test_tsv_corpus_escapes_formulas(tmp_path):
    (table_file,) = write_corpus(CORPUS, tmp_path / "out.tsv", ("ja", "en"))
    assert pl.read_csv(table_file, separator="\t")["text"][-1] == "'=1\u2028two"


def test_integer_ids_written_with_a_decimal_point_match_the_others():
    assert read_votes(build_upload("segment,winner,loser\n1.0,7.0,8.0\n"))[
        "segment", "translator"
    ].rows() == [
        ("1", "7"),
        ("1", "8"),
    ]
    assert read_references(build_upload("segment,text\n1.0,a\n1.10,b\n"))["segment"].to_list() == [
        "1.0",
        "1.10",
    ]


def test_references_without_any_text_are_rejected():
    with pytest.raises(InputError, match="no text under 'text'"):
        read_references(build_upload("segment,text\n1,\n2, \n"))
