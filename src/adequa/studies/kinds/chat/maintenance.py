"""Periodic chat maintenance on every server: presence, waiting rooms, and engine and partner timeouts."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import sqlalchemy as sa

from adequa.studies.deadlines import has_timed_out, is_expired
from adequa.studies.kinds.chat import game, lobby, messaging
from adequa.studies.kinds.chat.spec import MAX_FALLBACK_SECONDS, get_chat_spec
from adequa.studies.kinds.chat.tables import members, messages, samples, teams, translations, trials
from adequa.studies.store import Transaction
from adequa.studies.store.schema import participants, studies
from adequa.studies.study import Study, increment_revision

HEARTBEAT_SECONDS = 5
# The idle timeout of a team whose pages are still connected.
IDLE_TIMEOUT_MINUTES = 15
# A member without a heartbeat for this long is marked as absent.
_STALE_SECONDS = 3 * HEARTBEAT_SECONDS

# Updates a study and returns the ids of the participants to notify.
MaintenanceJob = Callable[[Transaction, Study], Iterable[int]]

_NOW = sa.bindparam("now", type_=sa.Double)
_STUDIES_WITH_WAITING_MEMBERS = sa.select(members.c.study_id).where(members.c.waiting_since > 0).distinct()
_TEAMS_WITH_OVERDUE_MESSAGES = (
    sa.select(teams.c.study_id, teams.c.id)
    .join(messages)
    .where(is_expired(messages.c.wait_until, _NOW, MAX_FALLBACK_SECONDS))
    .distinct()
)
_EXPIRED_CLAIMS = (
    sa.select(translations.c.message_id)
    .where(is_expired(translations.c.claimed_until, _NOW, messaging.CLAIM_SECONDS))
    .limit(1)
)
_IS_PLAYING = members.c.team_id.in_(sa.select(teams.c.id).where(teams.c.state == "playing"))
_ABSENT_PLAYERS = sa.select(members).where(_IS_PLAYING, ~members.c.present)
_CHANGED_SAMPLES = (
    sa.select(samples.c.study_id, samples.c.rating_study_id, studies.c.refreshed_mark)
    .join(studies, samples.c.rating_study_id == studies.c.id)
    .where(samples.c.seen_mark.is_distinct_from(studies.c.refreshed_mark))
)


def mark_presence(tx: Transaction, participant_ids: list[int], now: float, *, present: bool) -> None:
    _update_unlocked_members(tx, members.c.participant_id.in_(participant_ids), present=present, seen_at=now)


def record_heartbeat(tx: Transaction, connected_ids: list[int], now: float) -> None:
    """Mark `connected_ids` as present, and members with a stale heartbeat as absent."""
    mark_presence(tx, connected_ids, now, present=True)
    _update_unlocked_members(
        tx, members.c.present & has_timed_out(members.c.seen_at, now, _STALE_SECONDS), present=False
    )


def _update_unlocked_members(tx: Transaction, condition: sa.ColumnElement[bool], **values: object) -> None:
    unlocked_ids = (
        sa.select(members.c.participant_id).where(condition).with_for_update(skip_locked=True).correlate(None)
    )
    tx.execute(sa.update(members).where(members.c.participant_id.in_(unlocked_ids)).values(**values))


def has_present_members(connection: sa.Connection) -> bool:
    return (
        connection.execute(sa.select(members.c.participant_id).where(members.c.present).limit(1)).first()
        is not None
    )


def has_abandoned_translations(connection: sa.Connection, now: float) -> bool:
    return connection.execute(_EXPIRED_CLAIMS, {"now": now}).first() is not None


def find_due_jobs(
    connection: sa.Connection, get_study: Callable[[int], Study], now: float, server_started_at: float
) -> Iterator[tuple[int, MaintenanceJob]]:
    """Yield each due job with its study id. This server's downtime does not count as absence."""
    for study_id, team_id in connection.execute(_TEAMS_WITH_OVERDUE_MESSAGES, {"now": now}).all():
        yield study_id, partial(_deliver_overdue_messages, team_id=team_id, now=now)
    for study_id in connection.scalars(_STUDIES_WITH_WAITING_MEMBERS).all():
        yield study_id, partial(lobby.match_waiting_players, now=now)
    for member in connection.execute(_ABSENT_PLAYERS).all():
        timeout_seconds = 60 * get_chat_spec(get_study(member.study_id)).absence_minutes
        if server_started_at < now - timeout_seconds and has_timed_out(member.seen_at, now, timeout_seconds):
            yield member.study_id, partial(_remove_absent_player, participant_id=member.participant_id)
    if server_started_at < now - 60 * IDLE_TIMEOUT_MINUTES:
        for study_id, team_id, trial in connection.execute(_select_stalled_teams(now)).all():
            yield study_id, partial(_end_stalled_session, team_id=team_id, trial_number=trial)
    for study_id, rating_study_id, version_key in connection.execute(_CHANGED_SAMPLES).all():
        yield (
            study_id,
            partial(_record_sample_version, rating_study_id=rating_study_id, version_key=version_key),
        )


