"""The group-sequential design of a study: boundaries, repeated p-values and intervals, and futility.

With `t` the share of the planned ratings collected, a gap is significant when its z-value reaches

    sqrt(c² + 3.5 ln(1/t)) - drop * t²⁴.

The first term is Lai's (1988) boundary, which stays low early on however distant the horizon is. The second
moves error to the last look. `c` is found by numerical integration over the planned looks (Armitage,
McPherson and Rowe 1969). The p-values and intervals are Jennison and Turnbull's (2000) repeated ones.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import polars as pl
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from adequa.stats.arrays import Bools, Floats, Ints, divide_or_zero, find_indices, sum_by_group
from adequa.stats.cells import get_layout
from adequa.stats.ratings import Ratings, Stage

ALPHA = 0.05
# The share of ALPHA that is reserved for extensions. The k-th extension gets 1 / (k (k + 1)) of it.
RESERVED_SHARE = 0.1

_LOG_SLOPE = 3.5
_DROP_EXPONENT = 24
# A fixed collection never stops early, so it keeps most of its error for the last look.
_ADAPTIVE_DROP, _FIXED_DROP = 0.25, 1.2
# The futility line, z sqrt(t) = (final + offset) t - offset, where `final` is the last look's critical value
# less this margin.
_FUTILITY_OFFSET, _FUTILITY_MARGIN = 1.3, 0.35
_FIRST_FINAL_CRITICAL = 2.1
_MAX_INTEGRATED_LOOKS = 100
# Siegmund's correction: the mean overshoot of a random walk over a boundary, in standard deviations of a
# step.
_OVERSHOOT = 0.583
# Values of c. A negative one stands for a negative c², which only large p-values need.
_CONSTANTS = np.r_[-6, -4, -3, -2, -1, np.arange(0.5, 4.5, 0.25), 4.5, 5, 6, 7]
# Without a horizon, Robbins's normal-mixture bound applies (Howard et al. 2021). It is tightest near 100
# segments.
_MIXTURE_RATE = 0.08


@dataclass(frozen=True)
class GapTests:
    """Fixed-sample tests of every pair of a layout's systems, in the order of `np.triu_indices`.

    `gap` is the first system less the second. `errors` and the degrees of freedom have one row per model,
    and a gap must be significant under all of them. A pair that cannot be tested has 0 degrees of
    freedom. `segment_count` is a pair's sample size, and `segment_error` its error from segments alone.

    A fit returns its tests as subsets by systems by systems, from which the `select_` methods take the pairs.
    """

    gap: Floats
    errors: Floats
    degrees_of_freedom: Floats
    segment_count: Floats
    segment_error: Floats

    def select_pairs(self, first: Ints, second: Ints) -> "GapTests":
        """Return the tests of the systems `first` against `second`, both of which are subsets by pairs."""
        index = (..., np.arange(len(self.gap))[:, None], first, second)
        return GapTests(*(values[index] for values in vars(self).values()))

    def select_layout_pairs(self, systems: Ints, system_count: int) -> "GapTests":
        """Return the tests of all pairs of a layout's `system_count` systems, rated or not.

        The fit must have one subset. `systems` has the layout index of each of its systems.
        """
        index = np.full(system_count, -1)
        index[systems] = np.arange(len(systems))
        first, second = (index[side] for side in np.triu_indices(system_count, 1))
        tests = GapTests(*(values[..., 0, first, second] for values in vars(self).values()))
        is_rated = (first >= 0) & (second >= 0)
        return replace(
            tests, gap=tests.gap * is_rated, degrees_of_freedom=tests.degrees_of_freedom * is_rated
        )

    def to_inconclusive(self) -> "GapTests":
        """Return a copy with 0 degrees of freedom, so that no pair is significant."""
        return replace(self, degrees_of_freedom=np.zeros_like(self.degrees_of_freedom))

    def compute_z(self) -> Floats:
        """Return each pair's z-value: the normal quantile of its largest p-value over the variance models."""
        tails = stdtr(
            np.maximum(self.degrees_of_freedom, 1), -np.abs(self.gap) / np.maximum(self.errors, 1e-12)
        )
        return np.where(self.degrees_of_freedom[0] > 0, -ndtri(np.maximum(tails.max(axis=0), 1e-300)), 0.0)

    def compute_margin(self, critical: Floats) -> Floats:
        """Return the half-width of the interval that corresponds to the normal deviate `critical`."""
        margins = -stdtrit(np.maximum(self.degrees_of_freedom, 1), ndtr(-critical)) * self.errors
        return np.where(self.degrees_of_freedom[0] > 0, margins.max(axis=0), np.inf)


