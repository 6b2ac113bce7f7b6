"""Reconciles a study on Prolific with the stored target state.

Each sync reads the remote state again, so an interrupted sync is safe to repeat.
"""

import logging
import re
import time
from collections.abc import Sequence

import sqlalchemy as sa

from adequa.errors import AdequaError
from adequa.services.http import RejectedError, ServiceError
from adequa.services.prolific import ProlificClient, RemoteStudy, Submission
from adequa.studies.recruiting import demand, listing, payout
from adequa.studies.recruiting.ledger import ACTIVE_STATUSES, LAPSED_STATUSES, Ledger
from adequa.studies.recruiting.sync_lease import (
    SYNC_SECONDS,
    SyncLease,
    acquire_sync_lease,
    build_sync_due_condition,
    has_pending_call,
    update_campaign,
)
from adequa.studies.recruiting.tables import campaigns
from adequa.studies.store import Store, Transaction
from adequa.studies.study import load_study

log = logging.getLogger("adequa")

_FINISHED_STATUSES = ("AWAITING REVIEW", "COMPLETED")
_PROLIFIC_ID = re.compile(r"\b[0-9a-f]{24}\b")


def sync_due_campaigns(store: Store) -> None:
    with store.read() as connection:
        due = connection.scalars(sa.select(campaigns.c.study_id).where(build_sync_due_condition()))
        study_ids = list(due)
    for study_id in study_ids:
        try:
            sync_campaign(store, study_id, if_due=True)
        except AdequaError:
            continue  # The study's dashboard shows the problem, and the next pass tries again.
        except Exception:
            log.exception("Study %d could not be brought up to date on Prolific.", study_id)


def sync_campaign(store: Store, study_id: int, *, if_due: bool = False) -> None:
    with ProlificClient() as prolific, acquire_sync_lease(store, study_id, if_due=if_due) as lease:
        run_sync(lease, prolific)


def run_sync(lease: SyncLease, prolific: ProlificClient) -> None:
    next_sync_time = time.time() + SYNC_SECONDS
    lease.update_campaign(next_sync_at=next_sync_time)
    try:
        is_finished = _reconcile_campaign(lease, prolific)
    except ServiceError as error:
        # An error message may contain a participant's id, which may be stored only in `personal`.
        lease.update_campaign(problem=_PROLIFIC_ID.sub("…", str(error)))
        raise
    lease.update_campaign(problem=None)
    if is_finished:
        lease.update_campaign(campaigns.c.next_sync_at == next_sync_time, next_sync_at=None)


def _reconcile_campaign(lease: SyncLease, prolific: ProlificClient) -> bool:
    """Run one sync, and return whether the campaign is finished and needs no further sync."""
    if lease.load_ledger().study.status == "stopped":
        lease.update_campaign(campaigns.c.wanted != "draft", wanted="stopped", lift=None)
    try:
        listing.ensure_draft_exists(lease, prolific)
    except RejectedError:
        _revert_to_draft(lease)
        raise
    if (remote_id := lease.load_campaign().remote_id) is None:
        return True
    # Apply a pause or stop first, so that it takes effect even if listing the submissions fails.
    remote = _pause_or_stop_study(lease, prolific, prolific.fetch_study(remote_id))
    remote_submissions = [] if remote.status == "UNPUBLISHED" else prolific.list_submissions(remote_id)
    submission_ids = payout.record_submissions(lease, remote_submissions)
    try:
        remote = _apply_target_status(
            lease,
            prolific,
            prolific.fetch_study(remote_id) if remote_submissions else remote,
            remote_submissions,
        )
    except RejectedError:
        payout.settle_payments(lease, prolific, submission_ids)
        raise
    lease.update_campaign(
        remote_status=remote.status,
        is_underpaying=remote.is_underpaying,
        vacated_count=_count_released_slots(remote_submissions),
    )
    payout.settle_payments(lease, prolific, submission_ids)
    campaign, ledger = lease.load_campaign(), lease.load_ledger()
    return (
        campaign.wanted in ("draft", "stopped")
        and not has_pending_call(campaign)
        and remote.status in ("UNPUBLISHED", *_FINISHED_STATUSES)
        and not any(submission.status in ACTIVE_STATUSES for submission in remote_submissions)
        and all(map(ledger.is_settled, ledger.prolific_accounts))
    )


def _pause_or_stop_study(lease: SyncLease, prolific: ProlificClient, remote: RemoteStudy) -> RemoteStudy:
    target_status = lease.load_campaign().wanted
    # A draft that was published on Prolific's own site has no confirmed budget, so it admits no participant.
    if remote.status == "ACTIVE" and target_status == "draft":
        return _transition_study(lease, prolific, remote, "PAUSE", lift="pause")
    if remote.status in ("ACTIVE", "PAUSED") and target_status == "stopped":
        return _transition_study(lease, prolific, remote, "STOP")
    return remote


