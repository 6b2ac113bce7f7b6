"""Benchmarks of the file analyses, run as commands and as library calls."""

import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from numpy.random import Generator

from benchmarks.speed import inputs, meter
from benchmarks.speed.bench import Bench, Rows, cache_per_run, get_empty_installation, register_case
from benchmarks.speed.meter import Usage, select_median_run
from benchmarks.speed.peers.environments import CROWD_KIT
from benchmarks.speed.results import GIB, Bound, Feature, Target, format_duration

_PEER_SCRIPT = Path(__file__).parents[1] / "peers" / "crowd_kit.py"
_RATINGS = {"small": 2000, "large": 1_000_000}
_SENTENCES = {"small": 200, "large": 10_000}
# On two cores, this ratio of CPU time to wall time shows that most of the work runs in parallel.
_MIN_CPU_TO_WALL_RATIO = 1.5


def _time_command_and_library(
    bench: Bench, name: str, path: Path, description: str, **options: object
) -> Rows:
    installation = get_empty_installation(bench)
    arguments = [argument for option, value in options.items() for argument in (f"--{option}", value)]
    yield Feature(name, "command", description, installation.time_command(name, path, *arguments, "--json"))
    yield Feature(name, "library", description, installation.time_library_call(name, path, **options))


def _time_crowd_kit(bench: Bench, method: str, name: str, path: Path, description: str) -> Feature:
    stdout_path = bench.create_directory() / "printed"
    total = meter.measure_command([bench.peers[CROWD_KIT], _PEER_SCRIPT, method, path], stdout_path)
    fit = json.loads(stdout_path.read_text())
    note = f"{fit['iterations']} iterations; " * bool(fit["iterations"])
    note += f"wall of the fit alone, of {format_duration(total.seconds)} in all"
    return Feature(name, "library", description, replace(total, seconds=fit["seconds"], output_bytes=0), note)


@register_case("target help")
def measure_help(bench: Bench) -> Rows:
    usage = select_median_run(
        [get_empty_installation(bench).time_command("--help") for _ in bench.get_repeats(7)]
    )
    yield Feature("--help", "command", "", usage)
    yield Target("`adequa --help`", "seconds", usage.seconds, Bound(0.3))


@cache_per_run
def _time_analysis(bench: Bench, count: int) -> Usage:
    path, repeats = (
        bench.get_input_file(inputs.generate_ratings, count),
        3 if count == _RATINGS["large"] else 1,
    )
    return select_median_run(
        [
            get_empty_installation(bench).time_command("analyze", path, "--json")
            for _ in bench.get_repeats(repeats)
        ]
    )


@register_case("target analyze beside crowd-kit")
def compare_analysis_with_peer(bench: Bench) -> Rows:
    count, peer_seconds = bench.scale_count(1_000_000), None
    usage, description = _time_analysis(bench, count), f"{count:,} ratings"
    if CROWD_KIT in bench.peers:
        path = bench.get_input_file(inputs.generate_ratings, count)
        yield (fit := _time_crowd_kit(bench, "time-dawid-skene", "crowd-kit's DawidSkene", path, description))
        peer_seconds = fit.usage.seconds
    title, bound = (
        f"`adequa analyze`, {description}, file to JSON",
        Bound(5, 10, at_least=True, on_ratio=True),
    )
    yield Target(
        title, "seconds", usage.seconds, bound, "crowd-kit's DawidSkene fit", peer_seconds, inverse=True
    )


@register_case("target analyze tenfold")
def measure_analysis_scaling(bench: Bench) -> Rows:
    count = bench.scale_count(1_000_000)
    base, usage = _time_analysis(bench, count), _time_analysis(bench, 10 * count)
    yield Feature("analyze", "command", f"{10 * count:,} ratings", usage)
    title, baseline = f"`adequa analyze`, {10 * count:,} ratings", f"At {count:,}"
    yield Target(title, "seconds", usage.seconds, Bound(12, on_ratio=True), baseline, base.seconds)
    yield Target(f"{title}: peak memory", "memory", usage.peak_bytes, Bound(4 * GIB, 2 * GIB))


def generate_document_ratings(rng: Generator, count: int) -> pl.DataFrame:
    """Return ratings in up to 1,000 documents, whose lengths are uneven."""
    ratings = inputs.generate_ratings(rng, count)
    segment = ratings["segment"].rank("dense").to_numpy() - 1
    is_start = np.zeros(segment.max() + 1, bool)
    is_start[1 + rng.permutation(segment.max())[:999]] = True
    return ratings.with_columns(document=pl.format("doc{}", pl.Series(np.cumsum(is_start)[segment])))


@register_case("target analyze by document")
def measure_grouped_analysis(bench: Bench) -> Rows:
    installation = get_empty_installation(bench)
    # The mean document has under two segments at the first size, and 17 at the second.
    for count in map(bench.scale_count, (100_000, 1_000_000)):
        path = bench.get_input_file(generate_document_ratings, count)
        plain = installation.time_command("analyze", path)
        grouped = installation.time_command("analyze", path, "--by", "document")
        title = f"CPU time of `analyze --by document`, {count:,} ratings in 1,000 documents"
        yield Target(
            title,
            "seconds",
            grouped.cpu_seconds,
            Bound(3, 2, on_ratio=True),
            "Without --by",
            plain.cpu_seconds,
        )


