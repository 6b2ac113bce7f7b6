"""Maps language and country codes to the choices of Prolific's filters, which have only names."""

import re
from collections.abc import Mapping

import langcodes
from langcodes import Language

from adequa.errors import InputError

COUNTRY_FILTER = "current-country-of-residence"
LANGUAGE_FILTER = "fluent-languages"

# Choices that the Unicode language names do not include.
_TAGS_BY_CHOICE = {"lappish": "se"}
# Prolific has one choice for all written standards of these languages.
_BROADER_TAGS = {"nb": "no", "nn": "no", "ckb": "ku"}
_COUNTRY_ALIASES = {
    "KR": ("Korea", "Korea, Republic of"),
    "CZ": ("Czech Republic",),
    "TR": ("Turkey",),
    "RU": ("Russian Federation",),
}


def find_language_choices(choices: Mapping[str, str], tag: str) -> list[str]:
    """Return the keys of the `choices` that name the language `tag`, or else the nearest broader one.

    For example, Chinese also matches Mandarin, and Dari does not match Farsi if Prolific offers both. Raises
    InputError if no choice matches.
    """
    language = Language.get(tag).prefer_macrolanguage()
    variety = Language.make(language.language, territory=language.territory)
    tags_by_choice_key = {key: _parse_choice(name) for key, name in choices.items()}
    for candidate in (str(variety), language.language, _BROADER_TAGS.get(language.language or "")):
        if keys := [
            key for key, choice_tag in tags_by_choice_key.items() if choice_tag and choice_tag == candidate
        ]:
            return keys
    raise InputError(
        f"Prolific's filter {LANGUAGE_FILTER} has no choice for {language.language_name()} ({tag}). "
        "Give another language, or 'any' to rely on the language test."
    )


def _parse_choice(name: str) -> str | None:
    try:
        tag = _TAGS_BY_CHOICE.get(name.casefold()) or str(langcodes.find(name, "en"))
    except LookupError:
        return None
    return str(Language.get(tag).prefer_macrolanguage())


def find_country_choices(choices: Mapping[str, str], code: str) -> list[str]:
    """Return the keys of the `choices` that name the country `code`. Raises InputError if there is none."""
    name = Language.make(territory=code).territory_name()
    names = set(map(_normalize_country, (name, *_COUNTRY_ALIASES.get(code, ()))))
    if keys := [key for key, choice in choices.items() if _normalize_country(choice) in names]:
        return keys
    raise InputError(
        f"Prolific's filter {COUNTRY_FILTER} has no choice {name!r}, so it cannot select such people."
    )


def _normalize_country(name: str) -> str:
    short_name = re.sub(r" SAR China$| \(Burma\)$", "", name)
    return short_name.replace("&", "and").replace("’", "'").replace("St. ", "Saint ").casefold()
