"""The methods that turn ratings into scores, and which of them suits a criterion."""

from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from adequa.errors import InputError, Message, Setting
from adequa.stats import model, wmt, wmt24
from adequa.stats.aggregate import (
    AGGREGATORS,
    aggregate_scores,
    average_rater_scores,
    describe_raters,
    drop_adaptive_scores,
    find_common_rater_count,
)
from adequa.stats.arrays import Floats, find_indices
from adequa.stats.cells import get_layout
from adequa.stats.estimate import Estimate
from adequa.stats.pairwise import rank_by_pairs, rank_subsets_by_pairs
from adequa.stats.rankings import SHARE_SCALE, compute_win_shares, is_ranking
from adequa.stats.ratings import SCORED_TYPES, Ratings, Scale
from adequa.stats.sampling import has_late_systems
from adequa.stats.systems import (
    Ranking,
    append_unrated_systems,
    check_system_count,
    compare_subsets,
    compare_systems,
)

METHODS = ("model", *AGGREGATORS, "wmt", "wmt24", "mqm", "pairwise")
# Methods whose scores are not on the raters' scale.
RELATIVE_METHODS = ("wmt", "pairwise")
# Methods that test the gaps between systems as WMT does, and return `p_values` in place of pairs.
WMT_METHODS = ("wmt", "wmt24")
# Two major errors. MQM scores are taken to range at least this far.
_MIN_MQM_RANGE = 10


@dataclass(frozen=True)
class Fit:
    """The result of applying one scoring method to one criterion.

    `sample` has the rows that were used, with scores on `scale`. `p_values` (`wmt.P_SCHEMA`) is empty unless
    `method` is "wmt".
    """

    method: str
    estimate: Estimate
    scale: Scale
    sample: Ratings
    p_values: pl.DataFrame = field(default_factory=wmt.P_SCHEMA.to_frame)


def select_method(criterion: str, requested: str | None) -> str:
    """Return the scoring method for `criterion`: `requested`, or else the criterion's default.

    Ranks use "pairwise" instead of "model". Raises InputError for an unknown method, or for "wmt" on ranks.
    """
    if requested is not None and requested not in METHODS:
        raise InputError(f"There is no method {requested!r}. Choose one of: {', '.join(METHODS)}.")
    if is_ranking(criterion) and requested == "wmt":
        raise InputError(
            Message(
                "Ranks compare only within a screen, so they have no z-scores. Leave out ",
                Setting("method"),
                ".",
            )
        )
    if is_ranking(criterion) and requested in (None, "model"):
        return "pairwise"
    return requested or ("mqm" if criterion.lower() == "mqm" else "model")


def fit_criteria(ratings: Ratings, requested: str | None) -> dict[str, Fit]:
    """Return the fit of each criterion of `ratings`, by the method that `select_method` returns."""
    methods = {name: select_method(name, requested) for name in ratings.scales}
    modelled = {name: scale for name, scale in ratings.scales.items() if methods[name] == "model"}
    estimates = model.fit_rater_model(replace(ratings, scales=modelled)) if modelled else {}
    return {
        name: Fit(method, estimates[name], modelled[name], ratings)
        if method == "model"
        else _fit_criterion(ratings, name, method)
        for name, method in methods.items()
    }


def score_subsets(sample: Ratings, criterion: str, method: str) -> pl.DataFrame:
    """Return `subset` and SYSTEM_SCHEMA for the systems of each subset of `sample`, best first.

    `sample` has rows of a `Fit.sample` and no stages. Its subsets must have equally many rated systems. A
    subset's result equals that of `method` on its rows alone.
    """
    if method == "pairwise":
        return rank_subsets_by_pairs(sample, criterion)
    if method in WMT_METHODS:
        return _apply_wmt_recipe(sample, criterion, method)[1]
    scale, rater_scores = sample.scales[criterion], average_rater_scores(sample, criterion)
    scores = aggregate_scores(rater_scores, "mean" if method == "mqm" else method, scale)
    scale_lows = (
        _estimate_typical_mqm_lows(sample, scale, rater_scores)
        if method == "mqm"
        else np.full(get_layout(sample.items).subset[-1] + 1, scale.low, np.float64)
    )
    return compare_subsets(sample, criterion, scores, scale_lows)


def _apply_wmt_recipe(
    sample: Ratings, criterion: str, method: str
) -> tuple[pl.DataFrame, pl.DataFrame, Floats]:
    """Return the output scores, and the systems and p-values of the `score_systems` of `method`."""
    check_system_count(get_layout(sample.items))
    if method == "wmt":
        scores = wmt.score_outputs(sample, criterion)
        return scores, *wmt.score_systems(sample.items, scores)
    scores = aggregate_scores(average_rater_scores(sample, criterion), "mean", sample.scales[criterion])
    return scores, *wmt24.score_systems(sample.items, scores)


