"""The registry of scorers: the built-in metrics, the operator's language models and plugins."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import entry_points
from typing import Literal

from adequa.errors import AdequaError, InputError
from adequa.services.engines import EngineRegistry
from adequa.services.scorers import metrics
from adequa.services.scorers.judge import Judge
from adequa.services.scorers.scorer import Question, Scorer

_ENTRY_POINT_GROUP = "adequa.scorers"
_BUILT_IN: dict[str, tuple[Callable[[Question], Scorer], str]] = {
    "chrf": (metrics.create_chrf_scorer, "chrF against the reference"),
    "bleu": (metrics.create_bleu_scorer, "BLEU against the reference"),
    "agreement": (metrics.AgreementScorer, "Agreement with the other systems"),
}


@dataclass(frozen=True)
class ScorerInfo:
    """An available scorer. `host` is set if it sends texts to a server, and `problem` if it cannot run."""

    name: str
    kind: Literal["metric", "judge", "plugin"]
    description: str
    needs_reference: bool = False
    host: str | None = None
    problem: str | None = None


class ScorerRegistry:
    """Scorers by name. A built-in metric takes precedence over a judge, and a judge over a plugin.

    `load_engines` is called only when needed, so that the metrics do not depend on engines.toml.
    """

    def __init__(self, load_engines: Callable[[], EngineRegistry]) -> None:
        self._load_engines = load_engines

    def create_scorer(self, name: str, question: Question) -> Scorer | Judge:
        """Return the scorer `name` without calling it. Raise InputError if it is unknown or invalid."""
        if name in _BUILT_IN:
            return _BUILT_IN[name][0](question)
        engines, plugins = self._load_engines(), entry_points(group=_ENTRY_POINT_GROUP)
        if engines.types.get(name) == "openai":
            return Judge(engines.get_settings(name), question)
        if name not in plugins.names:
            raise InputError(
                f"There is no scorer {name!r}. The scorers here are "
                f"{', '.join(info.name for info in self.list_scorers())}. For an LLM judge, add a table with "
                'type = "openai" to engines.toml and use its name; `adequa engines` shows where.'
            )
        try:
            scorer: Scorer = plugins[name].load()(question)
        except (ImportError, AttributeError) as error:
            raise InputError(
                f"The scorer plugin {name!r} cannot be loaded ({error}). Install it again."
            ) from None
        return scorer

    def list_scorers(self) -> list[ScorerInfo]:
        """Return the available scorers. No server is called and no plugin is imported."""
        scorers = {
            name: ScorerInfo(name, "metric", description, needs_reference=name != "agreement")
            for name, (_, description) in _BUILT_IN.items()
        }
        engines = self._load_engines()
        for name, engine_type in engines.types.items():
            if engine_type == "openai":
                scorers.setdefault(name, _describe_judge(engines, name))
        for name in sorted(entry_points(group=_ENTRY_POINT_GROUP).names):
            scorers.setdefault(name, ScorerInfo(name, "plugin", "Plugin"))
        return list(scorers.values())


def _describe_judge(engines: EngineRegistry, name: str) -> ScorerInfo:
    settings = engines.get_settings(name)
    try:
        judge = Judge(settings, Question(severities=("major",)))
    except AdequaError as error:
        return ScorerInfo(name, "judge", "LLM judge", problem=str(error))
    with judge.service:
        return ScorerInfo(name, "judge", f"LLM judge ({settings.text('model')})", host=judge.host)
