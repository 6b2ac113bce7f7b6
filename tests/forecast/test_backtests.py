"""Quick versions of benchmarks/forecast.py, on public data."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

backtests = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "forecast.py")))


def test_forecast_range_covers_held_out_batches(data):
    cases = backtests.backtest_mturk(data)
    assert [round(batch.hours, 1) for batch, _ in cases] == [13.7, 6.7, 1.6, 5.9]
    assert sum(hours.low <= batch.hours <= hours.high for batch, hours in cases) >= 3
    assert all(hours.high <= 10 * hours.low for _, hours in cases)


def test_earlier_batches_forecast_later_ones(data):
    coverage = [hours.low <= batch.hours <= hours.high for _, batch, hours in backtests.backtest_wmt22(data)]
    assert len(coverage) == 33
    assert np.mean(coverage) >= 0.85


@pytest.mark.parametrize("name", ["da-en-es", "likert-zh-en"])
def test_ten_percent_item_sample_forecasts_error(data, name):
    ratings = backtests.load_rating_sets(data)[name]
    pilots = [backtests.fit_pilot_accuracy(ratings, seed) for seed in range(3)]
    for ratings_per_item in (3, 5):
        measured = backtests.measure_mae(ratings, ratings_per_item, draws=2 if name == "da-en-es" else 10)
        assert np.mean([pilot.forecast_mae(ratings_per_item).mid for pilot in pilots]) == pytest.approx(
            measured, rel=0.15
        )
