"""Updates of the rater parameters in the model position = bias + slope * quality + noise."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from adequa.stats.arrays import (
    Bools,
    Floats,
    Number,
    average_by_group,
    compute_gram_matrix,
    divide_or_zero,
    sum_by_group,
)
from adequa.stats.model.cell_matrix import Block
from adequa.stats.model.sample import PRIOR_BIAS_VARIANCE, Sample
from adequa.stats.reliability import compute_rater_correlation

# Prior weights, as pseudo-counts of a rater's own ratings.
_ACCURACY_PRIOR = 25.0
_VARIANCE_PRIOR = 8.0
# The prior correlation between one rater's positions and true quality.
_DEFAULT_ACCURACY = 0.65
_DEFAULT_ACCURACY_WEIGHT = 2.0
_MAX_ACCURACY = 0.99
# The prior accuracy falls at this rate for a rater whose `tie_rate` exceeds the mean.
_TIE_RATE_PENALTY = 0.7
# A rating has full weight in its rater's accuracy once other data explain this share of its unit's variance.
_MIN_EXPLAINED_SHARE = 1 / 3
# The rater classes are careful, careless and reversed. Each has an accuracy as a multiple of the careful
# raters', a standard deviation of that accuracy, and a prior pseudo-count.
_CLASS_SIGN = np.array([[1.0], [0.0], [-1.0]])
_CLASS_SD = np.array([[0.13], [0.07], [0.13]])
_CLASS_PRIOR = np.array([[9.7], [0.2], [0.1]])


def compute_information(accuracy: Number) -> Number:
    """Return the precision that one rating adds to a unit's quality: accuracy² / (1 - accuracy²)."""
    return accuracy**2 / (1 - accuracy**2)


@dataclass(frozen=True)
class QualityPosterior:
    """The normal posterior of each unit's quality.

        1 / variance = 1 / prior_variance + precision
        quality = variance * (prior_mean / prior_variance + evidence)

    `precision_scale` multiplies the precision of a unit's ratings, and is below 1 where raters disagree.
    `gain`, `slope` and `bias` are the rater parameters that were used. For each cell, `leave_one_out` is the
    posterior mean without that cell and without the system and segment effects, which depend on the same
    rater's other scores.
    """

    quality: Floats
    variance: Floats
    prior_mean: Floats
    prior_variance: Floats
    precision: Floats
    evidence: Floats
    precision_scale: Floats
    gain: Floats
    slope: Floats
    bias: Floats
    leave_one_out: Floats

    def compute_contributions(self, cells: Block) -> tuple[Floats, Floats]:
        """Return the precision and the evidence that each cell adds to its unit.

        With g = gain * precision_scale, they are g * slope and g * (position - bias).
        """
        gain = self.gain.take(cells.rater) * self.precision_scale.take(cells.unit)
        return gain * self.slope.take(cells.rater), gain * (cells.position - self.bias.take(cells.rater))

    def compute_leave_one_out(self, cells: Block) -> tuple[Floats, Floats]:
        """Return, for each cell, the posterior mean and variance of its unit without that cell."""
        precision, evidence = self.compute_contributions(cells)
        total_precision = 1 / self.variance.take(cells.unit)
        variance = 1 / (total_precision - precision)
        return (self.quality.take(cells.unit) * total_precision - evidence) * variance, variance


@dataclass(frozen=True)
class RaterParameters:
    """The parameters of each rater, and of the rater population.

    `accuracy` is a rater's correlation with quality, and `total_variance` their positions' variance.
    `class_probabilities` has one row each for careful, careless and reversed. `typical_accuracy` is the
    careful raters' accuracy, and `bias_variance` the variance of their biases.
    """

    bias: Floats
    total_variance: Floats
    accuracy: Floats
    class_probabilities: Floats
    constant: Bools
    typical_accuracy: float
    bias_variance: float

    @property
    def slope(self) -> Floats:
        return self.accuracy * np.sqrt(self.total_variance)

    @property
    def noise(self) -> Floats:
        return self.total_variance * (1 - self.accuracy**2)

    @property
    def pool_weights(self) -> Floats:
        """Each rater's weight in the population mean, proportional to P(careful) * accuracy²."""
        reliability = self.class_probabilities[0] * self.accuracy**2 + 1e-9
        return np.asarray(reliability / reliability.sum())

    def compute_pool_mean(self, values: Floats) -> float:
        return float(self.pool_weights @ values)

    def compute_bias_variance(self, count: Floats) -> Floats:
        """Return the posterior variance of each bias: 1 / (count / noise + 1 / bias_variance)."""
        return 1 / (count / self.noise + 1 / self.bias_variance)

    def compute_gain(self, count: Floats) -> Floats:
        """Return the weight of each rater's positions: slope / (noise + posterior variance of the bias)."""
        return self.slope / (self.noise + self.compute_bias_variance(count))


