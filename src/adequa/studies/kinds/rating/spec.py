"""The settings of a rating study."""

from functools import cached_property
from math import ceil
from typing import Annotated, Any, Literal, Self

from pydantic import Field, StringConstraints, field_validator, model_validator
from typing_extensions import override

from adequa.errors import InputError
from adequa.stats import mqm
from adequa.stats.ratings import Aim, PassRule, SamplingDesign
from adequa.studies.kinds.rating.criteria import MEASURES, Criterion
from adequa.studies.kinds.rating.lessons import Lesson
from adequa.studies.kinds.rating.protocols import DEFAULT_PROTOCOL, PROTOCOLS
from adequa.studies.spec import Model, StudySpec, format_suggestion
from adequa.studies.study import Study

MAX_SIDE_BY_SIDE = 10
MAX_CONTEXT = 50
# A longer document is split into parts of this size. With the widest screen, a task has 1,000 answers.
MAX_DOCUMENT_SEGMENTS = 100
# A check is half a task away from its original, so a task needs this many screens to hold one.
MIN_SCREENS_FOR_CHECKS = 6

PerItem = Annotated[int, Field(ge=1, le=1000)]
Share = Annotated[float, Field(ge=0, le=0.5)]
Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]


class Checks(Model):
    """The fraction of a task's screens used for each type of hidden quality check."""

    gold: Share = 0
    repeat: Share = 0
    degraded: Share = 0
    reference: Share = 0

    @model_validator(mode="after")
    def _validate_total_share(self) -> Self:
        if round(self.gold + self.copy_share, 9) > 0.5:
            raise ValueError(
                "Checks can take at most half of a task: their shares must add up to 0.5 or less."
            )
        return self

    @property
    def copy_share(self) -> float:
        return self.repeat + self.degraded + self.reference


