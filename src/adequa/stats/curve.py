"""The error as a function of the number of raters: Algorithm 1 of Goto 2013.

For each N, draw N of an item's ratings with replacement, aggregate them, and take the MAE over items;
repeat, and report the mean and the variance of that MAE for each plain method.
"""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import polars as pl

from adequa.errors import InputError, Message, Setting
from adequa.progress import report_progress
from adequa.stats.aggregate import (
    AGGREGATORS,
    average_rater_scores,
    drop_adaptive_scores,
    group_by_output,
    iter_panels,
)
from adequa.stats.analysis import (
    SIMULATED_WARNING,
    collect_input_warnings,
    format_result_key,
    format_signature,
)
from adequa.stats.arrays import Floats
from adequa.stats.gold import compare_with_gold, match_gold
from adequa.stats.rankings import is_ranking
from adequa.stats.ratings import Ratings, Scale
from adequa.stats.strict_json import to_strict_json

DRAWS = 1000
MAX_RATERS = 30
# Large inputs get fewer draws, to stay near this many drawn scores. Averaging over more items compensates.
MAX_DRAWN_SCORES = 60_000_000
MIN_DRAWS = 5
# Columns resampled at once: few enough to stay in the processor's cache.
BATCH_COLUMNS = 8000
# The panel sizes of Goto's Tables 7 and 8.
_PANEL_SIZES = (5, 10, 15, 20)


@dataclass(frozen=True)
class CriterionCurve:
    """One criterion's bootstrap error curve.

    `points` has the columns n, method, mae and variance: the mean and variance of the MAE at n raters per
    item.
    """

    points: pl.DataFrame
    reference: Literal["gold", "held-out raters"]
    items: int
    draws: int

    def errors(self) -> pl.DataFrame:
        """Return the MAE with a row for each n and a column for each method."""
        return self.points.pivot("method", index="n", values="mae")


@dataclass(frozen=True)
class Curves:
    """The learning curves (error by number of raters) of each criterion."""

    criteria: dict[str, CriterionCurve]
    warnings: tuple[str, ...]
    signature: str
    ratings: Ratings = field(repr=False)

    def to_json(self) -> str:
        return to_strict_json(
            {
                "criteria": {name: vars(curve) for name, curve in self.criteria.items()},
                "simulated": self.ratings.simulated,
                "warnings": self.warnings,
                "signature": self.signature,
            }
        )

    def to_dict(self) -> dict[str, Any]:
        return dict(json.loads(self.to_json()))


def compute_curves(
    ratings: Ratings, parts: Mapping[str, Ratings], *, gold: pl.DataFrame | None = None, seed: int = 0
) -> Curves:
    """Return a curve for each criterion of each language pair in `parts`.

    Raises InputError for a ranking, or if no criterion has usable gold or second raters.
    """
    warnings = [SIMULATED_WARNING] if ratings.simulated else []
    warnings += collect_input_warnings(parts, gold)
    criteria = {}
    for pair, part in parts.items():
        for criterion, scale in part.scales.items():
            key = format_result_key(parts, pair, criterion)
            if is_ranking(criterion):
                raise InputError("Ranks compare only within a screen, so an item's mean rank has no curve.")
            rater_scores = drop_adaptive_scores(average_rater_scores(part, criterion), part.design)
            curve = compute_error_curve(rater_scores, scale, match_gold(part, criterion, gold), seed=seed)
            if curve is None:
                warnings.append(f"There is no curve for {key!r}: it has no usable gold and no second raters.")
                continue
            criteria[key] = curve
            if curve.reference != "gold":
                cause = "There is no gold" if gold is None else f"No gold is on the scale of {key!r}"
                warnings.append(
                    f"{cause}, so errors are measured against the mean of held-out raters: half of each "
                    "item's. Their own noise is part of the error, which therefore never falls to zero."
                )
    if not criteria:
        raise InputError(
            Message(
                "A curve needs gold on the ratings' scale (",
                Setting("gold"),
                "), or items with at least two raters",
            )
            + (", which an adaptive sample must have for nearly all." if ratings.design.adaptive else ".")
        )
    if ratings.design.adaptive:
        warnings.append("The sample is adaptive, so only the first raters, whom every item got, are drawn.")
    return Curves(
        criteria, tuple(dict.fromkeys(warnings)), format_signature(ratings, curve_seed=seed), ratings
    )


