"""`adequa new` and `adequa list` return the same participant link."""

import pytest
from helpers.cli_runner import run_cli


@pytest.mark.parametrize(("options", "expected_query"), [("", ""), ("--id-parameter wid", "wid=")])
def test_list_returns_the_same_link_as_new(tmp_path, options, expected_query):
    items_path = tmp_path / "items.tsv"
    items_path.write_text("source\ttranslation\nGood morning.\tGuten Morgen.\n")
    created = run_cli(f"new trial --pair en-de {options} --json --from", items_path)
    [listed] = run_cli("list --json")["studies"]
    assert listed["link"] == created["link"]
    assert listed["link"].partition("?")[2] == expected_query
