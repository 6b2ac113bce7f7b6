"""The linear estimator of system scores: value = group + segment + rater + residual.

Segment and rater effects are removed from the group indicators and from the values by backfitting, with a
ridge on each: 0 makes an effect fixed, and infinity leaves it out. Raters are updated last, so with fixed
raters their bias cancels exactly, whether or not the iteration has converged.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array, csr_array

from adequa.stats.arrays import Bools, Floats, Ints, find_connected_components, iter_blocks, sum_by_group
from adequa.stats.comparison.observations import FactorLevels, Observations
from adequa.stats.subsets import Partition

_MAX_ITERATIONS = 30
_RIDGE_ROUNDS = 4
_TOLERANCE = 1e-3
_MAX_SEGMENT_CORRELATION = 0.95
_MAX_DENSE_ENTRIES = 8_000_000


@dataclass(frozen=True)
class Effects:
    """The fitted scores, and how each observation influences them.

    `residual` excludes all effects; `segment_effect` and `rater_effect` are by observation. `scores` is
    subsets by systems. `is_linked` (subsets by systems by systems) is False where a gap is confounded with
    rater bias.
    """

    scores: Floats
    residual: Floats
    segment_effect: Floats
    rater_effect: Floats
    is_linked: Bools
    _loadings: tuple[tuple[Ints, Floats], ...]

    def compute_covariance(self, levels: FactorLevels, values: Floats) -> Floats:
        """Return each subset's sum over `levels` of u u'; u is a level's summed influence times `values`."""
        count, covariance = self.scores.shape[1], np.zeros(self.is_linked.shape)
        parts = [
            (coo_array((values, (levels.code, code)), (len(levels.weight), len(loading))), loading)
            for code, loading in self._loadings
        ]
        if len(levels.weight) * count <= _MAX_DENSE_ENTRIES:
            influence = sum((matrix @ loading for matrix, loading in parts), np.zeros((1, count)))
            return levels.subsets.compute_cross_products(np.asarray(influence), np.asarray(influence))
        indexed = [(matrix.tocsr(), loading) for matrix, loading in parts]
        for subset, (start, size) in enumerate(zip(levels.subsets.starts, levels.subsets.sizes, strict=True)):
            for block in iter_blocks(size, count // 16 + 1):
                rows = slice(start + block.start, start + min(block.stop, size))
                influence = sum((matrix[rows] @ loading for matrix, loading in indexed), np.zeros((1, count)))
                covariance[subset] += influence.T @ influence
        return covariance


def estimate_segment_ridge(data: Observations) -> Floats:
    """Return each subset's ratio of variance within segments to that between, net of systems and raters."""
    items, segments = data.cross_factors("group", "segment"), data.cross_factors("segment")
    segment, residual, ridge = items.find_parents(segments), data.value, np.full(len(data.subsets), np.inf)
    size, segment_effect = sum_by_group(segment), np.zeros(len(segments.weight))
    is_complete = items.subsets.sizes / segments.subsets.sizes >= 0.9 * data.system_count
    is_active = np.ones(len(ridge), bool)
    for _ in range(_RIDGE_ROUNDS):
        for levels in (data.cross_factors("group"), data.cross_factors("rater")):
            residual = (
                residual - (sum_by_group(levels.code, data.weight * residual) / levels.weight)[levels.code]
            )
        by_item = sum_by_group(items.code, data.weight * residual) / items.weight + segment_effect[segment]
        totals, squares = sum_by_group(segment, by_item), items.subsets.sum(by_item**2)
        covariance = (segments.subsets.sum(totals**2) - squares) / (
            segments.subsets.sum(size * (size - 1)) + 4
        )
        has_effect = (squares >= 1e-12) & (covariance > 1e-12 * squares)
        correlation = covariance * items.subsets.sizes / np.maximum(squares, 1e-12)
        estimate = 1 / np.clip(correlation, 1e-300, _MAX_SEGMENT_CORRELATION) - 1
        ridge = np.where(is_active, np.where(has_effect, estimate, np.inf), ridge)
        # Where nearly every segment has every system, the ridge hardly matters, and one round is enough.
        is_active &= has_effect & ~is_complete
        if not is_active.any():
            break
        previous, segment_effect = segment_effect, totals / (size + segments.subsets.repeat(ridge))
        residual = residual - (segment_effect - previous)[segments.code]
    return ridge


def fit_effects(data: Observations, segment_ridge: Floats, rater_ridge: Floats) -> Effects:
    """Fit value = group + segment + rater + residual to each subset by backfitting and return the effects.

    `segment_ridge` and `rater_ridge` have each subset's ridge penalty: 0 makes the effect fixed, and infinity
    omits it. Scores are centred so that their mean over a subset's observations equals that of the values.
    """
    group, segment, weight = data.factors["group"], data.factors["segment"], data.weight
    rater, subset_count, group_count = data.factors["rater"], len(data.subsets), len(data.group_weights)
    if np.isinf(segment_ridge).all():
        # One level per subset is enough for an effect that is left out, and keeps its matrices small.
        segment = group // group_count
    segments, raters = data.subsets.partition_levels(segment), data.cross_factors("rater").subsets
    group_weight = data.cross_factors("group").weight.reshape(subset_count, group_count)
    group_totals = sum_by_group(group, weight * data.value).reshape(subset_count, group_count)
    column = group % group_count if subset_count > 1 else group
    segment_sums, rater_sums = (_sum_columns(code, column, data, group_count) for code in (segment, rater))
    incidence = coo_array((weight, (segment, rater)), (len(segment_sums), len(rater_sums)))
    rater_weight = data.cross_factors("rater").weight
    segment_scale = 1 / (sum_by_group(segment, weight) + segments.repeat(segment_ridge))[:, None]
    rater_scale = 1 / (rater_weight + raters.repeat(rater_ridge))[:, None]
    centred = data.value - data.subsets.repeat(data.subsets.sum(data.value) / data.subsets.sizes)
    squared_tolerance = _TOLERANCE**2 * (np.c_[group_weight, data.subsets.sum(weight * centred**2)] + 1e-12)
    subset_weights = _build_summing_matrix(raters, rater_weight)
    previous = rater_sums * rater_scale
    for _ in range(_MAX_ITERATIONS):
        by_segment = (segment_sums - incidence @ previous) * segment_scale
        by_rater = (rater_sums - incidence.T @ by_segment) * rater_scale
        has_converged = (subset_weights @ (by_rater - previous) ** 2 < squared_tolerance).all(axis=1)
        if has_converged.all():
            break
        # A converged subset repeats its last step, so that its result does not depend on the other subsets.
        np.copyto(previous, by_rater, where=~raters.repeat(has_converged)[:, None])
    identity = np.eye(group_count)
    normal = (
        np.concatenate([identity * group_weight[:, None], group_totals[..., None]], axis=2)
        - segments.compute_cross_products(by_segment[:, :-1], segment_sums)
        - raters.compute_cross_products(by_rater[:, :-1], rater_sums)
    )

    is_fixed = (rater_ridge == 0)[:, None, None]
    is_connected = ~is_fixed | _find_linked_groups(rater_sums[:, :-1] > 0, raters)
    # Row g averages the groups of g's component. Fixed raters leave that level undetermined.
    averaging = is_connected * group_weight[:, None]
    averaging /= averaging.sum(axis=2, keepdims=True)
    inverse = np.linalg.pinv(normal[..., :-1] + group_weight[..., None] * averaging * is_fixed, rcond=1e-12)
    solution = (inverse @ normal[..., -1:])[..., 0]
    coefficients = np.c_[-solution, np.ones(subset_count)]
    segment_effect = segments.transform_rows(by_segment, coefficients)[segment]
    rater_effect = raters.transform_rows(by_rater, coefficients)[rater]
    residual = data.value - solution.ravel()[group] - segment_effect - rater_effect

    offset = (averaging @ (group_totals / group_weight - solution)[..., None])[..., 0]
    transform = (data.group_weights.T @ (identity - averaging) @ inverse).mT
    by_stratum = is_connected.reshape(subset_count, *2 * (data.stratum_count, data.system_count))
    return Effects(
        scores=(solution + offset) @ data.group_weights,
        residual=residual,
        segment_effect=segment_effect,
        rater_effect=rater_effect - offset.ravel()[group],
        is_linked=by_stratum.diagonal(axis1=1, axis2=3).all(axis=-1),
        _loadings=(
            (group, transform.reshape(-1, data.system_count)),
            (segment, segments.transform_rows(by_segment[:, :-1], -transform)),
            (rater, raters.transform_rows(by_rater[:, :-1], -transform)),
        ),
    )


def _sum_columns(code: Ints, column: Ints, data: Observations, group_count: int) -> Floats:
    """Return each level's weight in each group `column`, and in a last column its weighted sum of values."""
    size = int(code.max()) + 1
    totals = sum_by_group(code * (group_count + 1) + column, data.weight, size * (group_count + 1)).reshape(
        size, -1
    )
    totals[:, -1] = sum_by_group(code, data.weight * data.value)
    return totals


def _build_summing_matrix(levels: Partition, weight: Floats) -> csr_array:
    """Return the matrix (subsets by levels) that sums the rows of each subset, times `weight`."""
    return csr_array((weight, np.arange(len(weight)), np.r_[levels.starts, len(weight)]))


def _find_linked_groups(has_rated: Bools, raters: Partition) -> Bools:
    """Return whether a chain of raters links two groups, as subsets by groups by groups."""
    (rater, group), group_count = np.nonzero(has_rated), has_rated.shape[1]
    group = group + np.repeat(np.arange(len(raters)) * group_count, raters.sizes)[rater]
    is_same_rater = rater[1:] == rater[:-1]
    component = find_connected_components(
        group[1:][is_same_rater], group[:-1][is_same_rater], len(raters) * group_count
    ).reshape(-1, group_count)
    return np.asarray(component[:, :, None] == component[:, None])
