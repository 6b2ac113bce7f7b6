import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from helpers.rating_tables import (
    SLIDER,
    build_gold_table,
    build_item_ratings,
    mark_as_adaptive,
    simulate_rating_table,
)
from polars.testing import assert_frame_equal

import adequa
from adequa.errors import InputError
from adequa.formats.ratings.reader import read_ratings
from adequa.stats.aggregate import AGGREGATORS
from adequa.stats.analysis import SIMULATED_WARNING, analyze


def parse_strict_json(text):
    return json.loads(text, parse_constant=lambda name: pytest.fail(f"{name} is not JSON"))


def test_every_rater_of_an_item_counts():
    table = pl.DataFrame(
        {"system": list("AAABBB"), "segment": "1", "rater": list("xyzxyz"), "score": [90, 90, 10, 40, 40, 50]}
    )
    result = adequa.analyze(table, method="mean")
    assert dict(result.systems["system", "score"].rows()) == pytest.approx({"A": 63.3, "B": 43.3}, abs=0.05)
    assert result.items["n"].to_list() == [3, 3]


@pytest.mark.parametrize("method", ["model", *AGGREGATORS])
def test_criteria_on_different_scales_are_never_averaged(method):
    table = (
        simulate_rating_table()
        .rename({"score": "adequacy"})
        .with_columns(fluency=110 - 20 * pl.col("adequacy"))
    )
    result = adequa.analyze(table, method=method)
    adequacy, fluency = result.criteria["adequacy"], result.criteria["fluency"]
    assert list(result.criteria) == ["adequacy", "fluency"]
    assert adequacy.items["score"].is_between(1, 5).all()
    assert fluency.items["score"].min() > 5
    assert (adequacy.systems["system"][0], fluency.systems["system"][0]) == ("good", "poor")
    with pytest.raises(InputError, match="never merged"):
        _ = result.items


def test_rater_who_rates_twice_counts_once():
    table = pl.DataFrame({"item": "a", "rater": ["x", "x", "x", "y"], "score": [5, 5, 2, 1]})
    result = adequa.analyze(table, method="mean")
    assert result.items["score", "n"].row(0) == (2.5, 2)
    assert dict(result.raters["rater", "n"].rows()) == {"x": 3, "y": 1}


def test_shared_output_scores_use_only_counted_ratings():
    table = pl.DataFrame(
        {
            "item": ["a", "a", "a", "b"],
            "output": "same",
            "rater": ["x", "y", "z", "w"],
            "score": [4, 1, 1, 5],
            "type": ["SYSTEM", "BAD_REF", "SYSTEM", "SYSTEM"],
            "excluded": [False, False, True, False],
        }
    )
    assert adequa.analyze(table, method="mean").items["score", "n"].rows() == [(4.5, 2), (4.5, 2)]


@pytest.mark.parametrize("method", ["model", *AGGREGATORS])
def test_analysis_is_invariant_to_relabelled_row_permutation(method):
    table = simulate_rating_table(("a", "b", "c")).sample(fraction=0.7, seed=0)
    other = table.sample(fraction=1, shuffle=True, seed=1).with_columns(
        rater=(9 - pl.col("rater").str.tail(1).cast(int)).cast(str)
    )
    first, second = (adequa.analyze(variant, method=method) for variant in (table, other))
    assert_frame_equal(first.items.sort("item"), second.items.sort("item"))
    assert_frame_equal(first.systems, second.systems)
    assert first.agreement.alpha == pytest.approx(second.agreement.alpha)
    assert first.agreement.kappa_linear == pytest.approx(second.agreement.kappa_linear)


@pytest.mark.parametrize("method", ["model", *AGGREGATORS])
@pytest.mark.parametrize("answers", [0, 1, 7])
def test_barely_rated_study_lists_every_item_in_strict_json(method, answers):
    ratings = read_ratings(simulate_rating_table())
    ratings = replace(mark_as_adaptive(ratings), rows=ratings.rows.head(answers), simulated=True)
    document = parse_strict_json(analyze(ratings, method=method).to_json())
    items = document["criteria"]["score"]["items"]
    assert len(items) == 40
    assert [items[-1][key] for key in ("score", "low", "n", "settled")] == [None, None, 0, False]
    assert (items[0]["score"] is None) == (answers == 0)
    assert document["simulated"]
    assert SIMULATED_WARNING in document["warnings"]
    assert "simulated" in document["signature"]


def test_plain_means_of_an_adaptive_sample_are_corrected():
    rng = np.random.default_rng(0)
    full_sample = rng.choice([1, 5], (2000, 8), p=[0.3, 0.7])
    unanimous_stop = build_item_ratings([row[:2] if row[0] == row[1] == 5 else row for row in full_sample])

    def compute_average(ratings):
        return analyze(ratings, method="mean").criteria["score"].items["score"].mean()

    assert compute_average(unanimous_stop) > 3.8 + 0.3
    assert compute_average(mark_as_adaptive(unanimous_stop)) == pytest.approx(3.8, abs=0.07)
    assert any(
        "first 2 raters" in text for text in analyze(mark_as_adaptive(unanimous_stop), method="mean").warnings
    )


