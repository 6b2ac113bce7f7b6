"""Some keyboards store a letter and its accents, or a Korean syllable, as several characters."""

import unicodedata

import polars as pl
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from adequa import consensus
from adequa.text.audit import audit_translations
from adequa.text.consensus import build_consensus
from adequa.text.consensus.candidates import WRONG_LANGUAGE, prepare_candidates
from adequa.text.tokenization import split_raw_tokens, tokenize_text

COHORTS = {
    "vi": [
        "Đứa trẻ đã ăn {} quả táo rồi đi về nhà.",
        "Đứa bé đã ăn {} quả táo rồi về nhà.",
        "Đứa trẻ ăn {} trái táo và đi về nhà.",
    ],
    "ko": [
        "아이는 사과 {}개를 먹고 집에 갔다.",
        "아이가 사과 {}개를 먹고 집으로 갔다.",
        "그 아이는 사과 {}개를 먹고 떠났다.",
    ],
}


def build_translations(language, form):
    """Return translations in which the first translator uses the Unicode normalization `form`."""
    rows = [
        (
            str(number),
            f"t{translator}",
            unicodedata.normalize("NFC" if translator else form, text.format(number)),
        )
        for number in range(12)
        for translator, text in enumerate(COHORTS[language])
    ]
    return pl.DataFrame(rows, schema=["segment", "translator", "text"], orient="row")


@pytest.mark.parametrize("language", COHORTS)
def test_decomposed_letters_change_no_weight_quality_or_wording(language):
    composed, decomposed = (
        build_consensus(build_translations(language, form), language=language) for form in ("NFC", "NFD")
    )
    assert_frame_equal(composed.translators, decomposed.translators)
    displayed = pl.col("text").str.normalize("NFC"), "confidence"
    assert_frame_equal(composed.segments.select(displayed), decomposed.segments.select(displayed))
    assert_frame_equal(
        *(
            audit_translations(build_translations(language, form), "en", language).translators
            for form in ("NFC", "NFD")
        )
    )


@pytest.mark.parametrize("form", ["NFC", "NFD"])
@pytest.mark.parametrize(("language", "fault"), [("vi", None), ("en", WRONG_LANGUAGE)])
def test_decomposed_letters_do_not_change_language_detection(form, language, fault):
    text = unicodedata.normalize(form, "Tôi đã được những người này giúp đỡ rất nhiều.")
    rows = pl.DataFrame({"segment": "1", "translator": "t", "text": text})
    assert prepare_candidates(rows, language)["fault"].to_list() == [fault]


@given(st.text("a1 .é\u0301\u0323개를\u1100\u1161\u11a8が\u3099中\uf900\u0958≠", max_size=12))
@example("사과 3개를")
def test_tokenization_is_independent_of_normalization_form(text):
    for stored in (text, unicodedata.normalize("NFD", text)):
        assert "".join(split_raw_tokens(stored)) == stored.strip()
        assert tokenize_text(stored) == tokenize_text(unicodedata.normalize("NFC", text))


def test_review_alternatives_exclude_canonically_equivalent_text(tmp_path):
    texts = [unicodedata.normalize(form, "The café is closed.") for form in ("NFC", "NFD")]
    rows = pl.DataFrame(
        {"segment": "1", "translator": ["a", "b", "c"], "text": [*texts, "The bar is closed."]}
    )
    sheet = pl.read_csv(consensus(rows, pair="es-en").write_review(tmp_path / "review.csv"))
    assert sheet.select("alternative 1", "alternative 2").row(0) == ("The bar is closed.", None)
