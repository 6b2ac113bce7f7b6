"""Formatting of errors and warnings for the Python API, where options appear as keyword arguments."""

import copy
import json
from collections.abc import Callable, Sequence
from functools import wraps
from typing import ParamSpec, TypeVar

from adequa.errors import InputError, Setting, render_message
from adequa.formats.tables.mapping import MappingError

P = ParamSpec("P")
T = TypeVar("T")

# The form of the value, for a setting that a message names without one.
_PLACEHOLDERS = {"criteria": "criteria=[...]", "scale": "scale=(low, high)"}


def render_for_library(message: str) -> str:
    """Return `message` with its settings as keyword arguments."""
    return render_message(message, _format_keywords)


def _format_keywords(settings: Sequence[Setting]) -> str:
    return ", ".join(f"{setting.preposition} {_format_keyword(setting)}".lstrip() for setting in settings)


def _format_keyword(setting: Setting) -> str:
    name, value = setting.name, setting.value
    if value is None:
        return _PLACEHOLDERS.get(name, f"`{name}`")
    return f"{name}={value if isinstance(value, bool) else json.dumps(value, ensure_ascii=False)}"


def wrap_public_function(function: Callable[P, T]) -> Callable[P, T]:
    """Wrap `function` so that an InputError names keyword arguments and has no internal traceback."""

    @wraps(function)
    def call_function(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return function(*args, **kwargs)
        except InputError as error:
            rendered_error = copy.copy(error)
            rendered_error.args = (render_for_library(str(error)),)
        if isinstance(rendered_error, MappingError):
            rendered_error.problem = render_for_library(rendered_error.problem)
        raise rendered_error

    call_function.__module__ = "adequa"
    return call_function
