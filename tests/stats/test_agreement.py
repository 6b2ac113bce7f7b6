import krippendorff
import numpy as np
import polars as pl
import pytest
from helpers.rating_tables import LIKERT, SLIDER, build_item_ratings, mark_as_adaptive, simulate_rating_table

import adequa
from adequa.errors import InputError
from adequa.formats.ratings.reader import read_ratings
from adequa.stats import agreement
from adequa.stats.agreement import cohen_kappa, measure_agreement


def compute_agreement(ratings):
    return measure_agreement(ratings, "score")


@pytest.mark.parametrize(("scale", "level"), [(LIKERT, "ordinal"), (SLIDER, "interval")])
def test_alpha_equals_the_krippendorff_package(scale, level):
    rng = np.random.default_rng(0)
    shares = np.clip(rng.random(60) + rng.normal(0, 0.2, (7, 60)), 0, 1)
    matrix = np.round(scale.low + scale.span * shares)
    matrix[1:][rng.random((6, 60)) < 0.6] = np.nan
    result = compute_agreement(build_item_ratings([column[~np.isnan(column)] for column in matrix.T], scale))
    assert result.level == level
    assert result.alpha == pytest.approx(krippendorff.alpha(matrix, level_of_measurement=level))


@pytest.mark.parametrize(("weights", "power"), [(None, 0), ("linear", 1), ("quadratic", 2)])
def test_kappa_equals_its_definition(weights, power):
    rng = np.random.default_rng(1)
    first = rng.choice([1, 2, 5], 80)
    second = np.where(rng.random(80) < 0.5, first, rng.choice([1, 3, 5], 80))
    gaps = np.abs(first[:, None] - second)
    distances = np.where(gaps > 0, gaps**power, 0)
    assert cohen_kappa(first, second, weights) == pytest.approx(
        1 - distances.diagonal().mean() / distances.mean()
    )


def test_kappa_is_undefined_only_for_identical_constant_scores():
    assert cohen_kappa([3, 3], [3, 3]) is None
    assert cohen_kappa([3, 3], [4, 4], "linear") == 0


def test_kappa_rejects_unpaired_scores():
    with pytest.raises(InputError, match="same items"):
        cohen_kappa([1, 2], [1])
    with pytest.raises(InputError, match="missing score"):
        cohen_kappa([1, float("nan")], [1, 2])


def test_published_kappas_are_reproduced(data):
    directory = data / "likert-zh-en"
    pairs = adequa.analyze(directory / "ratings.csv", method="mean").agreement.rater_pairs
    actual = {frozenset((pair["first"], pair["second"])): pair for pair in pairs.rows(named=True)}
    lines = (directory / "published" / "src_kappas.txt").read_text().splitlines()[1:]
    assert len(lines) == 10
    for judges, _, plain, _, _, quadratic, _ in map(str.split, lines):
        pair = actual[frozenset(judges.replace("j", "r").split("_"))]
        assert (pair["kappa"], pair["kappa_quadratic"]) == pytest.approx((float(plain), float(quadratic)))


def test_undefined_agreement_has_an_explanation():
    assert "two raters" in compute_agreement(build_item_ratings([[1], [5]])).note
    unanimous = compute_agreement(build_item_ratings([[4, 4]] * 6))
    assert (unanimous.alpha, unanimous.kappa) == (None, None)
    assert "same" in unanimous.note


def test_kappa_subsample_does_not_depend_on_rater_names(monkeypatch):
    monkeypatch.setattr(agreement, "MAX_COMPARISONS", 1000)
    table = simulate_rating_table(raters=20)
    result = compute_agreement(read_ratings(table))
    renamed = compute_agreement(read_ratings(table.with_columns(pl.col("rater").str.reverse()).reverse()))
    assert 0 < result.rater_pairs["n"].sum() <= 1000
    assert "most active" in result.note
    assert renamed.kappa_quadratic == pytest.approx(result.kappa_quadratic)


def test_adaptive_sample_is_corrected_or_rejected():
    rng = np.random.default_rng(2)
    full_sample = np.clip(np.round(rng.normal(3, 0.8, (3000, 1)) + rng.normal(0, 0.8, (3000, 6))), 1, 5)
    truth = compute_agreement(build_item_ratings(full_sample)).alpha
    disputed_oversampled = build_item_ratings(
        [row if abs(row[0] - row[1]) > 1 else row[:2] for row in full_sample]
    )
    assert abs(compute_agreement(disputed_oversampled).alpha - truth) > 0.05
    assert compute_agreement(mark_as_adaptive(disputed_oversampled)).alpha == pytest.approx(truth, abs=0.025)

    midrange_oversampled = build_item_ratings([row if row[0] == 3 else row[:1] for row in full_sample])
    assert compute_agreement(midrange_oversampled).alpha < truth - 0.1
    rejected = compute_agreement(mark_as_adaptive(midrange_oversampled))
    assert rejected.alpha is None
    assert "scheduler chose" in rejected.note
