"""Two participants in two browsers, with Apertium both directly and pivoting through Catalan."""

import re
import shutil

from helpers.chat import make_chat
from helpers.studies import require_dependency, run_server_process
from playwright.sync_api import expect

from adequa.reports.chat import reporter
from adequa.services.engines import translate_texts
from adequa.studies.machine_translation import load_configured_engines


def enter_chat(page, address, language):
    page.goto(address)
    page.get_by_role("button", name="I agree").click()
    page.get_by_role("button", name="Find a partner").click()
    page.get_by_role("button", name=language).click()


def send_message(page, text):
    page.locator("textarea").fill(text)
    page.locator("textarea").press("Enter")


def pick_and_continue(asker, answerer):
    target = answerer.locator(".chat-target img").get_attribute("src")
    asker.locator(f"label:has([src='{target}']) input").check()
    asker.locator(".chat-board button").click()
    for page in (asker, answerer):
        expect(page.locator("h2.right")).to_be_visible()
        page.locator(".chat-board button").click()


def test_chat_continues_after_service_failures(store, home, tmp_path, new_page, axe):
    command, kill_switch = tmp_path / "mortal", tmp_path / "brake"
    actual = require_dependency(shutil.which("apertium"), "Apertium")
    command.write_text(f'#!/bin/sh\nwhile [ -e "{kill_switch}" ]; do sleep 0.1; done\nexec "{actual}" "$@"\n')
    command.chmod(0o700)
    (home / "engines.toml").write_text(f'[mortal]\ntype = "apertium"\ncommand = "{command}"\n')
    study, engines = make_chat(store, engines=["mortal@ca", "apertium"]), load_configured_engines()
    question = "How many windows does it have?"
    direct, chained = (
        translate_texts(engines[name], [question], "en", "es")[0] for name in ("apertium", "mortal@ca")
    )
    assert direct != chained
    english, spanish = new_page(), new_page(phone=True)
    received, read = (page.locator(".theirs > p") for page in (spanish, english))

    with run_server_process() as server:
        enter_chat(english, f"{server.url}/s/{study.link}", "English")
        expect(english.locator("h1")).to_have_text("Waiting for a partner")
        enter_chat(spanish, f"{server.url}/s/{study.link}", "Español")
        expect(spanish.locator("h1")).to_have_text("Ronda 1 de 2")

        field = english.locator("textarea")
        field.focus()
        keyboard = english.context.new_cdp_session(english)
        keyboard.send("Input.imeSetComposition", {"text": "にほん", "selectionStart": 3, "selectionEnd": 3})
        keyboard.send(
            "Input.dispatchKeyEvent", {"type": "rawKeyDown", "key": "Enter", "windowsVirtualKeyCode": 13}
        )
        expect(field).to_have_value("にほん")
        keyboard.send("Input.insertText", {"text": "日本"})

        kill_switch.touch()
        send_message(english, question)
        expect(received).to_have_text([direct])
        spanish.get_by_role("button", name="Otras traducciones").click()
        expect(spanish.locator("[aria-busy] button.text")).to_have_text([direct])
        kill_switch.unlink()
        expect(spanish.get_by_role("button", name=chained)).to_be_visible()
        for page in (english, spanish):
            axe(page)
        spanish.get_by_role("button", name=chained).click()
        expect(received).to_have_text([chained])

    send_message(spanish, "Tiene tres ventanas.")
    spanish.get_by_role("button", name="¿Me has entendido?").click()
    expect(spanish.locator(".pending")).to_have_count(2)
    with run_server_process("--port", server.url.rpartition(":")[2]):
        spanish.reload()
        expect(read).to_have_text([re.compile("three windows"), "Did you understand me?"])
        expect(received).to_have_text([chained])
        pick_and_continue(english, spanish)

        expect(english.locator("h1")).to_have_text("Trial 2 of 2")
        command.unlink()
        send_message(english, question)
        expect(received).to_have_text([direct])
        pick_and_continue(spanish, english)
        for page in (english, spanish):
            expect(page.locator(".completion code")).to_be_visible()

    analysis = reporter.compute_chat_results(store, study).analysis
    assert analysis.teams.select("engine", "trials", "views_per_trial").rows() == [("apertium", 2, 0.5)]
    assert analysis.latency.select("engine", "failures", "missed").row(0) == ("mortal@ca", 1, 1)
    assert analysis.totals["messages"] == 4
