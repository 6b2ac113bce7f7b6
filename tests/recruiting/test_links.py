"""Other marketplaces: ids in links, the budget, codes, the payment sheet and country limits."""

from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest
import sqlalchemy as sa
from helpers.paid_studies import Worker, make_paid_study
from helpers.studies import Rater, run_server_process

from adequa.errors import ConflictError, InputError
from adequa.formats.tables.source import Upload
from adequa.formats.tables.writer import serialize_table
from adequa.studies import management
from adequa.studies.jobs import maintenance
from adequa.studies.participants import admission
from adequa.studies.queries import load_progress
from adequa.studies.recruiting import payment_sheet
from adequa.studies.spec import parse_cents
from adequa.studies.store.schema import tasks
from adequa.web import client_location


def create_worker(site, study, worker):
    return Worker(site, study.link, {"workerId": worker})


@pytest.mark.parametrize(
    ("typed", "cents"),
    [("0.7", 70), (0.29, 29), (0.1 + 0.2, 30), ("0,70", 70), (" $1,200.50", 120050), (12, 1200)],
)
def test_amounts_are_parsed_in_common_notations(store, typed, cents):
    assert make_paid_study(store, reward=typed).spec.reward_cents == cents


@pytest.mark.parametrize(
    ("settings", "named_cause"),
    [
        ({"reward": 0.705}, "whole cents"),
        ({"reward": "-1"}, "whole cents"),
        ({"reward": "nan"}, "whole cents"),
        ({"reward": None, "budget": 5}, "needs a reward"),
        ({"budget": 0.9}, "a single task"),
        ({"countries": "US, Spain"}, "two-letter"),
        ({"completion_url": "javascript:alert(1)"}, "whole address"),
        ({"completion_url": "https://{id}/done"}, "whole address"),
    ],
)
def test_invalid_terms_are_rejected(store, settings, named_cause):
    with pytest.raises(InputError, match=named_cause):
        make_paid_study(store, **settings)


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_concurrent_workers_do_not_exceed_budget(store, site):
    study = make_paid_study(store, 100, budget=10, fee_rate=0.25, reward=1, task_size=3)
    with ThreadPoolExecutor(8) as threads:
        raters = [Rater(site, study.link) for _ in range(8)]
        for rater in raters:
            rater.post("consent", {"agree": True})
        list(threads.map(lambda rater: (rater.post("instructions"), rater.rate_all_tasks()), raters))
    payments = payment_sheet.build_payment_sheet(store, study)
    assert (payments["answered"].sum(), parse_cents(round(payments["earned"].sum(), 2)) <= 800) == (24, True)
    assert Rater(site, study.link).fetch_state()["reason"] == "full"
    with store.read() as connection:
        assert load_progress(connection, study).state == "complete"
    with pytest.raises(InputError, match="cannot be below"):
        management.extend_study(store, study, {"budget": 9})
    with pytest.raises(InputError, match="only be raised"):
        management.extend_study(store, study, {"reward": 0.5})
    management.extend_study(store, study, {"budget": 12})
    assert Rater(site, study.link).join().state["step"] == "task"


def test_budget_of_an_abandoned_task_is_spent_only_once(store, site):
    study = make_paid_study(store, budget=0.7, fee_rate=0)
    slow = Rater(site, study.link).join()
    store.write(lambda tx: tx.execute(sa.update(tasks).values(expires_at=0)).close())
    maintenance.refresh_study(store, study)
    Rater(site, study.link).join().rate_all_tasks()
    assert slow.rate_task()["unpaid"] == 4
    assert payment_sheet.build_payment_sheet(store, study)["earned"].to_list() == [0, 0.7]


def test_budget_below_one_screen_ends_a_ranking_study(store, site):
    study = make_paid_study(store, protocol="pairwise", reward=1, task_size=2, budget=1.5, fee_rate=0)
    Rater(site, study.link).join()
    assert Rater(site, study.link).fetch_state()["reason"] == "full"


def test_submit_in_an_unpaid_study_runs_no_payment_query(store, site):
    rater, statements = Rater(site, make_paid_study(store, reward=None).link).join(), []
    sa.event.listen(store.engine, "before_cursor_execute", lambda *call: statements.append(call[2]))
    rater.rate_task()
    assert statements
    assert not [query for query in statements if "seats" in query or "campaigns.codes" in query]


def test_duplicate_worker_id_is_rejected(store, site):
    study = make_paid_study(
        store, id_parameter="workerid", completion_url="https://example.org/end?c={code}&w={id}"
    )
    for missing in ("", " ", "{{WORKER}}", "[ID]", "x" * 129):
        assert create_worker(site, study, missing).consent().status_code == 400
    first = create_worker(site, study, "ann+1@example.org").join().complete_tasks(1)
    code = first.state["code"]
    assert first.state["redirect"] == f"https://example.org/end?c={code}&w=ann%2B1%40example.org"
    duplicate_worker = create_worker(site, study, "ANN+1@example.org").consent()
    assert (
        duplicate_worker.status_code,
        code in duplicate_worker.text,
        "set-cookie" in duplicate_worker.headers,
    ) == (409, False, False)
    link = payment_sheet.find_personal_link(store, study, "ann+1@example.org")
    assert Rater(site, link.split("/")[-1]).fetch_state()["code"] == code
    first.client.get(f"{site}/s/{study.link}?workerId=ann%2B1@example.org")
    assert first.fetch_state()["step"] == "done"
    first.client.get(f"{site}/s/{study.link}?workerId=bob")
    assert first.fetch_state()["step"] == "consent"


