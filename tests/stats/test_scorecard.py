"""Scorecards: hand-worked scores, word counts, the workbook, and the error rate of sampled verdicts."""

import json

import numpy as np
import openpyxl
import polars as pl
import pytest
from helpers.cli_runner import run_cli

import adequa
from adequa.errors import InputError
from adequa.stats.ratings import PassRule
from adequa.stats.scorecard import evaluate_reviews
from adequa.text.word_count import count_words

TEN_WORDS = "one two three four five six seven eight nine ten"
# System, file, unit, severity and category. Each system has 20 units of ten words in each of two files.
ERRORS = [
    ("Vendor A", "a.xlf", 1, "Minor", "Style/Awkward"),
    ("Vendor A", "a.xlf", 1, "Major", "Accuracy/Mistranslation"),
    ("Vendor A", "b.xlf", 21, "Minor", "Style/Awkward"),
    ("Vendor A", "b.xlf", 22, "Neutral", "Style/Awkward"),
    ("Vendor B", "b.xlf", 30, "Critical", "Accuracy/Mistranslation"),
]


@pytest.fixture
def review(tmp_path):
    """Return the path of an MQM file with ERRORS."""
    lines = ["system\tdoc\tdoc_id\tseg_id\trater\tsource\ttarget\tcategory\tseverity\tcomment"]
    for system in ("Vendor A", "Vendor B"):
        for unit in range(1, 41):
            prefix = f"{system}\t{'a.xlf' if unit <= 20 else 'b.xlf'}\t{unit}\t{unit}\treviewer\t{TEN_WORDS}"
            errors = [error for error in ERRORS if (error[0], error[2]) == (system, unit)]
            lines += [
                f"{prefix}\t=eins <v>zwei</v> {system}\t{category}\t{severity}\t=1+1"
                for *_, severity, category in errors
            ] or [f"{prefix}\t=eins zwei {system}\tNo-error\tNo-error\t"]
    path = tmp_path / "review.tsv"
    path.write_text("\n".join(lines))
    return path


def get_scorecards(review, threshold):
    return run_cli(f"analyze --json --pass-threshold {threshold}", review)["criteria"]["mqm"]


def replay_looks(penalties, words, rule, rng, step=10):
    """Return the scorecard after every `step` units of one random order."""
    order = rng.permutation(len(penalties))
    looks = np.arange(step, len(order) + 1, step)
    items = pl.DataFrame({"penalty": penalties[order], "words": words[order]}).with_row_index("cluster")
    items = pl.DataFrame({"system": looks}).join(items, how="cross", maintain_order="left")
    penalty = pl.when(pl.col("cluster") < pl.col("system")).then("penalty")
    return evaluate_reviews(items.with_columns(penalty, stage=0, critical_count=0), ["system"], rule)


def build_population(rng, critical_count, major_count, minor_count, size=400):
    penalties = np.zeros(size)
    for count, weight in ((critical_count, 25), (major_count, 5), (minor_count, 1)):
        np.add.at(penalties, rng.integers(size, size=count), weight)
    return penalties, rng.geometric(1 / 14, size)


def test_hand_worked_scorecard_is_reproduced(review):
    # 1 + 5 + 1 + 0 = 7 points in 400 words are 17.5 per 1,000 words, and 100 (1 - 7 / 400) = 98.25.
    card = get_scorecards(review, 98)["scorecards"][0]
    expected = {"system": "Vendor A", "word_count": 400, "penalty_per_1000_words": 17.5, "score": 98.25}
    assert card.items() >= (expected | {"low": 98.25, "high": 98.25, "verdict": "pass"}).items()


def test_each_file_has_a_scorecard(review):
    cards = get_scorecards(review, 98)["file_scorecards"]
    assert [
        (card["file"], card["score"], card["verdict"]) for card in cards if card["system"] == "Vendor A"
    ] == [
        ("a.xlf", 97.0, "fail"),
        ("b.xlf", 99.5, "pass"),
    ]


@pytest.mark.parametrize(("threshold", "expected"), [(98.25, "pass"), (98.26, "fail")])
def test_score_equal_to_the_threshold_passes(review, threshold, expected):
    assert get_scorecards(review, threshold)["scorecards"][0]["verdict"] == expected


def test_critical_error_fails_a_score_above_the_threshold(review):
    card = get_scorecards(review, 90)["scorecards"][1]
    assert (card["score"], card["critical_count"], card["verdict"]) == (93.75, 1, "fail")


def test_terminal_output_starts_with_the_verdicts(review):
    assert run_cli("analyze --pass-threshold 98", review).startswith("Vendor A passes; Vendor B fails.")


