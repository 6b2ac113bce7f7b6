import csv
import json

import pytest
from helpers.studies import build_sample_inputs, make_study, run_subprocess
from hypothesis import given
from hypothesis import strategies as st

from adequa.errors import InputError
from adequa.formats.external.spans import ExternalSpan, build_appraise_spans, convert_external_spans
from adequa.formats.external.writers import resolve_export_format, serialize_in_layout
from adequa.formats.ratings.reader import read_gold, read_ratings
from adequa.formats.tables.source import Upload


def read_ratings_table(*lines):
    return read_ratings(Upload("ratings.tsv", "\n".join(line.replace("|", "\t") for line in lines).encode()))


def round_trip_ratings(ratings, layout):
    return read_ratings(Upload("written", serialize_in_layout(ratings, layout).content))


def list_rating_rows(ratings, *columns):
    rows = ratings.rows.join(ratings.items, on="output").select("rater", "system", "type", "score", *columns)
    return sorted(rows.rows())


SPAN = json.dumps([{"start": 2, "end": 5, "severity": "major", "category": "Accuracy/Addition"}])


@given(st.text("a😀𠮷\n", min_size=1, max_size=8), st.data())
def test_spans_survive_utf16(text, draw):
    start = draw.draw(st.integers(0, len(text) - 1))
    span = {
        "start": start,
        "end": draw.draw(st.integers(start + 1, len(text))),
        "severity": "minor",
        "category": None,
    }
    assert convert_external_spans(
        [ExternalSpan(**marked) for marked in build_appraise_spans([span], text)], text, pytest.fail
    ) == [span]


def test_appraise_scores_are_written_in_appraises_layout():
    ratings = read_ratings_table(
        "rater|system|segment|score|seconds|translation|spans|excluded",
        f"=r|A|7|80|2.5|😀 bad end|{SPAN}|",
        "=r|A|7|70|1|😀 bad end|[]|",
        "s|A|7|0|1|😀 bad end|[]|true",
    )
    written = serialize_in_layout(ratings, "appraise", pair="zh-Hans:en")
    first, second = csv.reader(written.content.decode().splitlines())
    assert first[:9] + first[10:] == [
        "'=r",
        "A",
        "7",
        "TGT",
        "zho",
        "eng",
        "80",
        "",
        "False",
        "0.000",
        "2.500",
    ]
    assert json.loads(first[9]) == [
        {"start_i": 3, "end_i": 5, "severity": "major", "error_type": ["Accuracy", "Addition"]}
    ]
    assert second[3] == "CHK"
    assert "Excluded ratings (1)" in written.warnings[0]
    assert list_rating_rows(round_trip_ratings(ratings, "appraise")) == [
        ("=r", "A", "REPEAT", 70),
        ("=r", "A", "SYSTEM", 80),
    ]


def test_mqm_rows_are_written_in_googles_layout():
    ratings = read_ratings_table(
        "rater|system|segment|document|score|source|translation|spans",
        f'r|A|7|d|80|"s"|😀 bad end|{SPAN}',
        "r|A|8|d|90|s2|a <v> b|[]",
    )
    assert serialize_in_layout(ratings, "mqm").content.decode().replace("\t", "|").splitlines() == [
        "system|doc|doc_id|seg_id|rater|source|target|category|severity|comment",
        'A|d|1|7|r|"s"|😀 <v>bad</v> end|Accuracy/Addition|Major|',
        "A|d|2|8|r|s2|a ‹v› b|No-error|No-error|",
    ]


def test_segment_scores_have_a_line_for_every_segment():
    ratings = read_ratings_table("rater|system|segment|score", "r|A|3|4", "s|A|3|5", "r|my mt|1|2")
    content = serialize_in_layout(ratings, "seg-score").content
    assert content == b"A\tNone\nA\tNone\nA\t4.5\nmy_mt\t2.0\nmy_mt\tNone\nmy_mt\tNone\n"
    assert read_gold(Upload("x", content)).select("item", "score").rows() == [("A:3", 4.5), ("my_mt:1", 2)]


