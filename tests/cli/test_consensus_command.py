import re
from xml.etree import ElementTree

import pytest
from helpers.studies import run_subprocess

from adequa.library.consensus import consensus
from adequa.reports.translation.consensus_diagrams import draw_diagrams

ROWS = """segment,translator,text,source
1,ann,The old hound sleeps in the warm kitchen every night.,Der alte Hund schläft jede Nacht in der Küche.
1,bo,The old dog sleeps in the hot kitchen every night.,
1,cy,The old dog sleeps in the warm kitchen every evening.,
2,<i>dee</i>,<script>alert(1)</script>,Hallo
"""
EXPECTED_CONSENSUS = "The old dog sleeps in the warm kitchen every night."


@pytest.fixture
def translations_path(tmp_path):
    path = tmp_path / "crowd.csv"
    path.write_text(ROWS, encoding="utf-8")
    return path


def test_single_run_writes_all_requested_outputs(translations_path, tmp_path):
    corpus, report = tmp_path / "corpus.txt", tmp_path / "report.html"
    printed = run_subprocess(
        "consensus", translations_path, "--pair", "de-en", "-o", corpus, "--report", report, "--json"
    )
    assert [(row["segment"], row["review"]) for row in printed["segments"]] == [("1", False), ("2", True)]
    assert printed["segments"][0]["text"] == corpus.read_text().splitlines()[0] == EXPECTED_CONSENSUS
    assert printed["tagger"] == "brill-lexicon"
    page = report.read_text(encoding="utf-8")
    assert page.count("<svg") == 4
    assert "<script" not in page
    assert "<i>" not in page


def test_terminal_consensus_reflects_votes(translations_path, tmp_path):
    votes = tmp_path / "votes.csv"
    votes.write_text("segment,translator,votes\n1,bo,9\n")
    displayed = run_subprocess(
        "consensus", translations_path, "--pair", "de-en", "--method", "lattice", "--votes", votes
    )
    assert "2 sentences from 4 translations; 1 needs review." in displayed
    assert "hot" in displayed


def test_input_is_never_overwritten(translations_path):
    assert "overwrite" in run_subprocess(
        "consensus", translations_path, "-o", translations_path, expect_success=False
    )
    assert translations_path.read_text(encoding="utf-8") == ROWS


def test_library_result_renders_in_a_notebook(translations_path):
    result = consensus(translations_path, pair="de-en")
    assert repr(result).startswith("2 sentences")
    assert "<script>" not in result._repr_html_()


@pytest.mark.parametrize("result", ["a big dog", "an edit by the requester"])
def test_diagrams_label_words_without_inline_styles(result):
    diagrams = draw_diagrams(
        [("ann", "a big dog", 0.75), ("bo", "a small dog", 0.25), ("cy", "junk", 0)], result, "en"
    )
    for svg in (diagrams.alignment, diagrams.lattice):
        labels = set(ElementTree.fromstring(svg).itertext())
        assert {"big", "small", "75%", "25%", *result.split()} <= labels
        assert "junk" not in labels
        assert not re.search("style|script", svg)


@pytest.mark.parametrize("name", ["consensus", "audit"])
def test_near_duplicate_ids_give_a_warning(name, translations_path):
    translations_path.write_text(
        "segment,translator,text\ns1,Ann,Hi.\nS1,bo,Hi.\ns1,ｂｏ,Hi.\n", encoding="utf-8"
    )
    first, second, *_ = run_subprocess(name, translations_path, "--json")["warnings"]
    assert first.startswith("The translators 'bo' and 'ｂｏ' are counted apart.")
    assert second.startswith("The segments 'S1' and 's1' are counted apart.")
