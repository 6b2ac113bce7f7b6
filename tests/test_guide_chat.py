"""Runs docs/guides/chat.md with Apertium, both directly and pivoting through Catalan."""

import re
import shutil
from contextlib import chdir

from helpers.chat import ChatClient, finish_trial
from helpers.guides import Guide
from helpers.studies import require_dependency, run_server_process
from typer.testing import CliRunner

from adequa.cli import app
from adequa.simulation import run_simulation
from adequa.studies.study import find_study

QUESTION = "How many windows does it have?"
# Through Catalan, the verb is left in the infinitive.
MISTRANSLATED_WORD = "tener"


def play_session(url, links, view_count):
    """Play a session. The Spanish speaker views the alternatives `view_count` times per bad translation."""
    english, spanish = participants = [ChatClient(url, link) for link in links]
    for participant, language in zip(participants, ("en", "es"), strict=True):
        participant.send_action("join", language=language)
    for trial in (1, 2):
        for participant in participants:
            participant.wait_for_phase("trial", trial)
        english.send_action("say", text=QUESTION)
        message = spanish.wait_for_messages(trial)[-1]
        for _ in range(view_count * (MISTRANSLATED_WORD in message["text"])):
            spanish.send_action("view", sequence=message["sequence"])
        if trial == 1:
            spanish.send_action("say", text="Tiene tres ventanas.")
            english.wait_for_messages(1)
        finish_trial(participants)


def score_translation(rater, state, item):
    return {
        "scores": dict.fromkeys(
            ("adequacy", "fluency"), 2 if MISTRANSLATED_WORD in item["translation"] else 4
        )
    }


def test_chat_guide_runs_end_to_end(store, tmp_path):
    require_dependency(shutil.which("apertium"), "Apertium")
    guide = Guide("chat", tmp_path)

    def run_command(name):
        """Run the command in-process, since nine process starts would take as long as the chat."""
        with chdir(tmp_path):
            result = CliRunner().invoke(app, guide.pop_arguments(name), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.output

    run_command("new")
    run_command("simulate")
    run_command("chat")
    assert (tmp_path / "said.html").read_text().count("apertium@ca") >= 8
    run_command("simulate")

    assert guide.pop_arguments("serve") == ["serve"]
    with run_server_process() as server:
        links = re.findall(r"/s/(\w+)", run_command("chat"))
        play_session(server.url, links[:2], view_count=9)
        play_session(server.url, links[2:], view_count=10)
        output = run_command("report")
        assert "People's choices favour apertium over apertium@ca." in output
        assert "0.00 with apertium and 9.50 with apertium@ca" in output

        sampled = run_command("chat")
        assert re.findall(r"(?m)^(talk\S+):", sampled) == ["talk-en-es", "talk-es-en"]
        for name in ("talk-en-es", "talk-es-en"):
            run_simulation(store, find_study(store, name), server.url, 2, answerer=score_translation)
    output = run_command("report")
    assert "Adequacy from 1 to 5: 4.00 for apertium and 2.67 for apertium@ca." in output
    assert "Adequacy and fluency ratings agree with user choice: both favour apertium over" in output
    assert not guide.pending_commands
