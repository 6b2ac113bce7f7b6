"""Protection against formula injection in CSV and TSV: an apostrophe prefix on text that looks like a
formula.

The apostrophe shifts the text by one character, so the offsets of error spans in the same row are shifted
too.
"""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

import polars as pl

from adequa.formats.tables.columns import normalize_header

# Matches every text that starts like a formula.
FORMULA_PREFIX = r"[=+\-@\t\r]"

_CELL_REFERENCE = r"\$?[A-Za-z]{1,3}\$?[0-9]+"
_OPERAND = rf'(?:[0-9.,]+(?:[eE][0-9]+)?%?|{_CELL_REFERENCE}|"[^"]*")'
_EXECUTABLE_TERMS = (
    r".*[!-~\p{Latin}\p{Cyrillic}\p{Greek}]\(",  # a function call in any locale, or a nested expression
    rf'.*\p{{L}}\s+\((?:[^)]*(?:"|\b{_CELL_REFERENCE}\b)|[0-9.]+[-+*/^,;][0-9])',  # the same, with a space
    r".*\|.*!",  # a DDE call
    r".*(?:[\w'\]]![$A-Za-z]|'#\$)",  # a reference to another sheet or file
    rf"[-+\s(]*{_CELL_REFERENCE}[\s)]*$",
    rf"[-+\s(]*{_OPERAND}(?:[\s)]*[-+*/^&=<>:][-+=>\s(]*{_OPERAND})+[\s)]*$",  # an expression
)
# Matches only text that computes something. Prose such as "- Where to?" or "@anna" does not match.
EXECUTABLE_FORMULA = rf"(?s:(?:[\t\r]\s*)?(?:=|[-+@](?:{'|'.join(_EXECUTABLE_TERMS)})))"

_NEGATIVE_NUMBER = r"^-[0-9]+([.,][0-9]+)?([eE][-+]?[0-9]+)?$"
_SPAN_COLUMNS = ("spans", "item.spans")
_SIDES = ("translation", "source")
# The key that marks a shifted span. Its value is the length of the guarded text.
_TEXT_LENGTH = "text_length"

_Span = dict[str, Any]
_SpanUpdate = Callable[[_Span, str | None], _Span]


def guard_formulas(frame: pl.DataFrame, pattern: str = FORMULA_PREFIX) -> pl.DataFrame:
    """Prefix an apostrophe to each text that matches `pattern` after any leading apostrophes."""
    texts = [pl.nth(index) for index, dtype in enumerate(frame.dtypes) if dtype == pl.String]
    return frame.with_columns(
        pl.when(_has_formula_prefix(text, f"'*{pattern}")).then(text.str.replace("^", "'")).otherwise(text)
        for text in texts
    )


def unguard_formulas(cells: pl.DataFrame, delimiter: str) -> pl.DataFrame:
    """Return `cells` without the apostrophes that `guard_formulas` added.

    If any cell matches a guard pattern without an apostrophe, the table was not guarded with that pattern,
    and its apostrophes are kept.
    """
    quoted = pl.col([column.name for column in cells if column.str.starts_with("'").any()])
    for pattern in (FORMULA_PREFIX, EXECUTABLE_FORMULA) if delimiter == "\t" else (FORMULA_PREFIX,):
        is_guarded = quoted.str.contains(f"^'+{pattern}")
        if not _has_matching_cell(cells, is_guarded):
            break
        if not _has_matching_cell(cells, _has_formula_prefix(pl.all(), pattern)):
            return cells.with_columns(pl.when(is_guarded).then(quoted.str.slice(1)).otherwise(quoted))
    return cells


def shift_spans(frame: pl.DataFrame, guarded: pl.DataFrame) -> pl.DataFrame:
    """Return `guarded` with span offsets increased by 1 in each row whose text gained an apostrophe.

    `frame` is the table before `guard_formulas`, and `guarded` is the result.
    """
    for side in _SIDES:
        if frame.schema.get(side) == pl.String:
            for name in _SPAN_COLUMNS:
                if frame.schema.get(name) == pl.String:
                    mask = frame[side] != guarded[side]
                    spans = _update_spans(guarded[name], guarded[side], mask, side, _shift_span)
                    guarded = guarded.with_columns(spans)
    return guarded


def unshift_spans(cells: pl.DataFrame) -> pl.DataFrame:
    """Undo `shift_spans` wherever the apostrophe has been removed, by adequa or by another program.

    Spans without `text_length` were never shifted, as in exports of adequa 0.2.0, and stay unchanged.
    """
    headers = {normalize_header(header): header for header in cells.columns}
    for name in filter(None, map(headers.get, map(normalize_header, _SPAN_COLUMNS))):
        if (mask := cells[name].str.contains(f'"{_TEXT_LENGTH}"', literal=True)).any():
            for side in _SIDES:
                texts = cells[headers[side]] if side in headers else cells[name].clear(cells.height)
                cells = cells.with_columns(_update_spans(cells[name], texts, mask, side, _unshift_span))
    return cells


def _has_formula_prefix(text: pl.Expr, pattern: str) -> pl.Expr:
    return text.str.contains(f"^{pattern}") & ~text.str.contains(_NEGATIVE_NUMBER)


def _has_matching_cell(cells: pl.DataFrame, condition: pl.Expr) -> bool:
    return any(column.any() for column in cells.select(condition))


def _shift_span(span: _Span, text: str | None) -> _Span:
    return span | {"start": span["start"] + 1, "end": span["end"] + 1, _TEXT_LENGTH: len(text or "")}


def _unshift_span(span: _Span, text: str | None) -> _Span:
    if _TEXT_LENGTH not in span or span.pop(_TEXT_LENGTH) == len(text or ""):
        return span
    return span | {"start": span["start"] - 1, "end": span["end"] - 1}


def _update_spans(
    spans: pl.Series, texts: pl.Series, mask: pl.Series, side: str, update: _SpanUpdate
) -> pl.Series:
    """Apply `update` to the spans on `side`, in the rows where `mask` is true."""
    indices = (mask & spans.is_not_null()).arg_true()
    updated = map(partial(_update_cell, side=side, update=update), spans[indices], texts[indices])
    return spans.clone().scatter(indices, pl.Series(updated, dtype=pl.String))


def _update_cell(cell: str, text: str | None, side: str, update: _SpanUpdate) -> str:
    try:
        spans = [
            update(span, text)
            if span.get("start") is not None and (span.get("side") or "translation") == side
            else span
            for span in json.loads(cell)
        ]
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        return cell  # not a list of spans: the code that uses the column reports that
    return json.dumps(spans, ensure_ascii=False, separators=None if '": ' in cell else (",", ":"))
