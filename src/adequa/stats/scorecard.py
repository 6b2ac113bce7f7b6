"""MQM scorecards: score = 100 (1 - penalty / source words), and a verdict against a pass threshold.

A complete review has an exact score. For a random sample, the penalty is a sum of rare events of unequal
weight, so its bounds are Fay and Feuer's (1997) gamma interval and not a normal one. The upper bound allows
for one more error of the heaviest weight than the sample contains.

The bounds hold at every look. With `f` the reviewed share, a sample without replacement is a Brownian bridge,
which is a Brownian motion in the time f / (1 - f) up to f = 1/2 and its mirror image afterwards. Each half
takes the boundary of `adequa.stats.sequential` at half the significance level.
"""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from scipy.special import bdtrin, gammainccinv, gammaincinv, ndtr, stdtrit

from adequa.errors import InputError, Message, Setting
from adequa.stats.annotations import parse_spans
from adequa.stats.arrays import Floats, divide_or_zero
from adequa.stats.ratings import PassRule, Ratings
from adequa.stats.sampling import POSITION
from adequa.stats.sequential import ALPHA, Boundary
from adequa.text.word_count import count_words

SCORECARD_SCHEMA = pl.Schema(
    {"system": pl.String, "word_count": pl.Int64, "reviewed_word_count": pl.Int64}
    | dict.fromkeys(("penalty", "penalty_per_1000_words", "score", "low", "high"), pl.Float64)
    | {"critical_count": pl.Int64, "max_unseen_critical": pl.Int64, "verdict": pl.String}
)
_BOUNDARY = Boundary(look_count=1000, stops_for_futility=False)
_MIN_POSITIVE = 1e-300


@dataclass(frozen=True)
class Scorecards:
    """One row (SCORECARD_SCHEMA) for each system, and in `files` for each system and `file`.

    `word_count` covers the whole text, and `penalty` and `critical_count` its reviewed part. `low` and `high`
    are the score's 95% interval, which is null where it is unbounded. `max_unseen_critical` is a 95% upper
    bound on the unreviewed items, or documents if those are sampled, that contain a critical error.
    """

    rule: PassRule
    systems: pl.DataFrame
    files: pl.DataFrame


def apply_pass_threshold(ratings: Ratings, threshold: float | None) -> Ratings:
    """Return `ratings` with `threshold`, if given, in its pass rule.

    Raises InputError if `threshold` is out of range or `ratings` has no MQM criterion.
    """
    if threshold is None:
        return ratings
    if not 0 <= threshold <= 100:
        raise InputError(
            Message(Setting("pass_threshold"), f" must be a score from 0 to 100, not {threshold:g}.")
        )
    if not any(map(is_mqm, ratings.scales)):
        criteria = ", ".join(ratings.scales)
        raise InputError(
            Message(Setting("pass_threshold"), f" needs MQM errors, and the ratings have only: {criteria}.")
        )
    rule = replace(ratings.design.pass_rule or PassRule(threshold), threshold=threshold)
    return replace(ratings, design=replace(ratings.design, pass_rule=rule))


def is_mqm(criterion: str) -> bool:
    return criterion.lower() == "mqm"


def find_undecided_outputs(ratings: Ratings) -> pl.Series:
    """Return the outputs of the systems that have no verdict under the design's pass rule."""
    if (rule := ratings.design.pass_rule) is None:
        return ratings.items["output"]
    items = tabulate_reviews(ratings, "mqm")
    undecided = evaluate_reviews(items, ["system"], rule).filter(verdict="undecided")
    return items.join(undecided, on="system", how="semi", nulls_equal=True)["output"]


def compute_scorecards(ratings: Ratings, criterion: str, rule: PassRule) -> Scorecards:
    """Return the scorecards of the MQM `criterion`. Raises InputError if the source texts are missing."""
    items = tabulate_reviews(ratings, criterion)
    files = items.drop_nulls("file")
    files = files if files["file"].n_unique() > 1 else files.clear()
    return Scorecards(
        rule, evaluate_reviews(items, ["system"], rule), evaluate_reviews(files, ["system", "file"], rule)
    )


def get_file_column(items: pl.DataFrame) -> pl.Expr:
    """Return the name of each item's file, or of its document if `items` names no files."""
    return pl.col("file" if "file" in items.columns else "document").cast(pl.String)


