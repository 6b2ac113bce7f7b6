"""Commands for the systems of a rating study: withdraw, replace, import ratings and the release gate."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from adequa.application.results import StudyResult
from adequa.cli.input_options import build_input_files
from adequa.cli.options import ColumnOption, JsonOption, parse_columns
from adequa.cli.output import print_findings, print_json, print_line, show_table, show_warnings
from adequa.cli.study_arguments import NameArgument, OwnerOption, open_study
from adequa.errors import InputError

app = typer.Typer()


@app.command()
def withdraw(
    name: NameArgument,
    system: Annotated[str, typer.Argument(metavar="SYSTEM", help="The system's name.")],
    undo: Annotated[bool, typer.Option("--undo", help="Compare the system again.")] = False,
    owner: OwnerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Withdraw or retire a system. Its ratings are kept."""
    from adequa.application.systems import withdraw_system

    with open_study(name, owner) as (store, study):
        result = withdraw_system(store, study, system, withdrawn=not undo)
    _print_result(result, as_json)


@app.command()
def replace(
    name: NameArgument,
    system: Annotated[
        str | None, typer.Option(metavar="NAME=FILE", help="The system, and a file with its new output.")
    ] = None,
    source: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The source text. By default, the study's.")
    ] = None,
    table: Annotated[
        Path | None, typer.Option("--from", metavar="FILE", help="A table with the system's new output.")
    ] = None,
    column: ColumnOption = None,
    owner: OwnerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Replace a system's output. Unchanged segments keep their ratings."""
    from adequa.application.systems import replace_output

    if not (system or table):
        raise InputError("Give the new output with --system NAME=FILE or --from FILE.")
    input_files = build_input_files(
        [table] if table else None, source, [system] if system else None, None, None, column, None
    )
    with open_study(name, owner) as (store, study):
        result = replace_output(store, study, input_files)
    _print_result(result, as_json, result.warnings)


@app.command("import")
def import_(
    name: NameArgument,
    file: Annotated[Path | None, typer.Argument(metavar="FILE", help="A file of ratings.")] = None,
    source_name: Annotated[
        str | None, typer.Option("--study", metavar="NAME", help="Import another study's ratings.")
    ] = None,
    column: ColumnOption = None,
    owner: OwnerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Import earlier ratings from a file or another study. They are never paid."""
    from adequa.application.systems import import_file_ratings, import_study_ratings

    with open_study(name, owner) as (store, study):
        if file and not source_name:
            result = import_file_ratings(store, study, file, parse_columns(column))
        elif source_name and not file:
            with open_study(source_name, owner) as (_, source_study):
                result = import_study_ratings(store, study, source_study)
        else:
            raise InputError("Give either a FILE of ratings or --study NAME.")
    _print_result(result, as_json, result.warnings)


@app.command()
def gate(
    name: NameArgument,
    baseline: Annotated[str, typer.Option(metavar="SYSTEM", help="The system in use.")],
    candidate: Annotated[str, typer.Option(metavar="SYSTEM", help="The system to release.")],
    is_markdown: Annotated[
        bool, typer.Option("--markdown", help="Print Markdown for a pull request.")
    ] = False,
    server: Annotated[
        str | None, typer.Option(metavar="URL", help="Ask this server, with the API token in ADEQUA_TOKEN.")
    ] = None,
    owner: OwnerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Test a candidate against a baseline less the study's margin.

    The exit code is 0 for a pass, 3 for a fail, 4 while undecided, and 5 if collection has ended undecided.
    """
    from adequa.reports.rating.gate import build_worse_segments_table, describe_gate, render_markdown

    if as_json and is_markdown:
        raise InputError("Give either --json or --markdown.")
    if server is not None:
        from adequa.library.client import Client, RemoteStudy

        with Client(server) as client:
            result = RemoteStudy(client, name, None).get_gate(baseline, candidate)
    else:
        from adequa.application.gate import run_gate

        with open_study(name, owner) as (store, study):
            result = run_gate(store, study, baseline, candidate)
    if as_json:
        print_json(asdict(result))
    elif is_markdown:
        typer.echo(render_markdown(result).encode(), nl=False)
    else:
        print_findings(describe_gate(result))
        show_warnings(result.warnings)
        if result.worse_segments:
            print_line("Segments that got worse", "bold")
            show_table(build_worse_segments_table(result))
    raise typer.Exit(result.exit_code)


def _print_result(result: StudyResult, as_json: bool, warnings: Sequence[str] = ()) -> None:
    if as_json:
        print_json(asdict(result))
    else:
        show_warnings(warnings)
        print_line(str(result))
