"""The forecast as the first step of a new study, in a real browser."""

import pytest
from helpers.requester_client import create_sign_in_token
from playwright.sync_api import expect


@pytest.mark.parametrize("phone", [False, True])
def test_forecast_plan_prefills_creation_form(new_page, axe, store, server, phone):
    page = new_page(phone=phone)
    page.goto(f"{server}/sign-in/{create_sign_in_token(store)}")
    page.get_by_role("navigation").get_by_role("link", name="New study").click()
    page.get_by_label("Source language").fill("English")
    page.get_by_label("Target language").fill("Spanish")
    page.get_by_label("Every item's score").check()
    page.get_by_label("Sentences").fill("100")
    page.get_by_label("Engines or systems").fill("3")
    page.get_by_label("Budget").fill("210")
    page.get_by_role("button", name="Forecast").click()
    expect(page.locator("#forecast")).to_contain_text("from an expert's score")
    expect(page.get_by_role("img")).to_have_count(2)
    axe(page)
    page.get_by_role("link", name="Continue with this plan").click()
    expect(page.locator("[name=budget]")).to_have_value("210.00")
    expect(page.get_by_label("Target language")).to_have_value("Spanish")
