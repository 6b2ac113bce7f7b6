import io
from dataclasses import replace

import openpyxl
import pandas as pd
import polars as pl
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from adequa.errors import InputError
from adequa.formats.ratings.reader import read_ratings
from adequa.formats.tables.reader import read_table
from adequa.formats.tables.source import Upload
from adequa.formats.tables.writer import SUFFIXES, serialize_ratings, serialize_table, write_file, write_table
from adequa.stats.ratings import GOLD_SCHEMA, ITEM_SCHEMA, ROW_SCHEMA, Ratings, SamplingDesign, Scale

STUDY = Ratings(
    rows=pl.DataFrame(
        [
            (0, "007", "o2", "adequacy", 4.0, "SYSTEM", False, 2.5, "a1"),
            (0, "007", "o2", "error", -0.1, "SYSTEM", False, 2.5, "a1"),
            (1, "=me", "o1", "adequacy", 5.0, "SYSTEM", True, None, "a2"),
            (2, "NA", "o1", "adequacy", 1.0, "BAD_REF", False, 8.0, None),
            (3, "NA", "o1", "adequacy", 3.0, "SYSTEM", False, 1.0, "a3"),
        ],
        schema={**ROW_SCHEMA, "seconds": pl.Float64, "answer": pl.String},
        orient="row",
    ),
    items=pl.DataFrame(
        [
            ("base+ft:1", "o1", "base+ft", "1", "d", 0.123456789012, "你好", "=1+1", "news"),
            ("base+ft:2", "o3", "base+ft", "2", None, None, '"a",\nb', "", None),
            ("2024:1", "o1", "2024", "1", "d", -1.5, "你好", "=1+1", "news"),
            ("2024:2", "o2", "2024", "2", None, None, '"a",\nb', "'- x", None),
        ],
        schema={**ITEM_SCHEMA, "source": pl.String, "translation": pl.String, "domain": pl.String},
        orient="row",
    ),
    scales={"adequacy": Scale(1, 7, 1), "error": Scale(-25, 0), "Unrated": Scale(0, 100)},
    design=SamplingDesign(adaptive=True, aim="ranking", precision=0.2, max_ratings=9),
    known=pl.DataFrame([("base+ft:2", None, 3.0), ("2024:2", "error", -5.0)], GOLD_SCHEMA, orient="row"),
    simulated=True,
)
PARTICIPANT_TABLES = {
    "participants": pl.DataFrame({"rater": ["007", "idle"], "consent": True, "survey": ["@home", "none"]})
}


def assert_ratings_equal(read, written):
    for name in ("rows", "items", "known"):
        assert_frame_equal(getattr(read, name), getattr(written, name), rel_tol=1e-14)
    for name in ("scales", "design", "simulated", "warnings"):
        assert getattr(read, name) == getattr(written, name)


def read_exported_table():
    return pd.read_csv(
        io.BytesIO(serialize_ratings(STUDY, ".csv", PARTICIPANT_TABLES)), dtype=str, keep_default_na=False
    )


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_export_reads_back_as_the_same_ratings(tmp_path, suffix):
    path = write_file(tmp_path / f"out{suffix}", serialize_ratings(STUDY, suffix, extra=PARTICIPANT_TABLES))
    assert_ratings_equal(read_ratings(path), STUDY)
    assert [entry.name for entry in tmp_path.iterdir()] == [path.name]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_study_without_answers_can_be_exported(suffix):
    empty = replace(STUDY, rows=STUDY.rows.clear())
    assert_ratings_equal(
        read_ratings(Upload(f"out{suffix}", serialize_ratings(empty, suffix, PARTICIPANT_TABLES))), empty
    )


def test_export_lists_each_system_of_shared_output():
    table = read_exported_table()
    assert table[table["row"] == "3"]["system"].tolist() == ["base+ft", "2024"]


def test_export_includes_participant_without_ratings():
    table = read_exported_table()
    assert table[table["rater"] == "idle"]["participants.survey"].tolist() == ["none"]


def test_export_escapes_only_formula_cells():
    table = read_exported_table()
    assert set(table[table["rater"] == "007"]["participants.survey"]) == {"'@home"}
    assert "-0.1" in set(table["score"])
    assert "'=1+1" in set(table["translation"])


def test_export_resaved_by_german_excel_is_read():
    table = read_exported_table().sort_values("item").replace({"true": "WAHR", "false": "FALSCH"})
    for name in ("score", "metric", "seconds"):
        table[name] = table[name].str.removesuffix(".0").str.replace(".", ",")
    saved = (
        table.rename(columns={"row": "Row", "adequa_settings": "Adequa Settings"})
        .to_csv(sep=";", index=False, lineterminator="\r\n")
        .encode("utf-8-sig")
    )
    assert_ratings_equal(read_ratings(Upload("out.csv", saved)), STUDY)


