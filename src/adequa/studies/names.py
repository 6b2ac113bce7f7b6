"""Names of studies and projects, and references of the form `name~id`, which distinguish equal names."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Protocol, TypeVar

from adequa.errors import InputError

# A name cannot contain it, and a URL needs no escape for it.
_SEPARATOR = "~"


class _Named(Protocol):
    @property
    def id(self) -> int: ...

    @property
    def name(self) -> str: ...


NamedT = TypeVar("NamedT", bound=_Named)


def validate_name(name: str, noun: str) -> str:
    """Return `name` stripped and normalized. Raises InputError, which mentions `noun`, if it is invalid."""
    name = unicodedata.normalize("NFC", name.strip())
    if not re.fullmatch(r"\w[\w .+-]{0,79}", name):
        raise InputError(
            f"A {noun}'s name is a letter or digit, then up to 79 letters, digits, spaces and . + - _"
        )
    return name


def format_reference(name: str, record_id: int) -> str:
    return f"{name}{_SEPARATOR}{record_id}"


def select_by_reference(records: Iterable[NamedT], reference: str) -> list[NamedT]:
    """Return the records that `reference` matches. An id takes precedence over the name."""
    name, separator, record_id = unicodedata.normalize("NFC", reference).partition(_SEPARATOR)
    return [
        record for record in records if (str(record.id) == record_id if separator else record.name == name)
    ]
