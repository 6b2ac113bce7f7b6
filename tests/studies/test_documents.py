"""Whole documents as tasks, through the HTTP API."""

from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest
import sqlalchemy as sa
from helpers.documents import build_document_inputs, parse_segment, parse_system
from helpers.simulated_studies import load_ratings
from helpers.studies import Rater, make_study

import adequa
from adequa.errors import InputError
from adequa.formats.tables.source import Upload
from adequa.reports.rating import reporter
from adequa.simulation import run_simulation
from adequa.stats import quality_control
from adequa.studies import management, queries
from adequa.studies.jobs import maintenance
from adequa.studies.kinds.rating import items as rating_items
from adequa.studies.participants.preview import build_preview_task
from adequa.studies.recruiting.ledger import Ledger
from adequa.studies.store.schema import participants, personal, tasks
from adequa.studies.study import load_study

pytestmark = pytest.mark.usefixtures("seed_scheduler")
LENGTHS = (17, 3, 1, 12, 5, 8, 2, 11)


def make_document_study(store, lengths=LENGTHS, systems="ABC", shared=(), **settings):
    settings = {"protocol": "da", "in_order": True, "ratings_per_item": 1} | settings
    return make_study(store, build_document_inputs(lengths, systems, shared), **settings)


def load_rows(store, study):
    ratings = load_ratings(store, study)
    return ratings.rows.join(ratings.items, on="output")


def assert_documents_are_whole(rows, lengths=LENGTHS, systems="ABC"):
    """Assert that each task is one whole document, and that each rated document is rated for `systems`."""
    assert rows.group_by("task").agg(pl.col("document").n_unique())["document"].max() == 1
    for document, count in rows.group_by("task", "system", "document").len().select("document", "len").rows():
        assert count == lengths[int(document.split()[1])]
    for (_,), document_rows in rows.group_by("document"):
        assert set(document_rows["system"]) == set(systems)


def expire_leases(store, study):
    store.write(lambda tx: tx.execute(sa.update(tasks).values(expires_at=1)).close(), study.id)
    maintenance.refresh_study(store, study, force=True)


def rate_concurrently(server, study, rater_count=5):
    raters = [Rater(server, study.link) for _ in range(rater_count)]
    for rater in raters:
        rater.post("consent", {"agree": True})

    def rate_all(rater):
        if rater.state["step"] != "closed":
            rater.post("instructions")
            rater.rate_all_tasks(50)

    with ThreadPoolExecutor(rater_count) as executor:
        list(executor.map(rate_all, raters))


def get_progress_state(store, study):
    with store.read() as connection:
        return queries.load_progress(connection, load_study(connection, study.id)).state


def save_draft(rater, *item_ids, score=70):
    answers = [{"id": item_id, "value": {"scores": {"score": score}}} for item_id in item_ids]
    return rater.client.post(f"{rater.task_path}/draft", json={"answers": answers})


@pytest.mark.usefixtures("both_databases")
class TestOnBothDatabases:
    @pytest.fixture
    def database(self, both_databases):
        return both_databases

    @pytest.mark.parametrize("width", [1, 2])
    def test_concurrent_raters_split_no_document(self, store, server, width):
        study = make_document_study(store, ratings_per_item=2, side_by_side=width)
        rate_concurrently(server, study)
        rows = load_rows(store, study)
        assert_documents_are_whole(rows)
        assert rows.group_by("item").agg(pl.len(), pl.n_unique("rater")).drop("item").unique().rows() == [
            (2, 2)
        ]
        assert rows.height == 2 * 3 * sum(LENGTHS)

    @pytest.mark.parametrize(
        "limit", [{"max_total": 100}, {"reward": 1, "fee_rate": 0, "budget": 10}], ids=["max_total", "budget"]
    )
    def test_limit_ends_with_whole_documents_for_all_systems(self, store, server, limit):
        study = make_document_study(store, **limit)
        Rater(server, study.link).join().rate_task(50)
        expire_leases(store, study)
        rate_concurrently(server, study)
        rows = load_rows(store, study)
        assert_documents_are_whole(rows)
        assert 100 - 3 * max(LENGTHS) < rows.height <= 100
        assert get_progress_state(store, study) == "complete"
        assert Rater(server, study.link).fetch_state()["reason"] == "full"

    def test_expired_document_goes_whole_to_the_next_rater(self, store, server):
        study = make_document_study(store, [17], "A")
        first = Rater(server, study.link).join()
        expire_leases(store, study)
        second = Rater(server, study.link).join()
        assert [parse_segment(item) for item in second.items] == [(0, index) for index in range(17)]
        second.rate_task(50)
        assert first.fetch_state()["step"] == "survey"

    def test_late_document_is_accepted_only_whole(self, store, server):
        study = make_document_study(store, [17], "A")
        rater = Rater(server, study.link).join()
        expire_leases(store, study)
        partial = {"answers": rater.build_answers(50)["answers"][:10]}
        assert rater.client.post(rater.task_path, json=partial).status_code == 400
        rater.rate_task(50)
        assert load_rows(store, study).height == 17

    def test_draft_is_resumed_on_another_device_after_expiry(self, store, server):
        study = make_document_study(store, [17], "A")
        laptop = Rater(server, study.link).join()
        save_draft(laptop, "0", "11")
        save_draft(laptop, "11", score=20)
        expire_leases(store, study)
        Rater(server, study.link).join().rate_task(50)
        phone = Rater(server, study.link)
        phone.client.cookies = laptop.client.cookies
        task = phone.fetch_state()["task"]
        assert task["items"] == laptop.items
        assert [(each["id"], each["value"]["scores"]["score"]) for each in task["draft"]] == [
            ("0", 70),
            ("11", 20),
        ]


