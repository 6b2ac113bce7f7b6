"""Readers that detect other tools' file formats by content and convert them to adequa's columns."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from adequa.errors import InputError, Setting, format_command
from adequa.formats.external import segment_scores
from adequa.formats.external.converted_table import ConvertedTable
from adequa.formats.external.input_file import InputFile
from adequa.formats.external.readers import (
    TABLE_HEADERS,
    TABLE_READERS,
    TEXT_READERS,
    ReadFunctionName,
    try_readers,
)
from adequa.formats.tables.reader import Table, TableSource, load_source
from adequa.formats.tables.source import DecodedFile, Source, Upload, resolve_path

_PROTOCOL_SETTINGS = ("criteria", "severities", "categories", "weights", "side_by_side")


def read_ratings_table(source: TableSource | DecodedFile, expected: Iterable[str]) -> ConvertedTable:
    """Read a ratings file, converting it if another tool wrote it. Raises InputError for a file of items."""
    file = InputFile(load_source(source), {*expected, *TABLE_HEADERS})
    if (converted := try_readers(TEXT_READERS, "read_ratings", file)) is not None:
        return converted
    if try_readers(TEXT_READERS, "read_items", file) is not None:
        raise InputError(
            f"{file.decoded.name} holds translations to rate, and no ratings. Make a study of it with "
            f"`{format_command('new', 'NAME', Setting('from', 'FILE'))}`, "
            "or name the file that has the scores."
        )
    return _read_as_table("read_ratings", file)


def read_gold_table(source: TableSource, expected: Iterable[str]) -> Table:
    """Read gold scores from a .seg.score file or any tool's ratings file."""
    content = load_source(source)
    converted = segment_scores.read_segment_scores(content) if isinstance(content, DecodedFile) else None
    return (converted or read_ratings_table(content, expected)).table


def read_items_table(
    source: TableSource | DecodedFile,
    expected: Iterable[str],
    columns: Mapping[str, str] | None,
    is_localisation: bool = False,
) -> ConvertedTable:
    """Read a file of items. The result has `settings` only if a reader has mapped all its columns."""
    file = InputFile(load_source(source), {*expected, *TABLE_HEADERS}, columns or {}, is_localisation)
    return try_readers(TEXT_READERS, "read_items", file) or _read_as_table("read_items", file)


def _read_as_table(function_name: ReadFunctionName, file: InputFile) -> ConvertedTable:
    converted = try_readers(TABLE_READERS, function_name, file) or ConvertedTable(file.table)
    return replace(converted, warnings=(*file.table.warnings, *converted.warnings))


def read_study_settings(
    source: Source, columns: Mapping[str, str] | None = None, is_localisation: bool = False
) -> dict[str, Any]:
    """Return the study settings in another tool's file, under study-file keys, or {} for other files.

    The key `notes` lists warnings about content that was dropped or has no counterpart.
    """
    # A pipe can be read only once, and the items are still to be read.
    if not isinstance(source, Upload) and not resolve_path(source).is_file():
        return {}
    file = InputFile(load_source(source), TABLE_HEADERS, columns or {}, is_localisation)
    converted = try_readers(TEXT_READERS, "read_items", file)
    if converted is None and "severity" in file.head.partition("\n")[0].lower():  # MQM in CSV or JSON Lines
        converted = try_readers(TABLE_READERS, "read_items", file)
    return {**(converted.settings or {}), "notes": list(converted.warnings)} if converted else {}


def merge_settings(
    file_settings: Mapping[str, Any], user_settings: Mapping[str, Any]
) -> tuple[dict[str, Any], list[str]]:
    """Override the result of `read_study_settings` with `user_settings`. Return it and the warnings."""
    settings = dict(file_settings)
    notes = list(settings.pop("notes", []))
    if user_settings.keys() & {"source_language", "target_language"}:
        settings.pop("pair", None)
    changed = {
        name
        for name in user_settings
        if name not in settings or str(user_settings[name]).lower() != str(settings[name])
    }
    dependent_keys = ["tutorial"] if changed & {"protocol", "against", *_PROTOCOL_SETTINGS} else []
    dependent_keys += _PROTOCOL_SETTINGS if "protocol" in changed else ()
    if dropped := [name for name in dependent_keys if settings.pop(name, None) and name not in user_settings]:
        notes.append(f"The file's {', '.join(dropped)} cannot go with your settings, and will not be used.")
    return settings | dict(user_settings), notes
