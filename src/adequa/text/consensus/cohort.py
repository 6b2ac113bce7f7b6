"""The translations of one segment (a cohort), encoded for the consensus methods."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from adequa.text.tokenization import is_word, normalize_token, split_raw_tokens

_SENTENCE_TERMINATORS = frozenset(".!?。！？।॥۔؟։።။។")
_MIN_TERMINATED_SHARE = 0.25
TWO_AUTHOR_THRESHOLD, THREE_AUTHOR_THRESHOLD = 1.5, 2.5  # likely copies count as fractional authors

# A sentence with one character per token, so that phrase search and slicing are native string operations.
EncodedText = str


class WeightedTranslation(NamedTuple):
    """One translation. `share` is its weight in the segment, and `voice` its independence, at most 1."""

    translator: str
    text: str
    share: float = 1.0
    voice: float = 1.0


class PhraseSupport(NamedTuple):
    """The total weight (`share`) and effective independent `author_count` of a phrase."""

    share: float
    author_count: float


@dataclass(slots=True)
class TextVariant:
    """Translations with equal normalized tokens. `raw_tokens` are those of the highest-weight one."""

    raw_tokens: list[str]
    share: float
    entries: list[WeightedTranslation]


class Cohort:
    """The translations of one segment, tokenized, encoded as one character per token, and deduplicated."""

    def __init__(self, entries: Sequence[WeightedTranslation]) -> None:
        self.tokens: dict[str, str] = {}  # normalized token by code
        self._codes: dict[str, str] = {}
        self.codes_by_raw_token: dict[str, str] = {}  # code by raw token
        self.variants: dict[EncodedText, TextVariant] = {}  # by descending translation weight
        self.tokenizations: dict[str, tuple[EncodedText, list[str]]] = {}
        total = sum(entry.share for entry in entries)
        entries = sorted(entries, key=lambda entry: (-round(entry.share, 9), entry.text))
        terminator = _select_terminator(entries, total)
        for entry in entries:
            if entry.text not in self.tokenizations:
                raw_tokens = split_raw_tokens(entry.text)
                if terminator and is_word(raw_tokens[-1]):
                    raw_tokens.append(terminator)
                elif (
                    terminator and raw_tokens[-1].strip() == "|"
                ):  # the Indic full stop, from a Latin keyboard
                    raw_tokens[-1] = terminator
                self.tokenizations[entry.text] = self.encode(raw_tokens), raw_tokens
            coded, raw_tokens = self.tokenizations[entry.text]
            variant = self.variants.setdefault(coded, TextVariant(raw_tokens, 0.0, []))
            variant.share += entry.share / total
            variant.entries.append(entry)

    def encode(self, raw_tokens: Iterable[str]) -> EncodedText:
        codes = self.codes_by_raw_token
        return "".join([codes.get(raw_token) or self._register_token(raw_token) for raw_token in raw_tokens])

    def decode(self, coded: EncodedText) -> list[str]:
        return [self.tokens[code] for code in coded]

    def compute_support(self, phrase: EncodedText) -> PhraseSupport:
        """Return the total weight and effective author count of the translations that contain `phrase`.

        `phrase` may include boundary markers.
        """
        variants = [
            variant for coded, variant in self.variants.items() if phrase in add_boundary_markers(coded)
        ]
        author_count = sum(entry.voice for variant in variants for entry in variant.entries)
        return PhraseSupport(sum(variant.share for variant in variants), author_count)

    def _register_token(self, raw_token: str) -> str:
        token = normalize_token(raw_token)
        code = self._codes.get(token)
        if code is None:
            # Codes 0 and 1 are reserved for the boundary markers.
            code = self._codes[token] = chr(len(self._codes) + 2)
            self.tokens[code] = token
        self.codes_by_raw_token[raw_token] = code
        return code


def _select_terminator(entries: Sequence[WeightedTranslation], total_share: float) -> str:
    """Return the most common final punctuation mark, or "" if too few `entries` have one."""
    shares: dict[str, float] = {}
    for entry in entries:
        if (last := entry.text.rstrip()[-1]) in _SENTENCE_TERMINATORS:
            shares[last] = shares.get(last, 0.0) + entry.share
    return (
        max(shares, key=shares.__getitem__)
        if sum(shares.values()) >= _MIN_TERMINATED_SHARE * total_share
        else ""
    )


def add_boundary_markers(coded: EncodedText) -> EncodedText:
    """Return `coded` with two markers at each end, so that its first and last tokens have context."""
    return f"\0\0{coded}\1\1"
