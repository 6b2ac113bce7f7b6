"""The command that audits translators."""

from pathlib import Path
from typing import Annotated

import typer

from adequa.cli.corpus import PairOption, ReportFile, TranslationsFile
from adequa.cli.options import (
    ColumnOption,
    JsonOption,
    check_output_is_not_input,
    is_html_path,
    parse_columns,
    require_html_path,
)
from adequa.cli.output import print_findings, print_json, print_line, show_table, show_warnings
from adequa.cli.progress import show_stages
from adequa.errors import InputError
from adequa.progress import report_progress

app = typer.Typer()

MAX_TRANSLATORS = 30
MAX_FLAGS = 15


@app.command()
def audit(
    file: TranslationsFile,
    pair: PairOption = None,
    references: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Professional translations (segment, text) to compare translators with."
        ),
    ] = None,
    column: ColumnOption = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="The translators, to decide on (.xlsx, .csv, .tsv), or the report (.html).",
        ),
    ] = None,
    report: ReportFile = None,
    as_json: JsonOption = False,
) -> None:
    """Score translators, and flag the work that needs review."""
    from adequa.formats.tables.writer import SUFFIXES
    from adequa.library import audit as library
    from adequa.reports.translation.audit_summary import (
        build_flags_table,
        build_translators_table,
        summarize_audit,
    )

    if output and not is_html_path(output) and output.suffix.lower() not in SUFFIXES:
        raise InputError(
            f"End the name {output} with .html for the report, or with {', '.join(SUFFIXES)} for the table."
        )
    require_html_path(report)
    check_output_is_not_input([output, report], [file, references])
    sheet_path = None if output is None or is_html_path(output) else output
    report_paths = [path for path in (output, report) if path and is_html_path(path)]
    with show_stages("Reading"):
        result = library.audit(file, pair=pair, references=references, columns=parse_columns(column))
        report_progress("Writing")
        if sheet_path:
            result.write(sheet_path)
        for report_path in report_paths:
            result.write_report(report_path, title=file.name)
    if as_json:
        print_json(result)
        return
    show_warnings(result.warnings)
    print_findings(summarize_audit(result))
    for table in (build_translators_table(result, MAX_TRANSLATORS), build_flags_table(result, MAX_FLAGS)):
        if table.rows:
            print_line()
            show_table(table)
    print_line()
    print_line(result.signature, "dim")
    for report_path in report_paths:
        print_line(f"Wrote {report_path}.")
    if sheet_path:
        print_line(f"Wrote {sheet_path}. Under 'decision', write drop for those whose work you do not want.")
        print_line(f"Then give it to `adequa consensus` as --decisions {sheet_path}.")
    elif not report_paths:
        print_line(
            "See examples and charts with --report audit.html, and everybody with -o translators.xlsx.", "dim"
        )
