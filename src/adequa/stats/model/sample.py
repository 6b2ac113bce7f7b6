"""The input of the rater model: one criterion's ratings and predictors, as arrays."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from adequa.stats.arrays import (
    Bools,
    Floats,
    Ints,
    average_by_group,
    cross_tabulate,
    divide_or_zero,
    find_connected_components,
    find_indices,
    renumber_codes,
    sum_by_group,
)
from adequa.stats.cells import Cells, Layout
from adequa.stats.model.cell_matrix import CellMatrix
from adequa.stats.model.predictors import compute_criterion_predictor, compute_metric_predictors
from adequa.stats.model.score_transform import ScoreTransform, fit_transform, normalize_by_rater
from adequa.stats.ratings import Ratings

# The prior variance of rater biases, as a share of the total variance.
PRIOR_BIAS_VARIANCE = 0.2
# With only three raters a majority is weak evidence: at this many ratings, each has half weight.
_MAJORITY_HALF_WEIGHT = 100.0


@dataclass(frozen=True)
class Sample:
    """The arrays that the model fits. A *unit* is a rated output or a control; controls come last."""

    cells: Cells
    transform: ScoreTransform
    grid: CellMatrix
    # The number of cells of each rater in each group, from `cross_tabulate`.
    group_counts: Any
    # By cell.
    unit: Ints
    position: Floats
    # By unit. A group is a system, the outputs of none or several, the references, or the degraded controls.
    output: Ints
    scored: Bools
    rater_counts: Floats
    group: Ints
    segment: Ints
    predictors: Floats
    gold: Floats
    # The mean `offset` of its raters.
    level: Floats
    # By rater. A `component` is a set of raters connected by shared outputs, and `offset` its mean quality.
    count: Floats
    tie_rate: Floats
    component: Ints
    offset: Floats
    # The effective number of each rater's cells that inform about their accuracy.
    degrees_of_freedom: Floats
    # The share of a rater's variance that the gaps between systems explain.
    between: float


def build_sample(ratings: Ratings, criterion: str, layout: Layout, cells: dict[str, Cells]) -> Sample:
    """Return the model's input for `criterion`. The other criteria in `cells` serve as predictors."""
    target, output_count = cells[criterion], len(layout.outputs)
    output, unit = renumber_codes(target.output)
    version, origin = np.divmod(output, output_count)
    scored = version == 0
    transform = fit_transform(target.score[scored[unit]], ratings.scales[criterion])
    position, tie_rate = normalize_by_rater(target.rater, transform.forward(target.score))
    component = _find_rater_components(unit, target.rater)
    offset = _estimate_component_offsets(component, target.rater, position)[component]

    system = _find_common_code(layout.output, layout.system, output_count)[origin]
    group = renumber_codes(np.where(scored, system + 3, version - 1))[1]
    segment = np.where(scored, _find_common_code(layout.output, layout.segment, output_count)[origin], -1)
    segment = renumber_codes(np.where(segment < 0, segment.max() + 1 + np.arange(len(output)), segment))[1]
    candidates: list[Floats | None] = [*compute_metric_predictors(ratings, layout)]
    candidates += [
        compute_criterion_predictor(target, other, output_count)
        for name, other in cells.items()
        if name != criterion
    ]
    predictors = [
        _standardize_predictor(np.where(scored, predictor[origin], np.nan), group)
        for predictor in candidates
        if predictor is not None
    ]
    gold = np.where(scored, _compute_gold_scores(ratings, criterion, layout)[origin], np.nan)
    gold[~np.isnan(gold)] = transform.forward(gold[~np.isnan(gold)])
    # Controls come last.
    counted = slice(np.searchsorted(unit, scored.sum()))
    between, within = _compute_variance_shares(unit[counted], target.rater[counted], position[counted], group)
    position -= offset[target.rater]
    grid, group_counts, rater_counts = (
        CellMatrix(unit, target.rater, position),
        cross_tabulate(target.rater, group[unit]),
        sum_by_group(unit),
    )
    level = grid.sum_by_unit(offset) / rater_counts
    return Sample(
        cells=target,
        transform=transform,
        grid=grid,
        group_counts=group_counts,
        unit=unit,
        position=position,
        output=output,
        scored=scored,
        rater_counts=rater_counts,
        group=group,
        segment=segment,
        predictors=np.array(predictors).reshape(len(predictors), len(output)),
        gold=gold - level,
        level=level,
        count=grid.moments[0],
        tie_rate=tie_rate,
        component=component,
        offset=offset,
        degrees_of_freedom=_compute_degrees_of_freedom(
            target, grid, group_counts, ~scored | ~np.isnan(gold), within
        ),
        between=between,
    )


