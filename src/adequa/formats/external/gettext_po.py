"""Reader for gettext PO files. Each translated message, and each plural form, becomes one item."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from translate.storage.pypo import pofile

from adequa.errors import InputError, Message, Setting
from adequa.formats.external.converted_table import (
    ConvertedTable,
    WarningCollector,
    add_line_column,
    add_warning,
    build_converted_table,
    build_partial_table,
)
from adequa.formats.external.input_file import InputFile
from adequa.formats.external.language_choice import get_pair_settings, normalize_language
from adequa.formats.tables.source import normalize_newlines

_CHARSET = re.compile(r'(?im)^("Content-Type:.*charset=)([\w.-]+)')


def read_items(file: InputFile) -> ConvertedTable:
    name = file.decoded.name
    declaration = _CHARSET.search(file.head)
    text = file.decoded.get_text_as_declared(declaration[2] if declaration else None)
    text = _CHARSET.sub(r"\1UTF-8", normalize_newlines(text), count=1)
    try:
        store = pofile.parsestring(text.encode())  # type: ignore[no-untyped-call]
    except ValueError as error:
        raise InputError(
            f"{name} is not a valid PO file. {error}. Correct it, or check it with msgfmt."
        ) from None
    warnings = WarningCollector(name, "line")
    partial_table = build_partial_table(
        name, "line", list(_build_rows(store, warnings, file.is_localisation)), warnings
    )
    header = store.parseheader()
    source, target = (normalize_language(header.get(each)) for each in ("X-Source-Language", "Language"))
    settings = get_pair_settings(source or "en", target.partition("@")[0])
    if settings and not source:  # gettext's convention
        partial_table = add_warning(
            partial_table, Message("its source language is English, unless you give ", Setting("pair"), ".")
        )
    return replace(
        build_converted_table(partial_table, add_line_column(partial_table.table)), settings=settings
    )


def _build_rows(store: Any, warnings: WarningCollector, is_localisation: bool) -> Iterator[dict[str, Any]]:
    """Yield a row per translation. Its id is the message number, plus any plural index, as in "12:1"."""
    messages = [unit for unit in store.units if not unit.isheader() and not unit.isobsolete()]
    for number, message in enumerate(messages, 1):
        line, is_plural = message.line_number or 1, message.hasplural()
        sources, targets = (
            [str(text) for text in side.strings] if is_plural else [str(side)]
            for side in (message.source, message.target)
        )
        if message.isfuzzy() and is_localisation:
            warnings.add("reviewed as untranslated, as it is marked fuzzy, so gettext does not use it", line)
            targets = [""] * len(targets)
        elif message.isfuzzy():
            warnings.add("left out, as it is marked fuzzy, so gettext does not use it", line)
            continue
        for index, target in enumerate(targets):
            # A language with a single form, such as Japanese, translates the plural.
            source = sources[-1 if index or len(targets) == 1 else 0]
            if not source.strip() or not (target.strip() or is_localisation):
                warnings.add("left out, as it has no translation or no source", line)
                continue
            yield {
                "line": line,
                "segment": f"{number}:{index}" if is_plural else number,
                "source": source,
                "translation": target,
                "note": "\n".join(filter(None, (message.getcontext(), message.getnotes()))) or None,
            } | (_get_review_details(message, index if is_plural else None) if is_localisation else {})


def _get_review_details(message: Any, plural_index: int | None) -> dict[str, str | None]:
    """Return the key, note and `max-length` flag of `message`. Without a context, its location is the key."""
    key = message.getcontext() or next(iter(message.getlocations()), f"line {message.line_number or 1}")
    limit = re.search(r"\bmax-length:([0-9]{1,9})\b", "".join(message.typecomments))
    return {
        "key": key if plural_index is None else f"{key}[{plural_index}]",
        "note": message.getnotes() or None,
        "max_length": limit[1] if limit else None,
    }
