"""The input of the external format readers, with each parsed representation cached."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from adequa.formats.tables.columns import normalize_header
from adequa.formats.tables.json_files import is_json, parse_json_values
from adequa.formats.tables.reader import Frame, Table, read_table
from adequa.formats.tables.source import DecodedFile, Upload, normalize_newlines

_XML_START = re.compile(r"\s*<(\?xml|!DOCTYPE (tmx|xliff)|!--|(\w+:)?(xliff|tmx|dataset)\b)")


@dataclass(frozen=True)
class InputFile:
    """A file to read. `expected` lists the headers that locate `table`; `columns` is the column mapping."""

    content: DecodedFile | Upload | Frame
    expected: Collection[str] = ()
    columns: Mapping[str, str] = field(default_factory=dict)
    # Whether to keep inline tags, untranslated units, keys and length limits, for a localisation review.
    is_localisation: bool = False

    @property
    def decoded(self) -> DecodedFile:
        """The file's text, which is empty for a workbook, Parquet or a frame."""
        return self.content if isinstance(self.content, DecodedFile) else DecodedFile("", b"")

    @cached_property
    def head(self) -> str:
        return normalize_newlines(self.decoded.head)

    @cached_property
    def table(self) -> Table:
        return read_table(self.content, self.expected)

    @cached_property
    def json(self) -> tuple[list[int], list[Any]]:
        """The line numbers and values of the top-level JSON values. Numbers are strings."""
        return parse_json_values(self.decoded)

    @cached_property
    def is_json(self) -> bool:
        return is_json(self.decoded)

    @property
    def is_xml(self) -> bool:
        return _XML_START.match(self.head) is not None

    def has_json_keys(self, *names: str) -> bool:
        """Return whether the file is JSON and contains all `names` as keys, by a text search without parsing.

        The first name must occur in `head`, so that other files are rejected quickly.
        """
        if not self.is_json or f'"{names[0]}"' not in self.head:
            return False
        return all(re.search(rf'"{name}"\s*:'.encode(), self.decoded.utf8) for name in names)

    def has_headers(self, *names: str) -> bool:
        return {normalize_header(name) for name in names} <= {
            normalize_header(header) for header in self.table.frame.columns
        }
