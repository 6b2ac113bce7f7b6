"""Generates a description of a rating analysis for the method section of a paper."""

import polars as pl

from adequa.reports.formatting import format_count, format_decimal, join_names
from adequa.reports.paper_tables import SHARED_TRANSLATIONS
from adequa.reports.rating.gaps import compute_planned_ratings, describe_scope
from adequa.stats.analysis import Analysis, CriterionResult
from adequa.stats.ratings import SCORED_TYPES, Ratings, SamplingDesign
from adequa.stats.sampling import has_late_systems
from adequa.stats.scorecard import Scorecards
from adequa.stats.sequential import RESERVED_SHARE
from adequa.version import __version__

_MAX_NAMED_CRITERIA = 6
_MAX_NAMED_METRICS = 12
_FACTORS = ("segment", "document", "rater")
_CRITERION_DESCRIPTIONS = {
    "mqm": "MQM errors",
    "rank": "their order of quality",
    "edit_rate": "the editing that they needed",
}
_AIMS = {
    "items": "the translations whose scores were least certain",
    "ranking": "the systems whose order was in doubt",
    "best": "the leading system and its rivals",
}
_FLAG_TREATMENTS = {
    "constant": "constant scores were given little or no weight",
    "careless": "careless scores were down-weighted",
    "reversed": "reversed scores were read the other way round",
}
_METHOD_DESCRIPTIONS = {
    "model": "Scores come from a model that corrects for each rater's bias, use of the scale and noise.",
    "hybrid": "A translation's score is the mean of its ratings in the middle half of the scale, and else "
    "their median (Goto, 2013).",
    "wmt": "Each rater's scores were standardised, and averaged over each segment and then each system.",
    "wmt24": "A system's score is the mean of its domains' mean scores (Kocmi et al., 2024).",
    "mqm": "An MQM score is minus the weighted sum of the errors, averaged over raters and then segments "
    "(Freitag et al., 2021).",
    "pairwise": "A score is the expected share of comparisons won, in a Bradley-Terry model with ties "
    "(Davidson, 1970).",
}


def build_method_paragraph(analysis: Analysis) -> str:
    """Return the method paragraph, or "" if there are no ratings."""
    results = [result for result in analysis.criteria.values() if result.items["score"].count()]
    if not results:
        return ""
    sentences = [
        *_describe_collection(analysis.ratings, results),
        *(
            _describe_scorecards(criterion_result.scorecards)
            if criterion_result.scorecards
            else _METHOD_DESCRIPTIONS.get(
                criterion_result.method,
                f"A translation's score is the {criterion_result.method} of its ratings.",
            )
            for criterion_result in results
        ),
        _describe_flagged_raters(results),
        *(sentence for result in results for sentence in _describe_comparison(result)),
        _describe_agreement(analysis),
        f"The analysis was made with adequa {__version__}.",
    ]
    return " ".join(dict.fromkeys(filter(None, sentences)))


def _describe_collection(ratings: Ratings, results: list[CriterionResult]) -> list[str]:
    items, design = ratings.items, ratings.design
    # Each result's rows exclude the raters that were dropped for failing the rater test.
    rows = pl.concat(
        result.ratings.select_scored_rows(result.criterion).select("row", "rater", "output")
        for result in results
    )
    rated = items.filter(pl.col("output").is_in(rows["output"].unique().implode()))
    raters = format_count(rows["rater"].n_unique(), "simulated rater" if ratings.simulated else "rater")
    sizes = {noun: rated[noun].drop_nulls().n_unique() for noun in ("system", "segment")}
    size_summary = ", ".join(
        format_count(count, noun) for noun, count in sizes.items() if count and sizes["system"]
    )
    criteria = join_names([*dict.fromkeys(map(_describe_criterion, results))], _MAX_NAMED_CRITERIA)
    excluded_count = (
        ratings.rows.filter(pl.col("type").is_in(SCORED_TYPES))["rater"].n_unique() - rows["rater"].n_unique()
    )
    return [
        f"In all, {raters} gave {format_count(rows['row'].n_unique(), 'rating')} of "
        f"{format_count(rated.height, 'translation')}{f' ({size_summary})' if size_summary else ''}, "
        f"judging {criteria}.",
        f"The ratings of {format_count(excluded_count, 'further rater')} were excluded."
        * bool(excluded_count),
        SHARED_TRANSLATIONS * (rated["output"].n_unique() < rated.height),
        f"Collection was adaptive: further ratings went to {_AIMS[design.aim]}." * design.adaptive,
        "To keep averages unbiased, only each translation's first raters count."
        * (design.selects_by_score and any(result.method not in ("model", "pairwise") for result in results)),
    ]