def tabulate_reviews(ratings: Ratings, criterion: str) -> pl.DataFrame:
    """Return each item's system, file, output, stage, sampling cluster, words, penalty and critical errors.

    `penalty` is the mean over the item's reviewers, and null while it is outside its system's sample.
    Unreviewed items are dropped unless the design records a sample. Raises InputError if the source texts are
    missing.
    """
    items, design = ratings.items, ratings.design
    if "source" not in items.columns or not items["source"].count():
        raise InputError(
            Message(
                Setting("pass_threshold"), " needs a `source` column, since the score is per source word."
            )
        )
    rows = ratings.select_scored_rows(criterion)
    penalties = rows.group_by("output", "rater").agg(pl.mean("score")).group_by("output")
    is_critical = pl.element().struct.field("severity").str.to_lowercase() == "critical"
    critical_counts = (
        parse_spans(rows)
        .group_by("output")
        .agg(critical_count=pl.col("spans").list.eval(is_critical).list.sum().max().cast(pl.Int64))
    )
    index = pl.int_range(pl.len())
    cluster = pl.coalesce("document", "item") if design.samples_documents else index
    item_counts = [stage.item_count for stage in design.stages]
    table = (
        items.select(
            "system",
            "output",
            file=get_file_column(items),
            stage=pl.Series(np.searchsorted(item_counts, np.arange(items.height), side="right")),
            cluster=cluster,
            words=count_words(pl.col("source")),
        )
        .join(penalties.agg(penalty=0.0 - pl.mean("score")), on="output", how="left", maintain_order="left")
        .join(critical_counts, on="output", how="left", maintain_order="left")
    )
    if POSITION in items.columns:
        table = _restrict_to_sample(table, items[POSITION])
    if design.withdrawn:
        table = table.filter(~pl.col("system").is_in(design.withdrawn))
    return table if design.may_stop_early or design.stages else table.drop_nulls("penalty")


def evaluate_reviews(items: pl.DataFrame, keys: list[str], rule: PassRule) -> pl.DataFrame:
    """Return a scorecard for each value of `keys` in `items`, a result of `tabulate_reviews`.

    Items that were added later are sampled later, so each stage is a stratum, and the strata's bounds add up.
    """
    strata = _summarize_strata(items, keys)
    low, high = _compute_penalty_bounds(strata, rule.max_weight)
    estimate = pl.col("penalty") * pl.col("word_count") / pl.col("reviewed_word_count")
    cards = (
        strata.with_columns(
            lowest=low,
            highest=high,
            estimate=pl.when(pl.col("reviewed_word_count") > 0).then(estimate).otherwise("penalty"),
            covered_words=pl.col("word_count") * (pl.col("reviewed_word_count") > 0),
            max_unseen_critical=_compute_unseen_bound(strata),
        )
        .drop("stage")
        .group_by(keys, maintain_order=True)
        .sum()
    )

    def to_score(penalty: str, words: str) -> pl.Expr:
        score = (100 * (1 - pl.col(penalty) / pl.col(words))).round(8)
        return pl.when(score.is_finite()).then(score)

    cards = cards.with_columns(
        score=to_score("estimate", "covered_words"),
        low=to_score("highest", "word_count"),
        high=to_score("lowest", "word_count"),
    )
    has_failed = (pl.col("high") < rule.threshold) | ((pl.col("critical_count") > 0) & rule.critical_fails)
    verdict = (
        pl.when(has_failed).then(pl.lit("fail")).when(pl.col("low") >= rule.threshold).then(pl.lit("pass"))
    )
    return (
        cards.with_columns(
            penalty_per_1000_words=(10 * (100 - pl.col("score"))).round(6),
            verdict=verdict.otherwise(pl.lit("undecided")),
        )
        .select(*keys, *SCORECARD_SCHEMA.names()[1:])
        .cast(SCORECARD_SCHEMA)
    )


def _restrict_to_sample(items: pl.DataFrame, positions: pl.Series) -> pl.DataFrame:
    """Return `items` with a null `penalty` beyond the position that the review of each system has reached.

    An output that two systems share may have been reviewed for the other one. Shared outputs are usually the
    easy ones, so counting them ahead of the sampling order would bias the score.
    """
    position, is_reviewed = pl.col("position"), pl.col("penalty").is_not_null()
    last_own = position.filter(is_reviewed & pl.col("is_own")).max().fill_null(-1)
    end = position.filter(~is_reviewed & (position > last_own)).min().over("system", "stage")
    return (
        items.with_columns(
            position=positions.cast(pl.Float64, strict=False), is_own=pl.col("output").is_unique()
        )
        .with_columns(penalty=pl.when((position < end).fill_null(True)).then("penalty"))
        .drop("position", "is_own")
    )


