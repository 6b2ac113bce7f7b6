"""A chat's timeouts still work after a clock that was a day ahead is corrected."""

import time

import pytest
import sqlalchemy as sa
from helpers.chat import ChatClient, create_team, make_chat

from adequa.studies.kinds.chat import maintenance, messaging, tables
from adequa.web import server as serving
from adequa.web.participant.chat_hub import ChatHub

SKEW_SECONDS = 86_400

pytestmark = pytest.mark.usefixtures("engines")


def set_future_timestamp(store, column):
    statement = sa.update(column.table).values({column: time.time() + SKEW_SECONDS})
    store.write(lambda tx: tx.execute(statement).close())


def count_due_jobs(store, study, server_started_at=0):
    with store.read() as connection:
        return len([*maintenance.find_due_jobs(connection, lambda _: study, time.time(), server_started_at)])


@pytest.fixture
def idle_server(store, monkeypatch):
    """Run a server with chat maintenance disabled, so that tests can count the due jobs."""

    async def skip_tick(*_):
        pass

    monkeypatch.setattr(ChatHub, "_run_maintenance", skip_tick)
    with serving.run_temporary_server(store) as url:
        yield url


def test_server_started_with_its_clock_ahead_times_out_an_absent_partner(store, monkeypatch):
    initialize = ChatHub.__init__

    def initialize_ahead(hub, *arguments):
        initialize(hub, *arguments)
        hub._up_since = hub._last_heartbeat_at = time.time() + SKEW_SECONDS

    monkeypatch.setattr(ChatHub, "__init__", initialize_ahead)
    with serving.run_temporary_server(store) as url:
        absent, partner = create_team(url, make_chat(store, absence_minutes=0.01))
        absent.socket.close()
        assert partner.wait_for_outcome() == ("partner_left", 0)


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_members_last_seen_in_the_future_time_out_after_a_grace_period(store, idle_server):
    study = make_chat(store)
    participants = create_team(idle_server, study)
    set_future_timestamp(store, tables.members.c.seen_at)
    store.write(lambda tx: maintenance.record_heartbeat(tx, [], time.time()))
    assert count_due_jobs(store, study) == len(participants)
    assert count_due_jobs(store, study, server_started_at=time.time()) == 0


def test_wait_with_future_start_time_times_out(store, server):
    unpaired = ChatClient(server, make_chat(store).link)
    unpaired.send_action("join", language="es")
    set_future_timestamp(store, tables.members.c.waiting_since)
    assert unpaired.wait_for_outcome() == ("no_partner", 0)


def test_inactive_trial_with_future_start_time_times_out(store, idle_server):
    study = make_chat(store)
    participants = create_team(idle_server, study)
    participants[0].send_action("repair", number=0)
    set_future_timestamp(store, tables.trials.c.started_at)
    assert count_due_jobs(store, study) == 0
    set_future_timestamp(store, tables.messages.c.sent_at)
    assert count_due_jobs(store, study) == 1


def test_translation_with_future_claim_time_is_reclaimed(store, idle_server):
    english, spanish = create_team(idle_server, make_chat(store))
    english.send_action("say", text="hello")
    spanish.wait_for_messages(1)
    set_future_timestamp(store, tables.translations.c.claimed_until)
    with store.read() as connection:
        assert maintenance.has_abandoned_translations(connection, time.time())
    assert store.write(lambda tx: messaging.claim_expired_translations(tx, time.time()))
