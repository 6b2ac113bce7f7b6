"""System scores from rankings, by the Bradley-Terry model with ties (Davidson 1970).

For a gap d between two strengths, a win, a tie and a loss have the odds exp(d/2) : exp(tie) : exp(-d/2).
A system's score is the share of comparisons that it would win against all the others, a tie being half.

Comparisons of one screen, segment or rater are not independent, so errors are cluster-robust by segment
(which holds its screens), plus whatever raters add. They are never below those of independent comparisons.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import coo_array
from scipy.special import expit, logit, softmax, stdtrit

from adequa.stats.arrays import (
    Floats,
    Ints,
    cross_tabulate,
    divide_or_zero,
    find_connected_components,
    renumber_codes,
    sum_by_group,
)
from adequa.stats.cells import get_layout
from adequa.stats.comparison.standard_errors import to_gap_variances
from adequa.stats.estimate import SYSTEM_SCHEMA
from adequa.stats.rankings import get_screen_rows, list_comparisons
from adequa.stats.ratings import Ratings
from adequa.stats.sequential import ALPHA, GapTests, evaluate_gaps
from adequa.stats.significance import cluster_subsets, tabulate_pairs
from adequa.stats.subsets import count_distinct_codes, iter_batch_indices, nest_codes
from adequa.stats.systems import (
    Ranking,
    append_unrated_systems,
    check_system_count,
    order_systems,
    tabulate_systems,
)

# Priors, as precisions. The first keeps a system that always wins finite, and weighs about one comparison.
_STRENGTH_PRIOR, _TIE_PRIOR = 1 / 1.5**2, 1 / 3**2
_MAX_ITERATIONS = 100
# Sufficient statistics. Rows are win, tie and loss; columns are the strength difference and the tie parameter
_STATISTICS = np.array([[0.5, 0], [0, 1], [-0.5, 0]])


@dataclass(frozen=True)
class _Comparisons:
    """Pairwise comparisons as parallel arrays. `outcome` is 0 if `first` wins, 1 for a tie, else 2.

    `first` and `second` number the systems within their `subset`. Subsets share no `segment` or `rater` code.
    """

    subset: Ints
    first: Ints
    second: Ints
    outcome: Ints
    weight: Floats
    segment: Ints
    rater: Ints


@dataclass(frozen=True)
class _PairwiseFit:
    """The Bradley-Terry models of a batch of subsets.

    `systems` (layout indices), `component` (in the graph of comparisons) and the `columns` score, low, high
    and n are subsets by systems.
    """

    subset_indices: Ints
    systems: Ints
    columns: dict[str, Floats]
    tests: GapTests
    component: Ints
    comparisons: _Comparisons


def rank_by_pairs(ratings: Ratings, criterion: str) -> tuple[Ranking, tuple[str, ...]]:
    """Fit the Bradley-Terry model with ties (Davidson 1970) and return the ranking and warnings.

    A system's `n` is its number of ranking screens. Raises LimitError for too many systems or comparisons.
    """
    layout = get_layout(ratings.items)
    check_system_count(layout)
    if (fit := next(_iter_fits(ratings, criterion), None)) is None:
        return Ranking(append_unrated_systems(SYSTEM_SCHEMA.to_frame(), ratings.items)), ()
    systems = fit.systems[0]
    tests = fit.tests.select_layout_pairs(systems, len(layout.systems))

    def test_prefix(row_count: int) -> GapTests:
        prefix = replace(ratings, rows=ratings.rows.filter(pl.col("row") < row_count))
        if (earlier := next(_iter_fits(prefix, criterion), None)) is None:
            return tests.to_inconclusive()
        return earlier.tests.select_layout_pairs(earlier.systems[0], len(layout.systems))

    verdicts = evaluate_gaps(ratings, tests, test_prefix)
    order = order_systems(layout, systems, fit.columns["score"])
    clusters, pairs = tabulate_pairs(layout.systems, systems[order[0]], tests, verdicts, 1.0)
    table = tabulate_systems(layout, systems, fit.columns, order, clusters)
    warnings = _collect_warnings(layout.systems.gather(systems), fit.component[0], fit.comparisons)
    return Ranking(append_unrated_systems(table, ratings.items), pairs), warnings


def rank_subsets_by_pairs(ratings: Ratings, criterion: str) -> pl.DataFrame:
    """Return `subset` and SYSTEM_SCHEMA for the compared systems of each subset, as `rank_by_pairs` would.

    `ratings` must have no stages.
    """
    layout, tables = get_layout(ratings.items), [pl.DataFrame(schema={**SYSTEM_SCHEMA, "subset": pl.Int64})]
    for fit in _iter_fits(ratings, criterion):
        order = order_systems(layout, fit.systems, fit.columns["score"])
        clusters = cluster_subsets(fit.tests, order, ratings.design.may_stop_early)
        table = tabulate_systems(layout, fit.systems.ravel(), fit.columns, order, clusters)
        tables.append(table.with_columns(subset=fit.subset_indices.repeat(order.shape[1])))
    return pl.concat(tables)


def _iter_fits(ratings: Ratings, criterion: str) -> Iterator[_PairwiseFit]:
    """Yield a fit for each batch of subsets with equally many compared systems."""
    layout = get_layout(ratings.items)
    has_segments = ratings.items["segment"].count() > 0
    segment = layout.segment if has_segments else layout.subset
    # Numbered by name, so that the order of rows changes nothing.
    systems_by_name = layout.systems.arg_sort().to_numpy().astype(np.int64)
    items = pl.DataFrame(
        {"code": layout.system, "text": layout.output, "segment_index": segment, "subset": layout.subset}
    ).filter(pl.col("code") >= 0)
    items = items.with_columns(code=np.argsort(systems_by_name)[items["code"].to_numpy()])
    rows = get_screen_rows(ratings, criterion).select(
        "screen_index", "rater_index", "segment_index", "row", "score", "text"
    )
    # Systems that share an output share its row, and so tie.
    rows = rows.join(items, on=["text", "segment_index"], maintain_order="left")
    segment_subsets = np.zeros(segment.max(initial=-1) + 1, np.int64)
    segment_subsets[segment] = layout.subset
    table = list_comparisons(rows, "code")
    if table.is_empty():
        return
    table = table.with_columns(subset=segment_subsets[table["segment_index"].to_numpy()])
    table = _add_comparison_weights(table, rows, items)
    if has_segments:
        table = pl.concat([table, _impute_identical_output_ties(items, table)], how="vertical_relaxed")
    width = len(layout.systems)
    screen_keys, screen = renumber_codes(rows["screen_index"].to_numpy() * width + rows["code"].to_numpy())
    screen_systems = np.empty(len(screen_keys), np.int64)
    screen_systems[screen] = rows["subset"].to_numpy() * width + rows["code"].to_numpy()
    screen_counts = sum_by_group(screen_systems, None, (layout.subset[-1] + 1) * width)
    all_subsets = table["subset"].to_numpy()
    system_keys = all_subsets * width + np.stack([table["first"].to_numpy(), table["second"].to_numpy()])
    system_counts = np.bincount(renumber_codes(system_keys.ravel())[0] // width)
    for indices in iter_batch_indices(all_subsets, system_counts):
        batch, (subset_indices, subset) = table[indices], renumber_codes(all_subsets[indices])
        keys, system = renumber_codes(system_keys[:, indices].ravel())
        keys, (first, second) = keys.reshape(len(subset_indices), -1), system.reshape(2, -1)
        count = keys.shape[1]
        comparisons = _Comparisons(
            subset,
            first - subset * count,
            second - subset * count,
            1 - batch["outcome"].to_numpy(),
            batch["weight"].to_numpy(),
            renumber_codes(batch["segment_index" if has_segments else "screen_index"].to_numpy())[1],
            nest_codes(subset, batch["rater_index"].to_numpy() + 1)[1],
        )
        edges = np.divmod(renumber_codes(first * keys.size + second)[0], keys.size)
        component = find_connected_components(*edges, keys.size).reshape(keys.shape)
        columns, tests = _compute_scores_and_tests(comparisons, component)
        columns["n"] = screen_counts[keys]
        yield _PairwiseFit(
            subset_indices, systems_by_name[keys % width], columns, tests, component, comparisons
        )


def _add_comparison_weights(
    comparisons: pl.DataFrame, rows: pl.DataFrame, items: pl.DataFrame
) -> pl.DataFrame:
    """Return `comparisons` with a `weight` that corrects for oversampling.

    Systems are compared more often in segments with few distinct texts.
    """
    oversampled_subsets = (
        items["subset"].filter(items.select("text", "segment_index").is_duplicated()).unique()
    )
    if oversampled_subsets.is_empty():
        return comparisons.with_columns(weight=pl.lit(1.0))
    texts = items.group_by("segment_index").agg(texts=pl.n_unique("text"))
    screen_rows = rows.select(
        "screen_index", "code", "text", opponent_count=pl.n_unique("text").over("screen_index") - 1
    )
    joined = (
        comparisons.join(texts, on="segment_index", maintain_order="left")
        .join(screen_rows.rename({"code": "first"}), on=["screen_index", "first"], maintain_order="left")
        .join(
            screen_rows.select("screen_index", second="code", other="text"),
            on=["screen_index", "second"],
            maintain_order="left",
        )
    )
    weight = (
        pl.when((pl.col("text") == pl.col("other")) | ~pl.col("subset").is_in(oversampled_subsets.implode()))
        .then(1)
        .otherwise((pl.col("texts") - 1) / pl.col("opponent_count"))
    )
    return joined.select(*comparisons.columns, weight=weight).with_columns(
        pl.col("weight") / pl.mean("weight").over("subset")
    )


def _impute_identical_output_ties(items: pl.DataFrame, comparisons: pl.DataFrame) -> pl.DataFrame:
    """Return tie comparisons for the segments left unrated because all systems have the same text.

    Their weight is the mean number of comparisons per pair in the subset's other segments.
    """
    is_same = pl.col("text").n_unique().over("segment_index") == 1
    is_unseen = is_same & ~pl.col("segment_index").is_in(comparisons["segment_index"].unique().implode())
    size = pl.col("len").cast(pl.Int64)
    weights = (
        items.filter(~is_unseen)
        .group_by("subset", "segment_index")
        .len()
        .group_by("subset")
        .agg(pair_count=(size * (size - 1) // 2).sum())
        .join(comparisons.group_by("subset").len(), on="subset")
        .select("subset", weight=size / pl.col("pair_count"))
    )
    same = items.filter(is_unseen).with_columns(
        screen_index="segment_index", rater_index=-1, row=0, score=0.0
    )
    return (
        list_comparisons(same, "code")
        .join(same.select("segment_index", "subset").unique(), on="segment_index", maintain_order="left")
        .join(weights, on="subset", maintain_order="left")
    )


def _compute_expected_statistics(parameters: Floats) -> tuple[Floats, Floats]:
    """Return the expected `_STATISTICS` of every two systems, as subsets by systems by systems.

    P(win), P(tie) and P(loss) are softmax(d / 2, tie, -d / 2) (Davidson 1970). Each row of `parameters` has
    the strengths, whose difference is d, and then the tie parameter.
    """
    gap = parameters[:, :-1, None] - parameters[:, None, :-1]
    win, tie, loss = softmax([gap / 2, np.broadcast_to(parameters[:, -1:, None], gap.shape), -gap / 2], 0)
    return (win - loss) / 2, tie


def _compute_jacobian(margin: Floats, tie: Floats, pair_counts: Floats | float) -> Floats:
    """Return the derivatives by the parameters of each system's expected `margin`, over `pair_counts`."""
    variance = pair_counts * ((1 - tie) / 4 - margin**2)
    by_strength = np.eye(margin.shape[1]) * variance.sum(axis=2, keepdims=True) - variance
    return np.concatenate([by_strength, -(pair_counts * margin * tie).sum(axis=2, keepdims=True)], axis=2)


