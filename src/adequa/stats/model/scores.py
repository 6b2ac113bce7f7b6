"""Conversion of the fitted model to scores and intervals on the rating scale."""

from dataclasses import dataclass

import numpy as np

from adequa.stats.arrays import (
    Floats,
    average_by_group,
    divide_or_zero,
    iter_blocks,
    parallel_map,
    sum_by_group,
)
from adequa.stats.cells import Layout
from adequa.stats.comparison.observations import WeightedCellScores
from adequa.stats.model.cell_matrix import Block
from adequa.stats.model.polyline import Polyline
from adequa.stats.model.rater_parameters import QualityPosterior, RaterParameters, compute_information
from adequa.stats.model.sample import Sample
from adequa.stats.model.score_transform import QUADRATURE_NODES
from adequa.stats.ratings import Ratings, Scale

_Z95 = 1.96
_GRID = np.linspace(-8, 8, 65)
# At this many ratings, an item's residual from the model's response curve has weight 1/2.
_SHAPE_PRIOR = 30.0
# Held-out residuals correct the response curve. A zero correction has this prior weight, in ratings.
_CORRECTION_PRIOR = 40.0
_CORRECTION_BANDWIDTH = 0.4


@dataclass(frozen=True)
class Scores:
    """The rater model's per-output scores and 95% intervals, NaN for an unrated output.

    `variance` and `weight` are as in `Estimate.uncertainty`.
    """

    score: Floats
    low: Floats
    high: Floats
    variance: Floats
    weight: Floats
    evidence: WeightedCellScores


class _ResponseCurve:
    """The expected score of the weighted rater pool, as a function of each unit's quality."""

    def __init__(self, sample: Sample, parameters: RaterParameters, posterior: QualityPosterior) -> None:
        self.slope = max(parameters.compute_pool_mean(parameters.slope), 0.05)
        self.level = posterior.quality + sample.level / self.slope
        pool, slope, noise = parameters.pool_weights, parameters.slope, np.sqrt(parameters.noise)

        def sum_expected_scores(raters: slice) -> Floats:
            positions = parameters.bias[raters, None] + slope[raters, None] * _GRID
            return pool[raters] @ sample.transform.compute_expected_score(positions, noise[raters, None])

        curve = np.sum(parallel_map(sum_expected_scores, list(iter_blocks(len(pool), len(_GRID)))), axis=0)
        self.uncorrected = Polyline(_GRID, curve)(self.level)
        self.curve = Polyline(
            _GRID, np.maximum.accumulate(curve + _compute_curve_correction(sample, parameters, posterior))
        )
        self.centre = self.evaluate(np.zeros(1))
        node_values = [
            (self.evaluate(node * np.sqrt(posterior.variance)) if node else self.centre, weight)
            for node, weight in QUADRATURE_NODES
        ]
        self.mean = sum((weight * value for value, weight in node_values), np.zeros(1))
        variance = sum((weight * (value - self.mean) ** 2 for value, weight in node_values), np.zeros(1))
        # Squared points of the rating scale per squared unit of quality.
        self.variance_scale = variance / posterior.variance

    def evaluate(self, shift: Floats) -> Floats:
        return self.curve(self.level + shift)


def compute_scores(
    ratings: Ratings,
    criterion: str,
    layout: Layout,
    sample: Sample,
    parameters: RaterParameters,
    posterior: QualityPosterior,
) -> Scores:
    """Return each output's score and 95% interval, and the evidence for comparing systems.

    The score is the posterior mean of the response curve, plus n / (n + _SHAPE_PRIOR) of the output's
    residual from that curve, for n raters. Each system's scores are then shifted to the mean of its unshrunk
    scores.
    """
    scale, rater, unit = ratings.scales[criterion], sample.cells.rater, sample.unit
    curve, typical_information = (
        _ResponseCurve(sample, parameters, posterior),
        compute_information(parameters.typical_accuracy),
    )

    # The floor keeps an output with only careless raters from amplifying their noise.
    precision = np.maximum(posterior.precision, 0.3 * typical_information)
    centre, slope, noise = parameters.bias + sample.offset, parameters.slope, np.sqrt(parameters.noise)
    gains, unit_weight = parameters.compute_gain(sample.count), posterior.precision_scale / precision
    weighted_residual = np.empty(len(unit))

    def fill_residuals(cells: Block) -> None:
        at, units, raters, _ = cells
        # The unshrunk score adds up the weighted residuals between observed and expected scores.
        expected_position = centre[raters] + slope[raters] * posterior.quality[units]
        gain = gains[raters] * unit_weight[units]
        weighted_residual[at] = (
            curve.slope
            * gain
            * (
                sample.cells.score[at]
                - sample.transform.compute_expected_score(expected_position, noise[raters])
            )
        )

    parallel_map(fill_residuals, sample.grid.blocks)
    unit_residual = sum_by_group(unit, weighted_residual)
    unshrunk = curve.uncorrected + unit_residual
    curve_residual = unshrunk - curve.evaluate(
        (posterior.evidence - posterior.precision * posterior.quality) / precision
    )
    if ratings.design.selects_by_score:
        unshrunk = curve.uncorrected + unit_residual * _compute_likelihood_weights(sample, posterior)
    score = curve.mean + curve_residual * sample.rater_counts / (sample.rater_counts + _SHAPE_PRIOR)
    # Shrinking moves outputs within their system, and leaves the system's mean where it was.
    score = np.clip(
        score + average_by_group(sample.group, unshrunk - score)[sample.group], scale.low, scale.high
    )
    lower_margin, upper_margin = _compute_interval_margins(sample, parameters, posterior, curve, scale)

    def scatter_to_outputs(values: Floats) -> Floats:
        output_values = np.full(len(layout.outputs), np.nan)
        output_values[sample.output[sample.scored]] = values[sample.scored]
        return output_values

    scored_cells = slice(np.searchsorted(unit, sample.scored.sum()))
    rated, cell_rater, value = unit[scored_cells], rater[scored_cells], sample.cells.score[scored_cells]
    # Gaps between systems come from the scores as given, since weights by accuracy would favour the raters
    # who agree with a chance gap. The model only discounts careless raters, reflects reversed ones, and
    # corrects a sample whose depth depended on its first scores.
    share = (parameters.class_probabilities[0] + parameters.class_probabilities[2] + 1e-6)[cell_rater]
    share /= sum_by_group(rated, share)[rated]
    if (is_reversed := parameters.slope < 0).any():
        value = np.where(is_reversed[cell_rater], 2 * curve.uncorrected.mean() - value, value)
    if ratings.design.selects_by_score:
        value = value + (unshrunk - curve.uncorrected - unit_residual)[rated]
    row = sample.cells.row[scored_cells].astype(np.int64)
    evidence = WeightedCellScores(sample.cells.output[scored_cells], cell_rater, share, value, row)
    return Scores(
        score=scatter_to_outputs(score),
        low=scatter_to_outputs(np.maximum(score - lower_margin, scale.low)),
        high=scatter_to_outputs(np.minimum(score + upper_margin, scale.high)),
        variance=scatter_to_outputs(posterior.variance * typical_information),
        weight=scatter_to_outputs(curve.variance_scale / typical_information),
        evidence=evidence,
    )


