"""API routes for personal links."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Request
from pydantic import AfterValidator, Field

from adequa import limits
from adequa.application.links import Invitation, InviteResult, invite_participants, list_invitations
from adequa.studies.spec import sanitize_text
from adequa.web.api.access import OwnedStudy, create_router
from adequa.web.api.requests import Idempotent, RequestedPage, RequestModel
from adequa.web.dependencies import get_store

router = create_router("invitations", "/studies/{name}/invitations")


class NewInvitations(RequestModel):
    names: Annotated[
        list[Annotated[str, AfterValidator(sanitize_text)]],
        Field(min_length=1, max_length=limits.MAX_INVITATIONS),
    ]


@dataclass(frozen=True)
class InvitationPage:
    invitations: list[Invitation]
    total: int
    next_offset: int | None


@router.get("")
def get_invitations(request: Request, study: OwnedStudy, paging: RequestedPage) -> InvitationPage:
    """List the personal links, oldest first."""
    return InvitationPage(
        *paging.select_page(list_invitations(get_store(request), study, request.app.state.public_url))
    )


@router.post("", status_code=201)
def create_invitations(
    request: Request, study: OwnedStudy, body: NewInvitations, run_once: Idempotent
) -> InviteResult:
    """Create a personal link for each name, which may be empty."""
    store, base_url = get_store(request), request.app.state.public_url

    def invite_names() -> dict[str, list[str]]:
        # Names and links are personal data, so only the labels are kept with the idempotency key.
        return {
            "raters": [
                each.rater for each in invite_participants(store, study, body.names, base_url).invitations
            ]
        }

    raters = set(run_once(invite_names)["raters"])
    return InviteResult([each for each in list_invitations(store, study, base_url) if each.rater in raters])
