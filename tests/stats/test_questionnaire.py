"""Sun and Zhou's Tables 1 to 4, reproduced from each supported input layout."""

import json

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from helpers.studies import run_subprocess

from adequa.errors import InputError
from adequa.formats.tables.mapping import MappingError
from adequa.formats.tables.source import Upload
from adequa.library.questionnaire import questionnaire
from adequa.stats.questionnaire import PAPER_INDICATORS

NAMES = list(PAPER_INDICATORS)
COUNTS_OF_A = [
    (95, 3, 2, 0, 0), (94, 2, 3, 1, 0), (96, 3, 1, 0, 0), (100, 0, 0, 0, 0),
    (95, 1, 1, 2, 1), (80, 6, 5, 7, 2), (78, 5, 8, 4, 5), (82, 9, 3, 3, 3),
    (85, 2, 9, 3, 1), (84, 7, 7, 1, 1), (86, 6, 5, 2, 1), (90, 5, 2, 1, 2),
]  # fmt: skip
SCORES = {
    "A": (0.9825, 0.9725, 0.9875, 1, 0.9675, 0.8875, 0.8675, 0.91, 0.9175, 0.93, 0.935, 0.95),
    "B": (0.9675, 0.975, 0.98, 1, 0.8975, 0.83, 0.8375, 0.8825, 0.98, 0.9725, 0.9, 0.9525),
    "C": (0.8, 0.8125, 0.84, 0.88, 0.8975, 0.9475, 0.995, 0.985, 0.9525, 0.97, 0.96, 0.9575),
    "D": (0.76, 0.7225, 0.795, 0.8225, 0.905, 0.9575, 0.9725, 0.955, 0.96, 0.965, 0.955, 0.9375),
}
PUBLISHED = {
    "A": (0.2429, 0.9991, 0.0349, 0.2382),
    "B": (0.3084, 0.9982, 0.0456, 0.2873),
    "C": (0.3677, 0.9975, 0.3393, 0.0978),
    "D": (0.4801, 0.9953, 0.4562, 0.1155),
}
# A hundred readers whose answers add up to the counts.
READERS_OF_A = np.array([np.repeat([1, 2, 3, 4, 5], counts) for counts in COUNTS_OF_A]).T


def build_csv(*rows, name="A.csv", separator=","):
    return Upload(name, "\n".join(separator.join(map(str, row)) for row in rows).encode())


def compute_figures(source, **options):
    systems = json.loads(questionnaire(source, **options).to_json())["systems"]
    rows = {s["system"]: s | s["categories"] for s in systems}
    statistic_names = ("distance", "cosine", "Vocabulary", "Discourse")
    return {system: tuple(round(row[name], 4) for name in statistic_names) for system, row in rows.items()}


LEVEL_HEADERS = [f"level{n}" for n in range(1, 6)]
LAYOUTS_OF_A = {
    "counts": build_csv(
        ["system", "category", "indicator", *LEVEL_HEADERS],
        *(
            ["A", PAPER_INDICATORS[name], name, *counts]
            for name, counts in zip(NAMES, COUNTS_OF_A, strict=True)
        ),
    ),
    "counts, blank for none, with the paper's score column": build_csv(
        ["Indicator", *(f"Level {n}" for n in range(1, 6)), "Score"],
        *(
            [n.upper(), *(c or "" for c in cs), s]
            for n, cs, s in zip(NAMES, COUNTS_OF_A, SCORES["A"], strict=True)
        ),
    ),
    "counts with a total under them": build_csv(
        ["category", "indicator", *LEVEL_HEADERS],
        *([PAPER_INDICATORS[n].upper(), n, *counts] for n, counts in zip(NAMES, COUNTS_OF_A, strict=True)),
        ["", "Total", *np.sum(COUNTS_OF_A, axis=0)],
    ),
    "a row an answer": build_csv(
        ["Respondent", "System", "Indicator", "Level"],
        *(
            [r, "A", n, level]
            for r, own in enumerate(READERS_OF_A)
            for n, level in zip(NAMES, own, strict=True)
        ),
    ),
    "a row a response": build_csv(
        ["System", "Years of study", *NAMES], *(["A", 3, *own] for own in READERS_OF_A)
    ),
    "a form's grid": build_csv(
        ["Timestamp", "Email Address", *(f"A [{name}]" for name in NAMES), "Any comments?"],
        *(
            ["2027-01-02 10:00", "x@example.org", *(f"Level {n}: words" for n in own), "none"]
            for own in READERS_OF_A
        ),
    ),
    "a form that asks for the system": build_csv(
        ["System", *(f"Grade the text [{name}]" for name in NAMES)], *(["A", *own] for own in READERS_OF_A)
    ),
    "indicator first": build_csv([f"{name} (A)" for name in NAMES], *READERS_OF_A, separator=";"),
}


