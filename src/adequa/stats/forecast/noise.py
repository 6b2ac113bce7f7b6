"""Estimation of the variance components and calibration that the error forecast needs."""

import math
from dataclasses import replace

import numpy as np
import polars as pl

from adequa.stats import model
from adequa.stats.forecast.expected_error import (
    MAE_PER_SD,
    compute_panel_variance,
    compute_posterior_variance,
)
from adequa.stats.forecast.history import Noise, Share
from adequa.stats.gold import compare_with_gold, match_gold
from adequa.stats.ratings import GOLD_SCHEMA, Ratings, SamplingDesign

MIN_REPEATS = 10
MIN_ITEMS = 5
# Larger studies are measured on a sample of their items.
MAX_RATINGS = 20_000
_MIN_VARIANCE = 1e-4
# The maximum number of split-half trials. Fewer are run once they total the target number of items.
_MAX_TRIALS, _TARGET_ITEM_COUNT = 6, 600
# The number of items at which a trial of the model counts as much as the formula.
_TRIAL_WEIGHT = 50


def estimate_variance_components(ratings: Ratings) -> Noise | None:
    """Return the first criterion's item, rater and residual variances, by moments (Gao and Owen 2017).

    The model is score = item effect + rater bias + residual. Returns None with fewer than MIN_REPEATS second
    ratings or MIN_ITEMS items.
    """
    scale, rows = next(iter(ratings.scales.values())), _drop_repeats(ratings)
    rating_count, item_count, rater_count = rows.height, rows["output"].n_unique(), rows["rater"].n_unique()
    if rating_count - item_count < MIN_REPEATS or item_count < MIN_ITEMS:
        return None
    score = pl.col("score") / scale.span

    def sum_squares_within(group: str) -> tuple[float, float]:
        """Return the sum of squares within groups, and the number of ordered pairs across them."""
        groups = rows.group_by(group, maintain_order=True).agg(squares=score.var(0) * pl.len(), n=pl.len())
        return float(groups["squares"].sum()), rating_count**2 - float(
            (groups["n"].cast(pl.Float64) ** 2).sum()
        )

    (in_items, across_items), (in_raters, across_raters) = (
        sum_squares_within("output"),
        sum_squares_within("rater"),
    )
    within_item_variance, pairs = in_items / (rating_count - item_count), rating_count * (rating_count - 1)
    # The total sum of squares, less the part due to variance within items.
    remainder = rating_count**2 * rows.select(score.var(0)).item() - within_item_variance * pairs
    same_rater_pairs, bias_variance = pairs - across_raters, 0.0
    if rating_count - rater_count >= MIN_REPEATS and across_items > same_rater_pairs:
        bias_variance = (
            remainder - across_items * (in_raters / (rating_count - rater_count) - within_item_variance)
        ) / (across_items - same_rater_pairs)
    bias_variance = min(max(bias_variance, 0), 0.9 * within_item_variance)
    item_variance = max((remainder + bias_variance * same_rater_pairs) / across_items, _MIN_VARIANCE)
    return Noise(
        scale.low,
        scale.high,
        item_variance,
        bias_variance,
        max(within_item_variance - bias_variance, _MIN_VARIANCE),
        item_count,
        rating_count - item_count,
    )


