"""Commands that inspect and manage a running study."""

from dataclasses import asdict
from typing import Annotated

import typer

from adequa.cli import settings
from adequa.cli.options import JsonOption
from adequa.cli.output import print_json, print_line
from adequa.cli.study_arguments import (
    NameArgument,
    OwnerOption,
    YesOption,
    open_store,
    open_study,
    warn_if_local,
)

app = typer.Typer()

RaterArgument = Annotated[
    str, typer.Argument(metavar="RATER", help="A participant: p3, or their code, name or id.")
]


@app.command("list")
def list_(owner: OwnerOption = None, as_json: JsonOption = False) -> None:
    """List the studies, with their progress and links."""
    from adequa.application.listing import list_studies
    from adequa.studies import public_url

    with open_store() as store:
        result = list_studies(store, owner, public_url.load_base_url(store))
    if as_json:
        print_json(asdict(result))
        return
    for summary in result.studies:
        print_line(f"{summary.study} ({summary.state}{', simulated' if summary.simulated else ''})", "bold")
        completion_text = "" if summary.closed is None else f", {summary.closed:,}/{summary.size:,} done"
        excluded_text = f" ({summary.excluded_answers:,} excluded)" * bool(summary.excluded_answers)
        print_line(
            f"  {summary.answers:,} answers{excluded_text}, {summary.raters:,} people{completion_text}"
        )
        print_line(f"  {summary.link or 'By invitation only'}")
    if not result.studies:
        print_line("There is no study yet. Make one with `adequa new`, or try `adequa demo`.")


@app.command()
def pause(name: NameArgument, owner: OwnerOption = None) -> None:
    """Pause the assignment of tasks. Tasks in progress can be finished."""
    from adequa.studies import management

    with open_study(name, owner) as (store, study):
        management.set_status(store, study, "paused")
    print_line(f"{study.name} is paused.")


@app.command()
def resume(name: NameArgument, owner: OwnerOption = None) -> None:
    """Open a paused or stopped study again."""
    from adequa.studies import management

    with open_study(name, owner) as (store, study):
        management.set_status(store, study, "open")
    print_line(f"{study.name} is open.")


@app.command()
def stop(name: NameArgument, owner: OwnerOption = None) -> None:
    """End a study and keep its result. Active participants get their completion code."""
    from adequa.studies import management

    with open_study(name, owner) as (store, study):
        management.set_status(store, study, "stopped")
    print_line(f"{study.name} is stopped. `adequa report` gives the result.")


@app.command()
def extend(
    name: NameArgument,
    precision: settings.PrecisionOption = None,
    max_ratings: settings.MaxRatingsOption = None,
    ratings_per_item: settings.FixedOption = None,
    translations_per_sentence: Annotated[
        int | None, typer.Option(metavar="K", help="Translations of each sentence, in a translation study.")
    ] = None,
    full_review: settings.FullReviewOption = None,
    max_total: settings.MaxTotalOption = None,
    max_per_person: settings.MaxPerPersonOption = None,
    closes: settings.ClosesOption = None,
    reward: settings.RewardOption = None,
    currency: settings.CurrencyOption = None,
    budget: settings.BudgetOption = None,
    fee_rate: settings.FeeOption = None,
    id_parameter: settings.IdOption = None,
    completion_url: settings.CompletionOption = None,
    countries: settings.CountriesOption = None,
    yes: YesOption = False,
    owner: OwnerOption = None,
) -> None:
    """Change a study's limits, closing date or payment settings."""
    from adequa.studies import management
    from adequa.studies.setting_changes import UnconfirmedDebtError

    changes = settings.drop_unset_options(
        precision=precision,
        max_ratings=max_ratings,
        ratings_per_item=ratings_per_item,
        translations_per_sentence=translations_per_sentence,
        full_review=full_review,
        max_total=max_total,
        max_per_person=max_per_person,
        closes=closes,
        reward=reward,
        currency=currency,
        budget=budget,
        fee_rate=fee_rate,
        id_parameter=id_parameter,
        completion_url=completion_url,
        countries=countries,
    )
    with open_study(name, owner) as (store, study):
        try:
            message = management.extend_study(store, study, changes)
        except UnconfirmedDebtError as error:
            print_line(str(error))
            if not yes:
                typer.confirm("Save this reward?", abort=True)
            message = management.extend_study(store, study, changes, confirmed_cents=error.cents)
    print_line(message)


@app.command()
def exclude(
    name: NameArgument,
    rater: RaterArgument,
    undo: Annotated[bool, typer.Option("--undo", help="Include the rater again.")] = False,
    owner: OwnerOption = None,
) -> None:
    """Exclude a rater's answers from the results. Nothing is deleted."""
    from adequa.studies import management
    from adequa.studies.participants.identification import find_participant

    with open_study(name, owner) as (store, study):
        label, description = find_participant(store, study, rater)
        management.set_rater_excluded(store, study, label, excluded=not undo)
    print_line(
        f"{description} counts again." if undo else f"{description} is excluded. --undo takes them back in."
    )


@app.command()
def erase(
    name: NameArgument, rater: RaterArgument, yes: YesOption = False, owner: OwnerOption = None
) -> None:
    """Erase a participant's personal data, link and code. Their scores stay."""
    from adequa.reports.formatting import escape_control_characters
    from adequa.studies import management
    from adequa.studies.participants.identification import find_participant

    with open_study(name, owner) as (store, study):
        label, description = find_participant(store, study, rater)
        if not yes:
            typer.confirm(
                escape_control_characters(f"Erase the personal data of {description} permanently?"),
                abort=True,
            )
        management.erase_personal_data(store, study, label)
    print_line(f"The personal data of {description} is erased.")


@app.command()
def share(
    name: NameArgument,
    undo: Annotated[bool, typer.Option("--undo", help="Withdraw the link.")] = False,
    owner: OwnerOption = None,
) -> None:
    """Create a read-only link to the report that needs no sign-in."""
    from adequa.application.links import share_report
    from adequa.studies import public_url

    with open_study(name, owner) as (store, study):
        url = public_url.load_base_url(store)
        link = share_report(store, study, url, shared=not undo).link
    print_line(link or "The report is no longer shared.")
    if link:
        warn_if_local(url)


@app.command()
def delete(name: NameArgument, yes: YesOption = False, owner: OwnerOption = None) -> None:
    """Delete a study with all its answers."""
    from adequa.studies import management

    with open_study(name, owner) as (store, study):
        if not yes:
            typer.confirm(f"Delete {study.name} and all its answers permanently?", abort=True)
        management.delete_study(store, study)
    print_line(f"{study.name} is deleted.")
