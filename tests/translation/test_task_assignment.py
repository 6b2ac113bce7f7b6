"""Assigning sentences and votes, on both databases."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa
from helpers.studies import build_text_upload
from helpers.translation_studies import (
    Translator,
    build_source_upload,
    complete_all_tasks,
    make_translation_study,
)

from adequa.errors import InputError
from adequa.reports.translation.reporter import compute_translation_results
from adequa.studies import management
from adequa.studies.input_files import InputFiles
from adequa.studies.jobs import maintenance
from adequa.studies.kinds.translation import actions
from adequa.studies.kinds.translation.results import load_collected_data
from adequa.studies.participants.submissions import Answer
from adequa.studies.queries import load_progress
from adequa.studies.store.schema import tasks
from adequa.studies.study import load_study

on_both_databases = pytest.mark.parametrize("database", ["sqlite", "postgresql"])


def create_translators(store, study, words):
    return [Translator(store, study, word) for word in words.split()]


def load_collected(store, study):
    with store.read() as connection:
        return load_collected_data(connection, study)


def load_study_progress(store, study):
    with store.read() as connection:
        return load_progress(connection, load_study(connection, study.id))


def test_voting_tasks_are_assigned_to_finished_translators(store):
    study = make_translation_study(store, 10)
    team = create_translators(store, study, "Ann Bob Cy")
    team[0].complete_tasks()
    assert team[0].state["step"] == "done"
    assert not team[0].state["more"]
    code = team[0].state["code"]
    complete_all_tasks(team)

    assert team[0].judged
    assert team[0].state["code"] == code
    assert sum(len(participant.judged) for participant in team) == 10 * 2
    for participant in team:
        assert not any(participant.word in item["left"] + item["right"] for item in participant.judged)
    assert load_study_progress(store, study).state == "complete"
    assert compute_translation_results(store, study).corpus["text"].str.ends_with("says Ann.").all()


def test_vote_sides_are_randomized(store):
    study = make_translation_study(store, 40, translations_per_sentence=2, task_size=40)
    team = create_translators(store, study, "Ann Bob")
    complete_all_tasks(team)
    voter = Translator(store, study, "Cy")
    assert Counter("Ann" in item["left"] for item in voter.items).keys() == {True, False}


def test_identical_translations_are_merged_for_voting(store):
    study = make_translation_study(store, 3)
    complete_all_tasks(team := create_translators(store, study, "Ann ANN Bob"))
    assert [participant.judged for participant in team] == [[], [], []]

    result = compute_translation_results(store, study)
    assert (result.collected.open_pair_count, result.collected.unassignable_pair_count) == (3, 3)
    assert "Nobody so far may judge 3" in result.findings[-1]
    assert all(participant.state["code"] for participant in team)
    assert (result.corpus["text"] != "").all()

    new_participant = Translator(store, study, "Cy")
    new_participant.complete_tasks()
    assert len(new_participant.judged) == 3
    assert load_study_progress(store, study).state == "complete"


def test_pair_without_eligible_voters_does_not_block_the_next_round(store):
    study = make_translation_study(store, 1, best_of=3)
    complete_all_tasks(team := create_translators(store, study, "Ann Bob Cy"))
    assert sorted(len(participant.judged) for participant in team) == [0, 1, 1]


@pytest.mark.parametrize(
    ("settings", "min_votes", "max_votes"),
    [({}, 3, 3), ({"voting": False}, 0, 0), ({"rounds": 1}, 2, 2), ({"pairing": "random"}, 4, 8)],
)
def test_voting_rules_determine_vote_count(store, settings, min_votes, max_votes):
    study = make_translation_study(store, 1, translations_per_sentence=4, **settings)
    complete_all_tasks(create_translators(store, study, "Ann Bob Cy Di"))
    complete_all_tasks(create_translators(store, study, "Ed") + create_translators(store, study, "Flo"))
    assert min_votes <= load_collected(store, study).votes.height <= max_votes


@on_both_databases
def test_only_benchmark_sentences_are_assigned_to_every_translator(store):
    study = make_translation_study(store, 12, translations_per_sentence=1, benchmark=3, task_size=4)
    complete_all_tasks(team := create_translators(store, study, "Ann Bob Cy"))
    counts = Counter(source for participant in team for source in participant.translated)
    assert sorted(counts.values()) == [1] * 9 + [3] * 3
    assert Translator(store, study, "Di").state["reason"] == "full"


@on_both_databases
def test_exclusion_reopens_sentences_until_reverted(store):
    study = make_translation_study(store, 3)
    complete_all_tasks(team := create_translators(store, study, "Ann Bob Cy"))
    before = compute_translation_results(store, study).to_json()

    management.set_rater_excluded(store, study, "p1")
    assert "Ann" not in compute_translation_results(store, study).to_json()
    assert load_study_progress(store, study).state == "open"
    management.set_rater_excluded(store, study, "p1", excluded=False)
    assert compute_translation_results(store, study).to_json() == before
    assert load_study_progress(store, study).state == "complete"

    management.set_rater_excluded(store, study, "p1")
    complete_all_tasks([new_participant := Translator(store, study, "Di"), *team])
    assert len(new_participant.translated) == 3
    assert load_study_progress(store, study).state == "complete"
    assert not any("Ann" in item["left"] + item["right"] for item in new_participant.judged)


def test_translation_quota_can_be_raised(store):
    study = make_translation_study(store, 2, translations_per_sentence=1)
    Translator(store, study, "Ann").complete_tasks()
    management.extend_study(store, study, {"translations_per_sentence": 2})
    Translator(store, study, "Bob").complete_tasks()
    assert ["left" in item for item in Translator(store, study, "Cy").items] == [True, True]


def test_voter_is_not_assigned_same_sentence_for_translation(store):
    study = make_translation_study(store, 1, translations_per_sentence=2)
    complete_all_tasks(create_translators(store, study, "Ann Bob"))
    (voter := Translator(store, study, "Cy")).complete_tasks()
    management.set_rater_excluded(store, study, "p1")
    assert len(voter.judged) == 1
    assert not voter.complete_tasks()
    assert (
        "Waiting for a new translator: 1 sentence." in compute_translation_results(store, study).findings[1]
    )


@on_both_databases
def test_lowering_quota_unblocks_sentences_of_small_team(store):
    study = make_translation_study(store, 2)
    team = create_translators(store, study, "Ann Bob")
    complete_all_tasks(team)
    assert load_collected(store, study).unassignable_sentence_count == 2
    management.extend_study(store, study, {"translations_per_sentence": 2})
    result = load_collected(store, study)
    assert (result.unassignable_sentence_count, result.open_pair_count, result.unassignable_pair_count) == (
        0,
        2,
        2,
    )


@on_both_databases
@pytest.mark.parametrize(("budget", "answers"), [(None, 12 * 3 + 12 * 2), (41, 41)])
def test_concurrent_translators_do_not_exceed_limits(store, budget, answers):
    study = make_translation_study(store, 12, task_size=3, max_total=budget)
    team = create_translators(store, study, "Ann Bob Cy Di Ed Flo")
    with ThreadPoolExecutor(6) as threads:
        while any(list(threads.map(lambda participant: participant.complete_tasks(racing=True), team))):
            pass
    result = load_collected(store, study)
    assert result.answers.height == answers
    assert result.translations["segment"].value_counts()["count"].to_list() == [3] * 12
    assert result.votes.height == answers - 36


def test_expired_translation_study_tasks_are_reassigned(store):
    def expire_leases():
        store.write(lambda tx: tx.execute(sa.update(tasks).values(expires_at=0)).close())

    study = make_translation_study(store, 2, translations_per_sentence=2)
    _, second = create_translators(store, study, "Ann Bob")
    second.complete_tasks()
    expire_leases()
    Translator(store, study, "Cy").complete_tasks()
    assert len(Translator(store, study, "Di").items) == 2
    expire_leases()
    (last := Translator(store, study, "Ed")).complete_tasks()
    assert len(last.judged) == 2
    assert load_study_progress(store, study).state == "complete"


def test_correction_replaces_the_text_that_is_voted_on(store):
    study = make_translation_study(store, 2, translations_per_sentence=2, task_size=1)
    first = Translator(store, study, "Ann")
    first.complete_tasks()
    second = Translator(store, study, "Bob")
    task, item = second.state["task"]["id"], second.items[0]
    second.submit_task()
    second.visit.submit_task(task, [Answer(id=item["id"], value={"text": "Put right."})])
    maintenance.refresh_study(store, study, force=True)
    (pair,) = Translator(store, study, "Cy").items
    assert {pair["left"], pair["right"]} == {"Put right.", first.write_translation(item)}


def test_clearing_simulation_deletes_voting_state(store, server):
    from adequa.simulation import run_simulation

    study = make_translation_study(store, 8, translations_per_sentence=5)
    simulation = run_simulation(store, study, server, 5)
    assert set(simulation.raters.values()) == {"careful", "careless", "machine-copying"}
    assert load_study_progress(store, study).state == "complete"
    flags = dict(compute_translation_results(store, study).audit.translators["translator", "flags"].rows())
    assert "pasted" in flags["p3"]
    assert "far from the cohort" in flags["p5"]
    assert flags["p1"] == []

    actions.store_decision(store, study, "1", "Simulated words.")
    management.clear_simulation(store, study)
    result = compute_translation_results(store, study)
    assert result.study.size == 8
    assert result.corpus["text"].to_list() == [""] * 8
    assert len(Translator(store, study, "Ann").items) == 8


def build_inputs_with_reference():
    return InputFiles(
        source=build_source_upload(1),
        reference=build_text_upload("Secret."),
        files={"mt": build_text_upload("Machine.")},
    )


@pytest.mark.parametrize("show_mt", [True, False])
def test_machine_output_visibility_follows_show_mt(store, show_mt):
    participant = Translator(
        store, make_translation_study(store, build_inputs_with_reference(), show_mt=show_mt), "Ann"
    )
    assert ("Machine." in str(participant.state)) == show_mt


@pytest.mark.parametrize("show_mt", [True, False])
def test_reference_is_never_sent_to_translator(store, show_mt):
    participant = Translator(
        store, make_translation_study(store, build_inputs_with_reference(), show_mt=show_mt), "Ann"
    )
    assert "Secret" not in str(participant.state)


def test_invalid_translation_answer_is_rejected(store):
    study = make_translation_study(store, 1)
    participant = Translator(store, study, "Ann")

    def submit_answer(**value):
        participant.visit.submit_task(participant.state["task"]["id"], [Answer(id="0", value=value)])

    invalid = [{"text": " "}, {"text": 3}, {"text": "x" * 5001}, {"choice": "left"}]
    for value in [*invalid, *({"text": "abcd", "pasted": p} for p in (1, [[0, 5]], [[2, 1]], [["0", 1]]))]:
        with pytest.raises(InputError):
            submit_answer(**value)


def test_pasted_share_is_counted_in_code_points(store):
    study = make_translation_study(store, 1)
    participant = Translator(store, study, "Ann")
    answer = Answer(id="0", value={"text": "😀bcd", "pasted": [[0, 1], [2, 4]]})
    participant.visit.submit_task(participant.state["task"]["id"], [answer])
    assert load_collected(store, study).translations["text", "pasted"].rows() == [("😀bcd", 0.75)]
