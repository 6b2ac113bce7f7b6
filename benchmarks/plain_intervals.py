"""Benchmark of how often the simple aggregators' 95% item intervals cover the score from all raters.

Usage: python benchmarks/plain_intervals.py DATA_DIRECTORY
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl

from adequa.formats.ratings.reader import read_ratings
from adequa.stats.aggregate import AGGREGATORS, aggregate_scores, average_rater_scores, group_by_output

FILES = ("likert-zh-en/ratings.csv", "wmt22-calibration/en-cs.csv", "wmt22-calibration/zh-en.csv")
DEPTHS = (1, 2, 4, 10)
REPEATS = 50

for name in FILES:
    ratings = read_ratings(Path(sys.argv[1]) / name)
    scale, rater_scores = ratings.scales["score"], average_rater_scores(ratings, "score")
    score_lists = group_by_output(rater_scores)["scores"].to_list()
    rng = np.random.default_rng(0)
    for method in AGGREGATORS:
        truth = np.tile(aggregate_scores(rater_scores, method, scale)["score"], REPEATS)
        coverages = []
        for depth in DEPTHS:
            # Sample with replacement, so that the sample is independent of the truth.
            sampled_scores = [np.sort(rng.choice(scores, depth)) for scores in score_lists * REPEATS]
            unit = np.repeat(np.arange(len(sampled_scores)), depth)
            sample = pl.DataFrame({"unit": unit, "output": unit, "score": np.concatenate(sampled_scores)})
            result = aggregate_scores(sample, method, scale)
            coverages.append(
                ((result["low"].to_numpy() <= truth) & (truth <= result["high"].to_numpy())).mean()
            )
        print(
            f"{name:30}{method:8}",
            *(f"n={n}: {coverage:.1%}" for n, coverage in zip(DEPTHS, coverages, strict=True)),
        )