@register_case("analyze", **_RATINGS)
def measure_analyze(bench: Bench, count: int) -> Rows:
    installation, path, description = (
        get_empty_installation(bench),
        bench.get_input_file(inputs.generate_ratings, count),
        f"{count:,} ratings",
    )
    yield Feature("analyze", "command", description, _time_analysis(bench, count))
    yield Feature("analyze", "library", description, installation.time_library_call("analyze", path))
    report = bench.directory / "analysis.html"
    usage = installation.time_command("analyze", path, "--by", "domain", "-o", report, output_path=report)
    yield Feature("analyze --by domain -o report.html", "command", description, usage)


def _register_method_case(method: str, table: Callable[..., object]) -> None:
    @register_case(f"analyze method {method}", small=2000, large=200_000)
    def measure_method(bench: Bench, count: int) -> Rows:
        usage = get_empty_installation(bench).time_command(
            "analyze", bench.get_input_file(table, count), "--method", method, "--json"
        )
        yield Feature(f"analyze --method {method}", "command", f"{count:,} ratings", usage)


for _name in ("mean", "median", "mode", "hybrid", "wmt"):
    _register_method_case(_name, inputs.generate_ratings)
_register_method_case("mqm", inputs.generate_marked_errors)
_register_method_case("pairwise", inputs.generate_rankings)


@register_case("curve", **_RATINGS)
def measure_curve(bench: Bench, count: int) -> Rows:
    yield from _time_command_and_library(
        bench, "curve", bench.get_input_file(inputs.generate_ratings, count), f"{count:,} ratings"
    )


@register_case("replay", small=2000, large=50_000)
def measure_replay(bench: Bench, count: int) -> Rows:
    path = bench.get_input_file(inputs.generate_ratings, count)
    yield from _time_command_and_library(
        bench, "replay", path, f"half of {count:,} ratings", budget=count // 2
    )


@register_case("convert", **_RATINGS)
def measure_convert(bench: Bench, count: int) -> Rows:
    output = bench.directory / "converted.jsonl"
    usage = get_empty_installation(bench).time_command(
        "convert", bench.get_input_file(inputs.generate_ratings, count), "-o", output, output_path=output
    )
    yield Feature("convert to JSON Lines", "command", f"{count:,} ratings", usage)


@register_case("questionnaire", small=1800, large=300_000)
def measure_questionnaire(bench: Bench, count: int) -> Rows:
    yield from _time_command_and_library(
        bench, "questionnaire", bench.get_input_file(inputs.generate_grades, count), f"{count:,} answers"
    )


@cache_per_run
def _time_corpus_command(bench: Bench, name: str, count: int) -> Usage:
    path = bench.get_input_file(inputs.generate_translations, count)
    return get_empty_installation(bench).time_command(name, path, "--pair", inputs.PAIR, "--json")


def _describe_corpus(count: int) -> str:
    return f"{count:,} sentences of five translations"


def _register_corpus_cases(name: str) -> None:
    @register_case(f"target {name} tenfold")
    def measure_scaling(bench: Bench) -> Rows:
        count = bench.scale_count(10_000)
        base, scaled_usage = (
            _time_corpus_command(bench, name, count),
            _time_corpus_command(bench, name, 10 * count),
        )
        yield Feature(name, "command", _describe_corpus(10 * count), scaled_usage)
        title = f"`{name}`, {_describe_corpus(10 * count)}"
        yield Target(
            title, "seconds", scaled_usage.seconds, Bound(12, on_ratio=True), f"At {count:,}", base.seconds
        )
        yield Target(
            f"{title}: CPU over wall time",
            "cores",
            scaled_usage.cores,
            Bound(_MIN_CPU_TO_WALL_RATIO, at_least=True),
        )

    @register_case(name, **_SENTENCES)
    def measure_interfaces(bench: Bench, count: int) -> Rows:
        yield Feature(name, "command", _describe_corpus(count), _time_corpus_command(bench, name, count))
        usage = get_empty_installation(bench).time_library_call(
            name, bench.get_input_file(inputs.generate_translations, count), pair=inputs.PAIR
        )
        yield Feature(name, "library", _describe_corpus(count), usage)


_register_corpus_cases("audit")
_register_corpus_cases("consensus")


@register_case("target consensus beside crowd-kit")
def compare_consensus_with_peer(bench: Bench) -> Rows:
    count, peer_seconds = bench.scale_count(2000), None
    usage, path = (
        _time_corpus_command(bench, "consensus", count),
        bench.get_input_file(inputs.generate_translations, count),
    )
    if CROWD_KIT in bench.peers:
        yield (
            fit := _time_crowd_kit(bench, "time-rover", "crowd-kit's ROVER", path, _describe_corpus(count))
        )
        peer_seconds = fit.usage.seconds
    title = f"`consensus`, {_describe_corpus(count)}, file to JSON"
    yield Target(title, "seconds", usage.seconds, None, "crowd-kit's ROVER fit", peer_seconds, inverse=True)
