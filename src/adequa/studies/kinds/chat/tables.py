"""The tables of chat studies. Only `chat_texts` holds message text and its translations."""

import sqlalchemy as sa

from adequa.studies.store.schema import (
    Id,
    make_foreign_key_column,
    make_id_column,
    make_required_column,
    metadata,
)

# The `engine` of a text as its sender typed it.
ORIGINAL = ""

triads = sa.Table(
    "chat_triads",
    metadata,
    make_id_column(),
    make_foreign_key_column("study_id", "studies", index=True),
    make_required_column("pictures", sa.JSON),
)

teams = sa.Table(
    "chat_teams",
    metadata,
    make_id_column(),
    make_foreign_key_column("study_id", "studies"),
    make_required_column("number", sa.Integer),
    # The first player writes the study's source language.
    make_foreign_key_column("first_id", "participants", index=True),
    make_foreign_key_column("second_id", "participants", index=True),
    make_required_column("condition", sa.Text),
    # invited, playing, or a final state: completed, left, stopped or unmet.
    sa.Column("state", sa.Text, nullable=False, index=True),
    # Seeds the order of the triads, but not the targets.
    make_required_column("seed", sa.Text),
    make_required_column("trial", sa.Integer, 0),
    # Incremented by every change. A message takes its value as its sequence number.
    make_required_column("clock", sa.Integer, 0),
    sa.UniqueConstraint("study_id", "number"),
)

members = sa.Table(
    "chat_members",
    metadata,
    make_foreign_key_column("participant_id", "participants", primary_key=True),
    make_foreign_key_column("study_id", "studies", index=True),
    make_required_column("language", sa.Text),
    sa.Column("team_id", Id, sa.ForeignKey("chat_teams.id", ondelete="CASCADE"), index=True),
    # Set while the member waits for a partner.
    sa.Column("waiting_since", sa.Double, index=True),
    make_required_column("present", sa.Boolean, False),
    make_required_column("seen_at", sa.Double, 0.0),
    # The reason that the participant is given for the end of their chat.
    sa.Column("outcome", sa.Text),
)

trials = sa.Table(
    "chat_trials",
    metadata,
    make_foreign_key_column("team_id", "chat_teams", primary_key=True),
    # From 1, practice included.
    sa.Column("number", sa.Integer, primary_key=True),
    make_required_column("first_asks", sa.Boolean),
    sa.Column("pictures", sa.JSON(none_as_null=True)),
    sa.Column("target", sa.Integer),
    sa.Column("picked", sa.Integer),
    make_required_column("started_at", sa.Double),
    sa.Column("ended_at", sa.Double),
    # The id of the participant who pressed Continue first.
    sa.Column("ready_id", Id),
)

messages = sa.Table(
    "chat_messages",
    metadata,
    make_id_column(),
    make_foreign_key_column("team_id", "chat_teams"),
    make_required_column("sequence", sa.Integer),
    make_required_column("trial", sa.Integer),
    make_required_column("by_first", sa.Boolean),
    make_required_column("client_id", sa.Text),
    sa.Column("repair", sa.Integer),
    make_required_column("sent_at", sa.Double),
    # Set until the message is shown: the deadline after which a fallback engine may be shown.
    sa.Column("wait_until", sa.Double, index=True),
    sa.Column("shown_at", sa.Double),
    # The engine that was shown first, and the one that is shown now.
    sa.Column("first_engine", sa.Text),
    make_required_column("engine", sa.Text, ORIGINAL),
    sa.UniqueConstraint("team_id", "sequence"),
    sa.UniqueConstraint("team_id", "by_first", "client_id"),
)

translations = sa.Table(
    "chat_translations",
    metadata,
    make_foreign_key_column("message_id", "chat_messages", primary_key=True),
    sa.Column("engine", sa.Text, primary_key=True),
    # A random id and sort key for the browser, which must not learn the engine.
    make_required_column("token", sa.Text),
    # Set while the translation is pending. After this time any server may claim it.
    sa.Column("claimed_until", sa.Double, index=True),
    sa.Column("seconds", sa.Double),
    # The failure's type. The engine's error text is not stored, since it may quote the message.
    sa.Column("failure", sa.Text),
)

texts = sa.Table(
    "chat_texts",
    metadata,
    make_foreign_key_column("message_id", "chat_messages", primary_key=True),
    sa.Column("engine", sa.Text, primary_key=True),
    make_required_column("text", sa.Text),
)

# Append-only. A view has no `chosen`; a replacement names the engine that replaced `engine`.
choices = sa.Table(
    "chat_choices",
    metadata,
    make_foreign_key_column("message_id", "chat_messages", primary_key=True),
    sa.Column("client_id", sa.Text, primary_key=True),
    make_required_column("engine", sa.Text),
    sa.Column("chosen", sa.Text),
    make_required_column("at", sa.Double),
)

# The rating studies that hold a sample of the messages, one for each source language.
samples = sa.Table(
    "chat_samples",
    metadata,
    make_foreign_key_column("rating_study_id", "studies", primary_key=True),
    make_foreign_key_column("study_id", "studies", index=True),
    # Any team in the sample, so that clearing a simulation cascades to this row.
    make_foreign_key_column("team_id", "chat_teams", index=True),
    # The rating study's version key when the chat study's results were last invalidated.
    sa.Column("seen_mark", sa.Text),
)
