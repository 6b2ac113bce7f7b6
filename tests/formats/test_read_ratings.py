import polars as pl
import pytest

from adequa.errors import InputError
from adequa.formats.ratings.reader import read_gold, read_ratings, split_pairs
from adequa.formats.tables.source import Upload
from adequa.stats.ratings import GOLD_SCHEMA, ITEM_SCHEMA, ROW_SCHEMA, Scale


def build_csv(text):
    return Upload("r.csv", text.replace(" / ", "\n").encode())


def read_scores(scores, **options):
    return read_ratings(
        build_csv("item,rater,score\n" + "".join(f"{i},a,{s}\n" for i, s in enumerate(scores))), **options
    )


def test_header_synonyms_match_in_any_case():
    ratings = read_ratings(
        build_csv("Sys_ID;Seg No.;WorkerId;Rating (1-5);Assignment / base+ft;007;NA;3,5;9")
    )
    assert ratings.rows.schema == pl.Schema({**ROW_SCHEMA, "Assignment": pl.String})
    assert ratings.rows.rows() == [(0, "NA", "base+ft:007", "score", 3.5, "SYSTEM", False, "9")]
    assert ratings.items.schema == ITEM_SCHEMA
    assert ratings.items.rows() == [("base+ft:007", "base+ft:007", "base+ft", "007", None, None)]


def test_columns_can_be_mapped_explicitly():
    source = build_csv("Satz,Wer,Note / 1,a,4")
    assert (
        read_ratings(source, columns={"item": "satz", "rater": "Wer", "score": "Note"}).rows["score"][0] == 4
    )
    with pytest.raises(InputError, match=r"(?s)no 'score' column.*Satz, Wer, Note.*--column score=Note"):
        read_ratings(source, columns={"item": "Satz", "rater": "Wer"})
    with pytest.raises(InputError, match="no column named 'Mark'"):
        read_ratings(source, columns={"score": "Mark"})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("item,worker,annotator,score / 1,a,b,4", "'worker' and 'annotator' could each be the rater"),
        ("item,rater,score,Score / 1,a,3,4", "could each be the score"),
        ("item,rater,score / 1,a,3 / 2,,4", "line 3: the cell under 'rater' is empty"),
        ("system,segment,rater,score / A,1,a,3 / ,2,a,4", "line 3: the cell under 'system' is empty"),
        ("system,segment,rater,score / a:b,c,r,3 / a,b:c,r,4", "line 3: the item id 'a:b:c'.*line 2"),
        ("item,rater,score,type / 1,a,3,TGT / 1,a,4,BDA", "line 3: the type 'BDA'"),
        ("item,rater,score,gold / 1,a,3,-25 / 2,a,4,", "line 2: the gold score -25"),
        ('item,rater,score / 1,"a,3 / 2,b",4', "line 2: the cell under 'rater' runs over"),
        ("rater,score / a,3", "no 'item' column"),
    ],
)
def test_invalid_rating_table_error_states_cause(text, message):
    with pytest.raises(InputError, match=message):
        read_ratings(build_csv(text))


@pytest.mark.parametrize(
    ("text", "items"),
    [
        ("item,system,rater,score / A:6,A,r,3 / B:6,B,r,4", [("A:6", "A", "6"), ("B:6", "B", "6")]),
        ("item,system,rater,score / 6,A,r,3 / 6,B,r,4", [("A:6", "A", "6"), ("B:6", "B", "6")]),
        ("item,system,rater,score / x,A,r,3 / y,B,r,4", [("x", "A", None), ("y", "B", None)]),
        ("id,system,segment,rater,score / 1,A,6,r,3 / 2,A,6,s,4", [("A:6", "A", "6")]),
        ("task,worker,label / t,r,3", [("t", None, None)]),
        (
            "doc,system,segment,rater,score / d,A,1,r,3 / e,A,1,r,4",
            [("A:d:1", "A", "d:1"), ("A:e:1", "A", "e:1")],
        ),
        ("source,system,rater,score / Hi,A,r,3 / Hi,B,r,4", [("A:1", "A", "1"), ("B:1", "B", "1")]),
        (
            "source,target,rater,score / Hi,Ho,r,3 / Hi,Ha,r,4 / Hi,Ho,s,4",
            [("1", None, "1"), ("2", None, "1")],
        ),
    ],
)
def test_item_ids_are_derived_from_the_id_columns(text, items):
    assert read_ratings(build_csv(text)).items.select("item", "system", "segment").rows() == items