@pytest.mark.parametrize("layout", LAYOUTS_OF_A)
def test_system_a_is_reproduced_from_its_raw_answers(layout):
    # These two have bare numbers under a form tool's headers, so they do not say which answer is the best.
    best = 1 if layout in ("a form that asks for the system", "indicator first") else None
    assert compute_figures(LAYOUTS_OF_A[layout], best=best) == {"A": PUBLISHED["A"]}
    scores = questionnaire(LAYOUTS_OF_A[layout], best=best).indicators["score"]
    assert scores.to_list() == pytest.approx(SCORES["A"])


def test_published_table_is_reproduced_from_scores_in_three_layouts(tmp_path):
    long = pl.DataFrame(
        [(s, n, float(v)) for s, own in SCORES.items() for n, v in zip(NAMES, own, strict=True)],
        ["system", "indicator", "score"],
        orient="row",
    )
    by_system = build_csv(
        ["system", *NAMES],
        *([s, *(str(v).replace(".", ",") for v in own)] for s, own in SCORES.items()),
        separator=";",
    )
    with xlsxwriter.Workbook(tmp_path / "table2.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row(0, 0, ["Results of the survey"])
        sheet.write_row(2, 0, ["Category", "Indicator", *SCORES, "Score for the Best Translation"])
        for n, name in enumerate(NAMES):
            merged = PAPER_INDICATORS[name] if n in (0, 4, 5) else None
            sheet.write_row(3 + n, 0, [merged, name, *(own[n] for own in SCORES.values()), 1])
    for source in (long, by_system, tmp_path / "table2.xlsx"):
        assert list(compute_figures(source).items()) == list(PUBLISHED.items())
    first, *_, last = json.loads(questionnaire(long).to_json())["systems"]
    assert (first["low"], first["rank_stability"]) == (None, None)
    assert {PAPER_INDICATORS[name] for name in last["weaknesses"]} == {"Vocabulary"}
    assert {PAPER_INDICATORS[name] for name in last["strengths"]} == {"Discourse"}


@pytest.mark.parametrize("header", ["{s} [{i}]", "{i} ({s})", "{s} - {i}", "{s}.{i}", "{s} {i}", "{i} {s}"])
@pytest.mark.parametrize("option", ["{}", "{}. Words", "Some words ({})"])
def test_form_export_may_have_several_systems(header, option):
    headers = [header.format(s=s, i=i) for s in ("MT 1.5", "MT 2") for i in ("Grammar", "Use of dialect")]
    result = questionnaire(
        build_csv(["Your English (1-5)", *headers], [4, *map(option.format, (1, 3, 5, 1))]), best=1
    )
    assert result.systems["system", "distance"].rows() == [("MT 1.5", 0.5), ("MT 2", 1)]


@pytest.mark.parametrize("header", ["{s} [{i}]", "{i} ({s})", "{s}.{i}"])
def test_custom_indicators_are_reported_with_the_system_names(header):
    result = questionnaire(
        build_csv([header.format(s=s, i=i) for s in "AB" for i in ("Tone", "Wit")], [1, 3, 5, 1]), best=1
    )
    assert result.systems["system", "distance"].rows() == [("A", 0.5), ("B", 1)]
    assert "naming the systems A, B" in " ".join(result.warnings)


def test_command_does_not_overwrite_its_input(tmp_path):
    file = tmp_path / "answers.md"
    file.write_text("system,Grammar\nA,2\n")
    assert "overwrite its own input" in run_subprocess(
        "questionnaire", file, "-o", file, expect_success=False
    )


def test_blank_count_is_detected():
    counts = build_csv(
        ["indicator", *LEVEL_HEADERS], ["Grammar", "", 3, 2, 0, 0], ["Context", 90, 5, 5, 0, 0]
    )
    assert "Far fewer answers were counted for Grammar" in questionnaire(counts).warnings[0]


def test_cosine_similarity_does_not_determine_rank():
    result = questionnaire(build_csv(["system", "x", "y"], ["even", 0.25, 0.25], ["good", 0.9, 0.7]))
    assert result.systems.select("system", pl.col("cosine").round(4)).rows() == [
        ("good", 0.9923),
        ("even", 1),
    ]


FIVE_STAR_FORMS = {
    "grid": [["Timestamp", "Good [Grammar]", "Poor [Grammar]"], ["2030-01-01", 5, 1]],
    "a row a response": [["system", "Grammar", "Tone"], ["Good", 5, 5], ["Poor", 1, 2]],
    "all twelve": [["Timestamp", "system", *NAMES], ["9:00", "Good", *[5] * 12], ["9:05", "Poor", *[1] * 12]],
    "a row an answer": [["system", "question", "answer"], ["Good", "Tone", 5], ["Poor", "Tone", 1]],
    "counts": [
        ["system", "question", 1, 2, 3, 4, 5],
        ["Good", "Tone", 0, 0, 0, 0, 9],
        ["Poor", "Tone", 9, 0, 0, 0, 0],
    ],
}


@pytest.mark.parametrize("layout", FIVE_STAR_FORMS)
def test_five_star_form_is_rejected_with_advice_that_ranks_five_stars_first(layout):
    with pytest.raises(MappingError, match="either end could be the best") as raised:
        questionnaire(build_csv(*FIVE_STAR_FORMS[layout]))
    for options in (raised.value.interpretations[0].options, {"lower_is_better": False}):
        systems = questionnaire(build_csv(*FIVE_STAR_FORMS[layout]), **options).systems
        assert systems["system", "distance"].row(0) == ("Good", 0)


def test_star_answers_imply_higher_is_better():
    result = questionnaire(build_csv(["Poor [Grammar]", "Good [Grammar]"], ["1 star", "5 stars"]))
    assert result.systems["system", "distance"].rows() == [("Good", 0), ("Poor", 1)]


def test_two_options_for_the_direction_must_agree():
    with pytest.raises(InputError, match="--best 5 contradicts"):
        questionnaire(build_csv(["system", "Grammar"], ["A", 2]), best=5, lower_is_better=True)


def test_five_point_scores_require_explicit_direction():
    flipped = build_csv(["system", "indicator", "score"], ["A", "Grammar", 5], ["A", "Grammar", 4])
    with pytest.raises(InputError, match="--best"):
        questionnaire(flipped)
    assert questionnaire(flipped, best=5).systems["distance"][0] == 0.125


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (
            [["system", "indicator", "level"], ["A", "Grammar", 2], ["A", "Grammar", 7]],
            "line 3: an answer is a level",
        ),
        (
            [["system", "indicator", "level"], ["A", "Grammar", 2], ["B", "Context", 2]],
            "A has no answer for Context",
        ),
        (
            [["indicator", *LEVEL_HEADERS], ["Grammar", 1, -2, 0, 0, 0]],
            "line 2: the level columns hold counts",
        ),
        ([["indicator", *LEVEL_HEADERS[:4]], ["Grammar", 1, 2, 0, 0]], "no 'level5' column"),
        (
            [["indicator", *LEVEL_HEADERS], *[["Grammar", 1, 2, 0, 0, 0]] * 2],
            "line 3: this system and indicator occur twice",
        ),
        ([["system", "Grammar"], ["A", "good"]], "line 2: 'good'"),
        ([["A [Grammar]", "B [Grammar]"], ["Good", "Poor"]], "line 2: 'Good'"),
        ([["Grammar", "Context"] * 2, [1, 2, 3, 4]], "several columns for Grammar"),
        ([["name", "town"], ["x", "y"]], "no columns of answers"),
    ],
)
def test_invalid_table_is_rejected_with_its_cause(rows, message):
    with pytest.raises(InputError, match=message):
        questionnaire(build_csv(*rows))


