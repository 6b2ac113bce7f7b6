"""Exception classes for user-facing errors, and messages that each interface formats in its own way.

A message names the cause and the remedy. If the remedy is an option, the message holds it as a `Setting`,
which becomes a flag on the command line, a keyword argument in the library and a form field on a page.
"""

import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any


@dataclass(frozen=True)
class Setting:
    """A reference to an option within a message, independent of the user interface.

    `name` is the option's keyword argument name. If `value` is None, only the name is rendered. `preposition`
    is rendered before the option, and a web page may replace it. `is_quoted` forces shell quoting of the
    value.
    """

    name: str
    value: Any = None
    preposition: str = ""
    is_quoted: bool = False


class Message(str):
    """The text of an error or a warning, made of strings and `Setting`s.

    Its string value, which JSON also holds, is the command line's rendering. Nesting, `+`, `str` and pickling
    keep the settings. An f-string or `join` drops them, so add a prefix with `Message(prefix, message)`.
    """

    parts: tuple[str | Setting, ...]

    def __new__(cls, *parts: str | Setting) -> "Message":
        flattened = tuple(
            each for part in parts for each in (part.parts if isinstance(part, Message) else (part,))
        )
        message = super().__new__(cls, _render_parts(flattened, format_flags))
        message.parts = flattened
        return message

    def __reduce__(self) -> tuple[Any, ...]:
        return Message, self.parts

    def __str__(self) -> "Message":
        return self

    def __add__(self, suffix: str) -> "Message":
        return Message(self, suffix)

    def __radd__(self, prefix: str) -> "Message":
        return Message(prefix, self)

    def removeprefix(self, prefix: str, /) -> str:
        """Remove `prefix`, keeping the settings if it lies within the first part."""
        if self.parts and isinstance(first := self.parts[0], str) and first.startswith(prefix):
            return Message(first.removeprefix(prefix), *self.parts[1:])
        return super().removeprefix(prefix) if self.startswith(prefix) else self


# A renderer formats adjacent settings, which the user is to apply together.
Renderer = Callable[[Sequence[Setting]], str]


def render_message(message: str, renderer: Renderer) -> str:
    """Return `message` with its settings formatted by `renderer`. A plain string is returned unchanged."""
    return _render_parts(message.parts, renderer) if isinstance(message, Message) else message


def _render_parts(parts: Sequence[str | Setting], renderer: Renderer) -> str:
    texts: list[str] = []
    for is_setting, group in groupby(parts, lambda part: isinstance(part, Setting)):
        if is_setting:
            texts.append(renderer([part for part in group if isinstance(part, Setting)]))
        else:
            texts.extend(map(str, group))
    return "".join(texts)


def format_flags(settings: Sequence[Setting]) -> str:
    """Format `settings` as command-line options. This is the command line's renderer."""
    words = []
    for setting in settings:
        words.append(setting.preposition)
        words += [_quote_argument(argument, setting.is_quoted) for argument in _build_arguments(setting)]
    return " ".join(filter(None, words))


def format_command(*arguments: str | Setting) -> str:
    """Return an `adequa` command line with `arguments`. Settings are always formatted as flags."""
    words = (format_flags([each]) if isinstance(each, Setting) else each for each in arguments)
    return " ".join(["adequa", *words])


def _build_arguments(setting: Setting) -> list[str]:
    match setting.name, setting.value:
        case "columns", columns:
            return [part for role, header in columns.items() for part in ("--column", f"{role}={header}")]
        case "criteria", None:
            return ["--criterion"]
        case "criteria", criteria:
            return [part for criterion in criteria for part in ("--criterion", criterion)]
        case "lower_is_better", False:
            return ["--higher-is-better"]
    flag = f"--{setting.name.replace('_', '-')}"
    return [flag] if setting.value is None or setting.value is True else [flag, str(setting.value)]


def _quote_argument(argument: str, is_quoted: bool) -> str:
    """Quote `argument` for a shell. Double quotes are preferred, since Windows shells need them."""
    if re.fullmatch(r"[\w=.:/+-]+", argument) and (argument.startswith("--") or not is_quoted):
        return argument
    return shlex.quote(argument) if re.search(r'["$`\\!]', argument) else f'"{argument}"'


class AdequaError(Exception):
    """The base class of exceptions whose message is displayed to the user.

    `reason` is a machine-readable error code. The participant page uses it to select a localized message.
    `field` names the invalid setting, if one is known.
    """

    reason = "invalid"

    def __init__(self, *args: object, reason: str | None = None, field: str | None = None) -> None:
        super().__init__(*args)
        self.field = field
        if reason:
            self.reason = reason


class InputError(AdequaError, ValueError):
    """A file, table, option or answer is invalid."""


class LimitError(InputError):
    """An input exceeds a documented size limit."""

    reason = "too_large"


class NotFoundError(AdequaError, LookupError):
    """A study, link or participant does not exist, or belongs to another requester."""

    reason = "not_found"


class ForbiddenError(AdequaError):
    """The requester's role does not permit the operation."""

    reason = "forbidden"


class ConflictError(AdequaError):
    """The request is valid, but conflicts with the current state."""

    reason = "conflict"


class StoreError(AdequaError):
    """The database cannot be opened or written."""

    reason = "unavailable"


class ThrottledError(AdequaError):
    """A rate limit was exceeded. `seconds` is the delay after which a retry may succeed."""

    reason = "busy"

    def __init__(self, message: str, seconds: int = 5) -> None:
        super().__init__(message)
        self.seconds = seconds
