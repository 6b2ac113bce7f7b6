"""The participant's page as it is served: its language, its texts and its one script."""

import html
import json
import re
from pathlib import Path
from typing import get_args

import pytest
from helpers.chat import make_chat, run_fake_engines
from helpers.requester_client import create_anonymous_client
from helpers.studies import Rater, make_study

from adequa import limits, web
from adequa.studies.kinds.chat import lobby
from adequa.studies.kinds.registry import KIND_NAMES, get_kind
from adequa.studies.spec import StudySpec
from adequa.web.participant import languages
from adequa.web.participant.bundler import build_bundle
from adequa.web.server import run_temporary_server

PARTICIPANT_DIRECTORY = Path(web.__file__).with_name("static") / "participant"
PLURALS = {"ar": {"zero", "one", "two", "few", "many", "other"}}


def load_strings(kind, language):
    return json.loads(
        (PARTICIPANT_DIRECTORY / "strings" / f"{kind}.{language}.json".lstrip(".")).read_bytes()
    )


def find_placeholders(entry):
    return set(re.findall(r"\{\w+\}", entry["other"] if isinstance(entry, dict) else str(entry)))


@pytest.mark.parametrize("kind", ["", *KIND_NAMES])
def test_every_language_defines_every_string(kind):
    english, allowed = (
        load_strings(kind, "en"),
        get_args(StudySpec.model_fields["interface_language"].annotation)[0],
    )
    assert set(languages.list_interface_languages(kind)) == set(get_args(allowed))
    assert not kind or english["activity"] == get_kind(kind).spec_class.ACTIVITY
    for language in languages.list_interface_languages(kind):
        translated = load_strings(kind, language)
        terms = translated.pop("terms", None)
        assert {key: find_placeholders(text) for key, text in translated.items()} == {
            k: find_placeholders(v) for k, v in english.items()
        }
        assert (
            language == "en" or kind != "rating" or terms.keys() == load_strings(kind, "es")["terms"].keys()
        )
        for text in translated.values() if language in PLURALS else ():
            assert "{count}" not in str(text) or text.keys() == PLURALS[language]


def test_modules_use_only_syntax_that_the_bundler_supports():
    for path in PARTICIPANT_DIRECTORY.rglob("*.js"):
        code = re.sub(r"(?s)/\*\*.*?\*/|//[^\n]*", "", path.read_text("utf-8").replace("://", ""))
        assert all(line.count("`") % 2 == 0 for line in code.splitlines()), path
        for imported_names, source in re.findall(r'(?m)^import \{ (.*) \} from "(.*)";', code):
            exported = re.findall(
                r"(?m)^export (?:async )?\w+ (\w+)", (path.parent / source).read_text("utf-8")
            )
            assert set(imported_names.split(", ")) <= set(exported), path
    for kind in KIND_NAMES:
        assert not re.search(rb"(?m)^(import|export)\b", build_bundle(kind, "en").text)


def test_page_language_follows_precedence_order(server, store, home):
    def get_page_language(link, browser="", selected=""):
        headers = {
            "accept": "text/html",
            "accept-language": browser,
            "cookie": f"{languages.LANGUAGE_COOKIE}={selected}",
        }
        return re.search(
            r'lang="(\w+)" dir="(\w+)"',
            create_anonymous_client(server).get(f"/s/{link}", headers=headers).text,
        )[0]

    arabic, link = 'lang="ar" dir="rtl"', make_study(store).link
    assert (
        get_page_language(link, "fr-MA, AR-MA;q=0.9, en;q=0.8")
        == get_page_language(link, "de", "ar")
        == arabic
    )
    assert (
        get_page_language(make_study(store, name="fixed", interface_language="ar").link, "de", "es") == arabic
    )
    assert get_page_language("wrong", "ar") == arabic
    assert get_page_language(link, "arn, *", "../ar") == 'lang="en" dir="ltr"'
    with run_fake_engines(home):
        invited = lobby.invite_teams(store, make_chat(store, pair="en-ar"), 1)
    assert [get_page_language(each.token, "de") == arabic for each in invited].count(True) == 1


def get_script_url(client, store):
    return re.search(r'src="(/static/page/[^"]+)"', client.get(f"/s/{make_study(store).link}").text)[1]


def test_script_is_cached_only_under_current_version(server, store):
    client = create_anonymous_client(server)
    address = get_script_url(client, store)
    compressed, plain = (
        client.get(address),
        client.get(address + "0", headers={"accept-encoding": "identity"}),
    )
    assert compressed.content == plain.content
    assert ("immutable" in compressed.headers["cache-control"], plain.headers["cache-control"]) == (
        True,
        "no-cache",
    )


def test_compressed_script_is_under_35_kb(server, store):
    client = create_anonymous_client(server)
    compressed = client.get(get_script_url(client, store))
    assert compressed.num_bytes_downloaded < 35_000


@pytest.mark.parametrize(("protocol", "expected"), [("mqm", False), ("lqa", True)])
def test_review_module_is_bundled_only_where_it_is_used(server, store, protocol, expected):
    client = create_anonymous_client(server)
    page = client.get(f"/s/{make_study(store, protocol=protocol).link}").text
    script = client.get(html.unescape(re.search(r'src="(/static/page/[^"]+)"', page)[1]))
    assert "immutable" in script.headers["cache-control"]
    assert ("function renderUnitDetails" in script.text, '"review.file":' in script.text) == (
        expected,
        expected,
    )


def test_script_for_unknown_language_returns_404(server):
    client = create_anonymous_client(server)
    assert client.get("/static/page/rating.xx.js").status_code == 404


def test_consent_with_one_idempotency_key_joins_once(server, store):
    link = make_study(store).link
    joined = [Rater(server, link).post("consent", {"agree": True, "key": key * 16}) for key in "aab"]
    assert joined[0]["participant"] == joined[1]["participant"] != joined[2]["participant"]


def test_rate_limit_page_uses_browser_language(store, monkeypatch):
    monkeypatch.setattr(limits, "REQUEST_RATE", limits.RateLimit(1, 1))
    headers = {"x-forwarded-for": "203.0.113.7", "accept": "text/html", "accept-language": "ar"}
    with run_temporary_server(store) as url:
        link = make_study(store).link
        _, rejected = (create_anonymous_client(url).get(f"/s/{link}", headers=headers) for _ in range(2))
    assert (rejected.status_code, rejected.headers["refresh"]) == (429, "15")
    assert "ستعيد المحاولة تلقائيًا" in rejected.text
