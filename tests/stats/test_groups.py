"""Groups are fitted in batches, and each must get the result of its own ratings alone."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from helpers.simulated_ratings import RatingSimulator
from polars.testing import assert_frame_equal
from scipy import stats

from adequa.stats import groups, systems
from adequa.stats.analysis import analyze
from adequa.stats.comparison import effects
from adequa.stats.estimate import SYSTEM_SCHEMA
from adequa.stats.methods import METHODS, fit_criteria
from adequa.stats.ratings import SamplingDesign, Scale

# The number of segments in each group. Groups of equal size have the same factors, and so share a batch.
GROUP_SIZES = (1, 1, 2, 2, 3, 3, 12, 12, 24)


def simulate_uneven_groups(seed=0, kept_fraction=0.7):
    """Return ratings with gaps and shared outputs, an item column `bucket` and a row column `wave`."""
    rng = np.random.default_rng(seed)
    simulator = RatingSimulator(
        (75, 60, 58, 35), sum(GROUP_SIZES), raters=6, documents=12, document_sd=3, taste_sd=3, noise=6
    )
    ratings = simulator.draw_ratings(seed, 3)[0]
    segment = ratings.items["segment"].cast(int).to_numpy()
    is_shared = pl.Series((segment % 13 == 12) | (rng.random(len(segment)) < 0.1))
    items = ratings.items.with_columns(
        bucket=np.repeat(np.arange(len(GROUP_SIZES)), GROUP_SIZES)[segment],
        domain=pl.Series(segment % 2).cast(str),
        output=pl.when(is_shared).then(pl.format("S0:{}", "segment")).otherwise("output"),
    )
    rows = ratings.rows.filter(
        pl.col("output").is_in(items["output"].implode()), rng.random(ratings.rows.height) < kept_fraction
    )
    return replace(ratings, rows=rows.with_columns(wave=rng.integers(4, size=rows.height)), items=items)


def fit_each_group(ratings, method, column):
    """Return the table of groups from a separate analysis of each value of `column`."""
    sample, tables = fit_criteria(ratings, method)["score"].sample, []
    is_item_column = column in ratings.items.columns
    for value in (ratings.items if is_item_column else ratings.rows)[column].unique().sort():
        items = sample.items.filter(pl.col(column) == value) if is_item_column else sample.items
        rows = sample.rows if is_item_column else sample.rows.filter(pl.col(column) == value)
        rows = rows.filter(pl.col("output").is_in(items["output"].implode()))
        if method != "pairwise":
            items = items.filter(pl.col("output").is_in(rows["output"].implode()))
        table = fit_criteria(replace(sample, rows=rows, items=items), method)["score"].estimate.systems
        tables.append(table.drop_nulls("score").select(pl.lit(str(value)).alias("group"), *SYSTEM_SCHEMA))
    return pl.concat(tables)


def score_groups(ratings, method, column):
    return groups.score_groups(fit_criteria(ratings, method)["score"], "score", column)


@pytest.mark.parametrize("column", ["bucket", "wave"])
@pytest.mark.parametrize("method", [name for name in METHODS if name not in ("model", "wmt")])
def test_groups_equal_separate_analyses(method, column):
    ratings = simulate_uneven_groups()
    expected = fit_each_group(ratings, method, column)
    assert_frame_equal(score_groups(ratings, method, column), expected, abs_tol=1e-6)


@pytest.mark.parametrize(
    "settings",
    [
        {"design": SamplingDesign(is_randomized=True)},
        {"design": SamplingDesign(unfinished=True)},
        {"cluster_by": "segment"},
        {"cluster_by": "document"},
    ],
)
def test_groups_equal_separate_analyses_under_each_design(settings):
    ratings = replace(simulate_uneven_groups(1, kept_fraction=0.5), **settings)
    expected = fit_each_group(ratings, "mean", "bucket")
    assert_frame_equal(score_groups(ratings, "mean", "bucket"), expected, abs_tol=1e-6)


def test_each_mqm_group_has_its_own_typical_range():
    ratings = simulate_uneven_groups()
    penalty = (100 - pl.col("score")) * (1 + pl.col("wave")) ** 2 / 20
    ratings = replace(
        ratings, rows=ratings.rows.head(30).with_columns(score=-penalty), scales={"score": Scale(-500, 0)}
    )
    expected = fit_each_group(ratings, "mqm", "wave")
    assert_frame_equal(score_groups(ratings, "mqm", "wave"), expected, abs_tol=1e-6)


def test_wmt_groups_equal_scipys_intervals_and_rank_sum_tests():
    ratings = RatingSimulator((75, 60, 58), 60, documents=6).draw_ratings(0, 2)[0]
    z = (pl.col("score") - pl.mean("score")) / pl.std("score")
    means = ratings.rows.with_columns(score=z.over("rater")).group_by("output").agg(pl.mean("score"))
    items = ratings.items.join(means, on="output")
    for (document,), table in score_groups(ratings, "wmt", "document").group_by("group"):
        samples = [
            items.filter(document=document, system=name)["score"].to_numpy() for name in table["system"]
        ]
        intervals = [stats.ttest_1samp(sample, 0).confidence_interval() for sample in samples]
        assert table["low", "high"].to_numpy() == pytest.approx(np.array(intervals))
        wins = [
            sum(
                stats.mannwhitneyu(a, b, alternative="greater", method="asymptotic").pvalue < 0.05
                for b in samples
            )
            for a in samples
        ]
        assert table["cluster"].to_list() == np.cumsum([1, wins[0] == 2, wins[1] == 1]).tolist()


def test_groups_of_one_rater_are_separated_by_the_paired_t_test():
    simulator = RatingSimulator((56, 50), 1200, raters=1, documents=40, noise=5, output_sd=8)
    ratings = simulator.draw_ratings(0, 1)[0]
    first, second = ratings.rows["score"].to_numpy().reshape(40, -1, 2).transpose(2, 0, 1)
    is_significant = stats.ttest_rel(first, second, axis=1).pvalue <= 0.05
    clusters = score_groups(ratings, "mean", "document")["cluster"].to_numpy().reshape(40, 2)
    assert 5 < is_significant.sum() < 35
    assert (clusters[:, 1] == 2).tolist() == is_significant.tolist()


@pytest.mark.parametrize(("module", "limit"), [(groups, "_MAX_BATCH_SIZE"), (effects, "_MAX_DENSE_ENTRIES")])
def test_memory_limits_do_not_change_the_groups(module, limit, monkeypatch):
    ratings = simulate_uneven_groups()
    expected = score_groups(ratings, "model", "bucket")
    monkeypatch.setattr(module, limit, 1)
    assert_frame_equal(score_groups(ratings, "model", "bucket"), expected, abs_tol=1e-6)


def test_similar_groups_share_one_fit(monkeypatch):
    subset_counts, fit_systems = [], systems.fit_systems

    def record_fit(ratings, data, *arguments):
        subset_counts.append(len(data.subsets))
        return fit_systems(ratings, data, *arguments)

    monkeypatch.setattr(systems, "fit_systems", record_fit)
    analyze(RatingSimulator((60, 50), 600, documents=200).draw_ratings(0, 2)[0], by="document")
    assert subset_counts == [1, 200]


@pytest.mark.parametrize("method", METHODS)
def test_unrated_study_has_no_groups(method):
    ratings = simulate_uneven_groups()
    table = score_groups(replace(ratings, rows=ratings.rows.clear()), method, "bucket")
    assert_frame_equal(table, groups.GROUP_SCHEMA.to_frame())


def test_group_of_withdrawn_systems_is_left_out():
    ratings = simulate_uneven_groups()
    items = ratings.items.with_columns(origin="system")
    ratings = replace(ratings, items=items, design=SamplingDesign(withdrawn=("S1",)))
    table = analyze(ratings, by="origin").criteria["score"].groups
    assert table["group", "system"].rows() == [(name, name) for name in ("S0", "S2", "S3")]
