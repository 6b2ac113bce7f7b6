"""Withdraw systems, and store imported ratings."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    id_type = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
    op.add_column("items", sa.Column("withdrawn", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("units", sa.Column("retired", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("units", sa.Column("imported", sa.Integer(), nullable=False, server_default="0"))
    op.create_table(
        "imported_ratings",
        sa.Column("id", id_type, nullable=False),
        sa.Column("study_id", id_type, nullable=False),
        sa.Column("unit_id", id_type, nullable=False),
        sa.Column("origin", sa.Text(), nullable=False),
        sa.Column("rater", sa.Text(), nullable=False),
        sa.Column("value", sa.Text(), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(
            ["study_id"], ["studies.id"], name=op.f("imported_ratings_study_id_fk"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["unit_id"], ["units.id"], name=op.f("imported_ratings_unit_id_fk"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("imported_ratings_pk")),
    )
    for column in ("study_id", "unit_id"):
        op.create_index(op.f(f"imported_ratings_{column}_ix"), "imported_ratings", [column])
