"""Store durable jobs."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    id_type = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
    op.create_table(
        "jobs",
        sa.Column("id", id_type, nullable=False),
        sa.Column("study_id", id_type, nullable=False),
        *(
            sa.Column(name, sa.Text(), nullable=False)
            for name in ("kind", "name", "state", "parameters", "message")
        ),
        sa.Column("progress", sa.Double()),
        sa.Column("claim", sa.Text()),
        sa.Column("claimed_until", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(
            ["study_id"], ["studies.id"], name=op.f("jobs_study_id_fk"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("jobs_pk")),
        sa.UniqueConstraint("study_id", "kind", "name", name=op.f("jobs_study_id_kind_name_uq")),
    )
    op.create_index(op.f("jobs_state_ix"), "jobs", ["state"])
