"""The websocket endpoint for chat participants.

The browser sends moves, each with a client-generated id, and resends them until they are acknowledged. The
server sends `state` and `messages` whenever they change, and `answered` once a move is committed.
"""

import asyncio
import json
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Annotated, Any, Literal

from fastapi import APIRouter, FastAPI, Response, WebSocket, WebSocketDisconnect
from pydantic import Field, TypeAdapter
from starlette.concurrency import run_in_threadpool

from adequa import limits
from adequa.errors import AdequaError, InputError, LimitError, NotFoundError, StoreError
from adequa.studies.kinds.chat import drawings, game, lobby, messaging, player_state
from adequa.studies.kinds.chat.participants import find_active_participant
from adequa.studies.kinds.chat.spec import REPAIR_MESSAGE_COUNT
from adequa.studies.models import Participant
from adequa.studies.participants.session import ParticipantSession
from adequa.studies.spec import Model, sanitize_text
from adequa.studies.store import Store
from adequa.studies.study import Study, load_study
from adequa.web.middleware import is_own_origin
from adequa.web.participant.api import PARTICIPANT_COOKIE
from adequa.web.participant.chat_hub import ChatHub, Subscription
from adequa.web.rate_limit import RateLimiter, get_client_address

MAX_SOCKETS_PER_PARTICIPANT = 5
# The browser treats a longer interval without a frame as a lost connection.
_KEEP_ALIVE_SECONDS = 10
_CLOSE_POLICY_VIOLATION, _CLOSE_TRY_AGAIN_LATER = 1008, 1013

Number = Annotated[int, Field(ge=0, le=10**9)]


class _Move(Model):
    id: Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,40}$")]


class JoinMove(_Move):
    type: Literal["join"]
    language: str


class SayMove(_Move):
    type: Literal["say"]
    text: str


class RepairMove(_Move):
    type: Literal["repair"]
    number: Annotated[int, Field(ge=0, lt=REPAIR_MESSAGE_COUNT)]


class ViewMove(_Move):
    type: Literal["view"]
    sequence: Number


class ReplaceMove(_Move):
    type: Literal["replace"]
    sequence: Number
    token: str


class PickMove(_Move):
    type: Literal["pick"]
    trial: Number
    picture: Annotated[int, Field(ge=0, le=8)]


class ContinueMove(_Move):
    type: Literal["continue"]
    trial: Number


Move = JoinMove | SayMove | RepairMove | ViewMove | ReplaceMove | PickMove | ContinueMove
_MOVE_ADAPTER: TypeAdapter[Move] = TypeAdapter(Annotated[Move, Field(discriminator="type")])


class ChatRateLimits:
    """The chat's rate limiters, keyed by participant so that reconnecting does not reset them."""

    def __init__(self) -> None:
        self.connections = RateLimiter(limits.CHAT_CONNECTION_RATE, "connections")
        self.moves = RateLimiter(limits.CHAT_ACTION_RATE, "moves")
        self._chars_per_participant = RateLimiter(limits.CHAT_CHAR_RATE, "characters")
        self._chars_per_address = RateLimiter(limits.CHAT_CHAR_RATE_PER_ADDRESS, "characters")

    async def throttle_message(self, text: str, participant_id: int, address: str) -> None:
        """Wait until `text` fits the character limits. A message over the limit is delayed, never dropped."""
        for limiter, key in (
            (self._chars_per_participant, participant_id),
            (self._chars_per_address, address),
        ):
            while seconds := limiter.try_acquire(key, len(text)):
                await asyncio.sleep(seconds)


@asynccontextmanager
async def _manage_lifespan(app: FastAPI) -> AsyncIterator[None]:
    app.state.chat, app.state.chat_rate_limits = ChatHub(app.state.store), ChatRateLimits()
    async with app.state.chat.run_background_tasks():
        yield


router = APIRouter(lifespan=_manage_lifespan)


@router.get("/static/drawings/{number:int}.svg")
def serve_drawing(number: int) -> Response:
    if number >= 3 * drawings.TRIAD_COUNT:
        raise NotFoundError("There is no such picture.")
    return Response(drawings.render_svg(number), media_type="image/svg+xml")


@router.websocket("/s/{link}/chat")
async def handle_websocket(socket: WebSocket, link: str) -> None:
    hub: ChatHub = socket.app.state.chat
    identity = None
    # A page of another site could otherwise use the participant's cookie.
    if is_own_origin(socket.scope, socket.headers.get("origin", ""), socket.headers.get("host", "")):
        with suppress(AdequaError):
            identity = await run_in_threadpool(
                _authenticate_participant, hub.store, link, socket.cookies.get(PARTICIPANT_COOKIE)
            )
    if (
        identity is None
        or len(hub.subscriptions.get(identity[1].id, ())) >= MAX_SOCKETS_PER_PARTICIPANT
        or socket.app.state.chat_rate_limits.connections.try_acquire(identity[1].id)
    ):
        await socket.close(_CLOSE_POLICY_VIOLATION)
        return
    study, participant = identity
    with suppress(WebSocketDisconnect, StoreError):
        async with hub.subscribe_participant(study, participant.id) as subscription:
            await socket.accept()
            await ChatConnection(
                socket, hub, study, subscription, is_rate_limited=not participant.simulated
            ).run()


def _authenticate_participant(
    store: Store, link: str, cookie: str | None
) -> tuple[Study, Participant] | None:
    session = ParticipantSession(store, link, cookie)
    if not session.token or not session.token.isalnum():
        return None
    with store.read() as connection:
        study = load_study(connection, session.study_id)
        participant = find_active_participant(connection, session.study_id, session.token)
    return (study, participant) if participant and study.kind_name == "chat" else None


