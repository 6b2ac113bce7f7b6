"""Preservation of revoked links, erasures and payments across a restore.

They are applied to the staged copy of the backup, so erased data never reaches the live database.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import sqlalchemy as sa

from adequa.formats.tables.columns import format_truncated_list
from adequa.studies import api_tokens, management
from adequa.studies.backup.preserved_access import reapply_access_changes
from adequa.studies.models import Participant, Payout, ProlificSubmission, Record
from adequa.studies.participants.admission import format_participant_label
from adequa.studies.recruiting.ledger import ACTIVE_STATUSES, format_cents
from adequa.studies.recruiting.payment_sheet import PAYMENTS_UNDONE
from adequa.studies.recruiting.tables import payouts, seats
from adequa.studies.store import Store, Transaction
from adequa.studies.store.schema import events, participants, studies
from adequa.studies.study import HIDDEN, Study, list_studies, update_study

# In the order in which a bonus passes through them.
_BONUS_STATES = (None, "unknown", "sending", "sent", "paid")
# The prefixes of the events whose effect a restore keeps.
_PRESERVED_EVENT_PREFIXES = (
    management.REPORT_LINK_WITHDRAWN,
    management.INVITATION_REPLACED,
    PAYMENTS_UNDONE,
)


@dataclass(frozen=True)
class _StudyState:
    """The rows of one study in one database. The three dictionaries are keyed by participant id."""

    report_link: str | None
    events: set[tuple[float, str]]
    actors: dict[tuple[float, str], str | None]
    participants: dict[int, Participant]
    payouts: dict[int, Payout]
    submissions: dict[int, ProlificSubmission]


def reapply_changes(replaced: sa.Connection, staged: Store) -> list[str]:
    """Apply the revocations, erasures and payments in `replaced` to `staged`. Return warnings."""
    api_tokens.reapply_revocations(replaced, staged)
    # Match studies by link, which never changes. Another installation can have the same ids and names.
    query = sa.select(studies.c.link, studies.c.id).where(studies.c.status != HIDDEN)
    replaced_ids = dict(replaced.execute(query).all())
    warnings = staged.write(partial(reapply_access_changes, replaced))
    unknown_names = []
    for study in list_studies(staged):
        if study.link in replaced_ids:
            warnings += _reapply_study_changes(_load_state(replaced, replaced_ids[study.link]), staged, study)
        else:
            unknown_names.append(study.name)
    if unknown_names:
        warnings.append(
            f"The replaced database did not hold {format_truncated_list(unknown_names)}. Repeat any "
            "erasures, withdrawals of links and records of payments made there since the backup."
        )
    return warnings


def _reapply_study_changes(live: _StudyState, staged: Store, study: Study) -> Iterator[str]:
    with staged.read() as connection:
        saved = _load_state(connection, study.id)
    pairs = list(_match_participants(live, saved))
    staged.write(partial(_update_rows, study, live, saved, pairs), study.id)
    for live_row, saved_row in pairs:
        if live_row.step == "erased" and saved_row.step != "erased":
            management.erase_personal_data(
                staged, study, format_participant_label(saved_row.number), allow_unpaid=True
            )
    matched_ids = {live_row.id for live_row, _ in pairs}
    if cents := sum(row.cents for key, row in live.payouts.items() if key not in matched_ids):
        yield (
            f"{study.name}: {format_cents(study, cents)} was paid to participants who are not in the backup, "
            "and no longer counts against the budget."
        )


def _update_rows(
    study: Study,
    live: _StudyState,
    saved: _StudyState,
    pairs: list[tuple[Participant, Participant]],
    tx: Transaction,
) -> None:
    # The events are copied too, so that a later restore of another backup still preserves their effects.
    preserved_events = sorted(
        event for event in live.events - saved.events if event[1].startswith(_PRESERVED_EVENT_PREFIXES)
    )
    for timestamp, description in preserved_events:
        actor = live.actors[timestamp, description]
        tx.execute(sa.insert(events).values(study_id=study.id, at=timestamp, what=description, actor=actor))
    if any(description == management.REPORT_LINK_WITHDRAWN for _, description in preserved_events):
        update_study(tx, study.id, report_link=live.report_link)
    # After a restore of an older backup, `live` lacks events of `saved`, but can still hold later changes.
    last_saved_at = max((timestamp for timestamp, _ in saved.events), default=0.0)
    later_events = {description for timestamp, description in preserved_events if timestamp > last_saved_at}
    has_later_undo = any(description.startswith(PAYMENTS_UNDONE) for description in later_events)
    # Otherwise the backup is the newer state, as on a standby machine.
    is_live_newer = saved.events <= live.events
    for live_row, saved_row in pairs:
        is_link_newer = (
            is_live_newer
            or management.INVITATION_REPLACED + format_participant_label(live_row.number) in later_events
        )
        if is_link_newer and live_row.token != saved_row.token and saved_row.step != "erased":
            is_participant = participants.c.id == saved_row.id
            tx.execute(sa.update(participants).where(is_participant).values(token=live_row.token))
        payout, saved_payout = live.payouts.get(live_row.id), saved.payouts.get(saved_row.id)
        # A newer total is lower when a payment was undone.
        if payout and (
            is_live_newer or has_later_undo or not saved_payout or payout.cents > saved_payout.cents
        ):
            _replace_row(tx, payouts, saved_row.id, payout)
        submission, saved_submission = live.submissions.get(live_row.id), saved.submissions.get(saved_row.id)
        if (
            submission
            and saved_submission
            and _get_payment_stage(submission) > _get_payment_stage(saved_submission)
        ):
            _replace_row(tx, seats, saved_row.id, submission)


def _match_participants(live: _StudyState, saved: _StudyState) -> Iterator[tuple[Participant, Participant]]:
    """Yield the two rows of each participant. Numbers are reused after a restore or a simulation."""
    by_number = {row.number: row for row in live.participants.values()}
    for saved_row in saved.participants.values():
        if (live_row := by_number.get(saved_row.number)) is None:
            continue
        # Erasure and a replaced invitation change the token, but not the time of consent.
        is_same_enrollment = saved_row.consented_at in (None, live_row.consented_at)
        if live_row.token == saved_row.token or (is_same_enrollment and live_row.id == saved_row.id):
            yield live_row, saved_row


def _get_payment_stage(submission: ProlificSubmission) -> tuple[int, bool]:
    """Return a key that grows as a Prolific submission is reviewed and its bonus is paid."""
    return _BONUS_STATES.index(submission.bonus_state), submission.status not in (
        *ACTIVE_STATUSES,
        "AWAITING REVIEW",
    )


def _replace_row(tx: Transaction, table: sa.Table, participant_id: int, row: Record) -> None:
    tx.execute(sa.delete(table).where(table.c.participant_id == participant_id))
    tx.execute(sa.insert(table).values({**row._mapping, "participant_id": participant_id}))


def _load_state(connection: sa.Connection, study_id: int) -> _StudyState:
    in_study = participants.c.study_id == study_id

    def load_rows(table: sa.Table) -> dict[int, Any]:
        rows = connection.execute(sa.select(table).join(participants).where(in_study))
        return {row.participant_id: row for row in rows}

    history = connection.execute(sa.select(events).where(events.c.study_id == study_id))
    actors = {(event.at, event.what): event.actor for event in history}
    return _StudyState(
        events=set(actors),
        actors=actors,
        report_link=connection.scalar(sa.select(studies.c.report_link).where(studies.c.id == study_id)),
        participants={row.id: row for row in connection.execute(sa.select(participants).where(in_study))},
        payouts=load_rows(payouts),
        submissions=load_rows(seats),
    )
