"""Payments, terms and erasure on the requester's pages, in Chromium."""

import pytest
from helpers.fake_prolific import TOKEN, FakeProlific
from helpers.paid_studies import ProlificWorker, Worker, make_paid_study, publish_study
from helpers.participant_page import wait_for_heading
from playwright.sync_api import expect

from adequa.formats.tables.writer import serialize_table
from adequa.studies import management, public_url
from adequa.studies.participants import admission
from adequa.studies.recruiting import campaign_status, payment_sheet
from adequa.studies.study import find_study
from browser.test_requester import sign_in

DASHBOARD = "/studies/study"
PAYMENTS = f"{DASHBOARD}/recruiting"


@pytest.fixture
def dialog_messages(page, server, store):
    """Sign `page` in, accept every confirmation dialog, and return the list of their messages."""
    messages = []
    sign_in(page, server, store).on(
        "dialog", lambda dialog: (messages.append(dialog.message), dialog.accept())
    )
    return messages


@pytest.fixture
def prolific(store, server, monkeypatch):
    public_url.save_base_url(store, server)
    with FakeProlific() as fake_service:
        monkeypatch.setenv("ADEQUA_PROLIFIC_URL", fake_service.url)
        monkeypatch.setenv("ADEQUA_PROLIFIC_TOKEN", TOKEN)
        yield fake_service
        monkeypatch.delenv("ADEQUA_PROLIFIC_TOKEN")


def create_study_with_worker(store, server, **settings):
    study = make_paid_study(store, id_parameter="wid", **settings)
    return study, Worker(server, study.link, {"wid": "ann"}).join().complete_tasks(1).state["code"]


def upload_sheet(page, store, study, button):
    content = serialize_table(payment_sheet.build_payment_sheet(store, study), ".csv")
    file = {"name": "payments.csv", "mimeType": "text/csv", "buffer": content}
    page.get_by_label("Paid from a downloaded sheet?").set_input_files(file)
    page.get_by_role("button", name=button).click()
    return file


def test_code_with_unknown_worker_id_is_flagged(page, dialog_messages, store, server):
    _, code = create_study_with_worker(store, server)
    page.goto(server + PAYMENTS)
    page.get_by_role("textbox", name="Codes").fill(f"THIEF99 {code}")
    page.get_by_role("button", name="Check codes").click()
    expect(page.get_by_role("region", name="Checked codes")).to_contain_text("wrong id")


def test_payment_sheet_of_other_study_is_rejected(page, dialog_messages, store, server):
    create_study_with_worker(store, server)
    other, _ = create_study_with_worker(store, server, name="other")
    page.goto(server + PAYMENTS)
    upload_sheet(page, store, other, "Record as paid")
    expect(page.get_by_role("alert")).to_contain_text("belongs to another study")


def test_recorded_payment_sheet_can_be_undone(page, dialog_messages, store, server):
    study, _ = create_study_with_worker(store, server)
    page.goto(server + PAYMENTS)
    file = upload_sheet(page, store, study, "Record as paid")
    expect(page.get_by_role("row", name="ann")).to_contain_text("By you")
    page.get_by_label("Paid from a downloaded sheet?").set_input_files(file)
    page.get_by_role("button", name="Undo this sheet's payments").click()
    expect(page.get_by_role("button", name="Mark paid: p1")).to_be_visible()


def test_single_payment_by_worker_id_can_be_undone(page, axe, dialog_messages, store, server):
    _, code = create_study_with_worker(store, server)
    page.goto(server + PAYMENTS)
    page.get_by_role("button", name="Mark paid: p1").click()
    expect(page.get_by_role("row", name="ann")).to_contain_text("By you")
    axe(page)
    page.get_by_role("button", name="Undo payment: p1").click()
    expect(page.get_by_role("button", name="Mark paid: p1")).to_be_visible()
    assert [f"p1 (ann, code {code}, 4 answers)" in message for message in dialog_messages] == [True, True]


