"""The duration of a study: a Bayesian regression of log hours on log size and log pay over past batches.

A larger batch attracts more raters, so time grows sublinearly with size. Far beyond the largest observed
batch the rater pool may be exhausted, and the decay of arrivals then sets the rate. The range covers both
cases.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from adequa.stats.forecast.history import (
    Z90,
    Floats,
    PastStudy,
    Range,
    compute_median_decay,
    estimate_seconds_per_rating,
    list_timings,
)

# Without history, this many ratings at the recommended pay take this long.
PRIOR_RATINGS, PRIOR_HOURS = 1000, 10.0
# Normal priors of the intercept and of the exponents of size and pay.
_PRIOR_MEANS = np.array([math.log(PRIOR_HOURS), 0.5, -0.5])
_PRIOR_SDS = np.array([1.1, 0.2, 0.25])
# The prior residual standard deviation of log hours, and its weight in batches.
_RESIDUAL_SD, _RESIDUAL_SD_WEIGHT = 0.45, 10
_MIN_SIZE_EXPONENT = 0.15
# The rater pool is assumed to keep growing up to this multiple of the largest observed batch.
MAX_EXTRAPOLATION = 10


@dataclass(frozen=True)
class DurationModel:
    """The fitted regression of log hours, at the pay `log_pay`."""

    coefficients: Floats
    centre: Floats
    covariance: Floats
    residual_sd: float
    log_pay: float
    extrapolation_limit: float
    decay: float
    # Batches whose pay is known.
    priced_batch_count: int

    @property
    def is_pay_effect_fitted(self) -> bool:
        """Whether at least 5 batches with known pay have halved the pay exponent's prior variance."""
        return self.priced_batch_count >= 5 and bool(self.covariance[2, 2] < _PRIOR_SDS[2] ** 2 / 2)

    @property
    def doubled_pay_factor(self) -> float:
        """The factor by which doubling the pay multiplies the duration."""
        return float(2 ** self.coefficients[2])

    def forecast_hours(self, ratings: float) -> Range:
        """Return the log-normal predictive range of the hours needed for `ratings` ratings."""
        terms = np.array([1, math.log(ratings / PRIOR_RATINGS), self.log_pay]) - self.centre
        slowdown = (
            max(1 / self.decay - self.coefficients[1], 0)
            * max(math.log(ratings / self.extrapolation_limit), 0)
            / 2
        )
        variance = terms @ self.covariance @ terms + self.residual_sd**2 + (slowdown / Z90) ** 2
        return Range.from_log_normal(math.exp(terms @ self.coefficients + slowdown), math.sqrt(variance))


def fit_duration_model(history: Sequence[PastStudy], pay: float) -> DurationModel:
    """Fit log hours = b0 + b1 * log(size / PRIOR_RATINGS) + b2 * log(pay) to `history`, with normal priors.

    `pay` is the hourly pay as a share of the recommended pay. It is also assumed for batches of unknown pay.
    """
    seconds, timings = estimate_seconds_per_rating(history), list_timings(history)
    rows, sizes = [], []
    for batch in timings:
        task_size = batch.task_size or batch.task_seconds / seconds
        relative_pay = batch.reward_hours * 3600 / (task_size * seconds) if batch.reward_hours else pay
        sizes.append(batch.tasks * task_size)
        rows.append([1, math.log(sizes[-1] / PRIOR_RATINGS), math.log(relative_pay)])
    design_matrix, log_hours = np.reshape(rows, (-1, 3)), np.log([batch.hours for batch in timings])
    # Centre the predictors, so that only differences between batches affect the exponents.
    centre = design_matrix.mean(axis=0) * [0, 1, 1] if timings else np.zeros(3)
    design_matrix = design_matrix - centre
    means, residual_sd = _PRIOR_MEANS + np.array([_PRIOR_MEANS @ centre, 0, 0]), _RESIDUAL_SD
    for _ in range(10):
        information = design_matrix.T @ design_matrix / residual_sd**2
        covariance = np.linalg.inv(information + np.diag(_PRIOR_SDS**-2)).astype(np.float64)
        fitted = covariance @ (design_matrix.T @ log_hours / residual_sd**2 + means / _PRIOR_SDS**2)
        degrees_of_freedom = len(timings) - np.trace(covariance @ information)
        residual_sum_of_squares = np.sum((log_hours - design_matrix @ fitted) ** 2)
        residual_sd = math.sqrt(
            (_RESIDUAL_SD_WEIGHT * _RESIDUAL_SD**2 + residual_sum_of_squares)
            / (_RESIDUAL_SD_WEIGHT + degrees_of_freedom)
        )
    return DurationModel(
        # Constrain duration to increase with size and not to increase with pay.
        coefficients=np.clip(fitted, [-np.inf, _MIN_SIZE_EXPONENT, -np.inf], [np.inf, np.inf, 0]),
        centre=centre,
        covariance=covariance,
        residual_sd=residual_sd,
        log_pay=math.log(pay),
        extrapolation_limit=MAX_EXTRAPOLATION * max(sizes, default=PRIOR_RATINGS),
        decay=compute_median_decay(history),
        priced_batch_count=sum(bool(batch.reward_hours) for batch in timings),
    )
