"""The command that forecasts a study."""

from __future__ import annotations

import shlex
from typing import TYPE_CHECKING, Annotated

import typer

from adequa.cli.options import JsonOption, ReportOption, parse_scale, require_html_path
from adequa.cli.output import print_json, print_line, show_table, show_warnings
from adequa.cli.study_arguments import OwnerOption, open_study
from adequa.errors import InputError

if TYPE_CHECKING:
    from adequa.reports.forecast.report import Forecast

app = typer.Typer()

PairOption = Annotated[str | None, typer.Option(metavar="en-es", help="Source and target language.")]
CurrencyOption = Annotated[str | None, typer.Option(metavar="USD|GBP", help="The currency of amounts (USD).")]


# The extra argument is the second word of an unquoted `--deadline 7 days`.
@app.command(context_settings={"allow_extra_args": True})
def forecast(
    context: typer.Context,
    pair: PairOption = None,
    items: Annotated[int | None, typer.Option(metavar="N", help="How many translations to rate.")] = None,
    ratings_per_item: Annotated[
        int | None,
        typer.Option(
            metavar="K", help="Ratings for each item: 5, or what a budget or deadline allows, up to 30."
        ),
    ] = None,
    task_size: Annotated[int, typer.Option(metavar="N", help="Items in a task.")] = 10,
    reward: Annotated[
        str | None, typer.Option(metavar="AMOUNT", help="Pay for a task. By default, the recommended rate.")
    ] = None,
    budget: Annotated[
        str | None, typer.Option(metavar="AMOUNT", help="The most to spend, fees included.")
    ] = None,
    deadline: Annotated[
        str | None, typer.Option(metavar="WHEN", help="When it must be done, as in 36h, 7d or 2030-12-31.")
    ] = None,
    currency: CurrencyOption = None,
    fees: Annotated[
        str,
        typer.Option(
            metavar="RATE", help="The marketplace's fees: corporate, academic, or a share such as 20%."
        ),
    ] = "corporate",
    scale: Annotated[
        str | None,
        typer.Option(metavar="LOW-HIGH", help="The scale of the error. By default, that of the history."),
    ] = None,
    study: Annotated[
        str | None, typer.Option(metavar="NAME", help="Forecast this running study instead.")
    ] = None,
    owner: OwnerOption = None,
    output: ReportOption = None,
    as_json: JsonOption = False,
) -> None:
    """Forecast a rating study's cost, time and error."""
    unit = " ".join(context.args)
    if unit and not deadline:
        raise InputError(f"{unit!r} needs an option before it, such as --pair or --study.")
    if study is not None:
        if any(
            each is not None
            for each in (pair, items, ratings_per_item, reward, budget, deadline, scale, output)
        ):
            raise InputError("A running study is forecast from its own settings. Give --study alone.")
        _show_live_forecast(study, owner, as_json)
        return
    if pair is None or items is None:
        raise InputError("Give --pair and --items, as in --pair en-es --items 500, or --study NAME.")
    require_html_path(output)
    from adequa.library import forecast as library

    result = library.forecast(
        pair,
        items,
        ratings_per_item=ratings_per_item,
        task_size=task_size,
        reward=parse_amount(reward),
        budget=parse_amount(budget),
        deadline=deadline and f"{deadline} {unit}".strip(),
        currency=resolve_currency(currency, reward, budget),
        fee_rate=library.parse_fee_rate(fees),
        scale=parse_scale(scale),
    )
    if output:
        result.write_report(output)
    print_json(result) if as_json else _show_forecast(result)


def parse_amount(text: str | None) -> float | None:
    from adequa.studies.spec import parse_cents

    return None if text is None else parse_cents(text) / 100


def resolve_currency(currency_code: str | None, *amounts: str | None) -> str:
    """Return the currency given by `currency_code` or by the symbols in `amounts`. The default is USD.

    Raises InputError if they specify more than one currency.
    """
    from adequa.stats.pay import SYMBOLS

    currencies = {code for code, symbol in SYMBOLS.items() if any(symbol in (each or "") for each in amounts)}
    if len(currencies := currencies | ({currency_code.upper()} if currency_code else set())) > 1:
        raise InputError(f"The amounts are in {' and '.join(sorted(currencies))}. Use one currency.")
    return currencies.pop() if currencies else "USD"


def _show_forecast(result: Forecast) -> None:
    from adequa.reports.tables import Table

    print_line(result.sentence, "bold")
    show_warnings(result.warnings)
    _show_statistics(result.figures)
    show_table(
        Table(["Paid for", "Cost"], [False, True], [list(row) for row in result.cost_breakdown.items()], "")
    )
    print_line()
    show_table(result.build_trade_off_table())
    print_line()
    for topic, explanation in result.basis_by_topic.items():
        print_line(f"{topic}: {explanation}", "dim")


def _show_statistics(statistics: list[tuple[str, str, str]]) -> None:
    print_line()
    for name, value, annotation in statistics:
        print_line(f"{name:<17}{value} ({annotation})")
    print_line()


def _show_live_forecast(name: str, owner: str | None, as_json: bool) -> None:
    from adequa.reports.forecast import live_forecast
    from adequa.studies.history.live_forecast import MIN_TASKS, compute_live_forecast

    with open_study(name, owner) as (store, study):
        result = compute_live_forecast(store, study)
    if result is None:
        raise InputError(
            f"{study.name} has no course to forecast. That takes an open study, not a chat, with "
            f"{MIN_TASKS} tasks done and work left. Before it starts, use --pair and --items."
        )
    if as_json:
        print_json(
            {"study": study.name, "simulated": study.simulated}
            | live_forecast.serialize_live_forecast(result)
        )
        return
    print_line(live_forecast.summarize_live_forecast(result), "bold")
    show_warnings(live_forecast.list_warnings(result))
    _show_statistics(live_forecast.format_key_figures(result))
    print_line(
        live_forecast.describe_basis(result) + (" The raters are simulated." if study.simulated else ""),
        "dim",
    )
    if result.is_at_risk:
        study_arguments = shlex.join([study.name, *(["--owner", owner] if owner else [])])
        changes = " ".join(f"--{name.replace('_', '-')} {value}" for name, value in result.extension.items())
        print_line()
        if changes:
            print_line(f"To extend it:  adequa extend {study_arguments} {changes}")
        print_line(f"To stop and keep the result:  adequa stop {study_arguments}")
