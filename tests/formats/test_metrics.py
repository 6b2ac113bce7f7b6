"""Metric files in each format, and their alignment with ratings."""

import json

import numpy as np
import polars as pl
import pytest
from helpers.cli_runner import run_cli

import adequa
from adequa.errors import InputError
from adequa.formats.metrics.reader import attach_metrics
from adequa.formats.ratings.reader import read_ratings, select_pair_ratings, split_pairs
from adequa.formats.tables.source import Upload

SCORES = {"A": [0.91, 0.52, 0.73], "B": [0.64, 0.85, 0.16]}
ROWS = [(system, str(line), score) for system in SCORES for line, score in enumerate(SCORES[system], 1)]
TABLE = "system,segment,comet\n" + "".join(f"{system},{line},{score}\n" for system, line, score in ROWS)
SEG_SCORE = "".join(f"{system}\t{score}\n" for system, _, score in ROWS)


def build_ratings(segments=(1, 3), systems="AB", **columns):
    rows = [
        {"rater": "r", "system": system, "segment": segment, "score": 50 + index}
        | {name: value.format(system=system, segment=segment) for name, value in columns.items()}
        for system in systems
        for index, segment in enumerate(segments)
    ]
    return pl.DataFrame(rows)


def attach_files(files, ratings=None):
    uploads = [Upload(name, text.encode()) for name, text in files.items()]
    return attach_metrics(read_ratings(build_ratings() if ratings is None else ratings), uploads)


def format_comet_text(paths):
    lines = [
        f"{path}\tSegment {index}\tscore: {SCORES[system][index]:.4f}"
        for index in range(3)
        for system, path in paths.items()
    ]
    return "\n".join(["Seed set to 1", *lines, *(f"{path}\tscore: 0.7000" for path in paths.values()), ""])


def format_comet_json(paths):
    predictions = {
        path: [
            {"src": f"Source {line}", "mt": f"Text {system} {line}.", "ref": "Reference", "COMET": score}
            for line, score in enumerate(SCORES[system], 1)
        ]
        for system, path in paths.items()
    }
    return json.dumps(predictions, indent=4)


@pytest.mark.parametrize(
    ("name", "text", "metric_name"),
    [
        ("m.csv", TABLE, "comet"),
        ("m.csv", TABLE.replace("system,segment", "Model,Seg ID"), "comet"),
        ("m.csv", TABLE.replace(",", ";").replace(".", ","), "comet"),
        ("m.csv", TABLE.replace("A,", "A,00").replace("B,", "B,00"), "comet"),
        ("m.csv", pl.read_csv(TABLE.encode()).to_pandas().to_csv(), "comet"),
        ("kiwi.csv", TABLE.replace("comet", "score"), "kiwi"),
        ("COMET-22-refA.seg.score", SEG_SCORE, "COMET-22-refA"),
        ("xl.txt", format_comet_text({"A": "out/A.txt", "B": "out/B.txt"}), "xl"),
        ("xl.json", format_comet_json({"A": "A.de", "B": "B.de"}), "xl"),
    ],
    ids=lambda value: value[:24],
)
def test_every_format_gives_the_same_scores_with_unrated_segments(name, text, metric_name):
    ratings = attach_files({name: text})
    assert ratings.metrics.schema == {"system": pl.String, "segment": pl.String, metric_name: pl.Float64}
    assert sorted((s, str(int(line)), x) for s, line, x in ratings.metrics.rows()) == ROWS
    assert ratings.metrics.join(ratings.items, on=["system", "segment"], how="semi").height == 4
    assert ratings.warnings == ()


def test_several_files_give_one_column_for_each_metric():
    metrics = attach_files({"m.csv": TABLE, "chrF.seg.score": SEG_SCORE.replace("0.52", "None")}).metrics
    assert metrics.columns == ["system", "segment", "comet", "chrF"]
    assert metrics.rows()[:2] == [("A", "1", 0.91, 0.91), ("A", "2", 0.52, None)]


def test_long_table_gives_one_column_for_each_metric_name():
    text = "system,segment,metric,score\n" + "".join(
        f"{system},{line},{name},{score}\n" for system, line, score in ROWS for name in ("ter", "bleu")
    )
    assert attach_files({"m.csv": text}).metrics.rows() == [(*row, row[2]) for row in ROWS]


def test_hidden_workbook_column_is_not_read_as_metric(tmp_path):
    frame = pl.read_csv(TABLE.encode()).with_columns(draft=pl.lit(1))
    frame.write_excel(tmp_path / "m.xlsx", hidden_columns=["draft"])
    assert attach_metrics(read_ratings(build_ratings()), [tmp_path / "m.xlsx"]).metrics.rows() == ROWS


