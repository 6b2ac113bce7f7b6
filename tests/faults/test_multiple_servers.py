"""Server processes that share only a PostgreSQL database."""

import signal

import httpx
import pytest
import sqlalchemy as sa
from helpers.chat import create_team, finish_trial, make_chat, run_fake_engines
from helpers.fake_prolific import TOKEN, FakeProlific
from helpers.load_generator import assert_database_consistent
from helpers.paid_studies import ProlificWorker, make_paid_study, publish_study
from helpers.server_processes import wait_until
from helpers.studies import build_sample_inputs, make_study

from adequa.studies import accounts, media, public_url
from adequa.studies.kinds.chat.tables import teams
from adequa.studies.recruiting.tables import campaigns
from adequa.studies.store import Store
from adequa.studies.store.schema import requesters, studies

pytestmark = pytest.mark.postgres


@pytest.fixture
def database():
    return "postgresql"


def start_servers(new_server, count):
    return [server.wait_until_ready() for server in [new_server().launch() for _ in range(count)]]


def select_rows(store, query):
    with store.read() as connection:
        return connection.execute(sa.text(query) if isinstance(query, str) else query).all()


def record_changes(store, table, column, key):
    """Install a trigger that records every update of `column` in the table `noted`."""
    script = f"""
        CREATE TABLE noted (key bigint, value text);
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS
            'BEGIN INSERT INTO noted VALUES (NEW.{key}, NEW.{column}); RETURN NULL; END';
        CREATE TRIGGER note AFTER UPDATE OF {column} ON {table.name} FOR EACH ROW EXECUTE FUNCTION note()
    """
    store.write(lambda tx: tx.connection.exec_driver_sql(script).close())


def test_concurrent_startup_initializes_database_once(both_databases, new_server, request, monkeypatch):
    if both_databases == "postgresql":
        monkeypatch.setenv("ADEQUA_DATABASE_URL", request.getfixturevalue("cluster").create_database())
    for server in start_servers(new_server, 4):
        assert httpx.get(f"{server.url}/health", trust_env=False).json()["status"] == "ok"
        assert server.stop_process(signal.SIGTERM) == 0
        assert "ERROR" not in server.log
    with Store() as store:
        assert (
            len(select_rows(store, "SELECT * FROM alembic_version"))
            == len(select_rows(store, sa.select(requesters)))
            == 1
        )


def test_each_refit_is_done_by_one_server(store, new_server, load_generator):
    record_changes(store, studies, "refreshed_mark", "id")
    servers = start_servers(new_server, 3)
    created = [
        make_study(store, build_sample_inputs(15), name=f"s{n}", ratings_per_item=None, survey=False)
        for n in range(3)
    ]
    for study in created:
        load_generator.start_raters(study, servers, 3)
    load_generator.wait_for_completion(*created)
    final = {(study.id, load_generator.count_answers(study)) for study in created}

    def list_refits():
        return [(key, int(mark.split(":")[1])) for key, mark in select_rows(store, "SELECT * FROM noted")]

    wait_until(lambda: final <= set(list_refits()), "the last refits", poll_interval=0.1)
    for server in servers:
        assert server.stop_process(signal.SIGTERM) == 0
    assert len(list_refits()) == len(set(list_refits()))
    assert_database_consistent(store, load_generator, *created)


def test_one_server_at_a_time_calls_prolific(store, new_server, monkeypatch):
    with FakeProlific() as prolific:
        monkeypatch.setenv("ADEQUA_PROLIFIC_URL", prolific.url)
        monkeypatch.setenv("ADEQUA_PROLIFIC_TOKEN", TOKEN)
        servers = start_servers(new_server, 3)
        public_url.save_base_url(store, servers[0].url)
        publish_study(store, make_paid_study(store, segments=20, budget=20), tasks=3)
        workers = [ProlificWorker(server.url, prolific).return_early(2) for server in servers]
        store.write(lambda tx: tx.execute(sa.update(campaigns).values(next_sync_at=None)).close())
        wait_until(
            lambda: select_rows(store, sa.select(campaigns).where(campaigns.c.holder.is_(None))), "a pause"
        )
        record_changes(store, campaigns, "next_sync_at", "study_id")
        for passes in range(1, 4):
            store.write(lambda tx: tx.execute(sa.update(campaigns).values(next_sync_at=0)).close())
            idle = sa.select(campaigns).where(campaigns.c.next_sync_at > 0, campaigns.c.holder.is_(None))
            wait_until(lambda query=idle: select_rows(store, query), "a pass", poll_interval=0.05)
            assert len(select_rows(store, "SELECT * FROM noted WHERE value <> '0'")) == passes
        for server in servers:
            server.stop_process(signal.SIGTERM)
        prolific.pay_queued()
        assert [worker.received for worker in workers] == [140] * 3


def test_stored_state_is_shared_between_servers(store, new_server, tmp_path, monkeypatch):
    servers = []
    for name in ("one", "other"):
        monkeypatch.setenv("ADEQUA_HOME", str(tmp_path / name))
        servers += start_servers(new_server, 1)
    first, other = servers
    study, picture = make_study(store), b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 2000
    path = store.write(lambda tx: media.store_media(tx, study.id, picture))["url"]
    link = accounts.create_sign_in_token(store, accounts.get_or_create_requester(store, None))
    with httpx.Client(trust_env=False) as browser:
        assert browser.get(f"{other.url}/studies/study").status_code == 303
        assert browser.post(f"{first.url}/sign-in", data={"token": link}).status_code == 303
        assert browser.get(f"{other.url}/studies/study").status_code == 200
        assert [browser.get(server.url + path).content for server in servers] == [picture] * 2


def test_chat_across_two_servers_survives_a_database_restart(store, cluster, home, new_server):
    def count_listeners():
        query = "SELECT 1 FROM pg_stat_activity WHERE query LIKE 'LISTEN%' AND datname = current_database()"
        return len(select_rows(store, query))

    with run_fake_engines(home):
        servers = start_servers(new_server, 2)
        participants = english, spanish = create_team(
            servers[0].url, make_chat(store, trials=1), second_server=servers[1].url
        )
        english.send_action("say", text="aba")
        assert spanish.wait_for_messages(1)[0]["text"].lower() == "aba"
        cluster.stop()
        try:
            for server in servers:
                assert httpx.get(f"{server.url}/health", trust_env=False).status_code == 503
                wait_until(lambda s=server: "database cannot be used" in s.log, "the log to tell")
        finally:
            cluster.start()
        wait_until(lambda: count_listeners() == 2, "both servers to listen again", poll_interval=0.05)
        spanish.send_action("say", text="oso")
        assert english.wait_for_messages(1)[0]["text"].lower() == "oso"
        finish_trial(participants)
        assert [participant.wait_for_outcome() for participant in participants] == [("enough", 1)] * 2
    for server in servers:
        assert "Traceback" not in server.log
        assert "aba" not in server.log.replace("database", "")


def test_chat_timeouts_fire_once_across_servers(store, home, new_server):
    """Every server detects the disconnected partner, but the other one is released and credited once."""
    with run_fake_engines(home):
        record_changes(store, teams, "state", "id")
        servers = start_servers(new_server, 3)
        study = make_chat(store, absence_minutes=0.01)
        disconnected_client, remaining = participants = create_team(
            servers[0].url, study, second_server=servers[1].url
        )
        finish_trial(participants)
        disconnected_client.socket.close()
        assert remaining.wait_for_outcome() == ("partner_left", 1)
    assert {server.stop_process(signal.SIGTERM) for server in servers} == {0}
    assert len(select_rows(store, "SELECT * FROM noted WHERE value = 'left'")) == 1
