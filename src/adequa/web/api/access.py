"""Authentication by API token, and the role that a route needs."""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from starlette.concurrency import run_in_threadpool
from typing_extensions import override

from adequa.studies.actor import set_actor
from adequa.studies.api_tokens import TokenHolder, find_token_holder
from adequa.studies.authorization import authorize_project, authorize_study
from adequa.studies.projects.project import Project
from adequa.studies.roles import Role
from adequa.studies.study import Study
from adequa.web.access import SIGNED_IN, declare_access
from adequa.web.dependencies import get_store

_BEARER = HTTPBearer(auto_error=False, description="A token from `adequa token create` or the account page.")


class _AuthenticatedRoute(APIRoute):
    """A route that checks the token before it reads the body, so that only its holder can upload."""

    @override
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle_request = super().get_route_handler()

        async def authenticate_and_handle(request: Request) -> Response:
            credentials = await _BEARER(request)
            secret = credentials.credentials if credentials else ""
            holder = await run_in_threadpool(find_token_holder, get_store(request), secret)
            if not holder:
                message = "The request has no API token, or one that is unknown, revoked or expired."
                raise HTTPException(401, message, {"www-authenticate": "Bearer"})
            if holder.token.read_only and request.method != "GET":
                raise HTTPException(403, f"The token {holder.token.name!r} is read-only.")
            request.state.holder, request.scope["uploads"] = holder, True
            set_actor(holder.requester.name)
            return await handle_request(request)

        return authenticate_and_handle


def create_router(tag: str, prefix: str = "") -> APIRouter:
    return APIRouter(
        prefix=prefix, tags=[tag], route_class=_AuthenticatedRoute, dependencies=[Depends(_BEARER)]
    )


@declare_access(SIGNED_IN)
async def _get_holder(request: Request) -> TokenHolder:
    holder: TokenHolder = request.state.holder
    return holder


CurrentHolder = Annotated[TokenHolder, Depends(_get_holder)]


def get_max_role(holder: TokenHolder) -> Role:
    return Role.VIEWER if holder.token.read_only else Role.OWNER


def _make_study_loader(required: Role) -> Callable[..., Study]:
    @declare_access(required)
    def load_study(request: Request, holder: CurrentHolder, name: str) -> Study:
        return authorize_study(get_store(request), holder.requester, name, required, get_max_role(holder))

    return load_study


def _make_project_loader(required: Role) -> Callable[..., Project]:
    @declare_access(required)
    def load_project(request: Request, holder: CurrentHolder, reference: str) -> Project:
        return authorize_project(
            get_store(request), holder.requester, reference, required, get_max_role(holder)
        )

    return load_project


ViewedStudy = Annotated[Study, Depends(_make_study_loader(Role.VIEWER))]
EditedStudy = Annotated[Study, Depends(_make_study_loader(Role.EDITOR))]
OwnedStudy = Annotated[Study, Depends(_make_study_loader(Role.OWNER))]
ViewedProject = Annotated[Project, Depends(_make_project_loader(Role.VIEWER))]
OwnedProject = Annotated[Project, Depends(_make_project_loader(Role.OWNER))]
