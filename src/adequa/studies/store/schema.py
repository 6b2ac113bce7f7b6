"""The tables common to all kinds of study. A subpackage defines its own in `tables.py`.

Times are seconds since the epoch. A change to any table needs a migration.
"""

from typing import Any

import sqlalchemy as sa

metadata = sa.MetaData(
    naming_convention={
        "pk": "%(table_name)s_pk",
        "fk": "%(table_name)s_%(column_0_name)s_fk",
        "uq": "%(table_name)s_%(column_0_N_name)s_uq",
        "ix": "%(table_name)s_%(column_0_N_name)s_ix",
    }
)

# SQLite generates ids only for a primary key that is declared INTEGER.
Id = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def make_id_column() -> sa.Column[int]:
    return sa.Column("id", Id, primary_key=True)


def make_foreign_key_column(name: str, table: str, **options: Any) -> sa.Column[int]:
    return sa.Column(name, Id, sa.ForeignKey(f"{table}.id", ondelete="CASCADE"), nullable=False, **options)


def make_required_column(name: str, column_type: Any, default: object = None) -> sa.Column[Any]:
    return sa.Column(name, column_type, nullable=False, default=default)


requesters = sa.Table(
    "requesters",
    metadata,
    make_id_column(),
    sa.Column("name", sa.Text, nullable=False, unique=True),
    sa.Column("password_hash", sa.Text),
    make_required_column("created_at", sa.Double),
    # True for an account that a project's invitation created. It works only within projects.
    sa.Column("is_guest", sa.Boolean, nullable=False, server_default=sa.false()),
)

# Sign-in links and sessions. Only digests are stored, so a database copy exposes no usable token.
credentials = sa.Table(
    "credentials",
    metadata,
    sa.Column("digest", sa.Text, primary_key=True),
    make_foreign_key_column("requester_id", "requesters"),
    make_required_column("purpose", sa.Text),
    make_required_column("expires_at", sa.Double),
)

# A revoked token keeps its row, so that a restore can revoke it in the backup too.
api_tokens = sa.Table(
    "api_tokens",
    metadata,
    make_id_column(),
    make_foreign_key_column("requester_id", "requesters"),
    make_required_column("name", sa.Text),
    sa.Column("digest", sa.Text, nullable=False, unique=True),
    make_required_column("is_read_only", sa.Boolean),
    make_required_column("created_at", sa.Double),
    sa.Column("expires_at", sa.Double),
    sa.Column("revoked_at", sa.Double),
)

# Idempotency keys. `result` is null while the request runs.
api_requests = sa.Table(
    "api_requests",
    metadata,
    make_foreign_key_column("requester_id", "requesters", primary_key=True),
    sa.Column("key", sa.Text, primary_key=True),
    make_required_column("digest", sa.Text),
    sa.Column("result", sa.Text),
    make_required_column("expires_at", sa.Double),
)

sign_in_attempts = sa.Table(
    "sign_in_attempts",
    metadata,
    make_id_column(),
    sa.Column("name_digest", sa.Text, nullable=False, index=True),
    make_required_column("at", sa.Double),
)

settings = sa.Table(
    "settings", metadata, sa.Column("name", sa.Text, primary_key=True), make_required_column("value", sa.Text)
)

