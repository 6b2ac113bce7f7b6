"""Every export reads back unchanged, and a spreadsheet treats none of its text as a formula."""

import csv
import io
import json
import re
import zipfile
from pathlib import Path

import openpyxl
import polars as pl
import pytest
from helpers.injection_payloads import run_payload_site
from polars.testing import assert_frame_equal

from adequa.formats.external.writers import serialize_in_layout
from adequa.formats.items.reader import read_items
from adequa.formats.questionnaire import read_grades
from adequa.formats.ratings.reader import read_ratings
from adequa.formats.tables.reader import read_table
from adequa.formats.tables.source import Upload, read_lines
from adequa.formats.tables.writer import SUFFIXES, serialize_ratings, serialize_table
from adequa.formats.translations.corpus import serialize_corpus
from adequa.formats.translations.reader import read_translations
from adequa.reports.reporter import get_reporter
from adequa.reports.translation.reporter import export_table
from adequa.stats.ratings import ITEM_SCHEMA, ROW_SCHEMA, Ratings, Scale

IDS = [
    *("=1+1", "+49", "-5", "-x", "@me", "'", "'=a", "''-b", "'c", "007", "7", "1e5", "1E5x", "1.10", "1.0"),
    *("NA", "null", "None", "true", "#N/A", "2024-01-02", '"', '"q"', 'a"b', "a,b;c|d", "a\tb", "😀𝒳"),
    *("\u202eabc\u202c", "שלום", "# c", "sep=;", "```", "rater", "Total", "_x0041_", "<r>&amp;</r>", "\\n"),
    *("user_id", "annotation", "0.123456789", "12345678901234567890"),
]
TEXTS = [
    *IDS,
    " a ",
    " ",
    "\t=a",
    "\r=a",
    "\n",
    "a\n  b",
    "a\r\nb\r",
    "\ufeffa\u200f",
    "a\u2028b\x85",
    "\x1b[31m\x01",
]


def build_ratings(ids, texts):
    """Return ratings in which each of `ids` names a rater, a system and a segment, and each of `texts` is
    rated.
    """
    named = [(ids[n % len(ids)], f"o{n}", text) for n, text in enumerate(texts)]
    rows = [
        (n, id, output, "score", 1.0 + n % 5, "SYSTEM", False, text)
        for n, (id, output, text) in enumerate(named)
    ]
    items = [(f"{id}:{output}", output, id, id, id, None, text, text) for id, output, text in named]
    return Ratings(
        pl.DataFrame(rows, {**ROW_SCHEMA, "comment": pl.String}, orient="row"),
        pl.DataFrame(items, {**ITEM_SCHEMA, "source": pl.String, "translation": pl.String}, orient="row"),
        {"score": Scale(1, 5, 1)},
    )


def assert_reads_as(name, content, written):
    read = read_ratings(Upload(name, content))
    assert_frame_equal(read.rows, written.rows)
    assert_frame_equal(read.items, written.items)


def assert_no_formula(suffix, content):
    if suffix == ".xlsx":
        workbook = openpyxl.load_workbook(io.BytesIO(content))
        assert {cell.data_type for sheet in workbook for row in sheet for cell in row} <= {"s", "n", "b"}
    elif suffix != ".jsonl":
        text = io.StringIO(content.decode("utf-8-sig"), newline="")
        cells = [
            cell for row in csv.reader(text, delimiter="\t" if suffix == ".tsv" else ",") for cell in row
        ]
        assert [cell for cell in cells if re.match(r"[=+@\t\r]|-(?![0-9.e-]+$)", cell)] == []


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_ratings_with_special_characters_survive_a_round_trip(suffix):
    written = build_ratings(IDS, TEXTS)
    assert_reads_as(f"a{suffix}", content := serialize_ratings(written, suffix), written)
    assert_no_formula(suffix, content)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_exports_of_the_first_release_are_read(suffix):
    """That release wrote the archive from `build_ratings(IDS, TEXTS)`. Never regenerate it."""
    with zipfile.ZipFile(Path(__file__).parent / "released-exports.zip") as archive:
        assert_reads_as(f"a{suffix}", archive.read(f"a{suffix}"), build_ratings(IDS, TEXTS))


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".jsonl"])
def test_single_text_with_special_characters_survives_a_round_trip(suffix):
    for text in TEXTS:
        frame = pl.DataFrame({"segment": ["1"], "translator": ["a"], "text": [text]})
        assert read_table(Upload(f"a{suffix}", serialize_table(frame, suffix)), frame.columns).frame.equals(
            frame
        )


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_translations_with_special_characters_survive_a_round_trip(suffix):
    written = pl.DataFrame({"segment": IDS, "translator": IDS[::-1], "text": TEXTS[-len(IDS) :]})
    read = read_translations(Upload(f"a{suffix}", serialize_table(written, suffix)))
    assert_frame_equal(read.select(written.columns), written)


