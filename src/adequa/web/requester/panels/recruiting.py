"""The dashboard's recruiting and payment panel, and its routes."""

from typing import Any, Literal

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import JSONResponse

from adequa.application import payments
from adequa.application.prolific import is_spending_allowed
from adequa.errors import AdequaError, InputError
from adequa.formats.tables.source import split_lines
from adequa.formats.tables.writer import serialize_table
from adequa.services import prolific
from adequa.stats import pay
from adequa.studies import management
from adequa.studies.participants.identification import describe_participants
from adequa.studies.recruiting import campaign_status, payment_sheet, publishing
from adequa.studies.setting_changes import UnconfirmedDebtError
from adequa.studies.spec import Model, parse_cents
from adequa.studies.study import Study
from adequa.web import client_location
from adequa.web.dependencies import OwnedStudy, PostedForm, get_form_text, get_store
from adequa.web.pages import (
    build_download_response,
    build_form_response,
    get_http_status,
    get_study_path,
    render_html_response,
    render_template,
)
from adequa.web.requester.form_parsing import read_upload

router = APIRouter(prefix="/studies/{name}/recruiting")

_PAY_TERMS = ("reward", "currency", "budget", "fee_rate", "id_parameter", "completion_url")


class _CampaignTerms(Model):
    places: int | None = None
    minutes: int | None = None
    language: str | None = None
    tasks: int | None = None


def render_panel(request: Request, study: Study) -> str | None:
    return (
        None
        if study.simulated or not study.is_owner
        else render_template(request, "recruiting/panel.html", **_build_panel_context(request, study))
    )


def _build_panel_context(request: Request, study: Study) -> dict[str, Any]:
    state = payments.load_payment_status(get_store(request), study)
    has_unconfirmed_bonus = state.prolific and state.prolific.doubtful
    return {
        "study": study,
        "base": _get_base_path(study),
        "state": state,
        "descriptions": describe_participants(get_store(request), study) if has_unconfirmed_bonus else {},
        "format_money": lambda amount: pay.format_money(amount, study.spec.currency),
        "has_token": prolific.is_configured(),
        "is_spending_allowed": is_spending_allowed(get_store(request), request.state.requester),
        "has_country_header": client_location.is_configured(),
    }


def _get_base_path(study: Study) -> str:
    return f"{get_study_path(study)}/recruiting"


def _require_spending_permission(request: Request) -> None:
    if not is_spending_allowed(get_store(request), request.state.requester):
        raise HTTPException(
            403, "Only the server's operator and the requesters whom they authorize may spend on Prolific."
        )


@router.get("")
def show_payments(request: Request, study: OwnedStudy) -> Response:
    return _render_payments_page(request, study)


def _render_payments_page(
    request: Request, study: Study, status: int = 200, **extra_context: Any
) -> Response:
    rows = payments.list_payments(get_store(request), study).payments
    values = _build_panel_context(request, study) | {
        "descriptions": describe_participants(get_store(request), study)
    }
    return render_html_response(
        request, "recruiting/payments.html", status, rows=rows, **values, **extra_context
    )


@router.get("/payments.{suffix}")
def download_sheet(request: Request, study: OwnedStudy, suffix: Literal["csv", "xlsx"]) -> Response:
    content = serialize_table(payment_sheet.build_payment_sheet(get_store(request), study), suffix)
    return build_download_response(content, f"{study.name}-payments.{suffix}")


@router.post("/codes")
def check_codes(request: Request, study: OwnedStudy, form: PostedForm) -> Response:
    submitted = {"codes": get_form_text(form, "codes")}
    try:
        file = read_upload(form.get("file"))
        result = payments.check_codes(get_store(request), study, split_lines(submitted["codes"]), file)
    except InputError as error:
        return _render_payments_page(
            request, study, get_http_status(error), error=str(error), values=submitted
        )
    return _render_payments_page(request, study, checked=result.codes, values=submitted)


