"""Listing, adding, changing and removing a project's members."""

import time
from dataclasses import dataclass

import sqlalchemy as sa

from adequa.errors import ConflictError, NotFoundError
from adequa.studies.accounts import REQUESTER_COLUMNS, Requester
from adequa.studies.lifecycle import is_name_in_use
from adequa.studies.projects.project import Project, check_project_exists, insert_member, record_project_event
from adequa.studies.projects.tables import invitations, members
from adequa.studies.roles import Role
from adequa.studies.store import Store, Transaction
from adequa.studies.store.schema import requesters, studies
from adequa.studies.study import update_study


@dataclass(frozen=True)
class Member:
    requester: Requester
    role: Role
    joined_at: float


def list_members(store: Store, project: Project) -> list[Member]:
    with store.read() as connection:
        return load_members(connection, project.id)


def load_members(connection: sa.Connection, project_id: int) -> list[Member]:
    """Return the members by descending role, and then by the time at which they joined."""
    query = (
        sa.select(*members.c["role", "joined_at"], *REQUESTER_COLUMNS)
        .join_from(members, requesters)
        .where(members.c.project_id == project_id)
        .order_by(members.c.role.desc(), members.c.joined_at)
    )
    return [Member(Requester(*row[2:]), Role(row.role), row.joined_at) for row in connection.execute(query)]


def add_member(store: Store, project: Project, requester: Requester, role: Role) -> None:
    """Add `requester` without an invitation. Raises ConflictError if they are a member already."""

    def insert_if_absent(tx: Transaction) -> None:
        check_project_exists(tx, project.id)
        if any(member.requester.id == requester.id for member in load_members(tx.connection, project.id)):
            raise ConflictError(f"{requester.name} is a member of {project.name} already.")
        insert_member(tx, project.id, requester.id, role)
        record_project_event(tx, project.id, f"Added {requester.name} as {role.label}")

    store.write(insert_if_absent)


def set_member_role(store: Store, project: Project, name: str, role: Role | None) -> None:
    """Give the member `name` another role, or remove them if `role` is None.

    Raises NotFoundError if `name` is not a member, and ConflictError if no owner would remain.
    """

    def update_role(tx: Transaction) -> None:
        current_members = load_members(tx.connection, project.id)
        member = next((each for each in current_members if each.requester.name == name.lower()), None)
        if member is None:
            raise NotFoundError(f"{project.name} has no member named {name!r}.")
        if role is member.role:
            return
        if [each for each in current_members if each.role is Role.OWNER] == [member]:
            raise ConflictError(
                f"{name} is the only owner of {project.name}. Make another member an owner first."
            )
        apply_role(tx, project.id, member.requester, role)
        description = (
            f"Changed the role of {member.requester.name} to {role.label}"
            if role
            else f"Removed {member.requester.name}"
        )
        record_project_event(tx, project.id, description)

    store.write(update_role)


def apply_role(tx: Transaction, project_id: int, requester: Requester, role: Role | None) -> None:
    """Update or delete a membership. Below the owner's role, the invitations that they made are revoked."""
    is_member = (members.c.project_id == project_id, members.c.requester_id == requester.id)
    if role is None:
        tx.execute(sa.delete(members).where(*is_member))
        _reassign_studies(tx, project_id, requester)
    else:
        tx.execute(sa.update(members).where(*is_member).values(role=role.value))
    if role is not Role.OWNER:
        close_invitations(
            tx, invitations.c.project_id == project_id, invitations.c.created_by == requester.name
        )


def close_invitations(tx: Transaction, *where: sa.ColumnElement[bool]) -> int:
    """Close the matching invitations that are still open, and return their number."""
    update = sa.update(invitations).where(invitations.c.closed_at.is_(None), *where)
    return tx.execute(update.values(closed_at=time.time())).rowcount


def _reassign_studies(tx: Transaction, project_id: int, former_member: Requester) -> None:
    """Assign the project's studies of `former_member` to an owner, which frees their names.

    A study whose name every owner uses keeps its `owner_id`, which grants no access within a project.
    """
    owner_ids = [
        each.requester.id for each in load_members(tx.connection, project_id) if each.role is Role.OWNER
    ]
    query = sa.select(*studies.c["id", "name"]).where(
        studies.c.project_id == project_id, studies.c.owner_id == former_member.id
    )
    for study_id, name in tx.execute(query).all():
        if free_ids := [each for each in owner_ids if not is_name_in_use(tx.connection, name, each, None)]:
            update_study(tx, study_id, owner_id=free_ids[0])
