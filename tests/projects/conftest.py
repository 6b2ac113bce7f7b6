import pytest

from adequa.studies import accounts
from adequa.studies.projects import membership
from adequa.studies.projects.project import create_project
from adequa.studies.roles import Role


@pytest.fixture
def admin(store):
    return accounts.get_or_create_requester(store, None)


@pytest.fixture
def project(store, admin):
    return create_project(store, admin, "campaign")


@pytest.fixture
def add_member(store, project):
    """Return a function that creates an account, and makes it a member of `project` unless `role` is None."""

    def add_account(name, role=Role.VIEWER):
        requester = accounts.add_requester(store, name)
        if role:
            membership.add_member(store, project, requester, role)
        return requester

    return add_account
