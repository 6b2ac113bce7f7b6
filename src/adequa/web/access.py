"""Declarations of who may call a route. The application refuses to start with an undeclared route."""

from collections.abc import Callable, Iterator
from typing import Any, Final, Literal, TypeVar

from fastapi import APIRouter
from fastapi.dependencies.models import Dependant
from fastapi.routing import iter_route_contexts

from adequa.studies.roles import Role

FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])
Access = Role | Literal["public", "signed in"]

PUBLIC: Final = "public"
SIGNED_IN: Final = "signed in"

# A secret link protects these routes, or they hold no private data.
_PUBLIC_PATHS = (
    "/s/{link}",
    "/r/{token}",
    "/media/{token}",
    "/join/{token}",
    "/sign-in",
    "/static",
    "/health",
    # The JSON API is a mounted application, which checks its own routes.
    "/api/v1",
    "/openapi.json",
)
# A route with one of these path segments needs a role. Being signed in is not enough.
_RESOURCE_SEGMENTS = ("/studies/{", "/projects/{")
_declarations: dict[object, Access] = {}


def declare_access(access: Access) -> Callable[[FunctionT], FunctionT]:
    """Return a decorator that marks a dependency as enforcing `access`, or an endpoint as PUBLIC."""

    def register_endpoint(function: FunctionT) -> FunctionT:
        _declarations[function] = access
        return function

    return register_endpoint


def get_route_access(route: Any) -> Access | None:
    """Return the strictest access that `route` declares, or None if it lacks a sufficient declaration."""
    if f"{route.path}/".startswith(tuple(f"{path}/" for path in _PUBLIC_PATHS)):
        return PUBLIC
    dependant = getattr(route, "dependant", None)
    declared = [*_iter_declarations(dependant)] if dependant else []
    if roles := [access for access in declared if isinstance(access, Role)]:
        return max(roles)
    if any(segment in route.path for segment in _RESOURCE_SEGMENTS):
        return None
    return SIGNED_IN if SIGNED_IN in declared else PUBLIC if declared else None


def check_route_access(router: APIRouter) -> None:
    """Raise RuntimeError if a route of `router` declares no access."""
    for route in iter_route_contexts(router.routes):
        if get_route_access(route) is None:
            raise RuntimeError(
                f"The route {route.path} declares no role. Add a dependency from `adequa.web.dependencies`."
            )


def _iter_declarations(dependant: Dependant) -> Iterator[Access]:
    if dependant.call in _declarations:
        yield _declarations[dependant.call]
    for dependency in dependant.dependencies:
        yield from _iter_declarations(dependency)
