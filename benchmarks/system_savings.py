"""Human ratings saved when comparing systems, on WMT23's real scores, with and without automatic metrics.

python benchmarks/system_savings.py DATA_DIRECTORY {scores,decisions,items} [--trials N]

- scores: All systems are rated on 30 or 100 random segments. The saving is the squared error of the paired
  mean over adequa's, against the whole test set's human means.
- decisions: A replay compares two systems, with the budget at which a paired t-test has 80% power. The saving
  is the number of ratings at which that test has the replay's power, over the number that the replay used.
- items: Each item has one ESA rating. The saving is the number of ratings without metrics that correlates as
  well with expert MQM, by the Spearman-Brown formula.
"""

import argparse
from itertools import permutations, product
from pathlib import Path

import numpy as np
import polars as pl
from scipy.stats import nct, t

import adequa

DATA_SETS = ("en-de.mqm", "en-de.da", "zh-en.mqm")
KEYS = ["system", "segment"]
RATER = (pl.col("segment").rank("dense") % 50).alias("rater")


def load_data_set(directory, name):
    """Return the segments that have a human score for every system, and the names of the metrics."""
    human = pl.read_csv(directory / "wmt23-metrics" / f"{name}.csv").drop_nulls()
    metrics = pl.read_csv(directory / "wmt23-metrics" / f"{name[:5]}.metrics.csv")
    human = human.filter(pl.len().over("segment") == pl.n_unique("system"))
    return human.join(metrics, on=KEYS, how="left").sort(KEYS), metrics.columns[2:]


def get_metric_sets(names):
    return {"no metrics": [], "the LLM judge": ["gemba_mqm"], "seven metrics": names}


def get_options(table, columns):
    return {"metrics": table.select(*KEYS, *columns) if columns else None, "lower_is_better": False}


def measure_scores(directory, trials):
    rows = []
    for (table, metric_names), size in product(
        (load_data_set(directory, name) for name in DATA_SETS), (30, 100)
    ):
        truth = table.group_by("system").agg(truth=pl.mean("score"))

        def compute_error(scores, truth=truth):
            return scores.join(truth, on="system").select((pl.col("score") - pl.col("truth")).var()).item()

        errors = {label: [] for label in ("plain", *get_metric_sets(metric_names))}
        for seed in range(trials):
            segments = table["segment"].unique().sort().sample(size, seed=seed)
            sample = table.filter(pl.col("segment").is_in(segments.implode())).select(*KEYS, RATER, "score")
            errors["plain"].append(compute_error(sample.group_by("system").agg(pl.mean("score"))))
            for label, columns in get_metric_sets(metric_names).items():
                errors[label].append(
                    compute_error(adequa.analyze(sample, **get_options(table, columns)).systems)
                )
        rows.append(
            {label: np.mean(errors["plain"]) / np.mean(variances) for label, variances in errors.items()}
        )
    print(pl.DataFrame(rows).drop("plain").select(pl.all().log().mean().exp()))


def compute_t_power(effect, size):
    return nct.sf(t.isf(0.025, size - 1), size - 1, effect * np.sqrt(size))


def find_pairs(directory):
    """Return the system pairs for which a paired t-test needs 60 to 600 segments for 80% power.

    Each is a tuple of the better system's rows, the worse system's rows, the segment count and the metric
    names.
    """
    sizes, pairs = np.arange(3, 602), []
    for table, names in (load_data_set(directory, name) for name in DATA_SETS):
        by_system = {name: part for (name,), part in table.partition_by("system", as_dict=True).items()}
        for better, worse in permutations(by_system.values(), 2):
            gaps = better["score"] - worse["score"]
            size = sizes[np.argmax(compute_t_power(gaps.mean() / gaps.std(), sizes) >= 0.8)]
            if gaps.mean() > 0 and 60 <= size <= 600:
                pairs.append((better, worse, int(size), names))
    return pairs


def measure_decisions(directory, trials):
    pairs, sizes = find_pairs(directory), np.arange(3, 2000)
    effect = np.sqrt(7.92 / 200)  # All pairs use the power curve of a pair that needs 200 segments.
    for label in ("no metrics", "seven metrics"):
        outcomes = []
        for seed in range(trials):
            rng = np.random.default_rng([seed, 23])
            better, worse, size, names = pairs[rng.integers(len(pairs))]
            sampled_indices = rng.integers(better.height, size=4 * size)
            table = pl.concat(
                system_rows[sampled_indices].with_columns(segment=pl.int_range(pl.len()))
                for system_rows in (better, worse)
            )
            options = get_options(table, get_metric_sets(names)[label])
            result = adequa.replay(
                table.select(*KEYS, RATER, "score"), budget=2 * size, seed=seed, aim="ranking", **options
            )
            (pair,) = result.to_dict()["criteria"]["score"]["system_pairs"]
            is_correct = pair["better"] == better["system"][0]
            outcomes.append(
                [pair["sure"] and is_correct, pair["sure"] and not is_correct, len(result.used) / (2 * size)]
            )
        power, wrong_winner_rate, budget_used = np.mean(outcomes, axis=0)
        needed = np.interp(power, compute_t_power(effect, sizes), sizes) / 200
        print(
            f"{label}: power {power:.1%}, wrong winner {wrong_winner_rate:.1%}, "
            f"budget used {budget_used:.1%}, saving {needed / budget_used:.2f}",
            flush=True,
        )


def measure_items(directory, trials):
    ratings, gold = (
        pl.read_csv(directory / "wmt23-esa-en-de" / name) for name in ("ratings.csv", "gold.csv")
    )
    metrics = pl.read_csv(directory / "wmt23-metrics" / "en-de.metrics.csv")
    ratings = ratings.select(
        "rater", "item", "system", "score", segment=pl.col("item").str.split(":").list.last()
    )

    def compute_inverse_r2(rows, columns=()):
        (criterion,) = (
            adequa.analyze(rows, gold=gold, **get_options(metrics, columns)).to_dict()["criteria"].values()
        )
        return criterion["versus_gold"]["pearson"] ** -2

    single_rating_samples = [
        ratings.sample(fraction=1, shuffle=True, seed=seed).unique(KEYS, keep="first")
        for seed in range(trials)
    ]
    single_inverse_r2, double_inverse_r2 = (
        np.mean([compute_inverse_r2(rows) for rows in single_rating_samples]),
        compute_inverse_r2(ratings),
    )
    slope = 2 * (single_inverse_r2 - double_inverse_r2)
    print(
        f"no metrics: r {single_inverse_r2**-0.5:.3f} with one rating, "
        f"{double_inverse_r2**-0.5:.3f} with two, "
        f"{(single_inverse_r2 - slope) ** -0.5:.3f} in the limit"
    )
    for label, columns in list(get_metric_sets(metrics.columns[2:]).items())[1:]:
        metrics_inverse_r2 = np.mean([compute_inverse_r2(rows, columns) for rows in single_rating_samples])
        needed = slope / max(metrics_inverse_r2 - (single_inverse_r2 - slope), 1e-9)
        print(f"{label}: r {metrics_inverse_r2**-0.5:.3f} with one rating, saving {needed:.3g}")


def main():
    measures = {
        "scores": (measure_scores, 40),
        "decisions": (measure_decisions, 300),
        "items": (measure_items, 10),
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("directory", type=Path)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("--trials", type=int)
    args = parser.parse_args()
    measure, trials = measures[args.measure]
    measure(args.directory, args.trials or trials)


if __name__ == "__main__":
    main()
