"""The gaps between systems in every output, and the reports of a study that compares systems."""

import io
import re

import numpy as np
import polars as pl
import pytest
from helpers.cli_runner import run_cli
from helpers.rating_tables import simulate_rating_table
from helpers.requester_client import Requester, extract_text
from helpers.studies import Rater, build_sample_inputs, make_study
from scipy import stats

import adequa
from adequa.errors import InputError
from adequa.reports.formatting import format_p_value
from adequa.reports.rating import gaps, reporter
from adequa.reports.rating.report import render_report
from adequa.reports.rating.summary import summarize_criterion
from adequa.reports.rating.workbook import build_results_workbook
from adequa.studies import management

SYSTEMS = ("best", "good", "fair", "poor")


@pytest.fixture
def ratings_path(tmp_path):
    simulate_rating_table(SYSTEMS, segments=12, raters=4).write_csv(tmp_path / "ratings.csv")
    return tmp_path / "ratings.csv"


def format_expected_rows(pairs):
    return [
        "{better} {worse} {gap:z.2f} {low:z.2f} to {high:z.2f} ".format(**pair) + format_p_value(pair["p"])
        for pair in pairs
    ]


@pytest.mark.parametrize("output", ["terminal", "html", "md", "notebook"])
def test_report_lists_test_statistics_for_every_pair(ratings_path, tmp_path, output):
    pairs = run_cli("analyze --json", ratings_path)["criteria"]["score"]["system_pairs"]
    if output == "terminal":
        text = " ".join(run_cli("analyze", ratings_path).split())
    elif output == "notebook":
        text = extract_text(adequa.analyze(ratings_path)._repr_html_())
    else:
        run_cli("analyze -o", tmp_path / f"result.{output}", ratings_path)
        text = (tmp_path / f"result.{output}").read_text(encoding="utf-8")
        text = extract_text(text) if output == "html" else " ".join(re.sub(r"[|\\]", " ", text).split())
    assert len(pairs) == 6
    for row in format_expected_rows(pairs):
        assert row in text


def test_pairs_table_is_written_at_full_precision(ratings_path, tmp_path):
    run_cli("analyze --table pairs -o", tmp_path / "pairs.csv", ratings_path)
    expected = adequa.analyze(ratings_path).system_pairs
    assert pl.read_csv(tmp_path / "pairs.csv").drop("criterion").rows() == expected.rows()


def test_summary_reports_gap_between_top_two_systems(ratings_path):
    result = adequa.analyze(ratings_path).criteria["score"]
    pair, answer = result.system_pairs.row(0, named=True), " ".join(summarize_criterion(result))
    assert "best leads good by {gap:.2f} (95% interval {low:z.2f} to {high:.2f}, p".format(**pair) in answer


def test_comparison_summary_omits_settled_item_count(ratings_path):
    result = adequa.analyze(ratings_path).criteria["score"]
    answer = " ".join(summarize_criterion(result))
    assert "settled" not in answer


def test_chart_of_many_systems_selects_adjacent_pairs():
    result = adequa.analyze(simulate_rating_table(tuple("ABCDEFG"), segments=10, raters=3)).criteria["score"]
    order = result.systems["system"].to_list()
    neighbors = [{*order[index : index + 2]} for index in range(6)]
    assert [
        {*pair} for pair in gaps.select_charted_pairs(result).select("better", "worse").rows()
    ] == neighbors


def test_truncated_pairs_table_keeps_adjacent_pairs():
    result = adequa.analyze(simulate_rating_table(tuple("ABCDEFG"), segments=10, raters=3)).criteria["score"]
    order = result.systems["system"].to_list()
    neighbors = [{*order[index : index + 2]} for index in range(6)]
    table = gaps.build_pairs_table(result, 6)
    assert [{*row[:2]} for row in table.rows] == neighbors
    assert table.note == "The 6 pairs closest in rank of 21 are shown."


@pytest.mark.parametrize(("table", "row_count"), [(None, 45), ("pairs", 55)])
def test_paper_table_truncates_pairs_by_default(tmp_path, table, row_count):
    result = adequa.analyze(simulate_rating_table(tuple("ABCDEFGHIJK"), segments=5, raters=3))
    result.write_tables(tmp_path / "t.tex", table=table)
    assert len(re.findall(r"(?m)^[A-K] & [A-K] & ", (tmp_path / "t.tex").read_text())) == row_count


def test_gap_chart_escapes_system_names():
    chart = gaps.draw_gaps_chart(adequa.analyze(simulate_rating_table(("<b>A", "B&C"))).criteria["score"])
    assert "&lt;b&gt;A − B&amp;C" in chart
    assert "<b>" not in chart


