"""Whichever end of a scale is the best, the better system gets the higher result."""

import math

import pandas as pd
import pytest
from helpers.rating_mappings import build_file, compute_means, read_with_suggestion
from helpers.studies import run_subprocess

import adequa
from adequa.errors import InputError
from adequa.formats.ratings.reader import read_gold, read_ratings
from adequa.formats.tables.source import Upload
from adequa.formats.tables.writer import serialize_ratings
from adequa.stats.ratings import Scale


def build_ratings(header, good=(0, 1), poor=(3, 4)):
    """Two raters score the systems "good" and "poor" on four segments, alternating between two values."""
    rows = [
        f"{rater},{system},{segment},{values[(segment + offset) % 2]}"
        for offset, rater in enumerate(("ida", "jon"))
        for system, values in (("good", good), ("poor", poor))
        for segment in range(4)
    ]
    return build_file(" / ".join([f"rater,system,segment,{header}", *rows]))


@pytest.mark.parametrize(
    "header",
    [
        *("errors", "Error count", "Number of errors", "grammar_errors", "penalty", "MQM penalty", "TER"),
        *("hter_score", "edit_rate", "Edit distance", "Score (lower is better)", "Rating (0 = best)"),
    ],
)
def test_lower_is_better_header_negates_scores(header):
    ratings = read_ratings(build_ratings(header))
    assert compute_means(ratings) == {"good": -0.5, "poor": -3.5}
    assert list(ratings.scales.values()) == [Scale(-5, 0, 1)]
    assert all(math.copysign(1, score) == 1 for score in ratings.rows["score"] if score == 0)


@pytest.mark.parametrize("header", ["mqm", "mqm_score", "error_score", "severity", "Error-free rating"])
@pytest.mark.parametrize(("choice", "expected"), [("lower is", -0.5), ("higher is", 0.5)])
def test_header_with_ambiguous_direction_is_rejected(header, choice, expected):
    assert compute_means(read_with_suggestion(build_ratings(header), choice))["good"] == expected


def test_scores_that_are_never_positive_are_not_negated_again():
    assert compute_means(read_ratings(build_ratings("mqm", (0, -1), (-5, -6)))) == {
        "good": -0.5,
        "poor": -5.5,
    }


@pytest.mark.parametrize(
    ("good", "poor"),
    [((0, 0), (2, 5)), ((0, 1), (7, 7)), ((1, 1), (2, 2))],
    ids=["mostly 0", "0 to 7", "ranks"],
)
def test_unknown_header_is_rejected_if_its_scores_resemble_counts_or_ranks(good, poor):
    means = compute_means(
        read_with_suggestion(build_ratings("Wert", good, poor), "lower is", columns={"score": "Wert"})
    )
    assert means["good"] > means["poor"]


def test_any_other_column_named_as_the_score_counts_higher_as_better():
    ratings = read_ratings(build_ratings("Punkte", (4, 5), (1, 2)), columns={"score": "Punkte"})
    assert compute_means(ratings) == {"good": 4.5, "poor": 1.5}
    assert "use --lower-is-better" in ratings.warnings[0]


@pytest.mark.parametrize("options", [{}, {"columns": {"score": "rank"}}, {"criteria": ["rank"]}])
def test_rank_one_is_treated_as_best(options):
    result = adequa.analyze(build_ratings("rank", (1, 1), (2, 2)), **options)
    assert result.systems["system"].to_list() == ["good", "poor"]


def test_option_overrides_the_header():
    assert compute_means(read_ratings(build_ratings("score"), lower_is_better=True))["good"] == -0.5
    points = adequa.analyze(build_ratings("rank", (2, 2), (1, 1)), lower_is_better=False)
    assert points.systems["system"].to_list() == ["good", "poor"]


