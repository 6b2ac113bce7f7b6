"""Store projects with their members, invitations and history, and the actor of each event."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"

_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def _make_foreign_key(table: str, column: str, target: str) -> sa.ForeignKeyConstraint:
    return sa.ForeignKeyConstraint(
        [column], [f"{target}.id"], name=op.f(f"{table}_{column}_fk"), ondelete="CASCADE"
    )


def upgrade() -> None:
    op.create_table(
        "projects",
        sa.Column("id", _ID, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("projects_pk")),
        sa.UniqueConstraint("key", name=op.f("projects_key_uq")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "project_members",
        sa.Column("project_id", _ID, nullable=False),
        sa.Column("requester_id", _ID, nullable=False),
        sa.Column("role", sa.Integer(), nullable=False),
        sa.Column("joined_at", sa.Double(), nullable=False),
        _make_foreign_key("project_members", "project_id", "projects"),
        _make_foreign_key("project_members", "requester_id", "requesters"),
        sa.PrimaryKeyConstraint("project_id", "requester_id", name=op.f("project_members_pk")),
    )
    op.create_table(
        "project_invitations",
        sa.Column("id", _ID, nullable=False),
        sa.Column("project_id", _ID, nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("role", sa.Integer(), nullable=False),
        sa.Column("note", sa.Text(), nullable=False),
        sa.Column("created_by", sa.Text()),
        sa.Column("expires_at", sa.Double(), nullable=False),
        sa.Column("closed_at", sa.Double()),
        _make_foreign_key("project_invitations", "project_id", "projects"),
        sa.PrimaryKeyConstraint("id", name=op.f("project_invitations_pk")),
        sa.UniqueConstraint("digest", name=op.f("project_invitations_digest_uq")),
    )
    op.create_table(
        "project_events",
        sa.Column("id", _ID, nullable=False),
        sa.Column("project_id", _ID, nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("actor", sa.Text()),
        sa.Column("what", sa.Text(), nullable=False),
        _make_foreign_key("project_events", "project_id", "projects"),
        sa.PrimaryKeyConstraint("id", name=op.f("project_events_pk")),
    )
    for table, column in (
        ("project_members", "requester_id"),
        ("project_invitations", "project_id"),
        ("project_events", "project_id"),
    ):
        op.create_index(op.f(f"{table}_{column}_ix"), table, [column])
    op.add_column("studies", sa.Column("project_id", _ID))
    op.add_column("studies", sa.Column("created_by", sa.Text()))
    op.add_column("events", sa.Column("actor", sa.Text()))
    for table, column in (("studies", "is_restricted"), ("requesters", "is_guest")):
        op.add_column(table, sa.Column(column, sa.Boolean(), nullable=False, server_default=sa.false()))
    op.execute(
        "UPDATE studies SET is_restricted = TRUE WHERE id IN (SELECT rating_study_id FROM chat_samples)"
    )