def _fit_strengths(comparisons: _Comparisons, subset_count: int, count: int) -> tuple[Floats, Floats, Floats]:
    """Return the posterior modes by Newton's method, the prior precisions, and the inverse information."""
    pair = (comparisons.subset * count + comparisons.first) * count + comparisons.second
    outcome_counts = sum_by_group(
        pair * 3 + comparisons.outcome, comparisons.weight, subset_count * count * count * 3
    ).reshape(subset_count, count, count, 3)
    outcome_counts = outcome_counts + outcome_counts.transpose(0, 2, 1, 3)[..., ::-1]
    pair_counts, prior = outcome_counts.sum(-1), np.r_[np.full(count, _STRENGTH_PRIOR), _TIE_PRIOR]
    observed_margin, observed_ties = np.moveaxis(outcome_counts @ _STATISTICS, -1, 0)
    parameters = np.zeros((subset_count, count + 1))
    for _ in range(_MAX_ITERATIONS):
        margin, tie = _compute_expected_statistics(parameters)
        gradient = np.c_[
            (observed_margin - pair_counts * margin).sum(axis=2),
            (observed_ties - pair_counts * tie).sum(axis=(1, 2)) / 2,
        ]
        strength_rows = _compute_jacobian(margin, tie, pair_counts)
        tie_row = np.c_[strength_rows[..., -1], (pair_counts * tie * (1 - tie)).sum(axis=(1, 2)) / 2]
        inverse = np.linalg.inv(np.diag(prior) + np.concatenate([strength_rows, tie_row[:, None]], axis=1))
        step = (inverse @ (gradient - prior * parameters)[..., None])[..., 0]
        parameters = parameters + step / np.maximum(1, np.abs(step).max(axis=1, keepdims=True))
        if np.abs(step).max() < 1e-10:
            break
    return parameters, prior, inverse


