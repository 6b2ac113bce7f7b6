"""Pauses, resumes and stops recruitment on Prolific, and applies other study changes to it."""

import time
from typing import Literal

import sqlalchemy as sa

from adequa.errors import AdequaError, ConflictError, InputError, NotFoundError
from adequa.studies.models import Participant
from adequa.studies.participants.admission import format_participant_label
from adequa.studies.recruiting.identity import SUBMISSION_ID_KEY
from adequa.studies.recruiting.ledger import (
    BONUS_WAIT_SECONDS,
    Ledger,
    find_campaign,
    format_cents,
    is_bonus_overdue,
)
from adequa.studies.recruiting.sync_lease import update_campaign
from adequa.studies.recruiting.tables import campaigns, seats
from adequa.studies.spec import StudySpec
from adequa.studies.store import Store, Transaction
from adequa.studies.store.schema import studies
from adequa.studies.study import Study, record_event

TargetStatus = Literal["open", "paused", "stopped"]


def set_recruiting_status(store: Store, study: Study, target_status: TargetStatus) -> None:
    """Pause, resume or stop recruitment on Prolific. The study's other links are not affected.

    Raises ConflictError if `study` is not published on Prolific, if a stopped campaign would be reopened, or
    if the sync fails.
    """

    def update_status(tx: Transaction) -> None:
        campaign = find_campaign(tx.connection, study.id)
        if campaign is None or campaign.wanted == "draft":
            raise ConflictError(f"{study.name} is not published on Prolific.")
        if campaign.wanted == "stopped" != target_status:
            raise ConflictError(f"{study.name} was stopped on Prolific. Only publishing it again reopens it.")
        _update_and_schedule_sync(
            tx,
            study,
            wanted=target_status,
            lift=campaign.lift or "pause" if target_status != "stopped" else None,
        )
        verb = {"open": "Resumed", "paused": "Paused", "stopped": "Stopped"}[target_status]
        record_event(tx, study.id, f"{verb} recruiting on Prolific")

    store.write(update_status, study.id)
    sync_pending_changes(store, study)


def stop_campaign(tx: Transaction, study: Study) -> None:
    """Mark the campaign as stopped, so that reopening the study does not resume recruitment.

    Call this in the transaction that stops the study or finds it past its closing date.
    """
    _update_and_schedule_sync(
        tx, study, campaigns.c.wanted.in_(["open", "paused"]), wanted="stopped", lift=None
    )


def pause_campaigns_after_restore(tx: Transaction) -> tuple[str, ...]:
    """Pause all open campaigns after a restore, and return the names of their studies.

    Prolific's state may be newer than the backup, so nothing may be spent until it has been reconciled.
    """
    is_open = campaigns.c.wanted == "open"
    paused_names = tuple(tx.connection.scalars(sa.select(studies.c.name).join(campaigns).where(is_open)))
    tx.execute(sa.update(campaigns).where(is_open).values(wanted="paused"))
    tx.execute(sa.update(campaigns).values(holder=None, held_until=0))
    # A draft whose creation was pending may exist on Prolific, so the next sync searches for it first.
    tx.execute(sa.update(campaigns).where(campaigns.c.remote_id.is_(None)).values(doubt_until=time.time()))
    is_bonus_unsent = sa.func.coalesce(seats.c.bonus_state, "unknown") == "unknown"
    tx.execute(sa.update(seats).where(is_bonus_unsent).values(bonus_state="unknown", bonus_at=time.time()))
    return paused_names


def sync_pending_changes(store: Store, study: Study) -> None:
    """Run the study's scheduled Prolific sync now, if it has one. Raises ConflictError if it fails."""
    with store.read() as connection:
        campaign = find_campaign(connection, study.id)
    if campaign is None or campaign.next_sync_at is None:
        return
    from adequa.studies.recruiting.sync import sync_campaign

    try:
        sync_campaign(store, study.id)
    except AdequaError as error:
        raise ConflictError(
            f"The change is saved here, but Prolific is not up to date: {error} "
            "A running server that has the token keeps trying."
        ) from None


def force_sync(store: Store, study: Study) -> None:
    """Sync `study` with Prolific now. Raises ConflictError if it has no campaign."""
    from adequa.studies.recruiting.sync import sync_campaign

    if not store.write(lambda tx: _update_and_schedule_sync(tx, study), study.id):
        raise ConflictError(f"{study.name} is not on Prolific.")
    sync_campaign(store, study.id)


