"""Chat messages and their translations: storage, delivery, views and replacements."""

import secrets
from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from adequa.errors import ConflictError, LimitError
from adequa.studies.deadlines import is_expired
from adequa.studies.kinds.chat import game
from adequa.studies.kinds.chat.models import Alternative, ChatMessage, PendingMessage, Team
from adequa.studies.kinds.chat.spec import MAX_FALLBACK_SECONDS, get_chat_spec
from adequa.studies.kinds.chat.tables import ORIGINAL, choices, messages, teams, texts, translations
from adequa.studies.store import Transaction
from adequa.studies.study import Study, load_study

MAX_MESSAGE_CHARS = 500
MAX_MESSAGES_PER_TRIAL = 100  # per participant
MAX_CHOICES_PER_MESSAGE = 50
# A round of free chat ends once each player has sent this many messages.
MESSAGES_PER_ROUND = 3
# A server's claim on a translation expires after this time, and any server may then retry it.
CLAIM_SECONDS = 10


class PendingTranslation(NamedTuple):
    """A translation that an engine has yet to return."""

    study_id: int
    team_id: int
    message_id: int
    engine: str
    text: str
    by_first: bool


class SendResult(NamedTuple):
    """The ids of the participants to notify of a message, and its pending translations."""

    notified_ids: tuple[int, ...]
    pending_translations: list[PendingTranslation]


_IN_TEAM = messages.c.team_id == sa.bindparam("team")
_CURRENT_AND_PENDING_MESSAGES = sa.select(
    *messages.c["id", "by_first", "client_id", "trial", "repair", "wait_until"]
).where(_IN_TEAM, (messages.c.trial == sa.bindparam("trial")) | messages.c.wait_until.is_not(None))
_BY_CLIENT_ID = sa.select(messages.c.id).where(
    _IN_TEAM, messages.c.by_first == sa.bindparam("first"), messages.c.client_id == sa.bindparam("client")
)
_LATEST_TRANSLATION = (
    sa.select(translations.c.failure, translations.c.seconds, messages.c.sent_at)
    .join(messages)
    .where(_IN_TEAM, translations.c.engine == sa.bindparam("engine"))
    .order_by(messages.c.sequence.desc())
    .limit(1)
)
_PENDING_MESSAGES = (
    sa.select(
        *messages.c["id", "trial", "by_first", "wait_until"],
        *translations.c["engine", "claimed_until", "failure"],
    )
    .select_from(messages.outerjoin(translations))
    .where(_IN_TEAM, messages.c.wait_until.is_not(None))
    .order_by(messages.c.sequence)
)
_UPDATE_MESSAGE = sa.update(messages).where(messages.c.id == sa.bindparam("message"))
_UPDATE_PENDING_TRANSLATION = sa.update(translations).where(
    translations.c.message_id == sa.bindparam("message"),
    translations.c.engine == sa.bindparam("name"),
    translations.c.claimed_until.is_not(None),
)
_BY_SEQUENCE = sa.select(messages).where(_IN_TEAM, messages.c.sequence == sa.bindparam("sequence"))
_WITH_TEXT = (texts.c.message_id == translations.c.message_id) & (texts.c.engine == translations.c.engine)
_COMPLETED_TRANSLATIONS = (
    sa.select(translations.c.token, translations.c.engine, texts.c.text)
    .join_from(translations, texts, _WITH_TEXT)
    .where(translations.c.message_id == sa.bindparam("message"))
    .order_by(translations.c.token)
)
_PENDING_ENGINES = sa.select(translations.c.engine).where(
    translations.c.message_id == sa.bindparam("message"), translations.c.claimed_until.is_not(None)
)
_CHOICES = sa.select(choices.c.client_id).where(choices.c.message_id == sa.bindparam("message"))
_INSERT_MESSAGE = sa.insert(messages).returning(messages.c.id)
_INSERT_TEXT, _INSERT_TRANSLATION, _INSERT_CHOICE = (
    sa.insert(texts),
    sa.insert(translations),
    sa.insert(choices),
)


