"""System scores, intervals, pairs and clusters, for the rater model and the plain methods alike."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl
from scipy.special import stdtrit

from adequa.errors import LimitError
from adequa.stats.arrays import Floats, Ints, find_indices, renumber_codes, sum_by_group, to_rounded_series
from adequa.stats.cells import Layout, get_layout, get_scored_cells
from adequa.stats.comparison.fitting import SystemFit, fit_systems
from adequa.stats.comparison.metrics import describe_metrics, shrink_scores
from adequa.stats.comparison.observations import Observations, WeightedCellScores, iter_observations
from adequa.stats.covariates import Covariates, get_covariates
from adequa.stats.estimate import PAIR_SCHEMA, SYSTEM_SCHEMA, Diagnostics
from adequa.stats.ratings import Ratings
from adequa.stats.sequential import ALPHA, GapTests, evaluate_gaps
from adequa.stats.significance import cluster_subsets, tabulate_pairs

MAX_SYSTEMS = 1000


@dataclass(frozen=True)
class Ranking:
    """The fields of an `Estimate` that concern systems."""

    systems: pl.DataFrame
    pairs: pl.DataFrame = field(default_factory=PAIR_SCHEMA.to_frame)
    diagnostics: Diagnostics | None = None


def compare_systems(
    ratings: Ratings,
    criterion: str,
    output_scores: pl.DataFrame,
    *,
    corrects_scores: bool = False,
    max_gap: float | None = None,
) -> Ranking:
    """Return the system ranking for `criterion`, given a baseline method's per-output scores.

    `output_scores` has the columns `output` and `score`. See `rank_systems` for `corrects_scores` and errors.
    """
    if ratings.items["system"].is_null().all():
        return Ranking(SYSTEM_SCHEMA.to_frame())
    evidence = _collect_evidence(ratings, criterion, output_scores)
    covariates = None if ratings.metrics.is_empty() else get_covariates(ratings)
    return rank_systems(
        ratings, criterion, evidence, covariates, corrects_scores=corrects_scores, max_gap=max_gap
    )


def compare_subsets(
    ratings: Ratings, criterion: str, output_scores: pl.DataFrame, scale_lows: Floats
) -> pl.DataFrame:
    """Return `subset` and SYSTEM_SCHEMA for the rated systems of each subset, as `compare_systems` would.

    `scale_lows` has the lower end of each subset's scale. `ratings` must have no stages or metrics.
    """
    layout, high, tables = get_layout(ratings.items), ratings.scales[criterion].high, []
    for data in iter_observations(ratings, _collect_evidence(ratings, criterion, output_scores)):
        lows = scale_lows[data.subset_indices]
        fit = fit_systems(ratings, data, None, high - lows)
        order = order_systems(layout, data.systems, fit.means)
        clusters = cluster_subsets(fit.tests, order, ratings.design.may_stop_early)
        columns = _compute_columns(ratings, criterion, data, fit, fit.means, fit.means, lows)
        table = tabulate_systems(layout, data.systems, columns, order, clusters)
        tables.append(table.with_columns(subset=data.subset_indices.repeat(data.system_count)))
    return pl.concat(tables)


def rank_systems(
    ratings: Ratings,
    criterion: str,
    evidence: WeightedCellScores,
    covariates: Covariates | None,
    *,
    corrects_scores: bool,
    max_gap: float | None = None,
) -> Ranking:
    """Return the system scores, best first, and the pairwise significance tests for `criterion`.

    Score differences are always adjusted for rater and segment effects; the scores themselves are adjusted
    only if `corrects_scores` is true. Their intervals are clipped to `max_gap`, by default the scale's span.
    Raises LimitError if there are more than `MAX_SYSTEMS` systems.
    """
    layout, scale = get_layout(ratings.items), ratings.scales[criterion]
    check_system_count(layout)
    all_systems = layout.systems.to_frame("system")
    if (data := next(iter_observations(ratings, evidence), None)) is None:
        return Ranking(append_unrated_systems(SYSTEM_SCHEMA.to_frame(), all_systems))
    span = np.array([scale.span], np.float64)
    fit = fit_systems(ratings, data, covariates, span)
    tests = fit.tests.select_layout_pairs(data.systems, len(layout.systems))

    def test_prefix(row_count: int) -> GapTests:
        prefix_data = next(iter_observations(ratings, evidence.select(evidence.row < row_count)), None)
        if prefix_data is None:
            return tests.to_inconclusive()
        prefix_fit = fit_systems(ratings, prefix_data, covariates, span)
        return prefix_fit.tests.select_layout_pairs(prefix_data.systems, len(layout.systems))

    scores = centres = fit.scores if corrects_scores else fit.means
    if fit.prediction:
        scores = shrink_scores(centres[0], fit.relative_variances[0], fit.prediction)[None]
    order = order_systems(layout, data.systems, scores)
    verdicts = evaluate_gaps(ratings, tests, test_prefix)
    clusters, pairs = tabulate_pairs(
        layout.systems, data.systems[order[0]], tests, verdicts, max_gap or scale.span
    )
    columns = _compute_columns(ratings, criterion, data, fit, centres, scores, np.array([scale.low]))
    table = tabulate_systems(layout, data.systems, columns, order, clusters)
    metrics = None
    if covariates and fit.prediction:
        raw_means = sum_by_group(data.system, data.weight * data.value) / sum_by_group(
            data.system, data.weight
        )
        human_scores = pl.DataFrame(
            {
                "system": layout.systems.gather(data.systems),
                "human": to_rounded_series(raw_means + centres[0] - fit.means[0]),
            }
        )
        metrics = describe_metrics(ratings, data, covariates, fit.prediction, human_scores, pairs)
    variances = {name: round(float(value[0]), 8) for name, value in fit.components.items()}
    return Ranking(
        append_unrated_systems(table, all_systems), pairs, Diagnostics(variances, fit.limited_by, metrics)
    )


def order_systems(layout: Layout, systems: Ints, scores: Floats) -> Ints:
    """Return the indices that sort each row of `scores` (subsets by systems) best first, and ties by name.

    `systems` has the layout index of each score.
    """
    name_ranks = layout.systems.rank().to_numpy()[systems].reshape(scores.shape)
    return np.asarray(np.lexsort((name_ranks, -scores.round(8))))


def tabulate_systems(
    layout: Layout, systems: Ints, columns: dict[str, Floats], order: Ints, clusters: Ints
) -> pl.DataFrame:
    """Return the table (SYSTEM_SCHEMA) of each subset's systems in `order`, to which `clusters` is aligned.

    `columns` has score, low, high and n, as subsets by systems. `systems` has their layout indices.
    """
    indices = (order + np.arange(len(order))[:, None] * order.shape[1]).ravel()
    table = pl.DataFrame(
        {"system": layout.systems.gather(systems[indices]), "cluster": clusters.ravel()}
        | {name: to_rounded_series(values.ravel()[indices]) for name, values in columns.items()}
    )
    return table.select(*SYSTEM_SCHEMA).cast(SYSTEM_SCHEMA)


def append_unrated_systems(systems: pl.DataFrame, items: pl.DataFrame) -> pl.DataFrame:
    """Return `systems`, followed by the systems of `items` that it lacks, sorted by name."""
    names = items.select(pl.col("system").drop_nulls().unique().sort())
    unrated = names.join(systems, on="system", how="anti", maintain_order="left")
    return pl.concat([systems, unrated.with_columns(n=pl.lit(0, pl.Int64))], how="diagonal")


def check_system_count(layout: Layout) -> None:
    """Raise LimitError if `layout` has more than `MAX_SYSTEMS` systems."""
    if len(layout.systems) > MAX_SYSTEMS:
        raise LimitError(
            f"There are {len(layout.systems):,} systems, and at most {MAX_SYSTEMS:,} can be compared. "
            "Check that the system column holds the names of systems, or analyse them in parts."
        )


def _collect_evidence(ratings: Ratings, criterion: str, output_scores: pl.DataFrame) -> WeightedCellScores:
    score_indices = find_indices(get_layout(ratings.items).outputs, output_scores["output"])
    scores = np.r_[output_scores["score"].cast(pl.Float64).to_numpy(), np.nan][score_indices]
    return WeightedCellScores.from_cells(get_scored_cells(ratings, criterion), scores)


def _compute_columns(
    ratings: Ratings,
    criterion: str,
    data: Observations,
    fit: SystemFit,
    centres: Floats,
    scores: Floats,
    scale_lows: Floats,
) -> dict[str, Floats]:
    """Return the `columns` of `tabulate_systems`. The intervals are around `centres` and include `scores`."""
    margins = -stdtrit(np.maximum(fit.degrees_of_freedom, 1), ALPHA / 2) * np.sqrt(fit.variances)
    margins = np.where(fit.degrees_of_freedom > 0, margins, np.inf)
    columns = {
        "score": scores,
        "low": np.minimum(centres - margins, scores),
        "high": np.maximum(centres + margins, scores),
    }
    items, item = renumber_codes(data.items)
    system = np.empty(len(items), np.int64)
    system[item] = data.system[data.cross_factors("group", "segment").example]
    rater_counts = sum_by_group(get_scored_cells(ratings, criterion).output)
    return {
        name: np.clip(values, scale_lows[:, None], ratings.scales[criterion].high)
        for name, values in columns.items()
    } | {"n": data.sum_by_system(system, rater_counts[get_layout(ratings.items).output[items]])}
