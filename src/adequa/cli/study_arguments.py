"""Arguments and study lookup that the study commands share."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from adequa.cli.output import print_line
from adequa.errors import NotFoundError

if TYPE_CHECKING:
    from adequa.studies.store import Store
    from adequa.studies.study import Study

NameArgument = Annotated[str, typer.Argument(metavar="NAME", help="The study's name.")]
OwnerOption = Annotated[
    str | None, typer.Option(metavar="REQUESTER", help="Whose study, if the server has several requesters.")
]
YesOption = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask for confirmation.")]


def open_store() -> Store:
    from adequa.studies.store import Store

    return Store()


@contextmanager
def open_study(name: str, owner: str | None) -> Iterator[tuple[Store, Study]]:
    from adequa.formats.tables.columns import format_truncated_list
    from adequa.studies.actor import COMMAND_LINE, acting_as
    from adequa.studies.names import select_by_reference
    from adequa.studies.study import find_study, list_studies_by_owner

    with open_store() as store, acting_as(COMMAND_LINE):
        studies = list_studies_by_owner(store, owner)
        names = [study.name for study in studies]
        if not select_by_reference(studies, name):
            hint = (
                f"The studies are: {format_truncated_list(names)}."
                if names
                else "There is none yet. Commands and the server need the same ADEQUA_HOME."
            )
            raise NotFoundError(f"There is no study named {name!r}. {hint}")
        yield store, find_study(store, name, owner)


def warn_if_local(url: str) -> None:
    from adequa.studies import public_url

    if public_url.is_local_url(url):
        print_line(
            "Links work only on this machine. `adequa serve --help` tells how to reach other people.", "dim"
        )


def print_study_link(link: str | None, url: str, participants_label: str = "raters") -> None:
    """Print the participant link. `link` is None for an invitation-only study."""
    print_line(
        f"Link for {participants_label}: {link}" if link else "Make personal links with `adequa invite`.",
        "bold",
    )
    print_line("People can take part while `adequa serve` runs.")
    warn_if_local(url)
