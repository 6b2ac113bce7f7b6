"""Human evaluation of translation quality.

Each function takes a path, or a pandas or Polars frame, and returns a result that renders in a notebook.

    analyze         scores of systems and items, with confidence intervals; the main entry point
    curve           the estimation error by number of raters
    replay          adaptive collection, simulated on existing ratings
    forecast        the cost, time and error of a study
    score           machine scores by chrF, BLEU, agreement or an LLM judge
    questionnaire   systems' profiles on a questionnaire's indicators
    audit           the quality of crowd translators
    consensus       a consensus translation of each segment from several candidates

`Client` creates, feeds and reads the studies of a server.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from adequa.errors import AdequaError as AdequaError
from adequa.errors import InputError as InputError
from adequa.version import __version__ as __version__

if TYPE_CHECKING:
    from adequa.library.audit import AuditResult as AuditResult
    from adequa.library.audit import audit as audit
    from adequa.library.client import Client as Client
    from adequa.library.client import RemoteStudy as RemoteStudy
    from adequa.library.consensus import ConsensusResult as ConsensusResult
    from adequa.library.consensus import consensus as consensus
    from adequa.library.forecast import Forecast as Forecast
    from adequa.library.forecast import forecast as forecast
    from adequa.library.questionnaire import QuestionnaireResult as QuestionnaireResult
    from adequa.library.questionnaire import questionnaire as questionnaire
    from adequa.library.rating import analyze as analyze
    from adequa.library.rating import curve as curve
    from adequa.library.rating import replay as replay
    from adequa.library.rating_results import CurveResult as CurveResult
    from adequa.library.rating_results import Result as Result
    from adequa.library.scoring import ScoreResult as ScoreResult
    from adequa.library.scoring import score as score
    from adequa.stats.agreement import cohen_kappa as cohen_kappa


# Names are imported on first use, which keeps `import adequa` and the command line quick.
_MODULE_BY_NAME = {
    **dict.fromkeys(("analyze", "curve", "replay"), "library.rating"),
    **dict.fromkeys(("Result", "CurveResult"), "library.rating_results"),
    **dict.fromkeys(("audit", "AuditResult"), "library.audit"),
    **dict.fromkeys(("consensus", "ConsensusResult"), "library.consensus"),
    **dict.fromkeys(("questionnaire", "QuestionnaireResult"), "library.questionnaire"),
    **dict.fromkeys(("forecast", "Forecast"), "library.forecast"),
    **dict.fromkeys(("Client", "RemoteStudy"), "library.client"),
    **dict.fromkeys(("score", "ScoreResult"), "library.scoring"),
    "cohen_kappa": "stats.agreement",
}
__all__ = ["AdequaError", "InputError", *_MODULE_BY_NAME]


def __getattr__(name: str) -> object:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module 'adequa' has no attribute {name!r}")
    attribute = getattr(import_module(f"adequa.{_MODULE_BY_NAME[name]}"), name)
    if not isinstance(attribute, type):
        attribute = import_module("adequa.library.messages").wrap_public_function(attribute)
    return globals().setdefault(name, attribute)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
