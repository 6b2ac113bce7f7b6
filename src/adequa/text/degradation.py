"""Degraded translations for attention checks, in any script.

As in WMT's direct assessment, a phrase is replaced by one from another sentence. The result looks like an
ordinary translation, but is clearly worse to a rater who reads it.
"""

from collections.abc import Sequence
from math import ceil
from random import Random
from typing import NamedTuple

from adequa.text.tokenization import compute_text_fingerprint, is_word, split_raw_tokens

_MAX_ATTEMPTS = 10


class DegradedText(NamedTuple):
    """A `text` in which the original's code points from `start` up to `end` were replaced."""

    text: str
    start: int
    end: int


def degrade_text(text: str, others: Sequence[str], rng: Random) -> DegradedText | None:
    """Replace about a third of the words by a phrase from one of `others`. Return None if none fits."""
    word_spans = _find_word_spans(text)
    length = min(len(word_spans), max(2, ceil(len(word_spans) / 3)))
    for _ in range(_MAX_ATTEMPTS if word_spans and others else 0):
        donor_text = rng.choice(others)
        if not (donor_spans := _find_word_spans(donor_text)):
            continue
        start, end = _sample_phrase_span(word_spans, length, rng)
        phrase = donor_text[slice(*_sample_phrase_span(donor_spans, min(length, len(donor_spans)), rng))]
        if compute_text_fingerprint(phrase) not in compute_text_fingerprint(text):
            return DegradedText(text[:start] + phrase + text[end:], start, end)
    return None


def _find_word_spans(text: str) -> list[tuple[int, int]]:
    spans, end = [], len(text) - len(text.lstrip())
    for raw_token in split_raw_tokens(text):
        end += len(raw_token)
        if is_word(raw_token):
            spans.append((end - len(raw_token.lstrip()), end))
    return spans


def _sample_phrase_span(word_spans: list[tuple[int, int]], length: int, rng: Random) -> tuple[int, int]:
    # Exclude the first word if possible, since a missing or misplaced capital would reveal the change.
    first_index = rng.randint(min(1, len(word_spans) - length), len(word_spans) - length)
    return word_spans[first_index][0], word_spans[first_index + length - 1][1]
