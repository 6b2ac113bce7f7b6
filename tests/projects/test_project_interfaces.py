"""Tests of editors' limits, the history and joining, over HTTP and by command."""

import re

import pytest
from helpers.chat import ENGINES, run_fake_engines
from helpers.cli_runner import run_cli
from helpers.requester_client import Requester, create_anonymous_client, read_response_text
from helpers.studies import Rater, build_text_upload, make_study

from adequa.application.prolific import is_spending_allowed
from adequa.studies import accounts
from adequa.studies.jobs import offload
from adequa.studies.projects import invitations, membership
from adequa.studies.projects.project import load_project_history
from adequa.studies.projects.transfer import move_study
from adequa.studies.roles import Role
from adequa.studies.study import find_study, list_studies

PASSWORD = "correct horse battery"
UPLOADS = [("items", build_text_upload("source,A,B", "Hola amigo,Hello friend,Hi pal", name="items.csv"))]
NEW_STUDY = {
    "name": "new",
    "kind": "rating",
    "source_language": "es",
    "target_language": "en",
    "screening": "false",
}


@pytest.fixture
def editor(server, store, add_member):
    return Requester(server, store, add_member("editor", Role.EDITOR).name)


def get_history(store, project):
    return [(event.what, event.actor) for event in load_project_history(store, project, 100)]


def test_history_records_actor_of_each_change(server, store, project, editor):
    path = editor.submit_form("/new", UPLOADS, project=project.reference, **NEW_STUDY)
    editor.submit_form(f"{path}/status", status="paused")
    Requester(server, store).submit_form(f"{path}/status", status="open")
    run_cli("stop new")
    expected = [
        ("Stopped", "command line"),
        ("Resumed", "admin"),
        ("Paused", "editor"),
        ("Created", "editor"),
    ]
    assert get_history(store, project)[:4] == expected
    assert "Paused · editor" in editor.get_text(path)


def test_history_records_actor_of_change_in_worker_process(store, project, editor, monkeypatch):
    monkeypatch.setattr(offload, "MAX_INLINE_SIZE", 0)
    editor.submit_form("/new", UPLOADS, project=project.reference, **NEW_STUDY)
    assert get_history(store, project)[0] == ("Created", "editor")


@pytest.mark.parametrize("setting", ["reward = 1", 'completion_url = "https://example.org/{code}"'])
def test_editor_cannot_create_study_with_owner_setting(store, project, editor, setting):
    error = editor.post_and_get_error(
        "/new", UPLOADS, project=project.reference, further=setting, **NEW_STUDY
    )
    assert (error.startswith("Only owners can set"), list_studies(store)) == (True, [])


@pytest.mark.parametrize("kind", ["rating", "chat"])
def test_editor_cannot_use_paid_engine(home, project, editor, kind):
    settings = [f'kind = "{kind}"', 'pair = "es-en"', f'engines = ["{next(iter(ENGINES))}"]']
    files = [
        build_text_upload(*settings, *['source = "source.txt"'] * (kind == "rating"), name="study.toml"),
        build_text_upload("Hola", name="source.txt"),
    ]
    with run_fake_engines(home):
        uploads = [("files", file) for file in files]
        error = editor.post_and_get_error("/new", uploads, project=project.reference, name="new", kind="file")
    assert "Only owners can use the paid engine" in error


@pytest.mark.parametrize(("reward", "expected_status"), [(None, 200), (1, 403)])
def test_editor_collects_more_only_in_unpaid_study(store, project, editor, reward, expected_status):
    study = move_study(store, make_study(store, reward=reward), project)
    path = f"/studies/{study.reference}"
    editor.submit_form(f"{path}/status", status="paused")
    responses = [
        editor.post(f"{path}/status", status="open"),
        editor.post(f"{path}/extend", ratings_per_item="9"),
        editor.post(f"{path}/add", UPLOADS),
    ]
    assert [response.status_code for response in responses] == [expected_status] * 3
    assert (study.link in editor.get(path).text) == (reward is None)


