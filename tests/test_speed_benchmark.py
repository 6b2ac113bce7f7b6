"""The speed benchmark runs and evaluates its results correctly. No test asserts on a timing."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmark reads /proc")


def test_benchmark_selection_writes_results(tmp_path):
    options = ["--small", "--only", "target help|^questionnaire", "--json", tmp_path / "run.json"]
    result = subprocess.run(
        [sys.executable, "-m", "benchmarks.speed", *options], cwd=ROOT, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    assert "| `adequa --help` |" in result.stdout
    rows = json.loads((tmp_path / "run.json").read_text())["rows"]
    assert [(row["name"], row["interface"]) for row in rows if row["row"] == "feature"] == [
        ("--help", "command"),
        ("questionnaire", "command"),
        ("questionnaire", "library"),
    ]


@pytest.mark.parametrize(
    ("measured", "baseline", "verdict"),
    [(4, 17, "**no**"), (3, 17, "yes"), (1, 17, "goal"), (1, None, "not measured")],
)
def test_timing_is_evaluated_by_its_ratio_to_the_baseline_tool(monkeypatch, measured, baseline, verdict):
    monkeypatch.syspath_prepend(ROOT)
    from benchmarks.speed.results import Bound, Target

    bound = Bound(5, 10, at_least=True, on_ratio=True)
    assert Target("work", "seconds", measured, bound, "peer", baseline, inverse=True).verdict == verdict


@pytest.mark.parametrize("stored", [[1, 2], [1, 2, 3, 3], [1, 2, 4]])
def test_lost_or_duplicated_answer_invalidates_a_load_result(monkeypatch, stored):
    monkeypatch.syspath_prepend(ROOT)
    from benchmarks.speed.load import CaseError, check_answers_stored

    check_answers_stored([1, 2, 3], [3, 2, 1])
    with pytest.raises(CaseError, match="Of 3 acknowledged answers"):
        check_answers_stored([1, 2, 3], stored)