def test_distance_interval_has_at_least_nominal_coverage():
    probabilities = np.random.default_rng(3)

    def draw_levels(readers):
        return np.clip(
            np.round(
                2.4 + probabilities.normal(0, 0.6, (readers, 1)) + probabilities.normal(0, 0.7, (readers, 4))
            ),
            1,
            5,
        )

    truth = np.linalg.norm((draw_levels(200_000).mean(axis=0) - 1) / 4)
    coverage = 0
    for _ in range(100):
        answers = draw_levels(15)
        result = questionnaire(pl.DataFrame(answers, list("wxyz")), best=1).systems.row(0, named=True)
        coverage += result["low"] <= truth <= result["high"]
    assert 89 <= coverage <= 99
    counts = [
        [name, *((answers[:, n] == level).sum() for level in range(1, 6))] for n, name in enumerate("wxyz")
    ]
    from_counts = questionnaire(build_csv(["indicator", *LEVEL_HEADERS], *counts)).systems.row(0, named=True)
    assert from_counts["distance"] == pytest.approx(result["distance"])
    assert from_counts["high"] - from_counts["low"] > result["high"] - result["low"]


def test_rank_stability_pairs_the_answers_of_each_reader():
    # Readers differ widely, yet each puts A one level above B.
    result = questionnaire(
        build_csv(["A [Grammar]", "B [Grammar]"], *([n, n + 1] for n in (1, 2, 3, 4) * 2)), best=1
    )
    assert result.systems["rank_stability"].to_list() == [1, 1]
    assert result.systems["high"][0] > result.systems["low"][1]
