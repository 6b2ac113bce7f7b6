"""Converts the settings of a rating study to the question that scorers are asked."""

from adequa.services.scorers.scorer import Question, ScoredCriterion
from adequa.studies.kinds.rating.criteria import QUALITY, Criterion
from adequa.studies.kinds.rating.spec import RatingSpec


def build_question(spec: RatingSpec) -> Question:
    """Return the question of a study with `spec`.

    A judge sees one translation at a time, so it rates overall quality where people rank or post-edit.
    """
    criteria = () if spec.measure == "mqm" else spec.scored_criteria or (QUALITY,)
    return Question(
        source_language=spec.source_language,
        target_language=spec.target_language,
        criteria=tuple(map(_convert_criterion, criteria)),
        severities=spec.severities,
        categories=spec.categories,
        weights=spec.all_weights,
        instructions=spec.instructions or "",
        shows_source=spec.against != "reference",
        shows_reference=spec.against != "source",
        context_size=spec.context,
    )


def _convert_criterion(criterion: Criterion) -> ScoredCriterion:
    levels = {level.value: f"{level.label}. {level.description}".strip() for level in criterion.levels}
    description = f"{criterion.question} {criterion.definition}".strip()
    return ScoredCriterion(criterion.name, description, criterion.low, criterion.high, criterion.step, levels)
