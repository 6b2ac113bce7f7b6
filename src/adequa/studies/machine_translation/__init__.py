"""Machine translation for studies: the configured engines, and a cache that avoids paying twice."""

import hashlib
import json
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import sqlalchemy as sa

from adequa.errors import InputError, Message, Setting
from adequa.formats.tables.source import Upload, read_lines, read_toml
from adequa.services.engines import (
    Engine,
    EngineRegistry,
    check_target_variety,
    iter_text_batches,
    translate_texts,
)
from adequa.services.engines.engine import is_blank_output, resolve_languages
from adequa.services.http import ServiceError
from adequa.studies.input_files import InputFiles
from adequa.studies.machine_translation.tables import machine_translations as cache
from adequa.studies.spending import authorize_engines
from adequa.studies.store import Store, Transaction, get_home_directory
from adequa.text.languages import UNKNOWN

_MAX_CONCURRENT_CALLS = 4
_LOOKUP_BATCH_SIZE = 5000


def get_engine_config_path() -> Path:
    return Path(os.environ.get("ADEQUA_ENGINES") or get_home_directory() / "engines.toml")


def load_configured_engines(max_timeout: float | None = None) -> EngineRegistry:
    path = get_engine_config_path()
    return EngineRegistry(
        read_toml(path) if path.exists() or os.environ.get("ADEQUA_ENGINES") else {}, max_timeout
    )


def translate_texts_with_cache(
    store: Store,
    name: str,
    texts: Sequence[str],
    pair: tuple[str, str],
    on_progress: Callable[[int], object] = lambda count: None,
) -> list[str]:
    """Translate `texts` with the engine `name`, and return the translations in order.

    Each batch is cached on arrival, so a failed run can resume. Personal text must not be passed, since it
    would be cached. Raises ServiceError if the engine fails or returns a blank translation.
    """
    engines = load_configured_engines()
    engine, settings = engines[name], engines.compute_settings_hash(name)
    check_target_variety(engine, name, *pair)
    languages = _get_cache_languages(engine, pair)
    digests = {
        text: hashlib.sha256(json.dumps([settings, languages, text]).encode()).hexdigest() for text in texts
    }
    with store.read() as connection:
        cached = _load_cached_translations(connection, list(digests.values()))
    missing = [text for text, digest in digests.items() if digest not in cached]
    on_progress(len(texts) - len(missing))

    def translate_batch(batch: list[str]) -> dict[str, str]:
        translations = dict(zip(batch, translate_texts(engine, batch, *pair, allow_blank=True), strict=True))
        outputs = {digests[text]: output for text, output in translations.items()}
        store.write(lambda tx: _store_translations(tx, outputs))
        for text, output in translations.items():
            if is_blank_output(text, output):
                raise ServiceError(
                    f"{name} returned a blank translation of text {texts.index(text) + 1:,}, {text[:40]!r}. "
                    "Try again, or leave that text out. The translations so far are cached."
                )
        return outputs

    with ThreadPoolExecutor(_MAX_CONCURRENT_CALLS) as threads:
        for outputs in threads.map(translate_batch, list(iter_text_batches(engine, missing))):
            cached |= outputs
            on_progress(len(outputs))
    return [cached[digests[text]] for text in texts]


def add_engine_outputs(input_files: InputFiles, names: Sequence[str], pair: tuple[str, str]) -> InputFiles:
    """Return `input_files` with one more system for each engine in `names`, named after the engine."""
    authorize_engines(input_files.role, names)
    if input_files.source is None:
        raise InputError("An engine translates a source file with one segment a line. Give one.")
    if UNKNOWN in pair:
        raise InputError(
            Message("An engine needs the language pair, ", Setting("pair", "en-es", "as in"), ".")
        )
    if duplicates := set(names) & input_files.systems.keys():
        raise InputError(f"{min(duplicates)!r} names both an engine and a system. Rename the system.")
    engines, lines, systems = (
        load_configured_engines(),
        read_lines(input_files.source),
        dict(input_files.systems),
    )
    # Detect an unknown engine, a missing key or an unsupported variety before any paid call.
    for name in names:
        check_target_variety(engines[name], name, *pair)
    with Store() as store:
        for name in names:
            outputs = translate_texts_with_cache(store, name, lines, pair, input_files.on_progress)
            systems[name] = Upload(name, join_as_lines(outputs).encode(), encoding="utf-8")
    return replace(input_files, systems=systems)


def join_as_lines(texts: Sequence[str]) -> str:
    """Return one line per text, replacing line breaks inside a text with spaces."""
    return "".join(" ".join(text.splitlines()) + "\n" for text in texts)


def _get_cache_languages(engine: Engine, pair: tuple[str, str]) -> list[str]:
    """Return the codes that `engine` sends for `pair`, with a plain tag for the engine's default variety."""
    codes = (code.lower() for code in resolve_languages(engine, *pair)[:2])
    return [tag if code.partition("-")[0] == tag else code for tag, code in zip(pair, codes, strict=True)]


def _load_cached_translations(connection: sa.Connection, digests: list[str]) -> dict[str, str]:
    parts = (
        digests[start : start + _LOOKUP_BATCH_SIZE] for start in range(0, len(digests), _LOOKUP_BATCH_SIZE)
    )
    results = (connection.execute(sa.select(cache).where(cache.c.digest.in_(part))) for part in parts)
    return {row.digest: row.text for rows in results for row in rows if row.text.strip()}


def _store_translations(tx: Transaction, outputs: dict[str, str]) -> None:
    """Store the `outputs` that are not blank, in place of any entry with the same digest."""
    if rows := [{"digest": digest, "text": text} for digest, text in outputs.items() if text.strip()]:
        tx.execute(sa.delete(cache).where(cache.c.digest.in_([row["digest"] for row in rows])))
        tx.execute(sa.insert(cache), rows)
