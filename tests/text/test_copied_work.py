"""Copies of the source, and machine output that was submitted without editing."""

import polars as pl
import pytest
from helpers.simulated_translators import (
    HONEST_ERROR_RATES,
    get_flags_by_translator,
    replace_translations,
    simulate_translators,
)

from adequa.reports.translation.audit_summary import build_decision_sheet
from adequa.text.audit import audit_translations
from adequa.text.audit.flags import FLAG_CLOSE_TO_MT
from adequa.text.consensus import build_consensus


def make_cohort(source, texts):
    rows = [("1", f"p{number}", text, source) for number, text in enumerate(texts)]
    return pl.DataFrame(rows, schema=["segment", "translator", "text", "source"], orient="row")


def get_translator_row(result, translator):
    return build_decision_sheet(result).filter(translator=translator).row(0, named=True)


@pytest.mark.parametrize("method", ["expected", "lattice"])
@pytest.mark.parametrize(
    ("source", "texts"),
    [
        ("El gato duerme en el sofá.", ["el gato duerme en el sofá"]),
        ("El gato duerme en el sofá.", ["El gato duerme en el sofá."] * 3),
        ("Buenos días.", ["Buenos días.", "..."]),
        ("Buenas noches", ["Buenas noches"]),
        ("猫が寝ている", ["猫が寝ている"] * 2),
    ],
)
def test_copy_of_the_source_is_never_the_consensus(source, texts, method):
    segment = build_consensus(make_cohort(source, texts), language="en", method=method).segments.row(
        0, named=True
    )
    assert (segment["text"], segment["translators"]) == ("", 0)
    assert segment["reason"] == "no sound translation (copies the source)"


@pytest.mark.parametrize(
    ("source", "count"), [("Berlin", 1), ("New York", 1), ("3.14", 1), ("www.example.org", 1), ("No.", 2)]
)
def test_name_or_code_may_equal_its_source(source, count):
    assert build_consensus(make_cohort(source, [source] * count), language="en").segments["text"][0] == source


def test_unchanged_text_is_valid_between_varieties_of_one_language():
    rows = make_cohort(text := "The train leaves at noon.", [text])
    assert build_consensus(rows, language="en-GB", source_language="en-US").segments["text"][0] == text
    assert get_translator_row(audit_translations(rows, "en-US", "en-GB"), "p0")["usable"] == 1


@pytest.mark.parametrize("has_references", [False, True])
@pytest.mark.parametrize("post_editing", [False, True])
@pytest.mark.parametrize("overlap", [False, True])
def test_unedited_poor_machine_output_is_rated_unusable(overlap, post_editing, has_references):
    rows, references = simulate_translators(
        HONEST_ERROR_RATES | {"exact": 0, "light": 0}, overlap=overlap, post_editing=post_editing
    )
    rows = replace_translations(rows, exact=pl.col("mt"), light=pl.col("mt").str.replace(r"\w+", "well"))
    sheet = build_decision_sheet(audit_translations(rows, references=references if has_references else None))
    is_honest = pl.col("translator").is_in(list(HONEST_ERROR_RATES))
    honest, copiers = sheet.filter(is_honest), sheet.filter(~is_honest)
    assert copiers["quality"].max() < 0.25 * honest["quality"].min()
    # The simulated machine is sometimes nearly right, and then a slight change is all that anybody makes.
    usable = dict(copiers["translator", "usable"].rows())
    assert usable["exact"] <= 1
    assert usable["light"] <= 5
    assert honest["usable"].to_list() == [20] * len(HONEST_ERROR_RATES)


def test_machine_output_that_the_others_also_kept_is_usable():
    rows, _ = simulate_translators(HONEST_ERROR_RATES | {"exact": 0})
    rows = rows.with_columns(pl.col("text") + " edited")
    is_kept = (pl.col("translator") == "exact") | (pl.col("segment").cast(int) < 5)
    result = audit_translations(rows.with_columns(text=pl.when(is_kept).then("mt").otherwise("text")))
    assert get_translator_row(result, "exact")["usable"] == 5


def test_machine_output_that_nobody_changed_is_flagged_but_usable():
    result = audit_translations(simulate_translators(dict.fromkeys("abc", 0))[0].with_columns(text="mt"))
    assert get_flags_by_translator(result) == {name: [FLAG_CLOSE_TO_MT] for name in "abc"}
    assert build_decision_sheet(result)["usable"].to_list() == [20] * 3
