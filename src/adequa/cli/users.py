"""Commands for the requesters' accounts."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from adequa.cli.options import JsonOption
from adequa.cli.output import print_json, print_line
from adequa.cli.study_arguments import open_store, warn_if_local

if TYPE_CHECKING:
    from adequa.studies.accounts import Requester
    from adequa.studies.store import Store

app = typer.Typer()
users = typer.Typer(help="Add requesters, and restore a lost sign-in.", no_args_is_help=True)
app.add_typer(users, name="user")


def create_sign_in_link(store: Store, requester: Requester) -> str:
    from adequa.studies import accounts, public_url

    return f"{public_url.load_base_url(store)}/sign-in/{accounts.create_sign_in_token(store, requester)}"


def _create_and_print_link(store: Store, requester: Requester, as_json: bool) -> None:
    link = create_sign_in_link(store, requester)
    if as_json:
        print_json({"requester": requester.name, "link": link})
        return
    print_line(f"Sign in as {requester.name} (works once, within a day): {link}")
    warn_if_local(link)


@users.command("add")
def add_user(
    name: Annotated[str, typer.Argument(help="The name that they sign in with.")], as_json: JsonOption = False
) -> None:
    """Add a requester, and print their one-time sign-in link."""
    from adequa.studies import accounts

    with open_store() as store:
        # Create the operator's account first, since commands and `serve` default to the first requester.
        accounts.get_or_create_requester(store, None)
        _create_and_print_link(store, accounts.add_requester(store, name), as_json)


@users.command("link")
def link_user(
    name: Annotated[str | None, typer.Argument(help="The requester. By default, the first.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Print a new one-time sign-in link, for a lost password."""
    from adequa.studies import accounts

    with open_store() as store:
        _create_and_print_link(store, accounts.get_or_create_requester(store, name), as_json)


@users.command("promote")
def promote_user(name: Annotated[str, typer.Argument(help="A requester who joined by invitation.")]) -> None:
    """Let a guest create projects, and studies outside them."""
    from adequa.studies import accounts

    with open_store() as store:
        accounts.promote_guest(store, requester := accounts.get_or_create_requester(store, name))
    print_line(f"{requester.name} can create projects and studies of their own.")


@users.command("list")
def list_users(as_json: JsonOption = False) -> None:
    """List the requesters."""
    from adequa.studies import accounts

    with open_store() as store:
        names = [requester.name for requester in accounts.list_requesters(store)]
    print_json({"requesters": names}) if as_json else print_line(
        ", ".join(names) or "There is no requester yet."
    )
