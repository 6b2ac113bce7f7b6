"""Checks the manual's links."""

import re
from pathlib import Path
from urllib.parse import unquote

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]


def read_prose(page):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text(encoding="utf-8"))


def list_anchors(page):
    """Return the page's anchors in GitHub's format, which numbers repeated headings."""
    titles = [re.sub(r"\]\([^)]*\)", "", title) for title in re.findall(r"(?m)^#+ +(.*\S)", read_prose(page))]
    slugs = [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
    return {f"{slug}-{n}" if (n := slugs[:index].count(slug)) else slug for index, slug in enumerate(slugs)}


def list_relative_links(page):
    without_code = re.sub(r"`[^`\n]*`", "", read_prose(page))
    inline = re.findall(r"\]\(([^)\s]+)", without_code)
    reference_links = re.findall(r"(?m)^\[[^\]]+\]: +(\S+)", without_code)
    return [unquote(link) for link in inline + reference_links if not re.match(r"[a-z]+:", link)]


def is_link_valid(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in list_anchors(target))


def test_every_relative_link_resolves():
    links = [(page, link) for page in PAGES for link in list_relative_links(page)]
    assert any("#" in link for _, link in links)
    assert [
        f"{page.relative_to(ROOT)}: {link}" for page, link in links if not is_link_valid(page, link)
    ] == []
