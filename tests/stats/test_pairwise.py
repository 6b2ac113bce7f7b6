from dataclasses import replace
from itertools import combinations

import numpy as np
import polars as pl
import pytest
from helpers.rating_tables import build_rank_ratings, simulate_rating_table
from scipy.optimize import minimize
from scipy.special import softmax

import adequa
from adequa.errors import InputError
from adequa.stats.analysis import analyze
from adequa.stats.ratings import SamplingDesign


def analyze_ranks(ratings, **options):
    return analyze(ratings, **options).criteria["rank"]


def simulate_screens(rng, strengths, segments=60, raters=12, repeats=3, preference_sd=0.0):
    """Return ranking screens with random segment effects and rater preferences.

    `preference_sd` is the preferences' standard deviation. Systems of similar perceived quality tie.
    """
    names, preferences = (
        [f"s{k}" for k in range(len(strengths))],
        rng.normal(0, preference_sd, (raters, len(strengths))),
    )
    screens = []
    for segment in range(segments):
        quality = strengths + rng.normal(0, 1, len(strengths))
        for rater in rng.choice(raters, repeats, replace=False):
            perceived = np.round(quality + preferences[rater] + rng.normal(0, 0.4, len(strengths)))
            ranks = [1 + int((perceived > value).sum()) for value in perceived]
            screens.append((segment, f"r{rater}", dict(zip(names, ranks, strict=True))))
    return screens


def test_scores_equal_those_of_a_plain_solver():
    screens = simulate_screens(np.random.default_rng(0), np.array([1, 0.5, 0, -1]), segments=20)
    # Unbalanced, so that plain shares of wins would differ.
    screens = [(s, r, {k: v for k, v in ranks.items() if k != f"s{s % 3}"}) for s, r, ranks in screens]
    games = [
        (int(a[1]), int(b[1]), 1 + np.sign(ranks[a] - ranks[b]))
        for *_, ranks in screens
        for a, b in combinations(ranks, 2)
    ]

    def compute_probabilities(x, a, b):
        return softmax([(x[a] - x[b]) / 2, x[4], (x[b] - x[a]) / 2])

    def compute_loss(x):
        fit = sum(np.log(compute_probabilities(x, a, b)[outcome]) for a, b, outcome in games)
        return (x[:4] ** 2).sum() / 2 / 1.5**2 + x[4] ** 2 / 2 / 3**2 - fit

    x = minimize(compute_loss, np.zeros(5)).x
    expected = [
        np.mean([compute_probabilities(x, a, b) @ [1, 0.5, 0] for b in range(4) if b != a]) for a in range(4)
    ]
    assert analyze_ranks(build_rank_ratings(screens)).systems.sort("system")[
        "score"
    ].to_list() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("preference_sd", [0.0, 0.5])
def test_equal_systems_have_nominal_error_rates(preference_sd):
    rng = np.random.default_rng(1)
    tables = [
        analyze_ranks(
            build_rank_ratings(simulate_screens(rng, np.zeros(4), 30, preference_sd=preference_sd))
        ).systems
        for _ in range(40)
    ]
    covered = pl.concat(tables).select((pl.col("low") < 0.5) & (pl.col("high") > 0.5)).to_series().mean()
    assert covered >= 0.91
    assert sum(table["cluster"].max() > 1 for table in tables) <= 2


def test_duplicate_screens_do_not_reduce_uncertainty():
    screens = simulate_screens(np.random.default_rng(2), np.array([0.5, 0, -0.5]), repeats=1)
    copies = [(segment, f"{rater}-{k}", ranks) for segment, rater, ranks in screens for k in range(8)]
    once, repeated_result = (
        analyze_ranks(build_rank_ratings(variant)).systems for variant in (screens, copies)
    )
    assert ((repeated_result["high"] - repeated_result["low"]) > 0.75 * (once["high"] - once["low"])).all()


def test_system_that_always_wins_has_a_finite_lead_once_there_is_evidence():
    def analyze_wins(count):
        return analyze(build_rank_ratings([(k, f"r{k % 5}", {"A": 1, "B": 2}) for k in range(count)]))

    assert analyze_wins(3).criteria["rank"].systems["cluster"].to_list() == [1, 1]
    best, other = analyze_wins(20).criteria["rank"].systems.to_dicts()
    assert 0.5 < best["low"] < best["score"] < best["high"] < 1
    assert (best["system"], other["cluster"]) == ("A", 2)
    assert "A won every comparison" in analyze_wins(20).warnings[0]


