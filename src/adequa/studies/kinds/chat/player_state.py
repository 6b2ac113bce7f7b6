"""The chat state that one player's browser receives. The only other data sent are opened alternatives."""

from typing import Any, NamedTuple

import sqlalchemy as sa

from adequa.studies.kinds.chat.models import CurrentTrial, VisibleMessage
from adequa.studies.kinds.chat.spec import get_chat_spec
from adequa.studies.kinds.chat.tables import ORIGINAL, members, messages, teams, texts, trials
from adequa.studies.study import Study

_partner = members.alias("partner")
_MEMBERS_WITH_PARTNER = members.outerjoin(teams, members.c.team_id == teams.c.id).outerjoin(
    _partner, (_partner.c.team_id == teams.c.id) & (_partner.c.participant_id != members.c.participant_id)
)
# A player's state changes only if one of these columns does.
_VERSION_COLUMNS = (members.c.outcome, members.c.waiting_since, teams.c.clock, _partner.c.present)
_SELECT_VERSION_KEYS = (
    sa.select(members.c.participant_id, *_VERSION_COLUMNS)
    .select_from(_MEMBERS_WITH_PARTNER)
    .where(members.c.participant_id.in_(sa.bindparam("participants", expanding=True)))
)
_SELECT_PLAYER_STATE = (
    sa.select(*_VERSION_COLUMNS, members.c.language, *teams.c["first_id", "state", "condition"], trials)
    .select_from(
        _MEMBERS_WITH_PARTNER.outerjoin(
            trials, (trials.c.team_id == teams.c.id) & (trials.c.number == teams.c.trial)
        )
    )
    .where(members.c.participant_id == sa.bindparam("participant"))
)
_IS_OWN_MESSAGE = messages.c.by_first == sa.bindparam("first")
_IS_VISIBLE_TEXT = (texts.c.message_id == messages.c.id) & (
    texts.c.engine == sa.case((_IS_OWN_MESSAGE, ORIGINAL), else_=messages.c.engine)
)
_MESSAGES = (
    sa.select(*messages.c["sequence", "by_first", "client_id", "repair", "first_engine"], texts.c.text)
    .select_from(messages.outerjoin(texts, _IS_VISIBLE_TEXT))
    .where(messages.c.team_id == sa.bindparam("team"), messages.c.trial >= sa.bindparam("since"))
    # Pending messages are hidden from the recipient, since their latency would identify the engine.
    .where(_IS_OWN_MESSAGE | messages.c.shown_at.is_not(None))
    .order_by(messages.c.sequence)
)


class PlayerState(NamedTuple):
    """A player's phase and visible messages. `version_key` changes whenever they do."""

    state: dict[str, Any]
    messages: list[dict[str, Any]]
    version_key: tuple[Any, ...] | None


def load_version_keys(connection: sa.Connection, participant_ids: list[int]) -> dict[int, tuple[Any, ...]]:
    return {
        participant_id: tuple(version_key)
        for participant_id, *version_key in connection.execute(
            _SELECT_VERSION_KEYS, {"participants": participant_ids}
        )
    }


def load_player_state(connection: sa.Connection, study: Study, participant_id: int) -> PlayerState:
    row = connection.execute(_SELECT_PLAYER_STATE, {"participant": participant_id}).first()
    if row is None:
        return PlayerState({"phase": "outside"}, [], None)
    version_key = tuple(row[: len(_VERSION_COLUMNS)])
    if row.state != "playing":
        return PlayerState({"phase": "outside" if row.waiting_since is None else "waiting"}, [], version_key)
    is_first = participant_id == row.first_id
    parameters = {
        "team": row.team_id,
        "first": is_first,
        "since": 0 if get_chat_spec(study).free_chat else row.number,
    }
    visible_messages = [
        _serialize_message(each, is_first, row.condition)
        for each in connection.execute(_MESSAGES, parameters)
    ]
    return PlayerState(_serialize_trial(row, participant_id), visible_messages, version_key)


def _serialize_trial(row: CurrentTrial, participant_id: int) -> dict[str, Any]:
    state: dict[str, Any] = {"phase": "trial", "trial": row.number, "partner_away": not row.present}
    if row.pictures is not None:
        state["asks"] = row.first_asks == (participant_id == row.first_id)
    if row.ended_at is not None:
        state |= {
            "phase": "feedback",
            "ready": row.ready_id == participant_id,
            "seconds": round(row.ended_at - row.started_at),
        }
        if row.pictures is not None and row.target is not None and row.picked is not None:
            state |= {"target": row.pictures[row.target], "picked": row.pictures[row.picked]}
    elif row.pictures is not None and row.target is not None:
        state |= {"pictures": row.pictures} if state["asks"] else {"target": row.pictures[row.target]}
    return state


def _serialize_message(row: VisibleMessage, is_first: bool, condition: str) -> dict[str, Any]:
    message: dict[str, Any] = {"sequence": row.sequence, "mine": row.by_first == is_first}
    message |= {"text": row.text or ""} if row.repair is None else {"repair": row.repair}
    if message["mine"]:
        message["id"] = row.client_id
    elif row.repair is None and condition != "control":
        message["untranslated"] = row.first_engine is None
        message["alternatives"] = condition == "multiple" and row.first_engine is not None
    return message
