"""Normalizes added texts and system names, to match them with those stored in a study."""

import re
import unicodedata
from collections.abc import Iterable

import polars as pl

# A table that shares less than this fraction of its sources with the study is another test set, in which
# a known source such as "Thank you." recurs by chance.
MIN_SHARED_FRACTION = 0.2

# Soft hyphen, zero-width space, direction marks, word joiner and byte order mark.
_INVISIBLE_CHARACTERS = re.compile("[\u00ad\u200b\u200e\u200f\u2060\ufeff]")
# A separator between two digits is significant: `run-1-1` is not `run-11`.
_NAME_SEPARATORS = re.compile(r"(?<!\d)[ _-]|[ _-](?!\d)|\.$")


def normalize_text(text: str | None) -> str:
    """Return a comparison key that ignores Unicode form, kinds of whitespace and invisible characters."""
    return " ".join(unicodedata.normalize("NFC", _INVISIBLE_CHARACTERS.sub("", text or "")).split())


def normalize_texts(texts: pl.Series) -> pl.Series:
    """Return `normalize_text` of each of `texts`."""
    return pl.Series([*map(normalize_text, texts.to_list())], dtype=pl.String)


def match_system_names(added_names: Iterable[str], stored_names: Iterable[str]) -> dict[str, str]:
    """Map each added name that differs from a stored one only in case, width or separators to that name.

    A stored name that is itself among `added_names` is never matched, since the input distinguishes the two.
    """
    added, stored = dict.fromkeys(added_names), set(stored_names)
    stored_by_key = {_normalize_name(name): name for name in sorted(stored - added.keys())}
    return {
        name: stored_by_key.pop(_normalize_name(name))
        for name in added
        if name not in stored and _normalize_name(name) in stored_by_key
    }


def describe_renamed_systems(stored_names: dict[str, str]) -> list[str]:
    return [f"{added!r} was read as the study's system {stored!r}." for added, stored in stored_names.items()]


def _normalize_name(name: str) -> str:
    return _NAME_SEPARATORS.sub("", unicodedata.normalize("NFKC", normalize_text(name)).casefold())
