"""Maps BCP 47 tags to a service's language codes, and detects language varieties that it lacks."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from langcodes import Language, tag_distance


class ResolvedPair(NamedTuple):
    """The codes that an engine sends for a language pair."""

    source_code: str
    target_code: str
    # The tag of what the engine would write instead, if it lacks the requested target variety.
    substitute: str | None = None


@dataclass(frozen=True)
class LanguageCodes:
    """A map from BCP 47 tags to a service's language codes.

    A tag that is not listed maps to its language subtag.
    """

    codes: Mapping[str, str]
    # Varieties that the service accepts only as a target. These take precedence over `codes`.
    target_codes: Mapping[str, str] = field(default_factory=dict)

    def with_target_codes(self, overrides: Mapping[str, str]) -> Self:
        return replace(self, target_codes={**self.target_codes, **overrides})

    def resolve(self, source: str, target: str) -> ResolvedPair:
        target_codes = {**self.codes, **self.target_codes}
        source_key, target_key = _find_key(source, self.codes), _find_key(target, target_codes)
        return ResolvedPair(
            self.codes.get(source_key, source_key),
            target_codes.get(target_key, target_key),
            None if is_covered_by(target, target_key) else target_key,
        )


def is_covered_by(tag: str, written_tag: str) -> bool:
    """Return whether text in `written_tag` is in the variety `tag`: `fr` covers `fr-FR`, not `fr-CA`."""
    requested, written = Language.get(tag), Language.get(written_tag)
    if requested.maximize().script != written.maximize().script or requested.variants != written.variants:
        return False
    # Chinese varieties differ by script, and plain `ar` is Modern Standard Arabic, which has no country.
    if requested.territory is None or requested.language == "zh":
        return True
    default_region = "001" if written_tag == "ar" else written.maximize().territory
    return default_region in (requested.territory, _get_parent_region(requested))


def _find_key(tag: str, keys: Collection[str]) -> str:
    """Return the most specific of `keys` that `tag` belongs to, or else its language subtag."""
    language = Language.get(tag)
    subtags = (language.territory, _get_parent_region(language), language.maximize().script)
    candidates = (tag, *(f"{language.language}-{subtag}" for subtag in subtags if subtag))
    return next((key for key in candidates if key in keys), language.language or tag)


def _get_parent_region(language: Language) -> str | None:
    """Return the region whose standard `language` follows (419 for `es-MX`, PT for `pt-AO`), or None."""
    if language.language == "pt" and language.territory not in (None, "BR"):
        return "PT"
    return "419" if language.language == "es" and tag_distance(language, "es-419") <= 1 else None
