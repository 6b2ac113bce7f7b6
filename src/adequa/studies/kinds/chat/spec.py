"""The settings of a chat study."""

import re
from contextlib import suppress
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator
from typing_extensions import override

from adequa.studies.spec import StudySpec
from adequa.studies.study import Study
from adequa.text.languages import get_language_name

Condition = Literal["single", "multiple", "control"]

MAX_ENGINES = 6
# The total timeout of one engine call, including retries.
ENGINE_TIMEOUT_SECONDS = 10
MAX_FALLBACK_SECONDS = 60
REPAIR_MESSAGE_COUNT = 7
# The languages in which the page has the repair messages.
REPAIR_LANGUAGES = ("en", "zh", "ja", "es", "de", "ar")
_DEFAULT_PRACTICE_COUNT, _DEFAULT_TRIAL_COUNT = 2, 24

Phrase = Annotated[str, Field(min_length=1, max_length=200)]


class ChatSpec(StudySpec):
    ACTIVITY = "Chat"
    PARTICIPANTS_LABEL = "players"

    engines: Annotated[tuple[Phrase, ...], Field(max_length=MAX_ENGINES)] = ()
    conditions: Annotated[tuple[Condition, ...], Field(min_length=1)]
    free_chat: bool = False
    practice: Annotated[int, Field(ge=0, le=20)] = _DEFAULT_PRACTICE_COUNT
    trials: Annotated[int, Field(ge=1, le=180)] = _DEFAULT_TRIAL_COUNT
    wait_minutes: Annotated[float, Field(gt=0, le=1440)] = 10
    absence_minutes: Annotated[float, Field(gt=0, le=1440)] = 3
    fallback_seconds: Annotated[float, Field(ge=0, le=MAX_FALLBACK_SECONDS)] = 3
    repairs: dict[
        str,
        Annotated[
            tuple[Phrase, ...], Field(min_length=REPAIR_MESSAGE_COUNT, max_length=REPAIR_MESSAGE_COUNT)
        ],
    ] = Field(default_factory=dict)
    # The built-in screening tests are for bilinguals, and a chat participant needs only one language.
    screening: bool = False
    # The reward is for a whole session.
    task_size: Annotated[int, Field(ge=1, le=200)] = _DEFAULT_PRACTICE_COUNT + _DEFAULT_TRIAL_COUNT
    # A team's lease lasts until its session ends; `absence_minutes` ends an abandoned one.
    lease_minutes: Annotated[float, Field(ge=1440, le=10_080)] = 10_080

    @model_validator(mode="before")
    @classmethod
    def _fill_dependent_defaults(cls, raw_values: dict[str, Any]) -> dict[str, Any]:
        values = dict(raw_values)
        for name in ("engines", "conditions"):
            if isinstance(values.get(name), str):
                values[name] = re.findall(r"[^,\s](?:[^,]*[^,\s])?", values[name])
        has_several_engines = isinstance(values.get("engines"), list | tuple) and len(values["engines"]) > 1
        values.setdefault(
            "conditions", ("single", "multiple", "control") if has_several_engines else ("single", "control")
        )
        if str(values.get("free_chat")).lower() == "true":
            values.setdefault("practice", 0)
        # Field validation reports a value that is not a number.
        with suppress(TypeError, ValueError):
            trial_count = int(values.get("practice", _DEFAULT_PRACTICE_COUNT)) + int(
                values.get("trials", _DEFAULT_TRIAL_COUNT)
            )
            values.setdefault("task_size", min(max(trial_count, 1), 200))
        return values

    @field_validator("engines", "conditions")
    @classmethod
    def _remove_duplicates(cls, value: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(value))

    @model_validator(mode="after")
    def _validate_session(self) -> Self:
        if not all(map(get_language_name, self.languages)) or self.source_language == self.target_language:
            raise ValueError("A chat needs two different languages, as in the pair en-es.")
        if "multiple" in self.conditions and len(self.engines) == 1:
            raise ValueError("The condition 'multiple' needs at least two engines.")
        if unknown := self.repairs.keys() - set(self.languages):
            raise ValueError(f"repairs: {min(unknown)!r} is not one of {' and '.join(self.languages)}.")
        if (self.max_total or self.min_task_size) < self.min_task_size:
            raise ValueError(f"max_total counts each person's trials, so a team needs {self.min_task_size}.")
        if (self.max_per_person or self.session_length) < self.session_length:
            raise ValueError(
                f"Everybody plays {self.session_length} trials. Set `trials`, not max_per_person."
            )
        if self.budget and self.reward:
            cost = self.reward * self.min_task_size / self.task_size * (1 + self.fee_rate)
            if round(cost, 6) > self.budget:
                raise ValueError("The budget is below the cost of one team, with fees.")
        return self

    @property
    def languages(self) -> tuple[str, str]:
        return self.source_language, self.target_language

    @property
    def session_length(self) -> int:
        """The number of trials in a session, including practice."""
        return self.practice + self.trials

    @property
    @override
    def live_engines(self) -> tuple[str, ...]:
        return self.engines

    @property
    @override
    def min_answers_per_participant(self) -> int:
        return self.session_length

    @property
    @override
    def min_task_size(self) -> int:
        """The number of paid trials of one team, summed over both players."""
        return 2 * self.session_length

    @property
    @override
    def warnings(self) -> list[str]:
        warnings = [
            f"The repair buttons have no {get_language_name(tag)} text and will be in English. Give it under "
            "`repairs`."
            for tag in self.languages
            if tag.partition("-")[0] not in REPAIR_LANGUAGES and tag not in self.repairs
        ]
        if "multiple" not in self.conditions:
            warnings.append(
                "Nobody can open alternatives, so user choice will rank nothing. That takes two engines."
            )
        elif self.engines and self.trials % len(self.engines):
            warnings.append(f"{self.trials} trials do not divide evenly among {len(self.engines)} engines.")
        return warnings

    def get_engine_order(self, team: int, trial: int) -> tuple[str, ...]:
        """Return the engine that is shown first in `trial`, followed by its fallbacks."""
        engine_count, trial_index = len(self.engines), trial - self.practice - 1
        # Roles swap each trial, so a plain rotation of an even number would tie each engine to one asker.
        first_index = (
            team + trial_index + (0 if engine_count % 2 else trial_index // engine_count)
        ) % engine_count
        return self.engines[first_index:] + self.engines[:first_index]


def get_chat_spec(study: Study) -> ChatSpec:
    return study.require_spec(ChatSpec, "chat")
