"""Runs the scripts of docs/guides/release-gate.md against a real server, with simulated raters."""

import re
import runpy
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from helpers.cli_runner import run_cli
from helpers.guides import Guide, read_code_blocks
from helpers.simulated_versions import Versions, collect_until_closed
from helpers.studies import run_server_process
from typer.testing import CliRunner

import adequa
from adequa.cli import app
from adequa.studies.study import find_study

SEGMENT_COUNT = 250


def test_five_weekly_versions_reach_their_verdicts(store, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rng, guide = np.random.default_rng(0), Guide("release-gate", tmp_path)
    versions = Versions.draw_sample(rng, SEGMENT_COUNT, [2, 2, 2, 2, -5])
    input_files = versions.build_inputs(*range(6))
    for name, upload in {"src": input_files.source, **input_files.systems}.items():
        Path(f"{name}.txt").write_bytes(upload.content)
    for name, script in zip(
        ("create.py", "evaluate.py"), read_code_blocks("release-gate", "python"), strict=True
    ):
        Path(name).write_text(script)
    monkeypatch.setenv(
        "ADEQUA_TOKEN", re.search(r"adequa_\w+", run_cli("", *guide.pop_arguments("token")))[0]
    )

    with run_server_process() as server:
        monkeypatch.setenv("ADEQUA_URL", server.url)
        runpy.run_path("create.py")
        study, exit_codes = find_study(store, "weekly"), []
        client = adequa.Client(server.url).get_study("weekly")
        client.extend(max_per_person=10)

        class RatingClock:
            """Stands in for the client's `time`. The raters work while the script sleeps."""

            monotonic = staticmethod(time.monotonic)

            @staticmethod
            def sleep(_):
                collect_until_closed(store, server.url, study, versions, rng)

        monkeypatch.setattr("adequa.library.client.time", RatingClock)
        for week in range(1, 6):
            monkeypatch.setattr(sys, "argv", ["evaluate.py", f"v{week - 1}", f"v{week}"])
            with pytest.raises(SystemExit) as exit_info:
                runpy.run_path("evaluate.py")
            exit_codes.append(exit_info.value.code)
        assert exit_codes == [0, 0, 0, 0, 3]
        assert capsys.readouterr().out.count("saves rating 200 of them") == 5
        assert client.get_progress().answers < 5 * SEGMENT_COUNT

        client.withdraw_system("v5", withdrawn=False)
        arguments = [server.url if each == "$ADEQUA_URL" else each for each in guide.pop_arguments("gate")]
        remote = CliRunner().invoke(app, arguments)
    local = CliRunner().invoke(app, [each for each in arguments if each not in ("--server", server.url)])
    assert (remote.exit_code, remote.output) == (3, local.output)
    assert "Fail: `v5` is significantly worse" in remote.output