def test_comet_json_may_follow_a_comment_line():
    text = "# saved by a script\n" + format_comet_json({"A": "A.txt", "B": "B.txt"})
    assert attach_files({"c.json": text}).metrics.rows() == ROWS


def test_comet_outputs_of_different_systems_form_one_metric():
    files = {f"{system}.out": format_comet_text({system: f"{system}.txt"}) for system in "AB"}
    metrics = attach_files(files).metrics
    assert (metrics.columns[2:], metrics.rows()) == (["comet"], ROWS)


def test_comet_outputs_of_the_same_systems_stay_separate_metrics():
    text = format_comet_text({"A": "A.txt", "B": "B.txt"})
    assert attach_files({"da.txt": text, "kiwi.txt": text}).metrics.columns[2:] == ["da", "kiwi"]


@pytest.mark.parametrize("path", ["runs/{}/hyp.txt", "test.en-de.{}.de", "C:\\runs\\{}\\hyp.txt"])
def test_comet_paths_map_to_system_names_with_warning(path):
    ratings = attach_files({"c.txt": format_comet_text({system: path.format(system) for system in "AB"})})
    assert sorted(ratings.metrics.rows()) == ROWS
    assert "systems were read under other names" in ratings.warnings[0]


def test_comet_json_is_matched_by_translation_whatever_its_paths():
    ratings = build_ratings(translation="Text {system} {segment}.")
    metrics = attach_files({"c.json": format_comet_json({"A": "run7.txt", "B": "run2.txt"})}, ratings).metrics
    assert metrics.rows() == ROWS


def test_line_numbers_follow_ratings_that_start_at_zero():
    ratings = attach_files({"m.seg.score": SEG_SCORE}, build_ratings((0, 2)))
    assert ratings.metrics.rows()[:3] == [("A", "0", 0.91), ("A", "1", 0.52), ("A", "2", 0.73)]
    assert "first line was read as segment 0" in ratings.warnings[0]


def test_segments_numbered_within_documents_are_matched_by_document():
    ratings = pl.concat(build_ratings((1,), document=name) for name in ("d", "e"))
    text = "system,doc,segment,m\nA,d,1,1\nA,e,1,2\nB,d,1,3\nB,e,1,4\n"
    assert attach_files({"m.csv": text}, ratings).metrics.rows()[:2] == [("A", "d:1", 1), ("A", "e:1", 2)]


