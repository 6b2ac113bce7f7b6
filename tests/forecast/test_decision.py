"""The choice of a system, the cost of resolving a close comparison, and the gap detectable with a budget."""

import html
import re
from dataclasses import replace
from urllib.parse import parse_qsl, urlsplit

import numpy as np
import polars as pl
import pytest
from helpers.requester_client import Requester
from helpers.studies import Rater, build_sample_inputs, make_study
from scipy import stats

from adequa.formats.ratings.reader import read_ratings
from adequa.reports.rating.recommendation import recommend_system
from adequa.stats.analysis import analyze
from adequa.stats.forecast.expected_error import ErrorModel
from adequa.stats.forecast.history import Noise
from adequa.stats.forecast.noise import estimate_variance_components
from adequa.stats.forecast.power import compute_detectable_gap, compute_required_growth, estimate_gap_error
from adequa.stats.ratings import SamplingDesign
from adequa.stats.sequential import Boundary
from adequa.studies.study import find_study


def simulate_and_analyze(segments, *, aim="best", raters=6, seed=1, **criteria):
    """Return the analysis of a simulated study with two raters per segment.

    Each of `criteria` lists the true scores of A, B and C.
    """
    rng, rows = np.random.default_rng(seed), []
    for segment in range(segments):
        for index, system in enumerate("ABC"):
            item_effect = rng.normal(0, 10) + np.random.default_rng(segment).normal(0, 8)
            for rater in {segment % raters, (segment * 5 // 3 + 1) % raters}:
                scores = {
                    name: round(true_scores[index] + item_effect + rng.normal(0, 6))
                    for name, true_scores in criteria.items()
                }
                rows.append({"rater": f"r{rater}", "system": system, "segment": str(segment), **scores})
    ratings = read_ratings(pl.DataFrame(rows).with_columns(pl.col(*criteria).clip(0, 100)))
    return analyze(replace(ratings, design=SamplingDesign(adaptive=True, aim=aim)))


@pytest.mark.parametrize(
    ("segments", "fluency", "adequacy", "verdict", "reason"),
    [
        (80, (40, 60, 40), (40, 60, 40), "Choose B.", "B is significantly ahead at reading well"),
        (
            80,
            (50, 50, 50),
            (40, 60, 40),
            "Choose B.",
            "At reading well, no system is significantly better than B.",
        ),
        (
            80,
            (60, 40, 40),
            (40, 60, 40),
            "It depends on what matters more to you.",
            "B is significantly behind A",
        ),
        (80, (55, 54, 35), (55, 54, 35), "Too close to call between A and B.", "C is significantly behind."),
        (8, (58, 54, 35), (58, 54, 35), "It is too early to say.", "Too few sentences"),
    ],
)
def test_verdict_matches_the_true_gaps(segments, fluency, adequacy, verdict, reason):
    advice = recommend_system(simulate_and_analyze(segments, adequacy=adequacy, fluency=fluency))
    assert (advice.verdict, reason in " ".join(advice.reasons)) == (verdict, True), advice


def test_advice_requires_best_system_aim():
    assert recommend_system(simulate_and_analyze(20, aim="ranking", adequacy=(40, 60, 40))) is None


def test_close_comparison_is_resolved_by_the_forecast_number_of_sentences():
    advice = recommend_system(simulate_and_analyze(80, adequacy=(58, 54, 35)), price=0.1)
    sentences = int(re.search(r"on (\d+) further sentences", advice.reasons[-2])[1])
    assert advice.cost == pytest.approx(advice.more_ratings * 0.1, rel=0.1)
    assert (advice.reasons[-1], advice.has_unrated_segments) == (
        "The study has no unrated sentences left.",
        False,
    )
    assert (
        recommend_system(simulate_and_analyze(80 + sentences, adequacy=(58, 54, 35))).verdict == "Choose A."
    )


def test_error_bound_is_per_system_across_criteria():
    true_scores, coverage, priced = {"adequacy": (55, 55, 52), "fluency": (56, 50, 55)}, [], []
    for seed in range(12):
        advice = recommend_system(simulate_and_analyze(30, seed=seed, **true_scores))
        for bound, name in re.findall(r"([\d.]+)(?: points)? with ([ABC])", " ".join(advice.reasons)):
            coverage.append(
                float(bound)
                >= max(max(scores) - scores["ABC".index(name)] for scores in true_scores.values())
            )
        priced += advice.tied_systems
        assert ("choose on price" in advice.reasons[-1]) == bool(advice.tied_systems)
    assert len(coverage) > 20
    assert np.mean(coverage) >= 0.95
    assert priced.count("B") < priced.count("A")


def simulate_power(gap, spread, segments, extension):
    """Return the simulated rate at which a mean difference crosses the boundary of the last of 50 looks."""
    draws = np.random.default_rng(0).normal(gap, spread, (2000, segments))
    (critical,) = Boundary(50).compute_critical(np.ones(1), np.full(1, float(extension)))
    return np.mean(
        stats.ttest_1samp(draws, 0, axis=1, alternative="greater").pvalue < stats.norm.sf(critical)
    )


def test_detectable_gap_estimates_reach_80_percent_power():
    accuracy = ErrorModel((Noise(1, 5, 0.2**2, 0, 0.3**2, 1, 1),), "crowd", 1, 5)
    gap = compute_detectable_gap(accuracy, 300, 3, depth=2)
    assert simulate_power(gap, 4 * (2 * (0.2**2 + 0.3**2 / 2)) ** 0.5, 300, 0) == pytest.approx(0.8, abs=0.03)
    growth = compute_required_growth(0.15, 0.1, 100, 2)
    assert simulate_power(0.15, 1, round(100 * growth), 1) == pytest.approx(0.8, abs=0.03)
    assert (compute_required_growth(0, 0.1, 100, 2), compute_detectable_gap(accuracy, 1, 3, 1)) == (
        None,
        None,
    )


def test_forecast_error_of_a_gap_matches_that_of_a_real_study(data):
    result = analyze(read_ratings(data / "wmt23-esa-en-de" / "ratings.csv")).criteria["score"]
    known = ErrorModel((estimate_variance_components(result.ratings),), "crowd", 0, 100)
    errors = [estimate_gap_error(prior, 207, depth=2) for prior in (known, replace(known, studies=()))]
    # Most of these raters saw few systems, so their preferences add more error than in a study of adequa's.
    assert [result.fit.estimate.pairs["error"].median(), *errors] == pytest.approx([2.0, 1.7, 2.9], abs=0.1)


def test_comparison_plan_prefills_study_form(store, server):
    owner = Requester(server, store)
    parameters = {
        "source_language": "en",
        "target_language": "de",
        "items": 5000,
        "budget": 300,
        "aim": "best",
    }
    assert "at least two systems" in owner.get("/plan", **parameters).text
    assert re.search(
        r"buys about 2,560 ratings.* 853 of 5,000", owner.get_text("/plan", **parameters, systems=3)
    )
    for fees, cap in (("corporate", "180"), ("0", None)):
        page = owner.get("/plan", **parameters, systems=3, fees=fees).text
        settings = dict(parse_qsl(urlsplit(html.unescape(re.search(r'href="(/new\?[^"]+)"', page)[1])).query))
        assert [settings.get(name) for name in ("aim", "budget", "max_total", "max_per_person")] == [
            "best",
            "300.00",
            None,
            cap,
        ]


def test_close_comparison_offers_a_higher_budget_only_once_the_budget_is_spent(store, server):
    terms = {"reward": 1, "fee_rate": 0, "budget": 16, "max_per_person": 40, "protocol": "adequacy"}
    study, owner = (
        make_study(store, build_sample_inputs(1500), aim="best", ratings_per_item=None, **terms),
        Requester(server, store),
    )
    index_by_source = {}

    def compute_score(item):
        """A wins three sentences, B two, and so on in turn."""
        index = index_by_source.setdefault(item["source"], len(index_by_source))
        return 2 + index % 3 + (("version 0" in item["translation"]) == (index % 5 < 3))

    for participant in range(4):
        if participant == 3:
            assert re.search("The answer so far Too close(?!.*Raise the)", owner.get_text("/studies/study"))
        Rater(server, study.link).join().rate_all_tasks(compute_score)
    page = owner.get_text("/studies/study")
    cost, budget = map(int, re.search(r"for about \$(\d+)\. Raise the budget to \$(\d+)", page).groups())
    assert budget == 16 + cost
    owner.submit_form("/studies/study/extend", budget=str(budget))
    assert find_study(store, "study").spec.budget == budget
    assert "The answer so far" in owner.get_text("/studies/study")