studies = sa.Table(
    "studies",
    metadata,
    make_id_column(),
    make_foreign_key_column("owner_id", "requesters"),
    make_required_column("name", sa.Text),
    make_required_column("kind", sa.Text),
    make_required_column("spec", sa.Text),
    make_required_column("status", sa.Text, "open"),
    make_required_column("simulated", sa.Boolean, False),
    sa.Column("link", sa.Text, nullable=False, unique=True),
    sa.Column("report_link", sa.Text, unique=True),
    make_required_column("size", sa.Integer, 0),
    # The budget in answers, minus those submitted or leased. Null without a budget.
    sa.Column("remaining", sa.Integer),
    # Incremented by every change to the results other than a new answer.
    make_required_column("revision", sa.Integer, 0),
    sa.Column("refreshed_mark", sa.Text),
    make_required_column("next_refresh_at", sa.Double, 0.0),
    make_required_column("created_at", sa.Double),
    # No foreign key, which SQLite cannot add in place. A project is deleted only when it has no study.
    sa.Column("project_id", Id),
    # The actor who created it (see `adequa.studies.actor`).
    sa.Column("created_by", sa.Text),
    # True if its items are personal data, such as chat messages. Only owners can access it.
    sa.Column("is_restricted", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.UniqueConstraint("owner_id", "name"),
    sqlite_autoincrement=True,
)

screening_questions = sa.Table(
    "screening_questions",
    metadata,
    make_foreign_key_column("study_id", "studies", primary_key=True),
    sa.Column("position", sa.Integer, primary_key=True),
    make_required_column("image", sa.LargeBinary),
    make_required_column("options", sa.JSON),
    make_required_column("correct", sa.Integer),
)

# A unit is the subject of one answer. In a rating study it is one distinct translation of a segment.
units = sa.Table(
    "units",
    metadata,
    make_id_column(),
    make_foreign_key_column("study_id", "studies"),
    make_required_column("name", sa.Text),
    make_required_column("segment", sa.Text),
    make_required_column("content", sa.Text),
    # Counted answers plus active leases and reservations.
    make_required_column("taken", sa.Integer, 0),
    make_required_column("open", sa.Boolean),
    make_required_column("priority", sa.Double),
    make_required_column("shuffle", sa.Double),
    # The scheduler's latest output. `planned` is the answer count that it was based on.
    make_required_column("wanted", sa.Boolean, True),
    make_required_column("weight", sa.Double),
    make_required_column("variance", sa.Double),
    make_required_column("planned", sa.Integer, 0),
    # The maximum number of answers that a comparison plans for this unit.
    sa.Column("quota", sa.Integer),
    # Its position in the probability sample, and its stratum by the metrics (see `adequa.stats.sampling`).
    make_required_column("sample_position", sa.Double, 0.0),
    sa.Column("stratum", sa.Integer),
    # Whether it was added to a segment after rating had begun.
    make_required_column("needs_link", sa.Boolean, False),
    # Whether all its systems are withdrawn. A retired unit is closed, but accepts the answers under way.
    sa.Column("retired", sa.Boolean, nullable=False, server_default=sa.false()),
    # The number of imported ratings, which `taken` includes.
    sa.Column("imported", sa.Integer, nullable=False, server_default="0"),
    sa.Index(None, "study_id", "segment"),
    sa.Index(None, "study_id", "open", "priority", "shuffle"),
)

participants = sa.Table(
    "participants",
    metadata,
    make_id_column(),
    make_foreign_key_column("study_id", "studies"),
    make_required_column("number", sa.Integer),
    sa.Column("token", sa.Text, nullable=False, unique=True),
    make_required_column("invited", sa.Boolean),
    make_required_column("simulated", sa.Boolean),
    make_required_column("step", sa.Text, "consent"),
    sa.Column("reason", sa.Text),
    sa.Column("code", sa.Text),
    sa.Column("consented_at", sa.Double),
    sa.Column("finished_at", sa.Double),
    sa.Column("screening", sa.JSON(none_as_null=True)),
    make_required_column("answered", sa.Integer, 0),
    make_required_column("excluded", sa.Boolean, False),
    # The scheduler's latest output: the information per answer, and whether to stop assigning tasks.
    make_required_column("information", sa.Double, 1.0),
    make_required_column("dismissed", sa.Boolean, False),
    # How many of `answered` arrived after their lease had expired and did not fit the budget.
    sa.Column("unpaid", sa.Integer, nullable=False, server_default="0"),
    # The number of their `reservations`. Null for a participant who takes units from the pool.
    sa.Column("workload_size", sa.Integer),
    sa.UniqueConstraint("study_id", "number"),
)

# What the requester asked of an annotator. Empty lists of documents and domains mean no limit.
workloads = sa.Table(
    "workloads",
    metadata,
    make_foreign_key_column("participant_id", "participants", primary_key=True),
    sa.Column("quota", sa.Integer),
    make_required_column("documents", sa.JSON),
    make_required_column("domains", sa.JSON),
)

# The units of a workload. Each counts in `units.taken` in place of the annotator's lease or answer.
reservations = sa.Table(
    "reservations",
    metadata,
    make_foreign_key_column("participant_id", "participants", primary_key=True),
    make_foreign_key_column("unit_id", "units", primary_key=True, index=True),
    make_required_column("position", sa.Integer),
    make_required_column("is_done", sa.Boolean, False),
    # True if it was imported or moved, in which case replanning keeps it.
    make_required_column("is_fixed", sa.Boolean, False),
    sa.Index(None, "participant_id", "is_done", "position"),
)

# All personally identifiable data is stored only here, so that it can be erased completely.
personal = sa.Table(
    "personal",
    metadata,
    make_foreign_key_column("participant_id", "participants", primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    make_required_column("value", sa.Text),
)

tasks = sa.Table(
    "tasks",
    metadata,
    make_id_column(),
    make_foreign_key_column("study_id", "studies"),
    make_foreign_key_column("participant_id", "participants"),
    sa.Column("token", sa.Text, nullable=False, unique=True),
    make_required_column("state", sa.Text),
    make_required_column("leased_at", sa.Double),
    make_required_column("expires_at", sa.Double),
    sa.Index(None, "participant_id", "state"),
    sa.Index(None, "study_id", "state", "expires_at"),
)

assignments = sa.Table(
    "assignments",
    metadata,
    make_id_column(),
    make_foreign_key_column("task_id", "tasks", index=True),
    make_foreign_key_column("unit_id", "units", index=True),
    make_foreign_key_column("participant_id", "participants"),
    make_required_column("position", sa.Integer),
    # Null for an extra presentation, such as a quality check, which exempts it from the unique constraint.
    sa.Column("counted", sa.Boolean),
    # JSON that overrides the unit's content in this assignment.
    sa.Column("variant", sa.Text),
    # True if the task was leased again without this unit. It reserves nothing, but accepts a late answer.
    sa.Column("withdrawn", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.UniqueConstraint("participant_id", "unit_id", "counted"),
)

# Append-only: a correction is a further row with the next version.
answers = sa.Table(
    "answers",
    metadata,
    make_id_column(),
    make_foreign_key_column("study_id", "studies", index=True),
    make_foreign_key_column("assignment_id", "assignments"),
    make_required_column("version", sa.Integer),
    make_required_column("value", sa.Text),
    sa.Column("seconds", sa.Double),
    make_required_column("created_at", sa.Double),
    sa.UniqueConstraint("assignment_id", "version"),
)

# Append-only audit log of the requester's actions.
events = sa.Table(
    "events",
    metadata,
    make_id_column(),
    make_foreign_key_column("study_id", "studies", index=True),
    make_required_column("at", sa.Double),
    make_required_column("what", sa.Text),
    sa.Column("actor", sa.Text),
)