def test_output_column_holds_ids_or_text():
    shared = read_ratings(build_csv("system,segment,output,rater,score / A,1,o1,r,3 / B,1,o1,s,4"))
    assert shared.items["output"].to_list() == ["o1", "o1"]
    texts = read_ratings(
        build_csv("system,segment,output,rater,score / A,1,Thank you,r,3 / A,2,Thank you,s,4")
    )
    assert texts.items.select("output", "translation").rows() == [("A:1", "Thank you"), ("A:2", "Thank you")]


@pytest.mark.parametrize(
    "text",
    [
        "item,rater,Adequacy,Fluency score,time,position,block / 1,a,80,4,3,1,1 / 2,a,15,2,4,2,1",
        "item,rater,criterion,score / 1,a,Adequacy,80 / 1,a,fluency,4 / 2,a,adequacy.,15 / 2,a,FLUENCY,2",
        "item,rater,question,score / 1,a,adequacy,80 / 1,a,fluency,4 / 2,a,adequacy,15 / 2,a,fluency,2",
        "item,rater,metric,value / 1,a,adequacy,80 / 1,a,fluency,4 / 2,a,adequacy,15 / 2,a,fluency,2",
    ],
)
def test_criteria_keep_their_own_scales(text):
    ratings = read_ratings(build_csv(text))
    assert ratings.scales == {"adequacy": Scale(0, 100, 1), "fluency": Scale(1, 5, 1)}
    assert ratings.rows["score"].to_list() == [80, 4, 15, 2]
    assert ratings.warnings == ()
    assert read_ratings(build_csv(text), criteria=["Fluency"]).rows["score"].to_list() == [4, 2]


def test_unusual_criteria_are_named_in_a_warning():
    ratings = read_ratings(build_csv("item,rater,fluency,tone,Dauer / 1,a,5,4,31 / 2,a,2,2,48"))
    assert list(ratings.scales) == ["fluency", "tone"]
    assert "but not from Dauer" in ratings.warnings[0]


@pytest.mark.parametrize(
    ("scores", "scale"),
    [
        ([2, 3, 4], Scale(1, 5, 1)),
        ([1, 3.5, 5], Scale(1, 5)),
        ([1, 3, 5, 7], Scale(1, 7, 1)),
        ([0, 2, 4, 6], Scale(0, 6, 1)),
        ([1, 2, 3, 4, 5] * 9 + [6] * 4, Scale(1, 7, 1)),
        ([0, 0, 0, 0, 5, 10, 20, 35, 60, 80], Scale(0, 100, 1)),
        ([-80, 0, 45, 100], Scale(-100, 100, 1)),
        ([0, 1, 1], Scale(0, 1, 1)),
        ([0.1, 0.95], Scale(0, 1)),
        ([0, 0, -1, -1, -5], Scale(-25, 0)),
        ([0, -0.1, -37.5], Scale(-38, 0)),
        ([-3.4, -0.2, 0.3, 1.1], Scale(-4, 4)),
        ([120, 340, 560, 780, 950], Scale(0, 950, 1)),
    ],
)
def test_scale_is_inferred_from_the_scores(scores, scale):
    assert read_scores(scores).scales == {"score": scale}


@pytest.mark.parametrize(
    "scores",
    [
        [4, 999],
        [4, 5, 3, 55],
        [1, 2, 3, 4, 5, -1],
        [1, 2, 3, 4, 5] * 40 + [6],
        [1, 2, 3, 4, 5] * 40 + [0],
        [20, 45, 70, 100, 150],
        [20, 45, 70, 100, -1],
        [0, -1, -5, -999],
    ],
)
def test_outlier_is_rejected_with_its_line(scores):
    with pytest.raises(
        InputError, match=rf"r\.csv, line {len(scores) + 1}: the score {scores[-1]} .*--scale"
    ):
        read_scores(scores)


