"""Variance components by the method of moments (Henderson 1953), pooled over all systems.

The random effects are segment, document and rater, the interaction of each with the system, and the residual.
Each interaction has a mean square of the fitted residuals, whose expectation is linear in the components. In
a balanced design the estimates are those of the analysis of variance, and so of REML. Every estimate is an
array with one value per subset.
"""

from dataclasses import dataclass, replace

import numpy as np

from adequa.stats.arrays import (
    Bools,
    Floats,
    Ints,
    divide_or_zero,
    find_connected_components,
    parallel_map,
    sum_by_group,
)
from adequa.stats.comparison.effects import Effects
from adequa.stats.comparison.observations import Observations
from adequa.stats.subsets import Partition, divide_where

RESIDUAL = "residual"
_FACTORS: tuple[str, ...] = ("segment", "document", "rater")
# An interaction needs about one degree of freedom to be estimated.
_MIN_DEGREES_OF_FREEDOM = 0.5


@dataclass(frozen=True)
class MeanSquare:
    """An ANOVA mean square, with E[`value`] = sum(coefficients[name] * variance[name]).

    The degrees of freedom are Satterthwaite's, for levels of unequal size whose own component dominates.
    Where `is_estimable` is false, the other fields are finite but meaningless.
    """

    value: Floats
    degrees_of_freedom: Floats
    coefficients: dict[str, Floats]
    is_estimable: Bools


def compute_interactions(data: Observations, effects: Effects) -> dict[str, MeanSquare]:
    """Return the mean square of each factor's interaction with the system, and that of the RESIDUAL.

    A term that no subset can estimate is left out. `effects` must have fixed raters.
    """
    factors = [name for name in _FACTORS if name in data.factors]
    weighted_residuals = data.weight * effects.residual
    squares = parallel_map(
        lambda name: _compute_interaction(data, weighted_residuals, name, factors), factors
    )
    mean_squares = {name: square for name, square in zip(factors, squares, strict=True) if square}
    if (between := mean_squares.get("segment")) is None:
        return {}
    if within_item := _compute_within_item_mean_square(data, effects.residual, between):
        mean_squares[RESIDUAL] = within_item
    return {
        name: replace(square, is_estimable=is_estimable)
        for name, square in mean_squares.items()
        if (is_estimable := square.is_estimable & between.is_estimable).any()
    }


def invert_expectations(squares: dict[str, MeanSquare], is_included: Bools | bool = True) -> Floats:
    """Return each subset's matrix that turns `squares` into unbiased estimates of their components.

    Components that the design confounds share their variance. A term has a zero row and column if it is not
    estimable, or if `is_included` (subsets by terms) is false.
    """
    is_included = is_included & np.column_stack([square.is_estimable for square in squares.values()])
    mask, zeros = is_included[:, :, None] & is_included[:, None], np.zeros(len(is_included))
    matrix = mask * np.array(
        [[square.coefficients.get(column, zeros) for column in squares] for square in squares.values()]
    ).transpose(2, 0, 1)
    scale = is_included / np.maximum(matrix.diagonal(axis1=1, axis2=2), 1e-12)
    return np.asarray(np.linalg.pinv(matrix * scale[:, :, None], rcond=1e-3) * scale[:, None] * mask)


def solve_components(squares: dict[str, MeanSquare]) -> dict[str, Floats]:
    """Return the variance of each term. One whose estimate is negative is 0, and the others are refitted."""
    if not squares:
        return {}
    values = np.column_stack([square.value for square in squares.values()])
    is_included = np.ones(values.shape, bool)
    while True:
        estimates = (invert_expectations(squares, is_included) @ values[..., None])[..., 0]
        if not len(negative_subsets := np.flatnonzero(estimates.min(axis=1) < 0)):
            return dict(zip(squares, estimates.T + 0.0, strict=True))
        is_included[negative_subsets, estimates[negative_subsets].argmin(axis=1)] = False


