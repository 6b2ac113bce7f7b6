"""Commands for API tokens."""

from dataclasses import asdict
from datetime import UTC, datetime
from typing import Annotated

import typer

from adequa.cli.options import JsonOption
from adequa.cli.output import print_json, print_line
from adequa.cli.study_arguments import open_store

app = typer.Typer()
tokens = typer.Typer(help="Create and revoke tokens for the HTTP API.", no_args_is_help=True)
app.add_typer(tokens, name="token")

TokenArgument = Annotated[str, typer.Argument(metavar="NAME", help="The token's name, such as ci.")]
HolderOption = Annotated[
    str | None, typer.Option(metavar="REQUESTER", help="Whose token. By default, the first requester's.")
]


@tokens.command("create")
def create_token(
    name: TokenArgument,
    read_only: Annotated[bool, typer.Option("--read-only", help="Allow only what a viewer may do.")] = False,
    days: Annotated[int | None, typer.Option(metavar="N", help="Let it expire after N days.")] = None,
    owner: HolderOption = None,
    as_json: JsonOption = False,
) -> None:
    """Create a token, and print it once."""
    from adequa.studies import accounts, api_tokens

    with open_store() as store:
        requester = accounts.get_or_create_requester(store, owner)
        secret = api_tokens.create_token(store, requester, name, read_only=read_only, days=days)
    if as_json:
        print_json({"name": name, "requester": requester.name, "token": secret})
        return
    print_line(f"This token acts as {requester.name}. Copy it now, since it is not shown again:")
    print_line(secret, "bold")


@tokens.command("list")
def list_tokens(owner: HolderOption = None, as_json: JsonOption = False) -> None:
    """List the valid tokens, without their secrets."""
    from adequa.studies import accounts, api_tokens

    with open_store() as store:
        valid_tokens = api_tokens.list_tokens(store, accounts.get_or_create_requester(store, owner))
    if as_json:
        print_json({"tokens": [asdict(token) for token in valid_tokens]})
        return
    for token in valid_tokens:
        expiry = (
            f", expires {datetime.fromtimestamp(token.expires_at, UTC):%Y-%m-%d}" if token.expires_at else ""
        )
        print_line(f"{token.name}: {'read-only' if token.read_only else 'read and write'}{expiry}")
    if not valid_tokens:
        print_line("There is no token. `adequa token create NAME` makes one.")


@tokens.command("revoke")
def revoke_token(name: TokenArgument, owner: HolderOption = None) -> None:
    """Revoke a token at once."""
    from adequa.studies import accounts, api_tokens

    with open_store() as store:
        api_tokens.revoke_token(store, accounts.get_or_create_requester(store, owner), name)
    print_line(f"Revoked {name}.")
