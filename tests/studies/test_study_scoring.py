"""Scoring a study in durable jobs: confirmation, caps, added items, restores and pre-marked errors."""

import threading
from dataclasses import replace
from pathlib import Path

import polars as pl
import pytest
import sacrebleu
from helpers.cli_runner import run_cli
from helpers.fake_judge import run_fake_judge
from helpers.studies import Rater, build_sample_inputs, build_text_upload, make_study

import adequa
from adequa import simulation
from adequa.application import study_scoring
from adequa.errors import ConflictError, InputError
from adequa.reports.rating import metric_value
from adequa.reports.rating.reporter import compute_rating_results
from adequa.studies import management
from adequa.studies.jobs import durable
from adequa.studies.jobs.maintenance import JOB_HANDLERS
from adequa.studies.store import Store
from adequa.studies.study import find_study

SENTENCE_ERROR = {"quote": "Sentence", "occurrence": 1, "severity": "major"}
VERSION_ERROR = {"quote": "version", "occurrence": 1, "severity": "minor"}


@pytest.fixture
def judge(home):
    with run_fake_judge(home) as server:
        yield server


@pytest.fixture
def text_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in {"src": "Satz", "ref": "The sentence", "a": "A sentence", "b": "One phrase"}.items():
        Path(f"{name}.txt").write_text("".join(f"{text} {number}\n" for number in range(4)))


def run_scorers(store, study):
    (status,) = study_scoring.run_queued_scorers(store, study).scorers
    return status


def confirm_and_run(store, study, max_calls=None):
    call_count = run_scorers(store, study).estimate.call_count
    study_scoring.confirm_scorer(store, study, "judge", call_count, max_calls)
    return run_scorers(store, study)


def load_metrics(store, study):
    return compute_rating_results(store, study).analysis.ratings.metrics


def test_new_and_add_score_with_chrf(text_files):
    run_cli("new s --pair de-en --source src.txt --reference ref.txt --system a.txt --scorer chrf")
    assert "chrf: 8 scored" in run_cli("add s --source src.txt --reference ref.txt --system b.txt")
    run_cli("export s -o export.csv")
    expected = [
        sacrebleu.sentence_chrf(f"{text} 0", ["The sentence 0"]).score
        for text in ("A sentence", "One phrase")
    ]
    assert pl.read_csv("export.csv").filter(segment=1)["machine_score.chrf"].to_list() == pytest.approx(
        expected
    )


def test_score_command_shows_the_estimate_and_runs_the_judge(text_files, judge):
    run_cli("new s --pair de-en --source src.txt --system a.txt --protocol da")
    assert "4 calls to" in run_cli("score s --scorer judge --dry-run")
    assert not judge.requests
    output = run_cli("score s --scorer judge")
    assert ("4 calls to" in output, "4 scored" in output, len(judge.requests)) == (True, True, 4)


def test_add_does_not_call_a_judge_that_it_does_not_name(text_files, judge):
    run_cli("new s --pair de-en --source src.txt --system a.txt --protocol da --scorer judge")
    assert "`adequa score s --scorer judge` makes these calls" in run_cli("add s --system b.txt")
    assert len(judge.requests) == 4


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"scorers": ["chrf"]}, "needs a reference"),
        ({"scorers": ["unknown"]}, "no scorer 'unknown'"),
        ({"premark": "agreement", "protocol": "esa"}, "must name an LLM judge"),
        ({"premark": "judge", "protocol": "da"}, "needs a protocol with error spans"),
    ],
)
def test_unusable_scorer_is_rejected_before_the_study_is_stored(store, judge, settings, message):
    with pytest.raises(InputError, match=message):
        make_study(store, **settings)


def test_judge_sends_nothing_before_the_confirmation(store, judge):
    study = make_study(store, scorers=["judge"], protocol="da")
    status = run_scorers(store, study)
    assert (status.state, status.estimate.call_count, judge.requests) == ("waiting", 20, [])
    with pytest.raises(ConflictError, match="not 19 calls"):
        study_scoring.confirm_scorer(store, study, "judge", 19)


