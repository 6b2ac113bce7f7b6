"""Fills and inspects benchmark studies directly in the database, where the public interfaces are too slow."""

import json
import os
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import numpy as np
import sqlalchemy as sa
from numpy.random import Generator

from adequa.studies.kinds.rating.tables import items
from adequa.studies.participants import admission
from adequa.studies.store import Store, Transaction
from adequa.studies.store.schema import answers, assignments, participants, studies, tasks, units
from adequa.studies.study import find_study
from benchmarks.speed.installation import Installation

_TASK_SIZE = 10
_HOURS = 48

# The stored value of an answer, from its unit's content and its rater's error on a 0-100 scale.
Answerer = Callable[[dict[str, Any], float], dict[str, Any]]


@contextmanager
def open_store(installation: Installation) -> Iterator[Store]:
    with patch.dict(os.environ, installation.environment, clear=True):
        store = Store()
    with store:
        yield store


def replicate_items(installation: Installation, times: int) -> None:
    """Multiply the items of the installation's only study by `times`, copying the rows under new ids.

    This is much faster than importing that many items.
    """

    def insert_copies(tx: Transaction) -> None:
        max_unit_id = tx.execute(sa.select(sa.func.max(units.c.id))).scalar_one()

        def copy_rows(table: sa.Table, key: str, name: str, copy: int, **overrides: object) -> None:
            columns = {column.name: column for column in table.c if column.name != "id"} | overrides
            columns[key] = table.c[key] + copy * max_unit_id
            columns |= {text: table.c[text] + f"-{copy}" for text in (name, "segment")}
            originals = sa.select(*columns.values()).where(table.c[key] <= max_unit_id)
            tx.execute(sa.insert(table).from_select(list(columns), originals))

        for copy in range(1, times):
            shifted = units.c.shuffle + copy / times
            copy_rows(units, "id", "name", copy, shuffle=sa.case((shifted < 1, shifted), else_=shifted - 1))
            copy_rows(items, "unit_id", "item", copy)
        tx.execute(sa.update(studies).values(size=studies.c.size * times))

    with open_store(installation) as store:
        store.write(insert_copies)


def insert_answers(
    installation: Installation,
    name: str,
    rng: Generator,
    build_answer: Answerer,
    *,
    answers_per_unit: int,
    rater_count: int,
    unit_stride: int = 1,
) -> None:
    """Insert `answers_per_unit` simulated answers for every `unit_stride`th unit of the study `name`.

    They come from `rater_count` raters with log-normal activity and normal bias, and span two days.
    """
    with open_store(installation) as store:
        study = find_study(store, name)
        participant_ids = np.array(
            [participant.id for participant in admission.create_invitations(store, study, [""] * rater_count)]
        )
        with store.read() as connection:
            query = sa.select(units).where(units.c.study_id == study.id, units.c.id % unit_stride == 0)
            rated = connection.execute(query.order_by(units.c.id)).all()
        contents = [json.loads(unit.content) for unit in rated]
        weights, bias = rng.lognormal(0, 1, rater_count), rng.normal(0, 7, rater_count)
        batches = []
        for indices in np.array_split(rng.permutation(len(rated)), -(-len(rated) // _TASK_SIZE)):
            rater_indices = rng.choice(
                rater_count, answers_per_unit, replace=False, p=weights / weights.sum()
            )
            batches += [(rater_index, indices.tolist()) for rater_index in rater_indices]
        times = time.time() - 3600 * _HOURS * (1 - np.linspace(0, 1, len(batches)) ** 1.4)

        def insert_rows(tx: Transaction) -> None:
            def insert_returning_ids(table: sa.Table, rows: list[dict[str, Any]]) -> list[int]:
                previous_max_id = tx.execute(sa.select(sa.func.max(table.c.id))).scalar() or 0
                tx.execute(sa.insert(table), rows)
                return (
                    tx.execute(sa.select(table.c.id).where(table.c.id > previous_max_id).order_by("id"))
                    .scalars()
                    .all()
                )

            task_rows = [
                {
                    "study_id": study.id,
                    "participant_id": int(participant_ids[rater_index]),
                    "token": f"{name}-{number}",
                }
                | {"state": "submitted", "leased_at": timestamp - 200, "expires_at": timestamp + 1600}
                for number, ((rater_index, _), timestamp) in enumerate(
                    zip(batches, times.tolist(), strict=True)
                )
            ]
            assignment_rows, values = [], []
            for task, (rater_index, indices), timestamp in zip(
                insert_returning_ids(tasks, task_rows), batches, times.tolist(), strict=True
            ):
                offsets = rng.normal(bias[rater_index], 10, len(indices)).tolist()
                for position, (index, offset) in enumerate(zip(indices, offsets, strict=True)):
                    assignment_rows.append(
                        {
                            "task_id": task,
                            "unit_id": rated[index].id,
                            "participant_id": int(participant_ids[rater_index]),
                        }
                        | {"position": position, "counted": True}
                    )
                    values.append(
                        {"study_id": study.id, "version": 1, "seconds": round(12 + abs(offset), 1)}
                        | {
                            "created_at": timestamp,
                            "value": json.dumps(build_answer(contents[index], offset)),
                        }
                    )
            for value, assignment in zip(
                values, insert_returning_ids(assignments, assignment_rows), strict=True
            ):
                value["assignment_id"] = assignment
            tx.execute(sa.insert(answers), values)
            counts = Counter(assignment["participant_id"] for assignment in assignment_rows)
            tx.execute(
                sa.update(participants)
                .where(participants.c.id == sa.bindparam("participant"))
                .values(step="task", consented_at=float(times[0])),
                [{"participant": participant, "answered": count} for participant, count in counts.items()],
            )
            priorities = (
                (unit.id, *study.kind.compute_priority(study, unit, answers_per_unit)) for unit in rated
            )
            tx.execute(
                sa.update(units).where(units.c.id == sa.bindparam("unit")).values(taken=answers_per_unit),
                [
                    {"unit": unit, "open": is_open, "priority": priority}
                    for unit, is_open, priority in priorities
                ],
            )

        store.write(insert_rows, study.id)
        if not store.is_sqlite:
            # Update the planner statistics, as autovacuum would have during real collection.
            store.write(lambda tx: tx.execute(sa.text("ANALYZE")).close())


def load_answer_seconds(installation: Installation, since: float) -> list[float]:
    """Return `seconds` of each answer stored from `since` on. The load client encodes its number there."""
    with open_store(installation) as store, store.read() as connection:
        return list(connection.scalars(sa.select(answers.c.seconds).where(answers.c.created_at >= since)))


def load_refit_version(store: Store, name: str) -> str | None:
    """Return a version key that changes whenever a refit of the study finishes."""
    with store.read() as connection:
        return connection.scalar(sa.select(studies.c.refreshed_mark).where(studies.c.name == name))