def _select_stalled_teams(now: float) -> sa.Select[Any, Any, Any]:
    timeout_seconds = 60 * IDLE_TIMEOUT_MINUTES
    changed_at = sa.func.coalesce(trials.c.ended_at, trials.c.started_at)
    is_recent = ~has_timed_out(messages.c.sent_at, now, timeout_seconds)
    return (
        sa.select(teams.c.study_id, teams.c.id, teams.c.trial)
        .join(trials, (trials.c.team_id == teams.c.id) & (trials.c.number == teams.c.trial))
        .where(teams.c.state == "playing", has_timed_out(changed_at, now, timeout_seconds))
        .where(~sa.exists().where(messages.c.team_id == teams.c.id, is_recent))
    )


def _deliver_overdue_messages(tx: Transaction, study: Study, team_id: int, now: float) -> Iterable[int]:
    return messaging.deliver_due_messages(tx, study, game.load_team(tx, team_id), now)


def _remove_absent_player(tx: Transaction, study: Study, participant_id: int) -> Iterable[int]:
    member = lobby.find_member(tx.connection, participant_id)
    if member is None or member.present or member.team_id is None:
        return ()
    lobby.leave_chat(
        tx, study, tx.execute(sa.select(participants).where(participants.c.id == participant_id)).one()
    )
    return game.get_player_ids(game.load_team(tx, member.team_id))


def _end_stalled_session(tx: Transaction, study: Study, team_id: int, trial_number: int) -> Iterable[int]:
    """Abort an idle team's session. The player who acted last is not counted as having left."""
    team = game.load_team(tx, team_id)
    if (team.state, team.trial) != ("playing", trial_number):
        return ()
    trial = game.load_current_trial(tx, team)
    senders = sa.select(messages.c.by_first).where(
        messages.c.team_id == team_id, messages.c.trial == trial_number
    )
    by_first = tx.execute(senders.order_by(messages.c.sequence.desc()).limit(1)).scalar()
    last_sender_id = None if by_first is None else team.first_id if by_first else team.second_id
    last_active_id = trial.ready_id if trial.ended_at else last_sender_id
    game.abort_session(
        tx,
        study,
        team,
        tuple(
            participant_id for participant_id in game.get_player_ids(team) if participant_id != last_active_id
        ),
    )
    return game.get_player_ids(team)


def _record_sample_version(
    tx: Transaction, study: Study, rating_study_id: int, version_key: str
) -> Iterable[int]:
    """Store the rating study's `version_key`, and invalidate the chat study's cached results."""
    tx.execute(
        sa.update(samples).where(samples.c.rating_study_id == rating_study_id).values(seen_mark=version_key)
    )
    increment_revision(tx, study.id)
    return ()
