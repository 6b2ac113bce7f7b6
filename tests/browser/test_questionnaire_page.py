from pathlib import Path

from helpers.participant_page import get_completion_code, join_study, locate_passage
from helpers.studies import make_study
from playwright.sync_api import expect

from adequa.reports.questionnaire import reporter
from adequa.studies.input_files import InputFiles

EXAMPLE = Path(__file__).parents[2] / "examples" / "questionnaire" / "study.toml"


def test_example_is_graded_by_keyboard(store, server, page, axe):
    study = make_study(store, InputFiles(EXAMPLE))
    join_study(page, server, study.link)
    axe(page)
    for _ in range(3):
        text = locate_passage(page).text_content()
        expect(page.get_by_role("radiogroup")).to_have_count(12)
        page.keyboard.type("1" * 12 if "up in arms at first" in text else "3333" + "1" * 8)
        page.keyboard.press("Enter")
        expect(page.get_by_text(text, exact=True)).to_have_count(0)
    assert get_completion_code(page)
    results = reporter.compute_questionnaire_results(store, study)
    assert results.profile.systems.select("system", "distance").rows() == [
        ("Alder", 0),
        ("Birch", 1),
        ("Cedar", 1),
    ]
    page.goto("about:blank")
    page.set_content(results.to_html())
    expect(page.get_by_text("Alder is closest to the ideal")).to_be_visible()