def _describe_criterion(result: CriterionResult) -> str:
    scale, name = result.ratings.scales[result.criterion], result.criterion
    span = f"{scale.low:g} to {scale.high:g}"
    if name in result.ratings.negated:
        span = f"{0 - scale.high:g} to {0 - scale.low:g}, where lower is better; scores are reported negated"
    return _CRITERION_DESCRIPTIONS.get(name.lower(), f"{'quality' if name == 'score' else name} ({span})")


def _describe_scorecards(cards: Scorecards) -> str:
    text = f"A score is 100 × (1 − penalty points / source words), and passes at {cards.rule.threshold:g}"
    text += " if there is no critical error." if cards.rule.critical_fails else "."
    if (cards.systems["reviewed_word_count"] < cards.systems["word_count"]).any():
        text += (
            " Units were sampled at random. The intervals are gamma intervals (Fay and Feuer, 1997) at a "
            "confidence level that holds at every look."
        )
    return text


def _describe_flagged_raters(results: list[CriterionResult]) -> str:
    flags = {
        (rater, flag)
        for result in results
        if result.method == "model"
        for rater, flag in result.raters.drop_nulls("flag").select("rater", "flag").rows()
    }
    treatments = [
        treatment for kind, treatment in _FLAG_TREATMENTS.items() if any(flag == kind for _, flag in flags)
    ]
    raters = format_count(len({rater for rater, _ in flags}), "rater")
    return f"The model flagged {raters} as unreliable: {join_names(treatments)}." if flags else ""


def _describe_comparison(result: CriterionResult) -> list[str]:
    if result.scorecards or result.systems["score"].count() < 2:
        return []
    if result.method == "wmt":
        return ["Systems are clustered by one-sided Mann-Whitney tests on segment scores at p below 0.05."]
    if result.method == "wmt24":
        return [
            "Systems are ranked by two-sided Wilcoxon signed-rank tests in each domain, combined by "
            "Stouffer's method, at p below 0.05."
        ]
    return [
        _describe_model(result),
        "Systems that were added later were linked to the others by rating earlier translations again."
        * has_late_systems(result.ratings),
        _describe_metrics(result),
        *_describe_design(result.ratings.design),
        "Gaps between systems are tested at a false discovery rate of at most 5% "
        "(Benjamini and Hochberg, 1995), "
        "and a cluster ends where every system above is significantly ahead of every system below.",
    ]


def _describe_model(result: CriterionResult) -> str:
    if scope := describe_scope(result):
        return scope[0]
    if (diagnostics := result.fit.estimate.diagnostics) is None:
        return "Standard errors are cluster-robust, and treat segments and raters as samples."
    factors = [
        f"{name}s" for name in _FACTORS if any(name in component for component in diagnostics.components)
    ]
    return (
        f"Standard errors come from a linear mixed model with variance components for "
        f"{join_names(factors or ['segments'])} and for their interactions with systems."
    )


def _describe_metrics(result: CriterionResult) -> str:
    if (use := result.metric_use) is None:
        return ""
    return (
        f"Automatic scores ({join_names(use.table['metric'].to_list(), _MAX_NAMED_METRICS)}) served as "
        "control variates, with weights learned from the human ratings by ridge regression."
    )


def _describe_design(design: SamplingDesign) -> list[str]:
    if design.horizon is None:
        return [
            "The gaps' intervals are confidence sequences, which hold whenever collection stops "
            "(Howard et al., 2021)." * design.may_stop_early
        ]
    extension_count = len(design.stages) - 1
    times = "once" if extension_count == 1 else f"{extension_count} times"
    return [
        f"The tests follow a group-sequential design with a look after every task, up to at most "
        f"{format_count(compute_planned_ratings(design.horizon), 'rating')}, and the gaps have repeated "
        "p-values and intervals (Jennison and Turnbull, 2000).",
        f"Of the 5% error rate, {RESERVED_SHARE:.0%} was reserved for extensions"
        + (f", and the plan was changed {times}." if extension_count else "."),
        "Collection for a pair ended once its gap was significant or too small to be found."
        * (design.adaptive and design.aim != "items"),
    ]


def _describe_agreement(analysis: Analysis) -> str:
    alphas = [
        format_decimal(result.agreement.alpha) + f" for {key}" * (len(analysis.criteria) > 1)
        for key, result in analysis.criteria.items()
        if result.agreement.alpha is not None
    ]
    scores = "the first raters' raw scores" if analysis.ratings.design.selects_by_score else "raw scores"
    return f"Krippendorff's alpha on {scores} is {join_names(alphas, _MAX_NAMED_CRITERIA)}." if alphas else ""