def compute_main_effects(
    data: Observations, effects: Effects, interactions: dict[str, Floats]
) -> dict[str, MeanSquare]:
    """Return each factor's mean square between its levels, less what the `interactions` contribute to it."""
    factors = [name for name in _FACTORS if name in data.factors]
    weighted = data.weight * (effects.residual + effects.segment_effect + effects.rater_effect)
    total, group, squares = data.subsets.sum(data.weight), data.cross_factors("group"), {}

    def compute_coefficient(factor: str, *term: str) -> Floats:
        levels, term_levels = data.cross_factors(factor), data.cross_factors(*term)
        between = levels.subsets.sum(_sum_squared_weights(data, (factor,), term) / levels.weight)
        overall = term_levels.subsets.sum(term_levels.squared_weight) / total
        return np.asarray((between - overall) / np.maximum(levels.subsets.sizes - 1, 1))

    for name in factors:
        levels, cells = data.cross_factors(name), data.cross_factors("group", name)
        aliased = cells.squared_weight / (
            levels.weight[cells.find_parents(levels)] * group.weight[cells.find_parents(group)]
        )
        degrees_of_freedom = levels.subsets.sizes - cells.subsets.sum(aliased)
        if not (is_estimable := degrees_of_freedom >= _MIN_DEGREES_OF_FREEDOM).any():
            continue
        sum_of_squares = levels.subsets.sum(sum_by_group(levels.code, weighted) ** 2 / levels.weight)
        value = divide_where(sum_of_squares, degrees_of_freedom, is_estimable) - sum(
            variance * compute_coefficient(name, *_get_term(term)) for term, variance in interactions.items()
        )
        squares[name] = MeanSquare(
            value,
            np.maximum(degrees_of_freedom * _compute_evenness(levels.subsets, levels.weight), 1),
            {other: compute_coefficient(name, other) for other in factors},
            is_estimable,
        )
    return squares


def compute_rater_inflation(data: Observations) -> Floats:
    """Return the factor by which fitting fixed raters has reduced the segment-level variance."""
    degrees_of_freedom, aliased = data.subsets.sizes, _count_levels(data, "rater") - 1.0
    if (is_shared := _has_shared_segments(data)).any():
        contrast_counts = _count_levels(data, "group", "segment") - _count_levels(data, "segment")
        degrees_of_freedom = np.where(is_shared, contrast_counts, degrees_of_freedom)
        aliased = np.where(is_shared, _count_aliased_degrees_of_freedom(data, "segment"), aliased)
    return np.asarray(degrees_of_freedom / np.maximum(degrees_of_freedom - aliased, _MIN_DEGREES_OF_FREEDOM))


def _count_levels(data: Observations, *names: str) -> Ints:
    return data.cross_factors(*names).subsets.sizes


def _has_shared_segments(data: Observations) -> Bools:
    return _count_levels(data, "group", "segment") >= 1.25 * _count_levels(data, "segment")


def _get_term(name: str) -> tuple[str, ...]:
    return ("group", "segment", "rater") if name == RESIDUAL else ("group", name)


def _count_connected_components(first: Ints, second: Ints, nodes: Partition) -> Ints:
    """Return each subset's number of connected components, for edges from `first` to `second`."""
    return nodes.partition_levels(find_connected_components(first, second, int(nodes.sizes.sum()))).sizes


def _compute_interaction(
    data: Observations, weighted_residuals: Floats, name: str, factors: list[str]
) -> MeanSquare | None:
    cells, blocks, group = (
        data.cross_factors("group", name),
        data.cross_factors(name),
        data.cross_factors("group"),
    )
    block, cell_group = cells.find_parents(blocks), cells.find_parents(group)
    totals = sum_by_group(cells.code, weighted_residuals)
    value = cells.subsets.sum(totals**2 / cells.weight)
    degrees_of_freedom = (cells.subsets.sizes - group.subsets.sizes).astype(np.float64)
    # Where few segments have two systems, a segment's own effect counts as part of the interaction.
    is_blocked = _has_shared_segments(data) | (name != "segment")
    # The only cell of a block provides no contrast between systems.
    contrast = 1 - cells.weight / blocks.weight[block] * cells.subsets.repeat(is_blocked)
    if is_blocked.any():
        value -= is_blocked * blocks.subsets.sum(sum_by_group(block, totals) ** 2 / blocks.weight)
        any_group = np.empty(len(blocks.weight), np.int64)
        any_group[block] = cell_group
        degrees_of_freedom += is_blocked * (
            _count_connected_components(cell_group, any_group[block], group.subsets) - blocks.subsets.sizes
        )
        degrees_of_freedom -= is_blocked * _count_aliased_degrees_of_freedom(data, name)
    if not is_blocked.all():
        degrees_of_freedom /= np.where(is_blocked, 1, compute_rater_inflation(data))
    has_contrast = contrast > 1e-9
    is_estimable = (degrees_of_freedom >= _MIN_DEGREES_OF_FREEDOM) & (cells.subsets.sum(has_contrast) > 0)
    if not is_estimable.any():
        return None
    group_contrast = sum_by_group(cell_group, contrast * cells.weight) / group.weight
    total_contrast = np.maximum(cells.subsets.sum(contrast) - group.subsets.sum(group_contrast), 1e-9)
    cell_scale, group_scale = contrast / cells.weight, group_contrast / group.weight

    def compute_coefficient(term: tuple[str, ...]) -> Floats:
        within = cells.subsets.sum(cell_scale * _sum_squared_weights(data, ("group", name), term))
        overall = group.subsets.sum(group_scale * _sum_squared_weights(data, ("group",), term))
        return (within - overall) / total_contrast

    return MeanSquare(
        divide_where(np.maximum(value, 0), degrees_of_freedom, is_estimable),
        np.maximum(degrees_of_freedom * _compute_evenness(cells.subsets, cells.weight * has_contrast), 1),
        {term: compute_coefficient(_get_term(term)) for term in (*factors, RESIDUAL)},
        is_estimable,
    )


