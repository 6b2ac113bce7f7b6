"""Common edits to translation tables, audit sheets and review sheets must not give a wrong result."""

import random

import openpyxl
import polars as pl
import pytest

from adequa import InputError, audit, consensus
from adequa.reports.translation.audit_summary import build_decision_sheet

RNG = random.Random(0)
TRANSLATORS = ("Ana", "Ben", "Chi")


def draw_word(letters):
    return "".join(RNG.choices(letters, k=6))


SOURCES = [draw_word("雨雪風山川海空花木石") for _ in range(12)]
TEXTS = [f"We saw the {' '.join(draw_word('abcdefghiklmnoprstuw') for _ in range(4))}" for _ in SOURCES]
ENDINGS = dict(zip(TRANSLATORS, ("today", "there", "again"), strict=True))
WIDE = pl.DataFrame(
    {"Japanese": SOURCES} | {name: [f"{t} {end}." for t in TEXTS] for name, end in ENDINGS.items()}
)
LONG = WIDE.with_row_index("segment", 1).unpivot(TRANSLATORS, index=["segment", "Japanese"])
LONG = LONG.rename({"variable": "translator", "value": "text"}).sort("segment", maintain_order=True)
EXPECTED_ROWS = LONG.select(pl.col("segment").cast(pl.String), "translator", "text").rows()
ROW = pl.int_range(pl.len())


def read_rows(frame, pair="ja-en", **columns):
    return audit(frame, pair=pair, columns=columns).translations["segment", "translator", "text"].rows()


def build_paired_columns(*headers):
    cells = [cell for translator in TRANSLATORS for cell in (pl.lit(translator), pl.col(translator))]
    return WIDE.select("Japanese", **dict(zip(headers, cells, strict=True)))


@pytest.mark.parametrize(
    "frame",
    [
        LONG.drop("segment").with_columns(Source=pl.format("news-{}.txt", ROW // 12)),
        WIDE.with_columns(Source=pl.lit("Tatoeba")),
        build_paired_columns(
            "Worker", "Translation", "Worker 2", "Translation 2", "Worker 3", "Translation 3"
        ),
        build_paired_columns(
            "Worker A", "Translation A", "Worker B", "Translation B", "Worker C", "Translation C"
        ),
        build_paired_columns("Name 1", "English 1", "Name 2", "English 2", "Name 3", "English 3"),
        WIDE.with_columns(Comentarios=pl.when(ROW % 3 == 0).then(pl.lit("We saw the tense is a bit odd"))),
        WIDE.with_columns(Feedback=pl.when(ROW == 3).then(pl.lit("Please check this one. " * 20))),
        WIDE.with_columns(Link=pl.format("https://example.org/page-{}", ROW)),
        LONG.rename({"translator": "Worker (id)", "text": "Translation (en)"}),
    ],
)
def test_reader_extracts_exactly_the_translations(frame):
    assert read_rows(frame) == EXPECTED_ROWS


@pytest.mark.parametrize(
    "frame",
    [
        WIDE.with_columns(
            Romaji=pl.Series([f"{draw_word('aiukmnt')} wa {draw_word('aiukmnt')}" for _ in SOURCES])
        ),
        WIDE.with_columns(**dict.fromkeys(("Gold standard", "DeepL", "Final", "English (reference)"), "Ana")),
    ],
)
def test_ambiguous_translator_columns_require_mapping(frame):
    with pytest.raises(InputError, match='"translators": "Ana,Ben,Chi"'):
        read_rows(frame)
    assert read_rows(frame, translators="Ana,Ben,Chi") == EXPECTED_ROWS


def test_placeholder_marks_an_unassigned_sentence():
    frame = WIDE.with_columns(Chi=pl.when(ROW < 3).then("Chi").otherwise(pl.lit("N/A")))
    assert read_rows(frame) == [row for row in EXPECTED_ROWS if row[1] != "Chi" or int(row[0]) <= 3]


def test_single_sentence_that_one_translator_translated_twice_keeps_its_source():
    assert read_rows(LONG[[0, 0, 1]].drop("segment")) == [EXPECTED_ROWS[n] for n in (0, 0, 1)]


def test_columns_can_be_named_or_ignored():
    assert read_rows(WIDE.with_columns(Dan="Ana"), ignore="dan") == EXPECTED_ROWS
    renamed = [
        (segment, translator.replace("Chi", "Gold"), text) for segment, translator, text in EXPECTED_ROWS
    ]
    assert read_rows(WIDE.rename({"Chi": "Gold"}), translators="Ana, Ben,Gold") == renamed


@pytest.mark.parametrize(
    ("pair", "extra"),
    [
        ("id-en", {"id": ROW}),
        ("no-en", {"No": ROW}),
        (
            "ja-en",
            {"Japanese": pl.col("translator").replace({"Ana": "native", "Ben": "fair", "Chi": "good"})},
        ),
    ],
)
def test_column_named_like_a_language_need_not_be_the_source(pair, extra):
    segments = consensus(LONG.drop("Japanese").with_columns(**extra), pair=pair).segments
    assert segments["segment", "source"].rows() == [(str(n), None) for n in range(1, 13)]


def test_row_number_id_column_requires_explicit_mapping():
    numbered = LONG.drop("segment").with_row_index("ID")
    with pytest.raises(InputError, match="'ID' numbers the rows"):
        read_rows(numbered)
    assert read_rows(numbered, segment="") == EXPECTED_ROWS


def test_source_column_of_corpus_names_is_rejected():
    with pytest.raises(InputError, match="where the sentences came from"):
        read_rows(LONG.select("translator", "text", Vorlage="Japanese", Source=pl.lit("Tatoeba")))


def test_filler_detection_distinguishes_valid_repeats():
    repeated = LONG.head(9).with_columns(pl.col("segment") + 20, Japanese=pl.format("謝{}", "segment"))
    repeated = repeated.with_columns(text=pl.lit("Thank you."))
    pasted = LONG.filter(translator="Ana").with_columns(
        translator=pl.lit("Dan"), text=pl.lit("No idea, sorry.")
    )
    filler_rows = pasted.with_columns(
        translator=pl.lit("Eve"),
        text=pl.Series([f"{draw_word('jqxzv')} {draw_word('jqxzv')}" for _ in SOURCES]),
    )
    review_sheet = build_decision_sheet(audit(pl.concat([LONG, repeated, pasted, filler_rows]), pair="ja-en"))
    assert dict(review_sheet["translator", "usable"].rows()) == {
        **dict.fromkeys(TRANSLATORS, 15),
        "Dan": 0,
        "Eve": 0,
    }


@pytest.fixture(scope="module")
def review_sheet(tmp_path_factory):
    path = consensus(LONG, pair="ja-en").write_review(tmp_path_factory.mktemp("review") / "review.csv")
    return pl.read_csv(path, infer_schema=False)


def apply_fixes(review_sheet):
    return consensus(LONG, pair="ja-en", fixes=review_sheet)


@pytest.mark.parametrize("header", ["Corrections", "Corrected text"])
def test_column_of_corrections_is_read(review_sheet, header):
    review_sheet = review_sheet.rename(str.upper)
    result = apply_fixes(
        review_sheet.with_columns(pl.when(ROW < 2).then(pl.format("New {}.", ROW)).alias(header))
    )
    assert sorted(result.segments.filter("reviewed")["text"]) == ["New 0.", "New 1."]


def test_bulk_replacement_edits_are_applied(review_sheet):
    result = apply_fixes(review_sheet.with_columns(pl.all().str.replace_all(" the ", " a ")))
    assert result.segments["text"].str.starts_with("We saw a ").all()
    assert result.spot_check.changed == 12


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (pl.lit("Better.").alias("Meine Fassung"), "text under 'Meine Fassung'"),
        (pl.lit("ok").alias("Corrected"), "looks like a mark"),
        (pl.col("text").sort(), "has the text of another row"),
        (pl.col("segment", "source", "text").reverse(), "only some columns were sorted"),
    ],
)
def test_inconsistent_review_sheet_is_rejected(review_sheet, change, message):
    with pytest.raises(InputError, match=message):
        apply_fixes(review_sheet.with_columns(change))


