"""The `Study` record, and the queries that load and update it."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar

import sqlalchemy as sa

from adequa.errors import Message, NotFoundError, Setting
from adequa.studies.actor import get_actor
from adequa.studies.kinds.registry import get_kind
from adequa.studies.models import StudyRecord, Unit
from adequa.studies.names import format_reference, select_by_reference
from adequa.studies.roles import Role
from adequa.studies.spec import StudySpec
from adequa.studies.store import CompiledStatement, Store, Transaction
from adequa.studies.store.schema import events, requesters, studies

if TYPE_CHECKING:
    from adequa.studies.kinds.base import StudyKind

SpecT = TypeVar("SpecT", bound=StudySpec)
Status = Literal["open", "paused", "stopped"]
# The status of a study that is being created or deleted. It is never listed or loaded.
HIDDEN = "hidden"


@dataclass(frozen=True)
class AddItemsResult:
    items: int
    # Items that need no separate rating, because another system's output is identical.
    identical: int
    already_there: int
    warnings: Sequence[str] = field(default=(), compare=False)
    metric_scores: int = 0

    def __str__(self) -> str:
        sentences = [f"{self.items:,} {'item' if self.items == 1 else 'items'}."]
        if self.identical:
            sentences.append(
                f"Identical outputs are rated as one, which saves rating {self.identical:,} of them."
            )
        if self.already_there:
            sentences.append(f"The study had {self.already_there:,} more already.")
        if self.metric_scores:
            sentences = sentences if self.items or self.already_there else []
            sentences.append(f"{self.metric_scores:,} metric score{'s' * (self.metric_scores > 1)}.")
        return " ".join(sentences)


class Slot(NamedTuple):
    """One presentation of a unit in a task. Every slot is answered and charged to the budget."""

    unit: Unit
    # Merged into the unit's content before display or validation. A task with a variant is indivisible.
    variant: dict[str, Any] | None = None
    # Whether it counts toward the answers that the unit needs.
    counted: bool = True


@lru_cache(maxsize=256)
def _parse_spec(kind: str, spec: str) -> StudySpec:
    spec_class: type[StudySpec] = get_kind(kind).spec_class
    return spec_class.model_validate_json(spec)


@dataclass(frozen=True)
class Study:
    id: int
    owner_id: int
    name: str
    kind_name: str
    spec: StudySpec
    status: Status
    simulated: bool
    link: str
    report_link: str | None
    size: int
    remaining: int | None
    revision: int
    created_at: float
    project_id: int | None = None
    created_by: str | None = None
    # Whether its items are personal data, which only owners can access.
    is_restricted: bool = False
    # The role of the requester for whom it was loaded. Commands and background jobs have the owner's role.
    role: Role = Role.OWNER

    @classmethod
    def from_record(cls, row: StudyRecord) -> "Study":
        spec = _parse_spec(row.kind, row.spec)
        is_limit_reached = row.remaining is not None and row.remaining < spec.min_task_size
        return cls(
            row.id,
            row.owner_id,
            row.name,
            row.kind,
            spec,
            "stopped" if spec.is_past_closing else row.status,
            row.simulated,
            row.link,
            row.report_link,
            row.size,
            0 if is_limit_reached else row.remaining,
            row.revision,
            row.created_at,
            row.project_id,
            row.created_by,
            row.is_restricted,
        )

    @property
    def is_owner(self) -> bool:
        """Whether `role` permits reading personal data and spending money."""
        return self.role is Role.OWNER

    @property
    def reference(self) -> str:
        """The name, with the id in a project, whose members may have other studies of the same name."""
        return format_reference(self.name, self.id) if self.project_id else self.name

    @property
    def kind(self) -> "StudyKind[Any]":
        return get_kind(self.kind_name)

    def require_spec(self, spec_class: type[SpecT], name: str) -> SpecT:
        """Return `spec` as a `spec_class`. Raises NotFoundError if the study is not of the kind `name`."""
        if not isinstance(self.spec, spec_class):
            raise NotFoundError(f"{self.name} is a {self.kind_name} study, not a {name} study.")
        return self.spec


_BY_ID = CompiledStatement(sa.select(studies).where(studies.c.id == sa.bindparam("id")))


def load_study(connection: sa.Connection, study_id: int) -> Study:
    return require_study(_BY_ID.fetch_first(connection, {"id": study_id}))


def require_study(row: StudyRecord | None) -> Study:
    """Return the study of `row`. Raises NotFoundError if there is no row, or the study is hidden."""
    if row is None or row.status == HIDDEN:
        raise NotFoundError("This study no longer exists.")
    return Study.from_record(row)


def reload_study(connection: sa.Connection, study: Study) -> Study:
    """Return the current state of `study`, with the same role."""
    return replace(load_study(connection, study.id), role=study.role)


def update_study(tx: Transaction, study_id: int, **values: object) -> None:
    tx.execute(sa.update(studies).where(studies.c.id == study_id).values(**values))


def adjust_study_size(tx: Transaction, study_id: int, delta: int) -> None:
    update_study(tx, study_id, size=studies.c.size + delta)


def increment_revision(tx: Transaction, study_id: int) -> None:
    """Invalidate the study's cached results after a change other than a new answer."""
    update_study(tx, study_id, revision=studies.c.revision + 1)


def record_event(tx: Transaction, study_id: int, description: str) -> None:
    """Append an event to the study's history, with the current actor."""
    tx.execute(
        sa.insert(events).values(study_id=study_id, at=time.time(), what=description, actor=get_actor())
    )


def list_studies(store: Store, *where: sa.ColumnElement[bool]) -> list[Study]:
    query = sa.select(studies).join(requesters).where(studies.c.status != HIDDEN, *where)
    with store.read() as connection:
        return [Study.from_record(row) for row in connection.execute(query.order_by(studies.c.id.desc()))]


def list_studies_by_owner(store: Store, owner: str | None) -> list[Study]:
    """Return the studies of `owner`, or all studies if `owner` is None, newest first."""
    return list_studies(store, sa.true() if owner is None else requesters.c.name == owner.lower())


def find_study(store: Store, name: str, owner: str | None = None) -> Study:
    matches = select_by_reference(list_studies_by_owner(store, owner), name)
    if not matches:
        raise NotFoundError(f"There is no study named {name!r}.")
    if len(matches) > 1:
        raise NotFoundError(
            Message(
                f"Several requesters have a study named {name!r}. Say whose ",
                Setting("owner", preposition="with"),
                ".",
            )
        )
    return matches[0]


def find_study_by_report_link(store: Store, report_link: str) -> Study:
    for study in list_studies(store, studies.c.report_link == report_link):
        return study
    raise NotFoundError("This report is not shared, or is no longer shared.")
