"""Tests of paid chat studies: erasure with outstanding payments, and Prolific submission size."""

from dataclasses import replace

import pytest
from helpers.chat import create_team, finish_trial, make_chat
from helpers.fake_prolific import TOKEN, FakeProlific
from helpers.paid_studies import ProlificWorker, publish_study
from helpers.requester_client import Requester

from adequa.errors import ConflictError
from adequa.studies import management, public_url
from adequa.studies.recruiting import campaign_status


def test_rejected_erasure_deletes_no_message(store, server, engines):
    study = make_chat(store, trials=1, reward=1)
    players = create_team(server, study)
    players[0].send_action("say", text="I am Zebedee")
    players[1].wait_for_messages(1)
    finish_trial(players)
    with pytest.raises(ConflictError, match=r"owed \$1.00"):
        management.erase_personal_data(store, study, "p1")
    assert "Zebedee" in Requester(server, store).get_text("/studies/talk/chat/transcripts", team="1")


def test_chat_submission_covers_multi_task_session(store, server, engines, monkeypatch):
    study = make_chat(store, trials=2, task_size=1, reward=1, budget=50)
    public_url.save_base_url(store, server)
    with FakeProlific() as prolific, monkeypatch.context() as patch:
        patch.setenv("ADEQUA_PROLIFIC_URL", prolific.url)
        patch.setenv("ADEQUA_PROLIFIC_TOKEN", TOKEN)
        publish_study(store, study, places=2, minutes=2)
        assert (prolific.study["reward"], prolific.study["estimated_completion_time"]) == (200, 4)
        workers = [ProlificWorker(server, prolific) for _ in range(2)]
        arrivals = iter(workers)
        patch.setattr(f"{create_team.__module__}.Rater", lambda *_: next(arrivals))
        players = create_team(server, replace(study, link=workers[0].link))
        for _ in range(2):
            finish_trial(players)
        for player in players:
            player.wait_for_outcome()
            player.http.submit_code()
        campaign_status.force_sync(store, study)
        assert [worker.received for worker in workers] == [200, 200]
