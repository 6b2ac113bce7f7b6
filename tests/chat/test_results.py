"""The chat's statistics, its report, the check against ratings, and erasure."""

import csv
import io
import json
from collections import Counter

import numpy as np
import polars as pl
import pytest
from helpers.chat import ENGINES, EXAMPLE_STUDY_PATH, create_team, finish_trial, make_chat
from helpers.requester_client import Requester, create_anonymous_client
from helpers.studies import run_subprocess
from scipy import stats as scipy

from adequa import simulation
from adequa.demo import chat as demo_chat
from adequa.errors import InputError
from adequa.formats.tables.source import read_toml
from adequa.reports.chat import reporter
from adequa.simulation.chat import load_script
from adequa.stats import chat, t_tests
from adequa.studies import accounts, management
from adequa.studies.definition import build_definition
from adequa.studies.input_files import InputFiles
from adequa.studies.kinds.chat import sampling
from adequa.studies.kinds.chat.spec import ChatSpec
from adequa.studies.study import find_study


def simulate_chat_tables(rng, rates, conditions=("multiple",) * 8, trials=12):
    """Return simulated tables with one message per trial and a different view rate for each team."""
    engines, trial_rows, message_rows = list(rates), [], []
    for number, condition in enumerate(conditions):
        team_factor = rng.lognormal(0, 0.4)
        for trial in range(trials):
            engine = None if condition == "control" else engines[trial % len(engines)]
            views = rng.poisson(team_factor * rates[engine]) if condition == "multiple" else 0
            trial_rows.append(
                (str(number), condition, trial, rng.lognormal(5, 0.3), float(rng.random() < 0.8))
            )
            message_rows.append((str(number), trial, engine, 0, views, 0, len(engines)))
    frames = (
        (trial_rows, chat.TRIAL_SCHEMA),
        (message_rows, chat.MESSAGE_SCHEMA),
        ([], chat.CALL_SCHEMA),
        ([], chat.RATED_SCHEMA),
    )
    return [pl.DataFrame(rows, schema, orient="row") for rows, schema in frames]


def test_chat_statistics_match_scipy():
    frames = simulate_chat_tables(
        np.random.default_rng(1), {"A": 1.8, "B": 3.9}, ["multiple"] * 8 + ["single"] * 7 + ["control"] * 6
    )
    analysis, joined = chat.analyze_chat("AB", *frames), frames[0].join(frames[1], ["team", "trial"])

    def compute_team_means(measure, **filters):
        return (
            joined.filter(**filters)
            .group_by("team")
            .agg(pl.col(measure).mean())
            .sort("team")[measure]
            .to_numpy()
        )

    def assert_matches_scipy(actual, scipy_result):
        expected = [
            scipy_result.statistic,
            scipy_result.df,
            scipy_result.pvalue,
            *scipy_result.confidence_interval(),
        ]
        assert [actual[key] for key in ("t", "df", "p", "low", "high")] == pytest.approx(expected)

    views = [compute_team_means("views", condition="multiple", engine=engine) for engine in "AB"]
    assert_matches_scipy(analysis.view_tests[0], scipy.ttest_rel(*views))
    times = {condition: compute_team_means("seconds", condition=condition) for condition in chat.CONDITIONS}
    tests = {(*t["conditions"], t["engine"], t["measure"]): t for t in analysis.condition_tests}
    assert_matches_scipy(
        tests["single", "multiple", None, "seconds"], scipy.ttest_ind(times["single"], times["multiple"])
    )
    translated = [*times["single"], *times["multiple"]]
    assert_matches_scipy(
        tests["translated", "control", None, "seconds"], scipy.ttest_ind(translated, times["control"])
    )
    mean = next(row for row in analysis.engines if row["measure"] == "views_per_trial")
    assert (mean["low"], mean["high"]) == pytest.approx(scipy.ttest_1samp(views[0], 0).confidence_interval())


def test_holm_correction_preserves_missing_p_values():
    assert t_tests.apply_holm_correction([0.01, None, 0.04, 0.03]) == pytest.approx([0.04, None, 0.09, 0.09])


def test_identical_differences_use_the_sign_test():
    assert t_tests.run_one_sample_test([1] * 10).p == pytest.approx(scipy.binomtest(10, 10).pvalue)
    assert t_tests.run_one_sample_test([0] * 10).p is None


def test_equal_engines_give_about_five_percent_false_positives():
    rng, significant_count = np.random.default_rng(2), 0
    for _ in range(100):
        analysis = chat.analyze_chat("AB", *simulate_chat_tables(rng, {"A": 2, "B": 2}))
        significant_count += chat.is_significant(analysis.view_tests[0])
    assert scipy.binomtest(significant_count, 100, 0.05, alternative="greater").pvalue > 0.05


def test_trial_with_a_fallback_counts_for_each_engine_by_its_share():
    trials = pl.DataFrame(
        [("1", "multiple", 1, 100.0, 1.0), ("1", "multiple", 2, 40.0, 0.0)], chat.TRIAL_SCHEMA, orient="row"
    )
    message_rows = [("1", 1, "A", 0, 1, 0, 2), *[("1", 1, "B", 0, 1, 0, 1)] * 3, ("1", 2, "B", 0, 4, 0, 2)]
    empty = [pl.DataFrame(schema=schema) for schema in (chat.CALL_SCHEMA, chat.RATED_SCHEMA)]
    teams = chat.analyze_chat(
        "AB", trials, pl.DataFrame(message_rows, chat.MESSAGE_SCHEMA, orient="row"), *empty
    ).teams
    assert teams.select("trials", "views_per_trial", "seconds").rows() == [
        (0.25, 4, 100),
        (1.75, 4, 115 / 1.75),
    ]