def test_disconnected_groups_of_systems_are_not_ordered():
    screens = [(k, f"r{k % 7}", {"A": 1, "B": 2 if k % 9 else 1}) for k in range(90)]
    screens += [(100 + k, f"r{k % 7}", {"C": 1 + k % 2, "D": 2 - k % 2}) for k in range(90)]
    analysis = analyze(build_rank_ratings(screens))
    assert set(analysis.criteria["rank"].systems["cluster"]) == {1}
    assert "2 groups that were never compared" in analysis.warnings[0]


def test_system_with_identical_outputs_gets_equal_score():
    ratings = build_rank_ratings([(k, f"r{k % 5}", {"A": 1, "B": 2}) for k in range(40)])
    duplicate = ratings.items.filter(system="A").with_columns(
        system=pl.lit("twin"), item=pl.format("twin:{}", "segment")
    )
    scores = dict(
        analyze_ranks(replace(ratings, items=pl.concat([ratings.items, duplicate])))
        .systems["system", "score"]
        .rows()
    )
    assert scores["A"] == scores["twin"] == pytest.approx(0.75, abs=0.02)


def test_unrated_identical_outputs_count_as_ties():
    ratings = build_rank_ratings([(k, f"r{k % 5}", {"A": 1, "B": 2}) for k in range(40)])

    same = ratings.items.with_columns(
        pl.format("same{}", "segment").alias(name) for name in ("output", "segment")
    )
    same = same.with_columns(item=pl.format("{}:{}", "system", "segment"))
    systems = analyze_ranks(replace(ratings, items=pl.concat([ratings.items, same]))).systems
    assert systems["score"][0] == pytest.approx(0.75, abs=0.02)


def test_kappa_follows_the_wmt_definition():
    first = [(k, "x", {"A": 1, "B": rank}) for k, rank in enumerate([2, 2, 1, 2])]
    second = [(k, "y", {"A": rank, "B": 2}) for k, rank in enumerate([1, 1, 2, 3])]
    repeated = [(3, "y", {"A": 3, "B": 2})]
    chance = 0.25**2 + 2 * 0.375**2
    agreement = analyze_ranks(build_rank_ratings(first + second + repeated)).agreement
    assert agreement.kappa == pytest.approx((0.75 - chance) / (1 - chance))


def test_adaptive_sample_has_wider_intervals():
    ratings = build_rank_ratings(simulate_screens(np.random.default_rng(3), np.array([1, 0, -1])))
    fixed, adaptive = (
        analyze_ranks(replace(ratings, design=SamplingDesign(adaptive=is_adaptive))).fit.estimate.pairs
        for is_adaptive in (False, True)
    )
    assert (adaptive["low"] < fixed["low"]).all()


def test_unrated_systems_have_null_scores():
    ratings = build_rank_ratings(simulate_screens(np.random.default_rng(3), np.array([1, 0, -1])))
    empty = analyze_ranks(replace(ratings, rows=ratings.rows.clear().drop("screen")))
    assert empty.systems["score"].to_list() == [None] * 3


def test_scores_are_invariant_to_reversed_rank_encoding():
    ratings = build_rank_ratings(
        simulate_screens(np.random.default_rng(4), np.array([1, 0, -1]), segments=10)
    )
    reversed_ratings = ratings.rows.reverse().with_columns(-pl.col("score"))
    assert analyze_ranks(replace(ratings, rows=reversed_ratings)).systems.equals(
        analyze_ranks(ratings).systems
    )


def test_pairwise_method_accepts_scores():
    assert adequa.analyze(simulate_rating_table(), method="pairwise").systems["system", "cluster"].rows() == [
        ("good", 1),
        ("poor", 2),
    ]


def test_wmt_method_rejects_ranks():
    with pytest.raises(InputError, match="no z-scores"):
        analyze(build_rank_ratings([(0, "r", {"A": 1, "B": 2})]), method="wmt")


def test_segments_with_shared_outputs_weigh_no_more_than_others():
    # A and B lose where they share a text and win elsewhere. Every text is shown three times.
    rows = []
    for segment in range(20):
        texts = dict(zip("ABCD", "xxyy" if segment % 2 else "abcd", strict=True))
        for screen, pair in enumerate(["xy"] * 3 if segment % 2 else ["ab", "ac", "ad", "bc", "bd", "cd"]):
            rows += [
                (f"r{screen}", system, segment, f"{segment}{text}", screen, -1 if text in "yab" else -2)
                for system, text in texts.items()
                if text in pair
            ]
    frame = pl.DataFrame(rows, ["rater", "system", "segment", "output_id", "screen", "score"], orient="row")
    systems = adequa.analyze(frame.with_columns(criterion=pl.lit("rank"))).systems
    assert systems["score"].to_list() == pytest.approx([0.5] * 4)
