import pytest
from hypothesis import given
from hypothesis import strategies as st

from adequa.text.tokenization import compute_text_fingerprint, extract_words, split_raw_tokens, tokenize_text


@given(st.text())
def test_joined_pieces_reproduce_the_text(text):
    assert "".join(split_raw_tokens(text)) == text.strip()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Don’t pay 3.50, Ann!", ["don't", "pay", "3.50", "ann"]),
        ("我们喜欢音乐。", ["我们", "喜欢", "音乐"]),
        ("ฉันชอบดนตรี", ["ฉัน", "ชอบ", "ดนตรี"]),
        ("मुझे संगीत पसंद है।", ["मुझे", "संगीत", "पसंद", "है"]),
        ("😀 ... ", []),
    ],
)
def test_words_are_split_in_any_script(text, expected):
    assert extract_words(text) == expected


def test_raw_punctuation_tokens_preserve_spacing():
    assert split_raw_tokens(" Oui\u00a0! Non. ") == ["Oui", "\u00a0!", " Non", "."]


def test_punctuation_marks_are_normalized_tokens():
    assert tokenize_text("“Ｈi”") == ['"', "hi", '"']


def test_fingerprint_depends_only_on_wording():
    assert (
        compute_text_fingerprint("Cafe\u0301 ,  please")
        == compute_text_fingerprint("café please!")
        != compute_text_fingerprint("tea please")
    )
