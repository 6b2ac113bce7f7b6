"""Stores and looks up marketplace ids, which are personal data and are kept only in the `personal` table."""

import hashlib
from collections.abc import Mapping

import sqlalchemy as sa

from adequa.studies.models import Campaign, Participant
from adequa.studies.store import Transaction
from adequa.studies.store.schema import participants, personal

# Keys of the `personal` table. The colon prevents a collision with a survey question's name.
WORKER_ID_KEY = "marketplace:id"
SUBMISSION_ID_KEY = "marketplace:submission"


def hash_submission_id(campaign: Campaign, submission_id: str) -> str:
    """Return a SHA-256 digest of `submission_id`, salted with the campaign's link, to store instead of the
    id.
    """
    return hashlib.sha256(f"{campaign.link}:{submission_id}".encode()).hexdigest()


def store_personal_values(tx: Transaction, participant: Participant, details: Mapping[str, str]) -> None:
    for name, value in details.items():
        tx.execute(sa.insert(personal).values(participant_id=participant.id, name=name, value=value))


def find_participant_by_value(
    connection: sa.Connection, study_id: int, name: str, value: str
) -> Participant | None:
    query = sa.select(participants).join(personal).where(participants.c.study_id == study_id)
    is_match = sa.func.lower(personal.c.value) == sa.func.lower(value)
    return connection.execute(query.where(personal.c.name == name, is_match)).first()


def load_personal_value(connection: sa.Connection, participant: Participant, name: str) -> str | None:
    conditions = (personal.c.participant_id == participant.id, personal.c.name == name)
    value: str | None = connection.scalar(sa.select(personal.c.value).where(*conditions))
    return value


def load_personal_values(connection: sa.Connection, study_id: int, name: str) -> dict[int, str]:
    """Return the value of the key `name` for each participant who has one, by participant id."""
    query = sa.select(personal.c.participant_id, personal.c.value).join(participants)
    rows = connection.execute(query.where(participants.c.study_id == study_id, personal.c.name == name))
    return {row.participant_id: row.value for row in rows}
