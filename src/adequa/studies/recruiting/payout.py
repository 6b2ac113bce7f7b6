"""Approves submissions and pays bonuses on Prolific. It never rejects a submission."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

import sqlalchemy as sa

from adequa.services.http import RejectedError, ServiceError, UnavailableError, UnknownOutcomeError
from adequa.services.prolific import ProlificClient, Submission
from adequa.studies.models import Account
from adequa.studies.participants import tasks
from adequa.studies.participants.admission import format_participant_label
from adequa.studies.recruiting import identity
from adequa.studies.recruiting.ledger import (
    ACTIVE_STATUSES,
    Ledger,
    count_payable_answers,
    credit_unpaid_answers,
    is_bonus_overdue,
    is_timed_out_unpaid,
)
from adequa.studies.recruiting.sync_lease import SyncLease, update_campaign
from adequa.studies.recruiting.tables import seats
from adequa.studies.store import Transaction
from adequa.studies.store.schema import participants, personal
from adequa.studies.study import load_study

# How long the participant of a timed-out submission has to return or complete it, before it is approved.
TIMEOUT_GRACE_SECONDS = 24 * 3600


def record_submissions(lease: SyncLease, submissions: Sequence[Submission]) -> dict[int, str]:
    """Store the status of each of `submissions`, and return the submission ids by participant id."""
    campaign = lease.load_campaign()

    def store_statuses(tx: Transaction) -> dict[int, str]:
        unmatched = {
            identity.hash_submission_id(campaign, submission.id): submission for submission in submissions
        }
        ledger = Ledger.load_accounts(tx.connection, load_study(tx.connection, lease.study_id))
        digests = identity.load_personal_values(tx.connection, lease.study_id, identity.SUBMISSION_ID_KEY)
        submission_ids = {}
        for account in ledger.prolific_accounts:
            if submission := unmatched.pop(digests.get(account.id, ""), None):
                submission_ids[account.id] = submission.id
                if submission.status != account.status:
                    _set_status(tx, ledger, account, submission.status)
        statuses = [submission.status for submission in unmatched.values()]
        # Erased participants are still in Prolific's list, and must not count as unmatched submissions.
        for account in ledger.prolific_accounts:
            if account.id not in digests and account.status in statuses:
                statuses.remove(account.status)
        unmatched_count = statuses.count("AWAITING REVIEW") + statuses.count("APPROVED")
        unmatched_cents = (
            unmatched_count * ledger.reward + statuses.count("SCREENED OUT") * campaign.screen_reward
        )
        update_campaign(tx, lease.study_id, strangers=unmatched_count, stray=unmatched_cents)
        # A returned submission or a stop releases budget, which may pay for late answers.
        credit_unpaid_answers(tx, ledger.study)
        return submission_ids

    return lease.write(store_statuses)


def _set_status(tx: Transaction, ledger: Ledger, account: Account, status: str) -> None:
    _update_submission(tx, account, status=status)
    if status not in ACTIVE_STATUSES and account.step not in ("done", "screened_out", "erased"):
        # End the participant's work, so that their earnings are final before payment.
        tasks.expire_lease(tx, ledger.study, account)
        ended = {"step": "done", "reason": account.reason or "finished", "finished_at": time.time()}
        tx.execute(sa.update(participants).where(participants.c.id == account.id).values(**ended))


def settle_payments(lease: SyncLease, prolific: ProlificClient, submission_ids: Mapping[int, str]) -> None:
    """Send all due approvals, return requests and bonuses to Prolific.

    `submission_ids` maps participant ids to Prolific's ids. A rejected call does not block the others: the
    last RejectedError is raised at the end.
    """
    last_error: ServiceError | None = None
    for step in (
        _reconcile_restored_bonus,
        _handle_timeout,
        _approve_submission,
        _request_return,
        _pay_bonus,
    ):
        ledger = lease.load_ledger()
        for account in ledger.prolific_accounts:
            try:
                if account.id in submission_ids:
                    step(lease, prolific, ledger, account, submission_ids[account.id])
            except RejectedError as error:
                last_error = RejectedError(f"Paying {format_participant_label(account.number)}: {error}")
    _delete_erased_digests(lease)
    if last_error:
        raise last_error


def _reconcile_restored_bonus(
    lease: SyncLease, prolific: ProlificClient, ledger: Ledger, account: Account, submission_id: str
) -> None:
    """Resolve a bonus whose state is "unknown" after a restore, from Prolific's record of the submission."""
    if account.bonus_state != "unknown" or account.status in ACTIVE_STATUSES or ledger.is_settled(account):
        return
    remote_cents = prolific.fetch_submission(submission_id).bonus_cents
    # A bonus below the expected amount was paid manually by the requester.
    expected_cents = ledger.get_owed_cents(account)
    if account.status == "AWAITING REVIEW":
        wage = ledger.compute_wage(count_payable_answers(account))
        expected_cents = wage - ledger.reward if wage > ledger.reward else wage
    if remote_cents >= max(expected_cents, 1):
        lease.write(
            lambda tx: _update_submission(tx, account, bonus_state="paid", bonus=remote_cents, bonus_base=0)
        )
    elif is_bonus_overdue(account):
        lease.write(lambda tx: _update_submission(tx, account, bonus_state=None))


