"""Backtests of the forecast on public data: python benchmarks/forecast.py DATA_DIRECTORY [PILOTS]"""

import os
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from adequa.formats.history import HistoryOptions, read_history
from adequa.formats.ratings.reader import read_gold, read_ratings
from adequa.stats import model
from adequa.stats.forecast.expected_error import fit_error_model
from adequa.stats.forecast.history import PastStudy
from adequa.stats.forecast.noise import measure_noise
from adequa.stats.forecast.plan import ForecastRequest, plan_study
from adequa.stats.ratings import SCORED_TYPES
from adequa.stats.replay import iter_replay_stages

DEPTHS = (3, 5)


def forecast_hours(batch, history, *, usable):
    """Return the forecast hours for all ratings of `batch` or, with `usable`, for its usable ones."""
    usable_share = 1 - batch.poor.count / batch.poor.out_of if usable else 1
    reward = batch.timing.reward_hours and batch.timing.reward_hours * 12
    request = ForecastRequest(
        max(round(batch.timing.tasks * usable_share), 1) * 100, 1, task_size=100, reward=reward
    )
    return plan_study(request, history).chosen.hours


def backtest_mturk(data):
    """Return each batch's timing and its leave-one-out forecast from the other three."""
    files = sorted((data / "mturk-batches").glob("*.csv"))
    batches = [
        batch for file in files for batch in read_history(file, HistoryOptions(("en", "es"))).studies.values()
    ]
    return [
        (
            batch.timing,
            forecast_hours(batch, [other for other in batches if other is not batch], usable=False),
        )
        for batch in batches
    ]


def backtest_wmt22(data):
    """Yield (count of earlier batches of the pair, timing, forecast from those batches) for each batch."""
    file = data / "wmt22-task-times" / "assignments.csv"
    for source in pl.read_csv(file)["src"].unique().sort():
        batches = list(read_history(file, HistoryOptions((source, "en"), task_size=100)).studies.values())
        for earlier_count, batch in enumerate(batches):
            yield earlier_count, batch.timing, forecast_hours(batch, batches[:earlier_count], usable=True)


def load_rating_sets(data):
    """Return each data set's ratings, one per item and rater. The two runs of da-en-es are pooled."""
    runs = pl.concat(pl.read_csv(data / "da-en-es" / f"run-{run}.csv") for run in "ab")
    tables = {
        "da-en-es": runs.filter(pl.col("type").is_in(SCORED_TYPES)),
        "likert-zh-en": pl.read_csv(data / "likert-zh-en" / "ratings.csv"),
    }
    return {
        name: read_ratings(
            table.unique(["item", "rater"], keep="first", maintain_order=True)["item", "rater", "score"]
        )
        for name, table in tables.items()
    }


def measure_mae(ratings, depth, draws=20, gold=None):
    """Return the model's MAE with `depth` random raters per item, against `gold` or the others' mean."""
    errors = []
    for seed in range(draws):
        rows = ratings.rows.sample(fraction=1, shuffle=True, seed=seed)
        index = pl.int_range(pl.len()).over("output")
        others = rows.filter(index >= depth)
        truth = others.group_by("output").agg(truth=pl.mean("score")) if gold is None else gold
        errors.append(compute_model_mae(replace(ratings, rows=rows.filter(index < depth).sort("row")), truth))
    return float(np.mean(errors))


def measure_adaptive_gain(ratings, depth, draws):
    """Return the relative MAE reduction of adaptive over uniform collection at `depth` ratings per item.

    The replay does not select raters. Half of each item's ratings are held out as ground truth.
    """
    errors = []
    for seed in range(draws):
        rows = ratings.rows.sample(fraction=1, shuffle=True, seed=seed)
        index = pl.int_range(pl.len()).over("output")
        is_available = index < pl.len().over("output") // 2
        truth = rows.filter(~is_available).group_by("output").agg(truth=pl.mean("score"))
        uniform = replace(ratings, rows=rows.filter(is_available & (index < depth)).sort("row"))
        available = replace(ratings, rows=rows.filter(is_available).sort("row"))
        *_, adaptive = iter_replay_stages(
            available, uniform.rows.height, seed, "items", plans=10, pick_raters=False
        )
        errors.append([compute_model_mae(sample, truth) for sample in (uniform, adaptive)])
    uniform, adaptive = np.mean(errors, axis=0)
    return 1 - adaptive / uniform


