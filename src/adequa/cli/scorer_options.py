"""The options and the confirmation that the commands which run scorers share."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from adequa.studies.scoring import Estimate

ScorerOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME", help="chrf, bleu, agreement, or a judge or plugin of `adequa scorers`. Repeatable."
    ),
]
MaxCallsOption = Annotated[
    int | None, typer.Option(metavar="N", min=0, help="Make at most this many judge calls, with retries.")
]


def confirm_estimates(estimates: Sequence[Estimate], max_calls: int | None, is_confirmed: bool) -> None:
    """Print the `estimates` that need calls to standard error. In a terminal, ask whether to continue."""
    from adequa.reports.formatting import escape_control_characters

    paid_estimates = [estimate for estimate in estimates if estimate.call_count]
    for estimate in paid_estimates:
        typer.echo(escape_control_characters(str(estimate)), err=True)
    if paid_estimates and max_calls is not None:
        typer.echo(f"The cap on calls, with retries, is {max_calls:,}.", err=True)
    if paid_estimates and not is_confirmed and sys.stdin.isatty():
        typer.confirm("Send the texts?", abort=True, err=True)