def test_workbook_lists_each_error_as_text(review, tmp_path):
    run_cli("analyze --pass-threshold 98", review, "-o", tmp_path / "review.xlsx")
    workbook = openpyxl.load_workbook(tmp_path / "review.xlsx")
    assert workbook.sheetnames == ["Verdict", "Scorecard", "Files", "Error counts", "Errors"]
    header, *rows = workbook["Errors"].iter_rows()
    errors = [
        dict(zip((cell.value for cell in header), (cell.value for cell in row), strict=True)) for row in rows
    ]
    assert [(each["System"], each["File"], each["Unit id"], each["Penalty points"]) for each in errors] == [
        (system, file, str(unit), weight)
        for (system, file, unit, *_), weight in zip(ERRORS, (1, 5, 1, 0, 25), strict=True)
    ]
    assert (errors[-1]["Marked text"], errors[-1]["Comment"]) == ("zwei", "=1+1")
    assert all(cell.data_type != "f" for row in rows for cell in row)


def test_workbook_of_one_vendor_contains_no_other(review, tmp_path):
    run_cli("analyze --pass-threshold 98", review, "--vendor", "Vendor B", "-o", tmp_path / "b.xlsx")
    for sheet in openpyxl.load_workbook(tmp_path / "b.xlsx"):
        text = str(list(sheet.values))
        assert ("Vendor B" in text, "Vendor A" in text) == (True, False)


@pytest.mark.parametrize(
    ("vendor", "name", "message"),
    [("C", "c.xlsx", "Vendor A and Vendor B"), ("Vendor A", "a.csv", "xlsx"), ("Vendor A", "a.html", "xlsx")],
)
def test_vendor_needs_its_scorecard_and_a_workbook(review, tmp_path, vendor, name, message):
    with pytest.raises(InputError, match=message):
        run_cli("analyze --pass-threshold 98", review, "--vendor", vendor, "-o", tmp_path / name)


def test_report_has_error_counts_and_no_score_per_segment(review, tmp_path):
    run_cli("analyze --pass-threshold 98", review, "-o", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "Errors by type and severity" in page
    assert [text for text in ("per segment", "Gaps between", " settled", "minus the") if text in page] == []


@pytest.mark.parametrize("threshold", [-1, 100.5, float("nan")])
def test_threshold_outside_the_scale_is_rejected(review, threshold):
    with pytest.raises(InputError, match="from 0 to 100"):
        adequa.analyze(review, pass_threshold=threshold)


def test_threshold_without_mqm_scores_is_rejected():
    ratings = pl.DataFrame({"rater": ["a", "b"], "item": ["1", "1"], "score": [3, 4]})
    with pytest.raises(InputError, match="needs MQM"):
        adequa.analyze(ratings, pass_threshold=99)


def test_threshold_without_source_texts_is_rejected():
    spans = json.dumps([{"start": 0, "end": 1, "severity": "minor"}])
    ratings = pl.DataFrame({"rater": "a", "item": ["1", "2"], "mqm": [-1, 0], "spans": [spans, "[]"]})
    with pytest.raises(InputError, match="`source` column"):
        adequa.analyze(ratings, pass_threshold=99)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("It's a well-known fact.", 4),
        ("「保存」をクリック。", 7),
        ("打开 Wi-Fi 设置。", 5),
        ("สวัสดี", 4),
        ("안녕하세요 세계", 2),
        ("", 0),
    ],
)
def test_words_are_counted_by_script(text, expected):
    assert pl.select(count_words(pl.lit(text))).item() == expected


@pytest.mark.parametrize("error_counts", [(3, 0, 0), (3, 0, 50), (6, 10, 300), (0, 30, 60)])
def test_interval_holds_at_every_look_with_skewed_penalties(error_counts):
    rng = np.random.default_rng(1)
    penalties, words = build_population(rng, *error_counts)
    score = 100 * (1 - penalties.sum() / words.sum())
    looks = [replay_looks(penalties, words, PassRule(99), rng, step=20) for _ in range(100)]
    assert (
        np.mean([((cards["low"] > score + 1e-6) | (cards["high"] < score - 1e-6)).any() for cards in looks])
        <= 0.05
    )


@pytest.mark.parametrize(("factor", "expected"), [(2, "pass"), (0.5, "fail")])
def test_clear_case_is_decided_from_under_a_third_of_the_words(factor, expected):
    rng = np.random.default_rng(2)
    penalties, words = build_population(rng, 0, 100, 200, size=500)
    rule = PassRule(100 * (1 - factor * penalties.sum() / words.sum()))
    decided = pl.concat(
        replay_looks(penalties, words, rule, rng).filter(pl.col("verdict") != "undecided").head(1)
        for _ in range(20)
    )
    assert set(decided["verdict"]) == {expected}
    assert decided["reviewed_word_count"].mean() < words.sum() / 3


def test_unseen_critical_bound_is_the_rule_of_three():
    # A tenth of the units misses 28 critical ones with probability 0.9^28 = 5.2%, and 29 with 4.7%.
    cards = replay_looks(np.zeros(1000), np.full(1000, 10), PassRule(99), np.random.default_rng(0), step=100)
    assert cards["max_unseen_critical"].gather([0, -1]).to_list() == [28, 0]
