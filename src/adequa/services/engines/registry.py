"""The registry of the engines that the operator has configured."""

import hashlib
import json
import shutil
from collections.abc import Callable, Mapping
from importlib.metadata import entry_points
from typing import Any

from langcodes import tag_is_valid

from adequa.errors import InputError
from adequa.services.engines import apertium, hosted, openai
from adequa.services.engines.engine import Engine
from adequa.services.engines.pivot import PivotEngine
from adequa.services.engines.settings import Settings

SETUP_INSTRUCTIONS = (
    f"{apertium.INSTALL_INSTRUCTIONS}, or name a hosted engine in engines.toml; `adequa engines` shows where."
)

_UNHASHED_SETTINGS = {"timeout", "concurrency", "requests_per_minute", "judge_parameters"}
_BUILT_IN_FACTORIES: dict[str, Callable[[Settings], Engine]] = {
    "deepl": hosted.DeepL,
    "google": hosted.Google,
    "azure": hosted.Azure,
    "libretranslate": hosted.LibreTranslate,
    "openai": openai.OpenAI,
    "apy": apertium.Apy,
    "apertium": apertium.Apertium,
}
# Any other type, including a plugin's, may charge for its calls.
_FREE_TYPES = ("apertium", "apy")


class EngineRegistry:
    """Engines by name, created on first use.

    `NAME@LANGUAGE` pivots through that language, and `FIRST@LANGUAGE@SECOND` does so with two engines.
    """

    def __init__(self, configuration: Mapping[str, Any], max_timeout: float | None = None) -> None:
        detected: dict[str, Any] = {"apertium": {}} if shutil.which("apertium") else {}
        self._tables = detected | dict(configuration)
        for name, table in self._tables.items():
            if not isinstance(table, dict) or "@" in name:
                raise InputError(
                    f"engines.toml: {name!r} must be a table, such as [deepl], with no @ in its name."
                )
            if "key" in table:
                raise InputError(
                    f"engines.toml: put the key of {name!r} in the environment, and name it in key_env."
                )
        self._max_timeout = max_timeout
        self._instances: dict[str, Engine] = {}

    @property
    def types(self) -> dict[str, str]:
        """The type of each engine, by name."""
        return {name: str(table.get("type", name)) for name, table in self._tables.items()}

    def __getitem__(self, name: str) -> Engine:
        if name not in self._instances:
            self._instances[name] = self._create_engine(name)
        return self._instances[name]

    def get_settings(self, name: str) -> Settings:
        return Settings(name, self._tables[name], self._max_timeout)

    def is_free(self, name: str) -> bool:
        """Return whether the engine `name`, or every engine of that chain, is known not to charge."""
        return all(self.types.get(part) in _FREE_TYPES for part in name.split("@")[::2])

    def compute_settings_hash(self, name: str) -> str:
        """Return a SHA-256 hash of those settings of the engine that can affect its translations."""
        tables = [self._tables.get(part) for part in name.split("@")]
        tables = [
            table and {key: table[key] for key in table.keys() - _UNHASHED_SETTINGS} for table in tables
        ]
        return hashlib.sha256(json.dumps([name, tables], sort_keys=True, default=str).encode()).hexdigest()

    def _create_engine(self, name: str) -> Engine:
        first, _, rest = name.partition("@")
        if rest:
            pivot_language, _, second = rest.partition("@")
            if not tag_is_valid(pivot_language) or "@" in second:
                raise InputError(f"{name!r} is not a chain. It looks like apertium@ca, or deepl@en@google.")
            return PivotEngine(self[first], pivot_language, self[second or first])
        if name not in self._tables:
            available = f"The engines here are {', '.join(self._tables)}. " * bool(self._tables)
            advice = SETUP_INSTRUCTIONS * (name in _BUILT_IN_FACTORIES or not available)
            raise InputError(f"There is no engine {name!r}. {available}{advice}".strip())
        return _load_engine_factory(self.types[name])(self.get_settings(name))


def _load_engine_factory(engine_type: str) -> Callable[[Settings], Engine]:
    if engine_type in _BUILT_IN_FACTORIES:
        return _BUILT_IN_FACTORIES[engine_type]
    plugins = entry_points(group="adequa.engines")
    if engine_type not in plugins.names:
        known = ", ".join([*_BUILT_IN_FACTORIES, *sorted(plugins.names)])
        raise InputError(f"engines.toml: {engine_type!r} is not a type of engine. The types are {known}.")
    try:
        factory: Callable[[Settings], Engine] = plugins[engine_type].load()
    except (ImportError, AttributeError) as error:
        raise InputError(
            f"The plugin for {engine_type!r} cannot be loaded ({error}). Install it again."
        ) from None
    return factory
