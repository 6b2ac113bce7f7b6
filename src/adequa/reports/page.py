"""Renders the report templates as self-contained HTML with inline styles."""

import re
from functools import cache
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined

# Maps each opening bidirectional control to its terminator.
_BIDI_TERMINATORS = dict.fromkeys("\u202a\u202b\u202d\u202e", "\u202c") | dict.fromkeys(
    "\u2066\u2067\u2068", "\u2069"
)
_BIDI_CONTROL = re.compile("[\u202a-\u202e\u2066-\u2069]")
# Excludes attributes and text areas, whose values a form submits unchanged.
_TEXT_NODE = re.compile(r"(<(?!textarea)[^<>]*>)([^<]+)")


def render_page(template: str, **context: object) -> str:
    return strip_unterminated_bidi_controls(_get_environment().get_template(template).render(context))


def strip_unterminated_bidi_controls(html: str) -> str:
    """Return `html` without the bidirectional controls of any text node that leaves one unterminated.

    An unterminated control in a name would reverse the words and numbers after it.
    """

    def clean_text_node(match: re.Match[str]) -> str:
        expected_terminators: list[str] = []
        for control in _BIDI_CONTROL.findall(match[2]):
            if control in _BIDI_TERMINATORS:
                expected_terminators.append(_BIDI_TERMINATORS[control])
            elif expected_terminators[-1:] == [control]:
                expected_terminators.pop()
        return match[1] + _BIDI_CONTROL.sub("", match[2]) if expected_terminators else match[0]

    return (
        _TEXT_NODE.sub(clean_text_node, html)
        if any(control in html for control in _BIDI_TERMINATORS)
        else html
    )


@cache
def _get_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("adequa.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    package_directory = files("adequa.reports")
    environment.globals["styles"] = "".join(
        (package_directory / name).read_text(encoding="utf-8") for name in ("theme.css", "report.css")
    )
    return environment
