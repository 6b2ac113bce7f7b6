"""Benchmarks of page loads in Chromium with an empty cache.

Wall time is measured in the browser; CPU time and memory are those of the server.
"""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from benchmarks.speed import inputs, meter
from benchmarks.speed.bench import Bench, Rows, cache_per_run, register_case
from benchmarks.speed.cases.dashboards import KINDS, UPDATING
from benchmarks.speed.cases.requesters import ITEMS, LANGUAGES, build_plan_path, get_scratch_server
from benchmarks.speed.installation import Server
from benchmarks.speed.meter import CaseError, Usage, select_median_run
from benchmarks.speed.results import Feature
from benchmarks.speed.studies import ServedStudy, get_rating_study

if TYPE_CHECKING:
    from playwright.sync_api import Browser, Page

_OFFLINE_BROWSER_ARGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]
_WAIT_FOR_PAINT_SCRIPT = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"
_COUNT_BYTES_SCRIPT = "performance.getEntries().reduce((sum, entry) => sum + (entry.decodedBodySize ?? 0), 0)"
_SUBMIT_AND_WAIT_SCRIPT = """(button) => new Promise((done, fail) => {
  setTimeout(fail, 60000, "Timed out after 60 s waiting for the next task.");
  const hasNextTask = () => !button.isConnected && document.querySelector(".worksheet");
  const poll = () => (hasNextTask() ? done() : requestAnimationFrame(poll));
  button.click();
  poll();
})"""


@cache_per_run
def _launch_browser(bench: Bench) -> "Browser":
    from playwright.sync_api import sync_playwright

    browser = bench.enter_context(sync_playwright()).chromium.launch(
        executable_path=shutil.which("chromium"), args=_OFFLINE_BROWSER_ARGS
    )
    bench.stack.callback(browser.close)
    return browser


@contextmanager
def _open_tab(bench: Bench, server: Server) -> Iterator["Page"]:
    cookies = [
        {"name": cookie.name, "value": cookie.value, "url": server.url}
        for cookie in server.requester.cookies.jar
        if cookie.path == "/"
    ]
    with _launch_browser(bench).new_context(base_url=server.url) as context:
        context.set_default_timeout(120_000)
        context.add_cookies(cookies)
        yield context.new_page()


def _time_navigation(page: "Page", server: Server, path: str, ready_selector: str = "body") -> Usage:
    with meter.measure_processes(server.pid) as usage:
        if not (response := page.goto(path)).ok:
            raise CaseError(f"{path} answered {response.status}.")
        page.wait_for_selector(ready_selector)
        page.evaluate(_WAIT_FOR_PAINT_SCRIPT)
    usage.output_bytes = page.evaluate(_COUNT_BYTES_SCRIPT)
    return usage


def _register_dashboard_case(kind: str, get_study: Callable[[Bench, str], ServedStudy]) -> None:
    @register_case(f"page dashboard {kind}", small="small", large="large")
    def measure_dashboard(bench: Bench, size: str) -> Rows:
        served = get_study(bench, size)
        with _open_tab(bench, served.server) as page:
            usage = _time_navigation(
                page, served.server, served.study.dashboard, f"main:not(:has([{UPDATING}]))"
            )
        yield Feature(f"dashboard, {kind}", "page", served.description, usage)


for _kind, _get_study in KINDS.items():
    _register_dashboard_case(_kind, _get_study)


@register_case("page report", small="small", large="large")
def measure_report_page(bench: Bench, size: str) -> Rows:
    served = get_rating_study(bench, size)
    with _open_tab(bench, served.server) as page:
        usage = _time_navigation(page, served.server, f"{served.study.dashboard}/report")
    yield Feature("report, rating", "page", served.description, usage)


@register_case("page participant", small="small", large="large")
def measure_participant_page(bench: Bench, size: str) -> Rows:
    served, usages = get_rating_study(bench, size), []
    with _open_tab(bench, served.server) as page:
        yield Feature(
            "participant: open the link",
            "page",
            served.description,
            _time_navigation(page, served.server, served.study.path, "button.primary"),
        )
        for step in ("consent", "instructions"):
            with page.expect_response(f"**/{step}"):
                button = page.wait_for_selector("button.primary")
                button.click()
            button.wait_for_element_state("hidden")
        for _ in bench.get_repeats(5):
            slider = page.wait_for_selector("input[type=range]")
            slider.click()
            submit = page.wait_for_selector(".worksheet button.primary")
            with meter.measure_processes(served.server.pid) as usage:
                submit.evaluate(_SUBMIT_AND_WAIT_SCRIPT)
            usages.append(usage)
    yield Feature(
        "participant: submit and see the next task", "page", served.description, select_median_run(usages)
    )


@register_case("page new and forecast", **ITEMS)
def measure_creation_and_forecast_pages(bench: Bench, count: int) -> Rows:
    server, description = get_scratch_server(bench), f"{count:,} items"
    with _open_tab(bench, server) as page:
        yield Feature("forecast", "page", description, _time_navigation(page, server, build_plan_path(count)))
        page.goto("/new?ratings_per_item=3")
        for name, value in (LANGUAGES | {"name": f"chosen-{count}"}).items():
            page.fill(f"[name={name}]", value)
        page.check("[name=material][value=table]")
        with meter.measure_processes(server.pid) as usage:
            page.set_input_files("[name=items]", bench.get_input_file(inputs.generate_items, count))
            page.wait_for_selector("[data-reading] [role=status]")
        yield Feature("new: show how the table is read", "page", description, usage)
        with meter.measure_processes(server.pid) as usage:
            page.press("[name=name]", "Enter")
            page.wait_for_url(f"**/studies/chosen-{count}")
    yield Feature("new", "page", description, usage)
