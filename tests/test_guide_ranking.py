"""Runs docs/guides/ranking.md as written, and checks the errors for common usage mistakes."""

import random
import re
import shutil
import socket
from pathlib import Path

import polars as pl
import pytest
from helpers.cli_runner import run_cli
from helpers.guides import Guide
from helpers.studies import Rater, require_dependency, run_server_process

import adequa
from adequa.errors import AdequaError
from adequa.studies.participants import admission
from adequa.studies.study import find_study

QUALITY = {"online": 90, "tuned": 65, "large": 65, "base": 40, "late": 15}
SOURCE_OPTIONS = "--pair de-en --source src.txt"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_text_files(20)


def write_text_files(segments):
    lengths = random.Random(0).choices(range(1, 30), k=segments)
    for name in ("src", *QUALITY):
        Path(f"{name}.txt").write_text("".join(f"{name} {n}{' word' * k}\n" for n, k in enumerate(lengths)))


def simulate_raters(store, url, rater_count, seed):
    """Rate with simulated raters who identify each system by its first word and differ in bias."""
    study, rng = find_study(store, "news"), random.Random(seed)
    with store.read() as connection:
        key = [
            each.options[each.correct] for each in admission.load_screening_questions(connection, study.id)
        ]
    # All raters join before any answers, so each gets a task.
    raters = [Rater(url, study.link).join() for _ in range(rater_count)]
    for rater in raters:
        questions_with_keys = zip(rater.state["questions"], key, strict=True)
        rater.post(
            "screening",
            {"answers": [question["options"].index(correct) for question, correct in questions_with_keys]},
        )
    while active_raters := [
        (bias, rater) for bias, rater in enumerate(raters) if rater.state["step"] == "task"
    ]:
        for bias, rater in active_raters:
            body = rater.build_answers(
                lambda item, bias=bias: get_true_quality(item["translation"]) - bias + rng.randint(-2, 2)
            )
            for answer in body["answers"]:
                answer["value"]["spans"] = []
            rater.post(rater.task_path, body)


def get_true_quality(translation):
    """Return the true score. "tuned" and "large" have equal means and win alternate segments."""
    system, segment, *_ = translation.split()
    return QUALITY[system] + {"tuned": 5, "large": -5}.get(system, 0) * (-1) ** int(segment)


def test_ranking_guide_runs_end_to_end(tmp_path, store):
    guide = Guide("ranking", tmp_path)

    def run_next_command(name):
        return run_cli("", *guide.pop_arguments(name))

    created = guide.run_command("new")
    assert "Systems: base, large, tuned, online." in created
    assert "agreement: 80 scored" in created
    with run_server_process(*guide.pop_arguments("serve")[1:], "--port", "0") as server:
        printed = server.stdout.readline() + server.stdout.readline()
        link = server.url + re.search(r"/s/\w+", created)[0]
        assert f"Link for raters of news: {link}" in printed

        run_next_command("simulate")
        assert "This is a rehearsal" in run_next_command("report")
        assert "8 simulated raters gave" in (tmp_path / "rehearsal.html").read_text(encoding="utf-8")
        assert link in run_next_command("simulate")

        simulate_raters(store, server.url, 6, seed=1)
        interim_report = run_next_command("report")
        assert interim_report.startswith("online is the best system.")
        assert "Too close to order: large and tuned." in interim_report
        assert run_next_command("add") == "Added to news: 20 items.\nagreement: 100 scored, 0 missing.\n"
        simulate_raters(store, server.url, 4, seed=2)
        run_next_command("stop")

    assert "news is stopped" in run_next_command("report")
    table = (tmp_path / "ranking.tex").read_text(encoding="utf-8")
    rows = re.findall(r"(?m)^(\w+) & [\d.]+ & [\d.]+ to [\d.]+ & (\d) & ([\d-]+) &", table)
    assert {name: (int(cluster), ranks) for name, cluster, ranks in rows} == {
        "online": (1, "1"),
        "tuned": (2, "2--3"),
        "large": (2, "2--3"),
        "base": (3, "4"),
        "late": (4, "5"),
    }
    assert r"\label{tab:ranking}" in table
    assert "of 100 translations (5 systems, 20 segments)" in table.replace("\n% ", " ")
    run_next_command("export")
    pl.read_csv("ratings.csv", infer_schema=False).drop("^participants.*$").write_csv("public.csv")
    adequa.analyze("public.csv").write_tables(tmp_path / "ranking.tex")
    assert (tmp_path / "ranking.tex").read_text(encoding="utf-8") == table
    assert not guide.pending_commands


def test_mismatched_files_are_reported_at_creation(tmp_path):
    write_text_files(40)
    lines = (tmp_path / "base.txt").read_text().splitlines(keepends=True)
    (tmp_path / "shifted.txt").write_text("".join([*lines[:10], *lines[11:], "The end.\n"]))
    assert run_cli(f"new sound {SOURCE_OPTIONS} --system base.txt large.txt --json")["warnings"] == []
    assert run_cli(f"new {SOURCE_OPTIONS} --system base.txt again=base.txt shifted.txt src.txt slips --json")[
        "warnings"
    ] == [
        "The system 'src' repeats the source. Check its file.",
        "These systems have the same text throughout: base, again.",
        "Line lengths do not follow the source's in: shifted. Check that lines match up.",
    ]
    assert run_cli("add sound --source src.txt --system shifted.txt --json")["warnings"] == [
        "Line lengths do not follow the source's in: shifted. Check that lines match up."
    ]


def test_added_system_with_different_source_is_reported():
    run_cli(f"new news {SOURCE_OPTIONS} --system base.txt")
    [warning] = run_cli("add news --source large.txt --system late.txt --json")["warnings"]
    assert warning.startswith("Of the study's 40 segments, base has 20 and late has 20.")


@pytest.mark.parametrize(
    ("line", "remedy"),
    [
        (f"new news {SOURCE_OPTIONS} --system large.txt", "`adequa add` adds to a study"),
        (f"new other {SOURCE_OPTIONS} --system base.txt base=large.txt", "Two systems are named 'base'"),
        ("new other --pair en-de --system late.txt", "Give the source file too"),
        ("report nwes", "The studies are: news."),
    ],
)
def test_usage_error_names_its_remedy(line, remedy):
    run_cli(f"new news {SOURCE_OPTIONS} --system base.txt")
    with pytest.raises(AdequaError, match=remedy):
        run_cli(line)


def test_port_in_use_suggests_another_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        with pytest.raises(AdequaError, match=f"is in use.*--port {port + 1}"):
            run_cli(f"serve --port {port}")


def test_engine_can_be_added_to_running_study(tmp_path, store):
    require_dependency(shutil.which("apertium"), "Apertium")
    (tmp_path / "src.txt").write_text("A dog.\nA cat.\n")
    (tmp_path / "base.txt").write_text("Un can.\nUn gato.\n")
    run_cli("new pets --pair en-es --source src.txt --system base.txt")
    added = run_cli("add pets --source src.txt --engine apertium --json")
    assert (added["items"], added["identical"], added["warnings"]) == (2, 1, [])
    items = run_cli("report pets --json")["criteria"]["adequacy"]["items"]
    assert [item["item"] for item in items] == ["base:1", "base:2", "apertium:1", "apertium:2"]
