"""Cache the replies of LLM judges."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.create_table(
        "scorer_replies",
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("judgment", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("digest", name=op.f("scorer_replies_pk")),
    )
