"""The probability sample of a test set: the order in which it is rated, its strata and their weights.

Every segment has a position in (0, 1), and a study rates segments in that order for all systems. Positions
are spread evenly within each domain, so any prefix is a proportionally stratified sample. Where metrics show
that some segments are harder, those are sampled at a higher rate, since systems differ more on them (Neyman
allocation). Post-stratification weights undo both the rates and any chance imbalance.
"""

import numpy as np
import polars as pl

from adequa.stats.arrays import (
    Bools,
    Floats,
    Ints,
    Number,
    average_by_group,
    divide_or_zero,
    encode_values,
    renumber_codes,
    sum_by_group,
)
from adequa.stats.cells import get_layout
from adequa.stats.covariates import compute_principal_components, get_covariates
from adequa.stats.ratings import Ratings

# The column of the items that holds a segment's tercile by the metrics. Once assigned, it never changes.
STRATUM = "sampling_stratum"
# The column of the items that holds a segment's position in the sampling order, under a pass threshold.
POSITION = "sampling_position"

# The sampling rates of the terciles, from the best to the worst translated.
_RATES = np.array([1.0, 1.5, 2.25])
_MIN_SEGMENTS_PER_STRATUM = 3
_MIN_DIFFERENCE_Z = 2.0
# Irrational, since a whole number would map equally spaced positions onto each other.
_REORDERING = 1e6 * (5**0.5 - 1) / 2


def draw_positions(cluster: Ints, domain: Ints, rng: np.random.Generator) -> Floats:
    """Return each entry's position in the sampling order. The entries of one cluster share theirs.

    A cluster is a segment, or a document that is read in order. Each position is uniform on (0, 1) whatever
    the cluster's length, and the positions within a domain are equally spaced.
    """
    codes, cluster = renumber_codes(cluster)
    stratum = np.zeros(len(codes), np.int64)
    stratum[cluster] = renumber_codes(domain)[1]
    order = np.lexsort((rng.random(len(codes)), stratum))
    sizes, rank = sum_by_group(stratum), np.empty(len(codes))
    rank[order] = np.arange(len(codes)) - (np.cumsum(sizes) - sizes)[stratum[order]]
    return np.asarray((rank + rng.random(len(sizes))[stratum]) / sizes[stratum])[cluster]


def compute_priority(position: Number, rate: Number, taken: Number) -> Number:
    """Return the priority of an output that has `taken` ratings or leases. The highest is rated next.

    Each pass over the test set ends before the next begins. Later passes take another order, so that the same
    segments are not batched together for every rater.
    """
    return -taken - (position * (1 + _REORDERING * taken) % 1) / rate


def find_domain_column(names: list[str]) -> str | None:
    """Return the first of `names` that equals "domain", ignoring case and surrounding spaces, or None."""
    return next((name for name in names if name.strip().lower() == "domain"), None)


def get_domains(items: pl.DataFrame) -> Ints:
    """Return the zero-based domain code of each item, or zeros if `items` has no domain column."""
    name = find_domain_column(items.columns)
    return renumber_codes(encode_values(items[name])[1] + 1)[1] if name else np.zeros(items.height, np.int64)


def assign_strata(ratings: Ratings) -> pl.Series:
    """Return the STRATUM of each item: the stored one, or else the tercile of its segment's mean metrics.

    The result is null without metrics, and where documents are sampled whole.
    """
    items, covariates = ratings.items, get_covariates(ratings)
    if STRATUM in items.columns and items[STRATUM].count():
        return items[STRATUM].cast(pl.Float64).cast(pl.Int64)
    if covariates is None or not covariates.values.any() or ratings.design.samples_documents:
        return pl.repeat(None, items.height, dtype=pl.Int64, eager=True).alias(STRATUM)
    segment = renumber_codes(get_layout(items).segment)[1]
    segment_scores = average_by_group(
        segment, compute_principal_components(covariates.values, 1)[: items.height, 0]
    )
    tercile_bounds = np.quantile(segment_scores, np.arange(1, len(_RATES)) / len(_RATES))
    return pl.Series(STRATUM, np.searchsorted(tercile_bounds, segment_scores)[segment])


def compute_rates(strata: pl.Series, segment: Ints, scores: Floats) -> Floats:
    """Return each item's sampling rate, from the mean human `scores` of the items (NaN while unrated).

    Rates stay at 1 until the human scores of the first and last tercile differ significantly.
    """
    rates, stratum = np.ones(len(scores)), strata.fill_null(-1).to_numpy()
    is_rated, outer_tercile_scores = ~np.isnan(scores), []
    for tercile in (0, len(_RATES) - 1):
        is_selected = is_rated & (stratum == tercile)
        outer_tercile_scores.append(
            average_by_group(renumber_codes(segment[is_selected])[1], scores[is_selected])
        )
    if min(map(len, outer_tercile_scores)) >= _MIN_SEGMENTS_PER_STRATUM:
        difference = outer_tercile_scores[0].mean() - outer_tercile_scores[1].mean()
        if abs(difference) > _MIN_DIFFERENCE_Z * np.sqrt(
            sum(each.var(ddof=1) / len(each) for each in outer_tercile_scores)
        ):
            rates = np.where(stratum < 0, _RATES[1], (_RATES if difference > 0 else _RATES[::-1])[stratum])
    return rates


def has_late_systems(ratings: Ratings) -> bool:
    """Return whether a system was added to a study after rating had begun."""
    system, stages = get_layout(ratings.items).system, ratings.design.stages
    return bool(stages and system[: stages[0].item_count].max(initial=-1) < system.max())


def get_strata(ratings: Ratings) -> Ints:
    """Return a code for each item's stratum: its domain, and the last stage that changed its segment.

    In a study with a margin, the segments on which the first stage's systems differ form further strata.
    """
    layout, stages = get_layout(ratings.items), ratings.design.stages
    domain = get_domains(ratings.items)
    if stages and ratings.design.margin is not None:
        first_items = np.unique(layout.output[: stages[0].item_count], return_index=True)[1]
        is_changed = sum_by_group(layout.segment[first_items], None, layout.segment.max() + 1) > 1
        domain = renumber_codes(2 * domain + is_changed[layout.segment])[1]
    if len(stages) < 2:
        return domain
    # Outputs are numbered in order of appearance, so a stage's new outputs follow all earlier ones.
    output_counts = [layout.output[: stage.item_count].max(initial=-1) + 1 for stage in stages]
    latest = np.zeros(layout.segment.max() + 1, np.int64)
    np.maximum.at(latest, layout.segment, np.searchsorted(output_counts, layout.output, side="right"))
    return renumber_codes(domain * (len(stages) + 1) + latest[layout.segment])[1]


def compute_weights(ratings: Ratings, is_sampled: Bools) -> Floats:
    """Return the post-stratification weight of each sampled item, with a mean of 1 in each system."""
    system, stratum = get_layout(ratings.items).system + 1, get_strata(ratings)
    if STRATUM in ratings.items.columns:
        tercile = encode_values(ratings.items[STRATUM])[1] + 1
        stratum = stratum * (tercile.max() + 1) + tercile
    cell = renumber_codes(stratum * (system.max() + 1) + system)[1]
    weight = divide_or_zero(sum_by_group(cell), sum_by_group(cell, is_sampled))[cell[is_sampled]]
    return np.asarray(weight / average_by_group(system[is_sampled], weight)[system[is_sampled]])
