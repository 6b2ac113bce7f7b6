"""Simulated chat teams, which use the real websocket and the study's real engines.

Their messages come from a model-written script. The more a translation differs from the script's line in the
recipient's language, the more likely the recipient is to open the alternatives, request a repair and pick the
wrong picture.
"""

import asyncio
import json
import random
import re
import secrets
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from difflib import SequenceMatcher
from functools import cache
from importlib.resources import files
from typing import Any, final

import httpx
from typing_extensions import override
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import WebSocketException
from websockets.typing import Origin

from adequa.errors import ConflictError
from adequa.simulation import AnswerGenerator, SimulatedRater, Simulator
from adequa.studies.kinds.chat import lobby
from adequa.studies.kinds.chat.messaging import MESSAGES_PER_ROUND
from adequa.studies.kinds.chat.spec import REPAIR_MESSAGE_COUNT, get_chat_spec
from adequa.studies.store import Store
from adequa.studies.study import Study

ScriptLine = dict[str, str]

_MAX_CONCURRENT_TEAMS = 4
_TIMEOUT_SECONDS = 120
_POLL_INTERVAL_SECONDS = 0.05


@cache
def load_script() -> list[tuple[ScriptLine, ScriptLine]]:
    """Return the script's question and answer pairs. Each line maps a language to its text."""
    header, *rows = files(__package__).joinpath("chat_script.tsv").read_text("utf-8").splitlines()
    lines = [dict(zip(header.split("\t"), row.split("\t"), strict=True)) for row in rows]
    return list(zip(lines[::2], lines[1::2], strict=True))


def get_line_text(line: ScriptLine, language: str) -> str:
    return line.get(language.partition("-")[0], line["en"])


def compute_confusion_probability(translation: str, line: ScriptLine, language: str) -> float:
    """Return the probability that a reader of `language` misunderstands `translation` of `line`."""
    actual_words, expected_words = (
        re.findall(r"\w+", text.lower()) for text in (translation, get_line_text(line, language))
    )
    return min(0.02 + 2.5 * (1 - SequenceMatcher(None, actual_words, expected_words).ratio()) ** 2, 0.95)


def choose_alternative(alternatives: list[dict[str, Any]], line: ScriptLine, language: str) -> str | None:
    """Return the token of the translation in `alternatives` that is most similar to `line`.

    Returns None if `alternatives` is empty or that translation is already displayed.
    """
    ranked = sorted(
        alternatives,
        key=lambda alternative: (
            compute_confusion_probability(alternative["text"], line, language),
            not alternative["current"],
        ),
    )
    return ranked[0]["token"] if ranked and not ranked[0]["current"] else None


class Player:
    """A websocket client that tracks the same state as a participant's browser."""

    def __init__(self, socket: ClientConnection) -> None:
        self.socket = socket
        self.state: dict[str, Any] = {}
        self.received: dict[int, dict[str, Any]] = {}
        self._answers: dict[str, dict[str, Any]] = {}

    async def wait_until(self, condition: Callable[[], object]) -> None:
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            while not condition():
                update = json.loads(await self.socket.recv())
                self.state = update.get("state", self.state)
                self.received |= {
                    each["sequence"]: each for each in update.get("messages", []) if not each["mine"]
                }
                self._answers |= {each["id"]: each for each in update.get("answered", [])}

    async def send_move(self, move_type: str, move_id: str | None = None, **fields: object) -> dict[str, Any]:
        move_id = move_id or secrets.token_hex(8)
        await self.socket.send(json.dumps({"type": move_type, "id": move_id, **fields}))
        await self.wait_until(lambda: move_id in self._answers)
        return self._answers.pop(move_id)

    async def send_message(
        self, recipient: "Player", move_type: str, **fields: object
    ) -> dict[str, Any] | None:
        """Send a message and return it as `recipient` receives it, or None if the chat has ended."""
        previous_count = len(recipient.received)
        if "error" in await self.send_move(move_type, None, **fields):
            return None
        await recipient.wait_until(lambda: len(recipient.received) > previous_count or recipient.is_outside)
        return (
            recipient.received[max(recipient.received)] if len(recipient.received) > previous_count else None
        )

    async def fetch_alternatives(self, sequence: int) -> list[dict[str, Any]]:
        """Return all translations of message `sequence`, polling until slower engines have finished."""
        answer = await self.send_move("view", sequence=sequence)
        while answer.get("more"):
            await asyncio.sleep(_POLL_INTERVAL_SECONDS)
            answer = await self.send_move("view", answer["id"], sequence=sequence)
        return list(answer.get("alternatives", []))

    async def wait_for_trial(self, trial: int) -> None:
        await self.wait_until(lambda: self.state.get("trial") == trial or self.is_outside)

    @property
    def is_outside(self) -> bool:
        return self.state.get("phase") == "outside"


