"""Offline simulation of the scheduler on existing ratings, each hidden until the scheduler selects it."""

import heapq
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from adequa.progress import report_progress, use_progress_listener
from adequa.stats.allocation import (
    SHORTLIST_FACTOR,
    AllocationPlan,
    Candidate,
    compute_rater_priority,
    compute_variance_reduction,
    plan_allocation,
    select_candidates,
)
from adequa.stats.arrays import Bools, Floats, Ints, encode_values, find_indices, renumber_codes, sum_by_group
from adequa.stats.cells import get_layout
from adequa.stats.ratings import SCORED_TYPES, Aim, Ratings, Scale, Stage
from adequa.stats.sampling import STRATUM, assign_strata, compute_priority, draw_positions, get_domains
from adequa.stats.withdrawal import drop_withdrawn_ratings

_TASK_SIZE = 10
_MAX_TASKS = 3000
_PLAN_COUNT = 30
# Only this many top-ranked raters are considered per plan, or more if needed to supply its ratings.
_MAX_CANDIDATE_RATERS = 2000
# Upper confidence bound: a rater's accuracy is raised by this many standard errors. The bonus decays to 0
# over `_EXPLORATION_SHARE` of the budget, since a good rater who is found late cannot be used.
_EXPLORATION_BONUS = 1.5
_EXPLORATION_SHARE = 0.7


def replay_ratings(ratings: Ratings, budget: int, seed: int, aim: Aim = "items") -> Ratings:
    """Return the subset of `ratings` that the scheduler selects within `budget` data rows.

    The whole budget is used unless the stopping rule for `aim` is met first.
    """
    return deque(iter_replay_stages(ratings, budget, seed, aim), maxlen=1)[0]


def iter_replay_stages(
    ratings: Ratings, budget: int, seed: int, aim: Aim, *, plans: int = _PLAN_COUNT, pick_raters: bool = True
) -> Iterator[Ratings]:
    """Yield the ratings selected so far, after each of about `plans` scheduling iterations.

    For the aim "items", the next task goes to the rater with the highest expected gain. If `pick_raters` is
    false, and in a system comparison, raters rotate as in a live study.
    """
    pool = _OfferPool(drop_withdrawn_ratings(ratings), budget, aim, np.random.default_rng(seed), plans)
    select_ratings = (
        _Sampler(pool).buy_segments
        if pool.design.horizon
        else partial(pool.buy_tasks, pick_raters=pick_raters)
    )
    should_continue = True
    while should_continue:
        report_progress("Buying ratings", 1 - pool.remaining / max(pool.budget, 1))
        with use_progress_listener(None):
            should_continue = select_ratings(plan_allocation(pool.get_visible_ratings()))
        yield replace(pool.ratings, rows=pool.get_bought_rows(), design=pool.design)


class _Sampler:
    """A selector of whole segments in sampling order, each from a single rater where possible."""

    def __init__(self, pool: "_OfferPool") -> None:
        self.pool, layout, rng = pool, get_layout(pool.ratings.items), pool.rng
        self.segment = pool.segment[pool.output]
        segment_rater = renumber_codes(self.segment * len(pool.raters) + pool.rater)[1]
        preference = sum_by_group(segment_rater) + rng.random(segment_rater.max(initial=-1) + 1)
        order = np.lexsort((-preference[segment_rater], pool.output))
        counts = sum_by_group(pool.output)
        # The pass over the test set in which each offer is bought.
        self.pass_index = np.empty(len(order))
        self.pass_index[order] = np.arange(len(order)) - (np.cumsum(counts) - counts)[pool.output[order]]
        # Stratifying by rater as well rotates the raters, as in a live study.
        first_rater = np.zeros(layout.segment.max() + 1, np.int64)
        first_rater[self.segment[self.pass_index == 0]] = pool.rater[self.pass_index == 0]
        strata = get_domains(pool.ratings.items) * (len(pool.raters) + 1) + first_rater[layout.segment]
        position = np.zeros(len(layout.outputs))
        position[layout.output] = draw_positions(layout.segment, strata, rng)
        self.position = position[pool.output]

    def buy_segments(self, current_plan: AllocationPlan) -> bool:
        """Select the ratings for one interim analysis. Return whether another should follow."""
        pool, start = self.pool, self.pool.remaining
        is_useless = pool.raters.is_in(current_plan.raters.filter("useless")["rater"].implode()).to_numpy()
        is_needed = current_plan.outputs["wanted"].to_numpy()[pool.output]
        offers = np.flatnonzero(is_needed & ~pool.bought & ~is_useless[pool.rater])
        rate = current_plan.outputs["weight"].to_numpy()[pool.output[offers]]
        priorities = compute_priority(self.position[offers], rate, self.pass_index[offers])
        order = np.argsort(-priorities)
        offers, priorities = offers[order], priorities[order]
        cost = np.cumsum(pool.cost[offers])
        last = min(int(np.searchsorted(cost, pool.step)), len(offers) - 1)
        chosen = (
            offers[(priorities >= priorities[last]) & (cost <= pool.remaining)] if len(offers) else offers
        )
        pool.bought[chosen] = True
        pool.remaining -= int(pool.cost[chosen].sum())
        return 0 < pool.remaining < start


