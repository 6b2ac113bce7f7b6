"""The dashboard, the report and the transcripts give the same counts, and name what they leave out."""

import json
import re

import pytest
from helpers.chat import create_team, finish_trial, make_chat, run_fake_engines
from helpers.studies import Rater, build_sample_inputs, make_study
from playwright.sync_api import expect

from adequa.reports.reporter import get_reporter
from adequa.studies import management
from browser.test_requester import sign_in


def read_figures(page, selector):
    figures = page.locator(f"{selector} .figures > div").all()
    return {each.locator("dt").text_content(): each.locator("dd").text_content() for each in figures}


def test_dashboard_counts_match_report_after_exclusion(page, server, store):
    study = make_study(store, build_sample_inputs(5))
    for score in (2, 3, 4):
        Rater(server, study.link).join().rate_all_tasks(score)
    management.set_rater_excluded(store, study, "p2")
    expected = {"Ratings": "20", "Raters": "2", "Excluded ratings": "10"}
    sign_in(page, server, store)
    assert read_figures(page, "#studies") == {"Ratings": "20", "Raters": "2"}
    expect(page.locator("#studies")).to_contain_text("10 excluded ratings not counted")
    for path, selector in (("study", "#progress"), ("study/report", ".answer")):
        page.goto(f"{server}/studies/{path}")
        assert read_figures(page, selector).items() >= expected.items(), path


@pytest.fixture
def engines(home):
    with run_fake_engines(home):
        yield


def send_and_view(players, view_count):
    sender, reader = players
    received_count = len(reader.wait_for_messages(0))
    sender.send_action("say", text="hello")
    sequence = reader.wait_for_messages(received_count + 1)[-1]["sequence"]
    for _ in range(view_count):
        assert "alternatives" in reader.send_action("view", sequence=sequence)


def test_chat_report_view_count_matches_transcripts(page, server, store, engines):
    study = make_chat(store, practice=1, trials=2)
    players = create_team(server, study)
    send_and_view(players, 2)
    finish_trial(players)
    send_and_view(players, 1)
    finish_trial(players, should_continue=False)
    send_and_view(players, 3)
    for player in players:
        player.send_action("continue", trial=2)
    send_and_view([player.wait_for_phase("trial", 3) for player in players], 4)
    send_and_view(create_team(server, study), 5)
    management.set_rater_excluded(store, study, "p3")

    results = json.loads(get_reporter(study.kind_name).compute_results(store, study).to_json())
    assert results["totals"]["views"] == 1
    assert results["uncounted_views"] == {"practice": 2, "feedback": 3, "unfinished": 4, "excluded": 5}
    sign_in(page, server, store)
    for path in ("talk", "talk/report"):
        page.goto(f"{server}/studies/{path}")
        expect(page.locator(".answer")).to_contain_text(
            "The results leave out 14 views that the transcripts show: 5 in excluded teams, "
            "3 of messages sent after a trial's end, 2 in practice trials and 4 in unfinished trials."
        )
    page.goto(f"{server}/studies/talk/chat/transcripts")
    assert page.locator(".badge", has_text=re.compile("opened|not counted")).all_text_contents() == [
        *("opened 2 times", "not counted: practice"),
        "opened",
        *("opened 3 times", "not counted: feedback"),
        *("opened 4 times", "not counted: unfinished"),
        *("opened 5 times", "not counted: excluded"),
    ]
