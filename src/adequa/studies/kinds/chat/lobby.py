"""Team formation, by invitation or in the waiting room, with balanced conditions."""

import secrets
from collections import Counter
from typing import NamedTuple, cast

import sqlalchemy as sa

from adequa.errors import ConflictError, InputError, LimitError
from adequa.limits import MAX_INVITATIONS
from adequa.studies.deadlines import has_timed_out
from adequa.studies.kinds.chat import game
from adequa.studies.kinds.chat.models import Member, Team, WaitingMember
from adequa.studies.kinds.chat.spec import get_chat_spec
from adequa.studies.kinds.chat.tables import members, teams
from adequa.studies.models import Participant
from adequa.studies.participants import admission, pool, tasks
from adequa.studies.recruiting import ledger
from adequa.studies.store import Store, Transaction
from adequa.studies.store.schema import participants
from adequa.studies.study import Study, increment_revision, load_study

# The maximum delay of a cross-language pair while the control condition has the fewest teams.
_BALANCE_TIMEOUT_SECONDS = 45
_SELECT_MEMBER = sa.select(members).where(members.c.participant_id == sa.bindparam("participant"))
_UPDATE_MEMBER = sa.update(members).where(members.c.participant_id == sa.bindparam("participant"))


class Invitation(NamedTuple):
    team: int
    rater: str
    language: str
    token: str


def find_member(connection: sa.Connection, participant_id: int) -> Member | None:
    return connection.execute(_SELECT_MEMBER, {"participant": participant_id}).first()


def invite_teams(store: Store, study: Study, count: int) -> list[Invitation]:
    """Create `count` teams with two personal links each, and return their invitations.

    An invited participant is matched only with their teammate. Raises LimitError if `count` is out of range,
    and ConflictError if the study holds simulated data.
    """
    if not 1 <= count <= MAX_INVITATIONS // 2:
        raise LimitError(f"Invite from 1 to {MAX_INVITATIONS // 2:,} teams at a time.")

    def insert_teams(tx: Transaction) -> int:
        for _ in range(count):
            condition = pool.shuffler.choice(find_least_used_conditions(tx.connection, study))
            players = [admission.create_participant(tx, study, invited=True) for _ in range(2)]
            for player, language in zip(players, get_team_languages(study, condition), strict=True):
                tx.execute(sa.insert(members), _build_member_row(study, player.id, language))
            number = _insert_team(tx, study, players[0].id, players[1].id, condition).number
        return int(number)

    if study.simulated:
        raise ConflictError(f"{study.name} holds a rehearsal. Clear it before you invite people.")
    last_number = store.write(insert_teams, study.id)
    with store.read() as connection:
        return [
            each
            for each in load_invitations(connection, study)
            if last_number - count < each.team <= last_number
        ]


def load_invitations(connection: sa.Connection, study: Study) -> list[Invitation]:
    """Return the invitations of the teams that have not started."""
    query = (
        sa.select(teams.c.number, participants.c.number, members.c.language, participants.c.token)
        .select_from(members.join(teams, members.c.team_id == teams.c.id))
        .join(participants, members.c.participant_id == participants.c.id)
        .where(teams.c.study_id == study.id, teams.c.state == "invited")
        .order_by(participants.c.number)
    )
    return [
        Invitation(team, admission.format_participant_label(n), *rest)
        for team, n, *rest in connection.execute(query)
    ]


def get_team_languages(study: Study, condition: str) -> tuple[str, str]:
    source, target = get_chat_spec(study).languages
    return source, source if condition == "control" else target


def find_least_used_conditions(
    connection: sa.Connection, study: Study, excluded_condition: str | None = None
) -> list[str]:
    """Return the conditions with the fewest teams, ignoring teams that ended without a result."""
    is_counted = teams.c.state.in_(["invited", "playing", "completed"]) | (
        teams.c.trial > get_chat_spec(study).practice + 1
    )
    team_counts = Counter(
        connection.scalars(sa.select(teams.c.condition).where(teams.c.study_id == study.id, is_counted))
    )
    candidates = [
        condition for condition in get_chat_spec(study).conditions if condition != excluded_condition
    ]
    return [
        condition
        for condition in candidates
        if team_counts[condition] == min(team_counts[each] for each in candidates)
    ]


