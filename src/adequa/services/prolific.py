"""A client of Prolific's API. All amounts are integer cents or pence."""

import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any, TypeVar

from pydantic import AliasChoices, BaseModel, Field, ValidationError

from adequa.services.http import (
    TOTAL_TIMEOUT_SECONDS,
    RejectedError,
    ServiceClient,
    ServiceError,
    UnknownOutcomeError,
)
from adequa.services.prolific_filters import (
    COUNTRY_FILTER,
    LANGUAGE_FILTER,
    find_country_choices,
    find_language_choices,
)

API_URL = "https://api.prolific.com"
COMPLETION_URL = "https://app.prolific.com/submissions/complete?cc={code}"
PAGE_SIZE = 100


class RemoteStudy(BaseModel):
    id: str
    status: str
    internal_name: str | None = None
    places: int = Field(alias="total_available_places")
    completion_codes: list[dict[str, Any]] | None = None
    filters: list[dict[str, Any]] | None = None
    # Absent from the API specification, but read by Prolific's own command-line client.
    is_underpaying: bool | None = None

    @property
    def slots(self) -> int:
        """The number of participants who may be screened out before Prolific pauses the study."""
        actions = (action for code in self.completion_codes or [] for action in code["actions"])
        return sum(action.get("slots", 0) for action in actions)


class Submission(BaseModel):
    id: str
    status: str
    participant: str = Field(validation_alias=AliasChoices("participant", "participant_id"))
    study_id: str | None = None
    # In a quota study, `study_id` is that of a stratum, and this is the published study's.
    parent_study_id: str | None = None
    bonus_payments: list[float] | None = None
    return_requested: str | None = None

    @property
    def bonus_cents(self) -> int:
        return round(sum(self.bonus_payments or []))


class _Bonus(BaseModel):
    id: str
    amount: float | None = None
    total_amount: float


class _Balance(BaseModel):
    currency_code: str | None = None
    available_balance: int | None = None


class _Cost(BaseModel):
    total_cost: float


@dataclass(frozen=True)
class ProjectBalance:
    project: str
    currency: str | None
    available: int | None


ResponseModel = TypeVar("ResponseModel", bound=BaseModel)


def _read_api_token() -> str:
    return (os.environ.get("ADEQUA_PROLIFIC_TOKEN") or os.environ.get("PROLIFIC_TOKEN") or "").strip()


def is_configured() -> bool:
    return bool(_read_api_token())


