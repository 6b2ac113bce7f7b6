"""Scoring jobs in real server processes, which are killed or share a database."""

import threading
from collections import Counter

import pytest
from helpers.fake_judge import run_fake_judge
from helpers.server_processes import TIMEOUT_SECONDS, wait_until
from helpers.studies import build_sample_inputs, make_study

from adequa.application import study_scoring
from adequa.studies.kinds.rating.results import read_ratings

ITEM_COUNT, CONCURRENCY, CALLS_BEFORE_KILL = 40, 2, 12


@pytest.fixture
def judge(home):
    with run_fake_judge(home, concurrency=CONCURRENCY) as server:
        yield server


def make_confirmed_study(store, max_calls=None):
    study = make_study(store, build_sample_inputs(ITEM_COUNT // 2), scorers=["judge"], protocol="da")
    study_scoring.run_queued_scorers(store, study)
    study_scoring.confirm_scorer(store, study, "judge", ITEM_COUNT, max_calls)
    return study


def wait_for_job(store, study):
    def get_final_status():
        (status,) = study_scoring.load_scoring_status(store, study).scorers
        return status.state != "queued" and status

    return wait_until(get_final_status, "the job to end", 0.1)


def kill_server_during_calls(server, judge, reply=80):
    """Start `server`, and kill it while the calls after the first CALLS_BEFORE_KILL are in flight."""
    stopped = threading.Event()
    judge.faults = [reply] * CALLS_BEFORE_KILL + [
        lambda item: stopped.wait(TIMEOUT_SECONDS) and 80
    ] * CONCURRENCY
    server.start()
    wait_until(lambda: not judge.faults, "the judge to hold every worker's call")
    server.stop_process()
    stopped.set()


def count_calls_by_translation(judge):
    return Counter(item["translation"] for item in judge.items)


def test_killed_job_resumes_without_buying_a_stored_reply_again(store, judge, new_server):
    study, server = make_confirmed_study(store), new_server()
    kill_server_during_calls(server, judge)
    (estimate,) = study_scoring.estimate_scorers(store, study, ["judge"])
    assert CALLS_BEFORE_KILL - CONCURRENCY <= estimate.cached_count <= CALLS_BEFORE_KILL
    server.start()
    assert wait_for_job(store, study).state == "done"
    assert len(judge.requests) == CALLS_BEFORE_KILL + CONCURRENCY + ITEM_COUNT - estimate.cached_count
    with store.read() as connection:
        assert read_ratings(connection, study).metrics["judge"].to_list() == [80] * ITEM_COUNT


def test_cap_counts_the_invalid_replies_before_a_kill(store, judge, new_server):
    study, server = make_confirmed_study(store, max_calls=20), new_server()
    kill_server_during_calls(server, judge, reply="not JSON")
    server.start()
    assert (wait_for_job(store, study).state, len(judge.requests)) == ("waiting", 20)


def test_two_servers_run_a_job_once(store, judge, new_server):
    servers = [server.wait_until_ready() for server in [new_server().launch() for _ in range(2)]]
    # The job outlasts several of each server's polls.
    judge.delay_seconds = 0.15
    study = make_confirmed_study(store)
    assert wait_for_job(store, study).state == "done"
    assert Counter(count_calls_by_translation(judge).values()) == {1: ITEM_COUNT}
    assert not any("ERROR" in server.log for server in servers)
