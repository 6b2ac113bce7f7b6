"""Source word counts, as localisation tools compute them for prices and quality scores."""

import polars as pl

from adequa.text.inline_codes import TAG_PATTERN

_UNSPACED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_UNSPACED_LETTER = rf"[[{_UNSPACED_SCRIPTS}]&&[\p{{L}}\p{{N}}]]"
_UNSPACED_RUN = rf"\p{{P}}*[{_UNSPACED_SCRIPTS}][{_UNSPACED_SCRIPTS}\p{{P}}\p{{M}}]*"


def count_words(text: pl.Expr) -> pl.Expr:
    """Return the number of whitespace-separated words in `text`, which is 0 for null.

    In a script without spaces, each letter counts as a word, and punctuation and combining marks do not.
    Inline tags do not count, and neither does the punctuation around a tag that stands alone.
    """
    text = (
        text.str.replace_all(rf"(?:^|\s)(?:\p{{P}}*{TAG_PATTERN})+\p{{P}}*(?:\s|$)", " ")
        .str.replace_all(r"(?:<br>|<[^<>]*/>)(\w)", " $1")
        .str.replace_all(TAG_PATTERN, "")
    )
    spaced_count = text.str.replace_all(_UNSPACED_RUN, " ").str.count_matches(r"\S+")
    return (spaced_count + text.str.count_matches(_UNSPACED_LETTER)).fill_null(0).cast(pl.Int64)
