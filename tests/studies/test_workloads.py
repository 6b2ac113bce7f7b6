"""Annotators with quotas and limits, through the participant API and on both databases."""

import json
from collections import Counter, defaultdict

import pytest
import sqlalchemy as sa
from helpers.cli_runner import run_cli
from helpers.requester_client import Requester
from helpers.studies import Rater, build_sample_inputs, build_text_upload, make_study

from adequa.application.annotators import invite_annotators, list_annotators, move_work
from adequa.errors import ConflictError, InputError
from adequa.formats.annotators import AnnotatorEntry
from adequa.formats.tables.source import Upload
from adequa.studies import management
from adequa.studies.input_files import InputFiles
from adequa.studies.kinds.rating import withdrawal
from adequa.studies.kinds.rating.results import read_ratings
from adequa.studies.kinds.rating.tables import items as item_table
from adequa.studies.participants import pool, tasks
from adequa.studies.queries import load_progress
from adequa.studies.store.schema import tasks as task_table
from adequa.studies.study import load_study

DOCUMENT_LENGTHS = (17, 3, 5, 1, 8, 2, 4, 6, 1, 3, 7, 3)


@pytest.fixture
def database(both_databases):
    return both_databases


def make_document_study(store, **settings):
    """Create a study of 60 segments and 3 systems. Documents d0 to d2, 25 segments, are in the domain law."""
    rows = [
        f"{'law' if index < 3 else 'news'}\td{index}\t{index}-{n}\t{system}\tFrase {index}-{n}.\t"
        f"Sentence {index}-{n} of {'all' if n == 1 else system}."
        for index, length in enumerate(DOCUMENT_LENGTHS)
        for n in range(length)
        for system in "ABC"
    ]
    table = build_text_upload(
        "domain\tdocument\tsegment\tsystem\tsource\ttranslation", *rows, name="items.tsv"
    )
    return make_study(store, InputFiles(table), **{"ratings_per_item": 1} | settings)


def invite_raters(server, store, study, *entries, **options):
    result = invite_annotators(store, study, entries, "", **options)
    return [Rater(server, invitation.link.removeprefix("/s/")) for invitation in result.invitations]


def load_rated_items(store, study):
    """Return a row for each rater and item, without checks."""
    with store.read() as connection:
        ratings = read_ratings(connection, load_study(connection, study.id))
    return ratings.rows.filter(type="SYSTEM").unique(["rater", "output"]).join(ratings.items, on="output")


def load_summaries(store, study):
    return {each.name or each.rater: each for each in list_annotators(store, study).annotators}


def load_state(store, study):
    with store.read() as connection:
        return load_progress(connection, load_study(connection, study.id)).state


@pytest.mark.parametrize("settings", [{}, {"ratings_per_item": None, "aim": "ranking"}, {"checks": True}])
def test_an_annotator_rates_exactly_their_quota(server, store, settings):
    study = make_study(store, build_sample_inputs(40), max_per_person=10, **settings)
    (ana,) = invite_raters(server, store, study, AnnotatorEntry("Ana", 34))
    assert ana.join().rate_all_tasks()["reason"] == "finished"
    assert load_rated_items(store, study).height == load_summaries(store, study)["Ana"].done == 34


def test_others_cannot_use_up_a_limited_annotators_work(server, store):
    study = make_document_study(store)
    (ben,) = invite_raters(server, store, study, AnnotatorEntry("Ben", 1000))
    (ana,) = invite_raters(server, store, study, AnnotatorEntry("Ana", 69, domains=("Law",)))
    assert Rater(server, study.link).fetch_state()["reason"] == "full"
    ben.join().rate_all_tasks()
    assert load_state(store, study) == "open"
    ana.join().rate_all_tasks()
    rated = load_rated_items(store, study)
    assert set(rated.select("rater", "domain").iter_rows()) == {("p1", "news"), ("p2", "law")}
    assert (rated.height, load_state(store, study)) == (180, "complete")


def test_the_crowd_takes_only_unreserved_work(server, store):
    study = make_study(store, ratings_per_item=1)
    (ana,) = invite_raters(server, store, study, AnnotatorEntry("Ana", 8))
    assert Rater(server, study.link).join().rate_all_tasks()["progress"]["answered"] == 12
    assert ana.join().rate_all_tasks()["progress"] == {"answered": 8, "most": 8}


