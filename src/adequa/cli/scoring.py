"""Commands for automatic scorers."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from adequa.cli import settings
from adequa.cli.input_options import (
    DocumentsOption,
    MultiFileCommand,
    ReferenceOption,
    SourceOption,
    SystemOption,
    build_input_files,
    parse_set_options,
)
from adequa.cli.options import ColumnOption, JsonOption, check_output_is_not_input
from adequa.cli.output import print_json, print_line, show_table, show_warnings
from adequa.cli.scorer_options import MaxCallsOption, ScorerOption, confirm_estimates
from adequa.cli.study_arguments import OwnerOption, YesOption, open_study
from adequa.cli.study_scoring import describe_scorers, run_scorers
from adequa.errors import InputError

if TYPE_CHECKING:
    from adequa.application.file_scoring import FileScores

app = typer.Typer()

_MAX_SHOWN_SYSTEMS = 50


@app.command()
def scorers(as_json: JsonOption = False) -> None:
    """List the automatic metrics and LLM judges that are set up. No server is called."""
    from adequa.studies.scoring import list_scorers

    if as_json:
        print_json({"scorers": [asdict(info) for info in list_scorers()]})
        return
    for info in list_scorers():
        location = f"Sends texts to {info.host}." if info.host else ""
        print_line(f"{info.name}: {info.description}. {info.problem or location}".rstrip())


@app.command(cls=MultiFileCommand)
def score(
    name: Annotated[
        str | None, typer.Argument(metavar="STUDY", help="Score this study instead of files.")
    ] = None,
    scorer: ScorerOption = None,
    tables: Annotated[
        list[Path] | None,
        typer.Option(
            "--from", metavar="FILE", help="A study.toml, or a table of items. Tables may be several."
        ),
    ] = None,
    pair: Annotated[str | None, typer.Option(metavar="en-de", help="Source and target language.")] = None,
    source: SourceOption = None,
    system: SystemOption = None,
    reference: ReferenceOption = None,
    documents: DocumentsOption = None,
    column: ColumnOption = None,
    protocol: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The judge's question, as in `adequa new`, such as esa."),
    ] = None,
    further: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Any other key of a study file. Repeatable."),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Write the scores, as a file for --metrics."),
    ] = None,
    spans: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the texts with the judge's error spans.")
    ] = None,
    max_calls: MaxCallsOption = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the number of calls and tokens, and score nothing.")
    ] = False,
    yes: YesOption = False,
    owner: OwnerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Score translations with automatic metrics or an LLM judge."""
    from adequa.application.file_scoring import plan_file_scoring, score_files
    from adequa.cli.progress import show_stages
    from adequa.formats.tables.writer import SUFFIXES, write_table

    if name is not None:
        if any(
            (tables, pair, source, system, reference, documents, column, protocol, further, output, spans)
        ):
            raise InputError(f"{name} has its own texts and question. Give only --scorer and its limits.")
        _score_study(name, owner, scorer or [], max_calls, dry_run=dry_run, yes=yes, as_json=as_json)
        return
    input_files = build_input_files(tables, source, system, reference, documents, column, None)
    system_paths = [path for path in input_files.systems.values() if isinstance(path, Path)]
    check_output_is_not_input([output, spans], [*(tables or []), source, reference, documents, *system_paths])
    for path in filter(None, [output, spans]):
        if path.suffix.lower() not in SUFFIXES:
            raise InputError(f"End the name {path} with one of {', '.join(SUFFIXES)}.")
    if spans and spans == output:
        raise InputError(f"--spans and --output both name {spans}. Give each its own file.")
    study_settings = settings.drop_unset_options(pair=pair, protocol=protocol)
    plan = plan_file_scoring(input_files, study_settings | parse_set_options(further or []), scorer or [])
    if spans and not plan.has_spans:
        raise InputError(
            "--spans needs an LLM judge and a protocol with error spans, such as --protocol esa."
        )
    if not dry_run:
        confirm_estimates(plan.estimates, max_calls, yes)
    with show_stages("Scoring"):
        result = score_files(plan, max_calls, dry_run)
    for target, frame in ((output, result.scores), (spans, result.spans)):
        if target and not dry_run:
            write_table(frame, target)
    if as_json:
        print_json(result)
    else:
        _print_scores(result, output)


def _score_study(
    name: str,
    owner: str | None,
    names: list[str],
    max_calls: int | None,
    *,
    dry_run: bool,
    yes: bool,
    as_json: bool,
) -> None:
    """Run the scorers `names`, or else show the study's scorers. Exits with status 1 if one fails."""
    from adequa.application import study_scoring

    with open_study(name, owner) as (store, study):
        if dry_run:
            estimates = study_scoring.estimate_scorers(store, study, names)
            print_json({"estimates": list(map(asdict, estimates))}) if as_json else print_line(
                "\n".join(map(str, estimates))
            )
            return
        status = study_scoring.load_scoring_status(store, study)
        if names:
            study_scoring.request_scorers(store, study, names)
            status = run_scorers(store, study, names, max_calls, yes)
    if as_json:
        print_json(asdict(status))
    else:
        for line in describe_scorers(status) or [f"{study.name} has no scorer. Choose one with --scorer."]:
            print_line(line)
    if any(each.state == "failed" and each.scorer in names for each in status.scorers):
        raise typer.Exit(1)


def _print_scores(result: FileScores, output: Path | None) -> None:
    from adequa.reports.tables import format_table

    if result.scorers:
        print_line("Means of the segments' machine scores, which are not human ratings:", "bold")
        show_table(format_table(result.systems, _MAX_SHOWN_SYSTEMS))
    for summary in result.scorers or result.estimates:
        print_line(str(summary))
    show_warnings(result.warnings)
    for summary in result.scorers:
        print_line(summary.signature, "dim")
    if result.scorers:
        print_line(f"Wrote {output}, for --metrics." if output else "Save the scores with -o metrics.csv.")
