"""The interface between `ParticipantSession` and a kind of study.

Decorate a subclass with `@final` and each of its hooks with `@override`, so that mypy reports a missing or
misspelt hook.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, Generic, TypeVar

import polars as pl
import sqlalchemy as sa

from adequa.studies.input_files import InputFiles
from adequa.studies.models import AssignedUnit, Participant, State, Unit, UnitSchedule
from adequa.studies.participants import pool
from adequa.studies.spec import StudySpec
from adequa.studies.store import Store, Transaction
from adequa.studies.study import AddItemsResult, Slot, Study

SpecT = TypeVar("SpecT", bound=StudySpec)


class StudyKind(ABC, Generic[SpecT]):
    """A stateless set of hooks that defines one kind of study."""

    spec_class: type[SpecT]
    # Keys of a study file that name additional files; see `InputFiles.files`.
    file_keys: ClassVar[tuple[str, ...]] = ()
    # The kind's own spec fields that may change after collection has begun. A change recounts every unit.
    adjustable_settings: ClassVar[tuple[str, ...]] = ()
    # The number of units that one transaction recounts, which should take well under 300 ms.
    recount_batch_size: ClassVar[int] = 1000
    # Whether excluding a participant can affect units that were never assigned to them.
    recounts_all_on_exclusion: ClassVar[bool] = False
    # Whether `on_answers_stored` may change the study's row, which the session must then reload.
    updates_study_on_submit: ClassVar[bool] = False

    @property
    def is_realtime(self) -> bool:
        return isinstance(self, RealtimeKind)

    # Creating a study and adding items

    @abstractmethod
    def read_items(self, input_files: InputFiles, spec: SpecT) -> pl.DataFrame:
        """Read and validate the items of `input_files`, and return them. Raises InputError."""

    def read_added_items(
        self, store: Store, study: Study, input_files: InputFiles
    ) -> tuple[pl.DataFrame, list[str]]:
        """Return the items of `input_files` for an existing study, and warnings about how they were read."""
        return self.read_items(input_files, study.require_spec(self.spec_class, study.kind_name)), []

    def get_item_warnings(self, table: pl.DataFrame, spec: SpecT) -> list[str]:
        """Return warnings about the `table` that `read_items` returned."""
        return []

    def check_services(self, spec: SpecT) -> list[str]:
        """Test the external services that a new study needs, and return warnings. Raises InputError."""
        return []

    @abstractmethod
    def add_items(self, tx: Transaction, study: Study, table: pl.DataFrame) -> AddItemsResult:
        """Store the `table` from `read_items` as units, update the study's size, and return the counts."""

    # Leasing tasks

    def has_work(self, connection: sa.Connection, study: Study, participant_id: int) -> bool:
        """Return whether `select_units` would find a unit. `participant_id` is 0 for a new visitor."""
        return pool.has_unseen_unit(connection, study, participant_id)

    def expects_votes(self, connection: sa.Connection, study: Study, participant_id: int) -> bool:
        """Return whether voting tasks will follow for a participant who has no work now."""
        return False

    def select_units(
        self, tx: Transaction, study: Study, participant: Participant, size: int
    ) -> Sequence[Unit | Slot]:
        """Return up to `size` open units that are new to `participant`.

        The caller shuffles plain units. Return slots to fix their order. Slots whose variant has a `row` are
        a document, which may exceed `size`, and is leased, resumed and submitted only as a whole.
        """
        return pool.load_top_priority_units(tx, study, participant, size)

    def can_continue_workload(self, connection: sa.Connection, study: Study, participant_id: int) -> bool:
        """Return whether the study's limits cover the next task of an annotator with pending reservations."""
        return True

    def is_limit_reached(self, connection: sa.Connection, study: Study) -> bool:
        """Return whether the remainder of the budget or of `max_total` is too small for any task."""
        return False

    def can_lease_again(self, tx: Transaction, study: Study, slots: Sequence[AssignedUnit]) -> bool:
        """Return whether an expired document with `slots`, which has no draft, may be leased again."""
        return True

    def get_full_task_size(self, study: Study, max_size: int) -> int:
        """Return the minimum size of a full task. A smaller selection first expires overdue leases."""
        return max_size

    @abstractmethod
    def compute_priority(self, study: Study, unit: UnitSchedule, taken: int) -> tuple[bool, float]:
        """Return whether a unit with `taken` answers and leases is open to more, and its priority."""

    def update_schedule(self, store: Store, study: Study) -> None:
        """Recompute from the stored answers which units are needed. Runs in a background job."""

    # The participant's page

    def get_page_settings(self, study: Study) -> dict[str, Any]:
        """Return the settings that the participant's page needs in addition to the common ones."""
        return {}

    def load_task_context(self, tx: Transaction, study: Study, contents: Iterable[dict[str, Any]]) -> None:
        """Add to a task's `contents`, in place, what `get_visible_content` needs from the database."""

    @abstractmethod
    def get_visible_content(self, study: Study, content: dict[str, Any]) -> dict[str, Any]:
        """Return the part of a unit's `content` that is sent to the browser."""

    @abstractmethod
    def validate_answer(self, study: Study, content: dict[str, Any], value: dict[str, Any]) -> dict[str, Any]:
        """Validate `value` and return the answer to store. Raises InputError.

        A `comment` key of the result is stored separately, with the personal data.
        """

    # Events

    def on_answers_stored(
        self,
        tx: Transaction,
        study: Study,
        participant: Participant,
        answers: Sequence[tuple[AssignedUnit, dict[str, Any]]],
    ) -> None:
        """Handle a task's (unit, value) pairs, in the transaction that first stores them.

        Corrections do not call this hook.
        """

    def on_recount(self, tx: Transaction, study: Study, affected_units: sa.ColumnElement[bool]) -> None:
        """Handle a recount, which follows an exclusion, a change of redundancy or a cleared simulation."""

    def on_limits_changed(self, tx: Transaction, study: Study) -> None:
        """Handle a possible change of the study's limits."""

    # Erasure

    def erase_participant(self, store: Store, study: Study, participant: Participant) -> None:
        """Delete the personal data of `participant` from the kind's own tables."""

    def purge_deleted_data(self, store: Store) -> None:
        """Remove the remains of the kind's deleted personal data, after an erasure or a study's deletion."""


class RealtimeKind(StudyKind[SpecT]):
    """A kind whose participants work together in real time, instead of leasing tasks from the pool."""

    @abstractmethod
    def get_live_step(
        self, tx: Transaction, study: Study, participant: Participant, reason: str | None
    ) -> State | str:
        """Return the step that replaces a task, or the reason why the participant's work has ended.

        `reason` is the session's own reason to end the work, if any.
        """

    @abstractmethod
    def on_participant_left(self, tx: Transaction, study: Study, participant: Participant) -> None:
        """Handle the decision of `participant` to stop."""

    @abstractmethod
    def can_resume(self, tx: Transaction, participant: Participant) -> bool:
        """Return whether a participant who has a completion code is offered more work."""
