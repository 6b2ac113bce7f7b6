"""Benchmarks of requester and operator commands: creation, simulation, forecasts, reports and backups."""

from collections.abc import Callable
from urllib.parse import urlencode

import polars as pl
from numpy.random import Generator

from benchmarks.speed import database, inputs
from benchmarks.speed.bench import Bench, Rows, cache_per_run, register_case
from benchmarks.speed.cases.dashboards import KINDS
from benchmarks.speed.installation import Server
from benchmarks.speed.meter import select_median_run
from benchmarks.speed.results import Bound, Feature, Target
from benchmarks.speed.studies import (
    PACED_RATERS,
    PAUSE_SECONDS,
    ServedStudy,
    build_post_edit_answer,
    build_score_answer,
    create_isolated_study,
    generate_sentences,
    get_rating_study,
    run_verified_load,
)

ITEMS = {"small": 600, "large": 50_000}
LANGUAGES = dict(zip(("source_language", "target_language"), inputs.PAIR.split("-"), strict=True))


def generate_more_items(rng: Generator, count: int) -> pl.DataFrame:
    return inputs.generate_items(rng, count).with_columns(pl.col("segment", "document").cast(pl.String) + "b")


@cache_per_run
def get_scratch_server(bench: Bench) -> Server:
    """Return the server for studies that are created and never rated."""
    return bench.enter_context(bench.add_installation().run_server())


