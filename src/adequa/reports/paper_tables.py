"""Serializes tables as Markdown or LaTeX for publication, escaping user-supplied text."""

import re
import textwrap
from collections.abc import Mapping
from dataclasses import replace
from pathlib import PurePath

from adequa.reports.formatting import MISSING, escape_control_characters
from adequa.reports.tables import Table

PAPER_SUFFIXES = (".md", ".tex")
# If the method paragraph contains this sentence, captions must explain the systems' rating counts.
SHARED_TRANSLATIONS = (
    "Identical translations of a segment were rated as one, with the ratings credited to each system."
)
_SHARED_COUNTS = (
    "A rating of a translation that several systems share counts for each, "
    "so Ratings can sum to more than the number collected."
)

_MARKDOWN_SPECIAL = re.compile(r"[\\`*_\[\]<>|~&$#!@^]")
_LATEX_ESCAPES = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        # At the start of a row, these would be read as options of the line break before it.
        "[": "{[}",
        "*": "{*}",
        MISSING: "--",
    }
)
# More columns than this need the width of both columns of a page.
_MAX_SINGLE_WIDTH_COLUMNS = 4


def serialize_paper_tables(
    name: PurePath, tables: Mapping[str, Table], footnotes: list[str], method: str = ""
) -> bytes:
    """Return `tables` as UTF-8 LaTeX if the suffix of `name` is ".tex", and otherwise as Markdown.

    `footnotes` and `method`, the paragraph for a paper's method section, are included as text in Markdown and
    as comments in LaTeX.
    """
    if SHARED_TRANSLATIONS in method:
        tables = {
            title: replace(table, note=f"{table.note} {_SHARED_COUNTS}".strip())
            if {"System", "Ratings"} <= {*table.columns}
            else table
            for title, table in tables.items()
        }
    is_latex = name.suffix.lower() == ".tex"
    return (
        _render_latex(tables, footnotes, method, name.stem)
        if is_latex
        else _render_markdown(tables, footnotes, method)
    ).encode()


def _render_markdown(tables: Mapping[str, Table], footnotes: list[str], method: str) -> str:
    parts = []
    for title, table in tables.items():
        cells = [[_escape_markdown(cell) for cell in row] for row in (table.columns, *table.rows)]
        widths = [max(4, *map(len, column)) for column in zip(*cells, strict=True)]
        delimiter_row = [
            "-" * (width - 1) + (":" if is_numeric else "-")
            for width, is_numeric in zip(widths, table.numeric, strict=True)
        ]
        lines = [
            "| "
            + " | ".join(
                cell.rjust(width) if is_numeric else cell.ljust(width)
                for cell, width, is_numeric in zip(row, widths, table.numeric, strict=True)
            )
            + " |"
            for row in (cells[0], delimiter_row, *cells[1:])
        ]
        parts += [f"**{_escape_markdown(title)}**", "\n".join(lines), _escape_markdown(table.note)]
    return (
        "\n\n".join(
            filter(
                None,
                [
                    *parts,
                    *map(_escape_markdown, footnotes),
                    method and f"**Method.** {_escape_markdown(method)}",
                ],
            )
        )
        + "\n"
    )


def _render_latex(tables: Mapping[str, Table], footnotes: list[str], method: str, stem: str) -> str:
    r"""Return `tables` as LaTeX table environments, with `footnotes` and `method` as comments.

    The output is meant for `\input`. A horizontal rule separates each block of rows.
    """
    lines = [
        r"% Needs \usepackage{booktabs}.",
        *(f"% {escape_control_characters(footnote)}" for footnote in footnotes),
    ]
    if method:
        wrapped = textwrap.wrap(_escape_latex(method), 100, break_long_words=False, break_on_hyphens=False)
        lines += ["%", "% For the method section:", *(f"% {line}" for line in wrapped)]
    for number, (title, table) in enumerate(tables.items(), 1):
        label = "-".join([*re.findall("[A-Za-z0-9]+", stem), *[str(number)] * (number > 1)])
        environment = "table*" if len(table.columns) > _MAX_SINGLE_WIDTH_COLUMNS else "table"
        align = "".join("r" if is_numeric else "l" for is_numeric in table.numeric)
        lines += [
            "",
            rf"\begin{{{environment}}}[t]",
            r"\centering\small",
            rf"\begin{{tabular}}{{{align}}}",
            r"\toprule",
        ]
        lines.append(" & ".join(map(_escape_latex, table.columns)) + r" \\")
        for index, row in enumerate(table.rows):
            if not index or index in table.breaks:
                lines.append(r"\midrule")
            cells = (
                _format_latex_number(cell) if is_numeric else _escape_latex(cell)
                for cell, is_numeric in zip(row, table.numeric, strict=True)
            )
            lines.append(" & ".join(cells) + r" \\")
        caption = _escape_latex(f"{title}. {table.note}".strip())
        lines += [
            r"\bottomrule",
            r"\end{tabular}",
            rf"\caption{{{caption}}}",
            rf"\label{{tab:{label}}}",
            rf"\end{{{environment}}}",
        ]
    return "\n".join(lines) + "\n"


def _escape_markdown(text: str) -> str:
    return _MARKDOWN_SPECIAL.sub(r"\\\g<0>", escape_control_characters(text))


def _escape_latex(text: str) -> str:
    # Two hyphens would be set as a dash.
    return (
        re.sub("-(?=-)", "-\0", escape_control_characters(text)).translate(_LATEX_ESCAPES).replace("\0", "{}")
    )


def _format_latex_number(text: str) -> str:
    """Return `text` escaped for LaTeX, with minus signs in math mode and range dashes unchanged."""
    return re.sub(r"(?<!-)-(?=\d)", "$-$", _escape_latex(text))
