"""Kills and budget races while raters work on whole documents and a judge's job runs, on each database."""

import random
import threading
import time
from collections import Counter

import pytest
import sqlalchemy as sa
from helpers.cli_runner import run_cli
from helpers.document_load import (
    DocumentLoadGenerator,
    assert_documents_complete,
    assert_export_matches_log,
    export_ratings,
)
from helpers.documents import build_document_inputs, parse_segment
from helpers.fake_judge import run_fake_judge
from helpers.server_processes import TIMEOUT_SECONDS, wait_until
from helpers.studies import make_study

DOCUMENT_LENGTH, SYSTEMS, CENTS_PER_ANSWER = 4, "AB", 10
ANSWERS_PER_DOCUMENT = DOCUMENT_LENGTH * len(SYSTEMS)
PAYMENT_SETTINGS = {"reward": 0.3, "task_size": 3, "fee_rate": 0}
CONCURRENCY, KILL_COUNT, JUDGE_SCORE = 2, 4, 80


@pytest.fixture
def judge(home):
    with run_fake_judge(home, concurrency=CONCURRENCY) as server:
        yield server


@pytest.fixture
def load_generator(new_server):
    generator = DocumentLoadGenerator()
    yield generator
    generator.remove_limit()
    generator.stop_raters()


def make_document_study(store, name, first_document, document_count, **settings):
    inputs = build_document_inputs([DOCUMENT_LENGTH] * document_count, SYSTEMS, first_document=first_document)
    settings |= {"protocol": "da", "in_order": True, "ratings_per_item": 1, "survey": False}
    return make_study(store, inputs, name=name, **settings)


def block_judge(judge, reply_count):
    """Let `judge` answer `reply_count` calls, and block later ones until the returned event is set."""
    released = threading.Event()
    judge.rate = lambda _: released.wait(TIMEOUT_SECONDS) and JUDGE_SCORE
    judge.faults = [JUDGE_SCORE] * reply_count
    return released


def wait_for_blocked_calls(judge, call_count):
    wait_until(lambda: not judge.faults and judge.active_count >= call_count, f"{call_count} blocked calls")


def release_judge(judge, released):
    released.set()
    wait_until(lambda: not judge.active_count, "the blocked calls to end")


def start_scoring_command(new_server, study, max_calls):
    """Start `adequa score` in a process that the test can kill."""
    process = new_server()
    process.arguments = ["score", study.name, "--scorer", "judge", "--max-calls", str(max_calls), "--yes"]
    return process.launch()


def expire_job_claims(store):
    """Expire the claims of killed processes, which would otherwise last ten seconds."""
    store.write(lambda tx: tx.execute(sa.text("UPDATE jobs SET claimed_until = 0")).close())


def wait_for_job_state(study):
    def get_final_state():
        (status,) = run_cli(f"score {study.name} --json")["scorers"]
        return status["state"] != "queued" and status["state"]

    return wait_until(get_final_state, "the job to end", poll_interval=0.1)


def count_calls(judge, documents):
    return sum(parse_segment(item)[0] in documents for item in judge.items)


def assert_study_consistent(study, load_generator, directory, answer_count):
    """Assert that `study` has `answer_count` answers, in documents that are complete for every system."""
    rows = export_ratings(study, directory)
    assert_export_matches_log(rows, load_generator, study)
    assert_documents_complete(rows, DOCUMENT_LENGTH)
    assert len(rows) == answer_count
    assert set(Counter(row["document"] for row in rows).values()) == {ANSWERS_PER_DOCUMENT}
    if study.spec.reward:
        payments = run_cli(f"payments {study.name} --json")["payments"]
        assert round(100 * sum(float(row["owed"]) for row in payments)) == answer_count * CENTS_PER_ANSWER
    return rows


