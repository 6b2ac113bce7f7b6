"""Draws the word alignment and the word lattice of one segment's translations as SVG.

The images contain no styles or scripts, so any page can embed them.
"""

import math
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape

from adequa.reports.charts import BLUE, MUTED_COLOR, TEXT_COLOR
from adequa.reports.formatting import escape_control_characters, truncate_middle
from adequa.text.consensus.alignment import align_sentences, sort_by_centrality
from adequa.text.consensus.cohort import Cohort, WeightedTranslation
from adequa.text.consensus.tagging import load_tagger
from adequa.text.languages import get_text_direction, infer_undetermined_tag
from adequa.text.tokenization import split_raw_tokens

MAX_ROWS = 12  # the variants with the largest shares are drawn
MAX_WORDS = 120  # per row
MAX_CELLS = 480  # words in all rows

_LINE_COLOR, _HIGHLIGHT_COLOR = "#b9c2d1", "#e4edfc"
_WIDTH, _ROW_HEIGHT, _EDGE_SPACING, _BAND_GAP = 900, 26, 44, 18


@dataclass(frozen=True)
class Diagrams:
    """The alignment and lattice images of one segment, as SVG up to 900 pixels wide.

    They are meant for a `scroll` container. `note` reports omitted variants and words.
    """

    alignment: str
    lattice: str
    note: str


@dataclass(frozen=True)
class _Row:
    label: str
    share: float
    codes: list[str]
    words: list[str]


