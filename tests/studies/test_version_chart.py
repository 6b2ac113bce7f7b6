"""Withdrawn systems and the chart of quality by version in reports and replays."""

import re

import numpy as np
import polars as pl
import pytest
from helpers.cli_runner import run_cli
from helpers.simulated_versions import Versions, collect_until_closed, create_standing_study
from helpers.studies import Rater, make_study

import adequa
from adequa.application.creation import add_items
from adequa.application.reporting import compute_report
from adequa.application.systems import withdraw_system

pytestmark = pytest.mark.usefixtures("seed_scheduler")


@pytest.fixture
def study(store, server):
    """Return a rated standing study with v0, v1 and v2, of which v0 is withdrawn."""
    rng = np.random.default_rng(0)
    versions = Versions.draw_sample(rng, 25, [2, 2])
    study = create_standing_study(store, versions.build_inputs(0, 1), 1)
    collect_until_closed(store, server, study, versions, rng)
    add_items(store, study, versions.build_inputs(2))
    collect_until_closed(store, server, study, versions, rng)
    withdraw_system(store, study, "v0")
    return study


def test_report_charts_every_version_in_order(store, study):
    section = re.search(r'id="versions".*?</section>', compute_report(store, study).to_html(), re.S)[0]
    assert re.findall(r">(v\d)<", section[section.index("<table") :]) == ["v0", "v1", "v2"]
    assert "<svg" in section
    assert "Withdrawn" in section


def test_report_of_a_plain_comparison_has_no_version_chart(store, server):
    study = make_study(store)
    Rater(server, study.link).join().rate_task()
    assert "Quality by version" not in compute_report(store, study).to_html()


@pytest.mark.parametrize("aim", ["items", "ranking"])
def test_replay_selects_no_rating_of_a_withdrawn_system(study, tmp_path, aim):
    run_cli("export study -o", path := tmp_path / "export.csv")
    ratings = adequa.analyze(path).ratings
    result = adequa.replay(path, budget=1000, aim=aim)
    is_active = pl.col("output").is_in(ratings.items.filter(pl.col("system") != "v0")["output"].implode())
    assert result.used
    withdrawn_rows = set(ratings.rows.filter(~is_active)["row"])
    assert withdrawn_rows
    assert withdrawn_rows.isdisjoint(result.used)
