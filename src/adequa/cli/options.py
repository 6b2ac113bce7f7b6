"""Command-line options that several commands share, with their parsers and validators."""

import re
from collections.abc import Iterable
from itertools import product
from pathlib import Path
from typing import Annotated, Literal

import typer

from adequa.errors import InputError

JsonOption = Annotated[bool, typer.Option("--json", help="Print only JSON.")]
ReportOption = Annotated[
    Path | None, typer.Option("--output", "-o", metavar="FILE.html", help="Write the report to this file.")
]
MethodOption = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="How ratings become scores: model, mean, median, mode, hybrid, wmt, wmt24, mqm or pairwise. "
        "By default MQM and ranks get their own, and all else the model.",
    ),
]
ResultOption = Annotated[
    Path | None,
    typer.Option(
        "--output", "-o", metavar="FILE", help="Write the report (.html) or tables (.md, .tex, .csv, .xlsx)."
    ),
]
TableOption = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="The table that -o writes: systems, pairs, items, raters, rater_test, groups, errors, "
        "effort or metrics.",
    ),
]
WorkbookVendorOption = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Write only this vendor's scorecard and errors to -o FILE.xlsx."),
]
PassThresholdOption = Annotated[
    float | None,
    typer.Option(metavar="SCORE", help="The lowest MQM score that passes, such as 99. It adds a scorecard."),
]
DropFailedOption = Annotated[
    bool, typer.Option("--drop-failed", help="Leave out raters who fail the test on degraded translations.")
]
ByOption = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="Also give results by document, or by any other column.")
]
ClusterOption = Annotated[
    Literal["segment", "document"] | None,
    typer.Option(
        metavar="segment|document",
        help="Test gaps over segments alone, as papers do, which speaks only for these raters and "
        "documents; or over documents, which speaks only for these raters.",
    ),
]
CompareOption = Annotated[
    tuple[str, str] | None,
    typer.Option(metavar="A B", help="Show the segments where two systems differ most."),
]
DirectionOption = Annotated[
    bool | None,
    typer.Option(
        "--lower-is-better/--higher-is-better",
        show_default=False,
        help="Which end of the scale is the best. By default the header decides.",
    ),
]
GoldOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Expert scores (item, score) to judge the result against.")
]
MetricsOption = Annotated[
    list[Path] | None,
    typer.Option(
        metavar="FILE",
        help="Automatic scores for the whole test set, which save human ratings: a table with system, "
        "segment and a column for each metric, a .seg.score file, or comet-score's output. Repeatable.",
    ),
]
ColumnOption = Annotated[
    list[str] | None,
    typer.Option("--column", metavar="OURS=THEIRS", help="Name a column, as in rater=WorkerId. Repeatable."),
]


def parse_columns(options: list[str] | None) -> dict[str, str] | None:
    """Parse repeated --column options into a mapping. Raises InputError if malformed or conflicting."""
    columns: dict[str, str] = {}
    for option in options or []:
        column, equals, header = (part.strip() for part in option.partition("="))
        if not column or not equals:
            raise InputError(f"--column {option!r} needs two names, as in --column rater=WorkerId.")
        if columns.setdefault(column, header) != header:
            raise InputError(
                f"--column gives {column!r} twice: {columns[column]!r} and {header!r}. Keep one."
            )
    return columns or None


def check_output_is_not_input(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    def filter_existing_paths(paths: Iterable[Path | None]) -> list[Path]:
        return [path.expanduser() for path in paths if path and path.expanduser().exists()]

    for output, source in product(filter_existing_paths(outputs), filter_existing_paths(inputs)):
        if output.samefile(source):
            raise InputError(f"Writing {output} would overwrite its own input. Choose another name.")


def is_html_path(output: Path) -> bool:
    return output.suffix.lower() in (".html", ".htm")


def require_html_path(output: Path | None) -> None:
    if output and not is_html_path(output):
        raise InputError(f"The report is a web page: end the name {output} with .html. For data, use --json.")


def is_table_output(output: Path | None, table: str | None, vendor: str | None = None) -> bool:
    """Return whether `output` is a table file, not a report. Raises InputError if it is neither."""
    if output is None or is_html_path(output):
        if table:
            raise InputError("--table picks what -o writes, as in --table items -o items.csv.")
        if vendor is not None:
            raise InputError("--vendor picks what -o writes, as in --vendor A -o A.xlsx.")
        return False
    from adequa.reports.rating.table_export import TABLE_SUFFIXES

    if output.suffix.lower() not in TABLE_SUFFIXES:
        raise InputError(
            f"End the name {output} with .html for the report, or with {', '.join(TABLE_SUFFIXES)} for "
            "tables. For JSON, use --json."
        )
    return True


def parse_scale(text: str | None) -> tuple[float, float] | None:
    if text is None:
        return None
    number_pattern = r"\s*(-?\d+(?:\.\d+)?)\s*"
    bounds_match = re.fullmatch(rf"{number_pattern}(?:-|–|\.\.|:|to){number_pattern}", text)
    if not bounds_match:
        raise InputError(f"--scale {text!r} needs the lowest and the highest score, as in 1-5 or -100-100.")
    return float(bounds_match[1]), float(bounds_match[2])