def test_each_rater_gets_all_systems_of_their_documents(store, server):
    study = make_document_study(store, [4] * 6)
    raters = [Rater(server, study.link).join() for _ in range(3)]
    while active := [rater for rater in raters if rater.state["step"] == "task"]:
        for rater in active:
            rater.rate_task(50)
    assert (
        load_rows(store, study).group_by("document").agg(pl.n_unique("rater"))["rater"].to_list() == [1] * 6
    )


def test_pay_counts_the_segments_of_a_document(store, server):
    study = make_document_study(store, [17], "A", reward=1, fee_rate=0, budget=10)
    Rater(server, study.link).join().rate_task(50)
    with store.read() as connection:
        assert Ledger.load_for_budget(connection, study).committed == 170


def test_late_document_beyond_the_budget_is_stored_without_pay(store, server):
    study = make_document_study(store, [17], "A", reward=1, fee_rate=0, budget=1.7)
    late = Rater(server, study.link).join()
    expire_leases(store, study)
    Rater(server, study.link).join().rate_task(50)
    assert late.rate_task(50)["unpaid"] == 17
    assert load_rows(store, study).height == 34


def test_document_that_exceeds_the_whole_limit_is_skipped(store, server):
    lengths = [40, 40, 40, 2]
    study = make_document_study(store, lengths, max_total=20)
    rate_concurrently(server, study, 1)
    assert load_rows(store, study)["document"].to_list() == ["document 3"] * 6


def test_limit_per_person_is_met_to_within_one_document(store, server):
    study = make_document_study(store, [17, 17], max_per_person=20)
    assert Rater(server, study.link).join().rate_all_tasks(50)["progress"]["answered"] == 34


def test_long_document_is_split_after_100_segments_with_context(store, server):
    rater = Rater(server, make_document_study(store, [103], "A").link).join()
    first_part = rater.items
    second_part = rater.rate_task(50)["task"]["items"]
    assert [parse_segment(item)[1] for item in first_part + second_part] == list(range(103))
    assert len(first_part) == 100
    assert [parse_segment(item)[1] for item in second_part[0]["before"]] == [97, 98, 99]
    assert not any(item.get("before") or item.get("after") for item in first_part[:-1])


def test_shared_segment_is_rated_in_each_system_and_counts_for_it(store, server):
    study = make_document_study(store, [4], "AB", shared=[1, 2])
    rater = Rater(server, study.link).join()
    while rater.state["step"] == "task":
        rater.rate_task({"A": 80, "B": 40}[parse_system(rater.items[0])])
    export = Upload("export.csv", reporter.export_ratings(store, study, ".csv"))
    assert (
        sorted(load_rows(store, study).select("system", "score").rows()) == [("A", 80)] * 4 + [("B", 40)] * 4
    )
    (result,) = adequa.analyze(export, method="mean").criteria.values()
    assert result.systems["score"].to_list() == [80, 40]


def test_stored_study_with_shared_units_shows_documents_without_gaps(store, server, monkeypatch):
    build_keys = rating_items.build_unit_keys
    # Version 0.2.0 stored one unit for the identical outputs of an `in_order` study.
    monkeypatch.setattr(
        rating_items, "build_unit_keys", lambda rows, by_system: build_keys(rows, by_system=False)
    )
    study = make_document_study(store, [4], "AB", shared=[1, 2])
    rater = Rater(server, study.link).join()
    assert [len(rater.items), len(rater.rate_task(50)["task"]["items"])] == [4, 4]
    assert rater.rate_task(50)["step"] == "survey"
    assert sorted(load_ratings(store, study).rows["type"]) == ["REPEAT"] * 2 + ["SYSTEM"] * 6


@pytest.mark.parametrize(("systems", "group_sizes"), [("AB", [2]), ("ABCD", [2, 2]), ("ABCDE", [3, 2])])
def test_cesa_keeps_its_columns_throughout_a_document(store, server, systems, group_sizes):
    rater = Rater(
        server, make_document_study(store, [6], systems, protocol="cesa", in_order=None).link
    ).join()
    groups = []
    while rater.state["step"] == "task":
        columns = {(item["column"], parse_system(item)) for item in rater.items}
        assert len(rater.items) == 6 * len(columns)
        groups.append([system for _, system in columns])
        body = rater.build_answers(50)
        for answer in body["answers"]:
            answer["value"]["spans"] = []
        rater.post(rater.task_path, body)
    assert [len(group) for group in groups] == group_sizes
    assert sorted(system for group in groups for system in group) == list(systems)


