"""The guide "Which engine to buy": its command as written, then each of its buttons in its order."""

import random
import re
import subprocess
import sys

import polars as pl
import pytest
from helpers.fake_prolific import TOKEN, FakeProlific
from helpers.guides import GUIDES_DIRECTORY, Guide
from helpers.paid_studies import ProlificWorker, Worker
from helpers.participant_page import click_button, wait_for_heading
from helpers.workbooks import ENGINES, build_engines_workbook
from playwright.sync_api import expect

from adequa.studies.study import find_study

NAME = "Engine for Spanish"


@pytest.fixture
def prolific(monkeypatch):
    with FakeProlific(None) as fake_service:
        monkeypatch.setenv("ADEQUA_PROLIFIC_URL", fake_service.url)
        monkeypatch.setenv("ADEQUA_PROLIFIC_TOKEN", TOKEN)
        yield fake_service


@pytest.fixture
def sign_in_link(store, prolific, tmp_path):
    guide = Guide("engines", tmp_path)
    line = [sys.executable, "-m", "adequa", *guide.pop_arguments("serve"), "--port", "0"]
    assert guide.pending_commands == []
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield next(
                match[0] for text in process.stdout if (match := re.search(r"http\S+/sign-in/\S+", text))
            )
        finally:
            process.kill()


def test_engines_guide_runs_end_to_end(page, axe, store, prolific, sign_in_link):
    button_labels = re.findall(
        r"\*\*(.+?)\*\*", (GUIDES_DIRECTORY / "engines.md").read_text(encoding="utf-8")
    )

    def click_next_button(words):
        assert button_labels.pop(0) == words
        page.locator("main, .preview").locator("a, button").filter(
            has_text=re.compile("^" + words.replace(" ", r"\s") + "$")
        ).first.click()

    def download_file(words):
        with page.expect_download() as started:
            click_next_button(words)
        return started.value.path().read_bytes()

    site, workbook = sign_in_link.partition("/sign-in")[0], build_engines_workbook(100)
    page.on("dialog", lambda dialog: dialog.accept())
    page.goto(sign_in_link)
    click_next_button("Create your first study")
    entered = {
        "Source language": "English",
        "Target language": "Spanish",
        "Sentences": "100",
        "Engines or": "3",
    }
    for label, text in (entered | {"Budget": "300"}).items():
        page.get_by_label(label).fill(text)
    click_next_button("Forecast")
    expect(page.locator("#forecast")).to_contain_text("enough to tell apart systems that differ by 0.")
    click_next_button("Continue with this plan")
    page.get_by_label("Name of the study").fill(NAME)
    file = {"name": workbook.name, "mimeType": "application/octet-stream", "buffer": workbook.content}
    page.locator("[name=items]").set_input_files(file)
    expect(page.get_by_role("status")).to_contain_text("100 sentences in 3 systems")
    page.get_by_role("checkbox", name="Microsoft").uncheck()
    expect(page.locator(".sample th")).to_have_text(["Source", "DeepL", "Google"])
    page.get_by_role("checkbox", name="Microsoft").check()
    expect(page.locator(".sample th")).to_have_text(["Source", *ENGINES])
    axe(page)
    click_next_button("Create study")

    click_next_button("Preview")
    click_button(page, "I agree")
    wait_for_heading(page, "How to rate")
    page.locator("button.primary").click()
    page.get_by_role("radio").first.wait_for()
    for question in page.locator("fieldset").all():
        question.get_by_role("radio").first.check()
    click_button(page, "Submit answers")
    expect(page.locator(".passage.translation")).to_contain_text("Frase")
    assert not re.search("|".join(ENGINES), page.content())
    click_next_button("Back to the study")
    click_next_button("Rehearse")
    expect(page.locator("#answer")).to_contain_text("from simulated raters")
    click_next_button("Clear the rehearsal")

    click_next_button("Invite people")
    page.get_by_label("Names, one per line").fill("First reviewer")
    click_next_button("Make links")
    link = page.get_by_label("Link of").first.input_value().rpartition("/")[2]
    page.get_by_role("link", name=NAME).click()
    click_next_button("Publish on Prolific…")
    page.get_by_label("I agree to spend up to $300.00").check()
    click_next_button("Publish")
    expect(page.locator("#panel-recruiting")).to_contain_text("Recruiting. Places are added")

    study, rng = find_study(store, NAME), random.Random(0)
    # A Prolific submission holds two tasks, and so early in a study a verdict needs more than four raters.
    raters = [Worker(site, link, {}), *(ProlificWorker(site, prolific) for _ in range(7))]
    assert raters[0].join().state["step"] == "task"  # an invited reviewer skips the language test
    for rater in raters[1:]:
        rater.join().take_screening_test(store, study, passes=True)
    for rater in raters:
        for _ in range(4):
            if rater.state["step"] == "task":
                rater.rate_task(
                    lambda item: rng.choice((4, 5) if "versión 0" in item["translation"] else (2, 3))
                )
    expect(page.locator(".advice .verdict")).to_have_text("Choose DeepL.")
    axe(page)

    click_next_button("Payments and codes")
    click_next_button("Mark paid")
    expect(page.get_by_role("row", name="First reviewer")).to_contain_text("By you")
    page.get_by_role("link", name=NAME).click()
    report = download_file("Download report").decode()
    assert ("Choose DeepL." in report, "First reviewer" in report) == (True, False)
    sheets = pl.read_excel(download_file("Results for Excel"), sheet_id=0)
    assert (sheets["Answer"][NAME][0], sheets["Systems"]["System"][0]) == ("Choose DeepL.", "DeepL")
    assert sheets["Sentences"]["Ratings"].sum() == sheets["Systems"].head(3)["Ratings"].sum()
    assert button_labels == []
