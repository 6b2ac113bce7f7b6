"""Chats through real websockets."""

import json
import threading
import time
from functools import partial

import pytest
import sqlalchemy as sa
from helpers.chat import ENGINES, TRANSLATE_FUNCTIONS, ChatClient, create_team, finish_trial, make_chat
from helpers.studies import Rater, make_study, run_server_process
from websockets.exceptions import ConnectionClosed, InvalidStatus

from adequa.reports.chat import reporter
from adequa.studies import management
from adequa.studies.kinds.chat import lobby, maintenance, tables
from adequa.studies.kinds.chat.spec import get_chat_spec
from adequa.studies.recruiting.ledger import Ledger
from adequa.web import server as serving

pytestmark = pytest.mark.usefixtures("engines")


def select_rows(store, *columns):
    with store.read() as connection:
        return connection.execute(sa.select(*columns)).all()


def test_each_client_receives_only_its_own_data(store, server):
    study = make_chat(store)
    participants = english, spanish = create_team(server, study)
    first, other = get_chat_spec(study).get_engine_order(1, 1)
    asker, answerer = sorted(participants, key=lambda participant: not participant.state["asks"])
    assert asker.state.keys() == {"phase", "trial", "partner_away", "asks", "pictures"}
    assert "pictures" not in answerer.state
    assert "error" in answerer.send_action("pick", trial=1, picture=0)

    for _ in range(2):
        english.send_action("say", id="once", text="<b>a red roof</b>")
    english.send_action("repair", number=3)
    message, repair = spanish.wait_for_messages(2)
    assert (message["text"], repair["repair"]) == (TRANSLATE_FUNCTIONS[first]("<b>a red roof</b>"), 3)
    hidden = TRANSLATE_FUNCTIONS[other]("<b>a red roof</b>")
    while len(select_rows(store, tables.texts)) < 3:
        time.sleep(0.02)
    assert "error" in english.send_action("view", sequence=message["sequence"])
    assert hidden not in "".join(english.frames + spanish.frames)

    for _ in range(2):
        opened = spanish.send_action("view", id="look", sequence=message["sequence"])["alternatives"]
    [token] = [each["token"] for each in opened if each["text"] == hidden and not each["current"]]
    spanish.send_action("replace", sequence=message["sequence"], token=token)
    spanish.socket.close()
    assert [each.get("text") for each in spanish.connect_socket(server).wait_for_messages(2)] == [
        hidden,
        None,
    ]

    finish_trial(participants)
    assert answerer.state["asks"]
    finish_trial(participants, right=False)
    assert [participant.wait_for_outcome() for participant in participants] == [("enough", 2)] * 2
    assert "secret" not in "".join(english.frames + spanish.frames) + json.dumps(english.http.state)
    [row] = reporter.compute_chat_results(store, study).analysis.teams.to_dicts()
    expected = {"engine": first, "views_per_trial": 1, "replaces_per_trial": 1, "messages": 2, "repairs": 1}
    assert expected.items() <= row.items()


def test_fallback_translation_is_attributed_to_fallback_engine(store, server, engines):
    study = make_chat(store, fallback_seconds=0.3, trials=1)
    participants = english, spanish = create_team(server, study)
    first, other = get_chat_spec(study).get_engine_order(1, 1)
    released = threading.Event()
    engines[first] = lambda text: released.wait(30) and None
    english.send_action("say", text="slow")
    assert spanish.wait_for_messages(1)[0]["text"] == TRANSLATE_FUNCTIONS[other]("slow")
    released.set()
    english.send_action("say", text="dead")
    assert spanish.wait_for_messages(2)[1]["text"] == TRANSLATE_FUNCTIONS[other]("dead")
    engines[other] = lambda text: None
    english.send_action("say", text="both dead")
    assert {"text": "both dead", "untranslated": True}.items() <= spanish.wait_for_messages(3)[2].items()
    while (None,) in select_rows(store, tables.translations.c.seconds):
        time.sleep(0.02)
    finish_trial(participants)
    analysis = reporter.compute_chat_results(store, study).analysis
    assert analysis.teams["engine"].to_list() == [other]
    failed = {
        engine: rest for engine, *rest in analysis.latency.select("engine", "failures", "missed").rows()
    }
    assert failed == {first: [3, 3], other: [1, 0]}


def test_late_alternative_is_recorded_under_the_same_view(store, server, engines):
    study, released = make_chat(store), threading.Event()
    english, spanish = create_team(server, study)
    engines[get_chat_spec(study).get_engine_order(1, 1)[1]] = lambda text: released.wait(30) and "late"
    english.send_action("say", text="soon")
    view_alternatives = partial(
        spanish.send_action, "view", id="look", sequence=spanish.wait_for_messages(1)[0]["sequence"]
    )
    opened = view_alternatives()
    assert (len(opened["alternatives"]), opened["more"]) == (1, True)
    released.set()
    while (None,) in select_rows(store, tables.translations.c.seconds):
        time.sleep(0.02)
    opened = view_alternatives()
    assert (len(opened["alternatives"]), opened["more"], len(select_rows(store, tables.choices))) == (
        2,
        False,
        1,
    )


