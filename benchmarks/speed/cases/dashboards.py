"""Benchmarks of each study kind's dashboard over HTTP, and of a large rating dashboard against Pearmut's."""

import re
import time
from collections.abc import Callable

import httpx

from benchmarks.speed import database, meter
from benchmarks.speed.bench import Bench, Rows, register_case
from benchmarks.speed.cases.chat import get_chat_study
from benchmarks.speed.cases.raters import RATERS
from benchmarks.speed.installation import Server, Study
from benchmarks.speed.meter import CaseError, Usage, select_median_run
from benchmarks.speed.peers import pearmut
from benchmarks.speed.peers.environments import PEARMUT
from benchmarks.speed.results import Bound, Feature, Target, format_duration
from benchmarks.speed.studies import (
    ServedStudy,
    build_score_answer,
    create_isolated_study,
    generate_lone_items,
    get_questionnaire_study,
    get_rating_study,
    get_translation_study,
    run_verified_load,
)

KINDS = {
    "rating": get_rating_study,
    "questionnaire": get_questionnaire_study,
    "translation": get_translation_study,
    "chat": get_chat_study,
}
# A page with this attribute shows stale results or none, and polls for new ones.
UPDATING = "data-updating"

_ASSET = re.compile(r'(?:href|src)="(/static/[^"]+)"')
_PHASES = {
    "start": "first load after a start, until the results show",
    "warm": "warm",
    "new": "first load after new answers",
    "current": "after new answers, until the results hold them",
}


def _fetch_page(client: httpx.Client, path: str) -> tuple[str, int]:
    """Return the page's text and its size in bytes, including its styles and scripts."""
    page = client.get(path).raise_for_status()
    assets = [client.get(asset).raise_for_status() for asset in set(_ASSET.findall(page.text))]
    return page.text, sum(len(response.content) for response in (page, *assets))


def _time_load(server: Server, study: Study) -> tuple[Usage, Usage]:
    """Return the usage of one page load, and the usage until its results are current."""
    client, deadline = server.requester, time.monotonic() + meter.TIMEOUT_SECONDS
    with meter.measure_processes(server.pid) as usage_until_current:
        with meter.measure_processes(server.pid) as first_load_usage:
            text, first_load_usage.output_bytes = _fetch_page(client, study.dashboard)
        while UPDATING in text:
            if time.monotonic() > deadline:
                raise CaseError("The dashboard's results never became current.")
            time.sleep(0.1)
            text = client.get(study.dashboard).raise_for_status().text
    if "could not be worked out" in text:
        raise CaseError("The dashboard shows no results.")
    return first_load_usage, usage_until_current


def _time_warm_load(bench: Bench, server: Server, study: Study) -> Usage:
    return select_median_run([_time_load(server, study)[0] for _ in bench.get_repeats(5)])


def _measure_adequa(bench: Bench, count: int) -> dict[str, Usage]:
    installation, study = create_isolated_study(bench, count, "--ratings-per-item", 3)
    database.insert_answers(
        installation,
        study.name,
        bench.create_rng("dashboard"),
        build_score_answer,
        answers_per_unit=1,
        rater_count=RATERS,
    )
    with installation.run_server() as server:
        usages = {"start": _time_load(server, study)[1], "warm": _time_warm_load(bench, server, study)}
        with run_verified_load(bench, study, [server], 5, 0.05) as load:
            load.finished.wait(0.5)
        usages["new"], usages["current"] = _time_load(server, study)
    return usages


def _measure_pearmut(bench: Bench, count: int, mode: str) -> dict[str, Usage]:
    items = bench.get_input_file(generate_lone_items, count)
    campaign = pearmut.Campaign(bench.peers[PEARMUT], bench.create_directory(), items, mode, RATERS)
    campaign.write_annotations()
    with campaign.run_server() as (pid, client):

        def time_load() -> Usage:
            with meter.measure_processes(pid) as usage:
                usage.output_bytes = pearmut.load_dashboard(client)
            return usage

        usages = {
            "start": time_load(),
            "warm": select_median_run([time_load() for _ in bench.get_repeats(3)]),
        }
        campaign.resubmit_answer(client)
        usages["new"] = usages["current"] = time_load()
    return usages


@register_case("target dashboard beside pearmut")
def compare_with_pearmut(bench: Bench) -> Rows:
    count = bench.scale_count(50_000)
    description, adequa_usage, peer_usage = f"{count:,} rated items", _measure_adequa(bench, count), {}
    if PEARMUT in bench.peers:
        for label, mode in (("shared pool", pearmut.SHARED_POOL), ("fixed tasks", pearmut.FIXED_TASKS)):
            peer_usage = _measure_pearmut(bench, count, mode)
            note = f"first results after {format_duration(peer_usage['start'].seconds)}"
            yield Feature(f"Pearmut, {label}: dashboard", "HTTP", description, peer_usage["warm"], note)
    title, baseline = f"Dashboard with {description}", "Pearmut, fixed tasks"
    for phase, phase_label in _PHASES.items():
        bound, peer = Bound(0.3) if phase in ("warm", "new") else None, peer_usage.get(phase, Usage())
        yield Target(
            f"{title}: {phase_label}",
            "seconds",
            adequa_usage[phase].seconds,
            bound,
            baseline,
            peer.seconds,
            True,
        )
    adequa_bytes, peer_bytes = (side.get("warm", Usage()).output_bytes for side in (adequa_usage, peer_usage))
    yield Target(f"{title}: size", "bytes", adequa_bytes, Bound(300_000), baseline, peer_bytes, True)


def _register_dashboard_case(kind: str, get_study: Callable[[Bench, str], ServedStudy]) -> None:
    @register_case(f"dashboard {kind}", small="small", large="large")
    def measure_dashboard(bench: Bench, size: str) -> Rows:
        served = get_study(bench, size)
        first, current = _time_load(served.server, served.study)
        note = (
            f"first load {format_duration(first.seconds)}, with results after "
            f"{format_duration(current.seconds)}"
        )
        yield Feature(
            f"dashboard, {kind}",
            "HTTP",
            served.description,
            _time_warm_load(bench, served.server, served.study),
            note,
        )


for _kind, _get_study in KINDS.items():
    _register_dashboard_case(_kind, _get_study)
