"""The WMT method, the rater test, error spans, groups, two-system comparisons and metric evaluation."""

import json
from dataclasses import replace
from itertools import combinations

import numpy as np
import polars as pl
import pytest
from helpers.rating_tables import simulate_rating_table
from scipy import stats

import adequa
from adequa.errors import InputError
from adequa.formats.ratings.reader import read_ratings
from adequa.stats.analysis import analyze
from adequa.stats.methods import METHODS
from adequa.stats.mqm import WEIGHTS, compute_penalty
from adequa.stats.ratings import SamplingDesign
from adequa.stats.wmt import compute_rank_sum_p_values


def build_span(severity, category=None, start=0, end=2):
    return {"start": start, "end": end, "severity": severity, "category": category}


def build_mqm_table(rows, weights=WEIGHTS):
    cells = [(*row[:3], "mqm", -compute_penalty(row[3], weights), json.dumps(row[3])) for row in rows]
    return pl.DataFrame(cells, ["system", "segment", "rater", "criterion", "score", "spans"], orient="row")


ANNOTATED_ROWS = [
    (
        "A",
        "1",
        "x",
        [build_span("major", "Accuracy/Omission", None, None), build_span("minor", "Fluency/Punctuation")],
    ),
    ("A", "1", "y", []),
    ("A", "2", "x", [build_span("minor", "Fluency/Punctuation")]),
    ("B", "1", "x", [build_span("major", "Non-translation!")]),
    ("B", "2", "y", []),
]


def test_most_specific_weight_counts():
    assert (
        compute_penalty(
            [build_span("Minor", "Fluency/Punctuation"), build_span("major", "Fluency/Punctuation")]
        )
        == 5.1
    )
    assert compute_penalty([build_span("minor", "Style/Awkward")], {**WEIGHTS, "Minor/Style": 0.5}) == 0.5
    with pytest.raises(InputError, match="'dire' has no MQM weight"):
        compute_penalty([build_span("dire")])


def test_errors_average_over_raters_then_segments():
    result = adequa.analyze(build_mqm_table(ANNOTATED_ROWS))
    assert result.systems["system", "score"].rows() == [("A", pytest.approx(-1.325)), ("B", -12.5)]
    assert result.errors.rows() == [
        ("A", "Accuracy/Omission", "major", 1, 0.25, 1.25),
        ("A", "Fluency/Punctuation", "minor", 2, 0.75, 0.075),
        ("B", "Non-translation!", "major", 1, 0.5, 12.5),
    ]


def test_spans_are_parsed_completely_or_rejected():
    table = build_mqm_table(ANNOTATED_ROWS).rename({"spans": "Spans"})
    assert adequa.analyze(table).errors.equals(adequa.analyze(build_mqm_table(ANNOTATED_ROWS)).errors)
    assert adequa.analyze(table.with_columns(Spans=pl.lit("two lines"))).errors.is_empty()
    with pytest.raises(InputError, match="under 'Spans' must be empty or a JSON list"):
        adequa.analyze(table.with_columns(pl.col("Spans").replace("[]", "see notes"))).to_json()


def test_custom_weights_yield_error_counts_without_penalties():
    errors = adequa.analyze(build_mqm_table(ANNOTATED_ROWS, {**WEIGHTS, "major": 10})).errors
    assert errors["per_item", "penalty"].rows() == [(0.25, None), (0.75, None), (0.5, None)]


def test_each_criterion_gets_its_own_method():
    both = pl.concat(
        [simulate_rating_table().with_columns(criterion=pl.lit("fluency")), build_mqm_table(ANNOTATED_ROWS)],
        how="diagonal_relaxed",
    )
    assert "method:fluency=model,mqm=mqm|" in adequa.analyze(both).signature


def test_post_editing_effort_is_summarized_per_system():
    rows = [
        ("A", "1", "x", 0.0, 4),
        ("A", "2", "x", -0.2, 10),
        ("A", "2", "y", -0.4, 30),
        ("B", "1", "y", -0.5, 9),
    ]
    edits = pl.DataFrame(rows, ["system", "segment", "rater", "score", "seconds"], orient="row")
    effort = adequa.analyze(edits.with_columns(criterion=pl.lit("edit_rate"))).effort
    assert effort.rows() == [("A", 0.15, 0.5, 12, 10, 3), ("B", 0.5, 0, 9, 9, 1)]


