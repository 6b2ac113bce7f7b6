"""Creation form parsing, dashboard results and routes for chat studies."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any, final

import polars as pl
from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import HTMLResponse
from starlette.datastructures import FormData
from typing_extensions import override

from adequa.errors import InputError
from adequa.reports.chat.report import build_sections
from adequa.reports.chat.summary import summarize_chat
from adequa.reports.chat.transcripts import render_transcripts
from adequa.reports.page import render_page
from adequa.services.engines.registry import SETUP_INSTRUCTIONS
from adequa.studies.kinds.chat import lobby, results, sampling
from adequa.studies.kinds.chat.spec import get_chat_spec
from adequa.studies.machine_translation import load_configured_engines
from adequa.studies.store import Store
from adequa.studies.study import Study, load_study
from adequa.web.dependencies import OwnedStudy, PostedForm, get_form_text, get_store
from adequa.web.pages import build_form_response, get_study_path, render_template
from adequa.web.participant import chat
from adequa.web.requester.downloads import REPORT_HEADERS
from adequa.web.requester.kinds.base import KindPages
from adequa.web.requester.paging import get_requested_page
from adequa.web.result_cache import get_result_cache

TEAMS_PER_PAGE = 10

router = APIRouter()
router.include_router(chat.router)


@dataclass(frozen=True)
class ChatDashboardData:
    findings: list[str]
    warnings: list[str]
    cards: str
    teams: pl.DataFrame
    has_messages: bool


def _find_engine_errors(study: Study) -> Iterator[str]:
    for name in get_chat_spec(study).engines:
        try:
            load_configured_engines()[name]
        except InputError as error:
            yield str(error)


def _require_chat_study(study: OwnedStudy) -> Study:
    get_chat_spec(study)
    return study


ChatStudy = Annotated[Study, Depends(_require_chat_study)]


@router.get("/studies/{name}/chat/transcripts")
async def show_transcripts(request: Request, study: ChatStudy, team: str | None = None) -> Response:
    page = await get_result_cache(request).run_uncached(
        study, lambda store, study: render_transcripts(store, study, team)
    )
    return HTMLResponse(page, headers=REPORT_HEADERS)


@router.post("/studies/{name}/chat/invite")
def invite_teams(request: Request, form: PostedForm, study: ChatStudy) -> Response:
    count = get_form_text(form, "teams")[:12]
    lobby.invite_teams(get_store(request), study, int(count) if count.isdecimal() else 0)
    return build_form_response(request, get_study_path(study))


@router.post("/studies/{name}/chat/sample")
def sample_messages(request: Request, form: PostedForm, study: ChatStudy) -> Response:
    updated_studies = sampling.sample_messages(get_store(request), study)
    return build_form_response(
        request,
        get_study_path(study),
        " ".join(f"{rating_study.name}: {added}" for rating_study, added in updated_studies),
    )


@final
class ChatPages(KindPages[ChatDashboardData]):
    TITLE = "Chat"
    SUMMARY = "Two people talk through machine translation, and you learn which engine serves them best."
    ANSWERS_LABEL, PARTICIPANTS_LABEL = "trials", "players"
    HAS_PERSONAL_ANSWERS = True
    ITEMS_LABEL, ADDABLE_ITEMS_LABEL = "trials", "pictures"
    SHARED_REPORT_DESCRIPTION = "It shows the engines' names and figures, and nothing that anybody wrote."
    EXPORT_DESCRIPTION = (
        "The exports hold every message with all its translations, and the codes and survey answers."
    )
    UNUSED_FIELDS = ("max_per_person", "task_size", "lease_minutes")
    # Used by the creation form's template.
    ENGINE_SETUP_INSTRUCTIONS = SETUP_INSTRUCTIONS
    router = router

    @override
    def parse_settings(self, form: FormData) -> dict[str, Any]:
        chains = (name.strip() for name in get_form_text(form, "chains").split(","))
        if not (engines := [name for name in (*form.getlist("engine"), *chains) if name]):
            remedy = "Tick one." if self.list_engine_names() else self.ENGINE_SETUP_INSTRUCTIONS
            raise InputError(f"A chat needs a translation engine. {remedy}")
        conditions = [name for name in form.getlist("condition") if name != "multiple" or len(engines) > 1]
        if not conditions:
            raise InputError("Tick at least one condition. “Multiple” needs two engines.")
        return {"engines": engines, "conditions": conditions}

    @override
    def prepare_results(self, store: Store, study: Study) -> ChatDashboardData:
        with store.read() as connection:
            study = load_study(connection, study.id)
            log = results.read_log(connection, study)
            analysis = results.analyze_study(connection, study, log)
        team_totals = log.trials.group_by("team").agg(
            done=pl.col("ended_at").count(), correct=pl.col("correct").filter("counts").mean()
        )
        engine_errors = _find_engine_errors(study) if study.status != "stopped" else ()
        return ChatDashboardData(
            findings=summarize_chat(analysis),
            warnings=[
                *engine_errors,
                *(each for each in analysis.warnings if each != results.SIMULATION_WARNING),
            ],
            cards=render_page("chat_cards.html", sections=build_sections(analysis)),
            teams=log.teams.join(team_totals, "team").sort("team", descending=True),
            has_messages=bool(log.counted_messages["first_engine"].count()),
        )

    @override
    def summarize_results(self, prepared: ChatDashboardData) -> str:
        return prepared.findings[0]

    @override
    def render_results(self, request: Request, study: Study, prepared: ChatDashboardData) -> str:
        with get_store(request).read() as connection:
            waiting, invitations = (
                results.count_waiting_by_language(connection, study),
                lobby.load_invitations(connection, study) if study.is_owner else [],
            )
            samples = results.load_rating_studies(connection, study)
        team_page = get_requested_page(request, "teams", prepared.teams.height, TEAMS_PER_PAGE)
        link_page = get_requested_page(request, "pairs", len(invitations), TEAMS_PER_PAGE)
        return render_template(
            request,
            "kinds/chat.html",
            study=study,
            prepared=prepared,
            waiting=waiting,
            samples=samples,
            teams=prepared.teams[team_page.start : team_page.stop].to_dicts(),
            team_page=team_page,
            invitations=invitations[link_page.start : link_page.stop],
            link_page=link_page,
        )

    def list_engine_names(self) -> list[str]:
        return list(load_configured_engines().types)
