"""Runs docs/guides/campaign.md as written, with simulated annotators."""

import re
from pathlib import Path

import pytest
from helpers.campaigns import (
    EsaRater,
    assert_documents_are_complete,
    compute_score,
    load_campaign_ratings,
    write_test_set,
)
from helpers.cli_runner import run_cli
from helpers.guides import Guide, read_code_blocks
from helpers.studies import run_server_process

from adequa.studies.study import find_study

LENGTHS = (5, 3, 4, 2, 6, 3) * 5
EXPECTED_RANKING = ["ONLINE-A", "Team_B", "refA", "GPT-5shot"]


@pytest.mark.slow
def test_campaign_guide_runs_end_to_end(tmp_path, monkeypatch, store):
    monkeypatch.chdir(tmp_path)
    write_test_set(tmp_path, "de", LENGTHS)
    Path("annotators.csv").write_text(read_code_blocks("campaign", "csv")[0])
    Path("corrected.txt").write_text(Path("systems/Team_B.txt").read_text().replace("x0y5", "x0y9"))
    guide = Guide("campaign", tmp_path)

    def run_next_command(name):
        arguments = []
        for token in guide.pop_arguments(name):
            arguments += sorted(Path().glob(token)) if "*" in token else [token]
        return run_cli("", *arguments)

    run_next_command("project")
    run_next_command("new")
    assert "/join/" in run_next_command("project")
    tokens = re.findall(r"/s/([\w-]+)", run_next_command("invite"))
    assert len(tokens) == 4
    with run_server_process(*guide.pop_arguments("serve")[1:], "--port", "0") as server:
        raters = [EsaRater(server.url, token).join() for token in tokens]
        for rater in raters * 2:
            rater.rate_task(lambda item: compute_score(item["translation"]))
        assert "Annotator 3" in run_next_command("annotators")
        assert "from p2 to p4" in run_next_command("reassign")
        assert "keep their ratings" in run_next_command("replace")
        assert "Baseline is withdrawn" in run_next_command("withdraw")
        assert [rater.finish_workload()["step"] for rater in raters] == ["done"] * 4
        run_next_command("stop")

    ratings = load_campaign_ratings(store, find_study(store, "en-de"))
    assert_documents_are_complete(ratings, LENGTHS, EXPECTED_RANKING)
    assert set(ratings.filter(rater="p3")["domain"]) == {"news"}
    assert "By domain" in run_next_command("report")
    rows = re.findall(
        r"(?m)^(\S+) & ([\d.]+) & [\d.]+ to [\d.]+ & (\d) & ([\d-]+) &", Path("en-de.tex").read_text()
    )
    assert [(row[0].replace("\\", ""), *row[2:]) for row in rows] == [
        (system, str(rank), str(rank)) for rank, system in enumerate(EXPECTED_RANKING, 1)
    ]
    run_next_command("export")
    printed_scores = re.findall(r"(?m)^\S+ +([\d.]+) +[\d.]+ to ", run_next_command("analyze"))
    assert printed_scores == [row[1] for row in rows]
    assert not guide.pending_commands
