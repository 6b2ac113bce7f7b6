"""The bundler that joins the participant page's modules, styles and strings into one script.

On an unreliable connection each request costs a round trip and may fail. A single file loads atomically.
"""

import gzip
import hashlib
import json
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from adequa import reports, web
from adequa.web.participant.languages import list_interface_languages, load_strings

_SOURCE_DIRECTORY = Path(web.__file__).resolve().with_name("static") / "participant"
_THEME_PATH = Path(reports.__file__).with_name("theme.css")
# The keys of the strings that a bundle contains in every language.
_MULTILINGUAL_KEYS = ("activity", "chat.repairs")

_IMPORT = re.compile(r'^import (\{[\w, ]+\}) from "(.+)";$', re.MULTILINE)
_EXPORT = re.compile(r"^export (?=(?:async )?(?:class|const|function) (\w+))", re.MULTILINE)
# Indentation, and comments on lines of their own.
_INDENTATION_AND_COMMENTS = re.compile(r"^ *(?://.*|/\*(?s:.*?)\*/)?\n|^ +", re.MULTILINE)


@dataclass(frozen=True)
class Feature:
    """Modules and strings that are bundled only if one of a study's page `settings` is true."""

    settings: tuple[str, ...]
    modules: tuple[str, ...]
    string_prefixes: tuple[str, ...]


FEATURES = {
    "spans": Feature(("severities",), ("components/marking.js",), ()),
    "document": Feature(
        ("in_order",), ("components/document.js", "steps/draft_sync.js"), ("document.", "document:")
    ),
    "review": Feature(
        ("localisation", "corrections"), ("components/review.js",), ("review.", "review:", "direct:")
    ),
}


@dataclass(frozen=True)
class Bundle:
    text: bytes
    compressed: bytes
    version: str


@cache
def build_bundle(kind: str, language: str, features: frozenset[str] = frozenset(FEATURES)) -> Bundle:
    """Return the script of `kind` with the named `features`. The exports of the others are undefined."""
    omitted = [feature for name, feature in FEATURES.items() if name not in features]
    omitted_prefixes = tuple(prefix for feature in omitted for prefix in feature.string_prefixes)
    modules = {_SOURCE_DIRECTORY / name: "" for feature in omitted for name in feature.modules}
    main_module, kind_module = (
        _link_module(_SOURCE_DIRECTORY / name, modules) for name in ("main.js", f"kinds/{kind}.js")
    )
    stylesheets = (
        _THEME_PATH,
        _SOURCE_DIRECTORY / "page.css",
        _SOURCE_DIRECTORY / "task.css",
        _SOURCE_DIRECTORY / f"kinds/{kind}.css",
    )
    multilingual_strings = {
        tag: {key: text for key, text in load_strings(tag, kind).items() if key in _MULTILINGUAL_KEYS}
        for tag in list_interface_languages(kind)
    }
    data = {
        "styles": "".join(map(_read_minified, stylesheets)),
        "strings": {
            key: text
            for key, text in load_strings(language, kind).items()
            if not key.startswith(omitted_prefixes)
        },
        "languages": multilingual_strings,
    }
    data_json = json.dumps(data, ensure_ascii=False, separators=(",", ":"))
    entry_call = f"{main_module}.start({kind_module}, {data_json});\n"
    text = "".join([*modules.values(), entry_call]).encode()
    return Bundle(text, gzip.compress(text), hashlib.sha256(text).hexdigest()[:12])


def _link_module(path: Path, modules: dict[Path, str]) -> str:
    """Add the JavaScript module at `path` to `modules`, after its imports and wrapped in a function scope.

    Returns the name of the variable that holds its exports, or an empty object if its entry in `modules` is
    empty.
    """

    def replace_import(match: re.Match[str]) -> str:
        return f"const {match[1]} = {_link_module((path.parent / match[2]).resolve(), modules)};"

    name = re.sub(r"\W", "$", f"/{path.relative_to(_SOURCE_DIRECTORY).with_suffix('')}")
    if path not in modules:
        code = _IMPORT.sub(replace_import, _read_minified(path))
        exports = ", ".join(_EXPORT.findall(code))
        modules[path] = f"const {name} = (() => {{\n{_EXPORT.sub('', code)}return {{ {exports} }};\n}})();\n"
    return name if modules[path] else "{}"


def _read_minified(path: Path) -> str:
    return _INDENTATION_AND_COMMENTS.sub("", path.read_text(encoding="utf-8"))
