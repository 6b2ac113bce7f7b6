"""The model of a rating criterion, and the built-in criteria."""

import math
from functools import cached_property
from typing import Annotated, Self

from pydantic import Field, model_validator

from adequa.stats.ratings import Scale
from adequa.studies.spec import Identifier, LongText, Model


class Level(Model):
    value: float
    label: LongText
    description: LongText = ""


class Criterion(Model):
    name: Identifier
    title: LongText
    question: LongText
    definition: LongText = ""
    low: float
    high: float
    step: Annotated[float, Field(gt=0)] = 1
    levels: Annotated[tuple[Level, ...], Field(max_length=101)] = ()

    @model_validator(mode="before")
    @classmethod
    def _fill_default_title(cls, values: object) -> object:
        return (
            {"title": str(values.get("name")).capitalize()} | values if isinstance(values, dict) else values
        )

    @model_validator(mode="after")
    def _validate_scale(self) -> Self:
        if self.low >= self.high:
            raise ValueError("`low` must be less than `high`.")
        if not all(
            self.is_valid_score(value) for value in (self.high, *(level.value for level in self.levels))
        ):
            raise ValueError("`high` and every level must lie a whole number of steps above `low`.")
        return self

    @cached_property
    def is_built_in(self) -> bool:
        return self in BUILT_IN

    @property
    def scale(self) -> Scale:
        return Scale(self.low, self.high, self.step)

    def is_valid_score(self, score: float) -> bool:
        if not self.low <= score <= self.high:
            return False
        steps = (score - self.low) / self.step
        return math.isclose(steps, round(steps), abs_tol=1e-9)


def _build_five_point_criterion(
    name: str, question: str, definition: str, levels: dict[str, str]
) -> Criterion:
    best_first = tuple(
        Level(value=5 - n, label=label, description=description)
        for n, (label, description) in enumerate(levels.items())
    )
    return Criterion(
        name=name,
        title=name.title(),
        question=question,
        definition=definition,
        low=1,
        high=5,
        levels=best_first,
    )


ADEQUACY = _build_five_point_criterion(
    "adequacy",
    "How much of the original's meaning does the translation carry?",
    "Compare the translation with the original and judge only the meaning. Clumsy wording does not count.",
    {
        "All": "Nothing is missing, added or changed.",
        "Most": "A small detail is missing or wrong.",
        "Much": "The main idea is there, but something that matters is missing or wrong.",
        "Little": "Only fragments of the meaning are left.",
        "None": "The meaning is lost, or is another one.",
    },
)
FLUENCY = _build_five_point_criterion(
    "fluency",
    "How well written is the translation?",
    "Read the translation on its own and judge its grammar and wording. Faithfulness does not count.",
    {
        "Flawless": "A skilled native writer could have written it.",
        "Good": "It reads easily, with a small slip at most.",
        "Non-native": "It is clear, but has mistakes that a native writer would not make.",
        "Disfluent": "It takes effort to understand.",
        "Incomprehensible": "It cannot be understood.",
    },
)


def _build_hundred_point_criterion(
    title: str, question: str, definition: str, levels: dict[int, tuple[str, str]]
) -> Criterion:
    anchors = tuple(Level(value=n, label=label, description=text) for n, (label, text) in levels.items())
    return Criterion(
        name="score", title=title, question=question, definition=definition, low=0, high=100, levels=anchors
    )


DIRECT = _build_hundred_point_criterion(
    "Meaning",
    "How well does the translation express the original's meaning?",
    "Use the whole scale, and give the same score to translations that are equally good.",
    {100: ("Perfectly", ""), 0: ("Not at all", "")},
)
QUALITY = _build_hundred_point_criterion(
    "Quality",
    "How good is the translation as a whole?",
    "Judge meaning first and grammar second. Any score between the described ones is welcome.",
    {
        100: ("Perfect", "The meaning is all there, and the grammar is right."),
        67: ("Most meaning kept", "There are a few small mistakes."),
        33: ("Some meaning kept", "Important parts are lost, or it is hard to follow."),
        0: ("Nonsense", "Nearly all of the meaning is lost."),
    },
)

# These three are derived from a rater's spans, ranks or edits, and are never entered as a score.
MQM = Criterion(name="mqm", title="MQM", question="Which errors does the translation have?", low=-25, high=0)
RANK = Criterion(name="rank", title="Rank", question="Which translation is better?", low=-2, high=-1)
EDIT_RATE = Criterion(
    name="edit_rate",
    title="Edit rate",
    question="How much editing does the translation need?",
    low=-1,
    high=0,
)
MEASURES = {criterion.name: criterion for criterion in (MQM, RANK, EDIT_RATE)}
BUILT_IN = (ADEQUACY, FLUENCY, DIRECT, QUALITY)