def test_declared_scale_overrides_inference():
    assert read_scores([4, 5, 3, 55], scale=Scale(0, 100)).rows["score"].max() == 55
    for score in (6, 0, 3.5):
        with pytest.raises(InputError, match=f"line 3: the score {score} is not on the scale of 1 to 5"):
            read_scores([4, score], scale=Scale(1, 5, 1))


def read_ratings_with_unscored_rows():
    return read_ratings(build_csv("item,rater,score / 1,a,4 / 2,a, / 3,a,n/a / 1,b,5 / Checked / Total,,9"))


def test_unscored_rows_preserve_row_numbering():
    ratings = read_ratings_with_unscored_rows()
    assert ratings.rows["row"].to_list() == [0, 3]


def test_unscored_items_are_retained():
    ratings = read_ratings_with_unscored_rows()
    assert ratings.items["item"].to_list() == ["1", "2", "3"]


def test_skipped_rows_are_reported_by_line():
    ratings = read_ratings_with_unscored_rows()
    assert "summary on line 7" in ratings.warnings[0]
    assert "no score on lines 3, 4, 6" in ratings.warnings[1]


def read_ratings_with_controls():
    return read_ratings(
        build_csv(
            "item,rater,score,type,gold,metric,mt / 1,a,10,bad,,,junk / 2,a,9,TGT,,,b / "
            "1,a,80,CHK,75,0.5,good"
        )
    )


def test_control_types_are_normalized():
    ratings = read_ratings_with_controls()
    assert ratings.rows["type"].to_list() == ["BAD_REF", "SYSTEM", "REPEAT"]


def test_item_attributes_come_from_non_degraded_rows():
    ratings = read_ratings_with_controls()
    assert ratings.items.select("item", "metric", "translation").rows() == [
        ("1", 0.5, "good"),
        ("2", None, "b"),
    ]


def test_gold_column_is_read():
    ratings = read_ratings_with_controls()
    assert ratings.known.rows() == [("1", None, 75)]


def test_known_headers_with_another_meaning_are_kept_as_extra_columns():
    ratings = read_ratings(build_csv("item,rater,score,type,gold / 1,a,10,news,1 / 2,a,90,chat,0"))
    assert ratings.rows.select("type", "type_in_file").rows() == [("SYSTEM", "news"), ("SYSTEM", "chat")]
    assert ratings.known.is_empty()


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("n/a,A,2,3", "'n/a' under 'rater'"),
        ("b,NaN,2,3", "'NaN' under 'system'"),
        ("b,A,nan,3", "'nan' under"),
    ],
)
def test_missing_value_placeholder_as_id_is_rejected(row, cause):
    with pytest.raises(InputError, match=f"line 3: {cause}.* stands for a missing value"):
        read_ratings(build_csv(f"rater,system,segment,score / a,A,1,4 / {row}"))


def test_name_that_may_be_a_missing_id_is_kept():
    ratings = read_ratings(build_csv("rater,system,segment,score / Nan,yue,007,4 / NA,nan,NA,3"))
    assert ratings.rows.select("rater", "output").rows() == [("Nan", "yue:007"), ("NA", "nan:NA")]
    [warning] = ratings.warnings
    assert "'nan' under 'system' was read as a name, on line 3" in warning


def test_similar_names_are_reported():
    ratings = read_ratings(build_csv("item,rater,score / 1,José,4 / 2, Jose\u0301,4 / 3,ann,4 / 4,Ann,4"))
    assert ratings.rows["rater"].to_list() == ["José", "José", "ann", "Ann"]
    assert "'Ann' and 'ann'" in ratings.warnings[0]


@pytest.mark.parametrize(
    ("header", "first", "again", "second"),
    [("lp", "en-de", "EN_DE", "zh→en"), ("srclang,trglang", "eng,deu", "en,de", "zho,eng")],
)
def test_language_pairs_are_kept_separate(header, first, again, second):
    ratings = read_ratings(
        build_csv(f"{header},item,rater,score / {first},1,a,4 / {second},1,a,2 / {again},1,b,5")
    )
    assert ratings.items["item"].to_list() == ["en-de:1", "zh-en:1"]
    parts = split_pairs(ratings)
    assert {pair: part.rows["score"].to_list() for pair, part in parts.items()} == {
        "en-de": [4, 5],
        "zh-en": [2],
    }
    assert "2 language pairs" in ratings.warnings[0]
    assert parts["en-de"].warnings == ()


