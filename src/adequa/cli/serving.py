"""Commands that start the server."""

from __future__ import annotations

import errno
import os
import shlex
import socket
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from adequa.cli.output import print_line, show_warnings
from adequa.cli.study_arguments import open_store, warn_if_local
from adequa.cli.users import create_sign_in_link
from adequa.errors import InputError

if TYPE_CHECKING:
    from adequa.studies.store import Store

app = typer.Typer()

_WILDCARD_ADDRESSES = ("0.0.0.0", "::")

HostOption = Annotated[
    str, typer.Option(metavar="ADDRESS", help="Where to listen; 0.0.0.0 admits other machines.")
]
PortOption = Annotated[int, typer.Option(metavar="N", help="The port to listen on; 0 takes a free one.")]


@app.command()
def serve(
    host: HostOption = "127.0.0.1",
    port: PortOption = 8000,
    public_url: Annotated[
        str | None, typer.Option(metavar="URL", help="The URL at which participants reach this server.")
    ] = None,
    country_header: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", envvar="ADEQUA_COUNTRY_HEADER", help="The proxy's header for a visitor's country."
        ),
    ] = None,
    trusted_proxy: Annotated[
        str | None,
        typer.Option(
            metavar="ADDRESSES",
            envvar="ADEQUA_TRUSTED_PROXY",
            help="Proxies on other machines, whose forwarded headers are trusted.",
        ),
    ] = None,
) -> None:
    """Run the server, and print the links for raters and for you.

    By default only this machine can reach it. For raters on your own network, give --host and --public-url as
    in the second example. For the internet, put an HTTPS proxy or tunnel in front, and give its address as
    --public-url.
    """
    from adequa.web import client_location

    client_location.configure_proxies(country_header, trusted_proxy)
    with open_store() as store:
        _run_server(store, host, port, public_url)


@app.command()
def demo(
    serve: Annotated[
        bool, typer.Option(help="Start the server (the default), or only make the studies.")
    ] = True,
    browser: Annotated[
        bool, typer.Option(help="Open the dashboard in a browser (the default), or not.")
    ] = True,
    host: HostOption = "127.0.0.1",
    port: PortOption = 8000,
) -> None:
    """Make example studies with simulated raters, and open them."""
    from adequa.demo import create_demos

    with open_store() as store:
        for description in create_demos(store):
            print_line(description)
        if serve:
            _run_server(store, host, port, None, open_browser=browser)


def _run_server(
    store: Store, host: str, port: int, public_url: str | None, *, open_browser: bool = False
) -> None:
    import threading
    import webbrowser

    from adequa.studies import accounts
    from adequa.studies.public_url import is_local_url, save_base_url, validate_base_url
    from adequa.studies.study import list_studies_by_owner
    from adequa.web import server

    with _open_listener(host, port) as listener:
        url = validate_base_url(public_url) if public_url else server.get_listener_url(listener)
        save_base_url(store, url)
        print_line(f"adequa is listening at {server.get_listener_url(listener)}. Press Ctrl+C to stop.")
        operator = accounts.get_or_create_requester(store, None)
        entry_url = f"{url}/" if operator.has_password else create_sign_in_link(store, operator)
        print_line(
            f"Dashboard: {entry_url}"
            if operator.has_password
            else f"Sign in as {operator.name} (works once): {entry_url}",
            "bold",
        )
        for study in list_studies_by_owner(store, None)[:10]:
            if study.status == "open" and study.spec.open_link and not study.simulated:
                print_line(f"Link for {study.spec.PARTICIPANTS_LABEL} of {study.name}: {url}/s/{study.link}")
            elif study.simulated and not study.name.startswith("demo-"):
                print_line(
                    f"{study.name} admits nobody until `adequa simulate {shlex.quote(study.name)} --clear`."
                )
        if host in _WILDCARD_ADDRESSES and not public_url:
            hostname_url = f"http://{socket.gethostname()}:{listener.getsockname()[1]}"
            print_line(
                f"Links work only on this machine until you add its address, "
                f"as in --public-url {hostname_url}"
            )
        else:
            warn_if_local(url)
        if (
            host not in _WILDCARD_ADDRESSES
            and is_local_url(server.get_listener_url(listener))
            and _is_unproxied_url(url, listener)
        ):
            show_warnings([f"Nothing listens at {url} unless you add --host 0.0.0.0 or run a proxy there."])
        if open_browser and _has_display():
            threading.Thread(target=webbrowser.open, args=(entry_url,), daemon=True).start()
        server.run_server(store, listener, url)


def _open_listener(host: str, port: int) -> socket.socket:
    from adequa.web import server

    try:
        return server.open_listener(host, port)
    except InputError as error:
        if getattr(error.__cause__, "errno", None) != errno.EADDRINUSE:
            raise
        raise InputError(
            f"Cannot listen on port {port}, which is in use. If that is `adequa serve`, it serves new "
            "studies too, and `adequa list` shows their links. Otherwise choose another port, as in "
            f"--port {port + 1}."
        ) from None


def _is_unproxied_url(url: str, listener: socket.socket) -> bool:
    """Return whether `url` is non-local and has the listener's port, which suggests no proxy."""
    from adequa.studies.public_url import is_local_url

    return not is_local_url(url) and url.endswith(f":{listener.getsockname()[1]}")


def _has_display() -> bool:
    """Return whether a graphical display exists. Without one, a text browser would occupy the terminal."""
    return sys.platform in ("darwin", "win32") or not os.environ.keys().isdisjoint(
        ("DISPLAY", "WAYLAND_DISPLAY")
    )
