"""Estimates, the cap, concurrency, the cache and resumption."""

import signal
import subprocess
import sys
import threading
from collections import Counter

import polars as pl
import pytest
import sqlalchemy as sa
from helpers.cli_runner import run_cli

import adequa
from adequa.progress import use_progress_listener
from adequa.services.engines import EngineRegistry
from adequa.services.scorers.scorer import Question
from adequa.studies.scoring import plan_scoring, run_scoring
from adequa.studies.scoring.tables import scorer_replies

SOURCE = [f"Sentence {n}" for n in range(20)]
SYSTEMS = {name: [f"Satz {n} {name}" for n in range(20)] for name in "AB"}
ITEMS = pl.DataFrame({"item": range(20), "source": SOURCE, "translation": SYSTEMS["A"]})
TIMEOUT_SECONDS = 60


def score_systems(systems=SYSTEMS, **options):
    return adequa.score(source=SOURCE, systems=systems, **{"scorer": "judge", "protocol": "da"} | options)


def test_dry_run_estimates_without_sending(judge):
    [estimate] = score_systems(dry_run=True).estimates
    assert judge.requests == []
    score_systems()
    sent_characters = sum(len(m["content"]) for request in judge.requests for m in request["messages"])
    assert estimate.call_count == len(judge.requests) == 40
    assert sent_characters / 5 < estimate.input_tokens < sent_characters / 2


def test_estimate_is_printed_before_the_first_call(judge, capsys):
    printed = []
    judge.faults = [lambda item: printed.append(capsys.readouterr().err) or 50]
    score_systems()
    assert printed[0].startswith("judge: 40 calls to 127.0.0.1")


def test_configured_judge_gets_no_text_unless_chosen(judge):
    score_systems(scorer=["chrf", "bleu", "agreement"], reference=SYSTEMS["A"])
    assert judge.requests == []


def test_invalid_later_scorer_prevents_every_call(judge):
    with pytest.raises(adequa.InputError, match="needs a reference"):
        score_systems(scorer=["judge", "chrf"])
    assert judge.requests == []


def test_identical_translations_share_a_call(judge):
    result = score_systems({"A": SYSTEMS["A"], "B": SYSTEMS["A"]})
    assert (len(judge.requests), result.scores["judge"].count()) == (20, 40)


def test_cap_includes_retries_under_concurrency(judge, home):
    judge.write_configuration(home, concurrency=8)
    judge.faults = ["invalid", (500, {})]
    result = score_systems(max_calls=11)
    assert (len(judge.requests), result.scores["judge"].count()) == (11, 9)
    assert "reached the cap max_calls=11" in repr(result)


def test_capped_run_samples_whole_segments_from_the_whole_file(judge):
    scored = score_systems(max_calls=10).scores.drop_nulls()
    assert set(Counter(scored["segment"]).values()) == {2}
    assert scored["segment"].cast(int).max() > 10


def test_cap_is_shared_by_all_judges(judge, home):
    table = (home / "engines.toml").read_text()
    (home / "engines.toml").write_text(table + table.replace("[judge]", "[other]").replace("fake", "other"))
    score_systems(scorer=["judge", "other"], max_calls=45)
    assert Counter(request["model"] for request in judge.requests) == {"fake": 40, "other": 5}


class TestCache:
    @pytest.fixture
    def database(self, both_databases):
        return both_databases

    def test_second_run_buys_only_the_missing_replies(self, judge, home):
        judge.rate = lambda item: int(item["source"].split()[1])
        score_systems(max_calls=15)
        judge.write_configuration(home, concurrency=3, timeout=99)
        result = score_systems()
        assert (len(judge.requests), result.scorers[0].cached_count) == (40, 15)
        assert result.scores["judge"].to_list() == [*range(20)] * 2


@pytest.mark.parametrize("change", [{"protocol": "sqm"}, {"instructions": "Be strict."}, {"pair": "en-de"}])
def test_changed_question_is_not_answered_from_the_cache(judge, change):
    score_systems()
    assert score_systems(dry_run=True, **change).estimates[0].call_count == 40


