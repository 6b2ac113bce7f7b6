"""Leases, answers and budgets, through the HTTP API, on both databases."""

import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa
from helpers.studies import Rater, build_sample_inputs, make_study

from adequa.errors import InputError
from adequa.studies import management
from adequa.studies.kinds.rating.results import read_ratings
from adequa.studies.store.schema import answers, tasks


@pytest.fixture
def database(both_databases):
    return both_databases


def load_scored_rows(store, study):
    with store.read() as connection:
        return read_ratings(connection, study).select_scored_rows("adequacy")


def get_translations(rater):
    return [item["translation"] for item in rater.items]


def expire_leases(store):
    store.write(lambda tx: tx.execute(sa.update(tasks).values(expires_at=0)).close())


def test_simultaneous_raters_get_different_items(store, server):
    study = make_study(store, build_sample_inputs(50), ratings_per_item=1)
    raters = [Rater(server, study.link) for _ in range(10)]
    with ThreadPoolExecutor(10) as threads:
        list(threads.map(Rater.join, raters))
    assert len({text for rater in raters for text in get_translations(rater)}) == 100


def test_abandoned_task_returns_to_the_pool(store, server):
    study = make_study(store, build_sample_inputs(5), ratings_per_item=1)
    first = Rater(server, study.link).join()
    assert Rater(server, study.link).fetch_state()["reason"] == "full"
    expire_leases(store)
    assert sorted(get_translations(Rater(server, study.link).join())) == sorted(get_translations(first))


def test_renewed_lease_is_kept(store, server):
    study = make_study(store, build_sample_inputs(5), ratings_per_item=1)
    rater = Rater(server, study.link).join()
    with store.read() as connection:
        before = connection.scalar(sa.select(tasks.c.expires_at))
    rater.post(f"{rater.task_path}/renew")
    with store.read() as connection:
        assert connection.scalar(sa.select(tasks.c.expires_at)) > before


def test_reload_gives_the_same_task(store, server):
    rater = Rater(server, make_study(store).link).join()
    assert rater.state["task"] == rater.fetch_state()["task"]


def test_returning_rater_keeps_the_items_that_still_need_ratings(store, server):
    study = make_study(store, build_sample_inputs(5), ratings_per_item=1, max_total=14)
    slow = Rater(server, study.link).join()
    before = slow.state["task"]
    expire_leases(store)
    management.extend_study(store, study, {"max_per_person": 4})
    quick = Rater(server, study.link).join()
    leased_texts = set(get_translations(quick))
    after = slow.fetch_state()["task"]
    assert after == {
        "id": before["id"],
        "items": [i for i in before["items"] if i["translation"] not in leased_texts],
    }
    assert len(after["items"]) == 6


def test_late_submit_is_stored(store, server):
    study = make_study(store, build_sample_inputs(5), ratings_per_item=1)
    slow = Rater(server, study.link).join()
    expire_leases(store)
    Rater(server, study.link).join().rate_all_tasks()
    slow.rate_task()
    assert load_scored_rows(store, study).height == 20


def test_resent_submit_is_stored_once(store, server):
    study = make_study(store, build_sample_inputs(20))
    rater = Rater(server, study.link).join()
    path, body = rater.task_path, rater.build_answers()
    with ThreadPoolExecutor(6) as threads:
        responses = list(threads.map(lambda _: rater.client.post(path, json=body).json(), range(6)))
    assert all(response == responses[0] for response in responses)
    assert responses[0]["progress"]["answered"] == 10
    with store.read() as connection:
        assert connection.scalar(sa.select(sa.func.count()).select_from(answers)) == 10


def test_correction_supersedes_answer_without_deleting_it(store, server):
    study = make_study(store, build_sample_inputs(20))
    rater = Rater(server, study.link).join()
    path, first, second = rater.task_path, rater.build_answers(2), rater.build_answers(5)
    rater.post(path, first)
    rater.post(path, second)
    assert load_scored_rows(store, study)["score"].to_list() == [5] * 10
    with store.read() as connection:
        assert connection.scalar(sa.select(sa.func.count()).select_from(answers)) == 20


def test_invalid_answer_is_rejected_with_its_whole_task(store, server):
    study = make_study(store)
    rater = Rater(server, study.link).join()
    bad_scores = [999, 0, 3.5, "4", True, None, [4], 10**400]
    bad_values = [{"scores": {"adequacy": score, "fluency": 3}} for score in bad_scores]
    bad_values += [{}, {"scores": {"adequacy": 4}}, {"scores": {"adequacy": 4, "fluency": 4}, "more": 1}]
    for value in bad_values:
        body = rater.build_answers()
        body["answers"][-1]["value"] = value
        assert rater.client.post(rater.task_path, json=body).status_code == 400, value
    complete_answers = rater.build_answers()["answers"]
    for partial in (complete_answers[:-1], [*complete_answers, complete_answers[0]]):
        assert rater.client.post(rater.task_path, json={"answers": partial}).status_code == 400
    not_a_number = json.dumps(rater.build_answers(float("nan")))
    sent = rater.client.post(
        rater.task_path, content=not_a_number, headers={"content-type": "application/json"}
    )
    assert sent.status_code == 400
    assert load_scored_rows(store, study).is_empty()


def test_submit_to_other_participants_task_is_rejected(store, server):
    study = make_study(store)
    first, other = Rater(server, study.link).join(), Rater(server, study.link).join()
    assert other.client.post(first.task_path, json=first.build_answers()).status_code == 409


@pytest.mark.parametrize(("settings", "total"), [({}, 120), ({"max_total": 77}, 77)])
def test_concurrent_raters_fill_limit_exactly(store, server, settings, total):
    study = make_study(store, build_sample_inputs(20), task_size=3, **settings)
    raters = [Rater(server, study.link) for _ in range(8)]
    for rater in raters:
        rater.post("consent", {"agree": True})

    def rate_all_tasks(rater):
        rater.post("instructions")
        return rater.rate_all_tasks()["code"]

    with ThreadPoolExecutor(8) as threads:
        assert len(set(threads.map(rate_all_tasks, raters))) == 8
    rows = load_scored_rows(store, study)
    assert rows.height == rows.select("rater", "output").n_unique() == total
    assert max(Counter(rows["output"]).values()) <= 3


def test_budget_cannot_be_set_below_what_is_spent(store, server):
    study = make_study(store)
    Rater(server, study.link).join()
    with pytest.raises(InputError, match="below the 10 answers"):
        management.extend_study(store, study, {"max_total": 9})


def test_item_order_is_randomized_per_rater(store, server):
    study = make_study(store, build_sample_inputs(20, ["A"]), task_size=20)
    orders = [get_translations(Rater(server, study.link).join()) for _ in range(2)]
    in_file = [f"Sentence {n}, version 0." for n in range(1, 21)]
    assert sorted(orders[0]) == sorted(in_file)
    assert in_file != orders[0] != orders[1]
