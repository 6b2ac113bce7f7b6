"""Commands that report and export a study's results."""

from dataclasses import asdict
from typing import Annotated

import typer

from adequa.cli.convert import FormatOption, OneCriterionOption, OutputOption
from adequa.cli.kinds import get_result_printer
from adequa.cli.options import (
    ByOption,
    ClusterOption,
    CompareOption,
    DropFailedOption,
    GoldOption,
    JsonOption,
    MethodOption,
    ResultOption,
    TableOption,
    WorkbookVendorOption,
    check_output_is_not_input,
    is_table_output,
)
from adequa.cli.output import print_json, print_line, show_warnings
from adequa.cli.progress import show_stages
from adequa.cli.study_arguments import NameArgument, OwnerOption, open_study

app = typer.Typer()


@app.command()
def report(
    name: NameArgument,
    output: ResultOption = None,
    method: MethodOption = None,
    gold: GoldOption = None,
    drop_failed: DropFailedOption = False,
    by: ByOption = None,
    cluster_by: ClusterOption = None,
    compare: CompareOption = None,
    table: TableOption = None,
    vendor: WorkbookVendorOption = None,
    owner: OwnerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show a study's result so far. With -o, also write it as one HTML file or as tables."""
    from adequa.application.reporting import compute_report
    from adequa.formats.ratings.reader import read_gold
    from adequa.formats.tables.writer import write_file
    from adequa.reports.rating import reporter
    from adequa.reports.rating.study_status import describe_study_status
    from adequa.reports.rating.table_export import serialize_analysis_tables
    from adequa.reports.reporter import ReportOptions

    check_output_is_not_input([output], [gold])
    as_tables, gold_scores = is_table_output(output, table, vendor), read_gold(gold) if gold else None
    with open_study(name, owner) as (store, study), show_stages("Reading the answers"):
        options = ReportOptions(
            method=method,
            gold=gold_scores,
            drop_failed=drop_failed,
            by=by,
            cluster_by=cluster_by,
            compare=compare,
            as_tables=as_tables,
        )
        results = compute_report(store, study, options)
        if output and as_tables and isinstance(results, reporter.RatingResults):
            write_file(output, serialize_analysis_tables(results.analysis, output, table, vendor))
        elif output:
            write_file(output, results.to_html().encode())
        status_text = (
            describe_study_status(store, study, results.analysis)
            if isinstance(results, reporter.RatingResults)
            else ""
        )
    if as_json:
        print_json(results)
        return
    get_result_printer(study.kind_name)(results)
    if status_text:
        print_line()
        print_line(status_text)
    if output:
        print_line(f"Wrote {output}.")


@app.command()
def export(
    name: NameArgument,
    output: OutputOption,
    format: FormatOption = None,
    criterion: OneCriterionOption = None,
    table: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="For a translation study: translations, votes, references or answers."
        ),
    ] = None,
    owner: OwnerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write a study's answers and participants to a file."""
    from adequa.application.reporting import write_export
    from adequa.formats.external.writers import resolve_export_format

    export_format = resolve_export_format(output.name, format)
    with open_study(name, owner) as (store, study), show_stages("Exporting the answers"):
        results = write_export(store, study, output, format=export_format, criterion=criterion, table=table)
    if as_json:
        print_json(asdict(results[0]))
        return
    for result in results:
        show_warnings(result.warnings)
        print_line(f"Wrote {result.file}.")
