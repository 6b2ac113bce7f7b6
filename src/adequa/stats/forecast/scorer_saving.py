"""The cost of a study's precision with and without automatic scores."""

from dataclasses import dataclass
from typing import Literal

# The ratings needed without an LLM judge for each one with it, on WMT23's data: for the score of a single
# item, and for the gap between two systems.
_PRIOR_ITEM_SAVING, _PRIOR_GAP_SAVING = 1.6, 1.1
# With fewer ratings, a study's own saving is mostly noise.
MIN_RATINGS_TO_MEASURE = 100


@dataclass(frozen=True)
class ScorerSaving:
    """The human ratings and their cost for equal precision. Costs are None for an unpaid study.

    They exclude the cost of running the scorers.
    """

    saving: float
    source: Literal["prior", "measured"]
    ratings_with: int
    ratings_without: int
    cost_with: float | None
    cost_without: float | None


def estimate_scorer_saving(
    rating_count: int,
    cost: float | None,
    *,
    has_scorers: bool,
    compares_systems: bool,
    measured: float | None = None,
) -> ScorerSaving:
    """Return the saving of a study that collects `rating_count` ratings for `cost`, with or without scorers.

    The saving is `measured` if given, and otherwise the prior for one LLM judge.
    """
    saving = max(measured, 1.0) if measured else _PRIOR_GAP_SAVING if compares_systems else _PRIOR_ITEM_SAVING
    factor_with, factor_without = (1.0, saving) if has_scorers else (1 / saving, 1.0)
    return ScorerSaving(
        round(saving, 2),
        "measured" if measured else "prior",
        round(rating_count * factor_with),
        round(rating_count * factor_without),
        cost and round(cost * factor_with, 2),
        cost and round(cost * factor_without, 2),
    )
