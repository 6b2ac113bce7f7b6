"""XML parsing helpers for the XLIFF, TMX and WMT readers. Entities are never expanded, and nothing is
fetched.
"""

import re
from collections.abc import Callable
from typing import Any

from adequa.errors import InputError
from adequa.formats.tables.source import DecodedFile

_TAG = re.compile(r"(?s)<!--.*?(?:-->|\Z)|<\?.*?(?:\?>|\Z)|<(?:\w+:)?(xliff|tmx|dataset)\b([^<>]*)")


def find_root_tag(file: DecodedFile) -> tuple[str, str]:
    """Return the name and the attribute text of the root element. Raises InputError for other XML."""
    text = file.text
    root = next((tag for tag in _TAG.finditer(text) if tag[1]), None)  # and not in a comment
    if root is None:
        raise InputError(
            f"{file.name} is XML, but neither XLIFF nor TMX, nor a WMT test set. Save it as one of them, "
            "or as CSV."
        )
    reject_entities(file, root.start())
    return root[1], root[2]


def reject_entities(file: DecodedFile, end: int) -> None:
    """Raise InputError if the first `end` characters of `file` define an entity."""
    if "<!ENTITY" in file.text[:end]:
        raise InputError(
            f"{file.name} defines entities, which adequa does not expand. Export it without them."
        )


def parse_xml(file: DecodedFile, parse: Callable[[bytes], Any]) -> Any:
    declaration = re.match(
        r"""\s*<\?xml[^>]*\sencoding\s*=\s*["']((?!utf)[\w.-]+)""", file.head, re.IGNORECASE
    )
    text = file.get_text_as_declared(declaration[1] if declaration else None)
    text = re.sub(r"\A(\s*)<\?xml[^>]*\?>", r"\1", text)  # the parser is given UTF-8
    try:
        return parse(text.encode())
    except SyntaxError as error:
        raise InputError(
            f"{file.name}, line {error.lineno}: this is not valid XML ({error.msg}). Export it again."
        ) from None
    except (AssertionError, AttributeError, KeyError, StopIteration, TypeError, ValueError):
        raise InputError(f"{file.name} lacks a part that its format requires. Export it again.") from None