class RatingSpec(StudySpec):
    ACTIVITY = "Rate translations"
    PARTICIPANTS_LABEL = "raters"

    protocol: str = DEFAULT_PROTOCOL
    # A protocol's values are stored in full, so that later changes to it do not affect a study.
    criteria: Annotated[tuple[Criterion, ...], Field(min_length=1, max_length=20)]
    # Error span annotation is enabled if this is not empty.
    severities: Annotated[
        tuple[Annotated[Name, StringConstraints(to_lower=True)], ...], Field(max_length=6)
    ] = ()
    categories: Annotated[tuple[Name, ...], Field(max_length=200)] = ()
    # Overrides of the protocol's weights.
    weights: dict[str, Annotated[float, Field(ge=0, le=1000)]] = Field(default_factory=dict)
    snap: Literal["word", "character"] = "word"
    against: Literal["source", "reference", "both"] = "source"
    side_by_side: Annotated[int, Field(ge=1, le=MAX_SIDE_BY_SIDE)] = 1
    context: Annotated[int, Field(ge=0, le=MAX_CONTEXT)] = 3
    # A task is a whole document, for one system or one side-by-side group.
    in_order: bool = False
    comments: bool = False
    # Raters may add a corrected text.
    corrections: bool = False
    # Inline tags and untranslated units are kept, and raters see each unit's file, key, note and checks.
    localisation: bool = False
    # Set when a glossary is stored, so that the leases of other studies need no query for terms.
    has_glossary: bool = False
    checks: Checks = Checks()
    tutorial: Annotated[tuple[Lesson, ...], Field(max_length=50)] = ()
    aim: Aim = "items"
    # In points of the first criterion's scale.
    precision: Annotated[float, Field(gt=0)] | None = None
    # If None, `horizon.compute_max_ratings_per_item` sets the limit for a system comparison.
    max_ratings: PerItem | None = None
    # Setting this turns adaptive collection off.
    ratings_per_item: PerItem | None = None
    # How far below its baseline a candidate may score, in points of the first criterion. The gate takes 0
    # for None. Setting it makes the gate the stopping rule.
    margin: Annotated[float, Field(ge=0)] | None = None
    # The lowest passing MQM score. Unless `full_review`, a system's review stops at its verdict.
    pass_threshold: Annotated[float, Field(ge=0, le=100)] | None = None
    critical_fails: bool = True
    full_review: bool = False
    # The scorers that the study starts with, and the judge whose error spans are filled in for raters.
    scorers: Annotated[tuple[Name, ...], Field(max_length=20)] = ()
    premark: Name | None = None
    # The share of the annotators' documents, or segments, that a further annotator rates.
    overlap: Annotated[float, Field(ge=0, le=1)] = 0

    @model_validator(mode="before")
    @classmethod
    def _apply_protocol_defaults(cls, values: dict[str, Any]) -> dict[str, Any]:
        name = str(values.get("protocol", DEFAULT_PROTOCOL)).strip().lower()
        if name not in PROTOCOLS:
            hint = format_suggestion(name, list(PROTOCOLS))
            raise ValueError(
                f"There is no protocol {name!r}.{hint} The protocols are {', '.join(PROTOCOLS)}."
            )
        values = {**PROTOCOLS[name].settings, **values, "protocol": name}
        if isinstance(values.get("side_by_side"), bool):
            raise ValueError("`side_by_side` is the most translations on one screen, such as 4.")
        if (width := str(values.get("side_by_side"))).isdecimal() and 1 < int(width) <= MAX_SIDE_BY_SIDE:
            values.setdefault("task_size", max(20, MIN_SCREENS_FOR_CHECKS * int(width)))
        return values | {"criteria": _resolve_criteria(name, values.get("criteria"))}

    @field_validator("checks", mode="before")
    @classmethod
    def _expand_boolean_checks(cls, value: object) -> object:
        return (
            (Checks(repeat=0.05, degraded=0.1) if value else Checks()) if isinstance(value, bool) else value
        )

    @model_validator(mode="after")
    def _validate_criteria(self) -> Self:
        if len({criterion.name for criterion in self.criteria}) < len(self.criteria):
            raise ValueError("Two criteria have the same name.")
        for criterion in self.criteria:
            if criterion.name.lower() in MEASURES and criterion not in PROTOCOLS[self.protocol].criteria:
                raise ValueError(
                    f"The name {criterion.name!r} belongs to a protocol's own score. Choose another."
                )
        if self.measure and self.ratings_per_item is None:
            raise ValueError(f"The protocol {self.protocol} needs a fixed `ratings_per_item`.")
        return self

    @model_validator(mode="after")
    def _validate_margin(self) -> Self:
        if self.margin and not self.measure and self.margin >= (span := self.criteria[0].scale.span):
            raise ValueError(f"`margin` is in points, so it must be below {span:g}, not {self.margin:g}.")
        return self

    @model_validator(mode="after")
    def _validate_span_settings(self) -> Self:
        if not self.severities and (self.categories or self.measure == "mqm"):
            raise ValueError('Marking errors needs `severities`, such as ["minor", "major"].')
        if self.pass_threshold is not None and self.measure != "mqm":
            raise ValueError("`pass_threshold` needs errors with weights, as in the protocols lqa and mqm.")
        if self.premark and not self.severities:
            raise ValueError("`premark` needs a protocol with error spans, such as esa or mqm.")
        if self.weights and self.measure != "mqm":
            raise ValueError("`weights` belong to the protocols lqa and mqm.")
        for names in (self.severities, self.categories):
            if len({name.lower() for name in names}) < len(names):
                raise ValueError("A severity or a category is listed twice.")
        error_types = [
            (severity, category) for severity in self.severities for category in self.categories or [None]
        ]
        for key in self.weights:
            probe = dict.fromkeys(self.severities, 0.0) | {key: 1.0}
            if not any(mqm.get_error_weight(*error_type, probe) for error_type in error_types):
                raise ValueError(f"The weight {key!r} matches none of the study's severities and categories.")
        try:
            for error_type in error_types if self.measure == "mqm" else ():
                mqm.get_error_weight(*error_type, self.all_weights)
        except InputError as error:
            raise ValueError(f"{error} Add it under `weights`.") from None
        return self

    @model_validator(mode="after")
    def _validate_screen_settings(self) -> Self:
        width = self.side_by_side
        if self.measure == "rank" and (width < 2 or (self.protocol == "pairwise" and width > 2)):
            raise ValueError("`side_by_side` is 2 for the protocol pairwise, and 2 or more for ranking.")
        if self.measure == "edit_rate" and self.corrections:
            raise ValueError("Post-editing collects a corrected text already, so it has no `corrections`.")
        if self.protocol == "cesa" and width > 3:
            raise ValueError(
                "`side_by_side` is at most 3 for the protocol cesa. For more, use esa with `in_order`."
            )
        if self.measure == "edit_rate" and width > 1:
            raise ValueError("Post-editing times one translation at a time, so it has no `side_by_side`.")
        limits = {
            "task_size": self.task_size,
            "max_per_person": self.max_per_person,
            "max_total": self.max_total,
        }
        for setting, limit in limits.items():
            if (limit or width) < width:
                raise ValueError(f"`{setting}` counts translations, and one screen holds up to {width}.")
        if self.checks.copy_share and not self.in_order and self.task_size < MIN_SCREENS_FOR_CHECKS * width:
            raise ValueError(
                f"To keep a check from its original, `task_size` must be {MIN_SCREENS_FOR_CHECKS * width} or "
                "more."
            )
        if self.checks.reference and self.against != "source":
            raise ValueError("The reference cannot be a hidden check while raters are shown it.")
        if self.checks.gold and self.measure == "rank":
            raise ValueError("Ranks have no gold scores. Use repeats or degraded translations as checks.")
        for number, lesson in enumerate(self.tutorial, 1):
            if problem := lesson.find_validation_error(self):
                raise ValueError(f"tutorial.{number}: {problem}")
        return self

    @cached_property
    def measure(self) -> str | None:
        """The name of the criterion that is derived from spans, ranks or edits, if any."""
        return next((criterion.name for criterion in self.criteria if criterion.name in MEASURES), None)

    @cached_property
    def scored_criteria(self) -> tuple[Criterion, ...]:
        """The criteria that raters score directly."""
        return tuple(criterion for criterion in self.criteria if criterion.name != self.measure)

    @property
    def all_weights(self) -> dict[str, float]:
        return {**PROTOCOLS[self.protocol].weights, **self.weights}

    @property
    def follows_sample(self) -> bool:
        """Whether units are assigned in the order of the probability sample."""
        return self.aim != "items" or self.in_order or self.pass_threshold is not None

    @property
    def initial_scorers(self) -> list[str]:
        return list(dict.fromkeys(filter(None, [*self.scorers, self.premark])))

    @property
    def min_system_count(self) -> int:
        """A study with a margin may start with its baseline alone."""
        return 0 if self.aim == "items" else 2 if self.margin is None else 1

    @property
    def stops_at_verdict(self) -> bool:
        return self.pass_threshold is not None and not self.full_review

    @property
    @override
    def answers_per_unit(self) -> int | None:
        return self.ratings_per_item

    @property
    @override
    def adaptive_limits(self) -> list[float]:
        return (
            [self.design.max_ratings, -self.design.precision] if self.design.adaptive else [self.full_review]
        )

    @property
    @override
    def compares_systems(self) -> bool:
        return self.aim != "items"

    @property
    @override
    def allows_linking_ratings(self) -> bool:
        # A rank compares translations on one screen, and a scorecard judges each system by itself.
        return self.measure != "rank" and self.pass_threshold is None

    @property
    @override
    def min_task_size(self) -> int:
        return 2 if self.measure == "rank" else 1

    @override
    def estimate_answer_count(self, units: int) -> int:
        return ceil(units / (1 - self.checks.copy_share))

    @property
    @override
    def warnings(self) -> list[str]:
        if not self.measure or self.pass_threshold is not None:
            return []
        times = "once" if self.ratings_per_item == 1 else f"{self.ratings_per_item} times"
        return [f"The protocol {self.protocol} does not adapt: each translation is judged {times}."]

    @cached_property
    def design(self) -> SamplingDesign:
        return SamplingDesign(
            adaptive=self.ratings_per_item is None,
            aim=self.aim,
            precision=self.precision / self.criteria[0].scale.span
            if self.precision
            else SamplingDesign.precision,
            max_ratings=self.ratings_per_item or self.max_ratings or SamplingDesign.max_ratings,
            samples_documents=self.in_order,
            pass_rule=self._build_pass_rule(),
            margin=self.margin,
        )

    def _build_pass_rule(self) -> PassRule | None:
        if self.pass_threshold is None:
            return None
        weights = [
            mqm.get_error_weight(severity, category, self.all_weights)
            for severity in self.severities
            for category in self.categories or [None]
        ]
        return PassRule(self.pass_threshold, self.critical_fails, max(*weights, 1.0))


def _resolve_criteria(protocol: str, requested: object) -> list[object]:
    """Return the `requested` criteria, with built-in names resolved and custom tables unchanged.

    The protocol's derived criterion is always included. Raises ValueError for an unknown name.
    """
    built_in = {criterion.name: criterion for criterion in PROTOCOLS[protocol].criteria}
    entries = (
        list(requested if isinstance(requested, list | tuple) else [requested])
        if requested
        else list(built_in)
    )
    for entry in entries:
        if isinstance(entry, str) and entry.lower() not in built_in:
            raise ValueError(
                f"The protocol {protocol} has no criterion {entry!r}, only {', '.join(built_in)}."
            )
    names = [
        entry.get("name")
        if isinstance(entry, dict)
        else entry.name
        if isinstance(entry, Criterion)
        else entry
        for entry in entries
    ]
    entries = [name for name in built_in if name in MEASURES and name not in names] + entries
    return [built_in[entry.lower()] if isinstance(entry, str) else entry for entry in entries]


def get_rating_spec(study: Study) -> RatingSpec:
    return study.require_spec(RatingSpec, "rating")
