"""The scheduler, shared by the live server and by replay.

`plan_allocation` runs in the background and gives each output a `variance` (its posterior variance, in units
of a typical rating's noise) and a `weight` (its importance to the aim). Between plans,
`compute_variance_reduction` values one more rating, and `select_candidates` fills a task from a shortlist, so
the cost of a lease is independent of the study's size. A comparison of systems instead follows the order of
`sampling`, while one of an output's systems is in an open pair.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from adequa.stats.arrays import (
    Bools,
    Floats,
    Number,
    average_by_group,
    divide_or_zero,
    encode_values,
    find_group_minima,
    find_indices,
    renumber_codes,
    sort_codes,
    sum_by_group,
)
from adequa.stats.cells import Layout, get_layout, get_scored_cells
from adequa.stats.estimate import Estimate
from adequa.stats.gate import find_gated_outputs, list_gated_pairs
from adequa.stats.model import fit_rater_model
from adequa.stats.ratings import SCORED_TYPES, Aim, Ratings, SamplingDesign, Scale
from adequa.stats.sampling import STRATUM, assign_strata, compute_rates
from adequa.stats.significance import compute_strict_level
from adequa.stats.withdrawal import hide_withdrawn_systems

# The weight and variance of an output that no plan has seen.
UNRATED = (1.0, 4.0)
# A task is chosen from this many times its size.
SHORTLIST_FACTOR = 4
# An output needs this many ratings before it can be settled.
_MIN_RATINGS = 2
# A comparison of systems needs this many raters before it can be decided.
MIN_RATERS = 3
# While all scores are equal, raters may be inattentive, so each output gets this many ratings.
_MIN_RATINGS_IF_CONSTANT = 5
# To estimate a rater's accuracy early, one in four of their first outputs gets a second rater.
_CHECK_INTERVAL = 4
_MAX_CHECKS = 10
# A flagged rater is excluded only after this many ratings.
_MIN_RATINGS_TO_EXCLUDE = 20


@dataclass(frozen=True)
class AllocationPlan:
    """The scheduler's per-output priorities and per-rater reliability, from one fit of the rater model.

    `outputs` has the columns output, weight, variance, settled, wanted (needs another rating), quota and
    STRATUM. In a system comparison, `quota` is the maximum number of ratings planned for an output, and
    `weight` is a sampling rate. `raters` has the columns rater, information (1 for a typical rater) and
    useless (flagged on every criterion). `done` is true if no output needs a rating.
    """

    outputs: pl.DataFrame
    raters: pl.DataFrame
    done: bool


class Candidate(NamedTuple):
    """An output that can be assigned to a rater, with its scheduling priority and posterior variance."""

    priority: float
    variance: float = 0.0


def compute_variance_reduction(weight: Number, variance: Number, extra: Number) -> Number:
    """Return the weighted variance reduction from one more typical rating: weight * v² / (1 + v).

    v = variance / (1 + extra * variance), where `extra` counts the ratings given or leased since the plan.
    """
    current_variance = variance / (1 + extra * variance)
    return weight * current_variance * current_variance / (1 + current_variance)


def compute_rater_priority(candidate: Candidate, information: float) -> float:
    """Return the priority for a rater of relative `information` i: priority * i * (1 + v) / (1 + i * v)."""
    return (
        candidate.priority * information * (1 + candidate.variance) / (1 + information * candidate.variance)
    )


def is_settled(low: pl.Expr, high: pl.Expr, scale: Scale, design: SamplingDesign) -> pl.Expr:
    """Return whether the interval's half-width is within `design.precision`. It is False while unrated."""
    return (high - low <= 2 * design.precision * scale.span).fill_null(False)


def select_candidates(candidates: Sequence[Candidate], information: float, size: int) -> list[int]:
    """Return the indices of the top `size` `candidates` by priority for a rater with `information`."""
    priorities = [compute_rater_priority(candidate, max(information, 0.01)) for candidate in candidates]
    return sorted(range(len(priorities)), key=priorities.__getitem__, reverse=True)[:size]


def select_whole_segments(segments: Sequence[Hashable], size: int) -> list[int]:
    """Return the indices of at most `size` outputs, given their `segments` in sampling order.

    A task contains whole segments, so that rater-by-segment effects cancel in system differences. A segment
    is split only if the task would otherwise have fewer than `size` / 2 outputs.
    """
    members: dict[Hashable, list[int]] = {}
    for index, segment in enumerate(segments):
        members.setdefault(segment, []).append(index)
    task: list[int] = []
    for indices in members.values():
        if len(task) + len(indices) > size and 2 * len(task) >= size:
            break
        task += indices
    return task[:size]


