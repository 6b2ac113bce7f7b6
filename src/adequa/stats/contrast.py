"""The segments on which two systems differ most."""

from dataclasses import dataclass
from typing import Protocol

import polars as pl

from adequa.errors import InputError
from adequa.stats.annotations import SPAN, parse_spans
from adequa.stats.methods import Fit, subtract_rater_bias
from adequa.stats.ratings import Ratings, Scale

SIDES = ("first", "second")


class FittedCriterion(Protocol):
    """The part of `analysis.CriterionResult` that a contrast reads."""

    @property
    def ratings(self) -> Ratings: ...

    @property
    def criterion(self) -> str: ...

    @property
    def method(self) -> str: ...

    @property
    def scale(self) -> Scale: ...

    @property
    def fit(self) -> Fit: ...

    @property
    def systems(self) -> pl.DataFrame: ...


@dataclass(frozen=True)
class Contrast:
    """A segment-level comparison of two systems, with win, loss and tie counts.

    `segments` covers the segments on which both are rated, largest absolute difference first. Its columns are
    segment, document, source, gap (first minus second), and each system's score, n, text and spans (from all
    its raters), prefixed as in `first_score`.
    """

    first: str
    second: str
    first_ahead: int
    second_ahead: int
    level: int
    segments: pl.DataFrame


def contrast_systems(
    result: FittedCriterion, first: str, second: str, *, most: int | None = None
) -> Contrast:
    """Return the segment-level comparison of the systems `first` and `second`.

    `most` limits the segments kept for each leading system. Raises InputError if a system is unknown or the
    two are the same.
    """
    items = result.ratings.items
    system_names = result.systems["system"].to_list()
    if missing := [name for name in (first, second) if name not in system_names]:
        choices = (
            f"Choose from: {', '.join(system_names[:40])}."
            if system_names
            else "The ratings name no systems."
        )
        raise InputError(f"There is no system {missing[0]!r} to compare. {choices}")
    if first == second:
        raise InputError(f"Name two different systems to compare, not {first!r} twice.")
    texts = {
        name: pl.col(name) if name in items.columns else pl.lit(None, pl.String)
        for name in ("source", "translation")
    }
    rated = (
        items.select("system", "segment", "document", "output", **texts)
        .filter(pl.col("system").is_in([first, second]))
        .join(_compute_output_scores(result), on="output")
        .drop_nulls(["segment", "score"])
    )
    first_rows, second_rows = (
        rated.filter(system=name).select(
            "segment",
            "document",
            pl.col("source", "output", "score", "n").name.prefix(f"{side}_"),
            pl.col("translation").alias(f"{side}_text"),
        )
        for side, name in zip(SIDES, (first, second), strict=True)
    )
    gap = pl.col("gap")
    paired = (
        first_rows.join(second_rows, on=["segment", "document"], nulls_equal=True)
        .with_columns(
            gap=(pl.col("first_score") - pl.col("second_score")).round(8),
            source=pl.coalesce("first_source", "second_source"),
        )
        .sort(-gap.abs(), "document", "segment")
    )
    win_count, loss_count = int((paired["gap"] > 0).sum()), int((paired["gap"] < 0).sum())
    tie_count = paired.height - win_count - loss_count
    if most is not None:
        paired = paired.filter(gap != 0, pl.int_range(pl.len()).over(gap.sign()) < most)
    rows = result.ratings.select_scored_rows(result.criterion)
    for side in SIDES:
        output = f"{side}_output"
        annotated = parse_spans(rows.filter(pl.col("output").is_in(paired[output].implode())))
        spans = annotated.group_by("output").agg(pl.col("spans").explode().drop_nulls().cast(SPAN))
        spans = spans.rename({"output": output, "spans": f"{side}_spans"})
        paired = paired.join(spans, on=output, how="left", maintain_order="left")
    details = [f"{side}_{name}" for side in SIDES for name in ("score", "n", "text", "spans")]
    return Contrast(
        first,
        second,
        win_count,
        loss_count,
        tie_count,
        paired.select("segment", "document", "source", "gap", *details),
    )


def _compute_output_scores(result: FittedCriterion) -> pl.DataFrame:
    """Return output, score and n. For the rater model, scores are means of bias-corrected ratings.

    Its own scores are shrunk towards the system's mean, so the better system would lead on nearly every
    segment.
    """
    if result.method != "model":
        return result.fit.estimate.outputs.select("output", "score", "n")
    score = pl.mean("score").clip(result.scale.low, result.scale.high).round(8)
    rows = subtract_rater_bias(result.fit, result.criterion)
    return rows.group_by("output").agg(score, n=pl.n_unique("rater").cast(pl.Int64))
