"""The forecast of the rater model's mean absolute error (MAE) for a number of ratings per item.

A rating is item score + rater bias + noise. The model removes most of the bias and shrinks each score towards
the mean, so k ratings leave the posterior variance 1 / (1 / item_variance + k / noise_variance).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from adequa.stats.forecast.history import Noise, PastStudy, Range

# Without experts, a score is judged against the mean of this many other raters.
PANEL_SIZE = 18
# The number of ratings from which the model estimates one rater's bias.
DEFAULT_RATINGS_PER_RATER = 20
MAE_PER_SD = math.sqrt(2 / math.pi)

PRIOR_NOISE = Noise(1, 5, 0.25**2, 0.1**2, 0.23**2, items=0, repeats=0, expert_variance=0.08**2)
_PRIOR_LOG_SD = 0.35
# The irreducible standard deviation of log MAE between similar studies.
_DRIFT = 0.09
# The additional standard deviation when the studies use different scales.
_SCALE_DRIFT = 0.2


def compute_posterior_variance(
    noise: Noise, ratings: float, ratings_per_rater: float = DEFAULT_RATINGS_PER_RATER
) -> float:
    """Return the posterior variance of an item's score after `ratings` ratings.

    It is 1 / (1 / item_variance + ratings / (residual_variance + b)), where b is the posterior variance of a
    bias estimated from `ratings_per_rater` ratings.
    """
    bias_error = noise.bias_variance / (1 + ratings_per_rater * noise.bias_variance / noise.residual_variance)
    return 1 / (1 / noise.item_variance + ratings / (noise.residual_variance + bias_error))


def compute_panel_variance(noise: Noise, raters: float) -> float:
    """Return the variance of the mean score of `raters` raters: (bias + residual variance) / raters."""
    return (noise.bias_variance + noise.residual_variance) / raters


@dataclass(frozen=True)
class ErrorModel:
    """A model that forecasts the mean absolute error of item scores from past `studies`.

    The error is in points of the scale from `low` to `high`, measured against expert scores or a crowd mean.
    """

    studies: tuple[Noise, ...]
    against: Literal["experts", "crowd"]
    low: float
    high: float

    @property
    def is_rescaled(self) -> bool:
        """Whether any of `studies` used a scale other than `low` to `high`."""
        return any((each.low, each.high) != (self.low, self.high) for each in self.studies)

    def forecast_mae(self, ratings: float) -> Range:
        """Return the range of the MAE at `ratings` per item, interpolating linearly between integers.

        The studies' log errors are pooled with inverse-variance weights.
        """
        integer_part, fraction = divmod(ratings, 1)
        errors = [
            (1 - fraction) * self._compute_mae(study, integer_part)
            + fraction * self._compute_mae(study, integer_part + 1)
            for study in self.studies or (PRIOR_NOISE,)
        ]
        if not self.studies:
            return Range.from_log_normal(errors[0], _PRIOR_LOG_SD)
        weights = np.array([1 / (self._compute_log_variance(study) + _DRIFT**2) for study in self.studies])
        mean_log_error = np.average(np.log(errors), weights=weights)
        between_study_variance = np.average((np.log(errors) - mean_log_error) ** 2, weights=weights)
        variance = (
            max(1 / weights.sum(), _DRIFT**2) + between_study_variance + self.is_rescaled * _SCALE_DRIFT**2
        )
        return Range.from_log_normal(math.exp(mean_log_error), math.sqrt(variance))

    def _compute_mae(self, noise: Noise, ratings: float) -> float:
        posterior_variance, calibration = compute_posterior_variance(noise, ratings), noise.calibration
        if self.against == "experts":
            variance = calibration**2 * posterior_variance + noise.expert_variance
        else:
            variance = calibration**2 * (posterior_variance + compute_panel_variance(noise, PANEL_SIZE))
        return MAE_PER_SD * math.sqrt(variance) * (self.high - self.low)

    def _compute_log_variance(self, noise: Noise) -> float:
        """Return the sampling variance of one study's log MAE."""
        return 1 / noise.repeats + (
            0.6 / noise.expert_items if self.against == "experts" else 0.05 / noise.items
        )


def fit_error_model(history: Sequence[PastStudy], scale: tuple[float, float] | None = None) -> ErrorModel:
    """Return an error model from `history`, preferring studies on `scale` and then those with experts.

    `scale` defaults to that of the latest study.
    """
    studies = [study.noise for study in history if study.noise]
    latest = studies[-1] if studies else PRIOR_NOISE
    low, high = scale or (latest.low, latest.high)
    studies = [each for each in studies if (each.low, each.high) == (low, high)] or studies
    with_experts = [each for each in studies if each.expert_items]
    error_model = ErrorModel(tuple(with_experts), "experts", low, high)
    return (
        error_model
        if with_experts or not studies
        else replace(error_model, studies=tuple(studies), against="crowd")
    )
