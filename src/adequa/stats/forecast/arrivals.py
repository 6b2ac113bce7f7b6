"""Extrapolation of a running study from its own arrival times."""

import numpy as np

from adequa.stats.forecast.expected_error import compute_posterior_variance
from adequa.stats.forecast.history import MIN_DECAY, PRIOR_WEIGHT, Floats, Noise, Range, estimate_decay

# The standard deviation of the future log rate around the trend, even with many participants.
_DRIFT = 0.35
_DRAW_COUNT = 2000


class ArrivalProcess:
    """A power-law (Crow-AMSAA) process fitted to the ratings so far: N(t) is proportional to t ** decay."""

    def __init__(
        self, hours: Floats, ratings: int, participant_count: int, elapsed: float, prior_decay: float
    ) -> None:
        """Fit the process to the task completion times `hours`, observed for `elapsed` hours.

        Both are measured from the start of the first task.
        """
        self._ratings, self._elapsed = ratings, elapsed
        rng = np.random.default_rng(0)
        # One participant's tasks arrive in a burst, so the effective sample size is the participant count.
        self.decay = estimate_decay(hours, elapsed, prior_decay)
        decays = self.decay * rng.lognormal(0, (participant_count + PRIOR_WEIGHT) ** -0.5, _DRAW_COUNT)
        self._decays = np.maximum(decays, MIN_DECAY)
        self._rate_factors = rng.lognormal(0, (_DRIFT**2 + 1 / participant_count) ** 0.5, _DRAW_COUNT)

    def forecast_hours(self, rating_count: int) -> Range:
        """Return the 90% range of the hours until `rating_count` more ratings arrive.

        With N ratings so far, hours = elapsed * ((1 + rating_count / N) ** (1 / decay) - 1).
        """
        growth = 1 + rating_count / (self._ratings * self._rate_factors)
        return _summarize_draws(self._elapsed * (growth ** (1 / self._decays) - 1))

    def forecast_ratings(self, hours: float) -> Range:
        """Return the further ratings within `hours`: N * ((1 + hours / elapsed) ** decay - 1)."""
        return _summarize_draws(
            self._ratings * self._rate_factors * ((1 + hours / self._elapsed) ** self._decays - 1)
        )


def count_required_ratings(noise: Noise, precision: float, max_count: int) -> int:
    """Return the fewest ratings, up to `max_count`, for which 1.96 * posterior sd <= `precision`.

    `precision` is a share of the scale, and the item is a typical one.
    """
    return next(
        (n for n in range(1, max_count) if compute_posterior_variance(noise, n) <= (precision / 1.96) ** 2),
        max_count,
    )


def _summarize_draws(draws: Floats) -> Range:
    return Range(*map(float, np.quantile(draws, [0.05, 0.5, 0.95])))
