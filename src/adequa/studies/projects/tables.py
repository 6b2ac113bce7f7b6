"""The tables of projects, their members, invitations and history."""

import sqlalchemy as sa

from adequa.studies.store.schema import (
    make_foreign_key_column,
    make_id_column,
    make_required_column,
    metadata,
)

projects = sa.Table(
    "projects",
    metadata,
    make_id_column(),
    make_required_column("name", sa.Text),
    # A random key that identifies the project across a backup and a restore.
    sa.Column("key", sa.Text, nullable=False, unique=True),
    make_required_column("created_at", sa.Double),
    sqlite_autoincrement=True,
)

members = sa.Table(
    "project_members",
    metadata,
    make_foreign_key_column("project_id", "projects", primary_key=True),
    make_foreign_key_column("requester_id", "requesters", primary_key=True, index=True),
    # A value of `Role`.
    make_required_column("role", sa.Integer),
    make_required_column("joined_at", sa.Double),
)

# Only the digest of a link's token is stored. A closed invitation keeps its row, for a restore to find.
invitations = sa.Table(
    "project_invitations",
    metadata,
    make_id_column(),
    make_foreign_key_column("project_id", "projects", index=True),
    sa.Column("digest", sa.Text, nullable=False, unique=True),
    make_required_column("role", sa.Integer),
    make_required_column("note", sa.Text),
    sa.Column("created_by", sa.Text),
    make_required_column("expires_at", sa.Double),
    # The time at which it was accepted or revoked.
    sa.Column("closed_at", sa.Double),
)

project_events = sa.Table(
    "project_events",
    metadata,
    make_id_column(),
    make_foreign_key_column("project_id", "projects", index=True),
    make_required_column("at", sa.Double),
    sa.Column("actor", sa.Text),
    make_required_column("what", sa.Text),
)
