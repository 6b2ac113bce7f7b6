"""Automatic metrics as a numeric matrix over the whole test set, and the regression that weighs them."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from adequa.stats.arrays import (
    Bools,
    Floats,
    Ints,
    average_by_group,
    encode_values,
    find_indices,
    sum_by_group,
)
from adequa.stats.cells import cache_by_frames, get_layout
from adequa.stats.ratings import METRIC_KEYS, Ratings

# The metrics get a weight only if they raise the marginal likelihood by this factor.
_MIN_BAYES_FACTOR = 3.0
_RIDGES = np.geomspace(1e-3, 1e3, 25)[:, None]
# A score is an outlier beyond this many widths of the central 98% of its metric's scores.
_OUTLIER_WIDTHS = 2
_MIN_SCORES_TO_TRIM = 20


@dataclass(frozen=True)
class Covariates:
    """Standardized automatic metric scores, with one row for each translation of the test set.

    The study's items come first, then translations that only have metric scores. `values` has one column for
    each of `names`, in standard deviations from the mean of the row's system, so a metric's bias towards a
    system has no effect. A missing value is 0. `system_means` has those means, with one row for each system
    of the layout. `system` and `document` are -1 where unknown.
    """

    names: list[str]
    values: Floats
    system_means: Floats
    system: Ints
    segment: Ints
    document: Ints


def get_covariates(ratings: Ratings) -> Covariates | None:
    """Return the items' `metric` column and `ratings.metrics` as covariates, or None if there are none."""
    if ratings.metrics.is_empty() and not ratings.items["metric"].count():
        return None
    return cache_by_frames(
        lambda: _build_covariates(ratings), ratings.items, ratings.metrics, detail="covariates"
    )


def drop_covariates(ratings: Ratings) -> Ratings:
    """Return `ratings` without any automatic metric."""
    items = ratings.items.with_columns(metric=pl.lit(None, pl.Float64))
    return replace(ratings, items=items, metrics=METRIC_KEYS.to_frame())


def compute_principal_components(values: Floats, max_count: int) -> Floats:
    """Return the scores of the rows of centred `values` on at most `max_count` components, largest first."""
    variances, axes = np.linalg.eigh(values.T @ values)
    axes = axes[:, variances > 1e-9 * variances.max()][:, ::-1][:, :max_count]
    return np.asarray(values @ (axes * np.where(axes.sum(axis=0) < 0, -1, 1)))


def fit_ridge(features: Floats, target: Floats, degrees_of_freedom: float) -> tuple[Floats, float]:
    """Return the coefficients of a ridge regression on centred data, and their effective number.

    The penalty is averaged over its posterior (empirical Bayes). The coefficients are exactly 0 unless the
    features explain more than chance would. `degrees_of_freedom` is that of the null model's residuals.
    """
    eigenvalues, eigenvectors = np.linalg.eigh(features.T @ features)
    total = float(target @ target)
    if degrees_of_freedom < 4 or total < 1e-12 or eigenvalues.max() < 1e-9:
        return np.zeros(features.shape[1]), 0.0
    eigenvalues = np.maximum(eigenvalues, 1e-9 * eigenvalues.max())
    projections = eigenvectors.T @ (features.T @ target)
    shrinkage_factors = eigenvalues / (eigenvalues + _RIDGES * eigenvalues.mean())
    unexplained = np.maximum(1 - shrinkage_factors @ (projections**2 / eigenvalues) / total, 1e-12)
    log_evidence = (np.log1p(-shrinkage_factors).sum(axis=1) - degrees_of_freedom * np.log(unexplained)) / 2
    if log_evidence.max() < np.log(_MIN_BAYES_FACTOR):
        return np.zeros(features.shape[1]), 0.0
    shrinkage = np.average(shrinkage_factors, axis=0, weights=np.exp(log_evidence - log_evidence.max()))
    return eigenvectors @ (shrinkage * projections / eigenvalues), float(shrinkage.sum())


def _build_covariates(ratings: Ratings) -> Covariates:
    layout, keys, metrics = get_layout(ratings.items), list(METRIC_KEYS), ratings.metrics
    names = [name for name in metrics.columns if name not in keys]
    item_metrics = ratings.items.select(keys).join(metrics, on=keys, how="left", maintain_order="left")
    extra_metrics = metrics.with_columns(pl.Series("#document", _infer_documents(ratings))).join(
        ratings.items, on=keys, how="anti", maintain_order="left"
    )
    extra_metrics = extra_metrics.filter(pl.col("system").is_in(layout.systems.implode()))
    table = pl.concat([item_metrics, extra_metrics.drop("#document")])
    columns = [table[name].cast(pl.Float64).to_numpy() for name in names]
    if ratings.items["metric"].count():
        names.append("metric")
        columns.append(np.r_[ratings.items["metric"].to_numpy(), np.full(extra_metrics.height, np.nan)])
    system = np.r_[layout.system, find_indices(extra_metrics["system"], layout.systems)]
    values, system_means = np.zeros((len(system), len(names))), np.zeros((len(layout.systems), len(names)))
    for index, column in enumerate(columns):
        is_valid = _find_valid_scores(column)
        code, valid_scores = system[is_valid] + 1, column[is_valid]
        centres = average_by_group(code, valid_scores, len(layout.systems) + 1)
        centred = valid_scores - centres[code]
        if is_valid.any() and (deviation := centred.std()) > 1e-12 * np.abs(valid_scores).max():
            values[is_valid, index] = centred / deviation
            is_covered = sum_by_group(code, None, len(centres))[1:] > 0
            system_means[:, index] = (centres[1:] - valid_scores.mean()) / deviation * is_covered
    segment = layout.segment
    if extra_metrics.height:
        segment = encode_values(table["segment"])[1] + 1
    document = np.r_[layout.document, extra_metrics["#document"].to_numpy()]
    return Covariates(names, values, system_means, system, segment, document)


def _find_valid_scores(column: Floats) -> Bools:
    """Return a mask of the scores in `column` that are neither missing nor outliers, such as -999."""
    is_finite = np.isfinite(column)
    if not is_finite.any():
        return is_finite
    low = np.quantile(column[is_finite], 0.01, method="higher")
    high = np.quantile(column[is_finite], 0.99, method="lower")
    margin = (
        _OUTLIER_WIDTHS * (high - low) if high > low and is_finite.sum() >= _MIN_SCORES_TO_TRIM else np.inf
    )
    return np.asarray(is_finite & (column >= low - margin) & (column <= high + margin))


def _infer_documents(ratings: Ratings) -> Ints:
    """Return a document code for each row of the metrics: that of the items before and after it, or -1."""
    known = ratings.items.select("segment", code=get_layout(ratings.items).document).unique("segment")
    rows = ratings.metrics.select(*METRIC_KEYS).join(known, on="segment", how="left", maintain_order="left")
    before, after = pl.col("code").forward_fill(), pl.col("code").backward_fill()
    code = pl.when(before == after).then(before).otherwise(-1).over("system")
    return rows.select(code).to_series().cast(pl.Int64).to_numpy()