def test_overlap_gives_a_share_of_segments_a_second_annotator(server, store):
    study = make_study(store, build_sample_inputs(20), ratings_per_item=1)
    for rater in invite_raters(server, store, study, *map(AnnotatorEntry, ("Ana", "Ben")), overlap=0.25):
        rater.join().rate_all_tasks(lambda item: 1 + sum(item["translation"].encode()) % 2 * 3)
    assert Counter(Counter(load_rated_items(store, study)["item"]).values()) == {1: 30, 2: 10}
    for summary in load_summaries(store, study).values():
        assert (summary.shared_ratings, summary.agreement) == (10, pytest.approx(1))
        assert summary.words_per_hour == pytest.approx(2 * 3600 / 5)


def test_an_expired_lease_stays_reserved(server, store):
    study = make_study(store, ratings_per_item=1)
    (ana,) = invite_raters(server, store, study, AnnotatorEntry("Ana", 10))
    first_items = ana.join().items
    store.write(lambda tx: tx.execute(sa.update(task_table).values(expires_at=0)).close())
    assert store.write(lambda tx: tasks.expire_overdue_leases(tx, study), study.id) == 1
    assert Rater(server, study.link).join().rate_all_tasks()["progress"]["answered"] == 10
    assert ana.fetch_state()["task"]["items"] == first_items


def test_moved_work_is_finished_by_the_other_annotator(server, store):
    study = make_study(store, build_sample_inputs(20), ratings_per_item=1)
    ana, ben = invite_raters(server, store, study, AnnotatorEntry("Ana", 30), AnnotatorEntry("Ben", 10))
    ana.join().rate_task()
    ben.join().rate_all_tasks()
    assert move_work(store, study, "ana", "Ben").moved == 20
    assert ana.fetch_state()["step"] == "done"
    assert ben.fetch_state()["more"]
    ben.post("resume")
    ben.rate_all_tasks()
    assert Counter(load_rated_items(store, study)["rater"]) == {"p1": 10, "p2": 30}
    assert [(each.quota, each.done) for each in load_summaries(store, study).values()] == [(10, 10), (30, 30)]


def test_part_of_a_workload_returns_to_the_pool(server, store):
    study = make_study(store, ratings_per_item=1)
    invite_raters(server, store, study, AnnotatorEntry("Ana", 20))
    assert move_work(store, study, "p1", None, 6).remaining == 14
    assert Rater(server, study.link).join().rate_all_tasks()["progress"]["answered"] == 6


def test_work_does_not_move_outside_the_targets_limits(server, store):
    study = make_document_study(store)
    entries = AnnotatorEntry("Ana", domains=("law",)), AnnotatorEntry("Ben", documents=("d4, d5; d6",))
    invite_raters(server, store, study, *entries)
    with pytest.raises(ConflictError, match="limited to other documents"):
        move_work(store, study, "Ana", "Ben")


def test_an_unknown_domain_invites_nobody(store):
    study = make_document_study(store)
    with pytest.raises(InputError, match=r"no domain 'newz'\. Did you mean 'news'"):
        invite_annotators(
            store, study, [AnnotatorEntry("Ana", 5), AnnotatorEntry("Ben", 5, (), ("newz",))], ""
        )
    assert not load_summaries(store, study)


def test_a_quota_for_an_existing_invitation_counts_their_earlier_work(server, store):
    study = make_study(store, build_sample_inputs(20), ratings_per_item=1)
    (ana,) = invite_raters(server, store, study, AnnotatorEntry("Ana"))
    ana.join().rate_task()
    invite_raters(server, store, study, AnnotatorEntry("ANA", 26))
    assert ana.rate_all_tasks()["progress"]["answered"] == 26


def test_erasure_removes_the_name_and_frees_the_work(server, store):
    study = make_study(store, ratings_per_item=1)
    invite_raters(server, store, study, AnnotatorEntry("Ana", 20))[0].join().rate_task()
    management.erase_personal_data(store, study, "p1")
    assert list(load_summaries(store, study)) == ["p1"]
    assert Rater(server, study.link).join().rate_all_tasks()["progress"]["answered"] == 10


