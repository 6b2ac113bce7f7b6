"""The release gate and the standing study."""

import json
from dataclasses import replace

import numpy as np
import pytest
from helpers.requester_client import Requester
from helpers.simulated_versions import Versions, create_standing_study, poll_gate, run_week
from helpers.studies import Rater, build_text_upload
from typer.testing import CliRunner

from adequa.application import systems
from adequa.application.creation import add_items
from adequa.application.gate import run_gate
from adequa.cli import app
from adequa.reports.rating.gate import WorseSegment, render_markdown
from adequa.studies import management
from adequa.studies.input_files import InputFiles

pytestmark = pytest.mark.usefixtures("seed_scheduler")


def invoke_gate(*options):
    arguments = ["gate", "study", "--baseline", "v0", "--candidate", "v1", *options]
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def create_versions(store, gaps, margin, segment_count=150, **settings):
    rng = np.random.default_rng(0)
    versions = Versions.draw_sample(rng, segment_count, gaps)
    return create_standing_study(store, versions.build_inputs(0, 1), margin, **settings), versions, rng


@pytest.mark.parametrize(("gap", "margin", "exit_code"), [(0, 4, 0), (-6, 1, 3), (-1, 1, 5)])
def test_exit_code_follows_the_true_gap(store, server, gap, margin, exit_code):
    study, versions, rng = create_versions(store, [gap], margin)
    run_week(store, server, study, versions, 1, rng)
    result = invoke_gate("--json")
    document = json.loads(result.output)
    assert (result.exit_code, document["exit_code"]) == (exit_code, exit_code)
    assert document["low"] < gap < document["high"]
    assert all(each["candidate_score"] < each["baseline_score"] for each in document["worse_segments"])


def test_gate_is_undecided_until_the_study_is_stopped(store):
    study, *_ = create_versions(store, [0], 1, reward=1, fee_rate=0, budget=100)
    result = invoke_gate()
    assert (result.exit_code, "USD" in result.output) == (4, True)
    management.set_status(store, study, "stopped")
    assert invoke_gate().exit_code == 5


def test_identical_outputs_pass_a_margin_without_ratings(store):
    study, versions, _ = create_versions(store, [0], 1)
    add_items(store, study, InputFiles(systems={"copy": versions.build_inputs(1).systems["v1"]}))
    result = run_gate(store, study, "v1", "copy")
    assert (result.exit_code, result.gap, result.changed_count) == (0, 0, 0)


@pytest.mark.parametrize("margin", [4, None])
def test_later_version_buys_only_its_differences(store, server, margin):
    gap = 0 if margin else 5
    study, versions, rng = create_versions(store, [gap, gap], margin)
    run_week(store, server, study, versions, 1, rng)
    add_items(store, study, versions.build_inputs(2))
    systems.withdraw_system(store, study, "v0")
    result, rating_count = run_week(store, server, study, versions, 2, rng)
    assert result.verdict == "pass"
    assert rating_count <= 2 * result.changed_count


def test_study_with_a_margin_starts_with_one_system(store, server):
    versions = Versions.draw_sample(np.random.default_rng(0), 20, [])
    study = create_standing_study(store, versions.build_inputs(0), 2)
    assert len(Rater(server, study.link).join().items) == 10


@pytest.mark.parametrize("week", [1, 5])
def test_polling_at_the_margin_rarely_decides(week):
    verdicts = [poll_gate(seed, week, -1.2, 1.2, segment_count=150)[0] for seed in range(30)]
    # A rate of 5% gives more than 4 decisions in 30 runs with a probability of 1.6%.
    assert verdicts.count("undecided") >= 26


def test_markdown_keeps_text_inside_code_spans(store):
    study, *_ = create_versions(store, [0], 1)
    segment = WorseSegment("1", "a|b\n# c", "`x` @team", "<img src=x> [a](b)", 80, 20)
    result = replace(run_gate(store, study, "v0", "v1"), candidate="*v1*", worse_segments=[segment])
    lines = render_markdown(result).splitlines()
    assert "`*v1*`" in lines[0]
    assert lines[-1] == r"| `1` | `a\|b # c` | `` `x` @team `` | `<img src=x> [a](b)` | `-60.00` |"


def test_systems_page_shows_the_gate_and_applies_changes(store, server):
    study, versions, rng = create_versions(store, [0], 4, segment_count=100)
    run_week(store, server, study, versions, 1, rng)
    requester, path = Requester(server, store), "/studies/study/systems"
    page = requester.get(path).text
    assert "Pass: v1" in page
    assert 'aria-label="Quality by version"' in page
    requester.submit_form(f"{path}/replace", [("output", build_text_upload(*range(100)))], system="v1")
    requester.submit_form(f"{path}/withdraw", system="v0")
    ratings = build_text_upload("rater,system,segment,score", "a,v1,1,10", "a,v1,2,90", name="earlier.csv")
    requester.submit_form(f"{path}/import", [("ratings", ratings)])
    assert [each.withdrawn for each in systems.list_systems(store, study)] == [True, True, False]
    assert "Imported ratings from earlier.csv" in requester.get_text("/studies/study")
