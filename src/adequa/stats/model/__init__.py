"""The rater model: joint estimation of output quality and of each rater's bias, slope and noise.

After a variance-stabilizing transform of the scores, rater r's position for unit u is

    position[r, u] = bias[r] + slope[r] * quality[u] + noise,  noise ~ N(0, noise_variance[r])

Rater parameters are shrunk towards their population means. Quality has variance 1, and a prior mean that
depends on the system, segment, gold score, metrics and other criteria. Expectation maximization fits both,
and the posterior is then mapped back to the rating scale.
"""

from dataclasses import replace

import numpy as np
import polars as pl

from adequa.progress import report_progress
from adequa.stats.arrays import Floats, average_by_group, find_indices, sum_by_group, to_rounded_series
from adequa.stats.cells import Cells, Layout, get_cells, get_layout
from adequa.stats.comparison.observations import WeightedCellScores
from adequa.stats.covariates import get_covariates
from adequa.stats.estimate import RATER_SCHEMA, Estimate
from adequa.stats.model.expectation_maximization import run_expectation_maximization
from adequa.stats.model.rater_parameters import RaterParameters, compute_information
from adequa.stats.model.sample import Sample, build_sample
from adequa.stats.model.scores import Scores, compute_scores
from adequa.stats.ratings import Ratings, SamplingDesign
from adequa.stats.systems import check_system_count, rank_systems

# The posterior probability needed to flag a rater. It is high because a flag can end their work.
_FLAG_PROBABILITY = 0.9


def fit_rater_model(ratings: Ratings) -> dict[str, Estimate]:
    """Return the estimates of outputs, systems and raters for each criterion.

    Raises LimitError if there are more than MAX_SYSTEMS systems.
    """
    layout = get_layout(ratings.items)
    check_system_count(layout)
    cells = {criterion: get_cells(ratings, criterion) for criterion in ratings.scales}
    return {criterion: _estimate_criterion(ratings, criterion, layout, cells) for criterion in cells}


def _estimate_criterion(
    ratings: Ratings, criterion: str, layout: Layout, cells: dict[str, Cells]
) -> Estimate:
    output_count = len(layout.outputs)
    rater_counts = sum_by_group(cells[criterion].output, None, output_count)[:output_count].astype(np.int64)
    warnings: tuple[str, ...] = ()
    if rater_counts.any():
        sample = build_sample(ratings, criterion, layout, cells)
        parameters, posterior = run_expectation_maximization(sample)
        report_progress("Scoring the items and systems")
        raters = _build_rater_table(sample, parameters)
        scores = compute_scores(ratings, criterion, layout, sample, parameters, posterior)
        is_informative = ~raters["flag"].is_in(["constant", "careless"]).fill_null(False).to_numpy()
        if 0 < is_informative.sum() < len(raters):
            scores = replace(scores, evidence=scores.evidence.select(is_informative[scores.evidence.rater]))
        warnings = _collect_warnings(sample, raters, ratings.design, layout)
        # Free their memory before the systems are compared.
        del sample, posterior
    else:
        missing, no_indices = np.full(output_count, np.nan), rater_counts[:0]
        scores = Scores(
            missing,
            missing,
            missing,
            missing,
            missing,
            WeightedCellScores(no_indices, no_indices, missing[:0], missing[:0], no_indices),
        )
        raters = pl.DataFrame(schema=RATER_SCHEMA)
    ranking = rank_systems(ratings, criterion, scores.evidence, get_covariates(ratings), corrects_scores=True)
    shift, scale = _compute_system_shifts(layout, scores.score, ranking.systems), ratings.scales[criterion]
    columns = {"score": scores.score, "low": scores.low, "high": scores.high}
    outputs = pl.DataFrame(
        {"output": layout.outputs}
        | {
            name: to_rounded_series(np.clip(values + shift, scale.low, scale.high))
            for name, values in columns.items()
        }
        | {"n": rater_counts}
    )
    uncertainty = pl.DataFrame(
        {"variance": to_rounded_series(scores.variance), "weight": to_rounded_series(scores.weight)}
    )
    return Estimate(
        outputs, ranking.systems, raters, warnings, ranking.pairs, uncertainty, ranking.diagnostics
    )


