"""Tests of members, invitations, study addresses and their restore, on both databases."""

import time

import pytest
from helpers.studies import build_sample_inputs

from adequa.errors import ConflictError, ForbiddenError, InputError, NotFoundError
from adequa.studies import accounts, management
from adequa.studies.actor import acting_as
from adequa.studies.authorization import authorize_creation, authorize_study, list_accessible_studies
from adequa.studies.definition import build_definition
from adequa.studies.projects import invitations, membership
from adequa.studies.projects.project import create_project, delete_project, find_project, rename_project
from adequa.studies.projects.transfer import move_study
from adequa.studies.roles import Role

PASSWORD = "correct horse battery"


@pytest.fixture
def database(both_databases):
    return both_databases


def create_study(store, owner, project=None, name="en-de"):
    definition = build_definition(build_sample_inputs(2), {"pair": "en-de", "screening": False})
    return management.create_study(store, owner.id, name, definition, project and project.id)[0]


def get_roles(store, project):
    return {member.requester.name: member.role for member in membership.list_members(store, project)}


def test_name_keeps_its_meaning_after_joining_project_with_equal_name(store, admin, project, add_member):
    shared, viewer = create_study(store, admin, project), add_member("viewer")
    assert authorize_study(store, viewer, "en-de", Role.VIEWER).id == shared.id
    own = create_study(store, viewer)
    assert authorize_study(store, viewer, "en-de", Role.OWNER).id == own.id
    assert authorize_study(store, viewer, shared.reference, Role.VIEWER).role is Role.VIEWER


def test_ambiguous_name_lists_references(store, project, admin, add_member):
    viewer, other_owner = add_member("viewer"), add_member("other", None)
    membership.add_member(
        store, other_project := create_project(store, other_owner, "campaign"), viewer, Role.VIEWER
    )
    first, second = create_study(store, admin, project), create_study(store, other_owner, other_project)
    with pytest.raises(NotFoundError, match=f"{second.reference}, {first.reference}"):
        authorize_study(store, viewer, "en-de", Role.VIEWER)
    with pytest.raises(NotFoundError, match=f"{other_project.reference}, {project.reference}"):
        find_project(store, "campaign", viewer)


def test_project_rejects_second_study_of_same_name(store, admin, project, add_member):
    create_study(store, admin, project)
    with pytest.raises(ConflictError, match="already"):
        create_study(store, editor := add_member("editor", Role.EDITOR), project)
    with pytest.raises(ConflictError, match="campaign has a study named 'en-de'"):
        move_study(store, create_study(store, editor), project)


def test_max_role_caps_role(store, admin):
    create_study(store, admin)
    assert authorize_study(store, admin, "en-de", Role.VIEWER, Role.VIEWER).role is Role.VIEWER
    with pytest.raises(ForbiddenError):
        authorize_study(store, admin, "en-de", Role.EDITOR, Role.VIEWER)
    with pytest.raises(ForbiddenError):
        authorize_creation(store, admin, None, Role.VIEWER)


def test_removed_member_loses_studies_that_they_created(store, admin, project, add_member):
    study = create_study(store, editor := add_member("editor", Role.EDITOR), project)
    assert authorize_study(store, editor, "en-de", Role.VIEWER).role is Role.EDITOR
    membership.set_member_role(store, project, "editor", None)
    assert list_accessible_studies(store, editor) == []
    assert authorize_study(store, admin, study.reference, Role.OWNER).owner_id == admin.id


def test_member_is_removed_when_owner_uses_same_study_name(store, admin, project, add_member):
    create_study(store, admin)
    study = create_study(store, editor := add_member("editor", Role.EDITOR), project)
    membership.set_member_role(store, project, "editor", None)
    assert list_accessible_studies(store, editor) == []
    assert authorize_study(store, admin, study.reference, Role.OWNER).id == study.id


@pytest.mark.parametrize("role", [None, Role.EDITOR])
def test_last_owner_cannot_leave_or_be_demoted(store, project, add_member, role):
    with pytest.raises(ConflictError, match="only owner"):
        membership.set_member_role(store, project, "admin", role)
    add_member("second", Role.OWNER)
    membership.set_member_role(store, project, "admin", role)
    assert get_roles(store, project).get("admin") is role


