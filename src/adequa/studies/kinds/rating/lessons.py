"""Models of tutorial lessons, and the comparison of a rater's answers with the expected answers."""

from typing import Annotated, Any, Protocol

from pydantic import Field, model_validator

from adequa.studies.kinds.rating.criteria import Criterion
from adequa.studies.spec import LongText, Model


class LessonSettings(Protocol):
    """The settings of a `RatingSpec` against which its lessons are validated."""

    @property
    def protocol(self) -> str: ...

    @property
    def measure(self) -> str | None: ...

    @property
    def scored_criteria(self) -> tuple[Criterion, ...]: ...

    @property
    def severities(self) -> tuple[str, ...]: ...

    @property
    def categories(self) -> tuple[str, ...]: ...

    @property
    def against(self) -> str: ...

    @property
    def side_by_side(self) -> int: ...

    @property
    def min_task_size(self) -> int: ...


class ExpectedError(Model):
    # A substring of the translation that a span must overlap. None means an omission.
    text: Annotated[LongText, Field(min_length=1)] | None = None
    severity: str | None = None
    category: str | None = None

    def is_matched_by(self, span: dict[str, Any], translation: str) -> bool:
        is_outside = span["start"] is None or "side" in span
        if self.text is None or is_outside:
            is_overlapping = self.text is None and is_outside
        else:
            start = translation.index(self.text)
            is_overlapping = span["start"] < start + len(self.text) and start < span["end"]
        return is_overlapping and self.has_matching_labels(span["severity"], span["category"])

    def has_matching_labels(self, severity: str, category: str | None) -> bool:
        """Return whether `severity` and `category` are as expected. A category includes its subcategories."""
        is_in_category = not self.category or f"{category}/".lower().startswith(f"{self.category}/".lower())
        return is_in_category and (self.severity or severity).lower() == severity


class Example(Model):
    """One translation with its expected answer. An omitted field accepts any answer."""

    translation: LongText
    # For each criterion, a score or the lowest and the highest.
    scores: dict[str, float | tuple[float, float]] = Field(default_factory=dict)
    # An empty list expects no spans.
    errors: tuple[ExpectedError, ...] | None = None
    # Without ranks in the study, the first criterion's scores must follow this order.
    rank: int | None = None
    # A substring that the edited text must contain.
    edit: LongText | None = None

    def get_score_range(self, criterion: str) -> tuple[float, float]:
        expected = self.scores[criterion]
        return (min(expected), max(expected)) if isinstance(expected, tuple) else (expected, expected)

    def find_mismatches(self, answer: dict[str, Any], spans: list[dict[str, Any]]) -> set[str]:
        """Return the names of the expectations that `answer` and its `spans` do not meet."""
        error_matches = [
            any(error.is_matched_by(s, self.translation) for s in spans) for error in self.errors or ()
        ]
        ranges = {name: self.get_score_range(name) for name in self.scores}
        failed = {
            "score": any(not low <= answer["scores"][name] <= high for name, (low, high) in ranges.items()),
            "error": not all(error_matches),
            "noError": self.errors == () and bool(spans),
            "edit": self.edit is not None and self.edit not in answer["edit"],
        }
        return {key for key, is_mismatch in failed.items() if is_mismatch}

    def find_validation_error(self, spec: LessonSettings) -> str | None:
        criteria = {criterion.name: criterion for criterion in spec.scored_criteria}
        for name in self.scores:
            if name not in criteria:
                return f"the study asks for no score named {name!r}."
            if (
                not criteria[name].low
                <= self.get_score_range(name)[0]
                <= self.get_score_range(name)[1]
                <= criteria[name].high
            ):
                return f"the expected score is off the scale of {name}."
        for key, value, applies in (
            ("errors", self.errors, spec.severities),
            ("rank", self.rank, spec.measure == "rank" or (spec.side_by_side > 1 and spec.scored_criteria)),
            ("edit", self.edit, spec.measure == "edit_rate"),
        ):
            if value is not None and not applies:
                return f"`{key}` does not belong to the protocol {spec.protocol}."
        for error in self.errors or ():
            if error.text and self.translation.count(error.text) != 1:
                return f"the error {error.text!r} must stand in the translation exactly once."
            if not any(
                error.has_matching_labels(s, c) for s in spec.severities for c in spec.categories or [None]
            ):
                return "an expected error has a severity or a category that the study does not offer."
        return None


class Lesson(Model):
    source: LongText = ""
    reference: LongText | None = None
    translations: Annotated[tuple[Example, ...], Field(min_length=1)]
    # Shown with the lesson, and after an answer.
    hint: LongText = ""
    feedback: LongText = ""

    @model_validator(mode="before")
    @classmethod
    def _wrap_single_translation(cls, values: object) -> object:
        if not isinstance(values, dict) or "translations" in values:
            return values
        lesson_fields = {key: value for key, value in values.items() if key in cls.model_fields}
        return lesson_fields | {
            "translations": [{key: value for key, value in values.items() if key not in lesson_fields}]
        }

    def find_validation_error(self, spec: LessonSettings) -> str | None:
        if not spec.min_task_size <= len(self.translations) <= spec.side_by_side:
            return f"a screen of this study holds {spec.min_task_size} to {spec.side_by_side} translations."
        for side, text in (("source", self.source), ("reference", self.reference)):
            if spec.against in (side, "both") and not text:
                return f"it needs a `{side}`."
        return next(
            filter(None, (example.find_validation_error(spec) for example in self.translations)), None
        )

    def is_ranked_by(self, ranks: list[float]) -> bool:
        """Return whether `ranks` has the expected order, so that 1, 1, 3 equals 1, 1, 2."""
        pairs = [
            (e.rank, rank) for e, rank in zip(self.translations, ranks, strict=True) if e.rank is not None
        ]
        return all(
            (expected < other_expected) == (actual < other_actual)
            for expected, actual in pairs
            for other_expected, other_actual in pairs
        )
