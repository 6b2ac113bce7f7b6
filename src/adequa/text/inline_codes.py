"""Inline codes in a text: markup tags, and printf or brace placeholders. Offsets count code points."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Literal

_ATTRIBUTE_VALUE = r"""=(?:"[^"]*"|'[^']*'|[^\s<>"']+)"""
# Valid in Polars too. The first attribute needs a value, so that "a <b and c> d" is plain text.
TAG_PATTERN = (
    rf"</?[A-Za-z0-9][\w:.-]*(?:\s+[\w:.-]+{_ATTRIBUTE_VALUE}(?:\s+[\w:.-]+(?:{_ATTRIBUTE_VALUE})?)*)?\s*/?>"
)

_PRINTF = r"%(?:\d+\$|\(\w+\))?[-+#0]?(?:\d{1,3}|\*)?(?:\.\d+)?(?:hh|ll|[hlLzjt])?[diufFeEgGxXoscp@]"
_PLACEHOLDER = "|".join(
    (
        r"\{\{[^{}]*\}\}",
        r"[$%]?\{[\w.]*(?:[:!,][^{}]*)?\}",
        # After a digit, "%" is a percentage, as in "50%off".
        rf"(?<!\d){_PRINTF}",
        r"%[1-9](?![\d$]|[.,]\d)",
    )
)
_CODE = re.compile(rf"%%|(?P<code>{TAG_PATTERN}|{_PLACEHOLDER})")
_ICU_HEAD = r"\{\s*\w+\s*,\s*(?:plural|select|selectordinal)\s*,"
# In an ICU message, the braces after a selector such as "one" enclose text and not a placeholder.
_ICU_SELECTOR = (
    r"(?<=,)\s*(?:offset:\d+\s+)?=?\w+\s*\{|(?<=\})\s*(?:=\d+|zero|one|two|few|many|other|(?:fe)?male)\s*\{"
)
_ICU_CODE = re.compile(rf"{_ICU_SELECTOR}|(?P<code>{_ICU_HEAD}|{TAG_PATTERN}|\{{\w+(?:,[^{{}}]*)?\}})")
_TAG = re.compile(TAG_PATTERN)
_POSITION = re.compile(r"^%\d+\$")


@dataclass(frozen=True)
class CodeIssue:
    type: Literal["missing", "extra", "unpaired"]
    code: str


def find_codes(text: str) -> list[tuple[int, int]]:
    """Return the start and end offset of each tag and placeholder in `text`."""
    pattern = _ICU_CODE if _is_icu_message(text) else _CODE
    return [match.span() for match in pattern.finditer(text) if match["code"]]


def is_code(text: str) -> bool:
    return find_codes(text) == [(0, len(text))]


def remove_tags(text: str) -> str:
    return _TAG.sub("", text)


def compare_codes(source: str, translation: str) -> list[CodeIssue]:
    """Return the codes that `translation` lacks or adds, and the tags that it opens or closes out of order.

    Codes may move. Tags are compared by name, since attributes such as `alt` and `href` are localised.
    """
    expected, actual = (
        [text[start:end] for start, end in find_codes(text)] for text in (source, translation)
    )
    has_positions = all(any(map(_POSITION.match, codes)) for codes in (expected, actual))

    def get_key(code: str) -> str:
        if code.startswith("<"):
            return re.split(r"(?<=\w)[\s/>]", code)[0].lower()
        return "".join(code.split()) if has_positions else _POSITION.sub("%", "".join(code.split()))

    def subtract(codes: list[str], others: list[str]) -> list[str]:
        surplus = Counter(map(get_key, codes)) - Counter(map(get_key, others))
        if _is_icu_message(source):  # Languages differ in their number of plural forms.
            surplus = Counter(set(map(get_key, codes)) - set(map(get_key, others)))
        examples = {get_key(code): code for code in codes}
        return [examples[key] for key in surplus.elements()]

    missing, extra = subtract(expected, actual), subtract(actual, expected)
    # A tag may be unpaired in the source too, like <br> or half of a pair that spans two segments.
    explained = {*map(get_key, (*_find_unpaired_tags(expected), *extra))}
    unpaired = [tag for tag in _find_unpaired_tags(actual) if get_key(tag) not in explained]
    return [
        *(CodeIssue("missing", code) for code in missing),
        *(CodeIssue("extra", code) for code in extra),
        *(CodeIssue("unpaired", code) for code in unpaired),
    ]


def _is_icu_message(text: str) -> bool:
    return re.search(_ICU_HEAD, text) is not None


def _find_unpaired_tags(codes: list[str]) -> list[str]:
    """Return the tags in `codes` that have no partner, or whose pair overlaps another pair."""
    open_tags: list[tuple[str, str]] = []
    unpaired = []
    for code in codes:
        if not code.startswith("<") or code.endswith("/>"):
            continue
        name = re.split(r"[\s>]", code.lstrip("</"))[0].lower()
        if not code.startswith("</"):
            open_tags.append((name, code))
        elif any(name == open_name for open_name, _ in open_tags):
            while (innermost := open_tags.pop())[0] != name:
                unpaired.append(innermost[1])
        else:
            unpaired.append(code)
    return unpaired + [code for _, code in open_tags]
