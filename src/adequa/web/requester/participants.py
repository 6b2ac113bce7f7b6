"""The view model of the dashboard's participant list."""

from collections.abc import Mapping
from dataclasses import dataclass

from fastapi import Request

from adequa.studies.models import Participant
from adequa.studies.participants.admission import INVITEE, format_participant_label
from adequa.studies.participants.identification import describe_participant
from adequa.studies.recruiting.identity import WORKER_ID_KEY
from adequa.studies.study import Study
from adequa.web.requester.paging import Page, get_requested_page

PARTICIPANTS_PER_PAGE = 10

_STEP_LABELS = {
    "consent": "Not begun",
    "instructions": "Reading",
    "screening": "In the test",
    "task": "Started",
    "survey": "In the survey",
    "done": "Finished",
    "erased": "Erased",
}


@dataclass(frozen=True)
class ParticipantEntry:
    label: str
    row: Participant
    status: str
    flag: str | None
    # Personal data, keyed by question label.
    details: dict[str, str]
    description: str
    # Whether the participant's token is a personal link that resumes their session on a new device.
    has_worker_id: bool


@dataclass(frozen=True)
class ParticipantList:
    joined: int
    invited: int
    flagged: int
    page: Page
    entries: list[ParticipantEntry]


def format_participant_status(participant: Participant) -> str:
    if participant.step != "erased" and participant.screening and not participant.screening["passed"]:
        return "Failed the test"
    return _STEP_LABELS.get(participant.step) or str(participant.step).capitalize()


def build_participant_list(
    request: Request,
    study: Study,
    participants: list[tuple[Participant, dict[str, str]]],
    flags: Mapping[str, str],
) -> ParticipantList:
    """Return the requested page of the participants that match the `person` query parameter.

    Flagged and excluded participants sort first, so that excluding a flagged one does not move the row.
    """
    joined_count = sum(row.consented_at is not None for row, _ in participants)
    search_text = request.query_params.get("person", "").strip().casefold()
    # A search also finds invited participants who have not begun.
    candidates = [
        (format_participant_label(row.number), row, details)
        for row, details in participants
        if row.consented_at or (search_text and row.invited)
    ]
    matches = [
        (label, row, details)
        for label, row, details in candidates
        if search_text in ("", label, (row.code or "").casefold())
        or any(search_text in value.casefold() for value in details.values())
    ]
    matches.sort(key=lambda entry: not (entry[0] in flags or entry[1].excluded))
    page = get_requested_page(request, "people", len(matches), PARTICIPANTS_PER_PAGE)
    detail_labels = {INVITEE: "Invited as"} | {
        question.name: question.label for question in study.spec.survey
    }

    def format_detail_label(name: str) -> str:
        return detail_labels.get(name) or name.replace("_", " ").replace(":", " ").capitalize()

    entries = [
        ParticipantEntry(
            label,
            row,
            format_participant_status(row),
            flags.get(label),
            {format_detail_label(field_name): field_value for field_name, field_value in details.items()},
            describe_participant(row, details),
            WORKER_ID_KEY in details,
        )
        for label, row, details in matches[page.start : page.stop]
    ]
    invited_count = sum(row.invited and not row.simulated for row, _ in participants)
    return ParticipantList(joined_count, invited_count, len(flags), page, entries)
