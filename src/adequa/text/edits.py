"""The word edit rate of a post-edited translation."""

import unicodedata

from rapidfuzz.distance import Levenshtein

from adequa.text.tokenization import split_raw_tokens


def compute_edit_rate(before: str, after: str) -> float:
    """Return the Levenshtein distance over tokens, divided by the token count of `after`, at most 1."""
    original_tokens, edited_tokens = (
        [raw_token.strip() for raw_token in split_raw_tokens(unicodedata.normalize("NFC", text))]
        for text in (before, after)
    )
    return min(Levenshtein.distance(original_tokens, edited_tokens) / max(len(edited_tokens), 1), 1.0)