def send_message(
    tx: Transaction, study: Study, participant_id: int, client_id: str, content: str | int, now: float
) -> SendResult:
    """Store `content`, which is typed text or the index of a repair message.

    A repeated `client_id` changes nothing. Raises LimitError past `MAX_MESSAGES_PER_TRIAL`.
    """
    spec, team = get_chat_spec(study), game.increment_active_team_clock(tx, participant_id)
    by_first = participant_id == team.first_id
    if tx.execute(_BY_CLIENT_ID, {"team": team.id, "first": by_first, "client": client_id}).first():
        return SendResult((participant_id,), [])
    previous_messages = tx.execute(
        _CURRENT_AND_PENDING_MESSAGES, {"team": team.id, "trial": team.trial}
    ).all()
    own_messages = [message_id for message_id in previous_messages if message_id.by_first == by_first]
    if len(own_messages) >= MAX_MESSAGES_PER_TRIAL:
        raise LimitError(
            f"One person can send {MAX_MESSAGES_PER_TRIAL} messages in a trial.", reason="message_limit"
        )
    engines = spec.get_engine_order(team.number, team.trial)
    row: dict[str, object] = {
        "team_id": team.id,
        "sequence": team.clock,
        "trial": team.trial,
        "by_first": by_first,
    }
    row |= {"client_id": client_id, "sent_at": now, "repair": content if isinstance(content, int) else None}
    is_translated = isinstance(content, str) and team.condition != "control"
    if is_translated:
        row["wait_until"] = now + spec.fallback_seconds * _is_engine_healthy(tx, study, team, engines[0], now)
    elif any(message_id.wait_until is not None for message_id in own_messages):
        row["wait_until"] = now
    else:
        row["shown_at"] = now
    message_id = tx.execute(_INSERT_MESSAGE, row).scalar_one()
    if isinstance(content, str):
        tx.execute(_INSERT_TEXT, {"message_id": message_id, "engine": ORIGINAL, "text": content})
    pending = [
        PendingTranslation(study.id, team.id, message_id, name, str(content), by_first)
        for name in engines * is_translated
    ]
    if pending:
        claim = {"message_id": message_id, "claimed_until": now + CLAIM_SECONDS}
        tx.execute(
            _INSERT_TRANSLATION, [claim | {"engine": e, "token": secrets.token_hex(6)} for e in engines]
        )
    if (
        spec.free_chat
        and isinstance(content, str)
        and _end_round_if_complete(tx, study, team, previous_messages, by_first, now)
    ):
        return SendResult(game.get_player_ids(team), pending)
    return SendResult(game.get_player_ids(team) if "shown_at" in row else (participant_id,), pending)


def _is_engine_healthy(tx: Transaction, study: Study, team: Team, engine: str, now: float) -> bool:
    """Return whether `engine` neither failed nor exceeded `fallback_seconds` on the team's last message."""
    last_translation = tx.execute(_LATEST_TRANSLATION, {"team": team.id, "engine": engine}).first()
    if last_translation is None:
        return True
    elapsed_seconds = (
        now - last_translation.sent_at if last_translation.seconds is None else last_translation.seconds
    )
    return not last_translation.failure and elapsed_seconds <= get_chat_spec(study).fallback_seconds


def _end_round_if_complete(
    tx: Transaction,
    study: Study,
    team: Team,
    previous_messages: Sequence[ChatMessage],
    by_first: bool,
    now: float,
) -> bool:
    senders = [
        by_first,
        *(m.by_first for m in previous_messages if m.trial == team.trial and m.repair is None),
    ]
    if (
        min(senders.count(True), senders.count(False)) < MESSAGES_PER_ROUND
        or game.load_current_trial(tx, team).ended_at
    ):
        return False
    game.close_trial(tx, study, team, now)
    # After the last round both press Continue, so that the last message can be read.
    if team.trial < get_chat_spec(study).session_length:
        game.start_next_trial(tx, load_study(tx.connection, study.id), team, now)
    return True


def store_translation(
    tx: Transaction,
    study: Study,
    pending: PendingTranslation,
    text: str | None,
    failure: str | None,
    seconds: float,
    now: float,
) -> tuple[int, ...]:
    """Store an engine's `text` or `failure`, unless a result exists or the message was erased.

    Delivers any due messages, and returns the ids of their recipients.
    """
    team = game.load_team(tx, pending.team_id)
    outcome = {"claimed_until": None, "seconds": seconds, "failure": failure}
    if (
        tx.execute(
            _UPDATE_PENDING_TRANSLATION, {"message": pending.message_id, "name": pending.engine, **outcome}
        ).rowcount
        and text
    ):
        tx.execute(_INSERT_TEXT, {"message_id": pending.message_id, "engine": pending.engine, "text": text})
    return deliver_due_messages(tx, study, team, now)


