import pytest

from adequa.errors import InputError
from adequa.text.languages import get_text_direction, parse_pair


@pytest.mark.parametrize(
    ("written", "pair"),
    [
        ("zh-en", ("zh", "en")),
        ("ZH-EN", ("zh", "en")),
        ("en_de", ("en", "de")),
        ("eng-deu", ("en", "de")),
        ("en-pt-BR", ("en", "pt-BR")),
        ("pt-BR-en", ("pt-BR", "en")),
        ("zh-Hant-en-GB", ("zh-Hant", "en-GB")),
        ("en_US -> es_MX", ("en-US", "es-MX")),
        ("iw:en", ("he", "en")),
    ],
)
def test_common_spellings_of_a_pair_are_parsed(written, pair):
    assert parse_pair(written) == pair


@pytest.mark.parametrize(
    ("written", "message"), [("en", "not a language pair"), ("en-pt-br", "en:pt-br or en-pt:br")]
)
def test_ambiguous_pairs_are_rejected(written, message):
    with pytest.raises(InputError, match=message):
        parse_pair(written)


def test_direction_follows_the_script():
    assert {get_text_direction(tag) for tag in ("ar", "he", "fa", "ur", "pa-Arab", "dv")} == {"rtl"}
    assert {get_text_direction(tag) for tag in ("en", "zh", "pa", "ar-Latn", "und")} == {"ltr"}
