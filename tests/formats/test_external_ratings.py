"""The variants of Marot, Appraise, WMT25 and Label Studio files that those tools allow."""

import csv
import io
import json
from itertools import pairwise

import polars as pl
import pytest

import adequa
from adequa.errors import InputError
from adequa.formats.external.writers import serialize_in_layout
from adequa.formats.items.reader import read_items
from adequa.formats.ratings.reader import read_ratings
from adequa.formats.tables.source import Upload


def build_file(*lines, name="file.txt"):
    return Upload(name, "\n".join(lines).encode() + b"\n")


def compute_means(file):
    ratings = read_ratings(file)
    rows = ratings.rows.filter(type="SYSTEM").join(ratings.items, on="output")
    return dict(rows.group_by("system").agg(pl.mean("score")).rows())


# Marot

MAROT_HEADER = "system\tdoc\tdocSegId\tglobalSegId\trater\tsource\ttarget\tcategory\tseverity\tmetadata"


def build_marot_rows(global_id=None, severity="Major", metadata="\t{}"):
    """Two documents of two segments. System New has no error, and Old has one in four segments."""
    rows = []
    for number, (document, index) in enumerate([("a", 1), ("a", 2), ("b", 1), ("b", 2)], 1):
        for system in ("New", "Old"):
            error = (
                f"Accuracy/Omission\t{severity}" if (system, number) == ("Old", 1) else "no-error\tno-error"
            )
            ids = f"{system}\t{document}\t{index}\t{number if global_id is None else global_id}"
            rows.append(f'{ids}\tann\tQuelle {number}\t"{system} {number}"\t{error}{metadata}')
    return rows


@pytest.mark.parametrize(
    "lines",
    [
        pytest.param([MAROT_HEADER, *build_marot_rows(global_id=0)], id="constant global id"),
        pytest.param([MAROT_HEADER, *build_marot_rows(global_id="")], id="no global id"),
        pytest.param(build_marot_rows(), id="no header"),
        pytest.param(["Ratings of May", "", *build_marot_rows()], id="title and no header"),
        pytest.param(build_marot_rows(global_id=0, metadata=""), id="no header and nine columns"),
        pytest.param(
            [*build_marot_rows()[:4], MAROT_HEADER, *build_marot_rows()[4:]], id="header in between"
        ),
        pytest.param(
            [
                "system\tdoc\tdoc_id\tseg_id\trater\tsource\ttarget\tcategory\tseverity",
                *build_marot_rows(global_id=0, metadata="")[:4],
                MAROT_HEADER,
                *build_marot_rows(global_id=0)[4:],
            ],
            id="old and new files joined",
        ),
    ],
)
def test_marot_layouts_give_the_same_ratings(lines):
    file = build_file(*lines)
    assert compute_means(file) == {"New": 0, "Old": -5 / 4}
    assert read_items(file)["translation"].to_list()[:2] == ['"New 1"', '"Old 1"']


def test_marot_line_numbers_are_correct_without_header():
    with pytest.raises(InputError, match="line 2: The severity 'huge'"):
        read_ratings(build_file(*build_marot_rows(severity="Huge")))


@pytest.mark.parametrize(
    ("error", "penalty"),
    [("Style/Awkward\tTrivial", 0.1), ("Non_translation\tMajor", 25), ("Source_issue\tMajor", 0)],
)
def test_marot_error_labels_map_to_penalties(error, penalty):
    assert compute_means(build_file(MAROT_HEADER, f"A\td\t1\t0\tann\ts\t<v>t</v>\t{error}\t{{}}")) == {
        "A": -penalty
    }


AUTOMATIC_ROWS = [
    "New\ta\t1\t1\tAutoMQM-7\tQuelle 1\t<v>x</v>\tAccuracy/Omission\tMajor\t{}",
    'Old\ta\t2\t2\t\tQuelle 2\tx\t\t\t{"segment":{"metrics":{"BLEURT":0.25,"MQM":3}}}',
]


def test_marot_reader_skips_non_human_rows():
    assert compute_means(build_file(MAROT_HEADER, *build_marot_rows(), *AUTOMATIC_ROWS)) == {
        "New": 0,
        "Old": -1.25,
    }


def test_marot_automatic_scores_become_metrics():
    metrics = read_ratings(build_file(MAROT_HEADER, *build_marot_rows(), *AUTOMATIC_ROWS)).metrics
    assert metrics.select("system", "segment", "AutoMQM-7", "BLEURT").sort("system").rows() == [
        ("New", "1", -5, None),
        ("Old", "2", None, 0.25),
    ]
    assert metrics.width == 4


