"""Participant admission: links, invitations and the screening test."""

import hashlib
import random
import secrets
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal
from weakref import WeakKeyDictionary

import sqlalchemy as sa

from adequa.errors import InputError, LimitError, NotFoundError
from adequa.limits import MAX_ID_CHARS, MAX_INVITATIONS
from adequa.studies.models import Participant, ScreeningQuestion
from adequa.studies.recruiting.identity import WORKER_ID_KEY
from adequa.studies.recruiting.tables import campaigns
from adequa.studies.spec import sanitize_text
from adequa.studies.store import CompiledStatement, Store, Transaction
from adequa.studies.store.schema import participants, personal, screening_questions, studies
from adequa.studies.study import Study

# A key of the `personal` table. The colon prevents a collision with a survey question's name.
INVITEE = "invitation:name"

# The study's public link, a participant's personal link, or the link for Prolific.
LinkType = Literal["open", "personal", "prolific"]

_LINK = sa.bindparam("link", type_=sa.Text)
_HAS_MARKETPLACE_ID = sa.exists().where(
    personal.c.participant_id == participants.c.id, personal.c.name == WORKER_ID_KEY
)
_SELECT_LINK = CompiledStatement(
    sa.union_all(
        sa.select(studies.c.id, sa.literal("open").label("link_type")).where(studies.c.link == _LINK),
        sa.select(participants.c.study_id, sa.literal("personal")).where(
            participants.c.token == _LINK, participants.c.invited | _HAS_MARKETPLACE_ID
        ),
        sa.select(campaigns.c.study_id, sa.literal("prolific")).where(campaigns.c.link == _LINK),
    )
)
_LINK_CACHE: WeakKeyDictionary[Store, dict[str, tuple[int, LinkType]]] = WeakKeyDictionary()


def generate_link_token() -> str:
    # Alphanumeric only: mail and chat clients drop a trailing dash or underscore from a URL.
    return secrets.token_hex(12)


def derive_token(link: str, key: str) -> str:
    return hashlib.sha256(f"{link}:{key}".encode()).hexdigest()[:24]


def resolve_link(store: Store, link: str) -> tuple[int, LinkType]:
    """Return the study id and the link type of `link`. Raises NotFoundError for an unknown link."""
    cache = _LINK_CACHE.setdefault(store, {})
    # Only a study's own link is safe to serve from the cache: it never changes, and ids are not reused.
    if link in cache and cache[link][1] == "open":
        return cache[link]
    with store.read() as connection:
        row = _SELECT_LINK.fetch_first(connection, {"link": link}) if link.isalnum() else None
    if row is None:
        raise NotFoundError("This link does not lead to a study. Check that it was copied whole.")
    cache[link] = row.id, row.link_type
    return cache[link]


def get_cached_study_id(store: Store, link: str) -> int:
    """Return the study id that `resolve_link` cached for `link`, or 0 on a cache miss."""
    return _LINK_CACHE.get(store, {}).get(link, (0,))[0]


def create_participant(
    tx: Transaction, study: Study, *, invited: bool, simulated: bool = False
) -> Participant:
    max_number = tx.execute(
        sa.select(sa.func.max(participants.c.number)).where(participants.c.study_id == study.id)
    )
    values = {"study_id": study.id, "number": (max_number.scalar() or 0) + 1, "token": generate_link_token()}
    statement = sa.insert(participants).values(**values, invited=invited, simulated=simulated)
    return tx.execute(statement.returning(participants)).one()


def create_invitations(
    store: Store, study: Study, names: Sequence[str], *, simulated: bool = False
) -> list[Participant]:
    """Create and return a participant with a personal link for each of `names`.

    A name is only a note for the requester, and may be empty. Raises InputError if `names` is empty, and
    LimitError if there are too many or one is too long.
    """
    return store.write(lambda tx: insert_invitations(tx, study, names, simulated=simulated), study.id)


def insert_invitations(
    tx: Transaction, study: Study, names: Sequence[str], *, simulated: bool = False
) -> list[Participant]:
    """Do the work of `create_invitations` in the transaction `tx`."""
    if not names:
        raise InputError("Give at least one name, or a number of links above 0.")
    if len(names) > MAX_INVITATIONS:
        raise LimitError(f"At most {MAX_INVITATIONS:,} invitations can be made at a time.")
    if any(len(name) > MAX_ID_CHARS for name in names):
        raise LimitError(f"An invitation's name has at most {MAX_ID_CHARS} characters.")
    invited = [create_participant(tx, study, invited=True, simulated=simulated) for _ in names]
    for participant, name in zip(invited, names, strict=True):
        if name := sanitize_text(name).strip():
            tx.execute(sa.insert(personal).values(participant_id=participant.id, name=INVITEE, value=name))
    return invited


def apply_invitation_terms(study: Study, participant: Participant | None) -> Study:
    """Return `study` without the steps and limits that do not apply to an invited `participant`."""
    if participant is None:
        return study
    changes: dict[str, object] = {
        step: skipped_value
        for step, skipped_value in (("screening", False), ("survey", ()))
        if not has_step(study, participant, step)
    }
    if participant.workload_size is not None:
        changes["max_per_person"] = None
    return replace(study, spec=study.spec.model_copy(update=changes)) if changes else study


def has_step(study: Study, participant: Participant, step: str) -> bool:
    """Return False if `participant` has an invitation and `step` is not in the study's `invited_steps`."""
    return not participant.invited or participant.simulated or step in study.spec.invited_steps


def format_participant_label(number: int) -> str:
    """Return the pseudonym of participant `number` in results, such as "p3"."""
    return f"p{number}"


def load_screening_questions(connection: sa.Connection, study_id: int) -> list[ScreeningQuestion]:
    query = sa.select(screening_questions).where(screening_questions.c.study_id == study_id)
    return list(connection.execute(query.order_by(screening_questions.c.position)))


def shuffle_options(question: ScreeningQuestion, participant: Participant) -> list[str]:
    """Return the options in an order seeded per participant, so that a correct index cannot be shared."""
    options = sorted(question.options)
    random.Random(f"{participant.token}:{question.position}").shuffle(options)
    return options


def grade_screening(
    tx: Transaction, study: Study, participant: Participant, option_indices: Sequence[int]
) -> dict[str, Any]:
    questions = load_screening_questions(tx.connection, study.id)
    if len(option_indices) != len(questions):
        raise InputError(f"The test has {len(questions)} questions, and each needs an answer.")
    selected_options, correct_count = [], 0
    for question, index in zip(questions, option_indices, strict=True):
        if not 0 <= index < len(question.options):
            raise InputError("An answer to the test is not one of its options.")
        selected_options.append(shuffle_options(question, participant)[index])
        correct_count += selected_options[-1] == question.options[question.correct]
    passed = len(questions) - correct_count <= study.spec.screening_mistakes
    return {"answers": selected_options, "correct": correct_count, "passed": passed}
