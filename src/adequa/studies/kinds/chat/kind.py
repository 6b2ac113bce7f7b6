"""The `StudyKind` implementation for chat studies.

Its units are the trials of a session. A team leases all of them at its start, which reserves its payment.
"""

from contextlib import suppress
from itertools import product
from typing import Any, final

import polars as pl
import sqlalchemy as sa
from typing_extensions import override

from adequa.errors import InputError, Message, Setting
from adequa.services.engines import check_target_variety, translate_texts
from adequa.services.engines.registry import SETUP_INSTRUCTIONS
from adequa.services.http import RejectedError, ServiceError
from adequa.studies.input_files import InputFiles
from adequa.studies.kinds.base import RealtimeKind
from adequa.studies.kinds.chat import erasure, lobby, messaging, pictures
from adequa.studies.kinds.chat.spec import ENGINE_TIMEOUT_SECONDS, ChatSpec, get_chat_spec
from adequa.studies.machine_translation import load_configured_engines
from adequa.studies.models import Participant, State, UnitSchedule
from adequa.studies.store import Store, Transaction
from adequa.studies.store.schema import units
from adequa.studies.study import AddItemsResult, Slot, Study, adjust_study_size


class _SessionCreatedResult(AddItemsResult):
    def __str__(self) -> str:
        return f"{self.items} {'trial' if self.items == 1 else 'trials'} for each team."


class _TriadsAddedResult(AddItemsResult):
    def __str__(self) -> str:
        suffix = f" The study had {self.already_there:,} more already." if self.already_there else ""
        return f"{self.items:,} {'triad' if self.items == 1 else 'triads'} of pictures.{suffix}"


@final
class ChatKind(RealtimeKind[ChatSpec]):
    spec_class = ChatSpec
    file_keys = ("pictures",)

    @override
    def read_items(self, input_files: InputFiles, spec: ChatSpec) -> pl.DataFrame:
        if input_files.table or input_files.source or input_files.systems:
            raise InputError(
                "A chat study takes no texts. Name its engines, and pictures if you have your own."
            )
        if "pictures" not in input_files.files:
            return pl.DataFrame(schema=pictures.SCHEMA)
        if spec.free_chat:
            raise InputError("A free chat has no pictures. Leave out one of the two.")
        return pictures.read_triads(input_files.files["pictures"])

    @override
    def check_services(self, spec: ChatSpec) -> list[str]:
        """Call every engine in both directions, to detect a bad key or an unsupported language early.

        Returns warnings about temporary failures. Raises InputError if there is no engine, or one rejects the
        request.
        """
        engines, warnings = load_configured_engines(ENGINE_TIMEOUT_SECONDS), []
        if not spec.engines:
            available_engines = Message(
                f"The engines here are {', '.join(engines.types)}; name them ",
                Setting("engine", preposition="with"),
                ".",
            )
            raise InputError(
                Message(
                    "A chat needs a translation engine. ",
                    available_engines if engines.types else SETUP_INSTRUCTIONS,
                )
            )
        pairs = (spec.languages, spec.languages[::-1])
        for name, pair in product(spec.engines, pairs):
            # A failure of the service itself recurs below, where it is reported.
            with suppress(ServiceError):
                check_target_variety(engines[name], name, *pair)
        for name in spec.engines:
            try:
                for pair in pairs:
                    translate_texts(engines[name], ["OK"], *pair)
            except RejectedError as error:
                raise InputError(f"The engine {name!r} cannot serve this chat. {error}") from None
            except ServiceError as error:
                warnings.append(f"{error} The chat will do without {name!r} until it works.")
        return warnings

    @override
    def add_items(self, tx: Transaction, study: Study, table: pl.DataFrame) -> AddItemsResult:
        if study.size and table.is_empty():
            raise InputError("Only triads of pictures can be added to a chat study.")
        trial_count = get_chat_spec(study).session_length
        if not study.size:
            common_values = {"study_id": study.id, "content": "{}", "open": True}
            common_values |= dict.fromkeys(("priority", "shuffle", "weight", "variance"), 0.0)
            tx.execute(
                sa.insert(units),
                [common_values | {"name": str(n), "segment": str(n)} for n in range(1, trial_count + 1)],
            )
            adjust_study_size(tx, study.id, trial_count)
        new_count, existing_count = pictures.store_triads(tx, study.id, table)
        return (
            _SessionCreatedResult(trial_count, 0, 0)
            if table.is_empty()
            else _TriadsAddedResult(new_count, 0, existing_count)
        )

    @override
    def get_page_settings(self, study: Study) -> dict[str, Any]:
        settings = get_chat_spec(study).model_dump(
            include={"free_chat", "practice", "trials", "wait_minutes", "repairs"}
        )
        return settings | {
            "max_chars": messaging.MAX_MESSAGE_CHARS,
            "round_messages": messaging.MESSAGES_PER_ROUND,
        }

    @override
    def get_live_step(
        self, tx: Transaction, study: Study, participant: Participant, reason: str | None
    ) -> State | str:
        member = lobby.find_member(tx.connection, participant.id)
        if member and member.outcome:
            return lobby.consume_outcome(tx, member)
        is_playing = member is not None and lobby.is_playing(tx.connection, member)
        if not is_playing and (reason or study.remaining == 0):
            return reason or "no_work"
        if not is_playing and study.status == "paused":
            return {"step": "waiting", "reason": "paused"}
        has_joined = is_playing or (member is not None and member.waiting_since is not None)
        return {"step": "chat", "language": member.language if member else None, "joined": has_joined}

    @override
    def can_resume(self, tx: Transaction, participant: Participant) -> bool:
        """Return whether `participant` has not finished a session. Repeats would have a practice effect."""
        member = lobby.find_member(tx.connection, participant.id)
        return member is None or member.outcome is None

    @override
    def select_units(self, tx: Transaction, study: Study, participant: Participant, size: int) -> list[Slot]:
        session = sa.select(units).where(units.c.study_id == study.id).order_by(units.c.id).limit(size)
        return [Slot(unit, counted=False) for unit in tx.execute(session)]

    @override
    def get_visible_content(self, study: Study, content: dict[str, Any]) -> dict[str, Any]:
        return {}

    @override
    def validate_answer(self, study: Study, content: dict[str, Any], value: dict[str, Any]) -> dict[str, Any]:
        raise InputError("A chat's trials are played, not submitted.")

    @override
    def compute_priority(self, study: Study, unit: UnitSchedule, taken: int) -> tuple[bool, float]:
        return True, 0.0

    @override
    def on_participant_left(self, tx: Transaction, study: Study, participant: Participant) -> None:
        lobby.leave_chat(tx, study, participant)

    @override
    def erase_participant(self, store: Store, study: Study, participant: Participant) -> None:
        erasure.erase_team_texts(store, study, participant)

    @override
    def purge_deleted_data(self, store: Store) -> None:
        erasure.purge_deleted_texts(store)