class _OfferPool:
    """The ratings available to a replay, with the selection state and the remaining budget.

    An *offer* is one rater's rating of one output, on every criterion. It is hidden until it is selected.
    """

    def __init__(self, ratings: Ratings, budget: int, aim: Aim, rng: np.random.Generator, plans: int) -> None:
        layout = get_layout(ratings.items)
        self.ratings, self.rng = ratings, rng
        self.rows = ratings.rows.filter(
            pl.col("type").is_in(SCORED_TYPES),
            ~pl.col("excluded"),
            pl.col("output").is_in(layout.outputs.implode()),
        ).unique(["rater", "output", "criterion"], keep="first", maintain_order=True)
        self.raters, rater = encode_values(self.rows["rater"])
        width = max(len(layout.outputs), 1)
        keys, self.offer = np.unique(
            rater * width + find_indices(self.rows["output"], layout.outputs), return_inverse=True
        )
        self.rater, self.output = np.divmod(keys, width)
        self.cost = np.bincount(self.offer, self.rows["row"].is_first_distinct().to_numpy()).astype(np.int64)
        self.bought = np.zeros(len(keys), bool)
        self.offers = np.split(np.arange(len(keys)), np.flatnonzero(np.diff(self.rater)) + 1)
        self.rating_counts = np.zeros(len(self.raters))
        self.segment = np.zeros(width, np.int64)
        self.segment[layout.output] = layout.segment
        self.budget = self.remaining = min(budget, int(self.cost.sum()))
        self.size = max(_TASK_SIZE, self.budget // _MAX_TASKS)
        self.step = max(self.budget // plans, self.size)
        self.design = replace(
            ratings.design, adaptive=True, aim=aim, stages=(), samples_documents=False, margin=None
        )
        if aim != "items" and len(layout.systems) > 1 and len(keys):
            self.step = max(-(-self.budget // plans), 2 * len(layout.systems))
            depth, look_count = int(sum_by_group(self.output).max()), -(-self.budget // self.step)
            horizon = Stage(0, ratings.items.height, depth, self.budget, look_count)
            self.design = replace(self.design, stages=(horizon,))
            items = ratings.items.drop(STRATUM, strict=False)
            strata = assign_strata(replace(ratings, items=items, design=self.design))
            self.ratings = replace(ratings, items=items.with_columns(strata) if strata.count() else items)

    def get_bought_rows(self) -> pl.DataFrame:
        return self.rows.filter(self.bought[self.offer])

    def get_visible_ratings(self) -> Ratings:
        """Return the selected ratings, with scales inferred from those scores only.

        The input's scales were inferred from all scores, so they would leak hidden data.
        """
        rows = self.get_bought_rows()
        scales = {}
        for criterion in self.ratings.scales:
            scores = rows.filter(pl.col("criterion") == criterion)["score"].to_numpy()
            scales[criterion] = (
                Scale(scores.min(), scores.max()) if len(scores) and np.ptp(scores) else Scale(0, 1)
            )
        # Disable the precision target, so that no item is settled while budget remains.
        design = replace(self.design, precision=-1.0)
        return replace(self.ratings, rows=rows, scales=scales, design=design)

    def buy_tasks(self, current_plan: AllocationPlan, pick_raters: bool) -> bool:
        """Select about `step` rows under `current_plan`. Return whether another plan should follow."""
        start, amount = self.remaining, self.step
        rater_indices = find_indices(current_plan.raters["rater"], self.raters)
        information, useless = np.ones(len(self.raters)), np.zeros(len(self.raters), bool)
        information[rater_indices], useless[rater_indices] = (
            current_plan.raters["information"],
            current_plan.raters["useless"],
        )
        optimistic = self._compute_optimistic_information(information)
        # Use Python floats, since NumPy's scalar access is slow.
        information_list, optimistic_list = information.tolist(), optimistic.tolist()
        # A rater's rating count may at most double before the model is refitted.
        limit = self.rating_counts + np.maximum(self.rating_counts, self.size)
        state = _PlanState(current_plan, self.rng.random(len(current_plan.outputs)))

        def compute_best_task(rater: int) -> tuple[tuple[float, float, int], Ints]:
            task, candidates = self._select_task(rater, information_list[rater], state)
            expected_gain = (
                sum(compute_rater_priority(candidate, optimistic_list[rater]) for candidate in candidates)
                / len(candidates)
                if candidates and pick_raters
                else 0
            )
            return (-float(expected_gain), self.rng.random(), rater), task

        queue = [
            compute_best_task(rater)[0]
            for rater in self._select_candidate_raters(~useless, optimistic * pick_raters, state, amount)
        ]
        heapq.heapify(queue)
        while queue and start - self.remaining < amount and self.remaining:
            rater = heapq.heappop(queue)[2]
            entry, task = compute_best_task(rater)
            if queue and entry[0] > 0.98 * queue[0][0] and len(task):
                heapq.heappush(queue, entry)
                continue
            task = task[np.cumsum(self.cost[task]) <= self.remaining]
            self.bought[task] = True
            self.remaining -= int(self.cost[task].sum())
            self.rating_counts[rater] += len(task)
            state.extra[self.output[task]] += 1
            if len(task) and self.rating_counts[rater] < limit[rater]:
                heapq.heappush(queue, entry)
        return 0 < self.remaining < start

    def _select_candidate_raters(
        self, is_eligible: Bools, optimistic: Floats, state: "_PlanState", amount: int
    ) -> list[int]:
        raters = np.flatnonzero(is_eligible)
        if len(raters) > _MAX_CANDIDATE_RATERS:
            offer_counts = sum_by_group(self.rater, ~self.bought & state.is_needed[self.output])
            raters = self.rng.permutation(np.flatnonzero(is_eligible & (offer_counts > 0)))
            raters = raters[np.argsort(-optimistic[raters], kind="stable")]
            required_count = np.searchsorted(
                np.cumsum(np.minimum(offer_counts[raters], self.size)), 2 * amount
            )
            raters = raters[: max(required_count + 1, _MAX_CANDIDATE_RATERS)]
        return list(raters.tolist())

    def _compute_optimistic_information(self, information: Floats) -> Floats:
        output = self.output[self.bought]
        overlap = sum_by_group(
            self.rater[self.bought], 1 - 1 / sum_by_group(output)[output], len(self.raters)
        )
        decay = max(1 - (self.budget - self.remaining) / (_EXPLORATION_SHARE * max(self.budget, 1)), 0)
        accuracy = np.sqrt(information / (1 + information)) + _EXPLORATION_BONUS * decay * 0.5 / np.sqrt(
            overlap + 8
        )
        accuracy = np.minimum(accuracy, 0.97)
        return np.asarray(accuracy**2 / (1 - accuracy**2))

    def _select_task(
        self, rater: int, information: float, state: "_PlanState"
    ) -> tuple[Ints, list[Candidate]]:
        """Return the offers, and their candidates, that a live study would lease to `rater`."""
        offers = self.offers[rater]
        offers = offers[~self.bought[offers] & state.is_needed[self.output[offers]]]
        output = self.output[offers]
        value = compute_variance_reduction(state.weight[output], state.variance[output], state.extra[output])
        lowest_first, shortlist_size = (
            -value * (1 + 1e-9 * state.tie_breakers[output]),
            SHORTLIST_FACTOR * self.size,
        )
        best = (
            np.argpartition(lowest_first, shortlist_size)[:shortlist_size]
            if len(value) > shortlist_size
            else np.arange(len(value))
        )
        best = best[np.argsort(lowest_first[best])]
        columns = value[best], state.variance[output[best]]
        candidates = list(map(Candidate, *(column.tolist() for column in columns)))
        chosen = select_candidates(candidates, information, self.size)
        return offers[best[chosen]], [candidates[position] for position in chosen]


class _PlanState:
    """An allocation plan as per-output arrays. `extra` counts the ratings selected since the plan."""

    def __init__(self, current_plan: AllocationPlan, tie_breakers: Floats) -> None:
        self.weight = current_plan.outputs["weight"].to_numpy()
        self.variance = current_plan.outputs["variance"].to_numpy()
        self.is_needed = current_plan.outputs["wanted"].to_numpy()
        self.extra = np.zeros(len(tie_breakers))
        self.tie_breakers = tie_breakers
