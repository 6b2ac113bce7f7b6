"""Benchmark of a standing study against separate studies, with simulated raters on the participant API.

python benchmarks/standing_study.py [--runs 3] [--segments 500]

Five weekly versions each change a fifth of the outputs, and are as good as the version before them. All
studies stop by the same gate, with a margin of 1.2 points, so they have the same power. A plain separate
study also rates the unchanged outputs of its sample, once for both versions.
"""

import argparse
import sys
import tempfile
from collections import Counter
from pathlib import Path
from unittest.mock import patch

import numpy as np

from adequa.application.creation import add_items
from adequa.application.reporting import compute_report
from adequa.stats import gate
from adequa.studies.jobs import maintenance
from adequa.studies.participants import pool
from adequa.studies.store import Store
from adequa.web.server import run_temporary_server

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from helpers.simulated_versions import Versions, create_standing_study, run_week

MARGIN, WEEK_COUNT = 1.2, 5
UNCHANGED_SAMPLE_SIZES = {"separate, plain": np.inf, "separate, with a margin": gate.UNCHANGED_SAMPLE_SIZE}


def measure_run(store, server, seed, segment_count):
    """Return the ratings and passes of each kind of study, and the report's errors in the weekly gaps."""
    pool.shuffler.seed(seed)
    rng, ratings, passes = np.random.default_rng(seed), Counter(), Counter()
    versions = Versions.draw_sample(rng, segment_count, [0] * WEEK_COUNT)

    def record_week(kind, study, week):
        result, rating_count = run_week(store, server, study, versions, week, rng)
        ratings[kind] += rating_count
        passes[kind] += result.verdict == "pass"

    standing = create_standing_study(store, versions.build_inputs(0), MARGIN, name=f"standing {seed}")
    for week in range(1, WEEK_COUNT + 1):
        add_items(store, standing, versions.build_inputs(week))
        record_week("standing", standing, week)
        for index, (kind, size) in enumerate(UNCHANGED_SAMPLE_SIZES.items()):
            input_files, name = versions.build_inputs(week - 1, week), f"separate {seed} {week} {index}"
            with patch.object(gate, "UNCHANGED_SAMPLE_SIZE", size):
                record_week(kind, create_standing_study(store, input_files, MARGIN, name=name), week)
    scores = compute_report(store, standing).analysis.criteria["score"].systems.sort("system")["score"]
    return ratings, passes, np.diff(scores.to_numpy() - versions.quality.mean(axis=1))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--segments", type=int, default=500)
    args = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as directory,
        patch.object(maintenance, "refresh_due_studies", lambda store: None),
        Store(Path(directory)) as store,
        run_temporary_server(store) as server,
    ):
        for seed in range(args.runs):
            ratings, passes, errors = measure_run(store, server, seed, args.segments)
            print(f"ratings {dict(ratings)}; passes {dict(passes)}; errors {errors.round(2)}", flush=True)


if __name__ == "__main__":
    main()