@dataclass(frozen=True)
class SequentialTestResults:
    """Sequential test results per system pair: two-sided p-value, 95% interval and futility flag."""

    p: Floats
    low: Floats
    high: Floats
    futile: Bools


@dataclass(frozen=True)
class Boundary:
    """The efficacy and futility boundaries of a sequential stage with `look_count` analyses."""

    look_count: int
    is_adaptive: bool = True
    stops_for_futility: bool = True

    def compute_p(self, z: Floats, fraction: Floats, extension: Floats) -> Floats:
        """Return the lowest level at which `z` crosses the boundary at `fraction` of the horizon.

        `extension` is 0 in a pair's first stage, 1 in its first extension, and so on.
        """
        squared = (z + self._compute_drop(fraction)) ** 2 + _LOG_SLOPE * np.log(fraction)
        constant = np.sign(squared) * np.sqrt(np.abs(squared))
        first, later = (
            _interpolate_values(constant, _CONSTANTS, self._get_deviates(each)) for each in (True, False)
        )
        deviate = np.minimum(np.where(extension == 0, first, later), z)
        return np.asarray(np.minimum(2 * ndtr(-deviate) / _compute_alpha_share(extension), 1))

    def compute_critical(self, fraction: Floats, extension: Floats, level: float = ALPHA) -> Floats:
        """Return the z-value at which `compute_p` equals `level`."""
        deviate = -ndtri(level * _compute_alpha_share(extension) / 2)
        first, later = (
            _interpolate_values(deviate, self._get_deviates(each), _CONSTANTS) for each in (True, False)
        )
        constant = np.where(extension == 0, first, later)
        critical = np.sqrt(constant**2 - _LOG_SLOPE * np.log(fraction)) - self._compute_drop(fraction)
        return np.asarray(np.maximum(critical, deviate))

    def compute_futility(self, fraction: Floats, extension: Floats) -> Floats:
        """Return the futility boundary: the z-value below which final significance is unlikely."""
        final = self.compute_critical(np.ones_like(fraction), extension)
        return _compute_futility(fraction, np.where(extension == 0, _FIRST_FINAL_CRITICAL, final))

    def _compute_drop(self, fraction: Floats) -> Floats:
        return (_ADAPTIVE_DROP if self.is_adaptive else _FIXED_DROP) * fraction**_DROP_EXPONENT

    def _get_deviates(self, is_first_stage: bool) -> Floats:
        return _compute_crossing_deviates(
            self, is_first_stage and self.is_adaptive and self.stops_for_futility
        )


def evaluate_gaps(
    ratings: Ratings, tests: GapTests, test_prefix: Callable[[int], GapTests]
) -> SequentialTestResults:
    """Return p-values, intervals and futility flags for `tests`, adjusted for the design's interim analyses.

    `test_prefix(row_count)` tests the first `row_count` data rows. It is called only for an extended study,
    in which a difference that was significant in an earlier stage remains so unless later ratings reverse it.
    The p-values are those of the null hypothesis that a gap equals `ratings.null_gap`.
    """

    def subtract_null_gap(gap_tests: GapTests) -> GapTests:
        return replace(gap_tests, gap=gap_tests.gap - ratings.null_gap)

    results = _evaluate_stages(
        ratings, subtract_null_gap(tests), lambda row_count: subtract_null_gap(test_prefix(row_count))
    )
    return replace(results, low=results.low + ratings.null_gap, high=results.high + ratings.null_gap)


def _evaluate_stages(
    ratings: Ratings, tests: GapTests, test_prefix: Callable[[int], GapTests]
) -> SequentialTestResults:
    design = ratings.design
    if design.horizon is None:
        return _evaluate_without_horizon(tests, design.may_stop_early)
    row_count = ratings.rows["row"].n_unique()
    stage_row_counts = {stage.start for stage in design.stages} | {
        stage.budget or 0 for stage in design.stages[:-1]
    }
    # Nothing is tested before the first stage that has two systems.
    system = get_layout(ratings.items).system
    first_start = next((s.start for s in design.stages if system[: s.item_count].max(initial=-1) > 0), 0)
    is_closed = np.zeros((len(design.stages), len(tests.gap)), bool)
    p, low, high = np.ones(len(tests.gap)), np.full(len(tests.gap), -np.inf), np.full(len(tests.gap), np.inf)
    for count in [*sorted(count for count in stage_row_counts if first_start < count < row_count), row_count]:
        look_tests = tests if count == row_count else test_prefix(count)
        look = _evaluate_look(ratings, look_tests, count, count == row_count, is_closed)
        is_consistent = (look_tests is tests) | ((look.low < tests.gap) & (tests.gap < look.high))
        is_consistent &= look_tests.gap * tests.gap >= 0
        p = np.where(is_consistent, np.minimum(p, look.p), p)
        low, high = (
            np.where(is_consistent, np.maximum(low, look.low), low),
            np.where(is_consistent, np.minimum(high, look.high), high),
        )
    return SequentialTestResults(p, low, high, look.futile & (p > ALPHA))


