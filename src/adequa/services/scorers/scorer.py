"""The scorer protocol, and the question that a scorer is asked."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

import polars as pl

from adequa.stats import mqm
from adequa.text.languages import UNKNOWN


@dataclass(frozen=True)
class ScoredCriterion:
    """A criterion that is answered with a number. `levels` maps scores to their descriptions."""

    name: str
    description: str
    low: float
    high: float
    step: float = 1
    levels: Mapping[float, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Question:
    """What a study asks about each translation.

    Error spans are requested if there are `severities`. If there are no `criteria`, the score is minus the
    sum of the spans' `weights`. `context_size` is the number of neighbouring segments on each side.
    """

    source_language: str = UNKNOWN
    target_language: str = UNKNOWN
    criteria: tuple[ScoredCriterion, ...] = ()
    severities: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    weights: Mapping[str, float] = field(default_factory=lambda: dict(mqm.WEIGHTS))
    instructions: str = ""
    shows_source: bool = True
    shows_reference: bool = False
    context_size: int = 0


class Scorer(Protocol):
    """A scorer that runs on this machine.

    A plugin is a callable in the entry point group `adequa.scorers` that builds one from a Question.
    """

    # The version and the settings that determine the scores.
    signature: str
    # If true, `score` receives only the items that have a reference.
    needs_reference: bool

    def score(self, items: pl.DataFrame) -> Iterable[float | None]:
        """Return a score for each row of `items`, in order. Higher is better, and None or NaN is missing.

        `items` has the columns `system`, `segment`, `document`, `source`, `translation` and `reference`.
        """
