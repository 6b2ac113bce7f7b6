"""Follows docs/guides/localisation.md in Chromium, and checks the reviewer's page with difficult text."""

import re
from xml.sax.saxutils import escape, quoteattr

import pytest
from helpers.guides import GUIDES_DIRECTORY, Guide
from helpers.injection_payloads import MARKUP_PAYLOAD
from helpers.localisation import build_unit, build_xliff, read_sheet
from helpers.participant_page import click_button, locate_passage, wait_for_heading
from helpers.paths import REPOSITORY_ROOT
from helpers.studies import build_text_upload, make_study, run_server_process
from playwright.sync_api import expect

from adequa.studies.input_files import InputFiles
from adequa.studies.study import find_study
from browser.test_requester import sign_in

EXAMPLES_DIRECTORY = REPOSITORY_ROOT / "examples/protocols"


def start_review(page, server, store, unit, glossary, pair=("en", "de"), **settings):
    files = InputFiles(
        build_xliff(unit, pair=pair), files={"glossary": build_text_upload("source,target,note", glossary)}
    )
    study = make_study(store, files, pair=None, ratings_per_item=1, **settings)
    page.goto(f"{server}/s/{study.link}")
    for step in ("consent", "instructions"):
        page.locator(f"body[data-step={step}] #step:not([inert]) button.primary").click()
    expect(page.locator(".unit-details")).to_be_visible()


def list_overflowing_tables(page):
    return page.locator(".scroll").evaluate_all(
        "regions => regions.filter(each => each.scrollWidth > each.clientWidth).map(each => each.ariaLabel)"
    )


def test_guide_leads_from_two_files_and_a_glossary_to_the_workbook(new_page, store, axe, tmp_path):
    unused_labels = set(
        re.findall(r"\*\*(.+?)\*\*", (GUIDES_DIRECTORY / "localisation.md").read_text("utf-8"))
    )

    def use_label(label):
        unused_labels.discard(label)
        return label

    with run_server_process(
        *Guide("localisation", tmp_path).pop_arguments("serve")[1:], "--port", "0"
    ) as server:
        page, reviewer = sign_in(new_page(), server.url, store), new_page()
        page.get_by_role("link", name=use_label("Create your first study")).click()
        page.get_by_role("link", name=use_label("Skip the forecast")).click()
        page.get_by_label(use_label("Name of the study")).fill("release")
        page.get_by_role("radio", name=use_label("Localisation files")).check()
        page.get_by_role("textbox", name=use_label("Vendor")).fill("Vendor A")
        paths = [EXAMPLES_DIRECTORY / name for name in ("help.xlf", "app.xlf")]
        page.get_by_label(use_label("The vendor's files")).set_input_files(paths)
        click_button(page, use_label("Add a vendor"))
        page.get_by_role("button", name="Remove").last.click()
        page.get_by_label(use_label("Glossary")).set_input_files(EXAMPLES_DIRECTORY / "glossary.csv")
        expect(page.get_by_label(use_label("Pass threshold"))).to_be_visible()
        axe(page)
        click_button(page, use_label("Create study"))
        expect(page.locator("#notice")).to_contain_text("5 items")

        reviewer.goto(page.locator("input[readonly][value*='/s/']").first.input_value())
        click_button(reviewer, use_label("Continue"))
        wait_for_heading(reviewer, "How to review")
        axe(reviewer)
        click_button(reviewer, use_label("Start reviewing"))
        for number in range(1, 6):
            wait_for_heading(reviewer, f"Translation {number} of 5")
            key = reviewer.locator(".key dd").text_content()
            if key == "help.sharing":
                expect(reviewer.locator(".issues li").first).to_have_text(
                    "Missing from the translation: <link1>"
                )
                expect(reviewer.locator(".note dd")).to_have_text("The link opens the settings page.")
                expect(reviewer.locator(".approved")).to_have_text(
                    ["Freigabeeinstellungen", "Arbeitsbereich"]
                )
                locate_passage(reviewer, "source").locator(".code").first.click()
                reviewer.get_by_role("radio", name="Major").check()
                locate_passage(reviewer).get_by_text("Arbeitsplatz").click()
                reviewer.get_by_label("Category of: Arbeitsplatz").select_option(label="Wrong term")
                reviewer.get_by_role("radio", name="Minor").last.check()
                for label, text in (
                    ("Corrected text", "Öffnen Sie <link1>sie</link1>."),
                    ("Comment", "See the glossary."),
                ):
                    reviewer.get_by_text(use_label(label)).click()
                    reviewer.get_by_role("textbox", name=label).fill(text)
                source, glossary = (
                    reviewer.locator(f".source .{name}").bounding_box() for name in ("body", "glossary")
                )
                assert glossary["y"] > source["y"]
                axe(reviewer)
            click_button(
                reviewer, use_label("Done" if key in ("help.sharing", "help.contact") else "No errors")
            )
        click_button(reviewer, use_label("Submit review"))
        wait_for_heading(reviewer, "Thank you")
        expect(reviewer.locator(".completion")).to_have_count(0)

        page.reload()
        expect(page.get_by_text("Vendor A fails.").first).to_be_visible()
        axe(page)
        with page.expect_download() as download:
            page.get_by_role("link", name=use_label("Results for Excel")).click()
        workbook = download.value.path().read_bytes()
        expect(page.locator("#items th.number")).to_have_text("Penalty points")
        expect(page.locator("#items td.number")).to_have_text(["6.00", "0.00", "5.00", "0.00", "0.00"])
        page.set_viewport_size({"width": 360, "height": 740})
        assert list_overflowing_tables(page) == []
        page.get_by_role("link", name="View report").click()
        expect(page.get_by_role("heading", name="Scorecard by file")).to_be_visible()
        assert list_overflowing_tables(page) == []

    # 10 + 6 + 7 + 2 + 4 source words, and 5 + 1 + 5 penalty points.
    [card] = read_sheet(workbook, "Scorecard")
    assert (card["Source words"], card["Score"], card["Verdict"]) == (29, 62.07, "fail")
    errors = read_sheet(workbook, "Errors")
    assert [(row["File"], row["Unit id"], row["Marked text"], row["Error type"]) for row in errors] == [
        ("help.xlf", "help.sharing", "<link1>", "Design and markup/Markup tag"),
        ("help.xlf", "help.sharing", "Arbeitsplatz", "Terminology/Wrong term"),
        ("help.xlf", "help.contact", "Write to us if you need help.", "Accuracy/Omission"),
    ]
    assert (errors[0]["Correction"], errors[0]["Comment"]) == (
        "Öffnen Sie <link1>sie</link1>.",
        "See the glossary.",
    )
    assert not unused_labels


