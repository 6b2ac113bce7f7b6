"""`adequa.Client` against a real server."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import pandas as pd
import polars as pl
import pytest
from helpers.cli_runner import run_cli
from helpers.fake_judge import run_fake_judge
from helpers.studies import Rater

import adequa
from adequa.errors import ConflictError, InputError, NotFoundError

SETTINGS = {"pair": "de-en", "protocol": "da", "screening": False}
TEXTS = {"source": ["eins", "zwei"], "translation": ["one", "two"]}


def join_as_rater(study):
    return Rater(*study.link.split("/s/")).join()


def list_items(study):
    items = study.report().ratings.items
    return items.select("system", "segment", "source", "translation").rows()


@pytest.fixture
def lose_first_response(monkeypatch):
    """Drop the response to the first attempt of every POST request, after the server has handled it."""
    send, seen_keys = httpx.Client.send, set()

    def send_and_drop(self, request, **options):
        response, key = send(self, request, **options), request.headers.get("idempotency-key")
        if key and key not in seen_keys:
            seen_keys.add(key)
            raise httpx.ReadError("connection reset")
        return response

    monkeypatch.setattr(httpx.Client, "send", send_and_drop)


def test_import_loads_neither_server_nor_statistics():
    script = "import sys, adequa; adequa.Client; print(*{name.split('.')[0] for name in sys.modules})"
    modules = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout
    assert "httpx" in modules.split()
    assert not {"fastapi", "starlette", "uvicorn", "sqlalchemy", "polars", "scipy"} & set(modules.split())


@pytest.mark.parametrize("database", ["sqlite", "postgresql"], indirect=True)
def test_report_equals_that_of_the_command(study):
    study.add_system("new", [f"new sentence {number}" for number in range(10)])
    for _ in range(3):
        join_as_rater(study).rate_task(
            lambda item: len(item["translation"]) + 40 * ("new" in item["translation"])
        )
    result, expected = study.report(), run_cli("report weekly --json")
    assert isinstance(result, adequa.Result)
    assert result.to_dict()["criteria"]["score"]["systems"] == expected["criteria"]["score"]["systems"]
    assert study.get_report_json() == expected


def test_unchanged_outputs_of_an_added_system_share_their_units(study):
    added = study.add_system(
        "new", [f"{'new' if number < 2 else 'old'} sentence {number}" for number in range(10)]
    )
    assert (added.items, added.identical, study.get_progress().size) == (10, 8, 12)


@pytest.mark.parametrize("convert", [list, tuple, iter, pl.Series, pd.Series, "path"])
def test_lines_are_accepted_in_every_container(client, tmp_path, convert):
    def write_lines(lines):
        (path := tmp_path / f"{lines[0]}.txt").write_text("\r\n".join(lines), "utf-16")
        return path

    source, translations = map(write_lines if convert == "path" else convert, TEXTS.values())
    study = client.create_study("s", source=source, systems={"A": translations}, **SETTINGS)
    assert list_items(study) == [("A", "1", "eins", "one"), ("A", "2", "zwei", "two")]


@pytest.mark.parametrize("frame_class", [pl.DataFrame, pd.DataFrame])
def test_frames_give_items_and_metrics(client, frame_class):
    keys = {"system": ["A", "A"], "segment": [1, 2]}
    study = client.create_study(
        "s", items=frame_class(keys | TEXTS), metrics=frame_class(keys | {"comet": [0.5, 0.75]}), **SETTINGS
    )
    assert list_items(study) == [("A", "1", "eins", "one"), ("A", "2", "zwei", "two")]
    assert study.report().ratings.metrics["comet"].to_list() == [0.5, 0.75]


def test_added_system_is_aligned_across_line_breaks_blanks_and_repeats(client):
    source = ["eins\nund mehr", "", "ja", "ja"]
    study = client.create_study(
        "s", source=source, systems={"A": ["one\nand more", "", "yes", "yep"]}, **SETTINGS
    )
    study.add_system("B", ["1\n+", "", "yeah", "aye"])
    assert list_items(study)[3:] == [
        ("B", "1", source[0], "1\n+"),
        ("B", "3", "ja", "yeah"),
        ("B", "4", "ja", "aye"),
    ]


def test_system_with_another_line_count_is_rejected(study):
    with pytest.raises(InputError, match="new has 2 lines, but the study's source has 10"):
        study.add_system("new", ["a", "b"])


def test_missing_value_in_a_list_is_rejected(study):
    with pytest.raises(InputError, match="Entry 2 of 'new' must be a text, but is nan"):
        study.add_system("new", pd.Series(["a", float("nan")], dtype=object))


@pytest.mark.parametrize("settings", [{"task_size": 0}, {"protocl": "da"}], ids=str)
def test_invalid_setting_is_named(client, settings):
    with pytest.raises(InputError) as error:
        client.create_study("s", source=["a"], systems={"A": ["b"]}, **settings)
    assert [error.value.field] == list(settings)


def test_study_file_cannot_name_a_file_of_the_server(client, tmp_path):
    (tmp_path / "items.csv").write_text("source,translation\na,b\n")
    (tmp_path / "study.toml").write_text(f'items = "{tmp_path}/items.csv"')
    with pytest.raises(InputError, match="Upload that file together with it"):
        client.create_study("s", items=tmp_path / "study.toml")


def test_repeated_name_is_a_conflict(client, study):
    with pytest.raises(ConflictError, match="already"):
        client.create_study("weekly", source=["a"], systems={"A": ["b"]})


def test_lost_responses_create_nothing_twice(client, lose_first_response):
    study = client.create_study("s", source=TEXTS["source"], systems={"A": TEXTS["translation"]}, **SETTINGS)
    added, invitations = study.add_system("B", ["1", "2"]), study.invite(["first", "second"])
    assert (added.items, added.already_there, len(client.list_studies())) == (2, 0, 1)
    assert [each.name for each in invitations] == ["first", "second"]
    assert client.request("GET", "/studies/s/invitations").json()["total"] == 2


def test_concurrent_requests_with_one_key_run_once(server, token, study):
    headers = {"authorization": f"Bearer {token}", "idempotency-key": "k" * 16}

    def post_names(names):
        url = f"{server}/api/v1/studies/weekly/invitations"
        return httpx.post(url, json={"names": names}, headers=headers, trust_env=False)

    with ThreadPoolExecutor(6) as executor:
        statuses = {response.status_code for response in executor.map(post_names, [["a"]] * 6)}
    assert statuses <= {201, 429}
    assert [each["rater"] for each in post_names(["a"]).json()["invitations"]] == ["p1"]
    assert post_names(["b"]).json()["field"] == "Idempotency-Key"


def test_pages_cover_every_entry(client, study):
    study.invite(map(str, range(250)))
    names = [each["name"] for each in client.iterate_pages("/studies/weekly/invitations", "invitations")]
    assert names == [str(number) for number in range(250)]


def test_study_is_steered_and_deleted(client, study):
    join_as_rater(study).rate_task()
    assert study.exclude_rater("p1").excluded_raters == 1
    assert study.set_status("paused").state == "paused"
    study.delete()
    with pytest.raises(NotFoundError):
        client.get_study("weekly")


def test_higher_reward_needs_the_confirmed_total(study):
    study.extend(reward=1)
    join_as_rater(study).rate_task()
    with pytest.raises(ConflictError) as error:
        study.extend(reward=3)
    assert error.value.reason == "unconfirmed"
    study.extend(reward=3, confirmed_total=2)
    assert run_cli("payments weekly --json")["payments"][0]["owed"] == 3


def test_judge_makes_calls_only_with_a_cap(study, home):
    with run_fake_judge(home) as judge:
        assert (study.score("judge").estimate.call_count, judge.requests) == (10, [])
        assert study.score("judge", max_calls=10).state == "done"
    assert study.report().ratings.metrics["judge"].to_list() == [80] * 10


def test_output_is_replaced_line_for_line(study):
    result = study.replace_output("old", ["changed", *(f"old sentence {number}" for number in range(1, 10))])
    assert (result.changed_count, result.unchanged_count) == (1, 9)
    assert [(each.system, each.withdrawn) for each in study.list_systems()] == [
        ("old (replaced 1)", True),
        ("old", False),
    ]


def test_ratings_are_imported_from_a_frame(study):
    ratings = pl.DataFrame({"rater": "a", "system": "old", "segment": [1, 2], "score": [70, 80]})
    assert [study.import_ratings(ratings).imported_count for _ in range(2)] == [2, 0]


def test_waiting_for_an_undecided_gate_ends_at_the_timeout(study):
    study.add_system("new", [f"new sentence {number}" for number in range(10)])
    polls = []
    result = study.wait_for_gate("old", "new", timeout=0, on_progress=polls.append)
    assert (result.exit_code, polls) == (4, [result])


def test_workloads_are_saved_by_name(client, study):
    body = {"annotators": [{"name": "first", "quota": 4}], "overlap": 0}
    links = [
        client.request("PATCH", "/studies/weekly/annotators", body).json()["invitations"] for _ in range(2)
    ]
    assert links[0] == links[1]
    assert [
        each["assigned"] for each in client.iterate_pages("/studies/weekly/annotators", "annotators")
    ] == [4]
