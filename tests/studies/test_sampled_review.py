"""A study with a pass threshold reviews a random sample, and stops at the verdict."""

import io
import re

import openpyxl
import pytest
from helpers.cli_runner import run_cli
from helpers.localisation import read_sheet
from helpers.requester_client import Requester, extract_text
from helpers.studies import Rater, build_text_upload, make_study

import adequa
from adequa.reports.rating.reporter import compute_rating_results, export_ratings
from adequa.studies import management
from adequa.studies.input_files import InputFiles
from adequa.studies.jobs.maintenance import refresh_study
from adequa.studies.queries import load_progress

SOURCE = "Frase {} " + "palabra " * 18


def build_inputs(qualities, numbers=range(300)):
    """Return 20-word segments, whose translations name the `qualities` of their systems."""
    return InputFiles(
        source=build_text_upload(*(SOURCE.format(number) for number in numbers)),
        systems={
            name: build_text_upload(*(f"{quality} sentence {number}" for number in numbers))
            for name, quality in qualities.items()
        },
    )


def create_review(store, qualities, **settings):
    defaults = {"protocol": "mqm", "severities": ["minor", "major", "critical"], "ratings_per_item": 1}
    return make_study(store, build_inputs(qualities), pass_threshold=90, **defaults | settings)


def run_review(store, server, study):
    """Review until no work is left. A translation that starts with a severity has one such error."""
    refresh_study(store, study, force=True)
    rater = Rater(server, study.link).join()
    while rater.state["step"] == "task":
        answers = []
        for item in rater.items:
            severity = item["translation"].split()[0]
            span = {"start": 0, "end": 5, "severity": severity, "category": "Accuracy/Mistranslation"}
            answers.append({"id": item["id"], "value": {"spans": [span] * (severity != "good")}})
        rater.post(rater.task_path, {"answers": answers})
        refresh_study(store, study, force=True)
    cards = compute_rating_results(store, study).analysis.criteria["mqm"].scorecards.systems
    return cards.rows_by_key("system", named=True, unique=True)


def test_review_stops_for_each_system_at_its_verdict(store, server):
    study = create_review(store, {"A": "good", "B": "major", "C": "critical"})
    cards = run_review(store, server, study)
    assert [cards[name]["verdict"] for name in "ABC"] == ["pass", "fail", "fail"]
    assert (
        cards["C"]["reviewed_word_count"]
        <= cards["B"]["reviewed_word_count"]
        < cards["A"]["reviewed_word_count"]
        < 3600
    )
    assert cards["A"]["max_unseen_critical"] > 0
    with store.read() as connection:
        assert load_progress(connection, study).state == "complete"


def test_full_review_covers_every_word(store, server):
    card = run_review(store, server, create_review(store, {"A": "minor"}, full_review=True))["A"]
    assert (card["reviewed_word_count"], card["score"], card["max_unseen_critical"]) == (6000, 95, 0)


def test_sampled_pass_can_be_extended_to_a_full_review(store, server):
    study = create_review(store, {"A": "good"})
    run_review(store, server, study)
    Requester(server, store).submit_form("/studies/study/full-review")
    assert run_review(store, server, study)["A"]["reviewed_word_count"] == 6000


def test_added_items_are_sampled_before_a_pass_is_renewed(store, server):
    study = create_review(store, {"A": "good"})
    assert run_review(store, server, study)["A"]["verdict"] == "pass"
    management.add_study_items(store, study, build_inputs({"A": "major"}, range(300, 900)))
    assert run_review(store, server, study)["A"]["verdict"] == "fail"


def test_items_added_after_a_small_sample_are_sampled_separately(store, server):
    study = make_study(
        store, build_inputs({"A": "good"}, range(1500)), protocol="lqa", ratings_per_item=1, pass_threshold=70
    )
    card = run_review(store, server, study)["A"]
    assert (card["verdict"], card["reviewed_word_count"] <= card["word_count"] / 20) == ("pass", True)
    management.add_study_items(store, study, build_inputs({"A": "critical"}, range(1500, 1600)))
    assert run_review(store, server, study)["A"]["verdict"] == "fail"


