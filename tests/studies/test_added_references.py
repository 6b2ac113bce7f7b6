"""A system that is added without a reference gets that of the study's segments."""

from dataclasses import replace

import pytest
from helpers.studies import Rater, build_sample_inputs, build_text_upload, make_study

from adequa.application import study_scoring
from adequa.studies import management
from adequa.studies.input_files import InputFiles

INPUTS = replace(build_sample_inputs(2), reference=build_text_upload("First reference", "Second reference"))
NEW_SYSTEM = {"C": build_text_upload("First output", "Second output")}


@pytest.mark.parametrize("source", [None, INPUTS.source], ids=["without source", "with source"])
def test_added_system_is_scored_against_the_stored_reference(store, source):
    study = make_study(store, INPUTS, scorers=["chrf"])
    management.add_study_items(store, study, InputFiles(source=source, systems=NEW_SYSTEM))
    assert study_scoring.run_queued_scorers(store, study).scorers[0].message == "chrf: 6 scored, 0 missing."


def test_raters_see_the_stored_reference_beside_an_added_system(store, server):
    study = make_study(store, INPUTS, against="reference")
    management.add_study_items(store, study, InputFiles(systems=NEW_SYSTEM))
    references = {item["translation"]: item["reference"] for item in Rater(server, study.link).join().items}
    assert [references["First output"], references["Second output"]] == [
        "First reference",
        "Second reference",
    ]
