"""Database tables for Prolific campaigns, submissions and manual payments. Amounts are in cents."""

import sqlalchemy as sa

from adequa.studies.store.schema import make_foreign_key_column, make_required_column, metadata

# A study's counterpart on Prolific. Each intent is stored here before the call that carries it out.
campaigns = sa.Table(
    "campaigns",
    metadata,
    make_foreign_key_column("study_id", "studies", primary_key=True),
    # Prolific participants use a separate link, at which every submission is verified.
    sa.Column("link", sa.Text, nullable=False, unique=True),
    make_required_column("codes", sa.JSON),
    # The request body that is sent to Prolific, without the slot count and the completion codes.
    make_required_column("draft", sa.JSON),
    make_required_column("screen_reward", sa.Integer),
    make_required_column("has_slots", sa.Boolean),
    make_required_column("fee_rate", sa.Double),
    # draft, open, paused or stopped.
    make_required_column("wanted", sa.Text, "draft"),
    # The remote halt that a sync may undo: "pause" or "stop". Null for one made on Prolific's site.
    sa.Column("lift", sa.Text),
    make_required_column("places", sa.Integer),
    make_required_column("confirmed", sa.BigInteger, 0),
    sa.Column("remote_id", sa.Text),
    sa.Column("remote_status", sa.Text),
    # The number of submissions that match no participant, and the cents that Prolific may pay for them.
    make_required_column("strangers", sa.Integer, 0),
    make_required_column("stray", sa.BigInteger, 0),
    sa.Column("problem", sa.Text),
    # The time until which a call whose response was lost may still take effect.
    make_required_column("doubt_until", sa.Double, 0.0),
    # The holder of the sync lease, and the lease's expiry.
    sa.Column("holder", sa.Text),
    make_required_column("held_until", sa.Double, 0.0),
    # Null if the campaign is finished and needs no further sync.
    sa.Column("next_sync_at", sa.Double),
    sa.Column("tasks_per_submission", sa.Integer, nullable=False, server_default="1"),
    # Returned and rejected submissions at the last sync.
    sa.Column("vacated_count", sa.Integer, nullable=False, server_default="0"),
    # Prolific's flag for a median hourly pay below its minimum. Null until it reports one.
    sa.Column("is_underpaying", sa.Boolean),
)

# Prolific submissions: one row per participant who came from Prolific.
seats = sa.Table(
    "seats",
    metadata,
    make_foreign_key_column("participant_id", "participants", primary_key=True),
    make_required_column("status", sa.Text, "ACTIVE"),
    make_required_column("bonus", sa.BigInteger, 0),
    # "sending" from just before the call, "sent" once Prolific accepted it, "paid" once it shows there.
    # After a restore it is "unknown", since a bonus may have been sent after the backup.
    sa.Column("bonus_state", sa.Text),
    sa.Column("bonus_at", sa.Double),
    # The submission's bonus total before this bonus.
    sa.Column("bonus_base", sa.BigInteger),
    # Start of the grace period in which a timed-out submission may still be completed.
    sa.Column("timed_out_at", sa.Double),
)

# Manual payments to participants who did not come from Prolific.
payouts = sa.Table(
    "payouts",
    metadata,
    make_foreign_key_column("participant_id", "participants", primary_key=True),
    # The total paid so far. Undoing a payment lowers it, and keeps the row even at 0.
    make_required_column("cents", sa.BigInteger),
    # The value of `cents` before each recorded payment, oldest first. Null means [0].
    sa.Column("previous_totals", sa.JSON(none_as_null=True)),
)
