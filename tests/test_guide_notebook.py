"""Runs docs/guides/notebook.md as written, and checks common pandas frame layouts."""

import base64
import pickle
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from helpers.guides import read_code_blocks

import adequa

COLUMN_NAMES = {"rater": "who", "system": "engine", "segment": "sent", "score": "points"}


@pytest.fixture(scope="module")
def ratings_frame():
    """Return a frame of simulated ratings in which the rater "max" gives a constant score."""
    rng = np.random.default_rng(0)
    rows = [
        (
            rater_name,
            engine,
            segment,
            3 if rater_name == "max" else round(np.clip(level + segment_effect + rng.normal(0, 0.4), 1, 5)),
        )
        for segment, segment_effect in enumerate(rng.normal(0, 0.5, 20), 1)
        for engine, level in {"base": 2, "tuned": 4, "online": 3}.items()
        for rater_name in ("ana", "ben", "eva", "ian", "joy", "max")
    ]
    frame = pd.DataFrame(rows, columns=list(COLUMN_NAMES.values()))
    return frame.assign(points=frame.points.where(frame.index % 50 != 1))


@pytest.fixture(scope="module")
def expected(ratings_frame):
    return adequa.analyze(
        ratings_frame.dropna().rename(
            columns={custom_name: standard_name for standard_name, custom_name in COLUMN_NAMES.items()}
        )
    )


def assert_same_scores(result, expected):
    pd.testing.assert_frame_equal(result.systems.to_pandas(), expected.systems.to_pandas(), atol=1e-6)


def extract_charts(result):
    pictures = re.findall(r'src="data:image/svg\+xml;base64,([^"]+)"', result._repr_html_())
    return [ElementTree.fromstring(base64.b64decode(picture)) for picture in pictures]


