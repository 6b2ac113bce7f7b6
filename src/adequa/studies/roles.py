"""The roles of a project's members."""

from enum import IntEnum

from adequa.errors import ForbiddenError, InputError


class Role(IntEnum):
    """A member's role. Each role includes the permissions of the lower ones."""

    VIEWER = 1
    EDITOR = 2
    OWNER = 3

    @property
    def label(self) -> str:
        return self.name.lower()


def parse_role(label: str) -> Role:
    """Return the role named `label`. Raises InputError for an unknown name."""
    try:
        return Role[label.strip().upper()]
    except KeyError:
        raise InputError(f"`role` must be owner, editor or viewer, not {label[:40]!r}.") from None


def require_role(role: Role, required: Role, action: str = "do this") -> None:
    """Raise ForbiddenError if `role` is below `required`. `action` completes the phrase "Only owners can"."""
    if role < required:
        permitted = "owners" if required is Role.OWNER else "editors and owners"
        raise ForbiddenError(f"Only {permitted} can {action}. Your role is {role.label}.")


def require_owner(role: Role, action: str) -> None:
    require_role(role, Role.OWNER, action)
