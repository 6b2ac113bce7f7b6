"""Raters' speed, checks and agreement, against values computed by hand and by NumPy."""

import numpy as np
import polars as pl
import pytest

from adequa.stats.rater_performance import measure_rater_performance
from adequa.stats.ratings import GOLD_SCHEMA, Ratings, Scale


def measure_rows(rows, gold_scores=(), excluded=()):
    """Return each rater's performance for (rater, output, type, score) `rows` of 6 s and 3 words each."""
    frame = pl.DataFrame(rows, ["rater", "output", "type", "score"], orient="row").with_columns(
        pl.col("score").cast(pl.Float64),
        criterion=pl.lit("score"),
        seconds=6.0,
        excluded=pl.col("rater").is_in(list(excluded)),
    )
    items = frame.select(pl.col("output").unique()).with_columns(item="output", source=pl.lit("a b c"))
    known = pl.DataFrame([(item, None, score) for item, score in gold_scores], GOLD_SCHEMA, orient="row")
    ratings = Ratings(rows=frame, items=items, scales={"score": Scale(0, 100)}, known=known)
    return measure_rater_performance(ratings).rows_by_key("rater", named=True, unique=True)


def test_speed_is_source_words_over_active_time():
    result = measure_rows([("a", "x", "SYSTEM", 50), ("a", "y", "SYSTEM", 60)])["a"]
    assert (result["active_seconds"], result["words_per_hour"]) == (12, 1800)


@pytest.mark.parametrize(
    ("check_type", "original", "score", "expected"),
    [
        ("BAD_REF", 60, 59, (1, 1)),
        ("BAD_REF", 60, 60, (1, 0)),
        ("BAD_REF", 0, 0, (0, 0)),
        ("REPEAT", 60, 85, (1, 1)),
        ("REPEAT", 60, 86, (1, 0)),
        ("REF", 60, 100, (1, 1)),
        ("REF", 60, 34, (1, 0)),
    ],
)
def test_a_check_is_compared_with_the_raters_own_original(check_type, original, score, expected):
    result = measure_rows([("a", "x", "SYSTEM", original), ("a", "x", check_type, score)])["a"]
    assert (result["checks"], result["checks_passed"]) == expected


def test_a_gold_item_is_a_check():
    result = measure_rows([("a", "x", "SYSTEM", 70), ("b", "x", "SYSTEM", 20)], [("x", 90.0)])
    assert [(result[rater]["checks"], result[rater]["checks_passed"]) for rater in "ab"] == [(1, 1), (1, 0)]


def test_agreement_is_the_correlation_with_the_mean_of_the_included_others():
    scores = np.random.default_rng(0).integers(0, 100, (4, 12))
    rows = [
        (rater, f"o{index}", "SYSTEM", int(score))
        for rater, rater_scores in zip("abcd", scores, strict=True)
        for index, score in enumerate(rater_scores)
    ]
    result = measure_rows(rows, excluded="d")
    assert result["a"]["agreement"] == pytest.approx(np.corrcoef(scores[0], scores[1:3].mean(0))[0, 1])
    assert result["d"]["agreement"] == pytest.approx(np.corrcoef(scores[3], scores[:3].mean(0))[0, 1])
