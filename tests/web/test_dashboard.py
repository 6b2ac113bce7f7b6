import asyncio
import csv
import html
import io
import random
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from helpers.studies import Rater, build_sample_inputs, make_study

from adequa import simulation
from adequa.reports.rating.summary import summarize_criterion
from adequa.reports.reporter import get_reporter
from adequa.studies import management
from adequa.studies.study import find_study, list_studies_by_owner
from adequa.web import result_cache
from adequa.web.requester import dashboard
from adequa.web.requester.kinds import rating

DASHBOARD_PATH = "/studies/study"


def score_by_version(item):
    return 5 if "version 0" in str(item) else 2


@pytest.fixture
def study(server, store):
    """Return a study of twelve items with three raters, in which system A scores higher."""
    created = make_study(store, build_sample_inputs(6), protocol="adequacy", ratings_per_item=4, aim="items")
    for _ in range(3):
        Rater(server, created.link).join().rate_all_tasks(
            score_by_version, survey={"comments": "my own words"}
        )
    return created


def get_row_headers(owner, **query):
    return re.findall(r'<th scope="row" class="text">([^<]+)', owner.get(DASHBOARD_PATH, **query).text)


def test_dashboard_figures_match_report(store, study, owner):
    page = owner.get_text(DASHBOARD_PATH)
    result = get_reporter(study.kind_name).compute_results(store, study).analysis.criteria["adequacy"]
    assert "Ratings 36 Raters 3" in page
    assert result.systems["system"][0] == "A"
    assert summarize_criterion(result)[0] in page
    assert f"{result.items['settled'].sum()} settled" in page
    for system in result.systems.to_dicts():
        assert "{system} {score:.2f} {low:.2f} to {high:.2f}".format(**system) in page
    assert "Links work only on this machine" in page


def test_item_list_applies_query_parameters(store, study, owner):
    management.add_study_items(store, study, build_sample_inputs(1, first=7))
    assert len({*get_row_headers(owner), *get_row_headers(owner, items_page=2)}) == 14
    assert get_row_headers(owner, items_page="9" * 5000) == get_row_headers(owner, items_page=2)
    assert get_row_headers(owner, items_page="-1", state="?", order="?", criterion="?") == get_row_headers(
        owner
    )
    assert get_row_headers(owner, search="SENTENCE 3,") == ["A:3", "B:3"]
    assert get_row_headers(owner, search=".*") == get_row_headers(owner, search="(\\ é") == []
    assert get_row_headers(owner, state="unrated") == ["A:7", "B:7"]
    for order, system in (("lowest", "B"), ("highest", "A")):
        assert {item[0] for item in get_row_headers(owner, order=order)[:6]} == {system}
        assert get_row_headers(owner, order=order, items_page=2)[-2:] == ["A:7", "B:7"]


def test_dashboard_actions_update_study(server, store, study, owner):
    new_participant = Rater(server, study.link)
    for status in ("paused", "stopped"):
        owner.submit_form(f"{DASHBOARD_PATH}/status", status=status)
        assert new_participant.fetch_state()["reason"] == status
    assert "Nothing was changed" in owner.post_and_get_error(
        f"{DASHBOARD_PATH}/extend", ratings_per_item="4", closes=""
    )
    assert "cannot switch" in owner.post_and_get_error(f"{DASHBOARD_PATH}/extend", ratings_per_item="")
    assert "one of" in owner.post_and_get_error(f"{DASHBOARD_PATH}/status", status="gone")
    owner.submit_form(f"{DASHBOARD_PATH}/extend", ratings_per_item="6", max_total="100", closes="")
    assert new_participant.fetch_state()["step"] == "consent"
    assert "Changed: max_total 100, ratings_per_item 6" in owner.get_text(DASHBOARD_PATH)
    owner.submit_form(f"{DASHBOARD_PATH}/extend", max_total="")
    assert find_study(store, "study").remaining is None


def test_dashboard_deletes_study(store, study, owner):
    assert owner.submit_form(f"{DASHBOARD_PATH}/delete") == "/"
    assert list_studies_by_owner(store, None) == []
    assert owner.get(DASHBOARD_PATH).status_code == 404


