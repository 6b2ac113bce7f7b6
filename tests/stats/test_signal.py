import polars as pl
import pytest
from helpers.simulated_ratings import RatingSimulator, build_ratings, replace_row_columns

from adequa.formats.ratings.reader import read_ratings
from adequa.stats.reliability import find_no_signal_warning


def compute_warning(ratings):
    return find_no_signal_warning(ratings, "score")


def test_rater_bias_alone_is_reported_as_lack_of_signal():
    assert "almost no signal" in compute_warning(
        RatingSimulator(segment_sd=0, output_sd=0, leniency_sd=20).draw_ratings(0, 3)[0]
    )


def test_typical_raters_trigger_no_warning():
    assert compute_warning(RatingSimulator().draw_ratings(0, 2)[0]) is None


def test_insufficient_overlap_triggers_no_warning():
    assert compute_warning(RatingSimulator(segment_sd=0, output_sd=0).draw_ratings(0, 1)[0]) is None
    assert (
        compute_warning(
            build_ratings([("A", 1, "x", 10), ("A", 1, "y", 90), ("A", 2, "x", 90), ("A", 2, "y", 10)])
        )
        is None
    )


def test_constant_scores_are_reported_as_lack_of_signal():
    assert "no signal" in compute_warning(
        replace_row_columns(RatingSimulator().draw_ratings(0, 2)[0], score=pl.lit(50.0))
    )


@pytest.mark.parametrize(
    ("name", "warned"),
    [("wmt22-crowd-zh-en/ratings.csv", True), ("da-en-es/run-a.csv", False), ("da-en-es/run-b.csv", False)],
)
def test_warning_on_public_data_matches_the_expectation(data, name, warned):
    assert (compute_warning(read_ratings(data / name)) is not None) == warned
