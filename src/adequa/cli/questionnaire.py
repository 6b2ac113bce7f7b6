"""The command that analyses a questionnaire's answers from a file."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from adequa.cli.options import (
    ColumnOption,
    DirectionOption,
    JsonOption,
    check_output_is_not_input,
    is_html_path,
    parse_columns,
)
from adequa.cli.output import print_findings, print_json, print_line, show_table, show_warnings
from adequa.cli.progress import show_stages
from adequa.errors import InputError

if TYPE_CHECKING:
    from adequa.stats.questionnaire import Profile

app = typer.Typer()


@app.command()
def questionnaire(
    file: Annotated[Path, typer.Argument(help="Counts by level, responses, or mean scores.")],
    best: Annotated[int | None, typer.Option(metavar="1|5", help="The answer that is best.")] = None,
    lower_is_better: DirectionOption = None,
    column: ColumnOption = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="The report (.html), or its tables (.md, .tex)."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Rank systems by the answers to a questionnaire."""
    from adequa.formats.tables.writer import write_file
    from adequa.library import questionnaire as library
    from adequa.reports import paper_tables
    from adequa.reports.questionnaire.report import build_captioned_tables, list_warnings

    if output and not (output.suffix.lower() in paper_tables.PAPER_SUFFIXES or is_html_path(output)):
        raise InputError(f"End the name {output} with .html, .md or .tex. For data, use --json.")
    check_output_is_not_input([output], [file])
    with show_stages("Reading the answers"):
        result = library.questionnaire(
            file, columns=parse_columns(column), best=best, lower_is_better=lower_is_better
        )
    if output and is_html_path(output):
        result.write_report(output, title=file.name)
    elif output:
        footnotes = [*list_warnings(result), result.signature]
        write_file(
            output,
            paper_tables.serialize_paper_tables(
                output, build_captioned_tables(result, whole=True), footnotes
            ),
        )
    if as_json:
        print_json(result)
        return
    show_profile(result)
    if output:
        print_line(f"Wrote {output}.")


def show_profile(profile: Profile) -> None:
    from adequa.reports.questionnaire.report import (
        EXPORT_HINT,
        build_captioned_tables,
        describe_systems,
        list_warnings,
        summarize_profile,
    )

    show_warnings(list_warnings(profile))
    print_findings(summarize_profile(profile))
    for title, table in list(build_captioned_tables(profile).items())[:2]:
        if table.rows:
            print_line()
            print_line(title, "bold")
            show_table(table, EXPORT_HINT)
    print_line()
    for system, description in describe_systems(profile).items():
        print_line(f"{system}: {description}")
    print_line()
    print_line(profile.signature, "dim")
