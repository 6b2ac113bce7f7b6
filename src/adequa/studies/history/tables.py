"""The tables that store rater statistics of past studies."""

import sqlalchemy as sa

from adequa.studies.store.schema import (
    make_foreign_key_column,
    make_id_column,
    make_required_column,
    metadata,
)

# No column refers to a study, a requester or a file.
history = sa.Table(
    "history",
    metadata,
    make_id_column(),
    sa.Column("pair", sa.Text, nullable=False, index=True),
    sa.Column("digest", sa.Text, nullable=False, unique=True),
    make_required_column("summary", sa.Text),
    sqlite_autoincrement=True,
)

# Finished studies that were summarised. This prevents duplicates, and the return of a deleted entry.
summarised = sa.Table(
    "summarised",
    metadata,
    make_foreign_key_column("study_id", "studies", primary_key=True),
    make_required_column("answers", sa.Integer),
)
