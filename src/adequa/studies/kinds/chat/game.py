"""A team's trial lifecycle: starting a trial, picking a picture, continuing, crediting and ending.

Callers pass the server's time as `now`. A player's action returns the ids of the participants to notify.
"""

import secrets
from typing import Any

import sqlalchemy as sa

from adequa.errors import ConflictError, NotFoundError
from adequa.studies.kinds.chat import pictures
from adequa.studies.kinds.chat.models import Team, Trial
from adequa.studies.kinds.chat.spec import get_chat_spec
from adequa.studies.kinds.chat.tables import members, teams, trials
from adequa.studies.models import Participant
from adequa.studies.participants import pool, tasks
from adequa.studies.store import Transaction
from adequa.studies.store.schema import assignments, participants
from adequa.studies.store.schema import tasks as task_rows
from adequa.studies.study import Study, increment_revision

_INCREMENT_CLOCK = sa.update(teams).values(clock=teams.c.clock + 1).returning(teams)
_TEAM_BY_ID = sa.select(teams).where(teams.c.id == sa.bindparam("team"))
_INCREMENT_TEAM_CLOCK = _INCREMENT_CLOCK.where(teams.c.id == sa.bindparam("team"))
_INCREMENT_PARTICIPANT_CLOCK = _INCREMENT_CLOCK.where(
    teams.c.id
    == sa.select(members.c.team_id)
    .where(members.c.participant_id == sa.bindparam("participant"))
    .scalar_subquery()
)
_TRIAL_KEY = (trials.c.team_id == sa.bindparam("team"), trials.c.number == sa.bindparam("trial"))
_SELECT_TRIAL, _UPDATE_TRIAL = sa.select(trials).where(*_TRIAL_KEY), sa.update(trials).where(*_TRIAL_KEY)
_UPDATE_TEAM = sa.update(teams).where(teams.c.id == sa.bindparam("team"))
_FIRST_LEASED_ASSIGNMENT = (
    sa.select(sa.func.min(assignments.c.id))
    .join(task_rows)
    .where(task_rows.c.participant_id == sa.bindparam("participant"), task_rows.c.state == "leased")
)
_UPDATE_ASSIGNMENT = sa.update(assignments).where(assignments.c.id == sa.bindparam("slot"))
_INCREMENT_ANSWERED = (
    sa.update(participants)
    .where(participants.c.id == sa.bindparam("participant"))
    .values(answered=participants.c.answered + 1)
)
_SELECT_PLAYERS = sa.select(participants).where(
    participants.c.id.in_([sa.bindparam("first"), sa.bindparam("second")])
)
_INSERT_TRIAL, _INSERT_TASK = sa.insert(trials), sa.insert(task_rows).returning(task_rows.c.id)


def load_team(tx: Transaction, team_id: int) -> Team:
    """Return the team's row. Raises NotFoundError if it was deleted."""
    if (team := tx.execute(_TEAM_BY_ID, {"team": team_id}).first()) is None:
        raise NotFoundError("This team no longer exists.")
    return team


def increment_clock(tx: Transaction, team: Team) -> None:
    """Increment `team.clock`, the version counter of the chat state, so that both players reload it.

    For a player's own action, `increment_active_team_clock` does this.
    """
    tx.execute(_INCREMENT_TEAM_CLOCK, {"team": team.id}).close()


def increment_active_team_clock(tx: Transaction, participant_id: int) -> Team:
    """Return the participant's team, incrementing its clock.

    Raises ConflictError unless the team is playing.
    """
    team = tx.execute(_INCREMENT_PARTICIPANT_CLOCK, {"participant": participant_id}).first()
    if team is None or team.state != "playing":
        raise ConflictError("This chat is not open.")
    return team


def get_player_ids(team: Team) -> tuple[int, int]:
    return team.first_id, team.second_id


def load_players(tx: Transaction, first_id: int, second_id: int) -> list[Participant]:
    return list(tx.execute(_SELECT_PLAYERS, {"first": first_id, "second": second_id}))


def load_current_trial(tx: Transaction, team: Team) -> Trial:
    return tx.execute(_SELECT_TRIAL, {"team": team.id, "trial": team.trial}).one()


