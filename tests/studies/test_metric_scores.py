"""Automatic metric scores in a study: import, results, exports and backups."""

from dataclasses import replace

import polars as pl
import pytest
import sqlalchemy as sa
from helpers.cli_runner import run_cli
from helpers.requester_client import Requester
from helpers.studies import Rater, build_sample_inputs, build_text_upload, make_study
from polars.testing import assert_frame_equal

import adequa
from adequa.errors import InputError
from adequa.formats.tables.source import Upload
from adequa.reports.rating import reporter
from adequa.studies import management
from adequa.studies.definition import build_definition
from adequa.studies.input_files import InputFiles
from adequa.studies.kinds.rating.results import read_ratings
from adequa.studies.kinds.rating.tables import metric_scores
from adequa.studies.study import find_study, list_studies_by_owner


@pytest.fixture
def database(request):
    return getattr(request, "param", "sqlite")


def build_scores(segments, systems="AB", name="comet", base=0):
    """Return a metrics file. Each score is `base` + the segment number + 0.1 * the system index."""
    rows = [f"{s},{n},{base + n + 'ABC'.index(s) / 10}" for s in systems for n in segments]
    return build_text_upload(f"system,segment,{name}", *rows, name="metrics.csv")


def add_scores(input_files, *files):
    return replace(input_files, metrics=files)


def load_metrics(store, study):
    with store.read() as connection:
        return read_ratings(connection, study).metrics


def get_scores(store, study, name="comet"):
    rows = load_metrics(store, study).select("system", "segment", name).drop_nulls().rows()
    return {f"{system}:{segment}": score for system, segment, score in rows}


@pytest.mark.parametrize("database", ["sqlite", "postgresql"], indirect=True)
def test_added_metric_scores_replace_stored_scores(store):
    study = make_study(store, add_scores(build_sample_inputs(2), build_scores((1, 2))))
    assert get_scores(store, study) == {"A:1": 1, "A:2": 2, "B:1": 1.1, "B:2": 2.1}
    added = management.add_study_items(store, study, InputFiles(metrics=[build_scores((1, 2), "B", base=10)]))
    assert (str(added), added.warnings) == (
        "2 metric scores.",
        ["Stored metric scores were replaced by different ones: 2."],
    )
    assert get_scores(store, study) == {"A:1": 1, "A:2": 2, "B:1": 11.1, "B:2": 12.1}


@pytest.mark.parametrize("database", ["sqlite", "postgresql"], indirect=True)
def test_deleting_study_deletes_metric_scores(store):
    study = make_study(store, add_scores(build_sample_inputs(2), build_scores((1, 2))))
    management.delete_study(store, study)
    with store.read() as connection:
        assert connection.execute(sa.select(metric_scores)).all() == []


def test_adding_metric_preserves_existing_metric(store):
    study = make_study(store, add_scores(build_sample_inputs(2), build_scores((1, 2))))
    management.add_study_items(store, study, InputFiles(metrics=[build_scores((1, 2), name="chrf", base=50)]))
    assert load_metrics(store, study).row(0, named=True) == {
        "system": "A",
        "segment": "1",
        "chrf": 51,
        "comet": 1,
    }


def test_file_added_with_a_system_also_scores_the_earlier_systems(store):
    study = make_study(store, build_sample_inputs(2))
    input_files = InputFiles(
        source=build_sample_inputs(2).source, systems={"C": build_text_upload("One.", "Two.")}
    )
    management.add_study_items(store, study, add_scores(input_files, build_scores((1, 2), "ABC")))
    assert get_scores(store, study) == {"A:1": 1, "A:2": 2, "B:1": 1.1, "B:2": 2.1, "C:1": 1.2, "C:2": 2.2}


@pytest.mark.parametrize(
    ("segments", "expected"),
    [((1, 2), {"A:4": 1, "A:5": 2}), (range(1, 6), {f"A:{n}": n for n in range(1, 6)})],
    ids=["numbered as the added files", "numbered as the study"],
)
def test_scores_map_to_renumbered_segments(store, segments, expected):
    study = make_study(store, build_sample_inputs(3, "A"))
    management.add_study_items(
        store, study, add_scores(build_sample_inputs(2, "A", first=4), build_scores(segments, "A"))
    )
    assert get_scores(store, study) == expected


def test_scores_map_to_reordered_system_lines(store):
    study = make_study(store, build_sample_inputs(2))
    input_files = InputFiles(
        source=build_text_upload("Frase 2.", "Frase 1."), systems={"C": build_text_upload("Two.", "One.")}
    )
    management.add_study_items(store, study, add_scores(input_files, build_scores((1, 2), "C")))
    assert get_scores(store, study) == {"C:2": 1.2, "C:1": 2.2}


def test_rejected_metrics_file_adds_no_items(store):
    study = make_study(store, build_sample_inputs(2))
    with pytest.raises(InputError, match="the rated systems are A, B"):
        management.add_study_items(
            store, study, add_scores(build_sample_inputs(3), build_scores((1, 2, 3), "C"))
        )
    with store.read() as connection:
        assert read_ratings(connection, study).items.height == 4