def _compute_variance_shares(unit: Ints, rater: Ints, position: Floats, group: Ints) -> tuple[float, float]:
    """Return the share of score variance between systems, and the share of output variance within them.

    Scores are centred by rater. The first share is net of its expectation under equal systems.
    """
    centred = position - average_by_group(rater, position)[rater]
    unit_totals, rater_counts = sum_by_group(unit, centred), sum_by_group(unit)
    group = group[: len(rater_counts)]
    system_sum_of_squares = float(
        divide_or_zero(sum_by_group(group, unit_totals) ** 2, sum_by_group(group, rater_counts)).sum()
    )
    output_sum_of_squares, total = float(unit_totals @ (unit_totals / rater_counts)), float(centred @ centred)
    group_count = int(np.count_nonzero(sum_by_group(group)))
    expected_by_chance = (total - system_sum_of_squares) * (group_count - 1) / max(len(unit) - group_count, 1)
    between = (
        max(system_sum_of_squares - expected_by_chance, 0) / (total + 1e-9) * (len(unit) > 2 * group_count)
    )
    return between, 1 - system_sum_of_squares / (output_sum_of_squares + 1e-9)


def _compute_degrees_of_freedom(
    cells: Cells, grid: CellMatrix, group_counts: Any, is_anchored: Bools, within: float
) -> Floats:
    """Return the effective number of cells that inform about each rater's accuracy.

    It is at most n - 2, since bias and slope fit any two cells. A preference for a system counts once,
    however often it is repeated. Gold, controls and repeats count directly; other cells are discounted when
    there are few other raters to compare with.
    """
    max_degrees_of_freedom = np.maximum(grid.moments[0] - 2, 0)
    independent_count = np.maximum(within * max_degrees_of_freedom, (group_counts > 0).sum(axis=1) - 2)
    support = independent_count * max(len(max_degrees_of_freedom) - 2, 0) ** 2
    direct_count = 2 * grid.sum_by_rater(is_anchored.astype(np.float64)) + cells.sum_repeats(
        cells.scatter > 0
    )
    return np.asarray(
        np.minimum(
            independent_count * support / (support + _MAJORITY_HALF_WEIGHT) + direct_count,
            max_degrees_of_freedom,
        )
    )


def _find_common_code(output: Ints, code: Ints, size: int) -> Ints:
    """Return, for each output, the `code` that all its items share, or -1 if they differ."""
    last_code = np.full(size, -1)
    last_code[output] = code
    return np.where(sum_by_group(output, last_code[output] != code, size) > 0, -1, last_code)


def _standardize_predictor(predictor: Floats, group: Ints) -> Floats:
    """Return z-scores of `predictor`, clipped to ±4, with 0 for a missing value.

    They are centred within each `group`, so that a predictor cannot move a system's mean.
    """
    is_present = ~np.isnan(predictor)
    centred = np.where(
        is_present,
        predictor - average_by_group(group[is_present], predictor[is_present], group.max() + 1)[group],
        0,
    )
    return np.clip(divide_or_zero(centred, np.sqrt(centred @ centred / max(is_present.sum(), 1))), -4, 4)


def _compute_gold_scores(ratings: Ratings, criterion: str, layout: Layout) -> Floats:
    """Return each output's median gold score for `criterion`, or NaN."""
    gold = np.full(len(layout.outputs), np.nan)
    if len(ratings.known):
        known = (
            ratings.known.filter(pl.col("criterion").is_null() | (pl.col("criterion") == criterion))
            .join(ratings.items.select("item", "output"), on="item")
            .group_by("output")
            .agg(pl.col("score").median())
        )
        gold[find_indices(known["output"], layout.outputs)] = known["score"].to_numpy()
    return gold


def _find_rater_components(unit: Ints, rater: Ints) -> Ints:
    """Return each rater's connected component, where a shared unit links two raters."""
    linked = unit[1:] == unit[:-1]
    return find_connected_components(rater[1:][linked], rater[:-1][linked], int(rater.max()) + 1)


def _estimate_component_offsets(component: Ints, rater: Ints, position: Floats) -> Floats:
    """Return the part of each component's mean position that is due to quality and not to rater bias.

    The mean is shrunk by v / (v + s), where s is its sampling variance given the variance of biases within
    components, and v is the moment estimate of the variance between components.
    """
    size = sum_by_group(component)
    has_several_raters = size > 1
    if has_several_raters.sum() < 2:
        return np.zeros(len(size))
    rater_mean = average_by_group(rater, position)
    component_means = average_by_group(component, rater_mean)
    bias_variance = (((rater_mean - component_means[component]) ** 2).sum() + 2 * PRIOR_BIAS_VARIANCE) / (
        (size - 1).sum() + 2
    )
    sampling_variance = bias_variance / size + 0.5 * size / sum_by_group(component[rater])
    between_variance = max(float(np.mean((component_means**2 - sampling_variance)[has_several_raters])), 0)
    return np.where(
        has_several_raters, component_means * between_variance / (between_variance + sampling_variance), 0
    )