def test_marot_file_of_automatic_raters_gives_metrics_to_the_human_file():
    files = [build_file(AUTOMATIC_ROWS[0], name="auto.tsv"), build_file(*build_marot_rows())]
    assert compute_means(files) == {"New": 0, "Old": -1.25}
    assert read_ratings(files).metrics.rows() == [("New", "1", -5)]


@pytest.mark.parametrize("metadata", ['{"note": "too formal"}', "too formal"])
def test_marot_note_becomes_the_comment(metadata):
    ratings = read_ratings(
        build_file(MAROT_HEADER, f"A\td\t1\t0\tann\ts\t<v>t</v>\tOther\tMinor\t{metadata}")
    )
    assert ratings.rows["comment"].to_list() == ["too formal"]


@pytest.mark.parametrize(
    "row",
    [
        "A\td\t1\tQuelle\t<v>t</v>\tOther\tMinor\t",
        "A\td\t1\tann\tQuelle\tt\tNo-error\tNo-error",
        "A\td\t1\tann\tQuelle\t<v>t</v>\tOther\tMinor\t{}",
    ],
)
def test_short_mqm_row_is_rejected_for_its_missing_cell(row):
    with pytest.raises(InputError, match="line 2: the row lacks a cell"):
        read_ratings(build_file(MAROT_HEADER, row))


# Appraise


@pytest.mark.parametrize("tail", ["", ",100.0,130.0", ",100.0,130.0,1,77,0"])
def test_appraise_pairwise_scores_keep_their_errors_as_comments(tail):
    file = build_file(
        f"ann,New,1,TGT,eng,ces,75,None,typo{tail}", f"ann,Old,1,TGT,eng,ces,25,omission,None{tail}"
    )
    assert compute_means(file) == {"New": 75, "Old": 25}
    assert read_ratings(file).rows["comment"].to_list() == ["typo", "omission"]


def test_appraise_error_identifies_invalid_first_row():
    with pytest.raises(InputError, match="line 1: 'one' under 'item id'"):
        read_ratings(build_file("ann,A,one,TGT,eng,ces,75", "ann,A,2,TGT,eng,ces,60"))


def test_appraise_pairwise_rows_share_their_interval():
    file = build_file(*(f"ann,{system},1,TGT,eng,ces,75,None,None,100,130" for system in "AB"))
    assert read_ratings(file).rows["seconds"].to_list() == [15, 15]


def test_appraise_rating_that_spans_a_break_has_no_time():
    ratings = read_ratings(build_file("ann,A,1,TGT,eng,ces,75,100,130", "ann,A,2,TGT,eng,ces,60,130,4000"))
    assert ratings.rows.select("score", "seconds").rows() == [(75, 30), (60, None)]
    assert any("(line 2) spans a break" in warning for warning in ratings.warnings)


def test_appraise_incomplete_documents_are_fillers(data):
    ratings = read_ratings(data / "wmt24-esa/en-hi.scores.csv")
    rows = ratings.select_scored_rows("score").join(ratings.items, on="output")
    assert set(rows["system"].value_counts()["count"]) == {297}


@pytest.mark.parametrize("times", [(1000, 1000, 1000), (1000, 1000, 1005), ("", "", "")])
def test_written_appraise_intervals_are_successive(times):
    rows = (f"ann,A,{segment},80,{segment * 10},{time}" for segment, time in enumerate(times, 1))
    content = serialize_in_layout(
        read_ratings(build_file("rater,system,segment,score,seconds,time", *rows)), "appraise"
    ).content
    intervals = [(float(row[-2]), float(row[-1])) for row in csv.reader(io.StringIO(content.decode()))]
    assert [end - start for start, end in intervals] == [10, 20, 30]
    assert all(earlier[1] == later[0] for earlier, later in pairwise(intervals))
    assert intervals[-1][1] == (times[-1] or 60)


# WMT25


def format_wmt25_line(pair, index, **scores):
    errors = [{"start_i": 3, "end_i": 5, "severity": "minor"}]
    return json.dumps(
        {
            "scores": {
                system: [
                    {"score": score, "annotator": f"r{n}", "times": [1, 2], "errors": errors}
                    for n, score in enumerate(own)
                ]
                for system, own in scores.items()
            },
            "src_text": f"Source {index}",
            "tgt_text": {system: f"😀 bad {system} {index}" for system in ("New", "Old")},
            "doc_id": f"{pair}_#_news_#_story_#_{index}",
        }
    )


WMT25_LINES = [
    format_wmt25_line("en-cs_CZ", 0, New=[90, 70], Old=[30]),
    format_wmt25_line("en-cs_CZ", 1, New=[50]),
]