def compute_error_curve(
    rater_scores: pl.DataFrame,
    scale: Scale,
    gold: pl.DataFrame,
    *,
    seed: int = 0,
    work: int = MAX_DRAWN_SCORES,
    least: int = 1,
) -> CriterionCurve | None:
    """Return the bootstrap MAE by number of raters (Goto 2013, Algorithm 1).

    The reference is `gold` if it is on `scale`, else the mean of held-out raters. Returns None if the curve
    would have fewer than `least` points.
    """
    outputs = group_by_output(rater_scores)
    gold_comparison = compare_with_gold(outputs.with_columns(score=pl.col("scores").list.mean()), gold, scale)
    has_gold = gold_comparison is not None and gold_comparison.same_scale
    count = pl.col("scores").list.len()
    outputs = (
        gold.join(outputs, on="output", maintain_order="left") if has_gold else outputs.filter(count > 1)
    )
    if outputs.is_empty():
        return None
    median_rater_count = outputs.select(count.quantile(0.5, "higher").cast(pl.Int64)).item()
    max_raters = min(
        MAX_RATERS, median_rater_count if has_gold else median_rater_count - median_rater_count // 2
    )
    if max_raters < least:
        return None
    draws = int(np.clip(work // (outputs.height * max_raters * (max_raters + 1) // 2), MIN_DRAWS, DRAWS))
    rng = np.random.default_rng(seed)
    # Items are drawn independently, so the variance of their mean error is a sum over items.
    error_sum, variance_sum = np.zeros((2, max_raters, len(AGGREGATORS)))
    processed_count = 0
    for indices, panel in iter_panels(outputs["scores"]):
        gold_scores = outputs["gold"].to_numpy()[indices] if has_gold else None
        batch_size = max(1, BATCH_COLUMNS // draws)
        for start in range(0, len(indices), batch_size):
            report_progress("Drawing panels of raters", (processed_count + start) / outputs.height)
            pool = np.repeat(panel[:, start : start + batch_size], draws, axis=1)
            if gold_scores is None:
                pool = rng.permuted(pool, axis=0)
                reference_scores, pool = pool[: len(pool) // 2].mean(axis=0), pool[len(pool) // 2 :]
            else:
                reference_scores = np.repeat(gold_scores[start : start + batch_size], draws)
            for n, sample in enumerate(_iter_nested_samples(pool, max_raters, rng)):
                errors = np.abs(
                    np.stack([aggregator(sample, scale) for aggregator in AGGREGATORS.values()])
                    - reference_scores
                )
                errors = errors.reshape(len(AGGREGATORS), -1, draws)
                error_sum[n] += errors.mean(axis=2).sum(axis=1)
                variance_sum[n] += errors.var(axis=2, ddof=1).sum(axis=1)
        processed_count += len(indices)
    points = pl.DataFrame(
        {
            "n": np.repeat(np.arange(1, max_raters + 1), len(AGGREGATORS)),
            "method": list(AGGREGATORS) * max_raters,
            "mae": error_sum.ravel() / outputs.height,
            "variance": variance_sum.ravel() / outputs.height**2,
        }
    )
    return CriterionCurve(points, "gold" if has_gold else "held-out raters", outputs.height, draws)


def resample_item_scores(scores: Floats, scale: Scale) -> pl.DataFrame:
    """Return one item's mean and median in DRAWS bootstrap panels of each size, as n, method and score."""
    pool = np.repeat(scores[:, None], DRAWS, axis=1)
    return pl.concat(
        pl.DataFrame({"n": len(sample), "method": method, "score": AGGREGATORS[method](sample, scale)})
        for sample in _iter_nested_samples(pool, max(_PANEL_SIZES), np.random.default_rng(0))
        if len(sample) in _PANEL_SIZES
        for method in ("mean", "median")
    )


def _iter_nested_samples(pool: Floats, max_size: int, rng: np.random.Generator) -> Iterator[Floats]:
    """Yield sorted samples of 1 to `max_size` scores from each column of `pool`, with replacement.

    Each inserts one draw into the previous sample, which avoids a sort.
    """
    columns = np.arange(pool.shape[1])
    sample = np.full((max_size, pool.shape[1]), np.inf)
    for n in range(max_size):
        drawn = pool[rng.integers(len(pool), size=len(columns)), columns]
        np.minimum(sample[1 : n + 1], np.maximum(sample[:n], drawn), out=sample[1 : n + 1])
        np.minimum(sample[0], drawn, out=sample[0])
        yield sample[: n + 1]
