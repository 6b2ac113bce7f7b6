"""Studies on a fake Prolific server whose API calls all succeed."""

import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa
from helpers.fake_prolific import FakeProlific, generate_id
from helpers.paid_studies import ProlificWorker, Worker, get_prolific_overview, make_paid_study, publish_study
from helpers.translation_studies import make_translation_study

from adequa.errors import ConflictError, InputError
from adequa.services.http import RejectedError
from adequa.studies import management, public_url
from adequa.studies.queries import load_progress
from adequa.studies.recruiting import campaign_status, publishing
from adequa.studies.recruiting.ledger import Ledger
from adequa.studies.recruiting.sync import sync_campaign
from adequa.studies.store.schema import personal
from adequa.studies.study import list_studies_by_owner

on_both_databases = pytest.mark.parametrize("database", ["sqlite", "postgresql"])


def test_fake_prolific_detects_specification_violations(specification):
    if specification is None:
        pytest.skip(
            "the stand-in for Prolific ran unvalidated: services/prolific-openapi.yaml is not beside the data"
        )
    from helpers.fake_prolific import TOKEN

    fake_service = FakeProlific(specification)
    fake_service.currency = 840
    fake_service.handle_request("GET", "/api/v1/workspaces/w1/balance/?limit=5", f"Token {TOKEN}", None)
    fake_service.handle_request(
        "POST", "/api/v1/studies/x/transition/", f"Token {TOKEN}", {"action": "RESUME", "when": 1}
    )
    assert [
        any(word in violation for violation in fake_service.violations)
        for word in ("840", "limit", "RESUME", "when")
    ] == [True] * 4


@on_both_databases
def test_completed_study_pays_each_participant_earned_amount(store, site, prolific):
    study = make_paid_study(store, screening=True, countries="uk, KR", budget=20, pair="zh-en")
    offer = publish_study(store, study, tasks=2)
    assert (offer.places, offer.cost, offer.total) == (3, 588, 2000)
    assert (prolific.study["status"], prolific.study["reward"]) == ("ACTIVE", 140)
    assert prolific.study["filters"] == [
        {"filter_id": "current-country-of-residence", "selected_values": ["0", "88"]},
        {"filter_id": "fluent-languages", "selected_values": ["13", "80"]},
    ]

    def admit_worker(passes=True):
        sync_campaign(store, study.id)
        return ProlificWorker(site, prolific).join().take_screening_test(store, study, passes=passes)

    failed = [admit_worker(passes=False).submit_code() for _ in range(6)]
    active_worker, excluded = admit_worker().complete_tasks(3).submit_code(), admit_worker()
    excluded.rate_task()
    management.set_rater_excluded(store, study, "p8")
    excluded.complete_tasks(1).submit_code()
    returned_worker = admit_worker()
    returned_worker.rate_task()
    returned_worker.set_submission_status("RETURNED")
    idle = admit_worker().complete_tasks(0).submit_code()
    assert prolific.get_code_action(idle.state["code"])["action"] == "REQUEST_RETURN"
    last = admit_worker().complete_tasks(5).submit_code()
    assert "p10" in get_prolific_overview(store, study).warnings[0]
    idle.set_submission_status("RETURNED")
    sync_campaign(store, study.id)
    with store.read() as connection:
        full, budget_ledger = (
            Ledger.load_accounts(connection, study),
            Ledger.load_for_budget(connection, study),
        )
        assert len(budget_ledger.accounts) < len(full.accounts)
        assert (budget_ledger.committed, budget_ledger.unfilled_slot_count) == (
            full.committed,
            full.unfilled_slot_count,
        )
        assert load_progress(connection, study).state == "complete"
    assert prolific.free_places == 0
    management.set_status(store, study, "stopped")
    assert [
        worker.received for worker in (*failed, active_worker, excluded, returned_worker, idle, last)
    ] == [20] * 6 + [
        140,
        140,
        70,
        0,
        140,
    ]
    assert (get_prolific_overview(store, study).summary, get_prolific_overview(store, study).warnings) == (
        "Stopped.",
        [],
    )


@on_both_databases
def test_concurrent_participants_never_exceed_the_confirmed_total(store, site, prolific):
    study = make_paid_study(store, 100, budget=12)
    publish_study(store, study, places=6, tasks=2)
    workers = [ProlificWorker(site, prolific) for _ in range(6)]
    with ThreadPoolExecutor(6) as threads:
        list(threads.map(lambda worker: worker.join().complete_tasks(100).submit_code(), workers))
    sync_campaign(store, study.id)
    assert 1150 < prolific.spent <= 1200
    assert prolific.study["total_available_places"] == 6
    assert "used up" in get_prolific_overview(store, study).summary


