"""A report stays small however large its study is, and says where the rest is."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from helpers.rating_tables import simulate_rating_table

import adequa
from adequa.cli.questionnaire import show_profile
from adequa.cli.rating import show_analysis
from adequa.reports.questionnaire.report import build_result_tables, render_questionnaire
from adequa.reports.rating import report
from adequa.stats.analysis import analyze
from adequa.stats.ratings import Ratings, Scale

MEGABYTE = 1_000_000


def test_report_size_is_bounded_for_million_item_study(capsys):
    rng, number = np.random.default_rng(0), pl.int_range(1_000_000)
    items = pl.select(
        item=number.cast(pl.String),
        output=number.cast(pl.String),
        system=(number % 200).cast(pl.String),
        segment=(number // 200).cast(pl.String),
        document=pl.lit(None, pl.String),
        metric=pl.lit(None, pl.Float64),
        source=pl.lit("Long. " * 300),
        translation=pl.lit("長い。" * 300),
    )
    rows = items.head(100_000).select(
        "output",
        row=pl.int_range(pl.len()),
        rater="output",
        criterion=pl.lit("score"),
        score=rng.uniform(0, 100, 100_000),
        type=pl.lit("SYSTEM"),
        excluded=False,
    )
    analysis = analyze(Ratings(rows, items, {"score": Scale(0, 100)}), method="mean")
    page = report.render_report(analysis, title="Large")
    assert len(page.encode()) < MEGABYTE
    for name, total in (("items", "1,000,000"), ("raters", "100,000"), ("systems", "200")):
        assert f"of {total} are shown. For all, add --table {name} -o {name}.csv" in page
    show_analysis(analysis)
    stdout = capsys.readouterr().out
    assert len(stdout) < 10_000
    assert "--table systems" in stdout


@pytest.fixture
def stub_charts(monkeypatch):
    """Drawing takes the time, so a chart is blank here, and as large as a real one."""
    monkeypatch.setattr(report.charts, "render_svg", lambda *_: " " * 15_000)
    monkeypatch.setattr(report, "draw_systems_chart", lambda _: " " * 15_000)


def test_many_language_pairs_share_one_page(stub_charts):
    one = adequa.analyze(simulate_rating_table([f"system {n}" for n in range(40)], segments=6), method="mean")
    many = replace(one, criteria={f"pair {n}/score": one.criteria["score"] for n in range(60)})
    page = report.render_report(many, title="Many")
    assert len(page.encode()) < 1.2 * MEGABYTE
    assert "<summary>pair 59/score</summary>" in page
    assert "these results have no charts" in page
    assert "these results have no charts" not in report.render_report(one, title="One")


def test_many_curves_share_one_page(stub_charts):
    one = adequa.curve(simulate_rating_table())
    page = report.render_curves(
        replace(one, criteria=dict.fromkeys(map(str, range(200)), *one.criteria.values())), title=""
    )
    assert len(page.encode()) < MEGABYTE
    assert "first of 200 are shown" in page


def test_report_of_a_questionnaire_at_its_limits_stays_small(capsys):
    rng = np.random.default_rng(0)
    system, indicator = np.divmod(np.arange(100 * 100), 100)
    scores = {"system": system, "indicator": [f"Indicator {n}" for n in indicator]}
    profile = adequa.questionnaire(pl.DataFrame(scores | {"score": rng.random(len(system)).round(2)}))
    page = render_questionnaire(profile, title="Large")
    assert len(page.encode()) < MEGABYTE
    assert "The 40 best of 100 are shown. For all, add --json" in page
    show_profile(profile)
    assert len(capsys.readouterr().out) < 20_000
    whole = build_result_tables(profile, whole=True)["Indicator scores"]
    assert (len(whole.rows), len(whole.columns)) == (100, 102)