def _fit_sample(
    sample: Ratings, criterion: str, method: str, rater_scores: pl.DataFrame | None = None
) -> Fit:
    """Score the rows of `sample`. The result has no rater table."""
    scale, p_values, warnings = sample.scales[criterion], wmt.P_SCHEMA.to_frame(), tuple[str, ...]()
    if method in WMT_METHODS:
        scores, systems, p = _apply_wmt_recipe(sample, criterion, method)
        scores, p_values = _align_to_outputs(sample, scores), wmt.tabulate_p_values(systems["system"], p)
        ranking = Ranking(append_unrated_systems(systems.drop("subset"), sample.items))
    else:
        rater_scores = average_rater_scores(sample, criterion) if rater_scores is None else rater_scores
        if method == "pairwise":
            scores = _align_to_outputs(sample, aggregate_scores(rater_scores, "mean", SHARE_SCALE))
            ranking, warnings = rank_by_pairs(sample, criterion)
        elif method == "mqm":
            scores, ranking = _compute_mqm_scores(sample, criterion, rater_scores)
        else:
            scores = _align_to_outputs(sample, aggregate_scores(rater_scores, method, scale))
            ranking = compare_systems(sample, criterion, scores.select("output", "score"))
    outputs = scores.drop("rows", strict=False)
    estimate = Estimate(
        outputs, ranking.systems, pl.DataFrame(), warnings, ranking.pairs, diagnostics=ranking.diagnostics
    )
    return Fit(method, estimate, scale, sample, p_values)


def subtract_rater_bias(fit: Fit, criterion: str) -> pl.DataFrame:
    """Return the rater model's rows minus each rater's bias, without flagged raters.

    Unlike the model's item scores, they are not shrunk towards their system's mean.
    """
    unflagged = fit.estimate.raters.filter(pl.col("flag").is_null())
    biases = unflagged.select("rater", pl.col("bias").alias("#bias"))
    rows = fit.sample.select_scored_rows(criterion).join(biases, on="rater", maintain_order="left")
    return rows.with_columns(pl.col("score") - pl.col("#bias"))


def select_first_raters(ratings: Ratings, criterion: str) -> Ratings:
    """Return `ratings` without the scores that were requested because of an item's earlier scores."""
    if not ratings.design.selects_by_score:
        return ratings
    all_scores = average_rater_scores(ratings, criterion)
    first_scores = drop_adaptive_scores(all_scores, ratings.design)
    if first_scores.height == all_scores.height:
        return ratings
    later = all_scores.join(first_scores, on=["unit", "rater"], how="anti").select(
        "output", "rater", pl.lit(True).alias("#later")
    )
    rows = ratings.rows.join(later, on=["output", "rater"], how="left", maintain_order="left")
    keep = pl.col("#later").is_null() | ~pl.col("type").is_in(SCORED_TYPES)
    return replace(ratings, rows=rows.filter(keep).drop("#later"))


def _fit_criterion(ratings: Ratings, criterion: str, method: str) -> Fit:
    if method == "pairwise":
        # The likelihood is independent of the sampling rule, so all adaptive rows are used.
        sample = compute_win_shares(ratings, criterion)
        if (
            sample.rows.is_empty()
            and not is_ranking(criterion)
            and ratings.select_scored_rows(criterion).height
        ):
            raise InputError("The method 'pairwise' needs raters who scored two translations of one segment.")
        rater_scores = average_rater_scores(sample, criterion)
        fit = _fit_sample(replace(ratings, scales={criterion: SHARE_SCALE}), criterion, method, rater_scores)
        raters = describe_raters(sample, criterion).with_columns(bias=pl.lit(None, pl.Float64))
        return replace(fit, estimate=replace(fit.estimate, raters=raters), sample=sample)
    sample, warnings = select_first_raters(ratings, criterion), []
    if sample is not ratings:
        all_scores = average_rater_scores(ratings, criterion)
        rater_scores, rater_count = (
            drop_adaptive_scores(all_scores, ratings.design),
            find_common_rater_count(all_scores),
        )
        warnings.append(
            f"The {method if method in AGGREGATORS else f'{method.upper()} recipe'} uses only each item's "
            f"first {f'{rater_count} raters' if rater_count > 1 else 'rater'} "
            f"({rater_scores.height:,} of {all_scores.height:,} ratings). "
            "Further ratings were asked for because of the earlier scores, which biases a plain average. "
            "The method 'model' uses them all."
        )
    if is_ranking(criterion):
        warnings.append(f"The {method} of ranks ignores whom a system met. The method 'pairwise' does not.")
    if method == "wmt":
        sample = _standardize_sample(sample, criterion)
        if constant_count := sample.rows.group_by("rater").agg((pl.col("score") == 0).all())["score"].sum():
            warnings.append(
                f"The scores of {constant_count:,} of the raters never vary, so their z-scores count as 0."
            )
    if method == "wmt24":
        sample = wmt24.select_sample(sample, criterion)
    fit = _fit_sample(sample, criterion, method)
    raters = describe_raters(ratings, criterion)
    return replace(fit, estimate=replace(fit.estimate, raters=raters, warnings=tuple(warnings)))