def test_returned_submissions_do_not_exceed_confirmed_total(store, site, prolific):
    study = make_paid_study(store, 50)
    assert publish_study(store, study, places=2).total == 196
    for _ in range(2):
        ProlificWorker(site, prolific).join().complete_tasks(5).set_submission_status("RETURNED")
    rejected = ProlificWorker(site, prolific).consent()
    assert (rejected.status_code, "return your submission" in rejected.text) == (409, True)
    sync_campaign(store, study.id)
    assert (prolific.spent, prolific.study["status"]) == (196, "PAUSED")


def test_slot_count_follows_the_remaining_work(store, site, prolific):
    study = make_paid_study(store, 4, budget=50, max_per_person=4)
    publish_study(store, study, places=1)
    sync_campaign(store, study.id)
    assert prolific.study["total_available_places"] == 4
    for _ in range(4):
        ProlificWorker(site, prolific).join().complete_tasks(1).submit_code()
        sync_campaign(store, study.id)
    assert (prolific.study["total_available_places"], prolific.study["status"]) == (4, "AWAITING REVIEW")
    management.extend_study(store, study, {"ratings_per_item": 3})
    sync_campaign(store, study.id)
    assert (prolific.study["total_available_places"], prolific.study["status"]) == (6, "ACTIVE")


def test_return_after_last_slot_is_not_treated_as_stop(store, site, prolific):
    study = make_paid_study(store, 2, budget=50, ratings_per_item=1)
    publish_study(store, study)
    idle = ProlificWorker(site, prolific).join().complete_tasks(0).submit_code()
    campaign_status.set_recruiting_status(store, study, "paused")
    idle.set_submission_status("RETURNED")
    campaign_status.set_recruiting_status(store, study, "open")
    ProlificWorker(site, prolific).join().complete_tasks(1).submit_code()
    sync_campaign(store, study.id)
    assert (get_prolific_overview(store, study).approved, prolific.study["status"]) == (1, "AWAITING REVIEW")


@pytest.mark.parametrize("stop_method", ["here", "recruiting only", "on Prolific", "closing date"])
def test_stopped_study_is_reopened_only_by_publishing_again(store, site, prolific, stop_method, monkeypatch):
    study = make_paid_study(store, budget=50, closes="2999-01-01")
    publish_study(store, study)
    if stop_method == "here":
        management.set_status(store, study, "stopped")
    elif stop_method == "recruiting only":
        campaign_status.set_recruiting_status(store, study, "stopped")
    elif stop_method == "on Prolific":
        prolific.transition(prolific.study["id"], "STOP")
    else:
        monkeypatch.setattr(
            type(study.spec), "is_past_closing", property(lambda spec: spec.closes.year == 2999)
        )
    management.extend_study(store, study, {"ratings_per_item": 9, "closes": "3000-01-01"})
    management.set_status(store, study, "open")
    sync_campaign(store, study.id)
    with pytest.raises(ConflictError, match="publishing it again"):
        campaign_status.set_recruiting_status(store, study, "open")
    assert (prolific.study["status"], prolific.study["total_available_places"]) == ("COMPLETED", 5)
    publish_study(store, study)
    assert prolific.study["status"] == "ACTIVE"


def test_pause_is_synchronized_with_prolific(store, site, prolific):
    study = make_paid_study(store)
    publish_study(store, study)
    observed = []
    for step in (
        lambda: management.set_status(store, study, "paused"),
        lambda: management.set_status(store, study, "open"),
        lambda: campaign_status.set_recruiting_status(store, study, "paused"),
        lambda: campaign_status.set_recruiting_status(store, study, "open"),
        lambda: prolific.transition(prolific.study["id"], "PAUSE"),
        lambda: sync_campaign(store, study.id),
        lambda: campaign_status.set_recruiting_status(store, study, "open"),
    ):
        step()
        observed.append(prolific.study["status"][0])
    assert "".join(observed) == "PAPAPPA"


@pytest.mark.parametrize("close_reason", ["full", "paused", "stopped"])
def test_participant_who_finds_no_work_gets_the_base_reward(store, site, prolific, close_reason):
    study = make_paid_study(store, ratings_per_item=1, budget=20)
    publish_study(store, study, places=2, tasks=3)
    late = ProlificWorker(site, prolific)
    if close_reason == "full":
        ProlificWorker(site, prolific).join().complete_tasks(3).submit_code()
    else:
        management.set_status(store, study, close_reason)
    assert late.fetch_state()["step"] == "consent"
    assert (late.join().state["step"], late.state["more"]) == ("done", False)
    late.submit_code()
    sync_campaign(store, study.id)
    assert late.received == 210