def start_next_trial(tx: Transaction, study: Study, team: Team, now: float) -> None:
    """Insert the team's next trial, or end the session if it is complete or was stopped."""
    number = team.trial + 1
    if number > get_chat_spec(study).session_length:
        end_session(tx, study, team, "completed")
        return
    if study.status == "stopped" or any(
        player.excluded for player in load_players(tx, *get_player_ids(team))
    ):
        end_session(tx, study, team, "stopped")
        return
    trial: dict[str, object] = {
        "team_id": team.id,
        "number": number,
        "first_asks": (number + team.number) % 2 == 0,
    }
    if not get_chat_spec(study).free_chat:
        picture_urls = pictures.select_trial_pictures(tx.connection, study.id, team.seed, number)
        pool.shuffler.shuffle(picture_urls)
        trial |= {"pictures": picture_urls, "target": secrets.randbelow(len(picture_urls))}
    tx.execute(_INSERT_TRIAL, trial | {"started_at": now})
    tx.execute(_UPDATE_TEAM, {"team": team.id, "trial": number, "state": "playing"})


def pick_picture(
    tx: Transaction, study: Study, participant_id: int, trial_number: int, picture: int, now: float
) -> tuple[int, ...]:
    """Store the asker's choice, close the trial and return the ids of the participants to notify.

    A stale `trial_number` is ignored. Raises ConflictError if the participant is not the asker.
    """
    team = increment_active_team_clock(tx, participant_id)
    trial = load_current_trial(tx, team)
    if trial.number != trial_number or trial.ended_at is not None:
        return ()
    if trial.pictures is None or trial.first_asks != (participant_id == team.first_id):
        raise ConflictError("Only the asker picks a picture.")
    close_trial(tx, study, team, now, picked=picture)
    return get_player_ids(team)


def close_trial(tx: Transaction, study: Study, team: Team, now: float, **outcome: Any) -> None:
    """Store the trial's `outcome`, and move one leased assignment per player to a submitted task.

    The submitted task is what the player is paid for.
    """
    tx.execute(_UPDATE_TRIAL, {"team": team.id, "trial": team.trial, "ended_at": now, **outcome})
    for participant_id in sorted(get_player_ids(team)):
        if assignment_id := tx.execute(_FIRST_LEASED_ASSIGNMENT, {"participant": participant_id}).scalar():
            task = {
                "study_id": study.id,
                "participant_id": participant_id,
                "token": secrets.token_urlsafe(12),
            }
            inserted = tx.execute(
                _INSERT_TASK, task | {"state": "submitted", "leased_at": now, "expires_at": now}
            )
            tx.execute(_UPDATE_ASSIGNMENT, {"slot": assignment_id, "task_id": inserted.scalar_one()})
            tx.execute(_INCREMENT_ANSWERED, {"participant": participant_id})


def confirm_continue(
    tx: Transaction, study: Study, participant_id: int, trial_number: int, now: float
) -> tuple[int, ...]:
    """Record a press of Continue, and start the next trial once both players have pressed it.

    Returns the ids of the participants to notify.
    """
    team = increment_active_team_clock(tx, participant_id)
    trial = load_current_trial(tx, team)
    if trial.number != trial_number or trial.ended_at is None or trial.ready_id == participant_id:
        return ()
    if trial.ready_id is None:
        tx.execute(_UPDATE_TRIAL, {"team": team.id, "trial": trial_number, "ready_id": participant_id})
    else:
        start_next_trial(tx, study, team, now)
    return get_player_ids(team)


def abort_session(tx: Transaction, study: Study, team: Team, departed_ids: tuple[int, ...]) -> None:
    """End the team's session because `departed_ids` left. After the last trial it counts as completed."""
    if (
        team.trial == get_chat_spec(study).session_length
        and load_current_trial(tx, team).ended_at is not None
    ):
        end_session(tx, study, team, "completed")
    else:
        end_session(tx, study, team, "left" if team.trial else "unmet", departed_ids)


def end_session(
    tx: Transaction, study: Study, team: Team, state: str, departed_ids: tuple[int, ...] = ()
) -> None:
    """Set the team's final `state`, and release its leased trials and reserved budget.

    `departed_ids` are the participants who ended the session.
    """
    tx.execute(_UPDATE_TEAM, {"team": team.id, "state": state})
    default_outcome = {"completed": "enough", "left": "partner_left", "unmet": "no_partner"}.get(state, state)
    for player in load_players(tx, *get_player_ids(team)):
        tasks.release_tasks(tx, study, player)
        outcome = "finished" if player.id in departed_ids else default_outcome
        is_player = members.c.participant_id == player.id
        tx.execute(sa.update(members).where(is_player).values(outcome=outcome, waiting_since=None))
    increment_revision(tx, study.id)
