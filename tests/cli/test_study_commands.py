"""The study commands, as real processes."""

import json
import re

import httpx
import polars as pl
import pytest
from helpers.studies import Rater, build_sample_inputs, make_study, run_server_process, run_subprocess

from adequa.cli.output import print_line
from adequa.reports.rating import reporter
from adequa.simulation import run_simulation
from adequa.studies import management
from adequa.studies.input_files import InputFiles
from adequa.studies.study import find_study


def assert_close(actual, expected):
    if isinstance(actual, dict):
        assert actual.keys() == expected.keys()
        for key in actual:
            assert_close(actual[key], expected[key])
    elif isinstance(actual, list):
        assert len(actual) == len(expected)
        for actual_element, expected_element in zip(actual, expected, strict=True):
            assert_close(actual_element, expected_element)
    else:
        assert actual == pytest.approx(expected, abs=1e-6)


def test_commands_run_from_text_files_to_a_report(tmp_path, store):
    for name, text in {"src.txt": "uno {}", "a=1.txt": "one {}", "b.txt": "won {}"}.items():
        (tmp_path / name).write_text("".join(text.format(n) + "\n" for n in range(12)))
    files = ["--source", "src.txt", "--system", "base+ft=a=1.txt", "--system", "2024=b.txt"]
    assert run_subprocess("new", "trial", "--pair", "es-en", *files, "--json", cwd=tmp_path)["items"] == 24
    unrated = json.loads(reporter.compute_rating_results(store, find_study(store, "trial")).to_json())[
        "criteria"
    ]["fluency"]
    assert [item["score"] for item in unrated["items"]] == [None] * 24
    result = run_subprocess("simulate", "trial", "--raters", 8, "--json")
    assert set(result["raters"].values()) == {"careful", "biased", "careless"}
    report = run_subprocess("report", "trial", "--json", "-o", tmp_path / "report.html")
    assert {row["system"] for row in report["criteria"]["adequacy"]["systems"]} == {"base+ft", "2024"}
    assert "simulated" in (tmp_path / "report.html").read_text(encoding="utf-8")
    run_subprocess("export", "trial", "-o", tmp_path / "trial.xlsx")
    assert_close(run_subprocess("analyze", tmp_path / "trial.xlsx", "--json"), report)


@pytest.mark.parametrize("suffix", [".csv", ".jsonl"])
def test_export_analysis_matches_study_report(store, server, tmp_path, suffix):
    import adequa

    outputs = build_sample_inputs(8, ["A", "B"])
    study = make_study(
        store,
        InputFiles(source=outputs.source, systems={**outputs.systems, "C": outputs.systems["A"]}),
        ratings_per_item=None,
    )
    run_simulation(store, study, server, 6)
    management.set_rater_excluded(store, study, "p2")
    management.add_study_items(store, study, build_sample_inputs(1, first=9))
    (tmp_path / f"export{suffix}").write_bytes(reporter.export_ratings(store, study, suffix))
    from_file = adequa.analyze(tmp_path / f"export{suffix}").to_json()
    assert_close(json.loads(from_file), json.loads(reporter.compute_rating_results(store, study).to_json()))