@pytest.mark.parametrize(
    ("lines", "layout", "problem"),
    [
        (["rater|item|adequacy|fluency", "r|1|4|5"], "appraise", "--criterion: adequacy, fluency"),
        (["rater|item|score", "r|1|-4"], "appraise", "run from 0 to 100"),
        (["rater|item|score", "r|1|4"], "mqm", "have none"),
        (["rater|item|score|spans", "r|1|4|[1]"], "mqm", "not a JSON list"),
        (["rater|item|score|pair", "r|1|4|en-de", "r|1|4|en-cs"], "seg-score", "--pair: en-de, en-cs"),
        (["rater|item|score|criterion", "r|1|-1|rank"], "seg-score", "within a screen"),
    ],
)
def test_writer_rejects_data_unsupported_by_format(lines, layout, problem):
    with pytest.raises(InputError, match=problem):
        serialize_in_layout(read_ratings_table(*lines), layout)


def test_format_comes_from_the_option_or_the_file_extension():
    assert [resolve_export_format(name, None) for name in ("a.SEG.score", "a.mqm.tsv", "a.csv")] == [
        "seg-score",
        "mqm",
        None,
    ]
    assert resolve_export_format("a.csv", "Appraise") == "appraise"
    with pytest.raises(InputError, match="appraise, mqm, seg-score"):
        resolve_export_format("a.csv", "apraise")


def test_real_files_survive_a_round_trip(data):
    ted = read_ratings(data / "mqm-ted-en-de/mqm_ted_ende.tsv")
    columns = ("segment", "document", "source", "translation", "spans")
    assert list_rating_rows(round_trip_ratings(ted, "mqm"), *columns) == list_rating_rows(ted, *columns)
    assert list_rating_rows(round_trip_ratings(ted, "appraise"), "segment") == list_rating_rows(
        ted, "segment"
    )
    for name in ("ESA", "MQM"):
        ratings = read_ratings(data / f"wmt23-esa-en-de/appraise/240315rc5{name}.scores.csv")
        reloaded = round_trip_ratings(ratings, "appraise")
        assert list_rating_rows(reloaded, "document", "spans", "start", "end") == list_rating_rows(
            ratings, "document", "spans", "start", "end"
        )
        assert reloaded.items["segment"].n_unique() == ratings.items["segment"].n_unique()


def test_ted_segment_scores_align_with_the_published_file(data, tmp_path):
    run_subprocess("convert", data / "mqm-ted-en-de/mqm_ted_ende.tsv", "-o", tmp_path / "en-de.mqm.seg.score")
    actual = [line.split("\t") for line in (tmp_path / "en-de.mqm.seg.score").read_text().splitlines()]
    published = (data / "mqm-ted-en-de/published/mqm_ted_ende.avg_seg_scores.tsv").read_text().splitlines()
    other = [score for system, score, _ in map(str.split, published) if system == "Nemo"]

    def parse_scores(scores):
        return [None if score == "None" else float(score) for score in scores]

    assert parse_scores(score for system, score in actual if system == "Nemo") == parse_scores(other)


def test_study_exports_to_external_formats(store, tmp_path):
    make_study(
        store, build_sample_inputs(4), protocol="esa", pair="en-de", screening=False, ratings_per_item=1
    )
    run_subprocess("simulate", "study", "--raters", "2")
    run_subprocess("export", "study", "-o", tmp_path / "own.csv")
    run_subprocess("export", "study", "-o", tmp_path / "theirs.csv", "--format", "appraise")
    own, other = read_ratings(tmp_path / "own.csv"), read_ratings(tmp_path / "theirs.csv")
    assert own.rows.height >= 8
    assert list_rating_rows(other, "segment") == list_rating_rows(own, "segment")
    assert other.items["pair"][0] == "en-de"
    assert float(other.rows["end"][0]) > 1e9
    assert [len(json.loads(each)) for *_, each in list_rating_rows(other, "spans")] == [
        len(json.loads(each)) for *_, each in list_rating_rows(own, "spans")
    ]
