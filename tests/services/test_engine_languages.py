"""The language codes that engines send, and varieties that they lack."""

import hashlib
import json

import pytest
import sqlalchemy as sa
from helpers.fake_engines import CONTRACTS
from helpers.studies import build_text_upload, make_study

from adequa.errors import InputError
from adequa.services.engines import EngineRegistry, translate_texts
from adequa.studies.input_files import InputFiles
from adequa.studies.machine_translation import load_configured_engines, translate_texts_with_cache
from adequa.studies.machine_translation.tables import machine_translations
from adequa.text.languages import parse_pair

GET_CODES = {
    "deepl": lambda request: (request.body["source_lang"], request.body["target_lang"]),
    "google": lambda request: (request.body["source"], request.body["target"]),
    "azure": lambda request: (request.query["from"], request.query["to"]),
    "libretranslate": lambda request: (request.body["source"], request.body["target"]),
    "apy": lambda request: tuple(request.body["langpair"].split("|")),
}


@pytest.fixture
def configure_engines(service, store, home):
    """Write engines.toml with these engines on the stand-in, which replies as the first one does."""

    def write_configuration(*names, settings=""):
        tables = (f'[{name}]\nurl = "{service.url}"\nkey_env = "ENGINE_KEY"\n{settings}\n' for name in names)
        (home / "engines.toml").write_text("".join(tables))
        service.reply = CONTRACTS[names[0]][3]

    return write_configuration


@pytest.mark.parametrize(
    ("name", "pair", "expected"),
    [
        ("deepl", "en:fr-CA", "EN FR-CA"),
        ("deepl", "en:es-419", "EN ES-419"),
        ("deepl", "en:es-MX", "EN ES-419"),
        ("deepl", "en:es-ES", "EN ES"),
        ("deepl", "fr-CA:de-CH", "FR DE-CH"),
        ("deepl", "prs:tl", "PRS TL"),
        ("deepl", "tl:prs", "TL PRS"),
        ("deepl", "zh-TW:pt", "ZH PT-BR"),
        ("deepl", "no:pt-AO", "NB PT-PT"),
        ("deepl", "en-AU:zh-HK", "EN ZH-HANT"),
        ("deepl", "ku:en-GB", "KMR EN-GB"),
        ("google", "en:fr-CA", "en fr-CA"),
        ("google", "nb:pt-PT", "no pt-PT"),
        ("google", "de-CH:en-US", "de en"),
        ("azure", "prs:fr-CA", "prs fr-CA"),
        ("azure", "ku:ckb", "kmr ku"),
        ("azure", "lg:ny", "lug nya"),
        ("azure", "rn:sr", "run sr-Cyrl"),
        ("azure", "zh:sr-Latn", "zh-Hans sr-Latn"),
        ("libretranslate", "tl:no", "tl nb"),
        ("libretranslate", "pt-PT:pt-BR", "pt pb"),
        ("apy", "es:en-US", "spa eng_US"),
        ("apy", "es:en-GB", "spa eng"),
    ],
)
def test_service_receives_its_own_language_codes(service, store, configure_engines, name, pair, expected):
    configure_engines(name)
    translate_texts_with_cache(store, name, ["a"], parse_pair(pair))
    assert " ".join(GET_CODES[name](service.requests[-1])) == expected


@pytest.mark.parametrize(
    ("name", "target", "substitute"),
    [
        ("deepl", "de-AT", "de"),
        ("deepl", "en-AU", "en"),
        ("google", "es-419", "es"),
        ("google", "prs", "fa"),
        ("google", "sr-Latn", "sr"),
        ("azure", "de-CH", "de"),
        ("azure", "ar-EG", "ar"),
        ("libretranslate", "fr-CA", "fr"),
        ("apy", "ca-valencia", "ca"),
        ("google@en", "de-CH", "de"),
    ],
)
def test_missing_variety_is_rejected_before_any_request(
    service, store, configure_engines, name, target, substitute
):
    configure_engines(name.partition("@")[0])
    with pytest.raises(InputError, match=f"give {substitute} as the target language"):
        translate_texts_with_cache(store, name, ["a"], parse_pair(f"it:{target}"))
    assert service.requests == []


@pytest.mark.parametrize(
    "settings",
    [
        {"input_files": InputFiles(source=build_text_upload("a")), "pair": "en:de-CH"},
        {"input_files": InputFiles(), "pair": "de-CH:en", "kind": "chat"},
    ],
    ids=["rating", "chat"],
)
def test_no_engine_is_called_if_a_later_one_lacks_the_variety(service, store, configure_engines, settings):
    configure_engines("deepl", "google")
    with pytest.raises(InputError, match="'google' has no target de-CH"):
        make_study(store, engines=["deepl", "google"], ratings_per_item=None, **settings)
    assert service.requests == []


def test_operator_can_give_a_code_for_a_variety(service, store, configure_engines):
    configure_engines("google", settings='target_codes = { de-at = "de" }')
    translate_texts_with_cache(store, "google", ["a"], ("en", "de-AT"))
    assert service.requests[0].body["target"] == "de"


@pytest.mark.parametrize(("target", "expected"), [("fr-CA", "A"), ("fr", "cached"), ("pt", "cached")])
def test_cache_of_0_2_0_is_reused_except_for_a_variety(store, configure_engines, target, expected):
    configure_engines("deepl")
    key = json.dumps([load_configured_engines().compute_settings_hash("deepl"), ["de", target], "a"])
    row = {"digest": hashlib.sha256(key.encode()).hexdigest(), "text": "cached"}
    store.write(lambda tx: tx.execute(sa.insert(machine_translations).values(row)).close())
    assert translate_texts_with_cache(store, "deepl", ["a"], ("de", target)) == [expected]


def test_language_model_is_asked_for_dari_by_name(service):
    translate_texts(service.open("openai"), ["a"], *parse_pair("fr-CA:prs"))
    assert "from French (Canada) to Dari." in service.requests[0].body["messages"][0]["content"]


def test_apertium_uses_the_mode_of_the_variety(apertium):
    outputs = [translate_texts(apertium["apertium"], ["El color."], "es", tag) for tag in ("en-US", "en-GB")]
    assert outputs == [["The color."], ["The colour."]]


@pytest.mark.parametrize("value", ["de", {"not a tag": "de"}, {"de-AT": 1}])
def test_invalid_target_codes_are_rejected(value):
    with pytest.raises(InputError, match="target_codes as a table"):
        EngineRegistry({"libretranslate": {"url": "http://127.0.0.1", "target_codes": value}})[
            "libretranslate"
        ]