@register_case("new and add", **ITEMS)
def measure_new_and_add(bench: Bench, count: int) -> Rows:
    server, initial_path, additional_path = (
        get_scratch_server(bench),
        bench.get_input_file(inputs.generate_items, count),
        bench.get_input_file(generate_more_items, count // 5),
    )
    installation, description, add_description = (
        server.installation,
        f"{count:,} items",
        f"{count // 5:,} items to {count:,}",
    )
    study = installation.create_study(f"typed-{count}", "--from", initial_path, "--ratings-per-item", 3)
    yield Feature("new", "command", description, study.creation_usage)
    yield Feature(
        "add",
        "command",
        add_description,
        installation.time_command("add", study.name, "--from", additional_path),
    )
    form = {"kind": "rating", "name": f"posted-{count}", "collection": "fixed", "ratings_per_item": "3"}
    yield Feature(
        "new",
        "HTTP",
        description,
        server.time_upload("/new", initial_path, **form, **LANGUAGES, screening="false"),
    )
    yield Feature(
        "add", "HTTP", add_description, server.time_upload(f"/studies/posted-{count}/add", additional_path)
    )


@register_case("simulate", small=100, large=1000)
def measure_simulate(bench: Bench, count: int) -> Rows:
    installation = bench.add_installation()
    installation.create_study(
        "rehearsed", "--from", bench.get_input_file(inputs.generate_items, count), "--max-total", 4 * count
    )
    usage = installation.time_command("simulate", "rehearsed", "--seed", bench.seed, "--json")
    yield Feature(
        "simulate, adaptive",
        "command",
        f"{count:,} items, {installation.read_json_output()['answers']:,} answers",
        usage,
    )


def _register_result_case(kind: str, get_study: Callable[[Bench, str], ServedStudy]) -> None:
    @register_case(f"report and export {kind}", small="small", large="large")
    def measure_results(bench: Bench, size: str) -> Rows:
        served = get_study(bench, size)
        study, server = served.study, served.server
        for command, extension in (("report", "html"), ("export", "csv")):
            name, output = f"{command}, {kind}", bench.directory / f"{command}.{extension}"
            usage = server.installation.time_command(command, study.name, "-o", output, output_path=output)
            yield Feature(name, "command", served.description, usage)
            yield Feature(
                name, "HTTP", served.description, server.time_get(f"{study.dashboard}/{output.name}")
            )


for _kind, _get_study in KINDS.items():
    _register_result_case(_kind, _get_study)


@register_case("target workbook export")
def measure_workbook_export(bench: Bench) -> Rows:
    served = get_rating_study(bench, "small" if bench.is_smoke else "large")
    csv, xlsx = (
        served.server.installation.time_command("export", served.study.name, "-o", bench.directory / name)
        for name in ("export.csv", "export.xlsx")
    )
    title = f"CPU time of an XLSX export of {served.description}"
    yield Target(title, "seconds", xlsx.cpu_seconds, Bound(5, 3, on_ratio=True), "CSV", csv.cpu_seconds)


@register_case("target new and add")
def measure_large_creation(bench: Bench) -> Rows:
    count, installation = bench.scale_count(1_000_000), bench.add_installation()
    study = installation.create_study("large", "--from", bench.get_input_file(inputs.generate_items, count))
    yield Target(f"`new` with {count:,} items", "seconds", study.creation_usage.seconds, Bound(20, 10))
    usage = installation.time_command(
        "add", study.name, "--from", bench.get_input_file(generate_more_items, count // 10)
    )
    yield Target(f"`add` of {count // 10:,} items to that study", "seconds", usage.seconds, Bound(2, 1))


@register_case("target raters during changes")
def measure_latency_during_changes(bench: Bench) -> Rows:
    """Measure the slowest request of a small study's raters while large studies in its database change."""
    count = bench.scale_count(50_000)
    installation, study = create_isolated_study(bench, 5000, "--ratings-per-item", 5)
    items_path = bench.get_input_file(inputs.generate_items, count)
    installation.create_study("rating", "--from", items_path, "--protocol", "da", "--ratings-per-item", 3)
    installation.create_study("workloads", "--from", items_path, "--protocol", "da", "--ratings-per-item", 2)
    installation.time_command("invite", "workloads", "--count", 30, "--quota", count // 12)
    sentences_path = bench.get_input_file(generate_sentences, bench.scale_count(2000))
    installation.create_study("translation", "--kind", "translation", "--from", sentences_path)
    for name, build_answer, rater_count in (
        ("rating", build_score_answer, 400),
        ("translation", build_post_edit_answer, 10),
    ):
        database.insert_answers(
            installation,
            name,
            bench.create_rng(name),
            build_answer,
            answers_per_unit=3,
            rater_count=rater_count,
        )
    with installation.run_server() as server:
        for command in (
            ("extend", "rating", "--ratings-per-item", 4),
            ("exclude", "translation", "p1"),
            ("extend", "workloads", "--ratings-per-item", 3),
        ):
            with run_verified_load(bench, study, [server], PACED_RATERS, PAUSE_SECONDS) as load:
                installation.time_command(*command)
            title = f"Raters' slowest request during `{' '.join(map(str, command))}`"
            yield Target(title, "seconds", load.get_latency(100), Bound(0.3))


def build_plan_path(items: int) -> str:
    return "/plan?" + urlencode(LANGUAGES | {"items": items, "budget": items})


@register_case("history and forecast", small=(300, 2000, 300), large=(100_000, 200_000, 1_000_000))
def measure_forecast(bench: Bench, counts: tuple[int, int, int]) -> Rows:
    (tasks, ratings, items), server = counts, get_scratch_server(bench)
    installation, pair = server.installation, ("--pair", inputs.PAIR)
    for table, count, unit_name in (
        (inputs.generate_task_times, tasks, "task times"),
        (inputs.generate_ratings, ratings, "ratings"),
    ):
        usage = installation.time_command("history", "import", bench.get_input_file(table, count), *pair)
        yield Feature("history import", "command", f"{count:,} {unit_name}", usage)
    description = f"{items:,} items"
    usage = installation.time_command("forecast", *pair, "--items", items, "--budget", items, "--json")
    yield Feature("forecast", "command", description, usage)
    yield Feature(
        "forecast",
        "library",
        description,
        installation.time_library_call("forecast", inputs.PAIR, items, budget=items),
    )
    yield Feature(
        "forecast",
        "HTTP",
        description,
        select_median_run([server.time_get(build_plan_path(items)) for _ in bench.get_repeats(3)]),
    )


@register_case("backup, restore and steer", small="small", large="large")
def measure_backup_and_updates(bench: Bench, size: str) -> Rows:
    """Time backup, restore and updates on a running server's database, with the studies of earlier cases."""
    installation, backup_path = (
        get_rating_study(bench, size).server.installation,
        bench.create_directory() / "studies.backup",
    )
    description = f"the {size} studies"
    yield Feature(
        "backup",
        "command",
        description,
        installation.time_command("backup", backup_path, output_path=backup_path),
    )
    restored, served = bench.add_installation(), get_rating_study(bench, size)
    yield Feature("restore", "command", description, restored.time_command("restore", backup_path))
    for command, *options in (
        ("exclude", "p1"),
        ("extend", "--ratings-per-item", 6),
        ("erase", "p1", "--yes"),
        ("delete", "--yes"),
    ):
        yield Feature(
            command,
            "command",
            served.description,
            restored.time_command(command, served.study.name, *options),
        )


@register_case("demo")
def measure_demo(bench: Bench) -> Rows:
    yield Feature(
        "demo --no-serve", "command", "", bench.add_installation().time_command("demo", "--no-serve")
    )
