"""In every export, `translation[start:end]` from an ordinary reader is the marked text."""

import csv
import io
import json
from dataclasses import replace
from pathlib import Path

import pandas as pd
import polars as pl
import pytest
from helpers.studies import Rater, build_text_upload, make_study
from polars.testing import assert_frame_equal

from adequa.formats.ratings.reader import read_ratings
from adequa.formats.tables.source import Upload
from adequa.formats.tables.writer import SUFFIXES, serialize_ratings
from adequa.reports.reporter import get_reporter
from adequa.stats.ratings import ITEM_SCHEMA, ROW_SCHEMA, Ratings, Scale
from adequa.studies.input_files import InputFiles

PREFIXES = ["", "- ", "+", "=", "@", "'-", "''=", "'", "\t", "-😀 ", "--", "a\r\nb ", "_x000D_ "]
MARKED = "Where"


def build_spans(translation, source):
    def build_span(text):
        return {"start": text.index(MARKED), "end": text.index(MARKED) + len(MARKED), "severity": "minor"}

    omission = {"start": None, "end": None, "severity": "major"}
    return json.dumps([build_span(translation), build_span(source) | {"side": "source"}, omission])


def build_ratings():
    translations = [f"{prefix}{MARKED} to?" for prefix in PREFIXES]
    texts = list(enumerate(zip(translations, translations[1:] + translations[:1], strict=True)))
    rows = [(n, "r", f"o{n}", "score", 50.0, "SYSTEM", False, build_spans(*pair)) for n, pair in texts]
    items = [(f"A:{n}", f"o{n}", "A", str(n), None, None, source, text) for n, (text, source) in texts]
    return Ratings(
        pl.DataFrame(rows, {**ROW_SCHEMA, "spans": pl.String}, orient="row"),
        pl.DataFrame(items, {**ITEM_SCHEMA, "source": pl.String, "translation": pl.String}, orient="row"),
        {"score": Scale(0, 100)},
    )


RATINGS = build_ratings()


def read_records(content, suffix):
    """Read an export without adequa."""
    if suffix == ".jsonl":
        return [json.loads(line) for line in content.splitlines()]
    if suffix == ".xlsx":
        return pd.read_excel(io.BytesIO(content), dtype=str, keep_default_na=False).to_dict("records")
    text = io.StringIO(content.decode("utf-8-sig"), newline="")
    return list(csv.DictReader(text, delimiter="," if suffix == ".csv" else "\t"))


def get_marked_texts(records, column="spans"):
    return [
        record[span.get("side", "translation")][span["start"] : span["end"]]
        for record in records
        for span in json.loads(record[column] or "[]")
        if span["start"] is not None
    ]


def read_with_adequa(source):
    ratings = read_ratings(source)
    return ratings.rows.join(ratings.items, on="output").to_dicts()


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_spans_select_the_marked_text(suffix):
    records = read_records(serialize_ratings(RATINGS, suffix), suffix)
    assert get_marked_texts(records) == [MARKED] * 2 * len(PREFIXES)


def test_prefilled_spans_select_the_marked_text():
    ratings = replace(RATINGS, items=RATINGS.items.with_columns(RATINGS.rows["spans"]))
    content = serialize_ratings(ratings, ".csv")
    assert get_marked_texts(read_records(content, ".csv"), "item.spans") == [MARKED] * 2 * len(PREFIXES)
    assert_frame_equal(read_ratings(Upload("a.csv", content)).items, ratings.items)


def test_csv_keeps_its_formula_guard():
    records = read_records(serialize_ratings(RATINGS, ".csv"), ".csv")
    assert [record["translation"][:2] for record in records[1:5]] == ["'-", "'+", "'=", "'@"]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_spans_read_back_unchanged(suffix):
    read = read_ratings(Upload(f"a{suffix}", serialize_ratings(RATINGS, suffix)))
    assert_frame_equal(read.rows, RATINGS.rows)
    assert_frame_equal(read.items, RATINGS.items)


def build_csv_upload(frame):
    return Upload("a.csv", frame.to_csv(index=False).encode())


@pytest.mark.parametrize(
    "convert",
    [
        pytest.param(lambda frame: frame, id="data frame"),
        pytest.param(lambda frame: build_csv_upload(frame.drop(columns="adequa_settings")), id="no settings"),
        pytest.param(lambda frame: build_csv_upload(frame.assign(check="=A1")), id="added formula"),
        pytest.param(lambda frame: frame.replace(r"^'(?='*[-=+@\t])", "", regex=True), id="guard removed"),
    ],
)
def test_spans_survive_processing_by_another_program(convert):
    frame = pd.DataFrame(read_records(serialize_ratings(RATINGS, ".csv"), ".csv"))
    assert get_marked_texts(read_with_adequa(convert(frame))) == [MARKED] * 2 * len(PREFIXES)


def test_format_1_export_reads_as_before():
    """adequa 0.2.0 wrote the file from RATINGS. Its spans do not count the apostrophe."""
    read = read_ratings(Path(__file__).parents[1] / "released" / "format-1-spans.csv")
    assert_frame_equal(read.rows, RATINGS.rows)
    assert_frame_equal(read.items, RATINGS.items)


def test_spans_column_with_other_content_is_exported_unchanged():
    ratings = replace(RATINGS, rows=RATINGS.rows.with_columns(spans=pl.lit("two lines")))
    assert {record["spans"] for record in read_records(serialize_ratings(ratings, ".csv"), ".csv")} == {
        "two lines"
    }


def test_item_that_has_only_a_control_keeps_its_translation():
    rows = RATINGS.rows.with_columns(type=pl.lit("BAD_REF"), shown=pl.lit("- Degraded."))
    read = read_ratings(Upload("a.csv", serialize_ratings(replace(RATINGS, rows=rows), ".csv")))
    assert_frame_equal(read.items, RATINGS.items)
    assert_frame_equal(read.rows, rows)


def test_spans_of_a_study_with_hidden_checks_select_what_the_rater_marked(store, server):
    translations = [f"- Where to, driver number {n} of this long line {n}{n}?" for n in range(12)]
    input_files = InputFiles(
        source=build_text_upload(*(f"- Frase {n}." for n in range(12))),
        reference=build_text_upload(*(f"Reference {n} has other words." for n in range(12))),
        systems={"A": build_text_upload(*translations)},
    )
    study = make_study(store, input_files, protocol="esa", checks={"degraded": 0.2, "reference": 0.2})
    rater = Rater(server, study.link).join()
    expected = sorted(item["translation"][2:] for item in rater.items)
    body = rater.build_answers(50)
    for item, answer in zip(rater.items, body["answers"], strict=True):
        answer["value"]["spans"] = [{"start": 2, "end": len(item["translation"]), "severity": "minor"}]
    rater.post(rater.task_path, body)
    for suffix in SUFFIXES:
        content = get_reporter(study.kind_name).export_answers(store, study, suffix)
        records = read_records(content, suffix)
        assert {"BAD_REF", "REF"} <= {record["type"] for record in records}
        assert sorted(get_marked_texts(records)) == expected
        assert read_ratings(Upload(f"a{suffix}", content)).items["translation"].to_list() == translations
