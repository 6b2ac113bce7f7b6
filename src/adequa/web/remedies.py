"""Formatting of errors and warnings for web pages, where options appear as form field labels."""

from collections.abc import Sequence

from adequa.errors import Setting, render_message
from adequa.formats.tables.mapping import MappingError

_FIELD_LABELS = {"encoding": "Text encoding", "columns": "Name the columns", "vendor": "Localisation files"}
_SOURCE_COLUMN_LABEL = "Column of source texts"
# A setting that is in neither mapping is rendered as its name.
_DESCRIPTIONS = {"pair": "language pair", "public_url": "public URL", "mt": "machine translation"}


def render_for_page(message: str | Exception) -> str:
    """Return the text of `message`, with each `Setting` replaced by a form field label or a description."""
    if isinstance(message, MappingError):
        remedy = " Choose the right reading under “Table”." if message.interpretations else ""
        return render_for_page(message.problem) + remedy
    return render_message(str(message), _format_fields)


def _format_fields(settings: Sequence[Setting]) -> str:
    return " and ".join(map(_format_field, settings))


def _format_field(setting: Setting) -> str:
    if setting.name not in _FIELD_LABELS:
        description = _DESCRIPTIONS.get(setting.name, setting.name.replace("_", " "))
        if setting.preposition == "as in":
            return f"such as {setting.value}"
        return f"{setting.preposition} “{description}”".lstrip()
    labels, choice = [_FIELD_LABELS[setting.name]], ""
    if setting.name == "columns":
        labels = [_SOURCE_COLUMN_LABEL if role == "source" else labels[0] for role in setting.value]
        choice = "" if any(setting.value.values()) else "with “No column” "
    fields = " and ".join(f"“{label}”" for label in dict.fromkeys(labels))
    return f"{choice}under {fields}" if setting.preposition else fields