def _evaluate_look(
    ratings: Ratings, tests: GapTests, row_count: int, is_latest: bool, is_closed: Bools
) -> SequentialTestResults:
    """Return the results of the interim analysis at `row_count` rows, over all stages that are active there.

    Updates `is_closed` (stages by pairs) in place for the stages that end at this analysis.
    """
    design, z = ratings.design, tests.compute_z()
    stages = [stage for stage in design.stages if is_latest or stage.start < row_count]
    p, critical, extension = np.ones(len(z)), np.full(len(z), np.inf), np.zeros(len(z))
    segment_z = np.abs(divide_or_zero(tests.gap, tests.segment_error))
    for index, stage in enumerate(stages):
        fraction, is_in_stage = _compute_fractions(ratings, stage, None if is_latest else row_count)
        is_last = index == len(stages) - 1
        # A test against a margin runs until it decides or reaches the horizon.
        boundary = Boundary(stage.look_count, design.adaptive, stops_for_futility=not ratings.null_gap)
        if is_last and is_latest and not design.may_stop_early:
            fraction = np.ones(len(z))
        is_open = is_in_stage & ~is_closed[index] & (is_last | (row_count <= (stage.budget or row_count)))
        p = np.where(is_open, np.minimum(p, boundary.compute_p(z, fraction, extension)), p)
        critical = np.where(
            is_open, np.minimum(critical, boundary.compute_critical(fraction, extension)), critical
        )
        futile = is_in_stage & design.adaptive & (segment_z < boundary.compute_futility(fraction, extension))
        futile &= (tests.degrees_of_freedom[0] > 0) & boundary.stops_for_futility
        is_closed[index] |= futile | (fraction >= 1)
        extension = extension + is_in_stage
    margin = np.where(np.isfinite(critical), tests.compute_margin(np.minimum(critical, 30)), np.inf)
    return SequentialTestResults(p, tests.gap - margin, tests.gap + margin, futile)


def _compute_fractions(ratings: Ratings, stage: Stage, row_limit: int | None) -> tuple[Floats, Bools]:
    """Return each pair's share of the horizon of `stage`, and whether both its systems belong to it.

    The horizon is the budget or the test set, whichever is nearer. A system that was added later counts the
    budget from the start of its first stage.
    """
    layout, rows = get_layout(ratings.items), ratings.rows
    rows = rows if row_limit is None else rows.filter(pl.col("row") < row_limit)
    counted_rows = rows.filter(~pl.col("excluded"), type="SYSTEM", criterion=next(iter(ratings.scales)))
    counts = sum_by_group(
        find_indices(counted_rows["output"], layout.outputs) + 1, None, len(layout.outputs) + 1
    )[1:]
    size, system = len(layout.systems) + 1, layout.system[: stage.item_count] + 1
    capped_counts = np.minimum(counts[layout.output[: stage.item_count]], stage.depth or 0)
    item_counts = sum_by_group(system, None, size)[1:]
    coverage = divide_or_zero(sum_by_group(system, capped_counts, size)[1:], item_counts * (stage.depth or 0))
    first, second = np.triu_indices(len(layout.systems), 1)
    fraction = np.minimum(coverage[first], coverage[second])
    if stage.budget:
        start = np.zeros(size)
        for earlier_stage in reversed(ratings.design.stages):
            start[layout.system[: earlier_stage.item_count] + 1] = earlier_stage.start
        origin = np.maximum(start[first + 1], start[second + 1])
        fraction = np.maximum(
            fraction, divide_or_zero(rows["row"].n_unique() - origin, stage.budget - origin)
        )
    return np.clip(fraction, 1e-9, 1), (item_counts[first] > 0) & (item_counts[second] > 0)


