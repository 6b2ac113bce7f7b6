"""Commands that invite annotators, list them and move their work."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from adequa.cli.options import ColumnOption, JsonOption, parse_columns
from adequa.cli.output import print_json, print_line, show_table, show_warnings
from adequa.cli.study_arguments import NameArgument, OwnerOption, open_study, warn_if_local
from adequa.errors import InputError

app = typer.Typer()


@app.command()
def invite(
    name: NameArgument,
    people: Annotated[
        list[str] | None, typer.Argument(metavar="WHO", help="The name of each person to invite.")
    ] = None,
    count: Annotated[
        int | None, typer.Option(min=0, max=10**6, metavar="N", help="Make N links without names.")
    ] = None,
    table: Annotated[
        Path | None,
        typer.Option(
            "--from", metavar="FILE", help="A table with the columns name, quota, documents and domains."
        ),
    ] = None,
    quota: Annotated[
        int | None, typer.Option(metavar="N", help="The number of translations that each of WHO rates.")
    ] = None,
    document: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Limit WHO to this document. Repeatable.")
    ] = None,
    domain: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Limit WHO to this domain. Repeatable.")
    ] = None,
    overlap: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="The share of the work that a second annotator rates, as in 0.1."),
    ] = None,
    column: ColumnOption = None,
    owner: OwnerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Create personal links, optionally with workloads. Each works on any of its holder's devices."""
    from adequa.application.annotators import invite_annotators
    from adequa.formats.annotators import AnnotatorEntry
    from adequa.studies import public_url

    names = [*(people or []), *[""] * (count or 0)]
    has_limits = quota is not None or document or domain
    if table and has_limits and not names:
        raise InputError("--quota, --document and --domain do not apply to --from. Add them as columns.")
    if not names and count is None and table is None and (has_limits or overlap is None):
        names = [""]
    entries = [AnnotatorEntry(each, quota, tuple(document or ()), tuple(domain or ())) for each in names]
    with open_study(name, owner) as (store, study):
        url = public_url.load_base_url(store)
        result = invite_annotators(
            store, study, entries, url, table=table, columns=parse_columns(column), overlap=overlap
        )
    if as_json:
        print_json(asdict(result))
        return
    for invitation in result.invitations:
        workload_text = "" if invitation.assigned is None else f"({invitation.assigned:,} to rate)"
        print_line(
            "  ".join(filter(None, (invitation.rater, invitation.name, workload_text, invitation.link)))
        )
    show_warnings(result.warnings)
    if result.invitations:
        warn_if_local(url)
    else:
        print_line("The overlap is saved.")


@app.command()
def annotators(name: NameArgument, owner: OwnerOption = None, as_json: JsonOption = False) -> None:
    """Show each rater's progress, speed, hidden checks and agreement."""
    from adequa.application.annotator_table import build_annotator_table
    from adequa.application.annotators import list_annotators

    with open_study(name, owner) as (store, study):
        result = list_annotators(store, study)
    if as_json:
        print_json(asdict(result))
    elif result.annotators:
        show_table(build_annotator_table(result.annotators))
        show_warnings(result.warnings)
    else:
        print_line("Nobody has joined yet. Invite annotators with `adequa invite`.")


@app.command()
def reassign(
    name: NameArgument,
    source: Annotated[str, typer.Argument(metavar="WHO", help="Whose work moves: p3, or a name.")],
    to: Annotated[
        str | None, typer.Option(metavar="WHO", help="Who takes it. By default it returns to the pool.")
    ] = None,
    count: Annotated[
        int | None, typer.Option(metavar="N", help="Move about N translations, instead of all.")
    ] = None,
    owner: OwnerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Move an annotator's unfinished work to somebody else."""
    from adequa.application.annotators import move_work

    with open_study(name, owner) as (store, study):
        result = move_work(store, study, source, to, count)
    if as_json:
        print_json(asdict(result))
    else:
        print_line(str(result))
