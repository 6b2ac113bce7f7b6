"""Parses headers of scores that name a rater, a system or a segment, such as "Fluency (Judge A)"."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from adequa.errors import InputError, Message, Setting
from adequa.formats.ratings.criteria import COMMON_CRITERIA, SCORE_WORDS
from adequa.formats.ratings.direction import is_measure_header
from adequa.formats.tables.columns import format_truncated_list, normalize_header
from adequa.formats.tables.reader import Table

# For each header of scores, the roles and values that the header states, such as {"system": "DeepL"}.
HeaderValues = dict[str, dict[str, str]]

GRID_ROLES = ("segment", "system", "criterion", "rater")

_RATER_WORDS = r"rater|annotator|judge|evaluator|reviewer|assessor|worker|linguist"
_RATER = re.compile(rf"(?i:(?:{_RATER_WORDS})(?:[\s_#:.-]+\w[\w .'-]*|\d+)|r\d+)|(?i:{_RATER_WORDS})[A-Z]\w*")
_RATER_ID = re.compile(rf"(?i)({_RATER_WORDS}).*(?<![a-z])(id|name)$")
# Matches headers of per-rater metadata, or of an aggregate over raters.
_RATER_METADATA = re.compile(
    r"(?i)(?<![a-z])(comments?|notes?|time|seconds|date|count|mean|average|avg|median|total|agreement)(?![a-z])"
)
_SEGMENT = re.compile(r"(?is)(sentence|segment|seg|item|text|question|q)[\s#_.]*\d+\b.*")
_SCALE_SUFFIX = re.compile(r"\s*\([\d\s.–-]{3,}\)$")
_BRACKETED_END = re.compile(r"(?s)(.*\S)\s*(?:\[([^\[\]]+)\]|\(([^()]+)\))")
_SEPARATORS = (r"\s+[-–—|/]\s+|\s*:\s+", r"_", r"\.")


def parse_name_headers(headers: Sequence[str], role: str) -> HeaderValues:
    """Parse headers that each name a value of `role`, and perhaps a criterion, as "Fluency (Judge A)" does.

    A criterion or the word "score" is split off only if it recurs, since a system may be called "Quality".
    """
    parts = {header: _split_criterion(header) for header in headers}
    plain = {header: _SCALE_SUFFIX.sub("", header) or header for header in headers}
    counts = Counter(criterion for _, criterion in parts.values())
    is_split = all(name and counts[criterion] > 1 for name, criterion in parts.values()) and (
        any(counts) or all(parts[header][0] != plain[header] for header in headers)
    )
    if not is_split or len({*parts.values()}) < len(parts):
        return {h: {role: plain[h] if len({*plain.values()}) == len(plain) else h} for h in headers}
    return {
        header: {role: name} | ({"criterion": criterion or "score"} if any(counts) else {})
        for header, (name, criterion) in parts.items()
    }


def _split_criterion(header: str) -> tuple[str, str]:
    """Return `header` without its words for a score or a criterion, and that criterion or ""."""
    tokens = re.split(r"([^\W_]+)", _SCALE_SUFFIX.sub("", header))
    criterion = [each.lower() for each in tokens if _is_criterion_name(each)]
    name = "".join(each for each in tokens if each.lower() not in (*criterion, *SCORE_WORDS))
    name = " ".join(re.sub(r"[(\[]\s*[)\]]", "", name).split()).strip(" _-:.,")
    return re.sub(r"^[(\[](.*)[)\]]$", r"\1", name), " ".join(criterion)


def _is_criterion_name(text: str) -> bool:
    return normalize_header(text) in COMMON_CRITERIA or is_measure_header(text)


def has_rater_word(header: str) -> bool:
    return re.search(_RATER_WORDS, header, re.IGNORECASE) is not None


def find_rater_headers(headers: Sequence[str]) -> list[str]:
    """Return the `headers` that explicitly name a rater, such as "Judge A", or [] if fewer than two raters
    are named.

    A bare name such as "Anna" does not match, since it could also be a system.
    """
    # Beside "rater 1 id", the column "rater 1" holds the scores of many different raters.
    if any(map(_RATER_ID.search, headers)):
        return []
    names = {header: re.sub(r"[\s()\[\]]+", " ", _split_criterion(header)[0]).strip() for header in headers}
    found = [
        header
        for header, name in names.items()
        if _RATER.fullmatch(name) and not _RATER_METADATA.search(name)
    ]
    return found if len({names[header] for header in found}) > 1 else []


def split_grid_headers(headers: Sequence[str]) -> dict[str, tuple[str, ...]]:
    """Split a form tool's headers, such as "Sentence 1 [System A]", into parts that recur across headers.

    Headers with no recurring part, such as "Your English (1-5)", are left out.
    """
    bracketed = {header: _BRACKETED_END.fullmatch(header) for header in headers}
    pieces = {h: tuple(filter(None, match.groups())) if match else (h,) for h, match in bracketed.items()}
    splits = [
        {h: (*re.split(mark, first), *rest) for h, (first, *rest) in pieces.items()} for mark in _SEPARATORS
    ]
    for split in (splits[0], pieces, *splits[1:]):
        counts = Counter(part for parts in split.values() for part in parts)
        grid = {header: parts for header, parts in split.items() if any(counts[part] > 1 for part in parts)}
        if len({len(parts) for parts in grid.values()}) == 1 and 3 * len(grid) > len(headers):
            return grid
    return {header: (header,) for header in headers if _SEGMENT.fullmatch(header)}


def find_grid(numeric: Sequence[str], headers: Sequence[str]) -> dict[str, tuple[str, ...]]:
    """Return the parts of each compound header in `numeric`, and of those `headers` that consist of the same
    parts.

    A non-numeric column is thus included, so that its first cell raises an error instead of being skipped.
    """
    grid = split_grid_headers(numeric)
    known = {part for parts in grid.values() for part in parts}
    wider = split_grid_headers(headers).items()
    return grid | {header: parts for header, parts in wider if not numeric or known.issuperset(parts)}


def propose_grid_roles(grid: Mapping[str, tuple[str, ...]]) -> list[str | None]:
    """Return the role of each part of the compound headers in `grid`, with None where it is unknown."""
    roles: list[str | None] = []
    for values in map(set, zip(*grid.values(), strict=True)):
        if all(map(_SEGMENT.fullmatch, values)):
            roles.append("segment")
        elif any(map(_is_criterion_name, values)):
            roles.append("criterion" if all(map(_is_criterion_name, values)) else None)
        elif all(value.isdecimal() for value in values):
            roles.append(None)
        else:
            roles.append("rater" if all(map(_RATER.fullmatch, values)) else "system")
    return roles


def parse_grid_headers(
    table: Table, grid: Mapping[str, tuple[str, ...]], roles: Sequence[str]
) -> HeaderValues:
    """Return, for each header in `grid`, a mapping from `roles` to its parts. An empty role skips that part.

    Raises InputError if `roles` are invalid or do not match the number of parts.
    """
    named = [role for role in roles if role]
    if {len(parts) for parts in grid.values()} != {len(roles)} or len({*named} & {*GRID_ROLES}) < len(named):
        example = next((f" such as {header!r}" for header in grid), "")
        raise InputError(
            Message(
                f"{table.name}: ",
                Setting("columns", {"grid": ",".join(roles)}),
                f" does not fit the headers{example}. Give one role for each part of a header, from: "
                f"{format_truncated_list(GRID_ROLES)}.",
            )
        )
    return {
        header: {role: part.strip() for role, part in zip(roles, parts, strict=True) if role}
        for header, parts in grid.items()
    }