@pytest.mark.parametrize("database", ["sqlite", "postgresql"], indirect=True)
def test_capped_job_continues_without_buying_a_reply_again(store, judge):
    study = make_study(store, scorers=["judge"], protocol="da")
    status = confirm_and_run(store, study, max_calls=8)
    assert (status.state, status.estimate.call_count, load_metrics(store, study).height) == ("waiting", 12, 8)
    assert confirm_and_run(store, study).state == "done"
    assert (len(judge.requests), load_metrics(store, study)["judge"].to_list()) == (20, [80] * 20)


def test_confirmation_does_not_cover_another_model(store, judge, home):
    study = make_study(store, scorers=["judge"], protocol="da")
    study_scoring.confirm_scorer(store, study, "judge", run_scorers(store, study).estimate.call_count)
    judge.write_configuration(home, model="expensive")
    assert (run_scorers(store, study).state, judge.requests) == ("waiting", [])


def test_restore_withdraws_a_confirmation(judge, tmp_path):
    with Store() as store:
        study = make_study(store, scorers=["judge"], protocol="da")
        study_scoring.confirm_scorer(store, study, "judge", run_scorers(store, study).estimate.call_count)
    run_cli("backup", tmp_path / "copy.backup")
    assert run_cli("restore --replace --json", tmp_path / "copy.backup")["studies"] == 1
    with Store() as store:
        assert (run_scorers(store, find_study(store, "study")).state, judge.requests) == ("waiting", [])


def test_machine_scores_are_not_answers(store, judge):
    study = make_study(store, scorers=["judge"], protocol="da", reward=1)
    confirm_and_run(store, study)
    result = compute_rating_results(store, study).analysis.criteria["score"]
    assert (result.raters.height, result.items["score"].count()) == (0, 0)
    assert run_cli("payments study --json")["payments"] == []


def test_cancelled_job_stops_calling_and_ignores_added_items(store, judge):
    study = make_study(store, build_sample_inputs(200), scorers=["judge"], protocol="da")
    study_scoring.confirm_scorer(store, study, "judge", run_scorers(store, study).estimate.call_count)
    judge.delay_seconds, judge.faults = (
        0.2,
        [lambda item: study_scoring.cancel_scorer(store, study, "judge") and 80],
    )
    assert run_scorers(store, study).state == "cancelled"
    management.add_study_items(store, study, build_sample_inputs(2, first=500))
    assert run_scorers(store, study).state == "cancelled"
    assert len(judge.requests) < 400


