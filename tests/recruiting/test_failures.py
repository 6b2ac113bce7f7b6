"""Lost responses, errors, crashes and concurrent processes never duplicate a study or a payment."""

import itertools
import logging
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import pytest
import sqlalchemy as sa
from helpers.fake_prolific import TOKEN
from helpers.paid_studies import ProlificWorker, get_prolific_overview, make_paid_study, publish_study

from adequa.errors import AdequaError, ConflictError
from adequa.services import http
from adequa.studies import management, public_url
from adequa.studies.recruiting import campaign_status, publishing, sync_lease
from adequa.studies.recruiting.sync import sync_campaign
from adequa.studies.recruiting.tables import campaigns, seats
from adequa.studies.store import Store

PAY_BONUS_CALL = "POST bulk-bonus-payments/{id}/pay/"
# A study that ranks systems shortens a task rather than split a segment, which changes the expected pay.
FULL_TASKS = {"aim": "items"}


def expire_deadlines(store):
    """Expire the sync lease of a killed process and the deadlines of its pending calls."""
    older = sa.update(campaigns).values(
        held_until=campaigns.c.held_until - 1000,
        doubt_until=sa.case((campaigns.c.doubt_until > 0, campaigns.c.doubt_until - 1000), else_=0),
    )
    store.write(
        lambda tx: (tx.execute(older), tx.execute(sa.update(seats).values(bonus_at=seats.c.bonus_at - 3600)))
    )


def inject_fault_once(call, *fault):
    pending = [fault]
    return lambda actual_call: pending.pop() if actual_call == call and pending else None


def create_unpaid_bonus(store, site, prolific):
    study = make_paid_study(store, budget=20)
    publish_study(store, study, tasks=3)
    return study, ProlificWorker(site, prolific).return_early(2)


class SimulatedCrash(BaseException):
    pass


class CrashingStore(Store):
    """A store that crashes permanently after `remaining_steps` commits or mutating API calls."""

    def __init__(self):
        self.remaining_steps = -1
        super().__init__()

    def count_step(self):
        if self.remaining_steps == 0:
            raise SimulatedCrash
        self.remaining_steps -= 1

    def write(self, *arguments, **options):
        self.count_step()
        return super().write(*arguments, **options)


@contextmanager
def open_crashing_store(monkeypatch):
    send = http.ServiceClient._send_once
    with CrashingStore() as crashing_store:

        def count_and_send(service, method, path, request):
            if method != "GET" and "calculator" not in path:
                crashing_store.count_step()
            return send(service, method, path, request)

        monkeypatch.setattr(http.ServiceClient, "_send_once", count_and_send)
        yield crashing_store


@pytest.mark.parametrize("phase", ["publish", "pay", "stop"])
def test_crash_at_any_step_duplicates_no_prolific_operation(store, site, prolific, monkeypatch, phase):
    unconfirmed_count = 0
    with open_crashing_store(monkeypatch) as crashing_store:
        for steps in itertools.count():
            prolific.studies.clear()
            prolific.submissions.clear()
            study = make_paid_study(store, name=f"study {steps}", budget=20, **FULL_TASKS)
            offer, worker = (
                publishing.request_quote(store, study, places=2, tasks=3 if phase == "pay" else 1),
                None,
            )
            if phase != "publish":
                publishing.publish_study(store, study, offer, offer.total)
                worker = ProlificWorker(site, prolific).join().complete_tasks(3).submit_code()
            if phase == "pay":
                returned = ProlificWorker(site, prolific).return_early(2)
                management.extend_study(store, study, {"ratings_per_item": 4})
            action = {
                "publish": lambda store: publishing.publish_study(store, study, offer, offer.total),  # noqa: B023
                "pay": lambda store: sync_campaign(store, study.id),  # noqa: B023
                "stop": lambda store: management.set_status(store, study, "stopped"),  # noqa: B023
            }[phase]
            crashing_store.remaining_steps, survived = steps, False
            with suppress(SimulatedCrash):
                action(crashing_store)
                survived = True
            crashing_store.remaining_steps = -1
            expire_deadlines(store)
            state = get_prolific_overview(store, study)
            if state is None or state.wanted != ("stopped" if phase == "stop" else "open"):
                action(store)
            sync_campaign(store, study.id)
            assert len(prolific.studies) == 1
            assert prolific.study["status"] == ("COMPLETED" if phase == "stop" else "ACTIVE")
            if get_prolific_overview(store, study).doubtful:
                unconfirmed_count += 1
                assert returned.received == 0
                campaign_status.resolve_bonus(store, study, "p2", arrived=False)
            if worker:
                assert worker.received == (210 if phase == "pay" else 70)
            if phase == "pay":
                assert (returned.received, prolific.study["total_available_places"]) == (140, 4)
            if survived:
                break
    assert steps > 10
    # The outcome is unknown only between recording a bonus and sending it.
    assert unconfirmed_count == (phase == "pay")