class ProlificClient(ServiceClient):
    def __init__(self, *, timeout: float | None = None, total_timeout: float = TOTAL_TIMEOUT_SECONDS) -> None:
        if not (token := _read_api_token()):
            raise ServiceError("There is no Prolific token. Put it in the variable ADEQUA_PROLIFIC_TOKEN.")
        url = (os.environ.get("ADEQUA_PROLIFIC_URL") or API_URL).rstrip("/").removesuffix("/api/v1")
        headers = {"Authorization": f"Token {token}"}
        super().__init__(
            "Prolific",
            f"{url}/api/v1/",
            headers=headers,
            secret=token,
            timeout=timeout,
            total_timeout=total_timeout,
        )

    def fetch_project_balance(self) -> ProjectBalance:
        """Return the project in which studies are created, and the balance of its workspace."""
        if project := os.environ.get("ADEQUA_PROLIFIC_PROJECT"):
            workspace = self._get_json(f"projects/{project}/")["workspace"]
        else:
            workspace = self._fetch_first_id("workspaces/")
            project = self._fetch_first_id(f"workspaces/{workspace}/projects/")
        balance = _parse_response(_Balance, self._get_json(f"workspaces/{workspace}/balance/"))
        return ProjectBalance(project, balance.currency_code, balance.available_balance)

    def fetch_study_cost(self, reward: int, slot_count: int) -> int:
        """Return the cost in cents of `slot_count` rewards, including fees and VAT."""
        body = {"reward": reward, "total_available_places": slot_count}
        response = self.call("POST", "study-cost-calculator/", json=body, repeatable=True)
        return math.ceil(round(_parse_response(_Cost, response).total_cost, 4))

    def resolve_filters(
        self, countries: Sequence[str], languages: Sequence[str]
    ) -> dict[str, dict[str, str]]:
        """Return, by filter id, the keys and names of the choices for `countries` and `languages`."""
        available_filters = self._get_json("filters/")["results"] if countries or languages else []
        choices_by_filter = {
            entry.get("filter_id"): entry.get("choices") or {} for entry in available_filters
        }
        selected = {}
        for filter_id, codes, find_choices in (
            (COUNTRY_FILTER, countries, find_country_choices),
            (LANGUAGE_FILTER, languages, find_language_choices),
        ):
            choices = choices_by_filter.get(filter_id, {})
            if codes:
                selected[filter_id] = {
                    key: choices[key] for code in codes for key in find_choices(choices, code)
                }
        return selected

    def create_study(self, draft: dict[str, Any]) -> RemoteStudy:
        return _parse_response(RemoteStudy, self.call("POST", "studies/", json=draft, repeatable=False))

    def find_study(self, project: str, internal_name: str) -> str | None:
        entries = self._iter_paginated_results(f"projects/{project}/studies/", ordering="-date_created")
        return next((entry["id"] for entry in entries if entry.get("internal_name") == internal_name), None)

    def fetch_study(self, study_id: str) -> RemoteStudy:
        return _parse_response(RemoteStudy, self._get_json(f"studies/{study_id}/"))

    def update_study(self, study_id: str, changes: dict[str, Any]) -> RemoteStudy:
        return _parse_response(
            RemoteStudy, self.call("PATCH", f"studies/{study_id}/", json=changes, repeatable=True)
        )

    def transition_study(self, study_id: str, action: str) -> RemoteStudy:
        response = self.call(
            "POST", f"studies/{study_id}/transition/", json={"action": action}, repeatable=False
        )
        return _parse_response(RemoteStudy, response)

    def delete_draft(self, study_id: str) -> None:
        self.call("DELETE", f"studies/{study_id}/", repeatable=False)

    def fetch_submission(self, submission_id: str) -> Submission:
        return _parse_response(
            Submission, {"id": submission_id} | self._get_json(f"submissions/{submission_id}/")
        )

    def list_submissions(self, study_id: str) -> list[Submission]:
        entries = self._iter_paginated_results("submissions/", study=study_id, ordering="started_at")
        return [_parse_response(Submission, entry) for entry in entries]

    def approve_submission(self, submission_id: str) -> None:
        self.call(
            "POST", f"submissions/{submission_id}/transition/", json={"action": "APPROVE"}, repeatable=True
        )

    def request_return(self, submission_id: str, reason: str) -> None:
        body = {"request_return_reasons": [reason]}
        self.call("POST", f"submissions/{submission_id}/request-return/", json=body, repeatable=False)

    def prepare_bonus(self, study_id: str, submission_id: str, cents: int) -> str:
        """Create an unpaid bonus and return its id. Raise RejectedError if its amount is wrong."""
        # Unlike Prolific's other amounts, this one is in dollars or pounds.
        body = {"study_id": study_id, "csv_bonuses": f"{submission_id},{cents // 100}.{cents % 100:02}"}
        bonus = _parse_response(
            _Bonus, self.call("POST", "submissions/bonus-payments/", json=body, repeatable=True)
        )
        # Fees and VAT never triple an amount, whereas a mistaken unit would multiply it by a hundred.
        if round(bonus.amount or cents) != cents or bonus.total_amount > 3 * cents:
            raise RejectedError(
                f"Prolific created a bonus of {bonus.amount} cents ({bonus.total_amount} with fees) instead "
                f"of {cents}, so it was not paid."
            )
        return bonus.id

    def pay_bonus(self, bonus_id: str) -> None:
        """Pay a bonus. This is not idempotent: every call that reaches Prolific pays it again."""
        self.call("POST", f"bulk-bonus-payments/{bonus_id}/pay/", repeatable=False)

    def _get_json(self, path: str, **query: object) -> dict[str, Any]:
        response = self.call("GET", path, params=query, repeatable=True)
        if not isinstance(response, dict):
            raise UnknownOutcomeError("Prolific sent an empty reply.")
        return response

    def _fetch_first_id(self, path: str) -> str:
        for entry in self._get_json(path)["results"]:
            return str(entry["id"])
        raise RejectedError("The Prolific account has no project. Create one on Prolific first.")

    def _iter_paginated_results(self, path: str, **query: object) -> Iterator[dict[str, Any]]:
        """Yield the entries of every page of the list at `path`.

        Paging continues after a page with fewer than PAGE_SIZE entries, since Prolific may cap the page size.
        """
        seen_ids: set[str] = set()
        for page in count(1):
            try:
                entries = self._get_json(path, page=page, page_size=PAGE_SIZE, **query)["results"]
            except RejectedError as error:
                if page == 1 or error.status != 404:
                    raise
                return
            new_entries = [entry for entry in entries if entry["id"] not in seen_ids]
            if not new_entries:
                return
            seen_ids.update(entry["id"] for entry in new_entries)
            yield from new_entries


def _parse_response(model: type[ResponseModel], response: object) -> ResponseModel:
    try:
        return model.model_validate(response)
    except ValidationError as error:
        field_path = ".".join(map(str, error.errors()[0]["loc"]))
        raise UnknownOutcomeError(f"Prolific's reply has no valid {field_path or 'content'}.") from None