def plan_allocation(ratings: Ratings) -> AllocationPlan:
    """Fit the rater model to `ratings` and return the scheduling weights of outputs and raters."""
    ratings = hide_withdrawn_systems(ratings)
    estimates = fit_rater_model(ratings)
    design, layout = ratings.design, get_layout(ratings.items)
    rater_counts = np.min([estimate.outputs["n"].to_numpy() for estimate in estimates.values()], axis=0)
    settled_by_criterion = [
        estimate.outputs.select(is_settled(pl.col("low"), pl.col("high"), ratings.scales[name], design))
        for name, estimate in estimates.items()
    ]
    settled = np.all([entry.to_series().to_numpy() for entry in settled_by_criterion], axis=0)
    is_needed = (~settled | (rater_counts < _MIN_RATINGS)) & (rater_counts < design.max_ratings)
    variance = np.mean(
        [e.uncertainty["variance"].fill_null(UNRATED[1]).to_numpy() for e in estimates.values()], axis=0
    )
    scored = ratings.rows.filter(pl.col("type").is_in(SCORED_TYPES), ~pl.col("excluded"))
    if scored["score"].n_unique() == 1:
        is_needed |= rater_counts < min(_MIN_RATINGS_IF_CONSTANT, design.max_ratings)
    strata, quota = pl.repeat(None, len(rater_counts), dtype=pl.Int64, eager=True), None
    if design.aim == "items" or (len(layout.systems) < 2 and design.margin is None):
        weight = np.mean(
            [_normalize_weights(estimate.uncertainty["weight"]) for estimate in estimates.values()], axis=0
        )
        if (rater_counts == 0).any():
            needs_cross_check = _find_outputs_to_cross_check(scored, layout) & is_needed
            weight, variance = (
                np.where(needs_cross_check, 1.1 * UNRATED[0], weight),
                np.where(needs_cross_check, UNRATED[1], variance),
            )
    else:
        if design.horizon:
            quota = min(design.horizon.depth or design.max_ratings, design.max_ratings)
            is_needed = rater_counts < quota
        may_stop = scored["rater"].n_unique() >= MIN_RATERS
        is_gated = find_gated_outputs(ratings, rater_counts > 0, may_stop=may_stop)
        if design.margin is not None:
            # An output that has reached its quota stays wanted, as the target of linking ratings.
            is_needed = is_gated
        elif may_stop:
            gated_pairs = list_gated_pairs(ratings)
            is_open = np.any(
                [_find_open_systems(layout, e, design.aim, gated_pairs) for e in estimates.values()], axis=0
            )
            is_needed &= is_gated | (sum_by_group(layout.output, np.r_[is_open, False][layout.system]) > 0)
        first_item_indices = find_group_minima(layout.output, np.arange(len(layout.output)))
        strata = assign_strata(ratings).gather(first_item_indices)
        cells = get_scored_cells(ratings, next(iter(estimates)))
        scores = np.where(
            rater_counts > 0, average_by_group(cells.output, cells.score, len(rater_counts)), np.nan
        )
        weight, variance = (
            compute_rates(strata, layout.segment[first_item_indices], scores),
            np.full(len(rater_counts), UNRATED[1]),
        )
    outputs = pl.DataFrame(
        {
            "output": layout.outputs,
            "weight": weight,
            "variance": variance,
            "settled": settled,
            "wanted": is_needed,
            "quota": pl.repeat(quota, len(rater_counts), dtype=pl.Int64, eager=True),
            STRATUM: strata,
        }
    )
    raters = (
        pl.concat(estimate.raters for estimate in estimates.values())
        .group_by("rater", maintain_order=True)
        .agg(
            information=pl.col("weight").mean(),
            useless=(pl.col("flag").is_not_null() & (pl.col("n") >= _MIN_RATINGS_TO_EXCLUDE)).all(),
        )
    )
    return AllocationPlan(outputs, raters, done=len(outputs) > 0 and not is_needed.any())


def _normalize_weights(weight: pl.Series) -> Floats:
    """Return `weight` divided by its mean, with a floor of 0.05 so that every output stays eligible."""
    values = weight.to_numpy()
    rated = ~np.isnan(values)
    mean = np.array(values[rated].mean() if rated.any() else 0.0)
    return np.where(rated & (mean > 0), np.maximum(divide_or_zero(values, mean), 0.05), UNRATED[0])


def _find_open_systems(
    layout: Layout, estimate: Estimate, aim: Aim, gated_pairs: list[tuple[str, str]]
) -> Bools:
    """Return which systems are in a pair that matters to `aim` and is neither decided nor futile.

    `gated_pairs` are left to the gate.
    """
    if estimate.systems["score"].has_nulls():
        return np.ones(len(layout.systems), bool)
    pairs = find_open_pairs(estimate, aim)
    for names in gated_pairs:
        pairs = pairs.filter(~(pl.col("better").is_in(names) & pl.col("worse").is_in(names)))
    return layout.systems.is_in(pl.concat([pairs["better"], pairs["worse"]]).implode()).to_numpy()


def find_open_pairs(estimate: Estimate, aim: Aim) -> pl.DataFrame:
    """Return the system pairs relevant to `aim` that are neither strictly significant nor futile."""
    is_decided = pl.col("sure") & (pl.col("p") <= compute_strict_level(estimate.systems.height))
    pairs = estimate.pairs.filter(~is_decided, ~pl.col("futile"))
    best_system = estimate.systems["system"][0]
    return (
        pairs.filter((pl.col("better") == best_system) | (pl.col("worse") == best_system))
        if aim == "best"
        else pairs
    )


def _find_outputs_to_cross_check(scored: pl.DataFrame, layout: Layout) -> Bools:
    """Return a mask of outputs that need a second rating to estimate their only rater's accuracy."""
    rater = encode_values(scored["rater"])[1]
    width = len(layout.outputs) + 1
    keys, cell = renumber_codes(rater * width + find_indices(scored["output"], layout.outputs) + 1)
    # Each rater's outputs, numbered from 1, in the order in which they rated them.
    row = find_group_minima(cell, scored["row"].cast(pl.Int64).to_numpy())
    order = sort_codes(keys // width * (row.max(initial=0) + 1) + row)[1]
    rater, output = np.divmod(keys[order], width)
    is_single, count = (sum_by_group(output) == 1)[output], sum_by_group(rater)
    single_count = sum_by_group(rater, is_single)
    missing_count = np.where(
        count >= _MIN_RATINGS_TO_EXCLUDE,
        np.minimum(count // _CHECK_INTERVAL, _MAX_CHECKS) - (count - single_count),
        0,
    )
    is_due = is_single & (
        np.cumsum(is_single) - (np.cumsum(single_count) - single_count)[rater] <= missing_count[rater]
    )
    return sum_by_group(output[is_due], None, width)[1:] > 0