class ChatConnection:
    """One accepted websocket, with one task that receives moves and one that sends updates."""

    def __init__(
        self,
        socket: WebSocket,
        hub: ChatHub,
        study: Study,
        subscription: Subscription,
        *,
        is_rate_limited: bool,
    ) -> None:
        self.socket, self.hub, self.study = socket, hub, study
        self.subscription, self.is_rate_limited = subscription, is_rate_limited
        self._acknowledgements: list[dict[str, Any]] = []
        self._rate_limits: ChatRateLimits = socket.app.state.chat_rate_limits

    async def run(self) -> None:
        tasks = asyncio.create_task(self._receive_moves()), asyncio.create_task(self._send_updates())
        try:
            finished, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
        for result in [task.exception() or task.result() for task in finished]:
            if isinstance(result, tuple):
                with suppress(RuntimeError):
                    await self.socket.close(*result)
            elif result is not None and not isinstance(result, RuntimeError):
                raise result

    async def _receive_moves(self) -> tuple[int, str] | None:
        """Apply moves in order of arrival. Return the close code and reason, or None on disconnect."""
        while (frame := await self.socket.receive())["type"] == "websocket.receive":
            if self.is_rate_limited and self._rate_limits.moves.try_acquire(self.subscription.participant_id):
                return (
                    _CLOSE_TRY_AGAIN_LATER,
                    f"More than {limits.CHAT_ACTION_RATE.per_minute} moves a minute.",
                )
            try:
                # Pydantic's JSON parser rejects lone surrogates, which the page would resend indefinitely.
                move = _MOVE_ADAPTER.validate_python(json.loads(frame.get("text") or ""))
            except (ValueError, RecursionError):
                return _CLOSE_POLICY_VIOLATION, "The frame is not a valid move."
            try:
                answer = await self._apply_move(move)
            except StoreError:
                return _CLOSE_TRY_AGAIN_LATER, "The database cannot be used right now."
            except AdequaError as error:
                answer = {"error": str(error), "reason": error.reason}
            self._acknowledgements.append({"id": move.id, **answer})
            self.subscription.wakeup.set()
        return None

    async def _apply_move(self, move: Move) -> dict[str, Any]:
        hub, study, participant_id, now = self.hub, self.study, self.subscription.participant_id, time.time()
        match move:
            case SayMove() | RepairMove():
                content = _validate_message_text(move.text) if isinstance(move, SayMove) else move.number
                if self.is_rate_limited and isinstance(content, str):
                    await self._rate_limits.throttle_message(
                        content, participant_id, get_client_address(self.socket.scope)
                    )
                    now = time.time()
                sent = await hub.write(
                    study.id,
                    lambda tx: messaging.send_message(tx, study, participant_id, move.id, content, now),
                    lambda result: result.notified_ids,
                )
                hub.start_translations(study, sent.pending_translations)
            case ViewMove():
                return await hub.write(
                    study.id,
                    lambda tx: messaging.view_alternatives(tx, participant_id, move.id, move.sequence, now),
                )
            case ReplaceMove():
                await hub.write(
                    study.id,
                    lambda tx: messaging.replace_translation(
                        tx, participant_id, move.id, move.sequence, move.token, now
                    ),
                )
            case JoinMove():
                await run_in_threadpool(hub.require_engine, study)
                await hub.update_study(
                    study.id,
                    lambda tx, current_study: lobby.join_waiting_room(
                        tx, current_study, participant_id, move.language, now
                    ),
                )
            case PickMove():
                await hub.update_study(
                    study.id,
                    lambda tx, current_study: game.pick_picture(
                        tx, current_study, participant_id, move.trial, move.picture, now
                    ),
                )
            case ContinueMove():
                await hub.update_study(
                    study.id,
                    lambda tx, current_study: game.confirm_continue(
                        tx, current_study, participant_id, move.trial, now
                    ),
                )
        return {}

    async def _send_updates(self) -> None:
        """Send state changes to the client. A move is never acknowledged before its effect is sent."""
        state, sent_messages, last_sent_at = None, dict[int, Any](), 0.0
        while True:
            self.subscription.wakeup.clear()
            acknowledgements, self._acknowledgements = self._acknowledgements, []
            current = await self.hub.read(
                lambda connection: player_state.load_player_state(
                    connection, self.study, self.subscription.participant_id
                )
            )
            self.subscription.version_key = current.version_key
            update = {
                "state": current.state != state and current.state,
                "messages": [
                    message
                    for message in current.messages
                    if sent_messages.get(message["sequence"]) != message
                ],
                "answered": acknowledgements,
            }
            state = current.state
            sent_messages = {message["sequence"]: message for message in current.messages}
            if any(update.values()):
                await self.socket.send_text(
                    json.dumps({key: value for key, value in update.items() if value}, ensure_ascii=False)
                )
                last_sent_at = time.monotonic()
            while not self.subscription.wakeup.is_set():
                try:
                    async with asyncio.timeout(last_sent_at + _KEEP_ALIVE_SECONDS - time.monotonic()):
                        await self.subscription.wakeup.wait()
                except TimeoutError:
                    await self.socket.send_text("{}")
                    last_sent_at = time.monotonic()


def _validate_message_text(text: str) -> str:
    text = sanitize_text(text).strip()
    if not text:
        raise InputError("The message is empty.")
    if len(text) > messaging.MAX_MESSAGE_CHARS:
        raise LimitError(f"A message has at most {messaging.MAX_MESSAGE_CHARS} characters.")
    return text
