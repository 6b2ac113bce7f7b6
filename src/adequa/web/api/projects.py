"""API routes for projects and their members."""

from dataclasses import dataclass
from typing import Annotated, Literal

from fastapi import Request
from pydantic import Field

from adequa.application.projects import (
    ProjectInviteResult,
    ProjectSummary,
    invite_colleague,
    summarize_project,
)
from adequa.studies.authorization import authorize_private_work, authorize_project
from adequa.studies.projects import invitations, membership
from adequa.studies.projects import project as projects
from adequa.studies.roles import Role, parse_role
from adequa.web.api.access import CurrentHolder, OwnedProject, ViewedProject, create_router, get_max_role
from adequa.web.api.requests import Idempotent, Name, RequestedPage, RequestModel
from adequa.web.dependencies import get_store

router = create_router("projects", "/projects")


class NewProject(RequestModel):
    name: Name


class Membership(RequestModel):
    role: Literal["owner", "editor", "viewer"]


class NewColleague(Membership):
    days: Annotated[int, Field(description="The days until the link expires.")] = (
        invitations.DEFAULT_LIFETIME_DAYS
    )


@dataclass(frozen=True)
class ProjectEntry:
    project: str
    reference: str
    role: str


@dataclass(frozen=True)
class ProjectPage:
    projects: list[ProjectEntry]
    total: int
    next_offset: int | None


@router.get("")
def list_projects(request: Request, holder: CurrentHolder, paging: RequestedPage) -> ProjectPage:
    """List the requester's projects with the token's role in each, newest first."""
    entries = [
        ProjectEntry(project.name, project.reference, min(project.role, get_max_role(holder)).label)
        for project in projects.list_projects(get_store(request), holder.requester)
    ]
    return ProjectPage(*paging.select_page(entries))


@router.post("", status_code=201)
def create_project(
    request: Request, holder: CurrentHolder, body: NewProject, run_once: Idempotent
) -> ProjectSummary:
    """Create a project, whose only member is the requester."""
    store, requester = get_store(request), holder.requester
    authorize_private_work(requester, get_max_role(holder))
    result = run_once(lambda: {"reference": projects.create_project(store, requester, body.name).reference})
    return get_project(request, authorize_project(store, requester, result["reference"], Role.VIEWER))


@router.get("/{reference}")
def get_project(request: Request, project: ViewedProject) -> ProjectSummary:
    """Get a project's members, open invitations and studies."""
    return summarize_project(get_store(request), project, request.app.state.public_url)


@router.delete("/{reference}", status_code=204)
def delete_project(request: Request, project: OwnedProject) -> None:
    """Delete a project that has no study."""
    projects.delete_project(get_store(request), project)


@router.post("/{reference}/invitations", status_code=201)
def create_project_invitation(
    request: Request, project: OwnedProject, body: NewColleague
) -> ProjectInviteResult:
    """Create a single-use link for a colleague. Only its digest is stored, so a retry makes another link."""
    base_url = request.app.state.public_url
    return invite_colleague(
        get_store(request), project, parse_role(body.role), base_url, note="", days=body.days
    )


@router.put("/{reference}/members/{member}", status_code=204)
def set_member_role(request: Request, project: OwnedProject, member: str, body: Membership) -> None:
    """Give a member another role."""
    membership.set_member_role(get_store(request), project, member, parse_role(body.role))


@router.delete("/{reference}/members/{member}", status_code=204)
def remove_member(request: Request, project: OwnedProject, member: str) -> None:
    """Remove a member. The last owner cannot be removed."""
    membership.set_member_role(get_store(request), project, member, None)
