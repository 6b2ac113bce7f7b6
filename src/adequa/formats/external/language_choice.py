"""Selects one language pair from a file that holds several, by the caller's `source` and `translation`."""

from collections.abc import Iterable, Mapping
from typing import Any

from langcodes import tag_is_valid

from adequa.errors import InputError, Message, Setting
from adequa.formats.tables.columns import format_truncated_list

LanguagePair = tuple[str, str]


def normalize_language(tag: str | None) -> str:
    return (tag or "").strip().lower().replace("_", "-")


def match_language(requested: str, languages: Iterable[str]) -> list[str]:
    """Return the tag `requested` if it is in `languages`, or else those that add or omit subtags ("en-gb",
    "en").
    """
    tag, languages = normalize_language(requested), list(dict.fromkeys(languages))
    related = [each for each in languages if each.startswith(f"{tag}-") or tag.startswith(f"{each}-")]
    return [tag] if tag in languages else related


def select_language_pair(
    name: str, pairs: Iterable[LanguagePair], columns: Mapping[str, str]
) -> LanguagePair:
    """Return the one of `pairs` that matches the languages `columns["source"]` and `columns["translation"]`.

    Raises InputError if none or several match.
    """
    pairs = candidates = list(dict.fromkeys(pairs))
    for index, role in enumerate(("source", "translation")):
        if columns.get(role):
            languages = match_language(columns[role], (pair[index] for pair in candidates))
            candidates = [pair for pair in candidates if pair[index] in languages]
    if len(candidates) != 1:
        languages = sorted({language for pair in pairs for language in pair})
        raise InputError(
            Message(
                f"{name} has the languages {format_truncated_list(languages, 40)}, and a study has two. "
                "Choose them ",
                Setting("columns", {"source": "LANGUAGE", "translation": "LANGUAGE"}, "with"),
                ".",
            )
        )
    return candidates[0]


def get_pair_settings(source: str | None, target: str | None) -> dict[str, Any]:
    """Return the study settings that name this language pair, or none if a tag is missing or invalid."""
    is_valid = all(tag and tag_is_valid(tag) for tag in (source, target))
    return {"pair": f"{source}:{target}"} if is_valid else {}
