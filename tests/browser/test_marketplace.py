"""The entry and completion pages of marketplace participants, in Chromium."""

from helpers.paid_studies import Worker, make_paid_study
from helpers.participant_page import wait_for_heading
from playwright.sync_api import expect

from adequa.studies.recruiting.payment_sheet import find_personal_link


def test_completion_page_links_to_marketplace_with_code(page, axe, store, server):
    study = make_paid_study(
        store, id_parameter="wid", completion_url=f"{server}/back?code={{code}}&id={{id}}"
    )
    code = Worker(server, study.link, {"wid": "ann"}).join().complete_tasks(1).state["code"]
    page.goto(f"{server}/s/{find_personal_link(store, study, 'ann').rpartition('/')[2]}")
    wait_for_heading(page, "Thank you")
    axe(page)
    page.route("**/back?*", lambda route: route.fulfill(body="Back at the marketplace"))
    page.get_by_role("link", name="Complete your submission").click()
    expect(page).to_have_url(f"{server}/back?code={code}&id=ann")


def test_participant_from_another_country_sees_the_restriction(page, store, server):
    page.goto(f"{server}/s/{make_paid_study(store, countries='ES').link}")
    wait_for_heading(page, "This study is not open")
    expect(page.get_by_text("It is not offered in your region.")).to_be_visible()
    expect(page.get_by_role("button", name="I agree")).to_have_count(0)
