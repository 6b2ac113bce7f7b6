"""Parses JSON Lines and JSON arrays into text cells."""

import json
import re
from dataclasses import replace
from typing import Any

import polars as pl

from adequa.errors import InputError
from adequa.formats.tables.frames import read_frame, replace_empty_with_null
from adequa.formats.tables.grid import Grid, check_padded_size, check_size
from adequa.formats.tables.source import DecodedFile, build_nesting_error, check_nesting, normalize_newlines

# Numbers stay as written, so that the id 1.10 does not become 1.1; but 12.0 from pandas is the id 12.
_DECODER = json.JSONDecoder(
    parse_float=lambda number: number.removesuffix(".0"),
    parse_int=str,
    parse_constant=lambda word: None if word == "NaN" else word,
    strict=False,
)
_STRING = r'"(?:[^"\\\n]|\\[^u]|\\u[^dD]|\\u[dD][0-7]|\\u[dD][89abAB]..\\u[dD][c-fC-F])*"'
_PLAIN_VALUE = rf"{_STRING}|-?[0-9]{{1,18}}(?:\.(?:0|[0-9]{{0,20}}[1-9]))?|true|false|null"
_BETWEEN_VALUES = re.compile(r"(?:[\s,\ufeff]|(?:#|//).*)*+")


def read_json(file: DecodedFile) -> Grid:
    """Parse JSON Lines, or one array of objects, which may be the only array in a wrapper object.

    Raises InputError if the JSON is invalid or a record is not an object.
    """
    if (grid := _read_flat_json_lines(file)) is not None:
        return grid
    name = file.name
    lines, records = parse_json_values(file)
    unit = "line"
    if len(records) == 1 and (inner := _unwrap_records(records[0])) is not None:
        check_nesting(records[0], name)
        lines, records, unit = list(range(1, len(inner) + 1)), inner, "record"
    for line, record in zip(lines, records, strict=True):
        if not isinstance(record, dict):
            raise InputError(f'{name}, {unit} {line}: expected an object, such as {{"item": "1"}}.')
    header = list(dict.fromkeys(field for record in records for field in record))
    check_padded_size(name, len(records), len(header), len(file.utf8))
    try:
        cells = [
            _build_text_column(name, f"column_{index}", [record.get(field) for record in records])
            for index, field in enumerate(header)
        ]
        "".join(header).encode()
    except UnicodeEncodeError:
        raise build_surrogate_error(name) from None
    return Grid(header, pl.DataFrame(cells), pl.Series(lines, dtype=pl.UInt32), unit)


def build_surrogate_error(name: str) -> InputError:
    return InputError(f"{name} holds half of a \\u escape pair. Write it again as UTF-8.")


def _read_flat_json_lines(file: DecodedFile) -> Grid | None:
    """Parse JSON Lines with Polars (the fast path).

    Return None unless every line is a flat object with the same keys as the first line.
    """
    first, _, rest = file.head.partition("\n")
    header = re.findall(rf"({_STRING}): ?(?:{_PLAIN_VALUE})[,}}]", first)
    if not rest or not 0 < len(header) <= 50 or not all(re.fullmatch(r'"[\w .-]+"', each) for each in header):
        return None
    fields = ", ?".join(f"{each.replace('.', '[.]')}: ?(?:{_PLAIN_VALUE})" for each in header)
    is_plain = pl.col("line").str.contains(rf"\A\{{{fields}\}}\z").all()
    try:
        if not pl.scan_lines(file.utf8).select(is_plain).collect(engine="streaming").item():
            return None
        check_size(file.name, file.utf8.count(b"\n"), len(header))
        frame = pl.read_ndjson(file.utf8, schema={each[1:-1]: pl.String for each in header})
    except pl.exceptions.PolarsError:
        return None
    grid = read_frame(file.name, frame)
    return replace(grid, lines=grid.lines + 1, unit="line")


def is_json(file: DecodedFile) -> bool:
    text = file.head
    start = _find_next_value(text, 0)
    if file.name.lower().endswith((".json", ".jsonl", ".ndjson")):
        return text.startswith(("[", "{"), start)
    return re.match(r'(\[\s*)?\{\s*"', text[start : start + 200]) is not None


def _find_next_value(text: str, position: int) -> int:
    between = _BETWEEN_VALUES.match(text, position)
    return between.end() if between else position


def parse_json_values(file: DecodedFile) -> tuple[list[int], list[Any]]:
    """Return the starting line numbers of all top-level JSON values, and the values.

    Raises InputError for invalid JSON, and LimitError if it is nested too deeply.
    """
    name, text = file.name, normalize_newlines(file.text)
    lines, values, line, previous_start, end = [], [], 1, 0, 0
    try:
        while (start := _find_next_value(text, end)) < len(text):
            line, previous_start = line + text.count("\n", previous_start, start), start
            value, end = _DECODER.raw_decode(text, start)
            lines.append(line)
            values.append(value)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{name}, line {error.lineno}: this is not valid JSON ({error.msg}, at character "
            f"{error.colno}). Correct or remove the line."
        ) from None
    except RecursionError:
        raise build_nesting_error(f"{name}, line {line}") from None
    return lines, values


def _unwrap_records(value: Any) -> list[Any] | None:
    if isinstance(value, dict):
        tables = [each for each in value.values() if isinstance(each, list) and each]
        return tables[0] if len(tables) == 1 and isinstance(tables[0][0], dict) else None
    return value if isinstance(value, list) else None


def _build_text_column(name: str, header: str, values: list[Any]) -> pl.Series:
    def serialize_value(value: Any) -> str:
        if isinstance(value, bool):
            return "true" if value else "false"
        check_nesting(value, name)
        return json.dumps(value, ensure_ascii=False)

    texts = [value if value is None or type(value) is str else serialize_value(value) for value in values]
    return replace_empty_with_null(pl.Series(header, texts, dtype=pl.String))
