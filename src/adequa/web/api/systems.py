"""API routes for a rating study's systems, imported ratings and release gate."""

from dataclasses import asdict, dataclass
from functools import partial
from typing import Annotated

from fastapi import Query, Request
from pydantic import Field

from adequa.application import systems
from adequa.application.gate import run_gate
from adequa.application.systems import ImportResult, ReplaceResult, SystemStatus
from adequa.errors import InputError
from adequa.reports.rating.gate import GateResult
from adequa.studies.authorization import authorize_study
from adequa.studies.input_files import InputFiles
from adequa.studies.roles import Role
from adequa.web.api.access import CurrentHolder, EditedStudy, ViewedStudy, create_router
from adequa.web.api.requests import File, Idempotent, Lines, Name, RequestedPage, RequestModel, to_upload
from adequa.web.dependencies import get_store
from adequa.web.result_cache import get_result_cache
from adequa.web.uploads import is_large_upload, run_in_worker_if_large

router = create_router("systems", "/studies/{name}")


# A system's name may contain a slash, so it is sent in the body and not in the path.
class Withdrawal(RequestModel):
    system: Name
    withdrawn: bool = True


class Replacement(RequestModel):
    system: Name
    translations: Lines


class EarlierRatings(RequestModel):
    """Either a `file` of ratings or the name of another `study`."""

    file: File | None = None
    study: Name | None = None
    columns: dict[Name, Name] = Field(default_factory=dict)


@dataclass(frozen=True)
class SystemPage:
    systems: list[SystemStatus]
    total: int
    next_offset: int | None


@router.get("/systems")
def list_systems(request: Request, study: ViewedStudy, paging: RequestedPage) -> SystemPage:
    """List the systems in the order in which they were added."""
    return SystemPage(*paging.select_page(systems.list_systems(get_store(request), study)))


@router.patch("/systems")
def withdraw_system(request: Request, study: EditedStudy, body: Withdrawal) -> SystemStatus:
    """Withdraw a system, or restore it."""
    return systems.withdraw_system(get_store(request), study, body.system, withdrawn=body.withdrawn)


@router.post("/replacements")
def replace_output(
    request: Request, study: EditedStudy, body: Replacement, run_once: Idempotent
) -> ReplaceResult:
    """Replace a system's output, line for line. Unchanged segments keep their ratings."""
    input_files = InputFiles(systems={body.system: to_upload(body.system, body.translations)})
    is_large, store = is_large_upload(request, study), get_store(request)
    return ReplaceResult(
        **run_once(
            lambda: asdict(
                run_in_worker_if_large(is_large, systems.replace_output, store, study, input_files)
            )
        )
    )


@router.post("/imports")
def import_ratings(
    request: Request, holder: CurrentHolder, study: EditedStudy, body: EarlierRatings, run_once: Idempotent
) -> ImportResult:
    """Import earlier ratings, which are never paid."""
    is_large, store = is_large_upload(request, study), get_store(request)

    def run_import() -> ImportResult:
        if body.file and not body.study:
            upload = body.file.to_upload()
            return run_in_worker_if_large(
                is_large, systems.import_file_ratings, store, study, upload, body.columns
            )
        if body.study and not body.file:
            source = authorize_study(store, holder.requester, body.study, Role.VIEWER)
            return run_in_worker_if_large(is_large, systems.import_study_ratings, store, study, source)
        raise InputError("Give either `file` or `study`.", field="file")

    return ImportResult(**run_once(lambda: asdict(run_import())))


@router.get("/gate")
async def get_gate(
    request: Request,
    study: ViewedStudy,
    baseline: Annotated[Name, Query()],
    candidate: Annotated[Name, Query()],
) -> GateResult:
    """Test `candidate` against `baseline` less the study's margin. Polling does not raise the error rate."""
    return await get_result_cache(request).run_uncached(
        study, partial(run_gate, baseline=baseline, candidate=candidate)
    )