def test_study_moved_out_belongs_to_owner_and_keeps_addresses(store, admin, project, add_member):
    study = create_study(store, editor := add_member("editor", Role.EDITOR), project)
    moved = move_study(store, study, None)
    assert (moved.owner_id, moved.link, list_accessible_studies(store, editor)) == (admin.id, study.link, [])
    assert authorize_study(store, admin, study.reference, Role.OWNER).id == study.id


def test_renamed_project_keeps_its_reference(store, admin, project):
    rename_project(store, project, "WMT 25", admin)
    assert find_project(store, project.reference, admin).name == "WMT 25"


def test_only_empty_project_can_be_deleted(store, admin, project):
    study = create_study(store, admin, project)
    with pytest.raises(ConflictError, match="still has studies"):
        delete_project(store, project)
    management.delete_study(store, study, later=True)
    delete_project(store, project)
    with pytest.raises(NotFoundError):
        find_project(store, "campaign", None)


def test_invitation_works_once(store, project, add_member):
    token = invitations.create_invitation(store, project, Role.EDITOR)
    invitations.accept_invitation(store, token, add_member("first", None))
    with pytest.raises(NotFoundError):
        invitations.accept_invitation_as_guest(store, token, "second", PASSWORD)
    assert get_roles(store, project) == {"admin": Role.OWNER, "first": Role.EDITOR}


def test_invitation_expires(store, project, monkeypatch):
    token, now = invitations.create_invitation(store, project, Role.VIEWER, days=2), time.time()
    monkeypatch.setattr(time, "time", lambda: now + 47 * 3600)
    assert invitations.find_invitation(store, token)
    monkeypatch.setattr(time, "time", lambda: now + 49 * 3600)
    with pytest.raises(NotFoundError, match="expired"):
        invitations.find_invitation(store, token)


def test_invitation_is_revoked_only_through_its_project(store, admin, project):
    token = invitations.create_invitation(store, project, Role.VIEWER)
    invitation_id = str(invitations.find_invitation(store, token).id)
    with pytest.raises(NotFoundError):
        invitations.revoke_invitation(store, create_project(store, admin, "other"), invitation_id)
    invitations.revoke_invitation(store, project, invitation_id)
    with pytest.raises(NotFoundError):
        invitations.find_invitation(store, token)


def test_removing_owner_revokes_their_invitations(store, project, add_member):
    with acting_as(add_member("second", Role.OWNER).name):
        token = invitations.create_invitation(store, project, Role.OWNER)
    membership.set_member_role(store, project, "second", None)
    with pytest.raises(NotFoundError):
        invitations.find_invitation(store, token)


def test_owner_who_opens_invitation_neither_consumes_it_nor_is_demoted(store, admin, project):
    token = invitations.create_invitation(store, project, Role.VIEWER)
    assert invitations.accept_invitation(store, token, admin).role is Role.OWNER
    assert invitations.find_invitation(store, token)


@pytest.mark.parametrize(
    ("name", "password", "error"),
    [("Admin", PASSWORD, ConflictError), ("two words", PASSWORD, InputError), ("new", "short", InputError)],
)
def test_rejected_account_leaves_invitation_open(store, project, name, password, error):
    token = invitations.create_invitation(store, project, Role.VIEWER)
    with pytest.raises(error):
        invitations.accept_invitation_as_guest(store, token, name, password)
    assert (len(accounts.list_requesters(store)), len(invitations.list_invitations(store, project))) == (1, 1)


def test_guest_creates_studies_only_in_projects_until_promoted(store, project):
    token = invitations.create_invitation(store, project, Role.EDITOR)
    _, session = invitations.accept_invitation_as_guest(store, token, "guest", PASSWORD)
    guest = accounts.find_requester_by_session(store, session)
    assert authorize_creation(store, guest, "campaign").role is Role.EDITOR
    with pytest.raises(ForbiddenError, match="user promote"):
        authorize_creation(store, guest, None)
    accounts.promote_guest(store, guest)
    assert authorize_creation(store, accounts.find_requester_by_session(store, session), None) is None
