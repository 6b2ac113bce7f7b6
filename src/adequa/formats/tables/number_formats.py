"""Renders a spreadsheet's number under its format code (ECMA-376, 18.8.31), as English Excel displays it."""

import re
from datetime import datetime, timedelta
from decimal import ROUND_HALF_UP, Decimal

# The built-in codes that are the same in every region. Ids 14 and 22 follow the computer's date settings.
BUILTIN_FORMATS = {
    0: "General",
    1: "0",
    2: "0.00",
    3: "#,##0",
    4: "#,##0.00",
    9: "0%",
    10: "0.00%",
    11: "0.00E+00",
    12: "# ?/?",
    13: "# ??/??",
    15: "d-mmm-yy",
    16: "d-mmm",
    17: "mmm-yy",
    18: "h:mm AM/PM",
    19: "h:mm:ss AM/PM",
    20: "h:mm",
    21: "h:mm:ss",
    45: "mm:ss",
    46: "[h]:mm:ss",
    37: "#,##0;(#,##0)",
    38: "#,##0;(#,##0)",
    39: "#,##0.00;(#,##0.00)",
    40: "#,##0.00;(#,##0.00)",
    49: "@",
}

_TOKEN = re.compile(
    r'(?is)"[^"]*"|[\\_*].|\[[^\]]*\]|general|am/pm|[0#?][0#?,]*(?:\.[0#?]*)?|\.[0#?]+|y+|m+|d+|h+|s+|.'
)
_DIGITS = re.compile(r"[0#?][0#?,]*(\.[0#?]*)?|\.[0#?]+")
_DATE_FIELD = re.compile(r"(?i)[ymdhs]+|am/pm|\[(h+|m+|s+)\]")
_COLOR = re.compile(r"(?i)\[(black|blue|cyan|green|magenta|red|white|yellow|color ?\d+)\]")
_CURRENCY_AND_LOCALE = re.compile(r"\[\$([^-\]]*)(?:-([^\]]*))?\]")
_ENGLISH_LOCALE = re.compile(r"(?i)[0-9a-f]{1,2}09|en(-\w+)?")
_SYSTEM_LOCALE = re.compile(r"(?i)f[48]00|x-sys\w+")
_MONTHS = "January February March April May June July August September October November December"
_WEEKDAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"


class _UnsupportedFormatError(ValueError):
    """The displayed text depends on the computer, or on a feature that is not implemented."""


def format_number(value: float, code: str | None, epoch: datetime) -> str | None:
    """Return the text displayed for `value`, or None if it is unknown. `epoch` is the date of serial 0."""
    if code is None:
        return None
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(code):
        if token == ";":
            sections.append([])
        elif not _COLOR.fullmatch(token):
            sections[-1].append(token)
    if any(re.match(r"\[[<>=]", token) for section in sections for token in section):
        return None
    index = 1 if value < 0 and len(sections) > 1 else 2 if value == 0 and len(sections) > 2 else 0
    tokens = sections[index]
    try:
        if any(_DATE_FIELD.fullmatch(token) for token in tokens):
            return _format_date(value, tokens, epoch).strip()
        sign = "-" if value < 0 and index == 0 else ""
        text = _format_decimal(Decimal(f"{abs(value):.15g}"), tokens).strip()
    except (ValueError, ArithmeticError):
        return None
    return sign + text if re.search("[1-9]", text) else text


def is_percent_format(code: str | None) -> bool:
    return "%" in _TOKEN.findall(code or "")


def _format_decimal(value: Decimal, tokens: list[str]) -> str:
    if sum(bool(_DIGITS.fullmatch(token)) for token in tokens) > 1:
        raise _UnsupportedFormatError("a fraction, an exponent or a digit mask")
    value *= 100 ** tokens.count("%")
    parts = []
    for token in tokens:
        if token.lower() in ("general", "@"):
            parts.append(f"{value.normalize():f}")
        else:
            parts.append(_format_digits(value, token) if _DIGITS.fullmatch(token) else _get_literal(token))
    return "".join(parts)


def _format_digits(value: Decimal, pattern: str) -> str:
    integer_pattern, point, fraction_pattern = pattern.partition(".")
    rounded = value.quantize(Decimal(10) ** -len(fraction_pattern), ROUND_HALF_UP)
    integer, _, fraction = f"{rounded:f}".partition(".")
    integer = integer.lstrip("0").zfill(integer_pattern.count("0"))
    if "," in integer_pattern:
        if integer_pattern.endswith(","):
            raise _UnsupportedFormatError("scaling by thousands")
        integer = re.sub(r"(?<=\d)(?=(\d{3})+$)", ",", integer)
    return integer + point + fraction.rstrip("0").ljust(fraction_pattern.rfind("0") + 1, "0")


def _get_literal(token: str) -> str:
    if match := _CURRENCY_AND_LOCALE.fullmatch(token):
        return match[1]
    if token[0] in '"\\':
        return token[1:].removesuffix('"') if token[0] == '"' else token[1:]
    if token[0] in "_*":  # padding
        return ""
    if token[0] == "[" or (token.isascii() and token.isalpha()) or _DIGITS.fullmatch(token):
        raise _UnsupportedFormatError(token)
    return token


def _format_date(serial: float, tokens: list[str], epoch: datetime) -> str:
    locales = [match[2] for token in tokens if (match := _CURRENCY_AND_LOCALE.fullmatch(token)) and match[2]]
    if serial < 0 or any(_SYSTEM_LOCALE.fullmatch(locale) for locale in locales):
        raise _UnsupportedFormatError("a negative date, or the computer's date format")
    seconds = round(serial * 86_400)
    timestamp = epoch + timedelta(seconds=seconds)
    fields = {index: token.lower() for index, token in enumerate(tokens) if _DATE_FIELD.fullmatch(token)}
    letters = ["", *(field.strip("[]")[0] for field in fields.values()), ""]
    hour = (timestamp.hour - 1) % 12 + 1 if "am/pm" in fields.values() else timestamp.hour
    parts = {}
    for position, (index, field) in enumerate(fields.items(), 1):
        letter, width = letters[position], len(field.strip("[]"))
        is_minute = letters[position - 1] == "h" or letters[position + 1] == "s"
        if field[0] == "[":
            parts[index] = str(seconds // {"h": 3600, "m": 60, "s": 1}[letter]).zfill(width)
        elif letter in "hs" or (letter == "m" and width < 3 and is_minute):
            parts[index] = str({"h": hour, "m": timestamp.minute, "s": timestamp.second}[letter]).zfill(width)
        elif letter != "a" and timestamp < datetime(1900, 3, 1):
            raise _UnsupportedFormatError("Excel counts a 29 February 1900")
        elif letter == "y":
            parts[index] = str(timestamp.year)[-2 if width < 3 else 0 :]
        elif width < 3:
            parts[index] = str(timestamp.month if letter == "m" else timestamp.day).zfill(width)
        elif not all(_ENGLISH_LOCALE.fullmatch(locale) for locale in locales):
            raise _UnsupportedFormatError("a name in another language")
        elif letter == "a":
            parts[index] = "AM" if timestamp.hour < 12 else "PM"
        else:
            name = (
                _MONTHS.split()[timestamp.month - 1]
                if letter == "m"
                else _WEEKDAYS.split()[timestamp.weekday()]
            )
            parts[index] = name[: {3: 3, 5: 1}.get(width)]
    return "".join(parts.get(index) or _get_literal(token) for index, token in enumerate(tokens))
