"""Tests of projects across a backup, a restore and the migration of a released database."""

import gzip
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from helpers.requester_client import Requester
from helpers.studies import make_study

from adequa.errors import NotFoundError
from adequa.studies import accounts, backup
from adequa.studies.authorization import list_accessible_studies
from adequa.studies.projects import invitations, membership
from adequa.studies.projects.project import create_project
from adequa.studies.projects.transfer import move_study
from adequa.studies.roles import Role

FORMAT_1 = Path(__file__).parents[1] / "released" / "format-1"


@pytest.fixture
def database(both_databases):
    return both_databases


@pytest.fixture
def path(tmp_path):
    return tmp_path / "backup"


def get_roles(store, requester):
    return {study.name: study.role for study in list_accessible_studies(store, requester)}


def test_restore_keeps_removals_and_demotions(store, project, add_member, path):
    move_study(store, make_study(store), project)
    removed, demoted, kept = (
        add_member("removed"),
        add_member("demoted", Role.OWNER),
        add_member("kept", Role.EDITOR),
    )
    backup.create_backup(store, path)
    membership.set_member_role(store, project, "removed", None)
    membership.set_member_role(store, project, "demoted", Role.VIEWER)
    for _ in range(2):
        backup.restore_backup(store, path, replace=True)
        roles = [get_roles(store, requester) for requester in (removed, demoted, kept)]
        assert roles == [{}, {"study": Role.VIEWER}, {"study": Role.EDITOR}]


def test_restore_keeps_used_invitation_closed(store, project, path):
    used, unused = (invitations.create_invitation(store, project, Role.VIEWER) for _ in range(2))
    backup.create_backup(store, path)
    invitations.accept_invitation(store, used, accounts.add_requester(store, "late"))
    backup.restore_backup(store, path, replace=True)
    assert invitations.find_invitation(store, unused)
    with pytest.raises(NotFoundError):
        invitations.find_invitation(store, used)


def test_restore_keeps_study_out_of_project(store, admin, project, add_member, path):
    study, viewer = move_study(store, make_study(store), project), add_member("viewer")
    backup.create_backup(store, path)
    move_study(store, study, None)
    for _ in range(2):
        backup.restore_backup(store, path, replace=True)
        assert (get_roles(store, viewer), get_roles(store, admin)) == ({}, {"study": Role.OWNER})


def test_restore_warns_if_no_current_owner_has_account(store, project, add_member, path):
    backup.create_backup(store, path)
    add_member("successor", Role.OWNER)
    membership.set_member_role(store, project, "admin", None)
    summary = backup.restore_backup(store, path, replace=True)
    assert "No current owner of the project campaign" in str(summary)


def test_released_studies_keep_their_addresses_in_project(store, server, path):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(gzip.decompress((FORMAT_1 / "database.sql.gz").read_bytes()).decode())
    backup.restore_backup(store, path, replace=True)
    admin = accounts.get_or_create_requester(store, None)
    studies, owner = list_accessible_studies(store, admin), Requester(server, store)
    assert {(study.project_id, study.role) for study in studies} == {(None, Role.OWNER)}
    project = create_project(store, admin, "campaign")
    membership.add_member(store, project, viewer := accounts.add_requester(store, "viewer"), Role.VIEWER)
    for study in studies:
        assert move_study(store, study, project).link == study.link
        assert owner.get(f"/studies/{study.name}/invitations").status_code == 200
    # The studies of sampled chat messages are named after the chat study.
    sample_names = {study.name for study in studies if study.name.startswith("demo-chat-")}
    assert get_roles(store, viewer).keys() == {study.name for study in studies} - sample_names