def test_admission_requires_own_active_submission(store, site, prolific):
    study = make_paid_study(store, screening=True)
    publish_study(store, study)
    worker, returned = (
        ProlificWorker(site, prolific),
        ProlificWorker(site, prolific).set_submission_status("RETURNED"),
    )
    foreign_worker = ProlificWorker(site, prolific)
    prolific.submissions[foreign_worker.submission]["study_id"] = generate_id()
    worker.join().take_screening_test(store, study, passes=False)
    for query in (
        {},
        returned.query,
        foreign_worker.query,
        {"PROLIFIC_PID": worker.query["PROLIFIC_PID"]},
        worker.query | {"SESSION_ID": generate_id()},
        worker.query | {"SESSION_ID": "../studies"},
        worker.query | {"PROLIFIC_PID": generate_id()},
    ):
        response = Worker(site, worker.link, query).consent()
        assert (response.status_code, "set-cookie" in response.headers) == (400, False)


def test_second_submission_by_same_participant_is_rejected(store, site, prolific):
    study = make_paid_study(store, screening=True)
    publish_study(store, study)
    worker = ProlificWorker(site, prolific)
    worker.join().take_screening_test(store, study, passes=False)
    second_try = Worker(site, *prolific.start_submission(worker.query["PROLIFIC_PID"])[1:]).consent()
    assert (second_try.status_code, "already taken part" in second_try.text) == (409, True)


def test_submission_holder_resumes_on_another_device(store, site, prolific):
    study = make_paid_study(store, screening=True)
    publish_study(store, study)
    worker = ProlificWorker(site, prolific)
    worker.join().take_screening_test(store, study, passes=False)
    other_device = Worker(site, worker.link, worker.query).join()
    assert (other_device.state["step"], other_device.state["code"]) == ("screened_out", worker.state["code"])


def test_shared_completion_code_without_work_is_not_paid(store, site, prolific):
    study = make_paid_study(store, budget=20)
    publish_study(store, study)
    honest, outsider = (
        ProlificWorker(site, prolific).join().complete_tasks(1).submit_code(),
        ProlificWorker(site, prolific),
    )
    prolific.enter_code(outsider.submission, honest.state["code"])
    sync_campaign(store, study.id)
    assert (honest.received, outsider.received, honest.post("resume")["step"]) == (70, 0, "done")
    assert "never joined here: 1" in get_prolific_overview(store, study).warnings[0]


def test_screen_out_is_paid_by_bonus_in_unsupported_workspace(store, site, prolific):
    prolific.can_screen_out = False
    study = make_paid_study(store, screening=True)
    publish_study(store, study)
    worker = (
        ProlificWorker(site, prolific).join().take_screening_test(store, study, passes=False).submit_code()
    )
    assert prolific.get_code_action(worker.state["code"])["action"] == "REQUEST_RETURN"
    worker.set_submission_status("RETURNED")
    sync_campaign(store, study.id)
    assert worker.received == 20


def test_erased_participant_is_still_paid(store, site, prolific, home):
    study = make_paid_study(store, budget=20)
    publish_study(store, study, tasks=3)
    worker = ProlificWorker(site, prolific).return_early(2)
    management.erase_personal_data(store, study, "p1")
    stored = b"".join(path.read_bytes() for path in home.iterdir())
    assert not any(worker.query[name].encode() in stored for name in ("PROLIFIC_PID", "SESSION_ID"))
    for _ in range(3):
        sync_campaign(store, study.id)
    assert (worker.received, get_prolific_overview(store, study).warnings) == (140, [])
    with store.read() as connection:
        assert connection.execute(sa.select(personal)).all() == []


def test_deletion_waits_for_outstanding_payments(store, site, prolific):
    study = make_paid_study(store, budget=20)
    publish_study(store, study)
    worker = ProlificWorker(site, prolific).join()
    with pytest.raises(ConflictError, match="still at work"):
        management.delete_study(store, study)
    assert prolific.study["status"] == "COMPLETED"
    worker.complete_tasks(1).submit_code()
    management.delete_study(store, study)
    assert (worker.received, list_studies_by_owner(store, None)) == (70, [])


