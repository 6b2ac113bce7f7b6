"""Prolific recruiting: spending permission, publication status and cost quotes."""

import os
from dataclasses import dataclass

from adequa.application.results import StudyResult
from adequa.studies import accounts
from adequa.studies.recruiting.overview import load_recruiting_overview
from adequa.studies.recruiting.publishing import Quote
from adequa.studies.store import Store
from adequa.studies.study import Study


@dataclass(frozen=True)
class QuoteResult(StudyResult):
    """The cost quote for a Prolific campaign, with amounts in dollars or pounds instead of cents."""

    currency: str
    reward: float
    screen_reward: float
    cost: float
    total: float
    places: int
    tasks: int
    minutes: int
    hourly: float
    audience: str | None


def summarize_quote(study: Study, quote: Quote) -> QuoteResult:
    return QuoteResult(
        study=study.name,
        currency=study.spec.currency,
        reward=quote.reward / 100,
        screen_reward=quote.screen_reward / 100,
        cost=quote.cost / 100,
        total=quote.total / 100,
        places=quote.places,
        tasks=quote.tasks,
        minutes=quote.minutes,
        hourly=quote.hourly,
        audience=quote.audience,
    )


def is_published(store: Store, study: Study) -> bool:
    """Return whether the study has an open or paused campaign, as opposed to a draft or a stopped one."""
    campaign = load_recruiting_overview(store, study).prolific
    return campaign is not None and campaign.wanted in ("open", "paused")


def is_spending_allowed(store: Store, requester: accounts.Requester) -> bool:
    """Return whether `requester` may spend money through the server's Prolific token.

    This is allowed for the operator (the first requester) and for those in `ADEQUA_PROLIFIC_REQUESTERS`.
    Guests are excluded, since they choose their own names.
    """
    allowed_names = os.environ.get("ADEQUA_PROLIFIC_REQUESTERS", "").lower().replace(",", " ").split()
    is_operator = requester.id == accounts.list_requesters(store)[0].id
    return is_operator or (requester.name in allowed_names and not requester.is_guest)
