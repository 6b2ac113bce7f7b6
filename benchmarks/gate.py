"""Benchmark of the release gate's error rate and power, on simulated versions and raters.

python benchmarks/gate.py [--runs 1000] [--week 1 5] [--gap -1.2 0]

Each version changes a fifth of 250 outputs, and the margin is 1.2 points. The gate is polled after every
task. The baseline is a one-sided paired t-test against the margin, run once on all changed segments.
"""

import argparse
import sys
from itertools import product
from pathlib import Path

import numpy as np
from scipy import stats

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from helpers.simulated_versions import CHANGED_SHARE, poll_gate

MARGIN = 1.2


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--week", type=int, nargs="+", default=[1, 5])
    parser.add_argument("--gap", type=float, nargs="+", default=[-MARGIN, 0], help="the true gap, in points")
    args = parser.parse_args()
    for gap, week in product(args.gap, args.week):
        runs = [poll_gate(seed, week, gap, MARGIN) for seed in range(args.runs)]
        verdicts, shares, differences = map(np.array, zip(*runs, strict=True))
        p = stats.ttest_1samp(differences, -MARGIN / CHANGED_SHARE, axis=1, alternative="greater").pvalue
        print(
            f"week {week}, gap {gap:g}: pass {np.mean(verdicts == 'pass'):.1%}, "
            f"fail {np.mean(verdicts == 'fail'):.1%}, with {shares.mean():.0%} of the ratings; "
            f"t-test at 2.5% {np.mean(p <= 0.025):.1%}, at 5% {np.mean(p <= 0.05):.1%}",
            flush=True,
        )


if __name__ == "__main__":
    main()