def test_kills_lose_no_document_and_exceed_no_budget_or_cap(
    store, judge, new_server, load_generator, tmp_path
):
    rng, server, small_cap = random.Random(3), new_server(), 50
    unpaid = make_document_study(store, "unpaid", 0, 12)
    # The budget is one cent short of 11 documents, and `small_cap` is below the 96 items.
    paid = make_document_study(store, "paid", 100, 12, budget=8.79, **PAYMENT_SETTINGS)
    released = block_judge(judge, reply_count=4)
    commands = [start_scoring_command(new_server, *job) for job in ((unpaid, 150), (paid, small_cap))]
    wait_for_blocked_calls(judge, 2 * CONCURRENCY)
    assert [command.stop_process() for command in commands] == [-9, -9]
    for study in (unpaid, paid):
        load_generator.start_raters(study, [server], 4)

    for _ in range(KILL_COUNT):
        release_judge(judge, released)
        expire_job_claims(store)
        released = block_judge(judge, reply_count=0)
        server.start()
        wait_for_blocked_calls(judge, 2 * CONCURRENCY)
        # Both jobs commit replies while the raters submit, and block again before they can finish.
        previous, released = released, block_judge(judge, reply_count=4)
        previous.set()
        expected_count = len(load_generator.acknowledged) + rng.randint(1, 3) * DOCUMENT_LENGTH
        load_generator.permits.release(7)
        load_generator.wait_for(lambda n=expected_count: len(load_generator.acknowledged) >= n, "documents")
        time.sleep(rng.uniform(0, 0.01))
        assert server.stop_process() == -9
        for study in (unpaid, paid):
            assert_documents_complete(export_ratings(study, tmp_path), DOCUMENT_LENGTH)

    release_judge(judge, released)
    expire_job_claims(store)
    server.start()
    load_generator.remove_limit()
    load_generator.wait_for_completion(unpaid, paid)
    assert [wait_for_job_state(study) for study in (unpaid, paid)] == ["done", "waiting"]
    rows = assert_study_consistent(unpaid, load_generator, tmp_path, 12 * ANSWERS_PER_DOCUMENT)
    assert {float(row["machine_score.judge"]) for row in rows} == {JUDGE_SCORE}
    assert_study_consistent(paid, load_generator, tmp_path, 10 * ANSWERS_PER_DOCUMENT)
    assert count_calls(judge, range(100)) <= 150
    # A kill between deducting a call and sending it uses up the cap without a request.
    assert small_cap - KILL_COUNT * CONCURRENCY <= count_calls(judge, range(100, 200)) <= small_cap
    assert "cut off" in load_generator.failures
    assert "ERROR" not in server.log


def test_concurrent_raters_and_judge_stop_at_their_limits(store, judge, new_server, load_generator, tmp_path):
    servers = [server.wait_until_ready() for server in (new_server().launch(), new_server().launch())]
    # Each limit, with the number of documents that fit it.
    races = [
        ({"budget": 0.8, **PAYMENT_SETTINGS}, 1),
        ({"budget": 2.39, **PAYMENT_SETTINGS}, 2),
        ({"max_total": 23}, 2),
    ]
    load_generator.remove_limit()
    for index, (limit, document_count) in enumerate(races):
        study = make_document_study(store, f"race-{index}", 100 * index, 8, **limit)
        released = block_judge(judge, reply_count=0)
        command = start_scoring_command(new_server, study, max_calls=21)
        wait_for_blocked_calls(judge, CONCURRENCY)
        judge.delay_seconds = 0.02
        load_generator.start_raters(study, servers, 8, together=True)
        released.set()
        load_generator.wait_for_completion(study)
        assert wait_for_job_state(study) == "waiting"
        command.stop_process()
        assert count_calls(judge, range(100 * index, 100 * index + 8)) == 21
        assert_study_consistent(study, load_generator, tmp_path, document_count * ANSWERS_PER_DOCUMENT)
    assert set(load_generator.failures) <= {429}
    assert not any("ERROR" in server.log for server in servers)
