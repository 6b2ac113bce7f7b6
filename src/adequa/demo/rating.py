"""The example rating studies: two completed by simulated raters, and one open for participation."""

from dataclasses import replace
from importlib.resources import files

import polars as pl

from adequa import simulation
from adequa.formats.tables.source import Upload
from adequa.simulation.rating import build_quality_answerer
from adequa.studies import management
from adequa.studies.definition import Definition, build_definition
from adequa.studies.input_files import InputFiles
from adequa.studies.kinds.rating.metric_scores import read_new_scores
from adequa.studies.store import Store
from adequa.studies.study import Study
from adequa.web import server

_RATER_COUNT = 24


def create_demo(store: Store, owner_id: int) -> None:
    definition = _build_definition(screening=False, aim="items")
    management.set_status(
        store, _create_simulated_study(store, owner_id, "demo-rating", definition), "stopped"
    )


def create_comparison_demo(store: Store, owner_id: int) -> None:
    """Create the example study that compares three systems.

    The system Birch is omitted, since twenty sentences are too few to separate the best two systems. The
    judge's scores are recorded and model-labelled, so the demo calls no server.
    """
    definition = _build_definition(screening=False, aim="best", reward=0.7, budget=50)
    items = definition.items.filter(pl.col("system") != "Birch")
    judge_scores = InputFiles(metrics=[_load_package_file("judge_scores.tsv")])
    metrics, _ = read_new_scores(judge_scores, items, definition.spec)
    three_system_definition = replace(definition, items=items, metrics=metrics)
    _create_simulated_study(store, owner_id, "demo-which-engine", three_system_definition)


def _create_simulated_study(store: Store, owner_id: int, name: str, definition: Definition) -> Study:
    items = definition.items.select("source", "translation", "quality").rows()
    answerer = build_quality_answerer(
        {(source, translation): float(quality) for source, translation, quality in items}
    )
    study, _ = management.create_study(store, owner_id, name, definition)
    with server.run_temporary_server(store) as url:
        simulation.run_simulation(store, study, url, _RATER_COUNT, answerer=answerer)
    return study


def create_open_demo(store: Store, owner_id: int) -> None:
    management.create_study(store, owner_id, "demo-try", _build_definition(aim="items", max_per_person=20))


def _build_definition(**settings: object) -> Definition:
    return build_definition(InputFiles(_load_package_file("items.tsv")), {"pair": "es-en", **settings})


def _load_package_file(name: str) -> Upload:
    return Upload(name, files(__package__).joinpath(name).read_bytes())
