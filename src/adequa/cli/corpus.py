"""The command that builds a corpus from a file of translations."""

from pathlib import Path
from typing import Annotated

import typer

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

TranslationsFile = Annotated[
    Path,
    typer.Argument(
        metavar="FILE",
        help="Rows of segment, translator and text, or a source and a column for each translator.",
    ),
]
PairOption = Annotated[str | None, typer.Option(metavar="SRC-TGT", help="The languages, as in ja-en.")]
ReportFile = Annotated[Path | None, typer.Option(metavar="FILE.html", help="Write the report to this file.")]

MAX_SENTENCES = 10


@app.command()
def consensus(
    file: TranslationsFile,
    pair: PairOption = None,
    method: Annotated[
        str, typer.Option(metavar="NAME", help="expected (best expected score) or lattice (column majority).")
    ] = "expected",
    references: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Trusted translations (segment, text) of some segments."),
    ] = None,
    votes: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Rows of segment, translator, votes; or segment, winner, loser."),
    ] = None,
    drop: Annotated[
        list[str] | None, typer.Option(metavar="TRANSLATOR", help="Exclude this translator. Repeatable.")
    ] = None,
    decisions: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The audit's sheet: leave out those marked drop.")
    ] = None,
    fixes: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The sheet from --review, with a reviewer's corrections."),
    ] = None,
    column: ColumnOption = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="The corpus: .tsv, .jsonl, .tmx, .txt, .csv or .xlsx."
        ),
    ] = None,
    review: Annotated[
        Path | None,
        typer.Option(metavar="FILE.xlsx", help="Write the sentences that need review, as a sheet."),
    ] = None,
    report: ReportFile = None,
    as_json: JsonOption = False,
) -> None:
    """Build a consensus translation of each sentence from several."""
    from adequa.formats.translations.corpus import get_corpus_paths
    from adequa.library import consensus as library

    require_html_path(report)
    if output and is_html_path(output):
        raise InputError(f"-o writes the corpus. For the report, give --report {output}.")
    outputs = [*(get_corpus_paths(output) if output else ()), review, report]
    check_output_is_not_input(outputs, [file, references, votes, decisions, fixes])
    if review and output and review.resolve() == output.resolve():
        raise InputError("The corpus and the review sheet need two different names.")
    with show_stages("Reading"):
        result = library.consensus(
            file,
            pair=pair,
            method=method,
            votes=votes,
            references=references,
            drop=drop or (),
            decisions=decisions,
            fixes=fixes,
            columns=parse_columns(column),
        )
        report_progress("Writing")
        if review:  # written first, since it may raise InputError
            result.write_review(review)
        written_paths = result.write(output) if output else []
        if report:
            result.write_report(report, title=file.name)
            written_paths.append(report)
    if as_json:
        print_json(result)
        return
    show_warnings(result.warnings)
    print_findings(result.findings)
    if not (output or review):
        from adequa.reports.translation.consensus import build_corpus_table

        print_line()
        show_table(build_corpus_table(result, MAX_SENTENCES))
    print_line()
    print_line(result.signature, "dim")
    for path in written_paths:
        print_line(f"Wrote {path}.")
    if review:
        print_line(f"Wrote {review}. Have its text corrected, with yes under 'reviewed' where it is right.")
        print_line(f"Then run this again with --fixes {review} in place of --review.")
    elif not output:
        print_line(
            "Save the corpus with -o corpus.tsv, and what a person should check with --review review.xlsx.",
            "dim",
        )
    elif not fixes:
        print_line("To have it checked, and learn how good it is, add --review review.xlsx.", "dim")