def simulate_raters_with_system_bias():
    """Return ratings and scores of A and B. Three raters rate 40 segments each, with their own bias for A."""
    rng, rater = np.random.default_rng(0), np.arange(120) % 3
    base = rng.normal(60, 8, 120)
    scores = {"A": base + np.array([12, 6, -3])[rater] + rng.normal(0, 3, 120), "B": base}
    frames = [
        pl.DataFrame({"system": system, "segment": np.arange(120), "rater": rater, "score": score})
        for system, score in scores.items()
    ]
    return pl.concat(frames), scores


def test_cluster_by_segment_equals_paired_t_test(tmp_path):
    frame, scores = simulate_raters_with_system_bias()
    frame.write_csv(tmp_path / "r.csv")
    document = run_cli("analyze --method mean --cluster-by segment --json", tmp_path / "r.csv")
    result = adequa.analyze(frame, method="mean", cluster_by="segment")
    (pair,) = document["criteria"]["score"]["system_pairs"]
    expected = stats.ttest_rel(scores["A"], scores["B"]).confidence_interval()
    assert (pair["low"], pair["high"]) == pytest.approx(expected, abs=0.02)
    assert result.system_pairs.to_dicts() == [pair]
    assert "only for these raters and documents" in result.method_paragraph
    assert (
        "only for these raters and documents"
        in extract_text(render_report(result, title="t")).split("Systems A dot")[0]
    )


def test_library_rejects_another_cluster_by():
    with pytest.raises(InputError, match="cluster_by"):
        adequa.analyze(simulate_rating_table(), cluster_by="rater")


def test_summary_recommends_more_raters_when_rater_variance_dominates():
    sentence = "More raters would narrow the gaps more than more ratings from the same 3 raters."
    assert sentence in summarize_criterion(
        adequa.analyze(simulate_raters_with_system_bias()[0]).criteria["score"]
    )
    assert "More raters" not in repr(adequa.analyze(simulate_rating_table(raters=20)))


def rate_comparison(store, server, **settings):
    """Four simulated raters each do one task, in which A is better."""
    study, rng = (
        make_study(store, build_sample_inputs(60), **{"aim": None} | settings),
        np.random.default_rng(0),
    )
    for _ in range(4):
        rater = Rater(server, study.link).join()
        rater.rate_task(lambda item: int(rng.integers(1, 4)) + 2 * ("version 0" in item["translation"]))
    return study


@pytest.fixture
def comparison_study(store, server):
    return rate_comparison(store, server, protocol="adequacy", ratings_per_item=None)


def test_comparison_pages_show_gaps_first(store, server, comparison_study):
    results = reporter.compute_rating_results(store, comparison_study)
    (row,) = format_expected_rows(results.analysis.criteria["adequacy"].system_pairs.to_dicts())
    for page in (results.to_html(), Requester(server, store).get("/studies/study").text):
        assert page.index("Gaps between systems: A − B") < page.index("System scores, best first")
        assert row in extract_text(page)
        assert "settled" not in extract_text(re.sub(r"(?s)<style>.*?</style>", "", page)).lower()


def test_results_workbook_has_the_gaps(store, comparison_study):
    analysis = reporter.compute_rating_results(store, comparison_study).analysis
    sheet = pl.read_excel(io.BytesIO(build_results_workbook(comparison_study, analysis)), sheet_name="Gaps")
    gap = analysis.criteria["adequacy"].system_pairs["gap"][0]
    assert sheet.select("Ahead", "Behind", "Gap").rows() == [("A", "B", round(gap, 2))]


def test_report_takes_cluster_by(comparison_study):
    assert "cluster-by:segment" in run_cli("report study --cluster-by segment --json")["signature"]


@pytest.mark.parametrize(
    ("aim", "ratings_per_item"), [(None, None), (None, 1), (None, 3), ("items", None), ("items", 3)]
)
def test_no_report_warns_about_the_design_that_the_study_chose(store, server, aim, ratings_per_item):
    study = rate_comparison(store, server, aim=aim, ratings_per_item=ratings_per_item)
    assert reporter.compute_rating_results(store, study).analysis.warnings == ()


def test_method_paragraph_describes_extended_sequential_design(store, server):
    study = rate_comparison(store, server, ratings_per_item=None, max_total=100)
    paragraph = extract_text(reporter.compute_rating_results(store, study).to_html())
    assert "group-sequential design with a look after every task, up to at most 100 ratings" in paragraph
    assert "linear mixed model" in paragraph
    management.extend_study(store, study, {"max_total": 200})
    assert "the plan was changed once" in extract_text(
        reporter.compute_rating_results(store, study).to_html()
    )
