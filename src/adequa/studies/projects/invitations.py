"""Single-use links that invite a colleague to a project."""

import secrets
import time
from dataclasses import dataclass

import sqlalchemy as sa

from adequa.errors import InputError, Message, NotFoundError, Setting
from adequa.studies import accounts
from adequa.studies.accounts import Requester
from adequa.studies.actor import acting_as, get_actor
from adequa.studies.projects.membership import apply_role, close_invitations, load_members
from adequa.studies.projects.project import Project, check_project_exists, insert_member, record_project_event
from adequa.studies.projects.tables import invitations, projects
from adequa.studies.roles import Role
from adequa.studies.store import Store, Transaction

DEFAULT_LIFETIME_DAYS, MAX_LIFETIME_DAYS = 7, 90
MAX_NOTE_CHARS = 100
_SECONDS_PER_DAY = 24 * 3600


@dataclass(frozen=True)
class ProjectInvitation:
    """An open invitation. `project.role` is the role that it grants."""

    id: int
    project: Project
    note: str
    created_by: str | None
    expires_at: float


def create_invitation(
    store: Store, project: Project, role: Role, note: str = "", days: int = DEFAULT_LIFETIME_DAYS
) -> str:
    """Store an invitation that expires after `days`, and return its token, which cannot be read again."""
    if not 1 <= days <= MAX_LIFETIME_DAYS:
        raise InputError(Message(Setting("days"), f" must be from 1 to {MAX_LIFETIME_DAYS}, not {days}."))
    if len(note) > MAX_NOTE_CHARS:
        raise InputError(f"A note has at most {MAX_NOTE_CHARS} characters, not {len(note):,}.")
    token = secrets.token_hex(24)

    def insert_invitation(tx: Transaction) -> None:
        check_project_exists(tx, project.id)
        statement = sa.insert(invitations).values(
            project_id=project.id,
            digest=accounts.hash_text(token),
            role=role.value,
            note=note,
            created_by=get_actor(),
            expires_at=time.time() + days * _SECONDS_PER_DAY,
        )
        invitation_id = tx.execute(statement.returning(invitations.c.id)).scalar_one()
        record_project_event(tx, project.id, f"Created invitation {invitation_id}, as {role.label}")

    store.write(insert_invitation)
    return token


def list_invitations(store: Store, project: Project) -> list[ProjectInvitation]:
    """Return the invitations that are not accepted, revoked or expired, newest first."""
    with store.read() as connection:
        return _load_open_invitations(connection, invitations.c.project_id == project.id)


def revoke_invitation(store: Store, project: Project, invitation_id: str) -> None:
    """Raises NotFoundError unless `invitation_id` is the id of an open invitation to `project`."""

    def close_invitation(tx: Transaction) -> None:
        matches_id = sa.cast(invitations.c.id, sa.Text) == invitation_id
        if not close_invitations(tx, invitations.c.project_id == project.id, matches_id):
            raise NotFoundError(f"{project.name} has no open invitation {invitation_id[:20]!r}.")
        record_project_event(tx, project.id, f"Revoked invitation {invitation_id}")

    store.write(close_invitation)


def find_invitation(store: Store, token: str) -> ProjectInvitation:
    """Return the open invitation of `token`. Raises NotFoundError if there is none."""
    with store.read() as connection:
        return _load_by_token(connection, token)


def accept_invitation(store: Store, token: str, requester: Requester) -> Project:
    """Make `requester` a member, and return the project. Raises like `find_invitation`.

    If they have the invited role or a higher one already, nothing changes and the invitation stays open.
    """
    return store.write(lambda tx: _redeem_token(tx, token, requester))


def accept_invitation_as_guest(store: Store, token: str, name: str, password: str) -> tuple[Project, str]:
    """Create a guest account that accepts the invitation. Return the project and a session token."""
    find_invitation(store, token)  # before the slow hash
    password_hash = accounts.hash_password(password)

    def insert_and_redeem(tx: Transaction) -> tuple[Project, str]:
        guest, session = accounts.insert_guest(tx, name, password_hash)
        return _redeem_token(tx, token, guest), session

    return store.write(insert_and_redeem)


def _redeem_token(tx: Transaction, token: str, requester: Requester) -> Project:
    invitation = _load_by_token(tx.connection, token)
    project = invitation.project
    roles = {member.requester.id: member.role for member in load_members(tx.connection, project.id)}
    if requester.id not in roles:
        insert_member(tx, project.id, requester.id, project.role)
    elif roles[requester.id] < project.role:
        apply_role(tx, project.id, requester, project.role)
    else:
        return Project(project.id, project.name, roles[requester.id])
    close_invitations(tx, invitations.c.id == invitation.id)
    with acting_as(requester.name):
        record_project_event(tx, project.id, f"Joined as {project.role.label}, by invitation {invitation.id}")
    return project


def _load_by_token(connection: sa.Connection, token: str) -> ProjectInvitation:
    for invitation in _load_open_invitations(connection, invitations.c.digest == accounts.hash_text(token)):
        return invitation
    raise NotFoundError("This invitation was already used, was revoked, or has expired.")


def _load_open_invitations(
    connection: sa.Connection, where: sa.ColumnElement[bool]
) -> list[ProjectInvitation]:
    query = (
        sa.select(invitations, projects.c.name)
        .join_from(invitations, projects)
        .where(where, invitations.c.closed_at.is_(None), invitations.c.expires_at > time.time())
        .order_by(invitations.c.id.desc())
    )
    return [
        ProjectInvitation(
            row.id,
            Project(row.project_id, row.name, Role(row.role)),
            row.note,
            row.created_by,
            row.expires_at,
        )
        for row in connection.execute(query)
    ]
