from typing import get_args, get_type_hints

import pytest

from adequa.studies import models
from adequa.studies.kinds.chat import messaging, player_state
from adequa.studies.kinds.chat import models as chat_models
from adequa.studies.kinds.chat import tables as chat_tables
from adequa.studies.kinds.rating import horizon
from adequa.studies.participants import pool, slots
from adequa.studies.recruiting import ledger
from adequa.studies.recruiting import tables as recruiting_tables
from adequa.studies.store import schema

TABLE_RECORDS = [
    (models.StudyRecord, schema.studies),
    (chat_models.Team, chat_tables.teams),
    (chat_models.Member, chat_tables.members),
    (chat_models.Trial, chat_tables.trials),
    (chat_models.ChatMessage, chat_tables.messages),
    (horizon.StageRecord, horizon.stages),
    (models.Participant, schema.participants),
    (models.ScreeningQuestion, schema.screening_questions),
    (models.Unit, schema.units),
    (models.Task, schema.tasks),
    (models.Event, schema.events),
    (models.Campaign, recruiting_tables.campaigns),
    (models.ProlificSubmission, recruiting_tables.seats),
    (models.Payout, recruiting_tables.payouts),
]


@pytest.mark.parametrize(("record", "table"), TABLE_RECORDS)
def test_record_fields_match_table_schema(record, table):
    fields = {name: type(None) in get_args(hint) for name, hint in get_type_hints(record).items()}
    assert fields == {column.name: column.nullable for column in table.c}


@pytest.mark.parametrize(
    ("record", "columns"),
    [
        (models.UnitSchedule, pool._SCHEDULE_COLUMNS),
        (models.AssignedUnit, slots.SLOT_COLUMNS),
        (chat_models.VisibleMessage, player_state._MESSAGES.selected_columns),
        (chat_models.PendingMessage, messaging._PENDING_MESSAGES.selected_columns),
        (chat_models.Alternative, messaging._COMPLETED_TRANSLATIONS.selected_columns),
        (models.Account, ledger._ACCOUNTS.selected_columns),
    ],
)
def test_record_fields_match_query_columns(record, columns):
    assert set(get_type_hints(record)) == {column.name for column in columns}