def test_dashboard_erasure_removes_personal_data(study, owner):
    code = re.search(r"<code>(.+?)</code>", owner.get(DASHBOARD_PATH, person="p2").text)[1]
    page_text = owner.get_text(DASHBOARD_PATH, person=code.lower())
    assert "p2 Finished" in page_text
    assert "p1 Finished" not in page_text
    assert "my own words" in page_text
    owner.submit_form(f"{DASHBOARD_PATH}/erase", rater="p2")
    page = owner.get_text(DASHBOARD_PATH, person="p2")
    assert "p2 Erased 12" in page
    assert "my own words" not in page
    assert code not in page
    assert code not in owner.get(f"{DASHBOARD_PATH}/export.csv").text


def test_dashboard_exclusion_is_reversible(study, owner):
    owner.submit_form(f"{DASHBOARD_PATH}/exclude", rater="p2")
    assert "2 ratings" in owner.get_text(DASHBOARD_PATH)
    assert "3 ratings" not in owner.get_text(DASHBOARD_PATH)
    owner.submit_form(f"{DASHBOARD_PATH}/exclude", rater="p2", undo="true")
    assert "3 ratings" in owner.get_text(DASHBOARD_PATH)


def test_invitation_export_escapes_spreadsheet_formulas(server, study, owner):
    path = f"{DASHBOARD_PATH}/invitations"
    owner.submit_form(path, names="=1+1\r\n\r\n 李 ", count="1")
    rows = list(csv.DictReader(io.StringIO(owner.get(f"{path}.csv").content.decode("utf-8-sig"))))
    assert [row["name"] for row in rows] == ["'=1+1", "李", ""]
    Rater(server, rows[1]["link"].rpartition("/")[2]).join()
    assert "李 p5 Started" in owner.get_text(path)


def test_invalid_invitation_form_is_rejected(study, owner):
    path = f"{DASHBOARD_PATH}/invitations"
    for fields in ({}, {"count": "-1"}, {"count": "9" * 5000}, {"names": "x" * 501}):
        owner.post_and_get_error(path, **fields)


def test_download_matches_cli_export(store, owner):
    study = make_study(store, name="翻訳 v1.2")
    response = owner.get("/studies/翻訳 v1.2/export.jsonl")
    assert response.content == get_reporter(study.kind_name).export_answers(store, study, ".jsonl")
    assert response.headers["content-disposition"] == (
        "attachment; filename=\"___v1.2.jsonl\"; filename*=UTF-8''%E7%BF%BB%E8%A8%B3%20v1.2.jsonl"
    )
    assert owner.get("/studies/翻訳 v1.2/export.exe").status_code == 404


def test_simulation_is_labelled_until_it_is_cleared(server, store, owner):
    simulation.run_simulation(store, make_study(store, build_sample_inputs(2)), server, 2, seed=0)
    assert "These ratings are simulated" in owner.get_text(DASHBOARD_PATH)
    assert "Simulated" in owner.get_text("/")
    owner.submit_form(f"{DASHBOARD_PATH}/clear-rehearsal")
    assert "No ratings yet" in owner.get_text(DASHBOARD_PATH)
    assert "Simulated" not in owner.get_text("/")


def test_uninformative_raters_are_reported_before_classification(server, store, owner):
    study, rng = (
        make_study(store, build_sample_inputs(30), protocol="adequacy", ratings_per_item=8, task_size=60),
        random.Random(0),
    )
    for _ in range(8):
        Rater(server, study.link).join().rate_all_tasks(lambda _: rng.randint(1, 5))
    warning = (
        get_reporter(study.kind_name).compute_results(store, study).analysis.criteria["adequacy"].no_signal
    )
    page = owner.get_text(DASHBOARD_PATH)
    assert page.index(warning) < page.index("95% interval")


