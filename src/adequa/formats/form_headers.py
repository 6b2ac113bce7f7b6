"""Parses the system and the indicator from a form tool's headers, such as "System A [Grammar]"."""

import re
from collections import Counter

from adequa.errors import InputError
from adequa.formats.tables.columns import format_truncated_list, normalize_header
from adequa.stats.questionnaire import PAPER_INDICATORS

PAPER_SPELLING = {normalize_header(name): name for name in PAPER_INDICATORS} | {
    "informativity": "Informedness"
}

Parts = dict[str, list[str]]

_INDICATOR_PATTERN = "|".join(PAPER_INDICATORS)
_STRONG_SEPARATOR_PATTERN = (
    r"(.*\S)\s*(?:\[([^\[\]]+)\]|\(([^()]+)\))|(.*\S)(?:\s+[-–—|/]\s+|\s*:\s*|_)(\S.*)"
)
# Names can contain a space or a dot, so these patterns apply only if the parts form a grid.
_WEAK_SEPARATOR_PATTERNS = (
    rf"(.*\w)\W+({_INDICATOR_PATTERN})|({_INDICATOR_PATTERN})\W+(\w.*)",
    r"(.*\S)\.\s*(\S.*)",
)


def has_indicator_name(header: str) -> bool:
    return any(
        normalize_header(part) in PAPER_SPELLING
        for part in _split_headers([header], _STRONG_SEPARATOR_PATTERN).get(header, ())
    )


def parse_question_headers(
    name: str, headers: list[str], *, has_system: bool
) -> tuple[dict[str, dict[str, str]], list[str]]:
    """Parse question `headers` such as "System A [Grammar]". Return a dict of labels per header, and
    warnings.

    The labels are `indicator` and, unless `has_system`, `system`. A warning is returned if the order of the
    two parts was guessed. Raises InputError if an indicator's column is repeated without a system name.
    """
    indicator_headers = [header for header in headers if normalize_header(header) in PAPER_SPELLING]
    split = _split_headers(headers, _STRONG_SEPARATOR_PATTERN)
    for header, (first, second) in split.items():
        if first in indicator_headers and second.isdecimal() and header.endswith(")"):
            raise InputError(
                f"{name} has several columns for {first}. Put each one's system in its header, "
                f"as in 'A [{first}]'."
            )
    grids = (
        each for pattern in _WEAK_SEPARATOR_PATTERNS if _is_grid(each := _split_headers(headers, pattern))
    )
    split = split if _is_grid(split) else next(grids, split)
    if (
        has_system
        or not split
        or len({normalize_header(header) for header in indicator_headers})
        == len(indicator_headers)
        > len(split)
    ):
        if 2 * len(split) > len(headers) and len({parts[0] for parts in split.values()}) == 1:
            return {header: {"indicator": parts[1]} for header, parts in split.items()}, []
        # If all PAPER_INDICATORS are present, any other numeric column describes the respondent.
        question_headers = indicator_headers if len(indicator_headers) == len(PAPER_INDICATORS) else headers
        return {header: {"indicator": header} for header in question_headers}, []
    split = _select_recurring_headers(split) or split
    indicator_counts = Counter(
        side for parts in split.values() for side in (0, 1) if normalize_header(parts[side]) in PAPER_SPELLING
    )
    is_first = (
        indicator_counts[0] > indicator_counts[1]
        if indicator_counts
        else all(header.endswith(")") for header in split)
    )
    systems = {header: parts[is_first] for header, parts in split.items()}
    warning = (
        "The headers were read as naming the systems "
        f"{format_truncated_list(dict.fromkeys(systems.values()))}. If those are the indicators, write each "
        "header as 'system [indicator]'."
    )
    header_labels = {
        h: {"indicator": parts[not is_first], "system": systems[h]} for h, parts in split.items()
    }
    return header_labels, [] if indicator_counts else [warning]


def _split_headers(headers: list[str], pattern: str) -> Parts:
    matches = {header: re.fullmatch(pattern, header, re.DOTALL | re.IGNORECASE) for header in headers}
    return {header: [p.strip() for p in match.groups() if p] for header, match in matches.items() if match}


def _select_recurring_headers(split: Parts) -> Parts:
    """Return the entries of `split` that share a part with another header.

    The others, such as "Your English (1-5)", are questions about the respondent.
    """
    counts = Counter(part for parts in split.values() for part in parts)
    return {header: parts for header, parts in split.items() if max(counts[part] for part in parts) > 1}


def _is_grid(split: Parts) -> bool:
    shared = _select_recurring_headers(split).values()
    rows, columns = (len({parts[side] for parts in shared}) for side in (0, 1))
    return min(rows, columns) > 1 and len(shared) > rows * columns / 2
