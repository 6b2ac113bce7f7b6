"""Commands that report what participants are owed, and check their completion codes."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from adequa.cli.options import JsonOption
from adequa.cli.output import print_json, print_line, show_table, show_warnings
from adequa.cli.study_arguments import NameArgument, OwnerOption, open_study
from adequa.errors import InputError

if TYPE_CHECKING:
    from adequa.studies.store import Store
    from adequa.studies.study import Study

app = typer.Typer()

MAX_DISPLAYED_ROWS = 200


@app.command()
def payments(
    name: NameArgument,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write the sheet as CSV or XLSX.")
    ] = None,
    owner: OwnerOption = None,
    as_json: JsonOption = False,
) -> None:
    """List what each participant has earned and is owed."""
    from adequa.application.payments import list_payments
    from adequa.formats.tables.writer import write_table
    from adequa.reports.tables import format_table
    from adequa.studies.recruiting.payment_sheet import build_payment_sheet

    with open_study(name, owner) as (store, study):
        if output:
            write_table(build_payment_sheet(store, study), output)
        if as_json:
            print_json(asdict(list_payments(store, study)))
            return
        if output:
            print_line(f"Wrote {output}. Once you have paid, record it with `adequa paid NAME FILE`.")
        elif (sheet := build_payment_sheet(store, study)).height:
            formats = dict.fromkeys(("earned", "paid", "owed"), "{:.2f}".format)
            hidden_columns = ["currency", "paid_by", "code", "study"]
            hidden_columns += [] if sheet["unpaid_answers"].sum() else ["unpaid_answers"]
            show_table(format_table(sheet.drop(hidden_columns), MAX_DISPLAYED_ROWS, formats))
        show_payment_status(store, study)


@app.command()
def paid(
    name: NameArgument,
    file: Annotated[Path | None, typer.Argument(help="The payment sheet that you paid from.")] = None,
    rater: Annotated[
        list[str] | None, typer.Option(metavar="p3", help="This participant is paid in full. Repeatable.")
    ] = None,
    undo: Annotated[
        bool, typer.Option("--undo", help="Undo the sheet's payments, or the rater's last one.")
    ] = False,
    owner: OwnerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Record manual payments, which are then no longer owed."""
    from adequa.application.payments import UndonePayments, update_payments
    from adequa.stats.pay import format_money
    from adequa.studies.participants.identification import find_participant

    if not file and not rater:
        raise InputError("Give the payment sheet that you paid from, or --rater p3.")
    with open_study(name, owner) as (store, study):
        descriptions = dict(find_participant(store, study, query) for query in rater or [])
        result = update_payments(store, study, file, dict.fromkeys(descriptions), undo=undo)
    if as_json:
        print_json(asdict(result))
        return
    amount = format_money(
        result.undone if isinstance(result, UndonePayments) else result.recorded, study.spec.currency
    )
    recipients = "" if file else f" to {', '.join(descriptions.values())}"
    print_line(f"{amount} is owed again{recipients}." if undo else f"Recorded {amount} as paid{recipients}.")


@app.command()
def codes(
    name: NameArgument,
    given: Annotated[list[str] | None, typer.Argument(metavar="CODE", help="The codes to check.")] = None,
    file: Annotated[
        Path | None, typer.Option("--from", metavar="FILE", help="A list or table that holds the codes.")
    ] = None,
    owner: OwnerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Verify the completion codes that participants submitted."""
    import polars as pl

    from adequa.application.payments import check_codes
    from adequa.reports.tables import format_table

    with open_study(name, owner) as (store, study):
        result = check_codes(store, study, given or [], file)
    if as_json:
        print_json(asdict(result))
        return
    rows = [asdict(entry) for entry in result.codes]
    frame = pl.DataFrame(rows, infer_schema_length=None)
    show_table(
        format_table(frame, len(rows), {"earned": lambda amount: "" if amount is None else f"{amount:.2f}"})
    )
    print_line(f"Valid: {sum(entry['verdict'] == 'valid' for entry in rows):,} of {len(rows):,}.", "bold")


@app.command()
def relink(
    name: NameArgument,
    worker: Annotated[str, typer.Argument(metavar="ID", help="Their marketplace id.")],
    owner: OwnerOption = None,
) -> None:
    """Print a marketplace worker's link, for a new device."""
    from adequa.studies.recruiting.payment_sheet import find_personal_link

    with open_study(name, owner) as (store, study):
        print_line(find_personal_link(store, study, worker))


def show_payment_status(store: Store, study: Study, *, as_json: bool = False) -> None:
    from adequa.application.payments import load_payment_status
    from adequa.stats.pay import format_money

    status = load_payment_status(store, study)
    if as_json:
        print_json(asdict(status))
        return
    earned, paid, owed = (
        format_money(amount, status.currency) for amount in (status.earned, status.paid, status.owed)
    )
    if prolific_status := status.prolific:
        print_line(f"Prolific: {prolific_status.summary}", "bold")
        if prolific_status.wanted != "draft":
            print_line(
                f"Places {prolific_status.places:,} | at work {prolific_status.at_work:,} | "
                f"approved {prolific_status.approved:,}"
            )
            print_line(f"Confirmed total: {format_money(prolific_status.confirmed, status.currency)}")
        show_warnings(prolific_status.warnings)
    print_line(f"Earned {earned} | paid {paid}" + (f" | for you to pay {owed}" if status.owed else ""))
    if status.budget:
        committed, budget = (
            format_money(amount, status.currency) for amount in (status.committed, status.budget)
        )
        print_line(f"Budget: {committed} of {budget} is spent or reserved, fees included")