def compute_p_without_horizon(tests: GapTests, may_stop_early: bool) -> Floats:
    """Return two-sided p-values: of a fixed sample, or of a normal-mixture bound if `may_stop_early`."""
    z = tests.compute_z()
    if not may_stop_early:
        return np.asarray(2 * ndtr(-z))
    scaled_sample_size = _scale_sample_size(tests)
    p = np.sqrt(1 + scaled_sample_size) * np.exp(-(z**2) / (2 + 2 / scaled_sample_size))
    return np.asarray(np.minimum(p, 1))


def _evaluate_without_horizon(tests: GapTests, may_stop_early: bool) -> SequentialTestResults:
    p, critical = compute_p_without_horizon(tests, may_stop_early), np.full(len(tests.gap), -ndtri(ALPHA / 2))
    if may_stop_early:
        scaled_sample_size = _scale_sample_size(tests)
        critical = np.sqrt((1 + 1 / scaled_sample_size) * np.log((1 + scaled_sample_size) / ALPHA**2))
    margin = tests.compute_margin(critical)
    return SequentialTestResults(p, tests.gap - margin, tests.gap + margin, np.zeros(len(p), bool))


def _scale_sample_size(tests: GapTests) -> Floats:
    return _MIXTURE_RATE * np.maximum(tests.segment_count, 1)


def _compute_alpha_share(extension: Floats) -> Floats:
    return np.where(
        extension == 0, 1 - RESERVED_SHARE, RESERVED_SHARE / np.maximum(extension * (extension + 1), 1)
    )


def _compute_futility(fraction: Floats, final_critical: Floats | float) -> Floats:
    slope = final_critical - _FUTILITY_MARGIN + _FUTILITY_OFFSET
    return np.asarray((slope * fraction - _FUTILITY_OFFSET) / np.sqrt(fraction))


def _interpolate_values(values: Floats, knots: Floats, knot_values: Floats) -> Floats:
    """Interpolate linearly, with a slope of 1 beyond the last knot."""
    return np.asarray(np.interp(values, knots, knot_values) + np.maximum(values - knots[-1], 0))


@cache
def _compute_crossing_deviates(boundary: Boundary, has_futility: bool) -> Floats:
    """Return, for each of `_CONSTANTS`, the two-sided z-value of the boundary's type I error rate."""
    look_count = min(max(boundary.look_count, 1), _MAX_INTEGRATED_LOOKS)
    shift = _OVERSHOOT * (look_count**-0.5 - max(boundary.look_count, 1) ** -0.5)
    fraction = np.arange(1, look_count + 1) / look_count
    squared = (_CONSTANTS * np.abs(_CONSTANTS))[:, None] - _LOG_SLOPE * np.log(fraction)
    upper = np.sqrt(np.maximum(squared, 0)) - boundary._compute_drop(fraction)
    lower = _compute_futility(fraction, _FIRST_FINAL_CRITICAL) if has_futility else -np.ones(look_count)
    crossing = compute_crossing_probability(np.maximum(upper - shift / np.sqrt(fraction), 0), lower)
    return np.asarray(np.maximum.accumulate(-ndtri(np.minimum(crossing, 1) / 2)) + 1e-9 * _CONSTANTS)


def compute_crossing_probability(upper: Floats, lower: Floats) -> Floats:
    """Return the probability that |z| reaches `upper` before it falls below `lower`, if the gap is 0.

    Looks are equally spaced. `upper` has one row for each boundary to evaluate and one column for each look.
    """
    look_count, width = len(lower), 0.04
    # The process is symmetric, so only its absolute value is tracked.
    grid, step = np.arange(width / 2, 8, width), look_count**-0.5
    kernel = sum(np.exp(-0.5 * ((grid[:, None] + sign * grid) / step) ** 2) for sign in (-1, 1))
    scale = width / (step * np.sqrt(2 * np.pi))
    mass = np.tile(2 * scale * np.exp(-0.5 * (grid / step) ** 2), (len(upper), 1))
    total = np.zeros(len(upper))
    for look in range(look_count):
        deviation = step * np.sqrt(look + 1)
        crossed = np.clip((grid - upper[:, [look]] * deviation) / width + 0.5, 0, 1)
        total += (mass * crossed).sum(axis=1)
        mass *= (1 - crossed) * np.clip((grid - lower[look] * deviation) / width + 0.5, 0, 1)
        mass = scale * (mass @ kernel)
    return total