def test_changed_model_is_not_answered_from_the_cache(judge, home):
    score_systems()
    judge.write_configuration(home, model="larger")
    assert score_systems(dry_run=True).estimates[0].call_count == 40


def test_cache_holds_no_text(judge, store):
    judge.rate = lambda item: {"errors": [{"quote": "Satz", "severity": "minor"}], "scores": {"score": 1}}
    score_systems(protocol="esa")
    with store.read() as connection:
        rows = connection.execute(sa.select(scorer_replies)).all()
    assert len(rows) == 40
    assert "Satz" not in str(rows)


def test_judge_settings_do_not_invalidate_cached_translations():
    table = {"type": "openai", "model": "m"}
    tuned = table | {"concurrency": 9, "requests_per_minute": 5, "judge_parameters": {"seed": 1}}
    assert len({EngineRegistry({"llm": each}).compute_settings_hash("llm") for each in (table, tuned)}) == 1


def test_calls_reach_but_never_exceed_the_concurrency(judge, home):
    judge.write_configuration(home, concurrency=8)
    barrier = threading.Barrier(8, timeout=TIMEOUT_SECONDS)
    judge.rate = lambda item: barrier.wait()
    assert score_systems().scores["judge"].sum() == 5 * sum(range(8))
    assert judge.max_active_count == 8


def test_slow_call_does_not_block_the_other_calls(judge, home):
    judge.write_configuration(home, concurrency=2)
    last_call = threading.Event()
    judge.faults = [lambda item: 100 * last_call.wait(TIMEOUT_SECONDS), *[100] * 38]
    judge.rate = lambda item: last_call.set() or 100
    assert set(score_systems().scores["judge"]) == {100}


def test_rate_limit_holds_back_later_calls(judge, home, store):
    judge.write_configuration(home, concurrency=8, requests_per_minute=1)
    plan, scored = plan_scoring(store, "judge", ITEMS, Question(severities=("major",))), []
    result = run_scoring(store, plan, on_scores=scored.append, should_stop=lambda: scored)
    assert (len(judge.requests), result.summary.call_count, result.summary.is_complete) == (1, 1, False)


def test_progress_rises_to_completion(judge):
    fractions = []
    with use_progress_listener(lambda stage, done: stage == "Scoring with judge" and fractions.append(done)):
        score_systems()
    assert fractions == sorted(fractions)
    assert fractions[-1] == 1


def test_judge_without_any_valid_reply_is_an_error(judge):
    judge.rate = lambda item: (400, {"error": "unknown model"})
    with pytest.raises(adequa.AdequaError, match="unknown model"):
        adequa.score(source=["a"], systems={"A": ["b"]}, scorer="judge")


def test_killed_run_resumes_without_buying_a_stored_reply(judge, home, tmp_path):
    judge.write_configuration(home, concurrency=4)
    ITEMS.write_csv(tmp_path / "items.csv")
    arguments = ["--from", tmp_path / "items.csv", "-o", tmp_path / "scores.csv"]
    all_blocked, release = threading.Barrier(5, timeout=TIMEOUT_SECONDS), threading.Event()

    def block_call(item):
        all_blocked.wait()
        release.wait(TIMEOUT_SECONDS)
        return 0

    judge.faults = [*[10] * 9, *[block_call] * 4]
    command = [sys.executable, "-m", "adequa", "score", "--scorer", "judge", "--protocol", "da", *arguments]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL) as process:
        try:
            all_blocked.wait()
        finally:
            process.kill()
            release.set()
    assert process.returncode == -signal.SIGKILL
    run_cli("score --scorer judge --protocol da", *arguments)
    assert len(judge.requests) == 20 + 4
    assert Counter(pl.read_csv(tmp_path / "scores.csv")["judge"]) == {10: 9, 80: 11}
