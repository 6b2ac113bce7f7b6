"""Looks up a participant by label, code, name or marketplace id, and describes them for confirmations."""

from collections.abc import Mapping

from adequa.errors import InputError, NotFoundError
from adequa.studies.models import Participant
from adequa.studies.participants.admission import INVITEE, format_participant_label
from adequa.studies.queries import load_participants
from adequa.studies.recruiting.identity import WORKER_ID_KEY
from adequa.studies.store import Store
from adequa.studies.study import Study


def describe_participant(participant: Participant, details: Mapping[str, str]) -> str:
    """Return the label with the name, id and code, as in "p1 (Ann Lee, code K383-CQTA, 20 answers)".

    The result is personal data, and must not be stored in the study's history.
    """
    parts = [
        details.get(INVITEE),
        details.get(WORKER_ID_KEY),
        participant.code and f"code {participant.code}",
    ]
    if participant.consented_at:
        parts.append(f"{participant.answered:,} {'answer' if participant.answered == 1 else 'answers'}")
    else:
        parts.append("not begun")
    return f"{format_participant_label(participant.number)} ({', '.join(filter(None, parts))})"


def describe_participants(store: Store, study: Study) -> dict[str, str]:
    """Return the description of every participant, by label."""
    with store.read() as connection:
        participants = load_participants(connection, study)
    return {
        format_participant_label(row.number): describe_participant(row, details)
        for row, details in participants
    }


def find_participant(store: Store, study: Study, query: str) -> tuple[str, str]:
    """Return the label and description of the participant whom `query` names.

    `query` is a label such as p3, or else a completion code, an invitation's name or a marketplace id.
    """
    with store.read() as connection:
        participants = load_participants(connection, study)
    key = _normalize_identifier(query)
    matches = [
        (row, details) for row, details in participants if format_participant_label(row.number) == key
    ] or [
        (row, details)
        for row, details in participants
        if key
        in map(
            _normalize_identifier, filter(None, (row.code, details.get(INVITEE), details.get(WORKER_ID_KEY)))
        )
    ]
    if not matches:
        raise NotFoundError(
            f"{study.name} has no participant {query!r}. "
            "Give a label such as p3, a completion code, an invitation's name or a marketplace id."
        )
    descriptions = [describe_participant(*match) for match in matches]
    if len(matches) > 1:
        raise InputError(f"{query!r} matches {' and '.join(descriptions[:5])}. Give one label.")
    return format_participant_label(matches[0][0].number), descriptions[0]


def _normalize_identifier(text: str) -> str:
    return " ".join(text.split()).casefold()