def test_form_takes_several_vendors_with_equal_file_names(page, server, store):
    sign_in(page, server, store).goto(f"{server}/new")
    page.get_by_label("Name of the study").fill("tender")
    page.get_by_role("radio", name="Localisation files").check()
    click_button(page, "Add a vendor")
    for index, vendor in enumerate("AB"):
        page.get_by_role("textbox", name="Vendor").nth(index).fill(vendor)
        file = {
            "name": "app.xlf",
            "mimeType": "text/xml",
            "buffer": build_xliff(build_unit("Save", vendor)).content,
        }
        page.get_by_label("The vendor's files").nth(index).set_input_files(file)
    click_button(page, "Create study")
    expect(page.locator("#notice")).to_contain_text("Systems: A, B.")
    assert find_study(store, "tender").spec.protocol == "lqa"


def test_hostile_tags_notes_and_terms_stay_text(page, server, store):
    text, tag = escape(MARKUP_PAYLOAD), '<img src="x" onerror="pwn()">'
    unit = build_unit(
        f'Save <ph id="1">{escape(tag)}</ph>',
        text,
        1,
        f"resname={quoteattr(MARKUP_PAYLOAD)}",
        f"<note>{text}</note>",
    )
    start_review(page, server, store, unit, "save,<pwn>,<pwn pwn=1>")
    expect(page.locator(".key dd, .note dd")).to_have_text([MARKUP_PAYLOAD] * 2)
    expect(page.locator(".glossary dd")).to_have_text(["<pwn>", "<pwn pwn=1>"])
    locate_passage(page, "source").locator(".code").click()
    expect(page.locator(".quote")).to_have_text(tag)
    expect(locate_passage(page)).to_have_text(MARKUP_PAYLOAD)
    expect(page.locator("pwn, [pwn], .item img")).to_have_count(0)


def test_keyboard_moves_over_a_tag_in_one_step(page, server, store):
    start_review(
        page, server, store, build_unit("Save", '😀 <x id="1" equiv-text="{{a b}}"/> gut'), "save,sichern,"
    )
    locate_passage(page).focus()
    for key in ("ArrowRight", "Space"):
        page.keyboard.press(key)
    expect(page.locator(".quote")).to_have_text("{{a b}}")


@pytest.mark.parametrize("is_phone", [False, True])
def test_right_to_left_text_keeps_its_tags_in_reading_order(new_page, server, store, axe, is_phone):
    page = new_page(phone=is_phone)
    unit = build_unit(
        'Open <g id="1">the file</g> %s now',
        'افتح <g id="1">الملف</g> %s الآن',
        1,
        'maxwidth="9" size-unit="char"',
    )
    start_review(page, server, store, unit, "file,ملف,", ("en", "ar"), interface_language="ar")
    offsets = [code.bounding_box()["x"] for code in locate_passage(page).locator(".code").all()]
    assert len(offsets) == 3
    assert offsets == sorted(offsets, reverse=True)
    axe(page)