def test_language_pairs_are_analysed_separately():
    german, czech = simulate_rating_table(), simulate_rating_table(("poor", "good"), seed=1)
    table = pl.concat([german.with_columns(pair=pl.lit("en-de")), czech.with_columns(pair=pl.lit("en-cs"))])
    result = adequa.analyze(table)
    assert result.to_dict()["pairs"] == {"en-de": ["en-de/score"], "en-cs": ["en-cs/score"]}
    assert_frame_equal(result.criteria["en-cs/score"].systems, adequa.analyze(czech).systems)


def test_no_signal_warning_comes_first():
    noise = build_item_ratings(np.random.default_rng(0).integers(1, 6, (1000, 4)))
    result = analyze(replace(noise, simulated=True, warnings=("A row was empty.",)))
    assert result.warnings[0] == result.criteria["score"].no_signal
    assert len(result.warnings) > 1


def test_affect_dataset_reproduces_known_errors(data):
    gold_comparison = adequa.analyze(
        data / "affect/ratings.csv", gold=data / "affect/gold.csv", method="mean"
    ).versus_gold
    assert (round(gold_comparison.mae, 2), round(gold_comparison.pearson, 3), gold_comparison.same_scale) == (
        12.02,
        0.725,
        True,
    )


def test_gold_error_statistics_match_published_example():
    ratings = build_item_ratings({str(k): [3 + k % 2] for k in range(14)})
    gold = build_gold_table((str(k), 3 + k % 2 + (k < 4)) for k in range(14))
    gold_comparison = analyze(ratings, method="median", gold=gold).criteria["score"].versus_gold
    assert (round(gold_comparison.mae, 3), round(gold_comparison.vae, 3)) == (0.286, 0.204)


def test_gold_does_not_change_item_scores():
    ratings = build_item_ratings({"a": [2, 2, 3], "b": [4, 5, 5]})
    judged = analyze(ratings, gold=build_gold_table([("a", 1), ("a", 5), ("a", 4)])).criteria["score"]
    assert_frame_equal(judged.items, analyze(ratings).criteria["score"].items)


def test_gold_comparison_uses_median_of_gold_rows():
    ratings = build_item_ratings({"a": [2, 2, 3], "b": [4, 5, 5]})
    judged = analyze(ratings, gold=build_gold_table([("a", 1), ("a", 5), ("a", 4)])).criteria["score"]
    assert judged.versus_gold.mae == pytest.approx(4 - judged.items["score"][0])


def test_gold_correlation_is_undefined_for_single_item():
    ratings = build_item_ratings({"a": [2, 2, 3], "b": [4, 5, 5]})
    judged = analyze(ratings, gold=build_gold_table([("a", 1), ("a", 5), ("a", 4)])).criteria["score"]
    assert judged.versus_gold.pearson is None


def test_mismatched_gold_is_reported():
    ratings = build_item_ratings({"a": [2], "b": [4]})
    with pytest.raises(InputError, match=r"matches no item.*'z'.*'a'"):
        analyze(ratings, gold=build_gold_table([("z", 1)]))
    two = read_ratings(pl.DataFrame({"item": ["a"], "rater": "x", "adequacy": 3, "fluency": 4}))
    with pytest.raises(InputError, match="gold is for 'style'"):
        analyze(two, gold=build_gold_table([("a", 1)], "style"))
    warnings = " ".join(analyze(ratings, gold=build_gold_table([("a", 1), ("z", 1)])).warnings)
    assert "1 of the 2 gold items" in warnings
    assert "covers 1 of the 2 rated items" in warnings


def test_gold_named_for_a_criterion_applies_to_a_single_score_column():
    result = analyze(
        build_item_ratings({"a": [2]}), method="mean", gold=build_gold_table([("a", 3)], "adequacy")
    )
    assert result.criteria["score"].versus_gold.mae == 1


@pytest.mark.parametrize(
    ("gold", "same"),
    [([-25, -1, 0], False), ([1, 3, 5], False), ([0.2, 0.5, 0.9], False), ([5, 20, 30], True)],
)
def test_gold_on_another_scale_warns_that_only_correlation_applies(gold, same):
    ratings = build_item_ratings({"a": [40], "b": [70], "c": [90]}, SLIDER)
    result = analyze(ratings, method="mean", gold=build_gold_table(zip("abc", gold, strict=True)))
    assert result.criteria["score"].versus_gold.same_scale == same
    assert any("only the correlation" in warning for warning in result.warnings) != same