@asynccontextmanager
async def connect_player(url: str, link: str) -> AsyncIterator[Player]:
    websocket_url = f"ws{url.removeprefix('http')}/s/{link}/chat"
    async with connect(
        websocket_url, origin=Origin(url), proxy=None, open_timeout=_TIMEOUT_SECONDS, ping_interval=None
    ) as socket:
        yield Player(socket)


class _Team:
    def __init__(self, languages: dict[Player, str], rng: random.Random) -> None:
        self.languages, self.rng = languages, rng

    async def play_trial(self, number: int) -> bool:
        """Play trial `number` to its end. Return False if the chat ended before the trial began."""
        for player in self.languages:
            await player.wait_for_trial(number)
            if player.is_outside:
                return False
        asker, answerer = sorted(self.languages, key=lambda player: not player.state.get("asks"))
        is_game, misunderstood_count = "asks" in asker.state, 0
        for question, answer in self.rng.sample(load_script(), 2 if is_game else MESSAGES_PER_ROUND):
            misunderstood_count += await self._exchange_message(
                asker, answerer, question
            ) + await self._exchange_message(answerer, asker, answer)
        if is_game and not asker.is_outside and not answerer.is_outside:
            is_correct = self.rng.random() > 0.05 + 0.1 * misunderstood_count
            target = asker.state["pictures"].index(answerer.state["target"])
            await asker.send_move("pick", trial=number, picture=target if is_correct else (target + 1) % 9)
        for player in self.languages:
            await player.send_move("continue", trial=number)
        return True

    async def _exchange_message(self, sender: Player, recipient: Player, line: ScriptLine) -> bool:
        """Send `line` and simulate the recipient's reaction. Return whether it remained misunderstood."""
        language, threshold = self.languages[recipient], self.rng.random()
        message = await sender.send_message(
            recipient, "say", text=get_line_text(line, self.languages[sender])
        )
        if message is None or compute_confusion_probability(message["text"], line, language) < threshold:
            return False
        alternatives = (
            await recipient.fetch_alternatives(message["sequence"]) if message.get("alternatives") else []
        )
        if token := choose_alternative(alternatives, line, language):
            await recipient.send_move("replace", sequence=message["sequence"], token=token)
            return False
        if self.rng.random() < 0.3:
            await recipient.send_message(sender, "repair", number=self.rng.randrange(REPAIR_MESSAGE_COUNT))
        return True


@final
class ChatSimulator(Simulator):
    @override
    def play_sessions(
        self,
        store: Store,
        study: Study,
        url: str,
        raters: list[SimulatedRater],
        on_progress: Callable[[int], object],
    ) -> None:
        """Pair `raters` into teams through the waiting room, and simulate each team's chat session."""
        if len(raters) < 2:
            raise ConflictError("A chat needs at least two simulated participants.")

        def load_next_languages() -> tuple[str, str]:
            with store.read() as connection:
                return lobby.get_team_languages(study, lobby.find_least_used_conditions(connection, study)[0])

        async def play_team_session(
            pair: list[SimulatedRater], join_lock: asyncio.Lock, team_semaphore: asyncio.Semaphore
        ) -> None:
            async with team_semaphore, AsyncExitStack() as stack:
                # Join one pair at a time, so that team assignment is deterministic for a seed.
                async with join_lock:
                    first, second = [
                        await stack.enter_async_context(connect_player(url, each.link)) for each in pair
                    ]
                    languages = await asyncio.to_thread(load_next_languages)
                    for player, language in zip((first, second), languages, strict=True):
                        if join_error := (await player.send_move("join", language=language)).get("error"):
                            raise ConflictError(join_error)
                    await first.wait_until(lambda: first.state["phase"] != "waiting")
                simulated_team = _Team(dict(zip((first, second), languages, strict=True)), pair[0].random)
                for number in range(1, get_chat_spec(study).session_length + 1):
                    if not await simulated_team.play_trial(number):
                        return
                    on_progress(2)
                    for rater in pair:
                        rater.answered += 1

        async def play_all_sessions() -> None:
            join_lock, team_semaphore = asyncio.Lock(), asyncio.Semaphore(_MAX_CONCURRENT_TEAMS)
            await asyncio.gather(*(play_team_session(pair, join_lock, team_semaphore) for pair in pairs))

        with httpx.Client(base_url=url, timeout=_TIMEOUT_SECONDS, trust_env=False) as client:
            admitted_raters = [
                rater for rater in raters if client.get(f"/s/{rater.link}/state").json()["step"] == "chat"
            ]
            pairs = [admitted_raters[start : start + 2] for start in range(0, len(admitted_raters) - 1, 2)]
            try:
                asyncio.run(play_all_sessions())
            except (WebSocketException, OSError) as error:
                raise ConflictError(
                    f"The chat connection to {url} failed ({error or type(error).__name__})."
                ) from error
            if len(admitted_raters) % 2:
                client.post(f"/s/{admitted_raters[-1].link}/finish", json={})

    @override
    def build_answerer(self, store: Store, study: Study, seed: int) -> AnswerGenerator:
        """Return a function that is never called, since a chat has no tasks."""
        return lambda rater, state, item: {}
