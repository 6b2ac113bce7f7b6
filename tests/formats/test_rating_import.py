import csv
import json
from collections import Counter

import polars as pl
import pytest

import adequa
from adequa.errors import InputError
from adequa.formats.ratings.reader import read_gold, read_ratings, split_pairs
from adequa.formats.tables.source import Upload
from adequa.stats.ratings import Scale


def build_file(*lines, name="file.csv"):
    return Upload(name, "\n".join(lines).encode() + b"\n")


def select_joined_rows(ratings, *columns):
    rows = ratings.rows.join(
        ratings.items.drop("pair", strict=False), on="output", maintain_order="left_right"
    )
    return rows.select(columns).rows()


def join_warnings(ratings):
    return "\n".join(ratings.warnings)


# WMT

DA_HEADER = "HITId\tWorkerId\tInput.src\tInput.trg\tInput.item\thit\tsys_id\trid\ttype\tsid\tscore\ttime"


def format_assessment(system, kind, segment, score, pair="de\ten", hit="H1"):
    return f'{hit}\tw1\t{pair} ad NA\t"{system}" NA {kind}\t{segment}\t{score}\t0'


def test_mixed_whitespace_assessments_are_split_by_language_pair():
    ratings = read_ratings(
        build_file(
            DA_HEADER,
            format_assessment("A.1", "SYSTEM", 1, 80),
            format_assessment("A.1", "BAD_REF", 1, 20),
            format_assessment("A.1", "SYSTEM", 1, 60, pair="cs\ten"),
        )
    )
    parts = split_pairs(ratings)
    assert select_joined_rows(parts["de-en"], "system", "type", "score", "assignment") == [
        ("A.1", "SYSTEM", 80, "w1:H1"),
        ("A.1", "BAD_REF", 20, "w1:H1"),
    ]
    assert select_joined_rows(parts["cs-en"], "score") == [(60,)]


def test_damaged_line_of_an_external_file_is_reported():
    with pytest.raises(InputError, match="line 3: 13 cells"):
        read_ratings(
            build_file(
                DA_HEADER, format_assessment("A", "SYSTEM", 1, 8), format_assessment("A", "SYSTEM", "1 b", 8)
            )
        )
    with pytest.raises(InputError, match="line 2: 'lost' is neither a list of error spans"):
        read_ratings(build_file("u,A,1,TGT,eng,deu,0,d,False,[],1,2", "u,A,2,TGT,eng,deu,0,d,False,lost,1,2"))


def test_joined_system_names_are_split_only_at_separators():
    ratings = read_ratings(
        build_file(
            DA_HEADER,
            format_assessment("A.1+B.2", "SYSTEM", 1, 80),
            format_assessment("B.2", "SYSTEM", 1, 70),
            format_assessment("base+ft", "SYSTEM", 1, 60),
            format_assessment("base", "SYSTEM", 1, 50),
            format_assessment("ft", "SYSTEM", 2, 40),
        )
    )
    assert ratings.rows["score"].to_list() == [80, 70, 60, 50, 40]
    assert select_joined_rows(ratings, "system", "score")[:5] == [
        *(("A.1", 80), ("B.2", 80), ("A.1", 70), ("B.2", 70)),
        ("base+ft", 60),
    ]
    assert "'A.1+B.2'" in join_warnings(ratings)


def test_wmt21_has_the_published_number_of_ratings_for_each_system(data):
    parts = split_pairs(read_ratings(data / "wmt21-da/ad-latest.csv"))
    assert len(parts) == 4
    for pair, part in parts.items():
        table = (data / f"wmt21-da/published/ad-sys-scores-{pair}.csv").read_text().splitlines()[1:]
        published = {cells[3]: int(cells[4]) for cells in map(str.split, table)}
        assert Counter(system for (system,) in select_joined_rows(part, "system")) == published


def test_five_systems_a_row_are_one_screen():
    header = "srclang,trglang,srcIndex,documentId,segmentId,judgeId,"
    header += ",".join(f"system{n}Number,system{n}Id" for n in range(1, 6))
    header += "," + ",".join(f"system{n}rank" for n in range(1, 6))
    systems = "-1,A.1+F.6,-1,B.2,-1,C.3,-1,D.4,-1,E.5"
    ratings = read_ratings(
        build_file(
            header, f"ces,eng,7,-1,-1,j1,{systems},1,2,2,5,-1", f"ces,eng,7,-1,-1,j1,{systems},3,1,2,4,5"
        )
    )
    assert select_joined_rows(ratings, "screen", "item", "score")[:6] == [
        *(("2", "A.1:7", -1), ("2", "F.6:7", -1), ("2", "B.2:7", -2), ("2", "C.3:7", -2), ("2", "D.4:7", -5)),
        ("3", "A.1:7", -3),
    ]
    assert ratings.scales == {"rank": Scale(-5, -1, 1)}
    assert "without a rank on line 2" in join_warnings(ratings)