def _compute_within_item_mean_square(
    data: Observations, residual: Floats, between: MeanSquare
) -> MeanSquare | None:
    """Return the mean square between the raters of one item, capped at that of `between`."""
    items, raters = data.cross_factors("group", "segment"), data.cross_factors("rater")
    is_same_item, pair_count = items.code[1:] == items.code[:-1], data.subsets.sizes - items.subsets.sizes
    component_count = _count_connected_components(
        raters.code[1:][is_same_item], raters.code[:-1][is_same_item], raters.subsets
    )
    degrees_of_freedom = (pair_count - (raters.subsets.sizes - component_count)).astype(np.float64)
    if not (is_estimable := degrees_of_freedom >= 1).any():
        return None
    weighted = data.weight * residual
    sum_of_squares = data.subsets.sum(weighted * residual) - items.subsets.sum(
        sum_by_group(items.code, weighted) ** 2 / items.weight
    )
    within_weights = (
        items.weight - _sum_squared_weights(data, ("group", "segment"), ("rater",)) / items.weight
    )
    coefficient = divide_where(items.subsets.sum(within_weights), pair_count, is_estimable)
    value = np.minimum(
        divide_where(np.maximum(sum_of_squares, 0), degrees_of_freedom, is_estimable),
        divide_where(between.value * coefficient, between.coefficients[RESIDUAL], is_estimable),
    )
    # A rater's own effect absorbs the mean of their preferences.
    absorbed = raters.subsets.sum(_sum_squared_weights(data, ("rater",), ("group",)) / raters.weight)
    retained_fraction = divide_where(
        (1 - absorbed / data.subsets.sum(data.weight)) * pair_count, degrees_of_freedom, is_estimable
    )
    coefficients = {RESIDUAL: coefficient, "rater": coefficient * retained_fraction}
    return MeanSquare(value, degrees_of_freedom, coefficients, is_estimable)


def _count_aliased_degrees_of_freedom(data: Observations, name: str) -> Floats:
    """Return the degrees of freedom that the other main effect takes from the interaction of `name`."""
    other = "segment" if name == "rater" else "rater"
    levels = data.cross_factors(other)

    def compute_overlap(*term: str) -> Floats:
        fine, coarse = data.cross_factors(*term, other), data.cross_factors(*term)
        return sum_by_group(
            fine.find_parents(levels), fine.squared_weight / coarse.weight.take(fine.find_parents(coarse))
        )

    with_blocks = compute_overlap(name)
    unexplained_weight = levels.weight - with_blocks
    aliased = divide_or_zero(
        compute_overlap("group", name) - with_blocks,
        unexplained_weight * (unexplained_weight > 1e-6 * levels.weight),
    )
    return levels.subsets.sum(aliased) * (1 - 1 / levels.subsets.sizes)


def _sum_squared_weights(data: Observations, outer: tuple[str, ...], term: tuple[str, ...]) -> Floats:
    """Return, for each level of the factors `outer`, the sum of squared weights of its `term` sublevels."""
    return data.cross_factors(*outer, *term).sum_squared_weights(data.cross_factors(*outer))


def _compute_evenness(levels: Partition, sizes: Floats) -> Floats:
    """Return Kish's effective count of non-empty levels over their count n: sum(sizes)² / (n sum(sizes²))."""
    return divide_or_zero(levels.sum(sizes) ** 2, levels.sum(sizes**2) * levels.sum(sizes > 0))