def test_negative_review_counts_as_error(review_sheet):
    marked = review_sheet.with_columns(reviewed=pl.when(ROW < 3).then(pl.lit("No")).otherwise(pl.lit("yes")))
    result = apply_fixes(marked)
    assert "changed or rejected 3 of 12" in result.findings[-1]
    assert result.spot_check.low > 0
    assert {*result.segments.filter("review")["segment"]} == {*review_sheet["segment"][:3]}


def test_deleted_spot_check_yields_no_estimate(review_sheet):
    marked = review_sheet.with_columns(reviewed=pl.when(ROW < 3).then(pl.lit("No")).otherwise(pl.lit("yes")))
    check = apply_fixes(marked[3:]).spot_check
    assert (check.drawn, check.missing, check.low) == (12, 3, None)


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".jsonl", ".xlsx"])
def test_unedited_sheet_is_overwritten(tmp_path, suffix):
    for frame in (LONG, LONG.head(18)):
        audit(frame, pair="ja-en").write(tmp_path / f"people{suffix}")
        consensus(frame, pair="ja-en").write_review(path := tmp_path / f"review{suffix}")
    assert apply_fixes(path).spot_check.drawn == 6


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_corpus_output_overwrites_only_corpus_files(tmp_path, suffix):
    result = consensus(LONG, pair="ja-en")
    corpus = tmp_path / f"corpus{suffix}"
    assert result.write(corpus) == result.write(corpus) == [corpus]
    review_sheet = result.write_review(tmp_path / f"review{suffix}")
    before = review_sheet.read_bytes()
    with pytest.raises(InputError, match="may contain a reviewer's edits"):
        result.write(review_sheet)
    assert review_sheet.read_bytes() == before


def test_edited_sheet_is_never_overwritten(tmp_path):
    result = audit(LONG, pair="ja-en")
    path = result.write(tmp_path / "people.csv")
    pl.read_csv(path, infer_schema=False).with_columns(Paid=12).write_csv(path)
    edited_workbook = openpyxl.load_workbook(workbook := result.write(tmp_path / "people.xlsx"))
    edited_workbook.create_sheet("Paid").append(["Ana", 12])
    edited_workbook.save(workbook)
    for sheet_path in (path, workbook):
        with pytest.raises(InputError, match="may contain a reviewer's edits"):
            result.write(sheet_path)