def measure_noise(ratings: Ratings, gold: pl.DataFrame | None = None) -> tuple[Noise | None, Share | None]:
    """Return the calibrated variance components, and the share of ratings that were excluded or flagged."""
    criterion = next(iter(ratings.scales))
    matched = match_gold(ratings, criterion, ratings.known if gold is None else gold)
    ratings = _subsample_ratings(ratings, criterion, matched)
    noise = estimate_variance_components(ratings)
    is_poor = pl.col("excluded")
    if noise:
        estimate = model.fit_rater_model(ratings)[criterion]
        is_poor |= pl.col("rater").is_in(estimate.raters.drop_nulls("flag")["rater"].implode())
        noise = replace(noise, calibration=_estimate_calibration(ratings, noise))
        scale = ratings.scales[criterion]
        gold_comparison = compare_with_gold(estimate.outputs, matched, scale)
        if gold_comparison and gold_comparison.same_scale and gold_comparison.n >= MIN_ITEMS:
            counts = matched.join(estimate.outputs.drop_nulls("score"), on="output")["n"]
            ratings_per_rater = _count_ratings_per_rater(ratings.rows)
            posterior_variance = np.mean(
                [compute_posterior_variance(noise, n, ratings_per_rater) for n in counts]
            )
            excess_variance = (
                gold_comparison.mae / scale.span / MAE_PER_SD
            ) ** 2 - noise.calibration**2 * float(posterior_variance)
            noise = replace(noise, expert_variance=max(excess_variance, 0), expert_items=gold_comparison.n)
    share, raters = ratings.rows.select(is_poor.mean(), pl.col("rater").n_unique()).row(0)
    return noise, Share(share * raters, raters) if noise or share else None


def _drop_repeats(ratings: Ratings) -> pl.DataFrame:
    rows = ratings.select_scored_rows(next(iter(ratings.scales)))
    return rows.unique(["output", "rater"], keep="first", maintain_order=True).sort("output", "rater")


def _count_ratings_per_rater(rows: pl.DataFrame) -> float:
    return rows.height / rows["rater"].n_unique()


def _subsample_ratings(ratings: Ratings, criterion: str, gold: pl.DataFrame) -> Ratings:
    """Return about MAX_RATINGS ratings of `criterion` at most, preferring outputs with `gold`.

    The result has no gold scores, so the model cannot fit to them.
    """
    rows, items = ratings.rows.filter(pl.col("criterion") == criterion), ratings.items
    if rows.height > MAX_RATINGS:
        outputs = rows.select(pl.col("output").unique().sort().shuffle(0))
        has_gold = pl.col("output").is_in(gold["output"].implode())
        outputs = outputs.sort(has_gold, descending=True, maintain_order=True)
        outputs = outputs.head(math.ceil(outputs.height * MAX_RATINGS / rows.height))
        rows, items = (
            frame.join(outputs, on="output", how="semi", maintain_order="left") for frame in (rows, items)
        )
    scales = {criterion: ratings.scales[criterion]}
    return Ratings(rows, items, scales, ratings.design, pl.DataFrame(schema=GOLD_SCHEMA))


def _estimate_calibration(ratings: Ratings, noise: Noise) -> float:
    """Return the ratio of the model's split-half MAE to the formula's, shrunk towards 1.

    The model is fitted to some of each item's raters and evaluated against the mean of the others.
    """
    ((criterion, scale),), rows = ratings.scales.items(), _drop_repeats(ratings)
    # Each half needs two ratings per item, or the model cannot separate noise from quality.
    if rows.height < 4 * noise.items:
        return 1.0
    rng = np.random.default_rng(0)
    measured = expected = item_count = 0.0
    for _ in range(min(_MAX_TRIALS, math.ceil(_TARGET_ITEM_COUNT / noise.items))):
        shuffled = rows[rng.permutation(rows.height)]
        is_training = pl.int_range(pl.len()).over("output") < (pl.len().over("output") // 2).clip(1, 5)
        training = shuffled.filter(is_training).sort("row")
        held_out = (
            shuffled.filter(~is_training).group_by("output").agg(other=pl.mean("score"), others=pl.len())
        )
        scores = model.fit_rater_model(replace(ratings, rows=training, design=SamplingDesign()))[
            criterion
        ].outputs
        joined = scores.filter(pl.col("n") > 1).join(held_out, on="output", maintain_order="left")
        measured += joined.select((pl.col("score") - pl.col("other")).abs().sum()).item() / scale.span
        for n, others, count in joined.group_by("n", "others", maintain_order=True).len().rows():
            variance = compute_posterior_variance(
                noise, n, _count_ratings_per_rater(training)
            ) + compute_panel_variance(noise, others)
            expected += count * MAE_PER_SD * math.sqrt(variance)
        item_count = joined.height
    weight = item_count / (item_count + _TRIAL_WEIGHT)
    return 1 + weight * (measured / expected - 1)
