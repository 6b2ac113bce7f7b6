"""The settings common to all kinds of study: languages, eligibility, task assignment and pay."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, date, datetime
from decimal import Decimal
from difflib import get_close_matches
from typing import Annotated, Any, ClassVar, Literal, Self

from langcodes import Language, standardize_tag, tag_is_valid
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)

from adequa.errors import InputError
from adequa.limits import MAX_TEXT_CHARS
from adequa.stats.pay import DEFAULT_FEE_RATE, SYMBOLS, Currency
from adequa.text.languages import UNKNOWN
from adequa.validation import IDENTIFIER_PATTERN, URL_PARAMETER_PATTERN, describe_errors

LongText = Annotated[str, Field(max_length=MAX_TEXT_CHARS)]
Identifier = Annotated[str, Field(pattern=IDENTIFIER_PATTERN)]

MAX_MONEY = 1_000_000

_UNSTORABLE_CHARACTERS = re.compile("[\0\ud800-\udfff]")


def sanitize_text(text: str) -> str:
    """Return `text` without NUL, which PostgreSQL rejects, and lone surrogates, which UTF-8 rejects."""
    return _UNSTORABLE_CHARACTERS.sub("", text)


def parse_cents(amount: object) -> int:
    """Parse an amount such as 0.7, 0,70 or $1,200.50 into cents. Raises InputError if it is invalid."""
    text = str(amount).strip().lstrip("$£")
    if re.fullmatch(r"[1-9][0-9]{0,2}(,[0-9]{3})+(\.[0-9]{1,2})?", text):
        text = text.replace(",", "")
    if not re.fullmatch(r"[0-9]{1,12}|[0-9]{0,12}[.,][0-9]{1,2}", text):
        raise InputError(f"{str(amount)!r} is not an amount in whole cents. Write it like 0.70 or 120.")
    return int(Decimal(text.replace(",", ".")) * 100)


def _parse_amount(amount: object) -> float:
    return parse_cents(round(amount, 9) if isinstance(amount, float) else amount) / 100


Money = Annotated[float, BeforeValidator(_parse_amount), Field(gt=0, le=MAX_MONEY)]


class Model(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def validate_settings(cls, values: Mapping[str, Any]) -> Self:
        """Validate `values` and return the model. Raises InputError naming the invalid settings."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            errors = error.errors()[:5]
        unknown = [each for each in errors if each["type"] == "extra_forbidden" and len(each["loc"]) == 1]
        names, known = [str(each["loc"][0]) for each in unknown], list(cls.model_fields)
        messages = describe_errors([each for each in errors if each not in unknown])
        messages += [f"There is no setting {name!r}.{format_suggestion(name, known)}" for name in names]
        raise InputError("\n".join(messages), field=next(map(str, errors[0]["loc"]), None))


def format_suggestion(word: str, known: list[str]) -> str:
    matches = get_close_matches(word.lower(), known, n=1)
    return f" Did you mean {matches[0]!r}?" if matches else ""


class SurveyQuestion(Model):
    name: Identifier
    # Optional for the four default questions, whose labels the page localizes.
    label: LongText | None = None
    long: bool = False


DEFAULT_SURVEY = (
    SurveyQuestion(name="native_language"),
    SurveyQuestion(name="birth_country"),
    SurveyQuestion(name="residence"),
    SurveyQuestion(name="comments", long=True),
)


