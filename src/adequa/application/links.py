"""Construction of participant links and shared report links. `base_url` is the server's public URL."""

from dataclasses import dataclass

from adequa.studies import management
from adequa.studies.participants import admission
from adequa.studies.queries import load_participants
from adequa.studies.spending import can_collect
from adequa.studies.store import Store
from adequa.studies.study import Study


@dataclass(frozen=True)
class Invitation:
    rater: str
    name: str
    link: str


@dataclass(frozen=True)
class InviteResult:
    invitations: list[Invitation]


@dataclass(frozen=True)
class ShareResult:
    # None if the report is no longer shared.
    link: str | None


def build_participant_link(base_url: str, token: str) -> str:
    return f"{base_url}/s/{token}"


def build_open_link(base_url: str, study: Study) -> str | None:
    """Return the public participation link of `study`, or None if it is invitation-only.

    It is also None if `study.role` does not permit collecting answers.

    If `id_parameter` is set, the link ends in `?NAME=`, to which the marketplace appends the worker id.
    """
    if not (study.spec.open_link and can_collect(study)):
        return None
    link = build_participant_link(base_url, study.link)
    return f"{link}?{study.spec.id_parameter}=" if study.spec.id_parameter else link


def invite_participants(store: Store, study: Study, names: list[str], base_url: str) -> InviteResult:
    """Create a personal link for each of `names`, which may be empty strings."""
    participants = admission.create_invitations(store, study, names)
    return InviteResult(
        [
            Invitation(
                admission.format_participant_label(row.number),
                name,
                build_participant_link(base_url, row.token),
            )
            for row, name in zip(participants, names, strict=True)
        ]
    )


def list_invitations(store: Store, study: Study, base_url: str) -> list[Invitation]:
    with store.read() as connection:
        participants = load_participants(connection, study)
    return [
        Invitation(
            admission.format_participant_label(row.number),
            details.get(admission.INVITEE, ""),
            build_participant_link(base_url, row.token),
        )
        for row, details in participants
        if row.invited and not row.simulated
    ]


def share_report(store: Store, study: Study, base_url: str, *, shared: bool) -> ShareResult:
    """Create the report's read-only link, or revoke it if `shared` is false."""
    token = management.share_report(store, study, shared=shared)
    return ShareResult(f"{base_url}/r/{token}" if token else None)