@pytest.mark.parametrize(
    ("file", "message"),
    [
        (build_scores((0, 1)), "counts segments from 0"),
        (
            build_text_upload("pair,system,segment,m", "zh-en,A,1,1", name="m.csv"),
            "rated language pair is es-en",
        ),
        (build_text_upload("A 1", "A 2", name="m.seg.score"), "2 scores for each system"),
    ],
)
def test_file_for_another_test_set_creates_no_study(store, file, message):
    with pytest.raises(InputError, match=message):
        make_study(store, add_scores(build_sample_inputs(3), file))
    assert list_studies_by_owner(store, None) == []


def test_other_kinds_of_study_reject_metrics():
    with pytest.raises(InputError, match="no use for --metrics"):
        build_definition(add_scores(build_sample_inputs(2), build_scores((1, 2))), {"kind": "questionnaire"})


def test_line_scores_follow_the_order_of_a_table_with_named_segments(store):
    table = build_text_upload(
        "segment,source,system,translation", "hi,Hola,A,Hi", "bye,Adiós,A,Bye", name="items.csv"
    )
    study = make_study(
        store, InputFiles(table, metrics=[build_text_upload("A 0.5", "A 0.7", name="comet.seg.score")])
    )
    assert get_scores(store, study) == {"A:hi": 0.5, "A:bye": 0.7}


def test_commands_match_comet_output_with_the_files_of_the_systems(store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("src.txt", "run1.txt", "run2.txt"):
        (tmp_path / name).write_text(f"{name} one\n{name} two\n")
    for number in (1, 2):
        (tmp_path / str(number)).mkdir()
        rows = [f"run{number}.txt\tSegment {index}\tscore: 0.{number}{index}\n" for index in (0, 1)]
        (tmp_path / str(number) / "comet.txt").write_text("".join(rows))
    created = run_cli("new s --source src.txt --system A=run1.txt --metrics 1/comet.txt --json")
    run_cli("add s --source src.txt --system B=run2.txt --metrics 2/comet.txt")
    assert created["metric_scores"] == 2
    assert get_scores(store, find_study(store, "s")) == {"A:1": 0.1, "A:2": 0.11, "B:1": 0.2, "B:2": 0.21}


@pytest.mark.parametrize("value", ['"m.csv"', '["m.csv"]'])
def test_study_file_loads_metric_files(tmp_path, value):
    (tmp_path / "items.csv").write_text("source,A,B\nuno,one,a\n")
    (tmp_path / "m.csv").write_bytes(build_scores((1,)).content)
    (tmp_path / "study.toml").write_text(f'items = "items.csv"\nmetrics = {value}\n')
    assert build_definition(InputFiles(tmp_path / "study.toml"), {}).metrics.rows() == [
        ("A", "1", 1),
        ("B", "1", 1.1),
    ]


def test_forms_accept_metric_files(store, server):
    requester, items = (
        Requester(server, store),
        build_text_upload("source,A,B", "uno,one,a", name="items.csv"),
    )
    uploads = [("items", items), ("metrics", build_scores((1,)))]
    path = requester.submit_form(
        "/new", uploads, name="s", kind="rating", source_language="es", target_language="en"
    )
    requester.submit_form(f"{path}/add", [("metrics", build_scores((1,), name=name)) for name in ("x", "y")])
    assert load_metrics(store, find_study(store, "s")).columns[2:] == ["comet", "x", "y"]
    assert all('name="metrics"' in requester.get(page).text for page in ("/new", f"{path}/add"))


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".jsonl"])
def test_export_with_metrics_reproduces_report(store, server, suffix):
    files = build_scores(range(1, 31)), build_scores(range(1, 21), "A", name="LLM judge (v2)", base=-9)
    study = make_study(store, add_scores(build_sample_inputs(30), *files), aim="ranking")
    for bias in (0, 1, 0, 1):
        Rater(server, study.link).join().rate_task(
            lambda item, bias=bias: 1 + bias + int(item["source"][6:-1]) // 10
        )
    report = reporter.compute_rating_results(store, study).analysis
    result = adequa.analyze(Upload(f"export{suffix}", reporter.export_ratings(store, study, suffix)))
    assert report.ratings.metrics.shape == (60, 4)
    assert_frame_equal(result.ratings.metrics, report.ratings.metrics)
    assert result.to_dict()["criteria"] == report.to_dict()["criteria"]
    assert not result.ratings.rows.select(pl.col("^metric.*$")).width


def test_backup_restores_the_scores(store, tmp_path):
    study = make_study(store, add_scores(build_sample_inputs(2), build_scores((1, 2))))
    expected = get_scores(store, study)
    run_cli("backup", tmp_path / "copy.gz")
    management.add_study_items(store, study, InputFiles(metrics=[build_scores((1, 2), base=10)]))
    run_cli("restore --replace", tmp_path / "copy.gz")
    assert get_scores(store, study) == expected
