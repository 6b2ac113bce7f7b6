import io
import itertools

import numpy as np
import pytest
from PIL import Image
from pydantic import ValidationError

from adequa.errors import InputError
from adequa.studies.participants.screening import Question, fonts, load_builtin_test, render_questions
from adequa.studies.participants.screening.bank import load_bank

LANGUAGES = "en zh-Hans zh-Hant ja ko es de fr pt it ru cs ar hi"


def decode_pixel_mask(png):
    return np.asarray(Image.open(io.BytesIO(png)).convert("L")) < 128


def render_sentence(sentence, language):
    try:
        [question] = render_questions([Question(sentence=sentence, options=["a", "b"], answer="b")], language)
    except InputError as error:
        pytest.skip(str(error))
    return decode_pixel_mask(question.image)


def find_text_columns(image):
    return np.flatnonzero(image.any(axis=0))


def measure_text_width(image):
    return np.ptp(find_text_columns(image))


def test_screening_answer_is_correct_option_text():
    question = Question(sentence="Hallo", options=["Goodbye", " Café "], answer="Cafe\u0301")
    [result] = render_questions([question], "de")
    assert (result.options, result.correct) == (("Goodbye", "Café"), 1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"answer": 1}, "repeat the right option's text"),
        ({"answer": 1, "options": ["1", "2"]}, "repeat the right option's text"),
        ({"answer": "c"}, "not one of the options"),
        ({"options": ["a", "a "]}, "two options are the same"),
        ({"options": ["a"]}, "at least 2"),
        ({"sentence": " "}, "at least 1"),
        ({"sentence": "x" * 501}, "at most 500"),
        ({"anwser": "a"}, "Extra inputs"),
    ],
)
def test_ambiguous_questions_are_rejected(change, message):
    with pytest.raises(ValidationError, match=message):
        Question(**{"sentence": "Hallo", "options": ["a", "b"], "answer": "a", **change})


def test_builtin_screening_tests_need_no_fonts(monkeypatch):
    monkeypatch.setattr(fonts, "FONT_DIRECTORIES", ())
    for source, target in itertools.permutations(LANGUAGES.split(), 2):
        if source[:2] != target[:2]:
            questions = load_builtin_test(source, target)
            assert [len(set(question.options)) for question in questions] == [4, 4, 4, 4]
            assert [q.options[q.correct] for q in questions] == load_bank().get_sentences(target)


def test_builtin_test_lookup_normalizes_language_tags():
    assert (
        load_builtin_test("zh", "pt-BR")
        == load_builtin_test("cmn", "pt")
        == load_builtin_test("zh-Hans", "pt")
    )
    assert (
        load_builtin_test("zh-TW", "en-GB")
        == load_builtin_test("zh-Hant", "en")
        != load_builtin_test("zh", "en")
    )


def test_unsupported_language_pair_has_no_builtin_test():
    for pair in [("sw", "en"), ("en", "sw"), ("hi-Latn", "en"), ("en-US", "en-GB"), ("zh", "zh-TW")]:
        assert load_builtin_test(*pair) is None


@pytest.mark.parametrize("language", LANGUAGES.split())
def test_option_length_heuristic_fails_screening(language):
    bank = load_bank()
    for pick in (max, min):
        assert [pick(group, key=len) for group in bank.options[language]] != bank.get_sentences(language)


def test_screening_images_contain_no_extractable_text():
    custom = render_questions([Question(sentence="Hallo", options=["a", "b"], answer="a")], "de")
    for question in [*custom, *load_builtin_test("zh", "en")]:
        assert Image.open(io.BytesIO(question.image)).text == {}
        assert decode_pixel_mask(question.image).any()


def test_arabic_letters_are_rendered_joined():
    assert np.diff(find_text_columns(render_sentence("سلم", "ar"))).max() == 1
    assert np.diff(find_text_columns(render_sentence("س\u200cل\u200cم", "ar"))).max() > 1


def test_arabic_with_latin_prefix_is_rendered_right_to_left():
    word, sentence = render_sentence("Google", "ar"), render_sentence("Google أعلنت ذلك", "ar")
    start = find_text_columns(word)[0]
    assert start > word.shape[1] / 2
    assert (sentence[:, start:] != word[:, start:]).mean() < 0.001


def test_devanagari_forms_conjuncts():
    assert measure_text_width(render_sentence("क्ष", "hi")) < 0.75 * measure_text_width(
        render_sentence("क्\u200cष", "hi")
    )


def test_han_forms_follow_the_language():
    assert (render_sentence("直", "zh") != render_sentence("直", "ja")).sum() > 50


@pytest.mark.parametrize(
    ("sentence", "language"),
    [("many words " * 12, "en"), ("x" * 120, "en"), ("很长的句子" * 12, "zh"), ("น้ำอยู่ในตู้เย็น" * 12, "th")],
)
def test_long_sentences_wrap_inside_the_image(sentence, language):
    image = render_sentence(sentence, language)
    assert image.shape[0] > 2.5 * render_sentence("x", "en").shape[0]
    assert not image[:, [0, -1]].any()
    assert not image[[0, -1]].any()


@pytest.mark.parametrize(
    ("sentence", "language", "message"),
    [("你好", "zh", r"Han script.*fonts-noto-cjk"), ("สวัสดี", "th", r"Thai script.*fonts-noto-core")],
)
def test_missing_font_error_names_font(monkeypatch, sentence, language, message):
    monkeypatch.setattr(fonts, "FONT_DIRECTORIES", ())
    with pytest.raises(InputError, match=message):
        render_questions([Question(sentence=sentence, options=["a", "b"], answer="a")], language)


def test_character_without_glyph_is_rejected():
    with pytest.raises(InputError, match=r"U\+10FFFD"):
        render_questions([Question(sentence="Hallo \U0010fffd", options=["a", "b"], answer="a")], "de")
