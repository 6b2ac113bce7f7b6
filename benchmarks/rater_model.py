"""Benchmark of the rater model's coverage, robustness and speed.

python benchmarks/rater_model.py DATA_DIRECTORY
"""

import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from adequa.formats.ratings.reader import read_ratings
from adequa.stats.model import fit_rater_model

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from helpers.simulated_ratings import (
    RatingSimulator,
    compute_coverage,
    compute_plain_means,
    compute_rmse,
    subsample_ratings,
)

RATING_FILES = ("likert-zh-en/ratings.csv", "wmt22-calibration/en-cs.csv", "wmt22-calibration/zh-en.csv")


def load_ratings(path):
    return read_ratings(pl.read_csv(path).select("item", "rater", "score"))


def measure_coverage(directory):
    for name in RATING_FILES:
        ratings = load_ratings(directory / name)
        truth = compute_plain_means(ratings)["score"].to_numpy()
        for depth in (4, 6, 8):
            coverages = [
                compute_coverage(
                    fit_rater_model(subsample_ratings(ratings, depth, seed))["score"].outputs, truth
                )
                for seed in range(20)
            ]
            print(f"{name}, {depth} an item: intervals hold {np.mean(coverages):.1%}")


def measure_affect_error(directory):
    ratings = load_ratings(directory / "affect/ratings.csv")
    gold = dict(pl.read_csv(directory / "affect/gold.csv", schema_overrides={"item": pl.String}).iter_rows())
    truth = np.array([gold[item] for item in ratings.items["item"]])
    for depth in (4, 7, 10):
        samples = [subsample_ratings(ratings, depth, seed) for seed in range(10)]
        scores = [
            [fit_rater_model(sample)["score"].outputs["score"], compute_plain_means(sample)["score"]]
            for sample in samples
        ]
        model, mean = np.abs(np.array(scores) - truth).mean(axis=(0, 2))
        print(f"affect, {depth} an item: MAE {model:.2f}, the mean's {mean:.2f}")


def measure_robustness():
    print("Growth of the root mean squared error:")

    def compute_errors(simulator, depth):
        draws = [simulator.draw_ratings(seed, depth) for seed in range(20)]
        rmse_pairs = [
            [
                compute_rmse(fit_rater_model(ratings)["score"].outputs, truth),
                compute_rmse(compute_plain_means(ratings), truth),
            ]
            for ratings, truth in draws
        ]
        return np.mean(rmse_pairs, axis=0)

    for raters, depth in ((20, 5), (20, 3), (100, 5)):
        simulator = RatingSimulator(raters=raters)
        baseline_errors = compute_errors(simulator, depth)
        for behaviours in (["careless"], ["reversed"], ["constant"], ["careless", "reversed", "constant"]):
            unreliable = tuple(np.resize(behaviours, raters * 3 // 10))
            model, mean = (
                compute_errors(replace(simulator, rater_behaviours=unreliable), depth) - baseline_errors
            )
            print(
                f"{raters} raters, {depth} an item, 30% {'/'.join(behaviours)}: "
                f"+{model:.2f}, mean +{mean:.2f}"
            )


def measure_fit_time():
    for segments in (10, 20_000):
        ratings = RatingSimulator((60,) * 10, segments).draw_ratings(0, 5)[0]
        start = time.process_time()
        fit_rater_model(ratings)
        print(f"{len(ratings.rows):,} ratings: {time.process_time() - start:.3f} s of processor time")


if __name__ == "__main__":
    measure_coverage(Path(sys.argv[1]))
    measure_affect_error(Path(sys.argv[1]))
    measure_robustness()
    measure_fit_time()
