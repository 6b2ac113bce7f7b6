"""The database tables of rating studies."""

import sqlalchemy as sa

from adequa.studies.store.schema import (
    make_foreign_key_column,
    make_id_column,
    make_required_column,
    metadata,
)

# One row per system output. Identical outputs of a segment refer to the same unit.
items = sa.Table(
    "items",
    metadata,
    make_id_column(),
    make_foreign_key_column("study_id", "studies"),
    make_foreign_key_column("unit_id", "units", index=True),
    make_required_column("item", sa.Text),
    sa.Column("system", sa.Text),
    sa.Column("segment", sa.Text),
    sa.Column("document", sa.Text),
    sa.Column("domain", sa.Text),
    # The segment's position in its document.
    sa.Column("place", sa.Integer),
    sa.Column("metric", sa.Double),
    sa.Column("gold", sa.Double),
    make_required_column("extra", sa.Text),
    # Whether its system is withdrawn.
    sa.Column("withdrawn", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.UniqueConstraint("study_id", "item"),
    sa.Index(None, "study_id", "document", "system", "place"),
    sa.Index(None, "study_id", "gold"),
)

# Automatic scores of items. They are covariates of the answers, and never count as answers.
metric_scores = sa.Table(
    "metric_scores",
    metadata,
    make_foreign_key_column("item_id", "items", primary_key=True),
    sa.Column("metric", sa.Text, primary_key=True),
    make_required_column("score", sa.Double),
)

# The fields of `adequa.stats.ratings.Stage`. Rows are appended, except when an early plan is replaced.
stages = sa.Table(
    "stages",
    metadata,
    make_id_column(),
    make_foreign_key_column("study_id", "studies"),
    make_required_column("start", sa.Integer),
    make_required_column("item_count", sa.Integer),
    make_required_column("segment_count", sa.Integer),
    sa.Column("depth", sa.Integer),
    sa.Column("budget", sa.BigInteger),
    make_required_column("look_count", sa.Integer),
)

# One row per approved translation of a term. `prefix` is the start of the normalized `source`.
glossary_terms = sa.Table(
    "glossary_terms",
    metadata,
    make_id_column(),
    make_foreign_key_column("study_id", "studies"),
    *(make_required_column(name, sa.Text) for name in ("prefix", "source", "translation", "note")),
    sa.Index("glossary_terms_by_prefix", "study_id", "prefix"),
)

# Ratings that were collected elsewhere. Append-only. They have no participant, and are never paid.
imported_ratings = sa.Table(
    "imported_ratings",
    metadata,
    make_id_column(),
    make_foreign_key_column("study_id", "studies", index=True),
    make_foreign_key_column("unit_id", "units", index=True),
    # The name of the file or study, and a digest of the rater's name there.
    make_required_column("origin", sa.Text),
    make_required_column("rater", sa.Text),
    # JSON in the format of `answers.value`.
    make_required_column("value", sa.Text),
    # The study's answer count at the time of the import.
    make_required_column("position", sa.Integer),
)