@pytest.mark.parametrize("count", [2, 3, 4])
def test_engine_order_is_counterbalanced_per_asker(count):
    spec = ChatSpec.validate_settings(
        {"title": "T", "source_language": "en", "target_language": "ja", "engines": [*"ABCD"[:count]]}
    )
    first_engine_counts = Counter((spec.get_engine_order(5, trial)[0], trial % 2) for trial in range(3, 27))
    assert list(first_engine_counts.values()) == [12 // count] * 2 * count


def test_simulation_detects_degraded_engine(store, server, engines):
    correct_translations = {
        line[a]: line[b] for pair in load_script() for line in pair for a, b in (("en", "es"), ("es", "en"))
    }
    good_engine, degraded_engine = ENGINES
    engines |= {
        good_engine: lambda text: correct_translations.get(text, text),
        degraded_engine: lambda text: "qq " + correct_translations.get(text, text)[-6:],
    }
    study = make_chat(store, trials=4)
    assert simulation.run_simulation(store, study, server, 9).answers == 32
    report = json.loads(reporter.compute_chat_results(store, study).to_json())
    [test] = report["view_tests"]
    assert (test["engines"], test["df"]) == ([good_engine, degraded_engine], 3)
    assert test["t"] < 0
    assert test["p"] < 0.05
    assert {(row["condition"], row["engine"]) for row in report["teams"]} == {
        ("multiple", name) for name in ENGINES
    }

    owner = Requester(server, store)
    owner.submit_form("/studies/talk/chat/sample")
    assert "no new trial since the last sample" in owner.post_and_get_error("/studies/talk/chat/sample")
    samples = [find_study(store, name) for name in ("talk-rehearsal-en-es", "talk-rehearsal-es-en")]
    assert sum(each.size for each in samples) == 4 * 4 * 2 * 2

    def score_translation(rater, state, item):
        score = (2 if item["translation"].startswith("qq") else 4) + rater.random.randint(0, 1)
        return {"scores": {"adequacy": score, "fluency": score}}

    for each in samples:
        simulation.run_simulation(store, each, server, 4, answerer=score_translation)
    page = owner.get_text("/studies/talk/report")
    assert f"choices favour {good_engine} over {degraded_engine}" in page
    assert f"Adequacy and fluency ratings agree with user choice: both favour {good_engine}" in page
    assert "Linear weighted kappa" in page
    management.clear_simulation(store, study)
    assert "No team has finished" in owner.get_text("/studies/talk")


def test_message_text_is_exposed_only_to_owner_until_erasure(store, server, engines, home):
    study = make_chat(store, trials=1)
    for words in ("=I am Zebedee", "Nothing personal"):
        participants = create_team(server, study)
        participants[0].send_action("say", text=words)
        participants[1].wait_for_messages(1)
        finish_trial(participants)
    owner = Requester(server, store)
    owner.submit_form("/studies/talk/chat/sample")
    assert "Zebedee" in owner.get_text("/studies/talk/chat/transcripts", team="1")
    exported = list(csv.DictReader(io.StringIO(owner.get("/studies/talk/export.csv").text)))
    assert [row["text"] for row in exported[:2]] == ["'=I am Zebedee"] * 2
    shared = (
        create_anonymous_client(server).get(f"/r/{management.share_report(store, study, shared=True)}").text
    )
    assert ENGINES[0] in shared
    assert "zebedee" not in shared.lower()

    management.erase_personal_data(store, study, "p2")
    on_disk = b"".join(path.read_bytes() for path in home.glob("adequa.sqlite3*")).lower()
    assert (b"zebedee" in on_disk, b"eedebez" in on_disk, b"nothing personal" in on_disk) == (
        False,
        False,
        True,
    )
    assert "Erased" in owner.get_text("/studies/talk/chat/transcripts")
    assert find_study(store, "talk-en-es").size == 2
    assert reporter.compute_chat_results(store, study).analysis.totals["messages"] == 2
    management.set_rater_excluded(store, study, "p3")
    assert reporter.compute_chat_results(store, study).analysis.teams["team"].to_list() == ["1"]


def test_erasure_during_sampling_persists(store, server, engines, monkeypatch):
    study = make_chat(store, trials=1)
    participants = create_team(server, study)
    participants[0].send_action("say", text="I am Zebedee")
    participants[1].wait_for_messages(1)
    finish_trial(participants)
    monkeypatch.setattr(
        sampling,
        "build_definition",
        lambda *options: (management.erase_personal_data(store, study, "p1"), build_definition(*options))[1],
    )
    sampling.sample_messages(store, study)
    assert find_study(store, "talk-en-es").size == 0


def test_chat_demo_runs_without_installed_engines(store, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(demo_chat, "_TRIAL_COUNT", 2)
    monkeypatch.setattr(demo_chat, "_TEAM_COUNT", 6)
    demo_chat.create_demo(store, accounts.get_or_create_requester(store, None).id)
    report = run_subprocess("report", "demo-chat", "--json")
    assert report["simulated"]
    assert report["view_tests"][0]["engines"] == ["apertium (recorded)", "apertium@ca (recorded)"]
    assert Counter(row["condition"] for row in report["teams"]) == {"single": 4, "multiple": 4, "control": 2}
    for options in ({"kind": "chat", "pair": "en-es"}, read_toml(EXAMPLE_STUDY_PATH)):
        with pytest.raises(InputError, match="Install Apertium"):
            build_definition(InputFiles(), options)
