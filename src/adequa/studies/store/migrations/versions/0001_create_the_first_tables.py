"""Create the first tables."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

Id = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "history",
        sa.Column("id", Id, nullable=False),
        sa.Column("pair", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("summary", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("history_pk")),
        sa.UniqueConstraint("digest", name=op.f("history_digest_uq")),
        sqlite_autoincrement=True,
    )
    with op.batch_alter_table("history", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("history_pair_ix"), ["pair"], unique=False)

    op.create_table(
        "machine_translations",
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("digest", name=op.f("machine_translations_pk")),
    )
    op.create_table(
        "requesters",
        sa.Column("id", Id, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("password_hash", sa.Text(), nullable=True),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("requesters_pk")),
        sa.UniqueConstraint("name", name=op.f("requesters_name_uq")),
    )
    op.create_table(
        "settings",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("value", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("name", name=op.f("settings_pk")),
    )
    op.create_table(
        "sign_in_attempts",
        sa.Column("id", Id, nullable=False),
        sa.Column("name_digest", sa.Text(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("sign_in_attempts_pk")),
    )
    with op.batch_alter_table("sign_in_attempts", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("sign_in_attempts_name_digest_ix"), ["name_digest"], unique=False)

    op.create_table(
        "credentials",
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("requester_id", Id, nullable=False),
        sa.Column("purpose", sa.Text(), nullable=False),
        sa.Column("expires_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(
            ["requester_id"], ["requesters.id"], name=op.f("credentials_requester_id_fk"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("digest", name=op.f("credentials_pk")),
    )
    op.create_table(
        "studies",
        sa.Column("id", Id, nullable=False),
        sa.Column("owner_id", Id, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("spec", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("simulated", sa.Boolean(), nullable=False),
        sa.Column("link", sa.Text(), nullable=False),
        sa.Column("report_link", sa.Text(), nullable=True),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("remaining", sa.Integer(), nullable=True),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("refreshed_mark", sa.Text(), nullable=True),
        sa.Column("next_refresh_at", sa.Double(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(
            ["owner_id"], ["requesters.id"], name=op.f("studies_owner_id_fk"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("studies_pk")),
        sa.UniqueConstraint("link", name=op.f("studies_link_uq")),
        sa.UniqueConstraint("owner_id", "name", name=op.f("studies_owner_id_name_uq")),
        sa.UniqueConstraint("report_link", name=op.f("studies_report_link_uq")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "campaigns",
        sa.Column("study_id", Id, nullable=False),
        sa.Column("link", sa.Text(), nullable=False),
        sa.Column("codes", sa.JSON(), nullable=False),
        sa.Column("draft", sa.JSON(), nullable=False),
        sa.Column("screen_reward", sa.Integer(), nullable=False),
        sa.Column("has_slots", sa.Boolean(), nullable=False),
        sa.Column("fee_rate", sa.Double(), nullable=False),
        sa.Column("wanted", sa.Text(), nullable=False),
        sa.Column("lift", sa.Text(), nullable=True),
        sa.Column("places", sa.Integer(), nullable=False),
        sa.Column("confirmed", sa.BigInteger(), nullable=False),
        sa.Column("remote_id", sa.Text(), nullable=True),
        sa.Column("remote_status", sa.Text(), nullable=True),
        sa.Column("strangers", sa.Integer(), nullable=False),
        sa.Column("stray", sa.BigInteger(), nullable=False),
        sa.Column("problem", sa.Text(), nullable=True),
        sa.Column("doubt_until", sa.Double(), nullable=False),
        sa.Column("holder", sa.Text(), nullable=True),
        sa.Column("held_until", sa.Double(), nullable=False),
        sa.Column("next_sync_at", sa.Double(), nullable=True),
        sa.ForeignKeyConstraint(
            ["study_id"], ["studies.id"], name=op.f("campaigns_study_id_fk"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("study_id", name=op.f("campaigns_pk")),
        sa.UniqueConstraint("link", name=op.f("campaigns_link_uq")),
    )
    op.create_table(
        "chat_triads",
        sa.Column("id", Id, nullable=False),
        sa.Column("study_id", Id, nullable=False),
        sa.Column("pictures", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(
            ["study_id"], ["studies.id"], name=op.f("chat_triads_study_id_fk"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("chat_triads_pk")),
    )
    with op.batch_alter_table("chat_triads", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("chat_triads_study_id_ix"), ["study_id"], unique=False)

    op.create_table(
        "events",
        sa.Column("id", Id, nullable=False),
        sa.Column("study_id", Id, nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("what", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["study_id"], ["studies.id"], name=op.f("events_study_id_fk"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("events_pk")),
    )
    with op.batch_alter_table("events", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("events_study_id_ix"), ["study_id"], unique=False)

    op.create_table(
        "media",
        sa.Column("id", Id, nullable=False),
        sa.Column("study_id", Id, nullable=False),
        sa.Column("token", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("type", sa.Text(), nullable=False),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(
            ["study_id"], ["studies.id"], name=op.f("media_study_id_fk"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("media_pk")),
        sa.UniqueConstraint("study_id", "digest", name=op.f("media_study_id_digest_uq")),
        sa.UniqueConstraint("token", name=op.f("media_token_uq")),
    )
    op.create_table(
        "participants",
        sa.Column("id", Id, nullable=False),
        sa.Column("study_id", Id, nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("token", sa.Text(), nullable=False),
        sa.Column("invited", sa.Boolean(), nullable=False),
        sa.Column("simulated", sa.Boolean(), nullable=False),
        sa.Column("step", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=True),
        sa.Column("code", sa.Text(), nullable=True),
        sa.Column("consented_at", sa.Double(), nullable=True),
        sa.Column("finished_at", sa.Double(), nullable=True),
        sa.Column("screening", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("answered", sa.Integer(), nullable=False),
        sa.Column("excluded", sa.Boolean(), nullable=False),
        sa.Column("information", sa.Double(), nullable=False),
        sa.Column("dismissed", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(
            ["study_id"], ["studies.id"], name=op.f("participants_study_id_fk"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("participants_pk")),
        sa.UniqueConstraint("study_id", "number", name=op.f("participants_study_id_number_uq")),
        sa.UniqueConstraint("token", name=op.f("participants_token_uq")),
    )
    op.create_table(
        "screening_questions",
        sa.Column("study_id", Id, nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("image", sa.LargeBinary(), nullable=False),
        sa.Column("options", sa.JSON(), nullable=False),
        sa.Column("correct", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(
            ["study_id"], ["studies.id"], name=op.f("screening_questions_study_id_fk"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("study_id", "position", name=op.f("screening_questions_pk")),
    )
    op.create_table(
        "summarised",
        sa.Column("study_id", Id, nullable=False),
        sa.Column("answers", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(
            ["study_id"], ["studies.id"], name=op.f("summarised_study_id_fk"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("study_id", name=op.f("summarised_pk")),
    )
    op.create_table(
        "translation_decisions",
        sa.Column("id", Id, nullable=False),
        sa.Column("study_id", Id, nullable=False),
        sa.Column("segment", sa.Text(), nullable=False),
        sa.Column("text", sa.Text(), nullable=True),
        sa.Column("simulated", sa.Boolean(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(
            ["study_id"], ["studies.id"], name=op.f("translation_decisions_study_id_fk"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("translation_decisions_pk")),
    )
    with op.batch_alter_table("translation_decisions", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("translation_decisions_study_id_ix"), ["study_id"], unique=False)

    op.create_table(
        "units",
        sa.Column("id", Id, nullable=False),
        sa.Column("study_id", Id, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("segment", sa.Text(), nullable=False),
        sa.Column("content", sa.Text(), nullable=False),
        sa.Column("taken", sa.Integer(), nullable=False),
        sa.Column("open", sa.Boolean(), nullable=False),
        sa.Column("priority", sa.Double(), nullable=False),
        sa.Column("shuffle", sa.Double(), nullable=False),
        sa.Column("wanted", sa.Boolean(), nullable=False),
        sa.Column("weight", sa.Double(), nullable=False),
        sa.Column("variance", sa.Double(), nullable=False),
        sa.Column("planned", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(
            ["study_id"], ["studies.id"], name=op.f("units_study_id_fk"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("units_pk")),
    )
    with op.batch_alter_table("units", schema=None) as batch_op:
        batch_op.create_index(
            batch_op.f("units_study_id_open_priority_shuffle_ix"),
            ["study_id", "open", "priority", "shuffle"],
            unique=False,
        )
        batch_op.create_index(batch_op.f("units_study_id_segment_ix"), ["study_id", "segment"], unique=False)

    op.create_table(
        "chat_teams",
        sa.Column("id", Id, nullable=False),
        sa.Column("study_id", Id, nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("first_id", Id, nullable=False),
        sa.Column("second_id", Id, nullable=False),
        sa.Column("condition", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("seed", sa.Text(), nullable=False),
        sa.Column("trial", sa.Integer(), nullable=False),
        sa.Column("clock", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(
            ["first_id"], ["participants.id"], name=op.f("chat_teams_first_id_fk"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["second_id"], ["participants.id"], name=op.f("chat_teams_second_id_fk"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["study_id"], ["studies.id"], name=op.f("chat_teams_study_id_fk"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("chat_teams_pk")),
        sa.UniqueConstraint("study_id", "number", name=op.f("chat_teams_study_id_number_uq")),
    )
    with op.batch_alter_table("chat_teams", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("chat_teams_first_id_ix"), ["first_id"], unique=False)
        batch_op.create_index(batch_op.f("chat_teams_second_id_ix"), ["second_id"], unique=False)
        batch_op.create_index(batch_op.f("chat_teams_state_ix"), ["state"], unique=False)

    op.create_table(
        "items",
        sa.Column("id", Id, nullable=False),
        sa.Column("study_id", Id, nullable=False),
        sa.Column("unit_id", Id, nullable=False),
        sa.Column("item", sa.Text(), nullable=False),
        sa.Column("system", sa.Text(), nullable=True),
        sa.Column("segment", sa.Text(), nullable=True),
        sa.Column("document", sa.Text(), nullable=True),
        sa.Column("place", sa.Integer(), nullable=True),
        sa.Column("metric", sa.Double(), nullable=True),
        sa.Column("gold", sa.Double(), nullable=True),
        sa.Column("extra", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["study_id"], ["studies.id"], name=op.f("items_study_id_fk"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(["unit_id"], ["units.id"], name=op.f("items_unit_id_fk"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name=op.f("items_pk")),
        sa.UniqueConstraint("study_id", "item", name=op.f("items_study_id_item_uq")),
    )
    with op.batch_alter_table("items", schema=None) as batch_op:
        batch_op.create_index(
            batch_op.f("items_study_id_document_system_place_ix"),
            ["study_id", "document", "system", "place"],
            unique=False,
        )
        batch_op.create_index(batch_op.f("items_study_id_gold_ix"), ["study_id", "gold"], unique=False)
        batch_op.create_index(batch_op.f("items_unit_id_ix"), ["unit_id"], unique=False)

    op.create_table(
        "media_parts",
        sa.Column("media_id", Id, nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("content", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["media_id"], ["media.id"], name=op.f("media_parts_media_id_fk"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("media_id", "number", name=op.f("media_parts_pk")),
    )
    op.create_table(
        "payouts",
        sa.Column("participant_id", Id, nullable=False),
        sa.Column("cents", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(
            ["participant_id"],
            ["participants.id"],
            name=op.f("payouts_participant_id_fk"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("participant_id", name=op.f("payouts_pk")),
    )
    op.create_table(
        "personal",
        sa.Column("participant_id", Id, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("value", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["participant_id"],
            ["participants.id"],
            name=op.f("personal_participant_id_fk"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("participant_id", "name", name=op.f("personal_pk")),
    )
    op.create_table(
        "seats",
        sa.Column("participant_id", Id, nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("bonus", sa.BigInteger(), nullable=False),
        sa.Column("bonus_state", sa.Text(), nullable=True),
        sa.Column("bonus_at", sa.Double(), nullable=True),
        sa.Column("bonus_base", sa.BigInteger(), nullable=True),
        sa.ForeignKeyConstraint(
            ["participant_id"], ["participants.id"], name=op.f("seats_participant_id_fk"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("participant_id", name=op.f("seats_pk")),
    )
    op.create_table(
        "tasks",
        sa.Column("id", Id, nullable=False),
        sa.Column("study_id", Id, nullable=False),
        sa.Column("participant_id", Id, nullable=False),
        sa.Column("token", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("leased_at", sa.Double(), nullable=False),
        sa.Column("expires_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(
            ["participant_id"], ["participants.id"], name=op.f("tasks_participant_id_fk"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["study_id"], ["studies.id"], name=op.f("tasks_study_id_fk"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("tasks_pk")),
        sa.UniqueConstraint("token", name=op.f("tasks_token_uq")),
    )
    with op.batch_alter_table("tasks", schema=None) as batch_op:
        batch_op.create_index(
            batch_op.f("tasks_participant_id_state_ix"), ["participant_id", "state"], unique=False
        )
        batch_op.create_index(
            batch_op.f("tasks_study_id_state_expires_at_ix"),
            ["study_id", "state", "expires_at"],
            unique=False,
        )

    op.create_table(
        "translation_bars",
        sa.Column("unit_id", Id, nullable=False),
        sa.Column("participant_id", Id, nullable=False),
        sa.ForeignKeyConstraint(
            ["participant_id"],
            ["participants.id"],
            name=op.f("translation_bars_participant_id_fk"),
            ondelete="CASCADE",
        ),
        sa.ForeignKeyConstraint(
            ["unit_id"], ["units.id"], name=op.f("translation_bars_unit_id_fk"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("unit_id", "participant_id", name=op.f("translation_bars_pk")),
    )
    with op.batch_alter_table("translation_bars", schema=None) as batch_op:
        batch_op.create_index(
            batch_op.f("translation_bars_participant_id_ix"), ["participant_id"], unique=False
        )

    op.create_table(
        "assignments",
        sa.Column("id", Id, nullable=False),
        sa.Column("task_id", Id, nullable=False),
        sa.Column("unit_id", Id, nullable=False),
        sa.Column("participant_id", Id, nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("counted", sa.Boolean(), nullable=True),
        sa.Column("variant", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(
            ["participant_id"],
            ["participants.id"],
            name=op.f("assignments_participant_id_fk"),
            ondelete="CASCADE",
        ),
        sa.ForeignKeyConstraint(
            ["task_id"], ["tasks.id"], name=op.f("assignments_task_id_fk"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["unit_id"], ["units.id"], name=op.f("assignments_unit_id_fk"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("assignments_pk")),
        sa.UniqueConstraint(
            "participant_id", "unit_id", "counted", name=op.f("assignments_participant_id_unit_id_counted_uq")
        ),
    )
    with op.batch_alter_table("assignments", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("assignments_task_id_ix"), ["task_id"], unique=False)
        batch_op.create_index(batch_op.f("assignments_unit_id_ix"), ["unit_id"], unique=False)

    op.create_table(
        "chat_members",
        sa.Column("participant_id", Id, nullable=False),
        sa.Column("study_id", Id, nullable=False),
        sa.Column("language", sa.Text(), nullable=False),
        sa.Column("team_id", Id, nullable=True),
        sa.Column("waiting_since", sa.Double(), nullable=True),
        sa.Column("present", sa.Boolean(), nullable=False),
        sa.Column("seen_at", sa.Double(), nullable=False),
        sa.Column("outcome", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(
            ["participant_id"],
            ["participants.id"],
            name=op.f("chat_members_participant_id_fk"),
            ondelete="CASCADE",
        ),
        sa.ForeignKeyConstraint(
            ["study_id"], ["studies.id"], name=op.f("chat_members_study_id_fk"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["team_id"], ["chat_teams.id"], name=op.f("chat_members_team_id_fk"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("participant_id", name=op.f("chat_members_pk")),
    )
    with op.batch_alter_table("chat_members", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("chat_members_study_id_ix"), ["study_id"], unique=False)
        batch_op.create_index(batch_op.f("chat_members_team_id_ix"), ["team_id"], unique=False)
        batch_op.create_index(batch_op.f("chat_members_waiting_since_ix"), ["waiting_since"], unique=False)

    op.create_table(
        "chat_messages",
        sa.Column("id", Id, nullable=False),
        sa.Column("team_id", Id, nullable=False),
        sa.Column("sequence", sa.Integer(), nullable=False),
        sa.Column("trial", sa.Integer(), nullable=False),
        sa.Column("by_first", sa.Boolean(), nullable=False),
        sa.Column("client_id", sa.Text(), nullable=False),
        sa.Column("repair", sa.Integer(), nullable=True),
        sa.Column("sent_at", sa.Double(), nullable=False),
        sa.Column("wait_until", sa.Double(), nullable=True),
        sa.Column("shown_at", sa.Double(), nullable=True),
        sa.Column("first_engine", sa.Text(), nullable=True),
        sa.Column("engine", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["team_id"], ["chat_teams.id"], name=op.f("chat_messages_team_id_fk"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("chat_messages_pk")),
        sa.UniqueConstraint(
            "team_id", "by_first", "client_id", name=op.f("chat_messages_team_id_by_first_client_id_uq")
        ),
        sa.UniqueConstraint("team_id", "sequence", name=op.f("chat_messages_team_id_sequence_uq")),
    )
    with op.batch_alter_table("chat_messages", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("chat_messages_wait_until_ix"), ["wait_until"], unique=False)

    op.create_table(
        "chat_samples",
        sa.Column("rating_study_id", Id, nullable=False),
        sa.Column("study_id", Id, nullable=False),
        sa.Column("team_id", Id, nullable=False),
        sa.Column("seen_mark", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(
            ["rating_study_id"],
            ["studies.id"],
            name=op.f("chat_samples_rating_study_id_fk"),
            ondelete="CASCADE",
        ),
        sa.ForeignKeyConstraint(
            ["study_id"], ["studies.id"], name=op.f("chat_samples_study_id_fk"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["team_id"], ["chat_teams.id"], name=op.f("chat_samples_team_id_fk"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("rating_study_id", name=op.f("chat_samples_pk")),
    )
    with op.batch_alter_table("chat_samples", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("chat_samples_study_id_ix"), ["study_id"], unique=False)
        batch_op.create_index(batch_op.f("chat_samples_team_id_ix"), ["team_id"], unique=False)

    op.create_table(
        "chat_trials",
        sa.Column("team_id", Id, nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("first_asks", sa.Boolean(), nullable=False),
        sa.Column("pictures", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("target", sa.Integer(), nullable=True),
        sa.Column("picked", sa.Integer(), nullable=True),
        sa.Column("started_at", sa.Double(), nullable=False),
        sa.Column("ended_at", sa.Double(), nullable=True),
        sa.Column("ready_id", Id, nullable=True),
        sa.ForeignKeyConstraint(
            ["team_id"], ["chat_teams.id"], name=op.f("chat_trials_team_id_fk"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("team_id", "number", name=op.f("chat_trials_pk")),
    )
    op.create_table(
        "answers",
        sa.Column("id", Id, nullable=False),
        sa.Column("study_id", Id, nullable=False),
        sa.Column("assignment_id", Id, nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("value", sa.Text(), nullable=False),
        sa.Column("seconds", sa.Double(), nullable=True),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(
            ["assignment_id"], ["assignments.id"], name=op.f("answers_assignment_id_fk"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["study_id"], ["studies.id"], name=op.f("answers_study_id_fk"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("answers_pk")),
        sa.UniqueConstraint("assignment_id", "version", name=op.f("answers_assignment_id_version_uq")),
    )
    with op.batch_alter_table("answers", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("answers_study_id_ix"), ["study_id"], unique=False)

    op.create_table(
        "chat_choices",
        sa.Column("message_id", Id, nullable=False),
        sa.Column("client_id", sa.Text(), nullable=False),
        sa.Column("engine", sa.Text(), nullable=False),
        sa.Column("chosen", sa.Text(), nullable=True),
        sa.Column("at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(
            ["message_id"], ["chat_messages.id"], name=op.f("chat_choices_message_id_fk"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("message_id", "client_id", name=op.f("chat_choices_pk")),
    )
    op.create_table(
        "chat_texts",
        sa.Column("message_id", Id, nullable=False),
        sa.Column("engine", sa.Text(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["message_id"], ["chat_messages.id"], name=op.f("chat_texts_message_id_fk"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("message_id", "engine", name=op.f("chat_texts_pk")),
    )
    op.create_table(
        "chat_translations",
        sa.Column("message_id", Id, nullable=False),
        sa.Column("engine", sa.Text(), nullable=False),
        sa.Column("token", sa.Text(), nullable=False),
        sa.Column("claimed_until", sa.Double(), nullable=True),
        sa.Column("seconds", sa.Double(), nullable=True),
        sa.Column("failure", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(
            ["message_id"],
            ["chat_messages.id"],
            name=op.f("chat_translations_message_id_fk"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("message_id", "engine", name=op.f("chat_translations_pk")),
    )
    with op.batch_alter_table("chat_translations", schema=None) as batch_op:
        batch_op.create_index(
            batch_op.f("chat_translations_claimed_until_ix"), ["claimed_until"], unique=False
        )