class StudySpec(Model):
    # The prefix of the default title, such as "Rate translations".
    ACTIVITY: ClassVar[str]
    # The plural noun for this kind's participants in the output of commands.
    PARTICIPANTS_LABEL: ClassVar[str] = "participants"

    source_language: str = UNKNOWN
    target_language: str = UNKNOWN
    # Participants see the title but never the study's name, which could reveal a system.
    title: Annotated[str, Field(min_length=1, max_length=200)]
    consent: LongText | None = None
    instructions: LongText | None = None
    # If None, the page uses the browser's language.
    interface_language: Literal["en", "ar", "de", "es", "ja", "zh"] | None = None
    open_link: bool = True
    screening: bool = True
    screening_mistakes: Annotated[int, Field(ge=0)] = 0
    survey: Annotated[tuple[SurveyQuestion, ...], Field(max_length=50)] = DEFAULT_SURVEY
    # The steps that also apply to a personal invitation. `build_definition` sets the default of a new study.
    invited_steps: tuple[Literal["screening", "survey", "code"], ...] = ("screening", "survey", "code")
    task_size: Annotated[int, Field(ge=1, le=200)] = 10
    lease_minutes: Annotated[float, Field(gt=0, le=10_080)] = 30
    max_per_person: Annotated[int, Field(ge=1, le=10**9)] | None = None
    max_total: Annotated[int, Field(ge=1, le=10**9)] | None = None
    closes: datetime | None = None
    # For each task of `task_size` items.
    reward: Money | None = None
    currency: Currency = "USD"
    # A hard cap, fees included.
    budget: Money | None = None
    # The marketplace fee as a fraction of rewards. Prolific's rate is read from its API.
    fee_rate: Annotated[float, Field(ge=0, le=2)] = DEFAULT_FEE_RATE
    id_parameter: Annotated[str, Field(pattern=URL_PARAMETER_PATTERN)] | None = None
    # May hold {code} and {id}.
    completion_url: Annotated[str, Field(max_length=2000)] | None = None
    countries: Annotated[tuple[str, ...], Field(max_length=300)] = ()

    @model_validator(mode="before")
    @classmethod
    def _infer_currency(cls, values: dict[str, Any]) -> dict[str, Any]:
        amounts = f"{values.get('reward')} {values.get('budget')}"
        currencies = {currency for currency, symbol in SYMBOLS.items() if symbol in amounts}
        if currencies and len(currencies | {str(values.get("currency") or min(currencies)).upper()}) > 1:
            raise ValueError("The reward, the budget and the currency must agree: all in $ or all in £.")
        return values | {"currency": currencies.pop()} if currencies else values

    @field_validator("currency", mode="before")
    @classmethod
    def _normalize_currency(cls, value: object) -> object:
        return value.upper() if isinstance(value, str) else value

    @field_validator("completion_url")
    @classmethod
    def _validate_completion_url(cls, value: str | None) -> str | None:
        if value is not None and not re.fullmatch(r"(?i)https?://[^\s/{}\0]+([/?][^\s\0]*)?", value):
            raise ValueError("Give a whole address, as in https://example.org/done?code={code}.")
        return value

    @field_validator("countries", mode="before")
    @classmethod
    def _parse_country_codes(cls, value: object) -> object:
        text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value or "")
        codes = []
        for code in re.findall(r"[^\s,;]+", text.upper()):
            if not re.fullmatch("[A-Z]{2}", code) or not (code == "UK" or tag_is_valid(f"und-{code}")):
                raise ValueError(f"{code!r} is not a two-letter country code, such as US or GB.")
            codes.append(Language.get(standardize_tag(f"und-{code}")).territory)
        return tuple(dict.fromkeys(codes))

    @model_validator(mode="after")
    def _validate_budget(self) -> Self:
        if self.budget is not None and self.reward is None:
            raise ValueError("A budget needs a reward, which says what a task costs.")
        if (
            self.budget is not None
            and self.reward is not None
            and round(self.reward * (1 + self.fee_rate), 6) > self.budget
        ):
            raise ValueError("The budget is below the cost of a single task, with fees.")
        return self

    @field_validator("survey", mode="before")
    @classmethod
    def _expand_survey_flag(cls, value: object) -> object:
        return (DEFAULT_SURVEY if value else ()) if isinstance(value, bool) else value

    @field_validator("closes", mode="before")
    @classmethod
    def _expand_date_to_end_of_day(cls, value: object) -> object:
        if isinstance(value, str) and len(value) == len("2030-12-31"):
            # Any other text is left to the field's own validation, whose message shows the format.
            with suppress(ValueError):
                value = date.fromisoformat(value)
        return datetime.combine(value, datetime.max.time()) if type(value) is date else value

    @field_validator("closes")
    @classmethod
    def _normalize_closing_time(cls, value: datetime | None) -> datetime | None:
        # At the ends of the calendar, a time with an offset has no date in UTC.
        first, last = (end.replace(tzinfo=UTC, microsecond=0) for end in (datetime.min, datetime.max))
        return value and min(max(value.replace(tzinfo=value.tzinfo or UTC, microsecond=0), first), last)

    @model_validator(mode="after")
    def _validate_survey(self) -> Self:
        default_names = {question.name for question in DEFAULT_SURVEY}
        if len({question.name for question in self.survey}) < len(self.survey):
            raise ValueError("Two survey questions have the same name.")
        for question in self.survey:
            if not question.label and question.name not in default_names:
                raise ValueError(f"The survey question {question.name!r} needs a label.")
        return self

    def estimate_answer_count(self, units: int) -> int:
        """Return the approximate number of answers that one participant gives for `units` units."""
        return units

    @property
    def answers_per_unit(self) -> int | None:
        """The fixed number of answers that each unit needs, or None if there is no fixed number."""
        return None

    @property
    def live_engines(self) -> tuple[str, ...]:
        """The names of the engines that are called while participants work."""
        return ()

    @property
    def adaptive_limits(self) -> list[float]:
        """The limits of adaptive collection, each signed so that a larger value collects more."""
        return []

    @property
    def min_answers_per_participant(self) -> int:
        """The minimum number of answers for a participant's work to be usable."""
        return 1

    @property
    def compares_systems(self) -> bool:
        """Whether the study's aim is to compare systems, rather than to cover every item."""
        return False

    @property
    def allows_linking_ratings(self) -> bool:
        """Whether a unit that is marked `needs_link` gets additional ratings that link raters."""
        return True

    @property
    def min_task_size(self) -> int:
        return 1

    @property
    def warnings(self) -> list[str]:
        """Non-fatal warnings about these settings, for the requester."""
        return []

    @property
    def price_per_answer(self) -> float | None:
        """The cost of one answer including fees, or None without a reward."""
        return self.reward and self.reward / self.task_size * (1 + self.fee_rate)

    @property
    def reward_cents(self) -> int:
        return round(100 * (self.reward or 0))

    @property
    def budget_cents(self) -> int | None:
        return None if self.budget is None else round(100 * self.budget)

    @property
    def is_past_closing(self) -> bool:
        return self.closes is not None and self.closes.timestamp() < time.time()
