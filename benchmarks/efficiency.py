"""Benchmark of how many ratings per item a baseline needs to match the rater model with three.

python benchmarks/efficiency.py DATA_DIRECTORY [SEEDS]

Accuracy is Pearson's r with a truth that shares no rater with the input. A plain method's accuracy at 2 to 8
ratings per item is fitted by the Spearman-Brown law, 1/r^2 = a + b/k, and solved for the
k that matches the model.
"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import polars as pl

from adequa.formats.ratings.reader import read_ratings
from adequa.stats.model import fit_rater_model
from adequa.stats.replay import iter_replay_stages, replay_ratings

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from helpers.simulated_ratings import subsample_ratings

DEPTH, DEPTHS = 3, range(2, 9)
SCORE = pl.col("score")
Z_SCORE = ((SCORE - SCORE.mean().over("rater")) / SCORE.std().over("rater")).fill_nan(0).fill_null(0)
BASELINE_METHODS = {
    "median": lambda rows: rows.group_by("output").agg(SCORE.median()),
    "z-mean": lambda rows: rows.with_columns(Z_SCORE).group_by("output").agg(SCORE.mean()),
}


def load_data_sets(directory, seed):
    """Yield (name, ratings, ground truth) for each data set in `directory`.

    For a data set without gold scores or a second run, 40% of the raters are held out to provide the ground
    truth.
    """

    def read_table(name):
        return pl.read_csv(directory / name, schema_overrides={"item": pl.String}).rename({"item": "output"})

    runs = [
        read_table(f"da-en-es/run-{run}.csv").filter(pl.col("type").is_in(["SYSTEM", "REPEAT"]))
        for run in "ab"
    ]
    for name, pool, other in zip("ab", runs, runs[::-1], strict=True):
        yield f"da-en-es {name}", pool, BASELINE_METHODS["z-mean"](other.filter(passed_qc=1))
    for name in ("likert-zh-en/ratings.csv", "wmt22-calibration/en-cs.csv"):
        rows = read_table(name)
        raters = rows["rater"].unique().sort().shuffle(seed)
        is_held_out = pl.col("rater").is_in(raters.head(len(raters) * 2 // 5).implode())
        yield name, rows.filter(~is_held_out), BASELINE_METHODS["z-mean"](rows.filter(is_held_out))
    yield (
        "wmt22-calibration/zh-en.csv",
        read_table("wmt22-calibration/zh-en.csv"),
        read_table("wmt22-calibration/zh-en.gold.csv"),
    )


def compute_accuracy(scores, truth):
    filled = scores.select("output", estimate=SCORE.fill_null(SCORE.mean()))
    return filled.join(truth, on="output").select(pl.corr("estimate", "score")).item()


def main():
    directory, seeds = Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 30
    model_accuracy, baseline_accuracy = defaultdict(list), defaultdict(list)
    for seed in range(seeds):
        for name, rows, truth in load_data_sets(directory, seed):
            rows = rows.unique(["output", "rater"], keep="first", maintain_order=True)
            pool = read_ratings(rows.select("rater", "score", item="output"))
            fixed = subsample_ratings(pool, DEPTH, seed)
            budget = len(fixed.rows)
            *_, round_robin_sample = iter_replay_stages(pool, budget, seed, "items", pick_raters=False)
            for mode, sample in {
                "fixed": fixed,
                "adaptive": replay_ratings(pool, budget, seed),
                "in turns": round_robin_sample,
            }.items():
                model_accuracy[mode, name].append(
                    compute_accuracy(fit_rater_model(sample)["score"].outputs, truth)
                )
            samples = [subsample_ratings(pool, depth, 1000 * depth + seed).rows for depth in DEPTHS]
            for method, score in BASELINE_METHODS.items():
                baseline_accuracy[method, name].append(
                    [(budget / len(subset), compute_accuracy(score(subset), truth)) for subset in samples]
                )
    savings = defaultdict(list)
    for (mode, name), accuracies in model_accuracy.items():
        for method in BASELINE_METHODS:
            inverse_depth, r = np.mean(baseline_accuracy[method, name], axis=0).T
            b, a = np.polyfit(inverse_depth, r**-2, 1)
            savings[mode, method].append(np.clip(b / max(np.mean(accuracies) ** -2 - a, 1e-9), 0.25, 4))
    for (mode, method), values in savings.items():
        print(
            f"{mode:9} over the {method}: {np.exp(np.log(values).mean()):.2f}  "
            f"by data set: {np.round(values, 2)}"
        )


if __name__ == "__main__":
    main()
