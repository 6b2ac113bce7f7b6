"""Files of tables, and the report's cards for errors, groups and two systems side by side."""

import json
import re
import shutil
import subprocess

import polars as pl
import pytest
from helpers.rating_tables import simulate_rating_table
from helpers.studies import build_sample_inputs, make_study
from markdown_it import MarkdownIt
from typer.testing import CliRunner

from adequa.cli import app
from adequa.errors import InputError
from adequa.reports.formatting import shorten_names
from adequa.reports.rating.differences import TextRun, split_at_spans
from adequa.simulation import run_simulation

INJECTION_PAYLOADS = (r"[1]*a_b & 5% {\input x} $#~^--", "=cmd|<b>x</b> `y` ![z](u)")


def run_command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


@pytest.fixture
def ratings_path(tmp_path):
    spans = json.dumps([{"start": 2, "end": 5, "severity": "major", "category": "<i>Style</i>_1"}])
    simulate_rating_table(INJECTION_PAYLOADS).with_columns(
        translation=pl.lit("😀 <b> bad"),
        spans=pl.when(pl.col("score") < 4).then(pl.lit(spans)).otherwise(pl.lit("[]")),
        domain=pl.format("d&{}", pl.col("segment").cast(pl.Int64) % 2),
    ).write_csv(tmp_path / "ratings.csv")
    return tmp_path / "ratings.csv"


def test_markdown_renders_names_as_they_are(ratings_path, tmp_path):
    run_command("analyze", ratings_path, "--by", "domain", "-o", tmp_path / "t.md")
    tokens = MarkdownIt().enable("table").parse((tmp_path / "t.md").read_text(encoding="utf-8"))
    cells = [token.children for token in tokens if token.type == "inline"]
    texts = {children[0].content for children in cells if len(children) == 1 and children[0].type == "text"}
    assert {*INJECTION_PAYLOADS, "d&1", "95% interval"} <= texts


def test_latex_systems_table_has_expected_markup(ratings_path, tmp_path):
    run_command("analyze", ratings_path, "--method", "wmt", "--table", "systems", "-o", tmp_path / "t.tex")
    text = (tmp_path / "t.tex").read_text(encoding="utf-8")
    escaped = (
        r"{[}1]{*}a\_b \& 5\% \{\textbackslash{}input x\} \$\#\textasciitilde{}\textasciicircum{}-{}- & "
    )
    assert f"\\midrule\n{escaped}" in text
    assert re.search(r"\\midrule\n=cmd\\textbar.* & \$-\$0\.\d{3} & ", text)
    assert r"System & Score & 95\% interval & Raw & Cluster & Ratings \\" in text


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex with booktabs")
def test_latex_compiles(ratings_path, tmp_path):
    run_command("analyze", ratings_path, "--by", "domain", "-o", tmp_path / "t.tex")
    paper = r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{t}\end{document}"
    (tmp_path / "paper.tex").write_text(paper)
    subprocess.run(
        ["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, check=True, stdin=subprocess.DEVNULL
    )
    assert (tmp_path / "paper.pdf").stat().st_size


def test_data_files_hold_the_numbers_of_the_json(ratings_path, tmp_path):
    result = json.loads(
        run_command("analyze", ratings_path, "--json", "--table", "items", "-o", tmp_path / "items.xlsx")
    )
    result = result["criteria"]["score"]
    scores = pl.read_excel(tmp_path / "items.xlsx")["score"].to_list()
    assert scores == pytest.approx([item["score"] for item in result["items"]])
    run_command("analyze", ratings_path, "-o", tmp_path / "systems.csv")
    systems = pl.read_csv(tmp_path / "systems.csv")
    assert systems["low"].to_list() == pytest.approx([system["low"] for system in result["systems"]])
    assert not systems["system"].str.starts_with("=").any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--table", "items"], "picks what -o writes"),
        (["--table", "groups", "-o", "never.csv"], "Name a column with --by"),
        (["--table", "sytems", "-o", "never.csv"], "no table 'sytems'"),
        (["--pair", "en-de"], "name no languages"),
    ],
)
def test_invalid_option_error_includes_remedy(ratings_path, options, message):
    with pytest.raises(InputError, match=message):
        run_command("analyze", ratings_path, *options)


def test_tables_never_overwrite_their_input(ratings_path):
    with pytest.raises(InputError, match="overwrite its own input"):
        run_command("analyze", ratings_path, "-o", ratings_path)


def test_two_system_comparison_appears_in_every_output(ratings_path, tmp_path):
    assert "😀 [<b>] bad" in run_command("analyze", ratings_path, "--compare", *INJECTION_PAYLOADS)
    document = json.loads(
        run_command(
            "analyze", ratings_path, "--compare", *INJECTION_PAYLOADS, "--json", "-o", tmp_path / "r.html"
        )
    )
    gaps = [abs(segment["gap"]) for segment in document["criteria"]["score"]["comparison"]["segments"]]
    assert len(gaps) == 20
    assert gaps == sorted(gaps, reverse=True)
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert '😀 <mark class="major" title="major">&lt;b&gt;</mark> bad' in page
    assert not re.search("<(b|i|script)>", page)


def test_overlapping_spans_show_the_highest_severity():
    spans = [(0, 4, "minor"), (2, 5, "major"), (None, None, "major"), (6, 99, "odd")]
    pieces = split_at_spans(
        "abcdefg", [dict(zip(("start", "end", "severity"), span, strict=True)) for span in spans]
    )
    assert pieces == [TextRun("ab", "minor"), TextRun("cde", "major"), TextRun("f"), TextRun("g", "minor")]


def test_study_takes_the_same_options_as_its_export(store, server, tmp_path):
    run_simulation(store, make_study(store, build_sample_inputs(6), ratings_per_item=2), server, 4)
    run_command("export", "study", "-o", tmp_path / "export.csv")
    options = ["--method", "mean", "--by", "rater", "--compare", "A", "B", "-o"]
    displayed = run_command("report", "study", *options, tmp_path / "study.md")
    run_command("analyze", tmp_path / "export.csv", *options, tmp_path / "file.md")
    assert "Where A and B differ most" in displayed
    tables = (tmp_path / "study.md").read_text(encoding="utf-8")
    assert "By rater (simulated ratings)" in tables
    assert tables == (tmp_path / "file.md").read_text(encoding="utf-8")


def test_long_names_keep_the_part_that_differs():
    names = [
        "newstest2015.online-B.fi-en.txt",
        "newstest2015.online-A2.fi-en.txt",
        "newstest2015.UoS.fi-en.txt",
    ]
    assert shorten_names(names, 22) == ["online-B", "online-A2", "UoS"]