def test_viewer_cannot_create_study_in_project(server, store, project, add_member):
    viewer = Requester(server, store, add_member("viewer").name)
    assert viewer.post("/new", UPLOADS, project=project.reference, **NEW_STUDY).status_code == 403


def test_scorecard_workbook_has_comments_only_for_owner(server, store, project, editor):
    study = make_study(store, protocol="mqm", pass_threshold=90, comments=True)
    rater = Rater(server, study.link).join()
    value = {"spans": [], "comment": "private remark"}
    rater.post(rater.task_path, {"answers": [{"id": item["id"], "value": value} for item in rater.items]})
    path = f"/studies/{move_study(store, study, project).reference}/results.xlsx"
    texts = [
        read_response_text(each.get(path).raise_for_status()) for each in (Requester(server, store), editor)
    ]
    assert ["private remark" in text for text in texts] == [True, False]


def test_guest_gains_no_spending_permission_by_choosing_listed_name(store, project, monkeypatch):
    monkeypatch.setenv("ADEQUA_PROLIFIC_REQUESTERS", "finance")
    token = invitations.create_invitation(store, project, Role.OWNER)
    invitations.accept_invitation_as_guest(store, token, "finance", PASSWORD)
    assert not is_spending_allowed(store, accounts.get_or_create_requester(store, "finance"))


def test_lone_requester_sees_no_project(server, store):
    make_study(store)
    owner = Requester(server, store)
    for path in ("/", "/plan", "/new", "/studies/study"):
        assert "project" not in owner.get_text(path).lower(), path


def test_study_moves_into_new_project_and_out_again(server, store):
    make_study(store)
    owner = Requester(server, store)
    assert "study: Moved to the project team" in owner.get_text(
        owner.submit_form("/studies/study/move", new_project="team")
    )
    assert owner.submit_form("/studies/study/move") == "/studies/study"
    assert find_study(store, "study").project_id is None


def test_signed_in_requester_joins_with_csrf_token(server, store, project, add_member):
    colleague = Requester(server, store, add_member("colleague", None).name)
    path = f"/join/{invitations.create_invitation(store, project, Role.EDITOR)}"
    assert "Join as colleague" in colleague.get_text(path)
    assert colleague.client.post(path).status_code == 403
    assert "your role is editor" in colleague.get_text(colleague.post(path).headers["location"])


def test_existing_account_joins_with_password(server, store, project, add_member):
    accounts.set_password(store, add_member("colleague", None), PASSWORD, "")
    client, path = (
        create_anonymous_client(server),
        f"/join/{invitations.create_invitation(store, project, Role.VIEWER)}",
    )
    assert client.post(path, data={"name": "colleague", "password": "wrong password"}).status_code == 400
    assert len(membership.list_members(store, project)) == 1
    response = client.post(path, data={"name": "Colleague", "password": PASSWORD}, follow_redirects=True)
    assert "your role is viewer" in response.text


def test_commands_manage_project(store, tmp_path):
    (items := tmp_path / "items.csv").write_bytes(UPLOADS[0][1].content)
    make_study(store, name="older")
    for command in (
        "project new team",
        "user add ana",
        "project add team ana",
        "project role team ana editor",
    ):
        run_cli(command)
    run_cli("new newer --project team --pair es-en --no-screening --from", items)
    run_cli("project move team older")
    revoked, _ = (run_cli(f"project invite team --role {role} --json") for role in ("owner", "viewer"))
    assert re.search(r"/join/\w{48}$", revoked["link"])
    run_cli("project revoke team", revoked["id"])
    summary = run_cli("project show team --json")
    assert summary["members"] == [{"name": "admin", "role": "owner"}, {"name": "ana", "role": "editor"}]
    assert [study["study"] for study in summary["studies"]] == ["newer", "older"]
    assert [invitation["role"] for invitation in summary["invitations"]] == ["viewer"]
    for command in ("remove team ana", "detach older", "detach newer", "rename team old", "delete old"):
        run_cli(f"project {command}")
    assert (run_cli("project list --json"), len(list_studies(store))) == ({"projects": []}, 2)