def test_completion_url_without_a_code_is_shown_only_after_work(store, site):
    study = make_paid_study(store, completion_url="https://example.org/end")
    raters = [Worker(site, study.link, {}).join().complete_tasks(count) for count in (0, 1)]
    assert [rater.state["redirect"] for rater in raters] == [None, "https://example.org/end"]


def test_completion_codes_are_verified_in_any_formatting(store, site):
    study = make_paid_study(store, id_parameter="workerId")
    ann, bob = (
        create_worker(site, study, name).join().complete_tasks(1).state["code"] for name in ("ann", "bob")
    )

    def get_verdicts(rows):
        return [(claim.verdict, claim.rater) for claim in payment_sheet.check_codes(store, study, rows)]

    entered = [
        f" {ann.lower().replace('-', '')} ",
        f"Code {bob.replace('-', '–')}.",
        ann,
        "AAAA-AAAA",
        "none",
    ]
    assert get_verdicts(entered) == [
        ("valid", "p1"),
        ("valid", "p2"),
        ("repeated", "p1"),
        *[("unknown", None)] * 2,
    ]
    results = pl.DataFrame(
        {
            "WorkerId": ["eve", "ann", "bob"],
            "Note": ["one\ntwo", "", ""],
            "Answer.surveycode": [ann, ann, bob],
        }
    )
    expected = [("wrong id", "p1"), ("valid", "p1"), ("valid", "p2")]
    for suffix in (".csv", ".xlsx", ".jsonl"):
        assert (
            get_verdicts(
                payment_sheet.read_codes(Upload(f"results{suffix}", serialize_table(results, suffix)))
            )
            == expected
        )
    for name, text in (
        ("a.csv", f"eve;{ann}\r\nann;{ann}\r\nbob;{bob}"),
        ("b.csv", f"Batch 7,\n\nid,code\neve,{ann}\nann,{ann}\nbob,{bob}"),
        ("a.txt", f"id code\neve {ann}\nann {ann}\nbob {bob}"),
    ):
        assert get_verdicts(payment_sheet.read_codes(Upload(name, text.encode("utf-16")))) == expected


def test_excluded_worker_remains_payable_until_payment_is_recorded(store, site, home):
    study = make_paid_study(store, id_parameter="workerId")
    worker = create_worker(site, study, "A3XQ9WORKER").join().complete_tasks(1)
    exported = Upload(
        "payments.csv",
        serialize_table(payment_sheet.build_payment_sheet(store, study), ".csv") + b"Total,,,,,4,0.7,,,",
    )
    worker.post("resume")
    worker.complete_tasks(1)
    management.set_rater_excluded(store, study, "p1")
    assert [
        payment_sheet.record_payments(store, study, payment_sheet.read_payment_sheet(exported))
        for _ in range(2)
    ] == [
        70,
        0,
    ]
    assert payment_sheet.build_payment_sheet(store, study)["id", "earned", "paid", "owed"].rows() == [
        ("A3XQ9WORKER", 1.4, 0.7, 0.7)
    ]
    with pytest.raises(ConflictError, match=r"owed \$0.70"):
        management.erase_personal_data(store, study, "p1")
    with pytest.raises(ConflictError, match=r"owed \$0.70, and deleting"):
        management.delete_study(store, study)
    payment_sheet.record_payments(store, study, {"P1": None})
    management.erase_personal_data(store, study, "p1")
    assert b"A3XQ9WORKER" not in b"".join(path.read_bytes() for path in home.iterdir())


def test_country_header_is_accepted_only_from_a_trusted_proxy(store, site, monkeypatch):
    study = make_paid_study(store, countries=["es", "MX"])
    invited = admission.create_invitations(store, study, [""])[0].token

    def get_rejection_reason(url, *headers, link=study.link):
        return (
            Rater(url, link)
            .client.post("consent", json={"agree": True}, headers=headers)
            .json()
            .get("reason")
        )

    country_header = ("X-Country", "es")
    assert get_rejection_reason(site, country_header) == get_rejection_reason(site, link=invited) == "region"
    monkeypatch.setenv(client_location.HEADER_VARIABLE, "X-Country")
    monkeypatch.setenv(client_location.PROXY_VARIABLE, "10.0.0.0/8")
    assert get_rejection_reason(site, country_header) == "region"
    with run_server_process("--port", "0", "--trusted-proxy", "127.0.0.1") as process:
        forwarded_header = ("X-Forwarded-For", "203.0.113.9")
        header_sets = [
            (country_header, forwarded_header),
            (),
            (("X-Country", "US"),),
            (country_header, ("X-Country", "US")),
        ]
        assert [get_rejection_reason(process.url, *headers) for headers in header_sets] == [
            None,
            "region",
            "region",
            "region",
        ]
    with run_server_process("--port", "0") as process:
        assert get_rejection_reason(process.url, country_header, ("X-Forwarded-For", "10.0.0.1")) == "region"
    with pytest.raises(InputError, match="Give both"):
        client_location.configure_proxies("X-Country", None)
