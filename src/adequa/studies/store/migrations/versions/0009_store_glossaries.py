"""Store the glossary of a rating study."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "glossary_terms",
        sa.Column("id", _ID, nullable=False),
        sa.Column("study_id", _ID, nullable=False),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("prefix", "source", "translation", "note")),
        sa.ForeignKeyConstraint(
            ["study_id"], ["studies.id"], name=op.f("glossary_terms_study_id_fk"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("glossary_terms_pk")),
    )
    op.create_index("glossary_terms_by_prefix", "glossary_terms", ["study_id", "prefix"])
