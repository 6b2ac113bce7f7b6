"""A participant's steps and the effects of a requester's actions on them, on both databases."""

import json
import re

import httpx
import pytest
from helpers.studies import Rater, build_sample_inputs, make_study

from adequa.errors import ConflictError, InputError
from adequa.reports.rating import reporter
from adequa.studies import management
from adequa.studies.participants import admission
from adequa.studies.queries import load_participant_table, load_progress
from adequa.studies.study import find_study, load_study


@pytest.fixture
def database(both_databases):
    return both_databases


def load_participants(store, study):
    with store.read() as connection:
        return load_participant_table(connection, study)


def load_study_state(store, study):
    with store.read() as connection:
        return load_progress(connection, load_study(connection, study.id)).state


def compute_system_scores(store, study):
    systems = (
        reporter.compute_rating_results(store, study, method="mean").analysis.criteria["adequacy"].systems
    )
    return dict(systems.select("system", "score").rows())


def get_correct_answers(store, study, rater):
    with store.read() as connection:
        key = [
            question.options[question.correct]
            for question in admission.load_screening_questions(connection, study.id)
        ]
    return [
        question["options"].index(correct)
        for question, correct in zip(rater.state["questions"], key, strict=True)
    ]


def test_participant_session_runs_end_to_end(store, server):
    study = make_study(store, pair="zh-en", screening=True)
    rater = Rater(server, study.link)
    assert rater.fetch_state()["step"] == "consent"
    assert load_participants(store, study).is_empty()
    assert rater.join().state["step"] == "screening"
    assert httpx.get(server + rater.state["questions"][0]["image"], trust_env=False).content.startswith(
        b"\x89PNG"
    )
    rater.post("screening", {"answers": get_correct_answers(store, study, rater)})
    assert len(rater.items) == 10
    result = rater.rate_all_tasks(survey={"native_language": "Cantonese"})
    assert re.fullmatch(r"\w{4}-\w{4}", result["code"])
    assert rater.fetch_state() == result
    (participant,) = load_participants(store, study).to_dicts()
    assert (participant["screening"], participant["answered"], participant["code"]) == (
        "passed",
        20,
        result["code"],
    )


def test_steps_cannot_be_skipped(store, server):
    study = make_study(store, screening=True)
    rater = Rater(server, study.link)
    assert rater.client.post("instructions", json={}).status_code == 409
    assert rater.client.post("consent", json={"agree": False}).status_code == 400
    rater.join()
    for path, body in (("finish", {}), ("resume", {}), ("survey", {"answers": {}}), ("instructions", {})):
        assert rater.post(path, body)["step"] == "screening"


def test_screening_allows_one_attempt(store, server):
    study = make_study(store, screening=True)
    rater = Rater(server, study.link).join()
    correct = get_correct_answers(store, study, rater)
    for answers in ([(correct[0] + 1) % 4, *correct[1:]], correct):
        assert rater.post("screening", {"answers": answers})["step"] == "screened_out"
    assert rater.post("consent", {"agree": True})["step"] == rater.post("resume")["step"] == "screened_out"
    assert load_participants(store, study).select("screening", "screening_correct").rows() == [
        ("failed", len(correct) - 1)
    ]


def test_participant_responses_contain_no_blinded_names(store, server):
    study = make_study(store, build_sample_inputs(5, ["Zeta9", "Omega7"]), name="Zeta9-trial", screening=True)
    rater = Rater(server, study.link)
    observed = [rater.fetch_state(), rater.join().state]
    assert all(question.keys() == {"image", "options"} for question in rater.state["questions"])
    observed += [
        rater.post("screening", {"answers": get_correct_answers(store, study, rater)}),
        rater.rate_all_tasks(),
    ]
    assert not re.search("Zeta9|Omega7", json.dumps(observed))


def test_empty_pool_gives_a_completion_code(store, server):
    study = make_study(store, build_sample_inputs(5), ratings_per_item=1)
    late = Rater(server, study.link)
    late.post("consent", {"agree": True})
    Rater(server, study.link).join().rate_all_tasks()
    late.post("instructions")
    assert (late.rate_all_tasks()["step"], late.state["reason"]) == ("done", "no_work")
    assert late.state["code"]
    assert load_study_state(store, study) == "complete"


def test_export_includes_participant_responses(store, server):
    study = make_study(store)
    Rater(server, study.link).join().rate_all_tasks(survey={"residence": "Perú", "comments": "Too easy"})
    exported = reporter.export_ratings(store, study, ".csv").decode()
    assert all(text in exported for text in ("consented", "Perú", "Too easy"))
    assert "Too easy" not in reporter.compute_rating_results(store, study).to_html()


