"""Encodes lists, paths and data frames as the JSON inputs of the HTTP API."""

import base64
import json
import os
from collections.abc import Iterable, Mapping, Set
from datetime import date
from decimal import Decimal
from numbers import Integral
from pathlib import Path
from typing import Any

from adequa.errors import InputError

FilePath = str | os.PathLike[str]
# One text for each segment, as a list or a series, or the path of a file with one on each line.
Lines = FilePath | Iterable[str]
# The path of a table, or a pandas or Polars frame. Where several are allowed, also a list of those.
TableInput = Any

# The keys of a study file that name a further file.
FILE_KEYS = ("mt", "pictures", "glossary")


def serialize_body(body: object) -> bytes:
    """Return `body` as JSON. Raises InputError for a value that JSON cannot represent."""
    # A lone surrogate becomes its JSON escape, which the server treats like one in a file.
    return json.dumps(body, ensure_ascii=False, default=_convert_value).encode(errors="backslashreplace")


def _convert_value(value: object) -> object:
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, Decimal):
        return float(value)
    if hasattr(value, "tolist"):  # NumPy's scalars and arrays
        return value.tolist()
    raise InputError(f"A setting must be a text, a number, a date, a list or a dict, but one is {value!r}.")


def encode_inputs(
    source: Lines | None,
    systems: Mapping[str, Lines] | None,
    reference: Lines | None,
    documents: Lines | None,
    items: TableInput,
    metrics: TableInput,
    columns: Mapping[str, str] | None,
    attachments: TableInput,
) -> dict[str, Any]:
    """Return the request fields for a study's items. Raises InputError if a file or a text is invalid."""
    if systems is not None and not isinstance(systems, Mapping):
        raise InputError(
            f"`systems` must map each system's name to its texts, but is a {type(systems).__name__}.",
            field="systems",
        )
    texts = {"source": source, "reference": reference, "documents": documents}
    return {
        **{key: encode_lines(lines, key) for key, lines in texts.items() if lines is not None},
        "systems": {name: encode_lines(lines, name) for name, lines in (systems or {}).items()},
        "items": encode_tables(items, "items"),
        "metrics": encode_tables(metrics, "metrics"),
        "attachments": encode_tables(attachments, "attachments"),
        "columns": dict(columns or {}),
    }


def encode_lines(lines: Lines, name: str) -> list[str] | dict[str, str]:
    if isinstance(lines, str | os.PathLike):
        return encode_table(lines, name)
    if hasattr(lines, "columns"):
        raise InputError(f"{name!r} must be one column of texts, but is a whole data frame.", field=name)
    # A set has no order, and a mapping would give its keys.
    if isinstance(lines, Set | Mapping) or not isinstance(lines, Iterable):
        raise InputError(
            f"{name!r} must be a list of texts in the segments' order, but is a {type(lines).__name__}.",
            field=name,
        )
    texts = [str(each) if name == "documents" and isinstance(each, Integral) else each for each in lines]
    for number, text in enumerate(texts, 1):
        if not isinstance(text, str):
            raise InputError(f"Entry {number} of {name!r} must be a text, but is {text!r}.", field=name)
    return texts


def encode_tables(tables: TableInput, name: str) -> list[dict[str, str]]:
    tables = tables if isinstance(tables, list | tuple) else [] if tables is None else [tables]
    return [encode_table(table, name) for table in tables]


def encode_table(table: TableInput, name: str) -> dict[str, str]:
    """Return the API's file object for a path, or for a frame as JSON Lines in the file `name`.jsonl."""
    # These modules load Polars, which a client that sends only lists does not need.
    from adequa.formats.tables.reader import read_table
    from adequa.formats.tables.source import read_bytes

    if isinstance(table, str | os.PathLike):
        filename, content = Path(table).name, read_bytes(table)
    else:
        filename, content = f"{name}.jsonl", read_table(table).frame.write_ndjson().encode()
    return {"name": filename, "content": base64.b64encode(content).decode()}
