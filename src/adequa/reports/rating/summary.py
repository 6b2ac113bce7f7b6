"""Summarizes a rating analysis in plain language, for reports, dashboards and command output."""

import polars as pl

from adequa.reports.formatting import (
    format_count,
    format_decimal,
    format_heading,
    join_names,
    make_score_formatter,
)
from adequa.reports.rating.gaps import describe_precision_limit, find_gap, format_gap, is_comparison
from adequa.reports.rating.metric_value import describe_metric_value
from adequa.reports.rating.scorecard import summarize_scorecards
from adequa.stats.analysis import Analysis, CriterionResult
from adequa.stats.methods import RELATIVE_METHODS


def summarize_analysis(analysis: Analysis) -> list[str]:
    """Return the summary sentences of `analysis`, conclusion first.

    With several criteria, each gets one entry, prefixed with its name.
    """
    summaries = {key: summarize_criterion(result) for key, result in analysis.criteria.items()}
    if len(summaries) == 1 or not any(result.items["score"].count() for result in analysis.criteria.values()):
        return next(iter(summaries.values()), [])
    return [f"{format_heading(key)}: {' '.join(sentences)}" for key, sentences in summaries.items()]


def summarize_criterion(result: CriterionResult) -> list[str]:
    """Return sentences that state the conclusion for one criterion, then its uncertainty."""
    if not result.items["score"].count():
        return ["There are no ratings yet."]
    if result.scorecards:
        return summarize_scorecards(result, result.scorecards)
    if result.no_signal:
        warning = "The raters hardly agree, so do not rely on these scores."
        return [warning, *_describe_outcome(result), *_describe_gold_comparison(result)]
    details = describe_precision_limit(result) if is_comparison(result) else [_describe_precision(result)]
    return [
        *_describe_outcome(result),
        *details,
        *describe_metric_value(result),
        *_describe_gold_comparison(result),
    ]


def describe_agreement(result: CriterionResult) -> str:
    alpha = result.agreement.alpha
    if alpha is None:
        return ""
    bands = ((0.8, "strongly"), (0.6, "well"), (0.4, "moderately"), (0.2, "weakly"))
    strength = next((strength for threshold, strength in bands if alpha >= threshold), "very little")
    return f"Single raters agree {strength} on raw scores (Krippendorff's alpha {format_decimal(alpha)})."


def _describe_outcome(result: CriterionResult) -> list[str]:
    format_score = make_score_formatter(result.scale)
    scale = _describe_scale(result)
    systems = result.systems.drop_nulls("score").rows(named=True)
    if not systems:
        scores = result.items["score"].drop_nulls().to_numpy()
        subject = "one rated item scores" if len(scores) == 1 else f"{len(scores):,} rated items average"
        return [f"The {subject} {format_score(scores.mean())} {scale}."]
    best, *others = systems
    name, score = best["system"], f"{format_score(best['score'])} {scale}"
    unrated_systems = result.systems.filter(pl.col("score").is_null())["system"].to_list()
    caveat = [f"There is no rating yet for {join_names(unrated_systems)}."] if unrated_systems else []
    if not others:
        bounds = f"{format_score(best['low'])} to {format_score(best['high'])}"
        interval = [f"Its 95% interval is {bounds}."] if best["low"] is not None else []
        return [f"{name} scores {score}.", *interval, *caveat]
    same_cluster = [system["system"] for system in others if system["cluster"] == best["cluster"]]
    gap = _describe_gap(result, name, others[0]["system"])
    if not same_cluster:
        second = f"{others[0]['system']} with {format_score(others[0]['score'])}"
        verdict = f"{name} is the best system{' rated so far' if unrated_systems else ''}."
        return [verdict, f"It scores {score}, significantly ahead of {second}.", *gap, *caveat]
    tied_systems = [
        system["system"] for system in systems if format_score(system["score"]) == format_score(best["score"])
    ]
    if len(tied_systems) > 1:
        return [
            "No system is significantly ahead.",
            f"{join_names(tied_systems)} tie at {score}.",
            *gap,
            *caveat,
        ]
    return [
        f"{name} scores highest, but is not significantly ahead of all the others.",
        f"With {score}, it shares the top cluster with {join_names(same_cluster)}.",
        *gap,
        *caveat,
    ]


def _describe_gap(result: CriterionResult, first: str, second: str) -> list[str]:
    pair = find_gap(result, first, second)
    return [f"{pair['better']} leads {pair['worse']} by {format_gap(result, pair)}."] if pair else []


def _describe_scale(result: CriterionResult) -> str:
    if result.criterion.lower() == "mqm" and result.method not in RELATIVE_METHODS:
        return "in MQM (0 is flawless)"
    if result.criterion.lower() == "edit_rate" and result.method not in RELATIVE_METHODS:
        return "(minus the edit rate)"
    default = f"on a scale from {result.scale.low:g} to {result.scale.high:g}"
    default += " (negated, since lower was better)" * (result.criterion in result.ratings.negated)
    return {"wmt": "(mean z-score)", "pairwise": "(share of comparisons won)"}.get(result.method, default)


def _describe_precision(result: CriterionResult) -> str:
    items = result.items
    settled_count, unrated_count = int(items["settled"].sum()), items["score"].null_count()
    target = result.target
    half_width = items.select(((pl.col("high") - pl.col("low")) / 2).median()).item()
    return (
        f"A typical item's score is known to ±{make_score_formatter(result.scale)(half_width)}; "
        f"{settled_count:,} of {format_count(items.height, 'item')} {'is' if settled_count == 1 else 'are'} "
        f"settled (±{target:g} or better)"
        + (
            f", and {unrated_count:,} {'has' if unrated_count == 1 else 'have'} no rating yet."
            if unrated_count
            else "."
        )
    )


def _describe_gold_comparison(result: CriterionResult) -> list[str]:
    comparison = result.versus_gold
    if comparison is None:
        return []
    parts = (
        [f"correlate {format_decimal(comparison.pearson)} with the gold"]
        if comparison.pearson is not None
        else []
    )
    if comparison.same_scale:
        target = "it" if parts else "the gold"
        parts.append(
            f"differ from {target} by {make_score_formatter(result.scale)(comparison.mae)} on average"
        )
    return [f"Item scores {' and '.join(parts)}."] if parts else []
