"""Standard errors of gaps and scores, from the variance components.

A gap's segment-level variance is the pair's own, as in a paired t-test, because similar systems differ less
from segment to segment than others do. The pooled components of documents and raters are added to it, with
Satterthwaite's (1946) degrees of freedom. Their estimates are not truncated at 0, which keeps the test exact
for a few documents or raters. Instead, a gap must also be significant under each model with fewer components.

Every array has the subsets as its first axis.
"""

from collections.abc import Sequence
from functools import reduce
from itertools import combinations
from typing import Literal

import numpy as np
from scipy.special import stdtrit

from adequa.stats.arrays import Bools, Floats, divide_or_zero, parallel_map, sum_by_group
from adequa.stats.comparison.components import MeanSquare, invert_expectations
from adequa.stats.comparison.effects import Effects
from adequa.stats.comparison.observations import Observations
from adequa.stats.subsets import divide_where

# If models with documents or raters exist, the segment-level variance times this factor is a lower bound.
_REDUCED_MODEL_SHARE = 0.9

# Pairs of a variance and its degrees of freedom.
Terms = list[tuple[Floats, Floats]]


def build_term(
    loadings: Floats, variance: Floats, degrees_of_freedom: Floats, mask: Bools
) -> tuple[Floats, Floats]:
    """Return the term of `loadings` times each subset's `variance`. It is neutral where `mask` is false."""
    shape = (-1, *[1] * (loadings.ndim - 1))
    return loadings * (variance * mask).reshape(shape), np.where(mask, degrees_of_freedom, np.inf).reshape(
        shape
    )


def to_gap_variances(covariance: Floats) -> Floats:
    """Return the variance of the difference of every two scores, as square matrices."""
    variances = covariance.diagonal(axis1=1, axis2=2)
    return np.asarray(variances[:, :, None] + variances[:, None] - covariance - covariance.mT)


