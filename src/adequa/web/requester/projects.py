"""The routes for projects: their overview, members and invitations, and moving a study."""

import time
from typing import Any

from fastapi import APIRouter, Request, Response

from adequa.application.projects import invite_colleague
from adequa.errors import InputError
from adequa.studies import authorization
from adequa.studies.projects import invitations, membership, transfer
from adequa.studies.projects.project import (
    Project,
    create_project,
    delete_project,
    list_projects,
    load_project_history,
    rename_project,
)
from adequa.studies.roles import Role, parse_role
from adequa.web.dependencies import (
    CurrentRequester,
    OwnedProject,
    OwnedStudy,
    PostedForm,
    ViewableProject,
    get_form_text,
    get_store,
)
from adequa.web.pages import build_form_response, get_project_path, get_study_path, render_html_response
from adequa.web.requester.dashboard import RESULTS_TIMEOUT_SECONDS, fetch_latest_results, load_study_rows
from adequa.web.requester.kinds import KIND_PAGES
from adequa.web.requester.paging import get_requested_page

router = APIRouter()

EVENTS_PER_PAGE = 10
MAX_EVENTS = 1000


@router.get("/projects")
def show_project_form(request: Request, requester: CurrentRequester) -> Response:
    authorization.authorize_private_work(requester)
    return render_html_response(request, "projects/new.html")


@router.post("/projects")
def submit_project_form(request: Request, requester: CurrentRequester, form: PostedForm) -> Response:
    authorization.authorize_private_work(requester)
    project = create_project(get_store(request), requester, get_form_text(form, "name"))
    return build_form_response(request, get_project_path(project))


@router.get("/projects/{reference}")
def show_project(request: Request, project: ViewableProject) -> Response:
    store, deadline = get_store(request), time.monotonic() + RESULTS_TIMEOUT_SECONDS
    studies = sorted(
        authorization.list_project_studies(store, project), key=lambda study: study.name.casefold()
    )
    rows, results = load_study_rows(store, studies), {}
    for study, progress, _ in rows:
        if progress.counted_answers:
            prepared, status = fetch_latest_results(
                request, study, progress, max(0, deadline - time.monotonic())
            )
            summary = None if prepared is None else KIND_PAGES[study.kind_name].summarize_results(prepared)
            results[study.id] = status | {"summary": summary}
    events = load_project_history(store, project, MAX_EVENTS)
    return render_html_response(
        request,
        "projects/project.html",
        project=project,
        studies=rows,
        results=results,
        kinds=KIND_PAGES,
        member_count=len(membership.list_members(store, project)),
        events=events,
        event_page=get_requested_page(request, "history", len(events), EVENTS_PER_PAGE),
    )


@router.get("/projects/{reference}/members")
def show_members(request: Request, project: ViewableProject) -> Response:
    return _render_members(request, project)


def _render_members(request: Request, project: Project, status: int = 200, **context: Any) -> Response:
    store = get_store(request)
    return render_html_response(
        request,
        "projects/members.html",
        status,
        project=project,
        members=membership.list_members(store, project),
        invitations=invitations.list_invitations(store, project) if project.is_owner else [],
        default_days=invitations.DEFAULT_LIFETIME_DAYS,
        max_days=invitations.MAX_LIFETIME_DAYS,
        max_note_chars=invitations.MAX_NOTE_CHARS,
        **context,
    )


@router.post("/projects/{reference}/invitations")
def create_invitation(request: Request, project: OwnedProject, form: PostedForm) -> Response:
    days = get_form_text(form, "days") or str(invitations.DEFAULT_LIFETIME_DAYS)
    try:
        if not (days.isdecimal() and len(days) < 10):
            raise InputError(f"The days until the link expires must be a whole number, not {days[:20]!r}.")
        created = invite_colleague(
            get_store(request),
            project,
            parse_role(get_form_text(form, "role")),
            request.app.state.public_url,
            note=get_form_text(form, "note"),
            days=int(days),
        )
    except InputError as error:
        return _render_members(request, project, 400, error=error)
    return _render_members(request, project, created=created)


@router.post("/projects/{reference}/invitations/revoke")
def revoke_invitation(request: Request, project: OwnedProject, form: PostedForm) -> Response:
    invitations.revoke_invitation(get_store(request), project, get_form_text(form, "invitation"))
    return build_form_response(request, f"{get_project_path(project)}/members")


@router.post("/projects/{reference}/members/role")
def set_member_role(request: Request, project: OwnedProject, form: PostedForm) -> Response:
    role = parse_role(get_form_text(form, "role"))
    membership.set_member_role(get_store(request), project, get_form_text(form, "member"), role)
    return build_form_response(request, f"{get_project_path(project)}/members")


@router.post("/projects/{reference}/members/remove")
def remove_member(
    request: Request, requester: CurrentRequester, project: OwnedProject, form: PostedForm
) -> Response:
    name = get_form_text(form, "member")
    membership.set_member_role(get_store(request), project, name, None)
    return build_form_response(
        request, "/" if name == requester.name else f"{get_project_path(project)}/members"
    )


@router.post("/projects/{reference}/leave")
def leave_project(
    request: Request, requester: CurrentRequester, project: ViewableProject, _: PostedForm
) -> Response:
    membership.set_member_role(get_store(request), project, requester.name, None)
    return build_form_response(request, "/")


@router.post("/projects/{reference}/rename")
def submit_new_name(
    request: Request, requester: CurrentRequester, project: OwnedProject, form: PostedForm
) -> Response:
    renamed = rename_project(get_store(request), project, get_form_text(form, "name"), requester)
    return build_form_response(request, get_project_path(renamed))


@router.post("/projects/{reference}/delete")
def submit_deletion(request: Request, project: OwnedProject, _: PostedForm) -> Response:
    delete_project(get_store(request), project)
    return build_form_response(request, "/")


@router.get("/studies/{name}/move")
def show_move_form(request: Request, requester: CurrentRequester, study: OwnedStudy) -> Response:
    targets = [
        project
        for project in list_projects(get_store(request), requester)
        if project.role >= Role.EDITOR and project.id != study.project_id
    ]
    return render_html_response(request, "projects/move.html", study=study, projects=targets)


@router.post("/studies/{name}/move")
def move_study(
    request: Request, requester: CurrentRequester, study: OwnedStudy, form: PostedForm
) -> Response:
    """Move the study to `project`, to a new project named `new_project`, or else out of its project."""
    store = get_store(request)
    project = authorization.authorize_creation(
        store, requester, None if "new_project" in form else get_form_text(form, "project")
    )
    if "new_project" in form:
        project = create_project(store, requester, get_form_text(form, "new_project"))
    moved = transfer.move_study(store, study, project, requester)
    return build_form_response(request, get_project_path(project) if project else get_study_path(moved))
