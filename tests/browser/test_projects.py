"""Tests of the project pages in Chromium."""

import pytest
from helpers.requester_client import create_sign_in_token
from helpers.studies import Rater, make_study
from playwright.sync_api import expect

from adequa.studies.study import find_study

PASSWORD = "correct horse battery"
ITEMS = "source,alpha,beta\n" + "".join(
    f"Sentence {n} here,Guter Satz {n},Schlechter Satz {n}\n" for n in range(8)
)


@pytest.mark.slow
def test_owner_creates_project_and_colleague_joins_as_viewer(new_page, server, store, axe):
    owner, colleague = new_page(), new_page(phone=True)
    owner.on("dialog", lambda dialog: dialog.accept())
    owner.goto(f"{server}/sign-in/{create_sign_in_token(store)}")
    owner.get_by_role("link", name="Account").click()
    owner.get_by_role("link", name="New project").click()
    owner.get_by_label("Name of the project").fill("Campaign")
    owner.get_by_role("button", name="Create project").click()
    owner.get_by_role("link", name="Add a study").click()
    owner.get_by_label("Name of the study").fill("en-de")
    owner.get_by_label("Source language", exact=True).fill("English")
    owner.get_by_label("Target language").fill("German")
    upload = {"name": "items.csv", "mimeType": "text/csv", "buffer": ITEMS.encode()}
    owner.locator("input[name=items]").set_input_files(upload)
    owner.get_by_text("Who may take part").click()
    owner.get_by_label("Language test").select_option("false")
    owner.get_by_role("button", name="Create study").click()
    expect(owner.get_by_role("link", name="← Campaign")).to_be_visible()
    expect(owner.get_by_role("link", name="View report")).to_be_visible()
    for _ in range(3):
        rater = Rater(server, find_study(store, "en-de").link).join()
        rater.rate_all_tasks(lambda item: 5 if "Guter" in str(item) else 2, {"comments": "private remark"})

    make_study(store, name="es-en")
    owner.goto(f"{server}/studies/es-en")
    owner.get_by_role("link", name="Work on it with colleagues").click()
    axe(owner)
    owner.get_by_role("button", name="Move", exact=True).click()
    owner.get_by_role("link", name="Members (1)").click()
    owner.get_by_role("button", name="Make the link").click()
    link = owner.get_by_label("Invitation link").input_value()
    axe(owner)

    colleague.goto(server + link[link.index("/join/") :])
    axe(colleague)
    colleague.get_by_label("Choose a name").fill("colleague")
    colleague.get_by_label("Choose a password").fill(PASSWORD)
    colleague.get_by_label("Confirm the password").fill(PASSWORD)
    colleague.get_by_role("button", name="Create account and join").click()
    expect(colleague.get_by_text("2 studies · your role is viewer")).to_be_visible()
    expect(colleague.locator(".study", has_text="en-de").locator(".result")).to_contain_text("alpha")
    axe(colleague)
    colleague.get_by_role("link", name="en-de").click()
    expect(colleague.get_by_role("link", name="View report")).to_be_visible()
    expect(colleague.locator("main button")).to_have_count(0)
    assert "private remark" not in colleague.content()
    axe(colleague)

    owner.get_by_role("link", name="← Campaign").click()
    owner.get_by_role("link", name="Members (2)").click()
    owner.get_by_role("button", name="Remove colleague").click()
    expect(owner.get_by_role("button", name="Remove colleague")).to_have_count(0)
    assert colleague.reload().status == 404
