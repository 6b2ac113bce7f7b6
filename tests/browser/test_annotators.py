"""The annotators' page, and an invited annotator's last page."""

import pytest
from helpers.requester_client import Requester
from helpers.studies import Rater, build_sample_inputs, make_study
from playwright.sync_api import expect

from adequa.application.links import list_invitations


@pytest.mark.parametrize("phone", [False, True])
def test_an_owner_uploads_a_list_and_moves_work(server, store, new_page, axe, phone):
    study, page = (
        make_study(store, build_sample_inputs(60), ratings_per_item=1, checks=True),
        new_page(phone=phone),
    )
    cookies = Requester(server, store).client.cookies
    page.context.add_cookies(
        [{"name": name, "value": value, "url": server} for name, value in cookies.items()]
    )
    page.goto(f"{server}/studies/study")
    page.get_by_role("link", name="Workloads, speed and quality").click()
    content = b"Name;Quota\nFirst reviewer;40\nSecond reviewer;60\nThird reviewer;20\n"
    page.get_by_label("List of annotators").set_input_files(
        {"name": "team.csv", "mimeType": "text/csv", "buffer": content}
    )
    page.get_by_label("Overlap, in percent").fill("50")
    page.get_by_role("button", name="Save the list").click()
    expect(page.locator("#p2")).to_contain_text("0 of 60")
    for invitation in list_invitations(store, study, "")[:2]:
        Rater(server, invitation.link.removeprefix("/s/")).join().rate_all_tasks(
            lambda item: 1 + sum(item["translation"].encode()) % 5
        )
    page.reload()
    page.get_by_role("combobox", name="To").select_option("p1")
    page.get_by_role("button", name="Move the work").click()
    expect(page.get_by_role("status").first).to_contain_text("from p3 to p1")
    expect(page.locator("#p2")).to_contain_text("60 of 60")
    axe(page)


def test_an_invited_annotator_sees_no_completion_code(server, store, page):
    study = make_study(store, build_sample_inputs(2))
    Requester(server, store).submit_form(
        "/studies/study/invitations/workloads", annotator="Reviewer", quota="4"
    )
    link = list_invitations(store, study, "")[0].link
    Rater(server, link.removeprefix("/s/")).join()
    page.goto(server + link)
    page.get_by_role("button", name="Stop for now").click()
    page.get_by_role("dialog").get_by_role("button").last.click()
    expect(page.get_by_text("You have finished.")).to_be_visible()
    expect(page.get_by_text("completion code")).to_have_count(0)
