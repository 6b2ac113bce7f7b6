import re
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from axe_playwright_python.sync_playwright import Axe
from helpers.chromium import launch_chromium
from helpers.rating_tables import SLIDER, build_gold_table, build_item_ratings, simulate_rating_table
from playwright.sync_api import sync_playwright

from adequa.formats.ratings.reader import read_ratings
from adequa.reports.rating.charts import draw_systems_chart
from adequa.reports.rating.report import render_report
from adequa.reports.rating.summary import summarize_analysis
from adequa.stats.analysis import analyze

MARKUP = '<script>x</script> "&amp;'


@pytest.fixture(scope="module")
def full_report():
    """Every card and chart, with markup wherever a user's text goes."""
    table = simulate_rating_table((MARKUP, "poor"), raters=8).with_columns(
        pl.col("rater") + MARKUP, translation=pl.lit("x<y <unk> AT&amp;T")
    )
    ratings = read_ratings(table)
    start = datetime(2024, 5, 1, tzinfo=UTC)
    times = [(start + timedelta(minutes=k)).isoformat() for k in range(table.height)]
    rows = ratings.rows.with_columns(time=pl.Series(times), seconds=20.0)
    gold = build_gold_table((item, 2 + k % 4) for k, item in enumerate(ratings.items["item"]))
    return render_report(
        analyze(replace(ratings, rows=rows, simulated=True), gold=gold),
        title=MARKUP,
        facts={MARKUP: MARKUP},
        tables={"Comments": pl.DataFrame({MARKUP: [MARKUP, None]})},
        reward_per_rating=0.05,
    )


def test_report_contains_all_standard_charts(full_report):
    assert set(re.findall(r'<svg role="img" aria-label="([^"]*)"', full_report)) >= {
        "Signed error of single ratings",
        "Absolute error of single ratings",
        "Signed error by gold score",
        "Absolute error by gold score",
        "Error by number of raters",
        "Variance of that error",
        "Raters over time",
        "Hourly pay",
    }
    assert "20 raters" in full_report
    assert "The median rater: 9.00" in full_report


@pytest.mark.browser
def test_report_renders_correctly_in_offline_browser(full_report, tmp_path):
    path = tmp_path / "report.html"
    path.write_text(full_report, encoding="utf-8")
    with sync_playwright() as playwright:
        browser = launch_chromium(playwright)
        page = browser.new_page(viewport={"width": 360, "height": 700})
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        assert requests == [path.as_uri()]
        assert page.locator("script").count() == 0
        assert page.inner_text("h1") == f"{MARKUP} simulated"
        assert page.inner_text(".verdict") == f"{MARKUP} is the best system."
        assert "x<y <unk> AT&amp;T" in page.inner_text("main")
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        assert [result["id"] for result in Axe().run(page).response["violations"]] == []


def draw_chart_with_special_names():
    names = ("a<b>&\x07", "v1.23456", "same" * 9 + "1" + "same" * 9, "same" * 9 + "2" + "same" * 9)
    return ElementTree.fromstring(
        draw_systems_chart(analyze(read_ratings(simulate_rating_table(names))).criteria["score"])
    )


def test_systems_chart_renders_names_as_text():
    chart = draw_chart_with_special_names()
    texts = list(chart.itertext())
    assert {"a<b>&\\x07", "v1.23456"} <= set(texts)
    assert "v1.23456" in chart.get("aria-label")


def test_systems_chart_truncates_long_names():
    chart = draw_chart_with_special_names()
    texts = list(chart.itertext())
    assert sum("…" in text for text in texts) == 2


def test_systems_chart_has_no_inline_style():
    chart = draw_chart_with_special_names()
    assert not any("style" in element.attrib or element.tag.endswith("style") for element in chart.iter())


def test_headline_names_a_winner_only_when_there_is_one():
    assert summarize_analysis(analyze(read_ratings(simulate_rating_table())))[0] == "good is the best system."
    one = simulate_rating_table(("A",))
    equal_systems = pl.concat([one, one.with_columns(system=pl.lit("B"))])
    assert (
        summarize_analysis(analyze(read_ratings(equal_systems), method="mean"))[0]
        == "No system is significantly ahead."
    )


def test_report_indicates_absence_of_ratings():
    ratings = read_ratings(simulate_rating_table())
    analysis = analyze(replace(ratings, rows=ratings.rows.clear()))
    assert summarize_analysis(analysis) == ["There are no ratings yet."]
    assert draw_systems_chart(analysis.criteria["score"]) == ""
    assert "There are no ratings yet." in render_report(analysis, title="New")


def test_large_noise_report_is_truncated_with_warning():
    analysis = analyze(
        build_item_ratings(np.random.default_rng(0).integers(0, 101, (10_000, 3)), SLIDER), method="mean"
    )
    page = render_report(analysis, title="Noise")
    assert len(page) < 200_000
    assert "200 lowest-scoring of 10,000" in page
    assert page.index('class="notice error"') < page.index("do not rely on these scores")