def _align_to_outputs(sample: Ratings, scores: pl.DataFrame) -> pl.DataFrame:
    """Return `scores` with a row for every output, rated or not, in the order of `Estimate.outputs`."""
    names = get_layout(sample.items).outputs
    score_indices = pl.Series(find_indices(names, scores["output"])).replace(-1, None)
    return scores.select(pl.all().gather(score_indices)).with_columns(pl.col("n").fill_null(0), output=names)


def _has_unequal_shares(sample: Ratings, criterion: str) -> bool:
    """Return whether the systems were sampled at unequal rates.

    That is the case if a system was added after rating began, or if its rating count is below that of the
    best-covered system's rate by more than both one task and 10%.
    """
    rows = sample.rows.filter(~pl.col("excluded"), type="SYSTEM", criterion=criterion)
    task_size = rows.group_by("task").len()["len"].to_numpy().max(initial=0) if "task" in rows else 0
    counts = (
        sample.items.drop_nulls("system")
        .join(rows.group_by("output").agg(rating_count=pl.len()), on="output", how="left")
        .group_by("system")
        .agg(pl.col("rating_count").sum(), item_count=pl.len())
    )
    actual, item_count = counts["rating_count"].to_numpy(), counts["item_count"].to_numpy()
    expected = (actual / item_count).max(initial=0) * item_count
    return has_late_systems(sample) or bool((expected - actual > np.maximum(task_size, expected / 10)).any())


def _standardize_sample(sample: Ratings, criterion: str) -> Ratings:
    if sample.design.adaptive and sample.design.aim != "items" and _has_unequal_shares(sample, criterion):
        raise InputError(
            "WMT's z-scores assume that every rater sees a random mix of systems. Here the scheduler gave "
            "later raters only the systems still in doubt, which would shrink their lead. Use the method "
            "'model', or collect a fixed sample."
        )
    return wmt.standardize_scores(sample, criterion)


def _compute_mqm_scores(
    sample: Ratings, criterion: str, rater_scores: pl.DataFrame
) -> tuple[pl.DataFrame, Ranking]:
    """Return MQM scores as means over raters and then over segments (Freitag et al. 2021).

    Intervals use the scale's span as a prior on rater variance. MQM has no lower bound and most scores lie
    near 0, so the range in common use replaces the span. It is no bound on the gap between two systems.
    """
    scale = sample.scales[criterion]
    typical_scale = Scale(float(_estimate_typical_mqm_lows(sample, scale, rater_scores)[0]), scale.high)
    scores = _align_to_outputs(sample, aggregate_scores(rater_scores, "mean", typical_scale, bounded=False))
    scores = scores.with_columns(pl.col("low", "high").clip(scale.low, scale.high))
    sample = replace(sample, scales={criterion: typical_scale})
    # An unadjusted mean would confound a late-added system's score with its raters' bias.
    is_corrected = has_late_systems(sample)
    return scores, compare_systems(
        sample, criterion, scores.select("output", "score"), corrects_scores=is_corrected, max_gap=scale.span
    )


def _estimate_typical_mqm_lows(sample: Ratings, scale: Scale, rater_scores: pl.DataFrame) -> Floats:
    """Return the lower end of the range of MQM scores in common use, for each subset of `sample`."""
    items = sample.items.select("system", "output", subset=get_layout(sample.items).subset)
    deviations = (
        items.select("subset", "output").unique().join(rater_scores, on="output").group_by("subset")
    ).agg(span=4 * pl.std("score").fill_null(0))
    penalties = (
        items.join(rater_scores, on="output")
        .group_by("subset", "system")
        .agg(span=2 * (scale.high - pl.mean("score")))
    )
    spans = np.full(items["subset"].to_numpy().max(initial=0) + 1, _MIN_MQM_RANGE, np.float64)
    for table in (deviations, penalties):
        np.maximum.at(spans, table["subset"].to_numpy(), table["span"].to_numpy())
    return np.maximum(scale.low, scale.high - spans)
