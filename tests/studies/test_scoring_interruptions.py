"""A study's scorers when a command is declined or interrupted, and when systems are replaced or withdrawn."""

from pathlib import Path
from types import SimpleNamespace

import pytest
from helpers.cli_runner import run_cli
from helpers.fake_judge import run_fake_judge

from adequa.application import study_scoring
from adequa.cli import scorer_options
from adequa.studies.kinds.rating.machine_scores import ScoreWriter
from adequa.studies.study import find_study

NEW_STUDY = "new s --pair de-en --source src.txt --system a.txt b.txt --protocol da"


@pytest.fixture(autouse=True)
def judge(store, home, tmp_path, monkeypatch):
    """Write four lines for each input file in the working directory, and yield a judge."""
    monkeypatch.chdir(tmp_path)
    for name, text in {"src": "Satz", "a": "A sentence", "b": "One phrase", "c": "Some words"}.items():
        Path(f"{name}.txt").write_text("".join(f"{text} {number}\n" for number in range(4)))
    with run_fake_judge(home, concurrency=1) as server:
        yield server


def resume_scorer(store):
    """Run the study's queued job as a server would, and return its status."""
    (status,) = study_scoring.run_queued_scorers(store, find_study(store, "s")).scorers
    return status


def test_declined_judge_still_prints_the_new_study(judge, monkeypatch):
    monkeypatch.setattr(scorer_options, "sys", SimpleNamespace(stdin=SimpleNamespace(isatty=lambda: True)))
    output = run_cli(f"{NEW_STUDY} --scorer judge", stdin="n\n")
    assert ("Created s" in output, "makes these calls" in output, judge.requests) == (True, True, [])


def test_interrupted_command_leaves_no_calls_for_a_server(store, judge, monkeypatch):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    run_cli(NEW_STUDY)
    judge.delay_seconds = 0.3
    with monkeypatch.context() as patch:
        patch.setattr(ScoreWriter, "store_scores", raise_interrupt)
        run_cli("score s --scorer judge")
    call_count = len(judge.requests)
    assert 0 < call_count < 8
    assert (resume_scorer(store).state, len(judge.requests)) == ("waiting", call_count)


@pytest.mark.parametrize(("options", "expected_count"), [("", 0), ("--yes", 8), ("--max-calls 3", 3)])
def test_study_file_starts_no_unattended_calls_without_consent(judge, options, expected_count):
    Path("study.toml").write_text(
        'source = "src.txt"\nsystems = {a = "a.txt", b = "b.txt"}\nscorers = ["judge"]'
    )
    run_cli(f"new s --from study.toml --pair de-en --protocol da {options}")
    assert len(judge.requests) == expected_count


def test_json_reports_a_judge_that_waits():
    run_cli(f"{NEW_STUDY} --scorer judge")
    assert "4 calls to" in run_cli("add s --system c.txt --json")["warnings"][-1]


def test_replaced_output_is_scored(store):
    run_cli(f"{NEW_STUDY} --scorer agreement")
    run_cli("replace s --system a=c.txt")
    assert "12 scored" in resume_scorer(store).message


def test_judge_skips_a_withdrawn_system_until_it_is_restored(store, judge):
    run_cli(f"{NEW_STUDY} --system c.txt")
    run_cli("withdraw s c")
    run_cli("score s --scorer judge")
    assert not any("Some words" in item["translation"] for item in judge.items)
    run_cli("withdraw s c --undo")
    assert resume_scorer(store).estimate.call_count == 4