@router.post("/paid")
def mark_paid(request: Request, study: OwnedStudy, form: PostedForm) -> Response:
    file, rater = read_upload(form.get("file")), get_form_text(form, "rater")
    if not file and not rater:
        raise InputError("Choose the payment sheet that you paid from.")
    totals: dict[str, int | None] = {} if file else {rater: parse_cents(get_form_text(form, "earned"))}
    payments.update_payments(get_store(request), study, file, totals, undo=bool(get_form_text(form, "undo")))
    return build_form_response(request, _get_base_path(study))


@router.post("/terms")
def change_terms(request: Request, study: OwnedStudy, form: PostedForm) -> Response:
    old_settings = study.spec.model_dump()
    submitted = {name: get_form_text(form, name) or None for name in _PAY_TERMS if name in form}
    new_settings = type(study.spec).validate_settings(old_settings | submitted).model_dump()
    if not (
        changes := {
            name: new_settings[name] for name in submitted if new_settings[name] != old_settings[name]
        }
    ):
        return build_form_response(request, get_study_path(study))
    confirmed_cents = parse_cents(get_form_text(form, "confirmed") or 0)
    try:
        notice = management.extend_study(get_store(request), study, changes, confirmed_cents=confirmed_cents)
    except UnconfirmedDebtError as error:
        # forms.js shows the message as a question, and sends the form again with `confirmed`.
        reply = {"error": str(error), "reason": error.reason, "confirmed": f"{error.cents / 100:.2f}"}
        return JSONResponse(reply, get_http_status(error))
    return build_form_response(request, get_study_path(study), notice)


@router.get("/publish")
def show_quote(request: Request, study: OwnedStudy) -> Response:
    _require_spending_permission(request)
    submitted = {name: request.query_params.get(name, "").strip() for name in _CampaignTerms.model_fields}
    context: dict[str, Any] = _build_panel_context(request, study) | {"values": submitted}
    try:
        quote = _build_quote(request, study, submitted)
    except AdequaError as error:
        return render_html_response(
            request, "recruiting/publish.html", get_http_status(error), error=str(error), **context
        )
    return render_html_response(request, "recruiting/publish.html", quote=quote, **context)


@router.post("/publish")
def publish_campaign(request: Request, study: OwnedStudy, form: PostedForm) -> Response:
    _require_spending_permission(request)
    quote = _build_quote(
        request, study, {name: get_form_text(form, name) for name in _CampaignTerms.model_fields}
    )
    if get_form_text(form, "before") != str(quote.before):
        raise InputError("The study's places have changed since this page was shown. Reload it.")
    if get_form_text(form, "draft"):
        publishing.create_draft(get_store(request), study, quote)
    else:
        publishing.publish_study(get_store(request), study, quote, parse_cents(get_form_text(form, "total")))
    return build_form_response(request, get_study_path(study))


def _build_quote(request: Request, study: Study, submitted: dict[str, str]) -> publishing.Quote:
    terms = _CampaignTerms.validate_settings({name: text for name, text in submitted.items() if text})
    return publishing.request_quote(get_store(request), study, **terms.model_dump())


@router.post("/steer/{wanted}")
def set_campaign_status(
    request: Request, study: OwnedStudy, _: PostedForm, wanted: campaign_status.TargetStatus
) -> Response:
    campaign_status.set_recruiting_status(get_store(request), study, wanted)
    return build_form_response(request, get_study_path(study))


@router.post("/sync")
def sync_campaign(request: Request, study: OwnedStudy, _: PostedForm) -> Response:
    campaign_status.force_sync(get_store(request), study)
    return build_form_response(request, get_study_path(study))


@router.post("/resolve")
def resolve_bonus(request: Request, study: OwnedStudy, form: PostedForm) -> Response:
    if not (arrived := get_form_text(form, "arrived") == "yes"):
        _require_spending_permission(request)
    campaign_status.resolve_bonus(get_store(request), study, get_form_text(form, "rater"), arrived=arrived)
    return build_form_response(request, get_study_path(study))