def initialize_parameters(sample: Sample) -> RaterParameters:
    """Return starting parameters, with a common accuracy from the correlation between raters."""
    rater, count = sample.cells.rater, sample.count
    agreement, pair_count = compute_rater_correlation(sample.unit, rater, sample.position)
    typical_accuracy = np.sqrt(
        (pair_count * max(agreement, 0.02) + 10 * _DEFAULT_ACCURACY**2) / (pair_count + 10)
    )
    typical_accuracy = min(float(typical_accuracy), _MAX_ACCURACY)
    is_constant = _find_constant_raters(sample)
    # Gold scores fix the sign of each slope, even if most raters are reversed.
    has_gold = ~np.isnan(sample.gold)[sample.unit]
    gold, gold_rater = sample.gold[sample.unit[has_gold]], rater[has_gold]
    gold = gold - average_by_group(gold_rater, gold)[gold_rater]
    is_reversed = sum_by_group(gold_rater, gold * sample.position[has_gold], len(count)) < -np.sqrt(
        sum_by_group(gold_rater, gold**2, len(count))
    )
    return RaterParameters(
        bias=sample.grid.moments[1] / (count + 3),
        total_variance=np.ones(len(count)),
        accuracy=np.where(is_constant, 0, np.where(is_reversed, -typical_accuracy, typical_accuracy)),
        class_probabilities=_CLASS_PRIOR / _CLASS_PRIOR.sum() * ~is_constant,
        constant=is_constant,
        typical_accuracy=typical_accuracy,
        bias_variance=PRIOR_BIAS_VARIANCE,
    )


def classify_raters(sample: Sample, parameters: RaterParameters, leave_one_out: Floats) -> RaterParameters:
    """Return `parameters` with new posterior probabilities of the classes careful, careless and reversed.

    The likelihood measures how well a rater's scores follow `leave_one_out`, which reflects the other raters,
    the gold and the controls.
    """
    log_odds = _compute_class_log_odds(sample, parameters, lambda cells: leave_one_out[cells.at])
    if sample.between:
        # A rater may legitimately prefer another system, so the class must also hold within systems.
        group, scored, unit_totals = sample.group, sample.scored, sum_by_group(sample.unit, leave_one_out)
        overall = (unit_totals @ scored) / (sample.rater_counts @ scored)
        system_effect = (
            (sum_by_group(group, unit_totals) / sum_by_group(group, sample.rater_counts))[group] - overall
        ) * scored
        shrinkage = np.maximum(1 - (group.max() + 1) / sample.count, 0)
        within = _compute_class_log_odds(
            sample,
            parameters,
            lambda cells: (
                leave_one_out[cells.at] - shrinkage.take(cells.rater) * system_effect.take(cells.unit)
            ),
        )
        log_odds = np.minimum(log_odds, np.maximum(within, 0))
    # Bound the log odds by the rater's degrees of freedom, which limits the influence of one rating.
    class_probabilities = np.exp(np.maximum(log_odds - log_odds.max(axis=0), -sample.degrees_of_freedom)) * (
        parameters.class_probabilities.sum(axis=1, keepdims=True) + _CLASS_PRIOR
    )
    return replace(
        parameters,
        class_probabilities=class_probabilities / class_probabilities.sum(axis=0) * ~parameters.constant,
    )


def _compute_class_log_odds(
    sample: Sample, parameters: RaterParameters, get_leave_one_out: Callable[[Block], Floats]
) -> Floats:
    """Return the log likelihood ratio of each class against the careful class, for each rater.

    The slope of a rater's standardized positions on the leave-one-out quality is taken as normal, with mean
    `typical_accuracy` * _CLASS_SIGN and variance equal to its sampling variance plus _CLASS_SD².
    """

    def compute_terms(cells: Block) -> tuple[Floats, ...]:
        expected = get_leave_one_out(cells)
        return expected, expected**2, expected * cells.position

    total, squares, products = sample.grid.sum_terms(compute_terms)
    level = total / sample.count
    leverage = np.maximum(squares - level * total, 0)
    covariance = (products - level * sample.grid.moments[1]) / np.sqrt(parameters.total_variance)
    observed = divide_or_zero(covariance, leverage)
    unexplained = np.clip(1 - observed * covariance / (sample.count + 3), 0.2, 1)
    variance = unexplained / (leverage + 1e-9) + _CLASS_SD**2
    log_likelihood = -0.5 * (
        np.log(variance) + (observed - parameters.typical_accuracy * _CLASS_SIGN) ** 2 / variance
    )
    return np.asarray(log_likelihood - log_likelihood[0])


