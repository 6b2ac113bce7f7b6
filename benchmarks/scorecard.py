"""Replays the expert MQM errors of TED en-de as sampled reviews, with a look after every ten units.

Usage: python benchmarks/scorecard.py DATA
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl

from adequa.formats.ratings.reader import read_ratings
from adequa.stats.ratings import PassRule
from adequa.stats.scorecard import evaluate_reviews, tabulate_reviews

REPLAY_COUNT = 200
TASK_SIZE = 10
# The true penalty as a multiple of the threshold's.
PENALTY_RATIOS = (0.5, 0.8, 0.999, 1.001, 1.25, 2)


def replay_review(items: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    """Return the scorecard after each task of one random order of `items`."""
    looks = pl.DataFrame({"look": [*range(TASK_SIZE, items.height, TASK_SIZE), items.height]})
    ordered = items.select(
        "stage", "words", "penalty", "critical_count", cluster=pl.Series(rng.permutation(items.height))
    )
    table = looks.join(ordered, how="cross", maintain_order="left")
    penalty = pl.when(pl.col("cluster") < pl.col("look")).then("penalty")
    return evaluate_reviews(table.with_columns(penalty, system="look"), ["system"], PassRule(100))


def main(data_directory: Path) -> None:
    rng, outcomes = np.random.default_rng(0), []
    ratings = read_ratings([data_directory / "mqm-ted-en-de/mqm_ted_ende.tsv"])
    for (system,), items in tabulate_reviews(ratings, "mqm").group_by("system", maintain_order=True):
        rate = items["penalty"].sum() / items["words"].sum()
        for _ in range(REPLAY_COUNT):
            cards = replay_review(items, rng)
            low, high = cards["low"].to_numpy(), cards["high"].to_numpy()
            share = (cards["reviewed_word_count"] / cards["word_count"]).to_numpy()
            for ratio in PENALTY_RATIOS:
                threshold = 100 * (1 - rate / ratio)
                look = np.argmax((low >= threshold) | (high < threshold))
                outcomes.append((ratio, system, bool(low[look] >= threshold) != (ratio < 1), share[look]))
    table = pl.DataFrame(outcomes, ["ratio", "system", "wrong", "share"], orient="row")
    by_system = table.group_by("ratio", "system").mean().group_by("ratio")
    print(
        by_system.agg(
            wrong_verdicts=pl.mean("wrong"),
            wrong_in_worst_system=pl.max("wrong"),
            words_reviewed=pl.mean("share"),
            words_in_worst_system=pl.max("share"),
        ).sort("ratio")
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
