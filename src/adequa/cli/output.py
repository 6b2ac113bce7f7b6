"""Terminal output. Users' text is never interpreted as markup or a terminal escape."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Protocol, runtime_checkable

import typer

if TYPE_CHECKING:
    from adequa.reports.tables import Table


@runtime_checkable
class _HasJsonDocument(Protocol):
    def to_json_document(self) -> dict[str, object]: ...


@runtime_checkable
class _HasJsonText(Protocol):
    def to_json(self) -> str: ...


def print_json(data: object) -> None:
    """Print a result that has `to_json_document` or `to_json`, or plain data, as strict JSON in UTF-8."""
    if isinstance(data, _HasJsonDocument):
        from adequa.stats.strict_json import iter_json_chunks

        # Stream the chunks, so that a large result is never in memory as one string.
        for chunk in iter_json_chunks(data.to_json_document()):
            typer.echo(chunk, nl=False)
        typer.echo()
        return
    text = (
        data.to_json()
        if isinstance(data, _HasJsonText)
        else json.dumps(data, allow_nan=False, ensure_ascii=False)
    )
    typer.echo(text.encode())


def print_line(text: str = "", style: str = "") -> None:
    from rich.console import Console
    from rich.text import Text

    from adequa.reports.formatting import escape_control_characters

    # Do not wrap a line with a URL, which could then be neither clicked nor copied.
    Console(soft_wrap="://" in text or not sys.stdout.isatty()).print(
        Text(escape_control_characters(text), style=style)
    )


def print_findings(sentences: Iterable[str]) -> None:
    """Print `sentences` one per line. The first, which is the conclusion, is bold."""
    for index, sentence in enumerate(sentences):
        print_line(sentence, "" if index else "bold")


def show_warnings(warnings: Iterable[str]) -> None:
    for warning in warnings:
        print_line(f"Warning: {warning}", "yellow")


def show_table(table: Table, truncation_hint: str = "") -> None:
    """Print `table`, and `truncation_hint` if it is truncated."""
    from rich import box
    from rich.console import Console
    from rich.table import Table as Grid
    from rich.text import Text

    from adequa.reports.formatting import escape_control_characters

    grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for name, numeric in zip(table.columns, table.numeric, strict=True):
        grid.add_column(
            Text(escape_control_characters(name)),
            justify="right" if numeric else "left",
            no_wrap=numeric,
            overflow="fold",
        )
    for row in table.rows:
        grid.add_row(*(Text(escape_control_characters(cell)) for cell in row))
    console = Console()
    # A file or a pipe has no width limit, so cells are not wrapped or truncated there.
    (console if console.is_terminal else Console(width=1000)).print(grid)
    if table.note:
        print_line(f"{table.note} {truncation_hint}".rstrip(), "dim")
