"""Preservation of project access across a restore, so that it never readmits a removed member."""

import sqlalchemy as sa

from adequa.studies.lifecycle import is_name_in_use
from adequa.studies.projects.membership import apply_role, close_invitations, load_members
from adequa.studies.projects.project import insert_member
from adequa.studies.projects.tables import invitations, project_events, projects
from adequa.studies.roles import Role
from adequa.studies.store import Transaction
from adequa.studies.store.schema import events, requesters, studies
from adequa.studies.study import update_study


def reapply_access_changes(replaced: sa.Connection, staged: Transaction) -> list[str]:
    """Apply the closed invitations, memberships and moves of `replaced` to `staged`. Return warnings."""
    closed_digests = replaced.scalars(
        sa.select(invitations.c.digest).where(invitations.c.closed_at.is_not(None))
    )
    close_invitations(staged, invitations.c.digest.in_(closed_digests.all()))
    # A name can be reused after a restore, so the time of creation is part of an account's key.
    requester_ids = _map_ids(replaced, staged, requesters, "name", "created_at")
    project_ids = _map_ids(replaced, staged, projects, "key")
    for live_id, saved_id in project_ids.items():
        if _is_live_newer(replaced, staged, project_events.c.project_id, live_id, saved_id):
            _reapply_memberships(replaced, staged, live_id, saved_id, requester_ids)
    warnings = []
    for live_id, saved_id in _map_ids(replaced, staged, studies, "link").items():
        live = replaced.execute(sa.select(studies).where(studies.c.id == live_id)).one()
        saved = staged.execute(sa.select(studies).where(studies.c.id == saved_id)).one()
        project_id, owner_id = project_ids.get(live.project_id), requester_ids.get(live.owner_id)
        if saved.project_id in (None, project_id) or not _is_live_newer(
            replaced, staged, events.c.study_id, live_id, saved_id
        ):
            continue
        if project_id:
            update_study(staged, saved_id, project_id=project_id)
        elif (
            live.project_id is None
            and owner_id
            and (
                owner_id == saved.owner_id
                or not is_name_in_use(staged.connection, saved.name, owner_id, None)
            )
        ):
            update_study(staged, saved_id, project_id=None, owner_id=owner_id)
        else:
            warnings.append(
                f"{saved.name} is back in the project that it left after the backup. Move it again."
            )
    for project_id, name in staged.execute(sa.select(*projects.c["id", "name"])).all():
        if project_id not in project_ids.values():
            warnings.append(
                f"The replaced database did not hold the project {name}. Repeat any removals of members and "
                "revocations of invitations made there since the backup."
            )
        elif not any(member.role is Role.OWNER for member in load_members(staged.connection, project_id)):
            warnings.append(
                f"No current owner of the project {name} has an account in the backup. "
                "Name one with `adequa project add`."
            )
    return warnings


def _reapply_memberships(
    replaced: sa.Connection, staged: Transaction, live_id: int, saved_id: int, requester_ids: dict[int, int]
) -> None:
    live_roles = {
        requester_ids[member.requester.id]: member.role
        for member in load_members(replaced, live_id)
        if member.requester.id in requester_ids
    }
    saved_members = {member.requester.id: member for member in load_members(staged.connection, saved_id)}
    for requester_id in live_roles.keys() - saved_members.keys():
        insert_member(staged, saved_id, requester_id, live_roles[requester_id])
    # Removals come last, since they assign studies to the remaining owners.
    for requester_id in sorted(saved_members, key=lambda each: each not in live_roles):
        apply_role(staged, saved_id, saved_members[requester_id].requester, live_roles.get(requester_id))
    # The events are copied too, so that this state still counts as newer at the next restore.
    last_saved_at = _load_last_event_time(staged.connection, project_events.c.project_id, saved_id)
    later_events = sa.select(*project_events.c["at", "actor", "what"]).where(
        project_events.c.project_id == live_id, project_events.c.at > last_saved_at
    )
    for event in replaced.execute(later_events).all():
        staged.execute(sa.insert(project_events).values(project_id=saved_id, **event._asdict()))


def _map_ids(
    replaced: sa.Connection, staged: Transaction, table: sa.Table, *key_names: str
) -> dict[int, int]:
    """Return the id in `staged` by the id in `replaced`, for the rows that are equal in `key_names`."""
    query = sa.select(table.c.id, *table.c[key_names])
    saved_ids = {tuple(key): row_id for row_id, *key in staged.execute(query)}
    return {
        row_id: saved_ids[tuple(key)] for row_id, *key in replaced.execute(query) if tuple(key) in saved_ids
    }


def _is_live_newer(
    replaced: sa.Connection, staged: Transaction, parent: sa.Column[int], live_id: int, saved_id: int
) -> bool:
    """Return whether `replaced` has the latest event. On a standby machine, the backup is newer."""
    return _load_last_event_time(replaced, parent, live_id) >= _load_last_event_time(
        staged.connection, parent, saved_id
    )


def _load_last_event_time(connection: sa.Connection, parent: sa.Column[int], parent_id: int) -> float:
    return connection.scalar(sa.select(sa.func.max(parent.table.c.at)).where(parent == parent_id)) or 0.0
