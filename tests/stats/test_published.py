"""Published results, reproduced from the original files through the command line."""

import json

import polars as pl
import pytest
from scipy.stats import spearmanr
from typer.testing import CliRunner

import adequa
from adequa.cli import app
from adequa.stats.methods import METHODS

DIRECTIONS = ("hi-bn", "bn-hi", "xh-zu", "zu-xh")


def run_analyze(*arguments):
    result = CliRunner().invoke(app, ["analyze", *map(str, arguments), "--json"], catch_exceptions=False)
    return json.loads(result.stdout)


def read_fields(path, skip=1):
    return [line.split() for line in path.read_text(encoding="utf-8").splitlines()[skip:] if line.strip()]


@pytest.fixture(scope="module")
def wmt21_result(data):
    return run_analyze(data / "wmt21-da/ad-latest.csv", "--method", "wmt")


@pytest.mark.parametrize("pair", DIRECTIONS)
def test_wmt21_published_results_are_reproduced(data, wmt21_result, pair):
    result, published = wmt21_result["criteria"][f"{pair}/score"], data / "wmt21-da/published"
    actual = {system["system"]: system for system in result["systems"]}
    table = read_fields(published / f"ad-sys-scores-{pair}.csv")
    assert len(table) == len(actual)
    for raw, z, _, system, ratings in table:
        assert (actual[system]["raw"], actual[system]["score"]) == pytest.approx(
            (float(raw), float(z)), abs=1e-6
        )
        assert actual[system]["n"] == int(ratings)

    clusters = [row for row in read_fields(published / "clusters.csv") if row[:2] == pair.split("-")]
    starts = sorted({int(row[4]) for row in clusters})
    assert [(entry["system"], entry["wins"], entry["cluster"]) for entry in result["systems"]] == [
        (row[7], int(row[2]), starts.index(int(row[4])) + 1) for row in clusters
    ]

    p = {(test["first"], test["second"]): test["p"] for test in result["p_values"]}
    names, *rows = read_fields(published / f"adwilcox-{pair.replace('-', '')}.csv", skip=0)
    for first, *cells in rows[: len(names)]:
        for second, cell in zip(names, cells, strict=True):
            if cell != "0.12":  # a placeholder for "no win", and for all below the diagonal
                assert p[first, second] == pytest.approx(float(cell), rel=1e-4, abs=1e-9)
            elif names.index(first) < names.index(second):
                assert p[first, second] >= 0.05


@pytest.mark.parametrize("method", [name for name in METHODS if name not in ("pairwise", "wmt24")])
def test_language_pairs_are_never_pooled(data, method):
    file = data / "wmt21-da/ad-latest.csv"
    whole, separate = adequa.analyze(file, method=method), adequa.analyze(file, method=method, pair="XH_zu")
    assert set(whole.pairs) == set(DIRECTIONS)
    assert whole.criteria["xh-zu/score"].systems.equals(separate.systems)
    assert separate.systems.height == 6


def test_scores_that_share_no_segment_cannot_be_compared_in_pairs(data):
    with pytest.raises(adequa.InputError, match="two translations of one segment"):
        adequa.analyze(data / "wmt21-da/ad-latest.csv", method="pairwise")


@pytest.mark.parametrize("run", ["run-a", "run-b"])
def test_da_en_es_published_rater_statistics_are_reproduced(data, run):
    file, published = data / f"da-en-es/{run}.csv", data / "da-en-es/published" / run
    tests = run_analyze(file, "--method", "mean")["criteria"]["score"]["rater_test"]
    # The published table has other pseudonyms, so raters are matched by their t.
    actual = sorted((test["t"], test["p"], test["n"]) for test in tests if test["t"] is not None)
    published_rows = sorted(
        (float(t), float(p), int(n)) for _, p, t, n in read_fields(published / "ad-trk-stats.csv", 0)
    )
    # It also omits workers who were rejected on other grounds.
    assert all(pytest.approx(row, rel=1e-5) in actual for row in published_rows)
    assert len(actual) - len(published_rows) == {"run-a": 2, "run-b": 8}[run]

    passed = pl.read_csv(file).filter(passed_qc=1)
    items = {item["item"]: item for item in adequa.analyze(passed, method="wmt").items.to_dicts()}
    for *_, line, z, raw, _ in read_fields(published / "seg-key-enes"):
        assert (items[line]["score"], items[line]["raw"]) == pytest.approx((float(z), float(raw)), abs=1e-6)

    dropped = run_analyze(file, "--method", "wmt", "--drop-failed")["criteria"]["score"]
    kept = {rater["rater"] for rater in dropped["raters"]}
    assert kept == {test["rater"] for test in tests if test["passed"]} >= set(passed["rater"])
    if run == "run-b":  # five of those omitted pass the test
        return
    assert [item["score"] for item in dropped["items"]] == pytest.approx(
        [items[item["item"]]["score"] for item in dropped["items"]]
    )


def test_ted_mqm_scores_are_the_default(data):
    directory = data / "mqm-ted-en-de"
    document = run_analyze(directory / "mqm_ted_ende.tsv")
    result = document["criteria"]["mqm"]
    assert "method:mqm" in document["signature"]

    def normalize_name(system):
        return "ref" if system in ("ref.A", "ref-A") else system

    segments = read_fields(directory / "published/mqm_ted_ende.avg_seg_scores.tsv")
    published = {
        (normalize_name(system), segment): float(score)
        for system, score, segment in segments
        if score != "None"
    }
    assert {(item["system"], item["segment"]): item["score"] for item in result["items"]} == pytest.approx(
        published
    )
    table = pl.read_csv(directory / "published/systems.csv")
    assert [system["system"] for system in result["systems"]] == [
        normalize_name(name) for name in table["system"]
    ]
    assert [-system["score"] for system in result["systems"]] == pytest.approx(
        table["mqm"].to_list(), abs=0.01
    )

    errors = pl.DataFrame(result["errors"])
    lines = pl.read_csv(directory / "mqm_ted_ende.tsv", separator="\t", quote_char=None)
    counts = lines.filter(pl.col("severity") != "No-error").group_by(
        "system", "category", pl.col("severity").str.to_lowercase()
    )
    assert set(errors.select("system", "category", "severity", "count").rows()) == set(counts.len().rows())
    for system in result["systems"]:
        assert errors.filter(system=system["system"])["penalty"].sum() == pytest.approx(-system["score"])


def test_wmt15_ranking_is_reproduced(data):
    directory = data / "wmt15-ranking-fi-en"
    document = run_analyze(directory / "wmt15.fin-eng.csv")
    systems = {system["system"]: system for system in document["criteria"]["rank"]["systems"]}
    blocks = (directory / "published/wmt15.fin-eng.txt").read_text(encoding="utf-8").split("++++++++++")
    official = [
        (line.split()[0], cluster)
        for cluster, block in enumerate(blocks)
        for line in block.strip().splitlines()
    ]
    assert "method:pairwise" in document["signature"]
    assert (
        spearmanr([-systems[name]["score"] for name, _ in official], range(len(official))).statistic >= 0.95
    )
    # adequa treats a screen's rows as dependent, so it merges official clusters and splits none.
    actual = {(cluster, systems[name]["cluster"]) for name, cluster in official}
    assert len(actual) == len(blocks)
    assert [name for name in systems if systems[name]["cluster"] == 1] == [official[0][0]]
