"""Formatting of pydantic validation errors as sentences, for every interface."""

import re
import reprlib
from collections.abc import Mapping, Sequence
from typing import Any

ErrorDetails = Mapping[str, Any]

IDENTIFIER_PATTERN = r"^\w[\w -]{0,63}$"
URL_PARAMETER_PATTERN = r"^[A-Za-z0-9_.-]{1,64}$"
IDEMPOTENCY_KEY_PATTERN = r"^[A-Za-z0-9_-]{16,64}$"

_PATTERN_REQUIREMENTS = {
    IDENTIFIER_PATTERN: "must be 1 to 64 letters, digits, spaces, hyphens or underscores, "
    "starting with a letter or digit",
    IDEMPOTENCY_KEY_PATTERN: "must be 16 to 64 letters (A to Z), digits, hyphens or underscores",
    URL_PARAMETER_PATTERN: "must be 1 to 64 letters (A to Z), digits, dots, hyphens or underscores",
}
# Each regular expression is matched against the start of an error's type. The fields come from its `ctx`.
_REQUIREMENTS = {
    "int_": "must be a whole number",
    "float_|finite_number": "must be a number",
    "bool_": "must be true or false",
    "string_(type|unicode)": "must be text",
    "date": "must be a date such as 2030-12-31, or a time such as 2030-12-31T18:00",
    "(list|tuple|set|frozen_set)_type": "must be a list",
    "(dict|model|model_attributes|dataclass)_type": "must be a table of keys and values",
    "greater_than_equal": "must be at least {ge}",
    "greater_than": "must be more than {gt}",
    "less_than_equal": "must be at most {le}",
    "less_than": "must be less than {lt}",
    "literal_error|enum": "must be {expected}",
}
# Pydantic puts the name of a union's member into the location, such as `str` or `list[int]`.
_UNION_MEMBER = re.compile(r"(constrained-)?(str|int|float|bool)|[\w-]*\[.*\]")
_MAX_KEY_LENGTH = 40


def describe_errors(errors: Sequence[ErrorDetails], root: str = "The input") -> list[str]:
    """Return one sentence for each location in `errors`. `root` names the value at the empty location."""
    sentences: dict[tuple[str | int, ...], str] = {}
    for error in errors:
        location = tuple(part for part in error["loc"] if not _UNION_MEMBER.fullmatch(str(part)))
        # Pydantic drops a list's invalid entries, and then also reports that too few are left.
        if error["type"] == "too_short" and any(
            known_location[: len(location)] == location for known_location in sentences
        ):
            continue
        sentences.setdefault(location, _describe_error(error, location, root))
    return list(sentences.values())


def _describe_error(error: ErrorDetails, location: Sequence[str | int], root: str) -> str:
    names = [
        f"entry {part + 1}" if isinstance(part, int) else f"`{part[:_MAX_KEY_LENGTH]}`" for part in location
    ]
    subject = names[-1] if names else root
    if len(names) > 1:
        subject = f"In {' of '.join(reversed(names[:-1]))}, {subject}"
    subject = subject[0].upper() + subject[1:]
    if error["type"] == "value_error":
        message = str(error["ctx"]["error"])
        return f"{subject}: {message}" if names else message
    return f"{subject} {_describe_problem(error)}."


def _describe_problem(error: ErrorDetails) -> str:
    context, value = error.get("ctx", {}), error.get("input")
    match error["type"]:
        case "missing":
            return "is missing"
        case "extra_forbidden":
            return "is not a known key"
        case "json_invalid":
            return "is not valid JSON"
        case "string_too_short" | "too_short" if context["min_length"] == 1:
            return "must not be empty"
        case "string_too_short" | "string_too_long" | "too_short" | "too_long":
            unit = "characters" if error["type"].startswith("string") else "entries"
            bound = (
                f"least {context['min_length']}"
                if "min_length" in context
                else f"most {context['max_length']}"
            )
            return f"must have at {bound} {unit}, but has {len(value or ())}"
        case "string_pattern_mismatch":
            requirement = _PATTERN_REQUIREMENTS.get(context["pattern"], "must have another format")
        case error_type:
            templates = (text for pattern, text in _REQUIREMENTS.items() if re.match(pattern, error_type))
            bounds = {
                name: f"{limit:.15g}" if isinstance(limit, float) else limit
                for name, limit in context.items()
            }
            requirement = next(templates, "must have another value").format_map(bounds)
    return (
        f"{requirement}, but is {reprlib.repr(value)}"
        if isinstance(value, str | int | float)
        else requirement
    )
