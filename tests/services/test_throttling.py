"""Per-minute rate limits, on a simulated clock that only `time.sleep` advances."""

import threading
import time
from types import SimpleNamespace

import pytest
from helpers.fake_engines import CONTRACTS, run_fake_service

from adequa.services.engines import translate_texts
from adequa.services.http import UnavailableError
from adequa.studies.machine_translation import translate_texts_with_cache

AZURE_FREE_CHARACTERS_PER_MINUTE = 33_300


@pytest.fixture
def clock(monkeypatch):
    """Each thread's waits add up to its own time, and the clock shows the latest of them."""
    clock, thread_time = SimpleNamespace(seconds=0.0), threading.local()

    def sleep(seconds):
        thread_time.seconds = getattr(thread_time, "seconds", clock.seconds) + seconds
        clock.seconds = max(clock.seconds, thread_time.seconds)

    monkeypatch.setattr(time, "sleep", sleep)
    return clock


@pytest.fixture
def fake_service(monkeypatch):
    with run_fake_service(monkeypatch) as fake_service:
        yield fake_service


def test_azure_free_tier_translates_several_minutes_of_quota(fake_service, store, home, clock):
    accepted, lock = [], threading.Lock()

    def reply_within_quota(request):
        size = sum(len(entry["Text"]) for entry in request.body)
        with lock:
            used = sum(count for at, count in accepted if at > clock.seconds - 60)
            if used + size > AZURE_FREE_CHARACTERS_PER_MINUTE:
                return 429, {"error": {"code": 429001}}
            accepted.append((clock.seconds, size))
        return CONTRACTS["azure"][3](request)

    fake_service.reply = reply_within_quota
    (home / "engines.toml").write_text(f'[azure]\nurl = "{fake_service.url}"\nkey_env = "ENGINE_KEY"\n')
    texts = [f"{number:04} " + "word " * 19 for number in range(600)]
    assert translate_texts_with_cache(store, "azure", texts, ("en", "de")) == [text.upper() for text in texts]
    assert sum(count for _, count in accepted) == 60_000


@pytest.mark.parametrize(
    ("name", "error"), [("deepl", (429, {})), ("google", (403, {"message": "User Rate Limit Exceeded"}))]
)
def test_retries_outlast_a_per_minute_limit(fake_service, clock, name, error):
    engine = fake_service.open(name)
    fake_service.reply = lambda request: error if clock.seconds < 60 else CONTRACTS[name][3](request)
    assert translate_texts(engine, ["a"], "de", "en") == ["A"]


def test_throttled_call_keeps_waiting_while_other_calls_succeed(fake_service, clock):
    engine = fake_service.open("deepl")

    def reply_to_other_calls_only(request):
        if request.body["text"] == ["starved"] and clock.seconds < 200:
            translate_texts(engine, ["other"], "de", "en")
            return 429, {}
        return CONTRACTS["deepl"][3](request)

    fake_service.reply = reply_to_other_calls_only
    assert translate_texts(engine, ["starved"], "de", "en") == ["STARVED"]


@pytest.mark.parametrize(("max_timeout", "min_seconds", "max_seconds"), [(None, 120, 130), (10, 0, 15)])
def test_retries_end_if_the_limit_never_resets(fake_service, clock, max_timeout, min_seconds, max_seconds):
    engine = fake_service.open("deepl", max_timeout)
    fake_service.reply = lambda request: (429, {})
    with pytest.raises(UnavailableError):
        translate_texts(engine, ["a"], "de", "en")
    assert min_seconds < clock.seconds <= max_seconds
