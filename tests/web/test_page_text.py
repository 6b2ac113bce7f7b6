"""The requester's pages name no command-line flags, give currencies, and show only what applies."""

import re
from html import unescape
from urllib.parse import urldefrag, urljoin

import pytest
from helpers.requester_client import extract_text
from helpers.server_processes import wait_until
from helpers.studies import Rater, build_sample_inputs, make_study

from adequa.application import systems
from adequa.demo import create_demos
from adequa.reports.charts import MAX_SYSTEMS

FLAG_PATTERN = re.compile(r"(?<![\w-])(?:--[a-z][\w-]+|-o(?= ))")
DOWNLOAD_PATTERN = re.compile(r"\.\w+(\?|$)")


def find_flags(page):
    """Return the flags in the visible text, placeholders and confirmation prompts of the HTML `page`."""
    body = re.sub(r"(?s)<(style|script)\b.*?</\1>", "", page)
    attribute_values = re.findall(r'(?:placeholder|title|aria-label|data-confirm)="([^"]*)"', body)
    return FLAG_PATTERN.findall(" ".join([extract_text(body), *attribute_values]))


def fetch_current_page(requester, url):
    """Return the HTML at `url` once its results are no longer being computed."""

    def fetch_if_current():
        page = requester.get(url).raise_for_status().text
        return "data-updating" not in page and page

    return wait_until(fetch_if_current, f"the results at {url}", poll_interval=0.2)


def crawl_pages(requester):
    """Return the HTML of every page that links lead to, by URL. URLs that differ in a number count once."""
    pages, pending_urls, seen_keys = {}, ["/"], {"/"}
    while pending_urls:
        url = pending_urls.pop()
        pages[url] = fetch_current_page(requester, url)
        for reference in re.findall(r'<a [^>]*href="([/?][^"]*)"', pages[url]):
            target = urldefrag(urljoin(url, unescape(reference))).url
            key = re.sub(r"\d+", "", target)
            if key not in seen_keys and not DOWNLOAD_PATTERN.search(target):
                seen_keys.add(key)
                pending_urls.append(target)
    return pages


def test_flag_search_reads_text_and_prompts_but_not_styles():
    page = '<style>a { color: var(--ink) }</style><p data-confirm="Use --yes?">Add --table x -o x.csv</p>'
    assert find_flags(page) == ["--table", "-o", "--yes"]


@pytest.mark.slow
def test_pages_and_reports_of_the_demo_name_no_flag(owner, store):
    study_names = [line.partition(":")[0] for line in create_demos(store)]
    pages = crawl_pages(owner)
    assert {"/account", "/new?kind=chat", "/studies/demo-rating/systems"} <= pages.keys()
    assert {f"/studies/{name}/report" for name in study_names} <= pages.keys()
    assert {url: flags for url, page in pages.items() if (flags := find_flags(page))} == {}


def test_truncated_table_in_a_served_report_names_no_flag(owner, server, store):
    input_files = build_sample_inputs(1, [f"system {number}" for number in range(MAX_SYSTEMS + 1)])
    study = make_study(store, input_files, ratings_per_item=1, task_size=MAX_SYSTEMS + 1)
    Rater(server, study.link).join().rate_all_tasks(lambda item: len(item["translation"]) % 5 + 1)
    page = owner.get("/studies/study/report").text
    assert f"of {MAX_SYSTEMS + 1} are shown." in page
    assert find_flags(page) == []


def test_budget_field_and_hourly_pay_name_the_currency(owner, server, store):
    study = make_study(store, reward=0.5, budget=40, currency="GBP")
    Rater(server, study.link).join().rate_task()
    assert "Budget (GBP)" in owner.get_text("/studies/study")
    # A task of 10 ratings takes 50 seconds.
    assert "The median rater: 36.00 GBP." in owner.get_text("/studies/study/report")


def test_withdrawn_system_moves_from_the_item_list_to_a_panel(owner, store):
    study = make_study(store, build_sample_inputs(2, "ABC"))
    assert "Systems and versions" not in owner.get_text("/studies/study")
    systems.withdraw_system(store, study, "A", withdrawn=True)
    text = extract_text(fetch_current_page(owner, "/studies/study"))
    assert "left out of the results: A." in text
    assert re.findall(r"\b([ABC]):\d", text) == ["B", "B", "C", "C"]


def test_gate_of_a_study_without_a_margin_runs_only_on_request(owner, store):
    make_study(store)
    assert "Undecided so far" not in owner.get_text("/studies/study/systems")
    assert "Undecided so far" in owner.get_text("/studies/study/systems", baseline="A", candidate="B")