def test_command_killed_while_prolific_pays_does_not_pay_again(store, site, prolific):
    study, worker = create_unpaid_bonus(store, site, prolific)
    prolific.delays_bonuses = True
    with subprocess.Popen([sys.executable, "-m", "adequa", "prolific", "sync", "study"]) as process:
        prolific.fault = lambda call: (process.kill() or ("drop", True)) if call == PAY_BONUS_CALL else None
    assert process.returncode != 0
    expire_deadlines(store)
    sync_campaign(store, study.id)
    assert get_prolific_overview(store, study).doubtful == {"p1": 1.4}
    prolific.pay_queued()
    sync_campaign(store, study.id)
    assert (
        worker.received,
        prolific.calls.count(PAY_BONUS_CALL),
        get_prolific_overview(store, study).warnings,
    ) == (140, 1, [])


@pytest.mark.parametrize("fault", [(429, False), (503, False), (500, True), ("drop", True)])
def test_study_completes_when_alternate_api_calls_fail(store, site, prolific, fault):
    failing = {}

    def fail_alternate_calls(call):
        failing[call] = not failing.get(call)
        return fault if failing[call] else None

    def retry_until(is_done, action):
        for _ in range(6):
            with suppress(AdequaError):
                action()
                if is_done():
                    return
            expire_deadlines(store)
        pytest.fail(f"Stuck at {get_prolific_overview(store, study)}")

    study = make_paid_study(store, budget=20, **FULL_TASKS)
    prolific.fault = fail_alternate_calls
    with suppress(AdequaError):
        publish_study(store, study, places=1, tasks=2)
    workers = []
    for tasks in (2, 1, 1, 2):
        retry_until(lambda: prolific.free_places, lambda: sync_campaign(store, study.id))
        worker = ProlificWorker(site, prolific)
        workers.append(
            worker.return_early(1) if tasks == 1 else worker.join().complete_tasks(tasks).submit_code()
        )

    def stop_and_resolve_bonuses():
        campaign_status.set_recruiting_status(store, study, "stopped")
        for rater in get_prolific_overview(store, study).doubtful:
            assert fault[1] is False
            campaign_status.resolve_bonus(store, study, rater, arrived=False)

    retry_until(lambda: get_prolific_overview(store, study).summary == "Stopped.", stop_and_resolve_bonuses)
    assert len(prolific.studies) == 1
    assert [worker.received for worker in workers] == [140, 70, 70, 140]


def test_timed_out_creation_is_not_duplicated(store, site, prolific, monkeypatch):
    study = make_paid_study(store)
    offer = publishing.request_quote(store, study)
    prolific.fault = inject_fault_once("POST studies/", "hang", True)
    with monkeypatch.context() as patch, pytest.raises(http.UnknownOutcomeError, match="its timeout"):  # noqa: PT012
        patch.setattr(http, "TIMEOUT_SECONDS", 0.5)
        publishing.publish_study(store, study, offer, offer.total)
    # Until Prolific lists the study, its creation cannot be ruled out.
    key, slow = prolific.studies.popitem()
    with pytest.raises(http.UnknownOutcomeError, match="may still be creating"):
        sync_campaign(store, study.id)
    prolific.studies[key] = slow
    sync_campaign(store, study.id)
    assert (prolific.calls.count("POST studies/"), prolific.study["status"]) == (1, "ACTIVE")


