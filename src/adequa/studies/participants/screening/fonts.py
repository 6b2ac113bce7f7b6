"""Selects installed fonts for a sentence."""

import os
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import cast

import uharfbuzz as hb
from langcodes import Language

from adequa.errors import InputError

FONT_DIRECTORIES = (
    "/usr/share/fonts",
    "/usr/local/share/fonts",
    "~/.local/share/fonts",
    "~/.fonts",
    "/System/Library/Fonts",
    "/Library/Fonts",
    "~/Library/Fonts",
    "$WINDIR/Fonts",
    "$LOCALAPPDATA/Microsoft/Windows/Fonts",
)
# One Han character has different forms in these writing systems, so the language picks the font.
HAN_FAMILIES = {
    "Hans": ("Noto Sans CJK SC", "Noto Sans SC", "PingFang SC", "Hiragino Sans GB", "Microsoft YaHei"),
    "Hant": ("Noto Sans CJK TC", "Noto Sans TC", "PingFang TC", "Heiti TC", "Microsoft JhengHei"),
    "Jpan": ("Noto Sans CJK JP", "Noto Sans JP", "Hiragino Sans", "Yu Gothic", "Meiryo"),
    "Kore": ("Noto Sans CJK KR", "Noto Sans KR", "Apple SD Gothic Neo", "Malgun Gothic"),
}
GENERAL_FAMILIES = ("Noto Sans", "Segoe UI", "Helvetica Neue", "Arial", "DejaVu Sans")
# The scripts whose names in the Noto families differ from CLDR's.
_NOTO_SCRIPT_NAMES = {"Beng": "Bengali", "Orya": "Oriya", "Cans": "Canadian Aboriginal"}


@dataclass(frozen=True, eq=False)
class Font:
    family: str
    face: hb.Face
    shaper: hb.Font
    style_distance: float

    def has_glyphs(self, text: str) -> bool:
        return all(self.shaper.get_nominal_glyph(ord(char)) for char in text if _needs_glyph(char))


def choose_fonts(graphemes: Sequence[str], writing_system: str) -> list[Font]:
    """Return a font for each grapheme, preferring fonts for `writing_system`, an ISO 15924 code.

    Raises InputError if no installed font covers a grapheme.
    """
    scripts = dict.fromkeys([writing_system, *(get_script(grapheme[0]) for grapheme in graphemes)])
    preferred = [
        *HAN_FAMILIES.get(writing_system, ()),
        *(["Noto Sans"] if writing_system in ("Latn", "Cyrl", "Grek") else []),
        *(f"Noto Sans {_get_script_name(code)}" for code in scripts if code),
        *GENERAL_FAMILIES,
    ]
    ranked = sorted(
        _list_installed_fonts(FONT_DIRECTORIES),
        key=lambda font: (
            preferred.index(font.family) if font.family in preferred else len(preferred),
            font.style_distance,
        ),
    )
    return [_find_covering_font(ranked, grapheme) for grapheme in graphemes]


def get_script(char: str) -> str | None:
    """Return the ISO 15924 code of `char`, or None if it belongs to no single script."""
    buffer = hb.Buffer()
    buffer.add_str(char)
    buffer.guess_segment_properties()
    return cast(str | None, buffer.script)


def _get_script_name(code: str) -> str:
    return _NOTO_SCRIPT_NAMES.get(code) or Language.make(script=code).script_name()


def _find_covering_font(fonts: Sequence[Font], grapheme: str) -> Font:
    for font in fonts:
        if font.has_glyphs(grapheme):
            return font
    code_points = " ".join(f"U+{ord(char):04X}" for char in grapheme)
    script = get_script(grapheme[0])
    if (name := script and _get_script_name(script)) is None:
        remedy = "Remove this character, or install a black-and-white font that has it"
    elif name in ("Han", "Hiragana", "Katakana", "Hangul", "Bopomofo"):
        remedy = f"Install a font for the {name} script, such as Noto Sans CJK (Debian: fonts-noto-cjk)"
    else:
        remedy = f"Install a font for the {name} script, such as Noto Sans (Debian: fonts-noto-core)"
    raise InputError(
        f"No installed font can draw {grapheme!r} ({code_points}) in a screening sentence. {remedy}."
    )


def _needs_glyph(char: str) -> bool:
    """Return False for joiners, direction marks and variation selectors, which only control shaping."""
    return unicodedata.category(char) != "Cf" and "VARIATION SELECTOR" not in unicodedata.name(char, "")


def _list_installed_fonts(directories: Sequence[str]) -> list[Font]:
    # The listing is not cached, so that a font installed after an error is found without a restart.
    return [
        font
        for directory in directories
        for path in sorted(Path(os.path.expandvars(directory)).expanduser().rglob("*"))
        if path.suffix.lower() in (".ttf", ".otf", ".ttc", ".otc") and os.access(path, os.R_OK)
        for font in _load_font_file(path)
    ]


@cache
def _load_font_file(path: Path) -> list[Font]:
    blob = hb.Blob.from_file_path(str(path))
    fonts = []
    for index in range(hb.Face(blob).count):
        face = hb.Face(blob, index)
        family = face.get_name(hb.OTNameIdPredefined.FONT_FAMILY) or ""
        has_outlines = {"glyf", "CFF ", "CFF2"} & set(face.table_tags)
        is_colour = {"CBDT", "sbix", "COLR"} & set(face.table_tags)
        # Last Resort has a glyph for every character, and each one is a box.
        if not has_outlines or is_colour or "lastresort" in family.lower().replace(" ", ""):
            continue
        shaper = hb.Font(face)
        shaper.set_variations({"wght": 400})
        style_distance = (
            abs(shaper.get_style_value(hb.StyleTag.WEIGHT) - 400)
            + abs(shaper.get_style_value(hb.StyleTag.WIDTH) - 100)
            + abs(shaper.get_style_value(hb.StyleTag.SLANT_ANGLE)) * 50
        )
        fonts.append(Font(family, face, shaper, style_distance))
    return fonts
