"""WMT's rater test (Graham et al. 2017), which checks that degraded copies score below their originals."""

from dataclasses import replace

import numpy as np
import polars as pl
from scipy.special import stdtr

from adequa.errors import Message, Setting
from adequa.stats.ratings import Ratings

SIGNIFICANCE_LEVEL = 0.05
TEST_SCHEMA = pl.Schema(
    {
        "rater": pl.String,
        "n": pl.Int64,
        "drop": pl.Float64,
        "t": pl.Float64,
        "p": pl.Float64,
        "passed": pl.Boolean,
    }
)


def run_rater_test(ratings: Ratings, criterion: str) -> pl.DataFrame:
    """Return a one-sided paired t-test for each rater (TEST_SCHEMA), or no rows without BAD_REF rows.

    A degraded copy is paired with its original in the same task (Graham et al. 2017). A task that
    consists of copies, as a degraded document does, is paired with the rater's other tasks. `drop` is the
    mean of original minus copy, and t = -drop / (sd / sqrt(n)). `passed` is null below two pairs.
    """
    if not (ratings.rows["type"] == "BAD_REF").any():
        return TEST_SCHEMA.to_frame()
    rows = ratings.rows.filter(pl.col("criterion") == criterion, ~pl.col("excluded"))
    keys = ["rater", "output", *[name for name in rows.columns if name.lower() in ("task", "assignment")][:1]]

    def pair_with_originals(copies: pl.DataFrame, on: list[str]) -> pl.DataFrame:
        originals = rows.filter(type="SYSTEM").group_by(on).agg(original=pl.mean("score"))
        return copies.filter(type="BAD_REF").select(*keys, "score").join(originals, on=on, nulls_equal=True)

    has_original = (pl.col("type") == "SYSTEM").any().over("rater", *keys[2:])
    pairs = pl.concat(
        [pair_with_originals(rows, keys), pair_with_originals(rows.filter(~has_original), keys[:2])]
    )
    if pairs.is_empty():
        return TEST_SCHEMA.to_frame()
    score_difference = pl.col("original") - pl.col("score")
    tests = pairs.group_by("rater").agg(
        n=pl.len(), drop=score_difference.mean(), spread=score_difference.std()
    )
    count, drop, standard_deviation = (
        tests[name].to_numpy().astype(np.float64) for name in ("n", "drop", "spread")
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        t = np.where(standard_deviation + np.abs(drop) == 0, 0, -drop / standard_deviation * np.sqrt(count))
    tests = tests.with_columns(
        t=np.where(np.isfinite(t), t, np.nan), p=stdtr(np.maximum(count - 1, 1), t)
    ).fill_nan(None)
    return (
        rows.select(pl.col("rater").unique())
        .join(tests, on="rater", how="left")
        .select("rater", pl.col("n").fill_null(0), "drop", "t", "p", passed=pl.col("p") < SIGNIFICANCE_LEVEL)
        .cast(TEST_SCHEMA)
        .sort("rater")
    )


def exclude_failed_raters(ratings: Ratings, tests: dict[str, pl.DataFrame]) -> Ratings:
    """Exclude each rater from the criteria on which they failed `tests`. Untested raters are kept."""
    failed = [
        (pl.col("criterion") == name) & pl.col("rater").is_in(test.filter(passed=False)["rater"].implode())
        for name, test in tests.items()
    ]
    return replace(ratings, rows=ratings.rows.with_columns(excluded=pl.any_horizontal("excluded", *failed)))


def collect_rater_test_warnings(test: pl.DataFrame, *, dropped: bool) -> list[str]:
    if test.is_empty():
        no_test_warning = (
            "No rater was dropped: the rater test needs BAD_REF rows whose originals the same rater scored."
        )
        return [no_test_warning] if dropped else []
    failed_count, untested_count = test.filter(passed=False).height, test["passed"].null_count()
    warnings = []
    if failed_count:
        warnings.append(
            f"{failed_count:,} of {test.height:,} raters failed the rater test: they did not score degraded "
            "translations significantly lower. "
            + (
                "Their ratings are left out."
                if dropped
                else Message(Setting("drop_failed", True), " leaves their ratings out.")
            )
        )
    if dropped and untested_count:
        warnings.append(
            f"{untested_count:,} of {test.height:,} raters saw too few controls to test, and were kept."
        )
    return warnings