def _compute_system_shifts(layout: Layout, scores: Floats, systems: pl.DataFrame) -> Floats:
    """Return per-output shifts that make differences of mean item scores match those of `systems`.

    The shifts are 0 unless the test set is fully rated.
    """
    if len(systems) < 2 or np.isnan(scores).any() or systems["score"].has_nulls() or layout.system.min() < 0:
        return np.zeros(len(scores))
    expected = systems["score"].to_numpy()[find_indices(layout.systems, systems["system"])]
    shift = (expected - average_by_group(layout.system, scores[layout.output]))[layout.system]
    return average_by_group(layout.output, shift - shift.mean())


def _build_rater_table(sample: Sample, parameters: RaterParameters) -> pl.DataFrame:
    """Return the rater parameters in points of the rating scale, with flags (RATER_SCHEMA)."""
    cells, noise = sample.cells, np.sqrt(parameters.noise)
    centre = parameters.bias + sample.offset
    below, middle, above = (
        sample.transform.compute_expected_score(centre + side * parameters.slope, noise)
        for side in (-1, 0, 1)
    )
    mean_scores = np.where(
        parameters.constant, average_by_group(cells.rater, cells.score), (below + 2 * middle + above) / 4
    )
    noise_points = (
        sample.transform.compute_expected_score(centre + noise, noise)
        - sample.transform.compute_expected_score(centre - noise, noise)
    ) / 2
    flags = {
        "constant": parameters.constant,
        "reversed": parameters.class_probabilities[2] > _FLAG_PROBABILITY,
        "careless": parameters.class_probabilities[0] < 1 - _FLAG_PROBABILITY,
    }
    return pl.DataFrame(
        {
            "rater": cells.raters,
            "n": sample.count.astype(np.int64),
            "bias": to_rounded_series(mean_scores - parameters.compute_pool_mean(mean_scores)),
            "scale": to_rounded_series(
                (above - below) / max(parameters.compute_pool_mean(above - below), 1e-9)
            ),
            "noise": to_rounded_series(noise_points * ~parameters.constant),
            "weight": to_rounded_series(
                compute_information(parameters.accuracy) / compute_information(parameters.typical_accuracy)
            ),
        }
    ).with_columns(
        flag=pl.coalesce(
            pl.when(pl.Series(is_flagged)).then(pl.lit(flag)) for flag, is_flagged in flags.items()
        )
    )


def _is_comparison_within_components(sample: Sample, design: SamplingDesign, layout: Layout) -> bool:
    """Return whether the aim is a system comparison and each component of raters rated every system.

    In that case a component's mean bias cancels out of the gaps between systems.
    """
    if not design.adaptive or design.aim == "items":
        return False
    component, scored = np.full(len(layout.outputs), -1), sample.scored[sample.unit]
    component[sample.cells.output[scored]] = sample.component[sample.cells.rater[scored]]
    combinations = pl.DataFrame({"component": component[layout.output], "system": layout.system})
    combinations = combinations.filter(pl.min_horizontal(pl.all()) >= 0).unique()
    return combinations.height == combinations["component"].n_unique() * combinations["system"].n_unique()


def _collect_warnings(
    sample: Sample, raters: pl.DataFrame, design: SamplingDesign, layout: Layout
) -> tuple[str, ...]:
    warnings = []
    has_single_ratings = sample.rater_counts[sample.scored].max() == 1
    if (design.horizon and design.aim != "items") or (design.may_stop_early and has_single_ratings):
        pass  # The study chose this design: it rates each item once first, and links raters as far as needed.
    elif has_single_ratings:
        warnings.append(
            "No item was rated by two people, so the raters' noise could not be measured. The items' "
            "intervals assume the noise of a usual crowd."
        )
    elif (last_component := int(sample.component.max())) and not _is_comparison_within_components(
        sample, design, layout
    ):
        warnings.append(
            f"The raters form {last_component + 1:,} groups that share no items. "
            "A gap between the groups' scores may come from the translations or from the raters; "
            "let some items overlap to tell which."
        )
    if flagged := raters["flag"].count():
        warnings.append(
            f"{flagged:,} of {len(raters):,} raters gave constant, careless or reversed scores. Constant and "
            "careless scores count for little or nothing, and reversed ones are inverted."
        )
    return tuple(warnings)
