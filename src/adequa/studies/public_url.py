"""The base URL of links. The server stores it, so that commands print links to that server."""

import ipaddress
from urllib.parse import urlsplit

import sqlalchemy as sa

from adequa.errors import InputError
from adequa.studies.store import Store, Transaction
from adequa.studies.store.schema import settings

DEFAULT_PORT = 8000


def validate_base_url(url: str) -> str:
    try:
        parts = urlsplit(url.strip())
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or parts.path.strip("/") or parts.query or parts.fragment or parts.username:
        raise InputError(
            f"{url!r} is not a server's address. It looks like https://rate.example.org, with no path."
        )
    return f"{parts.scheme}://{parts.netloc}"


def is_local_url(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    return address.is_loopback or address.is_unspecified


def save_base_url(store: Store, url: str) -> None:
    def replace_setting(tx: Transaction) -> None:
        tx.execute(sa.delete(settings).where(settings.c.name == "address"))
        tx.execute(sa.insert(settings).values(name="address", value=url))

    store.write(replace_setting)


def load_base_url(store: Store) -> str:
    with store.read() as connection:
        stored = connection.scalar(sa.select(settings.c.value).where(settings.c.name == "address"))
    return str(stored or f"http://127.0.0.1:{DEFAULT_PORT}")
