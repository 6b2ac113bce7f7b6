"""Benchmarks of `adequa score`: the metrics' scaling, and the concurrency of a judge's calls."""

import sys
import time
from pathlib import Path

import polars as pl
from numpy.random import Generator

from benchmarks.speed import inputs
from benchmarks.speed.bench import Bench, Rows, get_empty_installation, register_case
from benchmarks.speed.meter import CaseError
from benchmarks.speed.results import Bound, Feature, Target

sys.path.insert(0, str(Path(__file__).parents[3] / "tests"))
from helpers.fake_judge import run_fake_judge

_CONCURRENCY = 16
_MEAN_LATENCY_SECONDS = 0.4


def generate_items_with_references(rng: Generator, count: int) -> pl.DataFrame:
    return inputs.generate_items(rng, count).with_columns(
        reference=pl.col("translation").last().over("segment")
    )


@register_case("target score scaling")
def measure_metric_scaling(bench: Bench) -> Rows:
    installation, count, usages = get_empty_installation(bench), bench.scale_count(100_000), []
    for item_count in (count // 4, count):
        path, output_path = (
            bench.get_input_file(generate_items_with_references, item_count),
            bench.directory / "scores.csv",
        )
        options = ("--scorer", "chrf", "--scorer", "agreement", "-o", output_path)
        usages.append(installation.time_command("score", "--from", path, *options, output_path=output_path))
        yield Feature("score", "command", f"{item_count:,} items, chrF and agreement", usages[-1])
    base, usage = usages
    title = f"`adequa score`, {count:,} items"
    bound = Bound(4.8, on_ratio=True)
    yield Target(
        f"{title}: CPU time", "seconds", usage.cpu_seconds, bound, f"At {count // 4:,}", base.cpu_seconds
    )
    yield Target(f"{title}: cores used", "cores", usage.cores, Bound(1.5, at_least=True))


@register_case("target score judge concurrency")
def measure_judge_concurrency(bench: Bench) -> Rows:
    installation, count = bench.add_installation(), bench.scale_count(1000)
    latencies = list(bench.create_rng("latency").uniform(0.25, 1.75, count) * _MEAN_LATENCY_SECONDS)
    intervals = []

    def rate_slowly(item: object) -> int:
        start_time = time.monotonic()
        time.sleep(latencies.pop())
        intervals.append((start_time, time.monotonic()))
        return 3

    with run_fake_judge(installation.home, concurrency=_CONCURRENCY) as judge:
        judge.rate = rate_slowly
        path = bench.get_input_file(inputs.generate_items, count)
        usage = installation.time_command("score", "--from", path, "--scorer", "judge", "--json")
    if len(intervals) != count:
        raise CaseError(f"{count} items caused {len(intervals)} calls")
    # From the first call's start to the last call's start, after which no work is left to fill the slots.
    first_start, last_start = min(intervals)[0], max(intervals)[0]
    busy_seconds = sum(min(end, last_start) - start for start, end in intervals)
    yield Feature(
        "score", "command", f"{count:,} judge calls", usage, f"at most {judge.max_active_count} in flight"
    )
    title = f"`adequa score`, {count:,} judge calls: mean calls in flight, of {_CONCURRENCY}"
    yield Target(
        title, "count", busy_seconds / (last_start - first_start), Bound(0.9 * _CONCURRENCY, at_least=True)
    )