def to_relative_variances(gap_variances: Floats) -> Floats:
    """Return one variance for each score, such that the sums of two approximate `gap_variances`."""
    count = gap_variances.shape[-1]
    others = gap_variances * ~np.eye(count, dtype=bool)
    totals = others.sum(axis=2)
    if count < 3:
        return np.asarray(totals / 2)
    # Least squares, shrunk towards the median: a barely rated system adds nothing to the others' variances.
    fitted = (totals - totals.sum(axis=1, keepdims=True) / (2 * count - 2)) / (count - 2)
    fitted += (np.median(fitted, axis=1, keepdims=True) - fitted) / (count - 1)
    median = np.sort(others, axis=2)[..., count // 2]
    return np.asarray(np.maximum(fitted, median / 4))


def count_segments(data: Observations) -> Floats:
    """Return each system's number of rated segments, minus one for each stratum after the first."""
    items = data.cross_factors("group", "segment")
    return data.sum_by_system(data.system[items.example]) - (data.stratum_count - 1)


def compute_segment_variances(
    data: Observations, effects: Effects, span: Floats, inflation: Floats
) -> tuple[Floats, Floats]:
    """Return each gap's segment-level variance, by the sandwich formula, and its degrees of freedom."""
    segments, count = data.cross_factors("segment"), count_segments(data)
    count = np.minimum(count[:, :, None], count[:, None])
    covariance = effects.compute_covariance(
        segments, data.weight * (effects.residual + effects.segment_effect)
    )
    variance = to_gap_variances(covariance) * divide_or_zero(count + data.stratum_count - 1, count - 1)
    # The variance has a lower bound, because a small sample of identical scores would give 0.
    return np.maximum(variance * inflation[:, None, None], (span[:, None, None] / 4 / count) ** 2), count - 1


def compute_main_effect_loadings(data: Observations, effects: Effects, name: str) -> Floats:
    """Return the variance that a unit-variance main effect of factor `name` adds to each score difference.

    The part that the segment-level variance already includes is subtracted.
    """
    total_covariance, segment_covariance = (
        effects.compute_covariance(data.cross_factors(name, *extra_factors), data.weight)
        for extra_factors in ((), ("segment",))
    )
    return np.maximum(to_gap_variances(total_covariance - segment_covariance), 0)


def build_models(
    data: Observations, effects: Effects, squares: dict[str, MeanSquare], base: Terms
) -> dict[tuple[str, ...], tuple[Floats, Floats]]:
    """Return the gaps' variances and degrees of freedom for each set of interactions, the empty one first.

    `base` has the segment-level variance, then any terms that belong to every model. Where a subset cannot
    estimate an interaction, its model equals the one without that interaction.
    """
    optional: list[str] = [name for name in ("document", "rater") if name in squares]
    required = [name for name in squares if name not in optional]
    covariances = parallel_map(
        lambda name: effects.compute_covariance(data.cross_factors("group", name), data.weight),
        [*optional, "segment"] if optional else [],
    )
    loadings = {}
    for name, covariance in zip(optional, covariances, strict=False):
        # The segment-level variance already includes a part of each component.
        coefficients = squares["segment"].coefficients
        included_fraction = divide_where(
            coefficients[name], coefficients["segment"], squares[name].is_estimable
        )
        loadings[name] = to_gap_variances(covariance - included_fraction[:, None, None] * covariances[-1])

    def is_any_estimable(names: Sequence[str]) -> Bools:
        return reduce(np.logical_or, (squares[name].is_estimable for name in names), np.zeros(1, bool))

    models = {}
    for size in range(len(optional) + 1):
        for included_factors in combinations(optional, size):
            (variance, degrees_of_freedom), *terms = base
            has_interaction = is_any_estimable(included_factors)
            if included_factors:
                included = {name: squares[name] for name in (*included_factors, *required)}
                inverse = invert_expectations(included)[..., None, None]
                for column, (name, square) in enumerate(included.items()):
                    part = sum(
                        (
                            loadings[each] * inverse[:, row, column]
                            for row, each in enumerate(included_factors)
                        ),
                        np.zeros(1),
                    )
                    term = build_term(
                        part, square.value, square.degrees_of_freedom, square.is_estimable & has_interaction
                    )
                    if name == "segment":
                        variance = variance + term[0]
                    else:
                        terms.append(term)
            total, joint_degrees_of_freedom = combine_terms([(variance, degrees_of_freedom), *terms])
            share = np.where(is_any_estimable(optional) & ~has_interaction, _REDUCED_MODEL_SHARE, 1)
            models[included_factors] = total * share[:, None, None], joint_degrees_of_freedom
    return models


def find_limiting_factor(
    models: dict[tuple[str, ...], tuple[Floats, Floats]], segment_variances: Floats, is_tested: Bools
) -> Literal["raters", "documents"] | None:
    """Return "raters" or "documents" if that factor more than doubles the median squared interval width.

    Adding levels of that factor then helps more than doubling the ratings. Return None otherwise. `is_tested`
    masks the system pairs to consider, and `segment_variances` are the gaps' variances without interactions.
    """
    is_tested = is_tested & ~np.eye(is_tested.shape[-1], dtype=bool)
    if not is_tested.any():
        return None

    def compute_squared_width(variance: Floats, degrees_of_freedom: Floats) -> Floats:
        return np.asarray(stdtrit(degrees_of_freedom[is_tested], 0.975) ** 2 * variance[is_tested])

    baseline_width = compute_squared_width(segment_variances, models[()][1])
    rater_ratio, document_ratio = (
        np.median(compute_squared_width(*models[name,]) / baseline_width) if (name,) in models else 0
        for name in ("rater", "document")
    )
    return (
        None
        if max(rater_ratio, document_ratio) <= 2
        else "raters"
        if rater_ratio >= document_ratio
        else "documents"
    )


def combine_terms(terms: Terms) -> tuple[Floats, Floats]:
    """Return the sum of independent variance estimates, and its Satterthwaite degrees of freedom."""
    total = np.maximum(sum((variance for variance, _ in terms), np.zeros(1)), 0)
    denominator = sum(
        (variance**2 / np.maximum(degrees_of_freedom, 1) for variance, degrees_of_freedom in terms),
        np.zeros(1),
    )
    min_degrees_of_freedom = reduce(
        np.minimum, (degrees_of_freedom for _, degrees_of_freedom in terms), np.full(1, np.inf)
    )
    return total, np.maximum(
        total**2 / np.maximum(denominator, 1e-300), np.maximum(min_degrees_of_freedom, 1)
    )


def compute_score_terms(
    data: Observations, variances: list[tuple[str, Floats, Floats, Bools]], span: Floats
) -> Terms:
    """Return the terms of each score's variance: that of its segments, then one for each of `variances`.

    Each of those is a factor's name, the variance of its main effect plus its interaction, the degrees of
    freedom, and the mask of the subsets to which it applies.
    """
    items, count, total = (
        data.cross_factors("group", "segment"),
        count_segments(data),
        data.sum_by_system(data.system, data.weight),
    )
    group, correction = data.cross_factors("group"), divide_or_zero(count, count - 1)
    centred = data.value - (sum_by_group(group.code, data.weight * data.value) / group.weight)[group.code]
    squares = data.sum_by_system(
        data.system[items.example], sum_by_group(items.code, data.weight * centred) ** 2
    )
    terms = [(np.maximum(squares / total**2 * correction, (span[:, None] / 4 / count) ** 2), count - 1)]

    def sum_squared_shares(*names: str) -> Floats:
        levels = data.cross_factors("group", *names)
        system, weight = data.system[levels.example], levels.weight
        if data.stratum_count > 1 and "segment" not in names:
            # A rater or a document can span strata.
            weight = sum_by_group(data.factors[names[0]][levels.example] * total.size + system, weight)
            system = np.arange(len(weight)) % total.size
        return data.sum_by_system(system, weight**2) / total**2

    for name, variance, degrees_of_freedom, mask in variances:
        squared_shares = sum_squared_shares(name)
        included_shares = sum_squared_shares(name, "segment") * (1 - squared_shares)
        loadings = np.maximum(squared_shares - included_shares * correction, 0)
        terms.append(build_term(loadings, variance, degrees_of_freedom, mask))
    return terms
