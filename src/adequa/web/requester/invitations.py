"""The routes that create, list, replace and download personal links."""

import polars as pl
from fastapi import APIRouter, Request, Response

from adequa.application.annotators import invite_annotators
from adequa.application.links import build_participant_link
from adequa.errors import InputError
from adequa.formats.annotators import AnnotatorEntry
from adequa.formats.tables.writer import serialize_table
from adequa.limits import MAX_INVITATIONS
from adequa.studies import management
from adequa.studies.participants import admission
from adequa.studies.participants.identification import describe_participants
from adequa.studies.queries import load_participants
from adequa.studies.study import Study
from adequa.web.dependencies import OwnedStudy, PostedForm, get_form_text, get_store
from adequa.web.pages import (
    build_download_response,
    build_form_response,
    get_study_path,
    render_html_response,
)
from adequa.web.requester.form_parsing import split_nonblank_lines
from adequa.web.requester.paging import get_requested_page
from adequa.web.requester.participants import format_participant_status

router = APIRouter(prefix="/studies/{name}")

INVITATIONS_PER_PAGE = 50


@router.get("/invitations")
def show_invitations(request: Request, study: OwnedStudy) -> Response:
    table = _load_invitations(request, study).reverse()
    paging = get_requested_page(request, "invitations", table.height, INVITATIONS_PER_PAGE)
    rows = table[paging.start : paging.stop].to_dicts()
    descriptions = describe_participants(get_store(request), study)
    return render_html_response(
        request,
        "invitations.html",
        study=study,
        rows=rows,
        paging=paging,
        descriptions=descriptions,
        max_invitations=MAX_INVITATIONS,
    )


@router.post("/invitations")
def create_invitations(request: Request, study: OwnedStudy, form: PostedForm) -> Response:
    names, count = split_nonblank_lines(get_form_text(form, "names")), get_form_text(form, "count") or "0"
    if not count.isdecimal():
        raise InputError("Give names, one per line, or the number of links to make.")
    names += [""] * min(int(count[:12]), MAX_INVITATIONS + 1)
    invite_annotators(get_store(request), study, [*map(AnnotatorEntry, names)], request.app.state.public_url)
    return build_form_response(request, f"{get_study_path(study)}/invitations")


@router.post("/invitations/replace")
def replace_invitation(request: Request, study: OwnedStudy, form: PostedForm) -> Response:
    management.replace_invitation(get_store(request), study, get_form_text(form, "rater"))
    return build_form_response(request, f"{get_study_path(study)}/invitations")


@router.get("/invitations.csv")
def download_invitations(request: Request, study: OwnedStudy) -> Response:
    return build_download_response(
        serialize_table(_load_invitations(request, study), ".csv"), f"{study.name}-invitations.csv"
    )


def _load_invitations(request: Request, study: Study) -> pl.DataFrame:
    with get_store(request).read() as connection:
        participants = load_participants(connection, study)
    rows = [
        (
            admission.format_participant_label(participant.number),
            details.get(admission.INVITEE),
            build_participant_link(request.app.state.public_url, participant.token),
            format_participant_status(participant),
        )
        for participant, details in participants
        if participant.invited and not participant.simulated
    ]
    return pl.DataFrame(rows, dict.fromkeys(("rater", "name", "link", "status"), pl.String), orient="row")
