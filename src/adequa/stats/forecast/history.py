"""Anonymous summaries of past studies: a few numbers each, with no text and no identity."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

Z90 = 1.645
# The priors used without a history. The manual gives the source of each.
PRIOR_SECONDS = 20.0
PRIOR_POOR = 0.15
PRIOR_SCREENED_OUT = 0.2
PRIOR_DECAY = 0.7
# The weight, in observations, of a prior share or decay.
PRIOR_WEIGHT = 10
MIN_DECAY = 0.2
_CENSORING_SHARE = 0.01


@dataclass(frozen=True)
class Range:
    """A median with the bounds of its 90% interval."""

    low: float
    mid: float
    high: float

    @classmethod
    def from_log_normal(cls, mid: float, log_sd: float) -> "Range":
        return cls(mid * math.exp(-Z90 * log_sd), mid, mid * math.exp(Z90 * log_sd))


@dataclass(frozen=True)
class Timing:
    """The timing of a batch. Tasks started by time t grow as t ** `decay`, so below 1 arrivals slow down."""

    tasks: int
    hours: float
    decay: float
    task_seconds: float
    task_size: float | None = None
    # The reward for a task, in hours of the recommended pay, which makes currencies comparable.
    reward_hours: float | None = None


@dataclass(frozen=True)
class Noise:
    """The variance components of ratings, in squared shares of the scale from `low` to `high`."""

    low: float
    high: float
    item_variance: float
    bias_variance: float
    residual_variance: float
    items: int
    # Ratings beyond each item's first, from which the residual variance is estimated.
    repeats: int
    # The rater model's measured error, over the error that these variances predict.
    calibration: float = 1.0
    # The variance between experts and an infinite crowd, and the number of items it was estimated from.
    expert_variance: float = 0.0
    expert_items: int = 0


@dataclass(frozen=True)
class Share:
    count: float
    out_of: int


@dataclass(frozen=True)
class PastStudy:
    """The anonymous summary statistics of one completed study, used as forecast input.

    `poor` is the proportion of paid work that was rejected, excluded or flagged, and `screened_out` the
    proportion of participants who failed screening.
    """

    source: str
    timing: Timing | None = None
    noise: Noise | None = None
    poor: Share | None = None
    screened_out: Share | None = None


def format_pair_key(pair: tuple[str, str]) -> str:
    """Return the history key of a language pair, without regions and scripts: en and pt-BR give "en-pt"."""
    return "-".join(tag.partition("-")[0] for tag in pair)


def estimate_decay(arrivals: Floats, elapsed: float, prior: float = PRIOR_DECAY) -> float:
    """Return the exponent of a power-law arrival process (Crow-AMSAA), shrunk towards `prior`.

    It is (n + k) / (k / prior - Σ log(arrival / elapsed)) with k = PRIOR_WEIGHT, clipped to [MIN_DECAY, 1].
    """
    # The earliest times are too coarse for a logarithm, so they are treated as left-censored.
    shares = np.clip(arrivals / elapsed, _CENSORING_SHARE, 1)
    estimate = ((shares > _CENSORING_SHARE).sum() + PRIOR_WEIGHT) / (
        PRIOR_WEIGHT / prior - np.log(shares).sum()
    )
    return float(np.clip(estimate, MIN_DECAY, 1))


def summarize_timing(
    started: Floats, ended: Floats, seconds: Floats, task_size: float | None, reward_hours: float | None
) -> Timing:
    """Summarize a batch from its tasks' start and end times, in seconds since publication."""
    elapsed = max(float(ended.max()), 1.0)
    decay = estimate_decay(started, elapsed)
    return Timing(
        len(ended), elapsed / 3600, decay, max(float(np.median(seconds)), 1), task_size, reward_hours
    )


def list_timings(history: Sequence[PastStudy]) -> list[Timing]:
    return [study.timing for study in history if study.timing]


def estimate_seconds_per_rating(history: Sequence[PastStudy]) -> float:
    """Return the median seconds per rating over batches, weighted by task count, or PRIOR_SECONDS."""
    samples = [
        (timing.task_seconds / timing.task_size, timing.tasks)
        for timing in list_timings(history)
        if timing.task_size
    ]
    if not samples:
        return PRIOR_SECONDS
    seconds, tasks = np.array(samples).T
    return float(np.quantile(seconds, 0.5, weights=tasks, method="inverted_cdf"))


def compute_median_decay(history: Sequence[PastStudy]) -> float:
    return median([timing.decay for timing in list_timings(history)] or [PRIOR_DECAY])


def pool_shares(shares: Sequence[Share | None], prior: float) -> float:
    """Return (Σ count + k * prior) / (Σ out_of + k) over `shares`, with k = PRIOR_WEIGHT."""
    known = [share for share in shares if share]
    count, out_of = sum(share.count for share in known), sum(share.out_of for share in known)
    return (count + PRIOR_WEIGHT * prior) / (out_of + PRIOR_WEIGHT)
