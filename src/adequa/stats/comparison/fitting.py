"""One fit of the comparison model: scores, their variances, and fixed-sample tests of all gaps."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from adequa.stats.arrays import Floats
from adequa.stats.comparison import components, standard_errors
from adequa.stats.comparison.effects import estimate_segment_ridge, fit_effects
from adequa.stats.comparison.metrics import Prediction, compute_test_set_noise, predict_scores
from adequa.stats.comparison.observations import Observations
from adequa.stats.covariates import Covariates
from adequa.stats.ratings import Ratings
from adequa.stats.sampling import has_late_systems
from adequa.stats.sequential import GapTests
from adequa.stats.subsets import divide_where


@dataclass(frozen=True)
class SystemFit:
    """The fitted system comparison model. Its arrays are subsets by systems, as `Observations.systems`.

    `scores` are adjusted for raters, segments and metrics, and `means` for metrics only. `variances` and the
    degrees of freedom describe each absolute score, and `relative_variances` its difference from the other
    scores. `tests` has a square matrix for each subset. `limited_by` is None for several subsets.
    """

    scores: Floats
    means: Floats
    variances: Floats
    degrees_of_freedom: Floats
    relative_variances: Floats
    tests: GapTests
    components: dict[str, Floats]
    limited_by: Literal["raters", "documents"] | None
    prediction: Prediction | None


def fit_systems(
    ratings: Ratings, data: Observations, covariates: Covariates | None, span: Floats
) -> SystemFit:
    """Fit the comparison model to `data` and return system scores, variances and pairwise tests.

    `span` has the width of each subset's rating scale. `covariates`, if given, are used as control variates,
    and require a single subset.
    """
    by_segment, is_linked_late = ratings.cluster_by == "segment", has_late_systems(ratings)
    if by_segment:
        data = replace(
            data, factors={name: code for name, code in data.factors.items() if name != "document"}
        )
    prediction, adjusted, inflation = None, data, 1.0
    rater_ridge = np.zeros(len(data.subsets))
    if covariates:
        prediction = predict_scores(
            data, fit_effects(data, estimate_segment_ridge(data), rater_ridge), covariates
        )
        adjusted = replace(data, value=data.value - prediction.values[data.items][data.factors["item"]])
        data = replace(data, value=adjusted.value + compute_test_set_noise(data, covariates, prediction))
        inflation += (prediction.inflation - 1) * (1 - prediction.sampled_share.min())
    # The inflation factor depends only on the design, so it is computed concurrently with the fit.
    with ThreadPoolExecutor(1) as executor:
        rater_inflation = executor.submit(components.compute_rater_inflation, data)
        segment_ridge = estimate_segment_ridge(data)
        effects = fit_effects(data, segment_ridge, rater_ridge)
    mean_squares = components.compute_interactions(data, effects)
    interactions = components.solve_components(mean_squares)
    main_mean_squares = components.compute_main_effects(data, effects, interactions)
    main_variances = components.solve_components(main_mean_squares)

    is_linked = effects.is_linked
    has_rater_variance = (
        main_mean_squares["rater"].is_estimable if "rater" in main_mean_squares else np.zeros(len(span), bool)
    )
    if by_segment and not is_linked_late:
        rater_ridge = np.full(len(span), np.inf)
    elif ratings.design.is_randomized and not is_linked_late and has_rater_variance.any():
        is_linked = is_linked | has_rater_variance[:, None, None]
        rater_ridge = np.where(
            has_rater_variance, _compute_rater_ridge(data, interactions, main_variances["rater"]), 0
        )
    if rater_ridge.any():
        effects = fit_effects(data, segment_ridge, rater_ridge)
    scores = (
        fit_effects(adjusted, estimate_segment_ridge(adjusted), rater_ridge).scores
        if prediction
        else effects.scores
    )

    variance, degrees_of_freedom = standard_errors.compute_segment_variances(
        data, effects, span, np.where(rater_ridge > 0, 1.0, rater_inflation.result())
    )
    base_terms = [(variance, degrees_of_freedom)]
    for name, is_random in () if by_segment else (("document", True), ("rater", rater_ridge > 0)):
        if name in main_variances and (mask := (main_variances[name] > 0) & is_random).any():
            loadings = standard_errors.compute_main_effect_loadings(data, effects, name)
            base_terms.append(
                standard_errors.build_term(
                    loadings, main_variances[name], main_mean_squares[name].degrees_of_freedom, mask
                )
            )
    ignored_factors = {"segment": ("document", "rater"), "document": ("rater",)}.get(
        ratings.cluster_by or "", ()
    )
    models = standard_errors.build_models(
        data, effects, {n: each for n, each in mean_squares.items() if n not in ignored_factors}, base_terms
    )

    pooled = [
        (
            name,
            main_variances[name] + interactions.get(name, 0),
            square.degrees_of_freedom,
            square.is_estimable,
        )
        for name, square in main_mean_squares.items()
        if name not in ("segment", *ignored_factors)
    ]
    if (is_confounded := ~has_rater_variance & ~is_linked.all(axis=(1, 2))).any():
        # Each system has its own rater. The standard deviation of real raters' bias is about span / 8.
        pooled.append(("rater", (span / 8) ** 2, np.full(len(span), np.inf), is_confounded))
    terms = standard_errors.compute_score_terms(data, pooled, span)
    score_variances, score_degrees_of_freedom = standard_errors.combine_terms(terms)
    model_variances, model_degrees_of_freedom = map(np.array, zip(*models.values(), strict=True))
    relative_variances = standard_errors.to_relative_variances(model_variances.max(axis=0) * is_linked)
    segment_variances = sum((each for each, _ in base_terms), np.zeros(1))
    is_testable = (degrees_of_freedom > 0) & is_linked
    return SystemFit(
        scores=scores,
        means=data.sum_by_system(data.system, data.weight * adjusted.value)
        / data.sum_by_system(data.system, data.weight),
        variances=np.maximum(score_variances, relative_variances * (data.system_count > 2 or is_linked_late))
        * inflation,
        degrees_of_freedom=np.where(terms[0][1] > 0, score_degrees_of_freedom, 0),
        relative_variances=standard_errors.to_relative_variances(variance) * inflation,
        tests=GapTests(
            gap=scores[:, :, None] - scores[:, None],
            errors=np.sqrt(model_variances * inflation),
            degrees_of_freedom=model_degrees_of_freedom * is_testable,
            segment_count=degrees_of_freedom * is_linked + 1,
            segment_error=np.sqrt(segment_variances * inflation),
        ),
        components=main_variances
        | {_get_interaction_name(name): value for name, value in interactions.items()},
        limited_by=standard_errors.find_limiting_factor(models, segment_variances, is_testable)
        if len(span) == 1
        else None,
        prediction=prediction,
    )


def _get_interaction_name(name: str) -> str:
    return name if name == components.RESIDUAL else f"system_{name}"


def _compute_rater_ridge(
    data: Observations, interactions: dict[str, Floats], bias_variance: Floats
) -> Floats:
    """Return the ridge penalty for randomly assigned raters: noise variance / `bias_variance`."""
    noise = (
        np.zeros(len(bias_variance))
        + interactions.get("segment", 0)
        + interactions.get(components.RESIDUAL, 0)
    )
    if "document" in interactions:
        cells = data.cross_factors("group", "document", "rater")
        noise += (
            interactions["document"]
            * cells.subsets.sum(cells.squared_weight)
            / cells.subsets.sum(cells.weight)
        )
    has_bias = bias_variance > 0
    return np.where(has_bias, np.maximum(divide_where(noise, bias_variance, has_bias), 0.01), np.inf)
