"""Writes the inline elements of XLIFF and TMX as the tags that `adequa.text.inline_codes` recognises."""

import re
from collections import Counter
from typing import Any

from adequa.text.inline_codes import is_code

Element = Any

_OPENING, _CLOSING, _STANDALONE = "<{}>", "</{}>", "<{}/>"
_FORMS = {
    **dict.fromkeys(("bpt", "bx", "sc"), _OPENING),
    **dict.fromkeys(("ept", "ex", "ec"), _CLOSING),
    **dict.fromkeys(("x", "ph", "it", "ut"), _STANDALONE),
}
_PAIRED = {"g", "pc", "hi"}
_ISOLATED_FORMS = {"open": _OPENING, "begin": _OPENING, "close": _CLOSING, "end": _CLOSING}
_MAX_HINT_CHARS = 60


class TagWriter:
    """Names the inline elements of one unit, first those of its source and then those of its target.

    An element is written as its original code, such as <b> or %s, if the file has it. Otherwise it is named
    for its type and id, as in <link1>. A target element with only an id is written like the source's.
    """

    def __init__(self) -> None:
        self._names: dict[tuple[bool, str], str] = {}
        self._codes: dict[tuple[str, str], str] = {}
        self._anonymous_counts: Counter[str] = Counter()
        self._pair_ids: dict[str, str] = {}

    def start_text(self) -> None:
        self._anonymous_counts.clear()

    def format_element(self, element: Element, tag: str, content: str) -> str:
        """Return the text of the inline `element`, whose local name is `tag` and whose text is `content`."""
        if tag in _PAIRED:
            identifier = self._get_id(element, tag)
            start = self._format_code(element, _OPENING, identifier, _get_original(element, "Start"))
            return (
                start
                + content
                + self._format_code(element, _CLOSING, identifier, _get_original(element, "End"))
            )
        if tag not in _FORMS:  # An annotation, such as <mrk>, is no part of the original file.
            return content
        form = _ISOLATED_FORMS.get(element.get("pos"), _FORMS[tag])
        original = _get_original(element, "") or "".join(element.itertext())
        return self._format_code(element, form, self._get_id(element, tag), original.strip())

    def _get_id(self, element: Element, tag: str) -> str:
        # TMX pairs <bpt> with <ept> by `i`, and matches the languages' tags by `x`.
        if (pair_id := element.get("i")) is not None:
            if tag == "bpt":
                self._pair_ids[pair_id] = element.get("x") or pair_id
            return str(self._pair_ids.get(pair_id, pair_id))
        if identifier := next(filter(None, map(element.get, ("startRef", "rid", "id", "x"))), None):
            return str(identifier)
        self._anonymous_counts[tag] += 1
        return str(self._anonymous_counts[tag])

    def _format_code(self, element: Element, form: str, identifier: str, original: str) -> str:
        if not is_code(original) and (form, identifier) in self._codes:
            return self._codes[form, identifier]
        code = original
        if not is_code(original):
            type_name = element.get("ctype") or element.get("subType") or element.get("type") or ""
            type_name = re.sub(r"^x-|.*:|[^A-Za-z]", "", type_name) or ("x" if form == _STANDALONE else "g")
            suffix = re.sub(r"\W", "_", identifier if identifier.isdecimal() else f"-{identifier}")
            name = self._names.setdefault((form == _STANDALONE, identifier), type_name + suffix)
            hint = " ".join(original.replace('"', "'").split())[:_MAX_HINT_CHARS]
            code = form.format(f'{name} text="{hint}"' if hint and form == _STANDALONE else name)
        self._codes.setdefault((form, identifier), code)
        return code


def _get_original(element: Element, position: str) -> str:
    """Return the original code that the attributes of `element` give. `position` is "Start", "End" or ""."""
    if reference := element.get(f"dataRef{position}"):
        for unit in element.iterancestors("{*}unit"):
            for data in unit.iterfind("{*}originalData/{*}data"):
                if data.get("id") == reference:
                    return "".join(data.itertext())
    names = ("equiv-text", f"disp{position}", f"equiv{position}")
    return str(next(filter(None, map(element.get, names)), ""))
