"""The example chat study: simulated teams with synthetic timings, who read recorded Apertium output.

The teams call the study's move functions directly, without sockets or delays, so creation takes seconds.
"""

import json
import random
import secrets
import time
from dataclasses import replace
from importlib.resources import files

import polars as pl

from adequa.simulation.chat import (
    ScriptLine,
    choose_alternative,
    compute_confusion_probability,
    get_line_text,
    load_script,
)
from adequa.studies import management
from adequa.studies.definition import Definition
from adequa.studies.kinds.chat import game, lobby, messaging, pictures, player_state
from adequa.studies.kinds.chat.spec import REPAIR_MESSAGE_COUNT, ChatSpec
from adequa.studies.participants import admission
from adequa.studies.participants.session import ParticipantSession
from adequa.studies.store import Store, Transaction
from adequa.studies.study import Study, load_study

NAME = "demo-chat"

_ENGINE_SUFFIX = " (recorded)"
# With these seeded teams, the engine difference is significant at twelve trials, but not at eight.
_TEAM_COUNT, _PRACTICE_TRIAL_COUNT, _TRIAL_COUNT = 60, 2, 12


def create_demo(store: Store, owner_id: int) -> Study:
    recorded = json.loads(files(__package__).joinpath("chat_recorded.json").read_text("utf-8"))
    settings = {
        "title": "Chat: English to Spanish",
        "source_language": "en",
        "target_language": "es",
        "survey": False,
    }
    spec = ChatSpec.validate_settings(
        settings
        | {
            "engines": [name + _ENGINE_SUFFIX for name in recorded],
            "practice": _PRACTICE_TRIAL_COUNT,
            "trials": _TRIAL_COUNT,
        }
    )
    study, _ = management.create_study(
        store, owner_id, NAME, Definition("chat", spec, pl.DataFrame(schema=pictures.SCHEMA), [], [])
    )
    management.begin_simulation(store, study)
    participants = admission.create_invitations(store, study, [""] * 2 * _TEAM_COUNT, simulated=True)
    sessions = [ParticipantSession(store, participant.token) for participant in participants]
    for session in sessions:
        session.record_consent()
        session.acknowledge_instructions()

    def play_all_sessions(tx: Transaction) -> None:
        current_study = load_study(tx.connection, study.id)
        for number in range(_TEAM_COUNT):
            _Team(tx, current_study, recorded).play_session(
                participants[2 * number].id, participants[2 * number + 1].id, number
            )

    store.write(play_all_sessions, study.id)
    for session in sessions:
        session.load_state()
    management.set_status(store, study, "stopped")
    return study


class _Team:
    def __init__(self, tx: Transaction, study: Study, recorded: dict[str, dict[str, str]]) -> None:
        self.tx, self.study, self.recorded = tx, study, recorded
        self.now, self.rng, self.languages = time.time() - 7200, random.Random(), dict[int, str]()

    def play_session(self, first: int, second: int, seed: int) -> None:
        tx, condition = self.tx, lobby.find_least_used_conditions(self.tx.connection, self.study)[0]
        # A single condition avoids random assignment, so the example is deterministic.
        study = replace(self.study, spec=self.study.spec.model_copy(update={"conditions": (condition,)}))
        self.languages = dict(zip((first, second), lobby.get_team_languages(study, condition), strict=True))
        for participant_id, language in self.languages.items():
            lobby.join_waiting_room(tx, study, participant_id, language, self.now)
        self.rng.seed(seed)
        duration_factor = self.rng.lognormvariate(0, 0.15)
        for trial in range(1, _PRACTICE_TRIAL_COUNT + _TRIAL_COUNT + 1):
            trial_row = game.load_current_trial(tx, game.increment_active_team_clock(tx, first))
            asker, answerer = (first, second) if trial_row.first_asks else (second, first)
            misunderstood_count = 0
            for question, answer in self.rng.sample(load_script(), self.rng.choice((2, 2, 3))):
                misunderstood_count += self._exchange_message(
                    asker, answerer, question, duration_factor
                ) + self._exchange_message(answerer, asker, answer, duration_factor)
            is_correct = self.rng.random() > 0.05 + 0.05 * misunderstood_count
            target = trial_row.target or 0
            game.pick_picture(tx, study, asker, trial, target if is_correct else (target + 1) % 9, self.now)
            self.now += 4
            for participant_id in self.languages:
                game.confirm_continue(tx, study, participant_id, trial, self.now)

    def _exchange_message(
        self, sender_id: int, recipient_id: int, line: ScriptLine, duration_factor: float
    ) -> bool:
        """Send `line` and simulate the recipient's reaction. Return whether it remained misunderstood."""
        tx, study, language = self.tx, self.study, self.languages[recipient_id]
        self.now += duration_factor * self.rng.lognormvariate(2.8, 0.3)
        sent = messaging.send_message(
            tx,
            study,
            sender_id,
            _generate_move_id(),
            get_line_text(line, self.languages[sender_id]),
            self.now,
        )
        for pending in sent.pending_translations:
            seconds = self.rng.lognormvariate(-1.1 if "@" in pending.engine else -1.8, 0.2)
            text = self.recorded[pending.engine.removesuffix(_ENGINE_SUFFIX)][pending.text]
            messaging.store_translation(tx, study, pending, text, None, seconds, self.now + seconds)
        message = player_state.load_player_state(tx.connection, study, recipient_id).messages[-1]
        if compute_confusion_probability(message["text"], line, language) < self.rng.random():
            return False
        self.now += 4
        if message.get("alternatives"):
            alternatives = messaging.view_alternatives(
                tx, recipient_id, _generate_move_id(), message["sequence"], self.now
            )["alternatives"]
            if token := choose_alternative(alternatives, line, language):
                messaging.replace_translation(
                    tx, recipient_id, _generate_move_id(), message["sequence"], token, self.now + 2
                )
                return False
        if self.rng.random() < 0.3:
            self.now += 12
            messaging.send_message(
                tx,
                study,
                recipient_id,
                _generate_move_id(),
                self.rng.randrange(REPAIR_MESSAGE_COUNT),
                self.now,
            )
        return True


def _generate_move_id() -> str:
    return secrets.token_hex(8)
