"""Language negotiation and translated strings for the participant page."""

import json
import re
from functools import cache
from pathlib import Path
from typing import Any

from fastapi import Request

from adequa import web
from adequa.text.languages import get_text_direction

# Set by the page's language selector.
LANGUAGE_COOKIE = "adequa_language"

_STRINGS_DIRECTORY = Path(web.__file__).with_name("static") / "participant" / "strings"


@cache
def list_interface_languages(kind: str = "") -> tuple[str, ...]:
    """Return the languages that have a strings file for `kind`, or a common file if `kind` is empty."""
    names = (path.stem.rpartition(".") for path in _STRINGS_DIRECTORY.glob("*.json"))
    return tuple(sorted(language for prefix, _, language in names if prefix == kind))


def negotiate_language(
    request: Request, kind: str = "", fixed_language: str | None = None, assigned_language: str | None = None
) -> str:
    """Return the first supported language, or "en" if there is none.

    The order is `fixed_language`, the language cookie, `assigned_language`, then Accept-Language.
    """
    accepted_languages = re.findall(r"(?:^|,) *([a-z]+)", request.headers.get("accept-language", "").lower())
    candidates = (
        fixed_language,
        request.cookies.get(LANGUAGE_COOKIE),
        (assigned_language or "").partition("-")[0],
        *accepted_languages,
    )
    return next((candidate for candidate in candidates if candidate in list_interface_languages(kind)), "en")


@cache
def load_strings(language: str, kind: str = "") -> dict[str, Any]:
    """Return the interface strings for `language`, with English as the fallback.

    The strings of the study kind `kind` override the common ones.
    """
    names = (f"{prefix}.{tag}".lstrip(".") for tag in ("en", language) for prefix in ("", kind))
    files = (json.loads((_STRINGS_DIRECTORY / f"{name}.json").read_bytes()) for name in names)
    return {key: text for file in files for key, text in file.items()}


def build_language_context(language: str) -> dict[str, Any]:
    return {
        "language": language,
        "direction": get_text_direction(language),
        "strings": load_strings(language),
    }
