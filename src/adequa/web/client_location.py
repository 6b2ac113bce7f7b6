"""Trusted proxies, and the client country that they report in a header."""

import ipaddress
import os
import re
from functools import lru_cache

from fastapi import Request

from adequa.errors import InputError, Message, Setting

HEADER_VARIABLE = "ADEQUA_COUNTRY_HEADER"
PROXY_VARIABLE = "ADEQUA_TRUSTED_PROXY"
# The ASGI scope key of the TCP peer. Behind a proxy, `client` is replaced by the forwarded address.
PEER_SCOPE_KEY = "adequa.peer"


def configure_proxies(header: str | None, proxies: str | None) -> None:
    """Store the country `header` and the trusted `proxies` in the environment, before the server starts.

    Raises InputError if either is invalid, or if `header` is given without `proxies`.
    """
    if not header and not proxies:
        return
    if not proxies or not re.fullmatch(r"[A-Za-z0-9_-]*", header or ""):
        raise InputError(
            Message(
                "Give both ",
                Setting("country_header"),
                ", as in CF-IPCountry, and the address of the ",
                Setting("trusted_proxy"),
                ".",
            )
        )
    _parse_networks(proxies)
    # Our middleware reads the forwarded headers instead of Uvicorn, which would discard the proxy's address.
    os.environ.update({HEADER_VARIABLE: header or "", PROXY_VARIABLE: proxies, "FORWARDED_ALLOW_IPS": ""})


def get_trusted_proxies() -> list[str]:
    """Return the trusted proxy networks plus the loopback addresses, or `[]` if no proxy is configured."""
    configured = [str(network) for network in _parse_networks(os.environ.get(PROXY_VARIABLE, ""))]
    return [*configured, "127.0.0.1", "::1"] if configured else []


def is_configured() -> bool:
    return bool(os.environ.get(HEADER_VARIABLE) and os.environ.get(PROXY_VARIABLE))


def get_client_country(request: Request) -> str | None:
    if not is_configured() or not request.scope.get(PEER_SCOPE_KEY):
        return None
    try:
        peer = ipaddress.ip_address(request.scope[PEER_SCOPE_KEY][0])
    except ValueError:
        return None
    peer = getattr(peer, "ipv4_mapped", None) or peer
    # If the header occurs twice, one value came from the client and cannot be trusted.
    header_values = request.headers.getlist(os.environ[HEADER_VARIABLE])
    is_trusted = any(peer in network for network in _parse_networks(os.environ[PROXY_VARIABLE]))
    return header_values[0].strip().upper() if is_trusted and len(header_values) == 1 else None


@lru_cache
def _parse_networks(proxies: str) -> list[ipaddress.IPv4Network | ipaddress.IPv6Network]:
    try:
        return [ipaddress.ip_network(part, strict=False) for part in proxies.replace(",", " ").split()]
    except ValueError:
        raise InputError(f"{proxies!r} is not a list of addresses, such as 127.0.0.1,10.0.0.0/8.") from None
