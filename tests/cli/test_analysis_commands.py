import json
import subprocess
import sys

import polars as pl
import pytest
from helpers.rating_tables import simulate_rating_table
from helpers.studies import Rater, make_study, run_subprocess
from typer.main import get_command
from typer.testing import CliRunner

import adequa
from adequa.cli import app
from adequa.cli.help import SECTIONS
from adequa.errors import InputError


@pytest.fixture
def ratings_path(tmp_path):
    simulate_rating_table().write_csv(tmp_path / "ratings.csv")
    return tmp_path / "ratings.csv"


def invoke_command(*arguments):
    result = CliRunner().invoke(app, [str(each) for each in arguments], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_analyze_prints_only_json_while_it_writes_the_report(ratings_path, tmp_path):
    document = json.loads(invoke_command("analyze", ratings_path, "--json", "-o", tmp_path / "report.html"))
    result = document["criteria"]["score"]
    assert {"item", "score", "low", "high", "n"} <= set(result["items"][0])
    assert [(system["system"], system["cluster"]) for system in result["systems"]] == [
        ("good", 1),
        ("poor", 2),
    ]
    assert "method:model" in document["signature"]
    assert "good is the best system." in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_result_is_independent_of_input_type(ratings_path):
    import pandas as pd

    expected = json.loads(invoke_command("analyze", ratings_path, "--method", "hybrid", "--json"))[
        "criteria"
    ]["score"]
    for source in (str(ratings_path), simulate_rating_table(), pd.read_csv(ratings_path)):
        assert (
            adequa.analyze(source, method="hybrid").to_dict()["criteria"]["score"]["items"]
            == expected["items"]
        )


def analyze_with_column_options(tmp_path):
    (tmp_path / "r.csv").write_text("thing,who,mark\na,x,-1\na,y,2\n")
    (tmp_path / "g.csv").write_text("thing,score\na,2\n")
    columns = [f"--column={each}" for each in ("item=thing", "rater=who", "score=mark")]
    options = [*columns, "--scale", "-3-3", "--gold", tmp_path / "g.csv", "--method", "mean", "--json"]
    return json.loads(invoke_command("analyze", tmp_path / "r.csv", *options))["criteria"]["score"]


def test_scale_option_overrides_inference(tmp_path):
    result = analyze_with_column_options(tmp_path)
    assert result["scale"] == {"low": -3, "high": 3, "step": 1}


def test_column_mapping_leaves_gold_score_header_unchanged(tmp_path):
    result = analyze_with_column_options(tmp_path)
    assert result["versus_gold"]["mae"] == 1.5


def test_names_are_escaped_in_terminal_output(tmp_path):
    simulate_rating_table(("[red]a[/x] :smile:", "b\x1b[2Jc")).write_ndjson(tmp_path / "r.jsonl")
    displayed = invoke_command("analyze", tmp_path / "r.jsonl")
    assert "[red]a[/x] :smile: is the best system." in displayed
    assert "b\\x1b[2Jc" in displayed
    assert "\x1b" not in displayed


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--method", "meen"], "no method 'meen'"),
        (["--scale", "five"], "as in 1-5"),
        (["--scale", "5-1"], "lowest score to its highest"),
        (["--column", "rater"], "needs two names"),
        (["-o", "scores.json"], "use --json"),
        (["-o", f"{__file__}/report.html"], "cannot be written"),
    ],
)
def test_invalid_option_error_includes_remedy(ratings_path, options, message):
    with pytest.raises(InputError, match=message):
        invoke_command("analyze", ratings_path, *options)


def test_report_never_overwrites_its_input(ratings_path):
    with pytest.raises(InputError, match="overwrite its own input"):
        invoke_command("analyze", ratings_path, "-o", ratings_path)


@pytest.mark.parametrize(
    ("command", "name", "options", "message"),
    [
        ("export", "adequa.sqlite3", ["--format", "seg-score"], "database"),
        ("export", "adequa.sqlite3-wal", ["--format", "seg-score"], "database"),
        ("export", "adequa.sqlite3", [], "must end in"),
        ("export", "out.xlsx", ["--format", "seg-score"], "not a .xlsx file"),
        ("report", "adequa.sqlite3", [], "End the name"),
        ("report", "out.pdf", [], "End the name"),
    ],
)
def test_invalid_output_path_is_rejected(store, server, home, command, name, options, message):
    Rater(server, make_study(store, protocol="adequacy").link).join().rate_task()
    with pytest.raises(InputError, match=message):
        invoke_command(command, "study", "-o", home / name, *options)
    assert not list(home.glob("out.*"))


def test_help_lists_every_command_in_a_section():
    assert sorted(" ".join(SECTIONS.values()).split()) == sorted(get_command(app).commands)
    assert "Analyse a file:\n  curve" in invoke_command("--help-all")


def test_curve_writes_html_report(ratings_path, tmp_path):
    assert "against held-out raters" in invoke_command("curve", ratings_path, "-o", tmp_path / "curve.html")
    assert (tmp_path / "curve.html").read_text(encoding="utf-8").count("<svg") == 2


def test_curve_json_error_decreases_with_rating_count(ratings_path, tmp_path):
    points = json.loads(invoke_command("curve", ratings_path, "--json"))["criteria"]["score"]["points"]
    means = [point["mae"] for point in points if point["method"] == "mean"]
    assert means[0] > means[1] > means[2]


def test_replay_depends_only_on_the_selected_rows(ratings_path):
    document = json.loads(invoke_command("replay", ratings_path, "--budget", 100, "--seed", 1, "--json"))
    assert 0 < len(document["used"]) <= 100
    items = document["criteria"]["score"]["items"]
    assert sum(item["n"] for item in items) == len(document["used"])
    assert document["criteria"]["score"]["agreement"]["alpha"] is None
    is_selected = pl.int_range(pl.len()).is_in(document["used"])
    altered = simulate_rating_table().with_columns(
        score=pl.when(is_selected).then("score").otherwise(6 - pl.col("score"))
    )
    repeated = adequa.replay(altered, budget=100, seed=1)
    assert list(repeated.used) == document["used"]
    assert repeated.items["score"].to_list() == pytest.approx([item["score"] for item in items])


def test_language_pairs_share_a_replay_budget():
    table = pl.concat(simulate_rating_table().with_columns(pair=pl.lit(pair)) for pair in ("en-de", "en-cs"))
    used = adequa.replay(table, budget=101).used
    assert (sum(row < 240 for row in used), sum(row >= 240 for row in used)) == (50, 51)


def test_results_render_in_a_notebook():
    table = simulate_rating_table(("<b>", "poor"))
    result = adequa.analyze(table)
    assert repr(result).startswith("<b> is the best system.")
    assert "<table" in result._repr_html_()
    assert "<b>" not in result._repr_html_()
    assert "held-out raters" in adequa.curve(table)._repr_html_()


def test_cli_import_loads_no_heavy_dependency():
    heavy_modules = {"polars", "numpy", "scipy", "sqlalchemy", "jinja2"}
    code = f"import sys, adequa.cli; print(*{heavy_modules} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


def test_output_tolerates_unencodable_characters(tmp_path, monkeypatch):
    simulate_rating_table(("甲", "poor")).write_csv(tmp_path / "ratings.csv")
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    assert run_subprocess("analyze", tmp_path / "ratings.csv").startswith(r"\u7532 is the best system.")
