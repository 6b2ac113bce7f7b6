"""The command that writes a file of ratings in another format."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from adequa.cli.options import (
    ColumnOption,
    DirectionOption,
    JsonOption,
    check_output_is_not_input,
    parse_columns,
)
from adequa.cli.output import print_json, print_line, show_warnings

app = typer.Typer()

OutputOption = Annotated[
    Path,
    typer.Option(
        "--output",
        "-o",
        metavar="FILE",
        help="The file to write. Its ending, such as .csv, .xlsx or .jsonl, picks the format.",
    ),
]
FormatOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="Another tool's layout: appraise, mqm or seg-score.")
]
OneCriterionOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="The criterion to write, for a layout that holds only one.")
]


@app.command()
def convert(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Any file that `adequa analyze` reads.")],
    output: OutputOption,
    format: FormatOption = None,
    criterion: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A criterion or score column to write. Repeatable."),
    ] = None,
    lower_is_better: DirectionOption = None,
    pair: Annotated[
        str | None, typer.Option(metavar="en-de", help="Only this language pair; or the pair, if unnamed.")
    ] = None,
    column: ColumnOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write a file of ratings in another format. That is a plain table, or one for another tool."""
    from adequa.formats.external.writers import ExportedFile, resolve_export_format, serialize_in_layout
    from adequa.formats.ratings.reader import read_ratings, select_pair_ratings
    from adequa.formats.tables.writer import serialize_ratings, write_file

    layout = resolve_export_format(output.name, format)
    check_output_is_not_input([output], [file])
    ratings = read_ratings(
        file, columns=parse_columns(column), criteria=criterion or None, lower_is_better=lower_is_better
    )
    if "pair" in ratings.items.columns:
        ratings = select_pair_ratings(ratings, pair)
    exported = (
        serialize_in_layout(ratings, layout, pair=pair)
        if layout
        else ExportedFile(serialize_ratings(ratings, output.suffix))
    )
    write_file(output, exported.content)
    _print_export_result(output, [*ratings.warnings, *exported.warnings], as_json)


def _print_export_result(output: Path, warnings: Sequence[str], as_json: bool) -> None:
    if as_json:
        print_json({"file": str(output), "warnings": list(warnings)})
        return
    show_warnings(warnings)
    print_line(f"Wrote {output}.")
