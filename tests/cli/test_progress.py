"""Long work shows its stages in a terminal, and leaves standard output to the result."""

import json
import os
import subprocess
import sys
from contextlib import suppress

import pytest
from helpers.rating_tables import simulate_rating_table

import adequa
from adequa.progress import use_progress_listener


def test_terminal_progress_does_not_corrupt_json_output(tmp_path):
    pty = pytest.importorskip("pty")
    simulate_rating_table().write_csv(tmp_path / "ratings.csv")
    screen, terminal = pty.openpty()
    line = [sys.executable, "-m", "adequa", "analyze", tmp_path / "ratings.csv", "--json"]
    displayed = b""
    with (tmp_path / "out.json").open("wb") as out:
        process = subprocess.Popen(line, stdout=out, stderr=terminal, env=os.environ | {"TERM": "xterm"})
    os.close(terminal)
    with suppress(OSError):  # Raised when the terminal closes.
        while chunk := os.read(screen, 4096):
            displayed += chunk
    os.close(screen)
    assert process.wait() == 0
    assert b"Reading the ratings" in displayed
    assert b"Fitting the rater model" in displayed
    assert json.loads((tmp_path / "out.json").read_bytes())["method"] == "model"


@pytest.mark.parametrize(
    ("work", "name"),
    [
        (lambda table: adequa.replay(table, budget=40), "Buying ratings"),
        (adequa.curve, "Drawing panels of raters"),
        (lambda table: adequa.analyze(table.head(18), by="segment"), "Scoring each group"),
    ],
)
def test_progress_bar_is_monotonic(work, name, monkeypatch):
    monkeypatch.setattr("adequa.stats.groups._MAX_BATCH_SIZE", 1)
    updates = []
    with use_progress_listener(lambda *report: updates.append(report)):
        work(simulate_rating_table())
    shares = [share for stage, share in updates if stage == name]
    assert len(shares) > 2
    assert shares == sorted(shares)
    assert shares[0] == 0 < shares[-1] < 1
