"""API routes that price and publish a study on Prolific, and report what is owed."""

from typing import Annotated

from fastapi import HTTPException, Query, Request
from pydantic import Field

from adequa.application.payments import PaymentStatus, load_payment_status
from adequa.application.prolific import QuoteResult, is_published, is_spending_allowed, summarize_quote
from adequa.studies.recruiting import publishing
from adequa.studies.spec import Money
from adequa.studies.study import Study
from adequa.web.api.access import OwnedStudy, create_router
from adequa.web.api.requests import Name, RequestModel
from adequa.web.dependencies import get_store

router = create_router("spending", "/studies/{name}")


class CampaignTerms(RequestModel):
    places: int | None = None
    tasks: int | None = None
    minutes: int | None = None
    language: Name | None = None


class Publication(CampaignTerms):
    confirmed_total: Annotated[Money, Field(description="The `total` of the quote with the same terms.")]


def _request_quote(request: Request, study: Study, terms: CampaignTerms) -> publishing.Quote:
    if not is_spending_allowed(get_store(request), request.state.holder.requester):
        raise HTTPException(
            403, "Only the server's operator and the requesters whom they authorize may spend on Prolific."
        )
    return publishing.request_quote(
        get_store(request), study, **terms.model_dump(exclude={"confirmed_total"})
    )


@router.get("/prolific/quote")
def get_quote(request: Request, study: OwnedStudy, terms: Annotated[CampaignTerms, Query()]) -> QuoteResult:
    """Get the cost of publishing on Prolific. It changes nothing."""
    return summarize_quote(study, _request_quote(request, study, terms))


@router.put("/prolific")
def publish_study(request: Request, study: OwnedStudy, body: Publication) -> PaymentStatus:
    """Publish on Prolific if `confirmed_total` equals the quote's total, unless it is published already."""
    store = get_store(request)
    if not is_published(store, study):
        quote = _request_quote(request, study, body)
        publishing.publish_study(store, study, quote, round(100 * body.confirmed_total))
    return load_payment_status(store, study)


@router.get("/payments")
def get_payment_status(request: Request, study: OwnedStudy) -> PaymentStatus:
    """Get the totals of pay, and the state of recruiting."""
    return load_payment_status(get_store(request), study)