def test_notebook_guide_runs_end_to_end(ratings_frame, expected, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    ratings_frame.assign(domain=np.where(ratings_frame.sent % 2, "news", "talks")).to_csv(
        "old.csv", index=False
    )
    namespace = {}
    for block in read_code_blocks("notebook", "python"):
        exec(block, namespace)
    assert namespace["systems"]["cluster"].to_dict() == {"tuned": 1, "online": 2, "base": 3}
    assert namespace["suspects"][["rater", "flag"]].to_numpy().tolist() == [["max", "constant"]]
    assert set(namespace["worst"]["system"]) == {"base"}
    assert_same_scores(namespace["result"], expected)
    assert_same_scores(namespace["same"], expected)
    assert namespace["plain"].systems["system"][0] == "tuned"

    chart, gaps_chart = extract_charts(namespace["result"])
    assert gaps_chart.get("aria-label").startswith("Gaps between systems: ")
    assert {"tuned", "online", "base"} <= set(chart.itertext())
    assert "By domain" in namespace["result"]._repr_html_()
    assert "MAE" in set(extract_charts(namespace["curve"])[0].itertext())
    assert "base scores higher on 0 and tuned on 20" in namespace["gaps"]._repr_html_()
    assert "tuned is the best system." in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert (tmp_path / "systems.tex").read_text(encoding="utf-8").count(r"\begin{tabular}") == 1
    assert "6 raters gave 352 ratings of 60 translations (3 systems, 20 segments)" in capsys.readouterr().out


@pytest.mark.parametrize(
    "shape",
    [
        lambda ratings_frame: ratings_frame.pivot(index=["who", "sent"], columns="engine", values="points"),
        lambda ratings_frame: ratings_frame.pivot(index="sent", columns=["engine", "who"], values="points"),
        lambda ratings_frame: ratings_frame.pivot(index=["engine", "sent"], columns="who"),
        lambda ratings_frame: ratings_frame.pivot(
            index=["engine", "sent"], columns="who", values="points"
        ).reset_index(),
        lambda ratings_frame: ratings_frame.pivot(index=["engine", "sent"], columns="who").reset_index(),
        lambda ratings_frame: (
            ratings_frame.pivot(index=["engine", "sent"], columns="who").stack().reset_index()
        ),
        lambda ratings_frame: ratings_frame.set_index(["engine", "sent", "who"])["points"],
        lambda ratings_frame: ratings_frame.convert_dtypes(dtype_backend="pyarrow"),
        lambda ratings_frame: ratings_frame.astype("category"),
    ],
)
def test_every_layout_gives_the_same_scores(ratings_frame, expected, shape):
    assert_same_scores(adequa.analyze(shape(ratings_frame), columns=COLUMN_NAMES), expected)


def test_ordinal_labels_are_scored_by_their_order(ratings_frame, expected):
    words = pd.cut(ratings_frame.points, range(6), labels=["awful", "poor", "fair", "good", "great"])
    frame = ratings_frame.assign(points=words)
    result = adequa.analyze(frame, columns=COLUMN_NAMES)
    assert_same_scores(result, expected)
    assert "awful = 1, poor = 2, fair = 3, good = 4, great = 5" in repr(result)
    assert frame.points.equals(words)


def test_pivot_table_margins_are_not_read_as_a_rater(ratings_frame):
    wide_frame = ratings_frame.pivot_table(
        index=["engine", "sent"], columns="who", values="points", margins=True
    )
    with pytest.raises(adequa.InputError, match="'All' would be read as one more value of 'who'"):
        adequa.analyze(wide_frame, columns=COLUMN_NAMES)


@pytest.mark.parametrize(
    "added",
    [
        lambda wide: wide.assign(k=wide.count(axis=1)),
        lambda wide: wide.assign(overall=wide.mean(axis=1).round(1), s=wide.std(axis=1)),
        lambda wide: wide.assign(count=wide.count(axis=1), lo=wide.min(axis=1), hi=wide.max(axis=1)),
        lambda wide: (
            wide.assign(a=wide.sum(axis=1)).assign(b=lambda extended: extended.mean(axis=1)).reset_index()
        ),
        lambda wide: wide.assign(f_median=wide.median(axis=1)).sort_index(axis=1),
        lambda wide: wide.assign(a=wide.mean(axis=1), aa=wide.count(axis=1)).sort_index(axis=1),
    ],
)
def test_row_summary_column_is_not_read_as_a_rater(ratings_frame, expected, added):
    wide_frame = added(ratings_frame.pivot(index=["engine", "sent"], columns="who", values="points"))
    result = adequa.analyze(wide_frame, columns=COLUMN_NAMES)
    assert_same_scores(result, expected)
    assert "These columns were read as values of 'who': ana, ben, eva, ian, joy, max." in result.warnings


@pytest.mark.parametrize("name", ["reference", "ref", "MT", "gold", "model", "reviewer"])
def test_pivot_table_accepts_any_system_name(ratings_frame, expected, name):
    wide_frame = ratings_frame.pivot(index=["who", "sent"], columns="engine", values="points")
    wide_frame = wide_frame.assign(d=wide_frame.base - wide_frame.online).rename(columns={"tuned": name})
    for frame in (wide_frame, wide_frame.reset_index().assign(source="Hello")):
        systems = adequa.analyze(frame, columns=COLUMN_NAMES).systems
        assert systems["system"].to_list() == [name, "online", "base"]
        assert systems["score"].to_list() == pytest.approx(expected.systems["score"].to_list())


def test_series_is_accepted_as_gold_scores(ratings_frame, expected):
    gold = expected.items.to_pandas().set_index("item")["score"] + 0.25
    assert adequa.analyze(ratings_frame, columns=COLUMN_NAMES, gold=gold).versus_gold.mae == pytest.approx(
        0.25
    )


def test_multiple_criteria_are_combined_in_one_table(ratings_frame):
    frame = ratings_frame.rename(columns={"who": "rater", "sent": "segment", "points": "adequacy"})
    result = adequa.analyze(frame.assign(fluency=6 - frame.adequacy))
    best = result.table("systems").to_pandas().groupby("criterion")["system"].first()
    assert best.to_dict() == {"adequacy": "tuned", "fluency": "base"}
    assert len(extract_charts(result)) == 4
    assert "base is the best system." in result.criteria["fluency"]._repr_html_()


def test_library_error_names_keywords_not_cli_options(ratings_frame):
    with pytest.raises(adequa.InputError, match=r'ratings, use: columns=\{"score": "points"\}'):
        adequa.analyze(ratings_frame)


def test_library_functions_can_be_pickled():
    assert pickle.loads(pickle.dumps(adequa.analyze)) is adequa.analyze


def test_forecast_displays_trade_off_chart():
    forecast = adequa.forecast("en-de", 500)
    assert f"${forecast.cost:,.2f}</td>" in forecast._repr_html_()
