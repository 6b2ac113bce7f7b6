"""The `StudyKind` implementation for rating studies."""

from collections.abc import Iterable, Sequence
from typing import Any, final

import polars as pl
import sqlalchemy as sa
from typing_extensions import override

from adequa.errors import InputError
from adequa.studies.input_files import InputFiles
from adequa.studies.kinds.base import StudyKind
from adequa.studies.kinds.rating import (
    added_items,
    answers,
    document_selection,
    glossary,
    horizon,
    item_reader,
    items,
    scheduling,
    screens,
    task_selection,
)
from adequa.studies.kinds.rating.spec import RatingSpec, get_rating_spec
from adequa.studies.models import AssignedUnit, Participant, Unit, UnitSchedule
from adequa.studies.participants.comments import MAX_COMMENT_CHARS
from adequa.studies.store import Store, Transaction
from adequa.studies.study import AddItemsResult, Slot, Study


@final
class RatingKind(StudyKind[RatingSpec]):
    spec_class = RatingSpec
    file_keys = ("glossary",)
    adjustable_settings = ("ratings_per_item", "max_ratings", "precision", "full_review")

    @override
    def get_full_task_size(self, study: Study, max_size: int) -> int:
        """Return `max_size`, or half of it if tasks consist of whole segments. Any document is full."""
        spec = get_rating_spec(study)
        if spec.in_order:
            return 1
        return (max_size + 1) // 2 if spec.aim != "items" or spec.side_by_side > 1 else max_size

    @override
    def has_work(self, connection: sa.Connection, study: Study, participant_id: int) -> bool:
        return super().has_work(connection, study, participant_id) and not (
            get_rating_spec(study).in_order
            and document_selection.is_pool_blocked(connection, study, participant_id)
        )

    @override
    def can_continue_workload(self, connection: sa.Connection, study: Study, participant_id: int) -> bool:
        return not get_rating_spec(study).in_order or document_selection.can_continue_workload(
            connection, study, participant_id
        )

    @override
    def is_limit_reached(self, connection: sa.Connection, study: Study) -> bool:
        return get_rating_spec(study).in_order and document_selection.is_limit_reached(connection, study)

    @override
    def can_lease_again(self, tx: Transaction, study: Study, slots: Sequence[AssignedUnit]) -> bool:
        return document_selection.can_lease_again(tx, study, slots)

    @override
    def get_page_settings(self, study: Study) -> dict[str, Any]:
        spec = get_rating_spec(study)
        return {
            # The page has the built-in criteria in its own languages.
            "criteria": [c.model_dump() | {"built_in": c.is_built_in} for c in spec.scored_criteria],
            "measure": spec.measure,
            "against": spec.against,
            "side_by_side": spec.side_by_side,
            "in_order": spec.in_order,
            "severities": spec.severities,
            "categories": spec.categories,
            "snap": spec.snap,
            "has_premarks": spec.premark is not None,
            "comment_limit": MAX_COMMENT_CHARS if spec.comments else 0,
            "corrections": spec.corrections,
            "localisation": spec.localisation,
            # Reviewers who come from no marketplace and are not paid here need no completion code.
            "is_direct": spec.localisation and not (spec.reward or spec.id_parameter or spec.completion_url),
            "lessons": len(spec.tutorial),
        }

    @override
    def get_visible_content(self, study: Study, content: dict[str, Any]) -> dict[str, Any]:
        return screens.get_visible_content(get_rating_spec(study), content)

    @override
    def validate_answer(self, study: Study, content: dict[str, Any], value: dict[str, Any]) -> dict[str, Any]:
        return answers.validate_answer(get_rating_spec(study), content, value)

    @override
    def compute_priority(self, study: Study, unit: UnitSchedule, taken: int) -> tuple[bool, float]:
        is_open, priority = scheduling.compute_priority(study, unit, taken)
        return is_open and not (
            get_rating_spec(study).measure == "rank" and unit.weight == items.UNRANKABLE_WEIGHT
        ), priority

    @override
    def read_items(self, input_files: InputFiles, spec: RatingSpec) -> pl.DataFrame:
        table = item_reader.read_items(input_files, spec)
        if spec.initial_scorers:
            # Imported here, since most studies have no scorer.
            from adequa.studies.scoring import list_scorers, validate_scorer_names

            validate_scorer_names(spec.initial_scorers, has_reference=table["reference"].count() > 0)
            if any(info.name == spec.premark and info.kind != "judge" for info in list_scorers()):
                raise InputError(f"`premark` must name an LLM judge, but {spec.premark!r} marks no errors.")
        return table

    @override
    def read_added_items(
        self, store: Store, study: Study, input_files: InputFiles
    ) -> tuple[pl.DataFrame, list[str]]:
        return added_items.read_added_items(store, study, input_files)

    @override
    def get_item_warnings(self, table: pl.DataFrame, spec: RatingSpec) -> list[str]:
        return item_reader.get_item_warnings(table, spec)

    @override
    def add_items(self, tx: Transaction, study: Study, table: pl.DataFrame) -> AddItemsResult:
        return items.add_items(tx, study, table)

    @override
    def select_units(
        self, tx: Transaction, study: Study, participant: Participant, size: int
    ) -> Sequence[Unit | Slot]:
        if get_rating_spec(study).in_order:
            return document_selection.select_document(tx, study, participant)
        return task_selection.select_units(tx, study, participant, size)

    @override
    def load_task_context(self, tx: Transaction, study: Study, contents: Iterable[dict[str, Any]]) -> None:
        contents = list(contents)
        screens.add_context(tx, study, contents)
        if get_rating_spec(study).has_glossary:
            glossary.add_term_matches(tx, study.id, contents)

    @override
    def update_schedule(self, store: Store, study: Study) -> None:
        scheduling.update_schedule(store, study)

    @override
    def on_limits_changed(self, tx: Transaction, study: Study) -> None:
        horizon.record_limits(tx, study)