def _compute_scores_and_tests(
    comparisons: _Comparisons, component: Ints
) -> tuple[dict[str, Floats], GapTests]:
    """Return the systems' score, low and high (a 95% interval), and the tests of their gaps.

    Variances are cluster-robust sandwich estimates, H⁻¹ M H⁻¹, with Satterthwaite's degrees of freedom. They
    are subsets by systems by columns: one for the gap in strength to each system, and a last for the score.
    """
    (subset_count, count), subset = component.shape, comparisons.subset
    parameters, prior, inverse = _fit_strengths(comparisons, subset_count, count)
    expected_margin, tie = _compute_expected_statistics(parameters)
    score = 0.5 + expected_margin.sum(axis=2) / (count - 1)
    jacobian = _compute_jacobian(expected_margin, tie, 1.0) / (count - 1)
    pair, width = (subset * count + comparisons.first) * count + comparisons.second, count + 1
    margin_residuals, tie_residuals = (
        (observed[comparisons.outcome] - expected.take(pair)) * comparisons.weight
        for observed, expected in zip(_STATISTICS.T, (expected_margin, tie), strict=True)
    )
    # Each subset has its own columns of parameters, so the Gram matrix of all clusters is block-diagonal.
    first, second, last = (subset * width + side for side in (comparisons.first, comparisons.second, count))

    def compute_variances(covariance: Floats) -> Floats:
        scores = ((jacobian @ covariance) * jacobian).sum(axis=2, keepdims=True)
        return np.concatenate([to_gap_variances(covariance[:, :-1, :-1]), scores], axis=2)

    def compute_clustered_variances(cluster: Ints) -> tuple[Floats, Floats]:
        def sum_by_cluster(column: Ints, values: Floats) -> Any:
            return cross_tabulate(cluster, column, values, subset_count * width)

        sizes = sum_by_cluster(first, comparisons.weight) + sum_by_cluster(second, comparisons.weight)
        totals, squares = (each.sum(axis=0).reshape(-1, width, 1)[:, :-1] for each in (sizes, sizes * sizes))
        own_counts = (totals**2 / squares).round(9)
        cluster_counts = np.concatenate([np.minimum(own_counts, own_counts.mT), own_counts], axis=2)
        gradients = (
            sum_by_cluster(first, margin_residuals)
            - sum_by_cluster(second, margin_residuals)
            + sum_by_cluster(last, tie_residuals)
        )
        gram = coo_array(gradients.T @ gradients)
        meat = sum_by_group(gram.row.astype(np.int64) * width + gram.col % width, gram.data, inverse.size)
        variances = compute_variances(inverse @ meat.reshape(inverse.shape) @ inverse)
        return variances * divide_or_zero(cluster_counts, cluster_counts - 1), cluster_counts

    by_segment_rater, cell_counts = compute_clustered_variances(
        nest_codes(comparisons.segment, comparisons.rater)[1]
    )
    by_rater, raters = compute_clustered_variances(comparisons.rater)
    # A test set of one segment permits no inference across segments, so raters are the sampling unit.
    base_variance, cluster_counts = np.where(
        (count_distinct_codes(subset, comparisons.segment) > 1)[:, None, None],
        compute_clustered_variances(comparisons.segment),
        (by_segment_rater, cell_counts),
    )
    base_variance = np.maximum(
        base_variance + compute_variances(inverse * prior @ inverse), compute_variances(inverse)
    ).clip(0)
    rater_variance = np.maximum(by_rater - by_segment_rater, 0)
    joint_degrees_of_freedom = (base_variance + rater_variance) ** 2 / np.maximum(
        base_variance**2 / np.maximum(cluster_counts - 1, 1) + rater_variance**2 / np.maximum(raters - 1, 1),
        1e-300,
    )
    error, degrees_of_freedom = (
        np.sqrt(base_variance + rater_variance),
        np.where(cluster_counts > 1, joint_degrees_of_freedom, 0),
    )
    quantile = -stdtrit(np.maximum(degrees_of_freedom[..., -1], 1), ALPHA / 2)
    margin = np.where(
        degrees_of_freedom[..., -1] > 0, quantile * error[..., -1] / (score * (1 - score)), np.inf
    )
    gap, strength = (each[:, :, None] - each[:, None] for each in (score, parameters[:, :-1]))
    # The test is on strengths, so its error is carried over to the scale of the scores.
    slope = jacobian.diagonal(axis1=1, axis2=2)
    derivative = (slope[:, :, None] + slope[:, None]) / 2 * count / (count - 1)
    derivative = np.where(np.abs(strength) > 1e-6, divide_or_zero(np.abs(gap), np.abs(strength)), derivative)
    tests = GapTests(
        gap=gap,
        errors=(error[..., :-1] * derivative)[None],
        degrees_of_freedom=(degrees_of_freedom[..., :-1] * (component[:, :, None] == component[:, None]))[
            None
        ],
        segment_count=cluster_counts[..., :-1],
        segment_error=np.sqrt(base_variance[..., :-1]) * derivative,
    )
    return {"score": score, "low": expit(logit(score) - margin), "high": expit(logit(score) + margin)}, tests


def _collect_warnings(names: pl.Series, group: Ints, comparisons: _Comparisons) -> tuple[str, ...]:
    warnings = []
    if group.max():
        examples = " and ".join(names.filter(group == group_index)[0] for group_index in (0, 1))
        warnings.append(
            f"The systems form {group.max() + 1:,} groups that were never compared, such as those of "
            f"{examples}. The order between groups is unknown; rank some of them together to learn it."
        )
    non_wins = sum_by_group(
        np.r_[comparisons.first[comparisons.outcome > 0], comparisons.second[comparisons.outcome < 2]],
        None,
        len(names),
    )
    if unbeaten := names.filter(non_wins == 0).to_list():
        warnings.append(
            f"{', '.join(unbeaten[:3])} won every comparison, so the ratings cannot tell by how much it "
            "leads. Its score is a cautious estimate."
        )
    return tuple(warnings)