def test_wmt25_annotations_are_read():
    file = build_file(*WMT25_LINES)
    assert compute_means(file) == {"New": 70, "Old": 30}
    ratings = read_ratings(file)
    (span,) = json.loads(ratings.rows["spans"][0])
    assert ratings.items["translation"][0][span["start"] : span["end"]] == "bad"
    assert ratings.items.select("segment", "document").row(0) == ("story:0", "story")


def test_wmt25_language_pairs_are_analysed_separately():
    mqm_lines = [format_wmt25_line("ja-zh_CN", index, New=[-1], Old=[-5]) for index in (0, 1)]
    result = adequa.analyze(build_file(*WMT25_LINES, *mqm_lines), method="mean")
    assert [criterion.systems["score"].to_list() for criterion in result.criteria.values()] == [
        [65, 30],
        [-1, -5],
    ]


def test_wmt25_items_are_those_of_the_chosen_pair():
    file = build_file(*WMT25_LINES, format_wmt25_line("en-uk_UA", 7))
    with pytest.raises(InputError, match="--column source=LANGUAGE"):
        read_items(file)
    items = read_items(file, columns={"translation": "uk"})
    assert items.select("system", "translation").rows() == [("New", "😀 bad New 7"), ("Old", "😀 bad Old 7")]


# Label Studio

TASKS = [("Eins", "New", (5, 4)), ("Zwei", "New", (4, 4)), ("Eins", "Old", (2, 1)), ("Zwei", "Old", (3, 1))]
CONTROL_VALUES = {
    "rating": lambda score: {"rating": score},
    "number": lambda score: {"number": score},
    "choices": lambda score: {"choices": [f"{score} - Label"]},
}


def build_label_studio_export(export_format, control_type):
    tasks, flat_rows = [], []
    for task_id, (source, system, scores) in enumerate(TASKS, 10):
        fields = {"source": source, "system": system, "translation": f"{source} by {system}"}
        annotations = [{"completed_by": 9, "result": [], "was_cancelled": True}]
        for user, score in enumerate(scores, 1):
            value = CONTROL_VALUES[control_type](score)
            span = {"start": 0, "end": 4, "text": source, "labels": ["Typo"]}
            result = [
                {"from_name": "quality", "to_name": "translation", "type": control_type, "value": value},
                {"from_name": "label", "to_name": "translation", "type": "labels", "value": span},
            ]
            annotations.append(
                {
                    "completed_by": {"id": user, "email": f"{user}@example.org"},
                    "result": result,
                    "lead_time": 7.5,
                }
            )
            flat_rows.append(
                {
                    "annotation_id": len(flat_rows),
                    "annotator": user,
                    "id": task_id,
                    "lead_time": 7.5,
                    **fields,
                }
                | {"quality": value["choices"][0] if "choices" in value else [value], "label": [span]}
            )
        tasks.append({"id": task_id, "data": fields, "annotations": annotations, "predictions": []})
    if export_format != "csv":
        return build_file(json.dumps(tasks if export_format == "json" else flat_rows), name="project.json")
    cells = [
        {name: json.dumps(cell) if isinstance(cell, list) else cell for name, cell in row.items()}
        for row in flat_rows
    ]
    return build_file(pl.DataFrame(cells).write_csv(quote_style="non_numeric"))


@pytest.mark.parametrize("control_type", CONTROL_VALUES)
@pytest.mark.parametrize("export_format", ["json", "json-min", "csv"])
def test_label_studio_scores(export_format, control_type):
    file = build_label_studio_export(export_format, control_type)
    assert compute_means(file) == {"New": 4.25, "Old": 1.75}
    ratings = read_ratings(file)
    assert (ratings.rows["rater"].n_unique(), ratings.items["segment"].n_unique()) == (2, 2)
    assert set(ratings.rows["seconds"]) == {7.5}


@pytest.mark.parametrize("export_format", ["json", "csv"])
def test_label_studio_tasks_become_items(export_format):
    items = read_items(build_label_studio_export(export_format, "rating"))
    assert sorted(items["translation"]) == ["Eins by New", "Eins by Old", "Zwei by New", "Zwei by Old"]


def test_label_studio_task_without_ids_of_its_own_is_an_item():
    rows = (f'{n},ann,{n + 10},2,"[{{""rating"":{n + 2}}}]",Text {n}' for n in range(2))
    ratings = read_ratings(build_file("annotation_id,annotator,id,lead_time,rating,text", *rows))
    assert ratings.rows.select("output", "score").rows() == [("10", 2), ("11", 3)]