def test_publishing_draft_locks_confirmed_terms(store, site, prolific):
    study = make_paid_study(store)
    publishing.create_draft(store, study, publishing.request_quote(store, study))
    assert prolific.study["status"] == "UNPUBLISHED"
    remote_filter = {"filter_id": "current-country-of-residence", "selected_values": ["37"]}
    prolific.study["filters"].append(remote_filter)
    prolific.study["reward"] = 9000
    management.extend_study(store, study, {"reward": "0.80"})
    publish_study(store, study)
    assert (prolific.study["reward"], prolific.study["filters"][-1]) == (80, remote_filter)
    with pytest.raises(InputError, match="cannot change"):
        management.extend_study(store, study, {"reward": 1})
    with pytest.raises(ConflictError, match="published on Prolific"):
        management.begin_simulation(store, study)


def test_deleting_study_deletes_prolific_draft(store, site, prolific):
    study = make_paid_study(store)
    publishing.create_draft(store, study, publishing.request_quote(store, study))
    management.delete_study(store, study)
    assert prolific.studies == {}


def test_externally_published_draft_is_paused(store, site, prolific):
    study = make_paid_study(store)
    publishing.create_draft(store, study, publishing.request_quote(store, study))
    prolific.transition(prolific.study["id"], "PUBLISH")
    assert ProlificWorker(site, prolific).consent().status_code == 409
    campaign_status.sync_pending_changes(store, study)
    assert prolific.study["status"] == "PAUSED"


def test_publishing_rejects_invalid_terms(store, site, prolific):
    def get_publish_error(name, terms={}, **settings):  # noqa: B006
        with pytest.raises((ConflictError, InputError)) as raised:
            publish_study(store, make_paid_study(store, name=name, **settings), **terms)
        return str(raised.value)

    assert "no reward" in get_publish_error("unpaid", reward=None)
    assert "$4.20 an hour, below Prolific's minimum of $8.00" in get_publish_error("low", {"minutes": 10})
    assert "at least $1.34" in get_publish_error("low again", {"minutes": 10})
    assert "room for 5 more places" in get_publish_error("small", {"places": 6}, budget=5)
    assert "pays in USD" in get_publish_error("pounds", currency="gbp")
    assert "no choice 'France'" in get_publish_error("french", countries="FR")
    assert "1 to 10,000 places" in get_publish_error("none", {"places": 0})
    study = make_paid_study(store)
    offer = publishing.request_quote(store, study)
    with pytest.raises(ConflictError, match="The total is"):
        publishing.publish_study(store, study, offer, offer.total - 1)
    management.begin_simulation(store, study)
    with pytest.raises(ConflictError, match="simulated"):
        publishing.publish_study(store, study, offer, offer.total)
    prolific.balance = 100
    assert "Add money" in get_publish_error("poor")
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        public_url.save_base_url(store, f"http://127.0.0.1:{silent.getsockname()[1]}")
        assert "does not answer" in get_publish_error("down")
    assert prolific.studies == {}


@pytest.mark.parametrize("work", ["mqm", "esa", "post-edit", "translation"])
def test_non_rating_pay_check_ignores_rating_duration(store, site, prolific, work):
    is_rating = work != "translation"
    study = make_paid_study(store, protocol=work) if is_rating else make_translation_study(store, reward=0.7)
    with pytest.raises(InputError, match="give the minutes"):
        publishing.request_quote(store, study)
    assert publishing.request_quote(store, study, minutes=5).hourly == pytest.approx(8.4)


def test_local_address_is_rejected_unless_prolific_is_local_too(store, site, prolific, monkeypatch):
    monkeypatch.setattr(
        publishing.ProlificClient, "__enter__", lambda self: setattr(self, "is_local", False) or self
    )
    with pytest.raises(ConflictError, match="Participants could not reach"):
        publish_study(store, make_paid_study(store))
    hosts = [
        "localhost",
        "[::1]",
        "192.168.1.5",
        "100.64.0.1",
        "127.1",
        "laptop",
        "lab.local",
        "rate.example.org",
    ]
    assert [publishing.is_public_url(f"http://{host}:8000") for host in hosts] == [False] * 7 + [True]


def test_rejected_publication_is_not_retried(store, site, prolific):
    study = make_paid_study(store)
    offer = publishing.request_quote(store, study)
    prolific.balance = 0
    with pytest.raises(RejectedError, match="Insufficient funds"):
        publishing.publish_study(store, study, offer, offer.total)
    prolific.balance = 10**6
    sync_campaign(store, study.id)
    assert prolific.study["status"] == "UNPUBLISHED"
