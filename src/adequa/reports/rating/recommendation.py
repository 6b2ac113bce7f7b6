"""Recommends the best system, in wording for readers without statistical training."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from adequa.reports.formatting import format_count, format_heading, join_names, make_score_formatter
from adequa.reports.rating.gaps import compute_planned_ratings, describe_precision_limit
from adequa.stats import pay
from adequa.stats.allocation import MIN_RATERS
from adequa.stats.analysis import Analysis, CriterionResult
from adequa.stats.forecast.power import MAX_GROWTH, compute_required_growth
from adequa.stats.significance import compute_strict_level
from adequa.studies.study import Study

# With fewer rated segments, a non-significant gap only reflects the small sample.
_MIN_SEGMENTS = 10
CRITERION_PHRASES = {"adequacy": "keeping the meaning", "fluency": "reading well"}


@dataclass(frozen=True)
class Recommendation:
    """A recommendation of which system to choose, with its reasons.

    `more_ratings` is the estimated number of additional ratings that would make an observed difference
    significant, and `cost` is their price. `has_unrated_segments` is whether the study has enough unrated
    segments for them. `tied_systems` lists the systems that more ratings are unlikely to separate.
    """

    verdict: str
    reasons: list[str]
    more_ratings: int | None = None
    cost: float | None = None
    has_unrated_segments: bool = False
    tied_systems: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Deficit:
    """A non-significant score difference on one criterion, in favour of the system `ahead`.

    `growth` is the factor by which the sample must grow for the difference to become significant.
    """

    result: CriterionResult
    ahead: str
    segments: int
    growth: float


def recommend_for_study(study: Study, analysis: Analysis) -> Recommendation | None:
    return recommend_system(analysis, study.spec.price_per_answer, study.spec.currency)


def recommend_system(
    analysis: Analysis, price: float | None = None, currency: str = "USD"
) -> Recommendation | None:
    """Return a recommendation, or None if there are no scores or the design's aim is not "best".

    `price` is the cost of one rating in `currency`.
    """
    results = [result for result in analysis.criteria.values() if result.systems["score"].count()]
    if analysis.ratings.design.aim != "best" or analysis.ratings.design.pass_rule or not results:
        return None
    if any(result.no_signal for result in results):
        reason = "The raters hardly agree with each other, so their scores say little about the systems."
        return Recommendation(
            "There is no answer yet.", [reason, "Check that they know both languages well."]
        )
    too_early = Recommendation(
        "It is too early to say.", ["Too few sentences have been rated for every system."]
    )
    if any(result.systems["score"].has_nulls() or result.system_pairs.is_empty() for result in results):
        return too_early
    decided_criteria = [result for result in results if len(_find_contenders(result)) == 1]
    if not decided_criteria:
        return _recommend_among_contenders(results, price, currency) or too_early
    winner, win_reasons = (
        _find_contenders(decided_criteria[0])[0],
        [_describe_best_system(result, len(results) > 1) for result in decided_criteria],
    )
    other_criteria = [result for result in results if _find_contenders(result) != [winner]]
    if lost_criteria := [result for result in other_criteria if winner not in _find_contenders(result)]:
        deficit_reasons = [
            f"{winner} is significantly behind {_find_contenders(criterion_result)[0]} "
            f"at {_describe_criterion(criterion_result)}."
            for criterion_result in lost_criteria
        ]
        return Recommendation("It depends on what matters more to you.", win_reasons + deficit_reasons)
    tie_reasons = [
        f"At {_describe_criterion(result)}, no system is significantly better than {winner}."
        for result in other_criteria
    ]
    rater_count = results[0].raters.height
    rater_count_caveat = [f"This is based on only {format_count(rater_count, 'rater')}."] * (
        rater_count < MIN_RATERS
    )
    return Recommendation(f"Choose {winner}.", win_reasons + tie_reasons + rater_count_caveat)


def _describe_criterion(result: CriterionResult) -> str:
    return CRITERION_PHRASES.get(result.criterion) or f"“{format_heading(result.criterion)}”"


def _find_contenders(result: CriterionResult) -> list[str]:
    """Return the top-ranked system, followed by every system that it does not significantly outperform.

    The significance level is the one that separates clusters.
    """
    names = result.systems["system"]
    is_decided = pl.col("sure") & (pl.col("p") <= compute_strict_level(len(names)))
    beaten = set(result.system_pairs.filter(is_decided, better=names[0])["worse"])
    return [name for name in names if name not in beaten]


def _describe_scores(result: CriterionResult, other_system: str) -> str:
    format_score, scale = make_score_formatter(result.scale), result.scale
    scores = dict(result.systems.select("system", "score").rows())
    unit = f" on a scale of {scale.low:g} to {scale.high:g}" * (result.method == "model")
    return (
        f"{format_score(result.systems['score'][0])}{unit}, "
        f"against {format_score(scores[other_system])} for {other_system}"
    )


def _describe_best_system(result: CriterionResult, is_one_of_several: bool) -> str:
    best, second = result.systems["system"].head(2)
    criterion_clause = f" at {_describe_criterion(result)}" * is_one_of_several
    return f"{best} is significantly ahead{criterion_clause}: it scores {_describe_scores(result, second)}."


def _recommend_among_contenders(
    results: list[CriterionResult], price: float | None, currency: str
) -> Recommendation | None:
    """Return a recommendation for the case that no criterion has a single significantly best system.

    Returns None if a contender has fewer than _MIN_SEGMENTS rated segments.
    """
    result = results[0]
    remaining = set.intersection(*(set(_find_contenders(candidate)) for candidate in results))
    top_system, *other_contenders = _find_contenders(result)
    if top_system not in remaining:
        leader_reasons = [
            f"{_find_contenders(candidate)[0]} leads at {_describe_criterion(candidate)}."
            for candidate in results
        ]
        return Recommendation("It depends on what matters more to you.", leader_reasons)
    if not (other_contenders := [contender for contender in other_contenders if contender in remaining]):
        return Recommendation(
            f"Choose {top_system}.",
            ["Every other system is significantly behind it in at least one respect."],
        )
    names = [top_system, *other_contenders]
    if min(_count_rated_segments(candidate, name) for candidate in results for name in names) < _MIN_SEGMENTS:
        return None
    criterion_clause = f" at {_describe_criterion(result)}" * (len(results) > 1)
    reasons = [
        f"{top_system} scores highest{criterion_clause}: {_describe_scores(result, other_contenders[0])}. "
        "So small a lead may be chance."
    ]
    # The leader on one criterion may be the one that trails on another.
    reasons.append(_describe_regret(results, names if len(results) > 1 else other_contenders))
    if eliminated_systems := [name for name in result.systems["system"] if name not in remaining]:
        reasons.append(
            f"{join_names(eliminated_systems)} {'are' if eliminated_systems[1:] else 'is'} "
            "significantly behind."
        )
    is_between_contenders = pl.col("better").is_in(names) & pl.col("worse").is_in(names)
    if all(candidate.system_pairs.filter(is_between_contenders)["futile"].all() for candidate in results):
        reasons.append("Any gap between them is too small to be found within the study's limits.")
    reasons += dict.fromkeys(
        sentence for candidate in results for sentence in describe_precision_limit(candidate)
    )
    verdict = f"Too close to call between {join_names(names)}."
    deficits = {
        name: deficit for name in names if (deficit := _find_most_detectable_deficit(results, name, names))
    }
    if len(results) > 1 or len(names) > 2:
        reasons += [
            f"{name} may be behind {deficit.ahead}"
            f"{f' at {_describe_criterion(deficit.result)}' * (len(results) > 1)}."
            for name, deficit in deficits.items()
        ]
    if len(tied_systems := [name for name in names if name not in deficits]) > 1:
        futility_reason = (
            f"Telling {join_names(tied_systems, len(tied_systems))} apart "
            f"would take over {MAX_GROWTH} times as many ratings, "
            f"so choose on price{' between these' * bool(deficits)}."
        )
        return Recommendation(verdict, [*reasons, futility_reason], tied_systems=tuple(tied_systems))
    deficit = max(deficits.values(), key=lambda candidate: candidate.growth)
    rating_count = int(result.systems.filter(pl.col("system").is_in(names))["n"].sum())
    extra_ratings, extra_segments = (
        _round_up_estimate(rating_count * (deficit.growth - 1)),
        _round_up_estimate(deficit.segments * (deficit.growth - 1)),
    )
    cost = price and _round_up_estimate(extra_ratings * price)
    unrated_count = result.items.filter(system=deficit.ahead, n=0).height
    reasons.append(
        f"If the gap is real, about {extra_ratings:,} more ratings "
        f"on {format_count(extra_segments, 'further sentence')} "
        f"would probably show it{f', for about {pay.format_money(cost, currency)[:-3]}' if cost else ''}."
    )
    if unrated_count < extra_segments:
        reasons.append(
            f"The study has {f'only {unrated_count:,}' if unrated_count else 'no'} unrated sentences left."
        )
    return Recommendation(
        verdict, reasons, extra_ratings, cost, has_unrated_segments=unrated_count >= extra_segments
    )


def _count_rated_segments(result: CriterionResult, *systems: str) -> int:
    """Return the smallest number of rated segments among `systems`."""
    rated = result.items.select("system", "n").filter(pl.col("n") > 0)["system"]
    return min(int((rated == system).sum()) for system in systems)


def _compute_max_regret(result: CriterionResult, name: str) -> float:
    """Return the most that choosing the system `name` could lose in score.

    This is the highest upper bound of the 95% intervals of the other systems' differences from `name`.
    """
    pairs = result.system_pairs.filter((pl.col("better") == name) | (pl.col("worse") == name))
    leads = pairs.select(pl.when(worse=name).then("high").otherwise(-pl.col("low"))).to_series()
    return float(np.clip(leads.to_numpy().max(), 0, result.scale.span))


def _describe_regret(results: list[CriterionResult], names: list[str]) -> str:
    format_score = make_score_formatter(
        min((result.scale for result in results), key=lambda scale: scale.span)
    )
    max_regret = {
        name: format_score(max(_compute_max_regret(result, name) for result in results)) for name in names
    }
    bounds = [f"{max_regret[name]}{' points' * (name == names[0])} with {name}" for name in names]
    criteria_clause = ", in any respect," * (len(results) > 1)
    return (
        f"If you choose for price or terms, you very probably give up{criteria_clause} "
        f"no more than {join_names(bounds, len(bounds))}."
    )


def _find_most_detectable_deficit(
    results: list[CriterionResult], name: str, contenders: list[str]
) -> _Deficit | None:
    """Return the difference by which `name` trails a contender that needs the least sample growth.

    Returns None if no such difference can be expected to become significant.
    """
    deficits = []
    for result in results:
        pairs = result.system_pairs.filter(pl.col("better").is_in(contenders), worse=name)
        for pair in pairs.rows(named=True):
            segment_count = _count_rated_segments(result, pair["better"], name)
            if growth := _estimate_growth(result, pair, segment_count):
                deficits.append(_Deficit(result, pair["better"], segment_count, growth))
    return min(deficits, key=lambda deficit: deficit.growth, default=None)


def _estimate_growth(result: CriterionResult, pair: Mapping[str, Any], segment_count: int) -> float | None:
    """Return the factor by which the sample must grow for the gap in `pair` to become significant.

    The estimate assumes the current stage of the sequential design if its planned ratings suffice, and
    otherwise an extension. Returns None if `compute_required_growth` finds no factor.
    """
    design = result.ratings.design
    estimate = partial(
        compute_required_growth, pair["gap"], pair["error"], segment_count, result.systems.height
    )
    if design.horizon is None:
        return estimate()
    growth, rating_count = estimate(len(design.stages) - 1), result.ratings.rows["row"].n_unique()
    if growth and not pair["futile"] and growth * rating_count <= compute_planned_ratings(design.horizon):
        return growth
    return estimate(len(design.stages))


def _round_up_estimate(value: float) -> int:
    """Round `value` up to two significant digits, which is the precision of such an estimate."""
    step: int = 10 ** max(len(str(int(value))) - 2, 0)
    return math.ceil(value / step) * step
