"""API routes that create, list, feed, steer and delete studies."""

from dataclasses import asdict, dataclass, replace
from typing import Annotated, Any

from fastapi import Request
from pydantic import Field

from adequa.application import creation, listing
from adequa.application.creation import AddResult, CreateResult
from adequa.application.listing import StudySummary
from adequa.studies import management
from adequa.studies.authorization import authorize_creation, list_accessible_studies
from adequa.studies.definition import build_definition
from adequa.studies.projects.project import Project
from adequa.studies.roles import Role
from adequa.studies.spec import Money
from adequa.studies.store import Store
from adequa.studies.study import Status
from adequa.web.api.access import (
    CurrentHolder,
    EditedStudy,
    OwnedStudy,
    ViewedStudy,
    create_router,
    get_max_role,
)
from adequa.web.api.requests import Idempotent, Inputs, Name, RequestedPage, RequestModel
from adequa.web.dependencies import get_store
from adequa.web.result_cache import get_result_cache
from adequa.web.uploads import is_large_upload, run_in_worker_if_large

router = create_router("studies", "/studies")


class NewStudy(Inputs):
    name: Name
    project: Name | None = None
    settings: dict[str, Any] = Field(default_factory=dict, description="Keys of a study file, such as pair.")


class StatusChange(RequestModel):
    status: Status


class SettingChanges(RequestModel):
    settings: Annotated[
        dict[str, Any], Field(description="New limits or terms of pay. Null removes a limit.")
    ]
    confirmed_total: Annotated[
        Money | None, Field(description="The amount that a higher reward adds to the pay for past work.")
    ] = None


class Exclusion(RequestModel):
    excluded: bool


@dataclass(frozen=True)
class StudyPage:
    studies: list[StudySummary]
    total: int
    next_offset: int | None


@router.get("")
def list_studies(request: Request, holder: CurrentHolder, paging: RequestedPage) -> StudyPage:
    """List the studies that the token may read, newest first."""
    store = get_store(request)
    studies, total, next_offset = paging.select_page(
        list_accessible_studies(store, holder.requester, get_max_role(holder))
    )
    return StudyPage(
        listing.summarize_studies(store, studies, request.app.state.public_url), total, next_offset
    )


@router.post("", status_code=201)
def create_study(
    request: Request, holder: CurrentHolder, body: NewStudy, run_once: Idempotent
) -> CreateResult:
    """Create a study, as `adequa new` does."""
    store, base_url = get_store(request), request.app.state.public_url
    project = authorize_creation(store, holder.requester, body.project, get_max_role(holder))
    arguments = (holder.requester.id, body, project, base_url)
    result = run_once(
        lambda: run_in_worker_if_large(is_large_upload(request), _build_and_create, store, *arguments)
    )
    return CreateResult(summary="", **result)


def _build_and_create(
    store: Store, owner_id: int, body: NewStudy, project: Project | None, base_url: str
) -> dict[str, Any]:
    name = management.validate_study_name(body.name)
    input_files = replace(body.to_input_files(), role=project.role if project else Role.OWNER)
    definition = build_definition(input_files, body.settings, input_files.uploads)
    return asdict(creation.create_study(store, owner_id, name, definition, base_url, project)[1])


@router.get("/{name}")
def get_study(request: Request, study: ViewedStudy) -> StudySummary:
    """Get a study's progress and its link for participants."""
    store = get_store(request)
    return listing.summarize_studies(store, [study], request.app.state.public_url)[0]


@router.delete("/{name}", status_code=204)
def delete_study(request: Request, study: OwnedStudy) -> None:
    """Delete a study with all its answers."""
    management.delete_study(get_store(request), study, later=True)
    get_result_cache(request).evict_study(study)


@router.post("/{name}/items")
def add_items(request: Request, study: EditedStudy, body: Inputs, run_once: Idempotent) -> AddResult:
    """Add systems, segments or metric scores. Without `source`, lines correspond to the study's segments."""
    is_large, store, input_files = is_large_upload(request, study), get_store(request), body.to_input_files()
    result = run_once(
        lambda: asdict(run_in_worker_if_large(is_large, creation.add_items, store, study, input_files))
    )
    return AddResult(summary="", **result)


@router.put("/{name}/status")
def set_status(request: Request, study: EditedStudy, body: StatusChange) -> StudySummary:
    """Pause, stop or reopen a study."""
    management.set_status(get_store(request), study, body.status)
    return get_study(request, study)


@router.patch("/{name}/settings")
def change_settings(request: Request, study: EditedStudy, body: SettingChanges) -> StudySummary:
    """Change limits, the closing date or the terms of pay, as `adequa extend` does."""
    confirmed_cents = round(100 * (body.confirmed_total or 0))
    management.extend_study(get_store(request), study, body.settings, confirmed_cents=confirmed_cents)
    return get_study(request, study)


@router.put("/{name}/raters/{rater}/excluded")
def set_rater_excluded(request: Request, study: EditedStudy, rater: str, body: Exclusion) -> StudySummary:
    """Exclude the answers of a rater, such as p3, or include them again."""
    management.set_rater_excluded(get_store(request), study, rater, excluded=body.excluded)
    return get_study(request, study)
