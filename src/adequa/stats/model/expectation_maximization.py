"""Expectation maximization: alternating updates of unit quality and rater parameters."""

import numpy as np

from adequa.progress import report_progress
from adequa.stats.arrays import Floats, parallel_map
from adequa.stats.model.cell_matrix import Block
from adequa.stats.model.prior import compute_prior
from adequa.stats.model.rater_parameters import (
    QualityPosterior,
    RaterParameters,
    classify_raters,
    initialize_parameters,
    update_biases,
    update_noise,
)
from adequa.stats.model.sample import Sample

_MAX_ITERATIONS = 30
_TOLERANCE = 0.004
# Noise varies between items. This is the weight, in ratings, of the prior that it does not.
_ITEM_NOISE_PRIOR = 15.0
# The prior variance of a gold item's quality around its gold score.
_GOLD_VARIANCE = 0.2


def run_expectation_maximization(sample: Sample) -> tuple[RaterParameters, QualityPosterior]:
    """Return the fitted rater parameters and the posterior of quality.

    Iteration stops when the RMS change in quality is below _TOLERANCE, or after _MAX_ITERATIONS.
    """
    parameters = update_biases(sample, initialize_parameters(sample), np.zeros(len(sample.rater_counts)))[0]
    # Every iteration's posterior reuses this buffer.
    leave_one_out = np.empty(len(sample.unit))
    posterior = _compute_posterior(sample, parameters, np.ones(len(sample.rater_counts)), leave_one_out)
    for iteration in range(1, _MAX_ITERATIONS + 1):
        report_progress(f"Fitting the rater model, round {iteration}")
        previous_quality = posterior.quality
        parameters, shift = update_biases(
            sample, classify_raters(sample, parameters, posterior.leave_one_out), previous_quality
        )
        parameters = update_noise(sample, parameters, posterior, shift)
        precision_scale = _compute_precision_scale(
            sample, parameters, previous_quality + shift, posterior.variance
        )
        del posterior, shift
        posterior = _compute_posterior(sample, parameters, precision_scale, leave_one_out)
        if np.sqrt(np.mean((posterior.quality - previous_quality) ** 2)) < _TOLERANCE:
            break
    return parameters, posterior


def _compute_posterior(
    sample: Sample, parameters: RaterParameters, precision_scale: Floats, leave_one_out: Floats
) -> QualityPosterior:
    """Return the posterior of quality given `parameters` (the E-step), and overwrite `leave_one_out`."""
    grid, gain, slope = sample.grid, parameters.compute_gain(sample.count), parameters.slope
    precision = precision_scale * grid.sum_by_unit(gain * slope)
    evidence = precision_scale * (grid.sum_by_unit(gain, 1) - grid.sum_by_unit(gain * parameters.bias))
    gold_units = np.flatnonzero(~np.isnan(sample.gold))
    gold = (sample.gold[gold_units] - parameters.compute_pool_mean(parameters.bias)) / max(
        parameters.compute_pool_mean(slope), 0.3
    )
    mean, variance = compute_prior(sample, precision, evidence)
    mean[gold_units], variance[gold_units] = gold, _GOLD_VARIANCE
    total_precision, total_evidence = precision + 1 / variance, evidence + mean / variance
    posterior = QualityPosterior(
        total_evidence / total_precision,
        1 / total_precision,
        mean,
        variance,
        precision,
        evidence,
        precision_scale,
        gain,
        slope,
        parameters.bias,
        leave_one_out,
    )
    uses_unit_prior = sample.scored & np.isnan(sample.gold)
    np.copyto(total_evidence, evidence, where=uses_unit_prior)
    np.add(precision, 1, out=total_precision, where=uses_unit_prior)

    def fill_leave_one_out(cells: Block) -> None:
        own_precision, own_evidence = posterior.compute_contributions(cells)
        leave_one_out[cells.at] = (total_evidence.take(cells.unit) - own_evidence) / (
            total_precision.take(cells.unit) - own_precision
        )

    parallel_map(fill_leave_one_out, grid.blocks)
    return posterior


def _compute_precision_scale(
    sample: Sample, parameters: RaterParameters, quality: Floats, variance: Floats
) -> Floats:
    """Return each unit's precision multiplier: (k + n) / (k + S), with k = _ITEM_NOISE_PRIOR.

    n counts the unit's informative raters. S is their expected sum of (position - bias - slope * quality)² /
    noise, expanded into sparse matrix products.
    """
    sum_by_unit, bias, slope = sample.grid.sum_by_unit, parameters.bias, parameters.slope
    informative_probability = 1 - parameters.class_probabilities[1] - parameters.constant
    weight = informative_probability / parameters.noise
    squared_residuals = (
        sum_by_unit(weight, 2) - sum_by_unit(2 * weight * bias, 1) + sum_by_unit(weight * bias**2)
    )
    squared_residuals -= quality * (
        sum_by_unit(2 * weight * slope, 1) - sum_by_unit(2 * weight * slope * bias)
    )
    squared_residuals += (quality**2 + variance) * sum_by_unit(weight * slope**2)
    return (_ITEM_NOISE_PRIOR + sum_by_unit(informative_probability)) / (
        _ITEM_NOISE_PRIOR + squared_residuals
    )