def _summarize_strata(items: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """Return the sums over the clusters of each stratum. A cluster is reviewed once all of its items are."""
    penalty, words, is_reviewed = pl.col("penalty"), pl.col("words"), pl.col("is_reviewed")
    clusters = items.group_by(*keys, "stage", "cluster", maintain_order=True).agg(
        pl.sum("words", "penalty", "critical_count"), is_reviewed=penalty.is_not_null().all()
    )
    penalty, reviewed_words = penalty * is_reviewed, words * is_reviewed
    return clusters.group_by(*keys, "stage", maintain_order=True).agg(
        pl.sum("critical_count"),
        cluster_count=pl.len(),
        sample_size=is_reviewed.sum(),
        critical_cluster_count=(pl.col("critical_count") > 0).sum(),
        word_count=words.sum(),
        reviewed_word_count=reviewed_words.sum(),
        penalty=penalty.sum(),
        penalty_squares=(penalty**2).sum(),
        products=(penalty * reviewed_words).sum(),
        word_squares=(reviewed_words**2).sum(),
    )


def _compute_penalty_bounds(strata: pl.DataFrame, max_weight: float) -> tuple[Floats, Floats]:
    """Return the lower and upper bound on the total penalty of each stratum.

    With sample penalty y and residual variance v, they are quantiles of gamma distributions with mean y and
    variance v, and with mean y + max_weight and variance v + max_weight². Their distance from y is multiplied
    by the finite population correction sqrt(1 - f), and they are scaled from the sample's words to all.
    """

    def get_column(name: str) -> Floats:
        return strata[name].cast(pl.Float64).to_numpy()

    size, penalty, words = map(get_column, ("sample_size", "penalty", "reviewed_word_count"))
    share, rate = size / get_column("cluster_count"), divide_or_zero(penalty, words)
    squares = get_column("penalty_squares") - rate * (
        2 * get_column("products") - rate * get_column("word_squares")
    )
    # One flawless cluster is assumed, since a small sample of equal penalties would have no variance.
    squares += divide_or_zero(get_column("penalty_squares"), size)
    variance = np.maximum(squares, 1e-9) * np.maximum(size, 1) / np.maximum(size - 1, 1)
    fraction = np.maximum(np.minimum(share, 1 - share) / np.maximum(share, 1 - share), 1e-9)
    critical = _BOUNDARY.compute_critical(fraction, np.zeros(len(size)), ALPHA / 2)
    # Student's t accounts for the error of `variance`.
    tail = np.maximum(ndtr(stdtrit(np.maximum(size - 1, 1), ndtr(-critical))), _MIN_POSITIVE)
    mean, raised_mean, raised_variance = (
        np.maximum(penalty, 1e-9),
        penalty + max_weight,
        variance + max_weight**2,
    )
    low = gammaincinv(mean**2 / variance, tail) * variance / mean
    high = gammainccinv(raised_mean**2 / raised_variance, tail) * raised_variance / raised_mean
    growth = divide_or_zero(get_column("word_count"), words)
    low, high = ((penalty + (bound - penalty) * np.sqrt(1 - share)) * growth for bound in (low, high))
    high = np.where((size > 1) & (words > 0), high, np.inf)
    return np.where(share < 1, np.maximum(low, penalty), penalty), np.where(share < 1, high, penalty)


def _compute_unseen_bound(strata: pl.DataFrame) -> Floats:
    """Return a 95% upper bound on the unreviewed clusters of each stratum that have a critical error.

    The bound on all such clusters is the largest K with P(Binomial(K, f) <= those found) >= 0.05.
    """
    size, total, found = (
        strata[name].cast(pl.Float64).to_numpy()
        for name in ("sample_size", "cluster_count", "critical_cluster_count")
    )
    bound = np.floor(bdtrin(found, ALPHA, np.clip(size / total, 1e-9, 1 - 1e-9))) - found
    return np.asarray(np.fmin(np.maximum(bound, 0), total - size))
