"""Several files of ratings are read as one table."""

import polars as pl
import pytest
from helpers.rating_mappings import build_file, compute_means, read_with_suggestion
from helpers.studies import run_subprocess

import adequa
from adequa.errors import InputError
from adequa.formats.ratings.reader import read_ratings
from adequa.formats.tables.source import Upload
from adequa.formats.tables.writer import serialize_ratings


def build_files(**texts):
    return [build_file(text, f"{name}.csv") for name, text in texts.items()]


def test_files_with_different_layouts_are_joined_by_column_role():
    files = build_files(
        a="rater,system,segment,score / ida,X,1,4 / ida,Y,1,1",
        b="Rating;Engine;Seg;Annotator / 5;X;1;jon / 2,5;Y;1;jon",
    )
    ratings = read_ratings(files)
    assert (compute_means(ratings), ratings.items.height) == ({"X": 4.5, "Y": 1.75}, 2)


def test_named_column_may_be_missing_from_a_file_that_has_the_usual_header():
    files = build_files(a="rater,item,score / ida,1,4", b="Wer,item,Punkte / jon,1,5")
    ratings = read_ratings(files, columns={"rater": "Wer", "score": "Punkte"})
    assert ratings.rows["rater", "score"].rows() == [("ida", 4), ("jon", 5)]


def test_items_named_by_their_texts_match_across_files():
    files = build_files(
        a="rater,source,target,score / ida,Eins,One,4 / ida,Zwei,Too,1",
        b="rater,source,target,score / jon,Zwei,Too,2 / jon,Eins,One,5",
    )
    assert adequa.analyze(files, method="mean").items["score"].to_list() == [4.5, 1.5]


def test_per_rater_files_are_joined_when_texts_match():
    text = "system,segment,source,score / X,1,Eins,{} / Y,1,Eins,{}"
    ratings = read_ratings(build_files(ida=text.format(4, 1), jon=text.format(5, 2)))
    assert ratings.rows["rater"].to_list() == ["ida", "ida", "jon", "jon"]


@pytest.mark.parametrize(
    ("header", "row", "description", "column"),
    [
        ("system,segment", "X,{}", "names the raters", "rater"),
        ("rater,segment", "ida,{}", "names the systems", "system"),
        ("rater,system,segment", "ida,X,{}", "names groups", "document"),
    ],
)
def test_duplicate_ids_across_files_require_file_name_role(header, row, description, column):
    text = f"{header},score / {row.format(1)},4 / {row.format(2)},5"
    ratings = read_with_suggestion(build_files(a=text, b=text.replace(",4", ",3")), description)
    assert set((ratings.rows if column == "rater" else ratings.items)[column]) == {"a", "b"}


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ("rater,item,score / jon,1,5 / jon,2,good", "line 3 of b: 'good'"),
        ("rater,item,score / jon,1,85 / jon,2,40", "different scales .* up to 4 in a, up to 85 in b"),
        ("rater,item,rank / jon,1,1 / jon,2,2", "b has no scores"),
    ],
)
def test_rejection_names_the_file(second, message):
    with pytest.raises(InputError, match=message):
        read_ratings(build_files(a="rater,item,score / ida,1,4 / ida,2,2", b=second))


def test_file_given_twice_is_rejected():
    with pytest.raises(InputError, match=r"a\.csv is given twice"):
        read_ratings(build_files(a="rater,item,score / ida,1,4") * 2)


def test_export_is_not_joined():
    [file] = build_files(a="rater,item,score / ida,1,4")
    with pytest.raises(InputError, match=r"e\.csv is an export"):
        read_ratings([file, Upload("e.csv", serialize_ratings(read_ratings(file), ".csv"))])


def test_frames_are_joined_like_files():
    frames = [
        pl.DataFrame({"rater": rater, "item": [1], "score": [score]}) for rater, score in (("a", 4), ("b", 5))
    ]
    assert adequa.analyze([frames[0], frames[1].to_pandas()], method="mean").items["score"].to_list() == [4.5]


def test_batches_of_another_tool_are_joined(data):
    paths = sorted((data / "mturk-batches").glob("*.csv"))
    parts = [read_ratings(path).rows for path in paths]
    joined = read_ratings(paths).rows
    assert joined["rater", "score"].equals(pl.concat(part["rater", "score"] for part in parts))


def test_command_gives_the_same_result_for_a_file_in_two_parts(tmp_path):
    rows = [f"r{n % 3},S{n % 2},{n // 6},{1 + n * 7 % 5}" for n in range(36)]
    for name, part in (("whole", rows), ("first", rows[:20]), ("second", rows[20:])):
        (tmp_path / f"{name}.csv").write_text("\n".join(["rater,system,segment,score", *part]))
    parts = run_subprocess("analyze", tmp_path / "first.csv", tmp_path / "second.csv", "--json")
    assert parts["criteria"] == adequa.analyze(tmp_path / "whole.csv").to_dict()["criteria"]
