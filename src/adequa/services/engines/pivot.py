"""A translation engine that chains two engines through a pivot language."""

from collections.abc import Sequence

from adequa.services.engines.engine import Engine, get_batch_bytes, resolve_languages, translate_texts
from adequa.services.engines.language_codes import ResolvedPair
from adequa.services.http import RejectedError


class PivotEngine:
    def __init__(self, first: Engine, pivot_language: str, second: Engine) -> None:
        self.first, self.pivot_language, self.second = first, pivot_language, second
        self.max_texts, self.max_bytes = first.max_texts, first.max_bytes
        self.batch_bytes = get_batch_bytes(first)

    def resolve_languages(self, source: str, target: str) -> ResolvedPair:
        self._check_pair(source, target)
        source_code = resolve_languages(self.first, source, self.pivot_language).source_code
        return resolve_languages(self.second, self.pivot_language, target)._replace(source_code=source_code)

    def translate(self, texts: Sequence[str], source: str, target: str) -> list[str]:
        self._check_pair(source, target)
        pivot_texts = translate_texts(self.first, texts, source, self.pivot_language, allow_blank=True)
        return translate_texts(self.second, pivot_texts, self.pivot_language, target, allow_blank=True)

    def _check_pair(self, source: str, target: str) -> None:
        if self.pivot_language in (source, target):
            raise RejectedError(
                f"A chain through {self.pivot_language} cannot start or end in that language."
            )
