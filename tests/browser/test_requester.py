"""Tests of the requester's pages in Chromium. A script error or a CSP violation fails the test."""

import csv

from helpers.requester_client import Requester, create_sign_in_token, list_routes
from helpers.studies import Rater, build_sample_inputs, build_text_upload, make_study
from playwright.sync_api import expect

from adequa.studies import management
from adequa.studies.input_files import InputFiles
from adequa.studies.participants import admission
from adequa.studies.study import find_study

MARKUP = '<img src=x onerror=alert(1)> x<y <unk> AT&amp;T "q" {{7*7}}'


def sign_in(page, server, store):
    page.goto(f"{server}/sign-in/{create_sign_in_token(store)}")
    expect(page.get_by_role("heading", name="Studies", exact=True)).to_be_visible()
    return page


def build_file_payload(name, *texts):
    return {"name": name, "mimeType": "text/plain", "buffer": build_text_upload(*texts).content}


def test_requester_workflow_runs_end_to_end(new_page, server, store):
    page = sign_in(new_page(permissions=["clipboard-read", "clipboard-write"]), server, store)
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("link", name="Create your first study").click()
    page.get_by_role("link", name="Skip the forecast").click()
    page.get_by_label("Source language", exact=True).fill("Spanish")
    page.get_by_label("Target language").fill("English")
    page.get_by_text("How many ratings").click()
    page.get_by_role("radio", name="A fixed number").check()
    page.get_by_label("Ratings per item", exact=True).fill("3")
    page.get_by_label("Name of the study").fill("Which engine")
    page.get_by_role("radio", name="Text files").check()
    page.get_by_label("Source sentences").set_input_files(
        build_file_payload("src.txt", *(f"Frase {n}" for n in range(4)))
    )
    page.get_by_role("button", name="Add a system").click()
    for index, (name, length) in enumerate([("good", 4), ("fair", 4), ("poor", 3)]):
        texts = (f"{name} {n}" for n in range(length))
        page.get_by_label("A system's translations").nth(index).set_input_files(
            build_file_payload(f"{name}.txt", *texts)
        )
    page.get_by_text("Who may take part").click()
    page.get_by_label("Language test").select_option("false")
    page.get_by_role("button", name="Create study").click()
    expect(page.get_by_role("alert")).to_contain_text("poor.txt")
    # The other files and fields are preserved.
    page.get_by_label("A system's translations").last.set_input_files(build_file_payload("poor.txt", *"abcd"))
    page.get_by_role("button", name="Create study").click()
    expect(page.locator("#notice")).to_contain_text("Created with 12 items")
    page.get_by_role("button", name="Copy").click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    link = page.evaluate("navigator.clipboard.readText()").rpartition("/")[2]

    limit = page.get_by_label("Maximum ratings in total")
    limit.fill("50")
    # The page must keep the field in the viewport without the browser's scroll anchoring.
    page.evaluate("document.documentElement.style.overflowAnchor = 'none'")
    for _ in range(3):
        rater = Rater(server, link).join()
        rater.rate_all_tasks(lambda item: 5 if "good" in str(item) else 2, survey={"comments": "Fine"})
    expect(page.locator("#answer")).to_contain_text("good is the best system")
    expect(limit).to_be_focused()
    expect(limit).to_have_value("50")
    expect(limit).to_be_in_viewport()
    page.get_by_role("button", name="Save limits").click()
    expect(page.locator("#progress")).to_contain_text("Ratings left14")

    page.locator("#p1 summary").click()
    page.get_by_role("button", name="Exclude p2").click()
    expect(page.get_by_role("button", name="Include p2")).to_be_focused()
    expect(page.locator("#p1 dd")).to_be_visible()
    page.locator("#items").get_by_text("Next").click()
    expect(page.locator("#items")).to_contain_text("11 to 12 of 12")
    page.get_by_label("Search", exact=True).fill("fair")
    expect(page.locator("#items tbody th")).to_have_text([f"fair:{n}" for n in range(1, 5)])
    page.get_by_role("button", name="Stop").click()
    expect(page.locator("h1")).to_contain_text("Stopped")
    assert find_study(store, "Which engine").status == "stopped"

    with page.expect_download() as download:
        page.get_by_role("link", name="Export as CSV").click()
    assert download.value.suggested_filename == "Which engine.csv"
    with download.value.path().open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert {row["rater"] for row in rows if row["excluded"] == "true"} == {"p2"}
    page.get_by_role("link", name="View report").click()
    expect(page.locator(".verdict").first).to_have_css("font-weight", "600")
    page.go_back()
    page.get_by_role("button", name="Delete study").click()
    expect(page.get_by_role("link", name="Create your first study")).to_be_visible()


def test_requester_pages_render_user_text_literally(page, server, store):
    system = "<b>A</b>"
    study = make_study(
        store,
        InputFiles(
            source=build_text_upload(MARKUP),
            systems={system: build_text_upload(MARKUP), "B": build_text_upload("b")},
        ),
        survey=True,
    )
    Rater(server, admission.create_invitations(store, study, [MARKUP])[0].token).join().rate_all_tasks(
        survey={"comments": MARKUP}
    )
    sign_in(page, server, store).goto(f"{server}/studies/study")
    expect(page.locator("#items tbody td").nth(1)).to_have_text(MARKUP)
    expect(page.locator("#p1 dd")).to_have_text([MARKUP, MARKUP])
    expect(page.locator("#answer svg").first).to_contain_text(system)
    for path in ("?search=" + MARKUP + "&person=" + MARKUP, "", "/invitations", "/report"):
        page.goto(f"{server}/studies/study{path}")
        expect(page.locator("main :is(img, b, unk)")).to_have_count(0)


def test_dashboard_layout_adapts_to_viewport(new_page, server, store, axe):
    systems = [f"a-rather-long-name-of-engine-{n}" for n in range(6)]
    study = make_study(store, build_sample_inputs(2, systems), invited_steps=["survey", "code"])
    for participant in admission.create_invitations(store, study, ["first", "second"]):
        Rater(server, participant.token).join().rate_all_tasks(
            lambda item: 1 + len(str(item)) % 5, {"comments": "x" * 200}
        )
    management.share_report(store, study, shared=True)
    desktop, phone = new_page(viewport={"width": 1440, "height": 900}), new_page(phone=True)
    owner = Requester(server, store)
    paths = {path.replace("{name}", "study") for method, path in list_routes(store) if method == "GET"}
    # The report's layout has its own tests. The dashboard is loaded last, for the assertions below.
    paths -= {"/studies/study/report", "/studies/study"}
    pages = [
        path
        for path in sorted(paths)
        if "{" not in path and "." not in path and "<main" in owner.get(path).text
    ]
    assert {"/", "/new", "/sign-in", "/studies/study/invitations"} <= set(pages)
    for page in (desktop, phone):
        sign_in(page, server, store)
        for path in (*pages, "/nothing", "/studies/study"):
            page.goto(server + path)
            page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
            if path == "/new":
                page.get_by_role("radio", name="Text files").check()
                page.get_by_label("Language test").select_option("own")
            axe(page)
    desktop.locator("#answer table").first.scroll_into_view_if_needed()
    for system in systems:
        expect(desktop.locator("#answer tr", has_text=system).first).to_be_in_viewport(ratio=0.99)
    assert phone.evaluate("innerWidth") == phone.viewport_size["width"]
    source, translation = (phone.locator("#items tbody td").nth(n).bounding_box() for n in (0, 1))
    assert source["x"] == translation["x"]
    assert translation["width"] > 250
