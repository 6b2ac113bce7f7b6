"""Recruiting by command and on the dashboard."""

import pytest
from helpers.cli_runner import run_cli
from helpers.fake_prolific import TOKEN
from helpers.paid_studies import ProlificWorker, Worker, make_paid_study
from helpers.requester_client import Requester

from adequa.errors import ConflictError
from adequa.studies import accounts
from adequa.studies.recruiting.payment_sheet import get_fingerprint
from adequa.studies.study import find_study

RECRUITING_PATH = "/studies/study/recruiting"


def sign_in(store, site, name=None):
    requester = Requester(site, store, name)
    return requester.client, requester.csrf


def test_prolific_workflow_runs_through_cli(store, site, prolific):
    make_paid_study(store, reward=None)
    run_cli("extend study --reward 0.70")
    quoted = run_cli("prolific quote study --places 2 --json")
    assert (quoted["cost"], quoted["total"], quoted["audience"]) == (
        1.96,
        1.96,
        "Anybody who is fluent in Spanish",
    )
    assert "A draft" in run_cli("prolific create study")
    assert "Total: at most $1.96" in run_cli("prolific publish study --places 2", stdin="")
    with pytest.raises(ConflictError, match=r"The total is \$1.96, not \$1.00"):
        run_cli("prolific publish study --places 2 --confirm 1")
    assert prolific.study["status"] == "UNPUBLISHED"
    assert "Recruiting" in run_cli("prolific publish study --places 2 --language any", stdin="$1.96\n")
    assert "published already" in run_cli("prolific publish study --places 2 --confirm 1.96")
    run_cli("prolific add-places study 1 --confirm 2.94")
    assert (prolific.study["total_available_places"], prolific.study["filters"]) == (3, [])
    ProlificWorker(site, prolific).join().complete_tasks(1).submit_code()
    assert "Paused" in run_cli("prolific pause study")
    assert "Recruiting" in run_cli("prolific resume study")
    assert "Stopped." in run_cli("prolific stop study")
    assert run_cli("prolific status study --json")["paid"] == 0.7
    assert TOKEN not in run_cli("prolific status study") + run_cli("payments study")


def test_generic_marketplace_payment_runs_through_cli(store, site, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "items.csv").write_text("source,translation\nuno,one\ndos,two\n")
    options = "--reward 2 --currency gbp --budget 30 --id-parameter wid --no-screening --task-size 4"
    assert run_cli(f"new study --from items.csv --pair es-en {options} --json")["link"].endswith("?wid=")
    worker = Worker(site, find_study(store, "study").link, {"wid": "ann"}).join()
    code = worker.rate_all_tasks()["code"]
    assert "Valid: 1 of 2." in run_cli(f"codes study {code} nonsense")
    assert "for you to pay £1.00" in run_cli("payments study")
    run_cli("payments study -o sheet.xlsx")
    assert run_cli("paid study sheet.xlsx") == "Recorded £1.00 as paid.\n"
    assert run_cli("payments study --json")["payments"][0]["owed"] == 0
    assert run_cli("relink study ann").startswith(f"{site}/s/")


def test_dashboard_publishes_confirmed_total_exactly_once(store, site, prolific):
    make_paid_study(store, budget=20)
    browser, csrf = sign_in(store, site)
    assert "Publish on Prolific" in browser.get("/studies/study").text
    assert "I agree to spend up to <strong>$20.00" in browser.get(f"{RECRUITING_PATH}/publish").text

    def post_form(path, **fields):
        return browser.post(f"{RECRUITING_PATH}/{path}", data={"csrf": csrf, **fields}).status_code

    assert [
        post_form("publish", before=0),
        post_form("publish", before=0, total="19"),
        post_form("publish", csrf=""),
    ] == [
        400,
        409,
        403,
    ]
    assert prolific.studies == {}
    assert post_form("publish", before=0, total="20.00") == 303
    assert [post_form("publish", before=5, places=2, total="20.00") for _ in range(2)] == [303, 400]
    assert prolific.study["total_available_places"] == 7
    assert (post_form("steer/paused"), prolific.study["status"]) == (303, "PAUSED")
    assert (post_form("steer/stopped"), prolific.study["status"]) == (303, "COMPLETED")
    paths = (
        "/studies/study",
        RECRUITING_PATH,
        f"{RECRUITING_PATH}/publish",
        f"{RECRUITING_PATH}/payments.csv",
    )
    assert not any(TOKEN in browser.get(path).raise_for_status().text for path in paths)


def test_prolific_spending_requires_operator_allowlist(store, site, prolific, monkeypatch):
    operator, _ = sign_in(store, site)
    accounts.add_requester(store, "guest")
    make_paid_study(store, owner="guest", budget=20)
    browser, csrf = sign_in(store, site, "guest")
    form = {"csrf": csrf, "before": 0, "total": "20"}
    assert (
        browser.get(f"{RECRUITING_PATH}/publish").status_code
        == browser.post(f"{RECRUITING_PATH}/publish", data=form).status_code
        == 403
    )
    assert (prolific.calls, operator.get(RECRUITING_PATH).status_code) == ([], 404)
    monkeypatch.setenv("ADEQUA_PROLIFIC_REQUESTERS", "other, Guest")
    browser.post(f"{RECRUITING_PATH}/publish", data=form)
    assert prolific.study["status"] == "ACTIVE"


def test_generic_marketplace_payment_runs_through_dashboard(store, site):
    study = make_paid_study(store, reward=None)
    browser, csrf = sign_in(store, site)
    browser.post(
        f"{RECRUITING_PATH}/terms", data={"csrf": csrf, "reward": "0.80", "budget": "", "id_parameter": "wid"}
    )
    code = Worker(site, study.link, {"wid": "ann"}).join().complete_tasks(1).state["code"]
    files = {"file": ("codes.txt", code.encode())}
    checked = browser.post(
        f"{RECRUITING_PATH}/codes", data={"csrf": csrf, "codes": "<b>made up</b>"}, files=files
    ).text
    assert ("Valid codes: 1 of 2" in checked, "<b>" in checked) == (True, False)
    exported = browser.get(f"{RECRUITING_PATH}/payments.csv").content
    origin = f"study ({get_fingerprint(study)})"
    assert (
        exported.splitlines()[1].decode() == f"p1,ann,requester,finished,{code},4,0.8,0.0,0.8,USD,{origin},0"
    )
    browser.post(f"{RECRUITING_PATH}/paid", data={"csrf": csrf}, files={"file": ("sheet.csv", exported)})
    assert browser.get(f"{RECRUITING_PATH}/payments.csv").text.endswith(f",0.8,0.8,0.0,USD,{origin},0\n")