def draw_diagrams(translations: Sequence[tuple[str, str, float]], result: str, language: str) -> Diagrams:
    """Return the alignment and lattice diagrams of `translations`, highlighting the words of `result`.

    `translations` are one segment's (translator, text, share) rows from `Consensus.candidates`. `result` may
    be any text, such as a reviewer's edit.
    """
    entries = [
        WeightedTranslation(*translation)
        for translation in translations
        if translation[2] > 0 and translation[1].strip()
    ]
    if not entries:
        return Diagrams("", "", "There is no translation to draw.")
    cohort = Cohort(entries)
    top_variants = sorted(cohort.variants, key=lambda coded: -cohort.variants[coded].share)[:MAX_ROWS]
    sentences = sort_by_centrality(cohort, [coded for coded in cohort.variants if coded in top_variants])
    variants = [cohort.variants[coded] for coded in sentences]
    max_words = min(MAX_WORDS, MAX_CELLS // len(sentences))
    result_tokens = split_raw_tokens(result)[:max_words]
    path, truncated = cohort.encode(result_tokens), [coded[:max_words] for coded in sentences]
    aligned = align_sentences(cohort, truncated, load_tagger(language))
    if (result_codes := aligned.trace_path(path, [variant.share for variant in variants])) is not None:
        grid = aligned.rows
    else:
        *grid, result_codes = align_sentences(cohort, [*truncated, path], load_tagger(language)).rows
    rows = [
        _build_row(_format_row_label(variant.entries), variant.share, codes, variant.raw_tokens)
        for variant, codes in zip(variants, grid, strict=True)
    ]
    rows.sort(key=lambda row: -row.share)
    result_row = _build_row("Result", 0, result_codes, result_tokens)
    is_rtl = get_text_direction(infer_undetermined_tag([result or entries[0].text])) == "rtl"
    truncation_messages = [f"The {MAX_ROWS} weightiest wordings are drawn."] * (
        len(cohort.variants) > MAX_ROWS
    )
    truncation_messages += [f"The first {max_words} words are drawn."] * (truncated != sentences)
    return Diagrams(
        _draw_alignment(rows, result_row, is_rtl),
        _draw_lattice(rows, result_row, is_rtl),
        " ".join(truncation_messages),
    )


def _format_row_label(entries: Sequence[WeightedTranslation]) -> str:
    first, *others = dict.fromkeys(entry.translator for entry in entries)
    return truncate_middle(escape_control_characters(first), 12) + (f" +{len(others)}" if others else "")


def _build_row(label: str, share: float, codes: list[str], tokens: Sequence[str]) -> _Row:
    words = (truncate_middle(escape_control_characters(token.strip()), 24) for token in tokens)
    return _Row(label, share, codes, [next(words) if code else "" for code in codes])


class _Canvas:
    """An SVG builder whose x axis follows the text direction. It groups shapes with equal attributes."""

    def __init__(self, width: float, is_rtl: bool) -> None:
        self._width, self._is_rtl = round(width), is_rtl
        self._paths: defaultdict[tuple[bool, str], str] = defaultdict(str)  # blue paths are drawn last
        self._groups: defaultdict[str, str] = defaultdict(str)

    def add_text(
        self, x: float, y: float, text: str, fill: str = TEXT_COLOR, size: int = 14, bold: bool = False
    ) -> None:
        """Add `text` centred on `x`."""
        attributes = f'fill="{fill}"' + f' font-size="{size}"' * (size != 14) + ' font-weight="600"' * bold
        if text:
            self._groups[attributes] += f'<text x="{self._transform_x(x)}" y="{y:.0f}">{escape(text)}</text>'

    def add_box(self, x: float, y: float, width: float, height: float, fill: str) -> None:
        left = min(self._transform_x(x), self._transform_x(x + width))
        # A round-joined stroke around a smaller rectangle gives rounded corners.
        attributes = f'fill="{fill}" stroke="{fill}" stroke-width="8" stroke-linejoin="round"'
        self._paths[False, attributes] += f"M{left + 4} {y + 4:.0f}h{width - 8:.0f}v{height - 8}H{left + 4}z"

    def add_node(self, x: float, y: float) -> None:
        self._groups[f'fill="{TEXT_COLOR}"'] += f'<circle cx="{self._transform_x(x)}" cy="{y:.0f}" r="4"/>'

    def add_edge(
        self, start: float, end: float, y: float, edge_y: float, share: float, stroke: str, dashed: bool
    ) -> None:
        a, b, c, d = (self._transform_x(x) for x in (start, start + 14, end - 14, end))
        path = f"M{a} {y}Q{a} {edge_y} {b} {edge_y}H{c}Q{d} {edge_y} {d} {y}"
        attributes = (
            f'stroke="{stroke}" stroke-width="{1 + 3 * share:.1f}"' + ' stroke-dasharray="4 4"' * dashed
        )
        self._paths[stroke == BLUE, f'fill="none" {attributes}'] += path

    def to_svg(self, height: float, label: str) -> str:
        shapes = [f'<path d="{path}" {attributes}/>' for (_, attributes), path in sorted(self._paths.items())]
        shapes += [f"<g {attributes}>{group}</g>" for attributes, group in self._groups.items()]
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{self._width}" height="{height:.0f}" '
            f'viewBox="0 0 {self._width} {height:.0f}" role="img" aria-label="{label}" font-size="14" '
            f'text-anchor="middle">{"".join(shapes)}</svg>'
        )

    def _transform_x(self, x: float) -> int:
        return round(self._width - x if self._is_rtl else x)


def _draw_alignment(rows: list[_Row], result_row: _Row, is_rtl: bool) -> str:
    label_width = max(_estimate_text_width(row.label) for row in [*rows, result_row]) + 6
    margin = label_width + 48
    bands = list(_wrap_columns(_compute_column_widths([*rows, result_row], 12), margin))
    canvas, y = _Canvas(max(band[-1][2] for band in bands) + 2, is_rtl), 0
    for band in bands:
        for row in [*rows, result_row]:
            is_result = row is result_row
            y += 4 * is_result
            canvas.add_text(
                label_width / 2, y + 17, row.label, BLUE if is_result else MUTED_COLOR, 13, is_result
            )
            if not is_result:
                canvas.add_text(label_width + 20, y + 17, f"{row.share:.0%}", MUTED_COLOR, 13)
            for column, start, end in band:
                matches_result = row.codes[column] == result_row.codes[column] != ""
                if matches_result:
                    canvas.add_box(
                        start + 1,
                        y + 1,
                        end - start - 2,
                        _ROW_HEIGHT - 3,
                        BLUE if is_result else _HIGHLIGHT_COLOR,
                    )
                fill = (
                    "#ffffff"
                    if matches_result and is_result
                    else TEXT_COLOR
                    if row.codes[column]
                    else _LINE_COLOR
                )
                canvas.add_text((start + end) / 2, y + 17, row.words[column] or "–", fill)
            y += _ROW_HEIGHT
        y += _BAND_GAP
    return canvas.to_svg(y - _BAND_GAP, "The translations aligned word by word, above the result")


