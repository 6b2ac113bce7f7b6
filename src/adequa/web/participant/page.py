"""The routes for the participant page and its script bundle."""

from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response

from adequa.studies.kinds.chat.participants import find_assigned_language
from adequa.studies.kinds.registry import KIND_NAMES
from adequa.studies.study import Study, load_study
from adequa.web.pages import render_html_response
from adequa.web.participant import languages
from adequa.web.participant.api import PARTICIPANT_COOKIE, create_participant_session
from adequa.web.participant.bundler import FEATURES, build_bundle

router = APIRouter()


@router.get("/s/{link}")
def show_page(request: Request) -> Response:
    session = create_participant_session(request)
    with session.store.read() as connection:
        study = load_study(connection, session.study_id)
        # An invitation to a chat is for one of its languages.
        assigned_language = (
            find_assigned_language(connection, session.token) if session.invited and session.token else None
        )
    # Embedding the state saves a round trip, but for a known participant it could lease or release a task.
    response = render_participant_page(
        request,
        study,
        assigned_language=assigned_language,
        state=None if session.token else session.load_state(),
    )
    # A different marketplace id in the same browser is a different participant.
    if session.is_different_participant(request.query_params):
        response.delete_cookie(PARTICIPANT_COOKIE, f"/s/{session.link}")
    return response


def render_participant_page(
    request: Request,
    study: Study,
    template: str = "participant.html",
    assigned_language: str | None = None,
    **values: Any,
) -> Response:
    kind, fixed_language = study.kind_name, study.spec.interface_language
    language = languages.negotiate_language(request, kind, fixed_language, assigned_language)
    settings = study.kind.get_page_settings(study)
    features = [name for name, feature in FEATURES.items() if any(map(settings.get, feature.settings))]
    version = build_bundle(kind, language, frozenset(features)).version
    script_url = f"/static/page/{kind}.{language}.js?v={version}" + f"&features={','.join(features)}" * bool(
        features
    )
    page_context: dict[str, Any] = {
        "title": study.spec.title,
        "script": script_url,
        "is_fixed": bool(fixed_language),
    }
    return render_html_response(
        request, template, **languages.build_language_context(language), **page_context, **values
    )


@router.get("/static/page/{kind}.{language}.js")
async def serve_script(
    request: Request, kind: str, language: str, v: str = "", features: str = ""
) -> Response:
    if kind not in KIND_NAMES or language not in languages.list_interface_languages(kind):
        raise HTTPException(404)
    script = build_bundle(kind, language, frozenset(features.split(",")).intersection(FEATURES))
    headers = {"vary": "accept-encoding"}
    if v == script.version:
        headers["cache-control"] = "public, max-age=31536000, immutable"
    if "gzip" not in request.headers.get("accept-encoding", ""):
        return Response(script.text, 200, headers, "text/javascript")
    return Response(script.compressed, 200, headers | {"content-encoding": "gzip"}, "text/javascript")