def test_added_items_fill_an_unmet_quota(store):
    study = make_study(store, ratings_per_item=1)
    result = invite_annotators(store, study, [AnnotatorEntry("Ana", 30)], "")
    assert result.warnings[0].startswith("Ana has 20 translations to rate, for a quota of 30.")
    management.add_study_items(store, study, build_sample_inputs(first=11))
    assert load_summaries(store, study)["Ana"].assigned == 30


def test_a_simulation_ignores_the_reservations_and_keeps_them(server, store):
    study = make_study(store, ratings_per_item=1)
    invite_raters(server, store, study, AnnotatorEntry("Ana", 20))
    management.begin_simulation(store, study)
    with store.read() as connection:
        assert pool.has_unseen_unit(connection, study, 0)
    management.clear_simulation(store, study)
    assert Rater(server, study.link).fetch_state()["reason"] == "full"


@pytest.mark.parametrize("settings", [{}, {"side_by_side": 3}, {"ratings_per_item": None, "aim": "ranking"}])
def test_four_annotators_finish_whole_documents_within_their_quotas(server, store, settings):
    study = make_document_study(store, in_order=True, protocol="da", **settings)
    quotas = {"p1": 12, "p2": 24, "p3": 40, "p4": 70}
    raters = invite_raters(server, store, study, *(AnnotatorEntry(*each) for each in quotas.items()))
    for rater in raters:
        rater.join()
    while active_raters := [rater for rater in raters if rater.state["step"] == "task"]:
        for rater in active_raters:
            rater.rate_task(50)
    rated = load_rated_items(store, study)
    items_by_document = defaultdict(set)
    for rater, document, item in rated.select("rater", "document", "item").iter_rows():
        items_by_document[rater, document].add(item)
    for (_, document), items in items_by_document.items():
        assert len(items) == 3 * DOCUMENT_LENGTHS[int(document[1:])]
    for rater, quota in zip(raters, quotas.values(), strict=True):
        assert abs(rater.state["progress"]["answered"] - quota) <= max(DOCUMENT_LENGTHS)


@pytest.mark.parametrize("in_order", [False, True])
@pytest.mark.parametrize("limit", [{"max_total": 100}, {"reward": 1, "fee_rate": 0, "budget": 10}])
def test_a_limit_that_cuts_workloads_short_completes_the_study(server, store, in_order, limit):
    study = make_document_study(store, in_order=in_order, protocol="da", **limit)
    raters = invite_raters(server, store, study, AnnotatorEntry("Ana"), AnnotatorEntry("Ben"), overlap=0.1)
    assert load_state(store, study) == "open"
    for rater in raters:
        rater.join().rate_all_tasks(50)
    assert 0 < load_rated_items(store, study).select("rater", "output").n_unique() <= 100
    assert load_state(store, study) == "complete"
    assert not any(rater.fetch_state().get("more") for rater in raters)
    management.extend_study(store, study, {"budget": 30} if "budget" in limit else {"max_total": 300})
    assert load_state(store, study) == "open"
    # The second annotator has not started if the first one used up the limit.
    states = [rater.fetch_state() for rater in raters]
    assert any(state.get("more") or state["step"] == "consent" for state in states)


@pytest.mark.parametrize(
    ("settings", "expected_steps", "has_code"),
    [
        ({"screening": None}, ["task", "done"], False),
        ({"survey": True, "reward": 1}, ["task", "survey"], True),
        ({"screening": True}, ["screening"], False),
    ],
)
def test_an_invited_annotator_gets_only_the_requested_steps(
    server, store, settings, expected_steps, has_code
):
    study = make_study(store, build_sample_inputs(2), **settings)
    (ana,) = invite_raters(server, store, study, AnnotatorEntry("Ana"))
    steps = [ana.join().state["step"]]
    steps += [ana.rate_task()["step"]] if steps == ["task"] else []
    assert (steps, bool(ana.rate_all_tasks().get("code"))) == (expected_steps, has_code)