def _compute_likelihood_weights(sample: Sample, posterior: QualityPosterior) -> Floats:
    """Return residual weights that stay unbiased when earlier scores decide the number of ratings.

    They are proportional to each unit's precision, so ratings and not outputs count equally, and are scaled
    within each group to undo the shrinkage.
    """
    shrunk = posterior.variance / posterior.prior_variance
    scaled = divide_or_zero(
        sum_by_group(sample.group, shrunk), sum_by_group(sample.group, shrunk * posterior.precision)
    )
    return posterior.precision * scaled[sample.group]


def _compute_interval_margins(
    sample: Sample,
    parameters: RaterParameters,
    posterior: QualityPosterior,
    curve: _ResponseCurve,
    scale: Scale,
) -> list[Floats]:
    """Return the lower and upper margins of each unit's 95% interval.

    For z = ±1.96, the margin is sqrt((curve(quality + z * sd) - curve(quality))² + z² * v), where v is the
    variance from sampling the raters plus a small-sample term.
    """
    grid, careful_probability = sample.grid, parameters.class_probabilities[0]
    # Raters are a sample of a population. A component with its own offset counts only its own raters.
    component_raters = (
        grid.sum_by_unit(sum_by_group(sample.component, careful_probability)[sample.component])
        / sample.rater_counts
    )
    effective_rater_count = np.where(
        grid.sum_by_unit(np.abs(sample.offset)) > 0, component_raters, careful_probability.sum()
    )
    added_variance = (
        parameters.bias_variance
        * curve.variance_scale
        / curve.slope**2
        / np.maximum(effective_rater_count, 1)
    )
    # Allow for the unknown score variance in a small sample.
    added_variance += (scale.span / 4) ** 2 / (len(sample.unit) * sample.rater_counts)
    deviation = np.sqrt(posterior.variance)
    return [
        np.sqrt((curve.evaluate(z * deviation) - curve.centre) ** 2 + z**2 * added_variance)
        for z in (-_Z95, _Z95)
    ]


def _compute_curve_correction(
    sample: Sample, parameters: RaterParameters, posterior: QualityPosterior
) -> Floats:
    """Return the mean leave-one-out residual at each quality of _GRID, smoothed by a Gaussian kernel.

    The estimate is Σ kernel * residual / (Σ kernel + _CORRECTION_PRIOR), over the careful raters' cells.
    """
    centre, slopes, noise = parameters.bias + sample.offset, parameters.slope, parameters.noise
    held_out_quality = np.empty(len(sample.unit))

    def bin_residuals(cells: Block) -> list[Floats]:
        rater, slope, (held_out, variance) = (
            cells.rater,
            slopes[cells.rater],
            posterior.compute_leave_one_out(cells),
        )
        expected_position, held_out_quality[cells.at] = centre[rater] + slope * held_out, held_out
        prediction = sample.transform.compute_expected_score(
            expected_position, np.sqrt(noise[rater] + slope**2 * variance)
        )
        steps = (held_out.clip(_GRID[0], _GRID[-1]) - _GRID[0]) / (_GRID[1] - _GRID[0])
        nearest, careful = steps.round().astype(np.int64), parameters.class_probabilities[0][rater]
        residual = careful * (sample.cells.score[cells.at] - prediction)
        return [sum_by_group(nearest, values, len(_GRID)) for values in (residual, careful)]

    residual_sum, count = np.sum(parallel_map(bin_residuals, sample.grid.blocks), axis=0)
    clipped_grid = np.clip(_GRID, *np.quantile(held_out_quality, [0.01, 0.99], overwrite_input=True))
    kernel = np.exp(-0.5 * ((clipped_grid[:, None] - _GRID) / _CORRECTION_BANDWIDTH) ** 2)
    return np.asarray(kernel @ residual_sum / (kernel @ count + _CORRECTION_PRIOR))
