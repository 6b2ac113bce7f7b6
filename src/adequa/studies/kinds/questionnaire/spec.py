"""The settings of a questionnaire study."""

from typing import Annotated, Self

from pydantic import Field, model_validator
from typing_extensions import override

from adequa.formats.questionnaire import MAX_INDICATORS, OTHER
from adequa.stats.questionnaire import LEVELS, PAPER_INDICATORS
from adequa.studies.spec import Identifier, LongText, Model, StudySpec
from adequa.studies.study import Study


class Indicator(Model):
    name: Identifier
    category: Identifier = OTHER
    # Optional for `PAPER_INDICATORS`, whose questions the page localizes.
    question: LongText | None = None


DEFAULT_INDICATORS = tuple(
    Indicator(name=name, category=category) for name, category in PAPER_INDICATORS.items()
)


class QuestionnaireSpec(StudySpec):
    ACTIVITY = "Grade translated texts"
    PARTICIPANTS_LABEL = "readers"

    indicators: Annotated[tuple[Indicator, ...], Field(min_length=1, max_length=MAX_INDICATORS)] = (
        DEFAULT_INDICATORS
    )
    # What each level means, best first, replacing the page's default labels.
    levels: Annotated[tuple[LongText, ...], Field(min_length=LEVELS, max_length=LEVELS)] | None = None
    # The number of readers for each system's translation of each text.
    ratings_per_item: Annotated[int, Field(ge=1, le=10_000)] = 30
    task_size: Annotated[int, Field(ge=1, le=20)] = 1
    lease_minutes: Annotated[float, Field(gt=0, le=10_080)] = 60

    @model_validator(mode="after")
    def _validate_indicators(self) -> Self:
        if len({indicator.name.casefold() for indicator in self.indicators}) < len(self.indicators):
            raise ValueError("Two indicators have the same name.")
        for indicator in self.indicators:
            if not indicator.question and indicator.name not in PAPER_INDICATORS:
                raise ValueError(f"The indicator {indicator.name!r} needs a question.")
        return self

    @property
    @override
    def answers_per_unit(self) -> int:
        return self.ratings_per_item


def get_questionnaire_spec(study: Study) -> QuestionnaireSpec:
    return study.require_spec(QuestionnaireSpec, "questionnaire")