def test_long_trial_ends_only_after_inactivity(store, server):
    study = make_chat(store)
    create_team(server, study)[0].send_action("repair", number=0)
    store.write(lambda tx: tx.execute(sa.update(tables.trials).values(started_at=1)).close())
    with store.read() as connection:
        due = [
            [*maintenance.find_due_jobs(connection, lambda _: study, time.time() + 60 * m, 0)]
            for m in (14, 16)
        ]
    assert [len(each) for each in due] == [0, 1]


def test_messages_are_delivered_in_order_despite_translation_latency(store, server, engines):
    english, spanish = create_team(server, make_chat(store))
    released = threading.Event()
    for name in ENGINES:
        engines[name] = lambda text: (text != "one" or released.wait(30)) and text
    for text in ("one", "two"):
        english.send_action("say", text=text)
    english.send_action("repair", number=0)
    spanish.send_action("repair", number=1)
    assert [each["mine"] for each in spanish.messages.values()] == [True]
    released.set()
    assert [each.get("text") for each in spanish.wait_for_messages(3)] == ["one", "two", None]


def test_pending_translations_are_delivered_after_a_server_kill(store, engines):
    study, released = make_chat(store), threading.Event()
    with run_server_process() as process:
        english, spanish = create_team(process.url, study)
        for name in ENGINES:
            engines[name] = lambda text: released.wait(30) and f"¡{text}!"
        english.send_action("say", id="kept", text="hello")
    released.set()
    # Expire the killed server's claim.
    store.write(lambda tx: tx.execute(sa.update(tables.translations).values(claimed_until=1)).close())
    with serving.run_temporary_server(store) as url:
        english.connect_socket(url).send_action("say", id="kept", text="hello")
        english.send_action("say", text="again")
        assert [each["text"] for each in spanish.connect_socket(url).wait_for_messages(2)] == [
            "¡hello!",
            "¡again!",
        ]
    assert len(select_rows(store, tables.messages)) == 2


@pytest.mark.parametrize("database", ["postgresql"])
def test_partners_on_different_servers_are_updated_by_notification(store, server, monkeypatch):
    async def do_nothing(*_):
        pass

    monkeypatch.setattr("adequa.web.participant.chat_hub.ChatHub._run_maintenance", do_nothing)
    study = make_chat(store, trials=1)
    with serving.run_temporary_server(store) as other:
        listening = "query LIKE 'LISTEN%' AND datname = current_database()"
        while select_rows(store, sa.text(f"count(*) FROM pg_stat_activity WHERE {listening}")) != [(2,)]:
            time.sleep(0.05)
        participants = english, spanish = create_team(server, study, second_server=other)
        english.send_action("say", text="aba")
        spanish.send_action("repair", number=2)
        assert spanish.wait_for_messages(1)[0]["text"].lower() == "aba"
        assert english.wait_for_messages(1)[0]["repair"] == 2
        finish_trial(participants)
        assert [participant.wait_for_outcome() for participant in participants] == [("enough", 1)] * 2
    management.erase_personal_data(store, study, "p2")
    assert select_rows(store, tables.texts) == []


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_unmatched_participant_is_released(store, server):
    study = make_chat(store, absence_minutes=0.01)
    finishing_client, remaining = participants = create_team(server, study)
    finish_trial(participants)
    finishing_client.http.post("finish")
    assert (finishing_client.wait_for_outcome(), remaining.wait_for_outcome()) == (
        ("finished", 1),
        ("partner_left", 1),
    )
    assert not remaining.http.state["more"]

    disconnected_client, remaining = create_team(server, study)
    disconnected_client.socket.close()
    assert remaining.wait_for_outcome() == ("partner_left", 0)

    unpaired = ChatClient(server, make_chat(store, name="empty", wait_minutes=0.005).link)
    unpaired.send_action("join", language="es")
    assert unpaired.wait_for_outcome() == ("no_partner", 0)
    assert unpaired.http.post("resume")["step"] == "chat"


def test_connected_inactive_partner_times_out(store, server, monkeypatch):
    asker, silent = create_team(server, make_chat(store))
    asker.send_action("repair", number=5)
    monkeypatch.setattr("adequa.studies.kinds.chat.maintenance.IDLE_TIMEOUT_MINUTES", 0)
    assert (asker.wait_for_outcome(), silent.wait_for_outcome()) == (("partner_left", 0), ("finished", 0))
    assert "error" in silent.send_action("join", language="es")


