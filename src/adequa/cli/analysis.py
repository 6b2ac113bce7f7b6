"""Commands that analyse a ratings file."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from adequa.cli.options import (
    ByOption,
    ClusterOption,
    ColumnOption,
    CompareOption,
    DirectionOption,
    DropFailedOption,
    GoldOption,
    JsonOption,
    MethodOption,
    MetricsOption,
    PassThresholdOption,
    ReportOption,
    ResultOption,
    TableOption,
    WorkbookVendorOption,
    check_output_is_not_input,
    is_table_output,
    parse_columns,
    parse_scale,
    require_html_path,
)
from adequa.cli.output import print_json, print_line, show_table, show_warnings
from adequa.cli.progress import show_stages

if TYPE_CHECKING:
    from adequa.library.rating_results import CurveResult, Result

app = typer.Typer()

_READ_STAGE_NAME = "Reading the ratings"

RatingsFile = Annotated[
    Path, typer.Argument(metavar="FILE", help="A table with rater, score, and item or system and segment.")
]
RatingsFiles = Annotated[
    list[Path],
    typer.Argument(
        metavar="FILE...",
        help="Tables with rater, score, and item or system and segment. Several are read as one.",
    ),
]
ScaleOption = Annotated[
    str | None,
    typer.Option(
        metavar="LOW-HIGH", help="The scores allowed, as in 1-5. By default the file's scores tell."
    ),
]
CriterionOption = Annotated[
    list[str] | None,
    typer.Option("--criterion", metavar="NAME", help="A criterion or score column to analyse. Repeatable."),
]
PairOption = Annotated[str | None, typer.Option(metavar="en-de", help="Only this language pair of the file.")]
SeedOption = Annotated[int, typer.Option(metavar="N", help="The same seed gives the same result.")]


@app.command()
def analyze(
    files: RatingsFiles,
    method: MethodOption = None,
    gold: GoldOption = None,
    metrics: MetricsOption = None,
    documents: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="WMT's .docs file: each segment's domain and document."),
    ] = None,
    pass_threshold: PassThresholdOption = None,
    drop_failed: DropFailedOption = False,
    by: ByOption = None,
    cluster_by: ClusterOption = None,
    compare: CompareOption = None,
    column: ColumnOption = None,
    scale: ScaleOption = None,
    criterion: CriterionOption = None,
    lower_is_better: DirectionOption = None,
    pair: PairOption = None,
    output: ResultOption = None,
    table: TableOption = None,
    vendor: WorkbookVendorOption = None,
    as_json: JsonOption = False,
) -> None:
    """Score the systems and items of a ratings file. Each score has a 95% interval."""
    from adequa.cli.rating import show_analysis
    from adequa.formats.tables.columns import format_truncated_list
    from adequa.library import rating as library

    check_output_is_not_input([output], [*files, gold, documents, *(metrics or ())])
    as_tables = is_table_output(output, table, vendor)
    read_options = _parse_read_options(column, scale, criterion, lower_is_better, pair)
    with show_stages(_READ_STAGE_NAME):
        result = library.analyze(
            files,
            gold=gold,
            metrics=metrics,
            documents=documents,
            method=method,
            pass_threshold=pass_threshold,
            drop_failed=drop_failed,
            by=by,
            cluster_by=cluster_by,
            compare=compare,
            **read_options,
        )
        if output and as_tables:
            result.write_tables(output, table=table, vendor=vendor)
        elif output:
            result.write_report(output, title=format_truncated_list((file.name for file in files), 3))
    if not as_json:
        show_analysis(result)
    _print_outcome(result, output, as_json)


@app.command()
def curve(
    file: RatingsFile,
    gold: GoldOption = None,
    seed: SeedOption = 0,
    column: ColumnOption = None,
    scale: ScaleOption = None,
    criterion: CriterionOption = None,
    lower_is_better: DirectionOption = None,
    pair: PairOption = None,
    output: ReportOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show how the error falls as each item gets more raters."""
    from adequa.library import rating as library
    from adequa.reports.tables import build_curve_table, format_curve_title

    check_output_is_not_input([output], [file, gold])
    require_html_path(output)
    with show_stages(_READ_STAGE_NAME):
        result = library.curve(
            file, gold=gold, seed=seed, **_parse_read_options(column, scale, criterion, lower_is_better, pair)
        )
        if output:
            result.write_report(output, title=file.name)
    if not as_json:
        show_warnings(result.warnings)
        for key, criterion_curve in result.criteria.items():
            print_line(format_curve_title(key, criterion_curve), "bold")
            show_table(build_curve_table(criterion_curve))
            print_line()
        print_line(result.signature, "dim")
    _print_outcome(result, output, as_json)


@app.command()
def replay(
    file: RatingsFile,
    budget: Annotated[int, typer.Option(metavar="N", help="How many rows the scheduler may select.")],
    seed: SeedOption = 0,
    aim: Annotated[
        Literal["items", "ranking", "best"],
        typer.Option(metavar="items|ranking|best", help="What to spend them on."),
    ] = "items",
    gold: GoldOption = None,
    metrics: MetricsOption = None,
    column: ColumnOption = None,
    scale: ScaleOption = None,
    criterion: CriterionOption = None,
    lower_is_better: DirectionOption = None,
    pair: PairOption = None,
    output: ReportOption = None,
    as_json: JsonOption = False,
) -> None:
    """Simulate adaptive collection on a ratings file. Only the selected rows are analysed."""
    from adequa.cli.rating import show_analysis
    from adequa.library import rating as library

    check_output_is_not_input([output], [file, gold, *(metrics or ())])
    require_html_path(output)
    read_options = _parse_read_options(column, scale, criterion, lower_is_better, pair)
    with show_stages(_READ_STAGE_NAME):
        result = library.replay(
            file, budget=budget, seed=seed, aim=aim, gold=gold, metrics=metrics, **read_options
        )
        if output:
            result.write_report(output, title=file.name)
    if not as_json:
        show_analysis(result)
        print_line(f"The scheduler bought {len(result.used or ()):,} rows of a budget of {budget:,}.")
    _print_outcome(result, output, as_json)


def _parse_read_options(
    columns: list[str] | None,
    scale: str | None,
    criteria: list[str] | None,
    lower_is_better: bool | None,
    pair: str | None,
) -> dict[str, Any]:
    return {
        "columns": parse_columns(columns),
        "scale": parse_scale(scale),
        "criteria": criteria or None,
        "lower_is_better": lower_is_better,
        "pair": pair,
    }


def _print_outcome(result: Result | CurveResult, output: Path | None, as_json: bool) -> None:
    if as_json:
        print_json(result)
    elif output:
        print_line(f"Wrote {output}.")
