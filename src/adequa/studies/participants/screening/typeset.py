"""Renders a sentence as a PNG: ICU breaks lines, HarfBuzz shapes them, and the outlines are rasterised."""

import math
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

import uharfbuzz as hb
import vl_convert
from bidi import algorithm as bidi
from icu4py.breakers import CharacterBreaker, LineBreaker
from langcodes import Language

from adequa.studies.participants.screening.fonts import Font, choose_fonts, get_script
from adequa.text.languages import get_text_direction

# Lengths in ems. The page shows an image at a third of its pixels: 20 px text, 320 px wide, fits a phone.
PIXELS_PER_EM = 60
WIDTH = 16
MARGIN = 0.25
LINE_HEIGHT = 1.7
BASELINE = 1.2
TEXT_COLOUR = "#1c2430"

# The bidi library supports neither isolates nor soft hyphens. The language sets the base direction.
UNUSED_CONTROLS = re.compile("[\u00ad\u2066-\u2069\ufeff]")


@dataclass(frozen=True)
class Glyph:
    font: Font
    id: int
    x: float
    y: float


@dataclass(frozen=True)
class Line:
    glyphs: list[Glyph]
    width: float


@dataclass(frozen=True)
class Paragraph:
    """A text with the bidi level, script and font of each code point. A shaped run shares all three."""

    text: str
    language: str
    levels: list[int]
    scripts: list[str]
    fonts: list[Font]


def render_sentence(sentence: str, language: str) -> bytes:
    """Return a PNG of `sentence` on white. Raises InputError if no installed font has a character."""
    writing_system = Language.get(language).maximize().script or "Latn"
    right_to_left = get_text_direction(language) == "rtl"
    text = " ".join(UNUSED_CONTROLS.sub("", sentence).split())
    graphemes = list(CharacterBreaker(text, language))
    fonts = choose_fonts(graphemes, writing_system)
    paragraph = Paragraph(
        text,
        language,
        levels=_resolve_bidi_levels(text, right_to_left),
        scripts=_resolve_scripts(text),
        fonts=[font for grapheme, font in zip(graphemes, fonts, strict=True) for _ in grapheme],
    )
    return vl_convert.svg_to_png(_build_svg(list(_wrap_lines(paragraph)), right_to_left))


def _resolve_bidi_levels(text: str, right_to_left: bool) -> list[int]:
    """Return each code point's embedding level under the Unicode bidirectional algorithm; odd is RTL."""
    state = bidi.get_empty_storage()
    state.update(base_level=int(right_to_left), base_dir="R" if right_to_left else "L")
    bidi.get_embedding_levels(text, state)
    for position, char in enumerate(state["chars"]):
        char["position"] = position
    bidi.explicit_embed_and_overrides(state, False)
    bidi.resolve_weak_types(state, False)
    bidi.resolve_neutral_types(state, False)
    bidi.resolve_implicit_levels(state, False)
    resolved = {char["position"]: char["level"] for char in state["chars"]}
    levels = [int(right_to_left)]
    for position in range(len(text)):
        # The algorithm drops joiners, which have to stay in their neighbour's run.
        levels.append(resolved.get(position, levels[-1]))
    return levels[1:]


def _resolve_scripts(text: str) -> list[str]:
    """Return each code point's script. Spaces, punctuation and combining marks inherit the previous one."""
    scripts = ["Zyyy"]
    for char in text:
        script = None if unicodedata.combining(char) else get_script(char)
        scripts.append(script or scripts[-1])
    return scripts[1:]


def _wrap_lines(paragraph: Paragraph) -> Iterator[Line]:
    max_width = WIDTH - 2 * MARGIN
    start = end = 0
    for word in LineBreaker(paragraph.text, paragraph.language):
        too_long = _shape_line(paragraph, end, end + len(word)).width > max_width
        for piece in CharacterBreaker(word, paragraph.language) if too_long else [word]:
            if end > start and _shape_line(paragraph, start, end + len(piece)).width > max_width:
                yield _shape_line(paragraph, start, end)
                start = end
            end += len(piece)
    yield _shape_line(paragraph, start, end)


def _shape_line(paragraph: Paragraph, start: int, end: int) -> Line:
    end = start + len(paragraph.text[start:end].rstrip())
    styled = groupby(
        range(start, end),
        lambda index: (paragraph.levels[index], paragraph.scripts[index], paragraph.fonts[index]),
    )
    runs = [list(positions) for _, positions in styled]
    # Rule L2: from the deepest level up, reverse each stretch at that level or deeper.
    for level in range(max(paragraph.levels[start:end], default=0), 0, -1):
        marked = [(paragraph.levels[run[0]] >= level, run) for run in runs]
        stretches = groupby(marked, lambda pair: pair[0])
        runs = [
            run for is_reversed, stretch in stretches for _, run in list(stretch)[:: -1 if is_reversed else 1]
        ]

    glyphs, x_position = [], 0.0
    for run in runs:
        font, buffer = paragraph.fonts[run[0]], hb.Buffer()
        buffer.add_codepoints([ord(char) for char in paragraph.text], run[0], len(run))
        buffer.direction = "rtl" if paragraph.levels[run[0]] % 2 else "ltr"
        buffer.script = paragraph.scripts[run[0]]
        buffer.language = paragraph.language
        hb.shape(font.shaper, buffer)
        em = font.face.upem
        for info, placement in zip(buffer.glyph_infos, buffer.glyph_positions or (), strict=True):
            glyphs.append(
                Glyph(font, info.codepoint, x_position + placement.x_offset / em, placement.y_offset / em)
            )
            x_position += placement.x_advance / em
    return Line(glyphs, x_position)


def _build_path_data(glyph: Glyph) -> str:
    """Return the outline of `glyph` as SVG path data, in font units."""
    tokens: list[object] = []
    functions = hb.DrawFuncs()
    # HarfBuzz passes the coordinates, and then the last argument of `draw_glyph`.
    functions.set_move_to_func(lambda *arguments: tokens.extend(("M", *arguments[:-1])))
    functions.set_line_to_func(lambda *arguments: tokens.extend(("L", *arguments[:-1])))
    functions.set_quadratic_to_func(lambda *arguments: tokens.extend(("Q", *arguments[:-1])))
    functions.set_cubic_to_func(lambda *arguments: tokens.extend(("C", *arguments[:-1])))
    functions.set_close_path_func(lambda _: tokens.append("Z"))
    glyph.font.shaper.draw_glyph(glyph.id, functions, None)
    return " ".join(map(str, tokens))


def _build_svg(lines: list[Line], right_to_left: bool) -> str:
    paths = []
    for number, line in enumerate(lines):
        left = WIDTH - MARGIN - line.width if right_to_left else MARGIN
        for glyph in line.glyphs:
            scale = PIXELS_PER_EM / glyph.font.face.upem
            x = (left + glyph.x) * PIXELS_PER_EM
            y = (MARGIN + number * LINE_HEIGHT + BASELINE - glyph.y) * PIXELS_PER_EM
            paths.append(
                f'<path transform="matrix({scale} 0 0 {-scale} {x} {y})" d="{_build_path_data(glyph)}"/>'
            )
    height = math.ceil((len(lines) * LINE_HEIGHT + 2 * MARGIN) * PIXELS_PER_EM)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH * PIXELS_PER_EM}" height="{height}">'
        f'<rect width="100%" height="100%" fill="#fff"/><g fill="{TEXT_COLOUR}">{"".join(paths)}</g></svg>'
    )
