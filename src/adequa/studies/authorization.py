"""Decides which studies and projects a requester can access, and with which role.

Every interface that acts for a requester loads its study or project here. The result carries the role, which
the queries use to omit personal data, and the changes use to restrict spending. `max_role` lowers the role,
as for a read-only token.
"""

from collections.abc import Iterable
from dataclasses import replace

from adequa.errors import ForbiddenError, NotFoundError
from adequa.studies.accounts import Requester
from adequa.studies.names import select_by_reference
from adequa.studies.projects.project import Project, find_project, list_projects
from adequa.studies.roles import Role, require_role
from adequa.studies.store import Store
from adequa.studies.store.schema import studies
from adequa.studies.study import Study, list_studies


def list_accessible_studies(store: Store, requester: Requester, max_role: Role = Role.OWNER) -> list[Study]:
    """Return the studies that `requester` can view, each with its role, newest first.

    In a project, only membership grants access, even to the requester who created the study.
    """
    roles = {project.id: project.role for project in list_projects(store, requester)}
    is_private = studies.c.project_id.is_(None) & (studies.c.owner_id == requester.id)
    return _drop_restricted_studies(
        replace(study, role=min(roles[study.project_id] if study.project_id else Role.OWNER, max_role))
        for study in list_studies(store, is_private | studies.c.project_id.in_(roles))
    )


def list_project_studies(store: Store, project: Project) -> list[Study]:
    """Return the studies of `project` that its role can view, each with that role, newest first."""
    project_studies = list_studies(store, studies.c.project_id == project.id)
    return _drop_restricted_studies(replace(study, role=project.role) for study in project_studies)


def _drop_restricted_studies(candidates: Iterable[Study]) -> list[Study]:
    return [study for study in candidates if study.is_owner or not study.is_restricted]


def authorize_study(
    store: Store, requester: Requester, reference: str, required: Role, max_role: Role = Role.OWNER
) -> Study:
    """Return the study `reference`, with the role of `requester`.

    A name without an id prefers the requester's own study, so joining a project never changes its meaning.
    Raises NotFoundError for an unknown, inaccessible or ambiguous study, and ForbiddenError if the role is
    below `required`.
    """
    matches = select_by_reference(list_accessible_studies(store, requester, max_role), reference)
    matches = [study for study in matches if study.owner_id == requester.id] or matches
    if not matches:
        raise NotFoundError(f"There is no study named {reference!r}.")
    if len(matches) > 1:
        references = ", ".join(study.reference for study in matches)
        raise NotFoundError(f"Several studies are named {reference!r}. Use one of: {references}.")
    require_role(matches[0].role, required)
    return matches[0]


def authorize_project(
    store: Store, requester: Requester, reference: str, required: Role, max_role: Role = Role.OWNER
) -> Project:
    """Return the project `reference`, with the role of `requester`. Raises like `authorize_study`."""
    project = find_project(store, reference, requester)
    project = replace(project, role=min(project.role, max_role))
    require_role(project.role, required)
    return project


def authorize_creation(
    store: Store, requester: Requester, project_reference: str | None, max_role: Role = Role.OWNER
) -> Project | None:
    """Return the project in which `requester` may create a study, or None for a study outside any project.

    Raises like `authorize_project`, and like `authorize_private_work` without `project_reference`.
    """
    if project_reference:
        return authorize_project(store, requester, project_reference, Role.EDITOR, max_role)
    authorize_private_work(requester, max_role)
    return None


def authorize_private_work(requester: Requester, max_role: Role = Role.OWNER) -> None:
    """Raise ForbiddenError unless `requester` may create projects, and own studies outside any project.

    A guest may not, since that would make any invited viewer an owner, who can use the server's paid engines.
    """
    require_role(max_role, Role.OWNER)
    if requester.is_guest:
        raise ForbiddenError(
            "Your account works only within the projects that you were invited to. "
            "The server's administrator can lift this limit with `adequa user promote`."
        )