def test_saving_a_lower_budget_leaves_a_study_stopped(page, dialog_messages, store, server):
    management.set_status(store, make_paid_study(store, budget=20), "stopped")
    page.goto(server + PAYMENTS)
    page.locator("#terms").get_by_label("Budget").fill("10")
    page.get_by_role("button", name="Save terms").click()
    expect(page.locator("#notice")).to_contain_text("study is still stopped")
    page.locator("#extend").get_by_label("Budget").fill("5")
    page.get_by_role("button", name="Save limits").click()
    expect(page.locator("#history")).to_contain_text("budget 5")
    expect(page.get_by_role("button", name="Resume")).to_be_visible()


def test_new_reward_shows_the_total_for_past_work_before_it_is_saved(page, store, server):
    create_study_with_worker(store, server, reward=None)
    sign_in(page, server, store).goto(server + PAYMENTS)
    page.get_by_label("Reward per task").fill("2")
    with page.expect_event("dialog") as declined:
        page.get_by_role("button", name="Save terms").click()
    assert "adds $2.00 to the pay of 1 participant" in declined.value.message
    declined.value.dismiss()
    expect(page.locator("#terms")).not_to_have_attribute("aria-busy", "true")
    assert find_study(store, "study").spec.reward is None
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Save terms").click()
    expect(page.locator("#panel-recruiting")).to_contain_text("Owed by you$2.00")


def test_unstarted_invitee_can_be_erased(page, axe, dialog_messages, store, server, home):
    admission.create_invitations(store, make_paid_study(store), ["Ann Lee", "Bo Chen", "Cy Diaz"])
    page.goto(f"{server}{DASHBOARD}/invitations")
    axe(page)
    page.get_by_role("button", name="Erase p1").click()
    expect(page.get_by_role("heading", name="2 links")).to_be_visible()
    page.goto(server + DASHBOARD)
    page.get_by_label("Find a participant").fill("chen")
    page.get_by_role("button", name="Erase p2").click()
    expect(page.get_by_text("Nobody matches.")).to_be_visible()
    assert "p1 (Ann Lee, not begun)" in dialog_messages[0]
    assert "p2 (Bo Chen, not begun)" in dialog_messages[1]
    assert b"Ann Lee" not in b"".join(path.read_bytes() for path in home.iterdir())


def test_dashboard_shows_worker_resume_link(page, new_page, dialog_messages, store, server):
    _, code = create_study_with_worker(store, server)
    page.goto(server + DASHBOARD)
    page.locator("#p1 summary").click()
    new_device = new_page()
    new_device.goto(page.get_by_label("Link of p1 for a new device").input_value())
    wait_for_heading(new_device, "Thank you")
    expect(new_device.get_by_text(code)).to_be_visible()


def test_publishing_page_uses_whole_submission_terms(page, axe, dialog_messages, store, server, prolific):
    make_paid_study(store, budget=20)
    page.goto(f"{server}{PAYMENTS}/publish")
    page.get_by_label("Tasks in a submission").fill("2")
    page.get_by_label("Minutes for a task").fill("3")
    page.get_by_role("button", name="Calculate the total").click()
    expect(page.get_by_role("region", name="Terms")).to_contain_text("2 tasks, about 6 min in all")
    axe(page)
    page.get_by_label("I agree to spend up to $20.00").check()
    page.get_by_role("button", name="Publish", exact=True).click()
    expect(page.locator("#panel-recruiting")).to_contain_text("Recruiting.")
    assert (prolific.study["reward"], prolific.study["estimated_completion_time"]) == (140, 6)


def test_dashboard_shows_that_prolific_flags_underpaying(page, dialog_messages, store, server, prolific):
    publish_study(store, study := make_paid_study(store, budget=20))
    ProlificWorker(server, prolific).join().complete_tasks(1).submit_code(minutes=30)
    campaign_status.force_sync(store, study)
    page.goto(server + DASHBOARD)
    expect(page.locator("#panel-recruiting")).to_contain_text("Prolific flags this study as underpaying")
