"""API routes for the annotators of a rating study and their workloads."""

from dataclasses import asdict, dataclass
from typing import Annotated

from fastapi import Request
from pydantic import Field

from adequa import limits
from adequa.application import annotators
from adequa.application.annotators import AnnotatorSummary, InviteAnnotatorsResult, MoveResult
from adequa.formats.annotators import AnnotatorEntry
from adequa.studies.jobs.offload import run_offloaded_if_large
from adequa.web.api.access import EditedStudy, OwnedStudy, ViewedStudy, create_router
from adequa.web.api.requests import Idempotent, Name, RequestedPage, RequestModel
from adequa.web.dependencies import get_store

router = create_router("annotators", "/studies/{name}/annotators")

Count = Annotated[int, Field(ge=1, lt=2**31)]


class Annotator(RequestModel):
    name: Name
    quota: Count | None = None
    documents: tuple[Name, ...] = ()
    domains: tuple[Name, ...] = ()


class Workloads(RequestModel):
    annotators: Annotated[list[Annotator], Field(max_length=limits.MAX_INVITATIONS)]
    overlap: Annotated[
        float, Field(ge=0, le=1, description="The share of work that a second annotator repeats.")
    ]


class Reassignment(RequestModel):
    source: Name
    target: Annotated[Name | None, Field(description="Another annotator, or null for the pool.")] = None
    max_count: Count | None = None


@dataclass(frozen=True)
class AnnotatorPage:
    annotators: list[AnnotatorSummary]
    total: int
    next_offset: int | None


@router.get("")
def list_annotators(request: Request, study: ViewedStudy, paging: RequestedPage) -> AnnotatorPage:
    """List each rater's progress and quality. Only owners get their names."""
    summaries = run_offloaded_if_large(annotators.list_annotators, get_store(request), study).annotators
    return AnnotatorPage(*paging.select_page(summaries))


@router.patch("")
def save_workloads(request: Request, study: OwnedStudy, body: Workloads) -> InviteAnnotatorsResult:
    """Invite annotators and plan their workloads. A known name keeps its link, and gets the new limits."""
    entries = [AnnotatorEntry(**dict(each)) for each in body.annotators]
    base_url = request.app.state.public_url
    return annotators.invite_annotators(get_store(request), study, entries, base_url, overlap=body.overlap)


@router.post("/reassignments")
def move_work(request: Request, study: EditedStudy, body: Reassignment, run_once: Idempotent) -> MoveResult:
    """Move an annotator's unfinished work."""
    store = get_store(request)
    return MoveResult(
        **run_once(
            lambda: asdict(annotators.move_work(store, study, body.source, body.target, body.max_count))
        )
    )