def build_vendor_inputs(name, own_quality):
    """Return a delivery in which three of four translations are flawless and the same for every vendor."""
    return InputFiles(
        source=build_text_upload(*(SOURCE.format(number) for number in range(200))),
        systems={
            name: build_text_upload(*(f"{'good' if n % 4 else own_quality} sentence {n}" for n in range(200)))
        },
    )


def test_added_vendor_does_not_pass_on_the_outputs_that_it_shares(store, server):
    study = make_study(
        store,
        build_vendor_inputs("A", "good"),
        protocol="lqa",
        ratings_per_item=1,
        pass_threshold=90,
        full_review=True,
    )
    run_review(store, server, study)
    management.add_study_items(store, study, build_vendor_inputs("B", "critical"))
    cards = compute_rating_results(store, study).analysis.criteria["mqm"].scorecards.systems
    assert cards["verdict"].to_list() == ["pass", "undecided"]
    assert run_review(store, server, study)["B"]["verdict"] == "fail"
    rows = compute_rating_results(store, study).analysis.ratings.rows
    assert rows["output"].is_unique().all()


def test_second_reviewer_gets_exactly_the_sampled_units(store, server):
    study = create_review(store, {"A": "major"}, ratings_per_item=2)
    for _ in range(2):
        card = run_review(store, server, study)["A"]
    rows = compute_rating_results(store, study).analysis.ratings.rows
    assert set(rows["output"].unique_counts()) == {2}
    assert card["reviewed_word_count"] < card["word_count"]


def test_leased_units_do_not_count_as_done(store, server):
    study = make_study(store, build_inputs({"A": "good"}, range(5)), protocol="lqa", ratings_per_item=1)
    assert len(Rater(server, study.link).join().items) == 5
    text = extract_text(Requester(server, store).get("/studies/study").text)
    assert re.findall(r"(\d+)% done", text) == ["0"]


def test_critical_error_counts_only_by_its_weight_without_critical_fails(store, server):
    study = create_review(store, {"A": "critical"}, critical_fails=False, weights={"critical": 1})
    assert run_review(store, server, study)["A"]["verdict"] == "pass"


def test_export_gives_the_scorecard_of_the_study(store, server, tmp_path):
    study = create_review(store, {"A": "good", "B": "major"})
    expected = run_review(store, server, study)
    (tmp_path / "export.csv").write_bytes(export_ratings(store, study, ".csv"))
    cards = adequa.analyze(tmp_path / "export.csv").scorecards
    assert cards.rows_by_key("system", named=True, unique=True) == expected


def test_dashboard_shows_the_verdict_and_serves_the_workbook(store, server):
    study = create_review(store, {"A": "good", "B": "major"})
    run_review(store, server, study)
    owner = Requester(server, store)
    text = extract_text(owner.get("/studies/study").text)
    assert "A passes; B fails." in text
    assert "could still contain a critical error" in text
    workbook = openpyxl.load_workbook(io.BytesIO(owner.get("/studies/study/results.xlsx").content))
    assert {row[0] for row in workbook["Errors"].iter_rows(min_row=2, values_only=True)} == {"B"}


def test_dashboard_serves_a_workbook_for_each_vendor(store, server):
    run_review(store, server, create_review(store, {"A & Co": "critical", "B": "critical too"}))
    owner = Requester(server, store)
    path = re.findall(r'href="([^"]+vendor=[^"]+)"', owner.get("/studies/study").text)[0]
    assert {row["System"] for row in read_sheet(owner.get(path).content, "Errors")} == {"A & Co"}


def test_workbook_omits_the_errors_of_a_withdrawn_system(store, server, tmp_path):
    run_review(
        store, server, create_review(store, {"A": "critical", "B": "critical too", "C": "critical also"})
    )
    run_cli("withdraw study B")
    run_cli("report study -o", tmp_path / "study.xlsx")
    assert {row["System"] for row in read_sheet(tmp_path / "study.xlsx", "Errors")} == {"A", "C"}


def test_threshold_is_rejected_without_mqm_scores(store):
    with pytest.raises(adequa.InputError, match="`pass_threshold` needs"):
        make_study(store, protocol="da", pass_threshold=99)
