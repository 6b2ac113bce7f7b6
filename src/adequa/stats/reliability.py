"""Detection of ratings with almost no correlation between raters."""

import numpy as np

from adequa.stats.arrays import Floats, Ints, divide_or_zero, sum_by_group
from adequa.stats.cells import get_scored_cells
from adequa.stats.ratings import Ratings

# Below this correlation between two raters, seven ratings of an item are still more noise than signal.
_WEAK_CORRELATION = 0.125
# No warning is given above this correlation of per-rater z-scores: raters only use the scale differently.
_MIN_STANDARDIZED_CORRELATION = 0.25
# With fewer pairs of ratings than this, a low correlation may well be chance.
_MIN_PAIRS = 50


def find_no_signal_warning(ratings: Ratings, criterion: str) -> str | None:
    """Return a warning if two raters of the same item barely correlate, else None."""
    cells = get_scored_cells(ratings, criterion)
    if len(cells.score) >= _MIN_PAIRS and np.ptp(cells.score) == 0:
        return "The ratings carry no signal: every score is the same."
    standardized_correlation, pair_count = compute_rater_correlation(cells.output, cells.rater, cells.score)
    if pair_count < _MIN_PAIRS or standardized_correlation > _MIN_STANDARDIZED_CORRELATION:
        return None
    raw = _sum_pair_products(cells.output, (cells.score - cells.score.mean()) / cells.score.std())
    agreement = min(
        standardized_correlation, raw / _sum_pair_products(cells.output, np.ones(len(cells.score)))
    )
    # The correlation must be low by more than its standard error.
    if agreement + pair_count**-0.5 > _WEAK_CORRELATION:
        return None
    return (
        f"The ratings carry almost no signal: two raters of the same item correlate only {agreement:z.2f}. "
        "Do not rely on the scores of single items, and check the raters and their instructions."
    )


def compute_rater_correlation(output: Ints, rater: Ints, score: Floats) -> tuple[float, float]:
    """Return the correlation between two raters' scores of one output, and the number of such pairs.

    It is the mean of z_i * z_j over those pairs, with z-scores by rater. Raters with constant scores are
    omitted.
    """
    count = sum_by_group(rater)
    centred = score - divide_or_zero(sum_by_group(rater, score), count)[rater]
    centred.round(10, out=centred)
    standard_deviation = np.sqrt(divide_or_zero(sum_by_group(rater, centred**2), count))
    rater_counts = sum_by_group(output[(standard_deviation > 0)[rater]])
    pair_count = float(rater_counts @ (rater_counts - 1)) / 2
    centred *= divide_or_zero(np.ones(len(count)), standard_deviation)[rater]
    return (_sum_pair_products(output, centred) / pair_count if pair_count else 0.0), pair_count


def _sum_pair_products(output: Ints, values: Floats) -> float:
    """Return the sum of v_i * v_j over pairs of `values` with the same output: ((Σv)² - Σv²) / 2."""
    return float((sum_by_group(output, values) ** 2).sum() - values @ values) / 2
