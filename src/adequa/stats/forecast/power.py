"""Power analysis: the smallest detectable gap between systems, and the sample size for an undecided pair.

A gap's standard error falls with the square root of the segment count. Both figures require 80% power in the
test by which a study declares a pair significant.
"""

import math

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from adequa.stats.forecast.expected_error import PRIOR_NOISE, ErrorModel
from adequa.stats.sequential import Boundary
from adequa.stats.significance import compute_strict_level

# No forecast is given for a pair that needs more than this multiple of its segments.
MAX_GROWTH = 25

_POWER_Z = float(ndtri(0.8))
_TYPICAL_LOOK_COUNT = 50


def estimate_gap_error(accuracy: ErrorModel, segments: int, depth: float) -> float:
    """Return the standard error, in points, of the difference between two systems' scores.

    It is sqrt(2 * (item_variance + residual_variance / depth) / segments), where `depth` is the number of
    ratings per translation. The formula ignores the correlation between two systems on one segment, which
    leaves a margin for rater and document effects.
    """
    noise = accuracy.studies or (PRIOR_NOISE,)
    variance = np.mean([study.item_variance + study.residual_variance / depth for study in noise])
    return math.sqrt(2 * variance / segments) * (accuracy.high - accuracy.low)


def compute_detectable_gap(accuracy: ErrorModel, segments: int, systems: int, depth: float) -> float | None:
    """Return the gap, in points, that is detected with 80% power, or None if it exceeds the scale."""
    gap = _compute_required_t(segments, systems, 0) * estimate_gap_error(accuracy, segments, depth)
    return gap if gap <= accuracy.high - accuracy.low else None


def compute_required_growth(
    gap: float, error: float, segments: int, systems: int, extension: int = 1
) -> float | None:
    """Return the multiple of `segments` that detects `gap` with 80% power, or None beyond MAX_GROWTH.

    It is the lowest g with gap * sqrt(g) / error >= the required t-value. `extension` counts the study's
    extensions, this one included, and is 0 for ratings within the horizon.
    """
    for growth in np.geomspace(1.1, MAX_GROWTH, 60).tolist():
        if gap * math.sqrt(growth) >= error * _compute_required_t(segments * growth, systems, extension):
            return float(growth)
    return None


def _compute_required_t(segments: float, systems: int, extension: int) -> float:
    """Return the expected t-value that gives 80% power at the final analysis."""
    if segments < 2:
        return math.inf
    boundary, level = Boundary(_TYPICAL_LOOK_COUNT), compute_strict_level(systems)
    critical = boundary.compute_critical(np.ones(1), np.full(1, float(extension)), level)
    return _POWER_Z - float(stdtrit(segments - 1, ndtr(-critical[0])))