@pytest.mark.parametrize("database", ["sqlite", "postgresql"], indirect=True)
def test_concurrent_processes_claim_a_job_once(store, judge):
    study = make_study(store, scorers=["judge"], protocol="da")
    study_scoring.confirm_scorer(store, study, "judge", run_scorers(store, study).estimate.call_count)
    judge.delay_seconds, outcomes = 0.05, []

    def run_job():
        with Store(store.location) as own_store:
            outcomes.append(durable.run_next_job(own_store, JOB_HANDLERS, threading.Event()))

    threads = [threading.Thread(target=run_job) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (sum(outcomes), len(judge.requests)) == (1, 20)


def test_failing_judge_leaves_a_message_and_no_score(store, judge):
    study, judge.rate = (
        make_study(store, scorers=["judge"], protocol="da"),
        lambda item: (401, {"error": "bad key"}),
    )
    status = confirm_and_run(store, study)
    assert (status.state, "401" in status.message, load_metrics(store, study).height) == ("failed", True, 0)


def test_agreement_scores_are_updated_by_an_added_system(store):
    study = make_study(store, scorers=["agreement"])
    run_scorers(store, study)
    before = load_metrics(store, study)["agreement"][0]
    added = replace(build_sample_inputs(), systems={"C": build_text_upload(*["Something else"] * 10)})
    management.add_study_items(store, study, added)
    run_scorers(store, study)
    after = load_metrics(store, study)
    assert (after.height, after["agreement"][0] < before) == (30, True)


@pytest.fixture
def premarked_study(store, judge):
    judge.rate = lambda item: {
        "errors": [SENTENCE_ERROR, VERSION_ERROR],
        "scores": {"score": len(item["source"])},
    }
    study = make_study(store, build_sample_inputs(20), premark="judge", protocol="esa")
    confirm_and_run(store, study)
    return study


def submit_spans(rater, edit):
    body = rater.build_answers(lambda item: len(item["source"]))
    for answer, item in zip(body["answers"], rater.items, strict=True):
        answer["value"]["spans"] = edit(item["spans"])
    rater.post(rater.task_path, body)


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (lambda spans: spans, (2, 0, 0, 0)),
        (lambda spans: [spans[0] | {"severity": "minor"}], (0, 1, 1, 0)),
        (lambda spans: [spans[0] | {"end": 3}, spans[1], spans[0] | {"start": 9, "end": 10}], (1, 1, 0, 1)),
    ],
    ids=["kept", "changed and removed", "resized and added"],
)
def test_export_records_what_the_rater_did_with_premarks(
    store, server, premarked_study, tmp_path, edit, expected
):
    submit_spans(Rater(server, premarked_study.link).join(), edit)
    run_cli("export study -o", tmp_path / "export.csv")
    rows = pl.read_csv(tmp_path / "export.csv").drop_nulls("rater")
    counts = rows.select(
        "premarked_by", "premarks_kept", "premarks_changed", "premarks_removed", "spans_added"
    )
    assert counts.unique().rows() == [("judge", *expected)]


def test_report_flags_accepting_raters_and_omits_the_judges_agreement(
    store, server, premarked_study, tmp_path
):
    for edit in (lambda spans: spans, lambda spans: spans[:1], lambda spans: []):
        submit_spans(Rater(server, premarked_study.link).join(), edit)
    run_cli("export study -o", tmp_path / "export.csv")
    for report in (run_cli("report study --json"), adequa.analyze(tmp_path / "export.csv").to_dict()):
        warnings = " ".join(report["warnings"])
        assert "not independent" in warnings
        assert "kept every pre-marked error and added none: p1." in warnings
        assert report["criteria"]["score"]["metric_agreement"] == []


def test_unit_that_a_rater_has_seen_gets_no_premarks(store, server, judge):
    judge.rate = lambda item: {"errors": [SENTENCE_ERROR], "scores": {"score": 50}}
    study = make_study(store, build_sample_inputs(5), premark="judge", protocol="esa")
    rater = Rater(server, study.link).join()
    confirm_and_run(store, study)
    assert [item["spans"] for item in rater.fetch_state()["task"]["items"]] == [[]] * 10


def test_rehearsal_does_not_withhold_premarks(store, server, judge):
    judge.rate = lambda item: {"errors": [SENTENCE_ERROR], "scores": {"score": 50}}
    study = make_study(store, build_sample_inputs(5), premark="judge", protocol="esa")
    simulation.run_simulation(store, study, server, 2)
    confirm_and_run(store, study)
    management.clear_simulation(store, study)
    assert [len(item["spans"]) for item in Rater(server, study.link).join().items] == [1] * 10


def test_report_claims_no_saving_or_correlation_for_a_premarking_judge(store, server, premarked_study):
    for _ in range(6):
        submit_spans(Rater(server, premarked_study.link).join(), lambda spans: spans)
    result = compute_rating_results(store, premarked_study).analysis.criteria["score"]
    assert metric_value.describe_metric_value(result)[0].startswith(
        "Raters saw the errors that judge had marked"
    )
    ((name, *hidden_cells, _),) = metric_value.build_metrics_table(result, 10).rows
    assert (name, any(map(str.isdigit, "".join(hidden_cells)))) == ("judge", False)
