"""The input data types of every rating analysis, whether it reads a file, a data frame or a study."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import polars as pl

Aim = Literal["items", "ranking", "best"]

ROW_TYPES = ("SYSTEM", "REPEAT", "REF", "BAD_REF")
SCORED_TYPES = ("SYSTEM", "REPEAT")

ROW_SCHEMA = pl.Schema(
    {
        "row": pl.Int64,
        "rater": pl.String,
        "output": pl.String,
        "criterion": pl.String,
        "score": pl.Float64,
        "type": pl.String,
        "excluded": pl.Boolean,
    }
)
ITEM_SCHEMA = pl.Schema(
    {
        "item": pl.String,
        "output": pl.String,
        "system": pl.String,
        "segment": pl.String,
        "document": pl.String,
        "metric": pl.Float64,
    }
)
GOLD_SCHEMA = pl.Schema({"item": pl.String, "criterion": pl.String, "score": pl.Float64})
METRIC_KEYS = pl.Schema({"system": pl.String, "segment": pl.String})


@dataclass(frozen=True)
class Scale:
    """The range of a criterion's scores, higher being better. `step` is None for a continuous scale."""

    low: float
    high: float
    step: float | None = None

    @property
    def span(self) -> float:
        return self.high - self.low


@dataclass(frozen=True)
class Stage:
    """One stage of a study's sequential design, from data row `start` until its items or limits change.

    The test set is the first `item_count` items, with `depth` ratings each, and `budget` caps the data rows.
    The smaller of the two is the planned sample size (the horizon), with `look_count` interim analyses. If
    `depth` is None, there is no horizon.
    """

    start: int
    item_count: int
    depth: int | None
    budget: int | None
    look_count: int


@dataclass(frozen=True)
class PassRule:
    """A translation passes with an MQM score of at least `threshold`, out of 100."""

    threshold: float
    # Whether one critical error fails the translation whatever its score.
    critical_fails: bool = True
    # The weight of the heaviest error that a reviewer can mark.
    max_weight: float = 25.0


@dataclass(frozen=True)
class SamplingDesign:
    """How the ratings were collected. An adaptive sample needs other estimators than a fixed one."""

    adaptive: bool = False
    aim: Aim = "items"
    # An item is settled once the half-width of its 95% interval is at most this share of the scale.
    precision: float = 0.125
    max_ratings: int = 30
    # A study with fixed redundancy that still lacks some of its ratings.
    unfinished: bool = False
    stages: tuple[Stage, ...] = ()
    # Whether the study assigned raters to items at random, so that their bias averages out.
    is_randomized: bool = False
    # Whether the sample consists of whole documents.
    samples_documents: bool = False
    pass_rule: PassRule | None = None
    # The non-inferiority margin of the release gate, in points. If it is set, the gate is the stopping rule.
    margin: float | None = None
    # The systems that the comparison leaves out. Their ratings still calibrate the raters.
    withdrawn: tuple[str, ...] = ()

    @property
    def horizon(self) -> Stage | None:
        """The current stage if it has a planned sample size, else None."""
        return self.stages[-1] if self.stages and self.stages[-1].depth else None

    @property
    def selects_by_score(self) -> bool:
        """Whether an item's number of ratings may depend on its earlier scores."""
        return self.adaptive and self.horizon is None

    @property
    def may_stop_early(self) -> bool:
        return self.adaptive or self.unfinished


@dataclass(frozen=True)
class Ratings:
    """Ratings, with all that is needed to analyse them.

    An *item* is one system's translation of one segment. An *output* is a distinct text that raters
    judge: items whose text is identical share one, so it is rated as one and credited to each.

    `rows` (ROW_SCHEMA) has one row per score given. `row` is its data row in the input, counted from 0.
    A REF or BAD_REF row names the output that its control was made from. Further columns may follow.

    `items` (ITEM_SCHEMA) has one row per item, rated or not, in input order. `system`, `segment`,
    `document` and `metric` may be null. `source`, `translation` and further columns may follow.

    `known` (GOLD_SCHEMA) holds the scores of gold items, which the rater model may learn from. A null
    criterion means every criterion. Gold that a result is judged against is passed separately.

    `metrics` has the METRIC_KEYS, unique together, and one nullable Float64 column for each automatic metric.
    It may cover segments that `items` lacks. Ratings of several language pairs add `pair` to the key, which
    `split_pairs` removes.

    `negated` names the criteria whose scores were lower-is-better in the input, and are negated here.
    """

    rows: pl.DataFrame
    items: pl.DataFrame
    scales: Mapping[str, Scale]
    design: SamplingDesign = SamplingDesign()
    known: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema=GOLD_SCHEMA))
    simulated: bool = False
    warnings: tuple[str, ...] = ()
    metrics: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema=METRIC_KEYS))
    # "segment" treats the raters and documents as fixed, and "document" the raters.
    cluster_by: str | None = None
    negated: tuple[str, ...] = ()
    # The gap under the null hypothesis: an earlier system's score minus a later one's.
    null_gap: float = 0.0

    def select_scored_rows(self, criterion: str) -> pl.DataFrame:
        """Return the rows of `criterion` that count towards item scores: no controls and no excluded rows."""
        return self.rows.filter(
            pl.col("criterion") == criterion, pl.col("type").is_in(SCORED_TYPES), ~pl.col("excluded")
        )
