"""Task selection: sentences while any remain for the participant, then pairs to vote on."""

import json

import sqlalchemy as sa

from adequa.studies.kinds.translation.spec import MAX_TRANSLATIONS, get_translation_spec
from adequa.studies.kinds.translation.tables import BENCHMARK, IS_PAIR, PAIR, unit_exclusions
from adequa.studies.models import Participant, Unit, UnitSchedule
from adequa.studies.participants import pool
from adequa.studies.store import Transaction
from adequa.studies.store.schema import assignments, tasks, units
from adequa.studies.study import Slot, Study

# Lower than the priority of any sentence.
PAIR_PRIORITY = -1e6

_PARTICIPANT_ID = sa.bindparam("participant", type_=sa.BigInteger)
_IS_ELIGIBLE = ~sa.exists().where(
    unit_exclusions.c.unit_id == units.c.id, unit_exclusions.c.participant_id == _PARTICIPANT_ID
)
_UNITS_BY_PRIORITY = (
    pool.POOLED_UNITS.where(_IS_ELIGIBLE)
    .order_by(units.c.priority.desc(), units.c.shuffle.desc())
    .limit(sa.bindparam("count"))
)
_BENCHMARK = (
    pool.NEW_UNITS.where(units.c.weight == BENCHMARK, units.c.taken < MAX_TRANSLATIONS, _IS_ELIGIBLE)
    .order_by(units.c.id)
    .limit(sa.bindparam("count"))
)
_HAS_TRANSLATED = (
    sa.select(units.c.id)
    .join(assignments)
    .where(assignments.c.participant_id == _PARTICIPANT_ID, ~IS_PAIR)
    .limit(1)
)


def compute_priority(study: Study, unit: UnitSchedule, taken: int) -> tuple[bool, float]:
    """Return whether `unit` is open, and its priority.

    Every sentence gets its first translation before any gets a second, in case the budget runs out.
    """
    if unit.weight == PAIR:
        return taken < unit.variance, PAIR_PRIORITY
    valid_count = taken - unit.variance  # without copies of the source
    return valid_count < get_translation_spec(study).translations_per_sentence, -valid_count


def select_units(tx: Transaction, study: Study, participant: Participant, size: int) -> list[Slot]:
    selected_units = _find_next_units(tx.connection, study, participant.id, size)
    return [
        Slot(unit, {"texts": pool.shuffler.sample(json.loads(unit.content)["texts"], 2)})
        if unit.weight == PAIR
        else Slot(unit)
        for unit in sorted(selected_units, key=lambda unit: unit.id)
    ]


def has_work(connection: sa.Connection, study: Study, participant_id: int) -> bool:
    return bool(_find_next_units(connection, study, participant_id, 1))


def expects_votes(connection: sa.Connection, study: Study, participant_id: int) -> bool:
    """Return whether a sentence that this participant may vote on is still in progress."""
    spec = get_translation_spec(study)
    if not spec.has_votes:
        return False
    leased = (
        sa.select(assignments.c.unit_id)
        .join(tasks)
        .where(tasks.c.study_id == study.id, tasks.c.state == "leased", ~assignments.c.withdrawn)
    )
    # An open pair may wait for ever for a voter who has not joined, so only a leased one counts.
    pending = [(units.c.open == sa.true()) & ~IS_PAIR, units.c.id.in_(leased)]
    conditions = [units.c.study_id == study.id]
    if spec.translations_per_sentence == 2:
        # Such a sentence has one pair, which excludes both authors and takes up to `best_of` votes.
        assigned_ids = sa.select(assignments.c.unit_id).where(assignments.c.participant_id == participant_id)
        conditions += [units.c.id.not_in(assigned_ids), _IS_ELIGIBLE if spec.best_of > 1 else ~IS_PAIR]
    queries = (sa.select(units.c.id).where(*conditions, each).limit(1) for each in pending)
    return any(connection.execute(query, {"participant": participant_id}).first() for query in queries)


def _find_next_units(connection: sa.Connection, study: Study, participant_id: int, size: int) -> list[Unit]:
    parameters = {"study": study.id, "participant": participant_id, "count": size}
    priority_units: list[Unit] = list(connection.execute(_UNITS_BY_PRIORITY, parameters))
    sentences = [unit for unit in priority_units if unit.weight != PAIR]
    # A participant who joins when only votes remain needs no benchmark, since they are not audited.
    if get_translation_spec(study).benchmark and (
        sentences or connection.execute(_HAS_TRANSLATED, parameters).first()
    ):
        sentences = [
            *{unit.id: unit for unit in (*connection.execute(_BENCHMARK, parameters), *sentences)}.values()
        ]
    return sentences[:size] or priority_units
