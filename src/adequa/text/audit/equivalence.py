"""A test of Huerta's quality equivalence: whether a translator's distance from the MT output is typical.

It is van Elteren's stratified rank test on F3. Translators get different segments, so a translation is
compared with those of its own segment or, if there are none, with those of segments of similar length.
"""

import numpy as np
import polars as pl
from scipy.special import ndtr

SIGNIFICANCE_LEVEL = 0.05
# A minor edit changes at most 15% of the MT output's words, or at most two words and under half.
IS_MINOR_EDIT = (pl.col("f4_share") <= 0.15) | ((pl.col("f4") <= 2) & (pl.col("f4_share") < 0.5))

_MIN_REFERENCES = 5  # in a length band, to serve as the baseline of a segment without a reference


def run_equivalence_tests(rows: pl.DataFrame, references: pl.DataFrame | None) -> pl.DataFrame:
    """Return one row per testable translator. Both frames come from `measure_translations`.

    `effect` is Cliff's delta: -1 if always closer to the MT output than the `baseline`, 1 if always further.
    `p` = 2 * Phi(-|z|), and `p_adjusted` has Holm's correction. `changed` and `usual_changed` are the mean
    fraction of words changed by the translator and by the baseline. `kept` and `usual_kept` are the fraction
    of segments with at most a minor edit.
    """
    distances = _select_mt_distances(rows)
    results = _run_van_elteren_test(_rank_against_peers(distances), "others")
    if references is not None:
        reference_results = _run_van_elteren_test(
            _rank_against_references(distances, _select_mt_distances(references)), "references"
        )
        # Below _MIN_REFERENCES comparisons, the test against peers has more evidence and takes priority.
        sufficient_results = reference_results.filter(pl.col("compared") >= _MIN_REFERENCES)
        results = pl.concat([sufficient_results, results, reference_results]).unique(
            "translator", keep="first"
        )
    p = 2 * ndtr(-np.abs(results["z"].to_numpy()))
    holm = (pl.col("p") * (pl.len() - pl.int_range(pl.len()))).cum_max().clip(0, 1)
    return results.with_columns(p=p).sort("p", "translator").with_columns(p_adjusted=holm)


def _select_mt_distances(rows: pl.DataFrame) -> pl.DataFrame:
    """Return one row per translator and segment. `band` groups MT lengths within a factor of two."""
    return (
        rows.filter(pl.col("f3").is_not_null(), pl.col("fault").is_null())
        .unique(["segment", "translator"], keep="last")
        .select(
            "segment",
            "translator",
            pl.col("f3").round(9),
            changed="f4_share",
            kept=IS_MINOR_EDIT.cast(pl.Float64),
            band=pl.col("mt_words").clip(3, 48).truediv(3).log(2).floor().cast(pl.String),
        )
    )


def _stratify_by_segment(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(stratum="=" + pl.col("segment"))


def _stratify_by_length(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(stratum="~" + pl.col("band"))


def _rank_against_peers(distances: pl.DataFrame) -> pl.DataFrame:
    is_shared = pl.len().over("segment") > 1
    shared, unshared = (
        _stratify_by_segment(distances.filter(is_shared)),
        _stratify_by_length(distances.filter(~is_shared)),
    )
    rows = pl.concat([shared, unshared])
    return _compute_stratum_statistics(rows, rows, pool_includes_sample=True)


def _rank_against_references(distances: pl.DataFrame, references: pl.DataFrame) -> pl.DataFrame:
    paired = distances.join(references, on="segment", how="semi")
    # A translator with enough segments that have a reference is tested on those segments only.
    well_covered = paired.filter(pl.len().over("translator") >= 2 * _MIN_REFERENCES)
    unpaired = distances.join(references, on="segment", how="anti").join(
        well_covered, on="translator", how="anti"
    )
    bands = _stratify_by_length(references).filter(pl.len().over("band") >= _MIN_REFERENCES)
    pool = pl.concat([_stratify_by_segment(references), bands])
    return _compute_stratum_statistics(
        pl.concat([_stratify_by_segment(paired), _stratify_by_length(unpaired)]),
        pool,
        pool_includes_sample=False,
    )


def _compute_stratum_statistics(
    sample: pl.DataFrame, pool: pl.DataFrame, *, pool_includes_sample: bool
) -> pl.DataFrame:
    """Return the Mann-Whitney U of each translator's `n` values against the `m` others, by stratum.

    U counts the pairs in which the translator's value is larger, with ties as 1/2. `ties` is sum(t^3 - t)
    over the groups of t equal values.
    """

    def compute_tie_term(count: pl.Expr) -> pl.Expr:
        return count**3 - count

    count, equal, sample_count = pl.len().cast(pl.Float64), pl.col("equal"), pl.col("sample_count")
    values = pool.group_by("stratum", "f3").agg(equal=count).sort("stratum", "f3")
    values = values.with_columns(up_to=equal.cum_sum().over("stratum"), pool_f3="f3")
    totals = pool.group_by("stratum").agg(pl.col("changed", "kept").sum().name.prefix("usual_"), m=count)
    totals = totals.join(
        values.group_by("stratum").agg(pool_ties=compute_tie_term(equal).sum()), on="stratum"
    )
    ranked = (
        sample.group_by("stratum", "translator", "f3")
        .agg(pl.col("changed", "kept").sum(), sample_count=count)
        .sort("f3")
        .join_asof(values.sort("f3"), on="f3", by="stratum", check_sortedness=False)
        .with_columns(
            pl.col("up_to").fill_null(0), equal=(equal * (pl.col("f3") == pl.col("pool_f3"))).fill_null(0)
        )
    )
    strata = (
        ranked.group_by("stratum", "translator")
        .agg(
            pl.col("changed", "kept").sum(),
            n=sample_count.sum(),
            u=(sample_count * (pl.col("up_to") - equal / 2)).sum(),
            more_ties=(compute_tie_term(equal + sample_count) - compute_tie_term(equal)).sum(),
        )
        .join(totals, on="stratum")
    )
    if not pool_includes_sample:
        return strata.with_columns(ties=pl.col("pool_ties") + pl.col("more_ties"))
    return strata.with_columns(
        *(pl.col(f"usual_{name}") - pl.col(name) for name in ("changed", "kept")),
        pl.col("m") - pl.col("n"),
        pl.col("u") - pl.col("n") ** 2 / 2,
        ties="pool_ties",
    ).filter(pl.col("m") > 0)


def _run_van_elteren_test(strata: pl.DataFrame, baseline: str) -> pl.DataFrame:
    """Return each translator's van Elteren statistic `z` and Cliff's delta `effect`.

    With N = n + m in each stratum, z = sum((U - nm/2) / (N + 1)) / sqrt(sum(Var(U) / (N + 1)^2)), where
    Var(U) = nm/12 * (N + 1 - ties / (N(N - 1))).
    """
    n, m = pl.col("n"), pl.col("m")
    size = n + m
    shift = pl.col("u") - n * m / 2
    variance = n * m / 12 * (size + 1 - pl.col("ties") / (size * (size - 1)))
    standard_error = (variance / (size + 1) ** 2).sum().clip(1e-12).sqrt()
    return strata.group_by("translator").agg(
        pl.col("changed", "kept").sum() / n.sum(),
        (pl.col("usual_changed", "usual_kept") / m * n).sum() / n.sum(),
        baseline=pl.lit(baseline),
        compared=n.sum().cast(pl.Int64),
        effect=2 * (shift / m).sum() / n.sum(),
        z=(shift / (size + 1)).sum() / standard_error,
    )
