"""Response builders: rendered templates, downloads, redirects and cookies."""

import re
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

import jinja2
from fastapi import Request, Response
from fastapi.responses import HTMLResponse, JSONResponse, RedirectResponse

from adequa import errors
from adequa.reports.formatting import format_count
from adequa.reports.page import strip_unterminated_bidi_controls
from adequa.studies.projects.project import Project
from adequa.studies.public_url import is_local_url
from adequa.studies.roles import Role
from adequa.studies.spending import can_collect
from adequa.studies.study import Study
from adequa.text.languages import get_language_name
from adequa.web.dependencies import compute_csrf_token
from adequa.web.remedies import render_for_page

NOTICE_COOKIE = "adequa_notice"

_LOCAL_URL_WARNING = (
    "Links work only on this machine. To reach other people, ask the server's administrator to set a "
    "public URL."
)
_HTTP_STATUS_BY_ERROR = {
    errors.LimitError: 413,
    errors.ForbiddenError: 403,
    errors.NotFoundError: 404,
    errors.ConflictError: 409,
    errors.ThrottledError: 429,
    errors.StoreError: 503,
}


def get_study_path(study: Study) -> str:
    return f"/studies/{quote(study.reference)}"


def get_project_path(project: Project) -> str:
    return f"/projects/{quote(project.reference)}"


_templates = jinja2.Environment(
    loader=jinja2.ChoiceLoader(
        [
            jinja2.PackageLoader("adequa.web"),
            jinja2.PrefixLoader({"reports": jinja2.PackageLoader("adequa.reports")}),
        ]
    ),
    autoescape=True,
    finalize=lambda value: (
        render_for_page(value) if isinstance(value, errors.Message | errors.AdequaError) else value
    ),
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals["get_study_path"] = get_study_path
_templates.globals["get_project_path"] = get_project_path
_templates.globals["can_edit"] = lambda study_or_project: study_or_project.role >= Role.EDITOR
_templates.globals["can_collect"] = can_collect
_templates.globals["get_language_name"] = get_language_name
_templates.globals["CURRENCIES"] = {"USD": "US dollars", "GBP": "Pounds sterling"}
_templates.filters["format_count"] = format_count
_templates.filters["to_select_options"] = lambda names: {name: name for name in names}
_templates.filters["format_number"] = "{:,}".format
_templates.filters["format_utc"] = lambda seconds: (
    f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M} UTC"
)


def get_http_status(error: Exception) -> int:
    return next(
        (status for error_class, status in _HTTP_STATUS_BY_ERROR.items() if isinstance(error, error_class)),
        400,
    )


def render_template(request: Request, template: str, /, **values: Any) -> str:
    public_url = request.app.state.public_url
    common_context = {
        "requester": getattr(request.state, "requester", None),
        "csrf": compute_csrf_token(request),
        "current_path": request.scope["path"],
        "query": request.query_params,
        "public_url": public_url,
        "local_url_warning": _LOCAL_URL_WARNING if is_local_url(public_url) else None,
    }
    return _templates.get_template(template).render(common_context | values)


def render_html_response(request: Request, template: str, status: int = 200, **values: Any) -> HTMLResponse:
    return HTMLResponse(
        strip_unterminated_bidi_controls(render_template(request, template, **values)), status
    )


def build_redirect(path: str) -> Response:
    return RedirectResponse(path, 303)


def build_form_response(request: Request, path: str, notice: str = "") -> Response:
    """Return the response to a processed form: a redirect to `path`, or its JSON equivalent for `fetch`.

    `notice` is stored in a cookie, which the dashboard at `path` displays once.
    """
    accepts_json = request.headers.get("accept") == "application/json"
    response = JSONResponse({"location": path}) if accepts_json else build_redirect(path)
    if notice:
        set_cookie(request, response, NOTICE_COOKIE, quote(notice)[:3000], 60, path)
    return response


def build_download_response(content: bytes, filename: str) -> Response:
    ascii_filename = re.sub(r"[^A-Za-z0-9._+-]", "_", filename)
    disposition = f"attachment; filename=\"{ascii_filename}\"; filename*=UTF-8''{quote(filename, safe='')}"
    return Response(
        content, headers={"content-disposition": disposition}, media_type="application/octet-stream"
    )


def set_cookie(
    request: Request, response: Response, name: str, value: str, max_age: int, path: str = "/"
) -> None:
    # The operator may also open an https server by its local address, where a secure cookie would be dropped.
    # A proxy may forward neither the scheme nor the host, so the Origin header is checked too.
    secure = (
        request.scope["scheme"] == "https"
        or request.headers.get("origin", "").startswith("https://")
        or request.app.state.public_url == f"https://{request.headers.get('host')}"
    )
    response.set_cookie(name, value, max_age=max_age, path=path, secure=secure, httponly=True, samesite="lax")
