"""Correcting the proposed mapping of a table in the form, in Chromium."""

import polars as pl
import pytest
from helpers.item_tables import WIDE, build_upload, build_workbook
from helpers.requester_client import create_sign_in_token
from playwright.sync_api import expect

from adequa.studies.study import find_study


@pytest.fixture
def page(new_page, server, store):
    page = new_page()
    page.goto(f"{server}/sign-in/{create_sign_in_token(store)}")
    expect(page.get_by_role("heading", name="Studies", exact=True)).to_be_visible()
    page.goto(f"{server}/new?pair=de-en")
    page.get_by_label("Name of the study").fill("mapped")
    return page


def choose_files(page, *uploads):
    files = [{"name": each.name, "mimeType": "text/plain", "buffer": each.content} for each in uploads]
    page.locator("[name=items]").set_input_files(files)


def create_study(page):
    page.get_by_role("button", name="Create study").click()
    expect(page.get_by_text("Created with")).to_be_visible()


def test_user_selection_resolves_ambiguous_column(page, store, axe):
    choose_files(page, build_upload(WIDE.rename({"C": "context"})))
    expect(page.get_by_role("alert")).to_contain_text("'context' has the header of a note")
    axe(page)
    page.get_by_role("button", name="'context' is a system").click()
    expect(page.locator(".sample th")).to_have_text(["Source", "A", "B", "context"])
    page.get_by_text("Name the columns").click()
    page.locator("select[name=column_reference]").select_option("B")
    expect(page.get_by_role("status")).to_contain_text("One column is the reference translation.")
    expect(page.locator(".sample th")).to_have_text(["Source", "A", "context"])
    create_study(page)
    assert find_study(store, "mapped").size == 6


def test_column_role_can_be_toggled(page, store, axe):
    frame = WIDE.unpivot(index="source", variable_name="provider", value_name="translation")
    choose_files(page, build_upload(frame.with_columns(Batch=pl.lit("May"))))
    page.get_by_role("button", name="'provider' names the systems").click()
    expect(page.get_by_role("status")).to_contain_text("3 sentences in 3 systems")
    system = page.locator("select[name=column_system]")
    expect(system).to_have_value("provider")
    axe(page)
    system.select_option(label="No column")
    expect(page.get_by_role("status")).to_contain_text("Not rated: provider, Batch")
    create_study(page)
    assert find_study(store, "mapped").size == 9


def test_hidden_column_is_unchecked_in_multi_file_preview(page, store):
    choose_files(page, build_workbook(WIDE.drop("C"), "B"), build_upload(WIDE["source", "C"]))
    expect(page.locator(".sample th")).to_have_text(["Source", "A", "C"])
    page.get_by_role("checkbox", name="B (hidden)").check()
    expect(page.locator(".sample th")).to_have_text(["Source", "A", "B", "C"])
    create_study(page)
    assert find_study(store, "mapped").size == 9
