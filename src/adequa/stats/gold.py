"""Evaluation of scores against gold by the measures of Goto (2013): Pearson's r, MAE and VAE."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl

from adequa.errors import InputError
from adequa.stats.ratings import Ratings, Scale


@dataclass(frozen=True)
class GoldComparison:
    """Errors against gold. `vae` is the population variance of the absolute errors.

    Unless `same_scale`, only `pearson` is meaningful.
    """

    mae: float
    vae: float
    pearson: float | None
    n: int
    same_scale: bool


def match_gold(ratings: Ratings, criterion: str, gold: pl.DataFrame | None) -> pl.DataFrame:
    """Return item, output and gold for the items that have gold, using the median of their gold rows."""
    if gold is None:
        return ratings.items.clear().select("item", "output", gold=pl.lit(None, pl.Float64))
    criterion_rows = gold.filter(pl.col("criterion").str.to_lowercase() == criterion.lower())
    if _is_implicit_match(ratings, gold):
        criterion_rows = gold
    default_rows = gold.filter(pl.col("criterion").is_null()).join(criterion_rows, on="item", how="anti")
    medians = (
        pl.concat([criterion_rows, default_rows]).group_by("item").agg(gold=pl.median("score")).drop_nulls()
    )
    return ratings.items.select("item", "output").join(medians, on="item").sort("item")


def check_gold(parts: Iterable[Ratings], gold: pl.DataFrame) -> list[str]:
    """Return a warning about unmatched gold items. Raises InputError if no item or criterion matches."""
    parts = list(parts)
    items = pl.concat(ratings.items.select("item") for ratings in parts)
    gold_items = gold.select("item").unique().sort("item")
    unmatched = gold_items.join(items, on="item", how="anti")
    if unmatched.height == gold_items.height:
        raise InputError(
            f"The gold matches no item: it has {_format_examples(gold_items['item'])}, and the ratings have "
            f"{_format_examples(items['item'])}. Use the same item ids in both."
        )
    criteria = {name for ratings in parts for name in ratings.scales}
    gold_criteria = gold["criterion"]
    shared_criteria = {name.lower() for name in criteria} & set(gold_criteria.str.to_lowercase().unique())
    if not (
        shared_criteria
        or gold_criteria.has_nulls()
        or any(_is_implicit_match(ratings, gold) for ratings in parts)
    ):
        raise InputError(
            f"The gold is for {_format_examples(gold_criteria.unique().sort())}, but the ratings are for "
            f"{_format_examples(pl.Series(sorted(criteria)))}. Name the criterion alike, or call the gold's "
            "column 'score'."
        )
    if unmatched.is_empty():
        return []
    return [
        f"{unmatched.height:,} of the {gold_items.height:,} gold items are not among the rated items "
        f"and were left out, such as {_format_examples(unmatched['item'])}."
    ]


def compare_with_gold(scores: pl.DataFrame, gold: pl.DataFrame, scale: Scale) -> GoldComparison | None:
    """Return MAE = mean |score - gold|, VAE = var |score - gold| and Pearson's r (Goto 2013).

    Returns None if no item has both a score and gold.
    """
    matched = gold.join(scores.select("output", "score"), on="output", maintain_order="left").drop_nulls()
    if matched.is_empty():
        return None
    estimated, reference = matched["score"].to_numpy(), matched["gold"].to_numpy()
    errors = np.abs(estimated - reference)
    has_variance = np.ptp(estimated) > 1e-9 * scale.span and np.ptp(reference) > 0
    return GoldComparison(
        mae=float(errors.mean()),
        vae=float(errors.var()),
        pearson=float(np.corrcoef(estimated, reference)[0, 1]) if has_variance else None,
        n=matched.height,
        same_scale=_is_same_scale(matched, scale),
    )


def _is_implicit_match(ratings: Ratings, gold: pl.DataFrame) -> bool:
    """Return whether the only criterion is the unnamed "score" and `gold` has exactly one criterion."""
    return list(ratings.scales) == ["score"] and gold["criterion"].n_unique() == 1


def _is_same_scale(matched: pl.DataFrame, scale: Scale) -> bool:
    """Return False if the gold exceeds `scale`, or lies in its lowest tenth and far below the scores."""
    estimated, reference = matched["score"].to_numpy(), matched["gold"].to_numpy()
    excess = np.maximum(scale.low - reference, reference - scale.high)
    exceeds_scale = (excess > 0).mean() > 0.2 or excess.max() > scale.span / 2
    is_compressed = (
        reference.max() <= scale.low + scale.span / 10
        and estimated.mean() - reference.mean() > scale.span / 4
    )
    return not (exceeds_scale or is_compressed)


def _format_examples(names: pl.Series) -> str:
    return ", ".join(repr(name) for name in names.head(3)) or "none"
