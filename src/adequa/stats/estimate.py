"""The result types that every scoring method returns for one criterion."""

from dataclasses import dataclass, field
from typing import Literal

import polars as pl

OUTPUT_SCHEMA = pl.Schema(
    {"output": pl.String, "score": pl.Float64, "low": pl.Float64, "high": pl.Float64, "n": pl.Int64}
)
SYSTEM_SCHEMA = pl.Schema(
    {
        "system": pl.String,
        "score": pl.Float64,
        "low": pl.Float64,
        "high": pl.Float64,
        "cluster": pl.Int64,
        "n": pl.Int64,
    }
)
RATER_SCHEMA = pl.Schema(
    {
        "rater": pl.String,
        "n": pl.Int64,
        "bias": pl.Float64,
        "scale": pl.Float64,
        "noise": pl.Float64,
        "weight": pl.Float64,
        "flag": pl.String,
    }
)
PAIR_SCHEMA = pl.Schema(
    {
        "better": pl.String,
        "worse": pl.String,
        "gap": pl.Float64,
        "error": pl.Float64,
        "sure": pl.Boolean,
        "low": pl.Float64,
        "high": pl.Float64,
        "p": pl.Float64,
        "futile": pl.Boolean,
    }
)
METRIC_USE_SCHEMA = pl.Schema(
    {
        "metric": pl.String,
        "weight": pl.Float64,
        "correlation": pl.Float64,
        "saving": pl.Float64,
        "ratings_worth": pl.Int64,
    }
)
UNCERTAINTY_SCHEMA = pl.Schema({"variance": pl.Float64, "weight": pl.Float64})


@dataclass(frozen=True)
class MetricUse:
    """The contribution of automatic metrics, used as control variates, to a system comparison.

    `saving` is the ratio of the ratings needed without the metrics to those needed with them, and
    `ratings_worth` the equivalent number of additional ratings. `table` has both for each single `metric`,
    with its within-segment `correlation` with human scores and its `weight` in points per standard deviation.
    `systems` has each `system`'s `human` and `predicted` score; `disagrees` is true if the metrics reverse
    one of its significant pairs. `items` has the item, system, segment, human and predicted score of the
    largest residuals.
    """

    table: pl.DataFrame
    saving: float
    ratings_worth: int
    systems: pl.DataFrame
    items: pl.DataFrame


@dataclass(frozen=True)
class Diagnostics:
    """Diagnostics of the system comparison model.

    `components` has the variance of each random effect that the design can estimate. `limited_by` names the
    factor for which adding levels would narrow the intervals more than adding ratings.
    """

    components: dict[str, float]
    limited_by: Literal["raters", "documents"] | None
    metrics: MetricUse | None


@dataclass(frozen=True)
class Estimate:
    """Scores on the rating scale, with 95% intervals.

    `outputs` (OUTPUT_SCHEMA) has a row for every output, in the order of the items. `n` counts distinct
    raters; while it is 0 the score and its interval are null.

    `systems` (SYSTEM_SCHEMA) is sorted best first, and cluster 1 is the best. `n` counts ratings. An unrated
    system has a null score and cluster.

    `raters` (RATER_SCHEMA): `bias` is how far above the pool a rater scores, `scale` how far their scores
    move when the pool's move by one, `noise` their standard error, and `weight` what one of their ratings is
    worth (1 is typical). `flag` is null, "constant", "reversed" or "careless".

    `pairs` (PAIR_SCHEMA) has each pair of rated systems, with their gap, its standard error, 95% interval
    and p-value, whether it is significant (`sure`), and whether it is too small to be found (`futile`).
    `better` is the system that the gap favours. It is empty for the "wmt" method, which has its own tests.

    The rater model adds what the scheduler needs. `uncertainty` (UNCERTAINTY_SCHEMA) is aligned with
    `outputs`. Its `variance` is the posterior variance, in units of one typical rating's noise variance, and
    its `weight` converts that unit to squared points of the scale.
    """

    outputs: pl.DataFrame
    systems: pl.DataFrame
    raters: pl.DataFrame
    warnings: tuple[str, ...] = ()
    pairs: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema=PAIR_SCHEMA))
    uncertainty: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema=UNCERTAINTY_SCHEMA))
    diagnostics: Diagnostics | None = None