def test_api_submitted_ratings_match_file_analysis(data, store, server):
    directory = data / "likert-zh-en"
    segments, ratings = (
        pl.read_csv(directory / name, infer_schema=False) for name in ("segments.csv", "ratings.csv")
    )
    settings = ["--pair", "zh-en", "--protocol", "adequacy", "--ratings-per-item", 25, "--no-screening"]
    run_subprocess("new", "likert", "--from", directory / "segments.csv", *settings)
    study = find_study(store, "likert")
    ids = {
        (source.strip(), translation.strip()): item
        for item, source, translation in segments.fill_null("").rows()
    }
    names = {}
    for (name,), rater_rows in ratings.group_by("rater", maintain_order=True):
        scores = dict(rater_rows.select("item", "score").rows())
        names[f"p{len(names) + 1}"] = name
        rater = Rater(server, study.link).join()
        rater.rate_all_tasks(
            lambda item, s=scores: int(s[ids[item["source"].strip(), item["translation"].strip()]])
        )
    for method in ("model", "hybrid"):
        actual = run_subprocess("report", "likert", "--method", method, "--json")
        expected = run_subprocess("analyze", directory / "ratings.csv", "--method", method, "--json")
        assert actual["warnings"] == expected["warnings"]
        actual, expected = actual["criteria"]["adequacy"], expected["criteria"]["score"]
        assert sum(item["n"] for item in actual["items"]) == 2500
        # Only the study has the texts, and so knows the segments.
        assert_close(
            *({i["item"]: i | {"segment": None} for i in side["items"]} for side in (actual, expected))
        )
        by_name = {names[r["rater"]]: r | {"rater": names[r["rater"]]} for r in actual["raters"]}
        assert_close(by_name, {r["rater"]: r for r in expected["raters"]})
        assert_close(*(side["agreement"] | {"rater_pairs": None} for side in (actual, expected)))


def test_study_rejects_mixing_real_with_simulated_answers(store, server):
    study = make_study(store)
    run_simulation(store, study, server, 3)
    assert Rater(server, study.link).post("consent", {"agree": True})["step"] == "closed"
    run_subprocess("simulate", "study", "--clear")
    assert Rater(server, study.link).join().rate_all_tasks()["progress"]["answered"] == 20
    assert "real answers" in run_subprocess("simulate", "study", "--url", server, expect_success=False)
    analysis = reporter.compute_rating_results(store, study).analysis
    assert (analysis.ratings.simulated, analysis.ratings.rows["rater"].n_unique()) == (False, 1)


def test_first_start_prints_local_sign_in_instructions(store):
    make_study(store)
    with run_server_process() as process:
        assert process.url.startswith("http://127.0.0.1:")
        printed = "".join(process.stdout.readline() for _ in range(3))
        assert "only on this machine" in printed
        token = re.search(r"/sign-in/(\w+)", printed)[1]
        attempts = [
            httpx.post(f"{process.url}/sign-in", data={"token": token}, trust_env=False) for _ in range(2)
        ]
        assert [response.status_code for response in attempts] == [303, 404]
        used_port = process.url.rpartition(":")[2]
        assert "Cannot listen" in run_subprocess("serve", "--port", used_port, expect_success=False)


def test_public_url_is_the_address_in_links(store):
    make_study(store)
    with run_server_process("--port", "0", "--public-url", "https://rate.example.org/"):
        printed = run_subprocess("invite", "study", "Reviewer 1")
    assert "https://rate.example.org/s/" in printed
    assert "only on this machine" not in printed


def test_studies_are_isolated_per_requester(store):
    assert "/sign-in/" in run_subprocess("user", "add", "second", "--json")["link"]
    make_study(store)
    make_study(store, owner="second")
    assert "--owner" in run_subprocess("pause", "study", expect_success=False)
    run_subprocess("pause", "study", "--owner", "second")
    assert [study["state"] for study in run_subprocess("list", "--json")["studies"]] == ["paused", "open"]


def test_demo_creates_example_studies(store, server):
    """A study that has an example's name is kept. The chat example, the slowest, has a test of its own."""
    existing_study = make_study(store, name="demo-chat")
    run_subprocess("demo", "--no-serve")
    assert find_study(store, "demo-chat").link == existing_study.link
    analysis = reporter.compute_rating_results(store, find_study(store, "demo-rating")).analysis
    assert analysis.ratings.simulated
    assert analysis.criteria["adequacy"].systems["system"].to_list()[2:] == ["Cedar", "Dogwood"]
    assert Rater(server, find_study(store, "demo-try").link).join().state["step"] == "screening"


def test_narrow_terminal_does_not_wrap_links(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    link = f"https://rate.example.org/sign-in/{'a' * 48}"
    print_line(f"Sign in: {link}")
    assert link in capsys.readouterr().out