def test_corpus_survives_a_round_trip_as_tmx_or_lines():
    texts = [text for text in TEXTS if text.strip() and "\x1b" not in text]
    corpus = pl.DataFrame(
        {"segment": (IDS + [f"s{n}" for n in range(9)])[: len(texts)], "source": texts, "text": texts}
    )
    read = read_items(Upload("a.tmx", serialize_corpus(corpus, ".tmx", ("es", "en"))))
    assert read.select("segment", "source", "translation").rows() == corpus.rows()
    lines = read_lines(Upload("a.txt", serialize_corpus(corpus, ".txt", ("es", "en"))))
    assert lines[: len(IDS)] == IDS
    assert [line.split() for line in lines] == [text.split() for text in texts]


@pytest.mark.parametrize(("layout", "suffix"), [("appraise", ".csv"), ("mqm", ".tsv")])
def test_external_layouts_keep_names_with_special_characters(layout, suffix):
    ids = [name for name in IDS if "\t" not in name]
    written = build_ratings(ids, ids)
    rows = written.rows.with_columns(spans=pl.lit("[]"))
    content = serialize_in_layout(Ratings(rows, written.items, written.scales), layout, pair="es:en").content
    read = read_ratings(Upload(f"a{suffix}", content))
    assert read.rows["rater"].to_list() == read.items["system"].to_list() == ids


@pytest.fixture(scope="module")
def payload_site(tmp_path_factory):
    with run_payload_site(tmp_path_factory.mktemp("world") / "home") as created:
        yield created


@pytest.mark.parametrize(
    ("kind", "table", "read"),
    [
        ("rating", None, lambda file: read_ratings(file).rows.drop("time")),
        ("questionnaire", None, lambda file: read_grades(file).rows),
        ("translation", None, lambda file: read_items(file).select("segment", "source", "translation")),
        (
            "translation",
            "translations",
            lambda file: read_translations(file).select("segment", "text", "source"),
        ),
        ("chat", None, lambda file: read_table(file, ["team", "trial"]).frame.select("text", "translation")),
    ],
)
def test_every_kind_of_study_exports_the_same_text_in_every_format(payload_site, kind, table, read):
    reporter, actual = get_reporter(kind), (payload_site.store, payload_site.studies[kind])
    files = {
        suffix: Upload(
            f"a{suffix}",
            export_table(*actual, table, suffix) if table else reporter.export_answers(*actual, suffix),
        )
        for suffix in SUFFIXES
    }
    records = [json.loads(line) for line in files[".jsonl"].content.splitlines()]
    texts = {
        name
        for name in records[0]
        if any(str(record[name]).startswith(("=", "+", "@")) for record in records)
    }
    assert texts
    for suffix, file in files.items():
        assert_no_formula(suffix, file.content)
        assert_frame_equal(read(file), read(files[".jsonl"]))
        cells = read_table(file, ["row", *records[0]]).frame
        for name in texts - {
            name for name in texts if suffix == ".xlsx" and name.startswith("participants.")
        }:
            assert cells[name].drop_nulls().to_list() == [record[name] for record in records if record[name]]