def compute_model_mae(ratings, truth):
    scores = model.fit_rater_model(ratings)["score"].outputs.join(truth, on="output")
    return scores.select((pl.col("score") - pl.col("truth")).abs().mean()).item()


def fit_pilot_accuracy(ratings, seed, by="output", gold=None):
    """Fit the error forecast to a tenth of the items (`by` "output") or of the ratings (`by` "row")."""
    sampled_ids = ratings.rows[by].unique().sort().sample(fraction=0.1, seed=seed)
    rows = ratings.rows.filter(pl.col(by).is_in(sampled_ids.implode()))
    items = ratings.items.join(rows, on="output", how="semi", maintain_order="left")
    return fit_error_model(
        [PastStudy("pilot", noise=measure_noise(replace(ratings, rows=rows, items=items), gold)[0])]
    )


def print_duration_coverage(name, cases):
    covered = sum(hours.low <= batch.hours <= hours.high for batch, hours in cases)
    spans = [hours.high / hours.low for _, hours in cases]
    error_factor = np.exp(np.median([abs(np.log(hours.mid / batch.hours)) for batch, hours in cases]))
    print(
        f"{name}: {covered} of {len(cases)} in range, which spans {min(spans):.1f} to {max(spans):.1f} times "
        f"(median {np.median(spans):.1f}); the middle is off by a median factor of {error_factor:.2f}"
    )


def print_error_coverage(name, truths, pilots):
    for depth, truth in truths.items():
        ranges = [pilot.forecast_mae(depth) for pilot in pilots]
        errors = np.array([mae_range.mid / truth - 1 for mae_range in ranges])
        print(
            f"{name}, {depth} ratings: measured {truth:.3f}, forecast {truth * (1 + errors.mean()):.3f} "
            f"({errors.min():+.0%} to {errors.max():+.0%}); "
            f"within 15%: {(abs(errors) <= 0.15).sum()} of {len(errors)}; "
            f"in range: {sum(mae_range.low <= truth <= mae_range.high for mae_range in ranges)}"
        )


def main(data, pilots):
    cases = backtest_mturk(data)
    for batch, hours in cases:
        print(f"{batch.tasks} tasks, {batch.hours:.1f} h: {hours.low:.1f}, {hours.mid:.1f}, {hours.high:.1f}")
    print_duration_coverage("mturk-batches", cases)
    wmt22_cases = list(backtest_wmt22(data))
    print_duration_coverage("wmt22-task-times, with history", [case[1:] for case in wmt22_cases if case[0]])
    print_duration_coverage(
        "wmt22-task-times, on the priors", [case[1:] for case in wmt22_cases if not case[0]]
    )
    for name, ratings in load_rating_sets(data).items():
        truths = {depth: measure_mae(ratings, depth) for depth in DEPTHS}
        gains = ", ".join(f"{measure_adaptive_gain(ratings, depth, 5):.1%} at {depth}" for depth in DEPTHS)
        print(f"{name}: adaptive collection lowers the error by {gains} ratings an item")
        for by, unit_name in (("output", "items"), ("row", "ratings")):
            print_error_coverage(
                f"{name}, 10% of {unit_name}",
                truths,
                [fit_pilot_accuracy(ratings, seed, by) for seed in range(pilots)],
            )
    gold = read_gold(data / "affect" / "gold.csv")
    table = pl.read_csv(data / "affect" / "ratings.csv")
    # The last block of items is on another scale.
    ratings = read_ratings(table.filter(pl.col("item") <= 600))
    truth = gold.select(output="item", truth="score")
    truths = {depth: measure_mae(ratings, depth, gold=truth) for depth in DEPTHS}
    print_error_coverage(
        "affect with gold", truths, [fit_pilot_accuracy(ratings, seed, gold=gold) for seed in range(pilots)]
    )


if __name__ == "__main__":
    main(
        Path(sys.argv[1] if sys.argv[1:] else os.environ["ADEQUA_TEST_DATA"]), int((sys.argv[2:] or [20])[0])
    )