def _handle_timeout(
    lease: SyncLease, prolific: ProlificClient, ledger: Ledger, account: Account, submission_id: str
) -> None:
    """Approve a timed-out submission with complete work, or else request its return.

    If pay is still owed after TIMEOUT_GRACE_SECONDS, approve it. It gets no bonus in this status, since the
    participant could then complete it and be paid again.
    """
    if not is_timed_out_unpaid(account) or account.bonus_state == "unknown":
        return
    is_new = account.timed_out_at is None
    is_overdue = (
        account.timed_out_at is not None
        and account.timed_out_at < time.time() - TIMEOUT_GRACE_SECONDS
        and ledger.get_owed_cents(account)
    )
    if not (is_new or is_overdue):
        return
    # Prolific's API documents neither call for this status. A rejected approval is retried when overdue.
    if is_overdue or ledger.can_approve(account):
        with suppress(RejectedError):
            prolific.approve_submission(submission_id)
            lease.write(lambda tx: _update_submission(tx, account, status="APPROVED"))
            return
    lease.write(lambda tx: _update_submission(tx, account, timed_out_at=time.time()))
    if is_new:
        with suppress(RejectedError):
            prolific.request_return(
                submission_id,
                "This submission timed out. Once you return it, a bonus pays for submitted tasks.",
            )


def _request_return(
    lease: SyncLease, prolific: ProlificClient, ledger: Ledger, account: Account, submission_id: str
) -> None:
    """Ask for the return of a submission that was completed after a bonus had paid for its work."""
    is_paid = account.status == "AWAITING REVIEW" and account.bonus and not ledger.can_approve(account)
    if is_paid and not prolific.fetch_submission(submission_id).return_requested:
        prolific.request_return(submission_id, "A bonus has already paid for the work of this submission.")


def _approve_submission(
    lease: SyncLease, prolific: ProlificClient, ledger: Ledger, account: Account, submission_id: str
) -> None:
    if (
        account.status == "AWAITING REVIEW"
        and account.bonus_state != "unknown"
        and ledger.can_approve(account)
    ):
        prolific.approve_submission(submission_id)
        lease.write(lambda tx: _update_submission(tx, account, status="APPROVED"))


def _pay_bonus(
    lease: SyncLease, prolific: ProlificClient, ledger: Ledger, account: Account, submission_id: str
) -> None:
    cents = ledger.get_owed_cents(account)
    is_final = account.status in ("APPROVED", "RETURNED", "SCREENED OUT")
    is_due = cents and account.bonus_state is None and is_final
    if not is_due and account.bonus_state not in ("sending", "sent"):
        return
    remote = prolific.fetch_submission(submission_id)
    if account.bonus and remote.bonus_cents >= (account.bonus_base or 0) + account.bonus:
        lease.write(lambda tx: _update_submission(tx, account, bonus_state="paid"))
        return
    if (
        not is_due
        or remote.status != account.status
        or ledger.campaign is None
        or not ledger.campaign.remote_id
    ):
        return
    bonus_id = prolific.prepare_bonus(ledger.campaign.remote_id, submission_id, cents)
    intent = {"bonus": cents, "bonus_base": remote.bonus_cents, "bonus_at": time.time()}
    lease.write(lambda tx: _update_submission(tx, account, bonus_state="sending", **intent))
    try:
        prolific.pay_bonus(bonus_id)
    except (RejectedError, UnavailableError):
        lease.write(lambda tx: _update_submission(tx, account, bonus_state=None, bonus=0))
        raise
    except UnknownOutcomeError as error:
        # The state stays "sending", until Prolific lists the bonus or the requester resolves it.
        raise UnknownOutcomeError(
            f"{error} The bonus for {format_participant_label(account.number)} is not sent again."
        ) from None
    lease.write(lambda tx: _update_submission(tx, account, bonus_state="sent"))


def _delete_erased_digests(lease: SyncLease) -> None:
    """Delete the submission digests of erased participants, which were kept until they were paid."""
    ledger = lease.load_ledger()
    settled_ids = [
        account.id
        for account in ledger.prolific_accounts
        if account.step == "erased" and ledger.is_settled(account)
    ]
    deletion = sa.delete(personal).where(personal.c.participant_id.in_(settled_ids))
    if settled_ids and lease.write(lambda tx: tx.execute(deletion).rowcount) > 0:
        lease.store.purge_deleted_data()


def _update_submission(tx: Transaction, account: Account, **values: object) -> None:
    tx.execute(sa.update(seats).where(seats.c.participant_id == account.id).values(**values))