def validate_new_terms(tx: Transaction, study: Study, old_spec: StudySpec) -> None:
    """Validate the reward and budget of `study` against the commitments made under `old_spec`.

    Raises InputError if the reward changes after publication on Prolific, if it is lowered after participants
    have joined, or if the budget is below the committed amount.
    """
    new_spec, ledger = study.spec, Ledger.load_accounts(tx.connection, study)
    is_published = ledger.campaign is not None and ledger.campaign.wanted != "draft"
    if is_published and (new_spec.reward, new_spec.currency) != (old_spec.reward, old_spec.currency):
        raise InputError("The reward cannot change once the study is published on Prolific.")
    is_lowered = new_spec.reward_cents < old_spec.reward_cents or (
        old_spec.reward and new_spec.currency != old_spec.currency
    )
    if is_lowered and ledger.accounts and not study.simulated:
        raise InputError("People have joined for this reward, so it can only be raised.")
    has_changed = (new_spec.reward, new_spec.budget, new_spec.fee_rate) != (
        old_spec.reward,
        old_spec.budget,
        old_spec.fee_rate,
    )
    if has_changed and new_spec.budget_cents is not None and new_spec.budget_cents < ledger.committed:
        raise InputError(
            f"The budget cannot be below the {format_cents(study, ledger.committed)} earned or under way."
        )


def check_no_recruiting(tx: Transaction, study: Study) -> None:
    """Raise ConflictError if `study` is published on Prolific."""
    campaign = find_campaign(tx.connection, study.id)
    if campaign and campaign.wanted != "draft":
        raise ConflictError(f"{study.name} is published on Prolific. Simulate on a new study.")


def get_keys_needed_for_payment(tx: Transaction, study: Study, participant: Participant) -> list[str]:
    """Return the keys of the `personal` table that erasure must keep until `participant` is paid.

    Raises ConflictError if the requester owes the participant a manual payment.
    """
    ledger = Ledger.load_accounts(tx.connection, study)
    account = ledger.find_account(participant)
    if account is None or participant.simulated or ledger.is_settled(account):
        return []
    if account.status:
        return [SUBMISSION_ID_KEY]
    raise ConflictError(
        f"{format_participant_label(participant.number)} is owed "
        f"{format_cents(study, ledger.get_owed_cents(account))}, and could not be paid once erased. Pay "
        "them, record it as paid, and erase them then."
    )


def close_campaign(store: Store, study: Study) -> None:
    """Prepare `study` for deletion: stop it on Prolific, and delete an unpublished draft there.

    Raises ConflictError if any participant is unpaid or still has an active submission.
    """
    with store.read() as connection:
        ledger = Ledger.load_accounts(connection, study)
    if owed_cents := sum(
        ledger.get_owed_cents(account)
        for account in ledger.accounts
        if not (account.status or account.simulated)
    ):
        raise ConflictError(
            f"People are owed {format_cents(study, owed_cents)}, and deleting {study.name} would lose "
            "the record of it. Pay them from the payment sheet, record it as paid, and delete the study then."
        )
    if ledger.campaign is None:
        return
    store.write(lambda tx: stop_campaign(tx, study), study.id)
    sync_pending_changes(store, study)
    with store.read() as connection:
        campaign = find_campaign(connection, study.id)
    if campaign and campaign.next_sync_at is not None:
        raise ConflictError(
            f"{study.name} is stopped on Prolific, but people there are still at work or not yet paid. "
            "Delete it when they are."
        )
    if campaign and campaign.remote_id and campaign.remote_status == "UNPUBLISHED":
        from adequa.services.http import RejectedError
        from adequa.services.prolific import ProlificClient

        with ProlificClient() as prolific:
            try:
                prolific.delete_draft(campaign.remote_id)
            except RejectedError as error:
                if error.status != 404:
                    raise


def resolve_bonus(store: Store, study: Study, rater: str, *, arrived: bool) -> None:
    """Record whether an unconfirmed bonus `arrived`. If it did not, it is sent again.

    Raises NotFoundError if `rater` has no such bonus, and ConflictError if it is too early to resend it.
    """

    def record_outcome(tx: Transaction) -> None:
        ledger = Ledger.load_accounts(tx.connection, study)
        account = next(
            (
                candidate
                for candidate in ledger.prolific_accounts
                if format_participant_label(candidate.number) == rater.lower()
            ),
            None,
        )
        if account is None or not ledger.has_unconfirmed_bonus(account):
            raise NotFoundError(f"No bonus for {rater!r} is in doubt.")
        if not arrived and not is_bonus_overdue(account):
            raise ConflictError(
                f"Prolific may still be paying this bonus. Give it {BONUS_WAIT_SECONDS // 60} minutes."
            )
        is_participant = seats.c.participant_id == account.id
        tx.execute(sa.update(seats).where(is_participant).values(bonus_state="paid" if arrived else None))
        _update_and_schedule_sync(tx, study)
        record_event(
            tx, study.id, f"Said that the bonus for {rater} {'was paid' if arrived else 'never arrived'}"
        )

    store.write(record_outcome, study.id)
    sync_pending_changes(store, study)


def _update_and_schedule_sync(
    tx: Transaction, study: Study, *where: sa.ColumnElement[bool], **values: object
) -> bool:
    """Update the study's campaign with `values` and make a sync due. Return whether a row matched `where`."""
    return update_campaign(tx, study.id, *where, next_sync_at=0, **values)
