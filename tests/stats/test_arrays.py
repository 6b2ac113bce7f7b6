"""The optimized array routines, compared with reference implementations."""

import gc
import json
from itertools import combinations

import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from scipy.stats import rankdata

from adequa.stats import arrays, cells, strict_json
from adequa.stats.model.polyline import Polyline

seeded = pytest.mark.parametrize("seed", range(5))


@seeded
def test_positions_equal_a_dictionary_lookup(seed):
    rng = np.random.default_rng(seed)
    names = [f"a rather long name {n}" for n in rng.permutation(2 * 7**seed)[: 7**seed]]
    values = [None, "", *(f"a rather long name {n}" for n in rng.integers(2 * 7**seed, size=3000))]
    index = {name: n for n, name in enumerate(names)}
    actual = arrays.find_indices(pl.Series(values), pl.Series(names))
    assert actual.tolist() == [index.get(value, -1) for value in values]


@pytest.mark.parametrize("span", [1, 50, 400, 10**15, 2**62])
def test_renumbering_equals_numpys(span):
    codes = np.random.default_rng(0).integers(span, size=300)
    for actual, expected in zip(
        arrays.renumber_codes(codes), np.unique(codes, return_inverse=True), strict=True
    ):
        assert actual.tolist() == expected.tolist()


@seeded
def test_components_equal_scipys(seed):
    first, second = np.random.default_rng(seed).integers(300, size=(2, 100 * seed))
    links = csr_array((np.ones(len(first)), (first, second)), shape=(300, 300))
    assert (
        arrays.find_connected_components(first, second, 300) == connected_components(links, directed=False)[1]
    ).all()


@seeded
def test_midranks_within_groups_match_scipy(seed):
    rng = np.random.default_rng(seed)
    group, values = np.sort(rng.integers(12, size=40)), rng.integers(-2, 3, size=40) * -0.5
    values[::2] += 0.0  # both zeros occur, and are one value
    tie, _, _, middle = arrays.compute_midranks(group, values)
    assert (middle[tie] + 0.5 == np.concatenate([rankdata(values[group == n]) for n in range(12)])).all()


@seeded
def test_pairs_within_groups_match_combinations(seed):
    rng = np.random.default_rng(seed)
    group = np.sort(rng.integers(12, size=40))
    pairs = [(a, b) for a, b in combinations(range(40), 2) if group[a] == group[b]]
    assert list(zip(*arrays.list_pairs_within_groups(group), strict=True)) == pairs


@seeded
def test_polyline_equals_numpys_interpolation(seed):
    rng = np.random.default_rng(seed)
    x, y = np.cumsum(rng.lognormal(0, 1 + seed, (2, 2 + 30 * seed)), axis=1)
    points = np.r_[x, rng.uniform(-x[-1], 2 * x[-1], 70_000), rng.choice(x, 100) * 1.0001]
    np.testing.assert_allclose(Polyline(x, y)(points), np.interp(points, x, y), rtol=1e-9)


def test_cached_values_are_released_with_their_frame():
    frame = pl.DataFrame({"a": [1]})
    assert [cells.cache_by_frames(lambda n=n: n, frame) for n in (1, 2)] == [1, 1]
    key = (id(frame), None)
    del frame
    gc.collect()
    assert key not in cells._CACHE


@pytest.mark.parametrize("rows", [0, 1, 2, 5])
def test_chunked_json_is_one_document(monkeypatch, rows):
    monkeypatch.setattr(strict_json, "_BATCH_ROWS", 2)
    frame = pl.DataFrame({"text": 'a\n"é"},\r', "number": [float("nan")] * 5}).head(rows)
    expected = [{"text": 'a\n"é"},\r', "number": None}] * rows
    assert json.loads(strict_json.to_strict_json({"rows": frame})) == {"rows": expected}
