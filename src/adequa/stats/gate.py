"""The release gate: a sequential non-inferiority test of a candidate system against a baseline.

Where both systems have the same output, their difference is exactly 0. The gap is therefore the share of
changed segments times the gap on those segments, and only the latter is estimated. The comparison model and
the sequential design are applied to the changed segments alone, so that inherited ratings do not count as
progress towards the horizon, and the number of other systems does not affect the test.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal

import numpy as np
import polars as pl

from adequa.stats.arrays import Bools
from adequa.stats.cells import get_layout
from adequa.stats.methods import Fit, fit_criteria
from adequa.stats.ratings import Ratings
from adequa.stats.sampling import has_late_systems
from adequa.stats.withdrawal import restrict_comparison

Verdict = Literal["pass", "fail", "undecided"]

# The number of unchanged outputs that are rated in a study's first stage, to estimate the absolute scores.
UNCHANGED_SAMPLE_SIZE = 50
# Up to this many raters are a fixed panel, once they average `_MIN_PANEL_RATINGS` ratings in the study.
# The second condition keeps the first tasks of a crowd from counting as a panel.
_MAX_PANEL_SIZE, _MIN_PANEL_RATINGS = 4, 15
_IS_PAIRED = pl.col("#system").drop_nulls().n_unique().over("rater") == 2


@dataclass(frozen=True)
class GateTest:
    """The test of the candidate's score minus the baseline's, over the segments that both systems have.

    `gap` and its standard `error` are None until both systems have ratings on changed segments. `low` and
    `high` bound the repeated 95% interval. `fit` covers the changed segments, and is None if there are none.
    `panel_size` is the number of raters if the test holds for these raters only, and otherwise None.
    """

    verdict: Verdict
    gap: float | None
    error: float | None
    low: float
    high: float
    is_futile: bool
    segment_count: int
    changed_count: int
    fit: Fit | None
    panel_size: int | None = None


def pair_outputs(ratings: Ratings, baseline: str, candidate: str) -> pl.DataFrame:
    """Return `segment`, and the `baseline` and `candidate` output, of each segment that both systems have."""
    first, second = (
        ratings.items.filter(system=system).select("segment", pl.col("output").alias(role))
        for role, system in (("baseline", baseline), ("candidate", candidate))
    )
    return first.join(second, on="segment", maintain_order="left")


def evaluate_gate(ratings: Ratings, baseline: str, candidate: str) -> GateTest:
    """Test `candidate` against `baseline` minus `design.margin`, on the first criterion.

    The verdict is "pass" if the repeated interval lies above -margin, and "fail" if it lies below.
    """
    margin, outputs = ratings.design.margin or 0.0, pair_outputs(ratings, baseline, candidate)
    changed = outputs.filter(pl.col("baseline") != pl.col("candidate"))["segment"]
    counts = outputs.height, len(changed)
    if changed.is_empty():
        if outputs.is_empty():
            return GateTest("undecided", None, None, -np.inf, np.inf, True, *counts, None)
        return GateTest("pass" if margin else "undecided", 0.0, 0.0, 0.0, 0.0, True, *counts, None)
    share, criterion = len(changed) / outputs.height, next(iter(ratings.scales))
    sample = restrict_comparison(
        ratings, pl.col("system").is_in([baseline, candidate]) & pl.col("segment").is_in(changed.implode())
    )
    if ratings.design.margin is not None and not ratings.design.samples_documents:
        sample = _exclude_unpaired_raters(sample)
    direction = 1 if get_layout(sample.items).systems[0] == candidate else -1
    # Without its margin, the design does not stratify the segments by the first stage's systems.
    sample = replace(sample, design=replace(sample.design, margin=None), null_gap=-direction * margin / share)
    if panel_size := _find_panel_size(sample, criterion):
        sample = replace(sample, cluster_by="document")
    fit = fit_criteria(sample, None)[criterion]
    gap = error = None
    low, high, is_futile = -share * fit.scale.span, share * fit.scale.span, False
    for pair in fit.estimate.pairs.rows(named=True):
        factor = share if pair["better"] == candidate else -share
        low, high = sorted((factor * pair["low"], factor * pair["high"]))
        gap, error, is_futile = factor * pair["gap"] + 0.0, share * pair["error"], pair["futile"]
    verdict: Verdict = "pass" if low > -margin else "fail" if high < -margin else "undecided"
    return GateTest(verdict, gap, error, low, high, is_futile, *counts, fit, panel_size)


def _find_panel_size(sample: Ratings, criterion: str) -> int | None:
    """Return the number of raters who rated both systems if they are a fixed panel, and otherwise None.

    The rater-by-system variance of a panel has at most three degrees of freedom. Whenever its estimate is
    positive, the interval would span most of the scale, however many segments are rated.
    """
    rows = sample.select_scored_rows(criterion).with_columns(_build_system_expression(sample))
    raters = rows.filter(_IS_PAIRED)["rater"]
    rater_count = raters.n_unique()
    is_panel = 0 < rater_count <= _MAX_PANEL_SIZE and len(raters) >= _MIN_PANEL_RATINGS * rater_count
    return rater_count if is_panel else None


def _build_system_expression(sample: Ratings) -> pl.Expr:
    """Return an expression for the column `#system`, which is null for an output that is not compared."""
    outputs = sample.items.drop_nulls("system").select("output", "system")
    return (
        pl.col("output").replace_strict(outputs["output"], outputs["system"], default=None).alias("#system")
    )


def _exclude_unpaired_raters(sample: Ratings) -> Ratings:
    """Exclude the ratings of the two systems by raters who rated only one, unless raters were randomized.

    Only differences within a rater count then, so these ratings would only dilute the paired ones.
    """
    if sample.design.is_randomized and not has_late_systems(sample):
        return sample
    rows = sample.rows.with_columns(_build_system_expression(sample)).with_columns(
        excluded=pl.col("excluded") | (pl.col("#system").is_not_null() & ~_IS_PAIRED)
    )
    return replace(sample, rows=rows.drop("#system"))


def list_active_systems(ratings: Ratings) -> list[str]:
    """Return the systems that are not withdrawn, in the order in which they were added."""
    return [name for name in get_layout(ratings.items).systems if name not in ratings.design.withdrawn]


def list_gated_pairs(ratings: Ratings) -> list[tuple[str, str]]:
    """Return the (baseline, candidate) pairs for which the study collects until the gate decides.

    Each system of the latest addition is a candidate, and its baseline is the active system before it.
    Without a margin, only a late system that shares outputs with its baseline is gated.
    """
    pairs = list(pairwise(list_active_systems(ratings)))
    if not pairs or not ratings.design.stages:
        return []
    latest_stage = _find_first_stage(ratings, pairs[-1][1])
    pairs = [pair for pair in pairs if _find_first_stage(ratings, pair[1]) == latest_stage]
    if ratings.design.margin is not None:
        return pairs
    is_shared = pl.col("baseline") == pl.col("candidate")
    return [pair for pair in pairs if latest_stage and pair_outputs(ratings, *pair).filter(is_shared).height]


def find_gated_outputs(ratings: Ratings, is_rated: Bools, *, may_stop: bool) -> Bools:
    """Return a mask of the outputs that the open gates need. `is_rated` is aligned with it.

    These are the outputs that differ within a gated pair and, in the first stage of a study with a margin,
    a small sample of the others. Every gate counts as open unless `may_stop`.
    """
    layout, pairs = get_layout(ratings.items), list_gated_pairs(ratings)
    is_changed, is_needed = np.zeros((2, len(layout.outputs)), bool)
    for pair in pairs:
        changed = pair_outputs(ratings, *pair).filter(pl.col("baseline") != pl.col("candidate"))
        mask = layout.outputs.is_in(pl.concat([changed["baseline"], changed["candidate"]]).implode())
        is_changed |= mask.to_numpy()
        test = evaluate_gate(ratings, *pair) if may_stop else None
        if test is None or (test.verdict == "undecided" and not test.is_futile):
            is_needed |= mask.to_numpy()
    is_first_stage = not pairs or _find_first_stage(ratings, pairs[-1][1]) == 0
    is_collecting = is_needed.any() or not pairs
    has_sample = (is_rated & ~is_changed).sum() >= UNCHANGED_SAMPLE_SIZE
    if ratings.design.margin is not None and is_first_stage and is_collecting and not has_sample:
        is_needed |= ~is_changed & ~is_rated
    return np.asarray(is_needed)


def _find_first_stage(ratings: Ratings, system: str) -> int:
    """Return the index of the first stage that has an item of `system`."""
    first_index = ratings.items["system"].index_of(system) or 0
    return sum(stage.item_count <= first_index for stage in ratings.design.stages)
