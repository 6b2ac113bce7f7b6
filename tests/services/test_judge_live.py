"""Runs the judge against a real server. Deselected unless pytest is given --judge-url.

The assertions expect a model that is too small to judge, such as SmolLM2-135M-Instruct under llama.cpp.
"""

import json

import polars as pl
import pytest

import adequa

pytestmark = pytest.mark.live_judge

SEGMENT_COUNT = 30


@pytest.fixture(autouse=True)
def _configure_judge(home, request):
    home.mkdir(exist_ok=True)
    (home / "engines.toml").write_text(
        f'[judge]\ntype = "openai"\nurl = "{request.config.getoption("--judge-url")}"\nmodel = "local"\n'
        "concurrency = 1\njudge_parameters = { max_tokens = 150 }\n"
    )


def read_short_segments(directory):
    """Return the items and expert MQM scores of the first short segments of WMT23 English to German."""
    texts = directory / "en-de-texts"
    sources = (texts / "source.en").read_text(encoding="utf-8").splitlines()
    outputs = {path.stem: path.read_text(encoding="utf-8").splitlines() for path in texts.glob("systems/*")}
    human = pl.read_csv(directory / "en-de.mqm.csv").drop_nulls().filter(pl.col("system").is_in([*outputs]))
    segments = [n for n in human["segment"].unique().sort() if 60 <= len(sources[n - 1]) <= 160]
    human = human.filter(pl.col("segment").is_in(segments[:SEGMENT_COUNT]))
    items = [
        {"system": system, "segment": n, "source": sources[n - 1], "translation": outputs[system][n - 1]}
        for system, n in human.select("system", "segment").iter_rows()
    ]
    return pl.DataFrame(items), human.with_columns(rater=pl.lit("expert"))


def test_small_model_gets_a_weight_near_zero_beside_expert_scores(data):
    items, human = read_short_segments(data / "wmt23-metrics")
    result = adequa.score(items, scorer="judge", pair="en-de", protocol="sqm")
    recorded = pl.read_csv(data / "wmt23-metrics" / "en-de.metrics.csv").select(
        "system", "segment", "gemba_mqm"
    )
    metrics = adequa.analyze(human, metrics=[result.scores, recorded]).metrics
    print(result, result.scores["judge"].value_counts(sort=True), metrics, human["score"].std(), sep="\n")
    weights = dict(metrics.select("metric", "weight").iter_rows())
    assert result.scorers[0].scored_count >= 0.95 * items.height
    assert result.scores["judge"].n_unique() > 1
    assert abs(weights["judge"]) < 0.1 * human["score"].std() < weights["gemba_mqm"]


def test_each_reply_with_error_spans_is_valid_or_reported_as_missing(home):
    arguments = {"source": ["The dog sleeps."], "systems": {"A": ["Die Katze schläft."]}, "pair": "en-de"}
    result = adequa.score(scorer="judge", protocol="esa", max_calls=2, **arguments)
    print(result, result.spans)
    [summary] = result.scorers
    assert summary.input_tokens > 0
    assert summary.missing_count == len(result.warnings) == 1 - result.spans.height
    for span in (span for spans in result.spans["spans"] for span in json.loads(spans)):
        assert span["start"] is None or 0 <= span["start"] < span["end"] <= len("Die Katze schläft.")
