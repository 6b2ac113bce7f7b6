"""Command-line options for study settings, shared by `adequa new` and `adequa extend`."""

from typing import Annotated

import typer

FixedOption = Annotated[
    int | None, typer.Option(metavar="K", help="Collect exactly K ratings an item, in place of adapting.")
]
MaxRatingsOption = Annotated[int | None, typer.Option(metavar="K", help="Most ratings an item may get (30).")]
PrecisionOption = Annotated[
    float | None,
    typer.Option(metavar="POINTS", help="An item is settled within ± this (an eighth of the scale)."),
]
FullReviewOption = Annotated[
    bool | None,
    typer.Option(
        "--full-review/--sampled-review", help="Review every unit, or (the default) stop at the verdict."
    ),
]
MaxTotalOption = Annotated[int | None, typer.Option(metavar="N", help="Most ratings in the whole study.")]
MaxPerPersonOption = Annotated[
    int | None, typer.Option(metavar="N", help="Most items one participant may rate.")
]
ClosesOption = Annotated[str | None, typer.Option(metavar="DATE", help="The last day, as 2030-12-31 (UTC).")]
RewardOption = Annotated[str | None, typer.Option(metavar="AMOUNT", help="Pay for one task, as in 0.70.")]
CurrencyOption = Annotated[str | None, typer.Option(metavar="USD|GBP", help="The reward's currency (USD).")]
BudgetOption = Annotated[str | None, typer.Option(metavar="AMOUNT", help="The most to spend, fees included.")]
FeeOption = Annotated[
    float | None,
    typer.Option(metavar="SHARE", help="What a marketplace other than Prolific adds to pay (0.428)."),
]
IdOption = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="The link's parameter for a marketplace's participant id."),
]
CompletionOption = Annotated[
    str | None,
    typer.Option(metavar="URL", help="The redirect URL on completion. May contain {code} and {id}."),
]
CountriesOption = Annotated[
    list[str] | None,
    typer.Option("--countries", "--country", metavar="US,GB", help="Admit only these countries."),
]


def drop_unset_options(**options: object) -> dict[str, object]:
    return {name: value for name, value in options.items() if value is not None}
