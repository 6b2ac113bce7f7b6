"""Simulated comparisons of systems, for the tests and the benchmark of false claims and power."""

from dataclasses import replace

import numpy as np
import polars as pl

from adequa.stats.methods import fit_criteria
from adequa.stats.ratings import SamplingDesign, Stage
from helpers.simulated_ratings import RatingSimulator

TASK_SIZE = 10


def compute_pairs(ratings, method="model"):
    return fit_criteria(ratings, method)["score"].estimate.pairs


def draw_tasks(simulator: RatingSimulator, seed):
    """Return one rating of each item, in tasks of whole segments that are assigned round-robin to raters."""
    segments_per_task = max(TASK_SIZE // len(simulator.systems), 1)
    task_index = np.random.default_rng([seed, 1]).permutation(simulator.segments) // segments_per_task
    ratings = simulator.draw_ratings(
        seed, 1, allowed=lambda _, segment, rater: task_index[segment] % simulator.raters == rater
    )[0]
    rows = ratings.rows.with_columns(task=np.repeat(task_index, len(simulator.systems))).sort(
        "task", maintain_order=True
    )
    return replace(ratings, rows=rows.with_columns(row=pl.int_range(pl.len())))


def simulate_sequential_study(ratings, budgets, *, adaptive=True, method="mean"):
    """Test for significance after every task, and extend an undecided study to the next of `budgets`.

    Returns the index of the budget under which a difference was significant (or None), the system pairs, and
    the number of ratings used.
    """
    stages, rating_count = (), 0
    for index, budget in enumerate(budgets):
        stages += (Stage(rating_count, ratings.items.height, 1, budget, budget // TASK_SIZE),)
        while rating_count < budget:
            rating_count += TASK_SIZE
            design = SamplingDesign(
                adaptive, "ranking", unfinished=not adaptive, stages=stages, is_randomized=True
            )
            pairs = compute_pairs(
                replace(ratings, rows=ratings.rows.head(rating_count), design=design), method
            )
            if pairs["sure"].any():
                return index, pairs, rating_count
            if pairs["futile"].all():
                break
    return None, pairs, rating_count
