"""The `Project` record, and the creation, lookup, renaming and deletion of projects."""

import secrets
import time
from dataclasses import dataclass

import sqlalchemy as sa

from adequa.errors import ConflictError, NotFoundError
from adequa.studies.accounts import Requester
from adequa.studies.actor import get_actor
from adequa.studies.names import format_reference, select_by_reference, validate_name
from adequa.studies.projects.tables import members, project_events, projects
from adequa.studies.roles import Role
from adequa.studies.store import Store, Transaction
from adequa.studies.store.schema import events, studies
from adequa.studies.study import HIDDEN


@dataclass(frozen=True)
class Project:
    id: int
    name: str
    # The role of the requester for whom it was loaded. Commands have the owner's role.
    role: Role = Role.OWNER

    @property
    def reference(self) -> str:
        return format_reference(self.name, self.id)

    @property
    def is_owner(self) -> bool:
        return self.role is Role.OWNER


@dataclass(frozen=True)
class ProjectEvent:
    at: float
    actor: str | None
    what: str
    # None for an event of the project itself.
    study: str | None


def list_projects(store: Store, requester: Requester | None) -> list[Project]:
    """Return the projects of which `requester` is a member, or all projects if it is None, newest first."""
    with store.read() as connection:
        return _load_projects(connection, requester)


def find_project(store: Store, reference: str, requester: Requester | None) -> Project:
    """Return the project `reference` of `list_projects`. Raises NotFoundError unless it is unique."""
    matches = select_by_reference(list_projects(store, requester), reference)
    if len(matches) > 1:
        references = ", ".join(project.reference for project in matches)
        raise NotFoundError(f"Several projects are named {reference!r}. Use one of: {references}.")
    if not matches:
        raise NotFoundError(f"There is no project named {reference!r}.")
    return matches[0]


def create_project(store: Store, owner: Requester, name: str) -> Project:
    """Create a project whose only member is `owner`. Raises ConflictError if `owner` has one named `name`."""
    name = validate_name(name, "project")

    def insert_project(tx: Transaction) -> Project:
        _check_name_is_free(tx, name, owner)
        values = {"name": name, "key": secrets.token_hex(16), "created_at": time.time()}
        project_id = tx.execute(sa.insert(projects).values(values).returning(projects.c.id)).scalar_one()
        insert_member(tx, project_id, owner.id, Role.OWNER)
        record_project_event(tx, project_id, "Created the project")
        return Project(project_id, name)

    return store.write(insert_project)


def rename_project(store: Store, project: Project, name: str, requester: Requester | None) -> Project:
    """Rename `project`. Raises ConflictError if another project of `requester` is named `name`."""
    name = validate_name(name, "project")

    def update_name(tx: Transaction) -> None:
        check_project_exists(tx, project.id)
        _check_name_is_free(tx, name, requester)
        tx.execute(sa.update(projects).where(projects.c.id == project.id).values(name=name))
        record_project_event(tx, project.id, f"Renamed the project from {project.name} to {name}")

    if name != project.name:
        store.write(update_name)
    return Project(project.id, name, project.role)


def delete_project(store: Store, project: Project) -> None:
    """Delete `project` with its memberships and invitations. Raises ConflictError if it has a study."""

    def delete_if_empty(tx: Transaction) -> None:
        if tx.execute(sa.select(studies.c.id).where(studies.c.project_id == project.id)).first():
            raise ConflictError(f"{project.name} still has studies. Move or delete them first.")
        tx.execute(sa.delete(projects).where(projects.c.id == project.id))

    store.write(delete_if_empty)


def load_project_history(store: Store, project: Project, limit: int) -> list[ProjectEvent]:
    """Return the latest `limit` events of `project` and of its accessible studies, newest first."""
    is_visible = (
        studies.c.project_id == project.id,
        studies.c.status != HIDDEN,
        sa.true() if project.is_owner else ~studies.c.is_restricted,
    )
    query = sa.union_all(
        sa.select(*events.c["at", "actor", "what"], studies.c.name)
        .join_from(events, studies)
        .where(*is_visible),
        sa.select(*studies.c["created_at", "created_by"], sa.literal("Created"), studies.c.name).where(
            *is_visible
        ),
        sa.select(*project_events.c["at", "actor", "what"], sa.null()).where(
            project_events.c.project_id == project.id
        ),
    )
    with store.read() as connection:
        return [ProjectEvent(*row) for row in connection.execute(query.order_by(sa.desc("at")).limit(limit))]


def check_project_exists(tx: Transaction, project_id: int) -> None:
    if not tx.execute(sa.select(projects.c.id).where(projects.c.id == project_id)).first():
        raise NotFoundError("This project no longer exists.")


def insert_member(tx: Transaction, project_id: int, requester_id: int, role: Role) -> None:
    values = {"project_id": project_id, "requester_id": requester_id, "joined_at": time.time()}
    tx.execute(sa.insert(members).values(role=role.value, **values))


def record_project_event(tx: Transaction, project_id: int, description: str) -> None:
    values = {"project_id": project_id, "at": time.time(), "actor": get_actor(), "what": description}
    tx.execute(sa.insert(project_events).values(values))


def _load_projects(connection: sa.Connection, requester: Requester | None) -> list[Project]:
    query = sa.select(*projects.c["id", "name"]).order_by(projects.c.id.desc())
    if requester is None:
        return [Project(*row) for row in connection.execute(query)]
    query = query.add_columns(members.c.role).join(members).where(members.c.requester_id == requester.id)
    return [Project(row.id, row.name, Role(row.role)) for row in connection.execute(query)]


def _check_name_is_free(tx: Transaction, name: str, requester: Requester | None) -> None:
    if any(project.name == name for project in _load_projects(tx.connection, requester)):
        raise ConflictError(f"There is a project named {name!r} already. Choose another name.")
