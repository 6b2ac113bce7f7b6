"""Benchmark of the false positive rate and the power of system comparisons, on simulated systems.

python benchmarks/false_claims.py [--runs 1000] [--only TEXT]

The baseline for each fixed sample is a paired t-test over segments, with Benjamini-Hochberg for
several systems. A sequential study is analysed after every task of ten ratings, and doubles its budget if
it ends undecided.
"""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import stats

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from helpers.simulated_comparisons import compute_pairs, draw_tasks, simulate_sequential_study
from helpers.simulated_ratings import RatingSimulator, compute_plain_means

TWO_SYSTEMS, SIX_SYSTEMS = RatingSimulator((60, 60), 100), RatingSimulator((60,) * 6, 50)
FIXED_SAMPLE_SCENARIOS = {
    "2 systems": TWO_SYSTEMS,
    "6 systems": SIX_SYSTEMS,
    "2 systems, 5 documents, weak preferences": replace(TWO_SYSTEMS, documents=5, document_sd=3),
    "2 systems, 5 documents, strong preferences": replace(TWO_SYSTEMS, documents=5, document_sd=8),
    "6 systems, 5 documents, strong preferences": replace(SIX_SYSTEMS, documents=5, document_sd=8),
    "2 systems, 5 raters, weak preferences": replace(TWO_SYSTEMS, raters=5, taste_sd=3),
    "2 systems, 5 raters, strong preferences": replace(TWO_SYSTEMS, raters=5, taste_sd=8),
    "6 systems, 5 raters, strong preferences": replace(SIX_SYSTEMS, raters=5, taste_sd=8),
    "2 systems, 5 documents and 5 raters": replace(
        TWO_SYSTEMS, documents=5, document_sd=5, raters=5, taste_sd=5
    ),
    "gap of 6": replace(TWO_SYSTEMS, systems=(66, 60)),
    "gap of 6, 5 documents": replace(TWO_SYSTEMS, systems=(66, 60), documents=5),
    "gap of 6, 5 raters": replace(TWO_SYSTEMS, systems=(66, 60), raters=5),
}
LARGE_TEST_SET = RatingSimulator((60, 60), 400, raters=40)
SEQUENTIAL_SCENARIOS = {
    "watched": (LARGE_TEST_SET, True),
    "watched, 5 raters with preferences": (replace(LARGE_TEST_SET, raters=5, taste_sd=4), True),
    "watched, fixed collection": (LARGE_TEST_SET, False),
}
BUDGETS = (200, 400)


def run_paired_tests(ratings, system_count):
    scores = compute_plain_means(ratings)["score"].to_numpy().reshape(-1, system_count)
    first, second = np.triu_indices(system_count, 1)
    p = stats.ttest_rel(scores[:, first], scores[:, second]).pvalue
    return (stats.false_discovery_control(p) <= 0.05).any()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--only", default="", help="run the scenarios whose name contains this text")
    args = parser.parse_args()
    for name, simulator in FIXED_SAMPLE_SCENARIOS.items():
        if args.only in name:
            samples = (simulator.draw_ratings(seed, 2)[0] for seed in range(args.runs))
            rejections = [
                (compute_pairs(sample)["sure"].any(), run_paired_tests(sample, len(simulator.systems)))
                for sample in samples
            ]
            print("{}: {:.1%}; paired t-test {:.1%}".format(name, *np.mean(rejections, axis=0)), flush=True)
    for name, (simulator, adaptive) in SEQUENTIAL_SCENARIOS.items():
        if args.only in name:
            stopping_stages = [
                simulate_sequential_study(draw_tasks(simulator, seed), BUDGETS, adaptive=adaptive)[0]
                for seed in range(args.runs)
            ]
            first_stage_rate, overall_rate = (
                stopping_stages.count(0) / args.runs,
                1 - stopping_stages.count(None) / args.runs,
            )
            print(f"{name}: {first_stage_rate:.1%}; with the extension {overall_rate:.1%}", flush=True)


if __name__ == "__main__":
    main()
