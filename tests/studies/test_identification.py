"""Commands find a participant by name, id or code, and name them before they act."""

import pytest
from helpers.cli_runner import run_cli
from helpers.paid_studies import Worker
from helpers.studies import make_study

from adequa.errors import InputError, NotFoundError
from adequa.studies.participants import admission
from adequa.studies.queries import load_events


def test_unstarted_invitee_is_erased_by_name(store, home):
    admission.create_invitations(store, make_study(store), ["Bo Chen", "Ann Lee"])
    printed = run_cli("erase study", " ann  lee", stdin="y\n")
    assert "Erase the personal data of p2 (Ann Lee, not begun) permanently?" in printed
    stored = b"".join(path.read_bytes() for path in home.iterdir())
    assert (b"Ann Lee" in stored, b"Bo Chen" in stored) == (False, True)


def test_exclusion_by_completion_code_logs_only_label(store, server):
    study = make_study(store, id_parameter="wid", survey=False)
    code = Worker(server, study.link, {"wid": "A3XQ9"}).join().complete_tasks(1).state["code"]
    assert f"p1 (A3XQ9, code {code}, 10 answers) is excluded" in run_cli(f"exclude study {code.lower()}")
    with store.read() as connection:
        assert [event.what for event in load_events(connection, study)] == ["Excluded p1"]


def test_ambiguous_or_unknown_name_is_rejected_before_the_prompt(store):
    admission.create_invitations(store, make_study(store), ["Ann", "ann"])
    with pytest.raises(InputError, match=r"matches p1 \(Ann, not begun\) and p2"):
        run_cli("erase study Ann")
    with pytest.raises(NotFoundError, match="no participant 'p3'"):
        run_cli("erase study p3")


def test_invite_command_rejects_an_empty_invitation(store):
    make_study(store)
    with pytest.raises(InputError, match="at least one name"):
        run_cli("invite study --count 0")