def test_gold_is_the_median_of_an_items_rows():
    gold = read_gold(build_csv("item,score / 007,1 / 007,2 / 007,9 / b,-5 / c, / Total,7"))
    assert gold.schema == GOLD_SCHEMA
    assert gold.rows() == [("007", None, 2), ("b", None, -5)]
    wide = read_gold(build_csv("system,segment,adequacy,fluency / A,1,4,5"))
    long = read_gold(build_csv("item,criterion,gold / A:1,Adequacy,4 / A:1,fluency,5"))
    assert wide.rows() == long.rows() == [("A:1", "adequacy", 4), ("A:1", "fluency", 5)]


@pytest.mark.parametrize(
    ("name", "rows", "scale"),
    [
        ("likert-zh-en/ratings.csv", 2500, Scale(1, 5, 1)),
        ("affect/ratings.csv", 7000, Scale(-100, 100, 1)),
        ("da-en-es/run-a.csv", 10500, Scale(0, 100, 1)),
        ("wmt23-esa-en-de/ratings.csv", 5382, Scale(0, 100, 1)),
    ],
)
def test_public_rating_files_are_read(data, name, rows, scale):
    ratings = read_ratings(data / name)
    assert (ratings.rows.height, ratings.scales, ratings.warnings) == (rows, {"score": scale}, ())
    assert ratings.rows["score"].sum() == pl.read_csv(data / name)["score"].sum()


@pytest.mark.parametrize("total", ["Total,,,,7", "TOTAL,,3,,7", "Total,2,2,2,7", "Total,Total,Total,Total,7"])
def test_total_row_with_aggregated_ids_is_skipped(total):
    ratings = read_ratings(
        build_csv(f"rater,system,segment,criterion,score / a,A,1,fluency,4 / a,A,2,fluency,3 / {total}")
    )
    assert ratings.rows["score"].to_list() == [4, 3]
    assert ratings.warnings == ("r.csv: the summary on line 4 was left out.",)


def test_literal_id_total_is_accepted():
    assert read_ratings(build_csv("item,rater,score / sum,1,4 / total,1,3 / total,2,5")).rows.height == 3
    assert read_ratings(build_csv("item,rater,score / save,a,4 / total,a,3")).rows.height == 2


def test_full_width_digits_name_the_same_segment():
    ratings = read_ratings(build_csv("rater,system,segment,score / a,A,12,4 / b,A,１２,3 / b,A,①,3"))
    assert ratings.items["item"].to_list() == ["A:12", "A:①"]


def test_warning_names_no_directory(tmp_path):
    (tmp_path / "r.csv").write_text("item,rater,score\n1,a,4\n2,a,\n")
    assert read_ratings(tmp_path / "r.csv").warnings[0].startswith("r.csv: no score on line 3")


def test_gold_outlier_is_rejected():
    with pytest.raises(InputError, match=r"r\.csv, line 4: the score 55 is off the scale"):
        read_gold(build_csv("item,score / 1,1 / 2,2 / 3,55 / 4,3"))


def test_large_gold_penalty_is_accepted():
    assert read_gold(build_csv("item,score / 1,0 / 2,1 / 3,25 / 4,5"))["score"].max() == 25


def test_extra_column_collides_with_no_reserved_or_other_column():
    rows = read_ratings(Upload("t.csv", b"rater,item,score,row,row_in_file\na,1,4,x,y\n")).rows
    assert rows.select("row", "row_in_file_in_file", "row_in_file").rows() == [(0, "x", "y")]


def test_scores_too_large_to_compute_with_are_rejected():
    with pytest.raises(InputError, match="line 2: 1e308 under 'score' is too large"):
        read_ratings(Upload("t.csv", b"rater,item,score\na,1,1e308\nb,1,3\n"))