def update_biases(
    sample: Sample, parameters: RaterParameters, quality: Floats
) -> tuple[RaterParameters, Floats]:
    """Return `parameters` with new biases, and the accompanying shift of each unit's quality.

    Biases and per-group shifts are solved jointly by weighted least squares. With alternating updates, a gap
    between systems that have different raters would stay in the biases for hundreds of iterations.
    """
    grid, group_counts, slope, noise = sample.grid, sample.group_counts, parameters.slope, parameters.noise
    gain, rater_residual = slope / noise, (grid.moments[1] - slope * grid.sum_by_rater(quality)) / noise
    residual = grid.sum_by_unit(gain, 1) - quality * grid.sum_by_unit(gain * slope)
    bias_precision = 1 / parameters.compute_bias_variance(sample.count)
    normal_matrix = np.diag(group_counts.T @ (slope * gain) + 1e-3) - compute_gram_matrix(
        group_counts, gain**2 / bias_precision
    )
    target = sum_by_group(sample.group, residual) - group_counts.T @ (gain * rater_residual / bias_precision)
    shift = np.linalg.solve(normal_matrix, target)
    bias = (rater_residual - gain * (group_counts @ shift)) / bias_precision
    careful_probability = parameters.class_probabilities[0]
    bias_variance = (careful_probability @ (bias**2 + 1 / bias_precision) + 8 * PRIOR_BIAS_VARIANCE) / (
        careful_probability.sum() + 8
    )
    return replace(parameters, bias=bias, bias_variance=float(bias_variance)), shift[sample.group]


def update_noise(
    sample: Sample, parameters: RaterParameters, posterior: QualityPosterior, shift: Floats
) -> RaterParameters:
    """Return `parameters` with new variances and accuracies, after qualities have moved by `shift`.

    Each is shrunk towards its population value: (n * estimate + k * prior) / (n + k), where n is the rater's
    effective number of ratings and k is _VARIANCE_PRIOR or _ACCURACY_PRIOR.
    """
    grid, count, careful_probability, quality = (
        sample.grid,
        sample.count,
        parameters.class_probabilities[0],
        posterior.quality + shift,
    )
    product = grid.sum_by_rater(quality, 1) - parameters.bias * grid.sum_by_rater(quality)
    slope = product / grid.sum_by_rater(quality**2 + posterior.variance)
    squares = grid.moments[2] - parameters.bias * (2 * grid.moments[1] - count * parameters.bias)
    noise = (squares - slope * product) / count + parameters.compute_bias_variance(count)
    total_variance = slope**2 + _adjust_noise_for_repeats(sample, parameters, noise)
    weight = careful_probability * count + 1e-9
    # The logarithm of a variance from n scores is low by about 1/n.
    prior_variance = np.exp(weight @ (np.log(total_variance + 0.02) + 1 / (count + 1)) / (weight.sum() + 3))

    # These accuracies are reliable only relative to each other, so their mean is estimated separately.
    raw_accuracy = np.arctanh(np.clip(slope / np.sqrt(total_variance), -0.999, 0.999))
    explained, prediction_squares, residual_products = _sum_prediction_terms(
        sample, parameters, posterior, shift
    )
    typical_accuracy = _update_typical_accuracy(
        sample,
        parameters,
        posterior,
        careful_probability @ prediction_squares,
        careful_probability @ residual_products,
    )
    average = np.arctanh(max(weight @ np.tanh(raw_accuracy) / weight.sum(), 0.03))
    raw_accuracy = np.tanh(raw_accuracy * np.arctanh(typical_accuracy) / average)
    tie_rate = (
        (sample.tie_rate - weight @ sample.tie_rate / weight.sum()) * sample.degrees_of_freedom / (count + 5)
    )
    prior_accuracy = (
        typical_accuracy
        * np.maximum(1 - _TIE_RATE_PENALTY * tie_rate, 0.1)
        * (careful_probability - parameters.class_probabilities[2])
    )
    # A score informs about accuracy only as far as other data determine its unit, or if it is a repeat.
    informative_share = np.minimum(explained / count / _MIN_EXPLAINED_SHARE, 1)
    effective_count = sample.degrees_of_freedom * np.minimum(
        informative_share + sample.cells.sum_repeats(sample.cells.scatter > 0) / count, 1
    )
    accuracy = (effective_count * raw_accuracy + _ACCURACY_PRIOR * prior_accuracy) / (
        effective_count + _ACCURACY_PRIOR
    )
    return replace(
        parameters,
        total_variance=(count * total_variance + _VARIANCE_PRIOR * prior_variance)
        / (count + _VARIANCE_PRIOR),
        accuracy=np.clip(accuracy, -_MAX_ACCURACY, _MAX_ACCURACY) * ~parameters.constant,
        typical_accuracy=typical_accuracy,
    )


