"""Read-only queries for the answers, participants and progress of any study."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl
import sqlalchemy as sa

from adequa.studies.models import Event, Participant
from adequa.studies.participants import pool
from adequa.studies.participants.admission import INVITEE, format_participant_label
from adequa.studies.participants.comments import IS_COMMENT
from adequa.studies.participants.drafts import IS_DRAFT
from adequa.studies.recruiting.identity import SUBMISSION_ID_KEY
from adequa.studies.recruiting.ledger import is_exhausted
from adequa.studies.store import Store
from adequa.studies.store.schema import answers, assignments, events, participants, personal, tasks, units
from adequa.studies.study import Study

# Small enough that a batch is freed before the garbage collector has traversed it twice.
_BATCH_SIZE = 2000


def fetch_dataframe(
    connection: sa.Connection, query: sa.Executable, schema: Mapping[str, pl.DataType]
) -> pl.DataFrame:
    batches = connection.execute(query).partitions(_BATCH_SIZE)
    frames = [pl.DataFrame(list(zip(*batch, strict=True)), schema, orient="col") for batch in batches]
    return pl.concat(frames, rechunk=True) if frames else pl.DataFrame(schema=schema)


def convert_to_utc(name: str) -> pl.Expr:
    return (pl.col(name) * 1000).cast(pl.Int64).cast(pl.Datetime("ms", "UTC"))


def load_current_answers(connection: sa.Connection, study: Study) -> pl.DataFrame:
    """Return the latest version of each answer, in order of first submission."""
    columns: dict[str, tuple[Any, pl.DataType]] = {
        "assignment": (answers.c.assignment_id, pl.Int64()),
        "rater": (participants.c.number, pl.Int64()),
        "excluded": (participants.c.excluded, pl.Boolean()),
        "unit": (units.c.name, pl.String()),
        "task": (assignments.c.task_id, pl.Int64()),
        "value": (answers.c.value, pl.String()),
        "seconds": (answers.c.seconds, pl.Float64()),
        "time": (answers.c.created_at, pl.Float64()),
    }
    query = (
        sa.select(*(column for column, _ in columns.values()))
        .select_from(answers.join(assignments).join(units))
        .join(participants, assignments.c.participant_id == participants.c.id)
        .where(answers.c.study_id == study.id)
        .order_by(answers.c.id)
    )
    return (
        fetch_dataframe(connection, query, {name: dtype for name, (_, dtype) in columns.items()})
        .with_columns(pl.col("value").last().over("assignment"))
        .unique("assignment", keep="first", maintain_order=True)
        .with_columns(
            row=pl.int_range(pl.len(), dtype=pl.Int64),
            rater=pl.format("p{}", "rater"),
            task=pl.col("task").rank("dense").cast(pl.String),
            time=convert_to_utc("time"),
        )
    )


def load_participants(connection: sa.Connection, study: Study) -> list[tuple[Participant, dict[str, str]]]:
    """Return every participant who joined or was invited, each with their personal data.

    Below the owner's role, the personal data is empty, and `token` and `code` are None.
    """
    in_study = participants.c.study_id == study.id
    if not study.is_owner:
        columns = (
            sa.null().label(column.name) if column.name in ("token", "code") else column
            for column in participants.c
        )
        return [
            (row, {})
            for row in connection.execute(sa.select(*columns).where(in_study).order_by(participants.c.number))
        ]
    rows = connection.execute(sa.select(participants).where(in_study).order_by(participants.c.number)).all()
    details: dict[int, dict[str, str]] = {participant.id: {} for participant in rows}
    for entry in connection.execute(
        sa.select(personal)
        .join(participants)
        .where(in_study, personal.c.name != SUBMISSION_ID_KEY, ~IS_COMMENT, ~IS_DRAFT)
    ):
        details[entry.participant_id][entry.name] = entry.value
    return [(participant, details[participant.id]) for participant in rows]


def load_participant_table(connection: sa.Connection, study: Study) -> pl.DataFrame:
    """Return one row per consenting participant, with the screening result, code and survey answers."""
    survey_columns = {f"survey_{question.name}": question.name for question in study.spec.survey}
    rows = [
        {
            "rater": format_participant_label(participant.number),
            "invited_as": details.get(INVITEE),
            "consented": participant.consented_at,
            "screening": participant.screening
            and ("passed" if participant.screening["passed"] else "failed"),
            "screening_correct": participant.screening and participant.screening["correct"],
            "answered": participant.answered,
            "finished": participant.finished_at,
            "code": participant.code,
            **{column: details.get(name) for column, name in survey_columns.items()},
        }
        for participant, details in load_participants(connection, study)
        if participant.consented_at
    ]
    schema = {
        "rater": pl.String,
        "invited_as": pl.String,
        "consented": pl.Float64,
        "screening": pl.String,
        "screening_correct": pl.Int64,
        "answered": pl.Int64,
        "finished": pl.Float64,
        "code": pl.String,
        **dict.fromkeys(survey_columns, pl.String),
    }
    return pl.DataFrame(rows, schema).with_columns(convert_to_utc("consented"), convert_to_utc("finished"))


def load_events(connection: sa.Connection, study: Study) -> list[Event]:
    return list(
        connection.execute(sa.select(events).where(events.c.study_id == study.id).order_by(events.c.id))
    )


@dataclass(frozen=True)
class Progress:
    # These two include excluded participants, whose work is paid and counts against limits.
    answers: int
    raters: int
    excluded_answers: int
    excluded_raters: int
    at_work: int
    # Units that currently need no more answers. None for a chat study, which has no fixed number of games.
    closed: int | None
    # The study's status, or "complete" when it is open and needs nothing.
    state: str
    # A version key that changes whenever the results may have changed.
    version_key: str

    @property
    def counted_answers(self) -> int:
        """The number of answers that the results use."""
        return self.answers - self.excluded_answers

    @property
    def counted_raters(self) -> int:
        return self.raters - self.excluded_raters


def load_progress(connection: sa.Connection, study: Study) -> Progress:
    def count_rows(table: sa.Table, *where: sa.ColumnElement[bool]) -> int:
        query = sa.select(sa.func.count()).select_from(table).where(table.c.study_id == study.id, *where)
        return connection.execute(query).scalar_one()

    answer_count = count_study_answers(connection, study)
    leased_count = count_rows(tasks, tasks.c.state == "leased")
    closed_count = count_rows(units, units.c.open == sa.false())
    # A leased or reserved unit is closed to the pool, but still needs its answer.
    leased = (
        sa.select(assignments.c.unit_id)
        .join(tasks)
        .where(tasks.c.study_id == study.id, tasks.c.state == "leased")
        .where(assignments.c.counted, ~assignments.c.withdrawn)
    )
    pending = leased if study.simulated else leased.union(pool.select_pending_units(study))
    pending_count = sa.select(sa.func.count()).where(units.c.id.in_(pending), ~units.c.open)
    closed_count -= connection.execute(pending_count).scalar_one()
    is_idle = study.status == "open" and not leased_count
    is_complete = is_idle and (
        closed_count == study.size
        or study.remaining == 0
        or is_exhausted(connection, study)
        or study.kind.is_limit_reached(connection, study)
    )
    excluded_counts = connection.scalars(
        sa.select(participants.c.answered).where(
            participants.c.study_id == study.id, participants.c.excluded, participants.c.answered > 0
        )
    ).all()
    return Progress(
        answers=answer_count,
        raters=count_rows(participants, participants.c.answered > 0),
        excluded_answers=sum(excluded_counts),
        excluded_raters=len(excluded_counts),
        at_work=count_rows(tasks, tasks.c.state == "leased", tasks.c.expires_at > time.time()),
        closed=None if study.kind.is_realtime else closed_count,
        state="complete" if is_complete else study.status,
        version_key=format_version_key(study, answer_count),
    )


def count_study_answers(connection: sa.Connection, study: Study) -> int:
    query = sa.select(sa.func.sum(participants.c.answered)).where(participants.c.study_id == study.id)
    return int(connection.scalar(query) or 0)


def load_version_key(store: Store, study: Study) -> str:
    with store.read() as connection:
        return format_version_key(study, count_study_answers(connection, study))


def format_version_key(study: Study, answer_count: int) -> str:
    return f"{study.revision}:{answer_count}"
