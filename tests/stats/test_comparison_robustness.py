"""Invalid metric scores and barely rated systems must not distort the comparison of the other data."""

import numpy as np
import polars as pl
import pytest

import adequa

SEGMENT_COUNT, RATED_STEP = 600, 6


def simulate_equal_systems():
    """Return ratings of every sixth segment, and an accurate metric for all segments."""
    rng = np.random.default_rng(0)
    quality = (rng.normal(0, 10, (2, SEGMENT_COUNT)) + rng.normal(0, 8, SEGMENT_COUNT)).ravel()
    keys = pl.DataFrame(
        {"system": np.repeat(["A", "B"], SEGMENT_COUNT), "segment": np.tile(np.arange(SEGMENT_COUNT), 2)}
    )
    ratings = keys.with_columns(
        rater=pl.lit("r"), score=np.clip(60 + quality + rng.normal(0, 5, len(quality)), 0, 100)
    )
    metrics = keys.with_columns(comet=0.7 + quality / 100 + rng.normal(0, 0.03, len(quality)))
    return ratings.filter(pl.col("segment") % RATED_STEP == 0), metrics


def replace_scores(metrics, segments, value):
    is_replaced = (pl.col("system") == "A") & pl.col("segment").is_in(segments)
    return metrics.with_columns(comet=pl.when(is_replaced).then(value).otherwise("comet"))


def analyze_scores(ratings, **options):
    return adequa.analyze(ratings, **options).criteria["score"]


@pytest.mark.parametrize(
    ("segments", "value"),
    [([1], -999.0), ([1], 85.0), (list(range(1, 300, RATED_STEP)), -1.0)],
    ids=["sentinel", "percentage", "many-sentinels"],
)
def test_invalid_metric_scores_of_unrated_segments_do_not_split_equal_systems(segments, value):
    ratings, metrics = simulate_equal_systems()
    result = analyze_scores(ratings, metrics=replace_scores(metrics, segments, value))
    assert not result.system_pairs["sure"].any()
    assert result.system_pairs["gap"].item() < 2


def test_outlier_in_a_rated_segment_does_not_cancel_the_saving():
    ratings, metrics = simulate_equal_systems()
    expected = analyze_scores(ratings, metrics=metrics).system_pairs["error"].item()
    result = analyze_scores(ratings, metrics=replace_scores(metrics, [RATED_STEP], -999.0))
    assert result.system_pairs["error"].item() == pytest.approx(expected, rel=0.1)


def test_system_with_one_rated_segment_does_not_widen_the_other_intervals():
    rng = np.random.default_rng(0)
    ratings = pl.DataFrame(
        {"system": system, "segment": segment, "rater": f"r{rater}", "score": rng.normal(mean, 8)}
        for system, mean, segment_count in (("A", 70, 40), ("B", 60, 40), ("C", 50, 1))
        for segment in range(segment_count)
        for rater in range(3)
    )

    def compute_widths(frame):
        result = analyze_scores(frame)
        rows = (result.systems.filter(system="A"), result.system_pairs.filter(better="A", worse="B"))
        return np.array([(row["high"] - row["low"]).item() for row in rows])

    assert (compute_widths(ratings) < 1.3 * compute_widths(ratings.filter(pl.col("system") != "C"))).all()
