"""Pages about many teams stay small."""

from dataclasses import replace

import numpy as np
import polars as pl
from helpers.chat import ENGINES, create_team, finish_trial, make_chat

from adequa.cli.kinds.chat import print_results
from adequa.reports.chat import reporter, transcripts
from adequa.stats import chat


def test_report_of_2000_teams_is_small(store, engines, capsys):
    rng, (number, trial) = np.random.default_rng(0), np.divmod(np.arange(24_000), 12)
    trial_rows = pl.DataFrame({"team": number, "trial": trial}).with_columns(
        condition=np.array(chat.CONDITIONS)[number % 3],
        engine=np.array(ENGINES)[trial % 2],
        seconds=rng.lognormal(5, 0.3, len(trial)),
        available=2,
        **{name: rng.integers(2, size=len(trial)) for name in ("correct", "repair", "views", "replaces")},
    )
    frames = [trial_rows.select(*schema).cast(schema) for schema in (chat.TRIAL_SCHEMA, chat.MESSAGE_SCHEMA)]
    empty = [pl.DataFrame(schema=schema) for schema in (chat.CALL_SCHEMA, chat.RATED_SCHEMA)]
    analysis = chat.analyze_chat(ENGINES, *frames, *empty)
    results = replace(reporter.compute_chat_results(store, make_chat(store)), analysis=analysis)
    page = results.to_html()
    assert "2,000" in page
    assert len(page.encode()) < 200_000
    print_results(results)
    assert len(capsys.readouterr().out) < 10_000


def test_transcripts_are_truncated_at_team_boundary(store, server, engines, monkeypatch):
    study = make_chat(store, trials=1)
    for words in ("Zebedee", "Quentin"):
        participants = create_team(server, study)
        participants[0].send_action("say", text=words)
        participants[1].wait_for_messages(1)
        finish_trial(participants)
    assert "are shown" not in transcripts.render_transcripts(store, study)
    monkeypatch.setattr(transcripts, "MAX_ROWS", 1)
    page = transcripts.render_transcripts(store, study)
    assert ("Zebedee" in page, "Quentin" in page, "?team=N" in page) == (True, False, True)
    assert "Quentin" in transcripts.render_transcripts(store, study, "2")
