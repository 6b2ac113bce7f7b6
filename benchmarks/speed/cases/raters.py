"""Benchmarks of throughput under rating load, and of the latency of the next task."""

import time
from contextlib import ExitStack, suppress

import httpx

from benchmarks.speed import database
from benchmarks.speed.bench import Bench, Rows, cache_per_run, register_case
from benchmarks.speed.installation import is_postgresql
from benchmarks.speed.load import Load, check_answers_stored, run_raters
from benchmarks.speed.peers import pearmut
from benchmarks.speed.peers.environments import PEARMUT
from benchmarks.speed.results import Bound, Feature, Target
from benchmarks.speed.studies import (
    PACED_RATERS,
    PAUSE_SECONDS,
    build_score_answer,
    create_isolated_study,
    generate_lone_items,
    get_rating_study,
    run_verified_load,
)

RATERS = 50
_LOAD_SECONDS = 6
_PACED_SECONDS = 8
# Timeout for the first refit to finish.
_REFIT_TIMEOUT_SECONDS = 30
_WORKBOOK_TIMEOUT_SECONDS = 6


def _build_row(name: str, count: int, load: Load) -> Feature:
    return Feature(name, "HTTP", f"{count:,} items, {RATERS} raters", load.usage, load.summary)


@cache_per_run
def _run_adequa_load(bench: Bench, count: int, is_adaptive: bool, server_count: int) -> Load:
    installation, study = create_isolated_study(
        bench, count, *([] if is_adaptive else ["--ratings-per-item", 1])
    )
    with ExitStack() as stack:
        servers = [stack.enter_context(installation.run_server()) for _ in range(server_count)]
        with run_verified_load(bench, study, servers, RATERS) as load:
            load.finished.wait(bench.scale_seconds(_LOAD_SECONDS))
    return load


def _run_pearmut_load(bench: Bench, count: int, mode: str) -> Load:
    items = bench.get_input_file(generate_lone_items, count)
    campaign = pearmut.Campaign(bench.peers[PEARMUT], bench.create_directory(), items, mode, RATERS)
    with campaign.run_server() as (pid, client):
        raters = [pearmut.PearmutRater(client.base_url.port, user) for user in campaign.users]
        with run_raters(raters, [pid], bench.seed) as load:
            load.finished.wait(bench.scale_seconds(_LOAD_SECONDS))
    check_answers_stored(load.numbers, campaign.load_answer_numbers())
    return load


def _compare_with_pearmut(bench: Bench, count: int, title: str, mode: str, label: str, bound: Bound) -> Rows:
    adequa_load, peer_rate = _run_adequa_load(bench, count, False, 1), None
    yield _build_row("rate, fixed, in a shared pool", count, adequa_load)
    if PEARMUT in bench.peers:
        load = _run_pearmut_load(bench, count, mode)
        yield _build_row(f"{label}: rate", count, load)
        peer_rate = load.rate
    yield Target(title, "rate", adequa_load.rate, bound, label, peer_rate)


@register_case("target load beside pearmut's best")
def compare_large_load(bench: Bench) -> Rows:
    required, goal = (6, 10) if is_postgresql() else (10, 15)
    count, bound = bench.scale_count(50_000), Bound(required, goal, at_least=True, on_ratio=True)
    title = f"{RATERS} raters, {count:,} items, one item a task, each answer on disk"
    yield from _compare_with_pearmut(bench, count, title, pearmut.FIXED_TASKS, "Pearmut, fixed tasks", bound)


@register_case("target load beside pearmut's pool")
def compare_pool_load(bench: Bench) -> Rows:
    count, bound = bench.scale_count(1000), Bound(3, 6, at_least=True, on_ratio=True)
    title = f"The same in a shared pool of {count:,} items"
    yield from _compare_with_pearmut(bench, count, title, pearmut.SHARED_POOL, "Pearmut, shared pool", bound)


@register_case("load adaptive", small=1000, large=50_000)
def measure_adaptive_load(bench: Bench, count: int) -> Rows:
    yield _build_row("rate, adaptive", count, _run_adequa_load(bench, count, True, 1))


@register_case("load two servers", small=1000, large=50_000)
def measure_two_server_load(bench: Bench, count: int) -> Rows:
    if is_postgresql():
        yield _build_row("rate, fixed, on two servers", count, _run_adequa_load(bench, count, False, 2))


def _measure_next_task(bench: Bench, count: int) -> Rows:
    """Yield the next-task latency during continuous refits. A tenth of the items start with three ratings."""
    imported = min(count, bench.scale_count(50_000))
    installation, study = create_isolated_study(bench, imported)
    database.replicate_items(installation, count // imported)
    rater_count = max(count // 1000, 20)
    database.insert_answers(
        installation,
        study.name,
        bench.create_rng("next"),
        build_score_answer,
        answers_per_unit=3,
        rater_count=rater_count,
        unit_stride=10,
    )
    with (
        database.open_store(installation) as store,
        installation.run_server() as server,
        run_verified_load(bench, study, [server], PACED_RATERS, PAUSE_SECONDS) as load,
    ):
        start_time, versions = time.monotonic(), {database.load_refit_version(store, study.name)}
        while not load.finished.wait(0.2):
            versions.add(database.load_refit_version(store, study.name))
            time_limit = bench.scale_seconds(_PACED_SECONDS) if len(versions) > 1 else _REFIT_TIMEOUT_SECONDS
            if time.monotonic() - start_time > time_limit:
                break
    note = f"{load.summary}; refits that ended: {len(versions) - 1}"
    yield Feature("next task, adaptive", "HTTP", f"{count:,} items, {PACED_RATERS} raters", load.usage, note)
    return load


@register_case("target next task")
def measure_next_task_scaling(bench: Bench) -> Rows:
    small_count, large_count = 1000, bench.scale_count(1_000_000)
    base = yield from _measure_next_task(bench, small_count)
    scaled = yield from _measure_next_task(bench, large_count)
    for name, percentile in (("median", 50), ("p99", 99)):
        title, bound = (
            f"Next task at {large_count:,} items, adaptive, during refits: {name}",
            Bound(1.5, on_ratio=True),
        )
        yield Target(
            title,
            "seconds",
            scaled.get_latency(percentile),
            bound,
            f"At {small_count:,}",
            base.get_latency(percentile),
        )


@register_case("target raters during reports")
def measure_latency_during_reports(bench: Bench) -> Rows:
    served = get_rating_study(bench, "small" if bench.is_smoke else "large")
    study = served.study
    # Use a separate server: its report cache is cold, and it can be stopped during the workbook export.
    with served.server.installation.run_server() as server:
        requester = server.requester
        with run_verified_load(bench, study, [server], PACED_RATERS, PAUSE_SECONDS) as idle:
            idle.finished.wait(bench.scale_seconds(3))
        with run_verified_load(bench, study, [server], PACED_RATERS, PAUSE_SECONDS) as busy:
            for name in ("report.html", "export.csv"):
                requester.get(f"{study.dashboard}/{name}").raise_for_status()
            with suppress(httpx.ReadTimeout):
                requester.get(
                    f"{study.dashboard}/export.xlsx", timeout=_WORKBOOK_TIMEOUT_SECONDS
                ).raise_for_status()
    yield Feature(
        "next task, during a report and two exports", "HTTP", served.description, busy.usage, busy.summary
    )
    title = f"Raters' p99 while a report and exports are made of {served.description}"
    yield Target(
        title, "seconds", busy.get_latency(99), Bound(0.3), "With nothing else to do", idle.get_latency(99)
    )
