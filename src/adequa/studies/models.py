"""Typed records for database rows, and the types of the participant's state.

A record is a protocol that describes a SQLAlchemy row. It costs nothing at run time, and mypy checks every
field access. Rows are immutable. `store/schema.py` and the `tables.py` modules document the columns.
"""

from collections.abc import Mapping
from typing import Any, Literal, NotRequired, Protocol, TypedDict


class Record(Protocol):
    """Base class of the records that are also read as a mapping from column name to value."""

    @property
    def _mapping(self) -> Mapping[Any, Any]: ...


class StudyRecord(Protocol):
    """A row of `studies`, from which `Study` is built."""

    id: int
    owner_id: int
    name: str
    kind: str
    spec: str
    status: Literal["open", "paused", "stopped"]
    simulated: bool
    link: str
    report_link: str | None
    size: int
    remaining: int | None
    revision: int
    refreshed_mark: str | None
    next_refresh_at: float
    created_at: float
    project_id: int | None
    created_by: str | None
    is_restricted: bool


class ParticipantProgress(Protocol):
    """The columns of `participants` that determine pay. `Participant` and `Account` both have them."""

    id: int
    number: int
    step: str
    reason: str | None
    code: str | None
    answered: int
    unpaid: int
    excluded: bool


class Participant(ParticipantProgress, Protocol):
    """A row of `participants`."""

    study_id: int
    token: str
    invited: bool
    simulated: bool
    consented_at: float | None
    finished_at: float | None
    screening: dict[str, Any] | None
    information: float
    dismissed: bool
    workload_size: int | None


class ScreeningQuestion(Protocol):
    """A row of `screening_questions`."""

    study_id: int
    position: int
    image: bytes
    options: list[str]
    correct: int


class UnitSchedule(Record, Protocol):
    """The columns of `units` from which a kind computes the unit's priority."""

    id: int
    taken: int
    open: bool
    priority: float
    wanted: bool
    weight: float
    variance: float
    planned: int
    quota: int | None
    sample_position: float
    retired: bool


class Unit(UnitSchedule, Protocol):
    """A row of `units`."""

    study_id: int
    name: str
    segment: str
    content: str
    shuffle: float
    stratum: int | None
    needs_link: bool
    imported: int


class AssignedUnit(Unit, Protocol):
    """A stored slot of a task: a unit joined with its row of `assignments`, whose id is `assignment`."""

    assignment: int
    position: int
    counted: bool | None
    variant: str | None
    withdrawn: bool


class Task(Protocol):
    """A row of `tasks`."""

    id: int
    study_id: int
    participant_id: int
    token: str
    state: str
    leased_at: float
    expires_at: float


class Event(Protocol):
    """A row of `events`."""

    id: int
    study_id: int
    at: float
    what: str
    actor: str | None


class Campaign(Protocol):
    """A row of `campaigns`: a study's counterpart on Prolific."""

    study_id: int
    link: str
    codes: dict[str, str]
    draft: dict[str, Any]
    screen_reward: int
    has_slots: bool
    fee_rate: float
    wanted: str
    lift: str | None
    places: int
    confirmed: int
    remote_id: str | None
    remote_status: str | None
    strangers: int
    stray: int
    problem: str | None
    doubt_until: float
    holder: str | None
    held_until: float
    next_sync_at: float | None
    tasks_per_submission: int
    vacated_count: int
    is_underpaying: bool | None


class SubmissionPayment(Protocol):
    """The payment columns of `seats`. `ProlificSubmission` and `Account` both have them."""

    bonus: int
    bonus_state: str | None
    bonus_at: float | None
    bonus_base: int | None
    timed_out_at: float | None


class ProlificSubmission(SubmissionPayment, Record, Protocol):
    """A row of `seats`."""

    participant_id: int
    status: str


class Payout(Record, Protocol):
    """A row of `payouts`."""

    participant_id: int
    cents: int
    previous_totals: list[int] | None


class Account(ParticipantProgress, SubmissionPayment, Protocol):
    """A participant joined with their Prolific submission and their payout.

    `status` is None for a participant without a submission, whose `SubmissionPayment` fields must not be
    read. `Ledger.load_for_budget` selects only the fields that the budget depends on.
    """

    simulated: bool
    status: str | None
    # The total of `payouts`, or None if no payment was recorded.
    cents: int | None
    # The number of leased units.
    leased_count: int
    # The number of participants aggregated in this account.
    participant_count: int


class TaskView(TypedDict):
    """A task as the participant API returns it. Only a resumed draft has `leased` and `over_budget`."""

    id: str
    items: list[dict[str, Any]]
    leased: NotRequired[bool]
    over_budget: NotRequired[bool]
    # The saved answers of a resumed document.
    draft: NotRequired[list[dict[str, Any]]]


class AnswerProgress(TypedDict):
    """The participant's answer count, and its limit."""

    answered: int
    most: int


class State(TypedDict, total=False):
    """The participant API's response. `step` determines which of the other keys are present."""

    step: str
    # At every step. `study` includes the settings that its kind adds.
    participant: str | None
    study: dict[str, Any]
    progress: AnswerProgress
    # At `task`.
    task: TaskView
    # At `screening` and `survey`.
    questions: list[dict[str, Any]]
    # At `chat`.
    language: str | None
    joined: bool
    # At `closed`, `waiting`, `survey` and the last page.
    reason: str | None
    # At `survey` and the last page.
    unpaid: int
    votes_follow: bool
    # On the last page.
    code: str | None
    more: bool
    redirect: str | None
