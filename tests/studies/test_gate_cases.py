"""The release gate with a small panel of raters, other protocols, and invalid requests."""

import json
import re
import subprocess
import sys

import numpy as np
import pytest
from helpers.cli_runner import run_cli
from helpers.simulated_versions import Versions, collect_until_closed, create_standing_study, poll_gate
from helpers.studies import Rater, build_sample_inputs, make_study
from typer.testing import CliRunner

import adequa
from adequa.application.creation import add_items
from adequa.application.gate import run_gate
from adequa.cli import app
from adequa.studies import accounts, api_tokens, management
from adequa.studies.input_files import InputFiles
from adequa.studies.study import find_study

pytestmark = pytest.mark.usefixtures("seed_scheduler")


@pytest.fixture
def token(store, monkeypatch):
    secret = api_tokens.create_token(store, accounts.get_or_create_requester(store, None), "test")
    monkeypatch.setenv("ADEQUA_TOKEN", secret)
    return secret


def invoke_gate(baseline, candidate, *options):
    """Return the exit code and the JSON output, which must not contain NaN or Infinity."""
    arguments = ["gate", "study", "--baseline", baseline, "--candidate", candidate, "--json", *options]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    return result.exit_code, json.loads(result.output, parse_constant=pytest.fail)


def test_mqm_gate_does_not_pass_on_the_first_few_changed_segments(store, server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    major_counts = {"changed 0": 0, "changed 1": 1, "changed 2": 5, "changed 3": 5}
    baseline = [f"Sentence {index}" for index in range(100)]
    (tmp_path / "source.txt").write_text("\n".join(f"Satz {index}" for index in range(100)))
    (tmp_path / "A.txt").write_text("\n".join(baseline))
    (tmp_path / "B.txt").write_text("\n".join([*major_counts, *baseline[4:]]))
    run_cli(
        "new study --pair de-en --protocol mqm --source source.txt --system A.txt B.txt "
        "--set margin=0.5 --set screening=false --task-size 2"
    )
    study = find_study(store, "study")
    rater, results = Rater(server, study.link).join(), []

    def build_answer(item):
        starts = range(major_counts.get(item["translation"], 0))
        spans = [{"start": n, "end": n + 1, "severity": "major", "category": "Other"} for n in starts]
        return {"id": item["id"], "value": {"spans": spans}, "seconds": 5}

    while len(results) < len(major_counts):
        is_changed = any(item["translation"] in major_counts for item in rater.items)
        rater.post(rater.task_path, {"answers": list(map(build_answer, rater.items))})
        if is_changed:
            results.append(run_gate(store, study, "A", "B"))
    # Eleven major errors of 5 points each, over 100 segments, exceed the margin.
    assert results[-1].gap == pytest.approx(-0.55)
    assert "pass" not in [result.verdict for result in results]


def test_two_raters_detect_a_clear_gap():
    verdicts = [poll_gate(seed, 1, 2, 1.2, rater_count=2)[0] for seed in range(10)]
    assert verdicts == ["pass"] * 10


def test_verdict_of_a_panel_has_a_warning(store, server):
    rng = np.random.default_rng(0)
    versions = Versions.draw_sample(rng, 100, [4])
    study = create_standing_study(store, versions.build_inputs(0, 1), 1, max_per_person=None)

    def draw_score(item):
        segment, version = map(int, re.findall(r"\d+", item["translation"]))
        return versions.draw_score(rng, version, segment, 0)

    Rater(server, study.link).join().rate_all_tasks(draw_score)
    result = run_gate(store, study, "v0", "v1")
    assert result.verdict == "pass"
    assert result.warnings == [
        "Only 1 rater rated both systems, so the result may not hold for other raters."
    ]


def test_study_without_a_margin_warns_that_it_rates_every_item(server, token):
    source, old, new = ([f"{text} {n}" for n in range(10)] for text in ("Satz", "old", "new"))
    with adequa.Client(server, token=token) as client:
        study = client.create_study(
            "s", pair="de-en", source=source, systems={"old": old}, protocol="da", screening=False
        )
        study.add_system("new", new)
        result = study.get_gate("old", "new")
    assert (result.exit_code, result.gap) == (4, None)
    assert "aim is `items`" in result.warnings[0]


def test_server_and_local_gate_agree_on_every_exit_code(store, server, token):
    rng = np.random.default_rng(0)
    versions = Versions.draw_sample(rng, 100, [6, 0])
    study = create_standing_study(store, versions.build_inputs(0, 1), 0)

    def get_exit_code(*names):
        local = invoke_gate(*names)
        assert local == invoke_gate(*names, "--server", server)
        return local[0]

    assert get_exit_code("v0", "v1") == 4
    collect_until_closed(store, server, study, versions, rng)
    assert (get_exit_code("v0", "v1"), get_exit_code("v1", "v0")) == (0, 3)
    add_items(store, study, InputFiles(systems={"copy": versions.build_inputs(1).systems["v1"]}))
    assert get_exit_code("v1", "copy") == 5
    add_items(store, study, versions.build_inputs(2))
    assert get_exit_code("copy", "v2") == 4
    management.set_status(store, study, "stopped")
    assert get_exit_code("copy", "v2") == 5


@pytest.mark.parametrize("is_remote", [False, True])
def test_unknown_system_exits_with_no_verdict_code(store, server, token, is_remote):
    make_study(store)
    options = ["--server", server] * is_remote
    process = subprocess.run(
        [sys.executable, "-m", "adequa", "gate", "study", "--baseline", "A", "--candidate", "C", *options],
        capture_output=True,
        text=True,
    )
    assert (process.returncode, process.stdout) == (1, "")
    assert process.stderr.startswith("Error: ")


@pytest.mark.parametrize("protocol", ["mqm", "ranking", "post-edit"])
def test_worse_candidate_fails_where_lower_values_are_better(store, server, protocol):
    study = make_study(store, build_sample_inputs(30), protocol=protocol, ratings_per_item=1, margin=0.01)

    def build_value(item):
        segment, version = map(int, re.findall(r"\d+", item["translation"]))
        is_worse = bool(version and segment % 10)
        span = {"start": 0, "end": 1, "severity": "major", "category": "Other"}
        return {
            "mqm": {"spans": [span] * is_worse},
            "ranking": {"rank": 1 + is_worse},
            "post-edit": {"edit": item["translation"] + " And more." * is_worse},
        }[protocol]

    assert invoke_gate("A", "B")[0] == 4
    rater = Rater(server, study.link).join()
    while rater.state["step"] == "task":
        answers = [{"id": item["id"], "value": build_value(item), "seconds": 5} for item in rater.items]
        rater.post(rater.task_path, {"answers": answers})
    exit_code, document = invoke_gate("A", "B")
    assert (exit_code, document["worse_count"]) == (3, 27)