def test_rank_sum_tests_equal_scipys():
    rng = np.random.default_rng(0)
    system, score = rng.integers(3, size=90), rng.integers(6, size=90).astype(float)
    actual = compute_rank_sum_p_values(system, score, 3)[0]
    for a, b in [(0, 1), (1, 0), (2, 1)]:
        test = stats.mannwhitneyu(
            score[system == a], score[system == b], alternative="greater", method="asymptotic"
        )
        assert actual[a, b] == pytest.approx(test.pvalue)


def test_wmt_corrects_or_rejects_an_adaptive_sample():
    table = simulate_rating_table(raters=4).filter((pl.col("rater") < "r2") | (pl.col("segment") < "13"))
    ratings = read_ratings(table)
    corrected = analyze(replace(ratings, design=SamplingDesign(adaptive=True)), method="wmt")
    first_two = adequa.analyze(table.filter(pl.col("rater") < "r2"), method="wmt")
    assert corrected.criteria["score"].systems["score"].to_list() == pytest.approx(
        first_two.systems["score"].to_list()
    )
    assert "first 2 raters" in corrected.warnings[0]
    dropped = ratings.items.filter(pl.col("system") == pl.first("system"), pl.col("segment") >= "13")
    unequal = replace(ratings, rows=ratings.rows.join(dropped, on="output", how="anti"))
    with pytest.raises(InputError, match="only the systems still in doubt"):
        analyze(replace(unequal, design=SamplingDesign(adaptive=True, aim="ranking")), method="wmt")


def analyze_control_ratings():
    drops = {
        "keen": [30, 40, 35],
        "exact": [20, 20, 20],
        "flat": [0, 0, 0],
        "random": [9, -20, 5],
        "new": [50],
    }
    rows = [
        (rater, str(item), task, kind, score)
        for rater, entry in drops.items()
        for item, drop in enumerate(entry)
        for task, kind, score in [("1", "SYSTEM", 70), ("1", "BAD_REF", 70 - drop), ("2", "SYSTEM", 7 * item)]
    ]
    table = pl.DataFrame(rows, ["rater", "item", "assignment", "type", "score"], orient="row")
    result = adequa.analyze(table, method="mean", drop_failed=True)
    return drops, result


def test_rater_test_is_paired_t_test_within_assignment():
    drops, result = analyze_control_ratings()
    passed = dict(result.rater_test["rater", "passed"].rows())
    assert passed == {"keen": True, "exact": True, "flat": False, "random": False, "new": None}
    expected = stats.ttest_1samp(drops["keen"], 0, alternative="greater").pvalue
    assert result.rater_test.filter(rater="keen")["p"].item() == pytest.approx(expected)


def test_drop_failed_excludes_only_failing_raters():
    _, result = analyze_control_ratings()
    assert set(result.raters["rater"]) == {"keen", "exact", "new"}
    assert "failed-raters:dropped" in result.signature


def test_drop_failed_warns_when_no_rater_is_dropped():
    assert any(
        "No rater was dropped" in entry
        for entry in adequa.analyze(simulate_rating_table(), drop_failed=True).warnings
    )


@pytest.fixture(scope="module")
def domain_ratings():
    """Each system is the better one in its own domain."""
    news = simulate_rating_table(("A", "B"), seed=1).with_columns(Domain=pl.lit("news"))
    chat = simulate_rating_table(("B", "A"), seed=2).with_columns(
        pl.format("c{}", "segment"), Domain=pl.lit("chat")
    )
    return pl.concat([news, chat])


@pytest.mark.parametrize("method", [name for name in METHODS if name != "wmt24"])
def test_groups_reveal_differences_that_cancel_overall(domain_ratings, method):
    groups = adequa.analyze(domain_ratings, method=method, by="domain").groups
    assert groups["group", "system", "cluster"].rows() == [
        ("chat", "B", 1),
        ("chat", "A", 2),
        ("news", "A", 1),
        ("news", "B", 2),
    ]


