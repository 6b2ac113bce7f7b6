"""Hosted engines against a mock server on loopback, and the real Apertium."""

import pytest
from helpers.fake_engines import API_KEY, CONTRACTS, TEXTS, uppercase_texts
from helpers.studies import build_text_upload, make_study, run_subprocess

from adequa.errors import InputError, LimitError
from adequa.services.engines import EngineRegistry, translate_texts
from adequa.services.http import RejectedError, ServiceError
from adequa.studies.input_files import InputFiles
from adequa.studies.kinds.rating.results import read_ratings
from adequa.studies.machine_translation import translate_texts_with_cache


@pytest.mark.parametrize("name", CONTRACTS)
def test_retried_request_follows_engine_api_contract(service, name):
    service.faults = [(429, {}), (529, {})]
    assert translate_texts(service.open(name), [*TEXTS, " ", TEXTS[0]], "zh-TW", "en") == [
        *uppercase_texts(TEXTS),
        "",
        TEXTS[0].upper(),
    ]
    _, requests, expected, _ = CONTRACTS[name]
    assert requests(service.requests[-1]) == expected


def test_characters_that_databases_cannot_store_are_removed_from_output(service):
    service.faults = [(200, {"translatedText": ["a\0b\ud83d 😀"]})]
    assert translate_texts(service.open("libretranslate"), ["x"], "de", "en") == ["ab 😀"]


@pytest.mark.parametrize("name", CONTRACTS)
def test_unexpected_response_schema_raises_error(service, name):
    service.faults = [(200, {"unexpected": []})]
    with pytest.raises(ServiceError, match="not in the form"):
        translate_texts(service.open(name), TEXTS, "de", "en")


REJECTION_CASES = pytest.mark.parametrize(
    ("name", "status", "message"),
    [
        ("deepl", 456, "Quota exceeded"),
        ("deepl", 413, "Too large"),
        ("google", 403, "Daily Limit Exceeded"),
        ("azure", 401, f"Bad key {API_KEY}"),
        ("libretranslate", 403, "Banned"),
        ("openai", 429, "insufficient_quota"),
        ("apy", 400, "That pair is not installed"),
    ],
)


@REJECTION_CASES
def test_rejected_request_is_not_retried(service, name, status, message):
    service.faults = [(status, {"error": message})]
    with pytest.raises(RejectedError, match=str(status)):
        translate_texts(service.open(name), TEXTS, "de", "en")
    assert len(service.requests) == 1


@REJECTION_CASES
def test_rejection_error_omits_api_key(service, name, status, message):
    service.faults = [(status, {"error": message})]
    with pytest.raises(RejectedError, match=str(status)) as error:
        translate_texts(service.open(name), TEXTS, "de", "en")
    assert API_KEY not in str(error.value)


def test_googles_per_minute_limit_is_retried_after_a_wait(service):
    service.faults = [(403, {"error": {"message": "User Rate Limit Exceeded"}})]
    assert translate_texts(service.open("google"), TEXTS, "de", "en") == uppercase_texts(TEXTS)


@pytest.mark.parametrize("reason", ["length", "content_filter"])
def test_truncated_completion_raises_error(service, reason):
    service.faults = [(200, {"choices": [{"finish_reason": reason, "message": {"content": "Half a"}}]})]
    with pytest.raises(ServiceError, match=reason):
        translate_texts(service.open("openai"), TEXTS, "de", "en")


def test_missing_translation_does_not_misalign_batch(service):
    service.faults = [(200, {"translations": [{"text": "only one"}]})]
    with pytest.raises(ServiceError, match="one for each"):
        translate_texts(service.open("deepl"), TEXTS, "de", "en")


@pytest.mark.parametrize(("name", "limit"), [("deepl", 128 * 1024), ("google", 100_000), ("azure", 60_000)])
def test_requests_respect_service_size_limit(service, name, limit):
    texts = [f"{n} " + '語"' * 700 for n in range(150)]
    assert translate_texts(service.open(name), texts, "ja", "en") == uppercase_texts(texts)
    assert len(service.requests) > 1
    assert max(request.size for request in service.requests) <= limit
    with pytest.raises(LimitError):
        translate_texts(service.open(name), ["語" * 50_000], "ja", "en")


