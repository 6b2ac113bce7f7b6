"""The settings of a translation study."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator
from typing_extensions import override

from adequa.errors import InputError
from adequa.studies.spec import StudySpec
from adequa.studies.study import Study
from adequa.text.tournament import TournamentRules

# The limit per sentence, including benchmark sentences.
MAX_TRANSLATIONS = 100


class TranslationSpec(StudySpec):
    ACTIVITY = "Translating"
    PARTICIPANTS_LABEL = "translators"

    translations_per_sentence: Annotated[int, Field(ge=1, le=MAX_TRANSLATIONS)] = 3
    # The number of benchmark sentences, which are assigned to every translator.
    benchmark: Annotated[int, Field(ge=0, le=1000)] = 0
    # Whether translators start from the machine output, where there is one.
    show_mt: bool = True
    engines: tuple[str, ...] = ()
    voting: bool = True
    pairing: str = TournamentRules.pairing
    rounds: int | None = TournamentRules.rounds
    survivors: float | None = TournamentRules.survivors
    best_of: int = TournamentRules.best_of
    method: Literal["expected", "lattice"] = "expected"

    @field_validator("engines", mode="before")
    @classmethod
    def _validate_single_engine(cls, value: Any) -> Any:
        names = [value] if isinstance(value, str) else value
        if isinstance(names, list | tuple) and len(names) > 1:
            raise ValueError("A translation study has one machine output. Name one engine.")
        return names

    @model_validator(mode="after")
    def _validate_rules(self) -> Self:
        try:
            _ = self.rules
        except InputError as error:
            raise ValueError(str(error)) from None
        return self

    @property
    def rules(self) -> TournamentRules:
        return TournamentRules(
            pairing=self.pairing, rounds=self.rounds, survivors=self.survivors, best_of=self.best_of
        )

    @property
    def has_votes(self) -> bool:
        return self.voting and self.translations_per_sentence > 1

    @property
    @override
    def answers_per_unit(self) -> int:
        return self.translations_per_sentence

    @property
    @override
    def min_answers_per_participant(self) -> int:
        return self.benchmark + 1

    @property
    @override
    def warnings(self) -> list[str]:
        if self.translations_per_sentence > 1 or self.benchmark:
            return []
        return [
            "No two people get the same sentence, so the audit cannot compare them. `benchmark` shares some."
        ]


def get_translation_spec(study: Study) -> TranslationSpec:
    return study.require_spec(TranslationSpec, "translation")
