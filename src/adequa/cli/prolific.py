"""Commands that recruit participants on Prolific."""

from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from adequa.cli.options import JsonOption
from adequa.cli.output import print_json, print_line
from adequa.cli.payments import show_payment_status
from adequa.cli.study_arguments import NameArgument, OwnerOption, open_study
from adequa.errors import InputError

if TYPE_CHECKING:
    from adequa.studies.recruiting.campaign_status import TargetStatus
    from adequa.studies.recruiting.publishing import Quote
    from adequa.studies.store import Store
    from adequa.studies.study import Study

app = typer.Typer()
prolific = typer.Typer(help="Recruit and pay participants on Prolific.", no_args_is_help=True)
app.add_typer(prolific, name="prolific")

PlacesOption = Annotated[int | None, typer.Option(metavar="N", help="Places to begin with (as needed).")]
TasksOption = Annotated[
    int | None, typer.Option(metavar="N", help="Tasks in one submission (up to ten minutes' worth).")
]
MinutesOption = Annotated[int | None, typer.Option(metavar="N", help="How long a task takes (from history).")]
LanguageOption = Annotated[
    str | None, typer.Option(metavar="CODE|any", help="The language that participants must be fluent in.")
]
ConfirmOption = Annotated[
    str | None, typer.Option(metavar="TOTAL", help="Agree to this total, as in 42.50, without being asked.")
]


@prolific.command()
def quote(
    name: NameArgument,
    places: PlacesOption = None,
    tasks: TasksOption = None,
    minutes: MinutesOption = None,
    language: LanguageOption = None,
    owner: OwnerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show what publishing would cost. Changes nothing."""
    from adequa.application.prolific import summarize_quote
    from adequa.studies.recruiting import publishing

    with open_study(name, owner) as (store, study):
        cost_quote = publishing.request_quote(
            store, study, places=places, tasks=tasks, minutes=minutes, language=language
        )
    if as_json:
        print_json(asdict(summarize_quote(study, cost_quote)))
    else:
        _show_quote(study, cost_quote)


@prolific.command()
def create(
    name: NameArgument,
    places: PlacesOption = None,
    tasks: TasksOption = None,
    minutes: MinutesOption = None,
    language: LanguageOption = None,
    owner: OwnerOption = None,
) -> None:
    """Create a draft on Prolific, to review before publishing. Costs nothing."""
    from adequa.studies.recruiting import publishing

    with open_study(name, owner) as (store, study):
        cost_quote = publishing.request_quote(
            store, study, places=places, tasks=tasks, minutes=minutes, language=language
        )
        publishing.create_draft(store, study, cost_quote)
        show_payment_status(store, study)


@prolific.command()
def publish(
    name: NameArgument,
    places: PlacesOption = None,
    tasks: TasksOption = None,
    minutes: MinutesOption = None,
    language: LanguageOption = None,
    confirm: ConfirmOption = None,
    owner: OwnerOption = None,
) -> None:
    """Show the total cost, and publish once you confirm it."""
    from adequa.application.prolific import is_published
    from adequa.studies.recruiting import publishing

    with open_study(name, owner) as (store, study):
        if is_published(store, study):
            print_line(f"{study.name} is published already. `adequa prolific add-places` adds to it.")
            _sync_campaign(store, study)
        else:
            cost_quote = publishing.request_quote(
                store, study, places=places, tasks=tasks, minutes=minutes, language=language
            )
            _confirm_and_publish(store, study, cost_quote, confirm)


@prolific.command("add-places")
def add_places(
    name: NameArgument,
    places: Annotated[int, typer.Argument(metavar="N", help="The number of places to add.")],
    confirm: ConfirmOption = None,
    owner: OwnerOption = None,
) -> None:
    """Add Prolific places, after you confirm the new total cost."""
    from adequa.application.prolific import is_published
    from adequa.studies.recruiting import publishing

    with open_study(name, owner) as (store, study):
        if not is_published(store, study):
            raise InputError(
                f"{study.name} is not recruiting on Prolific. `adequa prolific publish` starts that."
            )
        _confirm_and_publish(store, study, publishing.request_quote(store, study, places=places), confirm)


@prolific.command()
def pause(name: NameArgument, owner: OwnerOption = None) -> None:
    """Pause recruiting. Active participants can finish."""
    _set_campaign_state(name, owner, "paused")


@prolific.command()
def resume(name: NameArgument, owner: OwnerOption = None) -> None:
    """Resume recruiting, within the confirmed total cost."""
    _set_campaign_state(name, owner, "open")


@prolific.command()
def stop(name: NameArgument, owner: OwnerOption = None) -> None:
    """End recruiting. Active participants can finish, and are paid."""
    _set_campaign_state(name, owner, "stopped")


@prolific.command()
def sync(name: NameArgument, owner: OwnerOption = None, as_json: JsonOption = False) -> None:
    """Approve submissions, pay bonuses and adjust places now. A running server does this automatically."""
    with open_study(name, owner) as (store, study):
        _sync_campaign(store, study, as_json=as_json)


@prolific.command()
def status(name: NameArgument, owner: OwnerOption = None, as_json: JsonOption = False) -> None:
    """Show the campaign's places, payments and warnings."""
    with open_study(name, owner) as (store, study):
        show_payment_status(store, study, as_json=as_json)


@prolific.command()
def resolve(
    name: NameArgument,
    rater: Annotated[str, typer.Argument(metavar="RATER", help="A participant, such as p3.")],
    paid: Annotated[bool, typer.Option("--paid/--not-paid", help="What Prolific's own site shows.")],
    owner: OwnerOption = None,
) -> None:
    """Record the outcome of an unconfirmed bonus. --not-paid sends it again."""
    from adequa.studies.recruiting import campaign_status

    with open_study(name, owner) as (store, study):
        campaign_status.resolve_bonus(store, study, rater, arrived=paid)
        show_payment_status(store, study)


def _show_quote(study: Study, cost_quote: Quote) -> None:
    from adequa.studies.recruiting.ledger import format_cents

    for label, text in cost_quote.format_terms(study).items():
        print_line(f"{label}: {text}")
    print_line(
        f"Total: at most {format_cents(study, cost_quote.total)}, with later places, bonuses and fees", "bold"
    )


def _confirm_and_publish(store: Store, study: Study, cost_quote: Quote, confirm: str | None) -> None:
    from adequa.studies.recruiting import publishing
    from adequa.studies.spec import parse_cents

    _show_quote(study, cost_quote)
    confirmed_total = confirm or typer.prompt(
        f"To spend up to that, type the total ({cost_quote.total / 100:.2f})"
    )
    publishing.publish_study(store, study, cost_quote, parse_cents(confirmed_total))
    show_payment_status(store, study)


def _set_campaign_state(name: str, owner: str | None, requested_state: TargetStatus) -> None:
    from adequa.studies.recruiting import campaign_status

    with open_study(name, owner) as (store, study):
        campaign_status.set_recruiting_status(store, study, requested_state)
        show_payment_status(store, study)


def _sync_campaign(store: Store, study: Study, *, as_json: bool = False) -> None:
    from adequa.studies.recruiting import campaign_status

    campaign_status.force_sync(store, study)
    show_payment_status(store, study, as_json=as_json)
