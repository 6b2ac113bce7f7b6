"""Store API tokens, and the idempotency keys of API requests."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    id_type = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
    op.create_table(
        "api_tokens",
        sa.Column("id", id_type, nullable=False),
        sa.Column("requester_id", id_type, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("is_read_only", sa.Boolean(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("expires_at", sa.Double()),
        sa.Column("revoked_at", sa.Double()),
        sa.ForeignKeyConstraint(
            ["requester_id"], ["requesters.id"], name=op.f("api_tokens_requester_id_fk"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("api_tokens_pk")),
        sa.UniqueConstraint("digest", name=op.f("api_tokens_digest_uq")),
    )
    op.create_table(
        "api_requests",
        sa.Column("requester_id", id_type, nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("result", sa.Text()),
        sa.Column("expires_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(
            ["requester_id"], ["requesters.id"], name=op.f("api_requests_requester_id_fk"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("requester_id", "key", name=op.f("api_requests_pk")),
    )
