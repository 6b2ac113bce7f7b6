"""Tests of the default value of the `aim` setting."""

import pytest
from helpers.requester_client import Requester
from helpers.studies import Rater, build_sample_inputs, build_text_upload, make_study

from adequa.studies import management
from adequa.studies.definition import build_definition
from adequa.studies.input_files import InputFiles
from adequa.studies.queries import load_progress
from adequa.studies.study import find_study


@pytest.mark.parametrize(
    ("systems", "settings", "expected"),
    [
        ("AB", {}, "ranking"),
        ("A", {}, "items"),
        ("AB", {"aim": "items"}, "items"),
        ("AB", {"aim": "best"}, "best"),
        ("AB", {"precision": 0.5}, "items"),
    ],
)
def test_two_system_study_defaults_to_ranking_aim(systems, settings, expected):
    spec = build_definition(build_sample_inputs(3, systems), settings).spec
    assert (spec.aim, spec.design.aim) == (expected, expected)


def test_study_file_without_an_aim_ranks_its_systems(tmp_path):
    (tmp_path / "items.csv").write_text("source,A,B\nuno,one,a\n")
    (tmp_path / "study.toml").write_text('items = "items.csv"\n')
    assert build_definition(InputFiles(tmp_path / "study.toml"), {}).spec.aim == "ranking"


@pytest.mark.parametrize(
    ("header", "aim", "expected"),
    [
        ("source,A,B", "", "ranking"),
        ("source,translation,note", "", "items"),
        ("source,A,B", "items", "items"),
    ],
)
def test_form_defaults_to_ranking_aim(store, server, header, aim, expected):
    uploads = [("items", build_text_upload(header, "uno,one,a", name="items.csv"))]
    Requester(server, store).submit_form("/new", uploads, name="s", kind="rating", aim=aim)
    assert find_study(store, "s").spec.aim == expected


def test_stored_study_keeps_its_aim_when_a_second_system_is_added(store):
    study = make_study(store, build_sample_inputs(3, "A"), ratings_per_item=None, aim=None)
    management.add_study_items(store, study, build_sample_inputs(3, "AB"))
    assert find_study(store, study.name).spec.aim == "items"


def test_fixed_design_continues_after_significance(store, server):
    study = make_study(store, build_sample_inputs(20), ratings_per_item=3, aim=None)
    for _ in range(3):
        Rater(server, study.link).join().rate_all_tasks(
            lambda item: 5 if "version 0" in item["translation"] else 1
        )
        study.kind.update_schedule(store, find_study(store, study.name))
    with store.read() as connection:
        assert (study.spec.aim, load_progress(connection, study).answers) == ("ranking", 120)
