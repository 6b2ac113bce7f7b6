"""Scores translations in files, without a study."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import polars as pl

from adequa.errors import InputError, Message, Setting
from adequa.services.http import ServiceError
from adequa.studies.definition import build_definition
from adequa.studies.input_files import InputFiles
from adequa.studies.kinds.rating.spec import RatingSpec
from adequa.studies.scoring import (
    Estimate,
    ScorerSummary,
    ScoringPlan,
    build_question,
    plan_scoring,
    run_scoring,
)


@dataclass(frozen=True, repr=False)
class FileScores:
    """Machine scores of the translations in files.

    `scores` is a metrics table: `system`, `segment` and a column for each scorer. `systems` has their means.
    `spans` has the texts with each judge's error spans as JSON. After a dry run, there are only `estimates`.
    """

    scores: pl.DataFrame
    systems: pl.DataFrame
    spans: pl.DataFrame
    scorers: tuple[ScorerSummary, ...]
    estimates: tuple[Estimate, ...]
    warnings: tuple[str, ...]

    def to_json_document(self) -> dict[str, object]:
        return {
            "scores": self.scores,
            "systems": self.systems,
            "scorers": [asdict(summary) for summary in self.scorers],
            "estimates": [asdict(estimate) for estimate in self.estimates],
            "warnings": self.warnings,
        }


@dataclass(frozen=True)
class FileScoringPlan:
    items: pl.DataFrame
    plans: tuple[ScoringPlan, ...]
    warnings: tuple[str, ...]
    # Whether a judge is asked for error spans.
    has_spans: bool

    @property
    def estimates(self) -> tuple[Estimate, ...]:
        return tuple(plan.estimate for plan in self.plans)


def plan_file_scoring(
    input_files: InputFiles, settings: Mapping[str, Any], scorer_names: Sequence[str]
) -> FileScoringPlan:
    """Read the items as for a rating study with `settings`, and plan each scorer. Raises InputError."""
    if not scorer_names:
        raise InputError(Message("Choose a scorer, ", Setting("scorer", "chrf", "as in"), "."))
    definition = build_definition(input_files, {**settings, "screening": False})
    spec = definition.spec
    if not isinstance(spec, RatingSpec):
        raise InputError(f"Scorers need the items of a rating study, but `kind` is {definition.kind!r}.")
    question = build_question(spec)
    plans = [plan_scoring(None, name, definition.items, question) for name in dict.fromkeys(scorer_names)]
    warnings = tuple(warning for warning in definition.warnings if warning not in spec.warnings)
    has_spans = bool(question.severities) and any(plan.estimate.host for plan in plans)
    return FileScoringPlan(definition.items, tuple(plans), warnings, has_spans)


def score_files(
    file_plan: FileScoringPlan, max_calls: int | None = None, dry_run: bool = False
) -> FileScores:
    """Run the scorers of `file_plan`, with at most `max_calls` calls of all judges together.

    Raises ServiceError if a judge's server fails or gives no valid reply at all.
    """
    if max_calls is not None and max_calls < 0:
        raise InputError(Message(Setting("max_calls"), f" must be 0 or more, not {max_calls}."))
    items, summaries, warnings = file_plan.items, [], list(file_plan.warnings)
    id_columns = ["system", "segment"]
    if any(items[name].has_nulls() for name in id_columns):
        id_columns.insert(0, "item")
    scores, span_frames = items.select(id_columns), []
    for plan in () if dry_run else file_plan.plans:
        result = run_scoring(None, plan, max_calls)
        summary = result.summary
        if summary.call_count and summary.is_complete and not summary.scored_count:
            raise ServiceError(" ".join(result.warnings))
        max_calls = None if max_calls is None else max_calls - summary.call_count
        summaries.append(summary)
        warnings += result.warnings
        scores = scores.hstack([result.scores["score"].alias(summary.scorer)])
        texts = items.select(*id_columns, "source", "translation", scorer=pl.lit(summary.scorer))
        span_frames.append(texts.hstack([result.scores["spans"]]).drop_nulls("spans"))
    if dry_run:
        scores = scores.clear()
    return FileScores(
        scores,
        _compute_system_means(scores, [summary.scorer for summary in summaries]),
        pl.concat(span_frames) if span_frames else pl.DataFrame(),
        tuple(summaries),
        file_plan.estimates,
        tuple(warnings),
    )


def _compute_system_means(scores: pl.DataFrame, scorer_names: list[str]) -> pl.DataFrame:
    """Return each system's mean per scorer, over the segments where no system's score from it is null."""
    means = scores.select(
        "system",
        *(
            pl.when(pl.col(name).is_not_null().all().over("segment")).then(pl.col(name))
            for name in scorer_names
        ),
    )
    means = means.group_by("system", maintain_order=True).mean()
    return (
        means.sort(scorer_names[0], descending=True, nulls_last=True, maintain_order=True)
        if scorer_names
        else means
    )
