"""Workloads, whole documents, hidden checks and changes of systems, in combination."""

import pytest
import sqlalchemy as sa
from helpers.campaigns import (
    SCORES_BY_SYSTEM,
    EsaRater,
    assert_documents_are_complete,
    load_campaign_ratings,
    write_test_set,
)
from helpers.cli_runner import run_cli
from helpers.documents import parse_system

from adequa.studies.participants import tasks
from adequa.studies.store.schema import tasks as task_table
from adequa.studies.study import find_study

LENGTHS = (4, 3, 5, 3, 4, 3)
SYSTEMS = tuple(SCORES_BY_SYSTEM)


@pytest.fixture(autouse=True)
def write_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_test_set(tmp_path, "de", LENGTHS)
    lines = (tmp_path / "systems/Team_B.txt").read_text().splitlines()
    (tmp_path / "fixed.txt").write_text("".join(line.replace("x0y5", "x0y9") + "\n" for line in lines))


def start_campaign(server, store, options, quotas=(36, 52)):
    run_cli(
        "new wmt --pair en-de --source source.en --reference reference.de --documents en-de.docs "
        f"--in-order --ratings-per-item 1 {options} --system",
        *(f"systems/{name}.txt" for name in SYSTEMS),
    )
    links = [
        run_cli(f"invite wmt annotator{n} --quota {quota} --json")["invitations"][0]["link"]
        for n, quota in enumerate(quotas)
    ]
    return find_study(store, "wmt"), [EsaRater(server, link.rpartition("/")[2]).join() for link in links]


def finish_work(raters):
    for rater in raters:
        rater.finish_workload()


def list_progress():
    return [(each["done"], each["assigned"]) for each in run_cli("annotators wmt --json")["annotators"]]


def get_table(result):
    (criterion,) = result["criteria"].values()
    return [(row["system"], round(row["score"], 6), row["best_rank"]) for row in criterion["systems"]]


@pytest.mark.parametrize("protocol", ["esa", "cesa"])
def test_checks_do_not_count_towards_a_quota(server, store, protocol):
    study, raters = start_campaign(server, store, f"--protocol {protocol} --set checks={{degraded=0.4}}")
    finish_work(raters)
    assert_documents_are_complete(load_campaign_ratings(store, study), LENGTHS, SYSTEMS)
    assert sum(done for done, _ in list_progress()) == 36 + 52
    assert any(each["checks"] for each in run_cli("annotators wmt --json")["annotators"])


@pytest.mark.parametrize("protocol", ["esa", "cesa"])
def test_workloads_are_finished_after_a_withdrawal(server, store, protocol):
    study, raters = start_campaign(server, store, f"--protocol {protocol}")
    raters[0].rate_task(50)
    run_cli("withdraw wmt Team_B")
    finish_work(raters)
    assert_documents_are_complete(load_campaign_ratings(store, study), LENGTHS, set(SYSTEMS) - {"Team_B"})
    assert all(done == assigned for done, assigned in list_progress())


@pytest.mark.parametrize(
    ("protocol", "change"), [("esa", "withdraw wmt {}"), ("cesa", "replace wmt --system {}=fixed.txt")]
)
def test_annotator_continues_after_the_system_of_an_expired_task_changes(server, store, protocol, change):
    study, raters = start_campaign(server, store, f"--protocol {protocol}", [500])
    system = parse_system(raters[0].items[0])
    store.write(lambda tx: tx.execute(sa.update(task_table).values(expires_at=0)).close())
    assert store.write(lambda tx: tasks.expire_overdue_leases(tx, study), study.id) == 1
    run_cli(change.format(system))
    finish_work(raters)
    expected_systems = set(SYSTEMS) - ({system} if change.startswith("withdraw") else set())
    assert_documents_are_complete(load_campaign_ratings(store, study), LENGTHS, expected_systems)
    assert all(done == assigned for done, assigned in list_progress())


def test_replacement_does_not_count_unchanged_ratings_twice(server, store):
    _, raters = start_campaign(server, store, "--protocol esa", [88])
    finish_work(raters)
    run_cli("replace wmt --system Team_B=fixed.txt")
    assert list_progress() == [(88, 88)]


def test_replacement_after_the_quotas_are_met_warns_until_one_is_raised(server, store):
    study, raters = start_campaign(server, store, "--protocol cesa", [88])
    finish_work(raters)
    (warning,) = run_cli("replace wmt --system Team_B=fixed.txt --json")["warnings"]
    assert warning.startswith("No workload covers 6 translations")
    assert run_cli("annotators wmt --json")["warnings"] == [warning]
    assert run_cli("invite wmt annotator0 --quota 94 --json")["warnings"] == []
    finish_work(raters)
    assert_documents_are_complete(load_campaign_ratings(store, study), LENGTHS, SYSTEMS)


@pytest.mark.parametrize(
    "change", ["replace wmt --system Team_B=fixed.txt", "add wmt --system late=fixed.txt"]
)
def test_new_output_goes_to_the_annotator_who_has_the_document(server, store, change):
    study, raters = start_campaign(server, store, "--protocol cesa", [60, 60])
    for rater in raters * 3:
        rater.rate_task(50)
    run_cli(change)
    finish_work(raters)
    ratings = load_campaign_ratings(store, study)
    assert_documents_are_complete(ratings, LENGTHS, ratings["system"].unique())
    assert ratings.n_unique(["document", "rater"]) == ratings["document"].n_unique()


@pytest.mark.parametrize("change", ["", "withdraw wmt Team_B", "replace wmt --system Team_B=fixed.txt"])
def test_wmt24_table_of_the_export_equals_that_of_the_report(server, store, change):
    _, raters = start_campaign(server, store, "--protocol cesa --set checks={degraded=0.2}", [200, 200])
    raters[0].rate_task(50)
    if change:
        run_cli(change)
    finish_work(raters)
    table = get_table(run_cli("report wmt --method wmt24 --by domain --json"))
    run_cli("export wmt -o ratings.csv")
    assert get_table(run_cli("analyze ratings.csv --method wmt24 --by domain --json")) == table
    assert {row[0] for row in table} == set(SYSTEMS) - ({"Team_B"} if "withdraw" in change else set())


def test_answer_limit_leaves_no_document_of_a_workload_incomplete(server, store):
    study, raters = start_campaign(server, store, "--protocol esa --max-total 30", [24, 32, 32])
    for _ in range(4):
        for rater in raters:
            if rater.state["step"] == "task":
                rater.rate_task(50)
    finish_work(raters)
    assert_documents_are_complete(load_campaign_ratings(store, study), LENGTHS, SYSTEMS)


def test_wmt24_report_does_not_claim_that_its_tests_hold_under_early_stopping(server, store):
    _, raters = start_campaign(server, store, "--protocol cesa", [36])
    finish_work(raters)
    assert "whenever you stop" in run_cli("report wmt")
    assert "whenever you stop" not in run_cli("report wmt --method wmt24")


@pytest.mark.parametrize(("option", "is_announced"), [("--open-link", True), ("--invitation-only", False)])
def test_language_test_is_announced_only_if_somebody_takes_it(option, is_announced):
    output = run_cli(f"new wmt --pair en-de --source source.en --system fixed.txt {option}")
    assert ("language test" in output) == is_announced


def test_workloads_beyond_the_answer_limit_give_a_warning(server, store):
    start_campaign(server, store, "--protocol esa --max-total 30", [88])
    (warning,) = run_cli("annotators wmt --json")["warnings"]
    assert warning.startswith("The workloads need about 88 ratings, but the study's limits allow 30.")