def join_waiting_room(
    tx: Transaction, study: Study, participant_id: int, language: str, now: float
) -> tuple[int, ...]:
    """Add a participant to the waiting room, and return the ids of the participants to notify.

    An invited participant keeps their assigned language. Raises InputError if `language` is not the study's,
    and ConflictError if the participant is not at the `task` step.
    """
    if language not in get_chat_spec(study).languages:
        raise InputError("This study is not in that language.")
    # A WebSocket can stay open after its participant has left the `task` step.
    if (
        tx.execute(sa.select(participants.c.step).where(participants.c.id == participant_id)).scalar()
        != "task"
    ):
        raise ConflictError("This chat is not open.")
    if (member := find_member(tx.connection, participant_id)) is None:
        tx.execute(sa.insert(members), _build_member_row(study, participant_id, language))
    elif member.outcome or member.waiting_since is not None or is_playing(tx.connection, member):
        return ()
    tx.execute(
        _UPDATE_MEMBER, {"participant": participant_id, "waiting_since": now, "present": True, "seen_at": now}
    )
    return (participant_id, *match_waiting_players(tx, study, now))


def is_playing(connection: sa.Connection, member: Member) -> bool:
    state: str | None = connection.scalar(sa.select(teams.c.state).where(teams.c.id == member.team_id))
    return state == "playing"


def match_waiting_players(tx: Transaction, study: Study, now: float) -> list[int]:
    """Form teams from the waiting members, and dismiss those whose wait has timed out.

    Returns the ids of all affected participants.
    """
    query = (
        sa.select(members, participants.c.excluded, participants.c.simulated)
        .join(participants)
        .where(members.c.study_id == study.id, members.c.waiting_since.is_not(None))
    )
    waiting_members: list[WaitingMember] = []
    notified_ids = []
    for member in tx.execute(query.order_by(members.c.waiting_since)).all():
        if study.status != "open" or member.excluded or member.simulated != study.simulated:
            # The participant's next state gives the reason.
            tx.execute(_UPDATE_MEMBER, {"participant": member.participant_id, "waiting_since": None})
        elif has_timed_out(member.waiting_since, now, 60 * get_chat_spec(study).wait_minutes):
            _store_member_outcome(tx, member.participant_id, "no_partner")
        else:
            waiting_members += [member] * member.present
            continue
        notified_ids.append(member.participant_id)
    while match := _find_invited_pair(waiting_members) or _match_uninvited_pair(
        tx, study, waiting_members, now
    ):
        first, second, condition = match
        waiting_members = [member for member in waiting_members if member not in (first, second)]
        player_ids = first.participant_id, second.participant_id
        notified_ids += player_ids
        if not _lease_session(tx, study, player_ids):
            for participant_id in player_ids:
                _store_member_outcome(tx, participant_id, "no_work")
            continue
        for participant_id in player_ids:
            tx.execute(_UPDATE_MEMBER, {"participant": participant_id, "waiting_since": None})
        team = (
            _insert_team(tx, study, *player_ids, condition)
            if condition
            else game.load_team(tx, cast(int, first.team_id))
        )
        game.start_next_trial(tx, study, team, now)
        increment_revision(tx, study.id)
    return notified_ids


def leave_chat(tx: Transaction, study: Study, participant: Participant) -> None:
    """Remove a participant who quits or is erased. Their partner receives a completion code."""
    member = find_member(tx.connection, participant.id)
    team = member and member.team_id and game.load_team(tx, member.team_id)
    if team and team.state in ("invited", "playing"):
        game.abort_session(tx, study, team, (participant.id,))
    elif member and not team:
        tx.execute(sa.delete(members).where(members.c.participant_id == participant.id))


