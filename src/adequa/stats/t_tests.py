"""Student's two-sided t-tests and intervals, in which a team is one observation."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtr, stdtrit


class TTestResult(NamedTuple):
    """A mean or a difference with its 95% interval, and its test against zero. None where undefined."""

    mean: float | None = None
    low: float | None = None
    high: float | None = None
    t: float | None = None
    df: int = 0
    p: float | None = None


def run_one_sample_test(values: ArrayLike) -> TTestResult:
    """Test the mean of `values` against 0, with t = mean / (sd / sqrt(n)) and n - 1 degrees of freedom.

    On differences within teams, this is the paired test.
    """
    x = np.asarray(values, float)
    if len(x) < 2:
        return TTestResult(float(x[0]) if len(x) else None)
    result = _build_result(x.mean(), x.var(ddof=1) / len(x), len(x) - 1)
    # t is undefined for identical nonzero values, so use the sign test's p-value.
    return result._replace(p=2.0 ** (1 - len(x))) if result.p is None and result.mean else result


def run_two_sample_test(first: ArrayLike, second: ArrayLike) -> TTestResult:
    """Test the difference of two independent means, with a pooled variance s² as in the paper.

    t = (mean(first) - mean(second)) / sqrt(s² * (1 / m + 1 / n)), with m + n - 2 degrees of freedom.
    """
    a, b = np.asarray(first, float), np.asarray(second, float)
    if not len(a) or not len(b):
        return TTestResult()
    if (degrees_of_freedom := len(a) + len(b) - 2) == 0:
        return TTestResult(float(a[0] - b[0]))
    pooled_variance = (a.var() * len(a) + b.var() * len(b)) / degrees_of_freedom
    return _build_result(a.mean() - b.mean(), pooled_variance * (1 / len(a) + 1 / len(b)), degrees_of_freedom)


def apply_holm_correction(p_values: Sequence[float | None]) -> list[float | None]:
    """Return Holm's adjusted p-values: the running maximum of (m - rank) * p in ascending order, capped at 1.

    A None stays None and counts towards m.
    """
    adjusted: list[float | None] = [None] * len(p_values)
    running_maximum = 0.0
    for rank, (p, index) in enumerate(sorted((p, n) for n, p in enumerate(p_values) if p is not None)):
        adjusted[index] = running_maximum = min(max(running_maximum, (len(p_values) - rank) * p), 1.0)
    return adjusted


def _build_result(mean: float, variance: float, degrees_of_freedom: int) -> TTestResult:
    mean, standard_error = float(mean), float(np.sqrt(variance))
    # With zero sample variance, the interval and the test are undefined.
    if standard_error <= 1e-12 * abs(mean):
        return TTestResult(mean, df=degrees_of_freedom)
    t, margin = mean / standard_error, standard_error * float(stdtrit(degrees_of_freedom, 0.975))
    return TTestResult(
        mean,
        mean - margin,
        mean + margin,
        t,
        degrees_of_freedom,
        float(2 * stdtr(degrees_of_freedom, -abs(t))),
    )