@pytest.mark.parametrize(
    ("name", "text", "ratings", "message"),
    [
        ("m.csv", TABLE, build_ratings((0, 2)), "from 1, but the rated segments are counted from 0"),
        ("m.csv", TABLE.replace(",3,", ",0,"), None, "from 0, but the rated segments are counted from 1"),
        ("m.csv", TABLE, build_ratings(systems="XY"), "systems A, B, but the rated systems are X, Y"),
        ("m.csv", TABLE, build_ratings(("s1", "s2")), "the rated segments are s1, s2"),
        ("m.seg.score", SEG_SCORE, build_ratings((1, 9)), "3 scores for each system.* segment 9"),
        ("m.sys.score", "A\t0.5\nB\t0.4\n", None, "sys-level scores"),
        ("c.txt", "A.txt\tscore: 0.5\nB.txt\tscore: 0.4\n", None, "without --only_system"),
        ("c.txt", format_comet_text({"A": "x.txt", "B": "y.txt"}), None, "Name each translation file"),
        ("m.csv", TABLE + "A,1,0.2\n", None, "two different scores for segment '1' of the system 'A'"),
        ("m.csv", TABLE.replace("0.52", "failed"), None, "line 3: 'failed' under 'comet'"),
        ("m.csv", "segment,comet\n1,0.5\n", None, "no 'system' column"),
        ("m.csv", "system,segment,note\nA,1,good\n", None, "no numeric column"),
        ("m.csv", build_ratings().write_csv(), None, "holds human ratings"),
        ("m.csv", TABLE, build_ratings().drop("system"), "lack one of these ids"),
        ("m.csv", "system,segment,metric\nA,1,2\n", build_ratings(metric="1"), "already have a column"),
        ("m.csv", "lp,system,segment,m\nzh-en,A,1,2\n", build_ratings(pair="en-de"), "zh-en, but .* en-de"),
        ("m.csv", "lp,system,segment,m\nzh-en,A,1,2\nen-de,A,1,3\n", None, "Keep one pair"),
        (
            "c.json",
            format_comet_json({"A": "A.txt", "B": "B.txt"}),
            build_ratings(source="Another source {segment}"),
            "most source texts of the system 'A' differ",
        ),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "",
)
def test_file_that_contradicts_the_ratings_is_rejected_with_its_cause(name, text, ratings, message):
    with pytest.raises(InputError, match=message):
        attach_files({name: text}, ratings)


def test_directory_of_a_seg_score_file_gives_its_language_pair(tmp_path):
    path = tmp_path / "metric-scores" / "zh-en" / "COMET-refA.seg.score"
    path.parent.mkdir(parents=True)
    path.write_text(SEG_SCORE)
    assert attach_metrics(read_ratings(build_ratings(pair="zh-Hans>en")), [path]).metrics.rows() == ROWS
    with pytest.raises(InputError, match="scores for zh-en, but the rated language pair is en-de"):
        attach_metrics(read_ratings(build_ratings(pair="en-de")), [path])


def test_rated_system_without_scores_is_reported_beside_the_unmatched_names():
    assert attach_files({"m.csv": TABLE.replace("B,", "B-v2,")}).warnings == (
        "m.csv: these systems are not rated, and are ignored: B-v2.",
        "There is no score of comet for 2 of 4 items, including all of B.",
    )


def test_each_language_pair_keeps_its_own_scores():
    table = pl.concat(build_ratings((1,), pair=pair) for pair in ("en-de", "en-cs"))
    text = "pair,system,segment,m\nen-de,A,1,1\nen-de,B,1,2\nen-cs,A,1,3\nen-cs,B,1,4\n"
    ratings = attach_files({"m.csv": text}, table)
    assert split_pairs(ratings)["en-de"].metrics.rows() == [("A", "1", 1), ("B", "1", 2)]
    assert select_pair_ratings(ratings, "en-cs").metrics.rows() == [("A", "1", 3), ("B", "1", 4)]
    with pytest.raises(InputError, match="no 'pair' column"):
        attach_files({"m.csv": TABLE}, table)


def simulate_test_set(seed=0):
    """Return ratings of segments 51-200, and a correlated metric for segments 1-300."""
    rng = np.random.default_rng(seed)
    keys = pl.DataFrame({"system": np.repeat(["A", "B"], 300), "segment": np.tile(np.arange(1, 301), 2)})
    quality = rng.normal(size=600)
    ratings = keys.with_columns(rater=pl.lit("r"), score=50 + 10 * quality)
    metrics = keys.with_columns(error=rng.normal(size=600) - quality)
    return read_ratings(ratings.filter(pl.col("segment").is_between(51, 200))), metrics


@pytest.mark.parametrize(("shift", "side"), [(-1, "this file"), (1, "the ratings")])
def test_segment_offset_is_detected_from_scores(shift, side):
    ratings, metrics = simulate_test_set()
    (warning,) = attach_metrics(ratings, [metrics.with_columns(pl.col("segment") + shift)]).warnings
    assert f"The segments of {side} appear to be counted from 0" in warning


def test_scores_of_another_test_set_are_reported():
    (warning,) = attach_metrics(simulate_test_set(0)[0], [simulate_test_set(1)[1]]).warnings
    assert "no metric correlates with the ratings" in warning


def test_public_metrics_align_only_with_own_language_pair(data):
    directory = data / "wmt23-metrics"
    ratings = read_ratings(pl.read_csv(directory / "en-de.mqm.csv").with_columns(rater=pl.lit("r")))
    matching, other = (
        attach_metrics(ratings, [directory / f"{pair}.metrics.csv"]) for pair in ("en-de", "zh-en")
    )
    assert matching.metrics.width == 9
    assert not any("correlate" in warning for warning in matching.warnings)
    assert any("no metric correlates" in warning for warning in other.warnings)


def test_library_takes_a_pandas_frame_with_the_column_mapping_of_the_ratings():
    ratings, metrics = build_ratings(), pl.read_csv(TABLE.encode())
    renamed = [frame.rename({"system": "vendor"}).to_pandas() for frame in (ratings, metrics)]
    result = adequa.analyze(renamed[0], metrics=renamed[1], columns={"system": "vendor"})
    assert result.ratings.metrics.rows() == ROWS


def test_replay_preserves_metric_scores_of_unselected_items():
    result = adequa.replay(build_ratings(), budget=2, metrics=pl.read_csv(TABLE.encode()))
    assert result.ratings.metrics.rows() == ROWS


def test_command_reads_every_metrics_option(tmp_path):
    build_ratings().write_csv(tmp_path / "r.csv")
    for name in ("x", "y"):
        (tmp_path / f"{name}.seg.score").write_text(SEG_SCORE.replace("0.91", "None"))
    options = [f"--metrics={tmp_path / name}.seg.score" for name in ("x", "y")]
    warnings = run_cli("analyze --json", tmp_path / "r.csv", *options)["warnings"]
    assert "There is no score of x, y for 1 of 4 items." in warnings