def _draw_lattice(rows: list[_Row], result_row: _Row, is_rtl: bool) -> str:
    widths = [max(width, 46) for width in _compute_column_widths([*rows, result_row], 24)]
    bands = list(_wrap_columns(widths, 6))
    canvas, top = _Canvas(max(band[-1][2] for band in bands) + 6, is_rtl), 0
    for band in bands:
        columns = [_collect_edges(rows, result_row, column) for column, _, _ in band]
        max_edge_count = max(map(len, columns))
        y = top + (max_edge_count - 1) // 2 * _EDGE_SPACING + 22
        for edges, (_, start, end) in zip(columns, band, strict=True):
            # The result's edge is straight; the others curve alternately below and above it.
            for index, (word, share) in enumerate(edges):
                edge_y = y + (index + 1) // 2 * (_EDGE_SPACING if index % 2 else -_EDGE_SPACING)
                canvas.add_edge(start, end, y, edge_y, share, _LINE_COLOR if index else BLUE, dashed=not word)
                canvas.add_text(
                    (start + end) / 2, edge_y - 6, word, MUTED_COLOR if index else BLUE, bold=not index
                )
                canvas.add_text((start + end) / 2, edge_y + 12, f"{share:.0%}", MUTED_COLOR, 10)
        for x in [band[0][1], *(end for _, _, end in band)]:
            canvas.add_node(x, y)
        top = y + max_edge_count // 2 * _EDGE_SPACING + 16 + _BAND_GAP
    return canvas.to_svg(top - _BAND_GAP, "The lattice of words, with the path of the result")


def _collect_edges(rows: list[_Row], result_row: _Row, column: int) -> list[tuple[str, float]]:
    """Return a column's (word, share) pairs: the result's first, then the others by descending share."""
    edges: dict[str, tuple[str, float]] = {}
    for row in [result_row, *rows]:
        word, share = edges.get(row.codes[column], (row.words[column], 0.0))
        edges[row.codes[column]] = word, share + row.share
    first, *others = edges.values()
    return [first, *sorted(others, key=lambda edge: -edge[1])]


def _compute_column_widths(rows: list[_Row], padding: int) -> list[float]:
    return [
        max(map(_estimate_text_width, column)) + padding
        for column in zip(*(row.words for row in rows), strict=True)
    ]


def _wrap_columns(widths: list[float], margin: float) -> Iterator[list[tuple[int, float, float]]]:
    """Wrap the columns into lines of similar width, and yield each line as (column, start, end) tuples."""
    max_width = _WIDTH - 6 - margin
    target_width = sum(widths) / math.ceil(sum(widths) / (0.95 * max_width))
    band: list[tuple[int, float, float]] = []
    x = margin
    for column, width in enumerate(widths):
        if band and (x - margin >= target_width or x - margin + width > max_width):
            yield band
            band, x = [], margin
        band.append((column, x, x + width))
        x += width
    yield band


def _estimate_text_width(text: str) -> float:
    """Estimate the width of `text` in pixels. The reader's font is unknown."""
    return sum(
        14.5
        if unicodedata.east_asian_width(character) in "WF"
        else 10.5
        if character.isupper() or character in "mw"
        else 7.8
        for character in text
        if not unicodedata.combining(character)
    )