def _sum_prediction_terms(
    sample: Sample, parameters: RaterParameters, posterior: QualityPosterior, shift: Floats
) -> Floats:
    """Return three sums for each rater, over the leave-one-out predictions of their scores.

    They are the explained share of variance, the weighted squared prediction, and the weighted product of
    prediction and residual.
    """
    deviation = np.sqrt(parameters.total_variance)

    def compute_terms(cells: Block) -> tuple[Floats, ...]:
        rater, unit, accuracy = cells.rater, cells.unit, parameters.accuracy.take(cells.rater)
        held_out, variance = posterior.compute_leave_one_out(cells)
        explained, prediction = 1 - variance, accuracy * (held_out - posterior.prior_mean.take(unit))
        observed = (cells.position - parameters.bias.take(rater)) / deviation.take(rater)
        residual = observed - accuracy * (held_out + shift.take(unit))
        weight = prediction / (1 - accuracy**2 * explained)
        return np.maximum(explained, 0), weight * prediction, weight * residual

    return sample.grid.sum_terms(compute_terms)


def _update_typical_accuracy(
    sample: Sample,
    parameters: RaterParameters,
    posterior: QualityPosterior,
    prediction_squares: float,
    residual_products: float,
) -> float:
    """Return the careful raters' accuracy after one damped Newton step on its log information.

    At the fixed point, residuals are uncorrelated with leave-one-out predictions. Without shared outputs, the
    result tends to _DEFAULT_ACCURACY on the variance that systems and segments leave unexplained.
    """
    unexplained = min(float(posterior.prior_variance[sample.scored].mean()), 1)
    log_prior_ratio = np.log(
        compute_information(_DEFAULT_ACCURACY)
        / (compute_information(parameters.typical_accuracy) * unexplained)
    )
    curvature = prediction_squares * (1.3 - parameters.typical_accuracy**2) + _DEFAULT_ACCURACY_WEIGHT
    step = np.clip(0.5 * (residual_products + _DEFAULT_ACCURACY_WEIGHT * log_prior_ratio) / curvature, -1, 1)
    odds = compute_information(parameters.typical_accuracy) * np.exp(step)
    # The share of variance between systems is a lower bound on the squared accuracy.
    return min(float(np.sqrt(max(odds / (1 + odds), min(sample.between, 0.85), 0.05**2))), _MAX_ACCURACY)


def _adjust_noise_for_repeats(sample: Sample, parameters: RaterParameters, noise: Floats) -> Floats:
    """Return `noise` pooled with each rater's share of the variance between repeated ratings."""
    cells = sample.cells
    if not cells.scatter.any():
        return noise
    repeats, scatter = cells.sum_repeats(cells.repeats), cells.sum_repeats(cells.scatter)
    implied = scatter / scatter.sum() * (repeats @ noise)
    return np.asarray((sample.count * noise + implied) / (sample.count + repeats))


def _find_constant_raters(sample: Sample) -> Bools:
    """Return which raters give a single score where others' scores differ, or improbably many times."""
    cells, count = sample.cells, sample.count
    rater, unit = cells.rater, sample.unit
    rater_mean = sum_by_group(rater, cells.score) / count
    squares = sample.grid.sum_terms(
        lambda block: [(cells.score[block.at] - rater_mean.take(block.rater)) ** 2]
    )[0]
    is_constant = (squares + cells.sum_repeats(cells.scatter) < 1e-12) & (count >= 5)
    is_constant &= (sample.degrees_of_freedom >= 2) | (count >= 20)
    if not is_constant.any() or is_constant.all():
        return np.zeros(len(is_constant), bool)
    is_varying = ~is_constant[rater]
    centred = sample.position - average_by_group(rater, sample.position)[rater]
    other_rater_means = average_by_group(unit[is_varying], centred[is_varying], len(sample.rater_counts))[
        unit
    ]
    is_contradicted = (
        sum_by_group(rater, (other_rater_means - average_by_group(rater, other_rater_means)[rater]) ** 2) > 4
    )
    sorted_scores = np.sort(cells.score[is_varying])
    frequency = (
        np.searchsorted(sorted_scores, rater_mean + 1e-9) - np.searchsorted(sorted_scores, rater_mean - 1e-9)
    ) / len(sorted_scores)
    return np.asarray(
        is_constant
        & (frequency**count < 0.01)
        & (is_contradicted | ((count >= 20) & (frequency**count < 1e-6)))
    )
