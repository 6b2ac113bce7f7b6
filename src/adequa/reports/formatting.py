"""Formats numbers, names and lists for reports and command output."""

import math
import re
from collections.abc import Callable, Sequence
from itertools import takewhile

from adequa.stats.ratings import Scale

MISSING = "–"

_TITLES = {"mqm": "MQM", "edit_rate": "Edit rate"}
_CONTROL_CHARACTERS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ufffe\uffff]")


def escape_control_characters(text: str) -> str:
    """Return `text` with control characters and line breaks replaced by backslash escapes.

    This prevents a terminal or parser from interpreting them.
    """
    return _CONTROL_CHARACTERS.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def truncate_middle(text: str, max_length: int) -> str:
    """Return `text` shortened to `max_length` characters by replacing its middle with an ellipsis.

    The end is kept because names often differ only there.
    """
    tail_length = (max_length - 1) // 2
    return (
        text if len(text) <= max_length else f"{text[: max_length - 1 - tail_length]}…{text[-tail_length:]}"
    )


def shorten_names(names: Sequence[str], max_length: int) -> list[str]:
    """Return `names` truncated to `max_length`.

    If any name is too long, the words that all names start and end with, as file names do, are removed first.
    """
    if len(names) > 1 and max(map(len, names)) > max_length:
        prefix_length = _measure_common_prefix(names)
        suffix_length = _measure_common_prefix([name[prefix_length:][::-1] for name in names])
        names = [name[prefix_length : len(name) - suffix_length] or name for name in names]
    return [truncate_middle(name, max_length) for name in names]


def format_decimal(value: float | None, places: int = 2) -> str:
    return MISSING if value is None or not math.isfinite(value) else f"{value:z,.{places}f}"


def format_p_value(p: float | None) -> str:
    return "<0.001" if p is not None and p < 0.001 else format_decimal(p, 3)


def make_score_formatter(scale: Scale) -> Callable[[float | None], str]:
    """Return a function that formats a score with a precision of about a thousandth of `scale`.

    For example, it gives 3.42 on a scale of 1 to 5, and 71.5 on a scale of 0 to 100.
    """
    decimal_places = 1 if scale.span > 30 else 2 if scale.span > 1 else 3
    return lambda value: format_decimal(value, decimal_places)


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def join_names(names: Sequence[str], max_count: int = 4) -> str:
    """Join `names` as "a, b and c". Beyond `max_count` names, the last part is "N others"."""
    parts = (
        list(names)
        if len(names) <= max_count
        else [*names[: max_count - 1], f"{len(names) - max_count + 1:,} others"]
    )
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))


def format_heading(key: str) -> str:
    """Format a criterion's `key` as a title: "adequacy" as "Adequacy", but "en-de/score" unchanged."""
    return key if "/" in key else _TITLES.get(key, key[:1].upper() + key[1:])


def _measure_common_prefix(names: Sequence[str]) -> int:
    """Return the length of the longest prefix of whole words that all `names` share."""
    common = takewhile(lambda characters: len(set(characters)) == 1, zip(*names, strict=False))
    return len(re.sub(r"[^\W_]*$", "", "".join(characters[0] for characters in common)))
