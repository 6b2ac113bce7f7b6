"""Typed access to one engine's table in the configuration file engines.toml."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import httpx
from langcodes import Language, tag_is_valid

from adequa.errors import InputError
from adequa.services.http import ServiceClient, is_rate_limited

DEFAULT_TIMEOUT_SECONDS = 45.0
MAX_TIMEOUT_SECONDS = 86_400
# Two windows of a per-minute rate limit, with a margin.
THROTTLE_TIMEOUT_SECONDS = 130.0


@dataclass(frozen=True)
class Settings:
    name: str
    values: Mapping[str, Any]
    # For interactive callers: the maximum duration of a call in seconds, including retries and throttling.
    max_timeout: float | None = None

    def text(self, key: str, default: str | None = None) -> str:
        """Return the string setting `key`. Raise InputError if it is missing or has another type."""
        value = self.values.get(key, default)
        if not isinstance(value, str):
            raise InputError(f"The engine {self.name!r} needs the setting {key}, as text.")
        return value

    def get_positive_integer(self, key: str, default: int) -> int:
        value = self.values.get(key, default)
        if type(value) is not int or value < 1:
            raise InputError(f"The engine {self.name!r} needs the setting {key} as a whole number above 0.")
        return value

    def get_timeout(self, default: float = DEFAULT_TIMEOUT_SECONDS) -> float:
        """Return the setting `timeout` in seconds, capped at `max_timeout`."""
        value = self.values.get("timeout", default)
        if type(value) not in (int, float) or not 0 < value <= MAX_TIMEOUT_SECONDS:
            raise InputError(
                f"The engine {self.name!r} needs the setting timeout as a number of seconds above 0 and up "
                f"to {MAX_TIMEOUT_SECONDS:,}, not {value!r}."
            )
        return float(min(value, self.max_timeout or value))

    def get_target_codes(self) -> dict[str, str]:
        """Return the setting `target_codes`: the service's code for each normalized BCP 47 tag."""
        codes = self.values.get("target_codes", {})
        if not isinstance(codes, dict) or not all(
            tag_is_valid(tag) and isinstance(code, str) for tag, code in codes.items()
        ):
            raise InputError(
                f"The engine {self.name!r} needs the setting target_codes as a table of language tags and "
                'codes, such as { de-AT = "de" }.'
            )
        return {str(Language.get(tag)): code for tag, code in codes.items()}

    def key(self, variable: str, *, required: bool = True) -> str:
        """Return the API key from the environment. An optional key is read only if `key_env` names it.

        Raises InputError if a required or explicitly named variable is empty.
        """
        variable_name = self.text("key_env", variable if required else "")
        key = os.environ.get(variable_name, "").strip() if variable_name else ""
        if not key and (required or "key_env" in self.values):
            raise InputError(
                f"The engine {self.name!r} needs its key in the environment variable {variable_name}."
            )
        return key

    def service(
        self,
        url: str | None,
        key: str = "",
        headers: Mapping[str, str] | None = None,
        is_throttled: Callable[[httpx.Response], bool] = is_rate_limited,
        default_timeout: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> ServiceClient:
        """Return an HTTP client for the engine's API, with the configured timeout.

        `url` is the default base URL, which the setting `url` overrides. `key` is redacted from error
        messages.
        """
        timeout = self.get_timeout(default_timeout)
        return ServiceClient(
            self.name,
            self.text("url", url),
            headers=headers,
            secret=key,
            timeout=timeout,
            total_timeout=timeout,
            throttle_timeout=None if self.max_timeout else THROTTLE_TIMEOUT_SECONDS,
            is_throttled=is_throttled,
        )