def test_added_items_are_assigned_to_finished_rater(store, server):
    study = make_study(store, build_sample_inputs(2))
    rater = Rater(server, study.link).join()
    code = rater.rate_all_tasks()["code"]
    assert not rater.state["more"]
    management.add_study_items(store, study, build_sample_inputs(1, first=3))
    assert rater.fetch_state()["more"]
    rater.post("resume")
    assert [item["source"] for item in rater.items] == ["Frase 3."] * 2
    assert rater.rate_task()["code"] == code


def test_invitation_identifies_same_participant_across_devices(store, server):
    study = make_study(store, open_link=False)
    assert Rater(server, study.link).post("consent", {"agree": True})["step"] == "closed"
    (invited,) = admission.create_invitations(store, study, ["Reviewer 1"])
    on_phone = Rater(server, invited.token).join()
    assert Rater(server, invited.token).fetch_state() == on_phone.state
    assert load_participants(store, study)["invited_as"].to_list() == ["Reviewer 1"]


def test_pause_blocks_new_tasks_until_resumed(store, server):
    study = make_study(store)
    rater = Rater(server, study.link).join()
    management.set_status(store, study, "paused")
    assert rater.rate_task()["step"] == "waiting"
    assert Rater(server, study.link).fetch_state()["reason"] == "paused"
    management.set_status(store, study, "open")
    assert rater.fetch_state()["step"] == "task"


def test_extending_reopens_stopped_study(store, server):
    study = make_study(store, ratings_per_item=1)
    rater = Rater(server, study.link).join()
    management.set_status(store, study, "stopped")
    assert (rater.rate_all_tasks(3)["reason"], rater.state["progress"]["answered"]) == ("stopped", 10)
    assert set(compute_system_scores(store, study).values()) <= {3, None}
    management.extend_study(store, study, {"ratings_per_item": 2})
    assert Rater(server, study.link).join().rate_all_tasks()["progress"]["answered"] == 20


def test_fixed_study_cannot_become_adaptive(store):
    study = make_study(store, ratings_per_item=1)
    with pytest.raises(InputError, match="cannot switch"):
        management.extend_study(store, study, {"ratings_per_item": None})


def test_finishing_early_releases_task(store, server):
    study = make_study(store, build_sample_inputs(5), ratings_per_item=1, survey=False)
    assert Rater(server, study.link).join().post("finish")["step"] == "done"
    assert len(Rater(server, study.link).join().items) == 10


def test_participant_gets_no_more_items_than_the_cap(store, server):
    result = Rater(server, make_study(store, max_per_person=13).link).join().rate_all_tasks()
    assert (result["progress"], result["reason"]) == ({"answered": 13, "most": 13}, "enough")


def test_exclusion_releases_items_until_reverted(store, server):
    study = make_study(store, build_sample_inputs(5), ratings_per_item=2)
    for score in (5, 1):
        Rater(server, study.link).join().rate_all_tasks(score)
    assert (compute_system_scores(store, study), load_study_state(store, study)) == (
        {"A": 3, "B": 3},
        "complete",
    )
    management.set_rater_excluded(store, study, "p2")
    assert (compute_system_scores(store, study), load_study_state(store, study)) == ({"A": 5, "B": 5}, "open")
    management.set_rater_excluded(store, study, "p2", excluded=False)
    assert (compute_system_scores(store, study), load_study_state(store, study)) == (
        {"A": 3, "B": 3},
        "complete",
    )


def test_erasure_removes_only_personal_data_from_disk(store, server, home, database):
    study = make_study(store, invited_steps=["survey", "code"])
    (invited,) = admission.create_invitations(store, study, ["secret-invitee"])
    code = Rater(server, invited.token).join().rate_all_tasks(survey={"comments": "secret-comment"})["code"]
    management.erase_personal_data(store, study, "p1")
    exported = reporter.export_ratings(store, study, ".csv")
    assert b"secret-" not in exported
    assert code.encode() not in exported
    assert compute_system_scores(store, study) == {"A": 4, "B": 4}
    assert Rater(server, invited.token).client.get("state").status_code == 404
    if database == "sqlite":
        assert not any(
            b"secret-" in path.read_bytes() for path in home.glob("*sqlite3*") if "shm" not in path.name
        )


def test_study_past_its_closing_date_is_stopped(store, server, monkeypatch):
    study = make_study(store, closes="2999-01-01")
    rater = Rater(server, study.link).join()
    monkeypatch.setattr(type(study.spec), "is_past_closing", True)
    assert rater.rate_all_tasks()["reason"] == "stopped"
    with pytest.raises(ConflictError, match="closing date"):
        management.set_status(store, study, "open")


def test_deleting_study_releases_its_identifiers(store, server):
    study = make_study(store)
    Rater(server, study.link).join().rate_all_tasks()
    management.delete_study(store, study)
    assert Rater(server, study.link).client.get("state").status_code == 404
    assert make_study(store).id == find_study(store, "study").id != study.id
