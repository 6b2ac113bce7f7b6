"""The `StudyKind` implementation for translation studies."""

from collections.abc import Sequence
from typing import Any, final

import polars as pl
import sqlalchemy as sa
from typing_extensions import override

from adequa.errors import InputError
from adequa.studies.input_files import InputFiles
from adequa.studies.kinds.base import StudyKind
from adequa.studies.kinds.translation import sentences, task_selection, voting
from adequa.studies.kinds.translation.spec import TranslationSpec, get_translation_spec
from adequa.studies.models import AssignedUnit, Participant, UnitSchedule
from adequa.studies.spec import sanitize_text
from adequa.studies.store import Store, Transaction
from adequa.studies.study import AddItemsResult, Slot, Study
from adequa.text.consensus.candidates import MAX_CHARS

CHOICES = ("left", "right", "tie")


def validate_text(text: object) -> str:
    stripped = sanitize_text(text).strip() if isinstance(text, str) else ""
    if not 1 <= len(stripped) <= MAX_CHARS:
        raise InputError(f"A translation has 1 to {MAX_CHARS:,} characters.")
    return stripped


def _compute_pasted_share(ranges: object, text: str) -> float:
    """Return the share of `text` in `ranges`, a list of [start, end] in code points.

    Raises InputError if the ranges are malformed, unordered or out of bounds.
    """
    error = InputError("`pasted` lists stretches of the text in their order, each as [start, end].")
    if not isinstance(ranges, list) or not all(isinstance(each, list) and len(each) == 2 for each in ranges):
        raise error
    offsets = [0, *(end for each in ranges for end in each), len(text)]
    if any(type(end) is not int for end in offsets) or offsets != sorted(offsets):
        raise error
    return round(sum(end - start for start, end in ranges) / len(text), 3)


@final
class TranslationKind(StudyKind[TranslationSpec]):
    spec_class = TranslationSpec
    file_keys = ("mt",)
    adjustable_settings = ("translations_per_sentence",)
    # A recount replays tournaments.
    recount_batch_size = 100
    # One member more or less decides whether a waiting pair can still get its votes.
    recounts_all_on_exclusion = True
    updates_study_on_submit = True

    @override
    def get_page_settings(self, study: Study) -> dict[str, Any]:
        return {"voting": get_translation_spec(study).has_votes, "most_characters": MAX_CHARS}

    @override
    def get_visible_content(self, study: Study, content: dict[str, Any]) -> dict[str, Any]:
        if "texts" in content:
            return {"source": content["source"], "left": content["texts"][0], "right": content["texts"][1]}
        return {
            "source": content["source"],
            "mt": content["mt"] if get_translation_spec(study).show_mt else None,
        }

    @override
    def validate_answer(self, study: Study, content: dict[str, Any], value: dict[str, Any]) -> dict[str, Any]:
        if "texts" in content:
            if value.keys() != {"choice"} or value["choice"] not in CHOICES:
                raise InputError(f"A vote is a `choice` of: {', '.join(CHOICES)}.")
            return {"choice": value["choice"], "left": content["texts"][0], "right": content["texts"][1]}
        if not {"text"} <= value.keys() <= {"text", "pasted"}:
            raise InputError("A translation consists of `text` and, if any of it was pasted, `pasted`.")
        return {
            "text": validate_text(value["text"]),
            "pasted": _compute_pasted_share(value.get("pasted", []), value["text"]),
        }

    @override
    def read_items(self, input_files: InputFiles, spec: TranslationSpec) -> pl.DataFrame:
        return sentences.read_sentences(input_files, spec)

    @override
    def add_items(self, tx: Transaction, study: Study, table: pl.DataFrame) -> AddItemsResult:
        return sentences.add_items(tx, study, table)

    @override
    def has_work(self, connection: sa.Connection, study: Study, participant_id: int) -> bool:
        return task_selection.has_work(connection, study, participant_id)

    @override
    def expects_votes(self, connection: sa.Connection, study: Study, participant_id: int) -> bool:
        return task_selection.expects_votes(connection, study, participant_id)

    @override
    def select_units(self, tx: Transaction, study: Study, participant: Participant, size: int) -> list[Slot]:
        return task_selection.select_units(tx, study, participant, size)

    @override
    def compute_priority(self, study: Study, unit: UnitSchedule, taken: int) -> tuple[bool, float]:
        return task_selection.compute_priority(study, unit, taken)

    @override
    def update_schedule(self, store: Store, study: Study) -> None:
        voting.apply_corrections(store, study)

    @override
    def on_answers_stored(
        self,
        tx: Transaction,
        study: Study,
        participant: Participant,
        answers: Sequence[tuple[AssignedUnit, dict[str, Any]]],
    ) -> None:
        voting.process_answers(tx, study, participant, answers)

    @override
    def on_recount(self, tx: Transaction, study: Study, affected_units: sa.ColumnElement[bool]) -> None:
        voting.process_recount(tx, study, affected_units)