def _apply_target_status(
    lease: SyncLease, prolific: ProlificClient, remote: RemoteStudy, remote_submissions: Sequence[Submission]
) -> RemoteStudy:
    campaign, ledger = lease.load_campaign(), lease.load_ledger()
    if campaign.wanted in ("draft", "stopped"):
        is_stale = campaign.wanted == "draft" and remote.status == "UNPUBLISHED"
        return listing.update_draft(prolific, campaign, remote) if is_stale else remote
    filled_slots = sum(
        submission.status not in (*LAPSED_STATUSES, "REJECTED") for submission in remote_submissions
    )
    has_just_ended = remote.status in _FINISHED_STATUSES and campaign.remote_status not in _FINISHED_STATUSES
    # All slots may have been filled since the last sync, and one of them released afterwards.
    peak_filled_slots = filled_slots + max(
        _count_released_slots(remote_submissions) - campaign.vacated_count, 0
    )
    if has_just_ended and peak_filled_slots < remote.places and campaign.lift != "stop":
        # It was stopped on Prolific's own site, and adding slots would reopen it.
        lease.update_campaign(wanted="stopped", lift=None, places=remote.places)
        return remote
    with lease.store.read() as connection:
        needed_answers = demand.estimate_needed_answers(connection, ledger.study)
    if not (
        campaign.wanted == "open"
        and ledger.study.status == "open"
        and needed_answers
        and ledger.can_pay_submission
    ):
        # A pause, unlike a stop, can be undone when an abandoned task is released.
        return (
            _transition_study(lease, prolific, remote, "PAUSE", lift="pause")
            if remote.status == "ACTIVE"
            else remote
        )
    if remote.status == "UNPUBLISHED":
        try:
            return _transition_study(
                lease, prolific, listing.update_draft(prolific, campaign, remote), "PUBLISH"
            )
        except RejectedError:
            # Prolific also rejects the call if an earlier one, whose response was lost, published the study.
            if prolific.fetch_study(remote.id).status == "UNPUBLISHED":
                _revert_to_draft(lease)
            raise
    if remote.status == "AWAITING REVIEW" and filled_slots < remote.places == campaign.places:
        # Prolific reassigns a released slot only while the study is active.
        remote = _transition_study(lease, prolific, remote, "START")
    remote = _add_participant_slots(lease, prolific, remote, needed_answers)
    remote = _add_screen_out_slots(
        lease, prolific, remote, sum(entry.status == "SCREENED OUT" for entry in remote_submissions)
    )
    if remote.status == "PAUSED" and lease.load_campaign().lift:
        remote = _transition_study(lease, prolific, remote, "START")
    if remote.status == "ACTIVE":
        lease.update_campaign(lift=None)
    return remote


def _count_released_slots(submissions: Sequence[Submission]) -> int:
    return sum(submission.status in ("RETURNED", "REJECTED") for submission in submissions)


def _add_participant_slots(
    lease: SyncLease, prolific: ProlificClient, remote: RemoteStudy, needed_answers: int
) -> RemoteStudy:
    def store_slot_count(tx: Transaction) -> int:
        update_campaign(tx, lease.study_id, campaigns.c.places < remote.places, places=remote.places)
        ledger = Ledger.load_accounts(tx.connection, load_study(tx.connection, lease.study_id))
        if ledger.campaign is None or ledger.campaign.wanted != "open":
            return 0
        needed_slots = demand.estimate_needed_submissions(
            ledger, needed_answers, ledger.campaign.tasks_per_submission
        )
        added_slots = min(
            needed_slots - ledger.unfilled_slot_count,
            int(ledger.get_available_cents(on_prolific=True)) // ledger.reward,
        )
        if (
            remote.status in _FINISHED_STATUSES
            and ledger.campaign.places == remote.places
            and ledger.unfilled_slot_count
        ):
            # A completed study reopens only if a slot is added. Admission still enforces the budget.
            added_slots = max(added_slots, 1)
        slot_count = ledger.campaign.places + max(added_slots, 0)
        update_campaign(tx, lease.study_id, places=slot_count)
        return int(slot_count)

    if (slot_count := lease.write(store_slot_count)) <= remote.places:
        return remote
    try:
        changes = {"total_available_places": slot_count}
        remote = lease.call_with_intent(
            lambda: prolific.update_study(remote.id, changes), remote_status="ACTIVE"
        )
    except RejectedError:
        lease.update_campaign(places=remote.places, remote_status=remote.status)
        raise
    lease.update_campaign(doubt_until=0, remote_status=remote.status)
    return remote


def _add_screen_out_slots(
    lease: SyncLease, prolific: ProlificClient, remote: RemoteStudy, screened_out_count: int
) -> RemoteStudy:
    campaign = lease.load_campaign()
    if not campaign.has_slots or remote.slots - screened_out_count >= listing.SPARE_SCREEN_OUT_SLOTS:
        return remote
    if remote.status == "PAUSED" and screened_out_count >= remote.slots:
        lease.update_campaign(lift="pause")
    slots = screened_out_count + lease.load_ledger().unfilled_slot_count + listing.SPARE_SCREEN_OUT_SLOTS
    return prolific.update_study(
        remote.id, {"completion_codes": listing.build_code_definitions(campaign, slots)}
    )


def _transition_study(
    lease: SyncLease, prolific: ProlificClient, remote: RemoteStudy, action: str, **intent: object
) -> RemoteStudy:
    remote = lease.call_with_intent(lambda: prolific.transition_study(remote.id, action), **intent)
    lease.update_campaign(doubt_until=0, remote_status=remote.status)
    return remote


def _revert_to_draft(lease: SyncLease) -> None:
    """Revert a campaign that Prolific rejected, so that a later sync cannot publish it unexpectedly."""
    lease.update_campaign(wanted="draft", confirmed=0, next_sync_at=None)