@pytest.mark.parametrize(
    "text",
    [
        "rater,item,fluency,mqm / a,1,5,0 / a,2,2,4",
        "rater,item,criterion,score / a,1,fluency,5 / a,1,mqm,0 / a,2,fluency,2 / a,2,mqm,4",
    ],
)
def test_direction_option_ignores_criterion_with_known_direction(text):
    assert read_with_suggestion(build_file(text), "lower is").rows["score"].to_list() == [5, 0, 2, -4]


def test_header_of_a_long_table_gives_the_direction_of_every_criterion():
    ratings = read_ratings(build_file("rater,item,criterion,errors / a,1,grammar,2 / a,1,style,1"))
    assert ratings.rows["criterion", "score"].rows() == [("grammar", -2), ("style", -1)]


def test_large_error_count_is_not_an_outlier():
    ratings = read_ratings(build_file("rater,item,errors / a,1,0 / a,2,1 / a,3,2 / a,4,1 / a,5,31"))
    assert ratings.scales == {"score": Scale(-31, 0, 1)}


def test_declared_scale_is_negated_with_the_scores():
    result = adequa.analyze(build_ratings("errors"), scale=(0, 8), method="mean")
    assert result.criteria["score"].scale == Scale(-8, 0, 1)


@pytest.mark.parametrize("header", ["score", "errors"])
def test_gold_on_the_same_scale_is_negated_too(header):
    gold = build_file(f"item,{header} / good:0,0.5 / poor:0,3.5", "gold.csv")
    assert adequa.analyze(build_ratings("errors"), gold=gold, method="mean").versus_gold.mae == 0


def test_gold_on_another_scale_keeps_its_direction():
    gold = build_file("item,score / good:0,90 / poor:0,30", "gold.csv")
    assert adequa.analyze(
        build_ratings("errors"), gold=gold, method="mean"
    ).versus_gold.pearson == pytest.approx(1)


def test_ambiguous_gold_direction_error_suggests_headers():
    with pytest.raises(InputError, match="'score' if higher is better, or 'penalty' if lower is"):
        read_gold(build_file("item,mqm / 1,5 / 2,0"))
    assert read_gold(build_file("item,penalty / 1,5 / 2,0"))["score"].to_list() == [-5, 0]


def test_known_scores_in_the_table_are_negated_too():
    assert read_ratings(build_file("rater,item,errors,gold / a,1,2,3 / a,2,0,")).known["score"].to_list() == [
        -3
    ]


def test_converted_ratings_are_not_negated_twice():
    converted = Upload("c.csv", serialize_ratings(read_ratings(build_ratings("errors")), ".csv"))
    assert compute_means(read_ratings(converted)) == {"good": -0.5, "poor": -3.5}


def test_name_of_a_series_gives_its_direction():
    frame = pd.DataFrame({"rater": "a", "system": ["good", "poor"], "segment": 1, "errors": [0, 3]})
    result = adequa.analyze(frame.set_index(["rater", "system", "segment"])["errors"], method="mean")
    assert result.systems["system", "score"].rows() == [("good", 0), ("poor", -3)]


def test_library_error_names_direction_keyword():
    with pytest.raises(InputError, match="penalties, use: lower_is_better=True"):
        adequa.analyze(build_ratings("mqm_score"))


def test_command_accepts_the_option_that_its_rejection_names(tmp_path):
    (file := tmp_path / "r.csv").write_bytes(build_ratings("mqm_score").content)
    assert "--lower-is-better" in run_subprocess("analyze", file, expect_success=False)
    printed = " ".join(run_subprocess("analyze", file, "--lower-is-better", "--method", "mean").split())
    assert "-0.50 on a scale from -5 to 0 (negated, since lower was better)" in printed


@pytest.mark.parametrize(("choice", "expected"), [("lower is", -12.5), ("higher is", 12.5)])
def test_suggested_score_mapping_sets_direction(choice, expected):
    ratings = read_with_suggestion(build_ratings("keystrokes", (12, 13), (40, 50)), choice)
    assert compute_means(ratings)["good"] == expected