def consume_outcome(tx: Transaction, member: Member) -> str:
    """Return why `member`'s chat ended, and reset a member who never played so that they can rejoin."""
    if member.team_id is None:
        tx.execute(sa.delete(members).where(members.c.participant_id == member.participant_id))
    else:
        invited = sa.exists().where(teams.c.id == member.team_id, teams.c.state == "invited")
        tx.execute(_UPDATE_MEMBER.where(invited), {"participant": member.participant_id, "outcome": None})
    return str(member.outcome)


def _build_member_row(study: Study, participant_id: int, language: str) -> dict[str, object]:
    return {"participant_id": participant_id, "study_id": study.id, "language": language}


def _store_member_outcome(tx: Transaction, participant_id: int, outcome: str) -> None:
    tx.execute(_UPDATE_MEMBER, {"participant": participant_id, "waiting_since": None, "outcome": outcome})


def _find_invited_pair(waiting: list[WaitingMember]) -> tuple[WaitingMember, WaitingMember, None] | None:
    first_member_by_team: dict[int, WaitingMember] = {}
    for member in waiting:
        if (
            member.team_id
            and (teammate := first_member_by_team.setdefault(member.team_id, member)) is not member
        ):
            return teammate, member, None
    return None


def _match_uninvited_pair(
    tx: Transaction, study: Study, waiting: list[WaitingMember], now: float
) -> tuple[WaitingMember, WaitingMember, str] | None:
    """Return two waiting members without a team and their condition, or None if none match yet."""
    source_members, target_members = (
        [member for member in waiting if member.team_id is None and member.language == language]
        for language in get_chat_spec(study).languages
    )
    if not source_members or len(source_members) + len(target_members) < 2:
        return None
    least_used = find_least_used_conditions(tx.connection, study)
    feasible_conditions = [
        each for each in least_used if (len(source_members) > 1 if each == "control" else target_members)
    ]
    timeout_seconds = min(_BALANCE_TIMEOUT_SECONDS, 30 * get_chat_spec(study).wait_minutes)
    if (
        not feasible_conditions
        and target_members
        and min(source_members[0].waiting_since, target_members[0].waiting_since) < now - timeout_seconds
    ):
        feasible_conditions = find_least_used_conditions(tx.connection, study, excluded_condition="control")
    if not feasible_conditions:
        return None
    condition = pool.shuffler.choice(feasible_conditions)
    return source_members[0], source_members[1] if condition == "control" else target_members[0], condition


def _lease_session(tx: Transaction, study: Study, player_ids: tuple[int, int]) -> bool:
    """Lease a whole session to both players or to neither, and return whether it was leased.

    The budget therefore never runs out during a session.
    """
    players, trial_count = game.load_players(tx, *player_ids), get_chat_spec(study).session_length
    study = load_study(tx.connection, study.id)
    for player in players:
        if (
            study.remaining == 0
            or ledger.limit_task_size_to_budget(tx, study, player, trial_count) < trial_count
        ):
            tasks.release_tasks(tx, study, players[0])
            return False
        tasks.lease_task(tx, study, player, trial_count)
    return True


def _insert_team(tx: Transaction, study: Study, first_id: int, second_id: int, condition: str) -> Team:
    last_number = tx.execute(
        sa.select(sa.func.max(teams.c.number)).where(teams.c.study_id == study.id)
    ).scalar()
    values = {
        "study_id": study.id,
        "number": (last_number or 0) + 1,
        "first_id": first_id,
        "second_id": second_id,
    }
    values |= {"condition": condition, "state": "invited", "seed": secrets.token_hex(8)}
    team = tx.execute(sa.insert(teams).returning(teams), values).one()
    for participant_id in (first_id, second_id):
        tx.execute(_UPDATE_MEMBER, {"participant": participant_id, "team_id": team.id})
    return team
