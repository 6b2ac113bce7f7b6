import random
import re

import polars as pl
import pytest
from helpers.studies import run_subprocess

from adequa.errors import InputError
from adequa.library.audit import audit
from adequa.reports.translation.audit_charts import draw_audit_figures

MARKUP_PAYLOAD = "<script>'\"</script>"


@pytest.fixture
def table():
    rows = []
    for n in range(12):
        machine = f"The number {n} bus will leave from the old station at noon."
        words = f"Bus {n} departs at twelve outside the old station".split()
        texts = {MARKUP_PAYLOAD: machine, "=1+1": ""} | {
            f"p{k}": " ".join(random.Random(7 * n + k).sample(words, len(words))) for k in range(7)
        }
        rows += [(str(n), participant, text, machine, 30, 0.0) for participant, text in texts.items()]
    return pl.DataFrame(rows, schema=["segment", "Who", "text", "mt", "Seconds", "Clip"], orient="row")


@pytest.fixture
def translations_path(table, tmp_path):
    table.write_csv(tmp_path / "work.csv")
    return tmp_path / "work.csv"


def test_audit_emits_machine_readable_results(translations_path, tmp_path):
    options = ["--pair", "ja-en", "--column", "translator=Who", "--column", "pasted=Clip"]
    result = run_subprocess("audit", translations_path, *options, "-o", tmp_path / "people.csv", "--json")
    participants = {participant["translator"]: participant for participant in result["translators"]}
    assert participants[MARKUP_PAYLOAD]["flags"][0] == "hugs the machine output"
    assert (participants["=1+1"]["quality"], participants["p0"]["seconds"], participants["p0"]["pasted"]) == (
        0,
        30,
        0,
    )
    assert len(result["translations"]) == 108
    assert pl.read_csv(tmp_path / "people.csv").select("translator", "flags", "reasons").row(-1) == (
        "'=1+1",
        "empty",
        "12 of 12 translations: no words.",
    )


def test_report_with_charts_escapes_user_text(translations_path, tmp_path):
    output = run_subprocess(
        "audit", translations_path, "--pair", "ja-en", "--column", "translator=Who", "-o", tmp_path / "a.html"
    )
    assert "9 translators wrote 108 translations; 2 people need review." in output
    page = (tmp_path / "a.html").read_text()
    assert page.count("<svg") == 4
    assert "<script" not in page
    assert "Changed 0% of the machine&#39;s words" in page


def test_audit_charts_render_as_csp_compatible_labelled_svg(table):
    figures = draw_audit_figures(audit(table, columns={"translator": "Who"}))
    assert not any(re.search(r"<style|<script| style=", figure.svg) for figure in figures)
    assert "(flagged)<" in figures[2].svg


def test_outputs_that_cannot_be_written_are_rejected(translations_path):
    assert "overwrite its own input" in run_subprocess(
        "audit", translations_path, "-o", translations_path, expect_success=False
    )
    assert ".html for the report" in run_subprocess(
        "audit", translations_path, "-o", "out.pdf", expect_success=False
    )


@pytest.mark.parametrize(("cells", "shares"), [(["80%", "0,5"], [0.8, 0.5]), (["yes", "no"], [1, 0])])
def test_pasted_column_is_read_in_several_notations(cells, shares):
    rows = pl.DataFrame({"segment": ["1", "2"], "translator": "a", "text": "x", "pasted": cells})
    assert audit(rows).translations["pasted"].to_list() == shares
    with pytest.raises(InputError, match="'80' is not a share"):
        audit(rows.with_columns(pasted=80))
