"""The engine protocol, and batched translation within an engine's size limits."""

import json
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol

from adequa.errors import InputError, LimitError
from adequa.services.engines.language_codes import ResolvedPair
from adequa.services.http import ServiceError
from adequa.text.languages import get_language_name

_MALFORMED_REPLY_ERRORS = (LookupError, TypeError, AttributeError)
_MALFORMED_REPLY = "The engine's reply is not in the form that its documentation gives."


class Engine(Protocol):
    """A translation engine.

    A plugin is a callable in the entry point group `adequa.engines` that builds one from its settings. Two
    members are optional. `batch_bytes` makes batches smaller than `max_bytes` without limiting a single text.
    `resolve_languages(source, target)` returns a ResolvedPair; without it, any variety is accepted.
    """

    # The limits of one call: the text count, and the total size as UTF-8 JSON.
    max_texts: int
    max_bytes: int

    def translate(self, texts: Sequence[str], source: str, target: str) -> list[str]:
        """Return the translation of each of `texts` from `source` to `target`, which are BCP 47 tags.

        Raises ServiceError on failure. Implementations must be thread-safe.
        """


def get_batch_bytes(engine: Engine) -> int:
    return getattr(engine, "batch_bytes", engine.max_bytes)


def resolve_languages(engine: Engine, source: str, target: str) -> ResolvedPair:
    resolve = getattr(engine, "resolve_languages", ResolvedPair)
    try:
        return resolve(source, target)
    except _MALFORMED_REPLY_ERRORS as error:
        raise ServiceError(_MALFORMED_REPLY) from error


def check_target_variety(engine: Engine, engine_name: str, source: str, target: str) -> None:
    """Raise InputError if `engine` lacks the language variety `target` and would substitute another.

    No text is translated.
    """
    if substitute := resolve_languages(engine, source, target).substitute:
        raise InputError(
            f"The engine {engine_name!r} has no target {target}, {get_language_name(target)}, and would "
            f"write {get_language_name(substitute)} instead. Nothing was translated. Choose another engine, "
            f"or give {substitute} as the target language."
        )


def is_blank_output(text: str, output: str) -> bool:
    """Return whether `output` has no visible character although `text` has a letter or digit."""
    is_invisible = all(
        character.isspace() or unicodedata.category(character) in ("Cc", "Cf") for character in output
    )
    return is_invisible and any(map(str.isalnum, text))


def iter_text_batches(engine: Engine, texts: Iterable[str]) -> Iterator[list[str]]:
    """Yield `texts` in batches within the engine's limits. Raise LimitError for a text over `max_bytes`."""
    batch: list[str] = []
    batch_size = 0
    for text in texts:
        size = len(json.dumps(text, ensure_ascii=False).encode()) + 1
        if size > engine.max_bytes:
            raise LimitError(
                f"A text of {size:,} bytes exceeds this engine's limit of {engine.max_bytes:,} bytes."
            )
        if batch and (len(batch) == engine.max_texts or batch_size + size > get_batch_bytes(engine)):
            yield batch
            batch, batch_size = [], 0
        batch.append(text)
        batch_size += size
    if batch:
        yield batch


def translate_texts(
    engine: Engine, texts: Sequence[str], source: str, target: str, *, allow_blank: bool = False
) -> list[str]:
    """Return the translations of any number of `texts`. Blank and repeated texts are not sent.

    A blank translation of a non-blank text raises ServiceError, unless `allow_blank` is set.
    """
    # Some systems store é decomposed (NFD), which engines treat as a different word.
    texts = [unicodedata.normalize("NFC", text) for text in texts]
    translations: dict[str, str] = {}
    for batch in iter_text_batches(engine, dict.fromkeys(text for text in texts if text.strip())):
        try:
            outputs = engine.translate(batch, source, target)
        except _MALFORMED_REPLY_ERRORS as error:
            raise ServiceError(_MALFORMED_REPLY) from error
        if len(outputs) != len(batch) or not all(isinstance(output, str) for output in outputs):
            raise ServiceError(f"The engine was sent {len(batch)} texts and did not return one for each.")
        # NULs and lone surrogates cannot be cached, so the text would be translated and billed repeatedly.
        storable = (output.replace("\0", "").encode(errors="ignore").decode() for output in outputs)
        translations |= zip(batch, storable, strict=True)
        if not allow_blank and any(is_blank_output(text, translations[text]) for text in batch):
            raise ServiceError("The engine returned a blank translation.")
    return [translations.get(text, "") for text in texts]
