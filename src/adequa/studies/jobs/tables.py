"""The table of durable jobs."""

import sqlalchemy as sa

from adequa.studies.store.schema import (
    make_foreign_key_column,
    make_id_column,
    make_required_column,
    metadata,
)

jobs = sa.Table(
    "jobs",
    metadata,
    make_id_column(),
    make_foreign_key_column("study_id", "studies"),
    make_required_column("kind", sa.Text),
    make_required_column("name", sa.Text),
    sa.Column("state", sa.Text, nullable=False, index=True),
    # The handler's own JSON object.
    make_required_column("parameters", sa.Text),
    make_required_column("message", sa.Text, ""),
    sa.Column("progress", sa.Double),
    # The token of the process that runs the job, which others may replace after `claimed_until`.
    sa.Column("claim", sa.Text),
    make_required_column("claimed_until", sa.Double, 0.0),
    sa.UniqueConstraint("study_id", "kind", "name"),
)
