"""Store the workloads of annotators, and the units that are reserved for them."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.add_column("participants", sa.Column("workload_size", sa.Integer()))
    op.create_table(
        "workloads",
        sa.Column("participant_id", _ID, nullable=False),
        sa.Column("quota", sa.Integer()),
        sa.Column("documents", sa.JSON(), nullable=False),
        sa.Column("domains", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(
            ["participant_id"],
            ["participants.id"],
            name=op.f("workloads_participant_id_fk"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("participant_id", name=op.f("workloads_pk")),
    )
    op.create_table(
        "reservations",
        sa.Column("participant_id", _ID, nullable=False),
        sa.Column("unit_id", _ID, nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("is_done", sa.Boolean(), nullable=False),
        sa.Column("is_fixed", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(
            ["participant_id"],
            ["participants.id"],
            name=op.f("reservations_participant_id_fk"),
            ondelete="CASCADE",
        ),
        sa.ForeignKeyConstraint(
            ["unit_id"], ["units.id"], name=op.f("reservations_unit_id_fk"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("participant_id", "unit_id", name=op.f("reservations_pk")),
    )
    op.create_index(op.f("reservations_unit_id_ix"), "reservations", ["unit_id"])
    op.create_index(
        op.f("reservations_participant_id_is_done_position_ix"),
        "reservations",
        ["participant_id", "is_done", "position"],
    )
