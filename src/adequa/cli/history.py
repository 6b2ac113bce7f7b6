"""Commands that manage the history of past studies, on which forecasts are based."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from adequa.cli.forecast import CurrencyOption, PairOption, parse_amount, resolve_currency
from adequa.cli.options import ColumnOption, JsonOption, parse_columns
from adequa.cli.output import print_json, print_line, show_table, show_warnings
from adequa.cli.study_arguments import open_store

if TYPE_CHECKING:
    from adequa.studies.history import HistoryEntry

app = typer.Typer()
history_app = typer.Typer(
    help="Manage the anonymous history that forecasts are based on.", no_args_is_help=True
)
app.add_typer(history_app, name="history")


@history_app.command("import")
def import_(
    files: Annotated[
        list[Path],
        typer.Argument(
            metavar="FILE",
            help="Mechanical Turk batches, Prolific exports, task times, pilot ratings or exports.",
        ),
    ],
    pair: Annotated[str, typer.Option(metavar="en-es", help="Source and target language.")],
    gold: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Expert scores for a pilot's items.")
    ] = None,
    task_size: Annotated[
        int | None,
        typer.Option(min=1, max=10_000, metavar="N", help="Items in a task, if a file does not say."),
    ] = None,
    reward: Annotated[
        str | None, typer.Option(metavar="AMOUNT", help="Pay for a task, if a file does not say.")
    ] = None,
    currency: CurrencyOption = None,
    column: ColumnOption = None,
    as_json: JsonOption = False,
) -> None:
    """Import the files of earlier studies into the history."""
    from adequa.formats.history import HistoryOptions, read_history
    from adequa.formats.ratings.reader import read_gold
    from adequa.reports.formatting import format_count
    from adequa.stats.forecast.plan import ForecastRequest
    from adequa.studies import history
    from adequa.text.languages import parse_pair

    validated_request = ForecastRequest(
        1, reward=parse_amount(reward), currency=resolve_currency(currency, reward)
    )
    gold_scores = read_gold(gold) if gold else None
    options = HistoryOptions(
        parse_pair(pair),
        gold_scores,
        task_size,
        validated_request.reward,
        validated_request.currency,
        parse_columns(column),
    )
    imports = [read_history(file, options) for file in files]
    studies = {digest: study for each in imports for digest, study in each.studies.items()}
    warnings = [problem for each in imports for problem in each.problems]
    with open_store() as store:
        added_count = history.add_past_studies(store, options.pair, studies)
    duplicate_count = sum(len(each.studies) for each in imports) - added_count
    if as_json:
        summaries = [asdict(study) for study in studies.values()]
        print_json(
            {"added": added_count, "known": duplicate_count, "studies": summaries, "warnings": warnings}
        )
        return
    show_warnings(warnings)
    task_count = sum(study.timing.tasks for study in studies.values() if study.timing)
    item_count = sum(study.noise.items for study in studies.values() if study.noise)
    descriptions = [f"the times of {format_count(task_count, 'task')}"] * bool(task_count) + [
        f"ratings of {format_count(item_count, 'item')}"
    ] * bool(item_count)
    duplicates = f", and {duplicate_count} that it had already" if duplicate_count else ""
    print_line(f"Read {' and '.join(descriptions)}.")
    print_line(
        f"The history of {pair} has {added_count} new "
        f"{'entry' if added_count == 1 else 'entries'}{duplicates}."
    )


@history_app.command("list")
def list_(pair: PairOption = None, as_json: JsonOption = False) -> None:
    """List the entries of the history."""
    from adequa.reports.tables import Table
    from adequa.studies import history
    from adequa.text.languages import parse_pair

    with open_store() as store:
        entries = history.sync_and_list_entries(store, parse_pair(pair) if pair else None)
    if as_json:
        print_json(
            {"entries": [{"id": str(each.id), "pair": each.pair, **asdict(each.study)} for each in entries]}
        )
    elif entries:
        headers = ["Id", "Pair", "Source", "Tasks", "Took", "Poor", "Items", "Scale"]
        numeric = [name not in ("Pair", "Source", "Scale") for name in headers]
        show_table(Table(headers, numeric, [_format_entry_row(each) for each in entries], ""))
    else:
        print_line("The history is empty. Finished studies join it, and `adequa history import` adds others.")


def _format_entry_row(entry: HistoryEntry) -> list[str]:
    from adequa.reports.forecast.formatting import format_duration
    from adequa.reports.formatting import MISSING

    timing, noise, poor = entry.study.timing, entry.study.noise, entry.study.poor
    gold_suffix = ", experts" if noise and noise.expert_items else ""
    return [
        str(entry.id),
        entry.pair,
        entry.study.source,
        *([f"{timing.tasks:,}", format_duration(timing.hours)] if timing else [MISSING] * 2),
        f"{poor.count / poor.out_of:.0%}" if poor else MISSING,
        *([f"{noise.items:,}", f"{noise.low:g}-{noise.high:g}{gold_suffix}"] if noise else [MISSING] * 2),
    ]


@history_app.command()
def remove(ids: Annotated[list[int], typer.Argument(metavar="ID", help="From `history list`.")]) -> None:
    """Remove entries from the history."""
    from adequa.studies import history

    with open_store() as store:
        history.delete_entries(store, ids)
    print_line(f"Removed {', '.join(map(str, ids))}.")