def test_unconfirmed_bonus_requires_requester_resolution(store, site, prolific):
    study, worker = create_unpaid_bonus(store, site, prolific)
    prolific.fault = inject_fault_once(PAY_BONUS_CALL, 502, False)
    with pytest.raises(http.UnknownOutcomeError, match="not sent again"):
        sync_campaign(store, study.id)
    with pytest.raises(ConflictError, match="may still be paying"):
        campaign_status.resolve_bonus(store, study, "p1", arrived=False)
    expire_deadlines(store)
    sync_campaign(store, study.id)
    assert (prolific.calls.count(PAY_BONUS_CALL), worker.received) == (1, 0)
    assert "not known whether the bonus of $1.40 for p1" in get_prolific_overview(store, study).warnings[0]
    campaign_status.resolve_bonus(store, study, "p1", arrived=False)
    assert worker.received == 140


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_concurrent_processes_duplicate_no_prolific_operation(store, site, prolific):
    study = make_paid_study(store, budget=20)
    offer = publishing.request_quote(store, study, tasks=3)
    prolific.delays_bonuses = True

    def run_concurrently(action):
        def run_action(_):
            with Store() as thread_store, suppress(ConflictError):
                action(thread_store)

        with ThreadPoolExecutor(4) as threads:
            list(threads.map(run_action, range(4)))

    run_concurrently(lambda thread_store: publishing.publish_study(thread_store, study, offer, offer.total))
    assert prolific.study["total_available_places"] == 2
    worker = ProlificWorker(site, prolific).return_early(2)
    run_concurrently(lambda thread_store: sync_campaign(thread_store, study.id))
    prolific.pay_queued()
    assert worker.received == 140


def test_process_that_stalls_past_its_sync_lease_pays_nothing(store, site, prolific, monkeypatch):
    from adequa.services.prolific import ProlificClient

    study, worker = create_unpaid_bonus(store, site, prolific)
    prepare = ProlificClient.prepare_bonus

    def stall_and_prepare(*arguments):
        monkeypatch.setattr(ProlificClient, "prepare_bonus", prepare)
        expire_deadlines(store)
        sync_campaign(store, study.id)
        return prepare(*arguments)

    monkeypatch.setattr(ProlificClient, "prepare_bonus", stall_and_prepare)
    with pytest.raises(sync_lease.BusyError):
        sync_campaign(store, study.id)
    assert worker.received == 140


def test_failed_stop_request_is_retried_by_server(store, server, prolific):
    public_url.save_base_url(store, server)
    study = make_paid_study(store)
    publish_study(store, study)
    waiting = ProlificWorker(server, prolific)
    prolific.fault = lambda _: (503, False)
    assert waiting.consent().status_code == 429
    with pytest.raises(ConflictError, match="Prolific is not up to date"):
        management.set_status(store, study, "stopped")
    prolific.fault = lambda _: None
    store.write(lambda tx: tx.execute(sa.update(campaigns).values(next_sync_at=0)).close())
    deadline = time.monotonic() + 30
    while prolific.study["status"] != "COMPLETED" and time.monotonic() < deadline:
        time.sleep(0.05)
    assert prolific.study["status"] == "COMPLETED"


def test_api_token_is_never_leaked(store, site, prolific, monkeypatch, caplog, home):
    caplog.set_level(logging.DEBUG)
    study, _ = create_unpaid_bonus(store, site, prolific)
    prolific.fault = inject_fault_once("GET submissions/", 503, False)
    sync_campaign(store, study.id)
    messages = []
    # The fake Prolific quotes an invalid token in its error response.
    for invalid in (f"{TOKEN}-old", f"{TOKEN}\nmore"):
        monkeypatch.setenv("ADEQUA_PROLIFIC_TOKEN", invalid)
        with pytest.raises(AdequaError) as raised:
            sync_campaign(store, study.id)
        messages.append(str(raised.value))
    assert "HTTP 401" in get_prolific_overview(store, study).warnings[0]
    assert TOKEN not in "".join([*messages, caplog.text])
    assert TOKEN.encode() not in b"".join(path.read_bytes() for path in home.iterdir())