def test_condition_assignment_is_balanced(store, server):
    study = make_chat(store, conditions=None)
    participants = [ChatClient(server, study.link) for _ in range(6)]
    for participant, language in zip(participants, ["en", "es"] * 2 + ["en", "en"], strict=True):
        participant.send_action("join", language=language)
    participants[4].wait_for_phase("trial").send_action("say", text="As typed")
    assert participants[5].wait_for_messages(1)[0] == {"sequence": 1, "mine": False, "text": "As typed"}

    links = lobby.invite_teams(store, study, 3)
    assert sorted(link.language for link in links) == ["en"] * 4 + ["es"] * 2
    conditions = sorted(condition for (condition,) in select_rows(store, tables.teams.c.condition))
    assert conditions == ["control"] * 2 + ["multiple"] * 2 + ["single"] * 2
    first, other_team_member, partner = (ChatClient(server, links[n].token) for n in (0, 3, 1))
    for participant in (first, other_team_member, partner):
        participant.send_action("join", language="en")
    assert [first.wait_for_phase("trial").state["trial"], other_team_member.state["phase"]] == [1, "waiting"]


def test_single_condition_rejects_alternative_requests(store, server):
    english, spanish = create_team(server, make_chat(store, conditions=["single"]))
    english.send_action("say", text="hello")
    [message] = spanish.wait_for_messages(1)
    assert not message["alternatives"]
    assert spanish.send_action("view", sequence=message["sequence"]).keys() == {"id", "error", "reason"}


def test_team_starts_only_if_budget_covers_session(store, server):
    study = make_chat(store, reward=1, budget=3.5, fee_rate=0)
    late, participants = [ChatClient(server, study.link) for _ in range(2)], create_team(server, study)
    for participant, language in zip(late, ("en", "es"), strict=True):
        participant.send_action("join", language=language)
    assert [participant.wait_for_outcome() for participant in late] == [("no_work", 0)] * 2
    finish_trial(participants)
    finish_trial(participants, should_continue=False)
    participants[0].http.post("finish")
    assert participants[1].wait_for_outcome() == ("enough", 2)
    with store.read() as connection:
        assert Ledger.load_accounts(connection, study).committed == 200


def test_study_status_change_takes_effect_between_trials(store, server):
    study = make_chat(store)
    participants, waiting_participant = create_team(server, study), ChatClient(server, study.link)
    waiting_participant.send_action("join", language="en")
    management.set_status(store, study, "paused")
    assert waiting_participant.wait_for_phase("outside").http.fetch_state()["step"] == "waiting"
    management.set_status(store, study, "stopped")
    finish_trial(participants)
    assert [participant.wait_for_outcome() for participant in (*participants, waiting_participant)] == [
        ("stopped", 1)
    ] * 2 + [("stopped", 0)]


def test_free_chat_rotates_the_engines_by_round(store, server):
    study = make_chat(store, free_chat=True)
    english, spanish = create_team(server, study)
    for _ in range(6):
        english.send_action("say", text="ab")
        spanish.send_action("say", text="cd")
    assert [each["text"] for each in spanish.wait_for_messages(6)] == ["ba"] * 3 + ["AB"] * 3
    for participant in (english, spanish):
        assert "pictures" not in participant.wait_for_phase("feedback").state
        participant.send_action("continue", trial=2)
    assert english.wait_for_outcome() == ("enough", 2)
    assert "Correct" not in reporter.compute_chat_results(store, study).to_html()


def test_websocket_rejects_disallowed_requests(store, server):
    study = make_chat(store)
    english, _ = create_team(server, study)
    rater = Rater(server, make_study(store).link).join()
    cookies = ("", "0" * 24, rater.client.cookies["adequa_participant"])
    outsider_options = [{"additional_headers": {"cookie": f"adequa_participant={each}"}} for each in cookies]
    for options in ({"origin": "https://other.example"}, {"origin": None}, *outsider_options):
        with pytest.raises(InvalidStatus, match="403"):
            english.connect_socket(server, **options)
    assert "at most 500" in english.send_action("say", text="x" * 501)["error"]
    assert "empty" in english.send_action("say", text=" \0")["error"]
    burst = [json.dumps({"type": "continue", "id": "a", "trial": 9})] * 400
    for frames, code in ((["[]"], 1008), ([b"\xff"], 1008), (["x" * 20_000], 1009), (burst, 1013)):
        english.connect_socket(server)
        with pytest.raises(ConnectionClosed) as closed:  # noqa: PT012
            for frame in frames:
                english.socket.send(frame)
            english.wait_until(lambda: False)
        assert closed.value.rcvd.code == code


def test_missing_engine_error_includes_remedy(store, server, home):
    participant = ChatClient(server, make_chat(store).link)
    (home / "engines.toml").unlink()
    assert "Install Apertium" in participant.send_action("join", language="en")["error"]
