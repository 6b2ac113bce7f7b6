"""A campaign of two language pairs, from the owner's files to finished workloads, in Chromium."""

from typing import NamedTuple

import pytest
from helpers.campaigns import (
    SCORES_BY_SYSTEM,
    assert_documents_are_complete,
    load_campaign_ratings,
    write_test_set,
)
from helpers.participant_page import click_button, join_study
from helpers.requester_client import create_sign_in_token
from playwright.sync_api import expect

from adequa.studies.study import find_study

PASSWORD = "correct horse battery"
# The first document is longer than a task of sentences.
LENGTHS = (11, 2, 3, 2, 4, 3)


class Pair(NamedTuple):
    target: str
    protocol: str
    systems: tuple[str, ...]
    quotas: dict[str, int]


PAIRS = {
    "en-de": Pair("de", "cesa", tuple(SCORES_BY_SYSTEM)[:3], {"First rater": 46, "Second rater": 20}),
    "en-cs": Pair("cs", "esa", tuple(SCORES_BY_SYSTEM)[:2], {"Third rater": 30, "Fourth rater": 11}),
}


def create_study(page, name, pair, directory):
    write_test_set(directory, pair.target, LENGTHS, pair.systems)
    page.get_by_role("link", name="Add a study").click()
    page.get_by_label("Name of the study").fill(name)
    page.get_by_label("Source language", exact=True).fill("en")
    page.get_by_label("Target language").fill(pair.target)
    page.get_by_role("radio", name="Text files").check()
    page.get_by_label("Source sentences").set_input_files(directory / "source.en")
    page.get_by_label("Several systems at once").set_input_files(sorted(directory.glob("systems/*.txt")))
    page.get_by_text("References and documents").click()
    page.get_by_label("Reference translations").set_input_files(directory / f"reference.{pair.target}")
    page.get_by_label("Each line's document id").set_input_files(directory / f"{name}.docs")
    page.get_by_label("Protocol").select_option(pair.protocol)
    if pair.protocol != "cesa":
        page.get_by_text("What raters see, and hidden checks").click()
        page.get_by_label("Rate whole documents").check()
    page.get_by_text("How many ratings").click()
    page.get_by_role("radio", name="A fixed number").check()
    page.locator("[name=ratings_per_item]").fill("1")
    click_button(page, "Create study")


def invite_annotators(page, quotas):
    """Upload `quotas` as a list, and return the annotators' tokens."""
    page.get_by_role("link", name="Workloads, speed and quality").click()
    content = "name,quota\n" + "".join(f"{name},{quota}\n" for name, quota in quotas.items())
    page.get_by_label("List of annotators").set_input_files(
        {"name": "annotators.csv", "mimeType": "text/csv", "buffer": content.encode()}
    )
    click_button(page, "Save the list")
    expect(page.locator("#annotators tbody tr")).to_have_count(len(quotas))
    page.get_by_role("link", name="Personal links").click()
    links = [page.get_by_role("row", name=name).get_by_role("textbox").input_value() for name in quotas]
    return [link.rpartition("/")[2] for link in links]


def finish_document(page):
    """Assert that the page has a whole document, score it by keyboard and submit it."""
    sources = page.locator("li.segment").all_text_contents()
    indices = [int(text.partition(", sentence ")[2].partition(".")[0]) for text in sources]
    document = int(sources[0].partition("Document ")[2].partition(",")[0])
    assert indices == list(range(LENGTHS[document]))
    systems = [text.split()[1] for text in page.locator(".markable").all_text_contents()]
    for system in systems * len(indices):
        page.keyboard.type(str(SCORES_BY_SYSTEM[system]))
        page.keyboard.press("Enter")
    first_row = page.locator("li.segment").first.element_handle()
    click_button(page, "Finish document")
    first_row.wait_for_element_state("hidden")


def finish_workload(page, server, token):
    join_study(page, server, token)
    last_page = page.get_by_role("heading", name="Thank you")
    while True:
        page.locator("#step:not([inert]) li.segment").first.or_(last_page).wait_for()
        if last_page.is_visible():
            return
        finish_document(page)


@pytest.mark.slow
def test_four_annotators_finish_a_project_of_two_pairs(new_page, server, store, tmp_path):
    owner, viewer = new_page(), new_page()
    owner.goto(f"{server}/sign-in/{create_sign_in_token(store)}")
    owner.get_by_role("link", name="Account").click()
    owner.get_by_role("link", name="New project").click()
    owner.get_by_label("Name of the project").fill("Campaign")
    click_button(owner, "Create project")
    owner.get_by_role("link", name="Add a study").wait_for()
    project_url, tokens = owner.url, []
    for name, pair in PAIRS.items():
        create_study(owner, name, pair, tmp_path / name)
        tokens += invite_annotators(owner, pair.quotas)
        owner.goto(project_url)
    owner.get_by_role("link", name="Members (1)").click()
    click_button(owner, "Make the link")
    link = owner.get_by_label("Invitation link").input_value()

    viewer.goto(server + link[link.index("/join/") :])
    viewer.get_by_label("Choose a name").fill("colleague")
    viewer.get_by_label("Choose a password").fill(PASSWORD)
    viewer.get_by_label("Confirm the password").fill(PASSWORD)
    click_button(viewer, "Create account and join")
    expect(viewer.get_by_text("2 studies · your role is viewer")).to_be_visible()

    for token in tokens:
        finish_workload(new_page(), server, token)

    for name, pair in PAIRS.items():
        ratings = load_campaign_ratings(store, find_study(store, name))
        assert_documents_are_complete(ratings, LENGTHS, pair.systems)
        assert ratings.n_unique(["document", "rater"]) == ratings["document"].n_unique()
        viewer.goto(project_url)
        expect(viewer.locator(".study", has_text=name).locator(".result")).to_contain_text("ONLINE-A")
        viewer.get_by_role("link", name=name).click()
        viewer.get_by_role("link", name="Workloads, speed and quality").click()
        for number, (annotator, quota) in enumerate(pair.quotas.items(), 1):
            rating_count = ratings.filter(rater=f"p{number}").height
            assert abs(rating_count - quota) <= max(LENGTHS)
            expect(viewer.locator(f"#p{number}")).to_contain_text(f"{rating_count} of {rating_count}")
            assert annotator not in viewer.content()