def test_default_openai_key_is_not_sent_to_custom_url(service, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", API_KEY)
    service.reply = CONTRACTS["openai"][3]
    translate_texts(
        EngineRegistry({"own": {"type": "openai", "url": service.url, "model": "m"}})["own"],
        ["a"],
        "de",
        "en",
    )
    assert "Authorization" not in service.requests[0].headers


def test_cache_requests_only_untranslated_texts(service, store, home):
    table = f'[libretranslate]\nurl = "{service.url}"\nbatch = 1\n'
    (home / "engines.toml").write_text(table)
    service.reply, service.faults = (
        CONTRACTS["libretranslate"][3],
        [(200, {"translatedText": ["A"]}), (400, {})],
    )
    assert translate_texts_with_cache(store, "libretranslate", ["a"], ("de", "en")) == ["A"]
    with pytest.raises(RejectedError):
        translate_texts_with_cache(store, "libretranslate", ["a", "b"], ("de", "en"))
    assert translate_texts_with_cache(store, "libretranslate", ["b", "a", "b"], ("de", "en")) == [
        "B",
        "A",
        "B",
    ]
    assert [request.body["q"] for request in service.requests] == [["a"], ["b"], ["b"]]
    translate_texts_with_cache(store, "libretranslate", ["a"], ("de", "fr"))
    assert len(service.requests) == 4


def test_plugin_is_found_by_its_entry_point(tmp_path, monkeypatch):
    (tmp_path / "mirror_engine.py").write_text(
        "class Mirror:\n"
        "    max_texts, max_bytes = 10, 1000\n"
        "    def __init__(self, settings): self.end = settings.text('end')\n"
        "    def translate(self, texts, source, target): return [t[::-1] + self.end for t in texts]\n"
    )
    info = tmp_path / "mirror_engine-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: mirror-engine\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[adequa.engines]\nmirror = mirror_engine:Mirror\nlost = gone:Lost\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert translate_texts(EngineRegistry({"mirror": {"end": "!"}})["mirror"], ["abc"], "de", "en") == [
        "cba!"
    ]
    with pytest.raises(InputError, match="apertium, lost, mirror"):
        EngineRegistry({"miror": {}})["miror"]
    with pytest.raises(InputError, match="'lost' cannot be loaded"):
        EngineRegistry({"lost": {}})["lost"]


@pytest.mark.parametrize("configuration", [{}, {"deepl": {}}, {"apertium": {}}])
def test_missing_engine_error_includes_setup_instructions(monkeypatch, configuration):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(InputError, match="apt install apertium"):
        EngineRegistry(configuration)["apertium@ca"]


@pytest.mark.parametrize("batch", [0, "many", 1.5])
def test_invalid_batch_size_is_reported(batch):
    with pytest.raises(InputError, match="batch as a whole number"):
        EngineRegistry({"libretranslate": {"url": "http://127.0.0.1", "batch": batch}})["libretranslate"]


def test_text_above_apy_length_limit_is_rejected(service):
    with pytest.raises(LimitError):
        translate_texts(service.open("apy"), ["The dog is red. " * 400], "en", "es")


def test_apertium_batch_output_equals_individual_output(apertium):
    texts = ["The big", "red car is here", "$(touch x); -l [a] ^b$ <i> 😀", "One dog.\n\nTwo cats.", "do"]
    batched = translate_texts(apertium["apertium"], texts, "en", "es")
    assert batched == [translate_texts(apertium["apertium"], [text], "en", "es")[0] for text in texts]
    assert batched[3] == "Un perro.\n\nDos gatos."
    with pytest.raises(RejectedError, match="no pair eng-zul"):
        translate_texts(apertium["apertium"], texts, "en", "zu")


def test_two_real_engines_fill_a_rating_study(apertium, store):
    source = build_text_upload("The dog is red.", "Is there a boat on the left side of your picture?")
    study = make_study(store, InputFiles(source=source), pair="en-es", engines=["apertium", "apertium@ca"])
    with store.read() as connection:
        outputs = dict(read_ratings(connection, study).items.select("item", "translation").rows())
    assert outputs["apertium:1"] == "El perro es rojo."
    assert outputs["apertium:2"] != outputs["apertium@ca:2"]


def test_translate_command_keeps_the_lines(apertium, tmp_path):
    (tmp_path / "in.txt").write_text("A dog.\r\n\r\nA cafe\u0301.\r\n", encoding="utf-16")
    assert (
        run_subprocess("translate", tmp_path / "in.txt", "--pair", "en-es", "--engine", "apertium")
        == "Un perro.\n\nUna cafetería.\n"
    )