def test_group_equals_its_rows_analysed_alone(domain_ratings):
    groups = adequa.analyze(domain_ratings.rename({"Domain": "doc"}), method="mean", by="doc").groups
    separate = adequa.analyze(domain_ratings.filter(Domain="news"), method="mean").systems
    assert groups.filter(group="news").drop("group").equals(separate)
    with pytest.raises(InputError, match=r"no column 'genre'.*Domain"):
        adequa.analyze(domain_ratings, by="genre")


def test_models_groups_average_to_its_systems(domain_ratings):
    result = adequa.analyze(domain_ratings, by="domain")
    means = result.groups.group_by("system").agg(pl.mean("score"))
    assert dict(means.rows()) == pytest.approx(dict(result.systems["system", "score"].rows()), abs=0.01)


@pytest.mark.parametrize("name", ["shown", "place"])
def test_column_may_have_any_name(domain_ratings, name):
    table = domain_ratings.rename({"Domain": name})
    assert adequa.analyze(table, method="pairwise", by=name).groups["system"].to_list() == list("BAAB")


def test_items_without_systems_are_grouped_too():
    table = simulate_rating_table().select(
        "rater", "score", item=pl.format("{}{}", "system", "segment"), batch="system"
    )
    groups = adequa.analyze(table, method="mean", by="batch").groups
    means = table.group_by("batch").agg(pl.mean("score")).sort("batch")
    assert groups["group", "system", "score"].rows() == [
        (name, None, pytest.approx(mean)) for name, mean in means.rows()
    ]


def test_widest_gap_comes_first():
    result = adequa.analyze(build_mqm_table(ANNOTATED_ROWS))
    actual = result.compare("A", "B")
    assert actual.segments["segment", "gap"].rows() == [("1", 22.45), ("2", -0.1)]
    assert (actual.first_ahead, actual.second_ahead, actual.level) == (1, 1, 0)
    assert actual.segments["first_spans"].list.len().to_list() == [2, 1]
    with pytest.raises(InputError, match=r"no system 'C'.*A, B"):
        result.compare("A", "C")


def test_model_preserves_segments_where_worse_system_scores_higher():
    table = simulate_rating_table(segments=60, raters=1)
    modelled, plain = (
        adequa.analyze(table, method=method).compare("good", "poor") for method in ("model", "mean")
    )
    assert modelled.second_ahead == plain.second_ahead > 0


def test_metric_is_evaluated_against_scores_fitted_without_it():
    table = simulate_rating_table(("A", "B", "C", "D"), segments=40, raters=2)
    noise = pl.struct("system", "segment").hash(0) % 100 / 50
    scored = table.with_columns(metric=pl.mean("score").over("system", "segment") + noise)
    without_metric, comparison = adequa.analyze(table), adequa.analyze(scored).versus_metric
    items = without_metric.items.join(
        scored.select("system", "segment", "metric").unique(), on=["system", "segment"]
    )
    human, metric = items["score"], items["metric"].round(9)
    assert (
        comparison.segment.pearson,
        comparison.segment.spearman,
        comparison.segment.kendall,
    ) == pytest.approx(
        [measure(human, metric).statistic for measure in (stats.pearsonr, stats.spearmanr, stats.kendalltau)]
    )
    signs = [
        np.sign((a["score"] - b["score"]) * (a["metric"] - b["metric"]))
        for a, b in combinations(items.to_dicts(), 2)
        if a["segment"] == b["segment"] and a["score"] != b["score"]
    ]
    assert comparison.segment.accuracy == pytest.approx((1 + np.mean(signs)) / 2)
    means = without_metric.systems.join(items.group_by("system").agg(pl.mean("metric")), on="system")
    assert comparison.system.pearson == pytest.approx(
        stats.pearsonr(means["score"], means["metric"]).statistic
    )
    assert without_metric.versus_metric is None
