"""API routes for a study's automatic scorers."""

from typing import Annotated

from fastapi import Request
from pydantic import Field

from adequa.application import study_scoring
from adequa.application.study_scoring import ScoringStatus
from adequa.web.api.access import EditedStudy, OwnedStudy, ViewedStudy, create_router
from adequa.web.api.requests import Idempotent, RequestModel
from adequa.web.dependencies import get_store

router = create_router("scorers", "/studies/{name}/scorers")


class Confirmation(RequestModel):
    confirmed_calls: Annotated[
        int, Field(ge=0, lt=2**30, description="The `call_count` of the scorer's estimate.")
    ]
    max_calls: Annotated[
        int | None, Field(description="The cap with retries. The default is twice the estimate.")
    ] = None


@router.get("")
def get_scorers(request: Request, study: ViewedStudy) -> ScoringStatus:
    """Get the state and progress of each scorer."""
    return study_scoring.load_scoring_status(get_store(request), study)


@router.put("/{scorer}", status_code=202)
def request_scorer(request: Request, study: EditedStudy, scorer: str) -> ScoringStatus:
    """Queue a scorer. A judge then waits for the confirmation of its estimate."""
    return study_scoring.request_scorers(get_store(request), study, [scorer])


@router.post("/{scorer}/confirmation", status_code=202)
def confirm_scorer(
    request: Request, study: OwnedStudy, scorer: str, body: Confirmation, run_once: Idempotent
) -> ScoringStatus:
    """Let a waiting judge send the texts and make its paid calls."""

    def confirm_calls() -> dict[str, object]:
        study_scoring.confirm_scorer(get_store(request), study, scorer, body.confirmed_calls, body.max_calls)
        return {}

    run_once(confirm_calls)
    return get_scorers(request, study)


@router.delete("/{scorer}")
def cancel_scorer(request: Request, study: EditedStudy, scorer: str) -> ScoringStatus:
    """Stop a scorer. Its scores stay."""
    return study_scoring.cancel_scorer(get_store(request), study, scorer)