def test_a_study_stored_without_invited_steps_keeps_them_all(store):
    spec = make_study(store).spec
    stored = spec.model_dump_json(exclude={"invited_steps"})
    assert type(spec).model_validate_json(stored).invited_steps == ("screening", "survey", "code")


def test_pearmuts_fixed_tasks_become_workloads(server, store):
    documents = [[{"item_id": f"s{n}", "src": f"Frase {n}.", "tgt": {"A": f"Text {n}."}}] for n in range(4)]
    campaign = {
        "campaign_id": "fixed",
        "info": {"assignment": "task-based", "protocol": "DA", "users": ["ana", {"user_id": "ben"}]},
        "data": [documents[:3], documents[2:]],
    }
    study = make_study(store, InputFiles(Upload("c.json", json.dumps(campaign).encode())), ratings_per_item=1)
    assert {name: each.assigned for name, each in load_summaries(store, study).items()} == {
        "ana": 3,
        "ben": 2,
    }
    (ben,) = invite_raters(server, store, study, AnnotatorEntry("ben", 2))
    assert sorted(item["translation"] for item in ben.join().items) == ["Text 2.", "Text 3."]


def test_appraises_batches_become_workloads(store):
    batches = [
        {
            "task": {"requiredAnnotations": required_count},
            "items": [
                {
                    "itemID": str(n),
                    "itemType": "TGT",
                    "sourceText": f"F {n}",
                    "targetID": "A",
                    "targetText": "T",
                }
                for n in numbers
            ],
        }
        for required_count, numbers in ((2, range(3)), (1, range(3, 5)))
    ]
    study = make_study(store, InputFiles(Upload("b.json", json.dumps(batches).encode())), ratings_per_item=1)
    assigned = {name: each.assigned for name, each in load_summaries(store, study).items()}
    assert assigned == {"b, task 1": 3, "b, task 1, annotator 2": 3, "b, task 2": 2}


def test_commands_invite_list_and_reassign(store, tmp_path):
    make_document_study(store)
    (path := tmp_path / "team.csv").write_text("Name;Quota;Domain\nAna;30;law\nBen;60;\n")
    invited = run_cli("invite study --json --from", path)["invitations"]
    assert [(each["name"], each["assigned"]) for each in invited] == [("Ana", 30), ("Ben", 60)]
    assert run_cli("reassign study Ana --to Ben --json")["moved"] == 30
    assert [each["quota"] for each in run_cli("annotators study --json")["annotators"]] == [0, 90]
    assert "0 of 90" in run_cli("annotators study")


def test_pages_invite_list_and_reassign(server, store):
    make_document_study(store)
    requester, path = Requester(server, store), "/studies/study/annotators"
    requester.submit_form(
        "/studies/study/invitations/workloads",
        [("table", build_text_upload("name,quota", "<b>Ana,30", name="team.csv"))],
    )
    requester.submit_form("/studies/study/invitations/workloads", annotator="Ben", quota="60")
    requester.submit_form(f"{path}/move", source="p1", target="p2")
    assert "<b>Ana" not in requester.get(path).text
    assert "Ben p2 Invited 90 0 of 90" in requester.get_text(path)


def test_the_dashboard_shows_the_agreement_of_crowd_raters(server, store):
    study = make_study(store, ratings_per_item=2)
    for _ in range(2):
        Rater(server, study.link).join().rate_all_tasks(
            lambda item: 1 + sum(item["translation"].encode()) % 5
        )
    requester = Requester(server, store)
    while "Computing the results" in (text := requester.get_text("/studies/study")):
        pass
    assert text.count("Finished 20 Agreement 1.00") == 2


def test_a_withdrawn_system_leaves_the_workloads(server, store):
    study = make_document_study(store, in_order=True, protocol="da")
    (ana,) = invite_raters(server, store, study, AnnotatorEntry("Ana", 1000))
    flag_system = sa.update(item_table).where(item_table.c.system == "C").values(withdrawn=True)
    store.write(lambda tx: tx.execute(flag_system).close(), study.id)
    store.write(lambda tx: withdrawal.update_retired_units(tx, study), study.id)
    assert ana.join().rate_all_tasks(50)["progress"] == {"answered": 120, "most": 120}
