"""Determines whether a study costs money, and restricts spending to owners."""

from collections.abc import Iterable

from adequa.studies.roles import Role, require_owner
from adequa.studies.spec import StudySpec
from adequa.studies.study import Study

# `completion_url` receives participants' codes and marketplace ids.
OWNER_SETTINGS = ("reward", "budget", "completion_url")


def has_paid_engine(spec: StudySpec) -> bool:
    """Return whether participants' actions call an engine that may charge, as in a chat study."""
    return bool(_select_paid_engines(spec.live_engines))


def is_paid(spec: StudySpec) -> bool:
    """Return whether collecting an answer costs money."""
    return bool(spec.reward) or has_paid_engine(spec)


def can_collect(study: Study) -> bool:
    """Return whether `study.role` permits changes that lead to more answers."""
    return study.is_owner or (study.role is Role.EDITOR and not is_paid(study.spec))


def authorize_engines(role: Role, names: Iterable[str]) -> None:
    """Raise ForbiddenError if `role` is below owner and an engine in `names` may charge."""
    if role < Role.OWNER and (paid_names := _select_paid_engines(names)):
        require_owner(role, f"use the paid engine {paid_names[0]!r}")


def authorize_settings(role: Role, spec: StudySpec) -> None:
    """Raise ForbiddenError if `role` is below owner and `spec` has a setting that spends money."""
    for name in OWNER_SETTINGS:
        if getattr(spec, name):
            require_owner(role, f"set `{name}`")
    authorize_engines(role, spec.live_engines)


def _select_paid_engines(names: Iterable[str]) -> list[str]:
    from adequa.studies.machine_translation import load_configured_engines

    return [name for name in names if not load_configured_engines().is_free(name)]