def test_contradictory_pairwise_rows_are_not_merged():
    header = "srcIndex,judgeID,system1Id,system1rank,system2Id,system2rank,rankingID"
    ratings = read_ratings(
        build_file(header, "1,j,A,1,B,2,9", "1,j,B,1,C,2,9", "2,j,A,1,B,2,9", "2,j,A,1,C,3,9")
    )
    assert ratings.rows.group_by("screen", maintain_order=True).len()["len"].to_list() == [2, 2, 3]


def test_wmt15_screens_reproduce_pairwise_rows(data):
    ratings = read_ratings(data / "wmt15-ranking-fi-en/wmt15.fin-eng.csv")
    rank = {
        (screen, system): -score
        for screen, system, score in select_joined_rows(ratings, "screen", "system", "score")
    }
    with (data / "wmt15-ranking-fi-en/wmt15.fin-eng.csv").open() as text:
        rows = list(csv.DictReader(text))
    assert all(
        rank[row["rankingID"], row[f"system{n}Id"]] == int(row[f"system{n}rank"])
        for row in rows
        for n in (1, 2)
    )
    assert sum(n * (n - 1) // 2 for n in ratings.rows.group_by("screen").len()["len"]) == len(rows) == 31_577


# MQM

MQM_HEADER = "system\tdoc\tdoc_id\tseg_id\trater\tsource\ttarget\tcategory\tseverity"


def test_mqm_rows_become_one_rating_with_spans():
    ratings = read_ratings(
        build_file(
            MQM_HEADER,
            'A\td\t1\t1\tr\t"Go" on\t😀 "<v>Geh</v>" weiter\tFluency/Punctuation\tMinor',
            'A\td\t1\t1\tr\t"Go" <v>on</v>\t😀 "Geh" weiter\tAccuracy/Omission\tMajor',
            'A\td\t1\t1\tr\t"Go" on\t😀 "Geh" weiter\tFound\tHOTW-test',
            'B\td\t1\t1\tr\t"Go" on\tLos\tNo-error\tNo-error',
            'C\td\t1\t1\tr\t"Go" on\t<v>Go on\tNon-translation!\tMajor',
        )
    )
    assert select_joined_rows(ratings, "item", "translation", "score") == [
        *(("A:1", '😀 "Geh" weiter', -5.1), ("B:1", "Los", 0)),
        ("C:1", "Go on", -25),
    ]
    assert [json.loads(cell) for cell in ratings.rows["spans"]] == [
        [
            {"start": 3, "end": 6, "severity": "minor", "category": "Fluency/Punctuation"},
            {"start": 5, "end": 7, "severity": "major", "category": "Accuracy/Omission", "side": "source"},
        ],
        [],
        [{"start": 0, "end": 5, "severity": "major", "category": "Non-translation!"}],
    ]
    assert "line 4: left out" in join_warnings(ratings)
    assert "not closed on line 6" in join_warnings(ratings)


def test_unknown_severity_is_rejected_with_its_line():
    with pytest.raises(InputError, match=r"line 2: The severity 'mayor'"):
        read_ratings(build_file(MQM_HEADER, "A\td\t1\t1\tr\ts\t<v>t</v>\tOther\tMayor"))


def test_ted_segment_scores_are_the_published_ones(data):
    actual = dict(select_joined_rows(read_ratings(data / "mqm-ted-en-de/mqm_ted_ende.tsv"), "item", "score"))
    table = (data / "mqm-ted-en-de/published/mqm_ted_ende.avg_seg_scores.tsv").read_text().splitlines()[1:]
    published = {
        f"{system.removesuffix('-A')}:{segment}": float(score)
        for system, score, segment in map(str.split, table)
        if score != "None"
    }
    assert actual == pytest.approx(published)


# Appraise


@pytest.mark.parametrize(
    "tail",
    ["", ",10.5,20.5", ",10.5,20.5,3,901", ",d,False", ",d,False,10.5,20.5", ",d,False,[],10.5,20.5,3,901"],
)
def test_every_layout_of_appraise_scores_is_read(tail):
    rows = ["u,2024,4,TGT,eng,deu,80", "u,2024,4,BAD,eng,deu,20", "u,2024,4,CHK,eng,deu,75"]
    ratings = read_ratings(build_file(*(row + tail for row in [*rows, "u,base+ft,4,TGT,eng,deu,3"])))
    assert select_joined_rows(ratings, "item", "type", "score") == [
        *(("2024:4", "SYSTEM", 80), ("2024:4", "BAD_REF", 20), ("2024:4", "REPEAT", 75)),
        ("base+ft:4", "SYSTEM", 3),
    ]
    assert ratings.items["pair"][0] == "en-de"
    assert ratings.scales == {"score": Scale(0, 100, 1)}


def test_item_ids_may_restart_in_each_document():
    ratings = read_ratings(
        build_file(
            "u,A,0,TGT,eng,deu,80,d1,False,1,2",
            "u,A,1,TGT,eng,deu,85,d1,True,1,2",
            "u,B,0,TGT,eng,deu,70,d2,False,1,2",
            "u,B,0,BAD,eng,deu,10,d2#bad,False,1,2",
        )
    )
    assert select_joined_rows(ratings, "item", "score") == [("A:d1:0", 80), ("B:d2:0", 70), ("B:d2:0", 10)]
    assert "line 2: left out, as it scores a whole document" in join_warnings(ratings)


def read_positional_appraise_ratings():
    spans = (
        '"[{""start_i"":2,""end_i"":4,""severity"":""major""},{""start_i"":""missing"",""end_i"":""missing"",'
    )
    return read_ratings(
        build_file(
            "u,ende-tutorial1,1,TGT,eng,deu,100,ende-tutorial1,False,[],1,1",
            "u,t.A,2,TGT,eng,deu,55,d#A,False,[],9,9",
            "u,t.A,2,TGT,eng,deu,50,d#A,False,[],2,2",
            "u,t.A,3,TGT,eng,deu,60,d#A,False,[],3,3",
            "u,t.B,4,TGT,eng,deu,70,d#B,False,[],4,4",
            f'u,t.B,5,TGT,eng,deu,80,d#B,False,{spans}""severity"":""minor""}}]",5,5',
            "u,t.A,6,BAD,eng,deu,5,d#A#bad1,False,[],6,6",
            "u,t.A,7,BAD,eng,deu,6,d#A#bad1,False,[],7,7",
            "u,t.B,8,TGT,eng,deu,1,d#B#duplicate1,False,[],8,8",
        )
    )


def test_positional_item_ids_are_aligned():
    ratings = read_positional_appraise_ratings()
    assert select_joined_rows(ratings, "item", "score") == [
        *(("t.A:d:1", 55), ("t.A:d:2", 60), ("t.B:d:1", 70), ("t.B:d:2", 80)),
        *(("t.A:d:1", 5), ("t.A:d:2", 6)),
    ]


def test_appraise_span_offsets_are_converted():
    ratings = read_positional_appraise_ratings()
    assert [(span["start"], span["end"]) for span in json.loads(ratings.rows["spans"][3])] == [
        (2, 5),
        (None, None),
    ]


def test_skipped_appraise_rows_are_reported():
    ratings = read_positional_appraise_ratings()
    for warning in (
        "line 1: left out, as it is a tutorial",
        "line 9: left out",
        "line 3: left out, as the rater",
    ):
        assert warning in join_warnings(ratings)


def test_table_with_its_own_header_is_not_taken_for_appraise():
    ratings = read_ratings(
        build_file("system,rater,segment,type,src_lang,tgt_lang,score", "A,u,1,TGT,eng,deu,80")
    )
    assert select_joined_rows(ratings, "rater", "item") == [("u", "A:1")]


def test_esa_export_agrees_with_the_published_ratings(data):
    ratings = read_ratings(data / "wmt23-esa-en-de/appraise/240315rc5ESA.scores.csv")
    actual = ratings.select_scored_rows("score").join(ratings.items, on="output")
    actual = actual.with_columns(pl.col("system").str.strip_prefix("wmt23."))
    expected = pl.read_csv(data / "wmt23-esa-en-de/ratings.csv").filter(campaign="ESA-1")
    expected = expected.with_columns(
        pl.col("score").cast(float), segment=pl.col("item").str.extract(r":(\d+)$")
    )

    def compute_groups(rows, by):
        return {tuple(sorted(part.select("system", "score").rows())) for part in rows.partition_by(by)}

    assert actual.height == actual["item"].n_unique() == expected.height
    assert Counter(actual.select("system", "score").rows()) == Counter(
        expected.select("system", "score").rows()
    )
    # One rater had several of Appraise's accounts.
    raters = [Counter(group) for group in compute_groups(expected, "rater")]
    assert all(any(Counter(group) <= rater for rater in raters) for group in compute_groups(actual, "rater"))
    # Each segment that adequa aligns across systems is one segment in the published ratings too.
    segments = [Counter(group) for group in compute_groups(expected, "segment")]
    aligned = compute_groups(actual.filter(~pl.col("segment").str.contains(":part-")), "segment")
    assert len(aligned) == expected["segment"].n_unique()
    assert all(any(Counter(group) <= segment for segment in segments) for group in aligned)
    controls = ratings.rows.filter(type="BAD_REF")
    assert controls.join(actual, on=["rater", "output"], how="semi").height == controls.height == 396


def test_mqm_export_is_scored_by_its_spans(data):
    ratings = read_ratings(data / "wmt23-esa-en-de/appraise/240315rc5MQM.scores.csv")
    assert [*ratings.scales] == ["mqm"]
    plain = ratings.select_scored_rows("mqm").filter(~pl.col("spans").str.contains("Punctuation"))
    count = pl.col("spans").str.count_matches
    assert plain.select((pl.col("score") == -5.0 * count('"major"') - count('"minor"')).all()).item()
    assert ratings.select_scored_rows("mqm").height == 2691


# Pearmut


def build_record(user, item_i, answers, item_id="s", **fields):
    item = {
        "item_id": item_id,
        "src": f"source {item_id}",
        "tgt": {"A": "😀 the big house", "B": "y"},
        **fields,
    }
    return {"user_id": user, "item_i": item_i, "item": [item], "annotation": [answers]}


RECORDS = [
    build_record("a", 0, {"A": {"score": 1}}),
    build_record("b", 0, {"A": {"score": 2}, "B": {"score": 3}}),
    {"user_id": "a", "annotation": "__RESET__"},
    build_record("a", "welcome_0", {"A": {"score": 4}}, "w"),
    {"user_id": "a", "item_i": "welcome_1", "item": [{"text": "Age?", "form": "number"}], "annotation": [30]},
    build_record("a", 0, {"A": {"score": 50}, "B": None}),
    build_record("b", 0, {"A": {"score": 70}, "B": {"score": None}}),
    build_record("b", 1, None, "t"),
    build_record("b", 2, {"A": {"score": 5}}, "check", validation={"A": {"score": [0, 10]}}),
]


PEARMUT_LAYOUT_CASES = pytest.mark.parametrize(
    "text", ["\n".join(map(json.dumps, RECORDS)), json.dumps({"c": RECORDS}, indent=1), json.dumps(RECORDS)]
)


@PEARMUT_LAYOUT_CASES
def test_pearmut_reader_keeps_only_effective_ratings(text):
    ratings = read_ratings(build_file(text, name="annotations.json"))
    assert sorted(select_joined_rows(ratings, "rater", "item", "score")) == [
        ("a", "A:s", 50),
        ("b", "A:s", 70),
        ("b", "B:s", 3),
    ]


@PEARMUT_LAYOUT_CASES
def test_skipped_pearmut_records_are_reported(text):
    ratings = read_ratings(build_file(text, name="annotations.json"))
    for warning in ("1: left out, as the rater's progress was reset", "2: left out, as the rater submitted"):
        assert warning in join_warnings(ratings)
    assert len(ratings.warnings) == 7


def test_pearmut_campaigns_are_never_pooled():
    both = {
        "en-de": [build_record("a", 0, {"A": {"score": 10}})],
        "en-cs": [build_record("a", 0, {"A": {"score": 90}})],
    }
    parts = split_pairs(read_ratings(build_file(json.dumps(both))))
    assert [part.rows["score"].to_list() for part in parts.values()] == [[10], [90]]


def read_annotated_pearmut_record():
    spans = [
        {"start_i": 7, "end_i": 9, "severity": "Major", "category": "Accuracy/Addition"},
        {"start_i": 16, "end_i": 16, "severity": "minor", "category": "Accuracy/Omission"},
    ]
    answer = {"score": 60, "error_spans": spans, "textfield": "😀 the old house"}
    return read_ratings(build_file(json.dumps(build_record("a", 0, {"A": answer}))))


def test_pearmut_annotation_yields_score_per_criterion():
    ratings = read_annotated_pearmut_record()
    assert select_joined_rows(ratings, "row", "criterion", "score") == [
        (0, "score", 60),
        (0, "edit_rate", -0.25),
        (0, "mqm", -6),
    ]


def test_pearmut_span_offsets_are_converted():
    ratings = read_annotated_pearmut_record()
    assert [(span["start"], span["end"]) for span in json.loads(ratings.rows["spans"][0])] == [
        (6, 9),
        (None, None),
    ]


def test_pearmut_post_edit_is_read():
    ratings = read_annotated_pearmut_record()
    assert ratings.rows["edit"][0] == "😀 the old house"


@pytest.mark.parametrize(
    ("answers", "problem"),
    [
        ({"A": {"score": 999}}, "line 2: the score 999"),
        ({"A": {"score": "good"}}, "line 2: this is not as Pearmut"),
    ],
)
def test_invalid_pearmut_records_are_rejected(answers, problem):
    with pytest.raises(InputError, match=problem):
        read_ratings(build_file(json.dumps(RECORDS[0]), json.dumps(build_record("z", 0, answers))))


def test_pearmut_samples_are_read(data):
    systems = adequa.analyze(data / "pearmut/three-raters.annotations.jsonl", method="mean").systems
    assert dict(systems.select("system", "score").rows()) == pytest.approx({"A": 190 / 3, "B": 130 / 3})
    sliders = read_ratings(data / "pearmut/two-sliders.annotations.jsonl")
    assert select_joined_rows(sliders, "criterion", "score") == [("fluency", 5), ("adequacy", 100)]
    marked = {
        segment: [text[span["start"] : span["end"]] for span in json.loads(spans)]
        for segment, text, spans in select_joined_rows(
            read_ratings(data / "pearmut/unicode-spans.annotations.jsonl"), "segment", "translation", "spans"
        )
    }
    assert marked == {"emoji": ["BAD"], "tag": [], "arabic": [], "hindi": ["ह"], "zh": ["野家今天天气很好"]}


# Mechanical Turk

BATCH = "HITId,AssignmentId,WorkerId,AssignmentStatus,"


def test_batch_reports_its_invalid_rows():
    ratings = read_ratings(
        build_file(
            BATCH + "Answer.Q1,Answer.comments,Approve",
            "h,a1,w1,Approved,my_mt_7_SYSTEM_0__80|my_mt_7_BAD_REF_1__20,{}",
            "h,a2,w2,Submitted,,{}",
            "h,a3,w3,Submitted,my_mt_7_SYSTEM_0__1,{}h,a4,w4,Submitted,my_mt_7_SYSTEM_0__2",
            'h,a5,w5,Rejected,my_mt_7_SYSTEM_0__5|my_mt_8_SYSTEM_1__,"so',
        )
    )
    assert select_joined_rows(ratings, "rater", "item", "type", "score", "excluded") == [
        *(("w1", "my_mt:7", "SYSTEM", 80, False), ("w1", "my_mt:7", "BAD_REF", 20, False)),
        ("w5", "my_mt:7", "SYSTEM", 5, True),
    ]
    for warning in (
        "line 3: left out",
        "line 4: left out",
        "line 5: the last quote",
        "ratings on line 5 cannot",
    ):
        assert warning in join_warnings(ratings)


def test_batch_of_any_template_is_read():
    header = (
        BATCH
        + "Input.batch,Input.system1,Input.sid1,Input.system2,Input.sid2,Answer.fluency1,Answer.fluency2"
    )
    ratings = read_ratings(build_file(header, "h,a,w,Approved,3,A,7,B,7,5,2"))
    assert select_joined_rows(ratings, "item", "criterion", "score") == [
        ("A:7", "fluency", 5),
        ("B:7", "fluency", 2),
    ]
    ratings = read_ratings(
        build_file(BATCH + "Input.text,Answer.rating", "h1,a,w,Approved,x,4", "h2,b,w,Approved,y,2")
    )
    assert select_joined_rows(ratings, "item", "score") == [("h1", 4), ("h2", 2)]


def test_public_batches_contain_both_runs(data):
    batches = [read_ratings(batch) for batch in sorted((data / "mturk-batches").iterdir())]
    actual = Counter(
        row for batch in batches for row in select_joined_rows(batch, "segment", "type", "score")
    )
    runs = pl.concat(pl.read_csv(data / f"da-en-es/run-{run}.csv") for run in "ab")
    assert actual.total() == 10_500
    assert actual <= Counter(runs.select(pl.col("item").cast(str), "type", "score").rows())
    assert "line 56: the last quote is not closed" in join_warnings(batches[0])


# mt-metrics-eval


def test_segment_scores_are_read_as_gold():
    gold = read_gold(
        build_file("A\t-1.5", "A\tNone", "A\t0", "B\t-5", "B\t-2", "B\tNone", name="en-de.mqm.seg.score")
    )
    assert gold.select("item", "score").rows() == [("A:1", -1.5), ("A:3", 0), ("B:1", -5), ("B:2", -2)]
    with pytest.raises(InputError, match="2 lines for A, but 1 for B"):
        read_gold(build_file("A\t1", "A\t2", "B\t3"))


# Sheets


def test_one_column_for_each_rater_is_read():
    ratings = read_ratings(
        build_file("item,Rater 1,annotator_anna,Rater mean", "x,4,5,4.5", "y,,2,2", "Total,4,7,")
    )
    assert select_joined_rows(ratings, "rater", "item", "score") == [
        *(("Rater 1", "x", 4), ("annotator_anna", "x", 5)),
        ("annotator_anna", "y", 2),
    ]
    ratings = read_ratings(build_file("item,R1 adequacy,R1 fluency,Adequacy (R2),Fluency (R2)", "x,1,2,3,4"))
    assert sorted(select_joined_rows(ratings, "rater", "criterion", "score")) == [
        *(("R1", "adequacy", 1), ("R1", "fluency", 2), ("R2", "adequacy", 3), ("R2", "fluency", 4))
    ]


def test_summary_column_is_not_a_rater_whatever_its_header():
    rows = [(1 + n % 5, 1 + n * 3 % 4, 1 + n // 3 % 5) for n in range(40)]
    lines = [f"{n},{a},{b},{c},{(a + b + c) / 3:.2f},{max(a, b, c)}" for n, (a, b, c) in enumerate(rows)]
    ratings = read_ratings(build_file("item,Rater 1,Rater 2,Rater Max,Rater all,Rater 4", *lines))
    assert set(ratings.rows["rater"]) == {"Rater 1", "Rater 2", "Rater Max"}
    assert "'Rater all' is the mean of other columns" in " ".join(ratings.warnings)


def test_rater_near_the_mean_of_a_short_scale_is_kept():
    lines = [f"{n},{n % 4 + 1},{n % 4 + 2},{n % 4 + 1 + n % 3 % 2}" for n in range(80)]
    assert read_ratings(build_file("item,R1,R2,R3", *lines)).rows["rater"].n_unique() == 3


def test_similar_rater_columns_are_not_classified_as_summaries():
    for step in (0, 1):
        lines = [f"{n},{n % 3 + 1},{n % 3 + 1 + step},{n % 3 + 1 + 2 * step}" for n in range(40)]
        assert read_ratings(build_file("item,R1,R2,R3", *lines)).rows["rater"].n_unique() == 3


@pytest.mark.parametrize("header", ["item,Anna,Ben,Cy", "item,rater1,rater2,rater1_id"])
def test_ambiguous_rater_columns_are_rejected(header):
    with pytest.raises(InputError, match='are raters, use: --column "raters='):
        read_ratings(build_file(header, "x,4,5,3"))


def test_ids_altered_by_spreadsheets_or_typing_still_match():
    ratings = read_ratings(
        build_file("rater,system,segment,score", "7,1.0,1,4", "7.0,1.0,1.0,5", "7,1.1,2.0,3")
    )
    assert select_joined_rows(ratings, "rater", "item") == [("7", "1.0:1"), ("7", "1.0:1"), ("7", "1.1:2")]
    ratings = read_ratings(build_file("rater,item,score", "a,1,4", "a,1.0,5", "a,1.1,3"))
    assert ratings.items.height == 3
    ratings = read_ratings(build_file("rater,item,score", "Zoe\u0308,Menu,4", " Zoë ,menu,5"))
    assert ratings.rows["rater"].to_list() == ["Zoë", "Zoë"]
    assert "'Menu' and 'menu' are counted apart" in join_warnings(ratings)
    ratings = read_ratings(build_file("rater,document,system,segment,score", "a,news,A,1,4", "a,News,A,2,5"))
    assert "documents 'News' and 'news' are counted apart" in join_warnings(ratings)