def test_slow_result_is_computed_once_in_background(store, study, owner, monkeypatch):
    gate, calls, prepare = threading.Event(), [], rating.RatingPages.prepare_results

    def prepare_slowly(*arguments):
        calls.append(gate.wait(30))
        return prepare(*arguments)

    assert "Up to date" in owner.get_text(DASHBOARD_PATH)
    monkeypatch.setattr(dashboard, "is_small_study", lambda *_: False)
    monkeypatch.setattr(rating.RatingPages, "prepare_results", prepare_slowly)
    management.set_rater_excluded(store, study, "p1")
    for _ in range(3):
        page = owner.get_text(DASHBOARD_PATH)
        assert "updating" in page
        assert "3 ratings" in page
    gate.set()
    while "updating" in (page := owner.get_text(DASHBOARD_PATH)):
        time.sleep(0.05)
    assert "2 ratings" in page
    assert calls == [True]


def test_failed_analysis_leaves_the_study_manageable(study, owner, monkeypatch):
    monkeypatch.setattr(rating.RatingPages, "prepare_results", lambda *_: 1 / 0)
    page = owner.get_text(DASHBOARD_PATH)
    assert "could not be worked out" in page
    assert "Pause" in page
    monkeypatch.undo()
    assert "95% interval" in owner.get_text(DASHBOARD_PATH)


def test_result_cache_is_bounded_except_for_polled_results(store, monkeypatch):
    study, cache, created = make_study(store), result_cache.ResultCache(store), []

    def request_result(number, size=1):
        cache.get_or_start_job(
            replace(study, id=number, size=size), "test", "", lambda: created.append(number)
        ).future.result()

    for number in (101, 102, 101, 102):
        request_result(number, result_cache.MAX_CACHED_UNITS)
    assert created == [101, 102]
    created.clear()
    monkeypatch.setattr(result_cache, "_EVICTION_GRACE_SECONDS", 0)
    numbers = list(range(result_cache.MAX_CACHED_RESULTS + 1))
    for number in (*numbers, 1, 0):
        request_result(number)
    assert created == [*numbers, 0]
    for number, size in ((99, result_cache.MAX_CACHED_UNITS), (99, result_cache.MAX_CACHED_UNITS), (0, 1)):
        request_result(number, size)
    assert created == [*numbers, 0, 99, 0]
    cache.close()


def test_result_computed_before_the_last_answer_is_not_reused(store):
    study, cache, gate = make_study(store), result_cache.ResultCache(store), threading.Event()
    cache.get_or_start_job(study, "test", "before the last answer", lambda: gate.wait() and "old")
    threading.Timer(0.1, gate.set).start()
    with ThreadPoolExecutor(1) as executor:  # Playwright may have an event loop on this thread
        assert (
            executor.submit(asyncio.run, cache.fetch_result(study, "test", lambda *_: "new")).result()
            == "new"
        )
    cache.close()


def test_slow_panel_does_not_block_a_large_studys_page(study, owner, monkeypatch):
    gate = threading.Event()
    monkeypatch.setattr(dashboard, "is_small_study", lambda *_: False)
    monkeypatch.setattr(dashboard, "render_panels", lambda *_: {"slow": f"<p>Waited {gate.wait(10)}</p>"})
    assert "Waited" not in owner.get_text(DASHBOARD_PATH)
    gate.set()
    while "Waited" not in (page := owner.get_text(DASHBOARD_PATH)):
        time.sleep(0.05)
    assert "Waited True" in page


def test_any_two_systems_can_be_compared_by_segment(store, study, owner):
    assert f'href="{DASHBOARD_PATH}/compare"' in owner.get(DASHBOARD_PATH).text
    page = owner.get_text(f"{DASHBOARD_PATH}/compare")
    assert "Of 6 segments, A scores higher on 6 and B on 0." in page
    assert "Sentence 3, version 1." in page
    assert "B scores higher on 0 and A on 6" in owner.get_text(
        f"{DASHBOARD_PATH}/compare", first="B", second="B"
    )
    assert "no system 'C'" in html.unescape(owner.get(f"{DASHBOARD_PATH}/compare", first="C").text)
    make_study(store, build_sample_inputs(2), name="unrated")
    assert "No segment has a score" in owner.get_text("/studies/unrated/compare")
