"""Automatic metrics as control variates for the systems' scores.

A score is the mean of (rating - prediction) over the rated items, plus the mean prediction over the whole
test set. Predictions are centred within each system, so a system that a metric favours gains nothing in a
test. Reported scores are then shrunk towards the metrics' ranking, as far as ratings support it (Fay and
Herriot 1979).
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from adequa.stats.arrays import (
    Floats,
    Ints,
    average_by_group,
    divide_or_zero,
    renumber_codes,
    sum_by_group,
    to_rounded_series,
)
from adequa.stats.comparison.effects import Effects
from adequa.stats.comparison.observations import Observations
from adequa.stats.covariates import Covariates, fit_ridge
from adequa.stats.estimate import MetricUse
from adequa.stats.ratings import Ratings

_MIN_SYSTEMS_TO_SHRINK = 4
# The prior of the slope of human on predicted system means. Noise in a metric makes it larger than 1.
_SLOPE_MEAN, _SLOPE_DEVIATION = 1.5, 1.5
_LISTED_ITEMS = 10
# A prediction counts up to this multiple of the rated items' largest deviation from their system's mean.
_MAX_EXTRAPOLATION = 1.5


@dataclass(frozen=True)
class Prediction:
    """The result of regressing human ratings on automatic metrics.

    `values` is aligned with the covariates' rows; `system_means` and the per-metric `metric_means` are
    aligned with the observations' systems. `inflation` corrects a residual variance for the fitted
    `coefficients`. `sampled_share` is the rated fraction of each system's test set. `features` and `target`
    are the rated items' within-segment contrasts.
    """

    values: Floats
    system_means: Floats
    metric_means: Floats
    coefficients: Floats
    inflation: float
    sampled_share: Floats
    features: Floats
    target: Floats
    degrees_of_freedom: int


def predict_scores(data: Observations, effects: Effects, covariates: Covariates) -> Prediction:
    """Return predicted ratings for the whole test set, from a ridge regression on `covariates`.

    A within-segment regression predicts differences between systems, and a between-segment regression
    predicts the segment means. `data` must have one subset.
    """
    items = data.cross_factors("group", "segment")
    system, segment = data.system[items.example], data.factors["segment"][items.example]

    def center_by_group(values: Floats, code: Ints) -> Floats:
        totals = np.column_stack([sum_by_group(code, items.weight * column) for column in values.T])
        return np.asarray(values - (totals / sum_by_group(code, items.weight)[:, None])[code])

    human_scores = (
        sum_by_group(items.code, data.weight * (effects.residual + effects.segment_effect)) / items.weight
    )
    table = center_by_group(np.c_[covariates.values[data.items], human_scores], system)
    degrees_of_freedom = len(table) - (segment.max() + 1) - len(data.systems) + 1
    is_paired = 4 * degrees_of_freedom >= len(table)
    contrasts = center_by_group(table, segment) if is_paired else table
    degrees_of_freedom = int(degrees_of_freedom if is_paired else len(table) - len(data.systems))
    contrasts = contrasts * np.sqrt(items.weight)[:, None]
    coefficients, parameter_count = fit_ridge(contrasts[:, :-1], contrasts[:, -1], degrees_of_freedom)
    values = covariates.values @ coefficients
    if is_paired:
        segment_means = np.column_stack(
            [average_by_group(covariates.segment, each) for each in covariates.values.T]
        )
        segment_means = segment_means[covariates.segment]
        segment_residuals = average_by_group(
            segment, data.value[items.example] - effects.scores[0, system] - values[data.items]
        )
        rated_segment_means = np.column_stack(
            [average_by_group(segment, each) for each in segment_means[data.items].T]
        )
        values = (
            values
            + segment_means
            @ fit_ridge(
                rated_segment_means - rated_segment_means.mean(axis=0),
                segment_residuals - segment_residuals.mean(),
                len(segment_residuals) - 1,
            )[0]
        )
    code = covariates.system + 1
    values = _drop_extrapolations(values, code, data.items)
    return Prediction(
        values=values - average_by_group(code, values)[code],
        system_means=(covariates.system_means @ coefficients)[data.systems],
        metric_means=covariates.system_means[data.systems],
        coefficients=coefficients,
        inflation=(degrees_of_freedom + parameter_count) / max(degrees_of_freedom - parameter_count, 1)
        if parameter_count
        else 1.0,
        sampled_share=np.minimum(sum_by_group(system) / sum_by_group(code)[data.systems + 1], 1),
        features=contrasts[:, :-1],
        target=contrasts[:, -1],
        degrees_of_freedom=degrees_of_freedom,
    )


def _drop_extrapolations(values: Floats, system: Ints, rated: Ints) -> Floats:
    """Centre `values` on the `rated` rows of each `system`, and zero those far beyond their range.

    No rating confirms such a prediction, and it would shift its system's score without widening the interval.
    """
    deviation = values - average_by_group(system[rated], values[rated], system.max() + 1)[system]
    return np.where(np.abs(deviation) <= _MAX_EXTRAPOLATION * np.abs(deviation[rated]).max(), deviation, 0.0)


def compute_test_set_noise(data: Observations, covariates: Covariates, prediction: Prediction) -> Floats:
    """Return a per-observation term that adds the sampling variance of the test set's mean prediction.

    The test set is itself a sample of clusters (documents, or else segments). The term is the cluster's mean
    prediction times sqrt(fraction of the test set in rated clusters).
    """
    item = data.factors["item"]
    if "document" not in data.factors:
        return np.asarray(
            prediction.values[data.items][item] * np.sqrt(prediction.sampled_share)[data.system]
        )
    document, code = covariates.document, covariates.system + 1
    cluster = np.where(document < 0, document.max() + 1 + covariates.segment, document)
    cell = renumber_codes(cluster * (code.max() + 1) + code)[1]
    is_rated = sum_by_group(cell[data.items], None, cell.max() + 1) > 0
    share = average_by_group(code, is_rated[cell].astype(np.float64))[data.systems + 1]
    return np.asarray(
        average_by_group(cell, prediction.values)[cell[data.items]][item] * np.sqrt(share)[data.system]
    )


def shrink_scores(scores: Floats, variances: Floats, prediction: Prediction) -> Floats:
    """Return the posterior means of `scores`, each of which has one of the independent error `variances`.

    The prior is linear in the predicted means and in each metric's, with an unknown variance around that. No
    score moves by more than its standard error, so a metric that one system has gamed cannot reverse a
    significant gap.
    """
    sampling_variances = variances * (1 - prediction.sampled_share)
    if (
        len(scores) < _MIN_SYSTEMS_TO_SHRINK
        or not prediction.coefficients.any()
        or sampling_variances.max() < 1e-12
    ):
        return scores
    predicted = prediction.system_means - prediction.system_means.mean()
    deviation = scores - scores.mean() - _SLOPE_MEAN * predicted
    metric_deviations = prediction.metric_means - prediction.metric_means.mean(axis=0)
    metric_deviations *= np.sqrt(predicted @ predicted / max((metric_deviations**2).sum(), 1e-12))
    # The intercept has a flat prior, and every other coefficient a standard normal one.
    design = np.c_[np.ones(len(scores)), _SLOPE_DEVIATION * predicted, metric_deviations]
    prior = np.diag(np.arange(design.shape[1]) > 0).astype(np.float64)
    # The between-system standard deviation has a uniform prior, so its logarithm's grid needs a Jacobian.
    between_system_sd = np.sqrt(sampling_variances.mean()) * np.geomspace(0.03, 30, 40)
    precision = 1 / (sampling_variances + between_system_sd[:, None] ** 2)
    information = (design.T * precision[:, None]) @ design + prior
    slopes = np.linalg.solve(information, ((precision * deviation) @ design)[..., None])[..., 0]
    residual = deviation - slopes @ design.T
    log_posterior = np.log(precision).sum(axis=1) - np.linalg.slogdet(information)[1]
    log_posterior -= (precision * residual * deviation).sum(axis=1)
    weights = between_system_sd * np.exp((log_posterior - log_posterior.max()) / 2)
    shift = np.average(sampling_variances * precision * residual, axis=0, weights=weights)
    return np.asarray(scores - np.clip(shift, -np.sqrt(variances), np.sqrt(variances)))


def describe_metrics(
    ratings: Ratings,
    data: Observations,
    covariates: Covariates,
    prediction: Prediction,
    human: pl.DataFrame,
    pairs: pl.DataFrame,
) -> MetricUse:
    """Return each metric's weight, correlation and rating savings, and where metrics and ratings disagree.

    `human` has the columns `system` and `human` (the human score) for each system of `data`.
    """
    features, target, degrees_of_freedom = (
        prediction.features,
        prediction.target,
        max(prediction.degrees_of_freedom, 2),
    )
    total, rating_count = max(float(target @ target), 1e-12), len(data.value)
    correlation = divide_or_zero(features.T @ target, np.sqrt((features**2).sum(axis=0) * total))

    def compute_saving(unexplained: Floats) -> Floats:
        explained = np.maximum(1 - unexplained, 0) * (1 - prediction.sampled_share.mean())
        return np.asarray(1 / np.maximum(1 - explained, 1e-3))

    individual_savings = compute_saving(
        (1 - correlation**2) * (degrees_of_freedom + 1) / (degrees_of_freedom - 1)
    )
    individual_savings = np.where(prediction.coefficients.any(), individual_savings, 1.0)
    unexplained_fraction = ((target - features @ prediction.coefficients) ** 2).sum() / total
    joint_saving = float(compute_saving(np.asarray(unexplained_fraction * prediction.inflation)))
    intercept = human["human"].to_numpy().mean() - prediction.system_means.mean()
    systems = human.with_columns(predicted=to_rounded_series(intercept + prediction.system_means))
    predicted = dict(systems.select("system", "predicted").rows())
    discordant_systems = {
        name
        for better, worse in pairs.filter("sure").select("better", "worse").rows()
        for name in (better, worse)
        if predicted[better] < predicted[worse]
    }
    items = data.cross_factors("group", "segment")
    observed = sum_by_group(items.code, data.weight * data.value) / items.weight
    expected = intercept + prediction.system_means[data.system[items.example]] + prediction.values[data.items]
    largest_residual_indices = np.argsort(-np.abs(observed - expected).round(8), kind="stable")[
        :_LISTED_ITEMS
    ]
    return MetricUse(
        table=pl.DataFrame(
            {
                "metric": covariates.names,
                "weight": to_rounded_series(prediction.coefficients),
                "correlation": to_rounded_series(correlation),
                "saving": to_rounded_series(individual_savings),
                "ratings_worth": ((individual_savings - 1) * rating_count).round().astype(np.int64),
            }
        ),
        saving=round(joint_saving, 8),
        ratings_worth=round((joint_saving - 1) * rating_count),
        systems=systems.with_columns(disagrees=pl.col("system").is_in(discordant_systems)),
        items=ratings.items.select("item", "system", "segment")[
            data.items[largest_residual_indices]
        ].with_columns(
            human=to_rounded_series(observed[largest_residual_indices]),
            predicted=to_rounded_series(expected[largest_residual_indices]),
        ),
    )
