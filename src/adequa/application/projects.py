"""Summaries of projects, and invitations of colleagues."""

from dataclasses import dataclass

from adequa.application.listing import StudySummary, summarize_studies
from adequa.studies.authorization import list_project_studies
from adequa.studies.projects import invitations
from adequa.studies.projects.membership import list_members
from adequa.studies.projects.project import Project
from adequa.studies.roles import Role
from adequa.studies.store import Store


@dataclass(frozen=True)
class MemberSummary:
    name: str
    role: str


@dataclass(frozen=True)
class InvitationSummary:
    id: str
    role: str
    note: str
    # Seconds since the epoch.
    expires_at: float


@dataclass(frozen=True)
class ProjectSummary:
    project: str
    # Identifies the project even if another has the same name.
    reference: str
    members: list[MemberSummary]
    # Empty below the owner's role.
    invitations: list[InvitationSummary]
    studies: list[StudySummary]


@dataclass(frozen=True)
class ProjectInviteResult:
    id: str
    role: str
    link: str


def summarize_project(store: Store, project: Project, base_url: str) -> ProjectSummary:
    open_invitations = invitations.list_invitations(store, project) if project.is_owner else []
    return ProjectSummary(
        project.name,
        project.reference,
        [MemberSummary(member.requester.name, member.role.label) for member in list_members(store, project)],
        [
            InvitationSummary(str(each.id), each.project.role.label, each.note, each.expires_at)
            for each in open_invitations
        ],
        summarize_studies(store, list_project_studies(store, project), base_url),
    )


def invite_colleague(
    store: Store, project: Project, role: Role, base_url: str, *, note: str, days: int
) -> ProjectInviteResult:
    """Create a single-use link that grants `role` and expires after `days`."""
    token = invitations.create_invitation(store, project, role, note, days)
    invitation_id = invitations.find_invitation(store, token).id
    return ProjectInviteResult(str(invitation_id), role.label, f"{base_url}/join/{token}")