def deliver_due_messages(tx: Transaction, study: Study, team: Team, now: float) -> tuple[int, ...]:
    """Mark the pending messages that are ready as shown, and return their recipients' ids.

    A message is ready when its preferred engine has answered, a fallback engine has answered and `wait_until`
    has passed, or all engines have failed. Each sender's messages are delivered in order.
    """
    pending: dict[int, list[PendingMessage]] = {}
    row: PendingMessage
    for row in tx.execute(_PENDING_MESSAGES, {"team": team.id}):
        pending.setdefault(row.id, []).append(row)
    blocked_senders, recipient_ids = set(), set()
    for message, *_ in pending.values():
        order = get_chat_spec(study).get_engine_order(team.number, message.trial)
        by_engine = {row.engine: row for row in pending[message.id] if row.engine}
        candidates = [by_engine[name] for name in order if name in by_engine and not by_engine[name].failure]
        ready = [row for row in candidates if row.claimed_until is None]
        is_late = is_expired(message.wait_until, now, MAX_FALLBACK_SECONDS)
        is_due = not candidates or (ready and (ready[0] is candidates[0] or is_late))
        if message.by_first in blocked_senders or not is_due:
            blocked_senders.add(message.by_first)
            continue
        engine = ready[0].engine if ready else None
        values = {"wait_until": None, "shown_at": now, "first_engine": engine, "engine": engine or ORIGINAL}
        tx.execute(_UPDATE_MESSAGE, {"message": message.id, **values})
        recipient_ids.add(team.second_id if message.by_first else team.first_id)
    if recipient_ids:
        game.increment_clock(tx, team)
    return tuple(recipient_ids)


def claim_expired_translations(tx: Transaction, now: float) -> list[PendingTranslation]:
    """Renew and return the pending translations whose claim has expired."""
    original = (texts.c.message_id == messages.c.id) & (texts.c.engine == ORIGINAL)
    query = (
        sa.select(
            teams.c.study_id,
            teams.c.id,
            messages.c.id,
            translations.c.engine,
            texts.c.text,
            messages.c.by_first,
        )
        .select_from(translations.join(messages).join(teams).join(texts, original))
        .where(is_expired(translations.c.claimed_until, now, CLAIM_SECONDS))
        .with_for_update(of=translations, skip_locked=True)
    )
    claimed = [PendingTranslation(*row) for row in tx.execute(query)]
    for pending in claimed:
        tx.execute(
            _UPDATE_PENDING_TRANSLATION,
            {"message": pending.message_id, "name": pending.engine, "claimed_until": now + CLAIM_SECONDS},
        )
    return claimed


def view_alternatives(
    tx: Transaction, participant_id: int, client_id: str, sequence: int, now: float
) -> dict[str, Any]:
    """Log that the participant viewed the alternative translations of message `sequence`, and return them.

    No other function sends them to a browser. While `more` is true in the result, the browser polls with the
    same `client_id`, which logs no further view. Extra views would count against the faster engine.
    """
    message, completed = _load_alternatives(tx, participant_id, sequence)
    _insert_choice(tx, message, client_id, None, now)
    alternatives = [
        {"token": row.token, "text": row.text, "current": row.engine == message.engine} for row in completed
    ]
    return {
        "alternatives": alternatives,
        "more": tx.execute(_PENDING_ENGINES, {"message": message.id}).first() is not None,
    }


def replace_translation(
    tx: Transaction, participant_id: int, client_id: str, sequence: int, token: str, now: float
) -> None:
    """Show the alternative with `token` and log the choice. Raises ConflictError for an unknown token."""
    message, completed = _load_alternatives(tx, participant_id, sequence)
    chosen_engine = next((row.engine for row in completed if row.token == token), None)
    if chosen_engine is None:
        raise ConflictError("This message has no such translation.")
    if chosen_engine != message.engine and _insert_choice(tx, message, client_id, chosen_engine, now):
        tx.execute(_UPDATE_MESSAGE, {"message": message.id, "engine": chosen_engine})


def _load_alternatives(
    tx: Transaction, participant_id: int, sequence: int
) -> tuple[ChatMessage, list[Alternative]]:
    team = game.increment_active_team_clock(tx, participant_id)
    message = tx.execute(_BY_SEQUENCE, {"team": team.id, "sequence": sequence}).first()
    is_received = (
        message is not None and message.first_engine and message.by_first != (participant_id == team.first_id)
    )
    if message is None or not is_received or team.condition != "multiple":
        raise ConflictError("This message has no other translations.")
    return message, list(tx.execute(_COMPLETED_TRANSLATIONS, {"message": message.id}))


def _insert_choice(
    tx: Transaction, message: ChatMessage, client_id: str, chosen_engine: str | None, now: float
) -> bool:
    """Insert a view or a replacement, and return False if `client_id` is already logged.

    Raises LimitError past `MAX_CHOICES_PER_MESSAGE`.
    """
    client_ids = tx.execute(_CHOICES, {"message": message.id}).scalars().all()
    if client_id in client_ids:
        return False
    if len(client_ids) >= MAX_CHOICES_PER_MESSAGE:
        raise LimitError(
            f"A message's translations can be opened or changed {MAX_CHOICES_PER_MESSAGE} times.",
            reason="choice_limit",
        )
    row = {
        "message_id": message.id,
        "client_id": client_id,
        "engine": message.engine,
        "chosen": chosen_engine,
    }
    tx.execute(_INSERT_CHOICE, row | {"at": now})
    return True