def test_filtered_export_keeps_its_settings():
    table = read_exported_table()
    read = read_ratings(Upload("out.csv", table[table["system"] == "2024"].to_csv(index=False).encode()))
    assert read.items["item"].to_list() == ["2024:1", "2024:2"]
    assert_frame_equal(read.rows, STUDY.rows)
    assert (read.scales, read.design, read.simulated) == (STUDY.scales, STUDY.design, True)


def test_shared_outputs_count_once_even_without_the_settings():
    read = read_ratings(read_exported_table().drop(columns="adequa_settings"))
    assert read.rows["score"].to_list() == STUDY.rows["score"].to_list()


def test_corrupted_export_is_rejected():
    table = read_exported_table()
    table.loc[2, "score"] = "2"
    with pytest.raises(InputError, match="copies differ"):
        read_ratings(table)
    table.loc[2, "score"] = "8"
    with pytest.raises(InputError, match="not on the scale of 1 to 7"):
        read_ratings(table)


def test_workbook_includes_participant_sheet():
    workbook = openpyxl.load_workbook(io.BytesIO(serialize_ratings(STUDY, ".xlsx", PARTICIPANT_TABLES)))
    assert list(workbook["participants"].values)[2] == ("idle", True, "none")


def test_workbook_stores_formula_text_as_string():
    workbook = openpyxl.load_workbook(io.BytesIO(serialize_ratings(STUDY, ".xlsx", PARTICIPANT_TABLES)))
    assert {cell.data_type for row in workbook["ratings"] for cell in row if cell.value == "=1+1"} == {"s"}


def test_resaved_workbook_round_trips():
    workbook = openpyxl.load_workbook(io.BytesIO(serialize_ratings(STUDY, ".xlsx", PARTICIPANT_TABLES)))
    workbook.save(buffer := io.BytesIO())
    assert_ratings_equal(read_ratings(Upload("out.xlsx", buffer.getvalue())), STUDY)


def test_failed_export_preserves_existing_file(tmp_path):
    (tmp_path / "out.txt").write_text("old")
    with pytest.raises(InputError, match=r"must end in \.csv"):
        write_table(STUDY.items, tmp_path / "out.txt")
    with pytest.raises(InputError, match="cannot be written"):
        write_table(STUDY.items, tmp_path / "out.txt" / "out.csv")
    assert (tmp_path / "out.txt").read_text() == "old"


SPECIAL_TEXTS = st.text("=+-@'\",;|\t\n\r 1.aé中😀\u2028<&_", min_size=1, max_size=8)


@pytest.mark.parametrize("suffix", SUFFIXES)
@given(texts=st.lists(SPECIAL_TEXTS, min_size=1, max_size=4))
@example(texts=["<r>x</r>", "_x000D_", "-5", "'-5", "{=A1}", "https://example.org"])
@example(texts=['"Hello"', "a\r\r\nb", "NA", "1.1000000"])
@example(texts=["two\n\tlines"])
def test_any_text_survives_a_round_trip(suffix, texts):
    frame = pl.DataFrame({"segment": [str(index) for index in range(len(texts))], "text": texts})
    read = read_table(Upload(f"t{suffix}", serialize_table(frame, suffix)), frame.columns)
    assert read.frame.rows() == frame.rows()


@pytest.mark.parametrize("suffix", SUFFIXES)
@given(
    st.lists(st.tuples(st.sampled_from(["o1", "o2"]), st.floats(-25, 0, width=32), st.booleans()), max_size=6)
)
def test_any_scores_survive_a_round_trip(suffix, answers):
    rows = [
        (n, "r", output, "error", score, "SYSTEM", buffer)
        for n, (output, score, buffer) in enumerate(answers)
    ]
    study = replace(STUDY, rows=pl.DataFrame(rows, ROW_SCHEMA, orient="row"))
    assert_ratings_equal(read_ratings(Upload(f"out{suffix}", serialize_ratings(study, suffix))), study)


@pytest.mark.parametrize("header", ["Type", "item.item", "item.output", "rating.score", "rating."])
def test_added_column_does_not_override_export_columns(header):
    table = (
        read_exported_table().rename(columns={"adequa_settings": "Adequa Settings"}).assign(**{header: "x"})
    )
    read = read_ratings(Upload("out.csv", table.to_csv(index=False).encode()))
    assert_frame_equal(read.rows.select(STUDY.rows.columns), STUDY.rows)
    assert_frame_equal(read.items.select(STUDY.items.columns), STUDY.items)


def test_export_filtered_down_to_no_item_is_rejected():
    with pytest.raises(InputError, match="lost its items"):
        read_ratings(read_exported_table().query("rater == 'idle'"))