def test_cesa_rejects_more_than_three_columns(store):
    with pytest.raises(InputError, match="at most 3"):
        make_document_study(store, protocol="cesa", side_by_side=4)


def test_adaptive_study_rates_each_document_for_every_system(store, server):
    lengths = [3] * 60
    study = make_document_study(store, lengths, ratings_per_item=None, aim="ranking")
    raters = [Rater(server, study.link).join() for _ in range(4)]
    while active := [rater for rater in raters if rater.state["step"] == "task"]:
        for rater in active:
            rater.rate_task(
                lambda item: {"A": 90, "B": 50, "C": 10}[parse_system(item)] + sum(parse_segment(item)) % 7
            )
        maintenance.refresh_study(store, study, force=True)
    rows = load_rows(store, study)
    assert_documents_are_whole(rows, lengths)
    assert rows["document"].n_unique() < 60


@pytest.mark.parametrize(
    ("check", "row_type"), [("degraded", "BAD_REF"), ("reference", "REF"), ("repeat", "REPEAT")]
)
def test_check_is_an_indistinguishable_copy_of_a_rated_document(store, server, check, row_type):
    study = make_document_study(store, [4] * 8, checks={check: 0.2})
    rater, key_sets = Rater(server, study.link).join(), set()
    while rater.state["step"] == "task":
        key_sets |= {(*rater.state["task"], *item) for item in rater.items}
        rater.rate_task(50)
    rows = load_rows(store, study)
    copies, originals = rows.filter(type=row_type), rows.filter(type="SYSTEM")
    assert len(key_sets) == 1
    assert originals.height == 96
    assert abs(copies.height - 0.2 * rows.height) <= 8
    assert set(copies.group_by("task").len()["len"]) == {4}
    assert (copies.join(originals, on="item").select(pl.col("row") > pl.col("row_right"))).to_series().all()


@pytest.mark.parametrize("is_careful", [True, False])
def test_degraded_documents_feed_the_rater_test(store, server, is_careful):
    study = make_document_study(store, [5] * 6, checks={"degraded": 0.2})
    genuine = set(load_ratings(store, study).items["translation"])
    Rater(server, study.link).join().rate_all_tasks(
        lambda item: (
            parse_segment(item)[1] + (20 if is_careful and item["translation"] not in genuine else 80)
        )
    )
    result = quality_control.run_rater_test(load_ratings(store, study), "score")
    assert result["n"][0] >= 10
    assert bool(result["passed"][0]) == is_careful


def test_draft_is_deleted_when_the_document_is_finished(store, server):
    rater = Rater(server, make_document_study(store, [3], "A").link).join()
    path = f"{rater.task_path}/draft"
    save_draft(rater, "0")
    rater.rate_task(50)
    assert rater.client.post(path, json={"answers": []}).json()["reason"] == "task_sent"
    with store.read() as connection:
        assert connection.execute(sa.select(personal)).all() == []


def test_draft_is_erased_with_its_participant(store, server):
    study = make_document_study(store, [3], "A")
    save_draft(Rater(server, study.link).join(), "0")
    management.erase_personal_data(store, study, "p1")
    with store.read() as connection:
        assert connection.execute(sa.select(personal).join(participants)).all() == []


@pytest.mark.parametrize(
    "answer",
    ['"id": "9", "value": {}', '"id": "0", "value": {"a": NaN}', '"id": "0", "value": {"a": "\\ud83d"}'],
)
def test_invalid_draft_is_rejected(store, server, answer):
    rater = Rater(server, make_document_study(store, [3], "A").link).join()
    content, headers = f'{{"answers": [{{{answer}}}]}}', {"content-type": "application/json"}
    assert rater.client.post(f"{rater.task_path}/draft", content=content, headers=headers).status_code == 400
    assert rater.fetch_state()["task"]["draft"] == []


def test_preview_shows_a_whole_document_after_the_limit_is_reached(store, server):
    study = make_document_study(store, [17], "A", max_total=17)
    Rater(server, study.link).join().rate_task(50)
    assert [item["row"] for item in build_preview_task(store, study)["items"]] == list(range(17))


@pytest.mark.parametrize("protocol", ["cesa", "mqm", "ranking", "post-edit"])
def test_simulator_finishes_whole_documents(store, server, protocol):
    study = make_document_study(store, [12, 3, 1], protocol=protocol, checks=True)
    run_simulation(store, study, server, 3)
    rows = load_rows(store, study)
    assert_documents_are_whole(rows, [12, 3, 1])
    assert rows.filter(type="SYSTEM").height == 3 * 16
