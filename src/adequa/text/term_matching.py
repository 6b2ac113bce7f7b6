"""Finds glossary terms in a text of any script, ignoring case, Unicode form, tags and short inflections."""

import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache

from adequa.text.inline_codes import find_codes

# Terms are indexed by this many characters of their normalized form.
PREFIX_LENGTH = 3

# Thai, Lao, Tibetan, Burmese, Khmer, kana and Han have no spaces between words.
_UNSPACED = re.compile("[\u0e00-\u109f\u1780-\u17ff\u3005-\u30ff\u3400-\u9fff\U00020000-\U0003ffff]")
_HANGUL = re.compile("[\u1100-\u11ff]")
# Optional Hebrew and Arabic vowel marks, the Arabic tatweel, and the dot that case folding leaves of "İ".
_IGNORED = re.compile("[\u0307\u0591-\u05bd\u05bf-\u05c7\u0640\u064b-\u0652\u0670]")
# Conjunctions, prepositions and articles that Arabic and Hebrew join to the next word.
_PROCLITICS = re.compile("[وف]?(?:[بك]?(?:ال)?|لل?)|ו?ש?[בכלמ]?ה?")
_FOLDING = str.maketrans("ı’‐‑", "i'--")
_MAX_AFFIX_LENGTH = 4
_MIN_INFLECTED_LENGTH = 4


@dataclass(frozen=True)
class TermMatch:
    start: int
    end: int
    # The result of `normalize_term`.
    key: str


def normalize_term(term: str) -> str:
    return " ".join("".join(map(_fold_character, term)).split())


class SearchableText:
    """A normalized text, with the original offset of each of its characters."""

    def __init__(self, text: str) -> None:
        characters = list(text)
        for start, end in find_codes(text):
            # A formatting tag may lie inside a term, and a placeholder may not.
            is_formatting = text[start] == "<" and text[end - 2] != "/"
            characters[start:end] = ["" if is_formatting else "\ufffc"] * (end - start)
        folded: list[str] = []
        self._offsets: list[int] = []
        for offset, character in enumerate(characters):
            for part in _fold_character(character):
                if part != " " or folded[-1:] != [" "]:
                    folded.append(part)
                    self._offsets.append(offset)
        self._text = "".join(folded)
        self._starts = [index for index in range(len(folded)) if self._is_term_start(index)]

    def get_prefixes(self) -> set[str]:
        """Return a superset of the first PREFIX_LENGTH characters of every term that occurs."""
        sizes = range(1, PREFIX_LENGTH + 1)
        return {self._text[start : start + size] for start in self._starts for size in sizes}

    def find_terms(self, keys: Collection[str]) -> list[TermMatch]:
        """Return the occurrences of the normalized terms `keys`. Of overlapping ones, the longest is kept."""
        candidates = sorted((key for key in keys if key in self._text), key=len, reverse=True)
        matches, position = [], 0
        for start in self._starts:
            for key in candidates if start >= position else ():
                if self._text.startswith(key, start) and (end := self._find_term_end(start, key)):
                    matches.append(TermMatch(self._offsets[start], self._offsets[end - 1] + 1, key))
                    position = end
                    break
        return matches

    def _is_inside_word(self, index: int) -> bool:
        pair = self._text[index - 1 : index + 1] if index else ""
        return len(pair) == 2 and all(map(_is_spaced_letter, pair))

    def _is_inside_character(self, index: int) -> bool:
        return 0 < index < len(self._text) and (
            self._offsets[index] == self._offsets[index - 1] or unicodedata.combining(self._text[index]) > 0
        )

    def _is_term_start(self, index: int) -> bool:
        word_start = index
        while self._is_inside_word(word_start) and index - word_start <= _MAX_AFFIX_LENGTH:
            word_start -= 1
        return not self._is_inside_character(index) and bool(
            _PROCLITICS.fullmatch(self._text[word_start:index])
        )

    def _find_term_end(self, start: int, key: str) -> int | None:
        """Return the end of the word in which `key` ends, or None if the rest of it is too long a suffix."""
        key_end = end = start + len(key)
        if self._is_inside_character(key_end):
            return None
        # Korean particles follow a noun without a space, and a syllable has up to three jamo.
        is_korean = _HANGUL.match(key[-1])
        max_suffix_length = 9 if is_korean else min(len(key) // 2, 3) * (len(key) >= _MIN_INFLECTED_LENGTH)
        while self._is_inside_word(end):
            if _HANGUL.match(self._text[end]) and not is_korean:
                return end
            if (end := end + 1) - key_end > max_suffix_length:
                return None
        return key_end if is_korean else end


@lru_cache(maxsize=1 << 14)
def _is_spaced_letter(character: str) -> bool:
    return unicodedata.category(character)[0] in "LMN" and not _UNSPACED.match(character)


@lru_cache(maxsize=1 << 14)
def _fold_character(character: str) -> str:
    if not character or unicodedata.category(character) == "Cf":
        return ""
    if character.isspace():
        return " "
    if unicodedata.category(character) == "So":  # NFKD would turn the sign in "Acme™" into letters.
        return character
    return (
        _IGNORED.sub("", unicodedata.normalize("NFKD", character.casefold())).casefold().translate(_FOLDING)
    )
