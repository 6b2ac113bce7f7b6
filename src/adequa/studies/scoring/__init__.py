"""Automatic scoring: `plan_scoring` validates the input and estimates the cost, and `run_scoring` scores."""

from adequa.studies.scoring.plan import (
    Estimate,
    ScoringPlan,
    list_scorers,
    plan_scoring,
    validate_scorer_names,
)
from adequa.studies.scoring.question import build_question
from adequa.studies.scoring.runner import ScorerSummary, ScoringResult, run_scoring

__all__ = [
    "Estimate",
    "ScorerSummary",
    "ScoringPlan",
    "ScoringResult",
    "build_question",
    "list_scorers",
    "plan_scoring",
    "run_scoring",
    "validate_scorer_names",
]
