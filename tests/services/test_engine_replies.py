"""Replies that are not translations, and the timeout setting."""

import re
import threading

import pytest
from helpers.fake_engines import CONTRACTS

from adequa.errors import InputError
from adequa.services.engines import EngineRegistry, translate_texts
from adequa.services.http import ServiceError
from adequa.studies.machine_translation import translate_texts_with_cache


def make_completion(content, finish_reason="stop"):
    return 200, {"choices": [{"finish_reason": finish_reason, "message": {"content": content}}]}


@pytest.mark.parametrize(
    ("source", "content", "expected"),
    [
        ("Hund", "<think>\nA noun.\n</think>\n\nDog", "Dog"),
        ("Hund", "The template opened the tag.</think>Dog", "Dog"),
        ("Hund", "<THINK>A noun.</THINK>Dog", "Dog"),
        ("Hund", "<|channel|>analysis<|message|>A noun.<|end|><|channel|>final<|message|>Dog", "Dog"),
        ("Hund", "[THINK]A noun.[/THINK] Dog", "Dog"),
        ("Mit <think>x</think>", "With <think>x</think>", "With <think>x</think>"),
        ("Mit </think>", "<think>It says </think>.</think>With </think>", "With </think>"),
    ],
)
def test_reasoning_is_removed_from_a_completion(service, source, content, expected):
    service.faults = [make_completion(content)]
    assert translate_texts(service.open("openai"), [source], "de", "en") == [expected]


@pytest.mark.parametrize("finish_reason", ["abort", "tool_calls", "error", None])
def test_incomplete_completion_is_an_error(service, finish_reason):
    service.faults = [make_completion("Half a", finish_reason)]
    with pytest.raises(ServiceError, match=f"finish_reason is {finish_reason!r}"):
        translate_texts(service.open("openai"), ["Hund"], "de", "en")


@pytest.mark.parametrize(
    ("name", "reply"),
    [
        ("openai", make_completion(" \n")),
        ("openai", make_completion("<think>Only reasoning.</think>\n")),
        ("openai", make_completion("<think>Never closed. Dog")),
        ("openai", make_completion("<|channel|>analysis<|message|>No final channel.")),
        ("openai", make_completion("\u200b \ufeff")),
        ("deepl", (200, {"translations": [{"text": ""}]})),
        ("apy", (200, {"responseData": {"translatedText": " "}})),
    ],
)
def test_blank_reply_is_an_error(service, name, reply):
    service.faults = [reply]
    with pytest.raises(ServiceError, match="blank translation"):
        translate_texts(service.open(name), ["Hund"], "de", "en")


def test_cache_stores_only_non_blank_replies_of_batch(service, store, home):
    (home / "engines.toml").write_text(f'[libretranslate]\nurl = "{service.url}"\n')
    service.reply, service.faults = CONTRACTS["libretranslate"][3], [(200, {"translatedText": ["A", ""]})]
    with pytest.raises(ServiceError, match="blank translation of text 3, 'b'"):
        translate_texts_with_cache(store, "libretranslate", ["a", "", "b"], ("de", "en"))
    assert translate_texts_with_cache(store, "libretranslate", ["a", "", "b"], ("de", "en")) == ["A", "", "B"]
    assert [request.body["q"] for request in service.requests] == [["a", "b"], ["b"]]


@pytest.mark.parametrize("text", ["5*3", "*a* ** b*", "∗x*y", "x<y <b> &amp; z"])
def test_apy_preserves_special_characters(service, text):
    def reply_as_apy(request):
        output = request.body["q"]
        if request.body.get("format") != "txt":
            output = output.replace("&amp;", "&")
        if request.body["markUnknown"] == "no":
            output = re.sub(r"\*(?=[^.,;:\t* ])", "", output)
        return {"responseData": {"translatedText": output}}

    engine = service.open("apy")
    service.reply = reply_as_apy
    assert translate_texts(engine, [text], "en", "es") == [text]


def test_apertium_keeps_asterisks(apertium):
    assert translate_texts(apertium["apertium"], ["5*3"], "en", "es") == ["5*3"]


@pytest.mark.parametrize(("max_timeout", "timeout"), [(None, 0.05), (0.05, 600)])
def test_request_uses_lowest_configured_timeout(service, max_timeout, timeout):
    engine, is_finished = service.open("deepl", max_timeout, timeout=timeout), threading.Event()
    service.reply = lambda request: is_finished.wait(5)
    with pytest.raises(ServiceError, match=r"timeout of 0\.05 seconds"):
        translate_texts(engine, ["Hund"], "de", "en")
    is_finished.set()


def test_timeout_setting_applies_to_apertium(tmp_path):
    (command := tmp_path / "slow").write_text("#!/bin/sh\nexec sleep 5\n")
    command.chmod(0o755)
    engine = EngineRegistry({"apertium": {"command": str(command), "timeout": 0.05}})["apertium"]
    with pytest.raises(ServiceError, match=r"timeout of 0\.05 seconds"):
        translate_texts(engine, ["Dog"], "en", "es")


@pytest.mark.parametrize("timeout", [0, -1, "60", True, float("inf"), float("nan")])
def test_invalid_timeout_is_rejected(timeout):
    with pytest.raises(InputError, match="timeout as a number of seconds"):
        EngineRegistry({"apy": {"url": "http://127.0.0.1", "timeout": timeout}})["apy"]


def test_changing_the_timeout_keeps_the_cache():
    tables = ({"url": "http://127.0.0.1"} | setting for setting in ({}, {"timeout": 90}))
    assert len({EngineRegistry({"apy": table}).compute_settings_hash("apy") for table in tables}) == 1
